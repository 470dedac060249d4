"""Arrays in memory or, for a table too large for it, in temporary files that vanish with their last user."""

from __future__ import annotations

import errno
import math
import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from mxjit.ir.errors import DataError
from mxjit.ir.types import Array
from mxjit.portable.indices import BLOCK_ROWS, blocks

MOST_THREADS = 8
MEMORY_SHARE = 1 / 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], frugal: bool = False) -> Iterator[Result]:
    """The results in order, with few held at once. NumPy and pandas let go of the interpreter while they work."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, len(items) // 2, 1 if frugal else MOST_THREADS)
    if threads < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(work, item) for item in items[:threads])
        for item in items[threads:]:
            pending.append(pool.submit(work, item))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)


def unique(values: Array) -> Array:
    """Sorted and without NaN."""
    return np.unique(values[values == values])


def memory_limit() -> int:
    """The bytes that this process may use: the least of the machine's, the container's and its own limit."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    if sys.platform != "win32":
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_DATA)[0])
    return min((limit for limit in limits if limit > 0), default=8 << 30)


def is_large(size: int, memory: float | None = None) -> bool:
    """Whether a table of so many bytes is kept on disk."""
    return size > (memory_limit() if memory is None else memory) * MEMORY_SHARE


@contextmanager
def needing_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DataError(
            f"the data does not fit in memory, and {tempfile.gettempdir()} has no room for it",
            help="set TMPDIR to a folder on a larger disk",
        ) from None


def allocate(shape: tuple[int, ...], dtype: npt.DTypeLike, on_disk: bool) -> Array:
    """An array of zeros."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not (on_disk and size):
        return np.zeros(shape, dtype)
    with needing_disk(), tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)  # else a full disk kills the process at a later write
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def gather(values: Array, indices: Array, on_disk: bool) -> Array:
    """`values[indices]`, without a temporary of that size."""
    result = allocate((len(indices), *values.shape[1:]), values.dtype, on_disk)
    for block in blocks(len(indices)):
        result[block] = values.take(indices[block], axis=0)
    return result


def tally(codes: Array, count: int) -> Array:
    """How often each code from -1 to `count - 1` occurs."""
    counts = np.zeros(count + 1, np.int64)
    for block in blocks(len(codes), max(BLOCK_ROWS, count)):
        counts += np.bincount(codes[block] + 1, minlength=count + 1)
    return counts


class Texts:
    """A list of strings that grows in pieces. On disk a piece is UTF-8 with a NUL after each string."""

    def __init__(self, on_disk: bool = False) -> None:
        self._on_disk = on_disk
        self._pieces: list[Array] = []
        self._starts = [0]

    @staticmethod
    def of(strings: Sequence[str]) -> Texts:
        texts = Texts()
        texts.extend(strings)
        return texts

    def __len__(self) -> int:
        return self._starts[-1]

    def extend(self, texts: Sequence[str] | npt.NDArray[Any]) -> None:
        for block in blocks(len(texts)):
            self._starts.append(len(self) + block.stop - block.start)
            if self._on_disk and block.stop - block.start > 1000:
                encoded = np.frombuffer("\0".join(texts[block]).encode(), np.uint8)
                self._pieces.append(allocate(encoded.shape, np.uint8, on_disk=True))
                self._pieces[-1][:] = encoded
            else:
                self._pieces.append(np.asarray(texts[block], dtype=object))

    def pieces(self) -> Iterator[tuple[slice, Array]]:
        """Each piece's positions, and its strings as an object array."""
        for index in range(len(self._pieces)):
            yield slice(self._starts[index], self._starts[index + 1]), self._piece(index)

    def take(self, positions: Array) -> list[str]:
        found = np.empty(len(positions), object)
        owners = np.searchsorted(self._starts, positions, side="right") - 1
        for index in set(owners.tolist()):
            found[owners == index] = self._piece(index)[positions[owners == index] - self._starts[index]]
        return list(found)

    def _piece(self, index: int) -> Array:
        piece = self._pieces[index]
        return piece if piece.dtype == object else np.array(piece.tobytes().decode().split("\0"), dtype=object)


@dataclass(frozen=True)
class Cells:
    """A column as it was stored: numbers or dates, or else positions in `texts` with -1 for a blank."""

    values: Array
    texts: Texts | None = None
    # Raised when the column is used. Its values are then all missing.
    refusal: DataError | None = None

    @staticmethod
    def refused(shape: tuple[int, ...], refusal: DataError) -> Cells:
        return Cells(np.broadcast_to(np.nan, shape), refusal=refusal)
