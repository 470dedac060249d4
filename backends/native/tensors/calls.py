"""Call a kernel on tensors, through tables that mirror c/tensors.h. Nothing here imports torch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from mxjit.backends.native.calls import allocate
from mxjit.backends.native.schedule import Schedule
from mxjit.backends.native.support import address
from mxjit.ir.errors import BackendError
from mxjit.ir.types import NUMPY_DTYPES, Array, N, Type, concrete

# The version of DLPack's table of C functions that is known here, and where in it the function is that lends a tensor.
DLPACK_MAJOR = 1
DLPACK_DESCRIBE = 5
DLPACK_CODES = {"i": 0, "f": 2}
PYTHON_FUNCTIONS = ("PyTuple_GetItem", "PyErr_Clear", "PyEval_SaveThread", "PyEval_RestoreThread")
# LLVM's and Intel's libraries answer to GNU's names too.
OPENMP_FUNCTIONS = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")


class Outcome(IntEnum):
    DONE = 0
    UNSUITED = 1
    NOT_CONTIGUOUS = 2


class _Leading(IntEnum):
    NOTHING = 0
    ROWS = 1
    BLOCKS = 2


def host_table(tensor_type: type, library: str | None) -> Array:
    """The functions that a kernel borrows, for tensors of this type. Without OpenMP in the library, it runs alone."""
    capsule = getattr(tensor_type, "__dlpack_c_exchange_api__", None)
    if capsule is not None:
        opened = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        table = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dlpack_exchange_api")
        is_known = ctypes.c_uint32.from_address(table).value == DLPACK_MAJOR
        if is_known and (describe := (ctypes.c_uint64 * (DLPACK_DESCRIBE + 1)).from_address(table)[DLPACK_DESCRIBE]):
            python = _addresses(ctypes.pythonapi, PYTHON_FUNCTIONS)
            openmp = _addresses(library and ctypes.CDLL(library), OPENMP_FUNCTIONS)
            return np.array([describe, *python, *openmp], np.uint64)
    raise BackendError("this torch does not lend its tensors to C through DLPack", help='use backend="eager"')


def _addresses(library: object, names: Sequence[str]) -> list[int]:
    """All of them, or else zeros."""
    if not all(hasattr(library, name) for name in names):
        return [0] * len(names)
    return [ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names]


class TensorKernel:
    """Any number of threads may run it at once, each in memory of its own."""

    def __init__(
        self,
        schedule: Schedule,
        library: ctypes.CDLL,
        host: Array,
        tensors: Sequence[tuple[Type, int]],
        tape_size: int,
        rows_per_shard: int,
        rows_worth_releasing: int,
    ) -> None:
        """Each of the `tensors` has a type and, unless that is zero, a limit below which its integers must be."""
        self.schedule, self._host = schedule, host
        self._entry = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
            ("mxjit_call", library)
        )
        kinds = [(each, _Leading.ROWS if N in each.shape else _Leading.NOTHING, limit) for each, limit in tensors]
        kinds += [(Type(schedule.elements.dtype, (N, tape_size)), _Leading.BLOCKS, 0)] if tape_size else []
        self._sizes = [np.array(concrete(each.shape[bool(leading) :]), np.int64) for each, leading, _ in kinds]
        self._expected = np.array(
            [
                (*self._dtype(each), leading, limit, len(sizes), sizes.ctypes.data)
                for (each, leading, limit), sizes in zip(kinds, self._sizes, strict=True)
            ],
            np.int64,
        )
        self._settings = (address(host), address(self._expected), len(kinds), rows_per_shard, rows_worth_releasing)
        # The address of each `Call` that is not running, and what keeps it and its memory alive.
        self._idle: list[int] = []
        self._owned: list[Array] = []

    def run(self, tensors: tuple[object, ...], threads: int) -> int:
        """The inputs, then contiguous outputs to fill, then any tape. Gives an `Outcome`."""
        try:
            call = self._idle.pop()
        except IndexError:
            call = self._new_call()
        try:
            outcome: int = self._entry(call, tensors, threads)
        finally:
            self._idle.append(call)
        return outcome

    def _new_call(self) -> int:
        memory = allocate(self.schedule, self.schedule.blocking.shards)
        call = np.array([address(memory), *self._settings], np.int64)
        self._owned += [memory, call]
        return address(call)

    def _dtype(self, type: Type) -> tuple[int, int]:
        """DLPack's code, bits and lanes as one word, and how many reals an element spans."""
        dtype = NUMPY_DTYPES[type.dtype]
        return DLPACK_CODES[
            dtype.kind
        ] | 8 * dtype.itemsize << 8 | 1 << 16, dtype.itemsize // self.schedule.layouts.itemsize
