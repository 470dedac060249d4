"""Puts parsed statements together as a formula."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.tree import (
    Call,
    Cases,
    Equation,
    Expr,
    Group,
    Product,
    Signature,
    Subscript,
    Sum,
    Symbol,
    name_of,
    walk,
)
from mxjit.language.vocabulary import TRANSFORMS
from mxjit.reading.syntax.parsing.conditions import as_condition, as_value
from mxjit.reading.syntax.pieces import Source


def equation(sides: list[Expr], source: Source) -> Equation:
    """In a chain, the names come first and the first expression after them is the right side."""
    span = sides[0].span | sides[-1].span
    if len(sides) == 1:
        if as_value(sides[0]) is not sides[0]:
            raise FormulaError("this is a comparison, not an equation", at=span, help="write the result as in y = …")
        return Equation(None, sides[0], span=span)
    if len(sides) == 2 and _is_reversed(*sides):
        source.guess(sides[1].span, "the result", "write the result on the left")
        sides = sides[::-1]
    count = 1
    while count < len(sides) - 1 and (isinstance(sides[count], Signature) or name_of(sides[count])):
        count += 1
    expressions = sides[count:]
    chosen = expressions.pop(len(expressions) > 1 and _only_names(*expressions[:2]))
    right = as_value(chosen)
    if right is not chosen and not source.code:
        source.guess(
            chosen.span, "1 where it holds and 0 elsewhere", "remove the comparison if it is a remark", warn=True
        )
    for other in expressions:
        advice = "put ; between equations that are separate"
        source.guess(other.span, "another way to write the same, and left out", advice, warn=True)
    left, *aliases = (_left(side, right) for side in sides[:count])
    return Equation(left, right, tuple(aliases), span=span)


def _is_reversed(left: Expr, right: Expr) -> bool:
    """`ax + b = y`."""
    symbols = {node.name for node in walk(left) if isinstance(node, Symbol)}
    return (
        name_of(right) in {"y", "Y", "y_hat"} - symbols and isinstance(left, Sum | Product | Call) and len(symbols) > 1
    )


def _only_names(side: Expr, following: Expr) -> bool:
    """Whether a side such as `g(θᵀx)` or `p/(1 - p)` hangs on symbols that the next does without."""
    own, later = ({node for node in walk(each) if isinstance(node, Symbol)} for each in (side, following))
    match side:
        case Product((" ",), (Symbol() as function, Group())):
            own = {function}
    return bool(own and later) and own.isdisjoint(later) and not name_of(following)


def _left(side: Expr | Signature, right: Expr) -> Expr | Signature:
    match side:
        case Call(function, (Symbol(name),), defined=False) if _uses(right, name, function in TRANSFORMS):  # tanh x = …
            return Signature(function, side.arguments, span=side.span)
        case Signature(name, arguments, parameters, Symbol(outcome) as variable) if _uses(right, outcome):  # f(x | μ)
            return Signature(name, (variable,), arguments + parameters, span=side.span)
    return side


def _uses(right: Expr, name: str, without_subscript: bool = False) -> bool:
    nodes = list(walk(right))
    scripted = sum(isinstance(node, Subscript) and node.base == Symbol(name) for node in nodes)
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
