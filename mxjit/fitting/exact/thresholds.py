"""Parameters at which the formula jumps. The cost is a staircase in them, so they are moved by trial."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.landscape import Landscape
from mxjit.ir.types import Array

MAX_SWEEPS = 20
DISTANCES = 20
BISECTIONS = 30
# On more rows than this, the few that change sides in a trial hardly move the linear entries.
MAX_ROWS_TO_REFIT = 20_000


def slide_thresholds(landscape: Landscape, theta: Array) -> Array:
    """Try each threshold at many distances to either side, until none gains."""
    model, thresholds = landscape.model, landscape.model.thresholds
    span = max(np.ptp(column) for column in landscape.columns.values() if np.ndim(column))
    units = np.eye(len(theta))
    directions = [(entry, units[entry]) for entry in thresholds]
    # Two that place one jump, as a centre and a half-width do, must also move together to shift one edge alone.
    placing = dict.fromkeys(model.structure.parameters[jump] for jump in model.structure.jumps)
    for first, second in (map(model.scalars.parameters.index, pair) for pair in placing if len(pair) == 2):
        directions += [(first, units[first] + sign * units[second]) for sign in (1, -1)]
    cost = landscape.cost(theta[None])[0]
    for _ in range(MAX_SWEEPS):
        previous = cost
        for entry, direction in directions:
            distances = np.outer([theta[entry], span], np.geomspace(0.2 / landscape.rows, 0.2, DISTANCES)).ravel()
            trials = theta + np.outer(np.r_[distances, -distances, -2 * theta[entry]], direction)
            trials, costs = _judged(landscape, landscape.box.clip(trials))
            if costs.min() < cost - 1e-9 * abs(cost):
                theta, cost = trials[costs.argmin()], costs.min()
        if cost == previous:
            break
        theta, cost = (found[0] for found in descend(landscape, theta[None], 20))
    for entry in thresholds:
        theta = _centred(landscape, theta, entry, span)
    return theta


def _varied(theta: Array, entry: int, values: Array) -> Array:
    trials = np.tile(theta, (len(values), 1))
    trials[:, entry] = values
    return trials


def _judged(landscape: Landscape, trials: Array) -> tuple[Array, Array]:
    if landscape.misfit.is_squared and landscape.rows <= MAX_ROWS_TO_REFIT:
        return landscape.completed(trials)
    return trials, landscape.cost(trials)


def _centred(landscape: Landscape, theta: Array, entry: int, span: float) -> Array:
    """Put a threshold in the middle of the stretch over which no prediction changes."""
    predicted = landscape.predict(theta[None])
    inner, outer = np.zeros(2), np.array([-span, span])
    for _ in range(BISECTIONS):
        middle = (inner + outer) / 2
        same = (landscape.predict(_varied(theta, entry, theta[entry] + middle)) == predicted).all(1)
        inner, outer = np.where(same, middle, inner), np.where(same, outer, middle)
    return landscape.box.clip(_varied(theta, entry, theta[[entry]] + inner.mean())[0])
