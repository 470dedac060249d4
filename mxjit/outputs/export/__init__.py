"""Models for other programs: a standalone PyTorch script, or an ONNX graph. Neither is made with torch."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from mxjit.files import write_together
from mxjit.ir.errors import OptionError
from mxjit.outputs.export.model import ExportedModel

if TYPE_CHECKING:
    from mxjit.model.fitted import FittedModel

__all__ = ["ExportedModel", "export", "to_bytes"]


def export(exported: FittedModel | ExportedModel, path: str | os.PathLike[str]) -> list[Path]:
    """Write the format that the path's suffix names, with large weights in a file beside it. Gives the files."""
    content, beside = _contents(exported, Path(path).suffix, Path(path))
    write_together({**beside, Path(path): content})
    return [Path(path), *beside]


def to_bytes(exported: FittedModel | ExportedModel, suffix: str) -> bytes:
    """One file that holds everything."""
    return _contents(exported, suffix, None)[0]


def _contents(exported: FittedModel | ExportedModel, suffix: str, path: Path | None) -> tuple[bytes, dict[Path, bytes]]:
    """The file itself and, if it has a path, any that it needs beside it."""
    if suffix.lower() == ".py":
        from mxjit.outputs.export.script import script

        return script(exported, path)
    if suffix.lower() != ".onnx":
        hint = "end the name in .py for a PyTorch script or in .onnx; for mxjit's own format, use save"
        raise OptionError(f"cannot export to {f'a {suffix} file' if suffix else 'a file without a suffix'}", help=hint)
    try:
        from mxjit.outputs.export.onnx import onnx_model
    except ModuleNotFoundError as error:
        hint = "pip install 'mxjit[onnx]'"
        raise OptionError(f"exporting to ONNX needs the package {error.name}", help=hint) from None
    return onnx_model(exported, path)
