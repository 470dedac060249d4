"""Schedules over the caller's tensors, numbered in this order: the inputs, the outputs, and any tape.

Parameters are read where they lie. Rows pass through a block's own memory, and so may have any strides.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mxjit.backends.native import lookups, sweeps
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.fuse import fuse
from mxjit.backends.native.lower import Block
from mxjit.backends.native.memory import plan_memory
from mxjit.backends.native.schedule import Ports, Schedule
from mxjit.backends.native.statements import Gather, Keep, Loop, Scatter, Sweep
from mxjit.backends.native.target import Target
from mxjit.backends.native.tensors.coupling import LIVE
from mxjit.backends.native.tensors.pullback import COTANGENT
from mxjit.backends.native.views import BLOCK, Buffer, Counter, Layouts, View, round_up
from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents
from mxjit.ir.node import Node
from mxjit.ir.types import N, Shape


@dataclass
class Tape:
    """The values that a forward pass saves, each as it lies in a block. The blocks follow each other in one tensor."""

    names: frozenset[str] = frozenset()
    views: dict[str, View] = field(default_factory=dict)
    offsets: dict[Buffer, int] = field(default_factory=dict)
    # In reals, for one block.
    size: int = 0

    def add(self, name: str, view: View, line: int) -> None:
        self.views[name], self.offsets[view.buffer] = view, self.size
        # The last vector of a slice may reach past the end of its buffer.
        self.size += round_up(view.buffer.size, line) + line

    def hosts(self, column: int) -> dict[Buffer, View]:
        whole, each_block = Buffer(self.size, column=column), ((BLOCK, self.size),)
        return {buffer: View(whole, (), (), offset, each_block) for buffer, offset in self.offsets.items()}


def schedule_on_tensors(graph: Graph, target: Target, blocking: Blocking, tape: Tape) -> Schedule:
    """Outputs that the tape names are added to it, and inputs that it names are read from it."""
    return _Scheduler(graph, target, blocking, tape).schedule()


class _Scheduler:
    def __init__(self, graph: Graph, target: Target, blocking: Blocking, tape: Tape) -> None:
        self.graph, self.target, self.blocking, self.tape = graph, target, blocking, tape
        inputs = [node for name, node in graph.named_inputs().items() if name not in {*tape.names, LIVE}]
        outputs = [name for name in graph.outputs if name not in tape.names]
        self.inputs = {node: column for column, node in enumerate(inputs)}
        self.outputs = {name: column for column, name in enumerate(outputs, start=len(inputs))}
        self.elements = Elements.of(graph)
        itemsize = self.elements.real.itemsize
        self.layouts = Layouts(target.vector_bytes // itemsize, itemsize, blocking.rows, blocking.rows_in_lanes)

    def schedule(self) -> Schedule:
        layouts, block = self.layouts, Block(self.layouts, self.elements)
        block.views |= {node: layouts.dense(node.shape, at) for node, at in self.inputs.items() if N not in node.shape}
        outputs = self.graph.outputs
        if self.blocking.is_whole:
            names = [name for name, node in outputs.items() if N in node.shape or name in self.tape.names]
            self._rows(block, [node for node in self.graph.nodes if node not in block.views], names)
        else:
            for phase in _phases(self.graph):
                if phase.totals or phase.row_outputs:
                    self._sweep(block, phase)
                block.lower(phase.shared)
        for name, column in self.outputs.items():
            if N not in (node := outputs[name]).shape and block.views[node].buffer.column != column:
                block.map("copy", [block.views[node]], layouts.dense(node.shape, column))
        hosts = self.tape.hosts(len(self.inputs) + len(self.outputs))
        planned = plan_memory(fuse(block.statements), (), layouts, hosts)
        return Schedule(self.target, self.elements, layouts, self.blocking, (["spans"], ["tensors"]), Ports(), *planned)

    def _sweep(self, block: Block, phase: sweeps.Phase) -> None:
        """Each shard keeps its own totals, and those of the others are then added to the first's."""
        layouts, shard, other = self.layouts, Counter("shard"), Counter("other")
        setup, body, merge = block.inner(), block.inner(block.views.values()), block.inner()
        self._rows(body, [node for node in phase.per_block if node not in phase.scatters], phase.row_outputs)
        columns = {self.graph.outputs[name]: column for name, column in self.outputs.items()}
        sums: list[tuple[View, View, Shape]] = []
        merged: list[tuple[View, View, Shape]] = []
        for total in phase.totals:
            parts = layouts.stacked(self.blocking.shards, layouts.new(total.shape))
            own, first = parts.at(shard), parts.arranged(range(1, total.rank + 1))
            if total in phase.scatters and total in columns and self.blocking.shards == 1:
                own = first = layouts.dense(total.shape, columns[total])
            setup.filled(own, 0)
            if total in phase.scatters:
                lookups.scatter_into(body, total, own)
            else:
                sums.append(_added(body, own, body.views[total], total.shape))
            if self.blocking.shards > 1:
                merged.append(_added(merge, first, parts.at(other), total.shape))
            block.views[total] = first
        body.overwrite(sums)
        merge.overwrite(merged)
        block.statements.append(Sweep(shard, setup.statements, body.statements))
        if merged:
            block.statements.append(Loop(other, None, False, merge.statements))

    def _rows(self, body: Block, nodes: Sequence[Node], names: Sequence[str]) -> None:
        """Fetch a block of rows, compute the nodes, and write back or save these outputs."""
        layouts, outputs, tape = self.layouts, self.graph.outputs, self.tape
        saving: Mapping[Node, str] = {outputs[name]: name for name in names if name in tape.names}
        for node in nodes:
            if node.op is ops.input_ and (name := node.attrs["name"]) in tape.names:
                body.views[node] = tape.views[name]
            elif node.op is ops.input_:
                body.views[node] = layouts.dense(node.shape)
                body.statements.append(Gather(body.views[node], self.inputs.get(node), name.startswith(COTANGENT)))
            body.lower([node])
            if node in saving:
                body.pin(body.views[node])
                body.statements.append(Keep(body.views[node]))
                tape.add(saving[node], body.views[node], layouts.line)
        for name in names:
            if name in self.outputs:
                value, dense = body.views[outputs[name]], layouts.dense(outputs[name].shape)
                source = value if value.strides == dense.strides else body.map("copy", [value], dense)
                body.statements.append(Scatter(source, self.outputs[name]))


def _added(block: Block, place: View, term: View, shape: Shape) -> tuple[View, View, Shape]:
    return place, block.map("add", [place, term], block.new(shape)), shape


def _phases(graph: Graph) -> list[sweeps.Phase]:
    if sweeps.can_split(graph):
        return sweeps.phases(graph)
    # Gradients are linear in the cotangent, so each block can compute the whole of its share of them.
    local = dependents(graph.nodes, filter(sweeps.has_rows, graph.nodes))
    totals = [node for node in dict.fromkeys(graph.outputs.values()) if node in local and N not in node.shape]
    row_outputs = [name for name, node in graph.outputs.items() if N in node.shape]
    return [
        sweeps.Phase((), (), (), [node for node in graph.nodes if node not in local]),
        sweeps.Phase([node for node in graph.nodes if node in local], totals, row_outputs, ()),
    ]
