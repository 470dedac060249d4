"""Letters that count entries: the n of `(1/n) Σ`, the d_k of attention, the d of `‖x‖²/d`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree, vocabulary
from mxjit.reading.meaning.references import (
    Definition,
    Reference,
    factors_of,
    references,
    rewritten,
    ungrouped,
)
from mxjit.reading.meaning.scripts import label_names, letters
from mxjit.reading.rules import Guess

_KEY_WIDTH = re.compile(r"[dD](_.+|k|im)?|(head|hidden|embed|key)_(dim|size)")
_COUNTS = frozenset("nNmMdDTK")
_WIDTHS = ("n", "N", "d", "D", "d_model")


def with_counts(node: Any, known: Set[str], guesses: list[Guess]) -> Any:
    """In `(1/n) Σ_i …` and `Σ_i … / n`, the open sum runs to n. This works on symbols that are not yet resolved."""
    node = tree.map_children(node, lambda child: with_counts(child, known, guesses))
    if not isinstance(node, tree.Product):
        return node
    total = ungrouped(node.factors[0 if node.operators[-1] == "/" else -1])
    if not isinstance(total, tree.Reduction) or total.operator != "sum":
        return node
    fractions = [each for each in (node, *map(ungrouped, node.factors)) if isinstance(each, tree.Product)]
    divisors = [each.factors[-1] for each in fractions if each.operators[-1] == "/"]
    counts = [name for divisor in divisors for name in label_names(divisor) & _COUNTS - known]
    ranges = total.ranges or tuple(tree.Range(letter, span=total.span) for letter in letters(total.body) & {"i"})
    one_index = len(ranges) == 1 or (
        total.implied and isinstance(total.condition, tree.Comparison) and total.condition.relations == ("!=",)
    )
    if len(counts) != 1 or not one_index or ranges[0].upper or counts[0] in label_names(total.body):
        return node
    if counts[0] in "TK" and ranges[0].index != counts[0].lower():
        return node  # more likely a temperature or a constant
    guesses.append(Guess(f"{counts[0]} is the number of terms", "name it in shapes=… to learn it", divisors[0].span))
    first, last = tree.Number(1.0, span=total.span), tree.Symbol(counts[0], span=divisors[0].span)
    counted = replace(total, ranges=(replace(ranges[0], lower=ranges[0].lower or first, upper=last), *ranges[1:]))
    return replace(node, factors=tuple(counted if ungrouped(factor) is total else factor for factor in node.factors))


def settle_key_width(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """In `Q Kᵀ / √d_k`, d_k is the width of the keys."""
    values = {each.name: each.right for each in definitions if not each.indices and not each.arguments}

    def width_in(node: tree.Node) -> Reference | None:
        match node:
            case tree.Call("sqrt" | "rsqrt", (inner,)):
                symbol = ungrouped(inner)
            case tree.Power(symbol, exponent) if _is_half(exponent):
                pass
            case _:
                return None
        is_width = isinstance(symbol, Reference) and _KEY_WIDTH.fullmatch(symbol.name) and not symbol.positions
        return symbol if is_width and symbol.name not in taken else None

    def change(node: Any) -> Any:
        width = next(filter(None, map(width_in, factors_of(node))), None) if isinstance(node, tree.Product) else None
        first = factors_of(node)[0] if width else None
        keys = _keys(node) or (isinstance(first, Reference) and _keys(values.get(first.name))) if width else None
        if width is None or not keys:
            return node
        guesses.append(Guess(f"{width.name} is the width of the keys", "set it with constants=…", width.span))
        return rewritten(node, lambda each: replace(keys, span=width.span) if each == width else each)

    return [
        replace(each, right=rewritten(each.right, change)) if any(map(width_in, each.nodes)) else each
        for each in definitions
    ]


def _is_half(exponent: tree.Node) -> bool:
    match ungrouped(exponent):
        case tree.Sum(("-",), (inner,)):
            return _is_half(inner)
        case tree.Number(0.5) | tree.Product(("/",), (tree.Number(1), tree.Number(2))):
            return True
    return False


def _keys(node: Any) -> tree.Call | None:
    """The length of the axis that a product of queries and keys sums over."""
    match node := ungrouped(node):
        case tree.Call("dot" | "matmul", (queries, keys)) | tree.Product(("·" | "@", *_), (queries, keys, *_)):
            scaled = not any(references(queries)) or not any(references(keys))
            return _keys(queries) or _keys(keys) if scaled else tree.Call("width", (queries,))
        case tree.Call(function, (scores,)) if function in vocabulary.ACTIVATIONS:
            return _keys(scores)
        case tree.Reduction("sum", (_,), body) if (found := next(references(body), None)) and found.positions:
            return tree.Call("width", (Reference(found.name, span=found.span),))  # type: ignore[arg-type]
        case tree.Product(_, factors):
            for place, factor in enumerate(factors):
                if isinstance(factor, tree.Transpose):
                    return tree.Call("width" if place else "height", (factor.operand,))
            return next(filter(None, map(_keys, factors)), None)
    return None


def settle_widths(definition: Definition, taken: Set[str], guesses: list[Guess]) -> Definition:
    """In `‖x‖²/d`, `x √d/‖x‖`, `sum(x)/n` and the `(2π)^{d/2}` of a density, the letter is the length of x."""
    names = {read.name for read in definition.references if not read.positions}
    counts = {Reference(name) for name in (*_WIDTHS, "k", "p") if name in names and name not in taken}
    if not counts:
        return definition
    widths: dict[tree.Node, tree.Node] = {}
    transposed = [read for node in definition.nodes if isinstance(node, tree.Transpose) for read in references(node)]
    for node in definition.nodes:
        match node:
            case tree.Power(base, exponent) if transposed and Reference("pi") in references(base):
                widths |= dict.fromkeys(counts.intersection(references(exponent)), transposed[0])
            case tree.Product():
                widths |= {
                    count: array for count, array in _averaged(node) if count in counts and count.name in _WIDTHS
                }

    def change(node: Any) -> Any:
        if not isinstance(node, Reference) or node not in widths:
            return node
        guesses.append(Guess(f"{node.name} is the number of entries", "name it in shapes=… to learn it", node.span))
        return tree.Call("width", (widths[node],), span=node.span)  # type: ignore[arg-type]

    return replace(definition, right=rewritten(definition.right, change)) if widths else definition


def _averaged(product: tree.Product) -> Iterator[tuple[Reference, tree.Node]]:
    """Each symbol that would turn a sum in this product into a mean, with what is summed."""
    factors = factors_of(product)
    quotients = (each for each in (product, *map(ungrouped, product.factors)) if isinstance(each, tree.Product))
    divisors = [each.factors[-1] for each in quotients if each.operators[-1] == "/"]
    roots = [each.arguments[0] for each in factors if isinstance(each, tree.Call) and each.function == "sqrt"]
    for factor in factors:
        match factor:
            case tree.Call("sum", (array,), ()) | tree.Power(
                tree.Call("norm", (Reference() as array, *_)), tree.Number(2)
            ):
                yield from ((each, array) for each in divisors if isinstance(each, Reference))
            case tree.Call("norm", (Reference() as array, *_)):
                yield from ((each, array) for each in roots if isinstance(each, Reference))
