"""Entries at positions that are linear in the indices: slices, flips and windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mxjit.ir import ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node
from mxjit.ir.types import Dim, rough_size
from mxjit.passes.shapes.values import Value, diagonal

MAX_UNROLLED = 4096


@dataclass(frozen=True)
class Stride:
    """How an index moves a position: by `step` for each of its `count` values."""

    index: Node
    step: int
    count: Dim


def can_slide(strides: Sequence[Stride]) -> bool:
    """Whether `read_axis` serves. An index of free length can only run forwards, beside at most one other."""
    return all(isinstance(each.count, int) or (each.step > 0 and len(strides) < 3) for each in strides)


def read_axis(value: Value, start: int, strides: Sequence[Stride]) -> Value:
    """Replace the first of the value's own axes by indices. Positions outside the axis read zero."""
    strides = sorted(strides, key=lambda each: (each.index.attrs["kind"] == "sum", -rough_size([each.count])))
    if math.prod(sorted(each.count for each in strides if isinstance(each.count, int))[:-1]) > MAX_UNROLLED:
        raise FormulaError(f"this shifted index needs more than {MAX_UNROLLED} copies of its array")
    lowest = start + sum(each.step * (int(each.count) - 1) for each in strides if each.step < 0)
    node = _slid(value.node, value.lead, lowest, strides)
    for place in (place for place, each in enumerate(strides) if each.step < 0):
        node = ops.flip(node, axis=value.lead + place)
    result = Value(node, (*value.indices, *(each.index for each in strides)))
    for index in value.indices:
        if result.indices.count(index) > 1:
            first, second = (axis for axis, each in enumerate(result.indices) if each == index)
            result = Value(diagonal(result.node, first, second), result.indices[:second] + result.indices[second + 1 :])
    return result


def _slid(node: Node, axis: int, start: int, strides: Sequence[Stride]) -> Node:
    """Every index runs forwards here."""
    if not strides:
        return ops.reshaped(ops.strided(node, axis, start, 1), node.shape[:axis] + node.shape[axis + 1 :])
    first, *rest = strides
    if not rest:
        return ops.strided(node, axis, start, first.count, abs(first.step))
    size, dilation = rest[0].count, abs(rest[0].step)
    if rest[1:]:  # the other indices slide within each window
        size, dilation = 1 + sum(abs(each.step) * (int(each.count) - 1) for each in rest), 1
    geometry = {"start": start, "stride": abs(first.step), "dilation": dilation}
    node = ops.windows(node, axis=axis, count=first.count, size=size, **geometry, fill=0.0)
    return _slid(node, axis + 1, 0, rest) if rest[1:] else node
