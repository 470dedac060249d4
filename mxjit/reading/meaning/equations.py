"""Lower a planned formula: its symbols, its definitions in order, and its recurrences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Span
from mxjit.ir.graph import Role
from mxjit.ir.node import Node, at
from mxjit.language import tree
from mxjit.reading.meaning import calculus, order
from mxjit.reading.meaning.desugaring.one_layer import LAYER_LETTERS
from mxjit.reading.meaning.expressions import Expressions, Scope
from mxjit.reading.meaning.inverses import solved
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.meaning.recurrences import Recurrence, highest_entry_read
from mxjit.reading.meaning.references import Definition, Index, IndexedCall, Reference, shifted, ungrouped, whole_number
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule

# A table with a row for each of these may be longer than the sequence.
_POSITIONS = ((Index("t"),), (Index("pos"),))
_ONE_LESS_PI = tree.Sum(("+", "-"), (tree.Number(1.0), Reference("pi")))  # type: ignore[arg-type]


class Copy(NamedTuple):
    """Whose weights are meant inside calls with subscripts. A label gives them a name, and an index an axis."""

    functions: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    positions: tuple[Node, ...] = ()


@dataclass
class Shared:
    """What a formula and the layers that it calls build together."""

    options: Options
    layer: Callable[[Equations, tree.Call, Scope], Node]
    symbols: dict[str, Node] = field(default_factory=dict)
    names: dict[Node, str] = field(default_factory=dict)
    # The name of the layer at each call, and how many have been written out.
    instances: dict[tuple[str, Span], str] = field(default_factory=dict)
    layers: int = 0
    open_sizes: int = 0
    # Every dropout and every noise draws from a stream of its own.
    streams: int = 0
    states: set[str] = field(default_factory=set)
    copy: Copy = field(default_factory=Copy)
    # For each parameter, its name as written and the functions whose copy it is.
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def symbol(self, name: str, role: Role) -> Node:
        if name not in self.symbols:
            self.symbols[name] = notation.symbol(name, role)
        return self.symbols[name]

    @contextmanager
    def within(self, inner: Copy) -> Iterator[None]:
        outer = self.copy
        self.copy = Copy(*map(operator.add, outer, inner))
        yield
        self.copy = outer

    def parameter(self, written: str, role: Role = "param") -> Node:
        functions, labels, positions = self.copy
        name, owner = "_".join([written, *labels]), (written, *functions)
        if self.owners.setdefault(name, owner) != owner:
            name = "_".join([name, *(functions or ["plain"])])
        symbol = self.symbol(name, role)
        return notation.element(symbol, *positions, copy=True) if positions else symbol

    def new_state(self, name: str) -> str:
        while name in self.states:
            name += "'"
        self.states.add(name)
        return name


class Equations(Expressions):
    """Lowers the user's formula, or with `prefix`, `span` and `given` the formula of a layer that it calls."""

    def __init__(
        self,
        plan: Plan,
        shared: Shared,
        prefix: str = "",
        span: Span | None = None,
        given: Mapping[str, Node] | None = None,
    ) -> None:
        self.plan = plan
        self.shared = shared
        self.prefix = prefix
        self.span = span
        self.values: dict[str, Node] = dict(given or {})
        self._symbols: dict[tuple[str, Copy], Node] = {}
        outside = (
            each
            for name, each in plan.definitions.items()
            if plan.functions and not (name in plan.functions or each.within)
        )
        shared.owners |= {read.name: (read.name,) for each in outside for read in each.references}
        # For `σ² = …`: the left side, and its value.
        self._written: dict[tree.Node, Node] = {}
        # The values given for single steps of an array, by their position among the steps that it computes.
        self._entries: dict[str, dict[int, Node]] = {}
        # Beside `h_{t+1} = …` and `h_0 = …`, t counts from 0.
        stepping = (each for each in plan.definitions.values() if each.shift > 0)
        self._firsts = {each.indices[0]: 0 for each in stepping if f"{each.name}[0]" in plan.definitions}
        self._loop: tuple[Recurrence, Node] | None = None
        self.calculus = calculus.Calculus(self)

    def result(self) -> Node:
        self._run((), Scope())
        return self._result_is_last_layer(self.plan.result)

    def _run(self, function: tuple[str, ...], scope: Scope) -> None:
        """Lower the equations of one call of a function, or those that stand outside all functions."""
        for group in self.plan.groups:
            definitions = [self.plan.definitions[name] for name in group]
            if not (set(function) & set(definitions[0].within) if function else not definitions[0].within):
                continue
            self._symbols = (
                {key: value for key, value in self._symbols.items() if key[0] not in group}
                if function
                else self._symbols
            )
            if group[1:] or group[0] in self.plan.needs[group[0]]:
                self._recurrence(definitions, scope)
            elif group[0] not in self.plan.functions:
                self._define(definitions[0], scope)

    def new_stream(self) -> int:
        self.shared.streams += 1
        return self.shared.streams

    @rule(STRUCTURE, "h_l = a h_{l-1} + x, l = 1, …, 2", "y = a x + x", leaves="h_t = a h_{t-1} + x_t")
    def _result_is_last_layer(self, result: Definition) -> Node:
        """Of a recurrence over layers l that reads no sequence, the result is the last layer."""
        is_layered = result.name in self.shared.states and not set(LAYER_LETTERS).isdisjoint(result.indices[:1])
        if not is_layered or not self.plan.sequences.isdisjoint(self.plan.inputs):
            return self.values[result.name]
        guess("the result is the last layer", "name another, as in y = h_2", result.span)
        with at(result.span):
            return notation.element(self.values[result.name], ops.number(-1))

    def place(self, node: tree.Node | Definition) -> Span:
        return self.span or node.span

    def lower(self, node: Any, scope: Scope) -> Node:
        compound = self._written and isinstance(node, tree.Power | tree.Call | tree.Product)
        if compound and not scope.arguments and node in self._written:
            return self._written[node]
        if isinstance(node, tree.Call) and node.function in calculus.CALLS and not node.defined:
            with at(self.place(node)):
                return self.calculus.lower(node, scope)
        return super().lower(node, scope)

    def call(self, node: tree.Call, scope: Scope) -> Node:
        if not node.defined:
            return self.shared.layer(self, node, scope)
        function = self.plan.definitions.get(node.function)
        if function is None and node.function in self.shared.options.functions and node.arguments and not node.keywords:
            operands = (self.lower(each, scope) for each in node.arguments)
            return notation.call(*operands, function=self.shared.options.functions[node.function])
        if function is None:
            raise FormulaError(f"{node.function} is not defined as a function", at=self.place(node))
        names = (*function.arguments, *function.coefficients)
        if len(node.arguments) not in (len(function.arguments), len(names)) or node.keywords:
            usage = f"{function.name}({', '.join(names)})"
            given = "1 argument" if len(node.arguments) == 1 else f"{len(node.arguments)} arguments"
            raise FormulaError(f"{usage} is given {given}", at=self.place(node), help="pass one value for each name")
        arguments = {name: self.lower(each, scope) for name, each in zip(names, node.arguments, strict=False)}
        copy = Copy((function.name,), (node.label,) if node.label else (), self.positions(node, scope))
        indices = dict(scope.indices)
        # `f_k(x) = a_k x + b` says itself which of its weights depend on k.
        if Index(letter := function.name.partition("_")[2]) in function.nodes and (node.label or copy.positions):
            if node.label or copy.positions[1:]:
                raise FormulaError(f"{function.name} takes one index or number as its subscript", at=self.place(node))
            indices[letter], copy = copy.positions[0], Copy()
        own = self._indices(function, without=[*indices, *([letter] if copy.positions else [])])
        with self.shared.within(copy if copy.labels or copy.positions else Copy()):
            inside = Scope(indices, arguments, callers=tuple(scope.indices.values()))
            self._run((function.name,), inside)
            value = self.lower(function.right, replace(inside, indices=indices | own))
        return _tabulated(value, own)

    def positions(self, call: tree.Call, scope: Scope) -> tuple[Node, ...]:
        return tuple(self.lower(each, scope) for each in call.positions) if isinstance(call, IndexedCall) else ()

    def reference(self, node: Reference, scope: Scope) -> Node:
        if node.name in scope.arguments:
            return self._element(scope.arguments[node.name], node.positions, scope)
        if entry := order.entry_name(node, self.plan.definitions):
            return self._element(self.values[entry], node.positions[1:], scope)
        if self._loop and node.name in self._loop[0].states:
            loop, time = self._loop
            if scope.indices.get(loop.letter) is not time:
                raise FormulaError(f"the other steps of {node.name} are not known yet", at=self.place(node))
            return self._element(loop.read(node, time, scope.indices), node.positions[1:], scope)
        if (key := (node.name, self.shared.copy)) not in self._symbols:
            self._symbols[key] = self.values.get(node.name) or self._declared(node.name, self._symbol(node))
        if node.name in self.plan.definitions and node.positions:
            return self._defined_element(node, scope)
        if node.positions[:1] in _POSITIONS and node.name not in self.plan.inputs:
            return self._element(self._symbols[key], node.positions, scope, first_rows=True)
        return self._element(self._symbols[key], node.positions, scope)

    def _element(self, array: Node, positions: Sequence[tree.Node], scope: Scope, **attrs: bool) -> Node:
        return (
            notation.element(array, *(self.lower(each, scope) for each in positions), **attrs) if positions else array
        )

    def _defined_element(self, node: Reference, scope: Scope) -> Node:
        """Reads allow for a left side such as `h_{t+1}`, and for a value given for the step before the first."""
        written, definition = node.positions[0], self.plan.definitions[node.name]
        shift, step, first = definition.shift, shifted(written), self._first(definition)
        if first and step and step[0] not in scope.indices and step[1] < shift:
            shift = _last_step_of_shifted(node, step[1])
        if (whole_number(written) or 0) < 0:
            shift = 0  # counted from the end
        position = self.lower(written, scope) - shift if shift else self.lower(written, scope)
        value = notation.element(self.values[node.name], position)
        for number, start in self._entries.get(node.name, {}).items():
            if number < first and (shift or not isinstance(written, Index | Reference | tree.Number)):
                value = ops.select(ops.eq(position, number), start, value)
        return self._element(value, node.positions[1:], scope)

    def _first(self, definition: Definition) -> int:
        return self._firsts.get(definition.indices[0], 1) if definition.indices else 1

    def _symbol(self, node: Reference) -> Node:
        name, options = node.name, self.shared.options
        if name in self.plan.definitions:
            help = f"call it as {name}({', '.join(self.plan.definitions[name].arguments)})"
            raise FormulaError(f"{name} is a function, but is used without arguments", at=self.place(node), help=help)
        if name in self.plan.sizes:
            return notation.size(name=self.prefix + name)
        if self.prefix:
            return self.shared.parameter(self.prefix + name)
        if name in self.plan.bound:
            return self.shared.symbol(name, "param")  # until it is replaced
        if name in options.constants:
            value = options.constants[name]
            return self.shared.symbol(name, "constant") if value.ndim else ops.number(float(value))
        if name in self.plan.inputs:
            return self.shared.symbol(name, "data")
        is_plain_pi = name == "pi" and not node.positions and name not in {*options.named, *self.plan.declared}
        return ops.number(math.pi) if is_plain_pi and not self._pi_as_share(node) else self.shared.parameter(name)

    @rule(ROLE, "y = π x + (1 - π)", "y = π x + (1 - π)", leaves="y = π x", then={"shapes": {"pi": ()}})
    def _pi_as_share(self, node: Reference) -> bool:
        """π is the number, unless the formula has 1 - π."""
        if is_share := any(_ONE_LESS_PI in each.nodes for each in self.plan.definitions.values()):
            guess("π is a parameter, since it stands in 1 - π", "write 3.14159… for the number", node.span)
        return is_share

    def _declared(self, name: str, value: Node) -> Node:
        if name in self.plan.declared:
            written = enumerate(self.plan.declared[name])
            sizes = [
                notation.size(name=f"{self.prefix}{name} axis {axis}")
                if isinstance(size, tree.Dots)
                else self.lower(size, Scope())
                for axis, size in written
            ]
            value = notation.shaped(value, *sizes)
        is_derived = name in self.plan.definitions or self.shared.copy.labels
        if is_derived and not self.prefix and name in self.shared.options.shapes:
            stated = enumerate(self.shared.options.shapes[name])
            sizes = [ops.number(size) if size else notation.size(name=f"{name} axis {axis}") for axis, size in stated]
            value = notation.shaped(value, *sizes)
        return value

    def _indices(self, definition: Definition, without: Container[str] = ()) -> dict[str, Node]:
        letters = [letter for letter in definition.indices if letter not in without]
        lasts: dict[str, tree.Node | None] = dict(self.plan.lasts)
        if letters and letters[0] == definition.indices[0] not in lasts and self._is_unbounded(definition):
            lasts[letters[0]] = highest_entry_read(self.plan, [definition.name])
        with at(self.place(definition)):
            return {letter: self._index_to(lasts.get(letter), letter, "free") for letter in letters}

    def _is_unbounded(self, definition: Definition) -> bool:
        """Whether only its own weights have its index, and only single entries of it are read."""
        plan, own = self.plan, [read.name for read in definition.references if read.positions]
        sized = {*plan.inputs, *plan.definitions, *plan.declared, *self.shared.options.named}
        reads = (read for each in plan.definitions.values() for read in each.references if read.name == definition.name)
        return all(name not in sized and len(plan.uses.get(name, ())) == own.count(name) for name in own) and all(
            read.positions and isinstance(read.positions[0], tree.Number) for read in reads
        )

    def _index_to(self, count: tree.Node | None, letter: str, kind: str) -> Node:
        first = self._firsts.get(letter, 1)
        if isinstance(count, Reference) and count.name in self.plan.definitions:
            count = self.plan.definitions[count.name].right
        if count is None:
            return notation.index(name=letter, kind=kind, first=first)
        last = self.lower(count, Scope())
        if letter in self.plan.from_zero:
            return notation.index(ops.number(0), last, name=letter, kind=kind)
        return notation.index(ops.number(first), last if first else last - 1.0, name=letter, kind=kind)

    def _value(self, definition: Definition, indices: Mapping[str, Node], scope: Scope) -> Node:
        """One entry of a definition, or its whole value if it has no indices."""
        value = self.lower(definition.right, replace(scope, indices={**scope.indices, **indices}))
        left = definition.function_of
        if left is not None and (definition is not self.plan.result or self._loop):
            if not definition.indices:
                self._written[ungrouped(left)] = value
            value = super().lower(solved(left, Reference("")), Scope(indices, {"": value}))
        for number, given in self._entries.get(definition.name, {}).items():
            if number >= self._first(definition):
                value = ops.select(ops.eq(indices[definition.indices[0]], number), given, value)
        return value

    def _define(self, definition: Definition, scope: Scope) -> None:
        with at(self.place(definition.right)):
            indices = self._indices(definition)
            self._bind(definition, _tabulated(self._value(definition, indices, scope), indices))
        if definition.entry:
            array, number = definition.entry
            if array not in self.plan.definitions or not self.plan.definitions[array].indices:
                raise FormulaError(f"this sets one entry of {array}, and nothing sets the others", at=definition.span)
            position = number - self.plan.definitions[array].shift
            self._entries.setdefault(array, {})[position] = self.values[definition.name]

    def _bind(self, definition: Definition, value: Node) -> None:
        self.values[definition.name] = value = self._declared(definition.name, value)
        if value.op not in (ops.input_, notation.system):
            self.shared.names.setdefault(value, self.prefix + definition.name)

    def _recurrence(self, group: Sequence[Definition], scope: Scope) -> None:
        states = {each.name: self.shared.new_state(self.prefix + each.name) for each in group}
        loop = Recurrence(self.plan, group, states, self.shared.options.constants)
        with at(self.place(group[0])):
            time = self._index_to(loop.last_step(), loop.letter, "time")
        outer, self._loop = self._loop, (loop, time)
        for definition in loop.order:
            with at(self.place(definition.right)):
                others = self._indices(definition, without=[loop.letter])
                value = _tabulated(self._value(definition, {loop.letter: time, **others}, scope), others)
            loop.current[definition.name] = value
            if value.op not in (ops.input_, notation.previous):
                self.shared.names.setdefault(value, f"{states[definition.name]}[{loop.letter}]")
        self._loop = outer
        first = self._first(group[0])
        starts = {name: {first - k: value for k, value in self._entries.get(name, {}).items()} for name in states}
        with at(self.place(group[0])):
            for name, history in loop.closed(time, starts).items():
                self._bind(self.plan.definitions[name], history)


@rule(STRUCTURE, "h_{t+1} = a h_t + x_t; y = h_T", "h_{t+1} = a h_t + x_t; y = h_{T+1}", leaves="h_t = x_t; y = h_T")
def _last_step_of_shifted(read: Reference, offset: int) -> int:
    """Beside `h_{t+1} = …` and no `h_0`, `h_T` is the last step that is computed, as `h_{T+1}` is."""
    guess(f"{read.name} is counted back from the last step computed", f"give {read.name}_0 to count from 0", read.span)
    return max(0, offset)


def _tabulated(value: Node, indices: Mapping[str, Node]) -> Node:
    return notation.tabulate(value, *indices.values()) if indices else value
