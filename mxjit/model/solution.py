"""What a solver gives back: plain data that can be stored."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array

Solver: TypeAlias = Literal["lstsq", "lbfgs", "lm", "newton", "adam"]
# The note on a solution that Ctrl-C cut short.
STOPPED = "The search was stopped; this is the best fit so far, and it has no standard errors."
USUAL_LEVEL = 0.95


@dataclass(frozen=True)
class Solution:
    """Fitted parameters with their uncertainty.

    An *entry* is one number of a parameter. Entries are counted through `params` in order, each array flattened.
    """

    solver: Solver
    # The kind of loss that was minimised.
    loss: str
    params: Mapping[str, Array]
    # NaN where there is none: an entry that is on a bound or that the data cannot determine.
    stderr: Mapping[str, Array]
    # What each entry is called: `k`, `W[age]`, `W[setosa, age]`.
    entries: Sequence[str]
    # The entries' covariance is `root @ root.T`. Bands computed from the root keep their digits when that would not.
    # That of a large table is one of SciPy's sparse arrays.
    root: Array
    # Degrees of freedom of Student's t for intervals; infinite where the noise level is known.
    dof: float
    # The standard deviation of a new observation of the rows' mean weight, or NaN where the loss implies none.
    noise: float
    # Those that apply of: loss (the mean), rss, r2, adjusted_r2, residual_sd, chi2, reduced_chi2, deviance,
    # huber_delta, log_likelihood, aic, bic, dof; after a search, starts and starts_agreed; and on_bounds, which
    # counts the bounds and inequalities that hold the fit back.
    metrics: Mapping[str, float]
    converged: bool
    # Whole sentences on whatever makes the result doubtful. The solvers do not warn: the caller does, with these.
    notes: Sequence[str] = ()
    # For each entry without a standard error, why: `on a bound`, `not determined`, `reference`, `diverges`…
    remarks: Mapping[str, str] = field(default_factory=dict)
    # How the intervals that tables show were found. Unless they are Wald's, their lower ends and their upper.
    method: str = "wald"
    ends: Array | None = None

    @property
    def values(self) -> Array:
        """Every entry's value."""
        return flattened(self.params)

    @property
    def covariance(self) -> Array:
        known = np.where(np.isnan(flattened(self.stderr)), np.nan, 1.0)
        return np.asarray(_dense(self.root @ self.root.T) * np.outer(known, known))

    @property
    def correlations(self) -> Array:
        with np.errstate(all="ignore"):
            units = _dense(self.root) / flattened(self.stderr)[:, None]
        return np.asarray(np.clip(units @ units.T, -1, 1))

    @property
    def usual_ends(self) -> Array:
        return self.wald_ends(USUAL_LEVEL) if self.ends is None else self.ends

    @property
    def are_on_bounds(self) -> Array:
        return np.array([self.remarks.get(entry) == "on a bound" for entry in self.entries], bool)

    @property
    def rank(self) -> int:
        """How many directions of the entries the data determine."""
        return int(self.root.shape[1])

    @property
    def p_values(self) -> Array:
        """For each entry, two-sided, against a true value of 0."""
        from scipy.special import ndtr, stdtr

        with np.errstate(all="ignore"):
            scores = -np.abs(self.values / flattened(self.stderr))
        return np.asarray(2 * (ndtr(scores) if math.isinf(self.dof) else stdtr(self.dof, scores)))

    def reach(self, level: float = 0.95) -> float:
        """How many standard errors a confidence interval extends to either side."""
        return interval_reach(self.dof, level)

    def around(self, values: Array | float, errors: Array | float, level: float) -> Array:
        """Wald's lower ends and the upper, for estimates with these standard errors."""
        return np.asarray(values + np.multiply.outer([-1, 1], self.reach(level) * errors))

    def wald_ends(self, level: float) -> Array:
        return self.around(self.values, flattened(self.stderr), level)

    def intervals(self, level: float = 0.95) -> dict[str, Array]:
        """Each parameter's part of those."""
        return {name: self.around(value, self.stderr[name], level) for name, value in self.params.items()}


def criteria(log_likelihood: Any, rank: int, count: Any) -> dict[str, Any]:
    """Of a fit to `count` observations, or of an array of fits. The noise level of least squares is not in the rank."""
    penalties = {"aic": 2 * rank, "bic": np.log(count) * rank if np.ndim(count) else math.log(count) * rank}
    return {"log_likelihood": log_likelihood} | {name: each - 2 * log_likelihood for name, each in penalties.items()}


def _dense(matrix: Array) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def interval_reach(dof: float, level: float = 0.95) -> float:
    """Student's t for a two-sided interval."""
    from scipy.special import ndtri, stdtrit

    if not 0 < level < 1:
        raise OptionError(f"a confidence level lies between 0 and 1, as 0.95 does; {level!r} does not")
    tail = (1 + level) / 2
    return float(ndtri(tail) if math.isinf(dof) else stdtrit(dof, tail))


def flattened(arrays: Mapping[str, Array]) -> Array:
    """The entries of all the arrays, in order."""
    return np.concatenate([np.zeros(0), *(np.ravel(array) for array in arrays.values())])


def unflattened(entries: Array, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """The arrays of these shapes that hold the entries, in float64."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int)
    parts = zip(shapes.items(), np.split(np.asarray(entries, np.float64), ends), strict=False)
    return {name: part.reshape(shape) for (name, shape), part in parts}
