"""A plan as an untyped graph, with the least that the graph asks of each input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass

from mxjit.ir import notation, ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import at
from mxjit.reading.algebra import least_ranks
from mxjit.reading.meaning import layers
from mxjit.reading.meaning.equations import Equations, Shared
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.options import Options, kept_value
from mxjit.reading.rules import Guess, recording


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    guesses: tuple[Guess, ...]
    # The fewest per-sample axes that each input can have, and the inputs whose first axis is time.
    least_ranks: Mapping[str, int]
    sequences: frozenset[str]

    def accepts(self, shapes: Mapping[str, Sized]) -> bool:
        return all(len(shapes[name]) >= rank for name, rank in self.least_ranks.items())

    def graph_for(self, shapes: Mapping[str, Sized]) -> Graph:
        """The graph in which a sequence of plain numbers has steps of one feature, where `W x_t` wants vectors."""
        inputs = self.graph.named_inputs()
        narrow = [inputs[name] for name in self.sequences if (len(shapes[name]), self.least_ranks[name]) == (1, 2)]
        if not narrow:
            return self.graph
        changed = self.graph.rewrite(lambda node, _: notation.steps(node) if node in narrow else None)
        return Graph(self.graph.inputs, changed.outputs, changed.names)


def lower(plan: Plan, options: Options, earlier: Sequence[Guess]) -> Lowered:
    """`earlier` are the guesses that led to the plan."""
    with recording() as guesses:
        graph = _graph(plan, options)
    steppers = [
        node
        for node in graph.nodes
        if node.op is notation.steps or (node.op is notation.convolve and node.attrs["dims"] < 2)
    ]
    stepped = set(walk(node.args[0] for node in steppers))
    sequences = frozenset(
        name for name in plan.inputs if name in plan.sequences or graph.named_inputs()[name] in stepped
    )
    return Lowered(graph, (*earlier, *guesses), least_ranks(graph, options.all_shapes), sequences)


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
    outputs = {reserved.result(number): equations.values[name] for number, name in enumerate(plan.results, 1)}
    outputs |= {reserved.RESULT: result} | {kept_value(name): equations.values[name] for name in plan.kept}
    outputs = equations.calculus.solved(outputs)
    nodes = walk(outputs.values())
    used = {node.attrs["name"] for node in nodes if node.op is ops.input_}.union(plan.inputs)
    names = [name for name in dict.fromkeys([*plan.inputs, *plan.uses, *shared.symbols]) if name in used]
    return Graph(tuple(shared.symbols[name] for name in names), outputs, shared.names)
