"""From IR nodes to statements. Layout ops become views and cost nothing; every other node gets a buffer."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mxjit.backends.native import collecting, lookups, sliding
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.statements import Loop, Move, Product, Reduce, Routine, Statement, elementwise
from mxjit.backends.native.views import Buffer, Counter, Layouts, View
from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Array, DType, N, Shape

COMBINERS = {ops.sum_: "add", ops.max_: "maximum", ops.prod: "mul"}
# Transposing an operand pays once each of its elements takes part in this many products.
REUSE_WORTH_TRANSPOSING = 3
# Further constants are read from memory, so that the terms of a long series can share their code.
MOST_LITERALS = 48

# Each takes the block, the node and its operands' views.
_LOWERED_APART: dict[Op, Callable[..., View]] = {
    ops.take: lookups.take,
    ops.scatter: lookups.scatter,
    ops.merge: lookups.merge,
    ops.put: lookups.put,
    collecting.collect: lookups.collect,
    ops.windows: sliding.windows,
    ops.overlap: sliding.overlap,
    sliding.pad: sliding.padded,
}


class Block:
    """A list of statements under construction. It sees the values of the blocks around it."""

    def __init__(self, layouts: Layouts, elements: Elements, outer: Block | None = None) -> None:
        self.layouts, self.elements, self._outer = layouts, elements, outer
        self.statements: list[Statement] = []
        self.views: ChainMap[Node, View] = outer.views.new_child() if outer else ChainMap()
        self._scans: ChainMap[Node, Sequence[View]] = outer._scans.new_child() if outer else ChainMap()
        self._copies: ChainMap[View, View] = outer._copies.new_child() if outer else ChainMap()
        self._constants: dict[tuple[str, DType], View] = outer._constants if outer else {}
        self._depth: int = outer._depth + 1 if outer else 0
        # The buffers made here that could still be placed inside another, each with its whole view.
        self._movable: dict[Buffer, View] = {}
        # The outer buffers that stay the same while this block repeats, and about how often it does.
        self._steady: set[Buffer] = set()
        self._repeats = 1

    def inner(self, steady: Iterable[View] = (), repeats: int = 1) -> Block:
        block = Block(self.layouts, self.elements, self)
        block._steady, block._repeats = {view.buffer for view in steady}, repeats
        return block

    def lower(self, nodes: Iterable[Node]) -> None:
        # A table is written in place, so whatever reads it goes first.
        for node in sorted(nodes, key=lambda node: node.op is ops.put):
            if node.op is ops.scan:
                self._scans[node] = self._scan(node)
            elif node.op is ops.get:
                self.views[node] = self._scans[node.args[0]][node.attrs["index"]]
            elif node.op is not ops.input_:
                self.views[node] = self._value(node, [self.views[arg] for arg in node.args])

    def constant(self, value: float, dtype: DType) -> View:
        key = (float(value).hex(), dtype)
        if key not in self._constants:
            self._constants[key] = self._table(np.array(value), dtype)
            if dtype == self.elements.dtype and len(self._constants) <= MOST_LITERALS:
                self._constants[key].buffer.literal = value
        return self._constants[key]

    def map(self, op: str, operands: Sequence[View], result: View) -> View:
        """Compute into a view whose padding, if it has any, is its own."""
        self.statements.append(elementwise(op, result, operands, result.unit_axis))
        return result

    def filled(self, view: View, value: float) -> View:
        return self.map("copy", [self.constant(value, self.elements.dtype)], view)

    def fresh(self, view: View) -> View:
        """Note a new buffer that this block writes."""
        self._movable[view.buffer] = view
        return view

    def pin(self, view: View) -> None:
        """Keep this view's buffer from being placed inside another."""
        self._movable.pop(view.buffer, None)

    def store(self, result: View, source: View) -> None:
        """Give a place that nothing has read yet its value, without a copy where the layouts agree."""
        if self._claim(source, result):
            self.statements.append(Move(result, source))
        else:
            self.map("copy", [source], result)

    def overwrite(self, updates: Sequence[tuple[View, View, Shape]]) -> None:
        """Make each (place, new value, shape) hold, all at once: a value may be computed from any of the places."""
        moves = []
        for place, value, shape in updates:
            if value != place:
                moved = value if self._claim(value, place) else self.map("copy", [value], self.layouts.new(shape))
                moves.append(Move(place, moved))
        self.statements += moves

    def _claim(self, source: View, place: View) -> bool:
        movable = self._movable.get(source.buffer)
        order = source.loop_order(source.unit_axis)
        if movable is None or source.strides != place.strides or place.buffer.is_tight:
            return False
        if source.arranged(order) != movable.arranged(movable.loop_order(movable.unit_axis)):
            return False
        del self._movable[source.buffer]
        return True

    def new(self, shape: Shape) -> View:
        return self.fresh(self.layouts.new(shape))

    def _table(self, values: Array, dtype: DType) -> View:
        view = self.layouts.dense(values.shape)
        view.buffer.preset = self.elements.encode(values, dtype).ravel()
        return view

    def _value(self, node: Node, args: Sequence[View]) -> View:
        attrs = node.attrs
        match node.op.name:
            case "const":
                return self.constant(attrs["value"], node.dtype)
            case "iota":
                return self._table(np.arange(attrs["size"]), node.dtype)
            case "detach":
                return args[0]
            case "broadcast":
                return args[0].broadcast(self.layouts.sizes(node.shape))
            case "transpose":
                return args[0].arranged(attrs["order"])
            case "slice":
                return args[0].sliced(attrs["axis"], attrs["start"], attrs["stop"])
            case "flip" if node.shape[attrs["axis"]] != N:
                return args[0].flipped(attrs["axis"])
            case "reshape":
                return self.reshaped(args[0], node.args[0].shape, node.shape)
            case "concat":
                return self._concat(node, args)
            case "sum" | "max" | "prod":
                return self._reduce(COMBINERS[node.op], args[0], node.args[0].shape, attrs["axes"])
            case "contract":
                return self._contract(node, *args)
            case "inverse" | "det":
                return self._factorise(node, args[0])
            case "uniform":
                return self._uniform(node, *args)
            case "cast":
                return self.map("to_integer" if node.dtype == "i64" else "to_real", args, self.new(node.shape))
            case _ if node.op in _LOWERED_APART:
                return _LOWERED_APART[node.op](self, node, *args)
            case name if node.op.elementwise:
                return self.map(name, args, self.new(node.shape))
        raise InvalidIR(f"the native back end cannot lower {node}")

    def reshaped(self, view: View, old: Shape, new: Shape) -> View:
        if reshaped := view.reshaped(self.layouts.sizes(new)):
            return reshaped
        result = self.layouts.dense(new)
        place = self.layouts.dense(old)._replace(buffer=result.buffer)
        self.map("copy", [view], place)
        return result

    def _copy_exactly(self, result: View, source: View) -> None:
        """Copy to a place whose neighbours a whole vector could overwrite."""
        lane = result.unit_axis
        whole_vectors = lane is not None and result.shape[lane] % self.layouts.lanes == 0
        self.statements.append(elementwise("copy", result, [source], lane if whole_vectors else None))

    def _concat(self, node: Node, parts: Sequence[View]) -> View:
        axis, result, start = node.attrs["axis"], self.new(node.shape), 0
        for part in parts:
            place = result.sliced(axis, start, start + part.shape[axis])
            if axis == result.unit_axis:
                self._copy_exactly(place, part)
            else:
                self.store(place, part)
            start += part.shape[axis]
        return result

    def _reduce(self, op: str, view: View, shape: Shape, axes: Sequence[int]) -> View:
        lane = shape.index(N) if self.layouts.has_row_lanes(shape) else view.unit_axis
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        if all(view.shape[axis] == 1 for axis in axes):
            return view.arranged(kept)
        result_shape = tuple(shape[axis] for axis in kept)
        if lane in kept:
            result = self.fresh(self.layouts.along(self.layouts.sizes(result_shape), kept.index(lane)))
        else:
            result = self.new(result_shape)
        spread = result.arranged([kept.index(axis) if axis in kept else None for axis in range(len(shape))])
        order = view.loop_order(lane)
        self.statements.append(Reduce(op, spread.broadcast(view.shape).arranged(order), (view.arranged(order),)))
        return result

    def _contract(self, node: Node, *views: View) -> View:
        *labels, kept = ops.split_spec(node.attrs["spec"])
        dims = ops.label_sizes(node)
        summed = [label for label in dims if label not in kept and self.layouts.sizes((dims[label],)) != (1,)]
        shape = tuple(dims[label] for label in [*kept, *summed])
        operands = [
            view.arranged([own.index(label) if label in own else None for label in [*kept, *summed]])
            for view, own in zip(views, labels, strict=True)
        ]
        lane = self.layouts.lane_axis(node.shape)
        if not summed:
            return self.map("mul", operands, self.new(node.shape))
        if lane is None or not all(self._suits_lane(view, lane, self.layouts.sizes(node.shape)) for view in operands):
            terms = self.map("mul", operands, self.new(shape))
            return self._reduce("add", terms, shape, range(len(kept), len(shape)))
        result = self.new(node.shape)
        order = result.loop_order(lane)
        left, right = (self.with_lane(view, lane).broadcast(self.layouts.sizes(shape)) for view in operands)
        inner = sorted(range(len(kept), len(shape)), key=lambda axis: -abs(left.strides[axis] + right.strides[axis]))
        loops = [*order, *inner]
        self.statements.append(Product(result.arranged(order), (left.arranged(loops), right.arranged(loops))))
        return result

    def _suits_lane(self, operand: View, lane: int, result: Sequence[int]) -> bool:
        reuse = math.prod(size for size, own in zip(result, operand.shape, strict=False) if own == 1)
        reuse *= self._repeats if operand.buffer in self._steady else 1
        return operand.strides[lane] in (0, 1) or reuse >= REUSE_WORTH_TRANSPOSING

    def with_lane(self, view: View, lane: int) -> View:
        """The view, or a copy of it, from which vectors along this axis can be loaded."""
        if view.strides[lane] in (0, 1):
            return view
        if self._outer and view.buffer in self._steady:
            return self._outer.with_lane(view, lane)
        if spanned := view.spanned(lane):
            # What lies under overlapping windows is turned once, and not each window.
            turned = self.with_lane(spanned, lane)
            inner = turned.strides[-1]
            strides = (
                own if size > 1 else step * inner
                for own, size, step in zip(turned.strides, spanned.shape, view.strides, strict=False)
            )
            return turned.with_axes(view.shape, list(strides))
        # Products that name an operand's axes differently share one copy.
        order = [*(axis for axis in view.loop_order(view.unit_axis) if axis not in (None, lane)), lane]
        source = view.arranged(order)
        if source not in self._copies:
            self._copies[source] = self._transposed(source)
        return self._copies[source].arranged([order.index(a) if a in order else None for a in range(len(view.shape))])

    def _transposed(self, source: View) -> View:
        rank = len(source.shape)
        result = self.layouts.along(source.shape, rank - 1)
        if rank < 2 or source.strides[-2] != 1 or source.shape[-2] % self.layouts.lanes:
            return self.map("copy", [source], result)
        outer = range(rank - 2)
        numbers = (result.strides[-2], source.strides[-1], source.shape[-1], source.shape[-2])
        self.statements.append(Routine("transpose", (result.arranged(outer),), (source.arranged(outer),), numbers))
        return result

    def _factorise(self, node: Node, matrices: View) -> View:
        size, outer = matrices.shape[-1], range(len(matrices.shape) - 2)
        result = self.new(node.shape)
        room = View(Buffer(2 * size * size), (), ()).broadcast(matrices.shape[:-2])
        numbers = (size, *matrices.strides[-2:], *result.strides[len(outer) :])
        self.statements.append(
            Routine(node.op.name, (result.arranged(outer), room), (matrices.arranged(outer),), numbers)
        )
        return result

    def _uniform(self, node: Node, key: View, draw: View) -> View:
        size = node.attrs["size"]
        salt = self.map("salt", [draw, self.constant(node.attrs["stream"], "i64")], self.new(()))
        seed = self.map("salt_key", [salt, key], self.new(node.args[0].shape))
        positions = self._table(np.arange(1, math.prod(size) + 1).reshape(size), "i64")
        seeds = seed.arranged([*range(len(key.shape)), *[None] * len(size)])
        return self.map("uniform", [seeds, positions], self.new(node.shape))

    def _scan(self, node: Node) -> list[View]:
        body, count, length = node.attrs["body"], node.attrs["carries"], node.attrs["length"]
        args, split = [self.views[arg] for arg in node.args], count + node.attrs["sequences"]
        inner, time = self.inner(args[split:], length), Counter(f"t{self._depth}")
        shapes = [output.shape for output in body.outputs.values()]
        carries = [
            self.map("copy", [start], self.new(shape)) for start, shape in zip(args[:count], shapes, strict=False)
        ]
        steps = [sequence.at(time) for sequence in args[count:split]]
        inner.views.update(zip(body.inputs, [*carries, *steps, *args[split:]], strict=True))

        histories = [self.layouts.stacked(length, self.layouts.new(shape)) for shape in shapes[count:]]
        kept = list(zip(histories, list(body.outputs.values())[count:], strict=True))
        # A carry is put on record first, which leaves the step free to overwrite it in place.
        for history, value in kept:
            if value.op is ops.input_:
                inner.store(history.at(time), inner.views[value])
        inner.lower(body.nodes)
        for history, value in kept:
            if value.op is not ops.input_:
                inner.store(history.at(time), inner.views[value])
        following = [inner.views[output] for output in body.outputs.values()]
        inner.overwrite(list(zip(carries, following, shapes, strict=False)))
        self.statements.append(Loop(time, length, node.attrs["reverse"], inner.statements))
        return [*carries, *histories]
