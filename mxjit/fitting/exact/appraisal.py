"""How far a nonlinear fit can be trusted: whether it has converged, its covariance, and what is doubtful."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.special  # noqa: F401  (`interval_reach` needs it, and now is while a first fit's kernel builds)

from mxjit.fitting.exact.choice import KINKS
from mxjit.fitting.exact.ending import SEPARATION, Ending, barely_determined
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.linalg import lengths, triangle
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.polish import Local
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.fitting.exact.profiles import misleading_errors
from mxjit.fitting.exact.surface import Surface
from mxjit.ir import ops
from mxjit.ir.types import Array
from mxjit.model.solution import interval_reach
from mxjit.passes.objective import with_loss

# A fit has converged once a full step would move it by less than this many standard errors.
CONVERGED = 0.01
# Classes are separated if every predicted chance is this close to its row's 0 or 1.
SEPARATED = 1e-4


def has_converged(landscape: Landscape, local: Local) -> bool:
    return bool(lengths(local.pull) <= allowed_pull(landscape, local.predicted, local.misses) + local.rounding)


def allowed_pull(landscape: Landscape, predicted: Array, misses: float) -> float:
    """By how much a step may still shorten the residuals. At a kink the gradient need not vanish."""
    structure = landscape.model.structure
    has_kink = any(node.op in (*KINKS, ops.select) and structure.parameters[node] for node in structure.nodes)
    allowed = 1.0 if has_kink or landscape.misfit.corner(predicted) is not None else CONVERGED
    return allowed * misses / math.sqrt(len(predicted))


def appraised(problem: Problem, landscape: Landscape, local: Local, notes: list[str]) -> Ending:
    model, basis, names = landscape.model, local.basis, entry_names(problem)
    misfit, root = landscape.misfit, np.zeros((len(local.theta), len(basis.kept)))
    root[basis.kept] = basis.inverse()
    inverse_hessian = root @ root.T / 2
    if misfit.family.is_likelihood:
        root /= np.sqrt(2)
    elif not misfit.is_squared:
        root, inverse_hessian = _sandwich(problem, misfit, local, root)

    is_binary = misfit.family.predicts_probabilities and not misfit.family.takes_classes
    if is_binary and (np.abs(local.predicted - misfit.target) < SEPARATED).all():
        remarks = dict.fromkeys(range(len(names)), "diverges")
        return Ending(
            local.theta, local.predicted, misfit, 0 * root, False, remarks=remarks, notes=[*notes, SEPARATION]
        )
    if misfit.family.is_likelihood and _rests_on_edge(misfit, local, root):
        notes.append(
            "The fit rests against rows where it predicts certainty (a rate or chance of zero), so its standard errors"
            " do not hold. Give bounds that keep it away from there."
        )
    converged = has_converged(landscape, local)
    if not converged:
        notes.append(
            "The fit did not converge: the loss still falls, often because a parameter is heading for zero or"
            " infinity. Try init, bounds or a simpler formula."
        )
    jumps = [entry for entry in model.thresholds if basis.repeats.get(entry) == []]
    repeats = {entry: partners for entry, partners in basis.repeats.items() if entry not in jumps}
    if model.nonlinear and not repeats and (dof := misfit.count - len(basis.kept)) > 0:
        is_known = misfit.family.is_likelihood or (misfit.is_squared and problem.sigma is not None)
        noise = local.misses / np.sqrt(dof) if misfit.is_squared and not is_known else 1.0
        notes += (tangles := list(barely_determined(local.theta, root * noise, names)))
        if converged and not tangles:
            reaches = lengths(root) * noise * interval_reach(math.inf if is_known else dof)
            notes += misleading_errors(landscape, local, inverse_hessian, reaches, names)
    remarks = dict.fromkeys(jumps, "threshold")
    return Ending(local.theta, local.predicted, landscape.misfit, root, converged, repeats, remarks, notes)


def _rests_on_edge(misfit: Misfit, local: Local, root: Array) -> bool:
    """Whether rows with next to no variance settle a direction of the parameters by themselves."""
    variance = misfit.variance(local.predicted)
    edge = variance < 1e-9 * variance.mean()
    leverage = ((root.T @ local.slopes[:, edge]) ** 2).sum(0) * (misfit.weights / variance)[edge]
    return bool(leverage.sum() > 0.5)


def _sandwich(problem: Problem, misfit: Misfit, local: Local, root: Array) -> tuple[Array, Array]:
    """A root of the covariance under any loss, from the scatter of its slopes; and the inverse of its Hessian."""
    predicted, rank = local.predicted, root.shape[1]
    gaps, slopes = np.abs(predicted - misfit.target), misfit.slopes(predicted)
    if (sides := misfit.corner(predicted)) is None:
        window = 1e-4 * gaps + 1e-12 * np.abs(predicted) + 1e-150
    else:  # the curvature is all in the corner, and is seen by how many rows lie near it
        window = misfit.sigma * np.quantile(gaps / misfit.sigma, min(0.9, 1.3 * len(gaps) ** -0.2 + rank / len(gaps)))
        window = np.maximum(window, 1e-14 * misfit.sigma * np.abs(predicted / misfit.sigma).max() + 1e-150)
        # The curve passes through some rows. Rounding would pick their side, so they get the slopes' usual size.
        slopes = np.where(gaps < 1e-4 * window, np.sqrt(np.abs(sides.prod(0))), slopes)
    curvatures = (misfit.slopes(predicted + window) - misfit.slopes(predicted - window)) / (2 * window)
    columns = root.T @ local.slopes
    bread = (columns * (curvatures * misfit.weights)) @ columns.T
    if misfit.family.is_written and sides is None:  # the formula's own curvature counts too
        whole = replace(problem.program, objective=with_loss(problem.program.graph, misfit.loss))
        hessian = Surface.of(replace(problem, program=whole)).expansion(local.theta, root).curvature
        bread = hessian * (len(gaps) / len(problem))
    scores = columns * (slopes * misfit.weights)
    if not rank or len(gaps) <= rank or not np.isfinite(bread).all() or np.linalg.matrix_rank(bread) < rank:
        return root * np.nan, root @ root.T * np.nan
    meat = triangle(scores).T * np.sqrt(len(gaps) / (len(gaps) - rank))
    return root @ np.linalg.solve(bread, meat), root @ np.linalg.solve(bread, root.T)
