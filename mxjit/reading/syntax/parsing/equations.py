"""Puts parsed statements together as a formula."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.language.tree import Call, Cases, Equation, Expr, Group, Product, Signature, Sum, Symbol, name_of, walk
from mxjit.language.vocabulary import TRANSFORMS
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax.parsing.conditions import as_condition, as_value
from mxjit.reading.syntax.pieces import Source


def equation(sides: list[Expr], source: Source) -> Equation:
    """In a chain, the names come first and the first expression after them is the right side."""
    span = sides[0].span | sides[-1].span
    if len(sides) == 1:
        if as_value(sides[0]) is not sides[0]:
            raise FormulaError("this is a comparison, not an equation", at=span, help="write the result as in y = …")
        return Equation(None, sides[0], span=span)
    sides = _result_on_the_right(*sides, source=source) if len(sides) == 2 else sides
    count = 1
    while count < len(sides) - 1 and (isinstance(sides[count], Signature) or name_of(sides[count])):
        count += 1
    right = _comparison_as_value(_member_of_chain(sides[0], sides[count:], source), source)
    left, *aliases = (_left(side, right) for side in sides[:count])
    return Equation(left, right, tuple(aliases), span=span)


@rule(ROLE, "a x + b = y", "y = a x + b", leaves="log(y) = x")
def _result_on_the_right(left: Expr, right: Expr, *, source: Source) -> list[Expr]:
    """An equation with an expression on its left and a lone y on its right defines y."""
    if name_of(right) not in ("y", "Y", "y_hat") or not isinstance(left, Sum | Product | Call):
        return [left, right]
    is_differential = any(isinstance(node, Call) and node.function in ("derivative", "at") for node in walk(left))
    if len(symbols := _symbols(left)) < 2 or name_of(right) in symbols or is_differential:
        return [left, right]
    source.guess(right.span, "the result", "write the result on the left")
    return [right, left]


@rule(SPELLING, "y = a x^2 ≥ 0", "y = 1[a x^2 ≥ 0]", leaves="y = a*x^2 >= 0")
def _comparison_as_value(right: Expr, source: Source) -> Expr:
    """A comparison that is the right side, or closes it in round brackets, is 1 where it holds and 0 elsewhere."""
    value = as_value(right)
    end: tree.Node = value
    while isinstance(end, Sum | Product):
        end = tree.children(end)[-1]
    is_comparison = isinstance(end, Call) and end.function == "indicator"
    if is_comparison and not source.code and (value is not right or source.text[end.span.start] == "("):
        advice = "remove the comparison if it is a remark"
        source.guess(end.span, "1 where it holds and 0 elsewhere", advice, warn=value is not right)
    return value


@rule(SPELLING, "f(x) = p/q = a x = x a", "f(x) = a x", leaves="y = f(x) = a x")
def _member_of_chain(left: Expr | Signature, members: list[Expr], source: Source) -> Expr:
    """Of `y = a = b`, the first member is read that does more than name what the next spells out."""
    chosen = next((each for each, later in pairwise(members) if not _only_names(each, later, left)), members[-1])
    for other in (each for each in members if each is not chosen):
        advice = "put ; between equations that are separate"
        source.guess(other.span, "another way to write the same, and left out", advice, warn=True)
    return chosen


def _only_names(member: Expr, following: Expr, left: Expr | Signature) -> bool:
    """Whether it hangs on other symbols than the next, as `g(θᵀx)` may, or does without the left side's arguments."""
    own, later = _symbols(member), _symbols(following)
    arguments = {name_of(each) for each in left.arguments} if isinstance(left, Signature) else set()
    lacks_arguments = arguments.isdisjoint(own) and not arguments.isdisjoint(later)
    match member:
        case Product((" ",), (Symbol(function), Group())):
            own = {function}
    return bool(own and later) and (lacks_arguments or own.isdisjoint(later)) and not name_of(following)


def _symbols(side: Expr) -> set[str]:
    return {node.name for node in walk(side) if isinstance(node, Symbol)}


def _left(side: Expr | Signature, right: Expr) -> Expr | Signature:
    match side:
        case Call(function, (Symbol(name),), defined=False) if _uses(right, name, function in TRANSFORMS):  # tanh x = …
            return Signature(function, side.arguments, span=side.span)
        case Signature(name, arguments, parameters, Symbol(outcome) as variable) if _uses(right, outcome):  # f(x | μ)
            return Signature(name, (variable,), arguments + parameters, span=side.span)
    return side


def _uses(right: Expr, name: str, without_subscript: bool = False) -> bool:
    nodes = list(walk(right))
    scripted = sum(isinstance(node, tree.Subscript) and node.base == Symbol(name) for node in nodes)
    return nodes.count(Symbol(name)) > scripted * without_subscript


def merge_branches(guarded: list[tuple[Equation, Expr | None]]) -> tuple[list[Equation], list[Expr]]:
    """Joins `y = a for x < 0; y = b for x >= 0` into cases. Returns the equations and the conditions left over."""
    equations: list[Equation] = []
    conditions: list[Expr] = []
    for index, (current, guard) in enumerate(guarded):
        neighbours = guarded[max(0, index - 1) : index] + guarded[index + 1 : index + 2]
        if guard and any(other.left == current.left and current.left for other, _ in neighbours):
            right = Cases((as_condition(guard),), (current.right,), None, span=current.right.span | guard.span)
            current = replace(current, right=right)
        elif guard:
            conditions.append(guard)
        previous = equations[-1] if equations else None
        if previous and previous.left == current.left and (both := _continued(previous.right, current.right)):
            equations[-1] = replace(previous, right=both, span=previous.span | current.span)
        else:
            equations.append(current)
    return equations, conditions


def _continued(first: Expr, second: Expr) -> Cases | None:
    if not isinstance(first, Cases) or first.otherwise is not None:
        return None
    span = first.span | second.span
    if isinstance(second, Cases):
        return Cases(first.conditions + second.conditions, first.values + second.values, second.otherwise, span=span)
    return replace(first, otherwise=second, span=span)
