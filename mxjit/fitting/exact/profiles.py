"""Test the standard errors against the loss itself: hold an entry far outside its interval, and refit the others.

The errors take the formula for linear in its parameters. Where the data stop short of a plateau it is far from that,
and values many errors away fit as well as the best.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.ending import listed
from mxjit.fitting.exact.landscape import PROBE_ROWS, Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.polish import Local, allowed_steps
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
class Paths:
    """Each leads from an optimum through one end of one entry's interval, as the linear model has it."""

    # The optimum's number, its entries and its cost.
    owners: Array
    optima: Array
    costs: Array
    entries: Array
    # From the optimum to that end, with the other entries following; and the rise in cost there.
    moves: Array
    rises: Array

    @staticmethod
    def of(optima: Array, costs: Array, inverse_hessians: Array, reaches: Array) -> Paths:
        """The first axis runs over the optima. `reaches` are the intervals' half-widths."""
        softness = np.diagonal(inverse_hessians, 0, 1, 2)
        places = owners, entries = tuple(np.tile(np.nonzero((reaches > 0) & (softness > 0)), 2))
        forces = reaches[places] / softness[places] * np.repeat([1, -1], len(entries) // 2)
        moves, rises = inverse_hessians[places] * forces[:, None], np.abs(forces) * reaches[places] / 2
        return Paths(owners, optima[owners], costs[owners], entries, moves, rises)

    def only(self, chosen: Array) -> Paths:
        return Paths(*(each[chosen] for each in vars(self).values()))

    @property
    def held(self) -> Array:
        return np.asarray(self.entries[:, None] == np.arange(self.moves.shape[1]))


# Takes a candidate for each path, the tolerance of a descent or None for no descent, and the entries to hold.
Refit: TypeAlias = Callable[[Paths, Array, float | None, Array | None], tuple[Array, Array]]


def misleading_errors(
    landscape: Landscape, local: Local, inverse_hessian: Array, reaches: Array, names: Sequence[str]
) -> list[str]:
    """A note on the entries that can lie far outside their intervals, whose half-widths are `reaches`."""
    paths = Paths.of(local.theta[None], np.array([local.cost]), inverse_hessian[None], reaches[None])
    if not len(paths.entries) or local.misses <= 100 * local.rounding:
        return []
    paths = paths.only(_most_bent(landscape, local.theta, DISTANCES[0] * paths.moves))
    plain, steps = replace(landscape, projecting=False), min(MOST_STEPS, allowed_steps(landscape, 600) // 5)

    def refit(paths: Paths, theta: Array, tolerance: float | None, held: Array | None) -> tuple[Array, Array]:
        return (theta, plain.cost(theta)) if tolerance is None else descend(plain, theta, steps, tolerance, held)

    return notes_on(paths, landscape.box, refit, names).get(0, [])


def notes_on(paths: Paths, box: Box, refit: Refit, names: Sequence[str]) -> dict[int, list[str]]:
    """By the number of the optimum."""
    notes = {}
    for owner, fitting in _farthest_fitting(paths, box, refit).items():
        values = " or ".join(f"{names[entry]} = {value:.3g}" for entry, value in sorted(fitting.items())[:3])
        notes[owner] = [
            f"The standard errors understate the doubt about {listed([names[entry] for entry in sorted(fitting)])}:"
            f" the data also allow {values}. They may stop short of a plateau or a peak; measure further, or fix a"
            " parameter in constants."
        ]
    return notes


def _most_bent(landscape: Landscape, theta: Array, moves: Array) -> Array:
    """The moves along which the predictions are not linear. This spares a well-settled fit any descent."""
    probe = landscape.sample(PROBE_ROWS, np.random.default_rng(0))
    predicted, slopes = probe.model.linearise_one(probe.data, theta, probe.rows)
    weights, straight = probe.squared.misfit.root_weights, moves @ slopes
    bends = lengths((probe.predict(theta + moves) - predicted - straight) * weights) / lengths(straight * weights)
    bends = np.nan_to_num(bends, nan=np.inf)
    order = np.argsort(-bends)[:MOST_PATHS]
    return order[bends[order] > BEND]


def _farthest_fitting(paths: Paths, box: Box, refit: Refit) -> dict[int, dict[int, float]]:
    """For each entry that has one, the farthest value tried at which the cost is no higher than its interval allows."""
    theta = paths.optima
    fitting: dict[int, dict[int, float]] = {}
    for stride in np.diff(DISTANCES, prepend=0):
        trials = theta + stride * paths.moves
        inside = (box.clip(trials) == trials)[paths.held]
        paths, theta, trials = paths.only(inside), theta[inside], box.clip(trials[inside])
        if not inside.any():
            break
        # A straight move may leave the formula's domain, as when it takes a width below zero.
        alone = np.where(paths.held, trials, theta)
        is_better = refit(paths, trials, None, None)[1] <= refit(paths, alone, None, None)[1]
        trials, rises = _refitted(refit, paths, np.where(is_better[:, None], trials, alone), paths.held)
        if (fits := rises <= 1).any():
            rises[np.flatnonzero(fits)[_near_twin(refit, paths.only(fits), trials[fits])]] = np.inf
        for path in np.flatnonzero(rises <= 1):
            owner, entry = int(paths.owners[path]), int(paths.entries[path])
            fitting.setdefault(owner, {})[entry] = float(trials[path, entry])
        paths, theta = replace(paths, moves=(trials - theta) / stride).only(rises <= RIDGE), trials[rises <= RIDGE]
    return fitting


def _refitted(refit: Refit, paths: Paths, theta: Array, held: Array | None = None) -> tuple[Array, Array]:
    """The candidates after a descent, and how far their costs lie above the optimum's, in their paths' rises."""
    theta, costs = refit(paths, theta, 0.01 * (paths.rises / np.abs(paths.costs)).min(), held)
    return theta, (costs - paths.costs) / paths.rises


def _near_twin(refit: Refit, paths: Paths, theta: Array) -> Array:
    """Which candidates lie by another optimum with the very same curve, as when a sign flips or two terms swap."""
    ends, rises = _refitted(refit, paths, theta)
    stays = (np.abs(ends - theta) < np.abs(ends - paths.optima))[paths.held]
    return np.asarray(stays & (np.abs(rises) < 1e-4))
