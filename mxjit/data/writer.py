"""CSV output that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
from collections.abc import Mapping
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


def _cells(values: Array) -> list[str]:
    if values.dtype.kind in "fiub":
        return list(np.where(values != values, "", values.astype(str)).tolist())
    cells = ["" if value is None or value != value else str(value) for value in values.tolist()]
    safe = {cell: inert(cell) for cell in set(cells)}
    return [safe[cell] for cell in cells]
