"""Levenberg-Marquardt on two levels: each group settles by itself, and the shared entries move between settlings.

With one damping for all, the hardest of a thousand groups would set the pace.
"""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.factor import Factor
from mxjit.fitting.exact.descent import DAMPING_RANGE, FIRST_DAMPING
from mxjit.fitting.exact.linalg import lengths
from mxjit.ir.types import Array

MAX_OWN_STEPS = 60
# Between two steps of the shared entries, the groups start near their optima.
STEPS_BETWEEN = 6
MAX_SHARED_STEPS = 100
MAX_FINAL_STEPS = 8
LEAST_DAMPING = 1e-13


def completed(blocks: Blocks, theta: Array) -> tuple[Array, Array]:
    """With each group's linear entries set by one step, which is exact under squared error; and the groups' costs."""
    if blocks.searched.all():
        return theta, blocks.costs(blocks.predict(theta))
    costs, effects, gradient, curvature = _local_models(blocks, theta)
    units = np.where((effects > 0) & ~blocks.searched, 1.0, 0.0)
    step = _step(blocks, theta, gradient, curvature, units, np.full(len(blocks), LEAST_DAMPING))
    return better_of(
        blocks, theta, costs, blocks.with_own(theta, theta[blocks.own] - np.where(units, step / effects, 0))
    )


def better_of(blocks: Blocks, theta: Array, costs: Array, other: Array) -> tuple[Array, Array]:
    """Each group's own entries from whichever suits it better. The shared ones must be the same in both."""
    others = blocks.costs(blocks.predict(other))
    own = np.where((others < costs)[:, None], other[blocks.own], theta[blocks.own])
    return blocks.with_own(theta, own), np.minimum(costs, others)


def settled(
    blocks: Blocks, theta: Array, steps: int = MAX_OWN_STEPS, tolerance: float = 1e-8, damped: float = FIRST_DAMPING
) -> tuple[Array, Array]:
    """With each group's own entries at the bottom of their optimum; and the groups' costs."""
    theta, models = theta.copy(), _local_models(blocks, theta)
    costs, effects, gradient, curvature = models
    damping, scale = np.full(len(blocks), damped), np.zeros_like(effects)
    active = np.flatnonzero(np.isfinite(costs))
    for _ in range(steps):
        if not len(active):
            break
        part = blocks.only(active)
        scale[active] = np.maximum(0.5 * scale[active], effects[active])
        units = np.where(effects[active] > 0, effects[active] / scale[active], 0)
        step = _step(part, theta, gradient[active], curvature[active], units, damping[active])
        trial = part.with_own(theta, theta[part.own] - np.where(units > 0, step / scale[active], 0))
        found = _local_models(part, trial)
        gain = costs[active] - found[0]
        better = gain > 0
        theta[part.own[better]] = trial[part.own[better]]
        for old, new in zip(models, found, strict=True):
            old[active[better]] = new[better]
        resting = (np.abs(gain) <= tolerance * np.abs(costs[active])) & ((damping[active] < 1e-6) | ~better)
        damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), LEAST_DAMPING)
        active = active[~resting & (damping[active] < DAMPING_RANGE[1])]
    return theta, costs


def descended(blocks: Blocks, theta: Array, tolerance: float = 1e-8) -> tuple[Array, Array]:
    """The optimum nearest to `theta`, and the groups' costs."""
    (theta, costs), damping = settled(blocks, theta, tolerance=tolerance), FIRST_DAMPING
    if not len(blocks.shared) or not np.isfinite(costs).all():
        return theta, costs
    factor = Factor.at(blocks, theta)
    for _ in range(MAX_SHARED_STEPS):
        if lengths(factor.shared_pull) <= np.sqrt(tolerance) * factor.misses + factor.rounding:
            break
        trial = theta.copy()
        trial[blocks.shared] += factor.shared_step(damping)
        trial = blocks.box.clip(trial)
        followed = blocks.with_own(trial, factor.following((trial - theta)[blocks.shared]))
        trial, _ = better_of(blocks, trial, blocks.costs(blocks.predict(trial)), followed)
        trial, lower = settled(blocks, trial, STEPS_BETWEEN, tolerance, FIRST_DAMPING**2)
        if lower.sum() < costs.sum():
            theta, costs, damping, factor = trial, lower, damping / 10, Factor.at(blocks, trial)
        elif (damping := max(10 * damping, FIRST_DAMPING)) > FIRST_DAMPING**-2:
            break
    return settled(blocks, theta, tolerance=tolerance, damped=FIRST_DAMPING**2)


def finished(blocks: Blocks, theta: Array) -> Factor:
    """Plain Gauss-Newton steps for as long as they shrink, which win the digits that the cost cannot show."""
    factor = Factor.at(blocks, theta)
    for _ in range(MAX_FINAL_STEPS):
        if not _pull(factor) > 1e-11 * factor.misses + factor.rounding:
            break
        trial, step = factor.theta.copy(), factor.shared_step()
        trial[blocks.shared] += step
        trial = blocks.box.clip(trial)
        followed = blocks.with_own(trial, factor.following(step))
        # A group that the data barely determine would run off, so it stays.
        trial, _ = better_of(blocks, trial, blocks.costs(blocks.predict(trial)) * (1 + 1e-10), followed)
        following = Factor.at(blocks, trial)
        no_worse = following.cost <= factor.cost + 1e-12 * abs(factor.cost) + factor.rounding * factor.misses
        if not (no_worse and _pull(following) < 0.97 * _pull(factor)):
            break
        factor = following
    return factor


def _pull(factor: Factor) -> float:
    return float(np.hypot(lengths(factor.own_pulls), lengths(factor.shared_pull)))


def _local_models(blocks: Blocks, theta: Array) -> list[Array]:
    """Each group's cost, the lengths of its own columns of the Jacobian, and for columns scaled to length one, half
    the gradient and half the Gauss-Newton Hessian."""
    predicted, residuals, slopes = blocks.linearise(theta, np.flatnonzero(blocks.is_own))
    effects = np.sqrt(blocks.totals(slopes**2))
    slopes /= np.where(effects > 0, effects, 1).T.take(blocks.observed, 1)
    gradient = blocks.totals(slopes * residuals)
    curvature = np.stack([blocks.totals(slopes * column) for column in slopes], axis=1)
    usable = np.isfinite(gradient + effects + theta[blocks.own]).all(1)
    return [np.where(usable, blocks.costs(predicted), np.inf), *map(np.nan_to_num, (effects, gradient, curvature))]


def _step(blocks: Blocks, theta: Array, gradient: Array, curvature: Array, units: Array, damping: Array) -> Array:
    """The scaled step to subtract. It is zero for an entry that is pushed against its bound."""
    own = theta[blocks.own]
    units = np.where(blocks.box.only(blocks.own).stops(own, -gradient), 0, units)
    system = curvature * units[:, None] * units[..., None] + damping[:, None, None] * np.eye(own.shape[1])
    return np.linalg.solve(system, (gradient * units)[..., None])[..., 0]
