"""Symbols that stand for a statistic of the data: `x̄`, `⟨N⟩`, and the μ and σ of a layer norm."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.conventions.noise import EPSILON
from mxjit.reading.meaning.references import (
    Definition,
    Index,
    Reference,
    rewritten,
    stem,
)
from mxjit.reading.rules import Guess


def settle_means(definition: Definition, taken: Set[str], guesses: list[Guess]) -> Definition:
    """Beside a sum over the entries of x, `x̄` is their mean and a divisor `|x|` their number."""
    summed = {Index(node.index) for node in definition.nodes if isinstance(node, tree.Range)}
    arrays = {read.name for read in definition.references if len(read.positions) == 1 and read.positions[0] in summed}

    def change(node: Any) -> Any:
        match node:
            case Reference(name, ()) if name.endswith("_bar") and name[:-4] in arrays and name not in taken:
                guesses.append(
                    Guess(f"{name} is the mean of {name[:-4]}", "name it in shapes=… to learn it", node.span)
                )
                array: Any = replace(node, name=name[:-4])
                return tree.Call("mean", (array,), span=node.span)
            case tree.Product(("/",), (top, tree.Call("abs", (Reference(name, ()),)) as size)) if name in arrays:
                if top == tree.Number(1) or isinstance(top, tree.Reduction):
                    guesses.append(Guess(f"|{name}| counts the entries", f"write ‖{name}‖ for the norm", size.span))
                    return replace(node, factors=(top, replace(size, function="len")))
        return node

    return replace(definition, right=rewritten(definition.right, change)) if arrays else definition


def settle_moments(definition: Definition, taken: Set[str], guesses: list[Guess]) -> Definition:
    """In a layer norm, the μ and σ of `(x - μ)/σ` are those of x. Elsewhere they are learnt."""
    free = {stem(read.name): read for read in definition.references if read.name not in taken and not read.positions}
    if "mu" not in free or "sigma" not in free:
        return definition
    differences: Iterator[Sequence[tree.Node]] = (
        node.terms for node in definition.nodes if isinstance(node, tree.Sum) and node.signs == ("+", "-")
    )
    centred = next((first for first, second in differences if second == free["mu"]), None)
    if not isinstance(centred, Reference):
        return definition
    names, x = f"{free['mu'].name} and {free['sigma'].name}", centred.name
    if "LayerNorm" not in (definition.name, *definition.aliases):
        if {"gamma", "beta"} <= free.keys() or tree.Number(EPSILON) in definition.nodes:
            otherwise = f"write mean({x}) and std({x}) for those of each sample"
            guesses.append(Guess(f"{names} are parameters", otherwise, centred.span, warn=True))
        return definition
    guesses.append(
        Guess(f"{names} are the mean and deviation of {x}", "name them in shapes=… to learn them", centred.span)
    )

    def statistic(function: str, place: tree.Node) -> tree.Call:
        array: Any = Reference(x, span=place.span)
        return tree.Call(function, (array,), span=place.span)

    def change(node: Any) -> Any:
        match node:
            case Reference() if node in (free["mu"], free["sigma"]):
                return statistic("mean" if node == free["mu"] else "std", node)
            case tree.Power(tree.Call("std"), tree.Number(2)):
                return statistic("var", node)
        return node

    return replace(definition, right=rewritten(definition.right, change))


def without_means_of_numbers(definitions: Mapping[str, Definition], parameters: Set[str]) -> dict[str, Definition]:
    """A parameter that is only ever written as `⟨N⟩` or `E[N]` is that one number."""

    def averaged(node: tree.Node) -> Reference | None:
        match node:
            case tree.Call("mean", (Reference(name, ()) as symbol,), ()) if name in parameters:
                return symbol
        return None

    means = Counter(symbol.name for each in definitions.values() for symbol in map(averaged, each.nodes) if symbol)
    uses = Counter(read.name for each in definitions.values() for read in each.references)

    def change(node: Any) -> Any:
        symbol = averaged(node)
        return symbol if symbol and means[symbol.name] == uses[symbol.name] else node

    return {
        name: replace(each, right=rewritten(each.right, change)) if means else each
        for name, each in definitions.items()
    }
