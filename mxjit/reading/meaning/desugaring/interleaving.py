"""Equations for the even and the odd entries of one array: `z_{2j} = …; z_{2j+1} = …`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading.meaning.references import rewritten, whole_number
from mxjit.reading.meaning.scripts import domain_of
from mxjit.reading.rules import STRUCTURE, guess, rule


class _Part(NamedTuple):
    """An equation for the positions `step * letter + offset` along an axis."""

    offset: int
    step: int
    axis: int
    letters: tuple[str, ...]
    equation: tree.Equation


def with_parts_interleaved(formula: tree.Formula) -> tree.Formula:
    strided = {each for node in tree.walk(formula) if isinstance(node, tree.Subscript) for each in _strides(node)}
    arrays: dict[str, list[_Part]] = defaultdict(list)
    for each in formula.equations if strided else ():
        left = _respelt(each.left, strided)
        if isinstance(left, tree.Subscript) and (name := tree.name_of(left.base)) and (part := _part(left, each)):
            arrays[name].append(part)
    domains = {each.index: each for each in map(domain_of, formula.conditions) if each}
    wholes = {parts[0].equation: _interleaved(name, parts, domains, strided) for name, parts in arrays.items()}
    others = [part.equation for parts in arrays.values() for part in parts[1:]]
    return replace(formula, equations=tuple(wholes.get(each, each) for each in formula.equations if each not in others))


def _strides(node: tree.Subscript) -> list[tree.Node]:
    """The products such as `2j` in its positions."""
    return [each for part in node.indices for each in tree.walk(part) if _multiple(each)]


def _multiple(node: tree.Node) -> tuple[int, str] | None:
    match node:
        case tree.Product((" " | "*" | "·",), (tree.Number(step), tree.Symbol(letter))) if (
            step.is_integer() and step > 1
        ):
            return int(step), letter
    return None


def _respelt(node: Any, strided: set[tree.Node]) -> Any:
    """The `2j` of `z_{2j}` is a product where the formula also has `2j + 1`. Its letters alone would be a label."""
    if not isinstance(node, tree.Subscript):
        return node
    parts: list[Any] = []
    for part in node.indices:
        product = tree.Product((" ",), (parts[-1], part), span=part.span) if parts else None
        parts[-1:] = [product] if product in strided else [*parts[-1:], part]
    return node if len(parts) == len(node.indices) else replace(node, label=None, indices=tuple(parts), commas=True)


def _part(left: tree.Subscript, equation: tree.Equation) -> _Part | None:
    found, letters = None, []
    for axis, position in enumerate(left.indices):
        offset = 0
        if isinstance(position, tree.Sum) and len(position.terms) == 2 and position.signs[0] == "+":
            offset = (whole_number(position.terms[1]) or 0) * (1 if position.signs[1] == "+" else -1)
            position = position.terms[0] if offset else position
        if (multiple := _multiple(position)) and not found:
            found = offset, multiple[0], axis
            letters.append(multiple[1])
        elif name := None if offset else tree.name_of(position):
            letters.append(name)
        else:
            return None
    return found and _Part(*found, tuple(letters), equation)


@rule(
    STRUCTURE,
    "z_{2j} = j; z_{2j+1} = x_j",
    "z_{2j} = j; z_{2j+1} = x_j; j = 0, …, 2",
    leaves="z_j = j x_j",
    data={"x": (3,)},
)
def _interleaved(
    name: str, parts: Sequence[_Part], domains: dict[str, tree.Range], strided: set[tree.Node]
) -> tree.Equation:
    """Beside `2j + 1` the indices of a left side count from 0, and beside `2j - 1` from 1."""
    parts = sorted(parts, key=lambda part: part.offset)
    offset, step, axis, letters, equation = parts[0]
    span = equation.left.span if equation.left else equation.span
    wanted = [(offset + place, step, axis, letters) for place in range(step)]
    if [part[:4] for part in parts] != wanted or offset not in (0, 1, 1 - step):
        help = f"give each remainder an equation, as in {name}_{{2i}} = … and {name}_{{2i+1}} = …"
        raise FormulaError(f"these equations do not set each entry of {name} once", at=span, help=help)
    first = tree.Number(float(offset < 0), span=span)
    if unsaid := [letter for letter in letters if letter not in domains]:
        guess(f"in {name}, {' and '.join(unsaid)} counts from {first.value:g}", "add a range such as i = 1, …, 8", span)
    ranges = tuple(domains.get(letter) or tree.Range(letter, first, span=span) for letter in letters)
    rights = (rewritten(part.equation.right, lambda node: _respelt(node, strided)) for part in parts)
    arrays = tuple(tree.Reduction("array", ranges, right, span=right.span) for right in rights)
    call = tree.Call("interleave", arrays, (tree.Keyword("axis", tree.Number(float(axis))),), span=equation.span)
    return tree.Equation(tree.Symbol(name, span=span), call, span=equation.span)
