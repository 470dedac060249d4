"""Comparisons as conditions, and as the numbers 0 and 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.tree import Call, Comparison, Dots, Expr, Logic, Relation


def as_value(node: Expr) -> Expr:
    return Call("indicator", (node,), span=node.span) if isinstance(node, Comparison | Logic) else node


def as_condition(node: Expr) -> Expr:
    if isinstance(node, Call) and node.function == "indicator" and not node.defined:
        node = node.arguments[0]
    if not isinstance(node, Comparison | Logic):
        raise FormulaError("expected a condition", at=node.span, help="compare it with something, as in x > 0")
    return node


def logic(operator: Literal["and", "or"], operands: Sequence[Expr]) -> Expr:
    conditions = tuple(map(as_condition, operands))
    return Logic(operator, conditions, span=operands[0].span | operands[-1].span) if conditions[1:] else conditions[0]


def membership(member: Expr, brackets: str, items: tuple[Expr, ...], place: Span) -> Expr:
    """`x ∈ [a, b)`, `i ∈ {1, …, n}` or `y ∈ {0, 1}` as comparisons."""
    span = member.span | place
    if "{" in brackets and items:
        if any(isinstance(item, Dots) for item in items):
            return Comparison(("<=", "<="), (items[0], member, items[-1]), span=span)
        return logic("or", [Comparison(("==",), (member, item), span=span) for item in items])
    if len(items) != 2:
        raise FormulaError("expected an interval with two ends, such as [0, 1]", at=place)
    lower: Relation = "<=" if brackets.startswith("[") else "<"
    upper: Relation = "<=" if brackets.endswith("]") else "<"
    return Comparison((lower, upper), (items[0], member, items[1]), span=span)
