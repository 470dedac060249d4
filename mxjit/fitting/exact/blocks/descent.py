"""Levenberg-Marquardt on two levels: each group settles by itself, and the shared entries move between settlings.

With one damping for all, the hardest of a thousand groups would set the pace.
"""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact import marquardt
from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.factor import Factor
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.marquardt import Damping, Quadratics, damped_step, scaled_steps
from mxjit.ir.types import Array

MAX_OWN_STEPS = 60
# Between two steps of the shared entries, the groups start near their optima.
STEPS_BETWEEN = 6
MAX_SHARED_STEPS = 100
MAX_FINAL_STEPS = 8
FIRST_DAMPING = 1e-2
LEAST_DAMPING = 1e-13


def completed(blocks: Blocks, theta: Array) -> tuple[Array, Array]:
    """With each group's linear entries set by one step, which is exact under squared error; and the groups' costs."""
    if blocks.searched.all():
        return theta, blocks.costs(blocks.predict(theta))
    here = _quadratics(blocks, theta)
    is_solved = (here.effects > 0) & ~blocks.searched & ~blocks.box.only(blocks.own).stops(here.theta, -here.gradient)
    step = damped_step(here, 1.0 * is_solved, np.full(len(blocks), LEAST_DAMPING))
    own = here.theta - np.where(is_solved, step / here.effects, 0)
    return better_of(blocks, theta, here.cost, blocks.with_own(theta, own))


def better_of(blocks: Blocks, theta: Array, costs: Array, other: Array) -> tuple[Array, Array]:
    """Each group's own entries from whichever suits it better. The shared ones must be the same in both."""
    others = blocks.costs(blocks.predict(other))
    own = np.where((others < costs)[:, None], other[blocks.own], theta[blocks.own])
    return blocks.with_own(theta, own), np.minimum(costs, others)


def settled(
    blocks: Blocks, theta: Array, steps: int = MAX_OWN_STEPS, tolerance: float = 1e-8, damped: float = FIRST_DAMPING
) -> tuple[Array, Array]:
    """With each group's own entries at the bottom of their optimum; and the groups' costs."""

    def measure(active: Array, own: Array) -> Quadratics:
        part = blocks.only(active)
        return _quadratics(part, part.with_own(theta, own))

    propose = scaled_steps(blocks.box.only(blocks.own), len(blocks), np.arange(blocks.own.shape[1]))
    schedule = Damping(damped, falls=0.1, rises=10, least=LEAST_DAMPING, slight=1e-6)
    own, costs = marquardt.descended(_quadratics(blocks, theta), measure, propose, steps, tolerance, schedule)
    return blocks.with_own(theta, own), costs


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


def _quadratics(blocks: Blocks, theta: Array) -> Quadratics:
    """Of each group's cost, in its own entries."""
    predicted, residuals, slopes = blocks.linearise(theta, np.flatnonzero(blocks.is_own))
    effects = np.sqrt(blocks.totals(slopes**2))
    slopes /= np.where(effects > 0, effects, 1).T.take(blocks.observed, 1)
    gradient = blocks.totals(slopes * residuals)
    curvature = np.stack([blocks.totals(slopes * column) for column in slopes], axis=1)
    usable = np.isfinite(gradient + effects + theta[blocks.own]).all(1)
    costs = np.where(usable, blocks.costs(predicted), np.inf)
    return Quadratics(theta[blocks.own], costs, *map(np.nan_to_num, (effects, gradient, curvature)))
