"""Solved sizes, and the entries that a read or a slice picks once they are known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from mxjit.ir import notation, ops
from mxjit.ir.errors import FixedLengthError, ShapeError
from mxjit.ir.node import Node
from mxjit.ir.types import Dim, Shape
from mxjit.passes.shapes.indices import linear_form
from mxjit.passes.shapes.linear import Linear, Size
from mxjit.passes.shapes.lookups import looked_up
from mxjit.passes.shapes.reads import Stride, can_slide, read_axis
from mxjit.passes.shapes.sizes import SizeConstraints
from mxjit.passes.shapes.spelling import brief
from mxjit.passes.shapes.values import Value, counter, elementwise


def linear(dim: Dim) -> Linear[str]:
    return Linear(0, {dim: 1}) if isinstance(dim, str) else Linear(dim)


def as_number(form: Linear[str]) -> Node:
    terms = [ops.count_of([name, factor], "f64") for name, factor in form.terms.items()]
    return reduce(ops.add, [*terms, *([ops.number(form.constant)] if form.constant or not terms else [])])


def read_at(value: Value, start: Linear[str], strides: Sequence[Stride]) -> Value:
    """As `read_axis`, for any lengths. A single entry that a short sequence lacks is NaN."""
    if not start.terms and can_slide(strides) and (strides or isinstance(value.shape[0], int)):
        return read_axis(value, start.constant, strides)
    moves = (Value(counter(each.count) * each.step, (each.index,)) for each in strides)
    position = reduce(lambda a, b: elementwise(ops.add, [a, b]), moves, Value(as_number(start)))
    return looked_up(value, position, 0.0 if strides else math.nan)


class Entries:
    def __init__(self, sizes: SizeConstraints) -> None:
        self.sizes = sizes
        self.graph = sizes.graph
        # The reads that fall partly outside their arrays, where they give zero.
        self.padded: list[Node] = []
        # The most that each free length may be, since so many rows of a table are read.
        self.longest: dict[str, int] = {}
        if any(not isinstance(sizes.dim(length), str) for length in sizes.solver.lengths.values()):
            raise FixedLengthError("the formula's other sizes fix a length that was to be free")

    def name(self, node: Node) -> str:
        return brief(node, self.graph.names)

    def form(self, size: Size) -> Linear[str]:
        if (form := self.sizes.solver.in_lengths(size)) is None:
            raise self._unsettled()
        return form

    def solved(self, size: Size) -> Dim:
        if (dim := self.sizes.dim(size)) is None:
            raise self._unsettled()
        return dim

    def _unsettled(self) -> ShapeError:
        if self.sizes.solver.lengths:
            return FixedLengthError("a size here is computed from a free length", help="give that length a number")
        return ShapeError("nothing settles a size here", help="pass shapes=…, or declare it, as in W ∈ ℝ^{4×5}")

    def shape(self, node: Node) -> Shape:
        shape = tuple(map(self.solved, self.sizes.shapes[node]))
        if any(isinstance(dim, int) and dim < 1 for dim in shape):
            raise ShapeError(f"{self.name(node)} would have no entries")
        return shape

    def count(self, index: Node) -> Dim:
        count = self.solved(self.sizes.ranges.of[index].count)
        if isinstance(count, int) and count < 1:
            raise ShapeError(f"the index {index.attrs['name']} has no values: its range is empty")
        return count

    def position(self, read: Node, axis: int) -> tuple[Linear[str], list[Stride]]:
        """The offset at the first value of every index, and how each index moves it."""
        array, form, firsts = read.args[0], linear_form(read.args[axis + 1]), read.attrs.get("firsts")
        if not form.terms and form.constant < 0 and not firsts:
            return linear(self.shape(array)[axis]) + form.constant, []  # from the end, as in Python
        start, strides = linear(form.constant - (firsts[axis] if firsts else self.sizes.firsts[array, axis])), []
        for atom, factor in form.terms.items():
            if atom.op is notation.index:
                start += factor * self.sizes.ranges.of[atom].first
                strides.append(Stride(atom, factor, self.count(atom)))
            else:
                start += self.form(self.sizes.number(atom)) * factor
        return start, strides

    def read(self, node: Node, axis: int, value: Value) -> Value:
        """The value without the first of its own axes, which is this one of the array that the node reads."""
        (start, strides), entry, array = self.position(node, axis), self.name(node), self.name(node.args[0])
        length = value.shape[0]
        lowest, highest = (
            sum(((linear(each.count) - 1) * each.step for each in strides if each.step * sign > 0), start)
            for sign in (-1, 1)
        )
        if _surely_negative(highest) or _surely_negative(linear(length) - 1 - lowest):
            raise ShapeError(f"{entry} does not exist: {array} has {length} entries")
        room = linear(length) - 1 - highest
        if strides and (_may_be_negative(lowest) or (_may_be_negative(room) and not self._limits_length(room))):
            if not node.attrs.get("padded", True):
                help = "narrow the index's range, or write padded(…)[…] to read zero there"
                raise ShapeError(f"{entry} reaches outside the {length} entries of {array}", help=help)
            self.padded.append(node)
        return read_at(value, start, strides)

    def sliced(self, node: Node, x: Value) -> Value:
        axis, start = node.attrs["axis"] % len(x.shape), self.form(self.sizes.bounds(node)[0])
        length, count = x.shape[axis], self.shape(node)[axis]
        room = linear(length) - start - linear(count)
        if start.terms or (_may_be_negative(room) and isinstance(length, str)):
            raise FixedLengthError("a short sequence may not have these entries", help="give its length a number")
        if start.constant < 0 or (_may_be_negative(room) and not self._limits_length(room)):
            raise ShapeError(f"this slice reaches outside the {length} entries that there are")
        return x.holding(ops.strided(x.node, x.lead + axis, start.constant, count))

    def _limits_length(self, room: Linear[str]) -> bool:
        """Whether there is room as long as one free length is short enough, which is then noted."""
        if list(room.terms.values()) != [-1] or room.constant < 1:
            return False
        (name,) = room.terms
        self.longest[name] = min(room.constant, self.longest.get(name, room.constant))
        return True


def _surely_negative(form: Linear[str]) -> bool:
    """Every free length is at least 1."""
    return not _may_be_negative(form * -1 - 1)


def _may_be_negative(form: Linear[str]) -> bool:
    return min(form.terms.values(), default=0) < 0 or form.constant + sum(form.terms.values()) < 0
