"""Agree on a part of torchrun's store that no earlier attempt has used.

The store outlives a restart, and still holds the addresses of the ranks that are gone. Each machine counts restarts
for itself, so that count is no key. Instead each rank leaves a random token, and the first rank answers every token
that it finds. A stale token gets an answer that nobody reads.
"""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable
from typing import Any

from mxjit.ir.errors import BackendError, OptionError

WAIT_VARIABLE, WAIT_SECONDS = "MXJIT_RANK_WAIT", 600
POLL_SECONDS = 0.01


def patience() -> float:
    """The seconds that a rank waits for the others to come."""
    text = os.environ.get(WAIT_VARIABLE) or str(WAIT_SECONDS)
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise OptionError(f"{WAIT_VARIABLE} must be a number of seconds, not {text!r}")
    return float(text)


def agreed_key(store: Any, rank: int, size: int) -> str:
    token = uuid.uuid4().hex
    if rank == 0:
        _wait(rank, lambda: [other for other in range(1, size) if not _has_taken(store, other, token)])
        return token
    store.set(f"token/{rank}", token)
    _wait(rank, lambda: [] if store.check([f"answer/{token}"]) else [0])
    key: str = store.get(f"answer/{token}").decode()
    store.set(f"taken/{key}/{rank}", "yes")
    return key


def _has_taken(store: Any, rank: int, key: str) -> bool:
    """Offer the key to the latest process of that rank."""
    if store.check([f"token/{rank}"]):
        store.set(f"answer/{store.get(f'token/{rank}').decode()}", key)
    return bool(store.check([f"taken/{key}/{rank}"]))


def _wait(rank: int, absent: Callable[[], list[int]]) -> None:
    """The store's own waiting would not answer Ctrl-C, nor say who is missing."""
    deadline = time.monotonic() + patience()
    while missing := absent():
        if time.monotonic() > deadline:
            raise BackendError(
                f"rank {rank} waited {patience():g} s for rank {', '.join(map(str, missing))}",
                help=f"every rank must make this call, or else pass distributed=False; {WAIT_VARIABLE} sets the wait",
            )
        time.sleep(POLL_SECONDS)
