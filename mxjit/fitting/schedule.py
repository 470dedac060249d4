"""The learning rate over the course of a run."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mxjit.fitting.options import Options

NETWORK_RATE = 1e-3
# Adam moves a parameter by about the rate per step. The coefficients of a curve or a regression have to travel a
# whole standard deviation, often in few steps, and then to stand still: so they start fast, and the rate falls to 0.
CURVE_TRAVEL = 100.0
MOST_CURVE_RATE = 0.1
WARMUP_SHARE = 0.05


@dataclass(frozen=True)
class Schedule:
    kind: str
    peak: float
    # The aim is the optimum itself, as for an exact solver, so the last epoch is kept whatever the validation loss.
    settles: bool = False

    @staticmethod
    def of(options: Options, updates: int, *, network: bool) -> Schedule:
        """For a run of this many updates. A given `lr` is constant unless `schedule` says otherwise."""
        if options.lr is None and options.schedule == "auto" and not network:
            peak = min(MOST_CURVE_RATE, max(NETWORK_RATE, CURVE_TRAVEL / updates))
            return Schedule("cosine", peak, settles=options.patience is None)
        return Schedule("constant" if options.schedule == "auto" else options.schedule, options.lr or NETWORK_RATE)

    def rate(self, start: float, end: float) -> float:
        """The rate for the stretch of a run between these shares of it."""
        if self.kind == "constant":
            return self.peak
        if self.kind == "linear":
            return self.peak * (1 - start)
        warmed = min(1.0, end / WARMUP_SHARE) if self.kind == "warmup-cosine" else 1.0
        return self.peak * warmed * (1 + math.cos(math.pi * start)) / 2
