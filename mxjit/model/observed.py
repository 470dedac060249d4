"""What the formula's result is compared with: the target under the left side's transform, and each row's weight."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mxjit.data import Samples, Target
from mxjit.ir import reserved
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array, Shape, concrete
from mxjit.model.program import Transform
from mxjit.model.scores import Outcomes, trivial_prediction
from mxjit.passes.gradients import differentiate
from mxjit.passes.graphs import forward_graph
from mxjit.passes.objective import Head

# Beyond this size, or below its inverse, float64 cannot hold a sum of squares.
LARGEST_ROOT = 1e130


@dataclass(frozen=True)
class Observed:
    """Each array has an entry per sample, usable or not."""

    samples: Samples
    # How the result gives probabilities, where the formula ends in them.
    head: Head | None
    # Numbers in the space that the formula is fitted in, or class numbers.
    target: Array
    sample_weight: Array | None
    sigma: Array | None
    # Whether the formula's objective is a negative log-likelihood; and in the target's shape, `row.censored`.
    has_likelihood: bool = False
    censored: Array | None = None

    @property
    def class_count(self) -> int:
        """0 for a numeric target."""
        return len(self.samples.target.classes or ())

    def weights(self, rows: Array) -> Array | None:
        """What these rows count for in a score. Class weights shape the loss, but not the scores."""
        if self.sample_weight is None and self.sigma is None:
            return None
        weights = np.ones(len(rows)) if self.sample_weight is None else self.sample_weight[rows]
        with np.errstate(over="ignore"):  # a huge sigma is a weight of 0
            return weights if self.sigma is None else weights / self.sigma[rows] ** 2

    def counted(self, values: Array, rows: Array) -> Array:
        """Of values in the target's layout for these samples, one for each observation: a sample, or a known step."""
        return values if self.samples.known is None else np.asarray(values[self.samples.known[rows]])

    def repeated(self, values: Array, rows: Array) -> Array:
        """Likewise, from one value for each of these samples."""
        return values if self.samples.known is None else np.repeat(values, self.samples.known[rows].sum(1), axis=0)

    def target_as(self, shape: Shape) -> Array:
        """Every sample's target in this shape. One with an entry for each class has a 1 at the true one."""
        target, shape = self.target, concrete(shape)
        if self.class_count and math.prod(shape) > math.prod(target.shape[1:]):
            target = target[..., None] == np.arange(self.class_count)
        return np.asarray(target, np.float64).reshape(len(target), *shape)

    def for_loss(self, objective: Graph) -> dict[str, Array]:
        """What an objective takes of every sample, besides the formula's inputs."""
        if (target := objective.named_inputs().get(reserved.TARGET)) is None:
            return {}
        values = self.target_as(target.shape)
        sides = {} if self.censored is None else {reserved.CENSORED: self.censored.reshape(values.shape)}
        return {reserved.TARGET: values, **sides}

    def check_sizes(self, rows: Array) -> None:
        """Refuse what would overflow or vanish in a loss or a score."""
        if self.class_count or not self.target.size:
            return
        sizes = np.fmax(np.abs(self.target[rows]), 0).reshape(len(rows), -1)  # a blank cell has none
        for column in sizes.T:
            self._check_size("a target", column, rows)
        if self.sample_weight is not None or self.sigma is not None:
            with np.errstate(over="ignore"):
                roots = np.sqrt(1.0 if self.sample_weight is None else self.sample_weight[rows])
                roots = roots / (1.0 if self.sigma is None else self.sigma[rows])
            what = "the root of a weight" if self.sigma is None else "1/sigma"
            self._check_size(what, roots, rows)
            self._check_size(f"a target times {what}", sizes.max(1) * roots, rows)

    def _check_size(self, what: str, sizes: Array, rows: Array) -> None:
        if (size := sizes.max()) and not 1 / LARGEST_ROOT < size < LARGEST_ROOT:
            place = self.samples.where(rows[sizes.argmax()])
            raise DataError(
                f"float64 cannot hold the square of {what}, which reaches {size:.0e} ({place})",
                help="change its units; or, if it stands for a missing value, leave the cell empty",
            )

    def baseline(self, rows: Array) -> Array:
        """The best prediction for these rows that ignores the inputs."""
        weights = None if (own := self.weights(rows)) is None else self.repeated(own, rows)
        target = self.counted(self.target[rows], rows)
        return trivial_prediction(target, weights, self.class_count) if target.size else np.zeros(0)

    def outcomes(self, rows: Array, results: Array, baseline: Array, losses: Array | None = None) -> Outcomes:
        """The formula's results on these rows beside the truth, and under an objective each row's loss."""
        target, results = self.counted(self.target[rows], rows), self.counted(results, rows)
        if self.class_count:
            predicted = probabilities(results, self.samples.target)
        else:
            predicted = results.reshape(target.shape) if target.size else target
        ones = _ones(len(rows))
        weights = ones if (own := self.weights(rows)) is None else own
        given = ones if self.sample_weight is None else self.sample_weight[rows]
        baseline = np.broadcast_to(baseline, predicted.shape)
        if self.censored is not None:  # a limit is nothing to measure a miss by
            target = predicted = baseline = np.zeros((len(rows), 0))
        weighed = np.zeros((0, 2)) if losses is None else np.column_stack([losses, weights])
        chances = -weighed.prod(1) if self.has_likelihood else np.zeros(0)
        weights, given = self.repeated(weights, rows), self.repeated(given, rows)
        return Outcomes(target, predicted, baseline, weights, given, weighed, chances)


@lru_cache(maxsize=64)
def _ones(count: int) -> Array:
    """They take no memory, and cannot be changed."""
    return np.broadcast_to(1.0, count)


def with_weight(samples: Samples, sample_weight: Any) -> Samples:
    """Without the rows of weight 0. They are left out like incomplete ones, so nothing at all is learnt from them."""
    if sample_weight is None:
        return samples
    rows = samples.rows[samples.values(sample_weight, "sample_weight")[samples.rows] > 0]
    lost = len(samples.rows) - len(rows)
    return replace(samples, rows=rows, dropped={**samples.dropped, "a weight of 0": lost}) if lost else samples


def observe(
    samples: Samples, head: Head | None, transform: Transform | None, sample_weight: Any, sigma: Any
) -> Observed:
    samples.check_same_along_steps(sample_weight, "sample_weight")
    weights = None if sample_weight is None else samples.values(sample_weight, "sample_weight")
    deviations = None if sigma is None else _deviations(samples, sigma)
    if transform is None:
        return Observed(samples, head, samples.y, weights, deviations)
    target, slope = mapped(transform.forward, samples.y), slopes(transform.forward, samples.y)
    if len(bad := samples.rows[~np.isfinite(target[samples.rows]).reshape(len(samples.rows), -1).all(1)]):
        raise DataError(
            f"{transform.text} has no value where the target is {samples.y[bad[0]]} ({samples.where(bad[0])})",
            help="drop such rows, or fit the column itself",
        )
    # To first order, a function stretches a measurement's deviation by its slope.
    return Observed(samples, head, target, weights, None if deviations is None else deviations * np.abs(slope))


def probabilities(results: Array, target: Target) -> Array:
    """A last axis over the classes, from a softmax's results or a sigmoid's. Several targets keep their own axis."""
    if len(target.columns) > 1:
        return np.stack([1 - results, results], axis=-1)
    results = results.reshape(len(results), math.prod(results.shape[1:]))
    return np.hstack([1 - results, results]) if results.shape[1] == 1 else results


def mapped(function: Graph, values: Array) -> Array:
    """A graph of one scalar, applied to each entry."""
    (name,) = function.named_inputs()
    return evaluate(forward_graph(function, "f64"), {name: values.ravel()})[reserved.RESULT].reshape(values.shape)


def slopes(function: Graph, values: Array) -> Array:
    """The derivative of a graph of one scalar at each entry."""
    (name,) = function.named_inputs()
    slope = differentiate(function, reserved.RESULT, [name]).outputs[reserved.gradient(name)]
    return mapped(function.returning({reserved.RESULT: slope}), values)


def _deviations(samples: Samples, sigma: Any) -> Array:
    if samples.target.classes is not None or (samples.y.ndim > 1 and not samples.request.blanks):
        raise OptionError("sigma needs a target that is one number", help="weigh rows with sample_weight instead")
    deviations = samples.values(sigma, "sigma")
    if len(exact := samples.rows[deviations[samples.rows] == 0]):
        raise DataError(f"sigma is 0 ({samples.where(exact[0])})", help="give every point a deviation above 0")
    return deviations
