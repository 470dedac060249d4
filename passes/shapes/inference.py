"""The outcome of shape inference, held to what fits in memory."""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.types import rough_size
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
    """Type a graph all of whose sizes are settled."""
    core, found = sizes.graph, Emitter(sizes)
    names = {found.values[node].node: name for node, name in core.names.items() if node in found.values}
    results = {name: found.values[node].node for name, node in core.outputs.items()}
    graph = Graph(tuple(map(found.inputs.__getitem__, core.inputs)), {}, names).returning(
        results | found.training.updates
    )
    _check_memory(graph)
    return Inference(graph, core, found)


def _check_memory(graph: Graph) -> None:
    parameters = sum(rough_size(node.shape) for node in graph.named_inputs("param").values())
    for node in graph.nodes:
        for shape in (part.shape for part in node.type.parts or [node.type]):
            if rough_size(shape) > MAX_ENTRIES:
                name = node.attrs.get("name") or graph.names.get(node, "a value")
                message = f"{name} has the shape {shape}, which is too large to hold in memory"
                raise ShapeError(message, at=node.span, help=f"the limit is {MAX_ENTRIES:,} entries")
    if parameters > MAX_ENTRIES:
        raise ShapeError(f"{parameters:,} parameters are too many to hold in memory; the limit is {MAX_ENTRIES:,}")
