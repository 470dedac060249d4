"""Graphs in which the rows of a batch depend on each other. Their kernels hold a whole batch in one block."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.backends.native import sweeps
from mxjit.backends.native.arithmetic import NEUTRAL
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.lower import COMBINERS
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N, Type

# An input that the kernel makes itself: above zero for the batch's own rows, and zero for those that fill up the block.
LIVE = "row.live"


def is_coupled(graph: Graph) -> bool:
    return sweeps.has_totals(graph) or any(N not in node.shape for node in graph.outputs.values())


def with_live_totals(graph: Graph) -> Graph:
    """The graph with only live rows in its totals. No cotangent then reaches the others."""
    live = ops.declare(LIVE, "data", Type(Elements.of(graph).dtype, (N,)))
    return _masked_totals(graph, live)


def _masked_totals(graph: Graph, live: Node) -> Graph:
    def masked(x: Node, neutral: float) -> Node:
        if N not in x.shape or x.dtype == "i64":
            return x
        return ops.select(ops.lt(0.0, ops.reshaped(live, [N if dim == N else 1 for dim in x.shape])), x, neutral)

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.scan and sweeps.has_totals(node.attrs["body"]):
            return node.rebuilt([*args, live], body=_masked_totals(node.attrs["body"], live.rebuilt((), role="local")))
        neutral = NEUTRAL[COMBINERS.get(node.op, "add")]
        return node.rebuilt([masked(arg, neutral) for arg in args]) if sweeps.is_total(node) else None

    rewritten = graph.rewrite(visit)
    return Graph((*rewritten.inputs, live), rewritten.outputs)
