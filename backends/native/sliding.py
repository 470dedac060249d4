"""Windows as views. An image is padded once, and a product reads its patches from there without copying them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mxjit.backends.native.statements import Routine
from mxjit.backends.native.views import View
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Type

if TYPE_CHECKING:
    from mxjit.backends.native.lower import Block

# The gradient by a convolution's input is itself one, over a margin of zeros. It may have this many more positions.
MOST_MARGIN = 1.25

Margins = tuple[tuple[int, int], ...]


def _padded_type(x: Type, *, margins: Margins, fill: float) -> Type:
    sizes = zip(x.shape, margins, strict=True)
    return Type(x.dtype, tuple(dim if isinstance(dim, str) else dim + sum(ends) for dim, ends in sizes))


# The generator's own op: so many entries of `fill` before and after each axis.
pad = Op(
    "pad",
    lambda x, *, margins, fill: np.pad(x, margins, constant_values=fill),
    _padded_type,
    cost=ops.pass_over_result,
)


def with_windows_inside(graph: Graph) -> Graph:
    """The graph with no window that reaches outside its axis, and with products in place of overlaps where they can."""

    def as_product(node: Node, args: Sequence[Node]) -> Node | None:
        is_private = node.op is ops.overlap and len(graph.users[node.args[0]]) == 1
        return _overlap_as_product(args[0], **node.attrs) if is_private else None

    def inside(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.windows:
            return None
        axis = node.attrs["axis"]
        ends = _margins(node, ops.extent(args[0], axis), *(ops.extent(node, axis + each) for each in (0, 1)))
        padded = _padded(args[0], axis, ends, node.attrs["fill"]) if any(ends) else args[0]
        return node.rebuilt([padded], start=node.attrs["start"] + ends[0])

    graph = graph.map_bodies(with_windows_inside)
    return graph.rewrite(as_product).rewrite(inside)


def _overlap_as_product(x: Node, *, axis: int, length: int, start: int, stride: int, dilation: int) -> Node | None:
    """Where one factor has the windows and the other the taps, no patch need be made."""
    count, size = (ops.extent(x, axis + each) for each in (0, 1))
    if x.op is not ops.contract or stride != 1 or length > MOST_MARGIN * count:
        return None
    *labels, result = ops.split_spec(x.attrs["spec"])
    place, tap = result[axis], result[axis + 1]
    factors = sorted(zip(x.args, labels, strict=True), key=lambda factor: tap in factor[1])
    (image, own), (kernel, other) = factors
    if tap in own or place in other:
        return None
    at = {"start": -start - (size - 1) * dilation, "stride": 1, "dilation": dilation}
    patches = ops.windows(image, axis=own.index(place), count=length, size=size, fill=0.0, **at)
    spec = f"{own.replace(place, place + tap)},{other}->{result.replace(tap, '')}"
    return ops.contract(patches, ops.flip(kernel, axis=other.index(tap)), spec=spec)


def _margins(node: Node, length: int, count: int, size: int) -> tuple[int, int]:
    """How far the windows reach before and after their axis."""
    start, stride, dilation = (node.attrs[key] for key in ("start", "stride", "dilation"))
    return max(0, -start), max(0, start + (count - 1) * stride + (size - 1) * dilation + 1 - length)


def _padded(x: Node, axis: int, ends: tuple[int, int], fill: float) -> Node:
    """Padding goes before the windows along other axes, which would multiply the entries to copy."""
    if x.op is ops.windows and axis - x.attrs["axis"] not in (0, 1):
        return x.rebuilt([_padded(x.args[0], axis - (axis > x.attrs["axis"]), ends, fill)])
    margins = [(0, 0)] * x.rank
    if x.op is pad and x.attrs["fill"] == fill and not any(x.attrs["margins"][axis]):
        margins, x = list(x.attrs["margins"]), x.args[0]
    margins[axis] = ends
    return pad(x, margins=tuple(margins), fill=fill)


def padded(block: Block, node: Node, x: View) -> View:
    result = inside = block.layouts.new(node.shape)
    margins = node.attrs["margins"]
    result.buffer.is_tight = result.unit_axis is not None and any(margins[result.unit_axis])
    for axis, (before, after) in enumerate(margins):
        size = result.shape[axis]
        for start, stop in ((0, before), (size - after, size)):
            if start < stop:
                block.filled(inside.sliced(axis, start, stop), node.attrs["fill"])
        inside = inside.sliced(axis, before, size - after)
    block.map("copy", [x], inside)
    return result


def windows(block: Block, node: Node, x: View) -> View:
    return _windows_of(x, **node.attrs)


def overlap(block: Block, node: Node, x: View) -> View:
    axis, length, start, stride, dilation = (node.attrs[k] for k in ("axis", "length", "start", "stride", "dilation"))
    count, size = x.shape[axis : axis + 2]
    if (start, stride, dilation, length) == (0, size, 1, count * size):
        return block.reshaped(x, node.args[0].shape, node.shape)
    before, after = _margins(node, length, count, size)
    total = block.filled(block.layouts.new((*node.shape[:axis], before + length + after, *node.shape[axis + 1 :])), 0)
    places = _windows_of(
        total, axis=axis, count=count, size=size, start=start + before, stride=stride, dilation=dilation
    )
    *outer, run = places.loop_order(places.unit_axis)
    to, source = (view.arranged([run]) for view in (places, x))
    numbers = (*to.strides, *source.strides, *to.shape)
    block.statements.append(Routine("add_run", (places.arranged(outer),), (x.arranged(outer),), numbers))
    return total.sliced(axis, before, before + length)


def _windows_of(x: View, *, axis: int, count: int, size: int, start: int, stride: int, dilation: int, **_: Any) -> View:
    step = x.strides[axis]
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    return x.with_axes(shape, (*x.strides[:axis], stride * step, dilation * step, *x.strides[axis + 1 :]), start * step)
