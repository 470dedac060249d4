"""Checking the options of the reader."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from mxjit.ir.errors import OptionError, nearest
from mxjit.portable.conventions import SPACES, ReadOptions

_MARKS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": SPACES, "spaces": SPACES}
_MARKS |= {"\\s+": SPACES, "point": ".", "dot": "."}


def checked_options(given: Mapping[str, object] | None) -> ReadOptions:
    """Check the user's options, which may all be text."""
    if given is not None and not isinstance(given, Mapping):
        raise OptionError(f"read must be a dict of options, not {given!r}", help='for example read={"sep": ";"}')
    values = {}
    for key, value in (given or {}).items():
        if key not in READ_OPTIONS:
            near = nearest(str(key), READ_OPTIONS)
            hint = f"did you mean {near!r}?" if near else f"the options are {', '.join(READ_OPTIONS)}"
            raise OptionError(f"the reader has no option {key!r}", help=hint)
        parse, expected, _ = READ_OPTIONS[key]
        try:
            values[key] = parse(value)
        except (ValueError, TypeError, LookupError):
            raise OptionError(f"the read option {key} must be {expected}, not {value!r}") from None
    return ReadOptions(**values)


def parse_options(pairs: Iterable[str]) -> dict[str, object]:
    """The options written on a command line as `key=value`."""
    options: dict[str, object] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise OptionError(f"--read takes key=value, not {pair!r}", help="for example --read decimal=comma")
        options[key.strip()] = value
    return options


def _separator(value: object) -> str:
    mark = _MARKS.get(str(value).lower(), str(value))
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise ValueError
    return mark


def _one_of(*choices: str) -> Callable[[object], str]:
    return lambda value: choices[choices.index(_MARKS.get(str(value).lower(), str(value).lower()))]


def _flag(value: object) -> bool:
    return {"true": True, "yes": True, "false": False, "no": False, "none": False}[str(value).lower()]


def _count(value: object) -> int:
    if not str(value).isdecimal():
        raise ValueError
    return int(str(value))


def _texts(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple | set) else str(value).split(",")
    return tuple(str(part).strip() for part in parts)


def _size(value: object) -> int:
    match = re.fullmatch(r"([0-9.]+) *([kmg]?)b?", str(value).lower())
    if not match:
        raise ValueError
    return int(float(match[1]) * {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}[match[2]])


def _encoding(value: object) -> str:
    "".encode(str(value))  # refuses codecs that are not for text, such as zlib
    return codecs.lookup(str(value)).name


class ReadOption(NamedTuple):
    parse: Callable[[object], Any]
    takes: str
    says: str


# The manual's table is printed from this one.
READ_OPTIONS = {
    "sep": ReadOption(
        _separator, "one character, or comma, semicolon, tab, pipe or spaces", "what stands between cells"
    ),
    "decimal": ReadOption(_one_of(".", ","), "point or comma", "the decimal mark"),
    "dates": ReadOption(_one_of("dmy", "mdy", "ymd"), "dmy, mdy or ymd", "the order in dates like 01/02/24"),
    "encoding": ReadOption(_encoding, "the name of a text encoding, such as utf-8 or cp1251", "how to decode the file"),
    "header": ReadOption(_flag, "yes or no", "whether the table has one"),
    "names": ReadOption(_texts, "a list of column names", "what to call every column"),
    "skip": ReadOption(_count, "a number of lines", "how many to leave out at the top"),
    "footer": ReadOption(_count, "a number of lines", "how many to leave out at the bottom"),
    "sheet": ReadOption(str, "a sheet's name or number", "which to read, from 1; by default the first with a table"),
    "missing": ReadOption(_texts, "a list of cells", "what else means no value, such as -999"),
    "categories": ReadOption(_texts, "a list of column names", "which hold labels, so that 1.1 and 1.10 differ"),
    "case": ReadOption(
        _one_of("auto", "keep", "ignore"), "auto, keep or ignore", "whether letter case tells labels apart"
    ),
    "pad": ReadOption(_flag, "yes or no", "whether the absent cells of a short row are blanks"),
    "memory": ReadOption(_size, "a size such as 500MB", "the memory to plan for"),
}
