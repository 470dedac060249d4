"""A loss on particular observations, in the form that Gauss-Newton steps need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import finite_slopes
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import OPS, Node
from mxjit.ir.types import Array, Type, size_of
from mxjit.model.family import POISSON, SQUARED, Family, Loss
from mxjit.passes.decompose import decompose
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.tangents import jacobian
from mxjit.passes.unrolling import unroll_loops

LEAST_SQUARES = Loss(SQUARED.name)
TINY = 1e-300
# What the steps take a count of zero for, as a share of the mean rate.
EMPTY_COUNT = 1e-11

_INPUTS = tuple(ops.declare(name, "data", Type("f64")) for name in ("prediction", "target", "sigma", "delta"))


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
        if problem.loss.family.takes_classes:
            target = (target.reshape(rows, 1) == np.arange(size_of(problem.program.result_shape))).astype(np.float64)
        by_result = target.reshape(rows, -1).T

        def spread(values: Array | None) -> Array:
            own = np.ones(1) if values is None else np.asarray(values, np.float64).reshape(rows, -1).T
            return np.broadcast_to(own, by_result.shape).ravel()

        return Misfit(problem.loss, by_result.ravel(), spread(problem.weights), spread(problem.sigma))

    @property
    def family(self) -> Family:
        return self.loss.family

    @property
    def is_squared(self) -> bool:
        return self.family.is_least_squares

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
        each = self._computed(self._formulas.loss, predicted)
        total = (each - self._least_losses if self.family.is_likelihood else each) @ self.weights
        return np.where(np.isfinite(total), total, np.inf)

    def log_likelihood(self, cost: float) -> float:
        """Under a likelihood, that of predictions with this cost."""
        if self.family.takes_classes:
            return -cost
        return -cost - float((self._least_losses + self._computed(self._formulas.constant, self.target)) @ self.weights)

    def slopes(self, predicted: Array) -> Array:
        """Under a robust loss, the derivative of each observation's loss before its weight."""
        return finite_slopes(self._computed(self._formulas.slope, predicted))

    def variance(self, predicted: Array) -> Array:
        """The variance that a likelihood implies."""
        return self._computed(self._formulas.variance, predicted)

    def parabolas(self, predicted: Array) -> tuple[Array, Array]:
        """Root weights and weighted residuals of a least-squares problem that has the same slope here.

        Each parabola has its lowest point on the target. That is Fisher's scoring for a likelihood, and for a robust
        loss it lies above the loss, so that a step cannot overshoot.
        """
        gap = predicted - self.target
        if self.is_squared:
            return np.broadcast_to(self.root_weights, gap.shape), gap * self.root_weights
        if self.family.is_likelihood:
            variance = self.variance(predicted)
            if self.family.predicts_counts:
                # At a rate of zero an empty row would outweigh all others and block every step, so it aims just above.
                least = (self.target == 0) * EMPTY_COUNT * variance.mean(-1, keepdims=True)
                gap, variance = gap - least, np.maximum(variance, 1e-3 * least)
            slopes, curvature = finite_slopes(gap / variance), 1 / variance
        else:
            slopes, least = self.slopes(predicted), 1e-9 * np.abs(gap).mean(-1, keepdims=True) + TINY
            steepness = np.abs(slopes if gap.all() else np.where(gap == 0, self.slopes(predicted + least), slopes))
            curvature = steepness / np.maximum(np.abs(gap), least)
        roots = np.sqrt(curvature * self.weights / 2)
        return roots, finite_slopes(slopes * self.weights / (2 * roots))

    def corner(self, predicted: Array) -> Array | None:
        """The loss's slopes just below and just above each target, if it has a corner there."""
        if not self.family.may_have_corner:
            return None
        reach = np.abs(predicted - self.target).mean() + 1e-6 * np.abs(self.target) + TINY
        sides, far = (self.slopes(self.target + np.array([[-step], [step]]) * reach) for step in (1e-8, 1))
        return sides if np.abs(sides).mean() > 0.01 * np.abs(far).mean() else None

    def _computed(self, formula: Node, predicted: Array) -> Array:
        given = dict(zip(_INPUTS, (predicted, self.target, self.sigma, self.loss.delta), strict=True))
        (found,) = compute((formula,), given)
        return found if np.shape(found) == predicted.shape else np.broadcast_to(found, predicted.shape)

    @cached_property
    def _least_losses(self) -> Array:
        return self._computed(self._formulas.loss, self.target)

    @cached_property
    def _formulas(self) -> _Formulas:
        # The share of each class is taken for a count, which has the same optimum and keeps observations apart.
        return _formulas_of((POISSON if self.family.takes_classes else self.family).name, self.loss.graph)


class _Formulas(NamedTuple):
    """Functions of `_INPUTS`, for one observation."""

    loss: Node
    slope: Node
    variance: Node
    constant: Node


@lru_cache(maxsize=16)
def _formulas_of(name: str, written: Graph | None) -> _Formulas:
    loss, (prediction, target, sigma, delta), zero = Loss(name, graph=written), _INPUTS, ops.number(0)
    family = loss.family
    if family.unit_power:
        value = loss.of((prediction - target) / sigma, zero, delta)
    else:
        shape = written.inputs[0].shape if written else ()
        value = ops.mean(loss.of(ops.broadcast_to(prediction, shape), ops.broadcast_to(target, shape), delta))
        value = value if family.is_likelihood else value / sigma**family.sigma_power
    graph = unroll_loops(Graph(_INPUTS, {"loss": value}))
    if family.variance:
        inside = ops.minimum(prediction, family.support[1] * (1 - float(np.finfo(np.float64).eps)))
        others = {"variance": ops.maximum(family.variance(inside), TINY)}
        others["constant"] = family.constant(target) if family.constant else zero
        graph = graph.rewrite(lambda node, args: _floored_log(args[0]) if node.op is ops.log else None)
    else:
        others = {"slope": jacobian(graph.outputs["loss"], [prediction])[0].values}
    graph = Pipeline().clean(decompose(graph.returning({**graph.outputs, **others}), keep=OPS.values()))
    return _Formulas(*(graph.outputs.get(part, zero) for part in _Formulas._fields))


def _floored_log(chance: Node) -> Node:
    """A chance of zero costs much but not infinitely much, and nothing if it did not happen. A negative one is NaN."""
    return ops.log(ops.select(ops.lt(chance, 0.0), chance, ops.maximum(chance, TINY)))
