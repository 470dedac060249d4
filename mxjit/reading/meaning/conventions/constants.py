"""Letters with a fixed value: Euler's e, the identity I, Kronecker's δ and a vector of ones."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import (
    Definition,
    Index,
    Reference,
    references,
    rewritten,
    stem,
    ungrouped,
    whole_number,
)
from mxjit.reading.rules import Guess

_IDENTITIES = ("I", "I_N", "I_n", "I_d")


def settle_e(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """A bare e is Euler's number in `log(e + x)` and `exp(μe/A)`. A charge comes first, and a coefficient after d."""
    names = {read.name for each in definitions for read in each.references}
    if "e" not in names or "d" in names or "e" in taken:
        return definitions

    def is_e(node: Any) -> bool:
        return bool(node == Reference("e"))

    def euler(node: Any) -> Any:
        return tree.Call("exp", (tree.Number(1.0, span=node.span),), span=node.span) if is_e(node) else node

    def places(call: tree.Call) -> list[tree.Node]:
        argument = ungrouped(call.arguments[0])
        terms = argument.terms if isinstance(argument, tree.Sum) and call.function == "log" else ()
        products = (each for each in tree.walk(argument) if isinstance(each, tree.Product))
        return [*terms, *(each.factors[-1] for each in products if each.operators[-1] != "/")]

    calls = (node for each in definitions for node in each.nodes if isinstance(node, tree.Call))
    found = next(
        (each for call in calls if call.function in ("exp", "log") for each in places(call) if is_e(each)), None
    )
    if found is None:
        return definitions
    guesses.append(Guess("e is Euler's number", "name it in shapes=… to learn it", found.span, warn=True))
    return [replace(each, right=rewritten(each.right, euler)) for each in definitions]


def settle_capital_e(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """Mathematica's `E^(b x)`: an E that is only ever raised to a product, or to x or t."""

    def is_exponential(node: tree.Node) -> bool:
        match node:
            case tree.Power(Reference("E", ()), exponent):
                names = [read.name for read in references(exponent)]
                return len(names) > 1 or names in (["x"], ["t"])
        return False

    def change(node: Any) -> Any:
        return tree.Call("exp", (node.exponent,), span=node.span) if is_exponential(node) else node

    uses = [read for each in definitions for read in each.references if read.name == "E"]
    if (
        not uses
        or "E" in taken
        or len(uses) != sum(is_exponential(node) for each in definitions for node in each.nodes)
    ):
        return definitions
    guesses.append(Guess("E is Euler's number", "name it in shapes=… to learn it", uses[0].span, warn=True))
    return [replace(each, right=rewritten(each.right, change)) for each in definitions]


def settle_constant_arrays(definition: Definition, taken: Set[str], guesses: list[Guess]) -> Definition:
    """`I` in `(I - A)⁻¹` is the identity, `δ_{ij}` an entry of it, and the `1` of `1ᵀx` a vector of ones."""

    identities = [Reference(name) for name in _IDENTITIES if name not in taken]

    def found(name: str, what: str, node: tree.Node) -> tree.Call:
        guesses.append(Guess(f"{name} is {what}", f"name {name} in shapes=… to learn it", node.span))
        return tree.Call("identity", (), span=node.span)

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
                return replace(node, operand=tree.Call("ones", (), span=node.span))
            case tree.Product((*_, " "), (*rest, tree.Transpose() as row, tree.Number(1) as one)):
                return replace(node, factors=(*rest, row, tree.Call("ones", (), span=one.span)))
            case tree.Call("diag", (tree.Product((" ",), (matrix, tree.Number(1) as one)) as sums,)):
                return replace(node, arguments=(replace(sums, factors=(matrix, tree.Call("ones", (), span=one.span))),))
            case tree.Product(operators, (*first, last)) if set(operators) <= {" ", "@"}:
                return replace(
                    node, factors=(*map(with_identity, first), with_identity(last) if _transposes(last) else last)
                )
            case tree.Power(base, exponent) if whole_number(exponent) == -1:
                return replace(node, base=with_identity(base))
            case tree.Call("inverse" | "det" | "trace", (operand,)):
                return replace(node, arguments=(with_identity(operand),))
        return node

    suspects = (node for node in definition.nodes if isinstance(node, tree.Transpose | tree.Call))
    has_ones = any(isinstance(node, tree.Transpose) or node.function == "diag" for node in suspects)
    if not has_ones and not any(read.name in (*_IDENTITIES, "delta") for read in definition.references):
        return definition
    right = rewritten(definition.right, change)
    # Ã = A + I adjusts a matrix, where Y = C + I adds numbers.
    adjusted = any(definition.name in (f"{read.name}_tilde", f"{read.name}_hat") for read in definition.references)
    return replace(definition, right=with_identity(right) if adjusted else right)


def _transposes(term: tree.Node) -> bool:
    return any(isinstance(each, tree.Transpose) for each in tree.walk(term))


def _may_be_matrix(term: tree.Node) -> bool:
    names = [each.name for each in references(term)]
    return _transposes(term) or any(name in _IDENTITIES or (name[0].isupper() and stem(name) != "I") for name in names)
