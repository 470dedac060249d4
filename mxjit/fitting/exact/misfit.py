"""A loss on particular observations, in the form that Gauss-Newton steps need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mxjit.fitting.exact.evaluator import Values, compute
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS, Node
from mxjit.ir.types import Array, Type, concrete, size_of
from mxjit.model.family import POISSON, SQUARED, Family, Loss
from mxjit.passes.decompose import decompose
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.tangents import jacobian
from mxjit.passes.unrolling import unroll_loops

LEAST_SQUARES = Loss(SQUARED.name)
TINY = 1e-300
# What the steps take a count of zero for, as a share of the mean rate.
EMPTY_COUNT = 1e-11

_INPUTS = tuple(ops.declare(name, "data", Type("f64")) for name in ("prediction", "target", "sigma", "delta", "least"))
PREDICTION = _INPUTS[0]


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

        weights = spread(problem.weights)
        if len(by_result) > 1 and (is_blank := np.isnan(by_result)).any():
            means = np.nansum(by_result, axis=1) / np.maximum((~is_blank).sum(1), 1)
            by_result, weights = np.where(is_blank, means[:, None], by_result), weights * ~is_blank.ravel()
        return Misfit(problem.loss, by_result.ravel(), weights, spread(problem.sigma))

    @cached_property
    def count(self) -> int:
        """The observations, less those of weight zero that stand in for blank cells."""
        return int(np.count_nonzero(self.weights))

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
        total = self._computed(self.formulas.loss, predicted) @ self.weights
        return np.where(np.isfinite(total), total, np.inf)

    def log_likelihood(self, cost: float) -> float:
        """Under a likelihood, that of predictions with this cost."""
        perfect = 0 if self.family.takes_classes else self._computed(self.formulas.perfect, self.target) @ self.weights
        return -float(cost + perfect)

    def slopes(self, predicted: Array) -> Array:
        """Under a robust loss, the derivative of each observation's loss before its weight."""
        return self._computed(self.formulas.slope, predicted)

    def variance(self, predicted: Array) -> Array:
        """The variance that a likelihood implies."""
        return self._computed(self.formulas.variance, predicted)

    def parabolas(self, predicted: Array) -> tuple[Array, Array]:
        """Root weights and weighted residuals of a least-squares problem that has the same slope here.

        Each parabola has its lowest point on the target. That is Fisher's scoring for a likelihood, and for a robust
        loss it lies above the loss, so that a step cannot overshoot.
        """
        gap = predicted - self.target
        if self.is_squared:
            return np.broadcast_to(self.root_weights, gap.shape), gap * self.root_weights
        usual = self.variance(predicted).mean(-1, keepdims=True) if self.family.is_likelihood else self._usual_miss(gap)
        given = self.given(usual) | {PREDICTION: predicted}
        roots, residuals = compute((self.formulas.root, self.formulas.residual), given)
        return np.broadcast_to(roots * np.sqrt(self.weights), gap.shape), residuals * np.sqrt(self.weights)

    def given(self, usual: Array | float) -> Values:
        """What the formulas take besides the prediction. `usual` is the size of a variance, or else of a miss."""
        if self.family.is_likelihood:
            # At a rate of zero an empty row would outweigh all others and block every step, so it aims just above.
            least = (self.target == 0) * EMPTY_COUNT * usual * self.family.predicts_counts
        else:
            least = 1e-9 * usual + self._resolution
        return dict(zip(_INPUTS[1:], (self.target, self.sigma, self.loss.delta, least), strict=True))

    def corner(self, predicted: Array) -> Array | None:
        """The loss's slopes just below and just above each target, if it has a corner there."""
        if not self.family.may_have_corner:
            return None
        reach = self._usual_miss(predicted - self.target) + 1e7 * self._resolution + 1e-6 * np.abs(self.target)
        sides, far = (self.slopes(self.target + np.array([[-step], [step]]) * reach) for step in (1e-8, 1))
        return sides if np.abs(sides[1] - sides[0]).mean() > 0.02 * np.abs(far).mean() else None

    def _usual_miss(self, gap: Array) -> Array:
        return np.asarray(np.minimum(np.abs(gap), self._largest_usual_miss).mean(-1, keepdims=True))

    @cached_property
    def target_scatter(self) -> float:
        return float(self._usual_miss(self.target - np.median(self.target))[0])

    @cached_property
    def _largest_usual_miss(self) -> float:
        """A miss counts for no more than this in a mean, which one fill value would otherwise set."""
        return 1e6 * float(np.median(np.abs(self.target))) or np.inf

    @cached_property
    def _resolution(self) -> Array:
        """A change of each prediction that rounding does not swallow, and that is not far smaller at zero."""
        sizes = np.abs(self.target)
        return np.asarray(4e-16 * np.maximum(sizes, self._usual_miss(sizes)) + TINY)

    def _computed(self, formula: Node, predicted: Array) -> Array:
        given = dict(zip(_INPUTS[:-1], (predicted, self.target, self.sigma, self.loss.delta), strict=True))
        found: Array = compute((formula,), given)[0]
        if np.shape(found) == predicted.shape:
            return found
        return np.broadcast_to(found, np.atleast_2d(predicted).shape).reshape(predicted.shape)

    @cached_property
    def formulas(self) -> Formulas:
        # The share of each class is taken for a count, which has the same optimum and keeps observations apart.
        return _formulas_of((POISSON if self.family.takes_classes else self.family).name, self.loss.graph)


class Formulas(NamedTuple):
    """Functions of `_INPUTS`, for one observation."""

    loss: Node
    slope: Node
    variance: Node
    # The negative log-likelihood of predicting the target exactly.
    perfect: Node
    # Of the parabola that stands in for the loss. The input `least` keeps its curvature finite.
    root: Node
    residual: Node


@lru_cache(maxsize=16)
def _formulas_of(name: str, written: Graph | None) -> Formulas:
    loss, (prediction, target, sigma, delta, least), zero = Loss(name, graph=written), _INPUTS, ops.number(0)
    family, gap = loss.family, prediction - target
    if family.unit_power:
        value = loss.of(gap / sigma, zero, delta)
    else:
        shape = written.inputs[0].shape if written else ()
        value = ops.mean(loss.of(ops.broadcast_to(prediction, shape), ops.broadcast_to(target, shape), delta))
        value = value if family.is_likelihood else value / sigma**family.sigma_power
    (value,) = unroll_loops(Graph(_INPUTS, {"loss": value})).outputs.values()
    if family.variance:
        inside = ops.minimum(prediction, family.support[1] * (1 - float(np.finfo(np.float64).eps)))
        constant = family.constant(target) if family.constant else zero
        variance = ops.maximum(family.variance(inside), TINY)
        own = _excess(value, prediction, target), zero, variance, _without_log_of_zero(value) - constant
        curvature = 1 / ops.maximum(variance, 1e-3 * least)
        slope = (gap - least) * curvature
    else:
        slope, is_met = ops.finite_or_zero(jacobian(value, [prediction])[0].values), ops.eq(gap, 0.0)
        own, (beside,) = (value, slope, zero, zero), substitute([slope], {prediction: prediction + least})
        curvature = ops.abs_(ops.select(is_met, beside, slope)) / ops.maximum(ops.abs_(gap), least)
        slope = ops.select(is_met, 0.0, slope)
    root = ops.sqrt(curvature / 2)
    formulas = Formulas(*own, root, ops.finite_or_zero(slope / (2 * root)))
    return Formulas(**Pipeline().clean(decompose(Graph(_INPUTS, formulas._asdict()), keep=OPS.values())).outputs)


def _excess(loss: Node, prediction: Node, target: Node) -> Node:
    """How far a likelihood's loss lies above that of the target itself: term by term, since the two may be huge."""
    changing = dependents(walk([loss]), [prediction])

    def change(node: Node) -> Node:
        if node not in changing:
            return ops.number(0)
        if node.op in (ops.add, ops.sub, ops.neg):
            return node.op(*map(change, node.args))
        if node.op is ops.mul and not changing.issuperset(node.args):
            return ops.mul(*(change(arg) if arg in changing else arg for arg in node.args))
        (best,) = substitute([node], {prediction: target})
        if node.op is not ops.log:
            return node - best
        # A chance of zero costs much but not infinitely much. A negative one has no loss.
        (chance,), (ideal,) = node.args, best.args
        chance = ops.select(ops.lt(chance, 0.0), chance, ops.maximum(chance, TINY))
        return ops.log(chance / ops.select(ops.lt(0.0, ideal), ideal, 1.0))

    return change(loss)


def _without_log_of_zero(loss: Node) -> Node:
    """At the target, the logarithm of zero only ever stands in 0 log 0, which is 0."""
    logs = [node for node in walk([loss]) if node.op is ops.log]
    return substitute([loss], {log: ops.select(ops.eq(log.args[0], 0.0), 0.0, log) for log in logs})[0]


def is_entrywise(loss: Loss) -> bool:
    """Whether a loss judges each of several targets alone and alike, so that each can be an observation."""
    if loss.graph is None or size_of(shape := loss.graph.inputs[0].shape) == 1:
        return True
    rng, ones = np.random.default_rng(0), np.ones(size_of(shape))
    for predicted, target in rng.random((4, 2, len(ones))) * np.array([1, 1, 10, 100])[:, None, None]:
        given = zip(loss.graph.named_inputs(), (predicted, target), strict=True)
        (whole,) = evaluate(loss.graph, {name: each.reshape(concrete(shape)) for name, each in given}).values()
        if np.isfinite(whole).all() and not np.isclose(
            whole.mean(), Misfit(loss, target, ones, ones).cost(predicted) / len(ones)
        ):
            return False
    return True
