"""When two cells or headers are the same, and when a cell stands for no value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from mxjit.ir.errors import printable
from mxjit.ir.types import Array

# How many rows decide what a column of text holds.
SAMPLE_ROWS = 300
_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# `None` and `-` may be real answers in a column of words, and `Na` is sodium.
MISSING_LABELS = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}).union(
    _SHEET_ERRORS
)
_ONLY_AMONG_NUMBERS = ("na", "n.a.", "none", "nil", "missing", "unknown", "-", "--", "---", "–", "—", ".", "..", "-nan")
MISSING_NUMBERS = frozenset(
    spell(word) for word in (*MISSING_LABELS, *_ONLY_AMONG_NUMBERS) for spell in (str, str.upper, str.lower, str.title)
)

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
# Normalising alone would make 102 of 10².
_POWER = re.compile(r"(?<=[0-9])(?=[⁻⁺⁰¹²³⁴-⁹])")
_UNIT = re.compile(r"(?<=\S)\s*(?:\([^()]*\)|\[[^\[\]]*\])$")


_SIGNED_NUMBER = re.compile(r"[-+]([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# A spreadsheet set to another separator starts a new cell there, whatever the quotation marks.
_INNER_FORMULA = re.compile(r'([;\t\r\n][\s"]*)([-+=@])?')


def tidy(cell: str) -> str:
    """The cell without stray spaces and invisible characters."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    return " ".join(cell.split())


def plain(cell: str) -> str:
    """The tidied cell, with full-width digits and their like in ordinary characters."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", _POWER.sub("^", cell)).replace("−", "-")
    return tidy(cell)


def find_header(name: str, headers: Iterable[str]) -> str | None:
    """The header that `name` means: itself, or the only one that differs just in case, spaces or punctuation."""
    headers = list(headers)
    if name in headers:
        return name
    for fold in (plain, _squeezed, lambda text: plain(text).casefold(), lambda text: _squeezed(text).casefold()):
        wanted = fold(name)
        found = [header for header in headers if fold(header) == wanted]
        if found and wanted:
            return found[0] if len(found) == 1 else None
    return None


def find_trained(name: str, headers: Iterable[str], trained: Collection[str]) -> str | None:
    """The same in new data. A model that was trained on both `t` and `T` must not take one for the other."""
    found = find_header(name, headers)
    return None if found != name and name in trained and found in trained else found


def without_units(headers: Iterable[str]) -> dict[str, str]:
    """Headers by their bare names: `t` for `t (s)`, and `S` for `[S] (µM)`. A name that two share is left out."""
    found: dict[str, list[str]] = {}
    for header in headers:
        name = _UNIT.sub("", header)
        found.setdefault(name[1:-1] if name[:1] + name[-1:] == "[]" else name, []).append(header)
    return {name: own[0] for name, own in found.items() if len(own) == 1 and own[0] != name}


def sample_of(texts: Iterable[str], everything: Iterable[Iterable[str]], missing: Collection[str]) -> list[str]:
    """Those of a column's sampled cells that hold a value. If they are few, some come from all its pieces."""
    absent, counts = MISSING_NUMBERS.union(missing), Counter(texts)
    cells = [same for cell, count in counts.items() if cell not in absent for same in [plain(cell)] * count]
    if len(cells) < 20:
        cells += islice((cell for piece in everything for cell in piece if cell not in absent), SAMPLE_ROWS)
    return cells


def marked(values: Array, cells: Collection[str], missing: Collection[str]) -> Array:
    """What was parsed of the cells, with NaN for a missing value and infinity for a cell that could not be read."""
    absent = np.fromiter(map(MISSING_NUMBERS.union(missing).__contains__, cells), bool, len(cells))
    return np.where(absent, np.nan, np.where(np.isnan(values), np.inf, values))


def odd_rows(values: Array) -> Array:
    """The rows whose cell could not be read, among values that are `marked`."""
    return np.flatnonzero(np.isinf(values).reshape(len(values), -1).any(axis=1))


def inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if _SIGNED_NUMBER.fullmatch(text):
        return text
    runs = text.startswith(("\t", "\r")) or plain(text).startswith(("=", "+", "-", "@"))
    text = _INNER_FORMULA.sub(lambda match: f"{match[1]}'{match[2]}" if match[2] else match[0], text)
    return "'" * runs + text.replace("\r", " ")


def quoted(cell: object) -> str:
    """A user's text, short and harmless, for a message."""
    text = printable(str(cell))
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}…'"


def listing(cells: Iterable[object], most: int = 8) -> str:
    found = list(cells)
    return ", ".join(map(quoted, found[:most])) + (f" and {len(found) - most:,} more" if len(found) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_.()\[\]{}]|(?<=\w)-(?=\w)", "", plain(text))
