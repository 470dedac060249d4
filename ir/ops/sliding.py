"""Sliding windows along one axis, and their transpose. With a product or a reduction they convolve and pool."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Final

import numpy as np

from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import add, and_, float_dtype, le, lt, select
from mxjit.ir.ops.layout import check_axes, concat, element, extent, full, move_axis, padded, reshaped, slice_, stack
from mxjit.ir.ops.lookups import cast, scatter, take
from mxjit.ir.ops.reductions import count_of
from mxjit.ir.ops.sources import iota
from mxjit.ir.types import Array, Dim, DType, Type, is_fixed

# Entry k of window p lies at `start + p * stride + k * dilation`.
_GEOMETRY: Final = {
    **traits.ALONG_AXIS,
    "start": lambda start: type(start) is int and abs(start) < 2**62,
    **dict.fromkeys(("stride", "dilation"), lambda step: traits.is_count(step) and step > 0),
}


def _windows_type(x: Type, *, axis: int, count: Dim, size: Dim, **geometry: Any) -> Type:
    check_axes(x, [axis])
    return Type(float_dtype(x), (*x.shape[:axis], count, size, *x.shape[axis + 1 :]))


def _overlap_type(x: Type, *, axis: int, length: Dim, **geometry: int) -> Type:
    check_axes(x, [axis, axis + 1])
    return Type(float_dtype(x), (*x.shape[:axis], length, *x.shape[axis + 2 :]))


def _windows_derivative(g: Node, y: Node, x: Node, *, axis: int, count: Dim, size: Dim, fill: float, **at: int) -> Node:
    return overlap(g, axis=axis, length=x.shape[axis], **at)


def _overlap_derivative(g: Node, y: Node, x: Node, *, axis: int, length: Dim, **at: int) -> Node:
    return windows(g, axis=axis, count=x.shape[axis], size=x.shape[axis + 1], **at, fill=0.0)


def _windows_expansion(
    x: Node, *, axis: int, count: Dim, size: Dim, start: int, stride: int, dilation: int, fill: float
) -> Node:
    """Shifted copies side by side, or a look-up where a length is free."""
    if isinstance(count, int) and isinstance(size, int) and is_fixed(x.shape[axis : axis + 1]):
        if size <= count:
            return stack([strided(x, axis, start + k * dilation, count, stride, fill) for k in range(size)], axis + 1)
        return stack([strided(x, axis, start + p * stride, size, dilation, fill) for p in range(count)], axis)
    index, inside = _positions([x.shape[axis], count, size], start, stride, dilation, x.dtype, x.rank - 1)
    found = select(inside, take(move_axis(x, axis, 0), index, shared=0), fill)
    return move_axis(move_axis(found, 1, axis + 1), 0, axis)


def _overlap_expansion(x: Node, *, axis: int, length: Dim, start: int, stride: int, dilation: int) -> Node:
    count, size = x.shape[axis : axis + 2]
    if isinstance(length, int) and isinstance(count, int) and isinstance(size, int):
        own, copies, apart, step = (
            (axis + 1, size, dilation, stride) if size <= count else (axis, count, stride, dilation)
        )
        parts = (_spaced(element(x, own, k), axis, step) for k in range(copies))
        return reduce(add, (strided(part, axis, -start - k * apart, length) for k, part in enumerate(parts)))
    index, inside = _positions([length, count, size], start, stride, dilation, x.dtype, x.rank - 2)
    rows = select(inside, move_axis(move_axis(x, axis, 0), axis + 1, 1), 0.0)
    return move_axis(scatter(rows, index, shared=0, size=length), 0, axis)


def _positions(
    sizes: Sequence[Dim], start: int, stride: int, dilation: int, dtype: DType, more_axes: int
) -> tuple[Node, Node]:
    """Where each entry of each window lies, and whether that is within the axis."""
    length, count, size = sizes
    firsts = reshaped(iota(size=count, dtype=dtype) * stride + start, (count, 1))
    places = firsts + iota(size=size, dtype=dtype) * dilation
    inside = and_(le(0.0, places), lt(places, count_of([length], dtype)))
    return cast(select(inside, places, 0.0), dtype="i64"), reshaped(inside, (count, size, *[1] * more_axes))


def _spaced(x: Node, axis: int, step: int) -> Node:
    """Each entry followed by `step - 1` zeros."""
    before, length, after = x.shape[:axis], extent(x, axis), x.shape[axis + 1 :]
    runs = padded(reshaped(x, (*before, length, 1, *after)), axis + 1, 0, step - 1)
    return reshaped(runs, (*before, length * step, *after))


def _places(count: int, size: int, length: int, start: int, stride: int, dilation: int) -> Array:
    """What lies outside the axis has the position `length`."""
    places = start + stride * np.arange(count)[:, None] + dilation * np.arange(size)
    return np.where((places >= 0) & (places < length), places, length)


@op(
    _windows_type,
    derivative=_windows_derivative,
    batching=traits.shifts_axis,
    cost=traits.pass_over_result,
    expansion=_windows_expansion,
    attributes={**_GEOMETRY, "count": traits.is_size, "size": traits.is_size, "fill": traits.is_float},
)
def windows(x: Array, *, axis: int, count: int, size: int, fill: float, **at: int) -> Array:
    """In place of the axis, `count` windows of `size` entries. Outside the axis, an entry is `fill`."""
    beyond = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), fill, x.dtype)
    return np.concatenate([x, beyond], axis).take(_places(count, size, x.shape[axis], **at), axis)


@op(
    _overlap_type,
    derivative=_overlap_derivative,
    batching=traits.shifts_axis,
    cost=traits.pass_over_operand,
    expansion=_overlap_expansion,
    attributes={**_GEOMETRY, "length": traits.is_size},
)
def overlap(x: Array, *, axis: int, length: int, **at: int) -> Array:
    """The transpose of `windows`: the windows in this axis and the next, added up where they lie."""
    total = np.zeros((*x.shape[:axis], length + 1, *x.shape[axis + 2 :]), x.dtype)
    where: Any = (*[slice(None)] * axis, _places(x.shape[axis], x.shape[axis + 1], length, **at))
    np.add.at(total, where, x)
    return total.take(np.arange(length), axis)


def strided(x: Node, axis: int, start: int, count: Dim, step: int = 1, fill: float = 0.0) -> Node:
    """`count` entries from `start` on, with `fill` for those outside the axis."""
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if (start, count, step) == (0, length, 1):
        return x
    if isinstance(count, str) or isinstance(length, str):
        single = windows(x, axis=axis, count=count, size=1, start=start, stride=step, dilation=1, fill=fill)
        return reshaped(single, (*before, count, *after))
    stop = start + count * step
    low, high = max(start, 0), min(stop, length)
    if low >= high:
        return full(fill, (*before, count, *after), x.dtype)
    head, tail = ([full(fill, (*before, n, *after), x.dtype)] if n else [] for n in (low - start, stop - high))
    inside = x if high - low == length else slice_(x, axis=axis, start=low, stop=high)
    run = concat(*head, inside, *tail, axis=axis) if head or tail else inside
    return run if step == 1 else element(reshaped(run, (*before, count, step, *after)), axis + 1, 0)
