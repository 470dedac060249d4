"""Named columns of one length."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mxjit.data.column import Column
from mxjit.data.indicators import indicator
from mxjit.data.kinds import Kind, kind_of
from mxjit.ir.errors import DataError, nearest
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, find_header, find_trained, listing, odd_rows, quoted, without_units
from mxjit.portable.conventions import Conventions, how_to
from mxjit.portable.labels import Label, label_order, tested_label

if TYPE_CHECKING:
    import pandas as pd

# Shorter names keep their case and are matched exactly: `T` is not `t`, and `ax` may be a product.
_LONG_NAME = re.compile(r"(?<![\w\\])[^\W\d_]\w+[^\W_](?![^\W_]|\()")


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Column]
    # A row's place in the user's terms: "sales.csv, line 12".
    where: Callable[[int], str]
    headerless: bool = False
    # The file's decimal mark, where it or an option showed one.
    decimal: str | None = None
    on_disk: bool = False
    # Set for data that is given to a trained model.
    trained: Conventions | None = None
    # As in `Conventions`.
    encoding: str | None = None
    renamed: list[str] = field(default_factory=list)
    # The labels that pandas had for the rows.
    index: pd.Index[Any] | None = None
    # The columns such as `state == "treated"` that have been asked for.
    _indicators: dict[str, Column] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def find(self, name: str) -> str | None:
        """The header that is `name`, or the only one that differs just in case, spaces, punctuation or a unit."""
        if name in self.columns:
            return name
        if test := tested_label(name):
            return self.find(test[0]) and name
        if self.trained is not None:  # a trained model must not take `mass (lb)` for `mass`
            return find_trained(name, self.columns, self.trained.headers)
        found = find_header(name, self.columns)
        if found is None:
            short = without_units(self.columns)
            return short.get(find_header(name, short) or "")
        return found

    def aliases(self, formula: str) -> dict[str, str]:
        """Other names that headers go by in a formula: `t` for `t (s)`, and `study_hours` for `Study hours`."""
        words = set(_LONG_NAME.findall(formula.replace("\\_", "_")))
        words |= {stem for word in words for stem in _LONG_NAME.findall(word.rpartition("_")[0])}
        found = {word: header for word in sorted(words) if word not in self.columns and (header := self.find(word))}
        return without_units(self.columns) | found

    def column(self, name: str) -> Column:
        self.require([name])
        if name in self.columns or not (test := tested_label(name)):
            return self.columns[self.find(name) or name]
        if name not in self._indicators:
            known = (self.trained.levels or {}).get(test[0]) if self.trained else None
            self._indicators[name] = indicator(name, self.column(test[0]), test[1], known)
        return self._indicators[name]

    def require(self, names: Iterable[str]) -> None:
        absent = list(dict.fromkeys(source_of(str(name)) for name in names if self.find(str(name)) is None))
        if absent:
            near = nearest(absent[0], set(self.columns) - set(self.trained.headers if self.trained else ()))
            hint = f"did you mean {quoted(near)}?" if near else f"its columns are {listing(self.columns, 20)}"
            if "," in absent[0] and all(self.find(part.strip()) for part in absent[0].split(",")):
                hint = "name each column by itself: in a list, or by repeating the flag"
            if self.headerless:
                hint += f"; it has no header, so name them with {how_to('names', 'a,b,c')}"
            raise DataError(f"{self.name} has no column{'s' * (len(absent) > 1)} {listing(absent)}", help=hint)

    def kinds(self) -> dict[str, Kind]:
        return {name: kind_of(column) for name, column in self.columns.items()}

    def numbers(self, name: str) -> Array:
        """A column in float64, with NaN where a value is missing. Any other cell that is no number is an error."""
        column = self.column(name)
        if column.holds == "date":
            raise column.fault(0, "is a date, not a number")
        return checked(column, column.numbers, "a finite number").astype(np.float64, copy=False)

    def groups(self, name: str, known: Sequence[Label] | None = None) -> dict[Label, Array]:
        """The rows of each value of a column. Values that spell one of `known` are filed under it; blanks nowhere."""
        column = self.column(name)
        codes = column.labels.codes
        if known is None:
            return grouped(column, codes[codes >= 0], np.flatnonzero(codes >= 0))
        places = column.match(known)
        new = np.flatnonzero((places < 0) & (codes >= 0))
        found = {label: rows for place, label in enumerate(known) if (rows := np.flatnonzero(places == place)).size}
        return found | grouped(column, codes[new], new)

    def take(self, rows: Array) -> Table:
        where = partial(_where_among, self.where, rows)
        columns = {
            name: replace(column, cells=replace(column.cells, values=column.cells.values[rows]), where=where)
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, where=where, index=None if self.index is None else self.index[rows])

    def preview(self, rows: int = 10) -> list[list[str]]:
        return [[column.cell(row) for column in self.columns.values()] for row in range(min(rows, len(self)))]


def source_of(header: str) -> str:
    """The file's own column behind a header."""
    return (tested_label(header) or (header,))[0]


def grouped(column: Column, codes: Array, rows: Array) -> dict[Label, Array]:
    """The rows by label, given the code that each has in the column."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    groups = zip((column.labels.names[code] for code in distinct), np.split(rows[order], starts[1:]), strict=False)
    return dict(sorted(groups, key=lambda group: label_order(group[0])))


def checked(column: Column, values: Array, expected: str) -> Array:
    odd = odd_rows(values)
    if odd.size:
        more = f" (nor are {counted(odd.size - 1, 'more cell')})" if odd.size > 2 else ""
        hint = f"correct the cell, or have it read as missing with {how_to('missing', 'CELL')}"
        raise column.fault(int(odd[0]), f"is not {expected}{more}", hint)
    return values


def _where_among(where: Callable[[int], str], rows: Array, row: int) -> str:
    return where(int(rows[row]))
