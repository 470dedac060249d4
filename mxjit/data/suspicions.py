"""Warnings about a column that is used as it was read, but may mean something else."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from mxjit.data.column import Column
from mxjit.data.kinds import JUDGED_ROWS, are_serial_numbers
from mxjit.data.store import unique
from mxjit.ir.errors import doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import SAMPLE_ROWS, counted, listing, quoted
from mxjit.portable.conventions import how_to
from mxjit.portable.dates import date_text, parse_dates
from mxjit.portable.indices import spread
from mxjit.portable.labels import label_key, number_label, spelling
from mxjit.portable.numbers import SHORT_CLOCK, WHOLE_CLOCK, is_short_clock

_DATE_HEADER = re.compile(r"(?<![A-Za-z])(?i:date|datetime|datum|fecha|day|timestamp)(?![a-z])|[a-z]Date(?![a-z])")
_PACKED_DATE = re.compile(r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$")
# Spreadsheets count days so that 1 January 1970 is this one. The range runs from 1954 to 2064.
_SERIAL_OF_1970, _LIKELY_SERIALS = 25569, (20_000, 60_000)
_TIME_HEADER = re.compile(f"{_DATE_HEADER.pattern}|(?i:time|epoch)")
_NINES = re.compile(r"-?999+(\.9+|\.25)?|-?99\.99+|-99\.9")
# Scientific formats fill their gaps with 1e20 or more.
_LEAST_FILL = 1e20


def doubt_spellings(column: Column) -> None:
    """Say what became of labels that are spelt nearly alike, unless the user has said what should."""
    if column.holds != "text" or column.style.case != "auto":
        return
    name, merged = quoted(column.name), list(column.labels.merged.items())
    if merged:
        pairs = ", ".join(f"{quoted(other)} as {quoted(label)}" for other, label in merged[:4])
        more = f", and {len(merged) - 4:,} more likewise" if len(merged) > 4 else ""
        has_case = any(spelling(other) != spelling(label) for other, label in merged)
        hint = f"; if case tells them apart, pass {how_to('case', 'keep')}" if has_case else ""
        doubt(f"{name} has several spellings of one label, and reads {pairs}{more}{hint}")
    families = defaultdict(list)
    for label in column.labels.names:
        families[label_key(label)].append(str(label))
    if apart := next((sorted(family) for family in families.values() if len(family) > 1), None):
        hint = f"confirm that with {how_to('case', 'keep')}, or merge them with case=ignore"
        doubt(f"{name} has labels that differ only in case, {listing(apart)}, which were kept apart; {hint}")


def doubt_left_out(column: Column) -> None:
    """Say so where a column is of no use only because of how it was read."""
    if column.holds != "text" or not column.sample:
        return
    if all(map(is_short_clock, column.sample)):
        doubt(f"{quoted(column.name)} was left out, since {column.sample[0]} {SHORT_CLOCK}; {WHOLE_CLOCK}")
    elif len(set(map(label_key, column.sample))) == 1:
        doubt_spellings(column)


def doubt_numbers(column: Column, rows: Array | slice, *, is_input: bool) -> None:
    """Name a number in these rows that probably stands for a date, or for no value."""
    if column.shape or column.holds != "number":
        return
    name, numbers = quoted(column.name), column.numbers[rows]
    values = _known(numbers)
    if is_input and values.size and _DATE_HEADER.search(column.name) and (date := _date_in_disguise(values)):
        doubt(f"{name} is used as a plain number; if its {values[0]:.15g} means a date, write it as {date}")
    if (code := _code_for_missing(values)) is not None:
        count, written = counted(int(np.count_nonzero(numbers == code)), "row"), str(number_label(code))
        found = f"{name} has {written} in {count}, far from its other values, and that was used as a number"
        doubt(f"{found}; if it means missing, pass {how_to('missing', written)}")


def doubt_serial_numbers(column: Column) -> None:
    if column.shape or _TIME_HEADER.search(column.name) or not are_serial_numbers(_known(column.numbers), 7):
        return
    found = f"{quoted(column.name)} is a feature, but its numbers all differ and have one length, as an identifier's do"
    doubt(f"{found}; to leave it out or confirm it, name the columns to use in `features`")


def _known(numbers: Array) -> Array:
    values = numbers[spread(len(numbers), JUDGED_ROWS)].astype(np.float64)
    return np.asarray(values[np.isfinite(values)])


def _date_in_disguise(values: Array) -> str | None:
    """The date that the first number probably stands for, as 45123 and 20230716 may."""
    values = values[spread(len(values), SAMPLE_ROWS)]
    if _LIKELY_SERIALS[0] <= values.min() and values.max() <= _LIKELY_SERIALS[1]:
        days = values - _SERIAL_OF_1970
    else:
        days = parse_dates([_PACKED_DATE.sub(r"\1-\2-\3", f"{value:.15g}") for value in values], None)
    return date_text(days[0]) if np.isfinite(days).all() else None


def _code_for_missing(values: Array) -> float | None:
    """The least or greatest value, if it stands apart and is of the kind that people and instruments use as a code."""
    for code in (float(values.min()), float(values.max())) if values.size else ():
        is_repeated = (code <= -99 or code in (-1, -9, 99)) and np.count_nonzero(values == code) >= 3
        if not (is_repeated or _NINES.fullmatch(f"{code:.7g}") or abs(code) >= _LEAST_FILL):
            continue
        others = unique(values[values != code])
        if len(others) < 5:
            continue
        gap, width = float(np.abs(others - code).min()), float(np.ptp(others))
        if abs(code) >= _LEAST_FILL:
            width *= 1e6  # such numbers are also measured, over several decades
        elif code < 0 <= others[0]:
            width = min(width, 3 * float(np.median(np.diff(others))) + 1)
        if gap > width:
            return code
    return None
