"""Confidence intervals by each method."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.options import OPTIONS
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import USUAL_LEVEL


def checked_method(method: str) -> str:
    OPTIONS["intervals"].kind.check("method", method)
    return method


def interval_ends(fit: FittedModel, level: float, method: str, progress: bool = True) -> Array:
    """The lower ends of the entries' intervals, and the upper.

    They are NaN where an entry has no standard error, unless it is only on a bound and the method refits.
    """
    solution = fit.uncertainty("intervals")
    walds = solution.wald_ends(level)
    if checked_method(method) == "wald":
        return walds
    if (method, level) == (solution.method, USUAL_LEVEL):
        return solution.usual_ends
    if method == "profile":
        from mxjit.inference.profile import profile_ends

        return profile_ends(fit, level)
    from mxjit.inference.bootstrap import percentile_ends, refits

    draws = refits(fit, progress)
    is_known = ~np.isnan(walds) | (solution.are_on_bounds & (np.ptp(draws, axis=0) > 0))
    return np.where(is_known, percentile_ends(draws, solution.values, solution, level), np.nan)
