"""Structures that libraries have one call for, found in a batched graph however the formula spelt them.

Each becomes one op of `library`, with its operands laid out as torch and ONNX take them. This is the last step before
code is written: no other pass knows these ops.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Final, TypeAlias

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.passes.cleanup import prune
from mxjit.passes.loops import has_loops
from mxjit.passes.patterns import convolutions, library
from mxjit.passes.patterns.activations import gated
from mxjit.passes.patterns.attending import attended, is_causal_mask

# Given a node and the values that have several uses, the same value by way of a library's op, or None.
Matcher: TypeAlias = Callable[[Node, Container[Node]], Node | None]

_MATCHERS: Final[dict[Op, list[tuple[Op, Matcher]]]] = {
    ops.contract: [(library.attention, attended), (library.convolution, convolutions.convolved)],
    ops.overlap: [(library.transposed_convolution, convolutions.spread)],
    ops.add: [(library.convolution, convolutions.biased)],
    ops.max_: [(library.max_pool, convolutions.pooled)],
    ops.sum_: [(library.avg_pool, convolutions.pooled)],
    ops.div: [(library.avg_pool, convolutions.averaged)],
    ops.mul: [(library.avg_pool, convolutions.averaged), (library.gelu_tanh, gated)],
}


def with_library_ops(graph: Graph, wanted: Container[Op] = library.OPS) -> Graph:
    graph = with_inside_loops(graph, is_causal_mask) if library.attention in wanted else graph
    matchers = {op: [match for made, match in rows if made in wanted] for op, rows in _MATCHERS.items()}
    return with_matches(graph, matchers)


def with_matches(graph: Graph, matchers: Mapping[Op, Sequence[Matcher]]) -> Graph:
    """The graph with what the first matcher to fit makes of each node. A matcher sees the new operands."""
    # The body of a solve has yet to be batched, and is matched after that.
    graph = graph.map_bodies(lambda body: with_matches(body, matchers), of=ops.scan)
    outputs = set(graph.outputs.values())
    shared: set[Node] = set()

    def visit(node: Node, args: Sequence[Node]) -> Node:
        new, users = _rebuilt(node, args), graph.users[node]
        is_shared = len(users) + (node in outputs) > 1
        # The overlaps along several axes are one call, which the last of them finds.
        if is_shared or node.op is not ops.overlap or not _leads_to_overlap(graph, node):
            found = (match(new, shared) for match in matchers.get(new.op, ()))
            new = next(filter(None, found), new)
        if is_shared:
            shared.add(new)
        return new

    return graph.rewrite(visit)


def with_inside_loops(graph: Graph, is_wanted: Callable[[Node], bool]) -> Graph:
    """A loop is handed its masks and counts from outside, where a pattern within it could not see what they are."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.scan:
            return None
        return node.rebuilt(args, body=with_inside_loops(ops.body_with(node, args, is_wanted), is_wanted))

    return prune(graph.rewrite(visit)) if has_loops(graph) else graph


def _rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """What arranges one call's result merges with what the graph did to it next."""
    if node.op is ops.transpose and args[0] is not node.args[0]:
        return ops.transposed(args[0], node.attrs["order"])
    if node.op is ops.reshape and args[0] is not node.args[0]:
        return ops.reshaped(args[0], node.shape)
    return node.rebuilt(args)


def _leads_to_overlap(graph: Graph, node: Node) -> bool:
    while len(graph.users[node]) == 1 and graph.users[node][0].op is ops.transpose:
        node = graph.users[node][0]
    return [user.op for user in graph.users[node]] == [ops.overlap]
