"""Model files: `schema` says what one holds, `checks` and `graphs` what must be true of it, `container` how it lies."""

from __future__ import annotations

import os
from pathlib import Path

from mxjit.files import write_atomically
from mxjit.ir.errors import OptionError
from mxjit.model.fitted import FittedModel
from mxjit.outputs.storage import container, schema
from mxjit.outputs.storage.checks import check_fit
from mxjit.outputs.storage.container import ModelFileError
from mxjit.outputs.storage.fields import Invalid, Place

__all__ = ["ModelFileError", "check_suffix", "load", "save", "to_bytes"]


def to_bytes(fit: FittedModel) -> bytes:
    """The content of the fit's file. Equal fits give equal bytes."""
    root = Place({})
    try:
        check_fit(fit)
        return container.packed(schema.write_fit(fit, root), root.arrays)
    except Invalid as fault:
        raise ModelFileError(f"this model cannot be stored: {fault}") from None


def check_suffix(path: Path) -> None:
    """A model file may have any name but one that promises another format."""
    if path.suffix.lower() in (".py", ".onnx"):
        raise OptionError(
            f"{path} would hold mxjit's own format, which is not what its name says",
            help=f"save as {path.with_suffix('.mxjit')}; export (mxjit export MODEL {path}) makes a {path.suffix} file",
        )


def save(fit: FittedModel, path: str | os.PathLike[str]) -> None:
    check_suffix(Path(path))
    write_atomically(Path(path), to_bytes(fit))


def load(path: str | os.PathLike[str]) -> FittedModel:
    model, arrays = container.unpacked(Path(path))
    try:
        fit = schema.read_fit(model, Place(arrays))
        check_fit(fit)
    except Invalid as fault:
        raise ModelFileError(f"{path} does not hold a valid model: {fault}", help=container.RESTORE) from None
    return fit
