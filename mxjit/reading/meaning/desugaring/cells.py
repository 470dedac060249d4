"""A recurrent layer that is written as its cell, `h_t = LSTM(x_t, h_{t-1})`, or as all its steps, `H = LSTM(X)`."""

from __future__ import annotations

from dataclasses import replace

from mxjit.language import tree
from mxjit.reading.meaning.references import shifted
from mxjit.reading.meaning.scripts import label_names
from mxjit.reading.rules import STRUCTURE, guess, rule

_CELLS = ("RNN", "GRU", "LSTM")
# These sum up a sequence, unless something reads every step of it.
SUMMARIES = (*_CELLS, "Transformer")


@rule(STRUCTURE, "H = GRU(x); y = H w", "H = GRU(x, sequence=True); y = H w", leaves="h = GRU(x); y = wᵀh")
def capital_has_every_step(formula: tree.Formula) -> tree.Formula:
    """A recurrent layer or Transformer gives every step if its value is a capital, or it is written as its cell."""
    equations = []
    for each in formula.equations:
        call = each.right
        if not isinstance(call, tree.Call) or call.defined or call.function not in SUMMARIES or says_which_steps(call):
            equations.append(each)
        elif isinstance(each.left, tree.Symbol) and each.left.name.isupper() and _is_read(each.left.name, formula):
            chosen = f"{each.left.name} has every step of the {call.function}"
            guess(chosen, "pass sequence=False for one vector", span=each.span)
            equations.append(replace(each, right=every_step(call)))
        else:
            equations += _from_cell(each, call) or [each]
    return replace(formula, equations=tuple(equations))


def says_which_steps(call: tree.Call) -> bool:
    return any("sequence" in keyword.name for keyword in call.keywords)


def every_step(call: tree.Call) -> tree.Call:
    return replace(call, keywords=(*call.keywords, tree.Keyword("sequence", tree.Number(1.0))))


def _is_read(name: str, formula: tree.Formula) -> bool:
    return any(name in label_names(each.right) for each in formula.equations)


def _from_cell(equation: tree.Equation, call: tree.Call) -> list[tree.Equation]:
    """One equation for the layer's input at each step, and one for its state."""
    left = equation.left
    if not isinstance(left, tree.Subscript) or not (name := tree.name_of(left.base)) or call.function not in _CELLS:
        return []
    states = [each for each in call.arguments if _is_earlier(each, (name, "c"), left.label)]
    others = [each for each in call.arguments if each not in states]
    subscripts = (node for node in tree.walk(others[0]) if isinstance(node, tree.Subscript)) if others else ()
    if left.label not in ("t", "i") or not any(node.label == left.label for node in subscripts):
        return []
    sequence = tree.Symbol(f"{name}_input", span=others[0].span)
    inputs = tree.Equation(replace(left, base=sequence), others[0], span=equation.span)
    steps = every_step(replace(call, arguments=(sequence, *others[1:])))
    return [inputs, replace(equation, right=replace(left, base=steps, span=call.span))]


def _is_earlier(node: tree.Node, names: tuple[str, ...], letter: str | None) -> bool:
    if not isinstance(node, tree.Subscript):
        return False
    return tree.name_of(node.base) in names and list(map(shifted, node.indices)) == [(letter, -1)]
