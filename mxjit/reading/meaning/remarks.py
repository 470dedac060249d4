"""Quotes each remark about parameters, since none of them has an effect."""

from __future__ import annotations

from collections.abc import Iterable, Set

from mxjit.language import tree
from mxjit.reading.rules import ROLE, guess, rule


@rule(ROLE, "y = a x^h, 0 < h < 2", "y = a x^h", leaves="y = a x^h, x > 0")
def remark_on_parameter(formula: tree.Formula, parameters: Set[str], inputs: Iterable[str]) -> None:
    """A condition, a distribution or a set such as ℝ₊ does not constrain a parameter."""
    for remark in (*formula.conditions, *formula.described):
        names = _names(remark)
        if (named := sorted(names & parameters)) and names.isdisjoint(inputs):
            said = " ".join(formula.text[remark.span.start : remark.span.end].split())
            other = "pass a draw as an input, or build a limit into the formula, as exp(a) keeps a factor positive"
            guess(f"{said} has no effect, and {named[0]} is a free parameter", other, remark.span, warn=True)


def _names(node: tree.Node) -> set[str]:
    name = tree.name_of(node)
    return {name} if name else {each for child in tree.children(node) for each in _names(child)}
