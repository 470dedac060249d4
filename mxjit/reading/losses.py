"""A loss written as a formula."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import notation, reserved
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import Graph
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import plan_formula
from mxjit.reading.options import Options
from mxjit.reading.reading import announce, reporting
from mxjit.reading.rules import keep, recording

_ARGUMENTS = {"y_hat": "prediction", "y": "target"}
_HELP = "write the loss of one sample in y, the target, and ŷ, the prediction, as in |y - ŷ|"


def read_loss(formula: str, result_shape: Sequence[int] = ()) -> Graph:
    """A loss written in `y` and `ŷ`, as an f64 graph from (prediction, target) to `result`.

    The result is one number, or one for each entry of the prediction if the formula works entry by entry.
    """
    options = Options(headers={name: name for name in _ARGUMENTS}, spellings=tuple(_ARGUMENTS))
    with reporting(formula), recording() as guesses:
        parsed = syntax.parse(formula, names=options.spellings)
        if not any(tree.name_of(node) == "y_hat" for node in tree.walk(parsed)):
            raise FormulaError("the loss does not depend on the prediction", help=_HELP)
        lowered = lower(plan_formula(parsed, options), options, ())
        keep(*lowered.guesses)
        symbols = lowered.graph.named_inputs()
        if unknown := [name for name in symbols if name not in _ARGUMENTS]:
            message = f"the loss has the symbol {unknown[0]}, which has no value"
            raise FormulaError(message, at=symbols[unknown[0]].span, help=_HELP)
        arguments = {name: notation.symbol(argument, "data") for name, argument in _ARGUMENTS.items()}
        (result,) = lowered.graph.inline([arguments[name] for name in symbols])
        graph = Graph(tuple(arguments.values()), {reserved.RESULT: result})
        typed = infer_shapes(graph, dict.fromkeys(_ARGUMENTS.values(), result_shape), Task()).typed
    announce(guesses)
    return typed
