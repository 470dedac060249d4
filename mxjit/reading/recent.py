"""The readings and programs that were made last, so that a loop over tables compiles its formula once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

from mxjit.ir.errors import collecting_doubts, doubt

T = TypeVar("T")


@lru_cache(maxsize=48)
def _place(key: Hashable) -> list[Any]:
    return []


def remembered(key: Hashable | None, make: Callable[[], T]) -> T:
    """`make` must depend on nothing but the key. Its warnings are given each time. Without a key, nothing is kept."""
    place, doubts = [] if key is None else _place(key), list[str]()
    try:
        if not place:
            with collecting_doubts() as doubts:
                place.append((make(), doubts))
        value, doubts = place[0]
        return cast("T", value)
    finally:
        for text in doubts:
            doubt(text)
