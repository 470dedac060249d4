"""Profile intervals: hold an entry, refit the others, and find where the fit has become significantly worse."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mxjit.fitting import exact
from mxjit.fitting.exact import Problem
from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.surface import Surface
from mxjit.fitting.posed import posed_for
from mxjit.ir.errors import OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import flattened, unflattened

MOST_ENTRIES = 300
MOST_TRIALS = 60
# An interval is open on a side where the fit is still good at this many of Wald's half-widths.
FARTHEST = 1e6
# An end is found once its statistic is within this share of the critical one.
TOLERANCE = 1e-5


def profile_ends(fit: FittedModel, level: float) -> Array:
    """The lower ends and the upper. Least squares goes by the F test, as R's confint does, and a likelihood by χ²."""
    solution, problem = fit.uncertainty("intervals"), posed_for(fit, "profile")()
    if "log_likelihood" not in solution.metrics and not (problem.loss.family.is_least_squares and solution.dof > 0):
        raise OptionError(f"{problem.loss.family.description} is no likelihood to profile", help="use the bootstrap")
    if fit.estimates_noise and math.prod(fit.step_shape) > 1:
        raise OptionError("least squares on several targets has no one likelihood to profile", help="use the bootstrap")
    if problem.loss.family.takes_classes:
        raise OptionError("a softmax regression has no profile intervals", help="use the bootstrap")
    if len(solution.entries) > MOST_ENTRIES:
        raise OptionError(
            f"profiles are for up to {MOST_ENTRIES} parameters, and this fit has {len(solution.entries):,}"
        )
    best, errors, reach = solution.values, flattened(solution.stderr), solution.reach(level)
    least, shapes = _cost(problem, solution.params), problem.program.shapes("param")
    # What the cost rises by at one standard error.
    unit = least / solution.dof if fit.estimates_noise else 1.0 if problem.loss.family.is_least_squares else 0.5
    box, covariance = box_of(problem.program, problem.bounds), np.nan_to_num(solution.covariance)
    ends, better = solution.wald_ends(level), set()

    def off_bound(entry: int) -> Array:
        """With no error to go by, a step inwards that is too far unless the other entries follow."""
        inwards = np.where(np.arange(len(best)) == entry, 1.0 if best[entry] <= box.low[entry] else -1.0, 0)
        steps = (inwards * size for size in np.geomspace(1e-12, 1e12, 41) * (abs(best[entry]) or 1))
        too_far = (step for step in steps if _cost(problem, unflattened(best + step, shapes)) > least + unit * reach**2)
        return next(too_far, inwards)

    def end_of(entry: int, step: Array) -> float:
        # The entries at each distance that was within the interval. A refit starts on the line through the last two.
        path = [(-1.0, best - step), (0.0, best)]

        def statistic(distance: float) -> float:
            (before, earlier), (last, latest) = path[-2:]
            value = float(np.clip(best[entry] + distance * step[entry], box.low[entry], box.high[entry]))
            starts = box.clip(np.array([latest + (latest - earlier) * (distance - last) / (last - before), latest]))
            starts[:, entry] = value
            start = min((unflattened(each, shapes) for each in starts), key=lambda each: _cost(problem, each))
            if math.isinf(_cost(problem, start)):  # the value is outside the formula's domain
                return math.inf
            found = exact.refit(problem, replace(solution, params=start), held={entry: value})
            rise = (_cost(problem, found) - least) / unit
            better.update([solution.entries[entry]] if rise < -0.01 else [])
            if rise < reach**2 and distance > last:
                path.append((distance, flattened(found)))
            return math.sqrt(max(rise, 0)) / reach

        bound = (box.high if step[entry] > 0 else box.low)[entry]
        distance = _crossing(statistic, room := (bound - best[entry]) / step[entry])
        return float(bound if distance == room else best[entry] + step[entry] * distance)

    with np.errstate(all="ignore"):
        # A perfect fit has only rounding for errors.
        for entry in np.flatnonzero(errors > 1e-12 * np.abs(best)).tolist() if unit > 0 else ():
            step = reach * covariance[entry] / errors[entry]
            ends[:, entry] = end_of(entry, -step), end_of(entry, step)
        for entry in np.flatnonzero(solution.are_on_bounds & box.touches(best)).tolist() if unit > 0 else ():
            ends[:, entry] = np.sort([best[entry], end_of(entry, off_bound(entry))])
    if better:
        doubt(f"The profile of {min(better)} met a better fit than this one, so its interval does not hold.")
    return ends


def _cost(problem: Problem, params: Mapping[str, Array]) -> float:
    """The sum of squares, or the negative log-likelihood but for a constant. It is infinite outside the domain."""
    with np.errstate(all="ignore"):
        if problem.program.objective:
            return Surface.of(problem).cost(flattened(params))
        predicted = exact.predict(problem.program, params, problem.inputs)
        return float(Misfit.of(problem).cost(predicted.reshape(len(problem), -1).T.ravel()))


def _crossing(statistic: Callable[[float], float], room: float) -> float:
    """The distance at which a statistic that starts at 0 passes 1; or the `room` that there is, if it never does."""
    inner, outer, distance = (0.0, 0.0), (math.inf, math.inf), min(1.0, room)
    for trial in range(MOST_TRIALS):
        found = statistic(distance)
        if abs(found - 1) < TOLERANCE:
            return distance
        inner, outer = ((distance, found), outer) if found < 1 else (inner, (distance, found))
        outer = outer if outer[0] > inner[0] else (math.inf, math.inf)
        if inner[0] >= min(room, FARTHEST):
            return room
        if math.isinf(outer[0]):
            distance = min(room, distance * min(1.02 * 1.1**trial / max(found, 1e-9), 3))
        elif outer[0] - inner[0] < TOLERANCE * outer[0]:
            break
        elif found < 1 and math.isinf(outer[1]):
            distance = outer[0]  # only its start may have been outside the domain, and there is now a nearer one
        else:
            # Secants are quick on a profile that is nearly straight, and halving is sure.
            share = (1 - inner[1]) / (outer[1] - inner[1]) if outer[1] < math.inf and trial % 4 != 3 else 0.5
            distance = inner[0] + share * (outer[0] - inner[0])
    return inner[0]
