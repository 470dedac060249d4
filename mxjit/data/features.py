"""How one column becomes entries of the feature vector. Each feature is plain data, and goes into model files."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mxjit.data.column import Column
from mxjit.data.store import tally, unique
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, listing, odd_rows, quoted
from mxjit.portable.conventions import how_to
from mxjit.portable.dates import PERIODS, calendar_entries, date_text
from mxjit.portable.indices import spread
from mxjit.portable.labels import BLANK, MISSING, OTHER, UNKNOWN, Label, label_order

# Writes the entries of some rows into an array of shape (entries, rows).
Writer: TypeAlias = Callable[[slice | Array, Array], None]

MOST_LEVELS = 64
# Past this many levels, one that has under RARE_COUNT rows is pooled.
FEW_LEVELS, RARE_COUNT = 20, 5
MOST_REMEMBERED = 5000
# Medians, means and deviations come from at most this many training rows, taken from all over them.
MOST_MEASURED = 1 << 15


@dataclass(frozen=True)
class Number:
    """A number or an array of them. A missing one becomes `fill`, which has one median for each channel."""

    column: str
    fill: list[float]
    shape: list[int]

    @staticmethod
    def learn(column: Column, rows: Array) -> Number:
        values = column.numbers[measured(rows, math.prod(column.shape))].astype(np.float64)
        channels = values.reshape(-1, column.shape[-1] if column.shape else 1).T
        if not np.isfinite(channels).any() and not column.shape:
            channels = column.numbers[rows][None]
        known = (channel[np.isfinite(channel)] for channel in channels)
        return Number(column.name, [_median(part) for part in known], list(column.shape))

    @property
    def labels(self) -> list[str]:
        if not self.shape:
            return [self.column]
        return [f"{self.column}[{','.join(map(str, index))}]" for index in np.ndindex(*self.shape)]

    def describe(self, column: Column) -> str:
        text = f"numbers of shape {tuple(self.shape)}" if self.shape else "number"
        if column.unit:
            text += {"%": " (5% is 0.05)", "‰": " (5‰ is 0.005)"}.get(column.unit, f" in {column.unit}")
        median = "" if self.shape else f", {self.fill[0]:g}"
        return f"{text}; {column.gaps:,} missing, filled with the median{median}" if column.gaps else text

    def writer(self, column: Column, warn: bool) -> Writer:
        if list(column.shape) != self.shape:
            shapes = f"the shape {column.shape} in each row, but had {tuple(self.shape)} in training"
            raise DataError(f"{quoted(column.name)} has {shapes}", help="the first axis of an array is its rows")
        values, gaps = column.numbers, column.gaps
        fill = np.resize(self.fill, math.prod(self.shape))[:, None]
        if warn and gaps:
            check_cells(column, values, "a number")

        def write(rows: slice | Array, out: Array) -> None:
            out[:] = values[rows].reshape(-1, len(out)).T
            if gaps:
                np.copyto(out, fill, where=~np.isfinite(out))

        return write


@dataclass(frozen=True)
class Category:
    """One entry of 0 or 1 for each of `levels`, then for `(other)` and `(missing)` where training had such rows."""

    column: str
    levels: list[Label]
    # The level that has no entry, if there is one.
    reference: Label | None
    # It stands in for a blank or a level that training never saw.
    commonest: Label
    other: bool
    missing: bool
    # The levels pooled as `(other)`; None if they were too many to keep.
    rare: list[Label] | None

    @staticmethod
    def learn(column: Column, rows: Array, reference_level: bool) -> Category | None:
        """None if the rows all have one value."""
        names, codes = column.labels.names, column.labels.codes
        blanks, *counts = tally(codes.take(rows), len(names)).tolist()
        seen = sorted((i for i, count in enumerate(counts) if count), key=lambda i: (-counts[i], label_order(names[i])))
        if len(seen) + bool(blanks) < 2:
            return None
        top = seen[:MOST_LEVELS]
        kept = [index for index in top if len(seen) <= FEW_LEVELS or counts[index] >= RARE_COUNT] or top
        rare = [names[index] for index in seen[len(kept) :]]
        commonest, levels = names[seen[0]], sorted((names[index] for index in kept), key=label_order)
        # Of two values the second says nothing new, and `smoker=yes` reads better than `smoker=no`.
        reference = levels[0] if len(seen) + bool(blanks) == 2 else commonest if reference_level else None
        levels = [level for level in levels if reference is None or level != reference]
        remembered = rare if len(rare) <= MOST_REMEMBERED else None
        return Category(column.name, levels, reference, commonest, bool(rare), bool(blanks), remembered)

    @property
    def labels(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.entry_levels]

    @property
    def entry_levels(self) -> list[Label]:
        return [*self.levels, *([OTHER] if self.other else []), *([MISSING] if self.missing else [])]

    def describe(self, column: Column) -> str:
        text = f"category with {counted(len(self.levels) + (self.reference is not None), 'level')}"
        text += "" if self.reference is None else f", against {quoted(self.reference)}"
        text += f"; rarer ones pooled as {OTHER}" if self.other else ""
        blanks = int(np.count_nonzero(column.labels.codes < 0))
        return f"{text}; {blanks:,} missing" if blanks else text

    def writer(self, column: Column, warn: bool) -> Writer:
        if column.shape:
            raise DataError(f"{quoted(column.name)} has an array in each row, but held labels in training")
        reference = [] if self.reference is None else [self.reference]
        known = [*self.levels, *reference, *(self.rare or ())]
        width = len(self.labels)
        usual = self.levels.index(self.commonest) if self.commonest in self.levels else width
        # The entry for each place in `known`, and at the far end for UNKNOWN and BLANK. `width` is no entry.
        entries = np.minimum(np.arange(len(known) + 2), len(self.levels))
        entries[len(self.levels) : len(self.levels) + len(reference)] = width
        entries[UNKNOWN] = len(self.levels) if self.other else usual
        entries[BLANK] = width - 1 if self.missing else usual
        places, codes = column.matcher(known)
        entries = entries[places].astype(np.int8)
        if warn and self.rare is not None:
            self._report_new(column, np.flatnonzero((places == UNKNOWN)[codes]))

        def write(rows: slice | Array, out: Array) -> None:
            out[:] = entries.take(codes[rows]) == np.arange(width, dtype=np.int8)[:, None]

        return write

    def _report_new(self, column: Column, rows: Array) -> None:
        if rows.size:
            cells = dict.fromkeys(map(column.cell, rows[:50].tolist()))
            taken = OTHER if self.other else f"the commonest level, {quoted(self.commonest)}"
            new = f"a new category, {listing(cells, 4)}, in {counted(rows.size, 'row')}"
            doubt(f"{column.where(int(rows[0]))}: {quoted(column.name)} has {new}; it was read as {taken}")


@dataclass(frozen=True)
class Date:
    """The time since `origin`, and the place in each cycle that the training dates cover. Times are in days."""

    column: str
    fill: float
    origin: float
    trend: bool
    cycles: list[str]

    @staticmethod
    def learn(column: Column, rows: Array, trend: bool) -> Date | None:
        days = column.days[measured(rows)]
        days = days[np.isfinite(days)]
        span = np.ptp(days) if days.size else 0
        cycles = []
        for name, period in PERIODS.items():
            # Monthly dates fall on every weekday, which then means nothing.
            steps = np.diff(unique(days))
            is_covered = span >= 2 * period and len(days) >= 50 and _median(steps) < period / 3
            if is_covered and len(unique(np.floor(days % period / period * 7 + 1e-6))) >= 4:
                cycles.append(name)
        if not span or not (trend or cycles):
            return None
        return Date(column.name, _median(days), float(days.min()), trend, cycles)

    @property
    def labels(self) -> list[str]:
        waves = [f"{self.column} ({wave} of {cycle})" for cycle in self.cycles for wave in ("sin", "cos")]
        return [f"{self.column} (days)", *waves] if self.trend else waves

    def describe(self, column: Column) -> str:
        trend = [f"days since {date_text(self.origin)}"] if self.trend else []
        text = "date, as " + ", ".join([*trend, *(f"time of {cycle}" for cycle in self.cycles)])
        gaps = int(np.count_nonzero(~np.isfinite(column.days)))
        return f"{text}; {gaps:,} missing, filled with the median" if gaps else text

    def writer(self, column: Column, warn: bool) -> Writer:
        if warn:
            check_cells(column, column.days, "a date")

        def write(rows: slice | Array, out: Array) -> None:
            out[:] = self.entries(np.where(np.isfinite(column.days[rows]), column.days[rows], self.fill))

        return write

    def entries(self, days: Array) -> list[Array]:
        return calendar_entries(days, self.origin if self.trend else None, self.cycles)


Feature: TypeAlias = Number | Category | Date


def fill_among(part: Feature, column: Column, rows: Array) -> list[float] | None:
    """The part's medians over other rows, if those have any value to take one from."""
    if isinstance(part, Category):
        return None
    if isinstance(part, Number):
        return Number.learn(column, rows).fill if np.isfinite(column.numbers[rows]).any() else None
    days = column.days[measured(rows)]
    return [_median(days[np.isfinite(days)])] if np.isfinite(days).any() else None


def measured(rows: Array, width: int = 1) -> Array:
    return np.asarray(rows[spread(len(rows), max(256, min(MOST_MEASURED, 128 * MOST_MEASURED // max(1, width))))])


def check_cells(column: Column, values: Array, expected: str) -> None:
    """A few unreadable cells of a feature are taken as missing, with a warning; most of them are the wrong data."""
    odd = odd_rows(values)
    if not odd.size:
        return
    row, hint = int(odd[0]), f"if it means missing, say so with {how_to('missing', 'CELL')}"
    if 2 * odd.size > len(values):
        raise column.fault(row, f"is not {expected}", f"this column needs {expected} in each row; {hint}")
    more = f" and {counted(odd.size - 1, 'more cell')}" if odd.size > 1 else ""
    cell = f"{column.where(row)}, column {quoted(column.name)}: {quoted(column.cell(row))}"
    doubt(f"{cell} is not {expected}, so it{more} counted as missing; correct it or, {hint}")


def _median(values: Array) -> float:
    if not values.size:
        return 0.0
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2]) / 2 + float(ordered[len(ordered) // 2]) / 2
