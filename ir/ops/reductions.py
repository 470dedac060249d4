"""Ops over whole axes. A reduction removes its axes; the softmax family and `normalize` keep the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import abs_, and_, detach, div, eq, float_dtype, indicator, lt, mul, or_, select
from mxjit.ir.ops.functions import exp, log, sqrt
from mxjit.ir.ops.layout import broadcast, broadcast_to, check_axes, full, reshaped, with_unit_axes
from mxjit.ir.ops.sources import iota, number, value_of
from mxjit.ir.types import Array, Dim, DType, N, Type, is_fixed

Axes = tuple[int, ...]


def _reduced(x: Type, *, axes: Axes) -> Type:
    check_axes(x, axes)
    return Type(float_dtype(x), tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes))


def _along_axis(x: Type, *, axis: int, **others: float) -> Type:
    check_axes(x, [axis])
    return Type(float_dtype(x), x.shape)


_reduction = partial(
    op, _reduced, batching=traits.shifts_axes, cost=traits.pass_over_operand, attributes=traits.ALONG_AXES
)
_rescaling = partial(
    op, _along_axis, batching=traits.shifts_axis, cost=traits.pass_over_operand, attributes=traits.ALONG_AXIS
)


def _kept_sum(x: Node, axes: Axes) -> Node:
    return with_unit_axes(sum_(x, axes=axes), axes)


def _kept_mean(x: Node, axis: int) -> Node:
    return with_unit_axes(mean(x, [axis]), [axis])


def _below_peak(x: Node, axis: int) -> Node:
    return x - with_unit_axes(detach(max_(x, axes=(axis,))), [axis])


@_reduction(derivative=lambda g, y, x, *, axes: broadcast_to(with_unit_axes(g, axes), x.shape))
def sum_(x: Array, *, axes: Axes) -> Any:
    return x.sum(axes)


def _max_derivative(g: Node, y: Node, x: Node, *, axes: Axes) -> Node:
    winners = indicator(eq(x, with_unit_axes(y, axes)), x.dtype)
    return winners * with_unit_axes(g / sum_(winners, axes=axes), axes)


@_reduction(derivative=_max_derivative)
def max_(x: Array, *, axes: Axes) -> Any:
    return x.max(axes)


def _prod_derivative(g: Node, y: Node, x: Node, *, axes: Axes) -> Node:
    """The product of the other factors, which y / x does not give at a zero."""
    is_zero = indicator(eq(x, 0.0), x.dtype)
    nonzero = x + is_zero
    others = with_unit_axes(g * prod(nonzero, axes=axes), axes) / nonzero
    return select(eq(_kept_sum(is_zero, axes), is_zero), others, 0.0)


@_reduction(derivative=_prod_derivative)
def prod(x: Array, *, axes: Axes) -> Any:
    return x.prod(axes)


def as_shift(peak: Node) -> Node:
    """A largest exponent, ready to be taken out: a constant to differentiation, and 0 in place of an infinity."""
    peak = detach(peak)
    return select(eq(abs_(peak), math.inf), 0.0, peak)


def _logsumexp_expansion(x: Node, *, axes: Axes) -> Node:
    peak = as_shift(max_(x, axes=axes))
    return log(sum_(exp(x - with_unit_axes(peak, axes)), axes=axes)) + peak


@_reduction(
    derivative=lambda g, y, x, *, axes: with_unit_axes(g, axes) * exp(x - with_unit_axes(y, axes)),
    expansion=_logsumexp_expansion,
)
def logsumexp(x: Array, *, axes: Axes) -> Any:
    peak = x.max(axes, keepdims=True)
    peak = np.where(np.isinf(peak), 0, peak)
    return np.log(np.exp(x - peak).sum(axes)) + peak.squeeze(axes)


def _softmax_expansion(x: Node, *, axis: int) -> Node:
    powers = exp(_below_peak(x, axis))
    return powers / _kept_sum(powers, (axis,))


@_rescaling(derivative=lambda g, y, x, *, axis: y * (g - _kept_sum(g * y, (axis,))), expansion=_softmax_expansion)
def softmax(x: Array, *, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax_expansion(x: Node, *, axis: int) -> Node:
    shifted = _below_peak(x, axis)
    return shifted - log(_kept_sum(exp(shifted), (axis,)))


@_rescaling(
    derivative=lambda g, y, x, *, axis: g - softmax(x, axis=axis) * _kept_sum(g, (axis,)),
    expansion=_log_softmax_expansion,
)
def log_softmax(x: Array, *, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _centre_and_scale(x: Node, axis: int, eps: float) -> tuple[Node, Node]:
    centred = x - _kept_mean(x, axis)
    return centred, 1.0 / sqrt(_kept_mean(centred * centred, axis) + eps)


def _normalize_expansion(x: Node, *, axis: int, eps: float) -> Node:
    centred, scale = _centre_and_scale(x, axis, eps)
    return centred * scale


def _normalize_derivative(g: Node, y: Node, x: Node, *, axis: int, eps: float) -> Node:
    _, scale = _centre_and_scale(x, axis, eps)
    return scale * (g - _kept_mean(g, axis) - y * _kept_mean(g * y, axis))


@_rescaling(
    derivative=_normalize_derivative,
    expansion=_normalize_expansion,
    attributes={**traits.ALONG_AXIS, "eps": traits.is_float},
)
def normalize(x: Array, *, axis: int, eps: float) -> Any:
    """Zero mean and unit variance along an axis: layer normalisation without its scale and shift."""
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def _top_expansion(x: Node, *, axis: int, k: int) -> Node:
    """Fewer than k entries go before it."""
    keys, length = select(eq(x, x), x, math.inf), x.shape[axis]
    own, others = (reshaped(keys, (*x.shape[:at], 1, *x.shape[at:])) for at in (axis + 1, axis))
    places = [reshaped(iota(size=length, dtype=x.dtype), (length, *[1] * (x.rank - at))) for at in (axis + 1, axis)]
    goes_before = or_(lt(own, others), and_(eq(own, others), lt(*places)))
    return lt(sum_(indicator(goes_before, x.dtype), axes=(axis + 1,)), float(k))


@op(
    lambda x, *, axis, k: Type("bool", _along_axis(x, axis=axis).shape),
    derivative=traits.flat,
    batching=traits.shifts_axis,
    cost=traits.pass_over_operand,
    expansion=_top_expansion,
    attributes={**traits.ALONG_AXIS, "k": traits.is_count},
)
def top(x: Array, *, axis: int, k: int) -> Any:
    """Whether an entry is among the k largest along the axis. NaN is the largest, and of equal ones the first."""
    return np.argsort(np.argsort(-np.where(np.isnan(x), np.inf, x), axis, stable=True), axis) < k


@op(
    lambda x: Type(float_dtype(x), x.shape),
    derivative=lambda g, y, x: y.op(g),
    batching=lambda node, args, size: total(args[0], [0]) if size == N else node.rebuilt(args),
    cost=traits.pass_over_operand,
    expansion=lambda x: x,
)
def over_rows(x: Array) -> Array:
    """In one sample's graph, the sum over the batch that it will be part of. Alone, a sample is its own batch."""
    return x


def count_of(dims: Sequence[Dim], dtype: DType) -> Node:
    """The number of entries along these axes. A symbolic size is a sum of ones."""
    free, fixed = [dim for dim in dims if isinstance(dim, str)], math.prod(dim for dim in dims if isinstance(dim, int))
    return total(full(fixed, free, dtype)) if free else number(fixed, dtype)


def counted(node: Node) -> list[Dim]:
    """The inverse of `count_of`: the node's `count_factors` if it is a count, and else none."""
    copies = node.args[0] if node.op is sum_ and not node.rank and node.args[0].op is broadcast else None
    each = value_of(copies.args[0] if copies else node)
    if each is None or not (each.is_integer() and each > 0):
        return []
    return count_factors([int(each), *(copies.shape if copies else ())])


def count_factors(dims: Sequence[Dim]) -> list[Dim]:
    """The symbolic sizes in order, and the product of the others unless that adds nothing."""
    free, fixed = sorted(dim for dim in dims if isinstance(dim, str)), math.prod(d for d in dims if isinstance(d, int))
    return [*free, *([fixed] if fixed != 1 or not free else [])]


def mean_of(node: Node) -> tuple[Node, Axes] | None:
    """The inverse of `mean`: the terms and axes, if the node is a sum over the number of its terms."""
    if node.op not in (div, mul) or node.args[0].op is not sum_:
        return None
    (summed, other), axes = node.args, node.args[0].attrs["axes"]
    count = count_factors([summed.args[0].shape[axis] for axis in axes])
    is_mean = counted(other) == count if node.op is div else is_fixed(count) and value_of(other) == 1 / int(count[0])
    return (summed.args[0], axes) if is_mean and count != [1] else None


def total(x: Node, axes: Sequence[int] | None = None) -> Node:
    """The sum over some axes, by default all."""
    chosen = tuple(range(x.rank) if axes is None else sorted(axes))
    return sum_(x, axes=chosen) if chosen else x


def mean(x: Node, axes: Sequence[int] | None = None) -> Node:
    """The mean over some axes, by default all."""
    dims = [x.shape[axis] for axis in (range(x.rank) if axes is None else axes)]
    return total(x, axes) if set(dims) <= {1} else total(x, axes) / count_of(dims, x.dtype)
