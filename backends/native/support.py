"""What every kind of kernel needs: the support library in c/, and the addresses of arrays."""

from __future__ import annotations

import ctypes
from functools import cache
from pathlib import Path

from mxjit.ir.types import Array


@cache
def header(name: str) -> str:
    return (Path(__file__).parent / "c" / f"{name}.h").read_text(encoding="utf-8")


def address(array: Array) -> int:
    """NumPy's own way takes over a microsecond, so it serves only where the quick one cannot."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):
        return array.ctypes.data
