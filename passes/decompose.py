"""Expand fused ops into primitives, for back ends that write their own arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op

# Powers that are far cheaper, and no less exact, without exp and log.
_POWERS: dict[float | None, Callable[[Node], Node]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (square := x * x) * square,
    0.5: ops.sqrt,
    -0.5: lambda x: 1.0 / ops.sqrt(x),
    -1: lambda x: 1.0 / x,
    -2: lambda x: 1.0 / (x * x),
}


def decompose(graph: Graph, keep: Container[Op] = ()) -> Graph:
    """The graph in primitives and the ops in `keep`. Expansions repeat work, so clean up afterwards."""
    return expand(graph, lambda node: node.op is ops.pow_ or node.op not in keep)


def expand(graph: Graph, where: Callable[[Node], bool]) -> Graph:
    """Write each of the chosen nodes in simpler ops, if there are any, and so on for those."""

    def expands(node: Node) -> bool:
        is_fused = ops.value_of(node.args[1]) in _POWERS if node.op is ops.pow_ else node.op.expansion is not None
        return is_fused and where(node)

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if not expands(node):
            return None
        expansion = node.op.expansion
        return expansion(*args, **node.attrs) if expansion else _POWERS[ops.value_of(args[1])](args[0])

    while any(map(expands, graph.nodes)):
        graph = graph.rewrite(visit)
    return graph.map_bodies(lambda body: expand(body, where))


def spell_out_thin_products(graph: Graph, where: Callable[[Node], bool] = lambda product: True) -> Graph:
    """Write products of a matrix and a vector, and outer products, as `mul` and `sum`, which fuse with neighbours."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.contract or not where(node):
            return None
        left, right, result = ops.split_spec(node.attrs["spec"])
        sizes = ops.label_sizes(node)
        long = [label for label, size in sizes.items() if size != 1]
        if all(any(label not in absent_from for label in long) for absent_from in (left, right, result)):
            return None
        order = [*(label for label in sizes if label not in result), *result]
        terms = ops.aligned(args[0], left, order) * ops.aligned(args[1], right, order)
        return ops.total(terms, range(len(order) - len(result)))

    return graph.rewrite(visit).map_bodies(lambda body: spell_out_thin_products(body, where))
