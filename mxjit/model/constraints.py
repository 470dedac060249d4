"""A condition that a formula puts on its parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from mxjit.ir import reserved
from mxjit.ir.errors import Span
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import Node
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.tangents import jacobian


@dataclass(frozen=True)
class Constraint:
    """`margin > 0`, `margin >= 0` or `margin == 0`. On arrays it holds entry by entry."""

    # As it was written, with any others of its chain.
    text: str
    # From parameters, each as one f64 number, to `result`.
    graph: Graph
    relation: Literal[">", ">=", "=="]
    span: Span | None = field(default=None, compare=False)

    @property
    def margin(self) -> Node:
        return self.graph.outputs[reserved.RESULT]

    @property
    def parameters(self) -> list[str]:
        return list(self.graph.named_inputs())

    @cached_property
    def ends(self) -> tuple[float, float] | None:
        """The least and the greatest value, if all that it does is limit one parameter."""
        inputs = self.graph.inputs
        if len(inputs) > 1 or self.relation == "==" or not is_affine([self.margin], inputs):
            return None
        line = self.graph.returning({"offset": self.margin, "slope": jacobian(self.margin, inputs)[0].values})
        offset, slope = map(float, evaluate(line, {self.parameters[0]: 0.0}).values())
        if not slope or math.isnan(limit := -offset / slope + 0.0):
            return None
        # The number next to zero would be of no use to a solver.
        limit = math.nextafter(limit, slope * math.inf) if self.relation == ">" and 0 < abs(limit) < math.inf else limit
        return (limit, math.inf) if slope > 0 else (-math.inf, limit)
