"""Trained values: part of the script while they are few, and otherwise a safetensors file beside it."""

from __future__ import annotations

import base64
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.outputs.export.script.names import WIDTH, laid_out, literal

# A larger array is no use to a reader, so it is packed.
MOST_SPELT_OUT = 64
# Half a megabyte in float32. The layers at their default sizes stay one file.
MOST_INSIDE = 2**17
_METADATA = {"format": "pt", "producer": "mxjit"}


def weights_file(script: Path | None, arrays: Mapping[str, Array]) -> dict[Path, bytes]:
    """The file to go beside a script with this path, if it is to have one."""
    if script is None or sum(array.size for array in arrays.values()) <= MOST_INSIDE:
        return {}
    path = script.with_suffix(".safetensors")
    if path.is_file() and not _is_exported(path):
        found = f"the weights would replace {path}, which no export wrote"
        raise OptionError(found, help="give the script another name, or move that file")
    return {path: bytes(save({name: _narrowed(array) for name, array in arrays.items()}, _METADATA))}


def _is_exported(path: Path) -> bool:
    with suppress(SafetensorError, OSError), safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call, unused-ignore]
        return bool(file.metadata() == _METADATA)
    return False


def _narrowed(array: Array) -> Array:
    """In float32, if that loses nothing."""
    with np.errstate(over="ignore"):
        single = array.astype("<f4", order="C", copy=False)
    return single if single is array or np.array_equal(single, array) else array.astype("<f8", order="C", copy=False)


def weights_table(constant: str, arrays: Mapping[str, Array]) -> str:
    lines = [f"{constant} = {{"]
    for name, array in arrays.items():
        if array.size <= MOST_SPELT_OUT:
            lines += laid_out(f"{literal(name)}: ", np.asarray(array, float), ",", "    ")
            continue
        narrow = _narrowed(array)
        packed, dtype = base64.b64encode(narrow.tobytes()).decode(), narrow.dtype.str
        lines.append(f"    {literal(name)}: unpack({literal(array.shape)}, {literal(dtype)}, (")
        lines += (
            textwrap.indent(literal(packed[at : at + WIDTH - 10]), " " * 8) for at in range(0, len(packed), WIDTH - 10)
        )
        lines.append("    )),")
    return "\n".join([*lines, "}"])
