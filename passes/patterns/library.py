"""The ops that stand for a library's calls. The arguments of each are those of torch's function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Final, TypeAlias

import numpy as np

from mxjit.ir import ops
from mxjit.ir.node import Cost, Node, op
from mxjit.ir.types import Array, Type

# For each spatial axis, the entries before it and after it.
Padding: TypeAlias = tuple[tuple[int, int], ...]

# The tanh form of GELU is x times the sigmoid of this polynomial.
GELU_LOGIT: Final = np.sqrt(8 / np.pi) * np.array([0, 1, 0, 0.044715])

# An image is (batch, channels, one to three spatial axes), and `shape` is that of the result.
_on_images = partial(op, lambda x, *others, shape, **attrs: Type(x.dtype, shape))


def _convolution_cost(node: Node) -> Cost:
    x, kernel = node.args[:2]
    return Cost("product", (*(node if node.op is convolution else x).shape, *kernel.shape[1:]))


@op(
    lambda query, key, value, *mask, scale, causal: Type(query.dtype, (*query.shape[:-1], value.shape[-1])),
    name="library.attention",
    cost=lambda node: Cost("product", (2, *node.shape, node.args[1].shape[2])),
)
def attention(query: Array, key: Array, value: Array, *mask: Array, scale: float, causal: bool) -> Any:
    """All are (batch, heads, steps, width), and neighbouring heads of the query may share one of the key and value.

    A mask is added to the scores, or says which of them to keep. One that is causal takes no other.
    """
    key, value = (np.repeat(each, query.shape[1] // each.shape[1], 1) for each in (key, value))
    scores = query @ key.swapaxes(2, 3) * scale
    for each in [np.tri(*scores.shape[2:], dtype=np.bool_)] if causal else mask:
        scores = np.where(each, scores, -np.inf) if each.dtype == bool else scores + each
    return ops.softmax.reference(scores, axis=3) @ value


@_on_images(name="library.convolution", cost=_convolution_cost)
def convolution(x: Array, kernel: Array, *bias: Array, groups: int, shape: tuple[int, ...], **geometry: Any) -> Any:
    patches = _patches(x, 0.0, size=kernel.shape[2:], shape=shape, **geometry)
    patches = np.moveaxis(patches, range(2, x.ndim), range(-x.ndim + 2, 0))
    columns = patches.reshape(len(x), groups, kernel[0].size, np.prod(shape[2:]))
    return _biased((kernel.reshape(groups, -1, kernel[0].size) @ columns).reshape(shape), bias)


@_on_images(name="library.transposed_convolution", cost=_convolution_cost)
def transposed_convolution(
    x: Array, kernel: Array, *bias: Array, groups: int, shape: tuple[int, ...], **geometry: Any
) -> Any:
    """Its `padding` is one number for each axis, as is its `output_padding`."""
    rows = x.reshape(len(x), groups, x.shape[1] // groups, np.prod(x.shape[2:]))
    patches = kernel.reshape(groups, -1, kernel[0].size).swapaxes(1, 2) @ rows
    patches = patches.reshape(*shape[:2], *kernel.shape[2:], *x.shape[2:])
    steps = zip(shape[2:], geometry["padding"], geometry["stride"], geometry["dilation"], strict=True)
    for axis, (length, padding, stride, dilation) in enumerate(steps, 2):
        patches = np.moveaxis(patches, x.ndim, axis)
        patches = ops.overlap.reference(
            patches, axis=axis, length=length, start=-padding, stride=stride, dilation=dilation
        )
    return _biased(patches, bias)


@_on_images(name="library.max_pool", cost=ops.pass_over_operand)
def max_pool(x: Array, **geometry: Any) -> Any:
    return _patches(x, -np.inf, **geometry).max(tuple(range(x.ndim, 2 * x.ndim - 2)))


@_on_images(name="library.avg_pool", cost=ops.pass_over_operand)
def avg_pool(x: Array, **geometry: Any) -> Any:
    """The padding counts among the entries, and each dilation is 1."""
    return _patches(x, 0.0, **geometry).mean(tuple(range(x.ndim, 2 * x.ndim - 2)))


@op(lambda x: x, name="library.gelu_tanh", cost=ops.pass_over_result)
def gelu_tanh(x: Array) -> Any:
    return x * ops.sigmoid.reference(np.polynomial.polynomial.polyval(x, GELU_LOGIT))


OPS: Final = frozenset({attention, convolution, transposed_convolution, max_pool, avg_pool, gelu_tanh})


def own_padding(node: Node) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For torch to convolve or pool: what `pad` must add first, if anything, and the padding left to the call."""
    padding: Padding = node.attrs["padding"]
    limits = [size // 2 for size in node.attrs["size"]] if "size" in node.attrs else [pair[0] for pair in padding]
    if all(before == after <= limit for (before, after), limit in zip(padding, limits, strict=True)):
        return (), tuple(before for before, _ in padding)
    return tuple(each for pair in reversed(padding) for each in pair), (0,) * len(padding)


def _patches(x: Array, fill: float, *, shape: tuple[int, ...], padding: Padding, **steps: Sequence[int]) -> Array:
    """The windows' positions in place of the spatial axes, and after them the entries of each window."""
    for index, (before, _) in enumerate(padding):
        own = {key: each[index] for key, each in steps.items()}
        x = ops.windows.reference(x, axis=index + 2, count=shape[index + 2], start=-before, fill=fill, **own)
        x = np.moveaxis(x, index + 3, -1)
    return x


def _biased(image: Array, bias: Sequence[Array]) -> Array:
    return image + bias[0].reshape(-1, *[1] * (image.ndim - 2)) if bias else image
