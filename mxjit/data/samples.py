"""A table seen as samples: which can be used, their targets, weights and groups, and how they are split."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mxjit.data.arrays import aligned, index_of
from mxjit.data.column import Column
from mxjit.data.lags import with_lags
from mxjit.data.reader import read
from mxjit.data.request import Request
from mxjit.data.sequences import (
    MOST_STEPS,
    check_time_order,
    check_time_steps,
    code_of_each,
    longest,
    present,
    sequences_of,
    series_of,
    times_of,
)
from mxjit.data.table import Table, checked, grouped, source_of
from mxjit.data.target import Target, learn_target
from mxjit.ir.errors import DataError, OptionError, doubt
from mxjit.ir.reserved import OBSERVED
from mxjit.ir.types import Array
from mxjit.portable import splits
from mxjit.portable.cells import counted, listing, quoted
from mxjit.portable.labels import Label, places_among
from mxjit.portable.numbers import SHORT_CLOCK, WHOLE_CLOCK, is_short_clock
from mxjit.portable.sequences import Sequences


@dataclass(frozen=True)
class Samples:
    """A sample is a row of the table or, in a long table, all the rows of one id. Arrays have one entry for each."""

    table: Table
    # With the table's own headers.
    request: Request
    target: Target
    # As `Target.encode` gives it.
    y: Array
    # The samples that can be used, and why the others cannot: reason -> count.
    rows: Array
    dropped: dict[str, int]
    sequences: Sequences | None = None
    # Where the target has steps: which of them have a value. At the others, `y` repeats one of the sample's own.
    known: Array | None = None
    # The samples that `select` left out, by the reason.
    left_out: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def has_unequal_lengths(self) -> bool:
        return self.sequences is not None and bool(np.ptp(self.sequences.lengths))

    def reasons(self) -> dict[str, Array]:
        """The unusable samples. Those that went after `select`, as for a weight of 0, share their reasons."""
        is_told = np.zeros(len(self), bool)
        is_told[np.concatenate([self.rows, *self.left_out.values()])] = True
        later = " or ".join(reason for reason in self.dropped if reason not in self.left_out)
        return {**self.left_out, **({later: np.flatnonzero(~is_told)} if later else {})}

    def where(self, sample: int) -> str:
        """A sample's place in the user's terms: "sales.csv, line 12"."""
        return self.table.where(int(self.sequences.last_rows()[sample]) if self.sequences else sample)

    def values(self, spec: Any, what: str) -> Array:
        """Weights or deviations, from a header, an array or one number for all."""
        column = self._column(np.full(len(self.table), spec) if isinstance(spec, int | float) else spec, what)
        numbers = checked(column, column.numbers, "a finite number").astype(np.float64)
        places = self._places(column)
        values = numbers[places]
        bad = self.rows[~(values[self.rows] >= 0)]
        if bad.size:
            raise column.fault(
                int(np.arange(len(column))[places][bad[0]]), f"is missing or negative, as no {what} may be"
            )
        if not values[self.rows].any():
            raise DataError(f"{what} is zero in every row")
        return np.nan_to_num(values, copy=False)

    def check_same_along_steps(self, spec: Any, what: str) -> None:
        """Where every step counts, the last row's weight must not stand in for those of the others."""
        if self.sequences and self.request.stepwise and spec is not None and not isinstance(spec, int | float):
            column = self._column(spec, what)
            if len(column) == len(self.table):
                code_of_each(self.sequences, column, column.labels.codes, f"{what} is one for all the steps of an id")

    def weights(self, sample_weight: Any = None, class_weight: Any = None, rows: Array | None = None) -> Array | None:
        """Each sample's weight. Balanced class weights are counted on `rows`."""
        weights = None if sample_weight is None else self.values(sample_weight, "sample_weight")
        if class_weight is None:
            return weights
        by_class = self.class_weights(class_weight, self.rows if rows is None else rows)[self.y]
        return by_class if weights is None else weights * by_class

    def groups(self, spec: Any, rows: Array | None = None) -> dict[Label, Array]:
        """The usable samples, or those among `rows`, of each value of a column."""
        column, rows = self._column(spec, "by"), self.rows if rows is None else rows
        return grouped(column, self._group_codes(column, rows), rows)

    def hold_out(
        self, share: float, *, split: str | None = None, seed: int | None = 0, rows: Array | None = None
    ) -> tuple[Array, Array]:
        """The samples to train on and those held out, each in the table's order."""
        rows = self.rows if rows is None else rows
        if not 0 <= share < 1:
            raise OptionError(f"the share of rows to hold out must be at least 0 and below 1, not {share}")
        how, rng = self._split(split), np.random.default_rng(seed)
        if share == 0 or len(rows) < 2:
            return rows, rows[:0]
        held = splits.held_share(how.kind, self._split_keys(how, rows), share, rng)
        return rows.compress(~held), rows.compress(held)

    def folds(
        self, count: int, *, split: str | None = None, seed: int | None = 0, rows: Array | None = None
    ) -> list[tuple[Array, Array]]:
        rows = self.rows if rows is None else rows
        if not 2 <= count <= len(rows):
            raise OptionError(f"folds must be between 2 and the number of rows, {len(rows):,}, not {count}")
        how, rng = self._split(split), np.random.default_rng(seed)
        keys = self._split_keys(how, rows)
        if how.kind == "time":
            masks = splits.time_folds(keys, count)
        else:
            masks = (splits.group_folds if how.kind == "group" else splits.stratified_folds)(keys, count, rng)
        return [(rows[train], rows[held]) for train, held in masks]

    def split_rule(self, split: str | None) -> splits.Split:
        """What a `split` option comes to for these samples, with the table's own header."""
        kind, column = splits.parse_split(split or ("time" if self.request.reach else "stratified"))
        if kind == "stratified" and not (self.target.classes and self.y.ndim == 1):
            kind = "random"
        return splits.Split(kind, column and self.table.column(column).name)

    def _split(self, split: str | None) -> splits.Split:
        how = self.split_rule(split)
        if self.request.window and how.kind in ("random", "stratified"):
            doubt("windows overlap, so a random split trains on the held-out rows; split='time' gives an honest score")
        return how

    def _split_keys(self, how: splits.Split, rows: Array) -> Array:
        if how.column:
            column = self.table.column(how.column)
            if how.kind == "group":
                return self._group_codes(column, rows)
            return self._needed(column, times_of(column), np.isnan(times_of(column)), rows)
        if how.kind == "time":
            return rows
        return self.y[rows] if how.kind == "stratified" else np.zeros(len(rows), np.int8)

    def _group_codes(self, column: Column, rows: Array) -> Array:
        if self.sequences:
            code_of_each(self.sequences, column, column.labels.codes)
        return self._needed(column, column.labels.codes, column.labels.codes < 0, rows)

    def _needed(self, column: Column, values: Array, blank: Array, rows: Array) -> Array:
        places = np.arange(len(column))[self._places(column)][rows]
        used = np.zeros(len(column), bool)
        used[places] = True
        return np.asarray(present(column, values, blank & used)[places])

    def _column(self, spec: Any, what: str) -> Column:
        if not isinstance(spec, str) and index_of({what: spec}) is not None:
            spec = aligned(what, spec, self._ids() if len(spec) == len(self) != len(self.table) else self.table.index)
        column = self.table.column(spec) if isinstance(spec, str) else read({what: spec}, name=what).column(what)
        if column.shape or len(column) not in (len(self.table), len(self)):
            shape = (len(column), *column.shape)
            raise OptionError(f"{what} needs one value for each of the {len(self.table):,} rows, not the shape {shape}")
        return column

    def _ids(self) -> Any:
        """The ids of a long table's samples, as an index."""
        import pandas as pd

        assert self.sequences is not None and self.request.sequence is not None
        ids = self.table.column(self.request.sequence[0]).labels
        return pd.Index(ids.names)[ids.codes[self.sequences.last_rows()]]

    def _places(self, column: Column) -> Array | slice:
        """Where in a column each sample's value stands."""
        return self.sequences.last_rows() if self.sequences and len(column) == len(self.table) else slice(None)

    def class_weights(self, given: Any, rows: Array) -> Array:
        classes = self.target.classes
        if classes is None or self.y.ndim > 1:
            raise OptionError(
                "class_weight needs one target of labels", help="sample_weight weighs the rows of any fit"
            )
        if isinstance(given, str) and given == "balanced":
            return splits.balanced_weights(self.y[rows], len(classes))
        if not isinstance(given, Mapping):
            raise OptionError(f"class_weight must be 'balanced' or a dict from label to weight, not {given!r}")
        weights, places = np.ones(len(classes)), places_among(classes, list(given), (), "ignore")
        for (label, weight), place in zip(given.items(), places, strict=False):
            if place < 0:
                raise OptionError(f"class_weight names {quoted(label)}, but the classes are {listing(classes)}")
            if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
                raise OptionError(f"the weight of class {quoted(label)} must be a number from 0 up, not {weight!r}")
            weights[place] = weight
        return weights


def select(table: Table, request: Request, target: Target | None = None) -> Samples:
    """The samples of a table; with `target`, in the classes that were learnt earlier."""
    table = with_lags(table, request.lags, request.series)
    request = _resolved(table, request, with_reserved=target is None)
    target = target or learn_target(table, request)
    y = target.encode(table)
    blank, steps = y < 0 if target.classes else np.isnan(y), None
    known = any_in_row(~blank) if request.blanks else ~any_in_row(blank)
    faults = {f"no value of {listing(request.targets)}": ~known}
    for symbol, name in request.inputs.items():
        faults[f"no value of {quoted(source_of(name))}"] = lacking(table.column(name), symbol in request.labelled)
    sequences = sequences_of(table, *request.sequence) if request.sequence else None
    if sequences:
        faults = {reason: np.bincount(sequences.owners, fault) > 0 for reason, fault in faults.items()}
        y, known, steps = _per_sequence(table, sequences, y, known, request.stepwise)
    elif request.stepwise:
        steps = np.asarray(~blank.reshape(*y.shape[:2], -1).any(2))
    if steps is not None:
        y, known = _without_blanks(y, steps), any_in_row(steps)
    faults[next(iter(faults))] = ~known
    if request.window:
        series = series_of(table, request.series)
        check_time_order(table, series)
        if not table.trained:  # new data is checked as it is encoded
            check_time_steps(table, series)
        faults[f"fewer than {counted(request.window, 'row')} before them"] = series.lacking_past(request.window)
        after_blank = series.following(~known, request.window)
        faults[f"no value of {listing(request.targets)} in their window"] = after_blank
    usable, dropped, left_out = np.ones(len(y), bool), {}, {}
    for reason, fault in faults.items():
        if count := int(np.count_nonzero(fault & usable)):
            dropped[reason], left_out[reason] = count, np.flatnonzero(fault & usable)
        usable &= ~fault
    if not usable.any():
        reasons = "; ".join(f"{count:,} with {reason}" for reason, count in dropped.items())
        raise DataError(f"{table.name} has no row that can be used: {reasons}")
    if request.window and (lost := np.count_nonzero(after_blank & known)) > np.count_nonzero(usable):
        found = f"{counted(int(lost), 'row')} of {table.name} are left out, since a target in their window is missing"
        doubt(f"{found}; fill in the gaps, or use a shorter window")
    return Samples(table, request, target, y, np.flatnonzero(usable), dropped, sequences, steps, left_out)


def any_in_row(marks: Array) -> Array:
    return marks if marks.ndim == 1 else np.asarray(marks.any(axis=tuple(range(1, marks.ndim))))


def named_values(column: Column) -> Array:
    """A named input as it is in the file, with dates in days."""
    if column.holds == "date":
        return checked(column, column.days, "a date")
    if column.holds == "text" and np.isinf(column.numbers).any() and not np.isfinite(column.numbers).any():
        row = int(np.isinf(column.numbers).argmax())
        if is_short_clock(column.cell(row)):
            raise column.fault(row, SHORT_CLOCK, WHOLE_CLOCK)
        hint = "look labels up, as in y = A[g] + b x; take them through an x, as in y = Wx + b; or fit each with by"
        raise column.fault(row, "is a label, not a number", hint)
    return checked(column, column.numbers, "a finite number")


def lacking(column: Column, is_labels: bool) -> Array:
    if is_labels:
        return any_in_row(column.flat.labels.codes.reshape(len(column), -1) < 0)
    return any_in_row(np.isnan(named_values(column)))


def _per_sequence(
    table: Table, sequences: Sequences, y: Array, known: Array, stepwise: bool
) -> tuple[Array, Array, Array | None]:
    """Each sequence's target, whether it has one, and at which steps."""
    last = sequences.last_rows(known)
    if stepwise:
        shape = len(sequences), longest(sequences, np.arange(len(sequences)))
        steps = sequences.lay_out(known, np.zeros(shape, bool), from_start=True)
        return sequences.lay_out(y, np.zeros((*shape, *y.shape[1:]), y.dtype), from_start=True), known[last], steps
    if (changes := np.flatnonzero(known & any_in_row(y != y[last][sequences.owners]))).size:
        doubt(f"{table.where(int(changes[0]))}: the target changes within a sequence, so its last value is predicted")
    return y[last], known[last], None


def _without_blanks(y: Array, steps: Array) -> Array:
    places = np.where(steps, np.arange(steps.shape[1]), steps.argmax(1)[:, None])
    return np.asarray(y[np.arange(len(y))[:, None], places])


def _resolved(table: Table, request: Request, with_reserved: bool) -> Request:
    def headers(names: Any) -> tuple[str, ...]:
        table.require(names)
        return tuple(table.column(name).name for name in names)

    targets, inputs = headers(request.targets), headers(request.inputs.values())
    features = None if request.features is None else tuple(dict.fromkeys(headers(request.features)))
    named = [name for symbol, name in zip(request.inputs, inputs, strict=True) if not symbol.endswith(OBSERVED)]
    past = features if request.window else ()
    for name in targets:
        if name in named or (name in (features or ()) and name not in (past or ())):
            hint = "to predict a column from its own past, use window=N"
            raise OptionError(f"{quoted(name)} is the target, so it cannot be an input as well", help=hint)
    _check_sequence_options(request)
    pair = headers(request.sequence or ())
    return replace(
        request,
        targets=targets,
        inputs=dict(zip(request.inputs, inputs, strict=True)),
        features=features,
        reserved=headers(request.reserved) if with_reserved else (),
        sequence=(pair[0], pair[1]) if pair else None,
        series=request.series and table.column(request.series).name,
        window=None if request.window is None else int(request.window),
    )


def _check_sequence_options(request: Request) -> None:
    window = request.window
    if window is not None and not (isinstance(window, int | np.integer) and 1 <= window <= MOST_STEPS):
        raise OptionError(f"window must be a whole number of rows from 1 to {MOST_STEPS:,}, not {window!r}")
    if window and request.vector is None:
        raise OptionError("window needs a formula with an input that names no column, such as the x of y = LSTM(x)")
    if request.sequence is not None and (isinstance(request.sequence, str) or len(request.sequence) != 2):
        raise OptionError(f"a long table needs an id column and an order column, not {request.sequence!r}")
    if window and request.sequence:
        raise OptionError("window reads one series and a long table holds many, so give only one of the two")
