"""The names of a recurrence's values, for code that people read. In the IR, those values keep only their places."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from mxjit.ir import ops
from mxjit.ir.errors import Error, Span, collecting_doubts
from mxjit.ir.graph import Graph, walk
from mxjit.ir.naming import stem_of
from mxjit.ir.node import Node
from mxjit.reading import read


def with_names_in_loops(graph: Graph, formula: str, inner: Mapping[Node, str] | None = None) -> Graph:
    """The graph with `z[t]` and the like in its loops, and with each state's name on the loop's result.

    A program that has not been stored still has names for `inner` values, so its formula need not be read again.
    """
    places = _by_place(inner or _steps(formula)) if any(node.op is ops.scan for node in graph.nodes) else {}

    def named(body: Graph) -> Graph:
        inner = walk(body.outputs.values(), stop=body.inputs)
        last = {node.span: node for node in inner if node.span in places}
        # A place is used once, since a gradient's loop has the same ones.
        return replace(body, names={node: places.pop(span) for span, node in last.items()})

    graph, states = graph.map_bodies(named), {}
    for node in graph.nodes:
        if node.op is ops.get:
            body = node.args[0].attrs["body"]
            if name := body.names.get(list(body.outputs.values())[node.attrs["index"]]):
                states[node] = stem_of(name)
    return replace(graph, names={**graph.names, **states})


def _steps(formula: str) -> dict[Node, str]:
    """A stored model may no longer be readable, and then goes without."""
    with suppress(Error), collecting_doubts():
        return {node: name for node, name in read(formula).graph.names.items() if name != stem_of(name)}
    return {}


def _by_place(names: Mapping[Node, str]) -> dict[Span | None, str]:
    """All that is inside a layer stands at one place, which thus names nothing."""
    counts = Counter(node.span for node in names)
    return {node.span: name for node, name in names.items() if node.span and counts[node.span] == 1}
