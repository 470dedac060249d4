"""Ranks that talk through `torch.distributed`: gloo on the CPU, and NCCL for sums on CUDA devices."""

from __future__ import annotations

import itertools
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import timedelta
from functools import cache, partial
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from mxjit.backends.failures import cause_of, remedy_for
from mxjit.fitting.distributed.meeting import agreed_key, patience
from mxjit.fitting.distributed.ranks import RankLostError, Ranks
from mxjit.ir.errors import BackendError
from mxjit.ir.types import Array

T = TypeVar("T")

# How gloo and NCCL say that the other end has gone.
_CUT_OFF = re.compile(r"by peer|Broken pipe|remote process exited")

_meetings = itertools.count()


class TorchRanks(Ranks):
    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.told_to_end = False
        # Groups of our own, so that our messages never mix with those of the user's script.
        self._groups: dict[str, Any] = {}

    def gathered(self, mine: T) -> list[T]:
        found = [mine] * self.size
        with self._talking("gloo") as group:
            dist.all_gather_object(found, mine, group)
        return found

    def add_up(self, buffer: Array, device: str = "cpu") -> None:
        on_host = torch.from_numpy(buffer)
        with self._talking("nccl" if device.startswith("cuda") else "gloo") as group:
            summed = on_host.to(device)
            dist.all_reduce(summed, group=group)
            on_host.copy_(summed)

    def own_device(self, device: Any) -> Any:
        # NCCL refuses two ranks on one device, and each rank must choose the same kind.
        if str(device) == "auto":
            return "cpu"
        return f"cuda:{os.environ.get('LOCAL_RANK', '0')}" if str(device) == "cuda" else device

    def close(self) -> None:
        for group in self._groups.values():
            dist.destroy_process_group(group)

    @contextmanager
    def _talking(self, backend: str) -> Iterator[Any]:
        if self.told_to_end:
            raise RankLostError(self.rank, "the job was ended (SIGTERM), as it is when another rank dies")
        try:
            if backend not in self._groups:
                self._groups[backend] = dist.new_group(backend=backend)
            yield self._groups[backend]
        except RuntimeError as error:
            is_cut_off = isinstance(error, dist.DistNetworkError) or _CUT_OFF.search(str(error))
            reason = "another rank died or cannot be reached" if is_cut_off else f"an exchange over {backend} failed"
            raise RankLostError(self.rank, f"{reason}: {cause_of(error)}", remedy_for(error)) from error


@contextmanager
def connected() -> Iterator[TorchRanks]:
    """Use the script's process group, or else make one and remove it afterwards."""
    if not dist.is_available():
        raise BackendError("this build of torch has no torch.distributed", help="run without torchrun")
    group = nullcontext() if dist.is_initialized() else _process_group()
    with group, closing(TorchRanks()) as ranks, _ending_gently(ranks):
        yield ranks


@contextmanager
def _process_group() -> Iterator[None]:
    hook = sys.excepthook
    try:
        store, rank, size = _store()
        key = agreed_key(dist.PrefixStore(f"mxjit/{next(_meetings)}", store), rank, size)  # type: ignore[attr-defined]
        fresh = dist.PrefixStore(f"mxjit/{key}", store)  # type: ignore[attr-defined]
        dist.init_process_group("gloo", store=fresh, rank=rank, world_size=size)
    except (RuntimeError, ValueError) as error:
        hint = "check torchrun's addresses and ports"
        raise BackendError(f"the ranks could not meet: {cause_of(error)}", help=hint) from error
    try:
        yield
    finally:
        dist.destroy_process_group()
        sys.excepthook = hook  # torch wraps it anew for each group


@cache
def _store() -> tuple[Any, int, int]:
    store, rank, size = next(rendezvous("env://", timeout=timedelta(seconds=patience())))
    return store, rank, size


@contextmanager
def _ending_gently(ranks: TorchRanks) -> Iterator[None]:
    """When one rank dies, torchrun sends the others SIGTERM. They put it off until they have saved and said why."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: setattr(ranks, "told_to_end", True))
    afterwards: Any = signal.SIG_DFL
    try:
        yield
    except RankLostError as error:
        # A broken connection is often noticed first, and the signal then comes before anyone has printed the error.
        afterwards = partial(_end_saying, str(error))
        raise
    finally:
        signal.signal(signal.SIGTERM, afterwards)
    if ranks.told_to_end:
        signal.raise_signal(signal.SIGTERM)


def _end_saying(reason: str, *_: object) -> None:
    # Not through sys.stderr, whose buffer the interrupted code may hold.
    os.write(2, f"{reason}\n".encode())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)
