"""Work that several runs have in common, done once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Memo:
    """Threads that want the same value wait for one to make it. A failure is not remembered."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = make()
            return cast("T", self._values[key])

    def call(self, function: Callable[..., T], *args: Hashable, **keywords: Hashable) -> T:
        """The result of a pure function. Graphs are told apart by identity."""
        return self.once((function, args, *keywords.items()), lambda: function(*args, **keywords))
