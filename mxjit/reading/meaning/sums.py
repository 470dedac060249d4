"""What a sum runs over and how far it reaches, where the text leaves that unsaid."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterable, Set
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import Index, product_of
from mxjit.reading.meaning.scripts import label_names, letters, script_of, scripts_in, split
from mxjit.reading.names import COUNTERS
from mxjit.reading.rules import STRUCTURE, guess, rule


def unbound(nodes: Iterable[tree.Node], bound: Container[str], likely: Set[str] = COUNTERS) -> Counter[str]:
    """How often each likely index stands in a script here with nothing to bind it."""
    counts: Counter[str] = Counter()
    for node in nodes:
        inside = {each.index for each in tree.walk(node) if isinstance(each, tree.Range)}
        for script in scripts_in(node):
            found = [letter for part in script.parts for letter in sorted(letters(part))]
            if all(letter in likely or letter in bound for letter in found):
                counts.update(letter for letter in found if letter not in bound and letter not in inside)
    return counts


@rule(STRUCTURE, "y = ∑ w_c x_c", "y = ∑_c w_c x_c", leaves="y = ∑ w x")
def index_of_bare_sum(total: tree.Reduction, bound: Container[str], known: Set[str]) -> list[str]:
    """A bare Σ runs over the i, j, k, l, m, n or t in its scripts, or else over a letter that x shares with another."""
    on_x = {name[2:] for name in label_names(total.body) - known if re.fullmatch("[xX]_[a-z]", name)}
    shared = (letter for letter, count in unbound([total.body], bound, on_x).items() if count > 1)
    if found := list(unbound([total.body], bound) or shared):
        guess(f"the {total.operator} runs over {', '.join(found)}", "write its index under it", total.span)
    return found


@rule(STRUCTURE, "y = ∑ x_i ∑ w_i x_i", "y = (∑ x_i) (∑ w_i x_i)", leaves="y = ∑ x_i ∑ w_j x_j")
def sums_side_by_side(node: tree.Reduction, bound: Container[str]) -> tree.Product | None:
    """In `Σ x_i² Σ y_i²`, where both have the same index, the second sum stands beside the first and not within it."""
    match node:
        case tree.Reduction(_, (), tree.Product(operators, (*own, tree.Reduction(_, ()) as second))):
            if unbound([second], bound).keys() == unbound(own, bound).keys():
                guess("the second sum stands beside the first", "bracket it into the first", node.span)
                body = product_of(operators, own, node.span)
                return tree.Product(operators[-1:], (replace(node, body=body), second), span=node.span)
    return None


@rule(STRUCTURE, "y = Σ_k a_k x + b_k", "y = Σ_k (a_k x + b_k)", leaves="y = Σ_k a_k x + b")
def sum_takes_later_terms(node: tree.Sum, bound: Set[str], known: Set[str]) -> tree.Sum | None:
    """A Σ also takes in the terms after it that use its index."""
    for place, term in enumerate(node.terms[:-1]):
        total = term.factors[-1] if isinstance(term, tree.Product) and term.operators[-1] != "/" else term
        if not isinstance(total, tree.Reduction) or total.operator != "sum":
            continue
        own = {each.index for each in total.ranges} - bound
        if taken := list(takewhile(partial(_uses_any, own, known), node.terms[place + 1 :])):
            end, span = place + 1 + len(taken), total.span | taken[-1].span
            body = tree.Sum(("+", *node.signs[place + 1 : end]), (total.body, *taken), span=span)
            wider: Any = replace(total, body=body, span=span)
            wider = replace(term, factors=(*term.factors[:-1], wider)) if isinstance(term, tree.Product) else wider
            chosen = f"the sum takes in the terms after it that use {', '.join(sorted(own))}"
            guess(chosen, "bracket what is summed", span, warn=True)
            signs = (*node.signs[: place + 1], *node.signs[end:])
            return replace(node, signs=signs, terms=(*node.terms[:place], wider, *node.terms[end:]))
    return None


def _uses_any(indices: Set[str], known: Set[str], term: tree.Node) -> bool:
    nodes = list(tree.walk(term))
    rebound = {each.index for each in nodes if isinstance(each, tree.Range)}
    used = {script.label for each in nodes if tree.name_of(each) not in known and (script := script_of(each))}
    return bool(indices & used - rebound) and not any(isinstance(n, tree.Reduction) and not n.ranges for n in nodes)


@rule(STRUCTURE, "y_i = W_{ij} x_j", "y_i = Σ_j W_{ij} x_j", leaves="y_i = w_i x_i")
def repeated_index(product: tree.Product, bound: Set[str]) -> tree.Reduction | None:
    """An index that stands beside a bound one, and again in another factor, is summed over."""
    symbols = [factor for factor in product.factors if split(factor)]
    groups = (script.letters for symbol in symbols for script in scripts_in(symbol))
    beside = {letter for group in groups if group & bound for letter in group - bound} & set("ijkl")
    if not (summed := sorted(letter for letter in beside if unbound(symbols, bound)[letter] > 1)):
        return None
    guess(f"the repeated {', '.join(summed)} is summed over", "write labels as words", product.span)
    ranges = tuple(tree.Range(letter, span=product.span) for letter in summed)
    return tree.Reduction("sum", ranges, product, span=product.span)


def members_as_weights(total: tree.Reduction) -> tree.Reduction:
    """A sum over a set is a product with its matrix, so that no vector is held for every pair of nodes."""
    calls = (node.function for node in tree.walk(total.condition or total) if isinstance(node, tree.Call))
    if total.operator != "sum" or total.condition is None or "membership" not in calls:
        return total
    factors = (
        total.body.factors
        if isinstance(total.body, tree.Product) and {*total.body.operators} == {" "}
        else (total.body,)
    )
    outer = {each.name for each in tree.walk(total.condition) if isinstance(each, Index)} - {
        each.index for each in total.ranges
    }
    count = max((place for place, each in enumerate(factors, 1) if outer & letters(each)), default=0)
    weight = product_of([" "] * count, factors[:count], total.span) if count else tree.Number(1.0, span=total.span)
    masked = tree.Cases((total.condition,), (weight,), tree.Number(0.0, span=total.span), span=total.span)
    if count and not factors[count:]:
        return total
    return replace(total, body=product_of([" "] * len(factors), [masked, *factors[count:]], total.span), condition=None)
