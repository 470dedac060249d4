"""Small groups of ops that torch does in one call."""

from __future__ import annotations

import math

import torch
from torch import fx

from mxjit.backends.fx import runtime
from mxjit.backends.fx.plain import REDUCTIONS, extra_unit_axis
from mxjit.backends.fx.writer import Writer
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import is_fixed, size_of
from mxjit.passes.patterns.views import either_way, scaled
from mxjit.passes.rules.algebra import is_count_of


def exact_quotient(out: Writer, node: Node) -> fx.Node | None:
    """One that is then rounded. Its divisor is a tensor, since CUDA multiplies by the reciprocal of a Python number."""
    return out.call(runtime.divide, *map(out.tensor, node.args)) if node in out.before_rounding else None


def mean(out: Writer, node: Node) -> fx.Node | None:
    """A sum, over the number of its terms."""
    total, factor = scaled(node) or (node.args[0], 0.0)
    if total.op is not ops.sum_ or not out.is_private(total) or node in out.before_rounding:
        return None
    terms, axes = total.args[0], total.attrs["axes"]
    dims = [terms.shape[axis] for axis in axes]
    if is_fixed(dims):
        is_mean = bool(dims) and math.isclose(factor * size_of(tuple(dims)), 1, rel_tol=1e-15)
    else:
        is_mean = node.op is ops.div and is_count_of(node.args[1], dims)
    return out.call(torch.mean, out.tensor(terms), axes) if is_mean else None


def kept_axes(out: Writer, node: Node) -> fx.Node | None:
    """A reduction, reshaped to broadcast against its operand."""
    reduced = node.args[0]
    if reduced.op not in REDUCTIONS or not out.is_private(reduced) or not reduced.attrs["axes"]:
        return None
    terms, axes = reduced.args[0], reduced.attrs["axes"]
    if node.shape != tuple(1 if axis in axes else dim for axis, dim in enumerate(terms.shape)):
        return None
    return out.call(REDUCTIONS[reduced.op], out.tensor(terms), axes, keepdim=True)


def element(out: Writer, node: Node) -> fx.Node | None:
    """A slice of length one, reshaped to lose that axis."""
    part = node.args[0]
    if part.op is not ops.slice_:
        return None
    axis = part.attrs["axis"]
    if part.shape[axis] != 1 or node.shape != part.shape[:axis] + part.shape[axis + 1 :]:
        return None
    return out.method("select", out.tensor(part.args[0]), axis, part.attrs["start"])


def stack(out: Writer, node: Node) -> fx.Node | None:
    """Parts that each gain an axis, joined along it."""
    axis = node.attrs["axis"]
    if not all(
        part.op is ops.reshape and extra_unit_axis(part.shape, part.args[0].shape) == axis for part in node.args
    ):
        return None
    return out.call(torch.stack, [out.tensor(part.args[0]) for part in node.args], axis)


def layer_norm(out: Writer, node: Node) -> fx.Node | None:
    """`normalize` along the last axis, times a vector, and perhaps plus another."""
    sums = [(term, [shift]) for term, shift in either_way(node, ops.add) if out.is_private(term)]
    for product, shifts in sums or [(node, [])]:
        for normal, scale in either_way(product, ops.mul):
            is_last = normal.op is ops.normalize and normal.attrs["axis"] == normal.rank - 1
            width = normal.shape[-1:]
            if is_last and is_fixed(width) and all(vector.shape == width for vector in (scale, *shifts)):
                vectors = map(out.tensor, (scale, *shifts))
                return out.call(torch.layer_norm, out.tensor(normal.args[0]), width, *vectors, eps=normal.attrs["eps"])
    return None
