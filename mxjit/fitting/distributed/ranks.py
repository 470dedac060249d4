"""The processes that work on one job, and the few things that they tell one another."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

from mxjit.files import differences
from mxjit.ir.errors import Error, OptionError, TrainingError, collecting_doubts
from mxjit.ir.types import Array

T = TypeVar("T")

# What torchrun tells each process. WORLD_SIZE alone is also set by launchers whose processes are not meant to meet.
_LAUNCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


class RankLostError(TrainingError):
    """The job cannot go on, whatever this process does."""

    def __init__(self, rank: int, cause: str, remedy: str | None = None) -> None:
        again = "start the job again; with checkpoint (--checkpoint FILE) it goes on from where it was saved"
        super().__init__(f"rank {rank} stops, because {cause}", help=f"{remedy}. Then {again}" if remedy else again)


class Ranks:
    """A job of one process. `group.TorchRanks` is a job of several."""

    rank = 0
    size = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the process that prints and saves."""
        return self.rank == 0

    def gathered(self, mine: T) -> list[T]:
        """What each rank gave, by rank."""
        return [mine]

    def add_up(self, buffer: Array, device: str = "cpu") -> None:
        """Replace a flat array by the sum of all ranks' arrays, using the links of that kind of device."""

    def own_device(self, device: Any) -> Any:
        """The device that the option `device` means for this process."""
        return device

    def from_first(self, make: Callable[[], T]) -> T:
        """What the first rank makes, or the error that it meets. Only it needs to see the files involved."""
        mine: T | Error | None = None
        try:
            mine = make() if self.is_first else None
        except Error as error:
            mine = error
        if isinstance(found := self.gathered(mine)[0], Error):
            raise found
        return cast("T", found)

    def check_alike(self, identity: Mapping[str, Any]) -> None:
        """Refuse to go on unless all ranks were asked for the same work."""
        first, *others = self.gathered(identity)
        for rank, other in enumerate(others, 1):
            if changed := differences(first, other):
                raise OptionError(
                    f"ranks 0 and {rank} were given different work; it differs in: {changed}",
                    help="give every rank the same formula, options and whole table, or pass distributed=False",
                )


@contextmanager
def joined(wanted: bool = True) -> Iterator[Ranks]:
    """Meet the job's other processes, if there are any. Meanwhile only the first of them warns."""
    if not wanted or _place()[1] == 1:
        yield Ranks()
        return
    from mxjit.fitting.distributed.group import connected

    with connected() as ranks, nullcontext() if ranks.is_first else collecting_doubts():
        yield ranks


def is_first_process() -> bool:
    return _place()[0] == 0


def _place() -> tuple[int, int]:
    """This process's rank and the number of ranks: in the user's process group, or else as torchrun says."""
    torch_distributed = sys.modules.get("torch.distributed")
    if hasattr(torch_distributed, "is_initialized") and torch_distributed and torch_distributed.is_initialized():
        return torch_distributed.get_rank(), torch_distributed.get_world_size()
    rank, size, *address = (os.environ.get(name, "") for name in _LAUNCH_VARIABLES)
    return (int(rank), int(size)) if all(address) and rank.isdecimal() and size.isdecimal() else (0, 1)
