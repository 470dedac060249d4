"""What reading a formula needs to know of the columns that may hold groups."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial

import numpy as np

from mxjit.data import Table
from mxjit.data.column import Column
from mxjit.data.lookups import Lookup
from mxjit.portable.labels import Label

_SPECIES = re.compile(r"(?:[A-Z][a-z]?_?[0-9]*){1,4}")


def groups_and_measurements(
    formula: str, table: Table, names: Mapping[str, str]
) -> tuple[dict[str, list[Label]], list[str]]:
    """The `levels` and `measured` of `read`. `names` maps what the formula may call a column to its header."""
    levels: dict[str, list[Label]] = {}
    measured = []
    for name, header in names.items() if "~" in formula or "[" in formula else ():
        column, follows = table.column(header), partial(_follows, formula, name)
        if "~" in formula and follows("" if column.holds == "text" else r"(?:factor|relevel|\bC)\( *"):
            levels[header] = Lookup.of_labels([column], np.arange(len(table))).levels or []
        elif follows(r"\[(?:[^][]*,)? *") and not column.shape:
            if _is_measured(column, name, stands_alone=follows(r"(?<![\w\]})])\[ *")):
                measured.append(header)
            elif column.holds == "text" or not _SPECIES.fullmatch(name):
                levels.setdefault(header, [])
    return levels, [header for header in measured if header not in levels]


def _is_measured(column: Column, name: str, stands_alone: bool) -> bool:
    """As the ATP of `k[ATP]` is, if it has fractions, has no value twice, or is also written as `[ATP]` alone."""
    if column.holds != "number" or np.isinf(column.numbers).any():
        return False
    is_species = name[0].isupper() and (stands_alone or len(column.labels.names) == len(column))
    return is_species or bool((column.numbers % 1 > 0).any())


def _follows(formula: str, name: str, before: str) -> bool:
    """Whether the name stands after this pattern, however its script is spelt: `x_1` for x1."""
    parts = re.findall(r"[^\W\d_]+|\d+", name)
    pattern = before + r"`?(?<![^\W_])" + r"[\W_]*".join(parts) + r"(?![^\W_])"
    return bool(parts) and all(part in formula for part in parts) and re.search(pattern, formula) is not None
