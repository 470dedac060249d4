"""Ops over whole axes. A reduction removes its axes; the softmax family and `normalize` keep the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import abs_, detach, eq, float_dtype, indicator, select
from mxjit.ir.ops.functions import exp, log, sqrt
from mxjit.ir.ops.layout import broadcast_to, check_axes, extent, with_unit_axes
from mxjit.ir.types import Array, Type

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


def total(x: Node, axes: Sequence[int] | None = None) -> Node:
    """The sum over some axes, by default all."""
    chosen = tuple(range(x.rank) if axes is None else sorted(axes))
    return sum_(x, axes=chosen) if chosen else x


def mean(x: Node, axes: Sequence[int] | None = None) -> Node:
    """The mean over some axes, by default all. None of them may be the batch."""
    count = math.prod(extent(x, axis) for axis in (range(x.rank) if axes is None else axes))
    return total(x, axes) / count if count > 1 else total(x, axes)
