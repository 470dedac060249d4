"""Typed values whose leading axes stand for indices, and the operations that line those axes up."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mxjit.ir import ops
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Dim, Shape, rough_size


@dataclass(frozen=True, slots=True)
class Value:
    node: Node
    # What each leading axis runs over.
    indices: tuple[Hashable, ...] = ()

    @property
    def lead(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> Shape:
        """The value's own shape, after the indices."""
        return self.node.shape[self.lead :]

    @property
    def extents(self) -> dict[Hashable, Dim]:
        return dict(zip(self.indices, self.node.shape, strict=False))

    def holding(self, node: Node) -> Value:
        return Value(node, self.indices)

    def reshaped(self, shape: Sequence[Dim]) -> Value:
        return self.holding(ops.reshaped(self.node, (*self.node.shape[: self.lead], *shape)))


def joint_extents(values: Iterable[Value]) -> dict[Hashable, Dim]:
    """Every index of the values, in the order of the one that has most, so that it need not be transposed."""
    ordered = sorted(values, key=lambda value: -value.lead)
    return {index: extent for value in ordered for index, extent in value.extents.items()}


def aligned(value: Value, indices: Sequence[Hashable], rank: int) -> Node:
    """The value, ready to broadcast against one with these indices and this many axes of its own."""
    if not value.indices:
        return value.node
    order = [value.indices.index(index) for index in indices if index in value.indices]
    node = ops.transposed(value.node, [*order, *range(value.lead, value.node.rank)])
    needed = itertools.dropwhile(lambda index: index not in value.indices, indices)
    padding = [1] * (rank - len(value.shape))
    return ops.reshaped(node, [*(value.extents.get(index, 1) for index in needed), *padding, *value.shape])


def spread(value: Value, extents: Mapping[Any, Dim], shape: Sequence[Dim] | None = None) -> Value:
    """The value with exactly these indices, repeated along those that it lacks."""
    shape = value.shape if shape is None else shape
    node = ops.broadcast_to(aligned(value, list(extents), len(shape)), (*extents.values(), *shape))
    return Value(node, tuple(extents))


def elementwise(op: Op, args: Sequence[Value]) -> Value:
    if not any(arg.indices for arg in args):
        return Value(op(*(arg.node for arg in args)))
    indices, rank = tuple(joint_extents(args)), max(len(arg.shape) for arg in args)
    return Value(op(*(aligned(arg, indices, rank) for arg in args)), indices)


def counter(size: Dim) -> Node:
    return ops.iota(size=size, dtype="f64")


def column(size: Dim) -> Node:
    return ops.reshaped(counter(size), (size, 1))


def contracted(
    a: Value, left: Sequence[Hashable], b: Value, right: Sequence[Hashable], result: Sequence[Hashable]
) -> Value:
    """A contraction over the values' own axes, which have the given labels."""
    indices = tuple(joint_extents([a, b]))
    (a, left), (b, right) = _untransposed(a, left), _untransposed(b, right)
    return Value(
        ops.contract_over(a.node, [*a.indices, *left], b.node, [*b.indices, *right], [*indices, *result]), indices
    )


def _untransposed(value: Value, labels: Sequence[Hashable]) -> tuple[Value, Sequence[Hashable]]:
    """A contraction takes its axes in any order, so `x Wᵀ` need not transpose W."""
    if value.node.op is ops.transpose and value.node.rank == len(labels) == 2:
        return Value(value.node.args[0]), labels[::-1]
    return value, labels


def matmul(a: Value, b: Value) -> Value:
    left, right = (list(range(2 - len(each.shape), 0)) for each in (a, b))
    rows, columns = ["row"] * (len(a.shape) > 1), ["column"] * (len(b.shape) > 1)
    return contracted(
        a, [*left, *rows, "inner"], b, [*right, "inner", *columns], [*max(left, right, key=len), *rows, *columns]
    )


def sum_of_product(factors: Sequence[Value], summed: Sequence[Hashable]) -> Value:
    """Contract the factors in pairs, the smallest result first. Their own axes must agree without stretching."""
    rank = max(len(factor.shape) for factor in factors)
    # Own axes become indices too, labelled by their distance from the end.
    pending = [Value(each.node, (*each.indices, *range(-len(each.shape), 0))) for each in factors]
    extents = joint_extents(pending)

    def survivors(pair: tuple[Value, Value]) -> list[Hashable]:
        needed = {index for other in pending if not any(other is each for each in pair) for index in other.indices}
        present = dict.fromkeys([*pair[0].indices, *pair[1].indices])
        kept = [index for index in present if index not in summed or index in needed]
        return sorted(kept, key=lambda index: index if isinstance(index, int) else -math.inf)

    while len(pending) > 1:
        pairs = itertools.combinations(pending, 2) if len(pending) < 8 else [(pending[0], pending[1])]
        a, b = min(pairs, key=lambda pair: rough_size([extents[index] for index in survivors(pair)]))
        kept = survivors((a, b))
        product = _contract_pair(_summed(a, [*kept, *b.indices]), _summed(b, [*kept, *a.indices]), kept)
        pending = [product, *(other for other in pending if other is not a and other is not b)]
    last = _summed(pending[0], [index for index in extents if index not in summed])
    return Value(last.node, last.indices[: last.lead - rank])


def _summed(value: Value, kept: Sequence[Hashable]) -> Value:
    axes = [axis for axis, index in enumerate(value.indices) if index not in kept]
    return Value(ops.total(value.node, axes), tuple(index for index in value.indices if index in kept))


def _contract_pair(a: Value, b: Value, kept: Sequence[Hashable]) -> Value:
    if {*a.indices, *b.indices} == set(kept):
        return Value(aligned(a, kept, 0) * aligned(b, kept, 0), tuple(kept))
    return Value(ops.contract_over(a.node, a.indices, b.node, b.indices, kept), tuple(kept))


def diagonal(node: Node, first: int, second: int) -> Node:
    """The entries where two axes agree, along the first of them."""
    places = counter(node.shape[first])
    down, across = (ops.reshaped(places, (*places.shape, *[1] * (node.rank - axis - 1))) for axis in (first, second))
    return ops.total(ops.select(ops.eq(down, across), node, 0.0), [second])
