"""Change the units of a polynomial, where no one coefficient can absorb the change.

Shifting the x of `a x² + b x + c` mixes all three coefficients. The change can be folded exactly when the terms of the
new x span the same functions as those of the old. Polynomials that agree at enough random points agree everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.folding import UnfoldableError
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents
from mxjit.ir.node import Node
from mxjit.ir.types import Array, concrete
from mxjit.model.evaluation import RowEvaluator
from mxjit.model.recipe import Scaling
from mxjit.model.solution import flattened, unflattened
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.graphs import forward_graph
from mxjit.passes.rewrite import LAYOUT

MOST_ENTRIES = 50
POINTS = 4 * MOST_ENTRIES
# In standard deviations of the target. It is below float32's rounding, in which Adam trains.
TOLERANCE = 1e-8

_POLYNOMIAL = (ops.input_, ops.add, ops.sub, ops.neg, ops.mul, ops.contract, ops.sum_, ops.concat, *LAYOUT)


@dataclass(frozen=True)
class Terms:
    """The scaled result at some points, as `base + matrix @ entries`."""

    shapes: Mapping[str, tuple[int, ...]]
    base: Array
    matrix: Array

    def matching(self, other: Terms, params: Mapping[str, Array]) -> dict[str, Array]:
        """The parameters that give with these terms what `params` give with the others."""
        wanted = other.base + other.matrix @ flattened({name: params[name] for name in self.shapes})
        return unflattened(self._solved((wanted - self.base)[:, None])[:, 0], self.shapes)

    def spans(self, other: Terms) -> bool:
        wanted = np.column_stack([other.base - self.base, other.matrix])
        return bool(np.abs(self.matrix @ self._solved(wanted) - wanted).max() <= TOLERANCE)

    def _solved(self, wanted: Array) -> Array:
        sizes = np.maximum(np.abs(self.matrix).max(0), np.finfo(float).tiny)
        return np.asarray(np.linalg.lstsq(self.matrix / sizes, wanted)[0] / sizes[:, None])


def terms_in_both_units(
    graph: Graph, constants: Mapping[str, Array], inputs: Mapping[str, Scaling], target: Scaling | None
) -> tuple[Terms, Terms]:
    """The formula's terms in the file's units and in scaled ones, if they span the same functions."""
    params = graph.named_inputs("param")
    shapes = {name: concrete(node.shape) for name, node in params.items()}
    count = sum(map(math.prod, shapes.values()))
    linear = is_affine([graph.outputs[reserved.RESULT]], params.values())
    is_scaled = graph.named_inputs("data").keys() <= inputs.keys()
    if count > MOST_ENTRIES or not linear or not is_scaled or not _is_polynomial(graph):
        raise UnfoldableError
    rng, forward = np.random.default_rng(0), RowEvaluator(forward_graph(graph, "f64"), 0)
    scaled = {name: rng.normal(size=(POINTS, *concrete(graph.named_inputs()[name].shape))) for name in inputs}
    in_file = {name: scaling.inverted().applied(scaled[name]) for name, scaling in inputs.items()}

    def terms(points: Mapping[str, Array], result: Scaling | None) -> Terms:
        trials = (unflattened(entries, shapes) for entries in np.eye(count + 1, count, -1))
        base, *others = (forward({**constants, **trial}, points, np.arange(POINTS)) for trial in trials)
        result = result or Scaling(np.zeros(()), np.ones(()))
        matrix = np.column_stack([((each - base) / result.scale).ravel() for each in others])
        if not (np.isfinite(base).all() and np.isfinite(matrix).all()):
            raise UnfoldableError
        return Terms(shapes, result.applied(base).ravel(), matrix)

    with np.errstate(all="ignore"):
        old, new = terms(in_file, target), terms(scaled, None)
    if not (old.spans(new) and np.linalg.matrix_rank(new.matrix) == count):
        raise UnfoldableError
    return old, new


def _is_polynomial(graph: Graph) -> bool:
    """In the data."""
    varying = dependents(graph.nodes, graph.named_inputs("data").values())

    def keeps_polynomials(node: Node) -> bool:
        if node.op is ops.pow_:
            power = ops.value_of(node.args[1])
            return power is not None and power >= 0 and power.is_integer()
        return node.args[1] not in varying if node.op is ops.div else node.op in _POLYNOMIAL

    return all(map(keeps_polynomials, varying))
