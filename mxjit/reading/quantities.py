"""A quantity written in a fitted model's parameters, such as `ln(2)/k` or `C(24)`, as a graph."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mxjit.ir import reserved
from mxjit.ir.errors import FormulaError, OptionError, Span, suggestion
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.likelihoods import means_of
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import plan_formula
from mxjit.reading.meaning.references import call_of, sum_of
from mxjit.reading.meaning.systems import is_call, is_lower_derivative, with_system
from mxjit.reading.options import Options
from mxjit.reading.reporting import announce, reporting
from mxjit.reading.rules import keep, recording

# The place of the model's equations, whose own spans point into another text.
_ELSEWHERE = Span(0, 0)


def read_quantity(
    text: str,
    formula: str,
    shapes: Mapping[str, tuple[int, ...]],
    constants: Mapping[str, Array],
    data: Iterable[str],
    looked_up: Container[str] = (),
    states: Iterable[str] = (),
    **solving: Any,
) -> Graph:
    """A typed graph from some of the parameters, which have these `shapes`, to one number.

    The text may also use the constants, and what the model's `formula` defines without reading its `data`. That
    includes its `states` at given times, for whose equations `solving` has the options.
    """
    names, model = {*shapes, *constants, *data}, list[tree.Equation]()
    predicted = [state for state in states if not is_lower_derivative(state)]
    with suppress(FormulaError), recording():  # a stored model outlives the notation that it was written in
        model = [_at(each, _ELSEWHERE) for each in syntax.parse(formula, names, predicted=predicted).equations]
    options, courses = Options((), shapes, constants, wanted=frozenset(constants), **solving), _courses(model, names)
    with reporting(text), recording() as guesses:
        parsed = syntax.parse(text, {*names, *_by_name(model)}, courses=courses)
        whole = replace(parsed, equations=(*parsed.equations, *model))
        if moving := next((name for name, _ in _uses(parsed, {*names, *courses}) if name in courses), None):
            whole = _with_states(whole, len(parsed.equations) - 1, tree.Symbol(courses[moving]), options)
        equations = [each for each in whole.equations if each.span != _ELSEWHERE]
        taken = (names - courses.keys()) | _by_name(equations).keys()
        defined = _by_name(whole.equations)
        # `r_n = …` may define the array r. The planner decides whether it does.
        arrays = {name[:-2]: name for name in defined if moving and name[-2:-1] == "_" and name[-1].isalpha()}
        known = {name: each for name, each in defined.items() if name not in taken}
        for equation in equations:  # which grows
            for used, span in _uses(equation.right, {*names, *known, *arrays}):
                name = used if used in taken or used in defined else arrays.get(used, used)
                equations += [_at(known.pop(name), span)] if name in known else []
        if label := next((name for each in equations for name, _ in _uses(each.right, looked_up)), None):
            help = f"name an entry as the summary does; or fit with by={label!r} and shared, to derive it for each"
            raise FormulaError(f"this quantity depends on the label in {label}", at=parsed.span, help=help)
        try:
            with recording() as of_meaning:
                lowered = lower(plan_formula(replace(whole, equations=tuple(equations)), options), options, ())
        except OptionError as error:  # the time would have to be an input
            if not moving:
                raise
            help = f"read it at one time, as in {moving}(1), or integrate it"
            raise FormulaError(f"this quantity changes with {courses[moving]}", at=parsed.span, help=help) from error
        keep(*(each for each in (*of_meaning, *lowered.guesses) if len(equations) == len(parsed.equations)))
        symbols = lowered.graph.named_inputs()
        for name in (name for name in symbols if name not in {*shapes, *constants}):
            what = "data, which differs from row to row" if name in names else "no parameter of this fit"
            own = f"give it a value, as in {name} = 1; q = …" if name in names else None
            raise FormulaError(
                f"{name} is {what}", at=symbols[name].span, help=own or suggestion(name, shapes, "parameters")
            )
        given = {name: shapes[name] if name in shapes else constants[name].shape for name in symbols}
        typed = means_of(infer_shapes(lowered.graph, given, Task()).typed)
        if any(size != 1 for size in typed.outputs[reserved.RESULT].shape):
            raise FormulaError("this quantity is several numbers", help="name one entry, as fit.table does")
    announce(guesses)
    return typed


def _with_states(whole: tree.Formula, last: int, time: tree.Symbol, options: Options) -> tree.Formula:
    """With the differential equations as definitions. The result is the text's `last` equation, and no state."""
    equations, starts = list(whole.equations), list[tree.Equation]()
    times = (tree.children(node)[1] for node in tree.walk(whole) if is_call(node, "at"))
    has_lag = any(each != time and time in tree.walk(each) for each in times)

    def as_state(node: Any) -> Any:
        """An integral over time follows the switches of an infusion only as one more state."""
        if not is_call(node, "integral"):
            return tree.map_children(node, as_state)
        if has_lag or node.arguments[1] != time or tree.Number(math.inf) in tree.walk(node):
            return node
        (body, variable, *limits), span = node.arguments, node.span
        area, one = tree.Symbol(f"area{len(starts)}", span=span), tree.Number(1.0, span=span)
        equations.append(tree.Equation(call_of("derivative", area, variable, one, span=span), body, span=span))
        starts.append(tree.Equation(tree.Symbol(f"{area.name}_0", span=span), replace(one, value=0.0), span=span))
        return sum_of(zip("-+", (call_of("at", area, each, span=span) for each in limits), strict=True), span)

    equations[: last + 1] = [as_state(each) for each in equations[: last + 1]]
    own = equations[last]
    name = (own.left and tree.name_of(own.left)) or "the quantity"
    equations[last] = replace(own, left=tree.Symbol(name, span=own.span))
    with recording():
        whole = with_system(replace(whole, equations=tuple(equations), results=(name,)), options)[0]
    return replace(whole, equations=(*whole.equations, *starts))  # before, they would say that time starts at 0


def _courses(equations: Sequence[tree.Equation], names: Set[str]) -> dict[str, str]:
    """The states and all that is defined by them, each with the variable of the differential equations."""
    nodes, defined = (node for each in equations for node in tree.walk(each)), _by_name(equations)
    derivatives = [tree.children(node) for node in nodes if is_call(node, "derivative")]
    found = {tree.name_of(state) or "": tree.name_of(variable) or "" for state, variable, *_ in derivatives}
    uses = {name: dict(_uses(each.right, {*names, *found, *defined})) for name, each in defined.items() if found}
    while more := {name: found[used] for name in uses.keys() - found for used in uses[name] if used in found}:
        found |= more
    return found


def _by_name(equations: Iterable[tree.Equation]) -> dict[str, tree.Equation]:
    return {name: each for each in equations if each.left and (name := tree.name_of(each.left))}


def _uses(node: tree.Node, names: Container[str]) -> Iterator[tuple[str, Span]]:
    """The W of `W_0` is no use of W, if both are names."""
    if (name := tree.name_of(node)) and name in names:
        yield name, node.span
    else:
        yield from (use for child in tree.children(node) for use in _uses(child, names))


def _at(node: tree.AnyNode, span: Span) -> tree.AnyNode:
    return replace(tree.map_children(node, lambda child: _at(child, span)), span=span)
