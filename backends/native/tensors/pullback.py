"""Split a graph and its vector-Jacobian product into two passes, saving between them what is dear to compute again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mxjit.backends.native.blocking import instructions
from mxjit.backends.native.schedule import in_primitives
from mxjit.backends.native.tensors.coupling import LIVE
from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N, size_of
from mxjit.passes.cleanup import prune
from mxjit.passes.gradients import pull_back
from mxjit.passes.loops import sink_from_loops
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.tables import joined, scatters_in

COTANGENT = "row.cotangent"
# In instructions: writing a value to memory that is not in cache, and reading it back.
SAVING_COST = 40


@dataclass(frozen=True)
class Passes:
    # Gives the outputs, and then the saved values.
    forward: Graph
    # Takes the forward graph's inputs, the cotangents, and the saved values by the same names. Gives the gradients.
    backward: Graph


def split_passes(graph: Graph, seeded: Sequence[str], wanted: Collection[str], *, saves: bool = True) -> Passes:
    """For cotangents of these outputs, and the gradients of these inputs. One that is zero by structure is left out."""
    cotangents = {name: ops.declare(f"{COTANGENT}.{name}", "data", graph.outputs[name].type) for name in seeded}
    both = _with_joined_scatters(Pipeline().clean(sink_from_loops(pull_back(graph, cotangents, wanted))))
    both = in_primitives(both)
    results = {name: both.outputs[name] for name in graph.outputs}
    gradients = {name: node for name, node in both.outputs.items() if name not in results}
    dear = _worth_saving(both, results, gradients) if saves else []
    saved = {f"saved.{index}": node for index, node in enumerate(dear)}
    stand_ins = {node: ops.declare(name, "data", node.type) for name, node in saved.items()}
    gradients = dict(zip(gradients, substitute(gradients.values(), stand_ins), strict=True))
    inputs = tuple(both.named_inputs()[name] for name in graph.named_inputs())
    last = (*(both.named_inputs().get(each.attrs["name"], each) for each in cotangents.values()), *stand_ins.values())
    return Passes(prune(Graph(inputs, results | saved)), prune(Graph((*inputs, *last), gradients)))


def _with_joined_scatters(graph: Graph) -> Graph:
    """A table that is looked up several times gets one gradient, and not one for each time."""
    several = {name: terms for name, node in graph.outputs.items() if len(terms := scatters_in(node)) > 1}
    return graph.returning({**graph.outputs, **{name: each[0].rebuilt(joined(each)) for name, each in several.items()}})


def _worth_saving(both: Graph, results: Mapping[str, Node], gradients: Mapping[str, Node]) -> list[Node]:
    """The results of long products and of scans that hold them, as far as the way back would reach them."""
    ahead, needed = set(walk(results.values())), set(walk(gradients.values()))
    is_whole = LIVE in both.named_inputs()
    dear: set[Node] = set()
    for node in ahead & needed:
        if node.op is ops.contract or node.op is ops.scan:
            parts = [get for get in both.users[node] if get in needed] if node.op is ops.scan else [node]
            elements = sum(size_of(each.shape, 1) for each in parts)
            if (is_whole or all(N in each.shape for each in parts)) and instructions(node) > SAVING_COST * elements:
                dear.update(parts)
    reached = [arg for node in walk(gradients.values(), stop=dear) for arg in node.args]
    return [node for node in dict.fromkeys(reached) if node in dear]
