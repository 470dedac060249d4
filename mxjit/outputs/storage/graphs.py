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
from mxjit.ir.types import N, Type, is_fixed, rough_size
from mxjit.ir.verify import verify
from mxjit.outputs.storage.fields import TEXT, Field, Invalid, Place
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.batching import batch
from mxjit.passes.solves.building import STEPS

MAX_TEXT = 1 << 25
MAX_RANK = 24
MAX_NESTING = 8
# Solves and roots within each other. The work of each is known only once it runs, and it multiplies.
MAX_SOLVES_DEEP = 2
# For one sample: the numbers held at once besides the parameters, the ops run, and the arithmetic that they do.
MAX_HELD = 1 << 28
MAX_STEPS = 1 << 24
MAX_WORK = 1 << 36
# The shifted copies that all windows together may be written as.
MAX_COPIES = 1 << 16
_GIVEN = ("param", "constant", "statistic", "local")
_OWN = {("data", "f64"), ("data", "i64"), ("param", "f64"), ("constant", "f64"), ("statistic", "f64")}

# The inputs that are not the formula's own.
IMPLIED = {
    reserved.ROW_KEY: ("data", Type("i64")),
    reserved.PRESENT: ("data", Type("f64")),
    reserved.DRAW: ("hyper", Type("i64")),
    reserved.TRAINING: ("hyper", Type("f64")),
}


def graph_field(output: str = reserved.RESULT, *, free: bool = False) -> Field:
    """A graph of one sample that gives results or a loss, and that may have free lengths or not."""

    def write(graph: Graph, place: Place) -> str:
        _check(graph, place, output, free)
        return print_graph(graph, spans=True)

    def read(text: Any, place: Place) -> Graph:
        place.require(len(TEXT.read(text, place)) <= MAX_TEXT, f"at most {MAX_TEXT:,} characters")
        try:
            graph = parse_graph(text)
            _check(graph, place, output, free)
        except (InvalidIR, OverflowError) as error:
            raise Invalid(f"{place.path} is not valid IR: {str(error).splitlines()[0]:.200}") from None
        return graph

    return Field(write, read)


GRAPH = graph_field()


def _check(graph: Graph, place: Place, output: str, free: bool) -> None:
    given = graph.named_inputs("data").values() if free else ()
    lengths = {dim for node in given for dim in node.shape if isinstance(dim, str) and dim != N}
    for node in _nodes(graph, place):
        _check_node(node, place, lengths)
    verify(graph, "loading")
    _check_inputs(graph, place)
    _check_work(graph, place)
    _check_outputs(graph, place, output)


def _nodes(graph: Graph, place: Place, depth: int = 0, solves: int = 0) -> Iterator[Node]:
    place.require(solves <= MAX_SOLVES_DEEP, f"IR with solves and roots at most {MAX_SOLVES_DEEP} deep")
    place.require(depth <= MAX_NESTING, f"IR with loops at most {MAX_NESTING} deep")
    place.require(not depth or graph.named_inputs("local") == graph.named_inputs(), "IR whose loops take local inputs")
    for node in graph.nodes:
        yield node
        if "body" in node.attrs:
            yield from _nodes(node.attrs["body"], place, depth + 1, solves + (node.op in ops.SOLVES))


def _check_node(node: Node, place: Place, lengths: set[str]) -> None:
    if node.op is ops.call:
        raise Invalid(f"{node.attrs.get('function')!s:.60} is a function of your own, which only a module can hold")
    place.require(node.op is not ops.solve_back, "IR without derivatives")
    is_core = "." not in node.op.name and (node.dtype in ("f64", "i64", "bool") or node.op is ops.scan)
    place.require(is_core, "typed IR in f64")
    for each in node.type.parts or [node.type]:
        is_sized = all((ops.is_count(dim) and dim) or dim in lengths for dim in each.shape)
        place.require(is_sized and len(each.shape) <= MAX_RANK, f"IR with shapes of at most {MAX_RANK} positive sizes")
    is_typed = node.op.accepts(node.attrs) and (node.op is ops.cast or node.attrs.get("dtype") != "i64")
    place.require(is_typed, f"IR in which {node.op.name} has attributes of the right types")
    place.require(
        node.op is ops.get or all(arg.dtype != "tuple" for arg in node.args), "IR in which only get takes a tuple"
    )
    if node.op is ops.solve:
        place.require(node.attrs["steps"] <= STEPS, f"IR whose solves take at most {STEPS:,} steps")
    if node.op is ops.scan:
        length = node.attrs["length"]
        place.require(isinstance(length, int) or length in lengths, "IR whose loops have the length of an input")


def _check_inputs(graph: Graph, place: Place) -> None:
    # Nobody checks the implied integers against a table.
    looked_up = index_limits(graph)
    for name, node in graph.named_inputs().items():
        role = node.attrs["role"]
        if name in IMPLIED:
            is_allowed = (role, node.type) == IMPLIED[name] and name not in looked_up
        else:
            is_allowed = (role, node.dtype) in _OWN and (role == "data" or is_fixed(node.shape))
        place.require(is_allowed, f"IR without an input such as {name!r:.60}")


def _check_outputs(graph: Graph, place: Place, first: str) -> None:
    results = [(name, node.dtype) for name, node in graph.results.items()]
    wanted = [first, *(reserved.result(n) for n in range(2, len(results) + 1) if first == reserved.RESULT)]
    has_results = results == [(name, "f64") for name in wanted] and next(iter(graph.outputs)) == first
    place.require(has_results, f"IR with one f64 {first} first, and then only further results and statistics")
    if graph.updates:
        batched = batch(graph)
        is_kept = all(node.type == batched.named_inputs()[name].type for name, node in batched.updates.items())
        place.require(is_kept, "IR in which a statistic keeps its shape, and takes the rows only all together")


def _check_work(graph: Graph, place: Place) -> None:
    computed = [(node, times) for node, times in runs(graph) if node.attrs.get("role") not in _GIVEN]
    slides = [_slide(node) for node, _ in computed if node.op in (ops.windows, ops.overlap)]
    held = sum(rough_size(each.shape) for node, _ in computed for each in node.type.parts or [node.type])
    held += sum(covered for covered, _ in slides)
    steps = sum(times * rough_size([node.attrs["length"]] if node.op is ops.scan else []) for node, times in computed)
    work = Work.of(computed, rows=1)
    # The expansion of `top` compares all pairs.
    pairs = sum(n * rough_size((*x.shape, x.shape[x.attrs["axis"]])) for x, n in computed if x.op is ops.top)
    place.require(held <= MAX_HELD, f"IR that holds at most {MAX_HELD:,} numbers for one sample")
    place.require(
        sum(copies for _, copies in slides) <= MAX_COPIES, f"IR whose windows have at most {MAX_COPIES:,} taps"
    )
    place.require(steps <= MAX_STEPS, f"IR that runs at most {MAX_STEPS:,} ops for one sample")
    place.require(
        work.elements + work.multiply_adds + pairs <= MAX_WORK,
        f"IR that does at most {MAX_WORK:,} operations for one sample",
    )


def _slide(node: Node) -> tuple[int, int]:
    """The entries of the padded array that some windows cover, and the shifted copies that their expansion takes."""
    attrs, axis = node.attrs, node.attrs["axis"]
    shape = (node if node.op is ops.windows else node.args[0]).shape
    count, size = (rough_size([dim]) for dim in shape[axis : axis + 2])
    reach = abs(attrs["start"]) + count * attrs["stride"] + size * attrs["dilation"]
    return reach * rough_size(shape[:axis] + shape[axis + 2 :]), min(count, size)
