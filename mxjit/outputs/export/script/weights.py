"""Trained values as part of the script, which is thus a single file."""

from __future__ import annotations

import base64
import textwrap
from collections.abc import Mapping

import numpy as np

from mxjit.ir.types import Array
from mxjit.outputs.export.script.names import WIDTH, laid_out, literal

# A larger array is no use to a reader, so it is packed.
MOST_SPELT_OUT = 64


def weights_table(constant: str, arrays: Mapping[str, Array]) -> str:
    lines = [f"{constant} = {{"]
    for name, array in arrays.items():
        if array.size <= MOST_SPELT_OUT:
            lines += laid_out(f"{literal(name)}: ", np.asarray(array, float), ",", "    ")
            continue
        with np.errstate(over="ignore"):
            dtype = "<f4" if np.array_equal(array.astype(np.float32), array) else "<f8"
        packed = base64.b64encode(array.astype(dtype).tobytes()).decode()
        lines.append(f"    {literal(name)}: unpack({literal(array.shape)}, {literal(dtype)}, (")
        lines += (
            textwrap.indent(literal(packed[at : at + WIDTH - 10]), " " * 8) for at in range(0, len(packed), WIDTH - 10)
        )
        lines.append("    )),")
    return "\n".join([*lines, "}"])
