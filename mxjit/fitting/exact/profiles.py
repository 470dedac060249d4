"""Test the standard errors against the loss itself: hold an entry far outside its interval, and refit the others.

The errors take the formula for linear in its parameters. Where the data stop short of a plateau it is far from that,
and values many errors away fit as well as the best.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.ending import listed
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.polish import Local, allowed_steps
from mxjit.fitting.exact.search import PROBE_ROWS
from mxjit.ir.types import Array

# Where an entry is held, in half-widths of its 95% interval. Its error misleads if one of these fits.
DISTANCES = (3, 8, 25, 80)
# A walk goes on over a ridge of up to this many times the rise that ends the interval. Were the formula linear, the
# first distance would rise by nine times that.
RIDGE = 3
# The formula counts as linear along a path if its predictions leave the straight line by less than this share.
BEND = 0.15
MOST_PATHS = 12
MOST_STEPS = 20


@dataclass(frozen=True)
class _Paths:
    """Each leads from the optimum through one end of one entry's interval, as the linear model has it."""

    entries: Array
    # From the optimum to that end, with the other entries following; and the rise in cost there.
    moves: Array
    rises: Array

    def only(self, chosen: Array) -> _Paths:
        return _Paths(self.entries[chosen], self.moves[chosen], self.rises[chosen])

    @property
    def held(self) -> Array:
        return np.asarray(self.entries[:, None] == np.arange(self.moves.shape[1]))


def misleading_errors(
    landscape: Landscape, local: Local, inverse_hessian: Array, reaches: Array, names: Sequence[str]
) -> Iterator[str]:
    """A note on the entries that can lie far outside their intervals, whose half-widths are `reaches`."""
    softness = np.diag(inverse_hessian)
    entries = np.tile(np.flatnonzero((reaches > 0) & (softness > 0)), 2)
    if not len(entries) or local.misses <= 100 * local.rounding:
        return
    forces = reaches[entries] / softness[entries] * np.repeat([1, -1], len(entries) // 2)
    paths = _Paths(entries, inverse_hessian[entries] * forces[:, None], np.abs(forces) * reaches[entries] / 2)
    paths = paths.only(_most_bent(landscape, local.theta, DISTANCES[0] * paths.moves))
    if fitting := _farthest_fitting(replace(landscape, projecting=False), local, paths):
        values = " or ".join(f"{names[entry]} = {value:.3g}" for entry, value in sorted(fitting.items())[:3])
        yield (
            f"The standard errors understate the doubt about {listed([names[entry] for entry in sorted(fitting)])}:"
            f" the data also allow {values}. They may stop short of a plateau or a peak; measure further, or fix a"
            " parameter in constants."
        )


def _most_bent(landscape: Landscape, theta: Array, moves: Array) -> Array:
    """The moves along which the predictions are not linear. This spares a well-settled fit any descent."""
    probe = landscape.sample(PROBE_ROWS, np.random.default_rng(0))
    predicted, slopes = probe.model.linearise_one(probe.data, theta, probe.rows)
    weights, straight = probe.squared.misfit.root_weights, moves @ slopes
    bends = lengths((probe.predict(theta + moves) - predicted - straight) * weights) / lengths(straight * weights)
    bends = np.nan_to_num(bends, nan=np.inf)
    order = np.argsort(-bends)[:MOST_PATHS]
    return order[bends[order] > BEND]


def _farthest_fitting(landscape: Landscape, local: Local, paths: _Paths) -> dict[int, float]:
    """For each entry that has one, the farthest value tried at which the cost is no higher than its interval allows."""
    theta = np.tile(local.theta, (len(paths.entries), 1))
    fitting: dict[int, float] = {}
    for stride in np.diff(DISTANCES, prepend=0):
        trials = theta + stride * paths.moves
        inside = (landscape.box.clip(trials) == trials)[paths.held]
        paths, theta, trials = paths.only(inside), theta[inside], landscape.box.clip(trials[inside])
        if not inside.any():
            break
        # A straight move may leave the formula's domain, as when it takes a width below zero.
        alone = np.where(paths.held, trials, theta)
        trials = np.where((landscape.cost(trials) <= landscape.cost(alone))[:, None], trials, alone)
        trials, rises = _refitted(landscape, local, paths, trials, paths.held)
        if (fits := rises <= 1).any():
            rises[np.flatnonzero(fits)[_near_twin(landscape, local, paths.only(fits), trials[fits])]] = np.inf
        fitting |= dict(zip(paths.entries[rises <= 1].tolist(), trials[paths.held][rises <= 1].tolist(), strict=True))
        paths, theta = replace(paths, moves=(trials - theta) / stride).only(rises <= RIDGE), trials[rises <= RIDGE]
    return fitting


def _refitted(
    landscape: Landscape, local: Local, paths: _Paths, theta: Array, held: Array | None = None
) -> tuple[Array, Array]:
    """The candidates after a descent, and how far their costs lie above the optimum's, in their paths' rises."""
    tolerance = 0.01 * paths.rises.min() / abs(local.cost)
    theta, costs = descend(landscape, theta, min(MOST_STEPS, allowed_steps(landscape, 600) // 5), tolerance, held)
    return theta, (costs - local.cost) / paths.rises


def _near_twin(landscape: Landscape, local: Local, paths: _Paths, theta: Array) -> Array:
    """Which candidates lie by another optimum with the very same curve, as when a sign flips or two terms swap."""
    ends, rises = _refitted(landscape, local, paths, theta)
    stays = (np.abs(ends - theta) < np.abs(ends - local.theta))[paths.held]
    return np.asarray(stays & (np.abs(rises) < 1e-4))
