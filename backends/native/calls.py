"""The tables through which a kernel finds its memory and the caller's arrays. They mirror c/entry.h."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from mxjit.backends.native.schedule import Port, Schedule
from mxjit.backends.native.support import address
from mxjit.backends.native.views import CACHE_LINE
from mxjit.ir.errors import BackendError, InvalidIR
from mxjit.ir.types import Array

# An array of more bytes than this does not stay in a core's own caches, so its rows are prefetched.
LARGE_COLUMN = 2**20
# Along a longer row, the processor prefetches by itself.
PREFETCHED_BYTES = 1024


class Kernel:
    """A schedule and its machine code. It holds no state, so any number of threads may run it at once."""

    def __init__(self, schedule: Schedule, library: ctypes.CDLL) -> None:
        self.schedule = schedule
        # ctypes releases the GIL for the length of a call.
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        self.run = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, number)(("mxjit_run", library))
        if schedule.is_step:
            signature = (None, pointer, pointer, number, number, ctypes.c_char_p)
            self.permute = ctypes.CFUNCTYPE(*signature)(("mxjit_permute", library))
            self.permute_with_gil = ctypes.PYFUNCTYPE(*signature)(("mxjit_permute", library))


class Call:
    """A kernel with memory of its own. It keeps alive every array that it points to, and trusts their shapes."""

    def __init__(self, kernel: Kernel, columns: Sequence[Array], rows: int, batch_size: int, threads: int) -> None:
        self.kernel, schedule = kernel, kernel.schedule
        threads = min(threads, schedule.blocking.shards)
        self._memory = allocate(schedule, threads)
        self._columns, self._rows = columns, rows
        inputs, outputs = (
            [name for name, port in ports.items() if port.view.buffer.column is None]
            for ports in (schedule.ports.inputs, schedule.ports.outputs)
        )
        tables_to_come = [(0, 0)] * (len(schedule.ports.inputs) - len(inputs))
        self._column_table = _table([*((address(a), a.strides[0] // a.itemsize) for a in columns), *tables_to_come])
        large = [a for a in columns[: len(schedule.ports.row_inputs)] if abs(len(a) * a.strides[0]) > LARGE_COLUMN]
        self._distant = _table(
            [*((address(a), a.strides[0], min(a[:1].nbytes, PREFETCHED_BYTES)) for a in large), (0, 0, 0)]
        )
        self._slots = {
            key: slot for slot, key in enumerate([*((n, False) for n in inputs), *((n, True) for n in outputs)])
        }
        self._copies = np.zeros((len(self._slots), 4), np.int64)
        self._bound: dict[tuple[str, bool], tuple[Array, ...]] = {}
        tables = (self._memory, self._column_table, self._distant, self._copies)
        self._call = _table([*map(address, tables), len(inputs), len(outputs), rows, batch_size, threads])
        self._address, self._base = address(self._call), address(self._memory)

    def read_from(self, name: str, array: Array) -> None:
        self._bind(name, self.kernel.schedule.ports.inputs[name], array, outward=False)

    def write_to(self, name: str, array: Array) -> None:
        self._bind(name, self.kernel.schedule.ports.outputs[name], array, outward=True)

    def _bind(self, name: str, port: Port, array: Array, outward: bool) -> None:
        if (column := port.view.buffer.column) is not None:
            self._column_table[column, 0], self._bound[name, outward] = address(array), (array,)
            return
        size, way = array.itemsize, 1 if outward else -1
        ends = (address(array), self._base + self.kernel.schedule.memory.address(port.view).offset * size)
        strides = zip(array.shape, array.strides, port.view.strides, strict=True)
        axes = _table([(length, *(theirs // size, ours)[::way]) for length, theirs, ours in strides] or [(1, 0, 0)])
        self._copies[self._slots[name, outward]] = (*ends[::way], address(axes), len(axes))
        self._bound[name, outward] = (array, axes)

    def run(self, order: Array, count: int) -> None:
        """Every input and output must have been bound."""
        if not self.kernel.run(self._address, address(order), count):
            raise InvalidIR(f"a row number is not within the {self._rows} rows")


def _table(rows: Sequence[object]) -> Array:
    return np.array(rows, np.int64)


def allocate(schedule: Schedule, threads: int) -> Array:
    """The shared memory and then each thread's own, starting on a cache line."""
    memory, real = schedule.memory, schedule.elements.real
    size = (memory.shared_size + threads * memory.private_size) * real.itemsize
    try:
        room = np.zeros(size + CACHE_LINE, np.uint8)
    except MemoryError:
        raise BackendError(f"the kernel needs {size / 2**30:.1f} GiB", help="use smaller batches or layers") from None
    start = -address(room) % CACHE_LINE
    reals = room[start : start + size].view(real)
    for offset, values in memory.presets:
        reals[offset : offset + values.size] = values
    return reals
