"""One curve for each of many groups, fitted together in C.

A few *pilot* groups get the whole search. If they show the formula to be easy, the others share their starts. Only an
optimum about which there is nothing unusual is taken, and every other group is left to a search of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxjit.backends.native.descents import Descents, Found
from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.checks import start_of, usable_rows
from mxjit.fitting.exact.ending import barely_determined
from mxjit.fitting.exact.landscape import PROBE_ROWS, Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import model_of
from mxjit.fitting.exact.polish import MAX_EVALUATIONS, SETTLED
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.fitting.exact.profiles import MOST_STEPS, Paths, notes_on
from mxjit.fitting.exact.search import HEATS, SAME_COST
from mxjit.fitting.exact.starts import draw_starts
from mxjit.fitting.exact.statistics import from_squares, normal_log_likelihood
from mxjit.fitting.exact.structured import solve
from mxjit.fitting.exact.tidy import sign_flips
from mxjit.fitting.exact.twins import distances, most_typical
from mxjit.ir.errors import Error
from mxjit.ir.types import Array
from mxjit.model.solution import STOPPED, Solution, criteria, interval_reach
from mxjit.portable.indices import blocks, spread

FEWEST_GROUPS = 16
PILOTS = 6
MOST_NONLINEAR = 4
# A formula is easy if this share of a usual pilot's starts ended at its optimum.
EASY = 0.3
# Each round: how many starts a group tries, and how many of them must agree. The first is only for a formula at whose
# optimum nearly all starts end.
ROUNDS = ((6, 4), (32, 12))
NEARLY_ALL = 0.9
# From each pilot, with that round and without it.
DRAWS = (8, 96)
# A group is unusual if it leaves this many times more of its target unexplained than any pilot does.
WORSE = 3
# Or if its Jacobian has a column of which the others leave less than this share.
TANGLED = 1e-6
ROWS_AT_ONCE = 1 << 15


def solve_many(problem: Problem, sizes: Array) -> Iterator[tuple[int, Solution, Array]]:
    """The number, solution and predictions of some groups. Their rows lie end to end, in these `sizes`."""
    with np.errstate(all="ignore"):
        search = _SharedSearch.of(problem, sizes)
    if search is None:
        return
    for block in blocks(len(sizes), max(1, ROWS_AT_ONCE * len(sizes) // len(problem))):
        with np.errstate(all="ignore"):
            found = search.solved(np.arange(len(sizes))[block])
        yield from found


@dataclass(frozen=True)
class _Groups:
    problem: Problem
    # All groups' rows, and where each group's begin and end.
    whole: Landscape
    native: Descents
    spans: Array

    def descend(self, groups: Array, theta: Array, steps: int = 0, tolerance: float = 1e-7) -> Found:
        """`theta` is an array of (group, start, entry)."""
        model, spans = self.whole.model, np.repeat(self.spans[groups], theta.shape[1], axis=0)
        flat = theta.reshape(-1, model.size)
        found = self.native.descend(flat, model.linear, model.nonlinear, steps, tolerance, spans=spans)
        return Found(found.theta.reshape(theta.shape), found.cost.reshape(theta.shape[:2]))

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.spans[:, 0])

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self.spans[:, 1] - self.spans[:, 0])

    @cached_property
    def scatter(self) -> Array:
        """Each group's cost at its own mean."""
        target, weights = self.whole.misfit.target, self.whole.misfit.root_weights**2
        means = self.totals(target * weights) / self.totals(weights)
        return self.totals((target - np.repeat(means, self.sizes)) ** 2 * weights)


@dataclass(frozen=True)
class _SharedSearch:
    groups: _Groups
    # The first is where the user would start, or else the most typical pilot.
    starts: Array
    rounds: Sequence[tuple[int, int]]
    has_init: bool
    most_unexplained: float
    # The pilots whose own search has something to say, as that a second set of parameters fits.
    doubtful: Sequence[int]
    rng: np.random.Generator

    @staticmethod
    def of(problem: Problem, sizes: Array) -> _SharedSearch | None:
        if len(sizes) < FEWEST_GROUPS or problem.program.couplings or usable_rows(problem) is not problem:
            return None
        model, box = model_of(problem.program.graph, problem.evaluator), box_of(problem.program, problem.bounds)
        whole = Landscape(model, model.bind(problem.inputs), len(problem), Misfit.of(problem), box)
        if not (whole.misfit.is_squared and model.width == 1 and whole.native):
            return None
        if not 0 < len(model.nonlinear) <= MOST_NONLINEAR or model.structure.waves or model.thresholds:
            return None
        groups = _Groups(problem, whole, whole.native, np.cumsum(sizes)[:, None] - sizes[:, None] * [1, 0])
        pilots = _pilots(groups)
        shares = [each.metrics.get("starts_agreed", 0) / each.metrics.get("starts", 1) for each in pilots.values()]
        if 2 * len(pilots) < PILOTS or np.median(shares) < EASY:
            return None
        rng, init, chosen = np.random.default_rng(problem.seed), start_of(problem, box), np.array(list(pilots))
        optima = np.array([each.values for each in pilots.values()])
        starts = [np.where(np.isnan(init), most_typical(optima), init)[None]]
        skipped = int(np.median(shares) < NEARLY_ALL)
        for first, end in groups.spans[chosen]:
            own = whole.on_rows(np.arange(first, end), np.ones(end - first))
            starts.append(draw_starts(own.sample(PROBE_ROWS, rng), own, init * np.nan, DRAWS[skipped], rng))
        costs = groups.descend(chosen, optima[:, None]).cost[:, 0]
        has_init, unexplained = not np.isnan(init[model.nonlinear]).all(), (costs / groups.scatter[chosen]).max()
        doubtful = [group for group, each in pilots.items() if each.notes]
        search = _SharedSearch(
            groups, np.concatenate(starts), ROUNDS[skipped:], has_init, WORSE * unexplained, doubtful, rng
        )
        # The shared starts must never mislead a pilot.
        found, _, tallies = search._optima(chosen)
        is_misled = (tallies[:, 0] > 0) & (groups.descend(chosen, found[:, None]).cost[:, 0] > costs * (1 + SAME_COST))
        return None if is_misled.any() else search

    def solved(self, groups: Array) -> list[tuple[int, Solution, Array]]:
        theta, costs, tallies = self._optima(groups)
        is_usual = (tallies[:, 0] > 0) & (costs <= self.most_unexplained * self.groups.scatter[groups])
        is_usual &= ~np.isin(groups, self.doubtful)
        groups, twins = groups[is_usual], self._nearest_twins(groups[is_usual], theta[is_usual], costs[is_usual])
        theta = self.groups.descend(groups, twins[:, None], MAX_EVALUATIONS, 0.0).theta[:, 0]
        return _concluded(self.groups, groups, theta, tallies[is_usual])

    def _optima(self, groups: Array) -> tuple[Array, Array, Array]:
        """Each group's best point and cost, and how many of how many starts agreed: none, if too few did."""
        starts = np.broadcast_to(self.starts[1:], (len(groups), *self.starts[1:].shape))
        ranked = 1 + np.argsort(self.groups.descend(groups, starts).cost, axis=1)
        theta, costs = np.zeros((len(groups), self.starts.shape[1])), np.full(len(groups), np.inf)
        tallies, open_ended = np.zeros((len(groups), 2)), np.arange(len(groups))
        for tried, needed in self.rounds:
            # The best, and as many again by lot: the best are often all alike.
            lots = self.rng.permutation(np.arange(tried // 2, max(tried, ranked.shape[1] // 2)))[: tried // 2 - 1]
            chosen = ranked[open_ended].take([*range(tried // 2), *lots], axis=1, mode="wrap")
            starts = self.starts[np.pad(chosen, ((0, 0), (1, 0)))]
            ends, reached = self.groups.descend(groups[open_ended], starts, HEATS[-1][0])
            best = np.minimum(reached.min(1, initial=np.inf), costs[open_ended])
            agrees = reached < best[:, None] * (1 + SAME_COST)
            theta[open_ended], costs[open_ended] = ends[np.arange(len(ends)), agrees.argmax(1)], best
            is_sure = (agrees.sum(1) >= needed) & (agrees[:, 0] | (not self.has_init))
            tallies[open_ended[is_sure]] = np.column_stack([agrees.sum(1), np.full(len(ends), tried)])[is_sure]
            open_ended = open_ended[~is_sure]
        return theta, costs, tallies

    def _nearest_twins(self, groups: Array, theta: Array, costs: Array) -> Array:
        """Of the points that fit as well with other signs or with terms swapped, that most like the first start."""
        model, box = self.groups.whole.model, self.groups.whole.box
        swapped = np.stack([theta, *(theta[:, order] for order in model.swaps)], axis=1)
        signs = np.concatenate([np.ones((1, model.size)), sign_flips(model)])
        moved = (swapped[:, :, None] * signs).reshape(len(groups), swapped.shape[1] * len(signs), model.size)
        twins, reached = self.groups.descend(groups, box.clip(moved))
        apart = distances(twins[..., model.nonlinear], self.starts[0, model.nonlinear])
        apart[~(reached < costs[:, None] * (1 + SAME_COST))] = np.inf
        return np.asarray(twins[np.arange(len(groups)), apart.argmin(1)])


def _pilots(groups: _Groups) -> dict[int, Solution]:
    """Without those that have no sound fit."""
    found = {}
    for group in spread(len(groups.spans), PILOTS).tolist():
        with suppress(Error):
            solution = solve(groups.problem.rows(slice(*groups.spans[group])), "lm")
            if STOPPED in solution.notes:
                raise KeyboardInterrupt
            if solution.converged and not solution.remarks:
                found[group] = solution
    return found


def _concluded(among: _Groups, groups: Array, theta: Array, tallies: Array) -> list[tuple[int, Solution, Array]]:
    """What `appraised` and `conclude` give, for those of the groups that have converged to an isolated optimum."""
    problem, model, misfit, size = among.problem, among.whole.model, among.whole.misfit, theta.shape[1]
    predicted = np.zeros(len(problem))
    factors, costs = among.native.factors(theta, range(size), among.spans[groups], predicted)
    effects, misses = lengths(factors.mT)[:, :size], np.sqrt(costs)
    rounding = model.precision * (np.abs(theta) * effects).sum(1)
    is_sound = (np.diagonal(factors, 0, 1, 2)[:, :size] > TANGLED * effects).all(1) & (among.sizes[groups] > size)
    is_sound &= (lengths(factors[:, :size, size]) <= SETTLED * misses + rounding) & (misses > 100 * rounding)
    is_sound &= ~among.whole.box.touches(theta).any(1) & np.isfinite(costs) & (among.scatter[groups] > 0)
    groups, theta, tallies, factors, costs = (each[is_sound] for each in (groups, theta, tallies, factors, costs))

    names, dofs, is_known = entry_names(problem), among.sizes[groups] - size, problem.sigma is not None
    metrics = _metrics(among, groups, predicted, costs) | {"starts_agreed": tallies[:, 0], "starts": tallies[:, 1]}
    inverses = np.linalg.inv(factors[:, :size, :size])
    roots = inverses if is_known else inverses * metrics["residual_sd"][:, None, None]
    errors, mean_weights = lengths(roots), (among.totals(misfit.weights) / among.sizes)[groups]
    noises = np.full(len(groups), np.nan) if is_known else metrics["residual_sd"] / np.sqrt(mean_weights)
    dofs = np.full(len(groups), np.inf) if is_known else dofs.astype(float)
    vague = np.flatnonzero((errors > np.abs(theta)).sum(1) > 1).tolist()
    tangles = {place: list(barely_determined(theta[place], roots[place], names)) for place in vague}

    def refit(paths: Paths, points: Array, tolerance: float | None, held: Array | None) -> Found:
        steps, spans = 0 if tolerance is None else MOST_STEPS, among.spans[groups[paths.owners]]
        return among.native.descend(points, (), range(size), steps, tolerance or 0.0, held, spans)

    distinct, places = np.unique(dofs, return_inverse=True)
    reaches = errors * np.array([interval_reach(dof) for dof in distinct])[places, None]
    doubts = notes_on(Paths.of(theta, costs, inverses @ inverses.mT / 2, reaches), among.whole.box, refit, names)

    def by_name(values: Array) -> list[dict[str, Array]]:
        own = zip(model.shapes.values(), model.parameters.values(), strict=True)
        arrays = [values[:, place].reshape(len(values), *shape) for shape, place in own]
        return [
            {name: each[i, ...] for name, each in zip(model.shapes, arrays, strict=True)} for i in range(len(values))
        ]

    own = zip(by_name(theta + 0.0), by_name(errors), np.column_stack(list(metrics.values())).tolist(), strict=True)
    solutions = (
        Solution(
            solver="lm",
            loss=misfit.family.name,
            params=params,
            stderr=stderr,
            entries=tuple(names),
            root=roots[place],
            dof=float(dofs[place]),
            noise=float(noises[place]),
            metrics={name: x for name, x in zip(metrics, values, strict=True) if math.isfinite(x)},
            converged=True,
            notes=tuple(tangles.get(place) or doubts.get(place, ())),
        )
        for place, (params, stderr, values) in enumerate(own)
    )
    results = (predicted[first:end] for first, end in among.spans[groups].tolist())
    return list(zip(groups.tolist(), solutions, results, strict=True))


def _metrics(among: _Groups, groups: Array, predicted: Array, costs: Array) -> dict[str, Array]:
    misfit, rank, rows = among.whole.misfit, among.whole.model.size, among.sizes[groups]
    summed = (misfit.weights, (predicted - misfit.target) ** 2 * misfit.weights, np.log(misfit.root_weights))
    weights, rss, logs = (among.totals(each)[groups] for each in summed)
    return {
        "loss": costs / weights,
        "dof": rows - rank,
        **from_squares(among.problem, rss, costs, 1 - costs / among.scatter[groups], rows - rank, rows - 1),
        **criteria(normal_log_likelihood(among.problem, costs, logs, rows), rank, rows),
    }
