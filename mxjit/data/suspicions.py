"""Warnings about a column that is used as it was read, but may mean something else."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from mxjit.data.column import Column
from mxjit.ir.errors import doubt
from mxjit.portable.cells import SAMPLE_ROWS, listing, quoted
from mxjit.portable.conventions import how_to
from mxjit.portable.dates import date_text, parse_dates
from mxjit.portable.indices import spread
from mxjit.portable.labels import label_key, spelling

_DATE_HEADER = re.compile(r"(?<![A-Za-z])(?i:date|datetime|datum|fecha|day|timestamp)(?![a-z])|[a-z]Date(?![a-z])")
_PACKED_DATE = re.compile(r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$")
# Spreadsheets count days so that 1 January 1970 is this one. The range runs from 1954 to 2064.
_SERIAL_OF_1970, _LIKELY_SERIALS = 25569, (20_000, 60_000)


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


def doubt_numbers(column: Column) -> None:
    if example := _date_in_disguise(column):
        number, date = example
        doubt(f"{quoted(column.name)} is used as a plain number; if its {number} means a date, write it as {date}")


def _date_in_disguise(column: Column) -> tuple[str, str] | None:
    """A number of the column and the date that it probably stands for, as 45123 and 20230716 may."""
    if column.shape or column.holds != "number" or not _DATE_HEADER.search(column.name):
        return None
    values = column.numbers[spread(len(column), SAMPLE_ROWS)].astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        return None
    if _LIKELY_SERIALS[0] <= values.min() and values.max() <= _LIKELY_SERIALS[1]:
        days = values - _SERIAL_OF_1970
    else:
        days = parse_dates([_PACKED_DATE.sub(r"\1-\2-\3", f"{value:.15g}") for value in values], None)
    return (f"{values[0]:.15g}", date_text(days[0])) if np.isfinite(days).all() else None
