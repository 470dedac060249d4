"""Split a graph into work that blocks of rows do on their own, and work that the whole batch shares.

A sweep takes each block through the forward and backward pass while it is in cache, and adds up the totals over N
that the shared work needs. A total that rows themselves need, such as the batch's weight, takes an earlier sweep.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mxjit.backends.native.collecting import collect
from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N


@dataclass(frozen=True)
class Phase:
    """A sweep, and the shared nodes that follow it."""

    # What each block computes, operands first. Sweeps recompute such nodes, so no value is held for all rows.
    per_block: Sequence[Node]
    totals: Sequence[Node]
    row_outputs: Sequence[str]
    shared: Sequence[Node]

    @cached_property
    def scatters(self) -> set[Node]:
        """The totals to which a block adds its rows directly, since its share of one would be a whole table."""
        used = {arg for node in self.per_block for arg in node.args}
        return {node for node in self.totals if node.op is ops.scatter and is_total(node) and node not in used}


def has_rows(node: Node) -> bool:
    return N in node.shape or any(N in part.shape for part in node.type.parts)


def is_total(node: Node) -> bool:
    """Whether the node reduces over the batch."""
    reduces = node.op in (ops.sum_, ops.max_, ops.prod, ops.contract, ops.scatter, collect)
    return reduces and N not in node.shape and any(N in arg.shape for arg in node.args)


def has_totals(graph: Graph) -> bool:
    return any(is_total(node) or (node.op is ops.scan and has_totals(node.attrs["body"])) for node in graph.nodes)


def can_split(graph: Graph) -> bool:
    """A scan that reduces over the batch must see all of it at once."""
    local = _local_nodes(graph)
    if any(node.op is ops.scan and has_totals(node.attrs["body"]) for node in graph.nodes):
        return False
    return all(N in node.shape or node not in local for node in graph.outputs.values())


def phases(graph: Graph) -> list[Phase]:
    """The graph in as few sweeps as can be, each total as late as can be. The first phase has only shared nodes."""
    local = _local_nodes(graph)
    row_outputs = [name for name, node in graph.outputs.items() if node in local]
    # How many sweeps must run after a node's value is known.
    later: dict[Node, int] = defaultdict(int, {graph.outputs[name]: 1 for name in row_outputs})
    for node in reversed(graph.nodes):
        for arg in node.args:
            later[arg] = max(later[arg], later[node] + is_total(node))
    count = max(later.values(), default=0)
    shared = [node for node in graph.nodes if node not in local]
    outside = set(shared)
    result = []
    for remaining in range(count, -1, -1):
        due = [node for node in shared if later[node] == remaining]
        totals = [node for node in due if is_total(node)]
        outputs = row_outputs if remaining == 0 else []
        roots = [*(graph.outputs[name] for name in outputs), *totals]
        per_block = walk(roots, stop=outside.difference(totals))
        result.append(Phase(per_block, totals, outputs, [node for node in due if not is_total(node)]))
    return result


def _local_nodes(graph: Graph) -> set[Node]:
    """The nodes that exist only within a block."""
    local: set[Node] = set()
    for node in graph.nodes:
        if has_rows(node) or (not is_total(node) and any(arg in local for arg in node.args)):
            local.add(node)
    return local
