"""Clean-up passes. They suit any typed graph, and keep its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.passes.rewrite import RuleSet

# The driver merges equal nodes as it goes, so with no rules it is common subexpression elimination.
merge_common = RuleSet()


def prune(graph: Graph, fired: list[str] | None = None) -> Graph:
    """Remove dead code. A graph holds no unused node, so all of it is in scans: results, carries and operands."""
    while True:
        pruned = _prune_once(graph, [] if fired is None else fired)
        if pruned is graph:
            return graph
        graph = pruned  # an operand that went may have been the last use of an earlier scan's result


def _prune_once(graph: Graph, fired: list[str]) -> Graph:
    smaller: dict[Node, tuple[Graph, list[int], list[int]]] = {}
    for node in graph.nodes:
        if node.op is ops.scan:
            body = node.attrs["body"]
            operands, results = _live(body, node.attrs["carries"], {get.attrs["index"] for get in graph.users[node]})
            if (len(operands), len(results)) != (len(body.inputs), len(body.outputs)):
                fired.append("dead_scan_values")
                outputs = list(body.outputs.items())
                body = Graph(tuple(body.inputs[i] for i in operands), dict(outputs[i] for i in results), body.names)
            body = prune(body, fired)
            if body is not node.attrs["body"]:
                smaller[node] = body, operands, results
    if not smaller:
        return graph

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node in smaller:
            body, operands, _ = smaller[node]
            carries, sequences, _ = map(sum, ops.scan_groups(node, [index in operands for index in range(len(args))]))
            return node.rebuilt([args[index] for index in operands], body=body, carries=carries, sequences=sequences)
        if node.op is ops.get and node.args[0] in smaller:
            return ops.get(*args, index=smaller[node.args[0]][2].index(node.attrs["index"]))
        return None

    return graph.rewrite(visit)


def _live(body: Graph, carries: int, used: set[int]) -> tuple[list[int], list[int]]:
    """The positions of the operands and results that the used results need."""
    outputs = list(body.outputs.values())
    while True:
        reached = set(walk(outputs[index] for index in used))
        operands = {index for index, node in enumerate(body.inputs) if node in reached}
        needed = {index for index in operands | used if index < carries}
        if needed <= used:
            return sorted(operands | needed), sorted(used)
        used = used | needed
