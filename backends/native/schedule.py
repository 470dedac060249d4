"""From a graph to a schedule: fused statements with their memory, and how the caller's arrays reach them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mxjit.backends.native import lookups, sweeps
from mxjit.backends.native.arithmetic import KEPT_WHOLE, NEUTRAL
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.collecting import collect, with_rows_collected
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.fuse import fuse
from mxjit.backends.native.lower import COMBINERS, Block
from mxjit.backends.native.memory import Memory, plan_memory
from mxjit.backends.native.sliding import with_windows_inside
from mxjit.backends.native.statements import Gather, Scatter, Statement, Sweep
from mxjit.backends.native.target import Target
from mxjit.backends.native.views import BLOCK, Counter, Layouts, View
from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import FLOATS, N, Type
from mxjit.passes.decompose import decompose
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.tables import is_only_looked_up, written_in_place


@dataclass(frozen=True)
class Port:
    """An input or output without a batch axis. The kernel copies it to or from its memory, unless it is a table."""

    type: Type
    view: View


@dataclass
class Ports:
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    # The arrays with a batch axis stay with the caller. The kernel numbers them in this order, and then the tables.
    row_inputs: dict[str, Type] = field(default_factory=dict)
    row_outputs: dict[str, Type] = field(default_factory=dict)


@dataclass(frozen=True)
class Schedule:
    target: Target
    elements: Elements
    layouts: Layouts
    blocking: Blocking
    # The support library's files that say how the kernel reaches rows and threads, and then those that enter it.
    headers: tuple[Sequence[str], Sequence[str]]
    ports: Ports
    statements: Sequence[Statement]
    memory: Memory

    @property
    def is_step(self) -> bool:
        return "shuffle" in self.headers[1]


def prepare(graph: Graph) -> Graph:
    """The graph in the ops that the generator writes, with only the inputs that it needs."""
    graph = in_primitives(graph)
    if sweeps.has_totals(graph) and reserved.WEIGHT not in graph.named_inputs():
        raise InvalidIR(f"a graph that reduces over the batch needs {reserved.WEIGHT}")
    outputs = set(graph.outputs.values())
    needed = (
        node for node in graph.inputs if graph.users[node] or node in outputs or node.attrs["name"] in graph.outputs
    )
    return Graph(tuple(needed), graph.outputs)


def in_primitives(graph: Graph) -> Graph:
    simpler = decompose(graph, keep=KEPT_WHOLE)
    if any(node.op in (ops.windows, ops.overlap) for node, _ in runs(simpler)):
        simpler = with_windows_inside(simpler)
    if simpler is not graph:
        graph = Pipeline().clean(simpler)
    if any(node.shape.count(N) > 1 for node in graph.nodes):
        raise InvalidIR("a value has two batch axes")
    return graph


def schedule(graph: Graph, target: Target, blocking: Blocking, is_step: bool) -> Schedule:
    """Plan a prepared graph. The outputs of a step overwrite the inputs of the same name."""
    graph = with_rows_collected(graph, blocking.rows * (blocking.blocks or 1))
    elements = Elements.of(graph)
    itemsize = elements.real.itemsize
    layouts = Layouts(target.vector_bytes // itemsize, itemsize, blocking.rows)
    block = Block(layouts, elements)
    ports = _ports(graph, block, is_step)
    if blocking.is_whole:
        _lower_rows(block, graph.nodes, {name: graph.outputs[name] for name in ports.row_outputs}, ports)
    else:
        for phase in sweeps.phases(graph):
            if phase.totals or phase.row_outputs:
                _lower_sweep(block, phase, graph, blocking, ports)
            block.lower(phase.shared)
    for name, node in graph.outputs.items():
        if N not in node.shape:
            ports.outputs[name] = ports.inputs[name] if is_step else Port(node.type, layouts.new(node.shape))
    block.overwrite(
        [(port.view, block.views[graph.outputs[name]], port.type.shape) for name, port in ports.outputs.items()]
    )
    buffers = (port.view.buffer for port in [*ports.inputs.values(), *ports.outputs.values()])
    lasting = [buffer for buffer in buffers if buffer.column is None]
    headers = (["rows", "team"], ["entry", "shuffle"] if is_step else ["entry"])
    return Schedule(
        target, elements, layouts, blocking, headers, ports, *plan_memory(fuse(block.statements), lasting, layouts)
    )


def _ports(graph: Graph, block: Block, is_step: bool) -> Ports:
    """All but the outputs without a batch axis."""
    ports, inputs = Ports(), graph.named_inputs()
    ports.row_inputs = {name: node.type for name, node in inputs.items() if N in node.shape}
    ports.row_outputs = {name: node.type for name, node in graph.outputs.items() if N in node.shape}
    columns = itertools.count(len(ports.row_inputs) + len(ports.row_outputs))
    replaced = graph.outputs.keys() - written_in_place(graph) if is_step else set()
    for name, node in inputs.items():
        if N not in node.shape:
            stays = node.dtype in FLOATS and name not in replaced and is_only_looked_up(graph, node)
            view = block.layouts.dense(node.shape, next(columns)) if stays else block.layouts.new(node.shape)
            block.views[node], ports.inputs[name] = view, Port(node.type, view)
    return ports


def _lower_rows(block: Block, nodes: Sequence[Node], outputs: Mapping[str, Node], ports: Ports) -> None:
    """Fetch a block of rows, compute the nodes, and write back the rows of the outputs."""
    for node in nodes:
        if node.op is ops.input_ and N in node.shape:
            name = node.attrs["name"]
            block.views[node] = block.layouts.dense(node.shape)
            block.statements.append(
                Gather(block.views[node], list(ports.row_inputs).index(name), name == reserved.WEIGHT)
            )
    block.lower(nodes)
    for column, (name, node) in enumerate(outputs.items(), start=len(ports.row_inputs)):
        value, dense = block.views[node], block.layouts.dense(ports.row_outputs[name].shape)
        source = value if value.strides == dense.strides else block.map("copy", [value], dense)
        block.statements.append(Scatter(source, column))


def _lower_sweep(block: Block, phase: sweeps.Phase, graph: Graph, blocking: Blocking, ports: Ports) -> None:
    """Each shard keeps its own totals, and they are combined in a fixed order whichever thread ran them."""
    shard, setup, body = Counter("shard"), block.inner(), block.inner()
    nodes = [node for node in phase.per_block if node not in phase.scatters]
    _lower_rows(body, nodes, {name: graph.outputs[name] for name in phase.row_outputs}, ports)
    layouts, updates, parts = block.layouts, [], {}
    for total in phase.totals:
        if total.op is collect:
            block.views[total] = _collected(block, body, total, blocking)
            continue
        parts[total] = layouts.stacked(blocking.shards, layouts.new(total.shape))
        own = parts[total].at(shard)
        if total in phase.scatters:
            lookups.scatter_into(body, total, setup.filled(own, 0))
            continue
        op, value = COMBINERS.get(total.op, "add"), body.views[total]
        if blocking.blocks != blocking.shards:
            setup.filled(own, NEUTRAL[op])
            value = body.map(op, [own, value], body.fresh(layouts.new(total.shape)))
        updates.append((own, value, total.shape))
    body.overwrite(updates)
    block.statements.append(Sweep(shard, setup.statements, body.statements))
    for total, stacked in parts.items():
        first, *others = (
            stacked.sliced(0, i, i + 1).arranged(range(1, total.rank + 1)) for i in range(blocking.shards)
        )
        for other in others:
            first = block.map(COMBINERS.get(total.op, "add"), [first, other], block.fresh(layouts.new(total.shape)))
        block.views[total] = first


def _collected(block: Block, body: Block, total: Node, blocking: Blocking) -> View:
    """Each block writes its own rows. On a short batch, some blocks may not run."""
    whole = block.layouts.new(total.shape)
    if blocking.blocks != blocking.shards:
        block.filled(whole, 0)
    own = whole.sliced(0, 0, blocking.rows)._replace(advances=((BLOCK, blocking.rows * whole.strides[0]),))
    body.map("copy", [body.views[total]], own)
    return whole
