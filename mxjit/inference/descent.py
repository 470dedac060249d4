"""Many refits at once, one to a lane, for problems that differ only in their targets and weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mxjit.fitting import exact
from mxjit.fitting.exact import Problem
from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.compiled import descents_of
from mxjit.fitting.exact.constrained import keeps_conditions
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import finite_slopes, model_of
from mxjit.fitting.exact.polish import MAX_EVALUATIONS
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.family import sample_loss
from mxjit.model.solution import Solution, unflattened

MOST_STEPS = 80
# A lane rests once its next step is shorter than this many standard errors.
CONVERGED = 1e-4


def loss_to_descend(problem: Problem, solution: Solution) -> Graph | None:
    """One row's loss, if it is smooth, nothing holds the fit back, and every entry has its standard error."""
    family, likelihood = problem.loss.family, problem.program.likelihood
    is_huber = family.has_threshold and problem.sigma is None
    has_corner = (
        any(each.has_corner for each in likelihood.families) if likelihood else family.is_robust and not is_huber
    )
    if np.isnan(problem.target).any() and not likelihood:  # only a distribution's loss passes over blank cells
        return None
    is_free = not (solution.remarks or "on_bounds" in solution.metrics)
    unconditioned = replace(problem, program=replace(problem.program, constraints=()))
    if has_corner or not (is_free and solution.converged and exact.is_plain(unconditioned, solution)):
        return None
    return sample_loss(problem.program, problem.loss)


def refitted_together(loss: Graph, original: Problem, solution: Solution, problems: Sequence[Problem]) -> Array:
    """Each problem's entries, from the solution on. They are NaN for one that needs a sturdier solver."""
    found = _in_c(original, solution, problems)
    found = _by_bfgs(loss, original, solution, problems) if found is None else found
    for theta in found if original.program.couplings else ():
        if not keeps_conditions(original, unflattened(theta, original.program.shapes("param"))):
            theta[:] = np.nan
    return found


def _in_c(original: Problem, solution: Solution, problems: Sequence[Problem]) -> Array | None:
    """For a least-squares curve that the native kernel can take. The problems' rows lie end to end."""
    if solution.solver != "lm" or not original.loss.family.is_least_squares or original.target.size > len(original):
        return None
    model, box = model_of(original.program.graph, original.evaluator), box_of(original.program, original.bounds)
    count, rows = len(problems), len(original)
    targets = np.concatenate([each.target for each in problems])
    weights = np.concatenate([np.ones(rows) if each.weights is None else each.weights for each in problems])
    joined = replace(original.rows(np.tile(np.arange(rows), count)), target=targets, weights=weights)
    if (native := descents_of(model, model.bind(joined.inputs), Misfit.of(joined), box)) is None:
        return None
    starts, spans = np.tile(solution.values, (count, 1)), rows * (np.arange(count)[:, None] + [0, 1])
    theta, costs = native.descend(
        starts, model.linear, model.nonlinear, MAX_EVALUATIONS, CONVERGED**2 / rows, None, spans
    )
    return np.where((np.isfinite(costs) & ~box.touches(theta).any(1))[:, None], theta, np.nan)


def _by_bfgs(loss: Graph, original: Problem, solution: Solution, problems: Sequence[Problem]) -> Array:
    """Steps are measured along the root of the covariance, in which the Hessian starts out as the identity."""
    model, root, count, rows = model_of(loss, compute), solution.root, len(problems), len(original)
    box, target = box_of(original.program, original.bounds), loss.named_inputs()[reserved.TARGET]
    given = {**original.inputs, **({} if original.censored is None else {reserved.CENSORED: original.censored})}
    data, rank = model.bind(given), root.shape[1]
    aims = np.concatenate([np.atleast_2d(model.bind({reserved.TARGET: each.target})[target]) for each in problems], -2)
    weights = np.array([np.ones(rows) if each.weights is None else each.weights for each in problems])
    if original.loss.family.is_least_squares:
        variance = solution.metrics.get("residual_sd", np.nan) ** 2 if original.sigma is None else original.sigma**2
        weights = weights / (2 * np.ravel(variance))

    def measured(places: Array, lanes: Array) -> tuple[Array, Array]:
        theta = solution.values + places @ root.T
        values = model.at(data | {target: aims[..., lanes, :]}, theta)
        losses, slopes = model.linearise(values, range(model.size), len(lanes), rows)
        costs = np.where((box.clip(theta) == theta).all(1), (losses * weights[lanes]).sum(1), np.inf)
        return costs, (finite_slopes(slopes) @ weights[lanes, :, None])[..., 0] @ root

    active, places, inverses = np.arange(count), np.zeros((count, rank)), np.tile(np.eye(rank), (count, 1, 1))
    if original.loss.family.has_threshold:  # a sandwich does not say in which unit the loss is
        first, moved = (measured(np.eye(1, rank) * step + places, active)[1][:, 0] for step in (0, 1))
        weights = weights / np.abs(np.mean(moved - first))
    costs, gradients = measured(places, active)
    steps, found = -gradients, np.full((count, model.size), np.nan)
    for _ in range(MOST_STEPS):
        trial_costs, trial_gradients = measured(places[active] + steps[active], active)
        is_better = np.isfinite(trial_costs) & (trial_costs <= costs[active] + 1e-13 * np.abs(costs[active]))
        moved = active[is_better]
        steps[active[~is_better]] /= 3
        inverses[moved] = _updated(inverses[moved], steps[moved], trial_gradients[is_better] - gradients[moved])
        places[moved] += steps[moved]
        costs[moved], gradients[moved] = trial_costs[is_better], trial_gradients[is_better]
        steps[moved] = -(inverses[moved] @ gradients[moved, :, None])[..., 0]
        done = moved[np.abs([steps[moved], gradients[moved]]).max((0, 2), initial=0) < CONVERGED]
        found[done] = solution.values + places[done] @ root.T
        if not len(active := np.setdiff1d(active, done)):
            break
    return found


def _updated(inverses: Array, steps: Array, changes: Array) -> Array:
    """The inverse Hessians after these steps changed the gradients so. One that met no curvature stays as it is."""
    curvatures = (steps * changes).sum(1)[:, None, None]
    shares = np.where(curvatures > 1e-30, 1 / curvatures, 0)
    sweeps = np.eye(steps.shape[1]) - shares * steps[:, :, None] * changes[:, None]
    return np.asarray(sweeps @ inverses @ sweeps.mT + shares * steps[:, :, None] * steps[:, None])
