"""Values whose axes have labels, so that a pattern need not care how they happen to be laid out."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from mxjit.ir import interpreter, ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Array, Dim, is_fixed, size_of

Labels: TypeAlias = Sequence[Hashable]
# The entries of the largest array that is computed in order to see what it is.
LARGEST_KNOWN = 2**26


class View(NamedTuple):
    node: Node
    labels: Labels

    @staticmethod
    def of(node: Node) -> View:
        return View(node, [object() for _ in node.shape])

    @property
    def sizes(self) -> dict[Hashable, Dim]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    @property
    def long(self) -> list[Hashable]:
        """The labels of the axes that are longer than 1."""
        return [label for label, size in self.sizes.items() if size != 1]

    def bare(self, stop: Container[Node] = ()) -> View:
        """What lies behind transposes, and behind reshapes that only add or drop axes of length 1."""
        view = self
        while view.node.op in (ops.transpose, ops.reshape) and view.node not in stop:
            (x,), order = view.node.args, view.node.attrs.get("order")
            if order is not None:
                view = View(x, [view.labels[order.index(axis)] for axis in range(x.rank)])
            elif [dim for dim in x.shape if dim != 1] == [view.sizes[label] for label in view.long]:
                long = iter(view.long)
                view = View(x, [object() if dim == 1 else next(long) for dim in x.shape])
            else:
                break
        return view

    def operand(self, node: Node) -> View:
        """An operand of this elementwise op."""
        return View(node, self.labels[self.node.rank - node.rank :])

    def factors(self) -> tuple[View, View]:
        """The operands of this contraction."""
        left, right, result = ops.split_spec(self.node.attrs["spec"])
        labels = {letter: object() for letter in left + right} | dict(zip(result, self.labels, strict=True))
        a, b = self.node.args
        return View(a, [labels[letter] for letter in left]), View(b, [labels[letter] for letter in right])

    def grouped(self, groups: Sequence[Labels]) -> Node:
        """The value with one axis for each group of labels. It must have no long axis besides, and may lack some."""
        view = self.bare()
        sizes, parts = view.sizes, view._parts(groups)
        joined = View(ops.reshaped(view.node, [merged([sizes[label] for label in part]) for part in parts]), parts)
        ordered = [part for group in groups for label in group for part in parts if part[0] == label]
        shape = [merged([sizes.get(label, 1) for label in group]) for group in groups]
        return ops.reshaped(_in_order(joined, ordered), shape)

    def from_groups(self, value: Node, groups: Sequence[Labels]) -> Node:
        """A value with one axis for each group of labels, laid out like this one."""
        sizes, parts = self.sizes, self._parts(groups)
        ordered = [part for group in groups for label in group for part in parts if part[0] == label]
        split = ops.reshaped(value, [merged([sizes[label] for label in part]) for part in ordered])
        return ops.reshaped(_in_order(View(split, ordered), parts), self.node.shape)

    def _parts(self, groups: Sequence[Labels]) -> list[tuple[Hashable, ...]]:
        """The long axes in order, with neighbours that are neighbours in a group too as one: they move together."""
        pairs = {pair for group in groups for pair in pairwise(common(group, self.long))}
        parts: list[tuple[Hashable, ...]] = []
        for label in self.long:
            is_joined = parts and (parts[-1][-1], label) in pairs
            parts.append((*parts.pop(), label) if is_joined else (label,))
        return parts


def _in_order(view: View, labels: Labels) -> Node:
    return ops.transposed(view.node, [view.labels.index(label) for label in labels])


def common(labels: Iterable[Hashable], others: Labels) -> list[Hashable]:
    return [label for label in labels if label in others]


def without(labels: Iterable[Hashable], others: Labels) -> list[Hashable]:
    return [label for label in labels if label not in others]


def can_merge(sizes: Mapping[Hashable, Dim], groups: Iterable[Labels]) -> bool:
    """A symbolic size stays an axis of its own."""
    long = ([sizes[label] for label in group if sizes.get(label, 1) != 1] for group in groups)
    return all(len(dims) < 2 or is_fixed(dims) for dims in long)


def merged(dims: Sequence[Dim]) -> Dim:
    return next((dim for dim in dims if isinstance(dim, str)), None) or math.prod(map(int, dims))


def either_way(node: Node, op: Op) -> Iterator[tuple[Node, Node]]:
    """The operands of a commutative op in both orders, or nothing if the node is another op."""
    if node.op is op:
        yield node.args[0], node.args[1]
        yield node.args[1], node.args[0]


def scaled(node: Node) -> tuple[Node, float] | None:
    """The node as another one times a number."""
    if node.op is ops.div and (divisor := ops.value_of(node.args[1])):
        return node.args[0], 1 / divisor
    for value, factor in either_way(node, ops.mul):
        if (number := ops.value_of(factor)) is not None:
            return value, number
    return None


def known(node: Node) -> Array | None:
    """The node's value, if it is the same in every call."""
    behind = walk([node])
    if any(each.op is ops.input_ or not is_fixed(each.shape) or size_of(each.shape) > LARGEST_KNOWN for each in behind):
        return None
    return interpreter.evaluate(Graph((), {reserved.RESULT: node}), {})[reserved.RESULT]
