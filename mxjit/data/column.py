"""One column, read on demand as numbers, dates or labels, so that a column nobody uses can never be a fault."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mxjit.data.store import Cells, allocate, gather, tally, unique
from mxjit.ir.errors import DataError
from mxjit.ir.types import Array
from mxjit.portable.cells import SAMPLE_ROWS, marked, plain, quoted, sample_of, tidy
from mxjit.portable.conventions import how_to
from mxjit.portable.dates import (
    are_dates,
    chosen_order,
    column_orders,
    date_text,
    days_of,
    is_date,
    parse_dates,
    possible_orders,
)
from mxjit.portable.indices import blocks, spread
from mxjit.portable.labels import (
    BLANK,
    Label,
    label_keys,
    label_order,
    missing_labels,
    number_label,
    places_among,
    spelling,
)
from mxjit.portable.numbers import (
    column_decimal,
    fits_unit,
    is_ambiguous,
    numeral,
    parse_numbers,
    usual_unit,
    without_codes,
)


@dataclass(frozen=True)
class Style:
    """What the options, the rest of the file or the training file say about a column."""

    # For cells that the column itself does not settle.
    decimal: str | None = None
    dates: str | None = None
    # The user gave that setting, so it holds whatever the cells suggest.
    fixed: frozenset[str] = frozenset()
    missing: frozenset[str] = frozenset()
    case: str = "auto"
    category: bool = False
    # A DataFrame's categories, in its own order.
    order: tuple[object, ...] = ()
    on_disk: bool = False
    # The last resort, where the file itself shows no mark.
    trained_decimal: str | None = None


@dataclass(frozen=True)
class Labels:
    """A column's distinct values with their spellings merged, and each row's place among them, or BLANK."""

    codes: Array
    names: list[Label]
    # Each spelling that was merged into another, with that one.
    merged: dict[str, Label] = field(default_factory=dict)


@dataclass(frozen=True)
class Column:
    name: str
    cells: Cells
    # A row's place in the user's terms: "sales.csv, line 12".
    where: Callable[[int], str]
    style: Style = field(default_factory=Style)

    def __len__(self) -> int:
        return len(self.cells.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's value."""
        return self.cells.values.shape[1:]

    @cached_property
    def flat(self) -> Column:
        """With each entry of an array as a row of its own."""
        if not self.shape:
            return self
        cells, size = replace(self.cells, values=self.cells.values.reshape(-1)), math.prod(self.shape)
        return replace(self, cells=cells, where=lambda place: self.where(place // size))

    def cell(self, row: int) -> str:
        value = self.cells.values[row]
        if self.cells.refusal:
            return ""
        if self.cells.texts is not None:
            return self.texts(np.array([row]))[0]
        if self.shape:
            return np.array2string(value, threshold=6).replace("\n", "")
        if np.isnan(value):
            return ""
        return date_text(float(days_of(value))) if self.holds == "date" else str(number_label(value.item()))

    def texts(self, rows: Array) -> list[str]:
        """The tidied cells of these rows, for a column stored as text."""
        assert self.cells.texts is not None
        used, places = np.unique(self.cells.values[rows], return_inverse=True)
        found = [""] * int(np.count_nonzero(used < 0)) + list(map(tidy, self.cells.texts.take(used[used >= 0])))
        return [found[place] for place in places.tolist()]

    def fault(self, row: int, problem: str, help: str | None = None) -> DataError:
        return DataError(
            f"{self.where(row)}, column {quoted(self.name)}: {quoted(self.cell(row))} {problem}", help=help
        )

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that hold a value, from all over a column of text."""
        everything = self._plain_pieces() if len(self) > SAMPLE_ROWS else ()
        return sample_of(self.texts(spread(len(self), SAMPLE_ROWS)), everything, self.style.missing)

    @cached_property
    def holds(self) -> Literal["number", "date", "text"]:
        if self.cells.texts is None:
            return "date" if self.cells.values.dtype.kind == "M" else "number"
        counts = Counter(self.sample)
        if self.style.category or not counts:
            return "text"
        numerals = {cell: found for cell in counts if (found := numeral(cell))}
        if all(map(is_date, numerals)) and are_dates(self.sample):
            return "date"
        if not numerals:
            return "text"
        whole = all(cell.isdecimal() for cell in numerals)
        if (whole and _are_codes(numerals)) or _would_merge(numerals):
            return "text"
        words = [
            count
            for cell, count in counts.items()
            if cell not in numerals or not fits_unit(numerals[cell].unit, self.unit)
        ]
        if whole and len(counts) <= 12 and max(words, default=0) > 2:
            return "text"  # a scale such as 0, 1, 2, 3+
        if len(words) <= 3 and len(numerals) > 12:
            return "number"  # with a word for no result, such as n.d.
        return (
            "number" if sum(words) / len(self.sample) <= (0.1 if whole and len(self.sample) > 30 else 0.34) else "text"
        )

    @cached_property
    def unit(self) -> str:
        """The unit, currency or percent sign that most cells carry."""
        return "" if self.cells.texts is None else usual_unit(self.sample)

    @cached_property
    def decimal(self) -> str:
        style = self.style
        if "decimal" in style.fixed or self.cells.texts is None:
            return style.decimal or "."
        if mark := column_decimal(self.name, self.sample, self._plain_pieces(), style.decimal, style.trained_decimal):
            return mark
        if (row := self._first_row(is_ambiguous)) is not None:
            hint = f"say which is the decimal mark: {how_to('decimal', 'point')}, or decimal=comma"
            raise self.fault(row, "may have a decimal mark or a thousands separator", hint)
        return "."

    @cached_property
    def date_orders(self) -> set[str] | None:
        """The orders of day and month that fit every cell; None if it makes no difference."""
        return None if self.cells.texts is None else column_orders(self.sample, self._plain_pieces())

    @cached_property
    def date_order(self) -> str | None:
        orders = self.date_orders
        if "dates" in self.style.fixed or orders is None:
            return self.style.dates
        if order := chosen_order(orders, self.style.dates):
            return order
        row = self._first_row(lambda cell: possible_orders([cell]) is not None) or 0
        problem = "may have the day or the month first" if orders else "is among dates that fit no one order"
        raise self.fault(row, problem, f"give the order: {how_to('dates', 'dmy')}, mdy or ymd")

    @cached_property
    def numbers(self) -> Array:
        """NaN for a missing value, and infinite for a cell that is no finite number."""
        if self.cells.refusal:
            raise self.cells.refusal
        if self.cells.texts is not None:
            return self._parsed(lambda cells: parse_numbers(cells, self.decimal, self.unit))
        values = days_of(self.cells.values) if self.holds == "date" else self.cells.values
        return without_codes(values, self.style.missing)

    @cached_property
    def gaps(self) -> int:
        """How many of `numbers` are not finite."""
        return self.numbers.size - int(np.count_nonzero(np.isfinite(self.numbers)))

    @cached_property
    def days(self) -> Array:
        """Dates as days since 1970, with NaN and infinity as in `numbers`."""
        if self.cells.texts is not None:
            return self._parsed(lambda cells: parse_dates(cells, self.date_order))
        return self.numbers if self.holds == "date" else np.where(np.isnan(self.numbers), np.nan, np.inf)

    @cached_property
    def labels(self) -> Labels:
        # Words among numbers, such as a control among doses, are labels of their own.
        if self.cells.texts is None or (self.holds == "number" and not np.isinf(self.numbers).any()):
            return self._number_labels()
        spellings, spelling_of = self._spellings
        absent = missing_labels(spellings) | self.style.missing
        counts = np.bincount(spelling_of[:-1], tally(self.cells.values, len(spelling_of) - 1)[1:], len(spellings))
        keys, places = label_keys(spellings, self.style.case), dict[str, int]()
        names, merged = list[Label](), dict[str, Label]()
        codes = np.full(len(spellings) + 1, BLANK, np.int32)
        # The commonest spelling names a label.
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            if spellings[index] not in absent:
                codes[index] = place = places.setdefault(keys[index], len(names))
                if place == len(names):
                    names.append(spellings[index])
                else:
                    merged[spellings[index]] = names[place]
        return Labels(gather(codes[spelling_of], self.cells.values, self.style.on_disk), names, merged)

    def in_order(self, labels: Iterable[Label]) -> list[Label]:
        """That of its categories if it has any, and otherwise sorted."""
        places = {spelling(each): place for place, each in enumerate(self.style.order)}
        ordered = sorted(labels, key=label_order)
        return sorted(ordered, key=lambda label: places.get(spelling(label), len(places))) if places else ordered

    def match(self, known: Sequence[Label]) -> Array:
        """Each row's place among labels learnt earlier, or BLANK or UNKNOWN."""
        return gather(*self.matcher(known), self.style.on_disk)

    def matcher(self, known: Sequence[Label]) -> tuple[Array, Array]:
        """A short array of places, and for each row an index into it."""
        if self.cells.texts is not None and (self.holds != "number" or any(isinstance(k, str) for k in known)):
            spellings, spelling_of = self._spellings
            return places_among(known, spellings, self.style.missing, self.style.case)[spelling_of], self.cells.values
        return places_among(known, self.labels.names, self.style.missing, self.style.case), self.labels.codes

    @cached_property
    def _spellings(self) -> tuple[list[str], Array]:
        """The distinct tidied cells, and the place among them of each stored text and, last, of a blank."""
        assert self.cells.texts is not None
        places: dict[str, int] = {}
        found = np.full(len(self.cells.texts) + 1, BLANK, np.int32)
        for positions, piece in self.cells.texts.pieces():
            found[positions] = [places.setdefault(tidy(cell), len(places)) for cell in piece.tolist()]
        return list(places), found

    def _number_labels(self) -> Labels:
        values = self.numbers
        distinct = unique(np.concatenate([unique(values[block]) for block in blocks(len(self))]))
        codes = allocate((len(self),), np.int32, self.style.on_disk)
        for block in blocks(len(self)):
            codes[block] = np.where(np.isnan(values[block]), BLANK, np.searchsorted(distinct, values[block]))
        if self.holds == "date":
            return Labels(codes, [date_text(days) for days in distinct.tolist()])
        return Labels(codes, [number_label(value) for value in distinct.tolist()])

    def _pieces(self) -> Iterator[tuple[slice, list[str]]]:
        assert self.cells.texts is not None
        return ((positions, list(map(plain, piece))) for positions, piece in self.cells.texts.pieces())

    def _plain_pieces(self) -> Iterator[list[str]]:
        return (piece for _, piece in self._pieces())

    def _first_row(self, test: Callable[[str], bool]) -> int | None:
        for positions, piece in self._pieces():
            hits = [positions.start + index for index, cell in enumerate(piece) if test(cell)]
            if hits and (rows := np.flatnonzero(np.isin(self.cells.values, hits))).size:
                return int(rows[0])
        return None

    def _parsed(self, parse: Callable[[list[str]], Array]) -> Array:
        assert self.cells.texts is not None
        found = allocate((len(self.cells.texts) + 1,), np.float64, self.style.on_disk)
        found[-1] = np.nan
        for positions, piece in self._pieces():
            found[positions] = marked(parse(piece), piece, self.style.missing)
        return gather(found, self.cells.values, self.style.on_disk)


def _are_codes(cells: Collection[str]) -> bool:
    """Whether these runs of digits would lose some as floats. The 01 of a month or an hour loses nothing."""
    padded = any(len(cell) > 2 and cell[0] == "0" for cell in cells)
    return padded or len(set(map(float, cells))) < len(cells) or max(map(float, cells)) >= 2**53


def _would_merge(cells: Collection[str]) -> bool:
    """Whether some of these are integers, of either sign, that differ only past a float's digits."""
    long = [cell for cell in cells if len(cell) > 15 and cell.removeprefix("-").isdecimal()]
    return len(set(map(float, long))) < len(long)
