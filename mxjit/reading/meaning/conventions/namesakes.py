"""One letter with two meanings: `a_i` and `a_{ij}`, `x` and `x_k`, `I(t)` and `I(0)`."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning import order
from mxjit.reading.meaning.references import Definition, Index, Reference, factors_of, plain_operands, stem
from mxjit.reading.names import FEATURES, INTERCEPTS
from mxjit.reading.rules import STRUCTURE, guess, rule


@rule(STRUCTURE, "y = a + Σ_i a_i x_i", "y = a + Σ_i `a_i`[i] x_i", leaves="y = b + Σ_i a_i x_i")
def arrays_of_one_letter(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """A letter with different numbers of indices names different arrays, such as a, a_i and a_ij."""
    counts: dict[str, set[int]] = {}
    for read in (read for each in definitions for read in each.references if read.positions):
        counts.setdefault(read.name, set()).add(len(read.positions))
    for total in (node for each in definitions for node in each.nodes if isinstance(node, tree.Sum)):
        if any(isinstance(factor, tree.Reduction) for term in total.terms for factor in factors_of(term)):
            lone = (term for term in tree.children(total) if isinstance(term, Reference) and not term.positions)
            for intercept in (term.name for term in lone if stem(term.name) in INTERCEPTS):
                counts.setdefault(intercept, set()).add(0)
    scales = _scales(definitions) - {name for name, found in counts.items() if 0 in found}
    for name in scales:
        counts[name].add(0)
    apart = {name for name, found in counts.items() if _with_indices(name, max(found)) in taken}
    kept = {*(taken - apart), *FEATURES, *(name for each in definitions for name in each.locals)}
    fewest = {name: min(found) for name, found in counts.items() if len(found) > 1 and name not in kept}

    def change(node: Reference) -> Reference:
        if len(node.positions) <= fewest[node.name]:
            return node
        name = _with_indices(node.name, len(node.positions))
        chosen = f"{name} is another array than {node.name}"
        guess(chosen, f"name {node.name} in shapes=…", node.span, warn=node.name in scales)
        return replace(node, name=name)

    return [each.with_reads(fewest, change) for each in definitions]


def _with_indices(name: str, count: int) -> str:
    return f"{name}_{'ijklmnopqrstuvwxyz'[:count]}"


def _scales(definitions: Sequence[Definition]) -> set[str]:
    """The a of `a Σ a_i x_i`. A sum of the a_i alone, as in `a / Σ a_i`, is about the whole of a."""
    nodes = [node for each in definitions for node in each.nodes]
    sums = (tree.walk(node.body) for node in nodes if isinstance(node, tree.Reduction))
    terms = ([read for read in each if isinstance(read, Reference)] for each in sums)
    mixed = (reads for reads in terms if len({read.name for read in reads}) > 1)
    weights = {read.name for reads in mixed for read in reads if len(read.positions) == 1}
    return {read.name for read in plain_operands(nodes) if read.name in weights and stem(read.name) in INTERCEPTS}


@rule(STRUCTURE, "y = ∑_k exp(-‖x - x_k‖²)", "y = ∑_k exp(-‖x - `x_k`[k]‖²)", leaves="y = ∑_k (x_k - c)²")
def centres(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """In `x - x_k`, `x_kᵀx` or `K(x, x_k)`, the x_k are points of their own and not the entries of x."""
    defined = {each.name for each in definitions}
    pairs = (pair for each in definitions for node in each.nodes for pair in _compared_pairs(node))
    names = {
        entry.name: f"{entry.name}_{entry.positions[0].name}"
        for whole, entry in pairs
        if isinstance(entry, Reference) and whole == Reference(entry.name) and entry.name not in defined
        if entry.positions and isinstance(entry.positions[0], Index)
    }

    def change(node: Reference) -> Reference:
        if not node.positions:
            return node
        chosen = f"{names[node.name]} is an array apart from {node.name}"
        guess(chosen, f"write ({node.name})_i for an entry of {node.name}", node.span)
        return replace(node, name=names[node.name])

    return [each.with_reads(names, change) for each in definitions]


def _compared_pairs(node: tree.Node) -> list[tuple[tree.Node, tree.Node]]:
    """The operands of a difference, a kernel or an inner product, in both orders."""
    match node:
        case tree.Sum(_, (a, b)) | tree.Call(_, (a, b)) | tree.Product(("·",), (a, b)):
            return [(a, b), (b, a)]
        case tree.Product(_, (*_, tree.Transpose(a), b)):
            return [(a, b), (b, a)]
    return []


@rule(STRUCTURE, "I(t) = r exp(t); r = k I(0)", "I(t) = r exp(t); r = k I_0", leaves="I(t) = exp(k t); y = I(x)/I(0)")
def value_at_zero(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """Where the function I is itself computed from `I(0)`, that is a symbol, I_0."""
    if not order.called_functions(definitions):
        return definitions
    needs = order.dependencies({each.name: each for each in definitions}, {})

    def settled(definition: Definition) -> Definition:
        def change(node: Any) -> Any:
            match node:
                case tree.Call(name, (tree.Number(0),), defined=True) if name in needs:
                    if definition.name in order.needed_by(name, needs):
                        guess(f"{name}(0) is the symbol {name}_0", "write it so", node.span)
                        return Reference(f"{name}_0", span=node.span)
            return node

        return definition.changed(change)

    return list(map(settled, definitions))


def split_own_name(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """In `G(t) = Σ_i G_i …` the array of parameters keeps the name, and the left side becomes `G()`."""
    shared = {
        each.name
        for each in definitions
        if not each.indices
        for read in each.references
        if read.name == each.name and (read.positions or each.arguments)
    } - order.called_functions(definitions)

    def renamed(each: Definition) -> Definition:
        others = shared - {each.name}
        each = each.with_reads(others, lambda read: read if read.positions else replace(read, name=f"{read.name}()"))
        return replace(each, name=f"{each.name}()", aliases=(each.name, *each.aliases)) if each.name in shared else each

    return list(map(renamed, definitions)) if shared else definitions
