"""A quantity written in a fitted model's parameters, such as `ln(2)/k`, as a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from mxjit.ir import reserved
from mxjit.ir.errors import FormulaError, suggestion
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import plan_formula
from mxjit.reading.options import Options
from mxjit.reading.reporting import announce, reporting
from mxjit.reading.rules import keep, recording


def read_quantity(
    text: str, formula: str, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, Array], data: Iterable[str]
) -> Graph:
    """A typed graph from some of the parameters, which have these `shapes`, to one number.

    The text may also use the constants, and what the model's `formula` defines without reading its `data`.
    """
    names, defined = {*shapes, *constants, *data}, {}
    with suppress(FormulaError), recording():  # a stored model outlives the notation that it was written in
        defined = _by_name(syntax.parse(formula, names).equations)
    with reporting(text), recording() as guesses:
        parsed = syntax.parse(text, {*names, *defined})
        known = {name: each for name, each in defined.items() if name not in {*names, *_by_name(parsed.equations)}}
        equations = list(parsed.equations)
        for equation in equations:  # which grows
            used = (node for node in tree.walk(equation.right) if tree.name_of(node) in known)
            equations += (_at(known.pop(tree.name_of(node) or ""), node) for node in used)
        options = Options((), shapes, constants, wanted=frozenset(constants))
        with recording() as of_meaning:
            lowered = lower(plan_formula(replace(parsed, equations=tuple(equations)), options), options, ())
        keep(*(each for each in (*of_meaning, *lowered.guesses) if len(equations) == len(parsed.equations)))
        symbols = lowered.graph.named_inputs()
        for name in (name for name in symbols if name not in {*shapes, *constants}):
            what = "data, which differs from row to row" if name in names else "no parameter of this fit"
            raise FormulaError(f"{name} is {what}", at=symbols[name].span, help=suggestion(name, shapes, "parameters"))
        given = {name: shapes[name] if name in shapes else constants[name].shape for name in symbols}
        typed = infer_shapes(lowered.graph, given, Task()).typed
        if any(size != 1 for size in typed.outputs[reserved.RESULT].shape):
            raise FormulaError("this quantity is several numbers", help="name one entry, as fit.table does")
    announce(guesses)
    return typed


def _by_name(equations: Iterable[tree.Equation]) -> dict[str, tree.Equation]:
    return {name: each for each in equations if each.left and (name := tree.name_of(each.left))}


def _at(node: tree.AnyNode, use: tree.Node) -> tree.AnyNode:
    """With the span of its use throughout, since its own point into another text."""
    return replace(tree.map_children(node, lambda child: _at(child, use)), span=use.span)
