"""Which axes of a graph's inputs are the rows of a table, or are slid along by windows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, rough_size
from mxjit.passes.unrolling import one_step

# An input's name, and one of its axes.
Axis: TypeAlias = tuple[str, int]
Mark = TypeVar("Mark", bound=Hashable)


def table_axes(sample: Graph) -> dict[Axis, set[str]]:
    """For each axis whose entries are looked up, also by way of a computed table, the inputs that number them."""

    def marks(node: Node) -> Iterator[tuple[int, str]]:
        for source in walk(node.args[1:]) if node.op is ops.take else ():
            if source.attrs.get("role") == "data" and source.dtype == "i64":
                yield node.attrs["shared"], source.attrs["name"]

    return _traced(sample, marks)


def slid_axes(sample: Graph) -> set[Axis]:
    """Those along which a convolution or a pooling takes every place alike."""
    sliding = (ops.windows, ops.overlap)
    return set(_traced(sample, lambda node: [(node.attrs["axis"], True)] if node.op in sliding else []))


def result_axes(sample: Graph) -> set[Axis]:
    """Those that run along the result's last axis, as the rows of an embedding do if its weights are tied."""
    return set(_traced(sample, lambda node: [], of_result=[True]))


def axis_labels(node: Node) -> list[list[Hashable]]:
    """Labels for the axes of each operand and then of the result. Axes that run together share a label."""
    own: list[Hashable] = [*range(node.args[0].rank)]
    match node.op:
        case ops.contract:
            return [[*labels] for labels in ops.split_spec(node.attrs["spec"])]
        case ops.transpose:
            return [own, [*node.attrs["order"]]]
        case ops.reshape:
            return [_places(node.args[0].shape), _places(node.shape)]
        case ops.windows:
            return [own, [*own[: node.attrs["axis"]], "window", "tap", *own[node.attrs["axis"] + 1 :]]]
        case ops.overlap:
            return [own, [*own[: node.attrs["axis"]], "place", *own[node.attrs["axis"] + 2 :]]]
        case ops.take | ops.scatter:
            shared = node.attrs["shared"]
            index: list[Hashable] = [axis if axis < shared else ("index", axis) for axis in range(node.args[1].rank)]
            table: list[Hashable] = own if node.op is ops.take else [*range(node.rank)]
            rows = [*index, *table[shared + 1 :]]
            return [table, index, rows] if node.op is ops.take else [rows, index, table]
    if "axes" in node.attrs:
        return [own, [axis for axis in own if axis not in node.attrs["axes"]]]
    # Broadcasting aligns the last axes, and an axis of length one runs with no other.
    return [
        [(axis - each.rank, size) if size != 1 else object() for axis, size in enumerate(each.shape)]
        for each in (*node.args, node)
    ]


def _places(shape: Shape) -> list[Hashable]:
    """An axis survives a reshape if as many entries lie before it and along it."""
    return [(rough_size(shape[:axis]), size) if size != 1 else object() for axis, size in enumerate(shape)]


def _traced(
    sample: Graph, marks: Callable[[Node], Iterable[tuple[int, Mark]]], of_result: Iterable[Mark] = ()
) -> dict[Axis, set[Mark]]:
    """Follow marks back to the inputs: from axes of the nodes' first operands, and from the result's last axis."""
    graph, found = one_step(sample), defaultdict[Node, set[tuple[int, Mark]]](set)
    for mark in of_result:
        found[graph.outputs[reserved.RESULT]].add((graph.outputs[reserved.RESULT].rank - 1, mark))
    for node in reversed(graph.nodes):
        if not node.args:
            continue
        found[node.args[0]].update(marks(node))
        *operands, result = axis_labels(node)
        for arg, labels in zip(node.args, operands, strict=True):
            found[arg] |= {(labels.index(result[axis]), mark) for axis, mark in found[node] if result[axis] in labels}
    axes = defaultdict[Axis, set[Mark]](set)
    for name, node in sample.named_inputs().items():
        for axis, mark in found[node]:
            axes[name, axis].add(mark)
    return dict(axes)
