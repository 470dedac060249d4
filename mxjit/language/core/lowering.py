"""Lower the statements of an explicit text, from top to bottom, to a graph in the core's notation."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxjit.ir import notation, reserved
from mxjit.ir.errors import FormulaError, Label, Span, suggestion
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, at
from mxjit.ir.types import Array
from mxjit.language import tree
from mxjit.language.core.expressions import Expressions, Indices, checked_options, first_of, literal
from mxjit.language.core.statements import Declaration, Definition, Loop, Model, System, Target
from mxjit.language.core.words import FUNCTIONS, ROLES, SOLVE
from mxjit.model.constraints import Constraint
from mxjit.model.program import Init
from mxjit.passes.shapes import Hint
from mxjit.passes.shapes.indices import linear_form

MAX_LAG = 512
_CLAUSES = {"input": "from", "parameter": "starting", "statistic": "starting", "constant": "equal", "state": "starting"}


@dataclass
class Lowered:
    graph: Graph = field(init=False)
    hints: dict[str, Hint] = field(default_factory=dict)
    # What the clauses of the declarations give.
    inits: dict[str, Init] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    # Where each name is declared or defined, and then each place where it is used.
    places: dict[str, list[Span]] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    # From the target to the result and back, each with the one input `value`.
    transform: tuple[Graph, Graph] | None = None
    # Their graphs are untyped, and they have no text.
    constraints: list[Constraint] = field(default_factory=list)


def default_init(shape: Sequence[int]) -> Init:
    """A matrix starts as the weights of its last axis, and anything else between -1 and 1."""
    return Init("weight", shape[-1], math.prod(shape[:-1])) if shape[1:] else Init("weight")


def lower(model: Model, outputs: Mapping[str, tree.Symbol]) -> Lowered:
    return _Statements().run(model, outputs)


@dataclass
class _Running:
    """A loop whose body is being lowered."""

    loop: Loop
    time: Node
    # Of each name that the body defines: its value at this step, once it has one, and at earlier ones by their lag.
    current: dict[str, Node] = field(default_factory=dict)
    earlier: dict[str, dict[int, Node]] = field(default_factory=dict)


class _Statements(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.lowered = Lowered()
        self.symbols: list[Node] = []
        self.values: dict[str, Node] = {}
        # The first position along each axis that a definition gives indices.
        self.firsts: dict[str, tuple[int, ...]] = {}
        # The sizes and the starting values of each state whose loop is still to end.
        self.states: dict[str, list[Node]] = {}
        self.starts: dict[str, list[Definition]] = {}
        self.running: list[_Running] = []
        # The start of each state that has a differential equation, and their system once it is complete.
        self.initial: dict[str, Node] = {}
        self.system: Node | None = None

    def run(self, model: Model, outputs: Mapping[str, tree.Symbol]) -> Lowered:
        for statement in model.statements:
            self._statement(statement)
        for name in self.states:
            raise FormulaError(
                f"no {'solve' if name in self.initial else 'loop'} defines the state {name}",
                at=self.lowered.places[name][0],
            )
        values = {name: self.value(symbol, {}) for name, symbol in outputs.items()}
        for value in values.values():
            self.rank(value)
        self.lowered.graph = Graph(tuple(self.symbols), values, self.names)
        self.lowered.transform = _transform(model.target, model.results[0]) if model.target else None
        self.lowered.constraints = list(map(self._constraint, model.requirements))
        return self.lowered

    def _constraint(self, comparison: tree.Comparison) -> Constraint:
        (relation,), place, fixed = comparison.relations, comparison.span, self.lowered.graph.named_inputs
        high, low = reversed(comparison.operands) if "<" in relation else comparison.operands
        margin = high if low == tree.Number(0.0) else tree.Sum(("+", "-"), (high, low), span=place)
        symbols = {node.name: node for node in tree.walk(margin) if isinstance(node, tree.Symbol)}
        if relation == "!=" or not symbols.keys() <= fixed("param", "constant").keys():
            raise FormulaError("require takes parameters and constants, and one of < <= == >= >", at=place)
        graph = _entrywise({name: symbols[name] for name in sorted(symbols)}, margin, "its parameters, entry by entry")
        return Constraint("", graph, "==" if relation == "==" else ">=" if "=" in relation else ">", place)

    def _statement(self, statement: Declaration | Definition | Loop | System) -> None:
        running = self.running[-1] if self.running else None
        with at(statement.span):
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, System):
                self._solve(statement)
            elif isinstance(statement, Declaration):
                if running and statement.role != "state":
                    raise FormulaError("only a state can be declared inside a loop", at=statement.span)
                self._declare(statement)
            elif running and (name := statement.symbol.name) in running.earlier:
                running.current[name] = value = self._defined(statement, statement.positions[1:])
                self.names.setdefault(value, f"{name}[{running.loop.steps.index}]")
                self.rank(value)
            elif statement.symbol.name in self.starts:
                self.starts[statement.symbol.name].append(statement)
            else:
                value = self._defined(statement, statement.positions)
                self._introduce(statement.symbol)
                self.firsts[statement.symbol.name] = tuple(map(first_of, statement.ranges))
                self._bind(statement.symbol.name, value)

    @property
    def _times(self) -> dict[str, Node]:
        return {each.loop.steps.index: each.time for each in self.running}

    def check_unused(self, name: str, place: Span) -> None:
        if name in self.lowered.places:
            first = Label(self.lowered.places[name][0], "first here")
            help = "give each value and each index a name of its own"
            raise FormulaError(f"{name} already has a meaning", at=Label(place, "again here"), also=[first], help=help)

    def read(self, symbol: tree.Symbol, positions: Sequence[Node], *, padded: bool) -> Node:
        name = symbol.name
        if name not in self.lowered.places:
            help = suggestion(name, list(self.lowered.places)[:40], "names so far")
            raise FormulaError(f"{name} is not declared or defined above", at=symbol.span, help=help)
        self.lowered.places[name].append(symbol.span)
        for running in (each for each in self.running if name in each.earlier):
            step = self._step(running, symbol, positions)
            return self.entries(step, positions[1:], self.firsts[name][1:], padded=padded)
        if name in self.functions:
            raise FormulaError(f"{name} is a function", at=symbol.span, help=f"call it, as in {name}(x)")
        if name not in self.values and name in self.initial:
            help = f"below its solve, read it at a time, as in at({name}, 1)"
            raise FormulaError(f"{name} has no value here", at=symbol.span, help=help)
        if name not in self.values:
            help = f"declare it as a state above its loop, and read it below: state {name} ∈ ℝ^{{…}}"
            raise FormulaError(f"{name} is known only inside its loop", at=symbol.span, help=help)
        return self.entries(self.values[name], positions, self.firsts.get(name, ()), padded=padded)

    def _introduce(self, symbol: tree.Symbol) -> None:
        self.check_unused(symbol.name, symbol.span)
        self.lowered.places[symbol.name] = [symbol.span]

    def _bind(self, name: str, value: Node) -> None:
        self.values[name] = value
        if value.op is not notation.shaped:
            self.names.setdefault(value, name)
        self.rank(value)

    def _declare(self, declaration: Declaration) -> None:
        name, role = declaration.symbol.name, declaration.role
        for size in declaration.sizes if role == "input" else ():
            if isinstance(size, tree.Symbol) and size.name not in self.lowered.places:
                self._introduce(size)
                self.values[size.name] = notation.size(name=size.name)
        sizes = [self.value(size, {}) for size in declaration.sizes]
        self._introduce(declaration.symbol)
        for place, clause in enumerate(declaration.clauses):
            if place or clause.name != _CLAUSES.get(role):
                raise FormulaError(f"this clause does not belong to the {role} {name}", at=clause.span)
        if role == "state" and declaration.clauses:
            self.states[name], self.initial[name] = sizes, self.value(declaration.clauses[0].value, {})
            return
        if role == "state":
            self.states[name], self.starts[name] = sizes, []
            return
        if role == "function" and name not in FUNCTIONS:
            self.functions[name], self.lowered.hints[name] = sizes, Hint(tuple(map(_fixed_size, sizes)))
            return
        is_kept = role == "function" or (
            role == "statistic" and name in (reserved.RESULT, reserved.LOGITS, reserved.LOSS)
        )
        if is_kept or reserved.is_taken(name) or ("." in name and role != "input"):
            raise FormulaError(f"mxjit keeps the name {name} for itself", at=declaration.symbol.span)
        symbol = notation.symbol(name, ROLES[role])
        self.symbols.append(symbol)
        self.ranks[symbol] = len(sizes)
        self.lowered.hints[name] = Hint(tuple(map(_fixed_size, sizes)), "as declared")
        self._bind(name, notation.shaped(symbol, *sizes))
        match declaration.clauses:
            case (tree.Keyword("from", tree.Symbol(column)),):
                self.lowered.columns[name] = column
            case (tree.Keyword("starting", value),):
                self.lowered.inits[name] = _init(value)
            case (tree.Keyword("equal", value),):
                self.lowered.constants[name] = _array(value)

    def _defined(self, definition: Definition, positions: Sequence[tree.Expr]) -> Node:
        if list(positions) != [tree.Symbol(each.index) for each in definition.ranges]:
            help = "write them as in u[i, j] = … for i = 1..3, j = 1..4"
            problem = f"the indices of {definition.symbol.name} and their ranges do not match"
            raise FormulaError(problem, at=definition.symbol.span, help=help)
        indices = self._times
        own = self.bound(definition.ranges, indices, "free")
        value, name = self.value(definition.value, {**indices, **own}), definition.symbol.name
        self.lowered.defined.add(name)
        if not own:
            return value
        array = notation.tabulate(value, *own.values())
        # Only a value without indices is broadcast to its state's shape.
        return notation.shaped(array, *self.states[name]) if name in self.states else array

    def _solve(self, block: System) -> None:
        """Its variable may have an input's name. Below it, each state is then the solution at that input."""
        name, states = block.variable.name, {state: self.states.pop(state, []) for state in self.initial}
        if self.system or not states:
            help = "declare all states above one solve, as in: state S ∈ ℝ, starting at 1"
            raise FormulaError("this solve has no states of its own", at=block.span, help=help)
        origin, outside = self.value(block.origin, {}), dict(self.values)
        if not any(each.attrs["name"] == name and each.attrs["role"] == "data" for each in self.symbols):
            self._introduce(block.variable)
        self.lowered.places[name].append(block.variable.span)
        self.values[name] = clock = notation.variable(name=name, kind="time")
        currents = [notation.current(clock, state=state, rank=len(sizes)) for state, sizes in states.items()]
        for current, (state, sizes) in zip(currents, states.items(), strict=True):
            self.ranks[current], self.values[state] = len(sizes), notation.shaped(current, *sizes)
        rates: dict[str, Node] = {}
        for each in block.body:
            if isinstance(each, Definition):
                self._statement(each)
                continue
            symbol: Any = each.left and tree.children(each.left)[0]
            if symbol.name not in states.keys() - rates.keys():
                raise FormulaError(f"{symbol.name} is no state that still lacks its rate", at=symbol.span)
            self.lowered.places[symbol.name].append(symbol.span)
            rates[symbol.name] = self.value(each.right, {})
        for state in (state for state in states if state not in rates):
            raise FormulaError(f"the state {state} lacks its rate", at=block.span, help=f"write {state}' = …")
        options = checked_options(tree.Call("solve", (), span=block.span), SOLVE, block.options)
        parts = (*currents, *map(rates.__getitem__, states), *self.initial.values())
        self.values, self.system = outside, notation.system(clock, origin, *parts, **options)
        self.rank(self.system)
        self.lowered.defined.update(states)
        self.values |= {state: self._solution(state, outside[name]) for state in states if name in outside}

    def _solution(self, state: str, time: Node) -> Node:
        assert self.system is not None
        return notation.solution(self.system, time, **notation.equations_of(self.system)[state][0].attrs)

    def _call(self, call: tree.Call, indices: Indices) -> Node:
        match call:
            case tree.Call("at", (tree.Symbol(state), time), ()) if self.system and state in self.initial:
                return self._solution(state, self.value(time, indices))
            case tree.Call("at") if "at" not in self.functions:
                raise FormulaError("at takes a state and a time, below that state's solve", at=call.span)
        return super()._call(call, indices)

    def _loop(self, loop: Loop) -> None:
        letter, running = loop.steps.index, _Running(loop, self.bound([loop.steps], {}, "time")[loop.steps.index])
        if letter in self._times:
            raise FormulaError(f"{letter} is already an index here", at=loop.span, help="use another letter")
        # The states of a loop within this one are gone after each step, and are not written with it.
        inner = loop.states
        for each in (each for each in loop.body if isinstance(each, Definition) and each.symbol.name not in inner):
            name = each.symbol.name
            if name not in self.starts or name in running.earlier:
                self._introduce(each.symbol)
            if each.positions[:1] != (tree.Symbol(letter),):
                help = f"write {name}[{letter}] = …"
                raise FormulaError(f"in this loop, {name} needs the step {letter}", at=each.span, help=help)
            running.earlier[name], self.firsts[name] = {}, tuple(map(first_of, (loop.steps, *each.ranges)))
        self.running.append(running)
        for statement in loop.body:
            self._statement(statement)
        self.running.pop()
        self.values = {name: value for name, value in self.values.items() if name not in inner}
        self._close(running)

    def _step(self, running: _Running, symbol: tree.Symbol, positions: Sequence[Node]) -> Node:
        name, letter, backwards = symbol.name, running.loop.steps.index, running.loop.backwards
        form = linear_form(positions[0]) if positions else None
        lag = (form.constant if backwards else -form.constant) if form and form.terms == {running.time: 1} else -1
        if not 0 <= lag <= MAX_LAG or (not lag and name not in running.current):
            help = f"read {name}[{letter}] below its equation, or up to {MAX_LAG} steps that have already run"
            raise FormulaError(f"this step of {name} is not known yet", at=symbol.span, help=help)
        if not lag:
            return running.current[name]
        if name not in self.states:
            help = f"declare it above the loop, with its starting value: state {name} ∈ ℝ^{{…}}"
            raise FormulaError(f"only a state keeps its earlier steps, and {name} is none", at=symbol.span, help=help)
        if lag not in running.earlier[name]:
            sizes = self.states[name]
            earlier = notation.previous(running.time, state=name, lag=-lag if backwards else lag, rank=len(sizes))
            self.ranks[earlier] = len(sizes)
            running.earlier[name][lag] = notation.shaped(earlier, *sizes)
        return running.earlier[name][lag]

    def _close(self, running: _Running) -> None:
        sizes = {name: self.states[name] for name in list(self.states) if name in running.current}
        if self.running and not sizes.keys() <= set(self.running[-1].loop.states):
            raise FormulaError("the states of a loop within another are declared in that other", at=running.loop.span)
        if not sizes:
            raise FormulaError("this loop defines no state", at=running.loop.span, help="declare one above it")
        lags = {name: max(running.earlier[name], default=0) for name in sizes}
        values = [
            running.current[name] if lag else notation.shaped(running.current[name], *sizes[name])
            for name, lag in lags.items()
        ]
        starts = [start for name, lag in lags.items() for start in self._starts(running, name, lag)]
        attrs = {"states": tuple(lags), "lags": tuple(lags.values()), "reverse": running.loop.backwards}
        node = notation.recurrence(running.time, *values, *starts, **attrs)
        self.rank(node)
        for name in lags:
            history = notation.history(node, state=name)
            self.ranks[history] = 1 + len(sizes[name])
            self._bind(name, history)
            del self.states[name]

    def _starts(self, running: _Running, name: str, lags: int) -> list[Node]:
        """A state's values before the loop's first step, the nearest first."""
        first, last = map(linear_form, running.time.args)
        found: dict[int, Node] = {}
        for each in self.starts.pop(name):
            step = linear_form(self.value(each.positions[0], {})) if each.positions else first
            lag = step - last if running.loop.backwards else first - step
            if lag.terms or not 0 < lag.constant <= lags or lag.constant in found:
                raise FormulaError(f"the loop never reads this value of {name}", at=each.span)
            found[lag.constant] = self._defined(each, each.positions[1:])
        if len(found) < lags:
            help = f"above the loop, give each step that it reads before its first, as in {name}[0] = 0"
            raise FormulaError(f"the state {name} lacks a starting value", at=self.lowered.places[name][0], help=help)
        return [found[lag] for lag in sorted(found)]


def _fixed_size(size: Node) -> int | None:
    form = linear_form(size)
    if not form.terms and form.constant < 1:
        raise FormulaError("a size must be a whole number from 1 up", at=size.span)
    return None if form.terms else form.constant


def _init(node: tree.Expr) -> Init:
    numbers = [literal(each) or 0.0 for each in (node.arguments if isinstance(node, tree.Call) else ())]
    fans = [int(each) for each in numbers if each >= 1 and each.is_integer()]
    match node, len(numbers):
        case tree.Call("weights", keywords=()), 2 if len(fans) == 2:
            return Init("weight", fans[0], fans[1])
        case tree.Call("bias", keywords=()), 1 if fans:
            return Init("bias", fans[0])
        case tree.Call("normal", keywords=()), 1 if 0 < numbers[0] < math.inf:
            return Init("normal", value=numbers[0])
    if (value := literal(node)) is None or not math.isfinite(value):
        help = "start at a number, or as weights(inputs, outputs), bias(inputs) or normal(deviation)"
        raise FormulaError("a parameter cannot start like this", at=node.span, help=help)
    return Init("fill", value=value)


def _array(node: tree.Expr) -> Array:
    items = [_array(each) for each in node.items] if isinstance(node, tree.Concat) and node.separator == "," else []
    value: Any = items if len({each.shape for each in items}) == 1 else literal(node)
    if value is None or np.isnan(value).any():
        help = "write a number, or rows of equal length, as in [[1, 2], [3, 4]]"
        raise FormulaError("this is no array of numbers", at=node.span, help=help)
    return np.array(value, np.float64)


def _transform(target: Target, result: tree.Symbol) -> tuple[Graph, Graph]:
    def function(of: tree.Symbol, body: tree.Expr) -> Graph:
        return _entrywise({"value": of}, body, f"the one number {of.name}")

    return function(target.symbol, target.forward), function(result, target.inverse)


def _entrywise(arguments: Mapping[str, tree.Symbol], body: tree.Expr, described: str) -> Graph:
    """A function of single numbers, whose inputs are named by the keys."""
    statements, inputs = _Statements(), tuple(notation.symbol(name, "data") for name in arguments)
    for symbol, value in zip(arguments.values(), inputs, strict=True):
        statements.ranks[value] = 0
        statements._introduce(symbol)
        statements._bind(symbol.name, value)
    graph = Graph(inputs, {reserved.RESULT: statements.value(body, {})})
    if not all(node.op.elementwise or not node.args for node in graph.nodes):
        raise FormulaError(f"this must be a function of {described}", at=body.span)
    return graph
