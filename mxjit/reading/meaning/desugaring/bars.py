"""Where `|…|` is the size of a whole vector or matrix, and not of each entry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import ungrouped, whole_number


def with_magnitudes(formula: tree.Formula) -> tree.Formula:
    """That is so in `|x - c|²`, in `a·b/(|a| |b|)`, and for the `|Σ|` beside `Σ⁻¹`. Of a scalar, both are the same."""
    nodes = [node for each in formula.equations for node in tree.walk(each.right)]
    whole = {ungrouped(each) for node in nodes for each in _taken_whole(node)}

    def change(node: Any, *, in_sum: bool = False) -> Any:
        in_sum = in_sum or (isinstance(node, tree.Call) and node.function in ("sum", "mean", "max", "min"))
        node = tree.map_children(node, lambda child: change(child, in_sum=in_sum))
        match node:
            case tree.Power(tree.Call(_, operands) as base, tree.Number(2)) if _is_bars(base) and not in_sum:
                return tree.Call("squared_magnitude", operands, span=node.span)
            case tree.Call(_, (inner,)) if _is_bars(node) and inner in whole and not in_sum:
                return replace(node, function="magnitude", bars=False)
        return node

    return replace(formula, equations=tuple(replace(each, right=change(each.right)) for each in formula.equations))


def _is_bars(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and node.bars


def _taken_whole(node: tree.Node) -> Sequence[tree.Node]:
    """The matrix that is inverted, or the vectors of an inner product that is divided."""
    match node:
        case tree.Power(base, exponent) if whole_number(exponent) == -1:
            return [base]
        case tree.Product((*_, "/"), (*above, _)):
            nodes = [node, *(each for factor in above for each in tree.walk(factor))]
            return [operand for each in nodes for operand in _inner_product(each)]
    return []


def _inner_product(node: tree.Node) -> Sequence[tree.Node]:
    match node:
        case tree.Product(("·" | "@", *_), (a, b, *_)) | tree.Call("dot", (a, b)):
            return [a, b]
        case tree.Product(_, (tree.Transpose(a), b)):
            return [a, b]
    return []
