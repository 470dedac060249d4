"""Nonlinear curves: honour a given start, and search for the best optimum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mxjit.fitting.exact.appraisal import appraised, has_converged
from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.ending import block_ending, polished
from mxjit.fitting.exact.blocks.search import GroupSearch
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.choice import large_table
from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.ending import Ending, Reached
from mxjit.fitting.exact.landscape import FINAL_ROWS, PROBE_ROWS, Landscape
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import Model, not_finite
from mxjit.fitting.exact.polish import Local, examine, finish, polish
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.search import Search
from mxjit.fitting.exact.starts import draw_starts
from mxjit.fitting.exact.tidy import tidied
from mxjit.fitting.exact.unwrapping import unwrapped, within_brackets
from mxjit.fitting.exact.waves import alias_test
from mxjit.fitting.outliers import fences
from mxjit.ir.errors import Error, TrainingError
from mxjit.ir.types import Array
from mxjit.model.family import ABSOLUTE, Loss
from mxjit.passes.analysis.tables import one_group

# A start has stalled if it explains less than this share of what the search's optimum does, or if that optimum
# leaves less than this share of the start's cost.
STALLED = 0.05
# With more nonlinear entries than this, a start that ends soundly is not checked against a search, which is slow.
MAX_ENTRIES_TO_CHECK = 10
# Huber's threshold in standard deviations, which keeps 95% of the efficiency of least squares on normal noise.
HUBER_THRESHOLD = 1.345
MAD_OF_NORMAL = 0.6744897501960817
# The share of the rows that a robust search keeps when it has been led astray by the others.
USUAL_ROWS = 0.93
MAX_PULLS = 6
WORKING_BYTES = 8 << 20


def lm(problem: Problem, model: Model, box: Box, start: Array, reached: Reached) -> Ending:
    """`start` is NaN for each entry that was given none."""
    # Once it has freed a block this large, glibc stops handing each step's arrays back to the system page by page.
    np.empty(WORKING_BYTES, np.uint8)
    whole, rng = _landscape(problem, model, box), np.random.default_rng(problem.seed)
    blocks = Blocks.of(problem, form, box) if (form := one_group(problem.program.graph)) else None
    if blocks and large_table(problem.program, problem.loss):
        if (theta := _by_groups(blocks, start, rng)) is None:
            raise _nowhere_finite(blocks.pooled, start[blocks.places(0)], rng)
        reached(theta)
        return block_ending(problem, polished(blocks, theta))
    by_groups = partial(_by_groups, blocks, start * np.nan, rng) if blocks and blocks.searched.any() else None
    tallies: list[tuple[int, int]] = []
    minimise = partial(_best_optimum, start=start, rng=rng, reached=reached, tallies=tallies, by_groups=by_groups)
    landscape, local, notes = _past_outliers(whole, minimise)
    reached(local.theta)
    ending = appraised(problem, landscape, local, list(notes))
    starts = tallies[-1] if tallies and not notes else None  # a note says that init and the search differ
    return replace(ending, misfit=whole.misfit.with_loss(landscape.misfit.loss), starts=starts)


def refine(problem: Problem, model: Model, box: Box, theta: Array) -> Array:
    """The optimum nearest to `theta`."""
    if form := large_table(problem.program, problem.loss):
        return polished(Blocks.of(problem, form, box), theta).theta
    return _past_outliers(_landscape(problem, model, box), partial(_nearest_optimum, theta=theta)).local.theta


class _Optimum(NamedTuple):
    # With its loss's threshold settled.
    landscape: Landscape
    local: Local
    notes: Sequence[str] = ()


def _past_outliers(whole: Landscape, minimise: Callable[[Landscape], _Optimum]) -> _Optimum:
    """Beside a target of 1e20, no change in the other rows' loss would show. So such targets are first drawn in.

    Where the curve keeps away from them, and the loss pulls as hard from there, that leaves the optimum as it is.
    """
    target = whole.misfit.target.reshape(-1, whole.rows).T
    for fence in fences(target) if whole.misfit.family.is_robust else ():
        found = minimise(whole.aiming_at(fence.drawn_in(target).T.ravel()))
        predicted, misfit = found.local.predicted, found.landscape.misfit
        if fence.distances(predicted.reshape(-1, whole.rows).T)[fence.beyond(target)].max() > 0.5:
            continue  # the formula follows these rows, so they are no outliers
        true_slopes = replace(misfit, target=whole.misfit.target).slopes(predicted)
        if np.allclose(misfit.slopes(predicted), true_slopes, atol=0):
            return found
        return _nearest_optimum(whole, found.local.theta)._replace(notes=found.notes)
    return minimise(whole)


def _nearest_optimum(landscape: Landscape, theta: Array) -> _Optimum:
    if landscape.misfit.loss.has_open_threshold:
        return _Optimum(*_huber(landscape, theta))
    return _Optimum(landscape, polish(landscape, theta))


def _by_groups(blocks: Blocks, start: Array, rng: np.random.Generator) -> Array | None:
    def single(landscape: Landscape, given: Array) -> Array | None:
        with suppress(Error):
            return _best_optimum(landscape, given, rng, lambda theta: None, []).local.theta
        return None

    def rest(landscape: Landscape, given: Array) -> Array | None:
        found = Search(landscape.pinned(given), rng, alias_test(landscape, given)).finalists(given)
        return found[0] if found else None

    # The steps that settle groups one by one need a smooth loss; a robust one takes over from their optimum.
    is_smooth = blocks.pooled.misfit.is_squared or blocks.pooled.misfit.family.is_likelihood
    blocks = blocks if is_smooth else replace(blocks, pooled=blocks.pooled.squared)
    return GroupSearch(rng, single, rest).best(blocks, start)


def _best_optimum(
    whole: Landscape,
    start: Array,
    rng: np.random.Generator,
    reached: Reached,
    tallies: list[tuple[int, int]],
    by_groups: Callable[[], Array | None] | None = None,
) -> _Optimum:
    is_open = whole.misfit.loss.has_open_threshold
    # An open Huber threshold depends on the noise, which is measured around the most robust fit.
    landscape = _under(whole, Loss(ABSOLUTE.name)) if is_open else whole
    search = Search(landscape, rng, alias_test(landscape, start), tallies=tallies, by_groups=by_groups)
    try:
        local, notes = _from_start_or_search(search, start)
    except KeyboardInterrupt:
        judge = landscape.sample(FINAL_ROWS, rng)
        costs = [judge.cost(theta[None])[0] for theta in search.led]
        if np.isfinite(costs).any():
            reached(search.led[np.argmin(costs)])
        raise
    reached(local.theta)
    if whole.model.nonlinear:
        theta = tidied(landscape.sample(PROBE_ROWS, rng), local.theta, start)
        # At the edge of the loss's domain, as with a rate of zero, rounding can put an equivalent point outside.
        if theta is not local.theta and np.isfinite(landscape.cost(theta[None])[0]):
            # Plain steps cannot bring an entry to rest on a bound.
            is_plain = whole.misfit.is_squared and not whole.box.bounded.any()
            local = finish(landscape, examine(landscape, theta)) if is_plain else polish(landscape, theta)
        local = _without_idle_terms(landscape, _without_redundancy(landscape, local, start))
    return _Optimum(*_huber(whole, local.theta), notes) if is_open else _Optimum(landscape, local, notes)


def _landscape(problem: Problem, model: Model, box: Box) -> Landscape:
    return Landscape(model, model.bind(problem.inputs), len(problem), Misfit.of(problem), box)


def _under(landscape: Landscape, loss: Loss) -> Landscape:
    return replace(landscape, misfit=landscape.misfit.with_loss(loss))


def _from_start_or_search(search: Search, start: Array) -> tuple[Local, list[str]]:
    """The optimum at the given start, unless that stalls; else the best that a search finds."""
    landscape = search.whole
    has_start = not np.isnan(start[landscape.model.nonlinear]).all()
    own = _from_start(search, start) if has_start else None
    is_large = len(landscape.model.nonlinear) > MAX_ENTRIES_TO_CHECK
    if own is not None and (own.misses <= own.rounding or (is_large and _is_sound(landscape, own))):
        return own, []
    found = _searched(search)
    if own is not None and (found is None or _as_good(own, found)):
        return own, []
    if found is None:
        raise _nowhere_finite(landscape, start, search.rng)
    if own is None or _stalled(landscape, own, found):
        return found, ["The fit stalled from the given init, so a search from other starts took over."] * has_start
    note = f"A better fit exists away from the given init: its loss is {found.cost:.6g}, against {own.cost:.6g}."
    return own, [f"{note} Leave init out to get it."]


def _from_start(search: Search, start: Array) -> Local | None:
    landscape = search.whole
    given = np.where(np.isin(range(len(start)), landscape.model.linear), np.nan, start)
    if np.isnan(given[landscape.model.nonlinear]).any():
        return _from_partial_start(search, given)
    starts = np.array([landscape.completed(np.nan_to_num(start)[None])[0][0], start])
    return _descended(search, starts[landscape.cost(starts).argmin()])


def _from_partial_start(search: Search, given: Array) -> Local | None:
    """The best completion of the start may lead away from it, as a peak does that widens to reach a taller one."""
    landscape = search.whole
    starts = replace(search, whole=landscape.pinned(given)).finalists(given)
    best = _descended(search, starts[0]) if starts else None
    if best is None or not _has_left(landscape, starts[0], best):
        return best
    for theta in starts[1:]:
        local = _descended(search, theta)
        if local is not None and not _has_left(landscape, theta, local) and not _stalled(landscape, local, best):
            return local
    return best


def _has_left(landscape: Landscape, start: Array, local: Local) -> bool:
    """Whether an optimum owes more to the descent than to its start."""
    before = float(landscape.cost(start[None])[0])
    return before - local.cost > _trivial_cost(landscape, local) - before


def _descended(search: Search, theta: Array) -> Local | None:
    landscape = search.whole
    if not np.isfinite(landscape.cost(theta[None])[0]):
        return None
    sample = landscape.sample(FINAL_ROWS, search.rng)
    local = polish(landscape, theta if sample is landscape else polish(sample, theta).theta)
    search.led.append(local.theta)
    return local if np.isfinite(local.cost) else None


def _searched(search: Search) -> Local | None:
    landscape, misfit = search.whole, search.whole.misfit
    if not landscape.model.nonlinear and (solved := _linear_optimum(landscape)):
        return polish(landscape, solved[0])
    grouped = search.by_groups() if search.by_groups else None
    own = polish(landscape, grouped) if grouped is not None and np.isfinite(landscape.cost(grouped[None])[0]) else None
    if own is not None and len(landscape.model.nonlinear) > MAX_ENTRIES_TO_CHECK and not misfit.family.is_robust:
        return own
    best = _best_on(landscape, search)
    if own is not None and (best is None or _as_good(own, best)):
        best = own
        search.tallies.clear()  # of starts that did not lead here
    if best is None or not misfit.family.is_robust or _is_sound(landscape, best):
        return best
    # Even a robust loss can be lowered by a spike that meets a few outliers and ignores the other rows.
    oddness = np.abs(misfit.target - np.median(misfit.target))
    usual = replace(misfit, weights=misfit.weights * (oddness <= np.quantile(oddness, USUAL_ROWS)))
    other = _best_on(landscape, replace(search, whole=replace(landscape, misfit=usual)))
    if other is None or not _is_sound(landscape, other):
        return best
    return min(best, other, key=lambda local: _median_miss(landscape, local.predicted))


def _linear_optimum(landscape: Landscape) -> list[Array]:
    """The least-squares solution of a formula that has only linear entries, if its cost is finite."""
    theta, cost = landscape.completed(np.zeros((1, landscape.model.size)))
    return list(theta[np.isfinite(cost)])


def _best_on(landscape: Landscape, search: Search) -> Local | None:
    nothing = np.full(landscape.model.size, np.nan)
    seeds = [] if landscape.misfit.is_squared else replace(search, whole=search.whole.squared).finalists(nothing)
    if (inner := unwrapped(search.whole) or within_brackets(search.whole)) is not None:
        seeds += replace(search, whole=inner).finalists(nothing) if inner.model.nonlinear else _linear_optimum(inner)
    if seeds and landscape.misfit.family.predicts_counts:
        seeds[0] = _with_positive_rates(search.whole.sample(FINAL_ROWS, search.rng), seeds[0])
    # A finalist may suit the sample and still leave the formula's domain on another row.
    usable = (theta for theta in search.finalists(nothing, seeds) if np.isfinite(landscape.cost(theta[None])[0]))
    return next((polish(landscape, theta) for theta in usable), None)


def _with_positive_rates(landscape: Landscape, theta: Array) -> Array:
    """Least squares may predict negative counts. Draw those rows ever harder towards half a count or more."""
    squared = landscape.squared.aiming_at(np.maximum(landscape.misfit.target, 0.5))
    for _ in range(MAX_PULLS):
        negative = landscape.predict(theta[None])[0] <= 0
        if not negative.any():
            break
        weights = squared.misfit.weights * np.where(negative, 10, 1)
        squared = replace(squared, misfit=replace(squared.misfit, weights=weights))
        theta = descend(squared, theta[None], 10)[0][0]
    return theta


def _is_sound(landscape: Landscape, local: Local) -> bool:
    return has_converged(landscape, local) and not local.basis.repeats


def _median_miss(landscape: Landscape, predicted: Array) -> float:
    return float(np.median(np.abs(predicted - landscape.misfit.target) / landscape.misfit.sigma))


def _nowhere_finite(landscape: Landscape, start: Array, rng: np.random.Generator) -> Error:
    probe = landscape.sample(PROBE_ROWS, rng)
    draws = draw_starts(probe, landscape, start, 64, rng)
    theta = draws[np.isfinite(probe.predict(draws)).sum(1).argmax()]
    if np.isfinite(landscape.predict(theta[None])).all():
        return TrainingError(
            f"no parameters were found at which the {landscape.misfit.family.name} loss is finite",
            help="check that the loss is defined for every target and prediction, or give init",
        )
    advice = "leave those rows out, or give init values at which the formula is defined"
    return not_finite([landscape.model.written], landscape.model.at(landscape.data, theta), advice)


def _without_redundancy(landscape: Landscape, local: Local, start: Array) -> Local:
    """Give each entry that others can stand in for a plain value: its start, or else 0 or 1."""
    held, box = landscape.squared.aiming_at(local.predicted), landscape.box
    for entry in [entry for entry in landscape.model.nonlinear if local.basis.repeats.get(entry)]:
        for value in (value for value in (start[entry], 0, 1) if box.low[entry] < value < box.high[entry]):
            pinned = held.pinned(np.where(np.arange(len(start)) == entry, value, np.nan))
            other = examine(landscape, descend(pinned, pinned.box.clip(local.theta)[None], 30, 1e-14)[0][0])
            if other.cost <= local.cost + 1e-12 * abs(local.cost) + local.rounding**2:
                local, held = other, pinned
                break
    return local


def _without_idle_terms(landscape: Landscape, local: Local) -> Local:
    """Zero the terms of a perfect fit that are only rounding, and the slopes of entries that shape no more."""
    if not landscape.misfit.is_squared or local.misses > local.rounding:
        return local
    model, roots = landscape.model, landscape.misfit.root_weights
    slopes = lengths(local.slopes * roots)
    is_linear, theta = np.isin(range(model.size), model.linear), local.theta
    is_idle = is_linear & (np.abs(theta) * slopes <= local.rounding / 10)
    # Terms may also cancel, as in d + (a - d) f(x). A move that should show by the slope then never does.
    expected = min(1e6, model.precision**-0.5) * local.rounding
    moved = landscape.predict(theta + np.diag(np.nan_to_num(expected / slopes, posinf=0)))
    is_mute = ~is_linear & (lengths((moved - local.predicted) * roots) <= expected / 100)
    plain = examine(landscape, landscape.box.clip(np.where(is_idle, 0, theta)), np.flatnonzero(is_mute))
    return plain if plain.misses <= plain.rounding else local


def _as_good(own: Local, other: Local) -> bool:
    return own.cost <= other.cost + 1e-6 * abs(other.cost) + own.misses * own.rounding


def _stalled(landscape: Landscape, own: Local, found: Local) -> bool:
    if not has_converged(landscape, own) or len(own.basis.kept) < len(found.basis.kept):
        return True
    if found.cost < 0 <= own.cost and not has_converged(landscape, found):
        return False  # the loss has no floor
    trivial = _trivial_cost(landscape, own)
    return 0 <= found.cost < STALLED * own.cost or trivial - own.cost < STALLED * (trivial - found.cost)


def _trivial_cost(landscape: Landscape, local: Local) -> float:
    """The cost of explaining nothing."""
    target = landscape.misfit.target
    has_intercept = (np.ptp(local.slopes[landscape.model.linear], axis=1) == 0).any()
    trivial = float(landscape.misfit.cost(np.full_like(target, target.mean() * has_intercept)))
    return trivial if np.isfinite(trivial) else 2 * local.cost


def _huber(landscape: Landscape, theta: Array) -> tuple[Landscape, Local]:
    """Fit, and measure the noise by the median residual, in turn until the threshold settles."""
    misfit, delta = landscape.misfit, np.inf
    for _ in range(30):
        noise = _median_miss(landscape, landscape.predict(theta[None])[0]) / MAD_OF_NORMAL
        least = 1e-14 * np.abs(misfit.target / misfit.sigma).max() or 1.0
        previous, delta = delta, max(HUBER_THRESHOLD * noise, least)
        if abs(delta - previous) <= 1e-6 * delta:
            break
        landscape = _under(landscape, replace(misfit.loss, delta=float(delta)))
        local = polish(landscape, theta)
        theta = local.theta
    return landscape, local
