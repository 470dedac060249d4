"""NumPy arrays in and out. Data stays on the device; models and their row orders travel with each launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mxjit.backends.failures import running_on
from mxjit.backends.triton.emit import emit
from mxjit.backends.triton.frame import FIRST_ADDRESS, ORDER_LENGTH, ORDER_START
from mxjit.backends.triton.launch import launcher
from mxjit.backends.triton.plan import KernelPlan
from mxjit.ir import reserved
from mxjit.ir.errors import BackendError, InvalidIR
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array, concrete

# Row numbers and places in an order are 32-bit, and the kernel looks a little past the end.
MOST_ROWS = 2**30


class LoopGroup:
    """The loops of several models of one step graph, which run side by side in one launch."""

    def __init__(self, plan: KernelPlan, data: Sequence[Mapping[str, Array]], device: str) -> None:
        self._frame, self._real = plan.frame, NUMPY_DTYPES[plan.dtype]
        # With its number, since a plain `cuda` differs from thread to thread.
        self._device = torch.empty(0, device=device).device
        self._shapes = {name: concrete(node.shape) for name, node in plan.frame.reals.items()}
        self._updated = {name: place for name, place in plan.frame.places.items() if name in plan.frame.updated}
        self._rows = [_count_rows(each, plan.frame.data) for each in data]
        self._jobs = np.zeros((len(data), plan.frame.job_width), np.int64)
        # The jobs hold the addresses of these.
        self._uploads: list[Tensor] = []
        try:
            self._upload(data)
        except torch.OutOfMemoryError as error:
            message = f"the data does not fit on {device}, where a Triton kernel needs all of it"
            raise BackendError(message, help="the back end 'inductor' sends it in blocks") from error
        self._launch = launcher(emit(plan), plan.warps, self._device)
        # A job without rows does nothing, but the kernel is compiled and loaded.
        self._launched(np.zeros(1, self._real), np.zeros((1, plan.frame.job_width), np.int64), np.zeros(1, np.int32))

    def run(self, values: Sequence[dict[str, Array]], orders: Sequence[Array]) -> None:
        """`StepLoop.run` for each model. Orders may differ in length, and an empty one leaves its model alone."""
        if not len(values) == len(orders) == len(self._jobs):
            raise InvalidIR(f"{len(self._jobs)} models were given {len(values)} values and {len(orders)} orders")
        active = [model for model, order in enumerate(orders) if len(order)]
        if not active:
            return
        jobs = self._jobs[active]
        joined, jobs[:, ORDER_START] = _joined([orders[model] for model in active], [self._rows[m] for m in active])
        jobs[:, ORDER_LENGTH] = [len(orders[model]) for model in active]
        for column, name in enumerate(self._frame.integers, self._frame.first_integer):
            jobs[:, column] = [values[model][name] for model in active]
        trained = self._launched(self._packed([values[model] for model in active]), jobs, joined)
        for name, place in self._updated.items():
            for model, value in zip(active, trained[:, place].reshape(-1, *self._shapes[name]), strict=True):
                values[model][name][...] = value

    def _launched(self, models: Array, jobs: Array, orders: Array) -> Array:
        with running_on(self._device):
            tensors = [torch.from_numpy(array).to(self._device) for array in (models, jobs, orders)]
            self._launch(*tensors)
            return tensors[0].cpu().numpy()

    def _packed(self, values: Sequence[Mapping[str, Array]]) -> Array:
        for name, shape in self._shapes.items():
            if wrong := {own[name].shape for own in values} - {shape}:
                raise InvalidIR(f"the input {name} has the shape {shape}, but its value has {min(wrong)}")
        parts = [own[name] for own in values for name in self._shapes]
        return np.concatenate(parts, axis=None, dtype=self._real).reshape(len(values), -1)

    def _upload(self, data: Sequence[Mapping[str, Array]]) -> None:
        """An array that several models share is sent once."""
        # One weight at a stride of zero serves every row.
        ones = np.broadcast_to(np.ones(1, self._real), (2,))
        sent: dict[tuple[int, str], tuple[int, int]] = {}
        for job, own in zip(self._jobs, data, strict=True):
            for index, (name, node) in enumerate(self._frame.data.items()):
                array, column = own.get(name, ones), FIRST_ADDRESS + 2 * index
                if (key := (id(array), name)) not in sent:
                    flat, stride = _flattened(array, node)
                    self._uploads.append(torch.from_numpy(flat).to(self._device))
                    sent[key] = self._uploads[-1].data_ptr(), stride
                job[column : column + 2] = sent[key]


@dataclass(frozen=True)
class TritonLoop:
    group: LoopGroup

    def run(self, values: dict[str, Array], order: Array) -> None:
        self.group.run([values], [order])


def _count_rows(data: Mapping[str, Array], inputs: Mapping[str, Node]) -> int:
    if missing := inputs.keys() - data.keys() - {reserved.WEIGHT}:
        raise InvalidIR(f"the input {min(missing)} has no value")
    given = {name: data[name] for name in inputs if name in data}
    rows = min(map(len, given.values()), default=MOST_ROWS)
    for name, array in given.items():
        if array.shape != concrete(inputs[name].shape, rows):
            raise InvalidIR(f"the input {name} is {inputs[name].type} of {rows} rows, but has the shape {array.shape}")
    if rows > MOST_ROWS:
        raise BackendError(f"a Triton kernel takes at most {MOST_ROWS:,} rows")
    return rows


def _flattened(array: Array, like: Node) -> tuple[Array, int]:
    """The rows as a vector of its own, and their stride in it. Windows that overlap go on doing so."""
    dtype, width = NUMPY_DTYPES[like.dtype], int(np.prod(array.shape[1:]))
    stride, misaligned = divmod(array.strides[0], array.itemsize)
    if len(array) and array[:1].flags.c_contiguous and 0 <= stride < width and not misaligned:
        span = np.lib.stride_tricks.as_strided(array, ((len(array) - 1) * stride + width,), (array.itemsize,))
        return span.astype(dtype), stride
    return np.require(array, dtype, ["C", "W", "A", "E"]).ravel(), width


def _joined(orders: Sequence[Array], rows: Sequence[int]) -> tuple[Array, list[int]]:
    """The distinct orders end to end, and where each model's starts. The kernel trusts every number in them."""
    distinct = {id(order): order for order in orders}
    starts, ends, length = {}, {}, 0
    for key, order in distinct.items():
        if order.ndim != 1 or order.dtype != np.int64 or len(order) > MOST_ROWS:
            raise InvalidIR(f"an order is a vector of at most {MOST_ROWS:,} int64 row numbers")
        # Without its sign, a negative number is too large.
        starts[key], ends[key], length = length, int(order.view(np.uint64).max()), length + len(order)
    for order, count in zip(orders, rows, strict=True):
        if ends[id(order)] >= count:
            raise InvalidIR(f"an order names a row outside the {count} that there are")
    return np.concatenate(list(distinct.values()), dtype=np.int32), [starts[id(order)] for order in orders]
