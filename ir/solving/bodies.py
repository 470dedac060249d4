"""A body is written for one problem, and run for many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import OPS, Node
from mxjit.ir.types import N, Type, with_sizes

# (graph, names of outputs, its last inputs, the size of N) -> a function from its first inputs to those outputs
Binder: TypeAlias = Callable[[Graph, tuple[str, ...], Sequence[Any], int], Callable[..., Sequence[Any]]]


@lru_cache(maxsize=64)
def over_problems(body: Graph, varies: tuple[bool, ...]) -> Graph:
    """The body with a first axis N on these inputs, and on every output."""
    new = {
        node: node.rebuilt((), type=Type(node.dtype, (N, *node.shape))) if own else node
        for node, own in zip(body.inputs, varies, strict=True)
    }
    for node in body.nodes[len(body.inputs) :]:
        args = [new[arg] for arg in node.args]
        new[node] = node if tuple(args) == node.args else node.op.batching(node, args, N)
    outputs = {
        name: OPS["broadcast"](node, shape=(N, *node.shape)) if new[node] is node else new[node]
        for name, node in body.outputs.items()
    }
    return Graph(tuple(new[node] for node in body.inputs), outputs)


def bind_numpy(graph: Graph, names: tuple[str, ...], fixed: Sequence[Any], count: int) -> Callable[..., Sequence[Any]]:
    """The `Binder` that runs each op's reference. What the first inputs do not bear on is computed once."""
    roots, moving = [graph.outputs[name] for name in names], graph.inputs[: len(graph.inputs) - len(fixed)]
    values: dict[Node, Any] = dict(zip(graph.inputs[len(moving) :], fixed, strict=True))
    nodes = walk(roots, stop=set(graph.inputs))
    changing, steps = dependents(nodes, moving), []
    for node in nodes:
        function = partial(node.op.reference, **with_sizes(node.attrs, {N: count}))
        if node in changing:
            steps.append((node, function))
        else:
            values[node] = function(*(values[arg] for arg in node.args))

    def run(*given: Any) -> list[Any]:
        values.update(zip(moving, given, strict=True))
        for node, function in steps:
            values[node] = function(*[values[arg] for arg in node.args])
        return [values[root] for root in roots]

    return run
