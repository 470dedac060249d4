"""Build the typed graph, in which indices are axes, sums are contractions and recurrences are scans."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from mxjit.ir import notation, ops
from mxjit.ir.errors import Error, FormulaError, Label, ShapeError
from mxjit.ir.graph import walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Dim, Shape, Type, is_fixed
from mxjit.passes.shapes.arrays import along, array_op, filled, reduced
from mxjit.passes.shapes.calculus import Calculus
from mxjit.passes.shapes.entries import Entries, as_number, linear, read_at
from mxjit.passes.shapes.layers import LAYERS
from mxjit.passes.shapes.linear import Linear
from mxjit.passes.shapes.lookups import as_given, lookups_by_input, symbol_behind
from mxjit.passes.shapes.sizes import SizeConstraints
from mxjit.passes.shapes.training import Training
from mxjit.passes.shapes.values import Value, counter, elementwise, joint_extents, spread, sum_of_product

MAX_AXES = 12


@dataclass
class OpenLoop:
    """A recurrence whose body is being built."""

    node: Node
    # Indices from outside, which every state carries as leading axes.
    outer: dict[Node, Dim]
    earlier: dict[tuple[str, int], Value] = field(default_factory=dict)
    steps: dict[Node, Node] = field(default_factory=dict)
    stepped: dict[Node, Value] = field(default_factory=dict)
    # What each step sees of a statistic: its read, the value, and the momentum.
    observed: list[tuple[Node, Value, float]] = field(default_factory=list)


class Emitter(Entries):
    def __init__(self, sizes: SizeConstraints) -> None:
        super().__init__(sizes)
        self.values: dict[Node, Value] = {}
        self._free = _free_indices(self.graph.nodes)
        self.training = Training()
        self._integers = lookups_by_input(self.graph)
        self._streams = itertools.count()
        self.inputs: dict[Node, Node] = {}
        self.loops: dict[Node, OpenLoop] = {}
        # The time indices of the loops that each node is computed in, from the outermost on.
        self.inside = _loops_around(self.graph.nodes)
        self._calculus = Calculus(self.graph, self._emitted, self._is_number)
        self.variables = self._calculus.variables
        self._histories: dict[tuple[Node, str], Value] = {}
        self._finals: dict[tuple[Node, str], Value] = {}
        self._begun: set[Node] = set()
        self._emit_each(self.graph.nodes)

    def _emitted(self, node: Node) -> Value:
        """An integral's points need some parts of its integrand before their turn."""
        self._emit_each(walk([node], stop=self._begun))
        return self.values[node]

    def _is_number(self, node: Node, place: Node) -> bool:
        return not (self.shape(node) or self.inside[node]) and {*self._free[node]} <= {*self._free[place]}

    def _emit_each(self, nodes: Sequence[Node]) -> None:
        for node in (node for node in nodes if node not in self._begun):
            self._begun.add(node)
            with at(node.span):
                try:
                    self._emit(node)
                except Error as error:
                    error.at = error.at if error.at.span else Label(node.span)
                    raise

    def _emit(self, node: Node) -> None:
        if node.op is notation.recurrence:
            self._close(node)
            return
        self.values[node] = self._value(node)
        if self.values[node].node.rank > MAX_AXES:
            raise ShapeError(f"this value has more than {MAX_AXES} indices and axes")

    def _operand(self, arg: Node, user: Node) -> Value:
        """An operand as its user sees it: within loops, only the current step."""
        return reduce(self._current, self.inside[user], self.values[arg])

    def _current(self, value: Value, time: Node) -> Value:
        if time not in value.indices:
            return value
        loop, others = self._loop(time), tuple(index for index in value.indices if index is not time)
        if value.node.op is ops.transpose and value.node.attrs["order"][0] == 0 and value.indices[0] is time:
            step = self._current(Value(value.node.args[0], (time,)), time).node  # so that `x W_lᵀ` moves no weights
            return Value(ops.transposed(step, [axis - 1 for axis in value.node.attrs["order"][1:]]), others)
        if value.node not in loop.stepped:
            sequence = ops.move_axis(value.node, value.indices.index(time), 0)
            step = ops.step_of(sequence)
            loop.steps[step] = sequence
            loop.stepped[value.node] = Value(step)
        return Value(loop.stepped[value.node].node, others)

    def _value(self, node: Node) -> Value:
        match node.op:
            case ops.input_:
                return self._input(node)
            case notation.training:
                return Value(self.training.flag)
            case notation.noise:
                return Value(self.training.noise(node.attrs["function"], self.shape(node), node.attrs["stream"]))
            case ops.const:
                return Value(node)
            case notation.size | notation.length | notation.count:
                return Value(as_number(self.form(self.sizes.number(node))))
            case notation.index:
                places, first = counter(self.count(node)), self.sizes.ranges.of[node].first
                return Value(places + first if first else places, (node,))
            case notation.filled:
                return Value(filled(self.shape(node)))
            case notation.previous:
                return self._earlier(node.args[0], node.attrs["state"], abs(node.attrs["lag"]))
            case notation.history:
                return self._histories.get((node.args[0], node.attrs["state"])) or Value(ops.number(0))
            case notation.current:
                return Value(ops.local(Type("f64", self.shape(node))))
            case notation.variable | notation.integral | notation.root | notation.system | notation.solution:
                if self.inside[node]:
                    raise FormulaError("within a recurrence, nothing can be integrated or solved for")
                return self._calculus.value(node)
            case notation.element:
                return self._element(node)
            case notation.reduce:
                return self._reduce(node)
        args = [self._operand(arg, node) for arg in node.args]
        if node.op.elementwise:
            return elementwise(node.op, args)
        if node.op is notation.tabulate:
            body = self._over(args[0], node.args[1:])
            return Value(body.node, body.indices[: body.lead - len(node.args) + 1])
        if node.op is notation.along and node.args[1:]:
            body = self._over(args[0], node.args[1:])
            return body.holding(along(node, body.node, body.lead - 1))
        if node.op is notation.sliced:
            return self.sliced(node, args[0])
        if node.op is notation.dropout:
            return self._dropout(node, args[0])
        if node.op is notation.call:
            return _call(node, args, self.shape(node), next(self._streams))
        return self._layer(node, args) if node.op in LAYERS else array_op(node, args, self.shape(node))

    def _input(self, node: Node) -> Value:
        name, role, shape = node.attrs["name"], node.attrs["role"], self.shape(node)
        if role != "data" and not is_fixed(shape):
            help = f"give that length a number; or give {name} a row for each step of the longest, and write {name}_t"
            raise ShapeError(f"{name} would need an entry for each step, but their number is free", help=help)
        self.inputs[node] = symbol = ops.declare(name, role, Type("i64" if name in self._integers else "f64", shape))
        return Value(ops.cast(symbol, dtype="f64") if name in self._integers else symbol)

    def _dropout(self, node: Node, x: Value) -> Value:
        """Each step of a loop has draws of its own."""
        times = self.inside[node]
        drawn = self.training.uniform((*map(self.count, times), *x.node.shape), node.attrs["stream"])
        draws = reduce(self._current, times, Value(drawn, times)).node
        return x.holding(self.training.dropout(x.node, draws, node.attrs["rate"]))

    def _layer(self, node: Node, args: Sequence[Value]) -> Value:
        value = LAYERS[node.op](node).build(args, self.shape(node), self.training)
        for read, seen in self.training.observed:
            self._update(read, seen, node.attrs["momentum"], self.inside[node])
        self.training.observed.clear()
        return value

    def _update(self, read: Node, seen: Value, momentum: float, times: Sequence[Node]) -> None:
        """Within loops, that waits until they have ended."""
        symbol = symbol_behind(read)
        if symbol is None or symbol.attrs["role"] != "statistic":
            raise FormulaError(f"{self.name(read)} is no statistic, so batch_norm cannot update it", at=read.span)
        if times:
            self._loop(times[-1]).observed.append((read, seen, momentum))
        else:
            self.training.update(read, self.inputs[symbol], seen, momentum)

    def _element(self, node: Node) -> Value:
        array = node.args[0]
        value = self._operand(array, node)
        for axis in range(len(node.args) - 1):
            start, strides = self.position(node, axis)
            if any(stride.index in self.inside[array] for stride in strides):
                raise FormulaError(f"within its recurrence, {self.name(node)} takes its step twice")
            if axis == 0 and array.op is notation.history and not strides and self._is_final(array, start):
                value = self._finals[array.args[0], array.attrs["state"]]
            else:
                value = self.read(node, axis, value)
        return value

    def _is_final(self, history: Node, offset: Linear[str]) -> bool:
        loop = history.args[0]
        return offset == (Linear(0) if loop.attrs["reverse"] else linear(self.count(loop.args[0])) - 1)

    def _over(self, value: Value, indices: Sequence[Node]) -> Value:
        """The value with these as its last indices."""
        others = {index: extent for index, extent in value.extents.items() if index not in indices}
        return spread(value, others | {index: self.count(index) for index in indices})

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
                        total = elementwise(body.op, [factor, total])
                return total
        value = self._over(self._operand(body, node), indices)
        kept = value.lead - len(indices)
        return Value(reduced(node.attrs["function"], value.node, range(kept, value.lead)), value.indices[:kept])

    def _loop(self, time: Node) -> OpenLoop:
        if time not in self.loops:
            node = next(
                user for user in self.graph.users[time] if user.op is notation.recurrence and user.args[0] is time
            )
            outer = (index for index in self._free[node] if index not in self.inside[node])
            self.loops[time] = OpenLoop(node, {index: self.count(index) for index in outer})
        return self.loops[time]

    def _earlier(self, time: Node, state: str, lag: int) -> Value:
        loop = self._loop(time)
        if (state, lag) not in loop.earlier:
            shape = (*loop.outer.values(), *map(self.solved, self.sizes.states[state]))
            loop.earlier[state, lag] = Value(ops.local(Type("f64", shape)), tuple(loop.outer))
        return loop.earlier[state, lag]

    def _close(self, node: Node) -> None:
        time, states = node.args[0], node.attrs["states"]
        starts = iter(node.args[1 + len(states) :])
        carries: list[ops.Carry] = []
        kept, newest = {}, {}
        for state, arg, lags in zip(states, node.args[1:], node.attrs["lags"], strict=False):
            shape, loop = self._earlier(time, state, 1).shape, self.loops[time]
            following = spread(self._current(self._operand(arg, node), time), loop.outer, shape).node
            if not lags or self._needs_every_step(node, state):
                kept[state] = following
            newest[state] = len(carries)
            for lag in range(1, lags + 1):
                current = self._earlier(time, state, lag).node
                carries.append(
                    ops.Carry(current, spread(self._operand(next(starts), node), loop.outer, shape).node, following)
                )
                following = current
        length, outer = self.count(time), tuple(loop.outer)
        each_step = [*kept.values(), *(seen.node for _, seen, _ in loop.observed)]
        finals, stacked = ops.Loop(carries, loop.steps, each_step, length, node.attrs["reverse"]).closed()
        for (read, seen, momentum), history in zip(loop.observed, stacked[len(kept) :], strict=True):
            self._update(read, Value(history, (time, *seen.indices)), momentum, self.inside[node])
        for state, history in zip(kept, stacked, strict=False):
            self._histories[node, state] = Value(ops.move_axis(history, 0, len(outer)), outer)
        for state, lags in zip(states, node.attrs["lags"], strict=True):
            end = Linear(0) if node.attrs["reverse"] else linear(length) - 1
            final = Value(finals[newest[state]], outer) if lags else read_at(self._histories[node, state], end, [])
            self._finals[node, state] = final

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


def _call(node: Node, args: Sequence[Value], shape: Shape, stream: int) -> Value:
    extents = joint_extents(args)
    operands = (as_given(spread(arg, extents).node) for arg in args)
    attrs = {"function": node.attrs["function"], "shape": (*extents.values(), *shape), "lead": len(extents)}
    return Value(ops.call(*operands, **attrs, stream=stream, dtype="f64"), tuple(extents))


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


def _loops_around(nodes: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
    """A node is in the loops whose earlier steps it needs, and in those that these loops are in."""
    needed: dict[Node, frozenset[Node]] = {}
    for node in nodes:
        times = frozenset[Node]().union(*(needed[arg] for arg in node.args if node.op is not notation.length))
        own = frozenset(node.args[:1])
        needed[node] = own if node.op is notation.previous else times - own if node.op is notation.recurrence else times
    # An outer loop ends after those within it.
    nests: dict[Node, tuple[Node, ...]] = {}
    for loop in (node for node in reversed(nodes) if node.op is notation.recurrence):
        nests[loop.args[0]] = (*max(map(nests.__getitem__, needed[loop]), key=len, default=()), loop.args[0])
    return {node: max(map(nests.__getitem__, times), key=len, default=()) for node, times in needed.items()}


def _free_indices(nodes: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
    """For each node, the indices that it depends on and does not bind itself."""
    free: dict[Node, tuple[Node, ...]] = {}
    for node in nodes:
        bound = node.args[1:] if node.op in (notation.reduce, notation.tabulate) else ()
        bound = node.args[:1] if node.op is notation.recurrence else bound
        is_size = node.op in (notation.length, notation.count, notation.noise)
        used = () if is_size else (each for arg in node.args for each in free[arg])
        free[node] = (
            (node,) if node.op is notation.index else tuple(each for each in dict.fromkeys(used) if each not in bound)
        )
    return free
