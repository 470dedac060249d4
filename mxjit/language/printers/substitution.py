"""Puts numbers in place of symbols, for showing a fitted formula."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from mxjit.language import tree
from mxjit.language.printers.printing import starts_with_number
from mxjit.language.tree import AnyNode, Expr, Group, Node, Number, Product, Sum, map_children, name_of


def substitute(node: AnyNode, values: Mapping[str, float], digits: int | None = None) -> AnyNode:
    """Replaces the symbols that `values` names, rounded to `digits` significant digits if that is given.

    Signs are tidied, so that `a x + b` at b = -2 ends in `- 2`. Print it with `to_text(…, bracketed=False)`.
    """
    rounded = {name: float(f"{value:.{digits}g}" if digits else value) for name, value in values.items()}
    return cast(AnyNode, _replaced(node, {name: value for name, value in rounded.items() if not math.isnan(value)}))


def _replaced(node: Node, values: Mapping[str, float]) -> Node:
    if (name := name_of(node)) in values:
        number = Number(abs(values[name or ""]), span=node.span)
        return _negative(number) if values[name or ""] < 0 else number
    match node:
        case tree.Subscript(base) if name_of(base):
            return node  # neither the W nor the k of W_k is a symbol of its own
        case tree.Equation(left, right):
            local = {name_of(argument) for argument in left.arguments} if isinstance(left, tree.Signature) else set()
            return replace(node, right=cast(Expr, _replaced(right, _without(values, local))))
        case tree.Declaration():
            return node
        case tree.Call("integral", (body, variable, *limits), defined=False):
            inside = _replaced(body, _without(values, {name_of(variable)}))
            return replace(node, arguments=cast(Any, (inside, variable, *(_replaced(each, values) for each in limits))))
        case tree.Reduction(_, ranges):
            values = _without(values, {each.index for each in ranges})
    changed = map_children(node, lambda child: _replaced(child, values))
    match changed:
        case Sum():
            return _tidy_sum(changed)
        case Product():
            return _tidy_product(changed)
        case Group(_, Number() as number) if name_of(cast(Group, node).inner):
            return number
    return changed


def _without(values: Mapping[str, float], names: set[str | None]) -> Mapping[str, float]:
    return {name: value for name, value in values.items() if name not in names}


def _negative(node: Expr) -> Sum:
    return Sum(("-",), (node,), span=node.span)


def _unsigned(node: Expr) -> tuple[bool, Expr]:
    if isinstance(node, Sum) and node.signs == ("-",):
        return True, node.terms[0]
    return False, node


def _tidy_sum(node: Sum) -> Expr:
    negatives, terms = zip(*map(_unsigned, node.terms), strict=True)
    signs = tuple(
        "-" if (sign == "-") != negative else "+" for sign, negative in zip(node.signs, negatives, strict=True)
    )
    return cast(Expr, terms[0]) if signs == ("+",) else Sum(cast(tuple[tree.Sign, ...], signs), terms, span=node.span)


def _tidy_product(node: Product) -> Expr:
    """Moves the signs to the front, and keeps digits from running together."""
    negatives, factors = zip(*map(_unsigned, node.factors), strict=True)
    operators = node.operators
    if operators[0] == " " and any(map(starts_with_number, factors[1:])):
        operators = tuple("·" for _ in operators)
    product = Product(operators, factors, span=node.span)
    return _negative(product) if sum(negatives) % 2 else product
