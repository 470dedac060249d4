"""Names for the values in code that people read. A user's text gets there only as an identifier that is made here."""

from __future__ import annotations

import itertools
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

MAX_LENGTH = 48
# What a layer puts before the names inside it, as in `transformer_1_attention_1_o`.
_LAYERS = re.compile(r"^(?:[a-z]{3,}_\d+_)+")


class Names:
    """One namespace of ASCII identifiers."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._reserved = {*taken, *keyword.kwlist}
        self._taken: set[str] = set()

    def fresh(self, wanted: str) -> str:
        """As near to `wanted` as is safe."""
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", plain))[:MAX_LENGTH] or "value"
        stem = f"v{stem}" if stem[0].isdigit() else f"{stem}_" if stem in self._reserved else stem
        candidates = itertools.chain([stem], (f"{stem.rstrip('_')}_{number}" for number in itertools.count(2)))
        name = next(each for each in candidates if each not in self._taken and each not in self._reserved)
        self._taken.add(name)
        return name


def parts_of(values: Sequence[T], users: Callable[[T], Iterable[T]], names: Mapping[T, str]) -> dict[T, str]:
    """For values in the order of their computation, the short name of the one named value that each goes into."""
    found: dict[T, str] = {}
    for value in reversed(values):
        own = short_name(stem_of(names.get(value, "")))
        of_users = {found[user] for user in users(value)}
        found[value] = own or (of_users.pop() if len(of_users) == 1 else "")
    return found


def short_name(name: str) -> str:
    """Without the layers that it is inside."""
    return _LAYERS.sub("", name)


def stem_of(name: str) -> str:
    """`h` for `h[t]`. The numbers that the text form gives to values are no names."""
    return "" if name.isdecimal() else name.partition("[")[0]
