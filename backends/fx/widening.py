"""Find the values that half precision cannot hold: 300² is past float16's range, and bfloat16 has no position 257.

A module's float32 graph also runs on half-precision tensors, once it is converted or under autocast.
"""

from __future__ import annotations

from collections.abc import Collection

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import rough_size
from mxjit.passes.decompose import spell_out_thin_products
from mxjit.passes.rewrite import LAYOUT, PRODUCTS

_SCALING = {*PRODUCTS, *LAYOUT, ops.neg, ops.select}
_GATHERING = {*LAYOUT, ops.sum_, ops.max_}


def with_dots_as_sums(graph: Graph) -> Graph:
    """Autocast would narrow a contraction whatever its operands are."""

    def is_dot(product: Node) -> bool:
        left, right, result = ops.split_spec(product.attrs["spec"])
        return product.dtype == "f32" and left == right != result

    return spell_out_thin_products(graph, is_dot)


def exact_inputs(graph: Graph) -> list[Node]:
    """The data that positions are computed from, or that are only compared, as the lengths of padded sequences are."""
    compared: set[Node] = set()
    for node in reversed(graph.nodes):
        uses = (user.dtype == "bool" or (user.op in LAYOUT and user in compared) for user in graph.users[node])
        if node not in graph.outputs.values() and all(uses):
            compared.add(node)
    behind = set(walk(filter(_makes_positions, graph.nodes)))
    return [node for node in graph.named_inputs("data").values() if node in compared or node in behind]


def _makes_positions(node: Node) -> bool:
    if node.op is ops.scan:
        return any(map(_makes_positions, node.attrs["body"].nodes))
    return node.op is ops.cast and node.dtype == "i64"


def exact_nodes(graph: Graph, given: Collection[Node]) -> set[Node]:
    """Positions, counts, noise and all else that no float input bears on. They are narrowed only on meeting one."""
    exact = {node for node in graph.inputs if node in given or node.dtype == "i64"}
    for node in graph.nodes[len(graph.inputs) :]:
        if node.op is ops.cast or (node.op not in (ops.scan, ops.call) and exact.issuperset(node.args)):
            exact.add(node)
    return exact


def wide_nodes(graph: Graph, exact: Collection[Node]) -> dict[Node, Node]:
    """The nodes to compute in float32, each with the value to whose precision it then returns.

    They run from the squares to where their sum meets a larger value again, as in x / √mean(x²).
    """
    wide: dict[Node, Node] = {}
    statistics: set[Node] = set()
    for node in (node for node in graph.nodes if node.dtype in ("f32", "bool") and node not in exact):
        fed = next((arg for arg in node.args if arg in statistics), None)
        if fed and (node.op.elementwise or node.op in _GATHERING):
            wide[node] = wide[fed]
            if node.dtype == "f32" and rough_size(node.shape, 2) <= rough_size(fed.shape, 2):
                statistics.add(node)
        for path in _paths_to_squares(node, exact) if node.op is ops.sum_ else ():
            base = path[-1].args[0]
            wide |= dict.fromkeys(path, wide.get(base, base))
            statistics.add(node)
    return wide


def _paths_to_squares(total: Node, exact: Collection[Node]) -> list[tuple[Node, ...]]:
    """From a sum down to each power in its summand, or product of two like arrays."""
    found, seen = [], set()
    pending: list[tuple[Node, ...]] = [(total, *total.args)]
    while pending:
        path = pending.pop()
        node = path[-1]
        is_power = node.op is ops.pow_ and node.args[0].rank > 0
        if is_power or (node.op is ops.mul and node.args[0].shape == node.args[1].shape and node.rank > 0):
            found.append(path)
        if node.op in _SCALING and node not in seen:
            seen.add(node)
            pending += [(*path, arg) for arg in node.args if arg not in exact]
    return found
