"""How to cut a batch into blocks. Counts in the graph say which way is quickest.

Every way serves any number of rows, unless they depend on each other: then one block has to hold them all.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from mxjit.backends.native import blocking as blocks
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.cost import SECONDS_PER_INSTRUCTION
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.target import Target, machine_cores
from mxjit.backends.native.tensors.coupling import is_coupled
from mxjit.backends.native.views import Layouts, round_up
from mxjit.ir import ops
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N, size_of
from mxjit.passes.tables import is_only_looked_up

MOST_SHARDS = 64
# The rest are in vector instructions. What a shard must have to do before another of OpenMP's threads is worth waking:
SHARD_WORK = 40_000
# Turning a vector of the caller's rows into lanes, or back, and copying one.
TURNING_COST = 6
COPYING_COST = 2
# A statement on one row waits for the one before it.
STATEMENT_COST = 16
# A multiply-add whose weight serves no other, and a sum across the lanes.
UNSHARED_WEIGHT_COST = 4
ACROSS_COST = 6


@dataclass(frozen=True)
class Costs:
    """Of one forward pass, in vector instructions."""

    lanes: int
    # For a vector of rows that lie in the lanes, and for one row along which vectors run.
    in_lanes: float
    along_row: float
    shared: float
    # The most vectors in a block, the vectors of parameters that each block reads, and those of tables.
    longest: int
    parameters: float
    tables: float
    # The graph, if its rows depend on each other.
    coupled: Graph | None

    @staticmethod
    def of(graph: Graph, target: Target) -> Costs:
        itemsize, load = Elements.of(graph).real.itemsize, blocks.load_of(graph)
        lanes = target.vector_bytes // itemsize
        layouts = Layouts(lanes, itemsize, 1, rows_in_lanes=False)
        moved = sum(size_of(node.shape, 1) for node in (*graph.inputs, *graph.outputs.values()) if N in node.shape)
        along_row = sum(times * _along_row(node, layouts) for node, times in runs(graph))
        sizes = {node: size_of(node.shape) for node in graph.named_inputs("param").values()}
        tables = sum(size for node, size in sizes.items() if is_only_looked_up(graph, node))
        parameters = sum(sizes.values()) - tables
        return Costs(
            lanes,
            load.per_row + TURNING_COST * moved,
            along_row + COPYING_COST * moved / lanes + STATEMENT_COST,
            load.shared / lanes,
            blocks.longest_block(blocks.Load(0, 0, load.row_elements, parameters), itemsize, lanes),
            parameters / lanes,
            tables / lanes,
            graph if is_coupled(graph) else None,
        )

    def best(self, rows: int) -> Blocking:
        if self.coupled:
            ways = [blocks.whole(self.coupled, round_up(max(rows, 1), self.lanes), self.lanes)]
            if 0 < rows <= self.lanes // 2:
                ways.append(replace(blocks.whole(self.coupled, rows, self.lanes), rows_in_lanes=False))
            return min(ways, key=lambda way: self.seconds(way, rows))
        shards = min(machine_cores(), MOST_SHARDS)
        if self.tables:
            # Each shard has a whole gradient of its own, but one alone needs none beside the caller's.
            worthwhile = max(1, rows // self.rows_per_shard(Blocking(self.lanes, None, shards)))
            shards = min(shards, 1 << worthwhile.bit_length() - 1)
        lengths = [vectors * self.lanes for vectors in (8, 4, 2, 1) if vectors <= self.longest]
        ways = [*(Blocking(length, None, shards) for length in lengths), Blocking(1, None, shards, rows_in_lanes=False)]
        return min(ways, key=lambda way: self.seconds(way, rows))

    def seconds(self, blocking: Blocking, rows: int) -> float:
        count = math.ceil(rows / blocking.rows)
        if blocking.is_whole:
            instructions = self.shared + blocking.rows * self.per_row(blocking) / blocking.shards
            return instructions * SECONDS_PER_INSTRUCTION if count <= 1 else math.inf
        shards = max(1, min(blocking.shards, count, rows // self.rows_per_shard(blocking)))
        instructions = math.ceil(count / shards) * (blocking.rows * self.per_row(blocking) + self.parameters)
        return (self.shared + instructions) * SECONDS_PER_INSTRUCTION

    def per_row(self, blocking: Blocking) -> float:
        return self.in_lanes / self.lanes if blocking.rows_in_lanes else self.along_row

    def rows_per_shard(self, blocking: Blocking) -> int:
        return math.ceil((SHARD_WORK + blocks.EXCHANGE_COST * (self.parameters + self.tables)) / self.per_row(blocking))


def _along_row(node: Node, layouts: Layouts) -> float:
    kind, loops = node.op.cost(node)
    if N not in loops or node.op is ops.windows:
        return 0
    shape = node.shape if size_of(node.shape, 1) > 1 else loops
    lane = layouts.lane_axis(shape)
    length = 1 if lane is None else layouts.sizes(shape)[lane]
    vectors = size_of(loops, 1) * round_up(length, layouts.lanes) / length / layouts.lanes
    instructions = vectors * blocks.instructions_each(node.op)
    if kind == "product" and max(size_of(arg.shape, 1) for arg in node.args) == size_of(loops, 1):
        instructions *= UNSHARED_WEIGHT_COST
    elif node.op in (ops.sum_, ops.max_, ops.prod):
        instructions += ACROSS_COST * size_of(node.shape, 1)
    return instructions + STATEMENT_COST
