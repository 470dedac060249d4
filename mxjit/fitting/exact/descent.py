"""Descents on a landscape: in C where it can, and otherwise in NumPy."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.marquardt import Damping, Quadratics, descended, scaled_steps
from mxjit.ir.types import Array


def descend(
    landscape: Landscape, theta: Array, steps: int, tolerance: float = 1e-7, held: Array | None = None
) -> tuple[Array, Array]:
    """The candidates after at most `steps` steps each, with their costs.

    A candidate rests once a step gains less than `tolerance` of its cost. `held` marks, for each, the moving entries
    that must stay as they are.
    """
    if landscape.native:
        return landscape.native.descend(theta, landscape.projected, landscape.moving, steps, tolerance, held)
    box, moving = landscape.box, landscape.moving
    return descended(
        quadratics(landscape, theta),
        lambda _, trials: quadratics(landscape, box.clip(trials)),
        scaled_steps(box.only(moving), len(theta), moving, held),
        steps if len(moving) else 0,
        tolerance,
        Damping(),
    )


def quadratics(landscape: Landscape, theta: Array) -> Quadratics:
    parts = []
    for batch in landscape.batches(theta):
        local = landscape.linearise(batch)
        effects = lengths(local.slopes)
        slopes = local.slopes / np.where(effects > 0, effects, 1)[..., None]
        gradient = (slopes @ local.residuals[..., None])[..., 0]
        usable = np.isfinite(gradient).all(1) & np.isfinite(local.theta).all(1)
        parts.append((local.theta, np.where(usable, local.cost, np.inf), effects, gradient, slopes @ slopes.mT))
    return Quadratics(*map(np.concatenate, zip(*parts, strict=True)))
