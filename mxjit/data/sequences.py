"""The series and the sequences in a table, and what may be wrong with their order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mxjit.data.arrays import cells_of
from mxjit.data.column import Column
from mxjit.data.table import Table, checked
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, quoted
from mxjit.portable.sequences import Sequences, Series

MOST_STEPS = 10_000
_CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_TIMES = "|".join(("time", "timestamp", "step", "period", *_CALENDAR))
_TIME_HEADER = re.compile(rf"(t|(?i:{_TIMES})s?)( ?[(\[].*|_.{{1,4}})?$")


def sequences_of(table: Table, id_name: str, order_name: str) -> Sequences:
    ids, order = table.column(id_name), table.column(order_name)
    codes, times = present(ids, ids.labels.codes, ids.labels.codes < 0), times_of(order)
    sequences = Sequences.of(codes, present(order, times, np.isnan(times)))
    if (repeats := _repeats(sequences.rows, times, sequences.owners)).size:
        hint = "keep one row for each id and step; ids that start again in each group must be made unique"
        raise order.fault(int(repeats[0]), f"occurs twice for {quoted(ids.cell(int(repeats[0])))}", hint)
    return sequences


def code_of_each(sequences: Sequences, column: Column, codes: Array, hint: str = "give each id one group") -> Array:
    """Each id's code in a column that must not change within a sequence."""
    own = codes[sequences.last_rows()]
    if (changes := np.flatnonzero(codes != own[sequences.owners])).size:
        raise column.fault(int(changes[0]), "differs from the last row of its sequence", hint)
    return np.asarray(own)


def longest(sequences: Sequences, samples: Array) -> int:
    steps = int(sequences.lengths[samples].max())
    if steps > MOST_STEPS:
        raise DataError(f"a sequence has {steps:,} steps, and the limit is {MOST_STEPS:,}", help="use window=N")
    return steps


def series_of(table: Table, header: str | None) -> Series:
    places = np.arange(len(table))
    return Series(places, places) if header is None else Series.of(table.column(header).labels.codes)


def windows(series: Array, length: int) -> Array:
    """A view whose entry i is the rows `series[i : i + length]` end to end."""
    view = np.lib.stride_tricks.sliding_window_view(series.reshape(-1), length * series.shape[1])
    return view[:: series.shape[1]][: len(series) - length]


def times_of(column: Column) -> Array:
    """A column that puts rows in order, as numbers."""
    values = column.days if column.holds == "date" else column.numbers
    return checked(column, values, "a number or a date, so it cannot put rows in order")


def present(column: Column, values: Array, blank: Array) -> Array:
    if blank.any():
        raise column.fault(int(blank.argmax()), "is missing, and every row needs a value here")
    return values


class Clock(NamedTuple):
    """What says when each row is: a column of dates, one that counts, or the parts of a date together."""

    column: Column
    times: Array
    # Whether it may start again by itself, as the hour does.
    comes_round: bool


def clocks_of(table: Table) -> list[Clock]:
    if dated := _dated(table):
        with suppress(DataError):  # the order of day and month is unknown, and nothing else needs it
            return [Clock(dated[0], dated[0].days, False)] if len(dated) == 1 else []
        return []
    timed = _timed(table)
    parts = {each.name: each for unit in _CALENDAR for each in timed if each.name.lower().startswith(unit)}
    # A t_max may be no time at all.
    clocks = [Clock(each, each.numbers + 0.0, "_" in each.name) for each in timed if each.name not in parts]
    if parts:
        first, times = next(iter(parts.values())), np.zeros(len(table))
        for values in (each.numbers + 0.0 for each in parts.values()):
            times = times * (np.fmax.reduce(values, initial=0) + 1) + values
        clocks.append(Clock(first, times, not first.name.lower().startswith("year")))
    return clocks


def check_time_order(table: Table, series: Series) -> None:
    """Lags and windows take the rows as they stand, which is wrong with the newest row first, or several series."""
    faults = [list(_disorder(clock, series)) for clock in clocks_of(table)]
    for text in faults[0] if faults and all(faults) else ():
        doubt(text)


def _disorder(clock: Clock, series: Series) -> Iterator[str]:
    column, known = clock.column, np.flatnonzero(np.isfinite(clock.times[series.rows]))
    rows, starts = series.rows[known], known - series.depths[known]
    times = clock.times[rows]
    steps = np.where(np.diff(starts) == 0, np.diff(times), np.nan)
    back = rows[1:][steps < 0]
    if not (steps <= 0).any() or (clock.comes_round and len(back) <= 3 * np.count_nonzero(steps > 0)):
        return
    if not clock.comes_round and (again := _repeats(np.lexsort((times, starts)), times, starts)).size:
        what = "date" if column.holds == "date" else "time"
        place = f"{column.where(int(rows[again].min()))}: {quoted(column.name)} repeats an earlier {what}"
        hint = "if the table holds several series, name their column with by (--by) or split='group:COLUMN'"
        yield f"{place}, but lags and windows read the rows above as the past of one series; {hint}"
    if back.size:
        place = f"{column.where(int(back[0]))}: {quoted(column.name)} goes back in time"
        yield f"{place}, but lags and windows read the rows above as the past; sort the rows, oldest first"


def check_time_steps(table: Table, series: Series) -> None:
    """A window takes the rows above for the steps before, which they are not where the table lacks some."""
    dated = _dated(table)
    for column in dated or _timed(table):
        try:
            times = (column.days if dated else column.numbers)[series.rows].astype(np.float64)
        except DataError:
            continue  # it is ambiguous, and nothing else needs it
        later = np.flatnonzero((series.depths > 0) & np.isfinite(times) & np.isfinite(np.roll(times, 1)))
        steps = _days_between(times[later - 1], times[later]) if dated else times[later] - times[later - 1]
        if not steps.size or steps.min() <= 0:
            continue
        if (gaps := later[steps > 1.5 * np.quantile(steps, 0.5, method="lower")]).size:
            before, after = series.rows[gaps[0] - 1 : gaps[0] + 1].tolist()
            jump = f"{quoted(column.name)} jumps from {column.cell(before)} to {column.cell(after)}"
            found = f"{column.where(after)}: {jump}, and lags and windows step over {counted(gaps.size, 'such gap')}"
            doubt(f"{found}; add the missing rows with a blank target, and no window that holds one is trained on")
        return


def _timed(table: Table) -> list[Column]:
    """The columns of numbers that are named as times."""
    named = (column for column in table.columns.values() if _TIME_HEADER.match(column.name) and not column.shape)
    return [column for column in named if column.holds == "number"]


def _dated(table: Table) -> list[Column]:
    """The columns of dates, or else a DataFrame's index of dates, which is no column unless it has a name."""
    found = [column for column in table.columns.values() if column.holds == "date"]
    if found or table.index is None or table.index.inferred_type != "datetime64":
        return found
    return [Column("the index", cells_of(table.index), table.where)]


def _days_between(earlier: Array, later: Array) -> Array:
    """In a daily series that has no weekends, Monday is one day after Friday."""
    first, second = (np.floor(days).astype("datetime64[D]") for days in (earlier, later))
    is_daily = np.all(first < second) and np.any(second - first == np.timedelta64(1, "D"))
    is_working = is_daily and np.is_busday(first).all() and np.is_busday(second).all()
    return np.asarray(np.busday_count(first, second) if is_working else later - earlier)


def _repeats(order: Array, times: Array, owners: Array) -> Array:
    """The places whose time their owner has had before. `order` sorts by owner, then by time."""
    return np.asarray(order[1:][(np.diff(times[order]) == 0) & (np.diff(owners[order]) == 0)])
