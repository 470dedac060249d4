"""What a solver is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mxjit.fitting.exact.evaluator import Evaluator, compute
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.program import Program


@dataclass(frozen=True)
class Problem:
    """A formula and complete rows, in the user's own units: the solvers do their own scaling."""

    program: Program
    # Each data input in float64 with rows first, and each constant as it is.
    inputs: Mapping[str, Array]
    # Rows first: numbers, 0 or 1 under `bce`, class numbers under `cross_entropy`. Among several targets, NaN is a
    # blank cell.
    target: Array
    # A Huber threshold of NaN is estimated from the noise.
    loss: Loss
    # Each row's weight. A row of weight zero counts for nothing.
    weights: Array | None = None
    # Each row's standard deviation. It is taken as known, so the errors are not rescaled by the scatter.
    sigma: Array | None = None
    # The user's `init` and `bounds` options, unchecked. Bounds map a name to (low, high), with None for an open end.
    init: str | Mapping[str, Any] | None = None
    bounds: Mapping[str, Any] | None = None
    seed: int = 0
    # For tables and messages: what the entries of each vector input are called, the classes and the targets.
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    classes: Sequence[str] = ()
    targets: Sequence[str] = ()
    # And the rows of tables, by the parameter and its axis.
    levels: Mapping[tuple[str, int], Sequence[object]] = field(default_factory=dict)
    # What computes the formula and its Jacobian.
    evaluator: Evaluator = compute
    # In the target's shape, the values of `row.censored`.
    censored: Array | None = None

    def __len__(self) -> int:
        return len(self.target)

    def rows(self, chosen: Array | slice) -> Problem:
        """The same problem on some of its rows."""
        if not isinstance(chosen, slice) and len(chosen) == len(self) and (chosen == np.arange(len(self))).all():
            return self
        data = self.program.shapes("data")
        return replace(
            self,
            inputs={name: value[chosen] if name in data else value for name, value in self.inputs.items()},
            target=self.target[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            sigma=None if self.sigma is None else self.sigma[chosen],
            censored=None if self.censored is None else self.censored[chosen],
        )


def entry_names(problem: Problem) -> list[str]:
    """What to call each entry: by label, feature, class or target where an axis has those, or else by its place."""
    names = []
    for name, shape in problem.program.shapes("param").items():
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        labels = [problem.levels.get((name, axis)) or _axis_labels(problem, shape, axis) for axis in axes]
        for index in np.ndindex(shape):
            place = ", ".join(str(own[index[axis]]) for axis, own in zip(axes, labels, strict=True))
            names.append(f"{name}[{place}]" if place else name)
    return names


def _axis_labels(problem: Problem, shape: tuple[int, ...], axis: int) -> Sequence[object]:
    features = [labels for labels in problem.labels.values() if len(labels) == shape[axis]]
    named = problem.classes if problem.loss.family.takes_classes else problem.targets
    results = [named] if len(named) == shape[axis] else []
    # Two inputs of one length leave it open which is meant.
    features = features if len(features) == 1 else []
    return [*(features + results if axis else results + features), range(1, shape[axis] + 1)][0]
