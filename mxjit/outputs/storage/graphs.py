"""IR from a file. It goes on to the C generator and to fx, so no more is let through than the front end can produce."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mxjit.ir import ops, reserved
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.text import parse_graph, print_graph
from mxjit.ir.types import Type, size_of
from mxjit.ir.verify import verify
from mxjit.outputs.storage.fields import TEXT, Field, Invalid, Place

MAX_TEXT = 1 << 25
MAX_RANK = 24
MAX_NESTING = 8
# For one sample: the numbers held at once besides the parameters, the ops run, and the arithmetic that they do.
MAX_HELD = 1 << 28
MAX_STEPS = 1 << 24
MAX_WORK = 1 << 36
_GIVEN = ("param", "constant", "local")


# The inputs that are not the formula's own.
IMPLIED = {
    reserved.ROW_KEY: ("data", Type("i64")),
    reserved.DRAW: ("hyper", Type("i64")),
    reserved.TRAINING: ("hyper", Type("f64")),
}


def _write(graph: Graph, place: Place) -> str:
    _check(graph, place)
    return print_graph(graph, spans=True)


def _read(text: Any, place: Place) -> Graph:
    place.require(len(TEXT.read(text, place)) <= MAX_TEXT, f"at most {MAX_TEXT:,} characters")
    try:
        graph = parse_graph(text)
        _check(graph, place)
    except (InvalidIR, OverflowError) as error:
        raise Invalid(f"{place.path} is not valid IR: {str(error).splitlines()[0]:.200}") from None
    return graph


GRAPH = Field(_write, _read)


def _check(graph: Graph, place: Place) -> None:
    for node in _nodes(graph, place):
        _check_node(node, place)
    verify(graph, "loading")
    for name, node in graph.named_inputs().items():
        is_own = node.attrs["role"] in ("data", "param", "constant") and node.dtype == "f64"
        is_allowed = (node.attrs["role"], node.type) == IMPLIED[name] if name in IMPLIED else is_own
        place.require(is_allowed, f"IR without an input such as {name!r:.60}")
    has_result = [(name, node.dtype) for name, node in graph.outputs.items()] == [(reserved.RESULT, "f64")]
    place.require(has_result, "IR with one f64 result")
    computed = [(node, times) for node, times in runs(graph) if node.attrs.get("role") not in _GIVEN]
    held = sum(size_of(each.shape) for node, _ in computed for each in node.type.parts or [node.type])
    steps = sum(times * node.attrs.get("length", 1) for node, times in computed)
    work = Work.of(computed, rows=1)
    place.require(held <= MAX_HELD, f"IR that holds at most {MAX_HELD:,} numbers for one sample")
    place.require(steps <= MAX_STEPS, f"IR that runs at most {MAX_STEPS:,} ops for one sample")
    place.require(
        work.elements + work.multiply_adds <= MAX_WORK, f"IR that does at most {MAX_WORK:,} operations for one sample"
    )


def _nodes(graph: Graph, place: Place, depth: int = 0) -> Iterator[Node]:
    place.require(depth <= MAX_NESTING, f"IR with loops at most {MAX_NESTING} deep")
    place.require(not depth or graph.named_inputs("local") == graph.named_inputs(), "IR whose loops take local inputs")
    for node in graph.nodes:
        yield node
        if node.op is ops.scan:
            yield from _nodes(node.attrs["body"], place, depth + 1)


def _check_node(node: Node, place: Place) -> None:
    place.require(node.dtype in ("f64", "i64", "bool") or node.op is ops.scan, "typed IR in f64")
    for each in node.type.parts or [node.type]:
        is_sized = ops.are_counts(each.shape) and 0 not in each.shape and len(each.shape) <= MAX_RANK
        place.require(is_sized, f"IR with shapes of at most {MAX_RANK} positive sizes")
    is_typed = node.op.accepts(node.attrs) and node.attrs.get("dtype") != "i64"
    place.require(is_typed, f"IR in which {node.op.name} has attributes of the right types")
    place.require(
        node.op is ops.get or all(arg.dtype != "tuple" for arg in node.args), "IR in which only get takes a tuple"
    )
