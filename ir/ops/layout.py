"""Ops that move elements without changing them. Axes are counted from the front, never negatively."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import OPS, Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.sources import number
from mxjit.ir.types import Array, Dim, DType, Shape, Type, broadcast_shapes, size_of


def check_axes(x: Type, axes: Sequence[int]) -> None:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < len(x.shape) for axis in axes):
        raise InvalidIR(f"{tuple(axes)} are not increasing axes of {x}")


def extent(x: Node | Type, axis: int) -> int:
    """The length of an axis that is neither the batch nor free."""
    return size_of(x.shape[axis : axis + 1])


def _resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _reshape_type(x: Type, *, shape: Shape) -> Type:
    def between_symbols(dims: Shape) -> list[Dim]:
        runs: list[Any] = [1]
        for dim in dims:
            runs[-1:] = [runs[-1], dim, 1] if isinstance(dim, str) else [runs[-1] * dim]
        return runs

    if between_symbols(x.shape) != between_symbols(shape):
        raise InvalidIR(f"cannot reshape {x} to {shape}")
    return Type(x.dtype, shape)


@op(
    _reshape_type,
    derivative=lambda g, y, x, *, shape: reshaped(g, x.shape),
    batching=lambda node, args, size: node.rebuilt(args, shape=(size, *node.shape)),
    cost=traits.view,
    attributes={"shape": traits.is_shape},
)
def reshape(x: Array, *, shape: tuple[int, ...]) -> Array:
    """Regroup the axes between those of a symbolic size, each of which stays an axis of its own."""
    return x.reshape(shape)


def _broadcast_type(x: Type, *, shape: Shape) -> Type:
    if broadcast_shapes(x.shape, shape) != shape:
        raise InvalidIR(f"cannot broadcast {x} to {shape}")
    return Type(x.dtype, shape)


def lined_up(node: Node, args: Sequence[Node], size: Dim) -> list[Node]:
    """Operands that broadcast, for a batching rule. Axes line up from the right, so the new one is kept far left."""
    return [
        reshaped(arg, (size, *(1,) * (node.rank - single.rank), *single.shape))
        if traits.is_stacked(arg, single)
        else arg
        for arg, single in zip(args, node.args, strict=True)
    ]


@op(
    _broadcast_type,
    derivative=lambda g, y, x, *, shape: unbroadcast(g, x.shape),
    batching=lambda node, args, size: node.rebuilt(lined_up(node, args, size), shape=(size, *node.shape)),
    cost=traits.view,
    attributes={"shape": traits.is_shape},
)
def broadcast(x: Array, *, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


def _transpose_type(x: Type, *, order: tuple[int, ...]) -> Type:
    if sorted(order) != list(range(len(x.shape))):
        raise InvalidIR(f"{order} is not an order of the axes of {x}")
    return Type(x.dtype, tuple(x.shape[axis] for axis in order))


@op(
    _transpose_type,
    derivative=lambda g, y, x, *, order: transposed(g, [order.index(i) for i in range(x.rank)]),
    batching=lambda node, args, size: node.rebuilt(args, order=(0, *(axis + 1 for axis in node.attrs["order"]))),
    cost=traits.view,
    attributes={"order": traits.are_counts},
)
def transpose(x: Array, *, order: tuple[int, ...]) -> Array:
    return x.transpose(order)


def _flip_type(x: Type, *, axis: int) -> Type:
    check_axes(x, [axis])
    return x


@op(
    _flip_type,
    derivative=lambda g, y, x, *, axis: y.op(g, axis=axis),
    batching=traits.shifts_axis,
    cost=traits.pass_over_result,
    attributes=traits.ALONG_AXIS,
)
def flip(x: Array, *, axis: int) -> Array:
    return np.flip(x, axis)


def _slice_type(x: Type, *, axis: int, start: int, stop: int) -> Type:
    check_axes(x, [axis])
    if not 0 <= start < stop <= extent(x, axis):
        raise InvalidIR(f"{start}:{stop} is not within axis {axis} of {x}")
    return Type(x.dtype, _resized(x.shape, axis, stop - start))


@op(
    _slice_type,
    derivative=lambda g, y, x, *, axis, start, stop: padded(g, axis, start, extent(x, axis) - stop),
    batching=traits.shifts_axis,
    cost=traits.view,
    attributes=dict.fromkeys(("axis", "start", "stop"), traits.is_count),
)
def slice_(x: Array, *, axis: int, start: int, stop: int) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _concat_type(*parts: Type, axis: int) -> Type:
    check_axes(parts[0], [axis])
    if len({(part.dtype, _resized(part.shape, axis, 0), len(part.shape)) for part in parts}) > 1:
        raise InvalidIR(f"cannot join {', '.join(map(str, parts))} along axis {axis}")
    return Type(parts[0].dtype, _resized(parts[0].shape, axis, sum(extent(part, axis) for part in parts)))


def part_bounds(parts: Sequence[Node], axis: int) -> list[tuple[Node, int, int]]:
    """Each part of a concatenation, with where it starts and stops."""
    edges = itertools.accumulate((extent(part, axis) for part in parts), initial=0)
    return [(part, start, stop) for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True)]


def _concat_derivative(g: Node, y: Node, *parts: Node, axis: int) -> list[Node]:
    return [slice_(g, axis=axis, start=start, stop=stop) for _, start, stop in part_bounds(parts, axis)]


def _concat_batching(node: Node, args: Sequence[Node], size: Dim) -> Node:
    stacks = [broadcast_to(arg, (size, *single.shape)) for arg, single in zip(args, node.args, strict=True)]
    return traits.shifts_axis(node, stacks, size)


@op(
    _concat_type,
    derivative=_concat_derivative,
    batching=_concat_batching,
    cost=traits.pass_over_result,
    attributes=traits.ALONG_AXIS,
)
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


# Builders. Each gives its operand back where there is nothing to do.


def reshaped(x: Node, shape: Sequence[Dim]) -> Node:
    while x.op is reshape and x.shape != tuple(shape):
        x = x.args[0]
    return x if x.shape == tuple(shape) else reshape(x, shape=tuple(shape))


def broadcast_to(x: Node, shape: Sequence[Dim]) -> Node:
    return x if x.shape == tuple(shape) else broadcast(x, shape=tuple(shape))


def transposed(x: Node, order: Sequence[int]) -> Node:
    if x.op is transpose:
        x, order = x.args[0], [x.attrs["order"][axis] for axis in order]
    return x if list(order) == sorted(order) else transpose(x, order=tuple(order))


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return transposed(x, order)


def aligned(x: Node, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> Node:
    """x, whose axes have these labels, arranged to broadcast along the wanted axes, which include its own."""
    ordered = transposed(x, [labels.index(label) for label in wanted if label in labels])
    shape = [x.shape[labels.index(label)] if label in labels else 1 for label in wanted]
    return reshaped(ordered, shape) if labels else x


def with_unit_axes(x: Node, axes: Sequence[int]) -> Node:
    """Put back, with length one, the axes that a reduction removed, so that it broadcasts against its operand."""
    if list(axes) == list(range(len(axes))):
        return x
    dims = iter(x.shape)
    return reshaped(x, [1 if axis in axes else next(dims) for axis in range(x.rank + len(axes))])


def full(value: float, shape: Sequence[Dim], dtype: DType) -> Node:
    return broadcast_to(number(value, dtype), shape)


def zeros_along(like: Node, axis: int, length: int) -> Node:
    """Zeros that can be joined to `like` along the axis."""
    return full(0, _resized(like.shape, axis, length), like.dtype)


def padded(x: Node, axis: int, before: int, after: int) -> Node:
    """x between runs of zeros."""
    head, tail = ([zeros_along(x, axis, count)] if count else [] for count in (before, after))
    return concat(*head, x, *tail, axis=axis) if before or after else x


def element(x: Node, axis: int, index: int) -> Node:
    """One position along an axis, without that axis."""
    return reshaped(slice_(x, axis=axis, start=index, stop=index + 1), x.shape[:axis] + x.shape[axis + 1 :])


def stack(parts: Sequence[Node], axis: int) -> Node:
    """Join along a new axis."""
    return concat(*(reshaped(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts), axis=axis)


def unbroadcast(g: Node, shape: Shape) -> Node:
    """Sum over the axes along which a value of this shape was stretched."""
    aligned = (1,) * (g.rank - len(shape)) + shape
    axes = tuple(axis for axis, dim in enumerate(aligned) if dim != g.shape[axis])
    return reshaped(OPS["sum"](g, axes=axes) if axes else g, shape)
