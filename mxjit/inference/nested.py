"""Tests of a fit against a simpler one that it contains."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from mxjit.fitting import exact
from mxjit.fitting.exact import Problem
from mxjit.fitting.exact.references import determining
from mxjit.fitting.posed import posed_of
from mxjit.ir import ops
from mxjit.ir.errors import Error, OptionError, doubt
from mxjit.ir.graph import walk
from mxjit.ir.types import Array
from mxjit.model.distributions import DISTRIBUTIONS, NORMAL
from mxjit.model.family import loss_for
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import Solution
from mxjit.portable.indices import spread

ROWS_TO_CHECK = 20_000
MOST_ENTRIES_TO_CHECK = 300
# The families that are a case or a limit of another.
CASES = {
    "NegBin": "Poisson",
    "Gamma": "Exponential",
    "Weibull": "Exponential",
    "StudentT": "Normal",
    "Binomial": "Bernoulli",
}


class Test(NamedTuple):
    kind: Literal["F", "χ²"]
    statistic: float
    # How many more numbers the larger model is free to choose.
    dof: int
    p: float

    def __str__(self) -> str:
        return f"{self.kind} = {self.statistic:.3g} on {self.dof} dof, p = {self.p:.2g}"


def against(fit: FittedModel, simpler: FittedModel) -> Test:
    """With a warning where the larger model can be seen not to contain the simpler."""
    if not isinstance(simpler, FittedModel):
        raise OptionError(f"against takes another fit, not {simpler!r:.60}", help="fit the simpler formula first")
    test = nested_test(fit, simpler)
    if (is_within := contains(fit, simpler)) is None:
        doubt(
            "whether the models are nested was not checked, as it is for fits of modest size that hold their rows and"
            " have no by; the test holds only if some parameters make this one the simpler"
        )
    elif not is_within:
        doubt(
            "no parameters were found at which this model gives the simpler one's predictions; unless it does in a"
            " limit, the two are not nested and the test does not hold: compare their AIC"
        )
    if _on_bounds(fit) or _on_bounds(simpler):
        doubt("a fit ends on a bound, which the test takes no account of, so p is only a guide")
    return test


def nested_test(fit: FittedModel, simpler: FittedModel) -> Test:
    """F where both estimate one level of normal noise, and otherwise the likelihood ratio."""
    from scipy.special import chdtrc, fdtrc

    _check_comparable(fit, simpler)
    if (more := _free(fit) - _free(simpler)) <= 0:
        help = "call it on the larger: larger.against(simpler)" if more else "compare their AIC"
        raise OptionError(f"this fit has {'fewer parameters than' if more else 'as many as'} the other", help=help)
    large, small = (each.metrics["log_likelihood"] for each in (fit, simpler))
    if large - small < -1e-6 * (1 + abs(large)):
        help = "they are not nested, or it missed its optimum: start it from the simpler one's parameters with init"
        raise OptionError("the larger model fits worse than the simpler", help=help)
    gain = max(2 * (large - small), 0)
    if not (_has_one_noise(fit) and _has_one_noise(simpler)):
        return Test("χ²", gain, more, float(chdtrc(more, gain)))
    count = fit.metrics["dof"] + sum(each.rank for each in _solutions(fit))
    if (left := count - (_free(fit) - 1)) <= 0:
        raise OptionError("the larger model has a parameter for every row, so none is left to test it")
    statistic = math.expm1(gain / count) * left / more  # the ratio of the sums of squares, less one
    return Test("F", statistic, more, float(fdtrc(more, left, statistic)))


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
        message = "the two fits differ in their targets, their weights or their censoring"
        raise OptionError(message, help="fit both to the same left side, with the same options")
    if fit.is_discrete != simpler.is_discrete:
        raise OptionError("one fit has the probability of a count or a class, and the other a density")
    if not _has_family_of(fit, simpler):
        larger, other = (" and ".join(_families(each)) for each in (fit, simpler))
        raise OptionError(f"{other} is no case of {larger}, so the fits are not nested", help="compare their AIC")
    if fit.is_weighted and fit.loss.family.is_least_squares != simpler.loss.family.is_least_squares:
        help = "state both as distributions, or neither"
        raise OptionError("a weight is a precision under least squares, but counts rows under a likelihood", help=help)


def _families(fit: FittedModel) -> tuple[str, ...]:
    if fit.program.likelihood:
        return fit.program.likelihood.names
    by_loss = (each.name for each in DISTRIBUTIONS.values() if each.loss == fit.loss.kind)
    return (NORMAL.name if fit.loss.family.is_least_squares else next(by_loss, fit.loss.kind),)


def _has_family_of(fit: FittedModel, simpler: FittedModel) -> bool:
    pairs = zip_longest(_families(fit), _families(simpler), fillvalue="")
    return all(other in (larger, CASES.get(larger)) for larger, other in pairs)


def _solutions(fit: FittedModel) -> list[Solution]:
    return [fit.solution] if fit.solution else list(fit.solutions.values())


def _on_bounds(fit: FittedModel) -> int:
    return int(sum(each.metrics.get("on_bounds", 0) for each in _solutions(fit)))


def _free(fit: FittedModel) -> int:
    """The numbers that the fit chose, with its noise level and those that happened to end on a bound."""
    return sum(each.rank for each in _solutions(fit)) + _on_bounds(fit) + fit.estimates_noise


def _has_one_noise(fit: FittedModel) -> bool:
    """Whether it is least squares with an unknown level of noise, perhaps stated as a normal distribution."""
    likelihood = fit.program.likelihood
    if fit.estimates_noise or likelihood is None:
        return fit.estimates_noise
    if likelihood.names != (NORMAL.name,) or likelihood.is_censored or fit.groups or fit.is_weighted:
        return False
    of_mean, of_noise = ({node for node in walk([each]) if node.op is ops.input_} for each in likelihood.parts[0][1])
    return {node.attrs["role"] for node in of_noise} == {"param"} and not of_mean & of_noise


def _shared(fit: FittedModel) -> set[str]:
    return {name for name, value in fit.params.items() if not fit.groups or (value == value[0]).all()}


def contains(fit: FittedModel, simpler: FittedModel) -> bool | None:
    """Whether the model can give the simpler one's fitted values, which it is fitted to. None if that is unknown."""
    if not _has_family_of(fit, simpler):
        return False
    if fit.groups and simpler.groups.keys() in (set(), fit.groups.keys()) and fit.formula == simpler.formula:
        return _shared(fit) <= _shared(simpler)
    own, other, solution = posed_of(fit), posed_of(simpler), fit.solution
    if fit.groups or simpler.groups or not (own and other and solution):
        return None
    large, small = own(), other()
    if len(solution.entries) > MOST_ENTRIES_TO_CHECK or not np.array_equal(large.target, small.target, equal_nan=True):
        return None
    large, small = (each.rows(spread(len(each), ROWS_TO_CHECK)) for each in (large, small))
    if fit.estimates_noise and small.program.likelihood and not _has_one_noise(simpler):
        return False
    # Within one family the spread must agree as well as the mean.
    is_whole = large.program.likelihood is not None and _families(fit) == _families(simpler)
    large, small = (_as_curve(each, is_whole) for each in (large, small))
    start, wanted = _values(large, fit.params), _values(small, simpler.params)
    if is_whole and simpler.loss.family.is_least_squares:
        noise = math.sqrt(simpler.metrics["loss"]) if small.sigma is None else small.sigma.ravel()
        wanted = np.column_stack([wanted, np.broadcast_to(noise, len(wanted))])
    if start.shape != wanted.shape:
        return None
    imitating = replace(large, target=wanted, loss=loss_for(None), weights=None, sigma=None, censored=None)
    with suppress(Error):
        found = exact.refit(imitating, solution if solution.solver == "lstsq" else replace(solution, solver="lm"))
        miss = np.linalg.norm(_values(large, found) - wanted)
        return bool(miss <= 1e-4 * np.linalg.norm(start - wanted) + 1e-10 * np.linalg.norm(wanted))
    return None


def _as_curve(problem: Problem, is_whole: bool) -> Problem:
    """Its result is the mean, or every argument of the distribution."""
    graph = determining(problem.program) if is_whole else problem.program.graph
    return replace(problem, program=replace(problem.program, graph=graph, objective=None, likelihood=None))


def _values(problem: Problem, params: Mapping[str, Array]) -> Array:
    return exact.predict(problem.program, params, problem.inputs).reshape(len(problem), -1)
