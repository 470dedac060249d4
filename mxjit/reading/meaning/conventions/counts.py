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
    call_of,
    factors_of,
    references,
    rewritten,
    ungrouped,
)
from mxjit.reading.meaning.scripts import label_names, letters
from mxjit.reading.names import WIDTHS
from mxjit.reading.rules import ROLE, guess, rule

_KEY_WIDTH = re.compile(r"[dD](_.+|k|im)?|(head|hidden|embed|key)_(dim|size)")
_COUNTS = frozenset("nNmMdDTK")


@rule(ROLE, "y = (1/n) Σ_i w_i x_i", "y = (1/n) Σ_{i=1}^n w_i x_i", leaves="y = (1/a) Σ_i w_i x_i")
def number_of_terms(node: Any, known: Set[str]) -> Any:
    """A letter such as n that divides a sum without bounds is the number of its terms."""
    if not isinstance(node, tree.Product):
        return node
    total = ungrouped(node.factors[0 if node.operators[-1] == "/" else -1])
    if not isinstance(total, tree.Reduction) or total.operator != "sum":
        return node
    divisors = _divisors(node)
    counts = [name for divisor in divisors for name in label_names(divisor) & _COUNTS - known]
    ranges = total.ranges or tuple(tree.Range(letter, span=total.span) for letter in letters(total.body) & {"i"})
    skips_own = total.implied and isinstance(total.condition, tree.Comparison) and total.condition.relations == ("!=",)
    one_index = len(ranges) == 1 or skips_own
    if len(counts) != 1 or not one_index or ranges[0].upper or counts[0] in label_names(total.body):
        return node
    if counts[0] in "TK" and ranges[0].index != counts[0].lower():
        return node  # more likely a temperature or a constant
    guess(f"{counts[0]} is the number of terms", "name it in shapes=… to learn it", divisors[0].span)
    first, last = tree.Number(1.0, span=total.span), tree.Symbol(counts[0], span=divisors[0].span)
    counted = replace(total, ranges=(replace(ranges[0], lower=ranges[0].lower or first, upper=last), *ranges[1:]))
    return replace(node, factors=tuple(counted if ungrouped(factor) is total else factor for factor in node.factors))


def _divisors(product: tree.Product) -> list[tree.Expr]:
    fractions = (each for each in (product, *map(ungrouped, product.factors)) if isinstance(each, tree.Product))
    return [each.factors[-1] for each in fractions if each.operators[-1] == "/"]


@rule(ROLE, "y = (W x)^T x/√d_k", "y = (W x)^T x/√3", leaves="y = a x/√d_k", data={"x": (3,)})
def key_width(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """The d under the root that scales a product of queries and keys is the width of the keys."""
    values = {each.name: each.right for each in definitions if not each.indices and not each.arguments}

    def settled(definition: Definition) -> Definition:
        roots = filter(None, map(_width_under_root, definition.nodes))
        widths = [width for width in roots if width.name not in taken | definition.locals]

        def change(node: Any) -> Any:
            factors = factors_of(node) if isinstance(node, tree.Product) else []
            width = next((found for found in map(_width_under_root, factors) if found in widths), None)
            if width is None:
                return node
            keys = _keys(node) or (isinstance(factors[0], Reference) and _keys(values.get(factors[0].name)))
            if not keys:
                return node
            guess(f"{width.name} is the width of the keys", "set it with constants=…", width.span)
            return rewritten(node, lambda each: replace(keys, span=width.span) if each == width else each)

        return definition.changed(change) if widths else definition

    return list(map(settled, definitions))


def _width_under_root(node: tree.Node) -> Reference | None:
    match node:
        case tree.Call("sqrt" | "rsqrt", (inner,)):
            symbol = ungrouped(inner)
        case tree.Power(symbol, exponent) if _is_half(exponent):
            pass
        case _:
            return None
    is_width = isinstance(symbol, Reference) and _KEY_WIDTH.fullmatch(symbol.name) and not symbol.positions
    return symbol if is_width else None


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
            return call_of("width", replace(found, positions=()), span=found.span)
        case tree.Product(_, factors):
            for place, factor in enumerate(factors):
                if isinstance(factor, tree.Transpose):
                    return tree.Call("width" if place else "height", (factor.operand,))
            return next(filter(None, map(_keys, factors)), None)
    return None


@rule(ROLE, "y = a ‖x‖²/d", "y = a mean(x²)", leaves="y = a ‖x‖/d", data={"x": (3,)})
def number_of_entries(definition: Definition, taken: Set[str]) -> Definition:
    """In `‖x‖²/d`, `x √d/‖x‖`, `sum(x)/n` and the `(2π)^{d/2}` of a density, the letter is the length of x."""
    if not (counts := definition.names & {*WIDTHS, "k", "p"} - taken):
        return definition
    widths: dict[str, tree.Node] = {}
    transposed = [read for node in definition.nodes if isinstance(node, tree.Transpose) for read in references(node)]
    for node in definition.nodes:
        match node:
            case tree.Power(base, exponent) if transposed and Reference("pi") in references(base):
                widths |= dict.fromkeys(counts.intersection(read.name for read in references(exponent)), transposed[0])
            case tree.Product():
                widths |= {size.name: array for size, array in _averaged(node) if size.name in counts & WIDTHS}

    def counted(read: Reference) -> tree.Node:
        guess(f"{read.name} is the number of entries", "name it in shapes=… to learn it", read.span)
        return call_of("width", widths[read.name], span=read.span)

    return definition.with_reads(widths, lambda read: read if read.positions else counted(read))


def _averaged(product: tree.Product) -> Iterator[tuple[Reference, tree.Node]]:
    """Each symbol that would turn a sum in this product into a mean, with what is summed."""
    factors = factors_of(product)
    roots = [each.arguments[0] for each in factors if isinstance(each, tree.Call) and each.function == "sqrt"]
    for factor in factors:
        match factor:
            case tree.Call("sum", (array,), ()):
                sizes = _divisors(product)
            case tree.Power(tree.Call("norm", (Reference() as array, *_)), tree.Number(2)):
                sizes = _divisors(product)
            case tree.Call("norm", (Reference() as array, *_)):
                sizes = roots
            case _:
                continue
        yield from ((each, array) for each in sizes if isinstance(each, Reference))
