"""The torch code for the ops that `passes.patterns` finds: attention, convolution, pooling and the like."""

from __future__ import annotations

import math
from typing import Final

import torch
from torch import fx
from torch.nn import functional, grad

from mxjit.backends.fx import runtime
from mxjit.backends.fx.writer import Emitter, Writer
from mxjit.ir.node import Node, Op
from mxjit.ir.types import N
from mxjit.passes.patterns import library


def _attention(out: Writer, node: Node) -> fx.Node:
    query, key, value, *mask = map(out.tensor, node.args)
    masking = {"is_causal": True} if node.attrs["causal"] else {"attn_mask": mask[0]} if mask else {}
    return out.call(runtime.attention, query, key, value, scale=node.attrs["scale"], **masking)


def _convolution(out: Writer, node: Node) -> fx.Node:
    x, padding = _padded(out, node, 0.0)
    options = {key: node.attrs[key] for key in ("stride", "dilation", "groups")}
    if node.args[0].shape[1] == N and len(node.args) == 2 and {*options["stride"], options["groups"]} == {1}:
        # It sums over the batch, so it is a kernel's gradient, for which torch has a call up to three times as quick.
        swap, gradient = (1, 0, *range(2, node.rank)), getattr(grad, f"conv{node.rank - 2}d_weight")
        image, cotangent = (out.permuted(each, swap) for each in (x, out.tensor(node.args[1])))
        shape = out.sizes(tuple(node.shape[axis] for axis in swap))
        return out.permuted(out.call(gradient, image, shape, cotangent, options["dilation"], padding), swap)
    convolve = getattr(torch, f"conv{node.rank - 2}d")
    return out.call(convolve, x, *map(out.tensor, node.args[1:]), padding=padding, **options)


def _transposed_convolution(out: Writer, node: Node) -> fx.Node:
    options = {key: value for key, value in node.attrs.items() if key != "shape"}
    return out.call(getattr(torch, f"conv_transpose{node.rank - 2}d"), *map(out.tensor, node.args), **options)


def _max_pool(out: Writer, node: Node) -> fx.Node:
    x, padding = _padded(out, node, -math.inf)
    size, stride, dilation = (node.attrs[key] for key in ("size", "stride", "dilation"))
    return out.call(getattr(torch, f"max_pool{node.rank - 2}d"), x, size, stride, padding, dilation)


def _avg_pool(out: Writer, node: Node) -> fx.Node:
    x, padding = _padded(out, node, 0.0)
    return out.call(
        getattr(functional, f"avg_pool{node.rank - 2}d"), x, node.attrs["size"], node.attrs["stride"], padding
    )


def _padded(out: Writer, node: Node, fill: float) -> tuple[fx.Node, tuple[int, ...]]:
    """The image, and the padding that is left to the call."""
    x, (first, rest) = out.tensor(node.args[0]), library.own_padding(node)
    return out.call(functional.pad, x, first, value=fill) if first else x, rest


LIBRARY: Final[dict[Op, Emitter]] = {
    library.attention: _attention,
    library.convolution: _convolution,
    library.transposed_convolution: _transposed_convolution,
    library.max_pool: _max_pool,
    library.avg_pool: _avg_pool,
    library.gelu_tanh: lambda out, node: out.call(functional.gelu, out.tensor(node.args[0]), approximate="tanh"),
}
