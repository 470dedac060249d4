"""The best optimum of many groups, from no starting values. What suits one group is a good start for another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.descent import better_of, completed, descended, settled
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.search import SAME_COST
from mxjit.fitting.exact.twins import distances, most_typical
from mxjit.ir.types import Array

# The shared entries are first found on this many groups, from fits of their pooled rows and of a few of them alone.
SAMPLED_GROUPS = 30
SEEDING_GROUPS = 2
MAX_SWAPS = 6
# How many other groups' values each group tries.
BORROWED = 12
# Groups are searched one by one, the worst first, until this many in a row have gained nothing.
PATIENCE = 5
MAX_ROUNDS = 4
ROUGH = 1e-6

# The best optimum of a single curve, or None, given a start that is NaN where it is open.
Searcher: TypeAlias = Callable[[Landscape, Array], Array | None]


@dataclass(frozen=True)
class GroupSearch:
    rng: np.random.Generator
    # Of all the entries; and of just those that are NaN, with the others held.
    single: Searcher
    partial: Searcher

    def best(self, blocks: Blocks, start: Array) -> Array | None:
        """`start` is NaN for each entry that was given none. None if the formula has no finite value."""
        peopled = np.unique(blocks.groups)
        chosen = np.union1d(peopled[:1], self.rng.choice(peopled, min(len(peopled), SAMPLED_GROUPS), replace=False))
        sample = blocks.only(chosen)
        found = [self._grown(sample, blocks.box.clip(theta)) for theta in self._seeds(sample, blocks.own, start)]
        if not found:
            return None
        # Of equals the first is taken: the given start, or else the pooled fit with its usual signs and order.
        least = min(costs.sum() for _, costs in found)
        theta = next(theta for theta, costs in found if costs.sum() <= least + SAME_COST * abs(least))
        theta, costs = descended(
            blocks, self._borrowing(blocks, *completed(blocks, theta), theta[sample.own])[0], ROUGH
        )
        for _ in range(MAX_ROUNDS if blocks.searched.any() else 0):
            other, lower = self._searching(blocks, *self._borrowing(blocks, theta, costs, theta[blocks.own]))
            if not _gains(lower, costs).any():
                break
            theta, costs = descended(blocks, other, ROUGH)
        return _aligned(blocks, theta) if np.isfinite(costs).all() else None

    def _seeds(self, sample: Blocks, own: Array, start: Array) -> Iterator[Array]:
        """Every group with the values of one curve, but for those that were given."""
        given, sizes = start[sample.places(0)], np.bincount(sample.groups, minlength=len(sample))
        largest = [group for group in np.argsort(-sizes, kind="stable")[:SEEDING_GROUPS] if sizes[group] > len(given)]
        curves = [sample.pooled, *(sample.only(np.array([group])).pooled for group in largest)]
        swaps = [order for order in sample.pooled.model.swaps if (sample.is_own[order] != sample.is_own).any()]
        for landscape in curves if len(sample.shared) else curves[:1]:
            found = self.single(landscape, given)
            # One curve is the same if two like terms swap, but which of them the groups share is another matter.
            for values in () if found is None else (found, *(found[order] for order in swaps[:MAX_SWAPS])):
                theta = np.empty(len(start))
                theta[own], theta[sample.shared] = values[sample.is_own], values[~sample.is_own]
                if values is found and landscape is sample.pooled and not np.isnan(start).all():
                    yield np.where(np.isnan(start), theta, start)
                yield theta

    def _grown(self, sample: Blocks, theta: Array) -> tuple[Array, Array]:
        theta, costs = settled(sample, completed(sample, theta)[0], tolerance=ROUGH)
        return descended(sample, self._borrowing(sample, theta, costs, theta[sample.own])[0], ROUGH)

    def _borrowing(self, blocks: Blocks, theta: Array, costs: Array, donors: Array) -> tuple[Array, Array]:
        """Each group descends from the likeliest of some other groups' values, and stays there if that is better."""
        if not blocks.searched.any():
            return theta, costs
        best, least = theta, np.full(len(blocks), np.inf)
        for values in self.rng.permutation(donors)[:BORROWED]:
            trial, lower = completed(blocks, blocks.with_own(theta, values))
            # Its own values can teach a group nothing.
            is_next = (lower < least) & (theta[blocks.own] != values).any(1)
            best = blocks.with_own(best, np.where(is_next[:, None], trial[blocks.own], best[blocks.own]))
            least = np.where(is_next, lower, least)
        return _clearly_better(blocks, theta, costs, settled(blocks, best, tolerance=ROUGH)[0])

    def _searching(self, blocks: Blocks, theta: Array, costs: Array) -> tuple[Array, Array]:
        """A full search for each of the groups that fit worst: by their misses, and by the share left unexplained."""
        target, counts = blocks.pooled.misfit.target, np.bincount(blocks.observed, minlength=len(blocks))
        trivial = blocks.costs((blocks.totals(target) / counts)[blocks.observed])
        ranks = [np.argsort(np.argsort(-np.nan_to_num(costs / unit))) for unit in (counts, trivial)]
        other, idle = theta.copy(), 0
        for group in (group for group in np.argsort(np.minimum(*ranks), kind="stable") if counts[group]):
            alone, places = blocks.alone(group), blocks.places(group)
            found = self.partial(alone, np.where(blocks.is_own, np.nan, theta[places]))
            if found is not None and _gains(alone.cost(found[None]), costs[group]):
                other[blocks.own[group]], idle = found[blocks.is_own], 0
            elif (idle := idle + 1) >= PATIENCE:
                break
        return _clearly_better(blocks, theta, costs, other)


def _gains(lower: Array, costs: Array) -> Array:
    return np.asarray(lower + 100 * ROUGH * np.abs(lower) + 1e-25 < costs)


def _clearly_better(blocks: Blocks, theta: Array, costs: Array, other: Array) -> tuple[Array, Array]:
    other, lower = better_of(blocks, theta, costs, other)
    gains = _gains(lower, costs)
    own = np.where(gains[:, None], other[blocks.own], theta[blocks.own])
    return blocks.with_own(theta, own), np.where(gains, lower, costs)


def _aligned(blocks: Blocks, theta: Array) -> Array:
    """Where several sets of values give a group the same curve, the one that is most like the other groups'."""
    if not blocks.searched.any():
        return theta
    theta, costs = settled(blocks, theta)
    typical = most_typical(theta[blocks.own])
    other, others = settled(blocks, completed(blocks, blocks.with_own(theta, typical))[0])
    is_nearer = distances(other[blocks.own], typical) < distances(theta[blocks.own], typical)
    rounding = 1e-20 * blocks.totals(blocks.pooled.misfit.target**2)
    is_taken = is_nearer & (others <= costs + ROUGH * np.abs(costs) + rounding)
    return blocks.with_own(theta, np.where(is_taken[:, None], other[blocks.own], theta[blocks.own]))
