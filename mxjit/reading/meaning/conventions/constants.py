"""Letters with a fixed value: Euler's e, the identity I, Kronecker's δ and a vector of ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import (
    Definition,
    Index,
    Reference,
    call_of,
    references,
    rewritten,
    stem,
    ungrouped,
)
from mxjit.reading.names import MATRICES
from mxjit.reading.rules import ROLE, guess, rule

_IDENTITIES = ("I", "I_N", "I_n", "I_d")
_E = Reference("e")


@rule(ROLE, "y = a log(e + x)", "y = a log(exp(1) + x)", leaves="y = a exp(e x)")
def bare_e(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """An e that is a term under log, or a last factor under exp, is Euler's number, unless it follows d."""

    def places(call: tree.Call) -> list[tree.Node]:
        argument = ungrouped(call.arguments[0])
        terms = argument.terms if isinstance(argument, tree.Sum) and call.function == "log" else ()
        products = (each for each in tree.walk(argument) if isinstance(each, tree.Product))
        return [*terms, *(each.factors[-1] for each in products if each.operators[-1] != "/")]

    def euler(read: Reference) -> tree.Node:
        return call_of("exp", tree.Number(1.0, span=read.span), span=read.span) if read == _E else read

    users = [each for each in definitions if "e" in each.names and "e" not in each.locals]
    if "e" in taken or any("d" in each.names for each in users):
        return definitions
    for call in (node for each in users for node in each.nodes if isinstance(node, tree.Call)):
        if call.function in ("exp", "log") and _E in places(call):
            guess("e is Euler's number", "name it in shapes=… to learn it", call.span, warn=call.function == "exp")
            return [each.with_reads({"e"}, euler) if each in users else each for each in definitions]
    return definitions


@rule(ROLE, "y = a*E^(-b*x)", "y = a*exp(-b*x)", leaves="y = x E^b")
def capital_e(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """An E that is only ever raised to a product, or to x or t, is Euler's number, as in Mathematica."""

    def is_exponential(node: tree.Node) -> bool:
        match node:
            case tree.Power(Reference("E", ()), exponent):
                names = [read.name for read in references(exponent)]
                return len(names) > 1 or names in (["x"], ["t"])
        return False

    def change(node: Any) -> Any:
        return call_of("exp", node.exponent, span=node.span) if is_exponential(node) else node

    uses = [read for each in definitions for read in each.references if read.name == "E"]
    powers = (is_exponential(node) for each in definitions if "E" not in each.locals for node in each.nodes)
    if not uses or "E" in taken or len(uses) != sum(powers):
        return definitions
    guess("E is Euler's number", "name it in shapes=… to learn it", uses[0].span)
    return [each.changed(change) for each in definitions]


@rule(ROLE, "y = (I - A) x", "y = x - A x", leaves="y = (I - a) x", data={"x": (3,)})
def identity_matrix(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """Added to matrices, I is the identity, and `δ_{ij}` is an entry of it. The 1 of `1ᵀx` is a vector of ones."""
    done = [_with_identities(each, taken | each.locals) for each in definitions]
    reads = [Counter(read.name for each in formula for read in each.references) for formula in (definitions, done)]
    found = (reads[0] - reads[1]).keys() & {*_IDENTITIES}

    def everywhere(read: Reference) -> tree.Node:
        return read if read.positions else call_of("identity", span=read.span)

    return [each.with_reads(found - each.locals, everywhere) for each in done] if found else done


def _with_identities(definition: Definition, taken: Set[str]) -> Definition:
    identities = [Reference(name) for name in _IDENTITIES if name not in taken]

    def found(name: str, what: str, node: tree.Node) -> tree.Call:
        guess(f"{name} is {what}", f"name {name} in shapes=… to learn it", node.span)
        return call_of("identity", span=node.span)

    def with_identity(node: Any) -> Any:
        total = ungrouped(node)
        if not isinstance(total, tree.Sum) or not all(map(_may_be_matrix, total.terms)):
            return node
        return rewritten(node, lambda each: found(each.name, "the identity", each) if each in identities else each)

    def change(node: Any) -> Any:
        match node:
            case Reference("delta", (Index(), Index()) as positions) if "delta" not in taken:
                return tree.Subscript(found("delta", "Kronecker's delta", node), None, positions, span=node.span)  # type: ignore[arg-type]
            case tree.Transpose(tree.Number(1)):
                return replace(node, operand=call_of("ones", span=node.span))
            case tree.Product((*_, " "), (*rest, tree.Transpose() as row, tree.Number(1) as one)):
                return replace(node, factors=(*rest, row, call_of("ones", span=one.span)))
            case tree.Call("diag", (tree.Product((" ",), (matrix, tree.Number(1) as one)) as sums,)):
                return replace(node, arguments=(replace(sums, factors=(matrix, call_of("ones", span=one.span))),))
            case tree.Product(operators, (*first, last)) if set(operators) <= {" ", "@"}:
                last = with_identity(last) if _transposes(last) or _has_matrix(last) else last
                return replace(node, factors=(*map(with_identity, first), last))
            case tree.Power(base, tree.Sum(("-",), (tree.Number(1),))):
                return replace(node, base=with_identity(base))
            case tree.Call("inverse" | "det" | "trace", (operand,)):
                return replace(node, arguments=(with_identity(operand),))
        return node

    suspects = (node for node in definition.nodes if isinstance(node, tree.Transpose | tree.Call))
    has_ones = any(isinstance(node, tree.Transpose) or node.function == "diag" for node in suspects)
    if not has_ones and definition.names.isdisjoint((*_IDENTITIES, "delta")):
        return definition
    right = rewritten(definition.right, change)
    # Ã = A + I adjusts a matrix, where Y = C + I adds numbers.
    adjusted = any(definition.name in (f"{name}_tilde", f"{name}_hat") for name in definition.names)
    return replace(definition, right=with_identity(right) if adjusted else right)


def _transposes(term: tree.Node) -> bool:
    return any(isinstance(each, tree.Transpose) for each in tree.walk(term))


def _has_matrix(term: tree.Node) -> bool:
    return any(stem(each.name) in MATRICES | {"Theta"} for each in references(term))


def _may_be_matrix(term: tree.Node) -> bool:
    names = [each.name for each in references(term)]
    return _transposes(term) or any(name in _IDENTITIES or (name[0].isupper() and stem(name) != "I") for name in names)
