"""A plan as an untyped graph, with the least that the graph asks of each input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node, at
from mxjit.reading.algebra import infer_ranks, is_all_scalar
from mxjit.reading.meaning import layers
from mxjit.reading.meaning.equations import Equations, Shared
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, Guess, guess, recording, rule


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    guesses: tuple[Guess, ...]
    # The fewest per-sample axes that each input can have, and the inputs whose first axis is time.
    least_ranks: Mapping[str, int]
    sequences: frozenset[str]

    def narrow(self, shapes: Mapping[str, tuple[int, ...]]) -> set[str]:
        """The sequences of plain numbers where `W x_t` wants vectors. Each number is then a step of one feature."""
        return {name for name in self.sequences if (len(shapes[name]), self.least_ranks[name]) == (1, 2)}

    def accepts(self, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        return all(len(shapes[name]) >= rank for name, rank in self.least_ranks.items())

    def graph_for(self, shapes: Mapping[str, tuple[int, ...]]) -> Graph:
        """The graph, adapted to inputs that have an axis fewer or more than it speaks of."""
        inputs = self.graph.named_inputs()
        if narrow := [inputs[name] for name in self.narrow(shapes)]:
            return _with_inputs(self.graph, {node: notation.steps(node) for node in narrow})
        return self._each_row_alone(shapes)

    @rule(STRUCTURE, "y = x/‖x‖", "y = x/√(sum(x², axis=-1, keepdim=1))", leaves="y = ‖x‖", data={"x": (2, 3)})
    def _each_row_alone(self, shapes: Mapping[str, tuple[int, ...]]) -> Graph:
        """A formula that takes a vector to a vector by a sum over its entries applies to each row of a matrix."""
        inputs = self.graph.named_inputs()
        stacks = [name for name in self.least_ranks if len(shapes[name]) > 1]
        if len(stacks) != 1 or not self._maps_vectors(name := stacks[0], shapes):
            return self.graph
        with at(inputs[name].span):
            rows = [notation.index(name="row" + "'" * k, kind="free", first=1) for k in range(len(shapes[name]) - 1)]
            graph = _with_inputs(self.graph, {inputs[name]: notation.element(inputs[name], *rows)})
            graph = graph.returning({reserved.RESULT: notation.tabulate(graph.outputs[reserved.RESULT], *rows)})
        otherwise = "write it as a capital to sum over its rows"
        guess(f"the formula applies to each row of {name}", otherwise, inputs[name].span)
        return graph

    def _maps_vectors(self, name: str, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """Whether the formula takes a vector to a vector by way of a sum over its entries, as a normalisation does."""
        source = self.graph.named_inputs()[name]
        if not name.islower() or self.least_ranks[name] != 1 or name in self.sequences:
            return False
        reached = dependents(self.graph.nodes, [source])
        sums = any(node.op is notation.reduce or node.attrs.get("function") == "norm" for node in reached)
        has_axes = any(node.op is notation.transposed or node.attrs.get("axis") not in (None, -1) for node in reached)
        # Where x only ever has an index, its rows may be what is summed, unless that sum just divides each entry.
        is_whole = any(user.op is not notation.element for user in self.graph.users[source])
        divides = any(node.op is ops.div and node.args[1] in reached for node in reached)
        pairs = any(node.op is notation.product and len(reached.intersection(node.args)) > 1 for node in reached)
        if not sums or has_axes or not (is_whole or (divides and not pairs)):
            return False
        with suppress(ShapeError), recording():
            ranked = infer_ranks(self.graph, {each: len(shape) for each, shape in shapes.items()} | {name: 1})
            return ranked.forms[ranked.graph.outputs[reserved.RESULT]].rank == 1
        return False


def _with_inputs(graph: Graph, values: Mapping[Node, Node]) -> Graph:
    changed = graph.rewrite(lambda node, _: values.get(node))
    return Graph(graph.inputs, changed.outputs, changed.names)


def lower(plan: Plan, options: Options, earlier: Sequence[Guess]) -> Lowered:
    """`earlier` are the guesses that led to the plan."""
    with recording() as guesses:
        graph = _graph(plan, options)
    steppers = [node for node in graph.nodes if node.op is notation.steps or node.attrs.get("dims") in (0, 1)]
    stepped = set(walk(node.args[0] for node in steppers))
    sequences = frozenset(
        name for name in plan.inputs if name in plan.sequences or graph.named_inputs()[name] in stepped
    )
    return Lowered(graph, (*earlier, *guesses), _least_ranks(graph, options), sequences)


def _graph(plan: Plan, options: Options) -> Graph:
    shared = Shared(options, layers.lower_layer)
    for name in plan.inputs:
        with at(next(iter(plan.uses.get(name, ())), None)):
            shared.symbol(name, "data")
    equations = Equations(plan, shared)
    result = equations.result()
    if layers.takes_head(plan.result.right):
        with at(plan.result.right.span):
            result = layers.with_head(equations, result)
    nodes = walk([result])
    used = {node.attrs["name"] for node in nodes if node.op is ops.input_}.union(plan.inputs)
    names = [name for name in dict.fromkeys([*plan.inputs, *plan.uses, *shared.symbols]) if name in used]
    return Graph(tuple(shared.symbols[name] for name in names), {reserved.RESULT: result}, shared.names)


def _least_ranks(graph: Graph, options: Options) -> dict[str, int]:
    data = graph.named_inputs("data")
    given = {name: len(shape) for name, shape in options.all_shapes.items() if name not in data}
    if not given and is_all_scalar(graph):
        return dict.fromkeys(data, 0)
    # Ranks that are still guesses may clash; a real clash comes back once the inputs have shapes.
    with suppress(ShapeError), recording():
        forms = infer_ranks(graph, given).forms
        return {name: forms[node].rank for name, node in data.items()}
    return dict.fromkeys(data, 0)
