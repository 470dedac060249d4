"""What is predicted: numbers, or labels that come back as the user wrote them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mxjit.data.column import Column
from mxjit.data.lookups import Lookup
from mxjit.data.request import Request
from mxjit.data.store import tally, unique
from mxjit.data.suspicions import doubt_spellings
from mxjit.data.table import Table, checked
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import counted, listing, quoted
from mxjit.portable.labels import BLANK, UNKNOWN, Label, label_key, label_order

MOST_CLASSES = 1000
_POSITIVE = ("yes", "y", "true", "t", "positive", "pos", "success", "on", "ja", "oui", "si", "sí", "present", "pass")
_NEGATIVE = ("no", "n", "false", "negative", "neg", "failure", "off", "nein", "non", "absent", "none", "fail")


@dataclass(frozen=True)
class Target:
    columns: tuple[str, ...]
    # None for numbers. Of two classes, the second is the positive one. Several columns share one pair.
    classes: tuple[Label, ...] | None = None

    def encode(self, table: Table) -> Array:
        """Numbers in float64 with NaN where missing, or places in `classes` with -1; a column for each of several."""
        table.require(self.columns)
        parts = [self._encode(table, table.column(name)) for name in self.columns]
        if not parts:
            return np.zeros((len(table), 0))
        if len(parts) == 1:
            return parts[0][:, 0] if parts[0].shape[1:] == (1,) else parts[0]
        return np.column_stack(parts)

    def decode(self, indices: Array) -> Array:
        assert self.classes is not None
        return np.array(self.classes, dtype=object if isinstance(self.classes[0], str) else None)[indices]

    def _encode(self, table: Table, column: Column) -> Array:
        if self.classes is None:
            return _numbers(table, column)
        shape, column = (len(column), *column.shape), column.flat
        places = column.match(self.classes)
        unknown = np.flatnonzero(places == UNKNOWN)
        if unknown.size:
            row = int(unknown[0])
            cell = f"{column.where(row)}: {quoted(column.cell(row))} is not a class that the model learnt"
            doubt(f"{cell}, so {counted(unknown.size, 'row')} cannot be scored")
        return np.maximum(places, BLANK).reshape(shape)


def learn_target(table: Table, request: Request) -> Target:
    columns = [table.column(name) for name in request.targets]
    if not columns or request.task == "number" or (request.task == "auto" and not all(map(_suggests_labels, columns))):
        return Target(request.targets)
    if tied := next((each for each in request.lookups if each.has_classes), None):
        columns += [table.column(request.inputs[symbol]) for symbol in tied.symbols]
        labels = range(tied.rows) if tied.rows else Lookup.of_labels(columns, np.arange(len(table))).levels
        return Target(request.targets, tuple(labels or ()))
    columns = [column.flat for column in columns] if request.stepwise and request.sequence is None else columns
    binary = request.task == "binary" or len(columns) > 1
    found = [_classes(column, binary) for column in columns]
    for column, classes in zip(columns, found, strict=True):
        if list(map(label_key, classes)) != list(map(label_key, found[0])):
            pair = (
                f"{quoted(columns[0].name)} has {listing(found[0])}, but {quoted(column.name)} has {listing(classes)}"
            )
            raise DataError(f"targets that are learnt together need the same two labels: {pair}")
    return Target(request.targets, found[0])


def _numbers(table: Table, column: Column) -> Array:
    if column.holds == "text" and column.sample and not np.isfinite(column.numbers).any():
        hint = "a formula that ends in σ(…) predicts one of two labels, and one that ends in softmax(…) one of several"
        raise column.fault(int(np.argmax(np.isinf(column.numbers))), "is a label, but the formula gives a number", hint)
    return table.numbers(column.name)


def _suggests_labels(column: Column) -> bool:
    if column.shape:
        return False
    if column.holds == "text" or column.style.category:
        return True
    values = column.numbers
    return len(unique(values[:1000])) <= 3 and len(column.labels.names) == 2


def _classes(column: Column, binary: bool) -> tuple[Label, ...]:
    name = quoted(column.name)
    if column.shape:
        hint = "give one label a row; or, for one at each step, end the formula in a softmax at each step"
        raise DataError(f"the target {name} has the shape {column.shape} in each row", help=hint)
    if column.holds == "number":
        checked(column, column.numbers, "a finite number, like the other labels")
    classes = sorted(column.labels.names, key=_rank if len(column.labels.names) == 2 else label_order)
    if len(classes) < 2:
        found = f"only the value {quoted(classes[0])}" if classes else "no values"
        raise DataError(f"the target {name} has {found}, so there are no classes to tell apart")
    counts = tally(column.labels.codes, len(classes))[1:]
    if binary and len(classes) > 2:
        doubt_spellings(column)
        raise _not_binary(column, classes, counts)
    fractions = any(isinstance(label, float) for label in classes)
    if len(classes) > (min(MOST_CLASSES, max(20, counts.sum() // 2)) if not fractions else 20):
        hint = "to predict a number, use a formula that does not end in softmax or σ"
        if column.holds != "number":
            hint = "it looks like an identifier, a date or free text, which cannot be predicted"
        limit = f"too many to be classes (the limit is {MOST_CLASSES:,}, and they must repeat)"
        raise DataError(f"the target {name} has {len(classes):,} different values, {limit}", help=hint)
    if counts.min() == 1 and counts.sum() >= 20 * len(classes):
        row = int(np.argmax(column.labels.codes == counts.argmin()))
        doubt(f"{column.where(row)}: the class {quoted(column.cell(row))} of {name} occurs only once; is it a slip?")
    return tuple(classes)


def _not_binary(column: Column, classes: list[Label], counts: Array) -> DataError:
    hint = "softmax(…) predicts one of several classes, and a formula without σ(…) at its end predicts a number"
    if np.sort(counts)[-2:].sum() >= 0.98 * counts.sum():
        row = int(np.argmax(column.labels.codes == counts.argmin()))
        return column.fault(row, "is a third label, but the formula tells two apart", f"correct the cell; {hint}")
    found = f"{len(classes):,} different values ({listing(classes, 5)})"
    return DataError(
        f"the formula tells two classes apart, but the target {quoted(column.name)} has {found}", help=hint
    )


def _rank(label: Label) -> tuple[int, tuple[float, str, str]]:
    """Yes comes after no."""
    key = label_key(label)
    return (key in _POSITIVE) - (key in _NEGATIVE), label_order(label)
