"""When two cells are one label."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from mxjit.ir.errors import doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import MISSING_LABELS, plain, quoted

Label: TypeAlias = str | int | float | bool

# In place of a label's number.
BLANK = -1
UNKNOWN = -2
# The levels that stand for a category's rare labels, and for its blanks.
OTHER = "(other)"
MISSING = "(missing)"
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0*")
_WORD = re.compile(r"[^\W\d_]+")
_SHORT_ANSWERS = frozenset({"y", "n", "no", "on", "off", "ok", "ja", "si", "sí", "nee", "non"})


def spelling(label: object) -> str:
    """A label without a final full stop, or the `.0` of 12.0."""
    text = str(label)
    if text.isascii() and text.isalnum():  # as most ids are, of which there may be millions
        return text
    text = plain(text)
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text.removesuffix(".") or text


def label_key(label: object) -> str:
    return spelling(label).casefold()


def are_one_label(spellings: Collection[str], case: str) -> bool:
    """Whether spellings in several cases are: `yes` and `YES`, but not `AA` and `aa`, or `mW` and `MW`."""
    if case != "auto":
        return case == "ignore"
    words = [set(forms) for forms in zip(*map(_WORD.findall, spellings), strict=False) if len(set(forms)) > 1]
    is_regular = all(form.islower() or form.isupper() or form.istitle() for forms in words for form in forms)
    folded = (min(forms).casefold() for forms in words)
    return is_regular and any(len(set(word)) > 2 or word in _SHORT_ANSWERS for word in folded)


def label_keys(labels: Sequence[Label], case: str) -> list[str]:
    """For each label of a column, what the spellings of that label share."""
    spellings = list(map(spelling, labels))
    firsts: dict[str, str] = {}
    families: dict[str, set[str]] = defaultdict(set)
    for each in spellings:
        if (first := firsts.setdefault(each.casefold(), each)) != each:
            families[first] |= {first, each}
    merged = {each: first for first, family in families.items() if are_one_label(family, case) for each in family}
    return [merged.get(each, each) for each in spellings]


def missing_labels(labels: Collection[str]) -> frozenset[str]:
    """The cells that mean no value beside these labels. Among codes such as K and CL, NA is one more code."""
    others = [label for label in labels if label not in MISSING_LABELS]
    codes = all(len(label) <= 3 and label.isupper() for label in others)
    if codes and any(len(label) == 2 and label.isalpha() for label in others) and not set(others) <= {"YES", "NO"}:
        return MISSING_LABELS - {"NA"}
    return MISSING_LABELS


def label_order(label: Label) -> tuple[float, str, str]:
    return (0, label_key(label), label) if isinstance(label, str) else (label, "", "")


def number_label(value: float | int | bool) -> Label:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def places_among(known: Sequence[Label], names: Sequence[Label], missing: Collection[str], case: str) -> Array:
    """The place of each of `names` among labels learnt earlier, or BLANK or UNKNOWN; and last, one more BLANK."""
    places, written = {spelling(label): index for index, label in enumerate(known)}, list(map(spelling, names))
    present, families = set(written), defaultdict(list)
    for each in places:
        families[each.casefold()].append(each)
    for each in sorted(each for each in present - places.keys() if len(families.get(each.casefold(), ())) == 1):
        (learnt,) = families[each.casefold()]
        if are_one_label([each, learnt], case):
            places[each] = places[learnt]
        elif case == "auto" and learnt not in present:
            doubt(f"the label {quoted(each)} was taken for {quoted(learnt)}, which differs from it in case")
            places[each] = places[learnt]
    absent = (MISSING_LABELS - set(map(str, known))).union(missing)
    found = (BLANK if name in absent else places.get(each, UNKNOWN) for name, each in zip(names, written, strict=True))
    return np.array([*found, BLANK])


def label_test(column: str, label: Label) -> str:
    """The header of a column that is made from another: 1 where that has this label, and 0 where it has any other."""
    return f'{column} == "{label}"'


def tested_label(header: str) -> tuple[str, str] | None:
    """The column and the label of a `label_test`."""
    column, sign, rest = header.partition(' == "')
    return (column, rest[:-1]) if sign and rest.endswith('"') else None


def row_numbers(places: Array, count: int) -> Array:
    """From places among a table's `count` labels: NaN for a blank, and for a new label the row after the last."""
    return np.select([places == BLANK, places == UNKNOWN], [np.nan, count], places)
