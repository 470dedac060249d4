"""How well a solution fits. Likelihoods and criteria follow statsmodels' conventions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.problem import Problem
from mxjit.ir.types import Array
from mxjit.model.solution import criteria


def metrics_of(problem: Problem, misfit: Misfit, predicted: Array, rank: int, dof: int) -> dict[str, float]:
    """The statistics that apply and are finite."""
    family, cost = misfit.family, misfit.cost(predicted)[()]
    rows = len(problem) if family.takes_classes else misfit.count
    found = {"loss": cost / misfit.weights[: rows if family.takes_classes else None].sum(), "dof": dof}
    if not family.predicts_probabilities:
        found |= _residual_metrics(problem, misfit, predicted, dof)
    if family.is_likelihood:
        found |= {"deviance": 2 * cost} | criteria(misfit.log_likelihood(float(cost)), rank, rows)
    elif family.is_least_squares:
        logs = np.log(misfit.root_weights[misfit.weights > 0]).sum()
        found |= criteria(normal_log_likelihood(problem, cost, logs, rows), rank, rows)
    elif family.has_threshold:
        found["huber_delta"] = misfit.loss.delta
    return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def normal_log_likelihood(problem: Problem, cost: Any, log_root_weights: Any, rows: Any) -> Any:
    """Of one fit, or of an array of them. Without `sigma`, the noise has its likeliest level."""
    spread = cost if problem.sigma is not None else rows * (1 + np.log(cost / rows))
    return log_root_weights - (rows * math.log(math.tau) + spread) / 2


def from_squares(problem: Problem, rss: Any, cost: Any, r2: Any, dof: Any, dof_of_means: Any) -> dict[str, Any]:
    """Likewise, what follows from the sums of squares. It is NaN where it does not apply."""
    chi2, dof = cost * np.nan if problem.sigma is None else cost, np.where(dof > 0, dof, np.nan)
    return {
        "rss": rss,
        "r2": r2,
        "chi2": chi2,
        "residual_sd": np.sqrt(rss / dof),
        "adjusted_r2": 1 - (1 - r2) * dof_of_means / dof,
        "reduced_chi2": chi2 / dof,
    }


def _residual_metrics(problem: Problem, misfit: Misfit, predicted: Array, dof: int) -> dict[str, Any]:
    """With several targets, R² is the mean of each one's."""
    target, weights, squares = (
        each.reshape(-1, len(problem))
        for each in (misfit.target, misfit.root_weights**2, (predicted - misfit.target) ** 2)
    )
    deviations = target - ((target * weights).sum(1) / weights.sum(1))[:, None]
    unexplained, scatter = ((each * weights).sum(1) for each in (squares, deviations**2))
    is_measured = weights.any(1)
    r2 = np.mean((1 - unexplained / scatter)[is_measured]) if np.ptp(target, axis=1)[is_measured].all() else np.nan
    rss = (squares.ravel() * misfit.weights).sum()
    return from_squares(problem, rss, unexplained.sum(), r2, dof, misfit.count - len(target))
