"""A program's objective on some rows, with its exact gradient and Hessian.

The objective depends on the parameters only through a few *predictors* that are affine in them: the `a + b x` of a
link, or a parameter by itself. So its Hessian is Σ XᵀFX, where X holds the predictors' slopes and F the second
derivatives by the predictors. Only F comes from differentiating twice, and a regression costs one matrix product.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mxjit.fitting.exact.evaluator import Evaluator, Values, rows_of
from mxjit.fitting.exact.linalg import triangle
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, finite_slopes, model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Type, size_of
from mxjit.passes.analysis.linearity import predictors
from mxjit.passes.analysis.structure import data_inputs
from mxjit.passes.cleanup import merge_common
from mxjit.passes.tangents import jacobian
from mxjit.portable.indices import blocks

# How many numbers a block of rows may hold at once.
BLOCK_CELLS = 1 << 21

# The Hessian; the scores' outer products, with each row counted by its weight; or those of the weighted scores.
Curvature: TypeAlias = Literal["hessian", "information", "scatter"]


class Expansion(NamedTuple):
    # Infinite outside the domain, and where the curvature overflows.
    cost: float
    # By the entries.
    gradient: Array
    # Along the directions that were asked for.
    curvature: Array


@dataclass(frozen=True, eq=False)
class _Derivatives:
    loss: Model
    # The predictors end to end: those whose slopes differ from row to row, and those whose slopes do not.
    varying: Model | None
    fixed: Model | None
    # The loss's first derivatives by them all, and then the rows of F.
    nodes: tuple[Node, ...]

    @cached_property
    def count(self) -> int:
        return size_of(self.nodes[0].shape)

    @cached_property
    def sensitivities(self) -> tuple[Node, ...]:
        return _sensitivities(self.nodes[0], self.loss)

    @cached_property
    def block_rows(self) -> int:
        cells = sum(size_of(node.shape) for node in walk(self.nodes)) + 3 * self.loss.size * self.count
        return int(np.clip(BLOCK_CELLS // cells, 64, BLOCK_ROWS))


@dataclass(frozen=True)
class Surface:
    derivatives: _Derivatives
    data: Values
    weights: Array
    has_corner: bool

    @staticmethod
    def of(problem: Problem) -> Surface:
        program = problem.program
        assert program.objective is not None
        has_corner = any(each.has_corner for each in program.likelihood.families) if program.likelihood else False
        derivatives = _derivatives(program.objective, problem.evaluator, has_corner)
        given = {reserved.TARGET: problem.target, reserved.ROUNDING: np.zeros(())}
        given |= {} if problem.censored is None else {reserved.CENSORED: problem.censored}
        weights = np.ones(len(problem)) if problem.weights is None else problem.weights
        weights = weights if problem.sigma is None else weights / problem.sigma**2
        return Surface(derivatives, derivatives.loss.bind({**problem.inputs, **given}), weights, has_corner)

    @property
    def model(self) -> Model:
        return self.derivatives.loss

    def on_rows(self, chosen: Array) -> Surface:
        return replace(self, data=rows_of(self.data, chosen), weights=self.weights[chosen])

    def rounded(self, width: float) -> Surface:
        """With the corner of its density rounded off over this share of the scale."""
        return replace(self, data=self.data | self.model.bind({reserved.ROUNDING: np.asarray(width)}))

    def losses(self, theta: Array) -> Array:
        """Weighted, with a row for each candidate."""
        parts = [self.model.predict(data, theta, len(weights)) * weights for data, weights in self._blocks(len(theta))]
        return np.concatenate(parts, axis=1)

    def cost(self, theta: Array) -> float:
        """Infinite outside the domain."""
        total = float(self.losses(theta[None]).sum())
        return total if np.isfinite(total) else np.inf

    @cached_property
    def factor(self) -> Array:
        """R of the predictors' slopes, which do not depend on the entries. It shows which entries repeat others."""
        zero = np.zeros(self.model.size)
        slopes = (self._slopes(self.model.at(data, zero), len(weights)) for data, weights in self._blocks())
        parts = [triangle(each.reshape(len(each), -1)).T / np.sqrt(len(self.weights)) for each in slopes]
        return triangle(np.hstack([*parts, self._fixed_slopes]))

    def bend(self, theta: Array, directions: Array) -> Array:
        """What the Hessian lacks along directions of one standard error: the part that solves' second derivatives add.

        Only the sensitivities are moved for a difference of gradients. Moving the solutions too would magnify their
        errors by the ratio of signal to noise.
        """
        size, none = self.model.precision ** (1 / 3), directions[:, :0]
        above, below = (
            np.array([self.expansion(theta, none, "information", side * each).gradient for each in directions.T])
            for side in (size, -size)
        )
        bend = (above - below) @ directions / (2 * size)
        return np.asarray((bend + bend.T) / 2)

    def expansion(
        self, theta: Array, directions: Array, kind: Curvature = "hessian", shift: Array | None = None
    ) -> Expansion:
        """`directions` has a column for each. The sensitivities of solves are taken at a `shift` from theta."""
        count, fixed = self.derivatives.count, self._fixed_slopes
        split, nodes = count - fixed.shape[1], self.derivatives.nodes[: None if kind == "hessian" else 1]
        cost, gradient = 0.0, np.zeros(len(theta))
        among, across = np.zeros((directions.shape[1],) * 2), np.zeros((count - split, directions.shape[1]))
        within = np.zeros((count - split,) * 2)
        for data, weights in self._blocks():
            values, rows = self.model.at(data, theta), len(weights)
            if shift is not None:
                wide = self.derivatives.sensitivities
                values |= zip(wide, self.model.evaluator(wide, self.model.at(data, theta + shift)), strict=True)
            (table,) = self.model.tabulate((self.model.result, *nodes), values, 1, rows)
            cost += table[0] @ weights
            first, second = finite_slopes(table[1 : 1 + count]), table[1 + count :]
            if kind == "hessian" and (finite := finite_slopes(second)) is not second:
                # Beside a slope, that is no 0·inf but an overflow, as where a scale heads for zero.
                cost, second = np.inf if first[~np.isfinite(second[:: count + 1])].any() else cost, finite
            second = second.reshape(count, count, rows) if kind == "hessian" else first[:, None] * first
            first, second = first * weights, second * (weights**2 if kind == "scatter" else weights)
            slopes = self._slopes(values, rows)
            gradient += slopes.reshape(len(slopes), -1) @ first[:split].ravel() + fixed @ first[split:].sum(1)
            turned = directions.T @ slopes.swapaxes(0, 1)
            among += (np.einsum("uvr,vdr->udr", second[:split, :split], turned) @ turned.mT).sum(0)
            across += (second[:split, split:] @ turned.mT).sum(0)
            within += second[split:, split:].sum(-1)
        turned = directions.T @ fixed
        curvature = among + turned @ across + (turned @ across).T + turned @ within @ turned.T
        return Expansion(float(cost) if np.isfinite(cost) else np.inf, gradient, curvature)

    def _blocks(self, candidates: int = 1) -> Iterator[tuple[Values, Array]]:
        for block in blocks(len(self.weights), max(64, self.derivatives.block_rows // candidates)):
            yield rows_of(self.data, block), self.weights[block]

    def _slopes(self, values: Values, rows: int) -> Array:
        """An array of (entry, varying predictor, row)."""
        return _slopes_of(self.derivatives.varying, self.model.size, values, rows)

    @cached_property
    def _fixed_slopes(self) -> Array:
        values = self.model.at(rows_of(self.data, slice(1)), np.zeros(self.model.size))
        return _slopes_of(self.derivatives.fixed, self.model.size, values, 1)[..., 0]


def _slopes_of(model: Model | None, size: int, values: Values, rows: int) -> Array:
    if model is None:
        return np.zeros((size, 0, rows))
    return finite_slopes(model.jacobian(values, range(size), 1, rows)[0].reshape(size, -1, rows))


def loss_model(objective: Graph, evaluator: Evaluator, has_corner: bool = False) -> Model:
    return model_of(_as_result(objective, has_corner), evaluator)


@lru_cache(maxsize=8)
def _as_result(objective: Graph, has_corner: bool) -> Graph:
    graph = objective.returning({reserved.RESULT: objective.outputs[reserved.LOSS]})
    if not has_corner:
        return graph
    width = ops.declare(reserved.ROUNDING, "constant", Type("f64"))
    misses = dependents(graph.nodes, [graph.named_inputs()[reserved.TARGET]])
    smooth = graph.rewrite(
        lambda node, args: ops.hypot(*args, width) if node.op is ops.abs_ and node in misses else None
    )
    return replace(smooth, inputs=(*smooth.inputs, width))


@lru_cache(maxsize=8)
def _derivatives(objective: Graph, evaluator: Evaluator, has_corner: bool) -> _Derivatives:
    model = loss_model(objective, evaluator, has_corner)
    parameters = list(model.parameters)
    parts: dict[bool, list[Node]] = {True: [], False: []}
    for node in predictors([model.result], parameters):
        parts[bool(data_inputs([each.values for each in jacobian(node, parameters)]))].append(node)
    sources = parts[True] + parts[False]
    first = _end_to_end([each.dense() for each in jacobian(model.result, sources)])
    outputs = {str(place): each for place, each in enumerate(_second_derivatives(first, model, sources))}
    # Differentiating twice repeats much, and the loss itself is shared with both.
    outputs = {"loss": model.result, "first": first, **outputs}
    loss, *nodes = merge_common(Graph(model.inputs, outputs), []).outputs.values()

    def of(own: Sequence[Node]) -> Model | None:
        return Model(model.inputs, joined := _end_to_end(own), joined, evaluator) if own else None

    return _Derivatives(Model(model.inputs, loss, loss, evaluator), of(parts[True]), of(parts[False]), tuple(nodes))


def _sensitivities(first: Node, model: Model) -> tuple[Node, ...]:
    return tuple(node for node in walk([first]) if node.op is ops.solve and node not in model.solves)


def _second_derivatives(first: Node, model: Model, sources: Sequence[Node]) -> list[Node]:
    """As in Gauss-Newton, a solve's sensitivities count as constant: theirs would take its size times that of theta."""
    fixed = {node: ops.local(node.type) for node in _sensitivities(first, model)}
    slopes = [each.dense() for each in jacobian(substitute([first], fixed)[0], sources)]
    return substitute(slopes, {local: node for node, local in fixed.items()})


def _end_to_end(nodes: Sequence[Node]) -> Node:
    flat = [ops.reshaped(node, (size_of(node.shape),)) for node in nodes]
    return ops.concat(*flat, axis=0) if flat[1:] else flat[0]
