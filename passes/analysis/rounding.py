"""Find the values whose last bit matters: a GPU's quick 49/49 is just under 1, and its floor is then 0."""

from __future__ import annotations

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node

_TO_WHOLE_NUMBERS = (ops.floor, ops.ceil, ops.round_)


def before_rounding(graph: Graph, is_rounded: bool = False) -> set[Node]:
    """The nodes that lead to a rounding. For the body of a scan that is one of them, `is_rounded` is true."""
    ends = [
        node
        for node in graph.nodes
        if node.op in _TO_WHOLE_NUMBERS or (node.op is ops.scan and before_rounding(node.attrs["body"]))
    ]
    return set(walk(graph.outputs.values() if is_rounded else ends))
