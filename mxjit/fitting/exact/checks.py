"""Check a problem's rows and starting values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.model import Model, failure_of
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.types import Array
from mxjit.model.initial import initial_values
from mxjit.model.solution import flattened


def start_of(problem: Problem, box: Box) -> Array:
    """Each entry's given starting value, or NaN."""
    values = initial_values(problem.program, problem.seed, problem.init)
    given = problem.init if isinstance(problem.init, Mapping) else {}
    start = flattened({name: value if name in given else value * np.nan for name, value in values.items()})
    start[box.held] = np.nan
    for index in np.flatnonzero((start < box.low) | (start > box.high)):
        raise OptionError(
            f"the starting value of {entry_names(problem)[index]}, {start[index]:g}, is outside its bounds"
            f" ({box.low[index]:g}, {box.high[index]:g})"
        )
    return start


def check_solvable(problem: Problem, model: Model, start: Array) -> None:
    """Raise where the user's own values make a differential equation blow up or stall."""
    for node in model.solves if problem.init else ():
        if error := failure_of(node, model.at(model.bind(problem.inputs), start)):
            error.help = "that is at the values in init; correct them, or leave init out"
            raise error


def usable_rows(problem: Problem) -> Problem:
    """The problem without its rows of weight zero, once its numbers are known to make sense."""
    family, target = problem.loss.family, problem.target
    sizes = np.fmax.reduce(np.abs(target), axis=1) if target.shape[1:] and target.size else target  # past blanks
    for name, values in {**problem.inputs, "the target": sizes}.items():
        if not np.isfinite(values).all():
            raise DataError(f"{name} has values that are missing or infinite", help="leave those rows out")
    if problem.sigma is not None:
        family.check_takes_sigma()
        if not (np.isfinite(problem.sigma) & (problem.sigma > 0)).all():
            raise DataError("sigma must be positive and finite on every row")
    family.check_target(target)
    if problem.weights is not None:
        if not (np.isfinite(problem.weights) & (problem.weights >= 0)).all():
            raise DataError("weights must be finite and not negative")
        if not problem.weights.all():
            problem = problem.rows(problem.weights > 0)
    if not len(problem):
        raise DataError("there are no rows to fit")
    return problem
