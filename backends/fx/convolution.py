"""A matrix times shifted copies of an image, as `conv2d`, which never holds the copies."""

from __future__ import annotations

import itertools
import math

import numpy as np
import torch
from torch import fx

from mxjit.backends.fx.products import Product
from mxjit.backends.fx.writer import Writer
from mxjit.ir import interpreter, ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, N, concrete

# Sample, channel, row, column.
IMAGE_RANK = 4


def convolution(out: Writer, node: Node) -> fx.Node | None:
    # cuDNN rounds to TF32 by default. A module follows torch's settings, but a fit follows `matmul_precision`.
    if out.device.type != "cpu" and not out.may_be_half:
        return None
    product = Product.of(node)
    patches, labels = product.left.node, product.left.labels
    if patches.op is not ops.concat or patches.rank != IMAGE_RANK or patches.shape[0] != N:
        return None
    if product.inner != labels[1] or product.stack or len(product.columns) != 1:
        return None
    image, width = _image_behind(patches), math.isqrt(len(patches.args))
    geometry = None if image is None else _geometry(patches, image, width)
    if image is None or geometry is None:
        return None
    matrix = product.right.grouped(out, [product.columns, product.inner])
    kernel = out.permuted(out.method("unflatten", matrix, 1, (width, width, -1)), (0, 3, 1, 2))
    result = out.call(torch.conv2d, out.tensor(image), kernel, **geometry)
    written = labels.replace(product.inner, product.columns)
    return out.permuted(result, [written.index(label) for label in product.result])


def _image_behind(patches: Node) -> Node | None:
    """The one image that is sliced, padded and joined to make the patches."""
    pending, seen, sources = [patches], set(), []
    while pending:
        node = pending.pop()
        if node in seen or (node.op is ops.broadcast and ops.value_of(node.args[0]) == 0):
            continue
        seen.add(node)
        if node.op in (ops.slice_, ops.concat, ops.reshape) and node.args[0].rank >= IMAGE_RANK:
            pending += node.args
        else:
            sources.append(node)
    return sources[0] if len(sources) == 1 and sources[0].rank == IMAGE_RANK and sources[0].shape[0] == N else None


def _geometry(patches: Node, image: Node, width: int) -> dict[str, int] | None:
    """Number the image's entries, see where they end up, and find the stride and padding that put them there."""
    shape = concrete(image.shape, 1)
    numbers = np.arange(1, math.prod(shape) + 1, dtype=np.float64).reshape(shape)
    if numbers.size > 2**24:  # single precision could not tell them apart
        return None
    values: dict[Node, Array] = {image: numbers}
    for node in walk([patches], stop=values):
        values[node] = interpreter.apply(node, [values[arg] for arg in node.args], {N: 1})
    for padding, stride in itertools.product(range(width), range(1, width + 1)):
        counts = tuple((size + 2 * padding - width) // stride + 1 for size in shape[2:])
        if counts == patches.shape[2:] and np.array_equal(_patches(numbers, width, stride, padding), values[patches]):
            return {"stride": stride, "padding": padding}
    return None


def _patches(image: Array, width: int, stride: int, padding: int) -> Array:
    padded = np.pad(image, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (width, width), (2, 3))[:, :, ::stride, ::stride]
    return windows.transpose(0, 4, 5, 1, 2, 3).reshape(1, -1, *windows.shape[2:4])
