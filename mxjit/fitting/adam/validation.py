"""The mean loss of the held-out rows, which Adam asks for after every epoch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from mxjit.fitting.distributed import Ranks
from mxjit.fitting.stepping import Workload, local_loop
from mxjit.ir import reserved
from mxjit.ir.errors import DataError
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.evaluation import ELEMENTS_WORTH_COMPILING, RowEvaluator, elements_per_row

# Takes the step's inputs.
Validator: TypeAlias = Callable[[Mapping[str, Array]], float]

# A step adds up its losses in its own precision, so only a short run of them is accurate.
MOST_IDLE_STEPS = 1024


def validator(losses: Graph, work: Workload, rows: Array, epochs: int, ranks: Ranks) -> Validator:
    """`losses` gives each row's loss. It is expected to be needed for this many epochs."""
    evaluated = _by_evaluation(losses, work, rows, epochs, ranks)
    # The training kernel has no row for a new label, and would move the statistics.
    has_kernel = work.runs_in_c and ranks.size == 1 and not (work.table_entries or work.statistic_names)
    is_interpreted = elements_per_row(losses) * len(rows) * epochs <= ELEMENTS_WORTH_COMPILING
    if has_kernel and is_interpreted and len(rows) <= MOST_IDLE_STEPS * work.batch_size:
        return _IdleSteps(work, rows, evaluated)
    return evaluated


def _by_evaluation(graph: Graph, work: Workload, rows: Array, epochs: int, ranks: Ranks) -> Validator:
    losses = RowEvaluator(graph, len(rows) * epochs, work.backend)
    weights = (
        work.data[reserved.WEIGHT][rows].astype(np.float64) if reserved.WEIGHT in work.data else np.ones(len(rows))
    )
    if not weights.any():
        raise DataError("every validation row has a weight of 0", help="use validation=0")
    shares, mine = weights / weights.sum(), slice(ranks.rank, None, ranks.size)

    def mean_loss(values: Mapping[str, Array]) -> float:
        total = np.array([np.sum(shares[mine] * losses(values, work.data, rows[mine]))])
        ranks.add_up(total)
        return float(total[0])

    return mean_loss


class _IdleSteps:
    """At a rate of zero the training kernel only measures. That needs no build, and is far quicker than NumPy."""

    def __init__(self, work: Workload, rows: Array, otherwise: Validator) -> None:
        self._work, self._rows, self._otherwise = work, rows, otherwise
        self._loop = local_loop(work)
        self._names = list(work.step.named_inputs("param", "constant", "hyper", "state"))
        self._bytes: dict[str, bytearray] = {}
        self._values: dict[str, Array] = {}

    def __call__(self, values: Mapping[str, Array]) -> float:
        own = self._copied(values)
        for name in own.keys() & {reserved.RATE, reserved.TRAINING, reserved.TOTAL_LOSS, reserved.TOTAL_WEIGHT}:
            own[name][...] = 0
        self._loop.run(own, self._rows)
        # A row may have a loss but no gradient, and then even a rate of zero spoils the parameters.
        if not self._work.is_sound(own):
            return self._otherwise(values)
        return float(own[reserved.TOTAL_LOSS]) / float(own[reserved.TOTAL_WEIGHT])

    def _copied(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Into the same arrays each time, so that the loop checks them once; as bytes, to keep the GIL."""
        for name in self._names:
            value = values[name]
            if name not in self._values:
                self._bytes[name] = bytearray(value.nbytes)
                self._values[name] = np.frombuffer(self._bytes[name], value.dtype).reshape(value.shape)
            self._bytes[name][:] = value.data
        return self._values
