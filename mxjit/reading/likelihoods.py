"""Parts a typed graph whose results have distributions into the mean that is predicted, and the likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import FormulaError, Span
from mxjit.ir.graph import Graph, dependents, substitute
from mxjit.ir.node import Node, at
from mxjit.ir.types import Type, concrete, size_of
from mxjit.model.distributions import BY_OP, Distribution
from mxjit.model.likelihood import Likelihood, links_of
from mxjit.model.program import Init
from mxjit.passes.rewrite import LAYOUT

# Where a parameter starts, by the link of the domain that it must stay in.
_INSIDE = {"exp": 1.0, "sigmoid": 0.5}


def means_of(typed: Graph) -> Graph:
    """Each distribution gives way to its mean."""
    stated = _stated(typed)
    return typed.rewrite(lambda node, args: _mean(node, args) if node in stated else None) if stated else typed


def with_means(typed: Graph, *, are_targets: bool) -> Graph:
    """The same for a whole model. Results that `are_targets` become one, with an entry for each."""
    typed = means_of(typed)
    if are_targets:
        parts = (ops.reshaped(each, (size_of(concrete(each.shape, 1)),)) for each in _results(typed))
        typed = typed.giving({reserved.RESULT: ops.concat(*parts, axis=0)})
    # With no input, nothing would say how many rows there are.
    blank = () if typed.named_inputs("data") else (ops.declare(reserved.BLANK, "data", Type("f64")),)
    return Graph((*typed.inputs, *blank), typed.outputs, typed.names) if blank else typed


def likelihood_of(typed: Graph, means: Graph, *, is_censored: bool, event: str | None) -> Likelihood | None:
    """What the results' distributions say. `means` is the graph without them."""
    stated, results = _stated(typed), _results(typed)
    if not stated or len(_results(means)) > 1:
        return None
    families, arguments = [], []
    for result in results:
        source = result
        while source.op in LAYOUT:
            source = source.args[0]
        if source not in stated:
            raise FormulaError("this target has no distribution, as the others do", at=result.span, help="write ~ too")
        families.append(family := stated[source])
        if is_censored and family.tail is None:
            raise FormulaError(f"a target of {family.name} cannot be censored", at=source.span)
        with at(source.span):
            for place, argument in enumerate(source.args):
                _check_trials(family, place, argument, typed)
                arguments += substitute([result], {source: ops.broadcast_to(argument, source.shape)})
    arguments = [ops.reshaped(each, ()) for each in arguments] if results[1:] else arguments
    outputs = {reserved.result(number): each for number, each in enumerate(arguments, 1)}
    graph = Graph(means.inputs, {**outputs, **typed.updates}, typed.names)
    return Likelihood(tuple(each.name for each in families), graph, is_censored, event)


def starting_inside(inits: Mapping[str, Init], typed: Graph) -> dict[str, Init]:
    """A parameter that must stay in a domain is not drawn at random."""
    links = links_of((BY_OP[node.op], node.args) for node in typed.nodes if node.op in BY_OP)
    return {**inits, **{name: Init("fill", value=_INSIDE[link]) for name, link in links.items()}}


def computed_with(place: Span | None) -> FormulaError:
    """The formula would get the mean there, where it means a value that was observed or drawn."""
    help = "only a target may have one; there are no priors or random effects, but loss may hold a penalty"
    return FormulaError("the formula computes with a value that it gives a distribution", at=place, help=help)


def _results(graph: Graph) -> list[Node]:
    return [node for name, node in graph.outputs.items() if reserved.is_result(name)]


def _stated(typed: Graph) -> dict[Node, Distribution]:
    stated = {node: BY_OP[node.op] for node, _ in runs(typed) if node.op in BY_OP}
    for node in stated:
        users = (user for each in dependents(typed.nodes, [node]) for user in typed.users.get(each, ()))
        if node not in typed.users or any(user.op not in LAYOUT for user in users):
            raise computed_with(node.span)
    return stated


def _mean(node: Node, arguments: Sequence[Node]) -> Node:
    return ops.broadcast_to(BY_OP[node.op].mean(*arguments), node.shape)


def _check_trials(family: Distribution, place: int, argument: Node, typed: Graph) -> None:
    name, domain = list(family.arguments.items())[place]
    if domain.is_whole and argument in dependents(typed.nodes, typed.named_inputs("param").values()):
        raise FormulaError(
            f"the {name} of {family.usage} is a whole number, which cannot be fitted",
            at=argument.span,
            help="name a column for it, or write the number",
        )
