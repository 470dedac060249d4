"""The outcome of shape inference, held to what fits in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mxjit.ir import reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.types import concrete
from mxjit.passes.shapes.emit import Emitter
from mxjit.passes.shapes.sizes import SizeConstraints

# Of one value for one sample, and of all parameters together: 16 GiB in float64.
MAX_ENTRIES = 2**31


@dataclass(frozen=True)
class Inference:
    typed: Graph
    # The graph in the core's notation, and the shapes, ranges and positions that were found for its nodes.
    core: Graph
    found: Emitter

    @property
    def named_sizes(self) -> dict[str, int]:
        sizes = self.found.sizes
        return {name: known for name, size in sizes.named.items() if (known := sizes.solver.value(size)) is not None}


def typed(sizes: SizeConstraints) -> Inference:
    """Type a graph with the one output `result`, all of whose sizes are settled."""
    core, found = sizes.graph, Emitter(sizes)
    names = {found.values[node].node: name for node, name in core.names.items() if node in found.values}
    inputs = tuple(found.values[node].node for node in core.inputs)
    graph = Graph(inputs, {}, names).returning({reserved.RESULT: found.values[core.outputs[reserved.RESULT]].node})
    _check_memory(graph)
    return Inference(graph, core, found)


def _check_memory(graph: Graph) -> None:
    parameters = sum(math.prod(concrete(node.shape)) for node in graph.named_inputs("param").values())
    for node in graph.nodes:
        for shape in (concrete(part.shape) for part in node.type.parts or [node.type]):
            if math.prod(shape) > MAX_ENTRIES:
                name = node.attrs.get("name") or graph.names.get(node, "a value")
                message = f"{name} has the shape {shape}, which is too large to hold in memory"
                raise ShapeError(message, at=node.span, help=f"the limit is {MAX_ENTRIES:,} entries")
    if parameters > MAX_ENTRIES:
        raise ShapeError(f"{parameters:,} parameters are too many to hold in memory; the limit is {MAX_ENTRIES:,}")
