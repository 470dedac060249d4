"""Adam on several ranks: each takes a share of every batch, and all make the same update."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mxjit.fitting.distributed.ranks import Ranks
from mxjit.fitting.progress import Observer, Progress, StopRequestedError
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.stepping import AccumulatingLoop, Workload
from mxjit.ir import reserved
from mxjit.ir.types import Array

_TOTALS = {reserved.TOTAL_LOSS: reserved.BATCH_LOSS, reserved.TOTAL_WEIGHT: reserved.BATCH_WEIGHT}


def sharing_batches(ranks: Ranks, observer: Observer | None, device: str) -> Runtime:
    exchange = _Exchange(ranks, observer, device)
    return Runtime(exchange.observe, stepper=lambda work: _SharedLoop(work, exchange), ranks=ranks)


class _Exchange:
    """Adds up the ranks' sums in one message. A wish to stop travels with them, so all stop at the same update."""

    def __init__(self, ranks: Ranks, observer: Observer | None, device: str) -> None:
        self.ranks, self._observer, self._device = ranks, observer, device
        self._wants_to_stop = False

    def observe(self, progress: Progress) -> None:
        if self._observer is not None and self._observer(progress):
            self._wants_to_stop = True

    def add_up(self, sums: list[Array]) -> None:
        buffer = np.concatenate([*sums, self._wants_to_stop], axis=None)
        self.ranks.add_up(buffer, self._device)
        if buffer[-1]:
            raise StopRequestedError
        start = 0
        for each in sums:
            each[...] = buffer[start : start + each.size].reshape(each.shape)
            start += each.size


class _SharedLoop(AccumulatingLoop):
    """The gradients are sums, which the update divides by the whole batch's weight, so shares may be unequal."""

    def __init__(self, work: Workload, exchange: _Exchange) -> None:
        super().__init__(replace(work, batch_size=math.ceil(work.batch_size / exchange.ranks.size)))
        self.rows_per_update, self._exchange = work.batch_size * work.accumulate, exchange

    def add_gradients(self, values: dict[str, Array], rows: Array) -> None:
        ranks = self._exchange.ranks
        before = {total: values[total].copy() for total in _TOTALS}
        if len(share := rows[ranks.rank :: ranks.size]):
            super().add_gradients(values, np.ascontiguousarray(share))
        # Each rank has moved the running statistics by its own rows, and all go on from the mean of those.
        means = [np.array(values[name] * (len(share) / len(rows))) for name in self.work.statistic_names]
        self._exchange.add_up([*(values[name] for name in self.work.sum_names), *means])
        for name, mean in zip(self.work.statistic_names, means, strict=True):
            values[name][...] = mean
        for total, of_batch in _TOTALS.items():
            values[total][...] = before[total] + values[of_batch]
