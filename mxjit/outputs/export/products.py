"""Contractions that are plain matrix products, which read better and run in more places than an einsum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N


@dataclass(frozen=True)
class MatrixProduct:
    """`left @ right`, after swapping the last two axes of `right` if it is `turned`."""

    left: Node
    right: Node
    turned: bool
    # The labels of that product's axes.
    labels: str


def matrix_product(node: Node) -> MatrixProduct | None:
    """The product that has the contraction's entries, though perhaps with its axes in another order."""
    *labels, result = ops.split_spec(node.attrs["spec"])
    pairs = list(zip(node.args, labels, strict=True))
    found = []
    for (left, ours), (right, theirs) in (pairs, pairs[::-1]):
        inner, stack = ours[-1:], theirs[:-2]
        kept = theirs[-2:].replace(inner, "")
        if inner and inner in theirs[-2:] and stack in ("", ours[:-2]) and (not stack or len(ours) == len(theirs)):
            product = MatrixProduct(left, right, len(theirs) > 1 and theirs[-1] == inner, ours[:-1] + kept)
            # With the batch among the columns, the result would be the transpose of what is wanted.
            is_natural = N in left.shape or N not in right.shape
            found += [product] if is_natural and sorted(product.labels) == sorted(result) else []
    return min(found, key=lambda each: (N not in each.left.shape, each.labels != result), default=None)


def with_plain_products(graph: Graph) -> Graph:
    """Each matrix product gives its axes in their natural order, and a transpose follows if need be."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.contract or (product := matrix_product(node)) is None:
            return None
        left, right, result = ops.split_spec(node.attrs["spec"])
        plain = ops.contract(*args, spec=f"{left},{right}->{product.labels}")
        return ops.transposed(plain, [product.labels.index(label) for label in result])

    return graph.map_bodies(with_plain_products).rewrite(visit)
