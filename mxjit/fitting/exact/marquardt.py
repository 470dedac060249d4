"""Levenberg-Marquardt steps for many candidates at once, each with a damping of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.ir.types import Array


class Quadratics(NamedTuple):
    """The cost near each candidate. Arrays have a row for each."""

    theta: Array
    # Infinite where a candidate is of no use.
    cost: Array
    # The lengths of the Jacobian's columns; and with those scaled to one, half the gradient and half the Hessian.
    effects: Array
    gradient: Array
    curvature: Array

    def only(self, chosen: Array) -> Quadratics:
        return Quadratics(*(each[chosen] for each in self))


@dataclass(frozen=True)
class Damping:
    first: float = 1e-2
    # Its factors after a step that gains, and after one that does not.
    falls: float = 0.15
    rises: float = 8
    least: float = 4e-15
    # Above this a candidate gives up; below the next, a step that gains little shows that little is left.
    most: float = 1e8
    slight: float = 1e-8


# Each is told the numbers of the candidates that are still descending.
Measure: TypeAlias = Callable[[Array, Array], Quadratics]
Propose: TypeAlias = Callable[[Array, Quadratics, Array], Array]


def descended(
    here: Quadratics, measure: Measure, propose: Propose, steps: int, tolerance: float, schedule: Damping
) -> tuple[Array, Array]:
    """The candidates and their costs. One rests once a step gains less than `tolerance` of its cost."""
    here = Quadratics(*map(np.array, here))
    damping, active = np.full(len(here.cost), schedule.first), np.flatnonzero(np.isfinite(here.cost))
    for _ in range(steps):
        if not len(active):
            break
        found = measure(active, propose(active, here.only(active), damping[active]))
        gain = here.cost[active] - found.cost
        better = gain > 0
        for own, new in zip(here, found, strict=True):
            own[active[better]] = new[better]
        is_flat = np.abs(gain) <= tolerance * np.abs(here.cost[active])
        resting = is_flat & ((damping[active] < schedule.slight) | ~better)
        damping[active] = np.maximum(damping[active] * np.where(better, schedule.falls, schedule.rises), schedule.least)
        active = active[~resting & (damping[active] < schedule.most)]
    return here.theta, here.cost


def scaled_steps(box: Box, count: int, moving: Array, held: Array | None = None) -> Propose:
    """By Moré's scaling: an entry is measured by the largest effect that it has had, so it cannot run off to where it
    has none. `box` and `held` are for the `moving` entries, with a row for each candidate or one for all."""
    scales = np.zeros((count, len(moving)))
    low, high, is_held = np.broadcast_arrays(box.low, box.high, False if held is None else held, scales)[:3]

    def propose(active: Array, here: Quadratics, damping: Array) -> Array:
        scale = scales[active] = np.maximum(0.5 * scales[active], here.effects)
        is_stopped = Box(low[active], high[active]).stops(here.theta[:, moving], -here.gradient) | is_held[active]
        units, trial = np.where((here.effects > 0) & ~is_stopped, here.effects / scale, 0), here.theta.copy()
        trial[:, moving] -= np.where(units > 0, damped_step(here, units, damping) / scale, 0)
        return trial

    return propose


def damped_step(here: Quadratics, units: Array, damping: Array) -> Array:
    """What to subtract, in steps whose effects are `units`. An entry whose unit is zero stays."""
    system = here.curvature * units[:, None] * units[..., None] + damping[:, None, None] * np.eye(units.shape[1])
    return np.linalg.solve(system, (here.gradient * units)[..., None])[..., 0]
