"""The kinds of value that options take: how each is checked in Python, and how it is read from the text of a flag."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mxjit.ir.errors import OptionError, did_you_mean


@dataclass(frozen=True)
class Kind:
    # What stands for a flag's text in `--help`.
    metavar: str
    # Takes that text, or the list of them if the flag may be repeated. A ValueError refuses it.
    parse: Callable[[Any], object] = str
    repeats: bool = False
    # What completes "epochs must be …", and the test of it. Values that need the table or the formula to be judged
    # are checked where they are used.
    expected: str = "anything"
    holds: Callable[[Any], object] = lambda value: True
    choices: Sequence[str] = ()

    def written(self, metavar: str) -> Kind:
        return replace(self, metavar=metavar)

    def check(self, name: str, value: object) -> None:
        if not self.holds(value):
            hint = did_you_mean(value, self.choices)
            raise OptionError(f"{name} must be {self.expected}, not {value!r:.60}", help=hint)


def one_of(*choices: str, name_of: Callable[[Any], object] = lambda value: value) -> Kind:
    def holds(value: object) -> bool:
        return isinstance(name := name_of(value), str) and name in choices

    return Kind("NAME", expected=f"one of {', '.join(choices)}", holds=holds, choices=choices)


def text(metavar: str, expected: str) -> Kind:
    return Kind(metavar, expected=expected, holds=lambda value: isinstance(value, str))


def pairs(metavar: str, parse: Callable[[str], object] = str) -> Kind:
    """A dict, from repeated NAME=VALUE flags."""

    def read(texts: Sequence[str]) -> dict[str, object]:
        parts = [each.partition("=") for each in texts]
        if not all(name and equals for name, equals, _ in parts):
            raise ValueError(texts)
        return {name.strip(): parse(value) for name, _, value in parts}

    return Kind(metavar, read, repeats=True, expected="a dict", holds=lambda value: isinstance(value, Mapping))


def word_or_pairs(metavar: str, *words: str) -> Kind:
    def read(texts: Sequence[str]) -> object:
        if len(texts) == 1 and texts[0] in words:
            return texts[0]
        # From the right, since a label such as <=50K may hold the sign.
        return {name.strip(): read_numbers(value) for name, value in (each.rsplit("=", 1) for each in texts)}

    return Kind(metavar, read, repeats=True)


def read_numbers(given: str) -> float | list[float]:
    values = [float(part) for part in given.split(",")]
    return values if len(values) > 1 else values[0]


def read_shape(given: str) -> tuple[int | None, ...]:
    """`24x3` or `24,3`, with `?` for a size that is left open; nothing for a scalar."""
    parts = (part.strip() for part in re.split("[x×,]", given))
    return tuple(None if part == "?" else int(part) for part in parts if part)


def read_interval(given: str) -> tuple[float | None, ...]:
    low, high = re.split("[,:]", given)
    return tuple(float(end) if end.strip() else None for end in (low, high))


def names(given: Any) -> tuple[str, ...]:
    """One header or several, as a tuple."""
    if given is None:
        return ()
    return (str(given),) if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(map(str, given))


def dtype_name(dtype: object) -> str:
    """The same for a string, a NumPy type and a torch dtype, without importing torch."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _read_names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for each in texts for name in each.split(",")]


def _read_number_or_text(given: str) -> float | str:
    try:
        return float(given)
    except ValueError:
        return given


def _read_switch(given: str) -> bool:
    return bool(("no", "yes", "false", "true").index(given.strip().lower()) % 2)


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_real(value) and isinstance(value, numbers.Integral) and int(value) > 0


def _is_share(value: Any) -> bool:
    return _is_real(value) and bool(0 <= value < 1)


# As a flag, it is --name or --no-name. On the page and in a grid it has a text.
SWITCH = Kind("yes|no", _read_switch, expected="True or False", holds=lambda value: isinstance(value, bool))
COUNT = Kind("N", int, expected="1 or more", holds=_is_count)
SIZES = Kind("N[,N...]", lambda given: read_shape(given) if "," in given else int(given))
POSITIVE = Kind("RATE", float, expected="a number above 0", holds=lambda value: _is_real(value) and value > 0)
NOT_NEGATIVE = Kind("RATE", float, expected="0 or more", holds=lambda value: _is_real(value) and value >= 0)
NAMES = Kind("A,B,...", _read_names, repeats=True)
TWO_COLUMNS = Kind("ID,ORDER", _read_names, True, "two columns", lambda value: len(names(value)) == 2)
COLUMN_OR_NUMBER = Kind("COLUMN", _read_number_or_text)
PATH = Kind("FILE", expected="a path", holds=lambda value: isinstance(value, str | os.PathLike))
DEVICE = Kind(
    "NAME",
    expected="auto, cpu, cuda or cuda:N",
    holds=lambda value: re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", str(value)),
)
SHARE_OR_AUTO = Kind(
    "SHARE",
    _read_number_or_text,
    expected="'auto' or a share below 1",
    holds=lambda value: _is_share(value) or (isinstance(value, str) and value == "auto"),
)
SHARE_OR_TABLE = Kind(
    "FILE|SHARE",
    _read_number_or_text,
    expected="a table or a share below 1",
    holds=lambda value: _is_share(value) or not isinstance(value, numbers.Real),
)
