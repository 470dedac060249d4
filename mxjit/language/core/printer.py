"""Write a graph in the core's notation as the explicit text that lowers to it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.ir import notation, ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Dim, Shape, concrete
from mxjit.language.core.lowering import default_init
from mxjit.language.core.pointwise import (
    ATOM,
    SUM,
    Text,
    around,
    called,
    condition_text,
    function_text,
    number,
    pointwise,
)
from mxjit.language.core.words import FUNCTIONS, REDUCTIONS, ROLES, named, spelt
from mxjit.model.constraints import Constraint
from mxjit.model.distributions import DISTRIBUTIONS
from mxjit.model.program import Init
from mxjit.passes.shapes import Inference
from mxjit.passes.shapes.entries import linear
from mxjit.passes.shapes.layers import spatial_dims
from mxjit.passes.shapes.linear import Linear

# A value gets an equation of its own where its text is used twice and longer than this, or is nested deeper.
REPEAT_LENGTH, MAX_DEPTH = 40, 30
# The values of a larger constant stay with the caller.
MAX_WRITTEN = 1000
_SPARE_INDICES = "ijklmn"
_COUNTS = (notation.size, notation.length, notation.count)
_CONDITIONS = (ops.lt, ops.le, ops.eq, ops.and_, ops.or_, ops.not_)
# Their other operands are sizes, positions or indices.
_OF_ONE_VALUE = (
    notation.element, notation.reshaped, notation.sliced, notation.tabulate, notation.reduce, notation.along,
)  # fmt: skip


@dataclass(frozen=True)
class _Array:
    """A value with a name: the indices that it is written with, and the first positions of the axes after them."""

    name: str
    indices: tuple[str, ...] = ()
    firsts: tuple[int, ...] = ()

    def text(self) -> Text:
        return Text(f"{self.name}[{', '.join(self.indices)}]" if self.indices else self.name)


def explicit_text(
    inference: Inference,
    results: Sequence[str],
    inits: Mapping[str, Init],
    constants: Mapping[str, Array],
    columns: Mapping[str, str],
    transform: tuple[str, Graph, Graph] | None = None,
    constraints: Sequence[Constraint] = (),
) -> str:
    """`results` names each output. `transform` is the target's name, and the functions to the result and back."""
    printer = _Printer(inference, results, transform[:1] if transform else ())
    declarations = []
    for name, node in inference.core.named_inputs().items():
        shape = inference.found.shape(node)
        role = next(word for word, role in ROLES.items() if role == node.attrs["role"])
        declarations.append(f"{role} {spelt(name)} ∈ {printer.space(shape)}")
        if name in inits and inits[name] != default_init(concrete(shape)):
            declarations[-1] += f", starting {_start(inits[name])}"
        elif name in constants and constants[name].size <= MAX_WRITTEN:
            declarations[-1] += f", equal to {_listed(constants[name])}"
        elif columns.get(name, name) != name and "`" not in columns[name] and columns[name].isprintable():
            declarations[-1] += f", from `{columns[name]}`"
    calls = {node.attrs["function"]: node for node in inference.core.nodes if node.op is notation.call}
    declarations += [f"function {spelt(name)} ∈ {printer.space(inference.found.shape(calls[name]))}" for name in calls]
    declarations += [f"require {condition_text(each.graph, each.relation)}" for each in constraints]
    returned = [
        name for name, key in zip(printer.results, inference.core.outputs, strict=True) if reserved.is_result(key)
    ]
    equations, ending = printer.equations(), f"return {', '.join(map(spelt, returned))}"
    if transform:
        target, forward, inverse = transform
        ending += f", which is {function_text(forward, target)}"
        ending += f", so {spelt(target)} = {function_text(inverse, next(iter(printer.results)))}"
    return "\n".join([*declarations, "", *equations, ending]) + "\n"


def _start(init: Init) -> str:
    value = number(init.value).text
    starts = {"weight": f"as weights({init.fan_in}, {init.fan_out})", "bias": f"as bias({init.fan_in})"}
    return {**starts, "normal": f"as normal({value})", "fill": f"at {value}"}[init.kind]


def _listed(values: Array) -> str:
    return f"[{', '.join(map(_listed, values))}]" if np.ndim(values) else number(float(values)).text


class _Printer:
    def __init__(self, inference: Inference, results: Sequence[str], taken: Iterable[str]) -> None:
        self.graph, self.found = inference.core, inference.found
        outputs = list(map(self._source, self.graph.outputs.values()))
        self.uses = Counter(outputs)
        for node in reversed(self.graph.nodes):
            self.uses.update(self._operands(node) if node in self.uses else ())
        self.taken = {*self.graph.named_inputs(), *taken}
        self.taken |= {node.attrs["function"] for node in self.uses if node.op is notation.call}
        self.results = dict(zip(map(self._new_name, results), outputs, strict=True))
        self.lengths = {name: spelt(self._new_name(name)) for name in self.found.sizes.solver.lengths}
        self.variables = {
            node: spelt(self._variable_name(node)) for node in self.graph.nodes if node.op is notation.variable
        }
        self.names = self._names(results)
        self.letters = self._letters()
        self.texts: dict[Node, Text] = {}
        self.arrays: dict[Node, _Array] = {}
        self.lines: list[str] = []
        # The lines of each loop, by its time index, and the state that a value of its body is.
        self.bodies: dict[Node, list[str]] = {time: [] for time in self.found.loops}
        self.bodies |= {node: [] for node in self.variables}
        self.states: dict[str, _Array] = {}
        self.state_of: dict[Node, str] = {}
        for time, loop in self.found.loops.items():
            for state, value in zip(loop.node.attrs["states"], loop.node.args[1:], strict=False):
                self._plan_state(state, self._source(value), time)

    def equations(self) -> list[str]:
        for node in (node for node in self.graph.nodes if node in self.uses):
            if node.op is notation.recurrence:
                self._close(node)
            elif node.op is notation.system:
                self._solve(node)
            else:
                self._write(node)
        ends = ((spelt(name), self.texts[node].text) for name, node in self.results.items())
        return [*self.lines, *(f"{name} = {text}" for name, text in ends if text != name)]

    def space(self, shape: Shape) -> str:
        return f"ℝ^{{{' × '.join(map(self._size, shape))}}}" if shape else "ℝ"

    def _size(self, size: Dim | Linear[str], terms: Sequence[tuple[int, str]] = ()) -> str:
        """It may be linear in the free lengths, and follow other terms."""
        form = size if isinstance(size, Linear) else linear(size)
        terms = [*terms, *((factor, self.lengths[name]) for name, factor in form.terms.items())]
        return _linear([*terms, *([(form.constant, "")] if form.constant or not terms else [])])

    def _source(self, node: Node) -> Node:
        """The value behind ops that change nothing once shapes are known."""
        while node.op is notation.shaped or (
            node.op in (notation.steps, notation.transposed)
            and (len(self.found.shape(node.args[0])) == 2) == (node.op is notation.steps)
            and len(self.found.shape(node)) < 3
        ):
            node = node.args[0]
        return node

    def _operands(self, node: Node) -> list[Node]:
        if node.op in (*_COUNTS, notation.index, *notation.STATES, notation.variable, notation.noise):
            return []
        if node.op in notation.BINDERS:
            return list(map(self._source, (node.args[0], *node.args[1].args)))
        node = node.args[0] if node.op is ops.not_ else node
        args = node.args[:1] if node.op in _OF_ONE_VALUE else node.args
        return list(map(self._source, args[1:] if node.op is notation.recurrence else args))

    def _new_name(self, wanted: str) -> str:
        is_plain = wanted.isprintable() and not re.search(r"[`()\[\]{}']", wanted)
        stem = wanted if is_plain else named("_".join(re.findall(r"[^\W_]+", wanted.replace("'", " prime"))) or "u")
        candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
        self.taken.add(name := next(each for each in candidates if each not in self.taken))
        return name

    def _variable_name(self, node: Node) -> str:
        """That of a system is called as the input at which its states are read."""
        name: str = node.attrs["name"]
        return (
            name if node.attrs["kind"] == "time" and name in self.graph.named_inputs("data") else self._new_name(name)
        )

    def _is_whole_state(self, node: Node) -> bool:
        """Whether the name of a state, below its equations, stands for this value."""
        if node.op is not notation.solution:
            return node.op is notation.history
        return self._source(node.args[1]) is self.graph.named_inputs("data").get(node.args[0].args[0].attrs["name"])

    def _names(self, results: Sequence[str]) -> dict[Node | str, str]:
        """Of the states and the values that the formula names. A result's name goes to the last value."""
        states = (state for node in self.graph.nodes for state in notation.sources_of(node))
        outputs = {node: name for name, node in reversed(self.results.items())}
        names: dict[Node | str, str] = {
            node.attrs["state"]: name
            for node, name in outputs.items()
            if self._is_whole_state(node) and (node.op is notation.history or name == node.attrs["state"])
        }
        names |= {state: self._new_name(state) for state in states if state not in names}
        for node, name in self.graph.names.items():
            source, name = self._source(node), re.sub(r"\[\D+\]$", "", name)
            if (
                source in self.uses
                and source.op not in (ops.input_, notation.current)
                and not self._is_whole_state(source)
                and name not in (*results, *names)
            ):
                names[source] = names.get(source) or self._new_name(name)
        names.update(outputs.items())
        return names

    def _indices(self, node: Node) -> list[Node]:
        """Those that a value depends on, its loop's step first."""
        return [
            *self.found.inside[node][-1:],
            *(
                index
                for index in self.found.values[node].indices
                if isinstance(index, Node) and index.op is notation.index
            ),
        ]

    def _letters(self) -> dict[Node, str]:
        """Indices keep their letters, unless a symbol or an index beside them has the same."""
        beside: dict[Node, set[Node]] = {node: set() for node in self.graph.nodes if node.op is notation.index}
        for node in (node for node in self.uses if node.op is not notation.recurrence):
            binds = node.args[1:] if node.op in (notation.tabulate, notation.reduce) else ()
            together = [*self.found.inside[node], *self._indices(node), *binds]
            for index in together:
                beside[index].update(together)
        for time, loop in self.found.loops.items():
            around = [*loop.outer, *self.found.inside[loop.node]]
            for index in around:
                beside[time].add(index)
                beside[index].update([time, *around])
        letters: dict[Node, str] = {}
        for index, others in beside.items():
            own, used = index.attrs["name"].rstrip("'"), self.taken | {letters.get(other) for other in others}
            spare = itertools.chain([own], _SPARE_INDICES, (f"{own}_{count}" for count in itertools.count(2)))
            letters[index] = next(each for each in spare if each not in used)
        self.taken.update(letters.values())
        return {index: spelt(letter) for index, letter in letters.items()}

    def _first(self, index: Node) -> int:
        return self.found.sizes.ranges.of[index].first

    def _last(self, index: Node, beyond: int = 0) -> str:
        return self._size(linear(self.found.count(index)) + self._first(index) - 1 + beyond)

    def _ranges(self, indices: Iterable[Node]) -> str:
        return ", ".join(f"{self.letters[index]} = {self._first(index)}..{self._last(index)}" for index in indices)

    def _equation(self, name: str, leading: Sequence[str], ranged: Sequence[Node], value: Text) -> str:
        left = _Array(name, (*leading, *map(self.letters.__getitem__, ranged))).text()
        sign = "~" if value.text.partition("(")[0] in DISTRIBUTIONS and value.text.endswith(")") else "="
        return f"{left.text} {sign} {value.text}" + (f" for {self._ranges(ranged)}" if ranged else "")

    def _plan_state(self, state: str, value: Node, time: Node) -> None:
        """Where it can, the equation of a state is that of its value."""
        outer = list(self.found.loops[time].outer)
        is_own = (
            self._indices(value) == [time, *outer] and time in self.found.inside[value] and value not in self.state_of
        )
        if is_own and value.op is not notation.previous:
            self.state_of[value] = state
        own = value.args[1:] if self.state_of.get(value) == state and value.op is notation.tabulate else ()
        letters = tuple(self.letters[index] for index in (time, *outer))
        self.states[state] = _Array(spelt(self.names[state]), letters, tuple(map(self._first, own)))

    def _write(self, node: Node) -> None:
        operands = [self.texts[each] for each in self._operands(node) if not notation.sources_of(each)]
        if node.op is ops.input_:
            self.arrays[node] = _Array(spelt(node.attrs["name"]))
        elif node.op is notation.previous:
            state, lag = self.states[node.attrs["state"]], node.attrs["lag"]
            step = f"{state.indices[0]} {'-' if lag > 0 else '+'} {abs(lag)}"
            self.arrays[node] = _Array(state.name, (step, *state.indices[1:]), state.firsts)
        elif node.op is notation.history:
            self.arrays[node] = self._history(node)
        elif node.op is notation.current or self._is_whole_state(node):
            self.arrays[node] = _Array(spelt(self.names[node.attrs["state"]]))
        elif node.op is notation.tabulate:
            self._define(node, operands[0], node.args[1:])
        elif self._deserves_name(node, text := self._text(node, operands)):
            self._define(node, text)
        self.texts[node] = self.arrays[node].text() if node in self.arrays else text

    def _deserves_name(self, node: Node, text: Text) -> bool:
        if node.op is notation.variable or any(each.attrs["kind"] != "time" for each in self.found.variables[node]):
            return False
        # A sum contracts the factors that it sees, and a name would hide them.
        most = REPEAT_LENGTH * (10 if node.op is ops.mul and self.found.values[node].indices else 1)
        is_long = text.depth > MAX_DEPTH or (self.uses[node] > 1 and len(text.text) > most)
        is_named = node in self.names or node in self.state_of or (node.op is notation.call and self.uses[node] > 1)
        return is_named or (is_long and node.op not in _CONDITIONS)

    def _define(self, node: Node, value: Text, own: Sequence[Node] = ()) -> None:
        name = spelt(self.names.get(self.state_of.get(node, node)) or self._new_name("u"))
        indices, stepped = self._indices(node), bool(self.found.inside[node])
        letters = tuple(self.letters[index] for index in indices)
        self.arrays[node] = _Array(name, letters, tuple(map(self._first, own)))
        self._lines_at(node).append(self._equation(name, letters[:stepped], [*indices[stepped:], *own], value))

    def _lines_at(self, node: Node) -> list[str]:
        times = self.found.inside[node] or tuple(self.found.variables[node])
        return self.bodies[times[-1]] if times else self.lines

    def _close(self, loop: Node) -> None:
        time, backwards, lines = loop.args[0], loop.attrs["reverse"], self._lines_at(loop)
        outer, body, operands = list(self.found.loops[time].outer), self.bodies[time], self._operands(loop)
        first, last, starts = self._first(time), self._last(time), iter(operands[len(loop.attrs["states"]) :])
        for state, value, lags in zip(loop.attrs["states"], operands, loop.attrs["lags"], strict=False):
            name, shape = self.states[state].name, tuple(map(self.found.solved, self.found.sizes.states[state]))
            lines.append(f"state {name} ∈ {self.space((*map(self.found.count, outer), *shape))}")
            for lag in range(1, lags + 1):
                step, start = self._last(time, lag) if backwards else str(first - lag), next(starts)
                ranged = outer if self.found.values[start].indices and outer else ()
                lines.append(self._equation(name, [step], ranged, self.texts[start]))
            if self.state_of.get(value) != state:
                body.append(self._equation(name, [self.letters[time]], outer, self.texts[value]))
        steps = f"{self.letters[time]} = {last} down to {first}" if backwards else self._ranges([time])
        lines += [f"for {steps}", *(f"    {line}" for line in body), "end"]

    def _solve(self, system: Node) -> None:
        clock, rates = system.args[0], []
        for parts in notation.equations_of(system).values():
            name, rate, start = (self.texts[self._source(each)].text for each in parts)
            self.lines.append(f"state {name} ∈ {self.space(self.found.shape(parts[0]))}, starting at {start}")
            rates.append(f"{name}' = {rate}")
        options = "".join(f", {key}={number(value).text}" for key, value in system.attrs.items() if value is not None)
        head = f"solve over {self.variables[clock]} from {self.texts[self._source(system.args[1])].text}{options}"
        self.lines += [head, *(f"    {line}" for line in (*self.bodies[clock], *rates)), "end"]

    def _history(self, node: Node) -> _Array:
        """Every step of a state. In the text its step comes before any outer indices, and in the graph after them."""
        state, time = self.states[node.attrs["state"]], node.args[0].args[0]
        firsts = (self._first(time), *state.firsts)
        if not (outer := list(self.found.loops[time].outer)):
            return _Array(state.name, (), firsts)
        name = spelt(self._new_name(f"{self.names[node.attrs['state']]}_steps"))
        step = [self.letters[each] for each in self.found.inside[node][-1:]]
        self._lines_at(node).append(self._equation(name, step, [*outer, time], state.text()))
        return _Array(name, (*step, *state.indices[1:]), firsts[:1])

    def _text(self, node: Node, operands: Sequence[Text]) -> Text:
        found, attrs = self.found, dict(node.attrs)
        if node.op.elementwise or node.op in (ops.const, notation.matmul):
            return pointwise(node, operands)
        if node.op in _COUNTS:
            form = found.form(found.sizes.number(node))
            return Text(self._size(form), SUM) if form.terms else number(form.constant)
        shape = found.shape(node)
        match node.op:
            case notation.index:
                return Text(self.letters[node])
            case notation.variable:
                return Text(self.variables[node])
            case notation.integral | notation.root:
                body, lower, upper = (each.text for each in operands)
                sign = "∫" if node.op is notation.integral else "root"
                return around(f"{sign}_{{{self.variables[node.args[1]]} = {lower}..{upper}}}({body})", operands)
            case notation.solution:
                return called("at", [Text(spelt(self.names[attrs["state"]])), *operands])
            case notation.element:
                return self._element(node, operands[0])
            case notation.reduce:
                sign = REDUCTIONS[attrs["function"]]
                return around(f"{sign}_{{{self._ranges(node.args[1:])}}}({operands[0].text})", operands)
            case notation.transposed:
                return around(f"{operands[0].within(ATOM)}ᵀ", operands)
            case notation.joined if not attrs["stack"]:
                return around(f"[{(attrs['separator'] + ' ').join(each.text for each in operands)}]", operands)
            case notation.reshaped | notation.steps:
                return called("reshape", operands, *map(self._size, shape))
            case notation.call:
                return called(spelt(attrs["function"]), operands)
            case notation.noise:
                operands = [Text(self._size(size)) for size in shape]
            case notation.filled:
                operands = [Text(self._size(shape[0]))]
            case notation.sliced:
                operands = [*operands, *(Text(self._size(found.form(each))) for each in found.sizes.bounds(node))]
            case notation.along if node.args[1:]:
                kept = [f"k={attrs['k']}"] if "k" in attrs else []
                return called(attrs["function"], operands, f"over={self.letters[node.args[1]]}", *kept)
            case notation.collapse if attrs["function"] == "norm":
                attrs["function"] = "sum"
            case notation.convolve | notation.pool:
                operands = operands if found.shape(node.args[-1]) else operands[:-1]
                attrs["dims"] = spatial_dims(node, len(found.shape(node.args[0])))
        name, function = next(
            pair for pair in FUNCTIONS.items() if pair[1].op is node.op and pair[1].fixed.items() <= attrs.items()
        )
        changed = (key for key, default in function.options.items() if attrs[key] != default)
        return called(name, operands, *(f"{key}={number(attrs[key]).text}" for key in changed))

    def _element(self, node: Node, whole: Text) -> Text:
        array = self.arrays.get(self._operands(node)[0]) or _Array(whole.within(ATOM))
        firsts, positions = array.firsts, []
        for axis in range(len(node.args) - 1):
            offset, strides = self.found.position(node, axis)
            offset += firsts[axis] if axis < len(firsts) else 1
            offset -= sum(each.step * self._first(each.index) for each in strides)
            positions.append(self._size(offset, [(each.step, self.letters[each.index]) for each in strides]))
        name = f"padded({array.name})" if node in self.found.padded else array.name
        return around(_Array(name, (*array.indices, *positions)).text().text, [whole])


def _linear(terms: Sequence[tuple[int, str]]) -> str:
    """`2 * i - k + 1` from its factors and letters."""
    parts = []
    for factor, letter in terms:
        size = str(abs(factor))
        parts += ["-" if factor < 0 else "+", f"{size} * {letter}" if letter and size != "1" else letter or size]
    return ("-" if parts[0] == "-" else "") + " ".join(parts[1:])
