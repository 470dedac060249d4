"""Check that a graph keeps the IR's rules."""

from __future__ import annotations

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.text import print_lines
from mxjit.ir.types import UNKNOWN, N


def verify(graph: Graph, after: str = "construction", *, typed: bool = True) -> None:
    """Raise InvalidIR, marking the faulty line, unless the graph is closed and well typed."""
    declared = set(graph.inputs)
    if len(graph.named_inputs()) < len(graph.inputs):
        raise InvalidIR(f"after {after}: two inputs share a name\n{graph}")
    for node in graph.nodes:
        fault = _fault(node, declared, typed)
        if fault:
            marked = (f"{line.text}  <-- here" if line.node is node else line.text for line in print_lines(graph))
            raise InvalidIR("\n".join([f"after {after}: {fault}", *marked]))
        if "body" in node.attrs:
            verify(node.attrs["body"], after, typed=typed)


def _fault(node: Node, declared: set[Node], typed: bool) -> str | None:
    if (node.op is ops.input_) != (node in declared):
        return f"{node!r} is not among the graph's inputs, or is there without being one"
    if node.type == UNKNOWN:
        return f"{node!r} has no type" if typed else None
    if node.shape.count(N) > 1 or not all(ops.is_size(dim) and dim for dim in node.shape):
        return f"{node!r} has an impossible shape"
    try:
        inferred = node.op.infer(*(arg.type for arg in node.args), **node.attrs)
    except InvalidIR as error:
        return str(error)
    return None if inferred == node.type else f"{node!r} should have the type {inferred}"
