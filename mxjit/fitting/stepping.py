"""What runs the batches: one compiled loop, or one that sums gradients over several batches before each update."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mxjit.backends.interface import Backend, GroupBackend, StepLoop
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array
from mxjit.passes.step import accumulating_step


@dataclass(frozen=True)
class Workload:
    """The graphs and rows from which a `StepLoop` is made."""

    # Sums over one batch, Adam's update from such sums, and the two as one step.
    gradients: Graph
    update: Graph
    step: Graph
    backend: Backend
    data: Mapping[str, Array]
    batch_size: int
    # Batches per update. The trainer only ever cuts an epoch between updates.
    accumulate: int
    # How many entries the looked-up tables have. A step touches few of them.
    table_entries: int = 0

    @cached_property
    def param_names(self) -> list[str]:
        """With the statistics, which are as much a part of the model."""
        return list(self.gradients.named_inputs("param", "statistic"))

    @cached_property
    def statistic_names(self) -> list[str]:
        return list(self.gradients.named_inputs("statistic"))

    @cached_property
    def sum_names(self) -> list[str]:
        """The gradient graph's outputs that add up over batches."""
        return [name for name in self.gradients.outputs if name not in self.statistic_names]

    @property
    def runs_in_c(self) -> bool:
        return self.backend.name == "native" and not isinstance(self.backend, GroupBackend)

    def is_sound(self, values: Mapping[str, Array]) -> bool:
        """Whether the total loss and the parameters are finite."""
        loss = values[reserved.TOTAL_LOSS]
        joined = b"".join([loss.data, *[values[name].data for name in self.param_names]])
        # NumPy would hand the GIL to other runs and have to wait for it. So it is asked only if a number's leading
        # byte has every bit of the exponent set.
        leading = joined[loss.itemsize - 1 if sys.byteorder == "little" else 0 :: loss.itemsize]
        is_plain = b"\x7f" not in leading and b"\xff" not in leading
        return is_plain or bool(np.isfinite(np.frombuffer(joined, loss.dtype)).all())


# Makes what runs the batches. A distributed run brings its own.
Stepper: TypeAlias = Callable[[Workload], StepLoop]


def local_loop(work: Workload) -> StepLoop:
    """Run every batch in this process."""
    # The C kernel sums gradients a block of rows at a time anyway, so a larger batch takes it no more memory.
    # But it would have other statistics.
    if work.accumulate == 1 or (work.runs_in_c and not work.statistic_names):
        rows = len(next(iter(work.data.values())))
        return work.backend.loop(work.step, work.data, min(work.batch_size * work.accumulate, rows))
    return AccumulatingLoop(work)


class AccumulatingLoop:
    """Sums the gradients of `accumulate` batches in the back end, then updates once."""

    def __init__(self, work: Workload) -> None:
        self.work, self.rows_per_update = work, work.batch_size * work.accumulate
        self._summing = work.backend.loop(accumulating_step(work.gradients), work.data, work.batch_size)

    def run(self, values: dict[str, Array], order: Array) -> None:
        for start in range(0, len(order), self.rows_per_update):
            self.add_gradients(values, order[start : start + self.rows_per_update])
            for name, value in evaluate(self.work.update, values).items():
                values[name][...] = value
            for name in self.work.sum_names:
                values[name][...] = 0

    def add_gradients(self, values: dict[str, Array], rows: Array) -> None:
        """Add these rows' sums to the entries of `values` that the gradient graph names, and to the running totals."""
        self._summing.run(values, rows)


def clamped(update: Graph, bounds: Mapping[str, tuple[Array, Array]]) -> tuple[Graph, dict[str, Array]]:
    """An update that puts each bounded parameter back within its bounds, and the values of the inputs that it gains."""
    outputs, values = dict(update.outputs), {}
    for name, ends in bounds.items():
        for side, limit, end in zip(("low", "high"), (ops.maximum, ops.minimum), ends, strict=True):
            values[f"{side}.{name}"] = end
            outputs[name] = limit(outputs[name], ops.declare(f"{side}.{name}", "hyper", outputs[name].type))
    return update.returning(outputs), values
