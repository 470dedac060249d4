"""CSV output that is safe to open in a spreadsheet."""

import csv
import io
import sys
from collections.abc import Mapping, Sequence
from typing import TextIO

import numpy as np
import numpy.typing as npt

from mxjit.ir.types import Array
from mxjit.portable.cells import inert
from mxjit.portable.indices import blocks


def write_csv(columns: Mapping[str, npt.ArrayLike], file: TextIO) -> None:
    """Numbers keep every digit, a missing value is blank, and text that could run as a formula gets a leading `'`."""
    arrays = [np.asarray(values) for values in columns.values()]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(inert, columns))
    for block in blocks(len(arrays[0])):
        writer.writerows(zip(*(_cells(values[block]) for values in arrays), strict=True))


def print_csv(columns: Mapping[str, npt.ArrayLike]) -> None:
    """A file or a pipe gets UTF-8: the locale's code page may lack the letters of a label."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    write_csv(columns, sys.stdout)


def named_columns(headers: Sequence[str], predictions: Array) -> dict[str, Array]:
    """Predictions under the targets' own headers. The entries of one target that is an array are numbered."""
    flat = predictions.reshape(len(predictions), -1).T
    names = headers if len(headers) == len(flat) else [f"{headers[0]}[{place + 1}]" for place in range(len(flat))]
    return dict(zip(names, flat, strict=True))


def _cells(values: Array) -> list[str]:
    if values.dtype.kind in "fiub":
        return list(np.where(values != values, "", values.astype(str)).tolist())
    cells = ["" if value is None or value != value else str(value) for value in values.tolist()]
    safe = {cell: inert(cell) for cell in set(cells)}
    return [safe[cell] for cell in cells]
