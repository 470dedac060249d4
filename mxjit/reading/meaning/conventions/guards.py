"""The ε that keeps a root, a logarithm or a divisor from zero."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Reference, stem
from mxjit.reading.names import EPSILONS
from mxjit.reading.rules import ROLE, guess, rule

EPSILON = 1e-5
_ROOTS = ("sqrt", "rsqrt")
_GUARDED = (*_ROOTS, "log", "log2", "log10")


@rule(ROLE, "y = a/(x + ε)", "y = a/(x + 1e-5)", leaves="y = a x/(1 + ε)")
def epsilon_guard(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """An ε that in its equation only keeps a root, a logarithm or a divisor from zero is 1e-5."""
    others = [{read.name for read in unguarding(each)} for each in definitions]
    shared = set().union(*others)

    def settled(definition: Definition, own: Set[str]) -> Definition:
        names = {read.name for read in definition.references if _is_epsilon(read)} - own - taken - definition.locals
        # What is a quantity in another equation is one here too, unless it guards a norm.
        if not names or not any(isinstance(node, tree.Call) and node.function in _ROOTS for node in definition.nodes):
            names -= shared

        def change(node: Any) -> Any:
            if not isinstance(node, Reference) or node.name not in names:
                return node
            otherwise = "set it with constants=…, or name it in shapes=… to learn it"
            guess(f"ε is {EPSILON:g}", otherwise, node.span, warn=node.name in shared)
            return tree.Number(EPSILON, span=node.span)

        return definition.changed(change) if names else definition

    return list(map(settled, definitions, others))


def unguarding(definition: Definition) -> list[Reference]:
    """The symbols that a definition reads, apart from its guards."""
    has_epsilon = any(map(_is_epsilon, definition.references))
    guards = set(map(id, _guards(definition.right, False))) if has_epsilon else ()
    return [read for read in definition.references if id(read) not in guards]


def _guards(node: tree.Node, inside: bool) -> Iterator[tree.Node]:
    """`inside` says that the node must not be zero. In `x - ε` and `1 + ε`, ε is a quantity."""
    places = [inside] * len(parts := tree.children(node))
    match node:
        case tree.Sum(_, terms) | tree.Call("max", terms) if inside or any(map(_is_spread, terms)):
            signs = node.signs if isinstance(node, tree.Sum) else ["+"] * len(terms)
            if not all(_is_epsilon(term) or isinstance(term, tree.Number) for term in terms):
                yield from (term for sign, term in zip(signs, terms, strict=True) if sign == "+" and _is_epsilon(term))
        case tree.Product(operators):
            places = [inside or sign == "/" for sign in (" ", *operators)]
        case tree.Call(function):
            places = [function in _GUARDED or (inside and function != "exp")] * len(parts)
        case tree.Power(_, exponent):
            places = [inside or not isinstance(exponent, tree.Number | Reference), False]
    for part, place in zip(parts, places, strict=True):
        yield from _guards(part, place)


def _is_epsilon(node: tree.Node) -> bool:
    return isinstance(node, Reference) and stem(node.name) in EPSILONS


def _is_spread(node: tree.Node) -> bool:
    """As in `v = var(x) + ε`, whose root another equation takes."""
    return isinstance(node, tree.Call) and node.function in ("var", "std", "norm")
