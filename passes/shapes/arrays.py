"""Typed IR for the notation's operations on whole vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mxjit.ir import notation, ops
from mxjit.ir.errors import ShapeError
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, rough_size
from mxjit.passes.shapes.lookups import looked_up
from mxjit.passes.shapes.values import Value, column, contracted, counter, diagonal, joint_extents, matmul, spread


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
        case "top":
            if isinstance(length := x.shape[axis], int) and node.attrs["k"] > length:
                raise ShapeError(f"there are no {node.attrs['k']} largest among {length} entries")
            return ops.select(ops.top(x, axis=axis, k=node.attrs["k"]), x, -math.inf)
        case "cumsum":
            sequence = ops.move_axis(x, axis, 0)
            step = ops.step_of(sequence)
            total = ops.local(step.type)
            carry = ops.Carry(total, ops.full(0, step.shape, "f64"), total + step)
            _, kept = ops.Loop([carry], {step: sequence}, [carry.following], x.shape[axis]).closed()
            return ops.move_axis(kept[0], 0, axis)
    return (ops.softmax if node.attrs["function"] == "softmax" else ops.log_softmax)(x, axis=axis)


def array_op(node: Node, args: Sequence[Value], shape: Shape) -> Value:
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
        case notation.interleaved:
            parts = [spread(each, joint_extents(args)) for each in args]
            axis = parts[0].lead + node.attrs["axis"] % len(shape)
            return parts[0].holding(ops.stack([part.node for part in parts], axis + 1)).reshaped(shape)
        case notation.lookup:
            return looked_up(x, args[1])
        case notation.reshaped if rough_size(x.shape) != rough_size(shape):
            raise ShapeError(f"a value of the shape {x.shape} does not have the entries for the shape {shape}")
    return x.reshaped(shape)


def filled(shape: Shape) -> Node:
    """A vector of ones, or the identity matrix."""
    return ops.indicator(ops.eq(counter(shape[0]), column(shape[0])), "f64") if shape[1:] else ops.full(1, shape, "f64")


def _matrix(function: str, x: Value) -> Node:
    if function in ("inverse", "det"):
        return (ops.inverse if function == "inverse" else ops.det)(x.node)
    size = x.shape[0]
    if len(x.shape) == 1:
        return ops.select(ops.eq(counter(size), column(size)), x.reshaped((size, 1)).node, 0.0)
    entries = diagonal(x.node, x.lead, x.lead + 1)
    return ops.total(entries, [x.lead]) if function == "trace" else entries


def _joined(node: Node, items: Sequence[Value], rank: int) -> Value:
    extents = joint_extents(items)
    parts = [spread(item, extents) for item in items]
    parts = [part.reshaped((*[1] * (rank - len(part.shape)), *part.shape)) for part in parts]
    axis = len(extents) if node.attrs["separator"] == ";" else parts[0].node.rank - 1
    return parts[0].holding(ops.concat(*(part.node for part in parts), axis=axis))
