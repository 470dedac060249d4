"""A loss written as a formula, alone or in the symbols of a model."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FormulaError, OptionError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, Type
from mxjit.language import tree
from mxjit.passes.shapes import Inference
from mxjit.passes.shapes.lookups import as_given, lookups_by_input
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import plan_formula
from mxjit.reading.options import Options, kept_value
from mxjit.reading.reporting import announce, reporting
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
        lowered = _lowered(parsed, options)
        for name in (name for name in lowered.named_inputs() if name not in _ARGUMENTS):
            raise _without_value(lowered, name, _HELP)
        arguments = {name: notation.symbol(argument, "data") for name, argument in _ARGUMENTS.items()}
        (result,) = lowered.inline([arguments[name] for name in lowered.named_inputs()])
        graph = Graph(tuple(arguments.values()), {reserved.RESULT: result})
        typed = infer_shapes(graph, dict.fromkeys(_ARGUMENTS.values(), result_shape), Task()).typed
    announce(guesses)
    return typed


def _lowered(parsed: tree.Formula, options: Options) -> Graph:
    lowered = lower(plan_formula(parsed, options), options, ())
    keep(*lowered.guesses)
    return lowered.graph


def _without_value(loss: Graph, name: str, help: str) -> FormulaError:
    place = loss.named_inputs()[name].span
    return FormulaError(f"the loss has the symbol {name}, which has no value", at=place, help=help)


def _is_pulled_both_ways(loss: Graph, name: str) -> bool:
    """The σ of `r²/σ² + log σ²` has a best value. One that stands only once, as a penalty's λ does, would run off."""
    return len(loss.users[loss.named_inputs()[name]]) > 1


def names_in_loss(text: str, names: Sequence[str]) -> set[str]:
    """All that a loss may be speaking of, before the formula has been read."""
    with reporting(text), recording():
        nodes = list(tree.walk(syntax.parse(text, names=(*names, *_ARGUMENTS))))
    found = {name for node in nodes if (name := tree.name_of(node))}
    return found | {name.removesuffix("_hat") for name in found}


@dataclass(frozen=True)
class Objective:
    """A loss in a model's symbols. Its graph is untyped."""

    text: str
    graph: Graph
    # What it calls the prediction, and the target if it has one.
    predictions: Set[str]
    target: str | None
    # The columns and the parameters that the model does not have.
    columns: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()

    @staticmethod
    def read(text: str, model: Graph, result: str, options: Options) -> Objective:
        """The result's own name means the target beside its name with a hat, and otherwise the prediction."""
        values = {name.removeprefix(kept_value("")) for name in model.outputs if name.startswith(kept_value(""))}
        symbols, plain = model.named_inputs(), result.removesuffix("_hat")
        own = {*values, *symbols} - {result}
        with reporting(text), recording() as guesses:
            parsed = syntax.parse(text, names={*own, *options.spellings, result, plain, *_ARGUMENTS})
            used = _symbols_in(parsed, {*own, plain, f"{plain}_hat", *_ARGUMENTS})
            hats = {"y_hat", f"{plain}_hat"} & used - own
            target = next((name for name in (plain, "y") if name in used - own and (hats or name != result)), None)
            predictions = hats | ({result} & used - {target})
            if not predictions and not used & own:
                raise FormulaError("the loss does not depend on the prediction", help=_HELP)
            weights = {name for name, node in symbols.items() if node.attrs["role"] != "data"}
            numbers = {
                name: value for name, value in options.constants.items() if name in options.wanted - weights - own
            }
            columns = _symbols_in(parsed, {*used, *options.headers} - {"e"}) - used - numbers.keys()
            given = Options(tuple(sorted(used - weights | columns)), constants=numbers, wanted=frozenset(numbers))
            graph = _lowered(parsed, given)
            for name in sorted(columns & lookups_by_input(graph).keys()):
                help = f"write y in its place, and give target={options.column_of(name)!r}"
                raise FormulaError(f"a loss can pick entries by the target, but not by the column {name}", help=help)
            new = tuple(name for name in graph.named_inputs("param") if name not in used)
            for name in (name for name in new if not _is_pulled_both_ways(graph, name)):
                help = "give it a number with constants=…, or define it in the formula"
                raise _without_value(graph, name, help)
        announce(guesses)
        return Objective(text, graph, predictions, target, tuple(sorted(columns)), new)

    @property
    def own_symbols(self) -> list[Node]:
        columns = [ops.declare(name, "data", Type("f64")) for name in self.columns]
        return [*columns, *(ops.declare(name, "param", Type("f64")) for name in self.parameters)]

    def typed(self, model: Inference, whole: Graph) -> Graph:
        """The graph of `loss`, the mean where this loss has several entries. `whole` has `own_symbols` as well."""
        typed, result = model.typed, model.typed.outputs[reserved.RESULT]
        values = {name: whole.named_inputs()[name] for name in (*self.columns, *self.parameters)}
        values |= {name: model.found.values[node].node for name, node in model.core.named_inputs().items()}
        values |= {
            name: typed.outputs[kept_value(name)]
            for name in self.graph.named_inputs()
            if kept_value(name) in typed.outputs
        }
        values |= dict.fromkeys(self.predictions, result)
        shapes: dict[str, Shape] = {name: node.shape for name, node in values.items()}
        for name in self.graph.named_inputs("constant").keys() - values.keys():
            raise OptionError(f"the constant {name} is an array that only the loss uses", help="use it in the formula")
        if self.target:
            shapes[self.target] = result.shape[:-1] if self.target in lookups_by_input(self.graph) else result.shape
        with reporting(self.text), recording() as guesses:
            loss = infer_shapes(self.graph, {name: shapes[name] for name in self.graph.named_inputs()}, Task()).typed
        announce(guesses)
        args = [
            ops.declare(reserved.TARGET, "data", node.type) if name == self.target else _as(values[name], node.type)
            for name, node in loss.named_inputs().items()
        ]
        return whole.giving({reserved.LOSS: ops.mean(_without_spans(loss).inline(args)[0])})


def _symbols_in(node: tree.Node, known: Set[str]) -> set[str]:
    """A scripted symbol whose whole name is not known is an entry, at positions that may be symbols too."""
    if (name := tree.name_of(node)) and name in known:
        return {name}
    return set().union(*(_symbols_in(child, known) for child in tree.children(node)))


def _as(value: Node, wanted: Type) -> Node:
    if wanted.dtype == "i64" and as_given(value).dtype != "i64":
        raise FormulaError("a loss can pick entries only by the target, or by an input that the formula looks up")
    return as_given(value) if wanted.dtype == "i64" else value


def _without_spans(graph: Graph) -> Graph:
    """They point into the loss, and would be shown in the formula."""
    new = {node: node for node in graph.inputs}
    for node in walk(graph.outputs.values(), stop=new):
        new[node] = replace(node, args=tuple(new[arg] for arg in node.args), span=None)
    return Graph(graph.inputs, {name: new[node] for name, node in graph.outputs.items()})
