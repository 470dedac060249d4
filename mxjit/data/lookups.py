"""How a column becomes the numbers of a table's rows. This is plain data, and goes into model files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mxjit.data.column import Column
from mxjit.data.store import tally
from mxjit.data.table import checked
from mxjit.ir.errors import doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, listing, quoted
from mxjit.portable.labels import Label, places_among, row_numbers


@dataclass(frozen=True)
class Lookup:
    # How many rows the table has.
    rows: int
    # The label of each, or None where the column holds the rows' own numbers.
    levels: list[Label] | None = None
    # Among such numbers, those of a learnt table that no training row had.
    unseen: list[int] = field(default_factory=list)

    @staticmethod
    def of_labels(columns: Sequence[Column], rows: Array) -> Lookup:
        """One row for each label that these rows have in any of the columns, however rare."""
        levels: list[Label] = []
        for column in columns:
            names, codes = column.flat.labels.names, column.flat.labels.codes.reshape(len(column), -1)
            seen = [names[code] for code in np.flatnonzero(tally(codes[rows].ravel(), len(names))[1:])]
            if levels:
                places = places_among(levels, seen, column.style.missing, column.style.case)
                seen = [label for label, place in zip(seen, places, strict=False) if place < 0]
            levels += seen
        is_mixed = len({isinstance(label, str) for label in levels}) > 1
        return Lookup(len(levels), columns[0].in_order(map(str, levels) if is_mixed else levels))

    @staticmethod
    def of_numbers(columns: Sequence[Column], rows: Array, size: int, is_learnt: bool) -> Lookup:
        lookup, is_unseen = Lookup(size), np.full(size, is_learnt)
        for column in columns:
            is_unseen[lookup.numbers(column)[rows].astype(np.int64)] = False
        return Lookup(size, unseen=np.flatnonzero(is_unseen).tolist())

    def numbers(self, column: Column) -> Array:
        """As floats, with NaN for a blank. A new label has the number `rows`."""
        flat = column.flat
        if self.levels is not None:
            return row_numbers(flat.match(self.levels), self.rows).reshape(len(column), *column.shape)
        values = checked(flat, flat.numbers, "the number of a row").astype(np.float64)
        if (odd := np.flatnonzero((values < 0) | (values >= self.rows) | (values % 1 > 0))).size:
            raise flat.fault(int(odd[0]), f"numbers no row of its table, which has the rows 0 to {self.rows - 1:,}")
        return values.reshape(len(column), *column.shape)

    def are_new(self, numbers: Array) -> Array:
        """Which of these have no row that was trained."""
        return np.asarray(np.isin(numbers, self.unseen) if self.levels is None else numbers == self.rows)

    @property
    def stand_in(self) -> str:
        """What a new one is looked up as."""
        return "its untrained row" if self.levels is None else "the mean of the table's rows"

    def describe(self) -> str:
        if self.levels is None:
            return f"numbering {counted(self.rows, 'row')} from 0"
        return f"with a row for each of {counted(self.rows, 'label')}"

    def doubt_new(self, column: Column, numbers: Array) -> None:
        if (new := np.flatnonzero(self.are_new(numbers))).size:
            flat, cells = column.flat, counted(new.size, "cell" if column.shape else "row")
            examples = listing(dict.fromkeys(map(flat.cell, new[:50].tolist())), 4)
            found = f"{flat.where(int(new[0]))}: {quoted(column.name)} has a value that training never saw in {cells}"
            doubt(f"{found} ({examples}); each is looked up as {self.stand_in}")
