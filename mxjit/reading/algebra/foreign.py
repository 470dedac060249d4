"""The shapes that the user's own functions give, found by trying them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mxjit.ir import notation
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, Type
from mxjit.passes.rewrite import beneath_layout
from mxjit.passes.shapes import Inference
from mxjit.passes.shapes.lookups import as_given, lookups_by_input

# From a function's name and the types of one sample's operands to the shape of its result.
Probe: TypeAlias = Callable[[str, Sequence[Type]], Shape]


def function_shapes(
    graph: Graph, infer: Callable[[Graph, dict[str, Shape]], Inference], probe: Probe
) -> dict[str, Shape]:
    """In the order of the calls. One inside a recurrence is left out, and is taken to keep its operand's shape."""
    shapes: dict[str, Shape] = {}
    for call in (node for node in graph.nodes if node.op is notation.call):
        before = walk(call.args)
        loops = {node.args[0] for node in before if notation.sources_of(node)}
        is_in_loop = any(node.op in notation.STATES and node.args[0] not in loops for node in before)
        if call.attrs["function"] not in shapes and not is_in_loop:
            operands = {f"operand.{place}": arg for place, arg in enumerate(call.args)}
            inference = infer(
                Graph(tuple(graph.named_inputs("data").values()), {}, graph.names).returning(operands), shapes
            )
            shapes[call.attrs["function"]] = probe(
                call.attrs["function"], _types(inference, list(inference.core.outputs.values()), graph)
            )
    return shapes


def check_calls(inference: Inference, probe: Probe) -> None:
    for call in (node for node in inference.core.nodes if node.op is notation.call):
        name, wanted = call.attrs["function"], inference.found.shape(call)
        if (shape := tuple(probe(name, _types(inference, call.args, inference.core)))) != wanted:
            help = "a function gives one shape in all of its calls, and within a recurrence that of its first operand"
            raise ShapeError(f"{name} gives the shape {shape} here, but {wanted} is needed", at=call.span, help=help)


def _types(inference: Inference, operands: Sequence[Node], whole: Graph) -> list[Type]:
    """An input is given as integers if the `whole` formula looks it up."""
    values, integers = [inference.found.values[each] for each in operands], lookups_by_input(whole)
    names = [beneath_layout(as_given(value.node))[0].attrs.get("name") for value in values]
    return [Type("i64" if name in integers else "f64", value.shape) for name, value in zip(names, values, strict=True)]
