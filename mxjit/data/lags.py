"""A column at earlier rows. The header `Hare[t-1]` asks for one, unless the table has a column of that very name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mxjit.data.column import Column
from mxjit.data.sequences import check_time_order, check_time_steps, clocks_of, series_of
from mxjit.data.table import Table
from mxjit.ir.errors import doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import quoted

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


def panel_column(table: Table, pickers: Iterable[str]) -> str | None:
    """Of the columns that pick a formula's entries, the one whose labels are each a series, one after another.

    Labels that take turns may be the seasons of one series as well as several series, so they are only doubted.
    """
    codes = {name: table.column(name).labels.codes for name in pickers if table.find(name)}
    clocks = clocks_of(table) if codes else []
    if any((np.diff(each.times[np.isfinite(each.times)]) > 0).all() for each in clocks):
        return None
    runs = {name: 1 + int(np.count_nonzero(np.diff(own[own >= 0]))) for name, own in codes.items()}
    blocks = [name for name, own in codes.items() if 1 < runs[name] == len(np.unique(own[own >= 0]))]
    if blocks:
        return max(blocks, key=runs.__getitem__)
    # A clock that cannot come round has a warning of its own.
    if (mixed := [name for name in codes if runs[name] > 1]) and all(each.comes_round for each in clocks):
        doubt(
            f"lags run across the labels of {quoted(mixed[0])}; if each is a series of its own, sort the rows by it,"
            " and if all are one series, add a column of dates or a rising time"
        )
    return None


def at_rows(column: Column, rows: Array) -> Column:
    """The cells of these rows, and a blank for each row of -1."""
    values, is_text = column.cells.values[rows], column.cells.texts is not None
    values = values if is_text or values.dtype.kind in "fM" else values.astype(np.float64)
    values[rows < 0] = -1 if is_text else "NaT" if values.dtype.kind == "M" else np.nan
    return replace(column, cells=replace(column.cells, values=values))
