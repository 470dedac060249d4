"""Split a graph and its vector-Jacobian product into two passes, saving between them what is dear to compute again."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mxjit.backends.native.blocking import instructions_each
from mxjit.backends.native.schedule import in_primitives
from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N, size_of
from mxjit.passes.cleanup import prune
from mxjit.passes.gradients import pull_back
from mxjit.passes.loops import sink_from_loops
from mxjit.passes.pipeline import Pipeline

COTANGENT = "row.cotangent"
# In instructions: writing a value to memory that is not in cache, and reading it back.
SAVING_COST = 40


@dataclass(frozen=True)
class Passes:
    # Gives the result, and then the saved values.
    forward: Graph
    # Takes the forward graph's inputs, the cotangent, and the saved values by the same names. Gives the gradients.
    backward: Graph


def split_passes(graph: Graph, wanted: Collection[str]) -> Passes:
    """For a graph with one output, and the gradients of these inputs. One that is zero by structure is left out."""
    ((name, result),) = graph.outputs.items()
    cotangent = ops.declare(COTANGENT, "data", result.type)
    both = in_primitives(Pipeline().clean(sink_from_loops(pull_back(graph, name, cotangent, wanted))))
    gradients = {each: node for each, node in both.outputs.items() if each != name}
    saved = {f"saved.{index}": node for index, node in enumerate(_worth_saving(both, name, gradients))}
    stand_ins = {node: ops.declare(each, "data", node.type) for each, node in saved.items()}
    gradients = dict(zip(gradients, substitute(gradients.values(), stand_ins), strict=True))
    inputs = tuple(both.named_inputs()[each] for each in graph.named_inputs())
    last = (both.named_inputs().get(COTANGENT, cotangent), *stand_ins.values())
    return Passes(
        prune(Graph(inputs, {reserved.RESULT: both.outputs[name], **saved})), prune(Graph((*inputs, *last), gradients))
    )


def _worth_saving(both: Graph, result: str, gradients: Mapping[str, Node]) -> list[Node]:
    """The results of long products and of scans that hold them, as far as the way back would reach them."""
    ahead, needed = set(walk([both.outputs[result]])), set(walk(gradients.values()))
    dear: set[Node] = set()
    for node in ahead & needed:
        if node.op is ops.contract or node.op is ops.scan:
            results = [get for get in both.users[node] if get in needed] if node.op is ops.scan else [node]
            elements = sum(size_of(each.shape, 1) for each in results)
            if all(N in each.shape for each in results) and _instructions(node) > SAVING_COST * elements:
                dear.update(results)
    reached = [arg for node in walk(gradients.values(), stop=dear) for arg in node.args]
    return [node for node in dict.fromkeys(reached) if node in dear]


def _instructions(node: Node) -> int:
    nodes = runs(node.attrs["body"], node.attrs["length"]) if node.op is ops.scan else [(node, 1)]
    return sum(times * size_of(each.op.cost(each).loops, 1) * instructions_each(each.op) for each, times in nodes)
