"""Symbols that stand for a statistic of the data: `x̄`, `⟨N⟩`, and the μ and σ of a layer norm."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.language.vocabulary import LAYERS
from mxjit.reading.meaning.conventions.epsilons import EPSILON
from mxjit.reading.meaning.references import Definition, Index, Reference, call_of, references, stem
from mxjit.reading.rules import ROLE, guess, rule


@rule(ROLE, "y = Σ_i w_i (x_i - x̄)", "y = Σ_i w_i (x_i - mean(x))", leaves="y = a (x - x̄)")
def bars_beside_sum(definition: Definition, taken: Set[str]) -> Definition:
    """Beside a sum over the entries of x, `x̄` is their mean and a divisor `|x|` their number."""
    summed = {Index(node.index) for node in definition.nodes if isinstance(node, tree.Range)}
    arrays = {read.name for read in definition.references if len(read.positions) == 1 and read.positions[0] in summed}

    def change(node: Any) -> Any:
        match node:
            case Reference(name, ()) if name.endswith("_bar") and name[:-4] in arrays and name not in taken:
                guess(f"{name} is the mean of {name[:-4]}", "name it in shapes=… to learn it", node.span)
                return call_of("mean", replace(node, name=name[:-4]), span=node.span)
            case tree.Product(("/",), (top, tree.Call("abs", (Reference(name, ()),)) as size)) if name in arrays:
                if top == tree.Number(1) or isinstance(top, tree.Reduction):
                    guess(f"|{name}| counts the entries", f"write ‖{name}‖ for the norm", size.span)
                    return replace(node, factors=(top, replace(size, function="len")))
        return node

    return definition.changed(change) if arrays else definition


@rule(ROLE, "LayerNorm(x) = (x - μ)/σ", "y = (x - mean(x))/std(x)", leaves="y = (x - μ)/σ", data={"x": (3,)})
def moments_of_layer_norm(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """In a function called LayerNorm or LN, the μ and σ of `(x - μ)/σ` are those of x. Elsewhere they are learnt."""
    return [_with_moments(each, taken | each.locals, definitions) for each in definitions]


def _is_like_network(definitions: Sequence[Definition]) -> bool:
    """Whether there is a gain, a matrix, a layer or a guard, as there is around a layer norm."""
    nodes = [node for each in definitions for node in each.nodes]
    stems = {stem(name) for each in definitions for name in each.names}
    by_entry = any(isinstance(node, tree.Product) and "⊙" in node.operators for node in nodes)
    layers = any(isinstance(node, tree.Call) and node.function in LAYERS for node in nodes)
    return by_entry or layers or "W" in stems or {"gamma", "beta"} <= stems or tree.Number(EPSILON) in nodes


def _with_moments(definition: Definition, taken: Set[str], formula: Sequence[Definition]) -> Definition:
    free = {stem(read.name): read for read in definition.references if read.name not in taken and not read.positions}
    if "mu" not in free or "sigma" not in free:
        return definition
    differences = (node for node in definition.nodes if isinstance(node, tree.Sum) and node.signs == ("+", "-"))
    centred = next((first for first, second in map(tree.children, differences) if second == free["mu"]), None)
    if centred is None:
        return definition
    names, x = f"{free['mu'].name} and {free['sigma'].name}", getattr(centred, "name", "…")
    is_named = any(stem(name) in ("LayerNorm", "LN") for name in (definition.name, *definition.aliases))
    if not is_named or not isinstance(centred, Reference):
        # Under exp, they are those of a Gaussian.
        bells = (node for node in definition.nodes if isinstance(node, tree.Call) and node.function == "exp")
        if is_named or (_is_like_network(formula) and not any(free["mu"] in references(each) for each in bells)):
            otherwise = f"write mean({x}) and std({x}) for those of each sample"
            guess(f"{names} are parameters", otherwise, centred.span, warn=True)
        return definition
    guess(f"{names} are the mean and deviation of {x}", "name them in shapes=… to learn them", centred.span)

    def change(node: Any) -> Any:
        match node:
            case Reference() if node in (free["mu"], free["sigma"]):
                return call_of("mean" if node == free["mu"] else "std", Reference(x, span=node.span), span=node.span)
            case tree.Power(tree.Call("std") as deviation, tree.Number(2)):
                return replace(deviation, function="var", span=node.span)
        return node

    return definition.changed(change)


@rule(ROLE, "y = x/⟨N⟩", "y = x/N", leaves="y = N x/⟨x⟩")
def mean_of_parameter(definitions: Mapping[str, Definition], parameters: Set[str]) -> dict[str, Definition]:
    """A parameter that is only ever written as `⟨N⟩` or `E[N]` is that one number."""

    def averaged(node: tree.Node) -> Reference | None:
        match node:
            case tree.Call("mean", (Reference(name, ()) as symbol,), ()) if name in parameters:
                return symbol
        return None

    means = Counter(symbol.name for each in definitions.values() for symbol in map(averaged, each.nodes) if symbol)
    uses = Counter(read.name for each in definitions.values() for read in each.references)

    def change(node: Any) -> Any:
        if not (symbol := averaged(node)) or means[symbol.name] != uses[symbol.name]:
            return node
        guess(f"the mean of {symbol.name} is one parameter", f"give {symbol.name} a shape in shapes=…", node.span)
        return symbol

    return {name: each.changed(change) if means else each for name, each in definitions.items()}
