"""Write out each scan: step by step, or as one step that stands for them all."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node


def unroll_loops(graph: Graph) -> Graph:
    """The same graph with no scan in it."""
    results: dict[Node, list[Node]] = {}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.scan:
            results[node] = _steps(node, args)
        return results[node.args[0]][node.attrs["index"]] if node.op is ops.get else None

    return graph.rewrite(visit)


def _steps(scan: Node, args: Sequence[Node]) -> list[Node]:
    body = unroll_loops(scan.attrs["body"])
    return ops.run_steps(scan, args, body.inline, lambda x, time: ops.element(x, 0, time), partial(ops.stack, axis=0))


def one_step(graph: Graph) -> Graph:
    """For analyses: the graph with one step in place of each scan, whose states and results are unknowns.

    A step is written as the sequence's maximum over time: like a step, that follows a change of the sequence exactly
    when the change is the same at all times.
    """
    outputs = dict(graph.outputs)
    while scan := next((node for node in reversed(walk(outputs.values())) if node.op is ops.scan), None):
        loop = ops.Loop.opened(scan)
        steps = {step: _any_step(sequence) for step, sequence in loop.steps.items()}
        results = {node: ops.local(node.type) for node in walk(outputs.values()) if scan in node.args}
        roots = [*outputs.values(), *loop.roots, *(carry.start for carry in loop.carries)]
        names = [*outputs, *(f"loop.{index}" for index in range(len(outputs), len(roots)))]
        outputs = dict(zip(names, substitute(roots, steps | results), strict=True))
    return graph.returning(outputs)


def _any_step(sequence: Node) -> Node:
    if sequence.dtype == "i64":
        return ops.cast(_any_step(ops.cast(sequence, dtype="f64")), dtype="i64")
    if sequence.dtype == "bool":
        return ops.lt(0.0, _any_step(ops.indicator(sequence, "f64")))
    return ops.max_(sequence, axes=(0,))
