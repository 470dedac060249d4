"""Levenberg-Marquardt steps for many candidates at once."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.ir.types import Array

FIRST_DAMPING = 1e-2
DAMPING_RANGE = (4e-15, 1e8)


def descend(
    landscape: Landscape, theta: Array, steps: int, tolerance: float = 1e-7, held: Array | None = None
) -> tuple[Array, Array]:
    """The candidates after at most `steps` steps each, with their costs.

    A candidate rests once a step gains less than `tolerance` of its cost. `held` marks, for each, the moving entries
    that must stay as they are.
    """
    if landscape.native:
        return landscape.native.descend(theta, landscape.projected, landscape.moving, steps, tolerance, held)
    theta, cost, effects, gradient, curvature = _local_models(landscape, theta)
    damping = np.full(len(theta), FIRST_DAMPING)
    # Moré's scaling: each entry is measured by the largest effect that it has had, so that it cannot run off
    # to where it has none.
    scale = np.zeros_like(gradient)
    active = np.flatnonzero(np.isfinite(cost)) if len(landscape.moving) else np.zeros(0, int)
    for _ in range(steps):
        if not len(active):
            break
        scale[active] = np.maximum(0.5 * scale[active], effects[active])
        units = np.where(effects[active] > 0, effects[active] / scale[active], 0)
        if held is not None:
            units[held[active]] = 0
        trial = theta[active]
        step = _step(landscape, trial, gradient[active], curvature[active], units, damping[active])
        trial[:, landscape.moving] -= np.where(units > 0, step / scale[active], 0)
        found = _local_models(landscape, landscape.box.clip(trial))
        gain = cost[active] - found[1]
        better = gain > 0
        for own, new in zip((theta, cost, effects, gradient, curvature), found, strict=True):
            own[active[better]] = new[better]
        resting = (np.abs(gain) <= tolerance * np.abs(cost[active])) & ((damping[active] < 1e-8) | ~better)
        damping[active] = np.maximum(damping[active] * np.where(better, 0.15, 8), DAMPING_RANGE[0])
        active = active[~resting & (damping[active] < DAMPING_RANGE[1])]
    return theta, cost


def _local_models(landscape: Landscape, theta: Array) -> list[Array]:
    """The candidates, their costs, the lengths of their Jacobians' columns, and for columns scaled to length one,
    half the gradient and half the Gauss-Newton Hessian."""
    parts = []
    for batch in landscape.batches(theta):
        local = landscape.linearise(batch)
        effects = lengths(local.slopes)
        slopes = local.slopes / np.where(effects > 0, effects, 1)[..., None]
        gradient = (slopes @ local.residuals[..., None])[..., 0]
        usable = np.isfinite(gradient).all(1) & np.isfinite(local.theta).all(1)
        parts.append((local.theta, np.where(usable, local.cost, np.inf), effects, gradient, slopes @ slopes.mT))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _step(landscape: Landscape, theta: Array, gradient: Array, curvature: Array, units: Array, damping: Array) -> Array:
    """The scaled step to subtract. It is zero for an entry that is pushed against its bound."""
    moving, box = landscape.moving, landscape.box
    own = theta[:, moving]
    blocked = ((own <= box.low[moving]) & (gradient > 0)) | ((own >= box.high[moving]) & (gradient < 0))
    units = np.where(blocked, 0, units)
    system = curvature * units[:, None] * units[..., None] + damping[:, None, None] * np.eye(len(moving))
    return np.linalg.solve(system, (gradient * units)[..., None])[..., 0]
