"""Look-ups as comparisons with every row's number. A table in registers is small, and no index is ever followed."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node


def with_lookups_as_sums(graph: Graph) -> Graph:
    return graph.map_bodies(with_lookups_as_sums).rewrite(_as_sum)


def _as_sum(node: Node, args: Sequence[Node]) -> Node | None:
    """The terms have the index's axes, then the table's rows, then the axes of a row."""
    if node.op not in (ops.take, ops.scatter):
        return None
    (values, index), shared = args, node.attrs["shared"]
    size = (values if node.op is ops.take else node).shape[shared]
    numbers = ops.reshaped(ops.cast(index, dtype=node.dtype), (*index.shape, 1))
    is_own = ops.eq(numbers, ops.iota(size=size, dtype=node.dtype))
    own_axes, row_axis = range(shared, index.rank), range(index.rank, index.rank + 1)
    lacking, summed = (own_axes, row_axis) if node.op is ops.take else (row_axis, own_axes)
    terms = ops.reshaped(values, (*values.shape[: lacking.start], *[1] * len(lacking), *values.shape[lacking.start :]))
    is_own = ops.reshaped(is_own, (*is_own.shape, *[1] * (terms.rank - is_own.rank)))
    return ops.total(ops.select(is_own, terms, 0.0), summed)
