"""A condition that a formula puts on its parameters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mxjit.ir import reserved
from mxjit.ir.errors import Span
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node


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
