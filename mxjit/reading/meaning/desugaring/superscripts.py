"""Superscripts that are no powers, though they have no brackets: `W^Q`, `W^1 x + b^1`, `h^t = tanh(U h^{t-1})`."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.desugaring.one_layer import LAYER_LETTERS
from mxjit.reading.meaning.references import has_weights, rewritten, shifted, ungrouped, whole_number, word_of
from mxjit.reading.rules import SPELLING, guess, rule

_STEP_LETTERS = ("t", "i", "k", "l", "ell")
_WEIGHTS = ("W", "U", "V", "b", "B", "w", "Theta")


@dataclass(frozen=True)
class _Raised:
    """A symbol with a superscript."""

    stem: str
    # The symbol's name without the superscript.
    name: str
    exponent: tree.Expr
    # The exponent as a word, if it is a letter or a run of letters.
    word: str | None


def with_superscripts_settled(formula: tree.Formula, known: Set[str], values: Set[str]) -> tree.Formula:
    """Steps and layer numbers get brackets, and labels become subscripts. `values` are names of data and numbers."""
    if any(each.left and _step_of_e(each.left) is not each.left for each in formula.equations):
        formula = replace(formula, equations=tuple(rewritten(each, _step_of_e) for each in formula.equations))
    nodes = [node for each in formula.equations for node in tree.walk(each)]
    for respelt in (_parted, _label_of_call):
        if any(respelt(node) is not node for node in nodes if isinstance(node, tree.Power)):
            return with_superscripts_settled(rewritten(formula, respelt), known, values)
    raised = [found for node in nodes if (found := _raised(node))]
    if not raised:
        return formula
    lefts = [found for each in formula.equations if each.left and (found := _raised(_first_term(each.left)))]
    stepped = {each.stem: step[0] for each in lefts if (step := shifted(each.exponent)) and step[0] in _STEP_LETTERS}
    steps, numbered = set(stepped.values()), _numbered_stems(raised, lefts, values) | stepped.keys()
    indices = {node.index for node in nodes if isinstance(node, tree.Range)} | steps
    known = known | {f"{each.name}_{each.word}" for each in lefts if each.word and each.word.isupper()}
    defined = {_stem(each.left) for each in formula.equations}
    labelled = _has_labels(raised, nodes, values | indices)

    def change(node: Any) -> Any:
        if not (found := _raised(node)):
            return node
        step = shifted(found.exponent)
        if (step and step[0] in steps) or (found.stem in numbered and whole_number(found.exponent) is not None):
            return _raised_step(node, found)
        if found.exponent == tree.Number(0) and found.stem in defined:
            return tree.Subscript(node.base, "0", (), span=node.span)  # the start h^0, or the standard state μ_i^0
        name = f"{found.name}_{found.word}"
        if label := _numbered_label(node.exponent, found.name, known):
            return tree.Subscript(node.base, label, (), span=node.span)
        if found.word is None or found.word in ("T", *indices):
            return node
        if name not in known and (found.name in values or not _raised_label(node, found, labelled, values)):
            return node
        return tree.Subscript(node.base, found.word, (), span=node.span)

    equations = tuple(rewritten(each, change) for each in formula.equations)
    declarations = tuple(rewritten(each, change) for each in formula.declarations)
    return replace(formula, equations=equations, declarations=declarations)


def _numbered_label(exponent: tree.Node, name: str, known: Set[str]) -> str | None:
    """The C1 of `K^{C1}`, if an option or a column names K_C1."""
    label = (tree.name_of(exponent) or "").replace("_", "") if isinstance(exponent, tree.Subscript) else ""
    return label if label and f"{name}_{label}" in known else None


def _label_of_call(node: Any) -> Any:
    """`FFN^{(l)}(x)` as `FFN_l(x)`. A function of the formula's own may have a power there, unless that is an l."""
    if isinstance(node, tree.Power) and has_weights(call := node.base) and call.arguments:
        word, is_before = word_of(ungrouped(node.exponent)), node.exponent.span.end <= call.arguments[0].span.start
        if word and is_before and (not call.defined or word in LAYER_LETTERS):
            return replace(call, label=f"{call.label},{word}" if call.label else word, span=node.span)
    return node


def _step_of_e(node: Any) -> Any:
    """`e^{(t)}` as `e_t`, which it is where a left side defines it."""
    match node:
        case tree.Power(tree.Symbol("e") as e, tree.Group(_, position)) if step := shifted(position):
            if step[0] in _STEP_LETTERS:
                return tree.Subscript(e, None if step[1] else step[0], (position,), span=node.span)
    return node


def _parted(node: Any) -> Any:
    """`W^{(1)T}` and `σ^{(i)2}` hold two superscripts."""
    match node:
        case tree.Power(base, tree.Product((" ",), (tree.Group(_, inner) as first, second))):
            transposes = second == tree.Symbol("T") and (whole_number(inner) is not None or shifted(inner))
            if tree.name_of(base) != "e" and (transposes or (second == tree.Number(2) and shifted(inner))):
                return replace(node, base=replace(node, exponent=first), exponent=second)
    return node


def _first_term(left: tree.Node) -> tree.Node:
    return left.terms[0] if isinstance(left, tree.Sum) else left


def _stem(symbol: tree.Node | None) -> str | None:
    while isinstance(symbol, tree.Subscript | tree.Power):
        symbol = symbol.base
    return symbol.name if isinstance(symbol, tree.Symbol) else None


def _raised(node: tree.Node | None) -> _Raised | None:
    if not isinstance(node, tree.Power) or isinstance(node.exponent, tree.Group):
        return None
    if not (stem := _stem(node.base)) or stem == "e" or isinstance(node.base, tree.Power):
        return None
    exponent = node.exponent
    run = exponent.factors if isinstance(exponent, tree.Product) and set(exponent.operators) == {" "} else [exponent]
    letters = [each.name for each in run if isinstance(each, tree.Symbol)]
    word = "".join(letters) if len(letters) == len(run) else None
    return _Raised(stem, tree.name_of(node.base) or stem, exponent, word)


def _numbered_stems(raised: Sequence[_Raised], lefts: Sequence[_Raised], values: Set[str]) -> set[str]:
    """Nobody raises weights, or a left side, to the power 1. Beside that, the other numbers are no powers either."""
    stems = {*_WEIGHTS, *(each.stem for each in lefts)} - values
    firsts = {each.stem for each in raised if each.exponent == tree.Number(1)}
    return stems | (firsts - values - {"x"}) if firsts & (stems - {"b", "B", "V"}) else set()


def _has_labels(raised: Sequence[_Raised], nodes: Sequence[tree.Node], others: Set[str]) -> bool:
    """Whether weights have letters for superscripts: several do, or a `W^h` multiplies something."""
    lettered = {(each.name, each.word) for each in raised if each.stem in ("W", "U") and each.word not in (None, "T")}
    factors = (factor for node in nodes if isinstance(node, tree.Product) for factor in node.factors[:-1])
    leading = {(found.name, found.word) for found in map(_raised, factors) if found and found.stem == "W"}
    lettered = {(name, word) for name, word in lettered if name not in others}
    return len(lettered) > 1 or not lettered.isdisjoint(leading)


@rule(SPELLING, "y = W^2 sin(W^1 x)", "y = W_2 sin(W_1 x)", leaves="y = W^2 x")
def _raised_step(node: tree.Power, found: _Raised) -> tree.Power:
    """A superscript numbers steps or layers if a left side has it, or if some weights are raised to 1."""
    guess(f"the superscripts of {found.stem} are numbers of steps or layers", "write pow(a, b) for a power", node.span)
    return replace(node, exponent=tree.Group("(", node.exponent, span=node.exponent.span))


@rule(SPELLING, "y = W^Q x", "y = W_Q x", leaves="y = a^Q x")
def _raised_label(node: tree.Node, found: _Raised, labelled: bool, values: Set[str]) -> bool:
    """A raised capital or word on W is part of its name, as is any raised letter where several weights have one."""
    word = found.word or ""
    is_usual = word[0].isupper() or (word not in values and (len(word) > 1 or word in "qkvo"))
    if is_label := (found.stem == "W" and is_usual) or (labelled and found.stem in _WEIGHTS):
        guess(f"{found.stem}^{word} is a name, not a power", "write pow(a, b) for a power", node.span)
    return is_label
