"""The solver `newton` from its start to its `Solution`: the maximum, its standard errors, and what is doubtful."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mxjit.fitting.exact.appraisal import CONVERGED
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.choice import has_kinks
from mxjit.fitting.exact.ending import Reached, barely_determined, listed, repeat_notes, solution_at
from mxjit.fitting.exact.linalg import independent, lengths, triangle
from mxjit.fitting.exact.newton import DAMPING_RANGE, NOTHING_LEFT, Point, examined, minimum, observed, unit_of
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.fitting.exact.rough import SEARCHED_ROWS, rough_start
from mxjit.fitting.exact.surface import Surface
from mxjit.ir.errors import TrainingError
from mxjit.ir.types import Array
from mxjit.model.solution import STOPPED, Solution, criteria
from mxjit.portable.indices import spread

# The loss has no minimum if it rises by less than this, three standard errors along Newton's last step.
NO_RISE = 0.01
# On many rows, a last step of 0.0001 standard errors is left out.
NOT_WORTH_A_PASS = 1e-8


def maximised(problem: Problem, box: Box, given: Array, solve: Callable[..., Solution], reached: Reached) -> Solution:
    """`given` is NaN for each entry that has no starting value. `solve` fits the mean by itself."""
    surface, unit = Surface.of(problem), partial(unit_of, problem)
    starts: dict[str, float] = {}

    def counting_starts(mean: Problem, solver: str) -> Solution:
        if STOPPED in (found := solve(mean, solver)).notes:
            raise KeyboardInterrupt
        starts.update({name: found.metrics[name] for name in ("starts_agreed", "starts") if name in found.metrics})
        return found

    theta, enough = rough_start(problem, surface, box, given, counting_starts), NOTHING_LEFT
    if len(problem) > 2 * SEARCHED_ROWS:
        near = minimum(surface.on_rows(spread(len(problem), SEARCHED_ROWS)), box, theta, unit, 0.1).theta
        theta, enough = near if np.isfinite(surface.cost(near)) else theta, NOT_WORTH_A_PASS
    point = minimum(surface, box, theta, unit, enough, reached)
    if not np.isfinite(point.cost):
        count = np.count_nonzero(~np.isfinite(surface.losses(theta[None])))
        raise TrainingError(
            f"no parameters were found at which {problem.loss.family.description} is finite; {count:,} rows have none",
            help="check that each target can occur; keep each argument in its domain, as exp(…) does; or give init",
        )
    positive = _without_idle_signs(surface, box, point.theta, given)
    # Along a curved valley, such as that of a product a b, the curvature is zero only where the gradient truly is.
    if positive is not point.theta or (point.curvatures.min(initial=1) < 1e-6 and not surface.has_corner):
        point = minimum(surface, box, positive, unit, 0)
    solution = _solution(problem, surface, box, point)
    return replace(solution, metrics={**solution.metrics, **starts})


def _without_idle_signs(surface: Surface, box: Box, theta: Array, given: Array) -> Array:
    """A scale that only stands in a square is given as positive."""
    probe = surface.on_rows(spread(len(surface.weights), 50))
    for entry in np.flatnonzero((theta < 0) & ~(given < 0) & (-theta <= box.high))[:50]:
        flipped = np.where(np.arange(len(theta)) == entry, -theta, theta)
        if all(np.array_equal(*each.losses(np.array([theta, flipped]))) for each in (probe, surface)):
            theta = flipped
    return theta


def _solution(problem: Problem, surface: Surface, box: Box, point: Point) -> Solution:
    names, held, is_likelihood = entry_names(problem), box.touches(point.theta), problem.loss.family.is_likelihood
    unit, count = unit_of(problem, point.cost), np.count_nonzero(~np.isnan(problem.target))
    is_kinked = surface.has_corner or has_kinks(problem.program.graph)
    is_settled = point.gain <= (1.0 if is_kinked else CONVERGED**2) * unit or _is_at_rounding(point)
    is_minimum = is_kinked or point.curvatures.min(initial=0) > -1e-6
    runaways = [] if is_kinked else _runaways(surface, box, point, unit)
    if surface.has_corner or len(point.basis.kept) + len(point.basis.repeats) + held.sum() > len(names):
        point = examined(surface, point.theta, held, "information" if surface.has_corner else "hessian")
    root, repeats = _root(observed(surface, point, unit))
    rank, repeats = root.shape[1], repeats if runaways or (is_settled and is_minimum) else point.basis.repeats
    if not is_likelihood:
        curvatures, axes = np.linalg.eigh(surface.expansion(point.theta, root, "scatter").curvature)
        root = root @ axes * np.sqrt(np.abs(curvatures) * (count / (count - rank) if count > rank else np.nan))

    tangled = {*repeats, *(other for entry in repeats if entry not in point.basis.repeats for other in repeats[entry])}
    remarks = dict.fromkeys(tangled, "not determined") | dict.fromkeys(runaways, "diverges")
    notes = list(repeat_notes(repeats, names, "lm"))
    if runaways:
        notes.append(f"No best fit exists: {listed([names[entry] for entry in runaways])} could grow without end.")
    elif not (is_settled and is_minimum):
        root = np.full((len(names), rank or 1), np.nan)
        notes.append(
            "The fit did not converge, and so has no standard errors: an argument may be heading for the edge of its"
            " domain, as a scale or a rate of zero is. Try init, bounds or a simpler formula."
        )
    elif not repeats:
        notes += barely_determined(point.theta, root, names)
    metrics = {"loss": point.cost / float(surface.weights.sum()), "dof": float(count - rank)}
    if is_likelihood:
        metrics |= criteria(-point.cost, rank, int(count))
    converged = bool(is_settled and is_minimum and not runaways)
    solution = solution_at(problem, "newton", box, point.theta, root, remarks, notes, metrics, converged)
    return solution if is_likelihood else replace(solution, dof=float(count - rank))


def _is_at_rounding(point: Point) -> bool:
    """As at a perfect fit, where the cost gives no unit."""
    return bool((np.abs(point.step(DAMPING_RANGE[0])) <= 1e-11 * np.abs(point.theta).max()).all() and point.cost >= 0)


def _root(point: Point) -> tuple[Array, dict[int, list[int]]]:
    """A root of the inverse curvature, and the entries that others can stand in for."""
    kept = point.basis.kept
    if point.is_curved.all():
        return point.axes / np.sqrt(point.curvatures), point.basis.repeats
    columns = point.measures[kept] * np.sqrt(np.where(point.is_curved, point.curvatures, 0))
    basis = independent(triangle(columns), 1e-9, kept)
    root = np.zeros((len(point.theta), len(basis.kept)))
    root[basis.kept] = basis.inverse()
    return root, point.basis.repeats | basis.repeats


def _runaways(surface: Surface, box: Box, point: Point, unit: float) -> list[int]:
    """The entries that Newton's last step was still pushing outwards, where the loss only levels off."""
    root = point.axes[:, point.is_curved] / np.sqrt(point.curvatures[point.is_curved] / unit)
    pull = point.slopes[point.is_curved] / np.sqrt(point.curvatures[point.is_curved])
    if not 1e-14 * unit < pull @ pull < CONVERGED**2 * unit:
        return []
    move = -3 * root @ pull / lengths(pull)
    if surface.cost(box.clip(point.theta + move)) > point.cost + NO_RISE * unit:
        return []
    return np.flatnonzero(np.abs(move) > 0.3 * lengths(root)).tolist()
