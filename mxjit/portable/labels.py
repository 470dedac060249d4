"""When two cells are one label."""

import re
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from mxjit.ir.types import Array
from mxjit.portable.cells import MISSING_LABELS, plain

Label: TypeAlias = str | int | float | bool

# In place of a label's number.
BLANK = -1
UNKNOWN = -2
# The levels that stand for a category's rare labels, and for its blanks.
OTHER = "(other)"
MISSING = "(missing)"
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0*")


def label_key(label: object) -> str:
    """What all spellings of one label share: letter case, a final full stop and the `.0` of 12.0 do not count."""
    key = plain(str(label)).casefold()
    whole = _WHOLE.fullmatch(key)
    return whole[1] if whole else key.removesuffix(".") or key


def missing_labels(labels: Collection[str]) -> frozenset[str]:
    """The cells that mean no value beside these labels. Among codes such as K and CL, NA is one more code."""
    others = [label for label in labels if label not in MISSING_LABELS]
    codes = all(len(label) <= 3 and label.isupper() for label in others)
    if codes and any(len(label) == 2 and label.isalpha() for label in others) and not set(others) <= {"YES", "NO"}:
        return MISSING_LABELS - {"NA"}
    return MISSING_LABELS


def label_order(label: Label) -> tuple[float, str]:
    return (0, label_key(label)) if isinstance(label, str) else (label, "")


def number_label(value: float | int | bool) -> Label:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def places_among(known: Sequence[Label], names: Sequence[Label], missing: Collection[str]) -> Array:
    """The place of each of `names` among labels learnt earlier, or BLANK or UNKNOWN; and last, one more BLANK."""
    places = {label_key(label): index for index, label in enumerate(known)}
    absent = (MISSING_LABELS - set(map(str, known))).union(missing)
    return np.array([*(BLANK if name in absent else places.get(label_key(name), UNKNOWN) for name in names), BLANK])
