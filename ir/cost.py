"""Count the work in a graph, from what each op says of its own cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import rough_size

# How often a solve is taken to run its body.
TYPICAL_EVALUATIONS = 100


def runs(graph: Graph, times: int = 1) -> Iterator[tuple[Node, int]]:
    """Each node, those in the bodies of scans and solves too, with how often it runs."""
    for node in graph.nodes:
        yield node, times
        if "body" in node.attrs:
            yield from runs(node.attrs["body"], times * rough_size([node.attrs.get("length", TYPICAL_EVALUATIONS)]))


@dataclass
class Work:
    # Ops run, and how many of those only repeat the first step of a scan.
    calls: int = 0
    repeats: int = 0
    # The calls that go over memory once, and so can fuse with each other, and the elements that they visit.
    passes: int = 0
    elements: int = 0
    products: int = 0
    multiply_adds: int = 0

    @staticmethod
    def of(nodes: Iterable[tuple[Node, int]], rows: int) -> Work:
        """The work of these `runs` on a batch of so many rows."""
        work = Work()
        for node, times in nodes:
            kind, loops = node.op.cost(node)
            if kind != "free":
                work.calls += times
                work.repeats += times - 1
            if kind == "pass":
                work.passes += times
                work.elements += times * rough_size(loops, rows)
            elif kind == "product":
                work.products += times
                work.multiply_adds += times * rough_size(loops, rows)
        return work
