"""Tests of a fit against a simpler one that it contains."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mxjit.fitting import exact
from mxjit.ir.errors import Error, OptionError, doubt
from mxjit.model.family import loss_for
from mxjit.model.fitted import FittedModel
from mxjit.portable.indices import spread

ROWS_TO_CHECK = 20_000
MOST_ENTRIES_TO_CHECK = 300


class Test(NamedTuple):
    kind: Literal["F", "χ²"]
    statistic: float
    # How many more numbers the larger model determines.
    dof: int
    p: float

    def __str__(self) -> str:
        return f"{self.kind} = {self.statistic:.3g} on {self.dof} dof, p = {self.p:.2g}"


def against(fit: FittedModel, simpler: FittedModel) -> Test:
    """With a warning where the larger model can be seen not to contain the simpler."""
    if not isinstance(simpler, FittedModel):
        raise OptionError(f"against takes another fit, not {simpler!r:.60}", help="fit the simpler formula first")
    test = nested_test(fit, simpler)
    if contains(fit, simpler) is False:
        doubt(
            "no parameters were found at which this model gives the simpler one's predictions; unless it does in a"
            " limit, the two are not nested and the test does not hold: compare their AIC"
        )
    return test


def nested_test(fit: FittedModel, simpler: FittedModel) -> Test:
    """F where both estimate one level of noise by least squares, and otherwise the likelihood ratio."""
    from scipy.special import chdtrc, fdtrc

    _check_comparable(fit, simpler)
    large, small = fit.metrics, simpler.metrics
    if (more := _determined(fit) - _determined(simpler)) <= 0:
        help = "call it on the larger: larger.against(simpler)" if more else "compare their AIC"
        raise OptionError(f"this fit has {'fewer parameters than' if more else 'as many as'} the other", help=help)
    gain = 2 * (large["log_likelihood"] - small["log_likelihood"])
    if gain < -1e-6 * (1 + abs(large["log_likelihood"])):
        help = "they are not nested, or it missed its optimum: start it from the simpler one's parameters with init"
        raise OptionError("the larger model fits worse than the simpler", help=help)
    if fit.estimates_noise and simpler.estimates_noise:
        statistic = max(small["rss"] - large["rss"], 0) / more / (large["rss"] / large["dof"])
        return Test("F", statistic, more, float(fdtrc(more, large["dof"], statistic)))
    return Test("χ²", max(gain, 0), more, float(chdtrc(more, max(gain, 0))))


def _check_comparable(fit: FittedModel, simpler: FittedModel) -> None:
    for each in (fit, simpler):
        if "log_likelihood" not in each.metrics or each.metrics.get("dof", 0) <= 0:
            help = "least squares and the likelihoods have one under an exact solver; mxjit.compare ranks any fits"
            raise OptionError(f"the fit of {each.formula!r:.60} has no likelihood to test", help=help)
        if each.estimates_noise and len(each.preparation.target.columns) > 1:
            raise OptionError("least squares on several targets has no one level of noise", help="test each by itself")
        if not each.record.checksum:
            raise OptionError("a model file of format 1 does not say which rows it was fitted to", help="fit again")
    if (counts := [each.scores["training"].rows for each in (fit, simpler)])[0] != counts[1]:
        help = "leave out of both the rows that only one can use, as mxjit.compare does"
        raise OptionError(f"one fit has {counts[0]:,} rows and the other {counts[1]:,}", help=help)
    if not np.allclose(fit.record.checksum, simpler.record.checksum, rtol=1e-9, atol=0):
        raise OptionError("the two fits differ in their targets or weights", help="fit both to the same left side")
    if fit.is_discrete != simpler.is_discrete:
        raise OptionError("one fit has the probability of a count or a class, and the other a density")


def _determined(fit: FittedModel) -> int:
    """AIC counts them, but for the noise level of least squares."""
    return round(fit.metrics["aic"] / 2 + fit.metrics["log_likelihood"]) + fit.estimates_noise


def contains(fit: FittedModel, simpler: FittedModel) -> bool | None:
    """Whether the model can give the simpler one's fitted values, which it is fitted to. None if that is unknown."""
    if fit.groups and simpler.groups.keys() in (set(), fit.groups.keys()) and fit.formula == simpler.formula:
        return True
    if fit.groups or simpler.groups or not (fit.posed and simpler.posed and fit.solution):
        return None
    large, small, solution = fit.posed(), simpler.posed(), fit.solution
    if len(solution.entries) > MOST_ENTRIES_TO_CHECK or not np.array_equal(large.target, small.target):
        return None
    large, small = (each.rows(spread(len(each), ROWS_TO_CHECK)) for each in (large, small))
    own, wanted = (
        exact.predict(problem.program, each.params, problem.inputs).reshape(len(problem), -1)
        for problem, each in ((large, fit), (small, simpler))
    )
    if own.shape != wanted.shape:
        return None
    mean = replace(large.program, objective=None, likelihood=None)
    imitating = replace(
        large, program=mean, target=wanted, loss=loss_for(None), weights=None, sigma=None, censored=None
    )
    with suppress(Error):
        found = exact.refit(imitating, solution if solution.solver == "lstsq" else replace(solution, solver="lm"))
        miss = math.dist(exact.predict(large.program, found, large.inputs).ravel(), wanted.ravel())
        return bool(miss <= 1e-4 * np.linalg.norm(own - wanted) + 1e-10 * np.linalg.norm(wanted))
    return None
