"""Which inputs are looked up in a table, and so which whole numbers they may hold."""

from __future__ import annotations

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import Dim


def index_limits(graph: Graph) -> dict[str, Dim]:
    """For each input that numbers rows, those of the shortest table that it is looked up in. It counts from 0."""
    return {node.attrs["name"]: limit for node, limit in _limits(graph).items() if node.op is ops.input_}


def used_as_numbers(graph: Graph) -> set[str]:
    """The inputs of whole numbers that are also computed with, and so cannot stand for mere labels."""
    return {node.attrs["name"] for node in _cast(graph) if node.op is ops.input_}


def _cast(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.op is ops.scan:
            inner = _cast(node.attrs["body"])
            found.update(arg for local, arg in zip(node.attrs["body"].inputs, node.args, strict=True) if local in inner)
        elif node.op is ops.cast or node in found:
            found.update(arg for arg in node.args if arg.dtype == "i64")
    return found


def _limits(graph: Graph) -> dict[Node, Dim]:
    limits: dict[Node, Dim] = {}

    def limit(node: Node, size: Dim) -> None:
        known = limits.setdefault(node, size)
        if isinstance(size, int):
            limits[node] = size if isinstance(known, str) else min(size, known)

    for node in reversed(graph.nodes):
        if node.op is ops.take:
            limit(node.args[1], node.args[0].shape[node.attrs["shared"]])
        elif node.op is ops.scan:
            inner = _limits(node.attrs["body"])
            for local, arg in zip(node.attrs["body"].inputs, node.args, strict=True):
                if local in inner:
                    limit(arg, inner[local])
        elif node in limits and node.op is not ops.cast:
            for arg in node.args:
                limit(arg, limits[node])
    return limits
