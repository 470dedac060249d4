"""Fix what a graph otherwise takes as inputs: whether it is training, which rows are real, and its free lengths."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N, Shape, Type, sized, with_sizes


def has_modes(sample: Graph) -> bool:
    """Whether training differs from evaluation: by dropout, noise or a batch's statistics."""
    return reserved.TRAINING in sample.named_inputs()


def in_mode(sample: Graph, *, training: bool) -> Graph:
    """The graph for one mode. Outside training nothing is drawn, no statistic moves, and the rows are independent."""
    in_evaluation = {reserved.TRAINING: 0, reserved.ROW_KEY: 0, reserved.DRAW: 0, reserved.PRESENT: 1}
    fixed = {reserved.TRAINING: 1} if training else in_evaluation

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.input_ and node.attrs["name"] in fixed:
            return ops.number(fixed[node.attrs["name"]], node.dtype)
        if training or node.op not in (ops.uniform, ops.over_rows):
            return None
        return ops.full(0.5, node.shape, node.dtype) if node.op is ops.uniform else args[0]

    def rewritten(graph: Graph) -> Graph:
        return graph.map_bodies(rewritten).rewrite(visit)

    return rewritten(sample.returning(sample.outputs if training else sample.results))


def pooled_axes(sample: Graph) -> list[Shape]:
    """For each statistic of a batch, the sizes of what it pools within one row."""
    present = sample.named_inputs().get(reserved.PRESENT)
    summed = (node.args[0] for node in sample.nodes if node.op is ops.over_rows)
    counts = [each.args[1] for each in summed if each.op is ops.mul and each.args[0] is present]
    return [
        tuple(dim for node in walk([count]) for dim in node.shape or [int(ops.value_of(node) or 1)]) for count in counts
    ]


def with_rows_present(batched: Graph, present: Callable[[Node], Node]) -> Graph:
    """The graph with what `present` makes of the input `row.present` in its place."""
    if (given := batched.named_inputs().get(reserved.PRESENT)) is None:
        return batched
    graph = batched.rewrite(lambda node, _: present(node) if node is given else None)
    return graph.returning(graph.outputs)


def lengths_of(graph: Graph) -> set[str]:
    return {dim for node in graph.inputs for dim in node.shape if isinstance(dim, str)} - {N}


def with_lengths(graph: Graph, lengths: Mapping[str, int]) -> Graph:
    """The graph with these numbers for its free lengths."""

    def visit(node: Node, args: Sequence[Node]) -> Node:
        attrs = dict(with_sizes(node.attrs, lengths))
        if node.op is ops.input_:
            attrs["type"] = Type(node.dtype, sized(node.shape, lengths))
        elif node.op is ops.scan:
            attrs["body"] = with_lengths(attrs["body"], lengths)
        return node.rebuilt(args, **attrs)

    return graph.rewrite(visit) if lengths else graph
