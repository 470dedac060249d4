"""Functions and loops over NumPy arrays. Every shape, dtype and row number is checked before C follows a pointer."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mxjit.backends import shuffling
from mxjit.backends.native.calls import Call, Kernel
from mxjit.backends.native.schedule import Schedule
from mxjit.backends.native.support import address
from mxjit.backends.native.views import round_up
from mxjit.ir import reserved
from mxjit.ir.errors import InvalidIR
from mxjit.ir.types import FLOATS, NUMPY_DTYPES, Array, N, Type, concrete

# In scalar operations: what a call must have before starting threads pays, and what takes about a tenth of a second.
WORK_WORTH_THREADS = 4e6
WORK_BETWEEN_INTERRUPTS = 3e9
# Fewer rows are shuffled in less time than it takes to get the GIL back from another thread.
ROWS_WORTH_RELEASING = 2**15

_UNBOUND = object()


@dataclass(frozen=True)
class NativeFunction:
    row_types: Mapping[str, Type]
    # Takes the number of rows.
    kernel_for: Callable[[int], Kernel]
    threads: int
    work_per_row: float
    # Whether rows are independent, so that Python can get a turn between some and the rest.
    is_interruptible: bool

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        rows = count_rows(inputs, self.row_types)
        kernel = self.kernel_for(rows)
        ports, elements = kernel.schedule.ports, kernel.schedule.elements
        by_row = {name: np.empty((rows, *_row_shape(type)), elements.real) for name, type in ports.row_outputs.items()}
        whole = {name: np.empty(port.view.shape, elements.real) for name, port in ports.outputs.items()}
        columns = [*_row_arrays(kernel.schedule, inputs, rows), *by_row.values()]
        call = Call(kernel, columns, rows, rows, self.threads if rows * self.work_per_row > WORK_WORTH_THREADS else 1)
        for name in ports.inputs:
            call.read_from(name, _input(kernel.schedule, inputs, name))
        for name, result in whole.items():
            call.write_to(name, result)
        self._run(call, rows)
        results = {name: elements.decode(whole[name], port.type.dtype) for name, port in ports.outputs.items()}
        for name, type in ports.row_outputs.items():
            results[name] = np.moveaxis(elements.decode(by_row[name], type.dtype), 0, type.shape.index(N))
        return results

    def _run(self, call: Call, rows: int) -> None:
        blocking, stop = call.kernel.schedule.blocking, max(rows, 1)
        affordable = math.ceil(WORK_BETWEEN_INTERRUPTS / max(self.work_per_row, 1))
        stride = round_up(affordable, blocking.rows * blocking.shards) if self.is_interruptible else stop
        for start in range(0, stop, stride):
            call.run(np.arange(start, min(start + stride, stop), dtype=np.int64), min(stride, rows - start))


class NativeLoop:
    def __init__(self, kernel: Kernel, data: Mapping[str, Array], rows: int, batch_size: int, threads: int) -> None:
        self._schedule = kernel.schedule
        self._call = Call(kernel, _row_arrays(kernel.schedule, data, rows), rows, batch_size, threads)
        # The caller's arrays that the kernel reads directly. One is checked again only when it is replaced.
        self._bound: dict[str, object] = dict.fromkeys(kernel.schedule.ports.inputs, _UNBOUND)
        self._lock = threading.Lock()

    def run(self, values: dict[str, Array], order: Array) -> None:
        if not isinstance(order, np.ndarray) or order.dtype != np.int64 or order.ndim != 1:
            raise InvalidIR("the order of the rows must be a vector of int64")
        if not len(order):
            return
        order = np.ascontiguousarray(order)
        with self._lock:
            if not all(map(operator.is_, map(values.get, self._bound), self._bound.values())):
                self._bind(values)
            self._call.run(order, len(order))

    def _bind(self, values: Mapping[str, Array]) -> None:
        for name, bound in self._bound.items():
            if values.get(name) is bound:
                continue
            array = _input(self._schedule, values, name)
            is_direct = array is values[name]
            if name in self._schedule.ports.outputs:
                if not (is_direct and array.flags.writeable):
                    raise InvalidIR(f"the input {name} cannot be updated in place")
                self._call.write_to(name, array)
            self._call.read_from(name, array)
            self._bound[name] = array if is_direct else _UNBOUND

    def permute(self, rows: Array, bits: int, key: bytes) -> Array:
        """The same as `shuffling.permute`."""
        count = len(rows)
        fits = shuffling.FEWEST_BITS <= bits <= 32 and count <= 1 << bits
        if rows.ndim != 1 or not fits or len(key) != shuffling.KEY_BYTES:
            raise InvalidIR(f"cannot shuffle an array of shape {rows.shape} with {bits} bits")
        rows, order = np.ascontiguousarray(rows, np.int64), np.empty(count, np.int64)
        kernel = self._call.kernel
        permute = kernel.permute if count > ROWS_WORTH_RELEASING else kernel.permute_with_gil
        permute(address(order), address(rows), count, bits, key)
        return order


def count_rows(arrays: Mapping[str, Array], types: Mapping[str, Type]) -> int:
    for name, type in types.items():
        if name in arrays and np.ndim(arrays[name]) == len(type.shape):
            return int(np.shape(arrays[name])[type.shape.index(N)])
    if types:
        raise InvalidIR(f"none of the inputs {', '.join(types)} has a value of the right rank")
    return 0


def _checked(values: Mapping[str, Array], name: str, type: Type, shape: tuple[int, ...]) -> Array:
    if name not in values:
        raise InvalidIR(f"the input {name} has no value")
    value = np.asanyarray(values[name])
    if value.shape != shape or value.dtype != NUMPY_DTYPES[type.dtype]:
        raise InvalidIR(f"the input {name} is {type}, but its value is {value.dtype} with shape {value.shape}")
    return value


def _input(schedule: Schedule, values: Mapping[str, Array], name: str) -> Array:
    """An input without a batch axis, as reals: the very array, unless it has to be converted."""
    port = schedule.ports.inputs[name]
    array = _checked(values, name, port.type, port.view.shape)
    if port.type.dtype not in FLOATS:
        return schedule.elements.encode(array, port.type.dtype)
    is_usable = array.flags.aligned and (array.flags.c_contiguous or port.view.buffer.column is None)
    return array if is_usable else array.copy()


def _row_shape(type: Type) -> tuple[int, ...]:
    return concrete(tuple(dim for dim in type.shape if dim != N))


def _row_arrays(schedule: Schedule, data: Mapping[str, Array], rows: int) -> list[Array]:
    """Each input with a batch axis, rows first and each row contiguous. An array is copied only if it is not so."""
    arrays, elements = [], schedule.elements
    for name, type in schedule.ports.row_inputs.items():
        if name == reserved.WEIGHT and name not in data:
            arrays.append(np.broadcast_to(np.ones((), elements.real), (max(rows, 1),)))
            continue
        array = np.moveaxis(_checked(data, name, type, concrete(type.shape, rows)), type.shape.index(N), 0)
        # A block is filled up with the first row, so there has to be one.
        array = elements.encode(array, type.dtype) if rows else np.zeros((1, *array.shape[1:]), elements.real)
        usable = array[:1].flags.c_contiguous and array.flags.aligned and array.strides[0] % array.itemsize == 0
        arrays.append(array if usable else np.array(array, order="C"))
    return arrays
