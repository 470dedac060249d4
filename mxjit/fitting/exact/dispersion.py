"""The standard errors of a quasi family, which are its namesake's scaled by Pearson's dispersion."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.problem import Problem
from mxjit.model.solution import Solution

_OF_LIKELIHOOD = ("log_likelihood", "aic", "bic")


def with_dispersion(problem: Problem, solution: Solution) -> Solution:
    """The solution of any other family stays as it is."""
    likelihood = problem.program.likelihood
    if likelihood is None or "dof" not in solution.metrics:
        return solution
    family, nodes = likelihood.parts[0]
    if family.quasi_variance is None:
        return solution
    values, rows, dof = {**problem.inputs, **solution.params}, np.arange(len(problem)), solution.metrics["dof"]
    mean, *arguments = (
        likelihood.evaluated(node, values, problem.inputs, rows).reshape(len(rows), -1)
        for node in (family.mean(*nodes), *nodes)
    )
    squares, variance = (problem.target.reshape(mean.shape) - mean) ** 2, family.quasi_variance(*arguments)
    pearson = np.divide(squares, variance, out=np.zeros(mean.shape), where=variance > 0).sum(1)
    total = pearson.sum() if problem.weights is None else pearson @ problem.weights
    dispersion = float(total / dof) if dof > 0 else math.nan
    metrics = {name: value for name, value in solution.metrics.items() if name not in _OF_LIKELIHOOD}
    return replace(
        solution,
        root=solution.root * math.sqrt(dispersion),
        stderr={name: np.asarray(errors * math.sqrt(dispersion)) for name, errors in solution.stderr.items()},
        dof=dof,
        metrics=metrics | ({"dispersion": dispersion} if dof > 0 else {}),
    )
