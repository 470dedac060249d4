"""Two letters that cannot be a product, and so are a name: `θ(h) = θr + …`, `q = x @ Wq`, `dot(Wx, x)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Reference, rewritten, stem
from mxjit.reading.rules import Guess

_WEIGHTS = ("W", "U", "V", "w", "b")


def join_lost_subscripts(
    definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]
) -> Sequence[Definition]:
    """No value is its own factor, nor is a function, nor a whole sequence within its steps."""
    functions = {each.name for each in definitions if each.arguments and not each.indices}
    sequences = {each.name for each in definitions if each.indices == ("t",)}

    def is_weight(labels: Set[str], letter: str, label: str) -> bool:
        return letter in _WEIGHTS and letter not in taken and label in labels

    def settled(definition: Definition) -> Definition:
        own = functions | (sequences if definition.indices else {definition.name})

        def is_name(letter: str, label: str) -> bool:
            if letter in own - sequences:
                return len(stem(label)) == 1 and (label.islower() or letter in functions) and label not in taken
            return is_weight(own, letter, label)

        def change(node: Any) -> Any:
            if not _is_matrix_product(node):
                return _joined(node, is_name, guesses)
            # Code does not multiply x by W before it does so again.
            operands = {stem(each.name) for each in tree.children(node) if isinstance(each, Reference)}
            return tree.map_children(node, lambda child: _joined(child, partial(is_weight, operands), guesses))

        wholes = {read.name for read in definition.references if not read.positions}
        if wholes.isdisjoint(own) and not any(map(_is_matrix_product, definition.nodes)):
            return definition
        return replace(definition, right=rewritten(definition.right, change))

    return list(map(settled, definitions))


def _is_matrix_product(node: tree.Node) -> bool:
    if isinstance(node, tree.Call):
        return node.function in ("dot", "matmul")
    return isinstance(node, tree.Product) and "@" in node.operators


def _joined(node: Any, is_name: Callable[[str, str], bool], guesses: list[Guess]) -> Any:
    """The product, with a symbol for each pair of letters that touch and are a name."""
    if not isinstance(node, tree.Product) or set(node.operators) != {" "}:
        return node
    factors: list[Any] = [node.factors[0]]
    for factor in node.factors[1:]:
        match factors[-1], factor.base if isinstance(factor, tree.Power) else factor:
            case Reference(letter, ()) as first, Reference(label, ()) as second if (
                first.span.end == second.span.start and is_name(letter, label)
            ):
                symbol: Any = Reference(letter + "_" * label.islower() + label, span=first.span | second.span)
                factors[-1] = replace(factor, base=symbol) if isinstance(factor, tree.Power) else symbol
                guesses[:] = [each for each in guesses if each.span != symbol.span]  # the parser's, that they multiply
                guesses.append(
                    Guess(f"{symbol.name} is one symbol", f"write {letter} {label} for a product", symbol.span)
                )
            case _:
                factors.append(factor)
    operators = node.operators[: len(factors) - 1]
    return replace(node, operators=operators, factors=tuple(factors)) if operators else factors[0]
