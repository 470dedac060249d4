"""Papers give a deep network by one layer, `h^{(l+1)} = f(h^{(l)})`. With no depth, that layer is the model."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import Any, NamedTuple

from mxjit.language import tree
from mxjit.reading.meaning.references import rewritten, shifted, ungrouped
from mxjit.reading.rules import STRUCTURE, guess, rule

NEXT = "_next"
LAYER_LETTERS = ("l", "ell")
# A sequence under one of these names drives the steps, which are then no layers.
_SIGNALS = ("x", "X", "u", "y")


@rule(STRUCTURE, "h_{l+1} = relu(W_l h_l)", "y(h) = relu(W h)", leaves="h_0 = x; h_{l+1} = relu(W_l h_l); y = h_2")
def one_layer(formula: tree.Formula, known: Set[str]) -> tree.Formula:
    """A layer's equation with no depth is the whole model, in which the earlier h is the input and the later h_next."""
    numbered = [found for each in formula.equations if (found := _layer_of(each.left))]
    lefts = {each.name: each.shift for each in numbered}
    if not lefts or _has_depth(formula, lefts.keys(), letter := numbered[0].letter):
        return formula
    nodes = (node for each in formula.equations for node in tree.walk(each.right))
    reads = [(found.name, found.shift) for found in map(_layer_of, nodes) if found and found.letter == letter]
    states = {name for name, shift in reads if shift + 1 == lefts.get(name)}
    driven = any(name in _SIGNALS and name not in lefts for name, _ in reads)
    if not states or driven or any(name in lefts and lefts[name] - shift not in (0, 1) for name, shift in reads):
        return formula

    def change(node: Any) -> Any:
        if not (found := _layer_of(node)) or found.letter != letter:
            return node
        is_later = found.name in states and found.shift == lefts[found.name]
        return _suffixed(node.base, NEXT if is_later else f"_{letter}" if f"{found.name}_{letter}" in known else "")

    advice = "give the first layer's input and the depth for more, as in h^{(0)} = x; y = h^{(3)}"
    guess("the model is one layer", advice, span=formula.equations[0].span)
    equations = tuple(rewritten(each, change) for each in formula.equations)
    return replace(formula, equations=equations)


class _Layered(NamedTuple):
    name: str
    letter: str
    shift: int


def _layer_of(node: tree.Node | None) -> _Layered | None:
    """A symbol whose last script numbers its layer: any l, or a k that is raised and bracketed."""
    match node:
        case tree.Subscript(base, _, (position,)) | tree.Power(base, position):
            name, step = _name_without_indices(base), shifted(ungrouped(position))
            raised = isinstance(node, tree.Power) and isinstance(position, tree.Group)
            if name and name != "e" and step and (step[0] in LAYER_LETTERS or (raised and step[0] == "k")):
                return _Layered(name, *step)
    return None


def _name_without_indices(symbol: tree.Node) -> str | None:
    """h for both `h_t` and `h_{t-1}`."""
    is_indexed = isinstance(symbol, tree.Subscript) and any(map(shifted, symbol.indices[:1])) and not symbol.indices[1:]
    return tree.name_of(symbol.base if isinstance(symbol, tree.Subscript) and is_indexed else symbol)


def _has_depth(formula: tree.Formula, layered: Set[str], letter: str) -> bool:
    """Whether the layers are counted or summed over, or the formula gives a first one or reads a later one."""
    remarks = {tree.name_of(node) for condition in formula.conditions for node in tree.walk(condition)}
    nodes = [node for each in formula.equations for node in tree.walk(each)]
    sums = {node.index for node in nodes if isinstance(node, tree.Range)}
    lefts = {tree.name_of(each.left) for each in formula.equations if each.left}
    labels = (name.rpartition("_") for node in nodes if (name := tree.name_of(node)))
    fixed = any(stem in layered and label.isdecimal() and int(label) for stem, _, label in labels)
    starts = any(f"{name}_0" in lefts for name in layered)
    return fixed or starts or tree.Symbol("K" if letter == "k" else "L") in nodes or letter in remarks | sums


def _suffixed(symbol: Any, suffix: str) -> Any:
    if isinstance(symbol, tree.Symbol):
        return replace(symbol, name=symbol.name + suffix)
    return replace(symbol, base=_suffixed(symbol.base, suffix))
