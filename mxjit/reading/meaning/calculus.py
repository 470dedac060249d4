"""Lowers integrals, roots and differential equations.

Every definition is lowered once, in terms of the variable's own symbol and of the states as their equations see them.
A value under an integral, within the system or at some time is that graph with those leaves replaced.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mxjit.ir import notation
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import walk
from mxjit.ir.node import Node, at
from mxjit.language import tree
from mxjit.reading.meaning.bound import rebound, variable_of
from mxjit.reading.meaning.expressions import Scope
from mxjit.reading.meaning.implicit import TRIAL
from mxjit.reading.meaning.references import Reference
from mxjit.reading.meaning.systems import System

if TYPE_CHECKING:
    from mxjit.reading.meaning.equations import Equations

CALLS = ("integral", "zero_of", "state", "system", "at")


class Calculus:
    def __init__(self, equations: Equations) -> None:
        self.equations, self.names = equations, equations.shared.names
        self.clock: Node | None = None
        self.states: dict[str, Node] = {}
        self.system: Node | None = None

    def lower(self, call: tree.Call, scope: Scope) -> Node:
        match call.function:
            case "state":
                return self._state(call.label or "")
            case "system":
                return self._system(call)
            case "at":
                value, time, _ = (self.equations.lower(each, scope) for each in call.arguments)
                if time is self._time:
                    return value
                help = "equations with a delay cannot be solved; put · before the bracket if it is a factor"
                self._refuse_states(value, "the equations read a state at another time", call, help)
                return self._at([value], time)[0]
        return self._over_variable(call, scope)

    def solved(self, outputs: dict[str, Node]) -> dict[str, Node]:
        """With each state at the time that the input gives."""
        return dict(zip(outputs, self._at(list(outputs.values()), self._time), strict=True)) if self.system else outputs

    @property
    def _plan(self) -> System:
        assert self.equations.plan.system is not None
        return self.equations.plan.system

    @property
    def _time(self) -> Node:
        """The symbol of the system's variable."""
        name = self._plan.variable
        return self.equations.lower(Reference(name, span=self.equations.plan.uses[name][0]), Scope())

    def _over_variable(self, call: tree.Call, scope: Scope) -> Node:
        body, written, *limits = call.arguments
        name, lower = variable_of(call) or "", self.equations.lower
        kind = "integral" if call.function == "integral" else "root"
        variable = notation.variable(*(lower(each, scope) for each in limits), name=name.removesuffix(TRIAL), kind=kind)
        # An argument of the function that is being written out may be the symbol too, and stays what it is.
        if name in self.equations.shared.options.constants:
            raise FormulaError(f"an integral runs over {name}, so it is no constant", at=written.span)
        symbol, outer = lower(written, Scope()), notation.variable(name=name, kind=kind)
        arguments = dict(
            zip(scope.arguments, rebound(list(scope.arguments.values()), {symbol: outer}, {}), strict=True)
        )
        value = lower(body, replace(scope, arguments={**arguments, name: symbol}))
        if self.states and symbol is self._time:
            self._refuse_states(
                value, "the equations hold an integral over a state", call, "make it a state of its own"
            )
            (value,) = self._at([value], symbol)
        (value,) = rebound([value], {symbol: variable, outer: symbol}, self.names)
        return (notation.integral if kind == "integral" else notation.root)(value, variable)

    def _state(self, name: str) -> Node:
        self.clock = self.clock or notation.variable(name=self._plan.variable, kind="time")
        self.states[name] = notation.current(self.clock, state=self.equations.shared.new_state(name))
        return self.states[name]

    def _system(self, call: tree.Call) -> Node:
        time, origin, *parts = (self.equations.lower(each, Scope()) for each in call.arguments)
        assert self.clock is not None
        for value, written in zip((origin, *parts[2::3]), (call.arguments[1], *call.arguments[4::3]), strict=True):
            if any(node is time or node is self.clock for node in walk([value])):
                help = "use another state's start, as in S(0) = N - I(0)"
                place = self.equations.plan.definitions.get(getattr(written, "name", ""), written).span
                raise FormulaError("a starting condition cannot depend on what changes", at=place, help=help)
        own = {getattr(each, "name", "") for each in call.arguments[2:]}
        for value in (each for each in parts if self.names.get(each) in own and each.op is not notation.current):
            del self.names[value]  # the system itself says what they are
        states, rates = (
            map(self.states.__getitem__, self._plan.states),
            rebound(parts[1::3], {time: self.clock}, self.names),
        )
        options = self.equations.shared.options
        self.system = notation.system(
            self.clock, origin, *states, *rates, *parts[2::3], rtol=options.rtol, atol=options.atol
        )
        return self.system

    def _at(self, values: list[Node], time: Node) -> list[Node]:
        with at(time.span):
            solutions = {
                each: notation.solution(self.system, time, **each.attrs) for each in self.states.values() if self.system
            }
        return rebound(values, {self._time: time, **solutions}, self.names)

    def _refuse_states(self, value: Node, problem: str, call: tree.Call, help: str) -> None:
        """Before the system is complete, they have no value but the present one."""
        if self.system is None and self.clock in walk([value]):
            raise FormulaError(problem, at=call.span, help=help)
