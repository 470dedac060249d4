"""A table's update needs the whole batch's rows at once. The blocks collect them, and the update is shared work."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node, Op, no_rule
from mxjit.ir.types import N, Type, with_sizes

# The generator's own op: a value with a batch axis, for all blocks together. Rows past the batch's end are zeros, or
# else those that fill up a block.
collect = Op("collect", no_rule, lambda x, *, rows: Type(x.dtype, (rows, *x.shape[1:])), cost=ops.pass_over_operand)


def with_rows_collected(step: Graph, rows: int) -> Graph:
    """The step with this many rows in place of N, from the operands of each `merge` on."""
    merges = [node for node in step.nodes if node.op is ops.merge]
    if not merges:
        return step
    sources = {arg for node in merges for arg in node.args}
    shared = {node for node in step.nodes if N not in node.shape}
    ends = shared & dependents(step.nodes, merges)
    between = set(walk((arg for node in ends for arg in node.args), stop=shared | sources))
    collected: dict[Node, Node] = {}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node in sources:
            collected[node] = collect(rebuilt := node.rebuilt(args), rows=rows)
            return rebuilt
        if node not in between and node not in ends:
            return None
        operands = [collected.get(old, new) for old, new in zip(node.args, args, strict=True)]
        result = node.rebuilt(operands, **with_sizes(node.attrs, {N: rows}))
        if node in ends:
            return result
        collected[node] = result
        return None

    return step.rewrite(visit)
