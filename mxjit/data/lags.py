"""A column at earlier rows. The header `Hare[t-1]` asks for one, unless the table has a column of that very name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mxjit.data.column import Column
from mxjit.data.sequences import check_time_order, check_time_steps, series_of
from mxjit.data.table import Table
from mxjit.ir.types import Array

_LAGGED = re.compile(r"(.+)\[t-([1-9][0-9]{0,8})\]", re.DOTALL)


def lagged_header(source: str, lag: int) -> str:
    return f"{source}[t-{lag}]"


def lags_among(headers: Iterable[str]) -> dict[str, tuple[str, int]]:
    """For each header that asks for earlier rows, their column and how far back they are."""
    return {header: (found[1], int(found[2])) for header in headers if (found := _LAGGED.fullmatch(header))}


def with_lags(table: Table, headers: Iterable[str], by: str | None) -> Table:
    """The table with the lagged columns among these. Each value of the column `by` has a series of its own."""
    wanted = {header: pair for header, pair in lags_among(headers).items() if header not in table.columns}
    if not wanted:
        return table
    series, columns = series_of(table, by), dict(table.columns)
    check_time_order(table, series)
    check_time_steps(table, series)
    for header, (source, lag) in wanted.items():
        earlier = np.empty(len(table), int)
        earlier[series.rows] = np.where(series.depths >= lag, np.roll(series.rows, lag), -1)
        columns[header] = replace(at_rows(table.column(source), earlier), name=header)
    return replace(table, columns=columns)


def at_rows(column: Column, rows: Array) -> Column:
    """The cells of these rows, and a blank for each row of -1."""
    values, is_text = column.cells.values[rows], column.cells.texts is not None
    values = values if is_text or values.dtype.kind in "fM" else values.astype(np.float64)
    values[rows < 0] = -1 if is_text else "NaT" if values.dtype.kind == "M" else np.nan
    return replace(column, cells=replace(column.cells, values=values))
