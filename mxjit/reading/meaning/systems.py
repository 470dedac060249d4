"""Rewrites differential equations as ordinary definitions: of the states, their rates and starts, and their system.

    dS/dt = -k S; S(0) = 1      S = state(t, system); S_dot = -k S; `S(0)` = 1; system = system(t, 0, S, S_dot, `S(0)`)

A derivative below the highest is a state of its own. Lowering gives the calls `state`, `system` and `at` their meaning.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mxjit.ir.errors import FormulaError, Label, Span
from mxjit.language import tree
from mxjit.reading.meaning import order
from mxjit.reading.meaning.inverses import solved
from mxjit.reading.meaning.references import Definition, Reference, call_of, rewritten, stem
from mxjit.reading.meaning.scripts import domain_of
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule

SYSTEM = "the differential equation"
_ZERO = tree.Number(0.0)


class _Derivative(NamedTuple):
    """Of order 0, it is the symbol itself."""

    symbol: str
    order: int

    @property
    def name(self) -> str:
        """`y_dot_1` and `x_ddot`, as those with dots are called."""
        letter, _, label = self.symbol.partition("_")
        return "_".join(filter(None, [letter, "d" * (self.order - 1) + "dot" if self.order else "", label]))

    @property
    def start(self) -> str:
        return f"{self.name}(0)"

    def __str__(self) -> str:
        return self.symbol + "'" * self.order


def with_system(formula: tree.Formula, options: Options) -> tuple[tree.Formula, bool]:
    """Also gives whether nothing says when the states start."""
    calls = [node for node in tree.walk(formula) if is_call(node, "derivative")]
    if not calls:
        return formula, False
    rewriter = _Rewriter(formula, calls, options)
    return replace(formula, equations=tuple(rewriter.equations())), rewriter.is_open


def is_call(node: Any, function: str) -> bool:
    return isinstance(node, tree.Call) and node.function == function and not node.defined


class _Rewriter:
    def __init__(self, formula: tree.Formula, calls: Sequence[Any], options: Options) -> None:
        self.formula, self.options, self.variable = formula, options, calls[0].arguments[1]
        self.arrays = _arrays(formula, [call.arguments[0] for call in calls])
        self.places: dict[str, Span] = {}
        self.orders: dict[str, int] = {}
        for call, (symbol, count) in zip(calls, map(self._derivative, calls), strict=True):
            self.orders[symbol] = max(count, self.orders.get(symbol, 0))
            self.places.setdefault(symbol, call.span)
            if stem(symbol) != symbol and stem(symbol) in self.arrays:
                help = "write one equation for all entries, with cases for those that differ"
                raise FormulaError(f"{symbol} is one entry of the state {stem(symbol)}", at=call.span, help=help)
        self.states = [_Derivative(symbol, lower) for symbol, count in self.orders.items() for lower in range(count)]
        self.conditions = [each for each in formula.equations if is_call(each.left, "at")]
        self.origin = self._origin()
        self.lefts = {tree.name_of(each.left): each for each in formula.equations if each.left}
        self.is_open = not self.conditions and not any(f"{each.name}_0" in self.lefts for each in self.states)

    def equations(self) -> Iterator[tree.Equation]:
        span, symbols = next(iter(self.places.values())), []
        if self.variable.name in {*self.lefts, *self.options.constants, *self.orders}:
            help = f"read a state at one time, as in y = {self.states[0]}(1)"
            raise FormulaError(
                f"{self.variable.name} runs through the solution, so it has no one value", at=span, help=help
            )
        for state in self.states:
            place = self.places[state.symbol]
            names = (state.name, _Derivative(state.symbol, state.order + 1).name, state.start)
            symbols += [tree.Symbol(name, span=place) for name in names]
            value = tree.Call("state", (self.variable, tree.Symbol(SYSTEM, span=place)), label=state.name, span=place)
            yield tree.Equation(symbols[-3], value, span=place)
        yield from map(
            self._plain, self._solved([each for each in self.formula.equations if each not in self.conditions])
        )
        yield from self._starts()
        origin = _number(self.options.origin, span) if self.is_open else self.origin
        system = call_of("system", self.variable, origin, *symbols, span=span)
        yield tree.Equation(tree.Symbol(SYSTEM, span=span), system, span=span)

    def _derivative(self, node: Any) -> _Derivative:
        symbol, count = (node.arguments[0], node.arguments[2].value) if is_call(node, "derivative") else (node, 0)
        is_entry = (
            isinstance(symbol, tree.Subscript) and _has_index(symbol) and tree.name_of(symbol.base) in self.arrays
        )
        if (name := tree.name_of(symbol.base if is_entry else symbol)) is None:
            raise FormulaError(
                "a state is a name, or the entries of one", at=symbol.span, help="write it as in dx_i/dt"
            )
        return _Derivative(name, int(count))

    def _spelt(self, node: Any, name: str) -> tree.Expr:
        """A symbol or a derivative under this name, with any index that it has."""
        symbol, plain = node.arguments[0] if is_call(node, "derivative") else node, tree.Symbol(name, span=node.span)
        is_entry = isinstance(symbol, tree.Subscript) and self._derivative(node).symbol in self.arrays
        return replace(symbol, base=plain, span=node.span) if is_entry else plain

    def _plain(self, equation: tree.Equation) -> tree.Equation:
        def change(node: Any) -> Any:
            is_first = is_call(node, "at") and node.arguments[1] == self.origin and not self.is_open
            if is_first and (state := self._derivative(node.arguments[0])) in self.states:
                return self._spelt(node.arguments[0], state.start)
            if is_call(node, "derivative"):
                return self._spelt(node, self._derivative(node).name)
            changed = tree.map_children(node, change)
            return replace(changed, arguments=(*changed.arguments, self.variable)) if is_call(node, "at") else changed

        if is_call(equation.left, "derivative"):
            self._check_lasting(equation.right)
        changed = tree.map_children(equation, change)
        if not (is_call(equation.left, "derivative") or is_call(equation.left, "at")):
            return changed
        left, scripts = changed.left, (each for each in _symbols(changed.right) if isinstance(each, tree.Subscript))
        if isinstance(left, tree.Subscript) and not any(map(_has_index, scripts)):
            left = left.base  # every entry has this value
        return replace(changed, left=left)

    def _check_lasting(self, rate: tree.Expr) -> None:
        for test in (each for each in tree.walk(rate) if isinstance(each, tree.Comparison) and "==" in each.relations):
            cycles = (tree.children(each)[0] for each in test.operands if is_call(each, "mod"))
            if self.variable in (*test.operands, *cycles):
                help = "give a dose as a short infusion, as in 1[12 < t < 12.01] D/0.01"
                raise FormulaError("this holds for an instant, so it changes no state", at=test.span, help=help)

    def _highest(self, node: tree.Node | None) -> list[Any]:
        calls = (each for each in (tree.walk(node) if node else ()) if is_call(each, "derivative"))
        return [each for each in calls if self._derivative(each) not in self.states]

    def _solved(self, equations: list[tree.Equation]) -> list[tree.Equation]:
        """Each highest derivative gets an equation with itself alone on the left."""
        lacking = dict(self.places)

        def unknowns(equation: tree.Equation) -> list[Any]:
            return [each for each in self._highest(equation) if self._derivative(each).symbol in lacking]

        def urgency(place: int) -> tuple[bool, bool]:
            left = equations[place].left
            return left not in unknowns(equations[place]), left is None or tree.name_of(left) is not None

        pending = set(range(len(equations)))
        while ready := [
            place for place in sorted(pending) if _is_solvable(equations[place], unknowns(equations[place]))
        ]:
            pending.remove(place := min(ready, key=urgency))
            unknown = unknowns(equations[place])[0]
            equations[place] = self._solved_for(unknown, equations[place])
            del lacking[self._derivative(unknown).symbol]
        for symbol, span in lacking.items():
            wanted = _Derivative(symbol, self.orders[symbol])
            help = f"solve one for it, as in {wanted} = …"
            raise FormulaError(f"no equation gives {wanted} apart from the other derivatives", at=span, help=help)
        for left in (left for place in sorted(pending) if (left := equations[place].left)):
            self._refuse_state_on_the_left(left)
        return equations

    @rule(ROLE, "u = τ dx/dt + x; x(0) = 0", "dx/dt = (u - x)/τ; x(0) = 0", leaves="τ dx/dt + x = u; x(0) = 0")
    def _solved_for(self, derivative: Any, equation: tree.Equation) -> tree.Equation:
        """An equation with a derivative that no other gives is solved for it, even if its left side is a name."""
        if equation.left is derivative:
            return equation
        sides = (equation.left, equation.right)
        holder, other = sides if any(each is derivative for each in self._highest(equation.left)) else sides[::-1]
        mark = Reference("", span=derivative.span)
        holder = holder and other and rewritten(holder, lambda node: mark if node == derivative else node)
        if not _is_linear(holder, mark):
            help = f"write it as {self._derivative(derivative)} = …"
            raise FormulaError(
                "this equation cannot be solved for its highest derivative", at=derivative.span, help=help
            )
        name = equation.left and tree.name_of(equation.left)
        if name and name not in self.orders and sum(each.left == equation.left for each in self.formula.equations) == 1:
            if {name, self.options.column_of(name)} & {self.options.target, *(self.options.targets or ())} - {None}:
                problem = f"this equation gives {self._derivative(derivative)}, so nothing gives the target {name}"
                help = "give the derivative an equation of its own, or write a product with *, as in d*x/d*t"
                raise FormulaError(problem, at=equation.span, help=help)
            chosen = f"the equation is solved for {self._derivative(derivative)}, and does not define {name}"
            guess(chosen, "put the derivative on the left to confirm", equation.span, warn=name in self.options.known)
        value: Any = solved(holder, other)
        return tree.Equation(derivative, value, span=equation.span)

    def _refuse_state_on_the_left(self, left: tree.Node) -> None:
        names = [left.name] if isinstance(left, tree.Signature) else map(tree.name_of, _symbols(left))
        held = [self._derivative(each).symbol for each in tree.walk(left) if is_call(each, "derivative")]
        for name in (name for name in (*held, *names) if name in self.orders):
            first = Label(self.places[name], "its derivative")
            help = "a state has one equation, for its derivative; give anything else a name of its own on the left"
            raise FormulaError(f"{name} has a second equation", at=Label(left.span, "here"), also=[first], help=help)

    def _origin(self) -> tree.Node:
        times = [each.left.arguments[1] for each in self.conditions if isinstance(each.left, tree.Call)]
        for time in (time for time in times if time != times[0]):
            help = "give every state at one time; a value at another can be a row of data"
            raise FormulaError(
                "the conditions are at different times", at=time.span, also=[Label(times[0].span)], help=help
            )
        return times[0] if times else replace(_ZERO, span=self.variable.span)

    def _starts(self) -> Iterator[tree.Equation]:
        given: dict[_Derivative, tree.Equation] = {}
        for each in self.conditions:
            assert isinstance(each.left, tree.Call)
            if (state := self._derivative(each.left.arguments[0])) not in self.states or state in given:
                problem = f"{state} starts twice" if state in given else f"{state} is no state, so it has no start"
                help = "each state, and each of its derivatives below the highest, takes one condition"
                raise FormulaError(problem, at=each.left.span, help=help)
            given[state] = each
            yield self._plain(each)
        for state in self.states:
            if self._start_is_parameter(state, given.get(state)):
                span = self.places[state.symbol]
                yield tree.Equation(
                    tree.Symbol(state.start, span=span), tree.Symbol(f"{state.name}_0", span=span), span=span
                )

    @rule(ROLE, "dS/dt = -k S", "dS/dt = -k S; S(0) = S_0", leaves="dS/dt = -k S; S(0) = 1")
    def _start_is_parameter(self, state: _Derivative, condition: tree.Equation | None) -> bool:
        """A state with no condition starts at a symbol such as S_0, and one with a condition does not."""
        name, span = f"{state.name}_0", self.places[state.symbol]
        users = [each for each in self.formula.equations if name in map(tree.name_of, tree.walk(each.right))]
        if condition is None:
            chosen = f"{state} starts at {name}" + (
                " in the earliest row" if self.is_open and self.options.headers else ""
            )
            guess(chosen, f"write {state}(0) = … for another start", span, warn=any(map(self._highest, users)))
        elif users and condition not in users and name not in {*self.lefts, *self.options.known}:
            guess(
                f"{name} is a parameter, not the start of {state}",
                f"write {state}(0) for that",
                users[0].span,
                warn=True,
            )
        return condition is None


def _number(value: float, span: Span) -> tree.Node:
    size = tree.Number(abs(value), span=span)
    return tree.Sum(("-",), (size,), span=span) if value < 0 else size


def _symbols(node: tree.Node) -> Iterator[tree.Node]:
    """Those with a subscript count whole."""
    if isinstance(node, tree.Symbol | tree.Subscript):
        yield node
    else:
        yield from (each for child in tree.children(node) for each in _symbols(child))


def _has_index(symbol: tree.Subscript) -> bool:
    return symbol.label in (None, *"ijk")


def _arrays(formula: tree.Formula, states: Sequence[tree.Node]) -> set[str | None]:
    """The i of `dx_i/dt` is an index if it has a range, or if x is read in any other way. Else it is a label."""
    used = [each for equation in formula.equations for each in _symbols(equation)]
    ranges = [
        *map(domain_of, formula.conditions),
        *(node for node in tree.walk(formula) if isinstance(node, tree.Range)),
    ]
    used += [each for declaration in formula.declarations for each in declaration.symbols]
    found = set()
    for state in (each for each in states if isinstance(each, tree.Subscript) and _has_index(each)):
        others = (
            each.base if isinstance(each, tree.Subscript) and _has_index(each) else each
            for each in used
            if each != state
        )
        if state.base in others or any(each and each.index == state.label for each in ranges):
            found.add(tree.name_of(state.base))
    return found


def _is_solvable(equation: tree.Equation, unknowns: Sequence[Any]) -> bool:
    """Others may stand beside a derivative that is the left side, since their own equations may give them."""
    return len(set(unknowns)) == 1 or (equation.left in unknowns and unknowns.count(equation.left) == 1)


def _is_linear(side: Any, mark: Reference) -> bool:
    """Whether the mark stands once, under nothing but sums and products."""
    holders = [each for each in tree.children(side) if mark in tree.walk(each)] if side else []
    is_plain = isinstance(side, tree.Sum | tree.Product | tree.Group) and len(holders) == 1
    return side == mark or (is_plain and _is_linear(holders[0], mark))


@dataclass(frozen=True)
class System:
    """The system among a formula's definitions."""

    variable: str
    states: Sequence[str]

    @staticmethod
    def among(definitions: Mapping[str, Definition]) -> System | None:
        if SYSTEM not in definitions:
            return None
        variable, _, *parts = tree.children(definitions[SYSTEM].right)
        for part in (each for each in parts if _name(each) not in definitions):
            help = "use the state's own index on the right side too, or write the state without one"
            raise FormulaError(f"nothing gives all of {_name(part)}", at=part.span, help=help)
        return System(_name(variable), list(map(_name, parts[::3])))

    def results(self, values: Set[str], needs: Mapping[str, Sequence[str]], options: Options) -> tuple[str, ...]:
        """What follows from the states and names a column; else what nothing uses; else the states themselves."""
        moving = [name for name in needs if name in values - {SYSTEM} and SYSTEM in order.needed_by(name, needs)]
        columns = {header: name for name in reversed(moving) if (header := options.column_of(name))}
        wanted = options.targets or ([options.target] if options.target else list(reversed(columns)))
        if wanted and columns.keys() >= set(wanted):
            return tuple(columns[header] for header in wanted)
        used = {other for others in needs.values() for other in others}
        if "y" in moving and "y" not in self.states:
            return ("y",)
        if ends := [name for name in moving if name not in used and name not in options.wanted]:
            return tuple(ends) if len(ends) == 1 else self._states_are_results(ends, options)
        return self._states_are_results([name for name in self.states if not is_lower_derivative(name)], options)

    @rule(STRUCTURE, "dx/dt = -y; dy/dt = x", "dx/dt = -y; dy/dt = x; return x, y", leaves="dx/dt = -x")
    def _states_are_results(self, names: Sequence[str], options: Options) -> tuple[str, ...]:
        """Differential equations give each value that no other equation uses, or else each of their states."""
        if names[1:] and options.headers:
            help = f"say what was measured, as in columns={{'{names[0]}': HEADER}} (--column {names[0]}=HEADER)"
            raise FormulaError(f"none of {', '.join(names[:12])} names the column to predict", help=help)
        if names[1:]:
            guess(f"the results are {', '.join(names)}", "pass results=[…], or add y = …, for others")
        return tuple(names)

    def in_order(self, needs: Mapping[str, list[str]]) -> tuple[dict[str, list[str]], list[list[str]]]:
        """The needs without those of the states, and their groups: first all that the system needs, then the rest."""
        cut = {name: [] if name in self.states else used for name, used in needs.items()}
        inside = order.needed_by(SYSTEM, cut)
        return cut, sorted(order.components(cut), key=lambda group: group[0] not in inside)


def _name(node: tree.Node) -> str:
    if not isinstance(node, Reference):
        raise FormulaError("this name has another meaning here", at=node.span, help="choose another letter")
    return node.name


def is_lower_derivative(name: str) -> bool:
    return any(word.lstrip("d") == "ot" for word in name.split("_")[1:2])
