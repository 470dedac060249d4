"""What reading a formula needs to know of the columns that may hold groups."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mxjit.data import Samples, Table
from mxjit.data.column import Column
from mxjit.data.lookups import Lookup
from mxjit.ir.types import Array
from mxjit.portable.labels import Label
from mxjit.reading import Reading
from mxjit.reading.syntax.sentences.r_terms import FACTOR_CALLS

_SPECIES = re.compile(r"(?:[A-Z][a-z]?_?[0-9]*){1,4}")
_FACTOR = rf"\b(?:{'|'.join(FACTOR_CALLS)})\( *"
# Numbers may be labels if there are no more than this many, and they have two rows each on average.
FEW_VALUES = 12


def groups_and_measurements(
    formula: str, table: Table, names: Mapping[str, str]
) -> tuple[dict[str, list[Label]], list[str]]:
    """The `levels` and `measured` of `read`. `names` maps what the formula may call a column to its header."""
    levels: dict[str, list[Label]] = {}
    measured = []
    for name, header in names.items() if "~" in formula or "[" in formula else ():
        column, follows = table.column(header), partial(_follows, formula, name)
        if "~" in formula and follows("" if _holds_labels(column) else _FACTOR):
            levels[header] = _levels(column, np.arange(len(table)))
        elif follows(r"\[(?:[^][]*,)? *") and not column.shape:
            if _is_measured(column, name, stands_alone=follows(r"(?<![\w\]})])\[ *")):
                measured.append(header)
            elif _holds_labels(column) or not _SPECIES.fullmatch(name):
                levels.setdefault(header, [])
    return levels, [header for header in measured if header not in levels]


def with_levels_in_use(reading: Reading, samples: Samples) -> Reading:
    """As in R, a level whose rows are all left out has no coefficient, and cannot be the reference."""
    if not reading.parsed.terms or samples.sequences or len(samples.rows) == len(samples.table):
        return reading
    return reading.given_levels(lambda header: _levels(samples.table.column(header), samples.rows))


def products_that_may_be_groups(reading: Reading, samples: Samples) -> Iterator[str]:
    """The doubt about `a[dose]` as a product. In `k[A][B]`, `k[A]^2` and `K + [S]`, they are plainly concentrations."""
    for each in reading.inputs if "[" in reading.formula else ():
        follows = partial(_follows, reading.formula, each.name)
        if each.numbers_rows or not each.column or not follows(r"[\w}]\[(?:[^][]*,)? *", r" *[],]"):
            continue
        if follows(r"(?<![\w}])\[ *", r" *\]") or follows(r"\[ *", r" *\] *[\[^²³]"):
            continue
        column = samples.table.column(each.column)
        if not column.shape and (count := len(column.labels.names)) <= min(FEW_VALUES, len(column) / 2):
            yield (
                f"The formula multiplies by [{each.name}], though that column has only {count} values. For a parameter"
                f' for each value, give read={{"categories": ["{column.name}"]}}; to confirm, write ·{each.name}.'
            )


def _holds_labels(column: Column) -> bool:
    return column.holds == "text" or column.style.category


def _levels(column: Column, rows: Array) -> list[Label]:
    """They are text where the column is a factor even without `factor(…)`."""
    levels = Lookup.of_labels([column], rows).levels or []
    return list(map(str, levels)) if column.style.category else levels


def _is_measured(column: Column, name: str, stands_alone: bool) -> bool:
    """As the ATP of `k[ATP]` is, if it has fractions, has no value twice, or is also written as `[ATP]` alone."""
    if column.holds != "number" or column.style.category or np.isinf(column.numbers).any():
        return False
    is_species = name[0].isupper() and (stands_alone or len(column.labels.names) == len(column))
    return is_species or bool((column.numbers % 1 > 0).any())


def _follows(formula: str, name: str, before: str, after: str = "") -> bool:
    """Whether the name stands between these patterns, however its script is spelt: `x_1` for x1."""
    parts = re.findall(r"[^\W\d_]+|\d+", name)
    pattern = before + r"`?(?<![^\W_])" + r"[\W_]*".join(parts) + r"(?![^\W_])" + (after and r"[`}]?" + after)
    return bool(parts) and all(part in formula for part in parts) and re.search(pattern, formula) is not None
