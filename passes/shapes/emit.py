"""Build the typed graph, in which indices are axes, sums are contractions and recurrences are scans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mxjit.ir import notation, ops
from mxjit.ir.errors import Error, FormulaError, Label, ShapeError
from mxjit.ir.node import Node, at
from mxjit.ir.types import Type
from mxjit.passes.shapes.arrays import Randomness, along, array_op, filled, reduced, sliced
from mxjit.passes.shapes.indices import linear_form
from mxjit.passes.shapes.linear import Size
from mxjit.passes.shapes.sizes import SizeConstraints
from mxjit.passes.shapes.spelling import brief
from mxjit.passes.shapes.values import Stride, Value, aligned, joint_extents, read_axis, spread, sum_of_product

MAX_AXES = 12


@dataclass
class OpenLoop:
    """A recurrence whose body is being built."""

    node: Node
    # Indices from outside, which every state carries as leading axes.
    outer: dict[Node, int]
    earlier: dict[tuple[str, int], Value] = field(default_factory=dict)
    steps: dict[Node, Node] = field(default_factory=dict)
    stepped: dict[Node, Value] = field(default_factory=dict)


class Emitter:
    def __init__(self, sizes: SizeConstraints) -> None:
        self.sizes = sizes
        self.graph = sizes.graph
        self.values: dict[Node, Value] = {}
        # The reads that fall partly outside their arrays, where they give zero.
        self.padded: list[Node] = []
        self._free = _free_indices(self.graph.nodes)
        self._randomness = Randomness()
        self.loops: dict[Node, OpenLoop] = {}
        # The nodes that need an earlier step of a state, with the time index of their loop.
        self.inside: dict[Node, Node] = {}
        self._histories: dict[tuple[Node, str], Value] = {}
        self._finals: dict[tuple[Node, str], Value] = {}
        for node in self.graph.nodes:
            with at(node.span):
                try:
                    self._emit(node)
                except Error as error:
                    error.at = error.at if error.at.span else Label(node.span)
                    raise

    def shape(self, node: Node) -> tuple[int, ...]:
        shape = tuple(map(self.solved, self.sizes.shapes[node]))
        if min(shape, default=1) < 1:
            raise ShapeError(f"{self._name(node)} would have no entries")
        return shape

    def count(self, index: Node) -> int:
        count = self.solved(self.sizes.ranges.of[index].count)
        if count < 1:
            raise ShapeError(f"the index {index.attrs['name']} has no values: its range is empty")
        return count

    def _name(self, node: Node) -> str:
        return brief(node, self.graph.names)

    def solved(self, size: Size) -> int:
        value = self.sizes.solver.value(size)
        if value is None:
            raise ShapeError("nothing settles a size here", help="pass shapes=…, or declare it, as in W ∈ ℝ^{4×5}")
        return value

    def _emit(self, node: Node) -> None:
        if node.op is notation.recurrence:
            self._close(node)
            return
        times = {self.inside[arg] for arg in node.args if arg in self.inside}
        if len(times) > 1:
            raise FormulaError("a recurrence cannot run inside the step of another")
        if times or node.op is notation.previous:
            self.inside[node] = times.pop() if times else node.args[0]
        self.values[node] = self._value(node)
        if self.values[node].node.rank > MAX_AXES:
            raise ShapeError(f"this value has more than {MAX_AXES} indices and axes")

    def _operand(self, arg: Node, user: Node) -> Value:
        """An operand as its user sees it: within a loop, only the current step."""
        value, time = self.values[arg], self.inside.get(user)
        return value if time is None else self._current(value, time)

    def _current(self, value: Value, time: Node) -> Value:
        if time not in value.indices:
            return value
        loop = self.loops[time]
        if value.node not in loop.stepped:
            sequence = ops.move_axis(value.node, value.indices.index(time), 0)
            step = ops.step_of(sequence)
            loop.steps[step] = sequence
            loop.stepped[value.node] = Value(step)
        return Value(loop.stepped[value.node].node, tuple(index for index in value.indices if index is not time))

    def _value(self, node: Node) -> Value:
        match node.op:
            case ops.input_:
                return Value(ops.declare(node.attrs["name"], node.attrs["role"], Type("f64", self.shape(node))))
            case ops.const:
                return Value(node)
            case notation.size | notation.length | notation.count:
                return Value(ops.number(self.solved(self.sizes.number(node))))
            case notation.index:
                counter, first = ops.iota(size=self.count(node), dtype="f64"), self.sizes.ranges.of[node].first
                return Value(counter + first if first else counter, (node,))
            case notation.filled:
                return Value(filled(self.shape(node)))
            case notation.previous:
                return self._earlier(node.args[0], node.attrs["state"], abs(node.attrs["lag"]))
            case notation.history:
                return self._histories.get((node.args[0], node.attrs["state"])) or Value(ops.number(0))
            case notation.element:
                return self._element(node)
            case notation.reduce:
                return self._reduce(node)
        args = [self._operand(arg, node) for arg in node.args]
        if node.op.elementwise:
            return _elementwise(node, args)
        if node.op is notation.tabulate:
            body = self._over(args[0], node.args[1:])
            return Value(body.node, body.indices[: body.lead - len(node.args) + 1])
        if node.op is notation.along and node.args[1:]:
            body = self._over(args[0], node.args[1:])
            return body.holding(along(node, body.node, body.lead - 1))
        if node.op is notation.sliced:
            axis, start = node.attrs["axis"], self.solved(self.sizes.bounds(node)[0])
            return sliced(args[0], axis, start, self.shape(node)[axis])
        if node.op is notation.dropout:
            return args[0].holding(self._randomness.dropout(args[0].node, node.attrs["rate"], node.attrs["stream"]))
        return array_op(node, args, self.shape(node))

    def _over(self, value: Value, indices: Sequence[Node]) -> Value:
        """The value with these as its last indices."""
        others = {index: extent for index, extent in value.extents.items() if index not in indices}
        return spread(value, others | {index: self.count(index) for index in indices})

    def _element(self, node: Node) -> Value:
        array = node.args[0]
        value = self._operand(array, node)
        for axis in range(len(node.args) - 1):
            start, strides = self.position(node, axis)
            if any(stride.index is self.inside.get(array) for stride in strides):
                raise FormulaError(f"within its recurrence, {self._name(node)} takes its step twice")
            length = self.shape(array)[axis]
            if axis == 0 and array.op is notation.history and not strides and self._is_final(array, start):
                value = self._finals[array.args[0], array.attrs["state"]]
                continue
            moves = [stride.step * (stride.count - 1) for stride in strides]
            lowest, highest = (start + sum(bound(move, 0) for move in moves) for bound in (min, max))
            if highest < 0 or lowest >= length:
                raise ShapeError(f"{self._name(node)} does not exist: {self._name(array)} has {length} entries")
            if lowest < 0 or highest >= length:
                if not node.attrs.get("padded", True):
                    message = f"{self._name(node)} reaches outside the {length} entries of {self._name(array)}"
                    raise ShapeError(message, help="narrow the index's range, or write padded(…)[…] to read zero there")
                self.padded.append(node)
            value = read_axis(value, start, strides)
        return value

    def position(self, read: Node, axis: int) -> tuple[int, list[Stride]]:
        """The offset at the first value of every index, and how each index moves it."""
        array, form, firsts = read.args[0], linear_form(read.args[axis + 1]), read.attrs.get("firsts")
        if not form.terms and form.constant < 0 and not firsts:
            return self.shape(array)[axis] + form.constant, []  # from the end, as in Python
        start, strides = form.constant - (firsts[axis] if firsts else self.sizes.firsts[array, axis]), []
        for atom, factor in form.terms.items():
            if atom.op is notation.index:
                start += factor * self.sizes.ranges.of[atom].first
                strides.append(Stride(atom, factor, self.count(atom)))
            else:
                start += factor * self.solved(self.sizes.number(atom))
        return start, strides

    def _is_final(self, history: Node, offset: int) -> bool:
        loop = history.args[0]
        return bool(offset == (0 if loop.attrs["reverse"] else self.count(loop.args[0]) - 1))

    def _reduce(self, node: Node) -> Value:
        body, *indices = node.args
        if node.attrs["function"] == "sum":
            factors = [self._operand(factor, node) for factor in _factors(body)]
            inside = [factor for factor in factors if any(index in indices for index in factor.indices)]
            shapes = [factor.shape for factor in inside]
            widest = max(shapes, key=len, default=())
            complete = all(index in joint_extents(inside) for index in indices)
            if len(factors) > 1 and complete and all(shape == widest[len(widest) - len(shape) :] for shape in shapes):
                total = sum_of_product(inside, indices)
                for factor in factors:
                    if not any(factor is each for each in inside):
                        total = _elementwise(body, [factor, total])
                return total
        value = self._over(self._operand(body, node), indices)
        kept = value.lead - len(indices)
        return Value(reduced(node.attrs["function"], value.node, range(kept, value.lead)), value.indices[:kept])

    def _earlier(self, time: Node, state: str, lag: int) -> Value:
        if time not in self.loops:
            node = next(user for user in self.graph.users[time] if user.op is notation.recurrence)
            self.loops[time] = OpenLoop(node, {index: self.count(index) for index in self._free[node]})
        loop = self.loops[time]
        if (state, lag) not in loop.earlier:
            shape = (*loop.outer.values(), *map(self.solved, self.sizes.states[state]))
            loop.earlier[state, lag] = Value(ops.local(Type("f64", shape)), tuple(loop.outer))
        return loop.earlier[state, lag]

    def _close(self, node: Node) -> None:
        time, states = node.args[0], node.attrs["states"]
        if any(self.inside.get(arg, time) is not time for arg in node.args):
            raise FormulaError("a recurrence cannot run inside the step of another")
        starts = iter(node.args[1 + len(states) :])
        carries: list[ops.Carry] = []
        kept, newest = {}, {}
        for state, arg, lags in zip(states, node.args[1:], node.attrs["lags"], strict=False):
            shape, loop = self._earlier(time, state, 1).shape, self.loops[time]
            following = spread(self._current(self.values[arg], time), loop.outer, shape).node
            if not lags or self._needs_every_step(node, state):
                kept[state] = following
            newest[state] = len(carries)
            for lag in range(1, lags + 1):
                current = self._earlier(time, state, lag).node
                carries.append(ops.Carry(current, spread(self.values[next(starts)], loop.outer, shape).node, following))
                following = current
        length, outer = self.count(time), tuple(loop.outer)
        finals, stacked = ops.Loop(carries, loop.steps, list(kept.values()), length, node.attrs["reverse"]).closed()
        for state, history in zip(kept, stacked, strict=True):
            self._histories[node, state] = Value(ops.move_axis(history, 0, len(outer)), outer)
        for state, lags in zip(states, node.attrs["lags"], strict=True):
            end = 0 if node.attrs["reverse"] else length - 1
            final = finals[newest[state]] if lags else ops.element(self._histories[node, state].node, len(outer), end)
            self._finals[node, state] = Value(final, outer)

    def _needs_every_step(self, loop: Node, state: str) -> bool:
        for history in (user for user in self.graph.users[loop] if user.attrs["state"] == state):
            if history in self.graph.outputs.values():
                return True
            for user in self.graph.users[history]:
                if user.op is not notation.element:
                    return True
                start, strides = self.position(user, 0)
                if strides or not self._is_final(history, start):
                    return True
        return False


def _elementwise(node: Node, args: Sequence[Value]) -> Value:
    if not any(arg.indices for arg in args):
        return Value(node.op(*(arg.node for arg in args)))
    indices, rank = tuple(joint_extents(args)), max(len(arg.shape) for arg in args)
    return Value(node.op(*(aligned(arg, indices, rank) for arg in args)), indices)


def _factors(product: Node, limit: int = 32) -> list[Node]:
    factors: list[Node] = []
    pending = [product]
    while pending:
        node = pending.pop()
        if node.op is ops.mul and len(factors) + len(pending) < limit:
            pending.extend(reversed(node.args))
        else:
            factors.append(node)
    return factors


def _free_indices(nodes: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
    """For each node, the indices that it depends on and does not bind itself."""
    free: dict[Node, tuple[Node, ...]] = {}
    for node in nodes:
        bound = node.args[1:] if node.op in (notation.reduce, notation.tabulate) else ()
        bound = node.args[:1] if node.op is notation.recurrence else bound
        used = () if node.op in (notation.length, notation.count) else (each for arg in node.args for each in free[arg])
        free[node] = (
            (node,) if node.op is notation.index else tuple(each for each in dict.fromkeys(used) if each not in bound)
        )
    return free
