"""Make one wide product of a loop's many narrow ones, for back ends that pay for each call of a library."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Type
from mxjit.passes.loops import rewrite_loops


class _Product(NamedTuple):
    """A product of a value that changes at each step and a weight that does not."""

    value: Node
    weight: Node
    # For (value, weight).
    spec: str

    @property
    def kind(self) -> tuple[str, Type, Type]:
        return self.spec, self.value.type, self.weight.type

    def weight_axis(self, *, summed: bool) -> int | None:
        """An axis of the weight that is summed away, or one that only it brings to the result."""
        value, weight, result = ops.split_spec(self.spec)
        absent_from = result if summed else value
        return next((axis for axis, label in enumerate(weight) if label not in absent_from), None)


def merge_products(graph: Graph) -> Graph:
    """In each scan, `U h` and `V h` become slices of `[U; V] h`, and `U a + V b` becomes `[U V] [a; b]`."""
    return rewrite_loops(graph, _merged)


def _merged(loop: ops.Loop) -> list[Node]:
    inner = dict.fromkeys(loop.inner_nodes())
    products = {node: product for node in inner if (product := _as_product(node, inner))}
    siblings: dict[object, list[Node]] = defaultdict(list)
    for node, product in products.items():
        siblings[product.value, product.kind].append(node)
    alone = {group[0]: products[group[0]] for group in siblings.values() if len(group) == 1}

    new: dict[Node, Node] = {}
    for node in walk(loop.roots):
        product = products.get(node)
        with at(node.span):
            if product and node not in new and node not in alone:
                group = siblings[product.value, product.kind]
                new |= zip(group, _side_by_side(new[product.value], [products[each] for each in group]), strict=False)
            elif node.op is ops.add and (joined := _joined_sum(list(_terms(node)), alone, new)):
                new[node] = joined
        if node not in new:
            new[node] = node.rebuilt([new[arg] for arg in node.args])
    return loop.with_roots([new[root] for root in loop.roots]).results()


def _as_product(node: Node, inner: Container[Node]) -> _Product | None:
    if node.op is not ops.contract or all(arg in inner for arg in node.args):
        return None
    (first, second), (left, right, result) = node.args, ops.split_spec(node.attrs["spec"])
    if first in inner:
        return _Product(first, second, node.attrs["spec"])
    return _Product(second, first, f"{right},{left}->{result}")


def _side_by_side(value: Node, products: Sequence[_Product]) -> list[Node]:
    """The results of products that share their value, or nothing if their weights cannot be stacked."""
    first, axis = products[0], products[0].weight_axis(summed=False)
    if axis is None:
        return []
    wide = ops.contract(value, ops.concat(*(each.weight for each in products), axis=axis), spec=first.spec)
    _, weight, result = ops.split_spec(first.spec)
    bounds = ops.part_bounds([each.weight for each in products], axis)
    return [ops.slice_(wide, axis=result.index(weight[axis]), start=start, stop=stop) for _, start, stop in bounds]


def _terms(total: Node) -> Iterator[Node]:
    """The terms of a sum that leans left, as sums of cotangents do."""
    while total.op is ops.add:
        total, last = total.args
        yield last
    yield total


def _joined_sum(terms: Sequence[Node], products: dict[Node, _Product], new: dict[Node, Node]) -> Node | None:
    """The sum with its like products as one, if it has several."""
    found = [products[term] for term in terms if term in products]
    alike = [each for each in found if each.kind == found[0].kind]
    if len(alike) < 2 or (axis := (first := alike[0]).weight_axis(summed=True)) is None:
        return None
    value, weight, _ = ops.split_spec(first.spec)
    values = ops.concat(*(new[each.value] for each in alike), axis=value.index(weight[axis]))
    joined = ops.contract(values, ops.concat(*(each.weight for each in alike), axis=axis), spec=first.spec)
    return reduce(ops.add, (new[term] for term in terms if products.get(term) not in alike), joined)
