"""Typed IR for the notation's operations on whole vectors and matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.node import Node
from mxjit.ir.types import Type
from mxjit.passes.shapes.axes import convolution_dims
from mxjit.passes.shapes.values import Value, aligned, contracted, diagonal, joint_extents, matmul, spread, window


def reduced(function: str, x: Node, axes: Sequence[int]) -> Node:
    chosen = tuple(sorted(axes))
    if not chosen:
        return x
    if function == "min":
        return -ops.max_(-x, axes=chosen)
    if function == "mean":
        return ops.mean(x, chosen)
    reduction = {"sum": ops.sum_, "norm": ops.sum_, "prod": ops.prod, "max": ops.max_, "logsumexp": ops.logsumexp}
    return reduction[function](x, axes=chosen)


def along(node: Node, x: Node, axis: int) -> Node:
    match node.attrs["function"]:
        case "normalize":
            return ops.normalize(x, axis=axis, eps=node.attrs["eps"])
        case "cumsum":
            sequence = ops.move_axis(x, axis, 0)
            step = ops.step_of(sequence)
            total = ops.local(step.type)
            carry = ops.Carry(total, ops.full(0, step.shape, "f64"), total + step)
            _, kept = ops.Loop([carry], {step: sequence}, [carry.following], ops.extent(x, axis)).closed()
            return ops.move_axis(kept[0], 0, axis)
    return (ops.softmax if node.attrs["function"] == "softmax" else ops.log_softmax)(x, axis=axis)


def array_op(node: Node, args: Sequence[Value], shape: tuple[int, ...]) -> Value:
    """The value of a node that is known to have this shape."""
    x = args[0]
    last = x.node.rank - 1
    match node.op:
        case notation.matmul:
            return matmul(x, args[1])
        case notation.outer:
            return contracted(x, ["row"], args[1], ["column"], ["row", "column"])
        case notation.transposed if len(shape) > 1:
            return x.holding(ops.move_axis(x.node, last, last - 1))
        case notation.matrix if node.attrs["function"] != "flatten":
            return x.holding(_matrix(node.attrs["function"], x))
        case notation.collapse:
            axis = node.attrs["axis"]
            axes = range(x.lead, x.node.rank) if axis is None else [x.lead + axis % len(x.shape)]
            return x.holding(reduced(node.attrs["function"], x.node, axes)).reshaped(shape)
        case notation.along:
            return x.holding(along(node, x.node, x.lead + node.attrs["axis"] % len(shape)))
        case notation.joined:
            return _joined(node, args, len(shape))
        case notation.convolve:
            return _convolve(node, args[0], args[1], args[2], shape)
        case notation.split_heads:
            shared = x.reshaped((*x.shape[:-1], shape[-3], shape[-1]))
            return x.holding(ops.move_axis(shared.node, last, last - 1))
        case notation.merge_heads if len(x.shape) > 2:
            return x.holding(ops.move_axis(x.node, last - 2, last - 1)).reshaped(shape)
        case notation.reshaped if math.prod(x.shape) != math.prod(shape):
            raise ShapeError(f"a value of the shape {x.shape} does not have the entries for the shape {shape}")
        case notation.causal:
            return x.holding(ops.select(ops.le(_counter(shape[-1]), _column(shape[-2])), x.node, -math.inf))
    return x.reshaped(shape)


def filled(shape: tuple[int, ...]) -> Node:
    """A vector of ones, or the identity matrix."""
    return (
        ops.indicator(ops.eq(_counter(shape[0]), _column(shape[0])), "f64") if shape[1:] else ops.full(1, shape, "f64")
    )


class Randomness:
    """The inputs that dropout reads, shared by every use."""

    def __init__(self) -> None:
        self.key = ops.declare(reserved.ROW_KEY, "data", Type("i64"))
        self.draw = ops.declare(reserved.DRAW, "hyper", Type("i64"))
        self.training = ops.declare(reserved.TRAINING, "hyper", Type("f64"))

    def dropout(self, x: Node, rate: float, stream: int) -> Node:
        dropped = self.training * rate
        draws = ops.uniform(self.key, self.draw, size=x.shape, stream=stream, dtype="f64")
        return x * ops.select(ops.lt(draws, dropped), 0.0, 1.0 / (1.0 - dropped))


def _counter(size: int) -> Node:
    return ops.iota(size=size, dtype="f64")


def _column(size: int) -> Node:
    return ops.reshaped(_counter(size), (size, 1))


def _matrix(function: str, x: Value) -> Node:
    if function in ("inverse", "det"):
        return (ops.inverse if function == "inverse" else ops.det)(x.node)
    size = x.shape[0]
    if len(x.shape) == 1:
        return ops.select(ops.eq(_counter(size), _column(size)), x.reshaped((size, 1)).node, 0.0)
    entries = diagonal(x.node, x.lead, x.lead + 1)
    return ops.total(entries, [x.lead]) if function == "trace" else entries


def sliced(x: Value, axis: int, start: int, count: int) -> Value:
    length = x.shape[axis]
    if start < 0 or start + count > length:
        raise ShapeError(f"this slice reaches outside the {length} entries that there are")
    return x.holding(window(x.node, x.lead + axis % len(x.shape), start, count))


def _joined(node: Node, items: Sequence[Value], rank: int) -> Value:
    extents = joint_extents(items)
    parts = [spread(item, extents) for item in items]
    parts = [part.reshaped((*[1] * (rank - len(part.shape)), *part.shape)) for part in parts]
    axis = len(extents) if node.attrs["separator"] == ";" else parts[0].node.rank - 1
    return parts[0].holding(ops.concat(*(part.node for part in parts), axis=axis))


def _convolve(node: Node, x: Value, kernel: Value, bias: Value, shape: tuple[int, ...]) -> Value:
    """Shifted copies of x side by side, then one contraction."""
    dims, width = convolution_dims(node, len(x.shape)), node.attrs["size"]
    if len(x.shape) == dims:
        x = x.reshaped((*x.shape, 1) if dims == 1 else (1, *x.shape))
    axes = [0] if dims == 1 else [1, 2]
    copies = []
    for offsets in itertools.product(range(width), repeat=dims):
        copy = x.node
        for axis, offset in zip(axes, offsets, strict=True):
            copy = window(copy, x.lead + axis, offset - node.attrs["padding"], shape[axis], node.attrs["stride"])
        copies.append(copy)
    channels = x.lead + (dims == 1)
    patches = x.holding(ops.concat(*copies, axis=channels))
    taps = kernel.holding(ops.move_axis(kernel.node, kernel.lead + 1, kernel.lead + dims + 1))
    weights = taps.reshaped((kernel.shape[0], math.prod(kernel.shape[1:])))
    if dims == 1:
        sums = contracted(patches, "tc", weights, "oc", "to")
    else:
        sums, bias = contracted(weights, "oc", patches, "chw", "ohw"), bias.reshaped((*bias.shape, 1, 1))
    return sums.holding(sums.node + aligned(bias, sums.indices, len(shape)))
