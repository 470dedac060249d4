"""The bootstrap: refit to data that might as well have been seen, and look at the spread of the results."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mxjit.fitting import exact
from mxjit.fitting.exact import Problem
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.posed import posed_for
from mxjit.fitting.progress import Observer, Progress, observing
from mxjit.inference.descent import loss_to_descend, refitted_together
from mxjit.ir.errors import Error, TrainingError, doubt
from mxjit.ir.types import Array
from mxjit.model.family import STATED
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import Solution, flattened

REFITS = 1000
# Refits descend together, as many at a time as have this many numbers in their Jacobians.
CELLS = 1 << 16


def refits(fit: FittedModel, progress: bool = True) -> Array:
    """A row of entries for each refit that succeeded. They follow the fit's seed, and are kept while it lives."""
    solution, posed = fit.uncertainty("intervals"), posed_for(fit, "bootstrap")
    if posed.refits is None:
        # Huber's threshold stays as it was settled, as it does for the standard errors.
        problem, rng = replace(posed(), loss=fit.loss), np.random.default_rng([fit.record.seed, 1])
        with np.errstate(all="ignore"), observing(progress, "refit") as observer:
            found = _refitted(problem, solution, rng, observer)
        posed.refits = found[np.isfinite(found).all(1)]
        if (failed := REFITS - len(posed.refits)) > 0.01 * REFITS:
            doubt(f"{failed:,} of the {REFITS:,} refits failed, so the intervals may be too narrow.")
    if len(posed.refits) < REFITS / 2:
        raise TrainingError("most of the bootstrap's refits failed", help="use method='profile'")
    return posed.refits


def percentile_ends(draws: Array, values: Array, solution: Solution, level: float) -> Array:
    """Efron's bias-corrected percentiles of each column.

    Plain ones take the noise level as known. Where it is not, these move out as far as Student's t does.
    """
    from scipy.special import ndtr, ndtri

    # Draws that equal the estimate, as many do on a bound, show no bias.
    below = (np.clip(len(draws) / 2, (draws < values).sum(0), (draws <= values).sum(0)) + 0.5) / (len(draws) + 1)
    shares = ndtr(2 * ndtri(below)[:, None] + solution.reach(level) * np.array([-1, 1]))
    return np.column_stack([np.quantile(*pair, method="weibull") for pair in zip(draws.T, shares, strict=True)])


def _refitted(problem: Problem, solution: Solution, rng: np.random.Generator, observer: Observer | None) -> Array:
    theta, draw = np.full((REFITS, len(solution.entries)), np.nan), _sampler(problem, solution, rng)
    together = max(1, CELLS // (problem.target.size * len(solution.entries)))
    loss = loss_to_descend(problem, solution) if together > 1 else None
    for start in range(0, REFITS, together):
        problems = [_with_blanks_of(problem, draw()) for _ in theta[start : start + together]]
        if loss:
            theta[start : start + together] = refitted_together(loss, problem, solution, problems)
        for place, each in enumerate(problems, start):
            if np.isnan(theta[place]).any():
                with suppress(Error):
                    theta[place] = flattened(exact.refit(each, solution))
            if observer:
                observer(Progress(place + 1, REFITS, {}))
    return theta


def _with_blanks_of(problem: Problem, drawn: Problem) -> Problem:
    is_blank = np.isnan(problem.target)
    return replace(drawn, target=np.where(is_blank, np.nan, drawn.target)) if is_blank.any() else drawn


def _sampler(problem: Problem, solution: Solution, rng: np.random.Generator) -> Callable[[], Problem]:
    """New targets from the fitted distribution, or under least squares from the residuals; failing that, new rows."""
    rows, family, likelihood, shape = (
        len(problem),
        problem.loss.family,
        problem.program.likelihood,
        problem.target.shape,
    )
    weights = np.ones(rows) if problem.weights is None else problem.weights
    if "dispersion" in solution.metrics:  # a quasi family has no distribution to draw from
        return lambda: replace(problem, weights=weights * rng.multinomial(rows, np.full(rows, 1 / rows)))
    if likelihood is not None and problem.censored is None and problem.weights is None:
        laws = likelihood.at({**problem.inputs, **solution.params}, problem.inputs, np.arange(rows))
        return lambda: replace(
            problem, target=np.column_stack([law.rvs(None, rng) for law in laws]).reshape(shape) + 0.0
        )
    if family.is_robust:
        return lambda: replace(problem, weights=weights * np.bincount(rng.integers(rows, size=rows), minlength=rows))
    # Under a likelihood, a weight counts as that many rows.
    if family is STATED or family.takes_classes:
        total, shares = max(rows, round(weights.sum())), weights / weights.sum()
        return lambda: replace(problem, weights=rng.multinomial(total, shares) * (weights.sum() / total))
    fitted = exact.predict(problem.program, solution.params, problem.inputs).reshape(shape)
    counts = weights.reshape(rows, *[1] * (len(shape) - 1))
    if family.predicts_counts:
        return lambda: replace(problem, target=rng.poisson(fitted * counts) / counts)
    if family.predicts_probabilities:
        trials = np.maximum(np.round(counts), 1).astype(int)
        return lambda: replace(problem, target=rng.binomial(trials, np.clip(fitted, 0, 1)) / trials)
    roots = Misfit.of(replace(problem, target=fitted)).root_weights.reshape(-1, rows).T.reshape(shape)
    if math.isinf(solution.dof):
        return lambda: replace(problem, target=fitted + rng.normal(size=shape) / roots)
    # The fit has taken up some of the noise, so the residuals are smaller than it.
    residuals = (problem.target - fitted) * roots
    if np.isnan(residuals).any():  # each target then draws from its own
        columns = [own[~np.isnan(own)] if np.isfinite(own).any() else np.zeros(1) for own in residuals.T]
        spare = np.sqrt(1 + solution.root.shape[1] / max(solution.metrics["dof"], 1))
        return lambda: replace(
            problem,
            target=fitted + np.column_stack([rng.choice(own - own.mean(), rows) for own in columns]) * spare / roots,
        )
    residuals = (residuals - residuals.mean(0)) * np.sqrt(rows / max(solution.dof, 1))
    return lambda: replace(problem, target=fitted + residuals[rng.integers(rows, size=rows)] / roots)
