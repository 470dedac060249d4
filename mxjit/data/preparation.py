"""The learnt way from a table's columns to a model's inputs, replayed by column name."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from mxjit.data.arrays import is_bare
from mxjit.data.features import Category, Date, Feature, Number
from mxjit.data.lags import with_lags
from mxjit.data.lookups import Lookup
from mxjit.data.reader import Source, read
from mxjit.data.request import Request
from mxjit.data.samples import Samples, any_in_row, named_values, select
from mxjit.data.sequences import check_time_steps, longest, sequences_of, series_of, windows
from mxjit.data.store import allocate, in_parallel, memory_limit
from mxjit.data.table import Table, checked, source_of
from mxjit.data.target import Target
from mxjit.ir import reserved
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, quoted
from mxjit.portable.conventions import Conventions
from mxjit.portable.indices import blocks
from mxjit.portable.numbers import check_unit
from mxjit.portable.sequences import Sequences, Series

# (shift, scale), which give `(x - shift) / scale`.
Scaling: TypeAlias = tuple[npt.ArrayLike, npt.ArrayLike]

# Rows are encoded in blocks of about this many entries, which stay in the cache.
BLOCK_ENTRIES = 1 << 19
PRESENT = "(present)"


@dataclass(frozen=True)
class Encoded:
    """A model's inputs with one entry for each sample."""

    inputs: dict[str, Array]
    # False where there is no full window or a named input is missing. The inputs hold finite filler there.
    complete: Array
    # In a long table, the sample of each row.
    owners: Array | None = None
    # And its step there, if each has a result of its own.
    places: Array | None = None
    # How many steps the masked inputs have been padded to.
    steps: int | None = None

    def per_row(self, values: Array) -> Array:
        """One result for each row of the table; NaN, or None among labels, where its sample is not complete."""
        if not self.complete.all():
            numeric = values.dtype.kind in "fiu"
            values = values.astype((values.dtype if values.dtype.kind == "f" else np.float64) if numeric else object)
            values[~self.complete] = np.nan if numeric else None
        if self.owners is None:
            return values
        return np.asarray(values[self.owners] if self.places is None else values[self.owners, self.places])


@dataclass(frozen=True)
class Preparation:
    request: Request
    target: Target
    conventions: Conventions
    # The features in the order of their entries.
    parts: list[Feature]
    # The per-sample shape of each input.
    shapes: dict[str, tuple[int, ...]]
    # They broadcast against the vector's shape, and would bring its numbers to mean 0 and deviation 1.
    shift: Array
    scale: Array
    # For each named input that holds dates, the day that it counts from.
    origins: dict[str, float]
    # What became of each column.
    report: dict[str, str]
    # For each input that is looked up in a table.
    lookups: dict[str, Lookup] = field(default_factory=dict)
    # The most steps that masked inputs may have. A longer sequence keeps its latest.
    most_steps: int | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be older than a field."""
        vars(self).update({"lookups": {}} | state)

    @property
    def steps(self) -> int | None:
        """How many the masked inputs were padded to in training."""
        return self.shapes[self.request.masked[0]][0] if self.request.masked else None

    @property
    def features(self) -> list[str]:
        """The labels of the vector's entries or, where steps come from rows, of its channels."""
        request = self.request
        labels = [label for part in self.parts for label in part.labels]
        labels += [PRESENT] if request.marks_steps and labels else []
        if request.steps or not (request.vector and (request.window or request.sequence)):
            return labels
        steps, last = self.shapes[request.vector][0] // len(labels), 1 if request.window else 0
        return [f"{label}[t-{steps - 1 - step + last}]" for step in range(steps) for label in labels]

    @property
    def fills(self) -> list[list[float]]:
        """What stands in for each part's blanks. A category has no number for them."""
        return [p.fill if isinstance(p, Number) else [p.fill] if isinstance(p, Date) else [] for p in self.parts]

    def with_fills(self, fills: Sequence[list[float]]) -> Preparation:
        parts: list[Feature] = [
            replace(p, fill=fill) if isinstance(p, Number) else replace(p, fill=fill[0]) if isinstance(p, Date) else p
            for p, fill in zip(self.parts, fills, strict=True)
        ]
        return replace(self, parts=parts)

    @property
    def blank_step(self) -> Array:
        """The entries of a row that is all blanks, with NaN for those of categories."""
        entries = [
            np.resize(part.fill, len(part.labels))
            if isinstance(part, Number)
            else np.ravel(part.entries(np.array([part.fill])))
            if isinstance(part, Date)
            else np.full(len(part.labels), math.nan)
            for part in self.parts
        ]
        return np.concatenate([*entries, [math.nan] if self.request.marks_steps else []])

    @property
    def padding(self) -> Array:
        """A step before the first of a sequence: the training mean, which is the same point whether scaled or not."""
        width = 1 + sum(len(part.labels) for part in self.parts)
        return np.broadcast_to(self.shift, self.shapes[self.request.vector or ""]).reshape(-1)[:width]

    def encode_unfilled(self, table: Table) -> Encoded:
        """In float64 and unscaled, with NaN for the vector's blanks, so that each group can put in its own."""
        unfilled = self.with_fills([[math.nan] * len(fill) for fill in self.fills])
        return unfilled.encode(table, dtype=np.float64, scaled=False)

    def filled(self, vectors: Array) -> Array:
        """Some samples from `encode_unfilled`, with the medians and the padding of this preparation."""
        blank = self.blank_step
        steps = vectors.reshape(-1, len(blank))
        steps = np.where(np.isnan(steps), blank, steps)
        if self.request.marks_steps:
            steps[steps[:, -1] == 0] = self.padding
        return steps.reshape(vectors.shape)

    def read(self, source: Source, options: Mapping[str, object] | None = None, *, name: str | None = None) -> Table:
        """Read new data, with the training file's conventions where it does not show its own."""
        if len(needed := set(map(source_of, self._columns))) == 1 and is_bare(source):
            source = {needed.pop(): source}
        elif isinstance(source, Mapping):
            symbols = {
                symbol: header
                for symbol, header in self.request.inputs.items()
                if header not in source and symbol not in self.conventions.headers
            }
            source = {symbols.get(key, key): values for key, values in source.items()}
        table = read(source, options, name=name, trained=self.conventions)
        return with_lags(table, self.request.lags, self.request.series)

    @property
    def _columns(self) -> list[str]:
        """The headers that the inputs are made of."""
        return list(dict.fromkeys([*(part.column for part in self.parts), *self.request.inputs.values()]))

    def select(self, table: Table) -> Samples:
        """The samples of a test file, in the classes of training."""
        return select(table, self.request, self.target)

    def encode(
        self, table: Table, *, dtype: npt.DTypeLike = np.float32, scaled: bool | Mapping[str, Scaling] = True
    ) -> Encoded:
        """The inputs for every sample. `scaled` is True for the vector's own scaling, or gives one for any inputs."""
        request = self.request
        table.require(self._columns)
        if isinstance(scaled, bool):
            scaled = {request.vector: (self.shift, self.scale)} if scaled and request.vector else {}
        series = series_of(table, request.series) if request.window else None
        sequences = sequences_of(table, *request.sequence) if request.sequence else None
        if table.trained:
            self._compare_units(table)
            self._check_past(table, series)
            self._check_lengths(table, sequences)
            self._check_blank_rows(table)
        has_past = ~series.lacking_past(request.window or 0) if series else np.ones(len(sequences or table), bool)
        complete, inputs, steps = has_past.copy(), {}, None
        if sequences and request.masked:
            steps = self._masked_length(sequences)
            inputs[reserved.LENGTH] = np.minimum(sequences.lengths, steps).astype(dtype)
        if not self.shapes:
            inputs[reserved.BLANK] = np.zeros(len(complete), dtype)
        if request.vector:
            inputs[request.vector] = self._vector(table, series, sequences, np.dtype(dtype), scaled.get(request.vector))
        for symbol, header in request.inputs.items():
            values, own = self._named(symbol, table, sequences), np.int64 if symbol in self.lookups else dtype
            lacking = any_in_row(np.isnan(values))
            complete &= ~lacking
            if symbol in scaled or lacking.any() or values.dtype != own or not values.flags.c_contiguous:
                values = _filled(values, lacking, scaled.get(symbol), allocate_for(values.shape, own, table), header)
            inputs[symbol] = values
        if table.trained and (count := int(np.count_nonzero(has_past & ~complete))):
            doubt(f"{table.name}: no prediction is made for {counted(count, 'row')} in which an input is missing")
        if sequences is None:
            return Encoded(inputs, complete)
        return Encoded(inputs, complete, sequences.owners, sequences.steps if request.stepwise else None, steps)

    def _vector(
        self,
        table: Table,
        series: Series | None,
        sequences: Sequences | None,
        dtype: np.dtype[Any],
        scaling: Scaling | None,
    ) -> Array:
        assert self.request.vector is not None
        shape, window = self.shapes[self.request.vector], self.request.window or 0
        width = sum(len(part.labels) for part in self.parts) + self.request.marks_steps
        # The entries of one row of the table come first in the vector, and every step is scaled alike.
        shift, scale = (np.broadcast_to(part, shape).reshape(-1)[:width, None] for part in scaling or (0.0, 1.0))
        rows = allocate_for((window + len(table), width), dtype, table)
        rows[:window] = 0
        _write_rows(self.parts, table, shift, scale, rows[window:])
        if series and self.request.series:
            rows = series.lay_out(rows[window:], allocate_for((len(table), window, width), dtype, table))
        elif window:
            rows = windows(rows, window)
        elif sequences and self.request.vector in self.request.masked:
            padded = allocate_for((len(sequences), self._masked_length(sequences), width), dtype, table)
            padded[:] = 0
            return sequences.lay_out(rows, padded, from_start=True)
        elif sequences:
            rows[:, -1] = (1 - shift[-1]) / scale[-1]
            padded = allocate_for((len(sequences), math.prod(shape) // width, width), dtype, table)
            padded[:] = (self.padding - shift[:, 0]) / scale[:, 0]
            rows = sequences.lay_out(rows, padded)
        return rows.reshape(len(rows), *shape)

    def _named(self, symbol: str, table: Table, sequences: Sequences | None) -> Array:
        shape, column = self.shapes[symbol], table.column(self.request.inputs[symbol])
        if lookup := self.lookups.get(symbol):
            values = lookup.numbers(column)
            if table.trained:
                lookup.doubt_new(column, values)
        elif symbol in self.origins:
            values = checked(column, column.days, "a date") - self.origins[symbol]
        elif column.holds == "date":
            raise column.fault(0, "is a date, but this column held numbers in training")
        else:
            values = named_values(column)
        if sequences and len(shape) > len(column.shape):
            is_masked = symbol in self.request.masked
            shape = (self._masked_length(sequences), *shape[1:]) if is_masked else shape
            values = sequences.lay_out(values, np.zeros((len(sequences), shape[0], *column.shape)), is_masked)
        elif sequences:
            values = values[sequences.last_rows()]
        elif can_take_shape(column.shape, shape):
            values = values.reshape(len(values), *shape)
        if values.shape[1:] != shape:
            found = f"the shape {values.shape[1:]} in each row, but had {shape} in training"
            raise DataError(f"{quoted(column.name)} has {found}", help="the first axis of an array is its rows")
        return values

    def _masked_length(self, sequences: Sequences) -> int:
        steps = longest(sequences, np.arange(len(sequences)))
        return min(steps, self.most_steps or steps)

    def _check_lengths(self, table: Table, sequences: Sequences | None) -> None:
        steps = self._padded_length(table)
        if sequences and steps and (count := int(np.count_nonzero(sequences.lengths > steps))):
            found = f"{table.name} has {counted(count, 'sequence')} longer than any in training"
            doubt(f"{found}; the last {steps} steps count")

    def _check_blank_rows(self, table: Table) -> None:
        """A row of units or a note in a file for prediction would get a number like any other."""
        numbers = [table.column(part.column) for part in self.parts if isinstance(part, Number)]
        if len(numbers) > 1 and all(column.gaps and not column.shape for column in numbers):
            blank = np.flatnonzero(np.logical_and.reduce([~np.isfinite(column.numbers) for column in numbers]))
            if blank.size:
                found = f"{table.where(int(blank[0]))} has none of the numbers that the model takes"
                doubt(f"{found}; the predictions for {counted(blank.size, 'such row')} rest on training medians")

    def _padded_length(self, table: Table) -> int | None:
        """How many steps a long table's sequences are given, if any input has steps."""
        request = self.request
        if request.masked:
            return self.most_steps
        if request.sequence and request.vector:
            return math.prod(self.shapes[request.vector]) // (1 + sum(len(part.labels) for part in self.parts))
        named = ((self.shapes[symbol], table.column(header).shape) for symbol, header in request.inputs.items())
        return next((shape[0] for shape, own in named if request.sequence and len(shape) > len(own)), None)

    def _check_past(self, table: Table, series: Series | None) -> None:
        window = self.request.window or 0
        if series:
            check_time_steps(table, series)
        if series and (most := int(series.depths.max()) + 1) <= window:
            found = counted(most, "row") + (f" for any one {self.request.series}" if self.request.series else "")
            needed = f"a prediction needs the {counted(window, 'row')} before it"
            doubt(f"{table.name} has only {found}, but {needed}: put the earlier rows first")
        elif series and self.target.classes is None:
            past = series.followed()
            for header in self.target.columns:
                if (blank := past[any_in_row(np.isnan(table.column(header).numbers[past]))]).size:
                    doubt(
                        f"{table.where(int(blank[0]))}: {quoted(header)} is missing, so the rows after it are predicted"
                        " from its median; to forecast several steps, fill in each prediction before the next"
                    )

    def _compare_units(self, table: Table) -> None:
        for header, unit in self.conventions.units.items():
            column = table.column(header)
            check_unit(header, table.name, column.unit, unit, column.numbers)


def _write_rows(parts: Sequence[Feature], table: Table, shift: Array, scale: Array, out: Array) -> None:
    """Each block of rows is put together with its entries first, and turned as it is stored."""
    writers = [part.writer(table.column(part.column), warn=table.trained is not None) for part in parts]
    ends = np.cumsum([len(part.labels) for part in parts]).tolist()
    spans = [slice(start, end) for start, end in pairwise([0, *ends])]
    scaled = [bool(shift[span].any() or np.any(scale[span] != 1)) for span in spans]

    def write_block(block: slice) -> None:
        entries = np.empty((ends[-1], block.stop - block.start), out.dtype)
        for part, write, span, is_scaled in zip(parts, writers, spans, scaled, strict=True):
            if isinstance(part, Category) and not is_scaled:
                write(block, entries[span])
                continue
            exact = np.empty(entries[span].shape)
            write(block, exact)
            exact -= shift[span]
            exact /= scale[span]
            narrow(exact, entries[span], part.column)
        out[block, : len(entries)] = entries.T

    # An odd length keeps the entries out of each other's cache sets.
    size = max(255, BLOCK_ENTRIES // ends[-1]) | 1
    deque(in_parallel(write_block, list(blocks(len(table), size)), table.on_disk), maxlen=0)


def can_take_shape(own: Sequence[int], wanted: Sequence[int]) -> bool:
    """A flat row may be cut up, as 64 numbers into an image of 8 by 8, and any may gain or lose axes of length one."""
    is_regrouped = len(own) > 1 and [size for size in own if size > 1] != [size for size in wanted if size > 1]
    return math.prod(own) == math.prod(wanted) and not is_regrouped


def allocate_for(shape: tuple[int, ...], dtype: npt.DTypeLike, table: Table) -> Array:
    too_large = math.prod(shape) * np.dtype(dtype).itemsize > max(1 << 24, memory_limit() // 4)
    return allocate(shape, dtype, table.on_disk or too_large)


def narrow(values: Array, out: Array, header: str) -> None:
    try:
        with np.errstate(over="raise"):
            out[...] = values
    except FloatingPointError:
        found = f"{quoted(header)} reaches the formula with a value of {np.abs(values).max():.3g}"
        raise DataError(f"{found}, which is too large for {out.dtype}", help="use smaller units, or float64") from None


def _filled(values: Array, lacking: Array, scaling: Scaling | None, out: Array, header: str) -> Array:
    """A named input, in which a complete row stands in for each incomplete one: zero may be outside the domain."""
    filler = np.nan_to_num(values[lacking.argmin()], nan=float(out.dtype.kind == "f"))
    shift, scale = (np.asarray(part, np.float64) for part in scaling or (0.0, 1.0))
    for block in blocks(len(values), max(1, BLOCK_ENTRIES // max(1, filler.size))):
        narrow((np.where(np.isnan(values[block]), filler, values[block]) - shift) / scale, out[block], header)
    return out
