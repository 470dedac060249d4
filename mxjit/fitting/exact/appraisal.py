"""How far a nonlinear fit can be trusted: whether it has converged, its covariance, and what is doubtful."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.ending import SEPARATION, Ending, barely_determined
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.linalg import lengths, triangle
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.polish import Local
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir import ops
from mxjit.ir.types import Array

# A fit has converged once a full step would move it by less than this many standard errors.
CONVERGED = 0.01
# Classes are separated if every predicted chance is this close to its row's 0 or 1.
SEPARATED = 1e-4

_KINKS = (ops.abs_, ops.relu, ops.maximum, ops.minimum, ops.select, ops.sign, ops.floor, ops.ceil, ops.round_)


def has_converged(landscape: Landscape, local: Local) -> bool:
    structure, observations = landscape.model.structure, len(local.predicted)
    if any(node.op in _KINKS and structure.parameters[node] for node in structure.nodes):
        allowed = 1.0  # at a kink the gradient need not vanish
    else:
        allowed = CONVERGED if landscape.misfit.corner(local.predicted) is None else 1.0
    return bool(lengths(local.pull) <= allowed * local.misses / np.sqrt(observations) + local.rounding)


def appraised(problem: Problem, landscape: Landscape, local: Local, notes: list[str]) -> Ending:
    model, basis, names = landscape.model, local.basis, entry_names(problem)
    root = np.zeros((len(local.theta), len(basis.kept)))
    root[basis.kept] = basis.inverse()
    if landscape.misfit.family.is_likelihood:
        root /= np.sqrt(2)
    elif not landscape.misfit.is_squared:
        root = _sandwich(landscape.misfit, local, root)

    misfit = landscape.misfit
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
    if model.nonlinear and not repeats:
        noise = local.misses / np.sqrt(len(local.predicted)) if landscape.misfit.is_squared else 1.0
        notes += barely_determined(local.theta, root * noise, names)
    remarks = dict.fromkeys(jumps, "threshold")
    return Ending(local.theta, local.predicted, landscape.misfit, root, converged, repeats, remarks, notes)


def _rests_on_edge(misfit: Misfit, local: Local, root: Array) -> bool:
    """Whether rows with next to no variance settle a direction of the parameters by themselves."""
    variance = misfit.variance(local.predicted)
    edge = variance < 1e-9 * variance.mean()
    leverage = ((root.T @ local.slopes[:, edge]) ** 2).sum(0) * (misfit.weights / variance)[edge]
    return bool(leverage.sum() > 0.5)


def _sandwich(misfit: Misfit, local: Local, root: Array) -> Array:
    """A root of the covariance of an estimate that minimises any loss, from the scatter of the loss's slopes."""
    predicted, rank = local.predicted, root.shape[1]
    gaps = np.abs(predicted - misfit.target)
    if misfit.corner(predicted) is None:
        window = 1e-4 * gaps + 1e-12 * np.abs(predicted) + 1e-150
    else:  # the curvature is all in the corner, and is seen by how many rows lie near it
        window = misfit.sigma * np.quantile(gaps / misfit.sigma, min(0.9, 1.3 * len(gaps) ** -0.2 + rank / len(gaps)))
        window = np.maximum(window, 1e-14 * np.abs(predicted) + 1e-150)
    curvatures = (misfit.slopes(predicted + window) - misfit.slopes(predicted - window)) / (2 * window)
    columns = root.T @ local.slopes
    bread = (columns * (curvatures * misfit.weights)) @ columns.T
    scores = columns * (misfit.slopes(predicted) * misfit.weights)
    if not rank or len(gaps) <= rank or not np.isfinite(bread).all() or np.linalg.matrix_rank(bread) < rank:
        return root * np.nan
    meat = triangle(scores).T * np.sqrt(len(gaps) / (len(gaps) - rank))
    return np.asarray(root @ np.linalg.solve(bread, meat))
