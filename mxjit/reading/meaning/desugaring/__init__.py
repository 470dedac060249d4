"""Rewrites of the syntax tree that leave one spelling for what has several, and one value for each name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.desugaring import (
    assignments,
    bars,
    cells,
    draws,
    ellipses,
    interleaving,
    lookups,
    one_layer,
    stars,
    superscripts,
)
from mxjit.reading.meaning.references import is_softmax, rewritten
from mxjit.reading.meaning.scripts import scripts_in
from mxjit.reading.options import Options


def desugared(formula: tree.Formula, options: Options) -> tree.Formula:
    # Most formulas need few of the rewrites, and a long one should not be walked for each.
    nodes = list(tree.walk(formula))
    kinds = set(map(type, nodes))
    calls = [node for node in nodes if isinstance(node, tree.Call)]

    formula = replace(formula, equations=tuple(map(draws.reparameterised, formula.equations)))
    if tree.Subscript in kinds:
        formula = lookups.with_lookups(interleaving.with_parts_interleaved(formula), options)
    formula = assignments.with_expressions_defined(formula)
    formula = assignments.equal_parts(formula)
    formula = assignments.with_sizes_apart(formula)
    if tree.Power in kinds:
        formula = superscripts.with_superscripts_settled(formula, options.known, options.values)
    formula = cells.capital_has_every_step(formula)
    formula = assignments.reassignment(formula, options.inputs or ())
    formula = one_layer.one_layer(formula, options.named)
    if tree.Dots in kinds:
        formula = _with_rights(formula, ellipses.without_ellipses)
    if any(map(is_softmax, calls)):
        formula = _with_rights(formula, _along_index)
    if options.headers and kinds & {tree.Reduction, tree.Dots}:
        formula = _with_rights(formula, lambda node: ellipses.over_columns(node, options.headers.keys()))
    formula = bars.with_magnitudes(formula) if any(call.bars for call in calls) else formula
    has_stars = stars.STAR.search(formula.text)
    return _with_rights(formula, lambda node: stars.with_stars(node, formula.text)) if has_stars else formula


def _with_rights(formula: tree.Formula, change: Callable[[Any], Any]) -> tree.Formula:
    equations = (replace(each, right=rewritten(each.right, change)) for each in formula.equations)
    return replace(formula, equations=tuple(equations))


def _along_index(node: Any) -> Any:
    """`softmax(e_{ij})_j` runs along j, as `softmax_j(e_{ij})` does."""
    match node:
        case tree.Subscript(tree.Call("softmax" | "log_softmax", label=None) as call, str(label), (tree.Symbol(),)):
            if any(label in script.letters for script in scripts_in(call)):
                return replace(call, label=label, span=node.span)
    return node
