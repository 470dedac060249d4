"""Typed IR for integrals, roots and the solutions of differential equations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Label, ShapeError
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Type
from mxjit.passes.shapes.integrals import Quadrature
from mxjit.passes.shapes.landmarks import Landmarks
from mxjit.passes.shapes.values import Value, elementwise
from mxjit.passes.solves.building import State, is_solved_by_zero, root_of, solution

_WHOLE = {notation.recurrence: "a recurrence", notation.batch_norm: "a batch norm"}


def open_variables(nodes: Sequence[Node]) -> dict[Node, frozenset[Node]]:
    """For each node, the variables that it depends on and does not bind itself."""
    found: dict[Node, frozenset[Node]] = {}
    for node in nodes:
        used = frozenset[Node]().union(*(found[arg] for arg in node.args if node.op is not notation.length))
        bound = (
            {node.args[0]} if node.op is notation.system else {*node.args[1:]} if node.op in notation.BINDERS else set()
        )
        found[node] = used | {node} if node.op is notation.variable else used - bound
        is_entrywise = any(each.attrs["kind"] != "time" for each in found[node])
        if found[node] and (node.op in _WHOLE or (is_entrywise and node.op is notation.tabulate)):
            what, name = _WHOLE.get(node.op, "an array with indices"), min(each.attrs["name"] for each in found[node])
            raise FormulaError(f"{what} cannot depend on the variable {name}", at=node.span)
    return found


def _apply(op: Op, *args: Value | float) -> Value:
    return elementwise(op, [each if isinstance(each, Value) else Value(ops.number(each)) for each in args])


def _between(variable: Node, limits: Sequence[Value], z: Value) -> Value:
    """A smooth map of the whole line onto the range of a root."""
    lower, upper = limits
    below, above = (math.isinf(ops.value_of(limit) or 0) for limit in variable.args)
    if below or above:
        away = z.holding(ops.exp(z.node))
        return z if below and above else _apply(ops.sub, upper, away) if below else _apply(ops.add, lower, away)
    return _apply(ops.add, lower, _apply(ops.mul, _apply(ops.sub, upper, lower), z.holding(ops.sigmoid(2.0 * z.node))))


class Calculus:
    """`emitted` gives the value of any node, and `is_number` says whether that is one number at another's place."""

    def __init__(self, graph: Graph, emitted: Callable[[Node], Value], is_number: Callable[[Node, Node], bool]) -> None:
        self.graph, self.emitted, self.is_number = graph, emitted, is_number
        self.variables = open_variables(graph.nodes)
        # For each variable, an integral's points or the stand-in that a root is searched in.
        self._quadratures: dict[Node, Quadrature] = {}
        self._unknowns: dict[Node, Value] = {}
        self._solutions: dict[tuple[Node, Hashable], Mapping[str, Node]] = {}

    def value(self, node: Node) -> Value:
        match node.op:
            case notation.variable:
                return self._variable(node)
            case notation.integral:
                return self._integral(node)
            case notation.root:
                return self._root(node)
            case notation.solution:
                return self._solution(node)
        return Value(ops.number(0))  # a system is built by each of its solutions

    def _variable(self, node: Node) -> Value:
        if node.attrs["kind"] == "integral":
            return self._points(node)
        self._unknowns[node] = single = Value(ops.local(Type("f64")))
        return _between(node, list(map(self.emitted, node.args)), single) if node.args else single

    def _points(self, variable: Node) -> Value:
        integrals = [each for each in self.graph.users[variable] if each.op is notation.integral]
        integrals = [each for each in integrals if each.args[1] is variable]
        formula, moving = set(self.graph.nodes), dependents(self.graph.nodes, [variable])

        def is_outside(node: Node) -> bool:
            return all(
                self.variables[node] <= self.variables[each] and self.is_number(node, each) for each in integrals
            )

        def is_known(node: Node) -> bool:
            return node not in moving and is_outside(node) if node in formula else all(map(is_known, node.args))

        marks = Landmarks([each.args[0] for each in integrals], variable, is_known)
        self._quadratures[variable] = Quadrature(variable, marks, formula, self.emitted)
        return self._quadratures[variable].points

    def _integral(self, node: Node) -> Value:
        """What depends on the variable of an inner integral is checked by that one."""
        body, variable = node.args
        parts = {each for each in walk([body]) if variable in self.variables[each] <= self.variables[body]}
        return self._quadratures[variable].total(self.emitted(body), parts)

    def _root(self, node: Node) -> Value:
        residual, unknown = self.emitted(node.args[0]), self._unknowns[node.args[1]].node
        if residual.node.rank:
            help = "shapes are those of one sample, without the batch axis"
            raise ShapeError("an implicit equation must give one number", at=Label(node.span), help=help)
        found, limits = Value(root_of(unknown, residual.node, ops.number(0))), node.args[1].args
        is_whole_line = [ops.value_of(limit) for limit in limits] == [-math.inf, math.inf]
        if is_solved_by_zero(found.node):
            name = node.args[1].attrs["name"]
            start = f"{name} = 0" if is_whole_line else f"the {name} at which the search of this range starts"
            help = f"add {name} > 0, or another range" if is_whole_line else "give a range"
            problem = f"{start} solves this equation whatever the inputs"
            raise FormulaError(problem, at=node.span, help=f"{help} that leaves this root out")
        return _between(node.args[1], list(map(self.emitted, limits)), found)

    def _solution(self, node: Node) -> Value:
        system, time = node.args[0], self.emitted(node.args[1])
        key = (system, time.node if (number := ops.value_of(time.node)) is None else number)
        if key not in self._solutions:
            clock, origin = (self.emitted(arg).node for arg in system.args[:2])
            states = [
                State(name, *(self.emitted(each).node for each in (current, start, rate)))
                for name, (current, rate, start) in notation.equations_of(system).items()
            ]
            accuracy = {name: value for name, value in system.attrs.items() if value is not None}
            found = solution(states, clock, origin, time.node, **accuracy)
            self._solutions[key] = dict(zip(notation.equations_of(system), found, strict=True))
        return time.holding(self._solutions[key][node.attrs["state"]])
