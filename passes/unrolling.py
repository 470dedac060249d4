"""Write out each scan step by step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node


def unroll_loops(graph: Graph) -> Graph:
    """The same graph with no scan in it."""
    results: dict[Node, list[Node]] = {}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.scan:
            results[node] = _steps(node, args)
        return results[node.args[0]][node.attrs["index"]] if node.op is ops.get else None

    return graph.rewrite(visit)


def _steps(scan: Node, args: Sequence[Node]) -> list[Node]:
    body = unroll_loops(scan.attrs["body"])
    return ops.run_steps(scan, args, body.inline, lambda x, time: ops.element(x, 0, time), partial(ops.stack, axis=0))
