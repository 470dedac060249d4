"""Buffers, strided views of them, and the layout of a new value.

Every value has a lane axis: the one along which vectors run. It is stored innermost and padded to whole vectors.
The batch is the lane axis of whatever has one, so each lane follows one row, and narrow layers, softmax and the loss
vectorise as well as anything else. A kernel for few rows, or for wide ones, may instead run along each row. Padding may
hold any bits; only a reduction along the lanes has to mask it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from mxjit.ir.types import Array, N, Shape, concrete

CACHE_LINE = 64
# Addresses this far apart compete for the same few lines of the first cache.
CACHE_ALIASING = 2048
# Along a row, the last axis is the one that the caller's arrays have innermost. Another must waste this much less.
LAST_AXIS_BIAS = 1.5


@dataclass(eq=False)
class Buffer:
    """Room for `size` reals. Truth values and integers are kept as bit patterns of the same width."""

    size: int
    preset: Array | None = None
    literal: float | None = None
    # Whether it has no padding, so that a store that would reach past the end of an axis must be cut short.
    is_tight: bool = False
    # Which of the caller's arrays it is, if it lies outside the kernel's own memory. Then loads are cut short too.
    column: int | None = None


@dataclass(eq=False)
class Counter:
    """The variable of a loop around whole statements: a scan's time, or a shard of the batch."""

    name: str


# Which block of its batch a sweep has reached.
BLOCK = Counter("block->index")


class View(NamedTuple):
    """Elements of a buffer. An axis of length one always has stride zero, so that equal views compare equal."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    # How far the view advances with each enclosing loop.
    advances: tuple[tuple[Counter, int], ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def unit_axis(self) -> int | None:
        """The axis whose elements are adjacent."""
        return self.strides.index(1) if 1 in self.strides else None

    def with_axes(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> View:
        strides = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
        return View(self.buffer, tuple(shape), tuple(strides), self.offset + shift, self.advances)

    def arranged(self, axes: Sequence[int | None]) -> View:
        """These axes in this order. None makes an axis of length one; an axis left out stays at its start."""
        return View(self.buffer, *_arranged(self.shape, self.strides, tuple(axes)), self.offset, self.advances)

    def broadcast(self, shape: Sequence[int]) -> View:
        if shape == self.shape:
            return self
        return self.with_axes(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def sliced(self, axis: int, start: int, stop: int) -> View:
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self.with_axes(shape, self.strides, start * self.strides[axis])

    def flipped(self, axis: int) -> View:
        strides = (*self.strides[:axis], -self.strides[axis], *self.strides[axis + 1 :])
        return self.with_axes(self.shape, strides, (self.shape[axis] - 1) * self.strides[axis])

    def at(self, counter: Counter) -> View:
        """The position along the first axis that a loop has reached."""
        rest = self.arranged(range(1, len(self.shape)))
        return rest._replace(advances=(*self.advances, (counter, self.strides[0])))

    def reshaped(self, shape: Sequence[int]) -> View | None:
        """The same elements under another shape, if strides can describe that."""
        runs: list[tuple[int, int]] = []  # (length, stride) of each evenly spaced stretch, innermost last
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size > 1:
                outer = runs.pop()[0] if runs and runs[-1][1] == size * stride else 1
                runs.append((outer * size, stride))
        strides, length, stride = [], 1, 0
        for size in reversed(shape):
            if length == 1 and runs:
                length, stride = runs.pop()
            if length % size:
                return None
            strides.append(stride)
            length, stride = length // size, stride * size
        return self.with_axes(shape, strides[::-1])

    def spanned(self, lane: int) -> View | None:
        """If the axes that lie inside this one overlap, as windows do: a last axis over all that they reach instead."""
        is_inner = [0 < stride < self.strides[lane] for stride in self.strides]
        inner = list(itertools.compress(zip(self.shape, self.strides, strict=True), is_inner))
        span = 1 + sum((size - 1) * stride for size, stride in inner)
        if span >= math.prod(size for size, _ in inner):
            return None
        shape = [1 if inside else size for inside, size in zip(is_inner, self.shape, strict=True)]
        return self.with_axes([*shape, span], [*self.strides, 1])

    def loop_order(self, lane: int | None) -> list[int | None]:
        """The axes in the order of memory, ending in the lane axis. Without one, the loops take single elements."""
        outer = [axis for axis, size in enumerate(self.shape) if size > 1 and axis != lane]
        return [*sorted(outer, key=lambda axis: -abs(self.strides[axis])), lane]


@dataclass(frozen=True)
class Layouts:
    """Lays out the values of one kernel, in which N stands for a block of `rows` rows."""

    lanes: int
    itemsize: int
    rows: int
    rows_in_lanes: bool = True
    _known: dict[Shape, View] = field(default_factory=dict, compare=False, repr=False)

    @property
    def line(self) -> int:
        return CACHE_LINE // self.itemsize

    def sizes(self, shape: Shape) -> tuple[int, ...]:
        return concrete(shape, self.rows)

    def lane_axis(self, shape: Shape) -> int | None:
        """The batch, or else the axis that wastes least on padding.

        It follows from the shape alone, so a parameter, its gradient and its moments agree without being told to.
        """
        if self.has_row_lanes(shape):
            return shape.index(N)
        waste = {axis: round_up(size, self.lanes) / size for axis, size in enumerate(self.sizes(shape)) if size > 1}
        if waste and not self.rows_in_lanes:
            waste[max(waste)] /= LAST_AXIS_BIAS
        return min(reversed(waste), key=waste.__getitem__, default=None)

    def has_row_lanes(self, shape: Shape) -> bool:
        return self.rows_in_lanes and N in shape

    def new(self, shape: Shape) -> View:
        if shape not in self._known:
            self._known[shape] = self.along(self.sizes(shape), self.lane_axis(shape))
        like = self._known[shape]
        return View(Buffer(like.buffer.size), like.shape, like.strides)

    def along(self, sizes: Sequence[int], lane: int | None) -> View:
        """A new buffer in row-major order, but for its lane axis."""
        strides, span = [1] * len(sizes), 1 if lane is None else round_up(sizes[lane], self.lanes)
        for axis in reversed(range(len(sizes))):
            if axis != lane and sizes[axis] > 1:
                strides[axis] = self._skewed(span)
                span = strides[axis] * sizes[axis]
        return View(Buffer(span), (), ()).with_axes(sizes, strides)

    def dense(self, shape: Shape, column: int | None = None) -> View:
        """A new buffer without gaps, in row-major order but for a batch that lies in the lanes, which is innermost."""
        sizes, strides = self.sizes(shape), [1] * len(shape)
        span = self.rows if self.has_row_lanes(shape) else 1
        for axis in reversed(range(len(shape))):
            if not self.has_row_lanes(shape[axis : axis + 1]):
                strides[axis], span = span, span * sizes[axis]
        buffer = Buffer(span, is_tight=not self.has_row_lanes(shape), column=column)
        return View(buffer, (), ()).with_axes(sizes, strides)

    def stacked(self, count: int, like: View) -> View:
        """A new buffer for `count` values, each laid out like the whole buffer `like`."""
        span = like.buffer.size
        stride = self._skewed(round_up(span, self.line))
        return View(Buffer(count * stride), (), ()).with_axes((count, *like.shape), (stride, *like.strides))

    def _skewed(self, stride: int) -> int:
        return stride if stride * self.itemsize % CACHE_ALIASING else stride + self.line


@lru_cache(maxsize=1024)
def _arranged(
    shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int | None, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A long formula has many views but few layouts."""
    return tuple(1 if a is None else shape[a] for a in axes), tuple(0 if a is None else strides[a] for a in axes)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
