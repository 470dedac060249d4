"""Check the options of a problem, and lay them out entry by entry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.misfit import LIKELIHOODS
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.solution import flattened
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.initial import initial_values

LARGEST_TARGET = 1e130


def start_of(problem: Problem, box: Box) -> Array:
    """Each entry's given starting value, or NaN."""
    values = initial_values(problem.program, problem.seed, problem.init)
    given = problem.init if isinstance(problem.init, Mapping) else {}
    start = flattened({name: value if name in given else value * np.nan for name, value in values.items()})
    for index in np.flatnonzero((start < box.low) | (start > box.high)):
        raise OptionError(
            f"the starting value of {entry_names(problem)[index]}, {start[index]:g}, is outside its bounds"
            f" ({box.low[index]:g}, {box.high[index]:g})"
        )
    return start


def usable_rows(problem: Problem) -> Problem:
    """The problem without its rows of weight zero, once its numbers are known to make sense."""
    kind, target = problem.loss.kind, problem.target
    for name, values in {**problem.inputs, "the target": target}.items():
        if not np.isfinite(values).all():
            raise DataError(f"{name} has values that are missing or infinite", help="leave those rows out")
    size = np.abs(target).max(initial=0)
    if size and not 1 / LARGEST_TARGET < size < LARGEST_TARGET:
        raise DataError(f"float64 cannot hold the squares of a target of size {size:.0e}", help="change its units")
    if problem.sigma is not None:
        check_takes_sigma(problem.loss)
        if not (np.isfinite(problem.sigma) & (problem.sigma > 0)).all():
            raise DataError("sigma must be positive and finite on every row")
    if kind == "poisson" and (target < 0).any():
        raise DataError(f"the poisson loss needs counts, but the target goes down to {target.min():g}")
    if problem.weights is not None:
        if not (np.isfinite(problem.weights) & (problem.weights >= 0)).all():
            raise DataError("weights must be finite and not negative")
        if not problem.weights.all():
            problem = problem.rows(problem.weights > 0)
    if not len(problem):
        raise DataError("there are no rows to fit")
    return problem


def check_takes_sigma(loss: Loss) -> None:
    if loss.kind in LIKELIHOODS:
        raise OptionError(f"sigma cannot go with the {loss.kind} loss, which sets each point's variance itself")


def entry_names(problem: Problem) -> list[str]:
    """What to call each entry: by feature, class or target where an axis has their length, or else by its place."""
    names = []
    for name, shape in problem.program.shapes("param").items():
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        labels = [_axis_labels(problem, shape, axis) for axis in axes]
        for index in np.ndindex(shape):
            place = ", ".join(str(own[index[axis]]) for axis, own in zip(axes, labels, strict=True))
            names.append(f"{name}[{place}]" if place else name)
    return names


def _axis_labels(problem: Problem, shape: tuple[int, ...], axis: int) -> Sequence[object]:
    features = [labels for labels in problem.labels.values() if len(labels) == shape[axis]]
    named = problem.classes if problem.loss.kind == "cross_entropy" else problem.targets
    results = [named] if len(named) == shape[axis] else []
    # Two inputs of one length leave it open which is meant.
    features = features if len(features) == 1 else []
    return [*(features + results if axis else results + features), range(1, shape[axis] + 1)][0]
