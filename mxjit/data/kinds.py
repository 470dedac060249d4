"""What a column is good for."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

import numpy as np

from mxjit.data.column import Column
from mxjit.data.store import unique
from mxjit.ir.types import Array
from mxjit.portable.cells import MISSING_LABELS
from mxjit.portable.indices import blocks, spread

Kind: TypeAlias = Literal["number", "category", "date", "identifier", "text", "constant", "empty", "array"]

# How many rows decide whether a column's values repeat.
JUDGED_ROWS = 20_000
_ID_HEADER = re.compile(r"(^|[\W_])(?i:id|uuid|key)$|[a-z]I[dD]$|^(?i:id)[\W_]")
_OWNER_HEADER = re.compile(
    r"(account|acct|card|claim|client|customer|employee|invoice|member|patient|phone|policy|serial|subject|ticket)"
    r"[\W_]?(no|nr|num|number|code)?\W?$",
    re.I,
)
_COUNTER_HEADER = re.compile(
    r"(^|[\W_])(index|idx|row|rownames?|rownumber|no|nr|num|number|obs)\.?$|^#$|^unnamed", re.I
)


def kind_of(column: Column) -> Kind:
    if column.shape:
        return "array"
    if column.cells.refusal:
        return "number"
    if column.holds == "text":
        return _text_kind(column)
    if column.cells.texts is not None and len(set(column.sample)) > 1:
        return column.holds  # without parsing, which may need an option
    values = column.days if column.holds == "date" else column.numbers
    if sameness := _sameness(values):
        return sameness
    if column.style.category:
        return "category"
    return "identifier" if column.holds == "number" and _is_identifier(column.name, values) else column.holds


def _sameness(values: Array) -> Literal["constant", "empty"] | None:
    first = None
    for block in blocks(len(values), 4096):
        present = values[block][np.isfinite(values[block])]
        first = present[0] if first is None and present.size else first
        if np.any(present != first):
            return None
    return "empty" if first is None else "constant"


def _is_identifier(header: str, values: Array) -> bool:
    """Whole numbers are measurements unless the header says otherwise: years count up too."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    named, owned, counter = _ID_HEADER.search(header), _OWNER_HEADER.match(words), _COUNTER_HEADER.search(header)
    if not (named or owned or counter or _COUNTER_HEADER.search(words)):
        return False
    sample = values[spread(len(values), JUDGED_ROWS)].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    distinct = len(unique(sample))
    if np.any(sample != np.round(sample)):
        return False
    if distinct < len(sample) or distinct <= 2:
        return bool(named and distinct > 20)
    is_rising = bool(np.all(np.diff(sample) > 0))
    return bool(named or (counter and is_rising) or (owned and distinct > 20) or are_serial_numbers(sample, 5))


def are_serial_numbers(values: Array, least_digits: int) -> bool:
    """Whether these are many whole numbers that all differ, but have one length."""
    if len(values) <= 20 or values.min() < 10 ** (least_digits - 1) or np.any(values != np.round(values)):
        return False
    return len(f"{values.min():.0f}") == len(f"{values.max():.0f}") and len(unique(values)) == len(values)


def _text_kind(column: Column) -> Kind:
    assert column.cells.texts is not None
    if len(column.cells.texts) > 1000 and not column.style.category:
        codes = column.cells.values[spread(len(column), JUDGED_ROWS)]
        cells = [cell for cell in column.cells.texts.take(codes[codes >= 0]) if cell not in MISSING_LABELS]
        if len(set(cells)) > 0.9 * len(cells) > 100:
            return _unrepeated_kind(column)
    distinct, present = len(column.labels.names), int(np.count_nonzero(column.labels.codes >= 0))
    if distinct <= 1:
        # A tick in some rows and a blank in the others is a yes or a no.
        return "empty" if not distinct else "constant" if present > 0.95 * len(column) else "category"
    if column.style.category:
        return "category"
    if distinct > max(20, present / 2) or distinct == present > 5:
        return _unrepeated_kind(column)
    remarks = present < len(column) / 2 and distinct > 5 and _mean_words(column) > 4
    return "text" if remarks else "category"


def _unrepeated_kind(column: Column) -> Kind:
    return "text" if _mean_words(column) > 2 else "identifier"


def _mean_words(column: Column) -> float:
    return sum(len(cell.split()) for cell in column.sample) / max(1, len(column.sample))
