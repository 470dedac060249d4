"""Write out each scan step by step."""

from __future__ import annotations

from collections.abc import Sequence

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
    body, count = unroll_loops(scan.attrs["body"]), scan.attrs["carries"]
    split = count + scan.attrs["sequences"]
    carries, direction, kept = args[:count], -1 if scan.attrs["reverse"] else 1, []
    for time in range(scan.attrs["length"])[::direction]:
        found = body.inline([*carries, *(ops.element(each, 0, time) for each in args[count:split]), *args[split:]])
        carries = found[:count]
        kept.append(found[count:])
    return [*carries, *(ops.stack(history, 0) for history in zip(*kept[::direction], strict=True))]
