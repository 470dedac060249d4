"""Rewrites of the syntax tree that leave one spelling for what has several, and one value for each name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from mxjit.language import tree
from mxjit.reading.meaning.desugaring import assignments, bars, cells, ellipses, one_layer, ranges, superscripts
from mxjit.reading.meaning.references import is_softmax
from mxjit.reading.options import Options


def desugared(formula: tree.Formula, options: Options) -> tree.Formula:
    # Most formulas need few of the rewrites, and a long one should not be walked for each.
    nodes = list(tree.walk(formula))
    kinds = set(map(type, nodes))
    calls = [node for node in nodes if isinstance(node, tree.Call)]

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
    if kinds & {tree.Reduction, tree.Dots} or any(map(is_softmax, calls)):
        formula = _with_rights(formula, ranges.with_ranges)
        formula = _with_rights(formula, lambda right: ellipses.over_columns(right, options.headers.keys()))
    return bars.with_magnitudes(formula) if any(call.bars for call in calls) else formula


def _with_rights(formula: tree.Formula, change: Callable[[tree.Expr], tree.Expr]) -> tree.Formula:
    return replace(formula, equations=tuple(replace(each, right=change(each.right)) for each in formula.equations))
