"""What an index runs over, where the notation only implies it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import rewritten
from mxjit.reading.meaning.scripts import scripts_in


def with_ranges(node: tree.Expr) -> Any:
    return rewritten(node, lambda each: _along_index(_bounded(each)))


def _along_index(node: Any) -> Any:
    """`softmax(e_{ij})_j` runs along j, as `softmax_j(e_{ij})` does."""
    match node:
        case tree.Subscript(tree.Call("softmax" | "log_softmax", label=None) as call, str(label), (tree.Symbol(),)):
            if any(label in script.letters for script in scripts_in(call)):
                return replace(call, label=label, span=node.span)
    return node


def _bounded(node: Any) -> Any:
    """The ends of a chain, as in `Σ_{0 ≤ m < 2}` and `Σ_{1 ≤ i < j ≤ n}`, are the bounds of its indices."""
    match node:
        case tree.Reduction(_, ranges, _, tree.Comparison(relations, (tree.Number() as first, *middle, last)) as chain):
            indices = [each.name for each in middle if isinstance(each, tree.Symbol)]
            is_open = all(each.lower is None and each.upper is None for each in ranges)
            if is_open and set(relations) <= {"<", "<="} and 0 < len(indices) == len(middle):
                lower = replace(first, value=first.value + (relations[0] == "<"))
                upper = last if relations[-1] == "<=" else _one_less(last)
                bounded = tuple(tree.Range(letter, lower, upper, span=node.span) for letter in indices)
                inner = replace(chain, relations=relations[1:-1], operands=tuple(middle)) if middle[1:] else None
                return replace(node, ranges=bounded, condition=inner, implied=False)
    return node


def _one_less(bound: tree.Expr) -> tree.Expr:
    if isinstance(bound, tree.Number):
        return replace(bound, value=bound.value - 1)
    return tree.Sum(("+", "-"), (bound, tree.Number(1.0, span=bound.span)), span=bound.span)
