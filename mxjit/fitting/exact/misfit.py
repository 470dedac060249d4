"""A loss on particular observations, in the form that Gauss-Newton steps need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxjit.fitting.exact.model import ZERO, compute, finite_slopes
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Type, size_of
from mxjit.model.family import Loss
from mxjit.passes.analysis.jacobian import jacobian
from mxjit.passes.analysis.scalars import unroll

# Losses that are the negative logarithm of a likelihood with no free scale.
LIKELIHOODS = ("poisson", "bce", "cross_entropy")
TINY = 1e-300
# What the steps take a count of zero for, as a share of the mean rate.
EMPTY_COUNT = 1e-11


@dataclass(frozen=True)
class Misfit:
    """Observations and how to judge predictions of them. Predictions may have a leading axis of candidates."""

    loss: Loss
    target: Array
    weights: Array
    sigma: Array

    @staticmethod
    def of(problem: Problem) -> Misfit:
        target, rows = np.asarray(problem.target, np.float64), len(problem)
        if problem.loss.kind == "cross_entropy":
            target = (target.reshape(rows, 1) == np.arange(size_of(problem.program.result_shape))).astype(np.float64)
        by_result = target.reshape(rows, -1).T

        def spread(values: Array | None) -> Array:
            own = np.ones(1) if values is None else np.asarray(values, np.float64).reshape(rows, -1).T
            return np.broadcast_to(own, by_result.shape).ravel()

        return Misfit(problem.loss, by_result.ravel(), spread(problem.weights), spread(problem.sigma))

    @property
    def is_squared(self) -> bool:
        return self.loss.kind == "squared"

    @cached_property
    def root_weights(self) -> Array:
        """What to multiply residuals by under the squared loss."""
        return np.asarray(np.sqrt(self.weights) / self.sigma)

    def subset(self, chosen: Array, weights: Array) -> Misfit:
        """Some observations, each standing for `weights` of them."""
        return Misfit(self.loss, self.target[chosen], self.weights[chosen] * weights, self.sigma[chosen])

    def with_loss(self, loss: Loss) -> Misfit:
        return replace(self, loss=loss)

    def cost(self, predicted: Array) -> Array:
        """The weighted sum of the losses, and infinity where there is none. A likelihood gives half its deviance."""
        total = self._each(predicted) @ self.weights
        return np.where(np.isfinite(total), total, np.inf)

    def _each(self, predicted: Array) -> Any:
        gap = np.abs(predicted - self.target) / self.sigma
        match self.loss.kind:
            case "squared":
                return gap * gap
            case "absolute":
                return gap
            case "huber":
                inner = np.minimum(gap, self.loss.delta)
                return inner * (gap - inner / 2)
            case "poisson" | "cross_entropy":
                return _divergence(self.target, predicted)
            case "bce":
                return _divergence(self.target, predicted) + _divergence(1 - self.target, 1 - predicted)
            case "custom":
                return self._custom(predicted, 0) / self.sigma**2

    def slopes(self, predicted: Array) -> Array:
        """The derivative of each observation's loss, before its weight."""
        gap = (predicted - self.target) / self.sigma
        match self.loss.kind:
            case "squared":
                slopes = 2 * gap / self.sigma
            case "absolute":
                slopes = np.sign(gap) / self.sigma
            case "huber":
                slopes = np.clip(gap, -self.loss.delta, self.loss.delta) / self.sigma
            case "custom":
                slopes = self._custom(predicted, 1) / self.sigma**2
            case _:
                slopes = gap / self.variance(predicted)
        return finite_slopes(slopes)

    def variance(self, predicted: Array) -> Array:
        """The variance that a likelihood implies."""
        rest = np.maximum(1 - predicted, np.finfo(np.float64).eps) if self.loss.kind == "bce" else 1
        return np.asarray(np.maximum(predicted * rest, TINY))

    def parabolas(self, predicted: Array) -> tuple[Array, Array]:
        """Root weights and weighted residuals of a least-squares problem that has the same slope here.

        Each parabola has its lowest point on the target. That is Fisher's scoring for a likelihood, and for a robust
        loss it lies above the loss, so that a step cannot overshoot.
        """
        gap = predicted - self.target
        if self.is_squared:
            return np.broadcast_to(self.root_weights, gap.shape), gap * self.root_weights
        slopes = self.slopes(predicted)
        if self.loss.kind in LIKELIHOODS:
            variance = self.variance(predicted)
            if self.loss.kind == "poisson":
                # At a rate of zero an empty row would outweigh all others and block every step, so it aims just above.
                least = (self.target == 0) * EMPTY_COUNT * variance.mean(-1, keepdims=True)
                variance = np.maximum(variance, 1e-3 * least)
                slopes = finite_slopes((gap - least) / variance)
            curvature = 1 / variance
        else:
            least = 1e-9 * np.abs(gap).mean(-1, keepdims=True) + TINY
            steepness = np.abs(slopes)
            steepness = np.where(gap == 0, np.abs(self.slopes(predicted + least)), steepness)
            curvature = steepness / np.maximum(np.abs(gap), least)
        roots = np.sqrt(curvature * self.weights / 2)
        return roots, finite_slopes(slopes * self.weights / (2 * roots))

    def corner(self, predicted: Array) -> Array | None:
        """The loss's slopes just below and just above each target, if it has a corner there."""
        if self.loss.kind not in ("absolute", "custom"):
            return None
        reach = np.abs(predicted - self.target).mean() + 1e-6 * np.abs(self.target) + TINY
        sides, far = (self.slopes(self.target + np.array([[-step], [step]]) * reach) for step in (1e-8, 1))
        return sides if np.abs(sides).mean() > 0.01 * np.abs(far).mean() else None

    def _custom(self, predicted: Array, order: int) -> Array:
        inputs, formulas = self._formulas
        given = dict(zip(inputs, (predicted, self.target), strict=True))
        return np.broadcast_to(compute([formulas[order]], given)[0], predicted.shape)

    @cached_property
    def _formulas(self) -> tuple[Sequence[Node], Sequence[Node]]:
        """The inputs of a loss that was written as a formula; then the loss of one number, and its derivative."""
        assert self.loss.graph is not None
        inputs = [ops.declare(name, "data", Type("f64")) for name in ("prediction", "target")]
        shaped = [ops.broadcast_to(node, own.shape) for node, own in zip(inputs, self.loss.graph.inputs, strict=True)]
        value = ops.mean(self.loss.graph.inline(shaped)[0])
        scalars = unroll(replace(self.loss.graph, inputs=tuple(inputs), outputs={"loss": value}))
        prediction, target = scalars.entries("data")
        slope = jacobian(scalars.results, [prediction])[0].get(prediction, ZERO)
        return (prediction, target), (scalars.results[0], slope)


def _divergence(count: Array, mean: Array) -> Any:
    """Half the Poisson deviance. It is NaN for a negative mean, even of a count of zero."""
    logarithm = np.log(np.where(count > 0, count, 1) / np.where(mean < 0, np.nan, np.maximum(mean, TINY)))
    return count * logarithm - count + mean
