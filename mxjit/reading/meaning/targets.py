"""A left side that is a function of the column to predict, such as `log y` or `1/T`."""

from __future__ import annotations

from mxjit.ir import notation, reserved
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import Graph
from mxjit.language import tree
from mxjit.model.program import Transform
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.meaning import layers
from mxjit.reading.meaning.equations import Equations, Shared
from mxjit.reading.meaning.expressions import Scope
from mxjit.reading.meaning.inverses import solved
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.meaning.references import Index, Reference, rewritten
from mxjit.reading.options import Options
from mxjit.reading.rules import recording


def left_side(plan: Plan) -> str:
    """What the formula's value is called: `y`, or `log(y)`."""
    left = _function(plan)
    if left is None:
        return plan.result.name
    spelt = rewritten(left, lambda node: tree.Symbol(node.name) if isinstance(node, Reference | Index) else node)
    text, name = syntax.to_text(spelt), plan.result.name
    return text.replace(f"`{name}`", name) if name.isidentifier() else text


def transform_of(plan: Plan, options: Options) -> Transform | None:
    left, name = _function(plan), plan.result.name
    is_column = plan.target is not None and plan.target == (options.columns.get(name) or options.headers.get(name))
    is_variance = isinstance(left, tree.Power) and left.exponent == tree.Number(2) and not is_column
    if left is None or is_variance:
        return None

    def graph_of(expression: tree.Node | None) -> Graph:
        value = notation.symbol("value", "data")
        result = Equations(plan, Shared(options, layers.lower_layer)).lower(expression, Scope({}, {name: value}))
        with recording():
            return infer_shapes(Graph((value,), {reserved.RESULT: result}), {"value": ()}, Task()).typed

    whole = rewritten(left, lambda node: Reference(name, span=node.span) if isinstance(node, Reference) else node)
    if index := next((node for node in tree.walk(whole) if isinstance(node, Index)), None):
        problem = f"the left side's function depends on the index {index.name}"
        raise FormulaError(problem, at=index.span, help=f"solve the equation for {name}")
    return Transform(left_side(plan), graph_of(whole), graph_of(solved(whole, Reference(name))))


def _function(plan: Plan) -> tree.Node | None:
    """None for a state such as `σ_t²`, which is solved for within its recurrence."""
    looping = plan.groups[-1][1:] or plan.result.name in plan.needs[plan.result.name]
    return None if looping else plan.result.function_of
