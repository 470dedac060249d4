"""Decide how a batch is cut into blocks of rows, and how many shards take them.

The choice depends on the graph and the machine but never on the number of threads, so neither does any result.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from mxjit.backends.native import sliding, sweeps
from mxjit.backends.native.arithmetic import SPELLINGS
from mxjit.backends.native.collecting import with_rows_collected
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.spreading import PART_WORK
from mxjit.backends.native.target import Target, machine_cores
from mxjit.backends.native.views import round_up
from mxjit.ir import ops
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.ir.types import N, size_of

MOST_SHARDS = 8
# Vector instructions that a shard must have to do before another core is worth waking.
SHARD_WORK = 50_000
# What it costs, in instructions, to pass a vector of totals to another core and the new parameters back.
EXCHANGE_COST = 24
# Bytes of per-row values that a block may have and still be found in the second cache.
BLOCK_BYTES = 256 * 1024
# The share of a row's work that sweeps may repeat.
MOST_REPEATED = 0.5
# Threads that share each nest pass all values between their caches, so counts must favour that by this much.
GAIN_WORTH_SPREADING = 1.75
# In instructions: a fused op that has yet to be expanded, which mostly means an exponential and a division.
EXPANSION_COST = 26
_LOOP_COSTS = {
    ops.windows: 0,
    **dict.fromkeys((ops.contract, ops.sum_, ops.max_, ops.prod, ops.cast), 1),
    **dict.fromkeys((ops.overlap, ops.scatter, ops.merge, sliding.pad), 4),
    **dict.fromkeys((ops.take, ops.put, ops.inverse, ops.det), 16),
}


@dataclass(frozen=True)
class Blocking:
    rows: int
    # None where the number of rows is known only at run time.
    blocks: int | None
    shards: int
    # Otherwise vectors run along each row.
    rows_in_lanes: bool = True

    @property
    def is_whole(self) -> bool:
        """Whether one block holds the batch, so that no sweeps are needed."""
        return self.blocks == 1


@dataclass(frozen=True)
class Load:
    """Rough counts of scalar operations and of elements."""

    per_row: float
    shared: float
    row_elements: float
    total_elements: float


def choose_blocking(graph: Graph, target: Target, batch_size: int | None) -> Blocking:
    """For batches of this size, or of any size. A graph that cannot be split needs a size."""
    graph = with_rows_collected(graph, batch_size or 1)
    itemsize = Elements.of(graph).real.itemsize
    lanes, load = target.vector_bytes // itemsize, load_of(graph)
    most = longest_block(load, itemsize, lanes)
    cores = min(machine_cores(), MOST_SHARDS)
    if batch_size is None:
        return Blocking(most * lanes, None, cores)
    vectors = round_up(batch_size, lanes) // lanes
    as_one = whole(graph, vectors * lanes, lanes)
    if not sweeps.can_split(graph) or _repeated_work(graph) > MOST_REPEATED * load.per_row:
        return as_one
    worthwhile = int(load.per_row * vectors / (SHARD_WORK + EXCHANGE_COST * load.total_elements / lanes))
    shards = max(1, min(cores, vectors, worthwhile))
    per_shard = math.ceil(vectors / shards)
    size = math.ceil(per_shard / math.ceil(per_shard / most))
    blocks = math.ceil(vectors / size)
    swept = Blocking(size * lanes, blocks, min(shards, blocks))
    # A small batch of large samples has too few vectors for all the cores.
    gain = longest_path(graph, swept, lanes) / max(1, longest_path(graph, as_one, lanes)) if as_one.shards > 1 else 1
    return as_one if blocks == 1 or (shards == vectors and gain > GAIN_WORTH_SPREADING) else swept


def whole(graph: Graph, rows: int, lanes: int) -> Blocking:
    """One block, with as many shards as its largest product can keep busy."""
    costs = (node.op.cost(node) for node, _ in runs(graph) if node.op is ops.contract)
    largest = max((size_of(cost.loops, rows) for cost in costs), default=0)
    return Blocking(rows, 1, max(1, min(machine_cores(), MOST_SHARDS, largest // lanes // PART_WORK)))


def longest_path(graph: Graph, blocking: Blocking, lanes: int, threads: int = MOST_SHARDS) -> float:
    """The vector instructions of the thread that has most to do."""
    rows, threads, total = blocking.rows * (blocking.blocks or 1), min(threads, blocking.shards), 0.0
    for node, times in runs(graph):
        loops = node.op.cost(node).loops
        work = size_of(loops, rows) * instructions_each(node.op) / lanes
        is_swept = N in loops and not blocking.is_whole
        total += times * work / (threads if is_swept else max(1, min(threads, work // PART_WORK)))
    return total


def _repeated_work(graph: Graph) -> float:
    """For a row. Each sweep computes again what it needs of those before, so every BatchNorm adds four passes."""
    counts = Counter(node for phase in sweeps.phases(graph) for node in phase.per_block)
    return sum((count - 1) * instructions(node) for node, count in counts.items() if count > 1)


def longest_block(load: Load, itemsize: int, lanes: int) -> int:
    """In vectors. Short blocks stay in cache, but products need two vectors for a good tile."""
    # Each block adds to every total. Where those are out of cache themselves, that must happen seldom.
    if load.total_elements * itemsize > BLOCK_BYTES:
        return 8
    return 4 if 4 * lanes * load.row_elements * itemsize <= BLOCK_BYTES else 2


def load_of(graph: Graph) -> Load:
    per_row = shared = 0
    for node, times in runs(graph):
        loops = node.op.cost(node).loops
        work = times * size_of(loops, 1) * instructions_each(node.op)
        if N in loops:
            per_row += work
        else:
            shared += work
    totals = [node for node in graph.nodes if sweeps.is_total(node)]
    stored = [node for node in graph.nodes if N in node.shape and node.op in (ops.contract, ops.get, ops.input_)]
    # Elementwise results between products are about as many again.
    row_elements = 2 * sum(size_of(node.shape, 1) for node in stored)
    return Load(per_row, shared, row_elements, sum(size_of(node.shape) for node in totals))


def instructions(node: Node) -> int:
    """For one row, and with a scan's body at every step."""
    nodes = runs(node.attrs["body"], node.attrs["length"]) if node.op is ops.scan else [(node, 1)]
    return sum(times * size_of(each.op.cost(each).loops, 1) * instructions_each(each.op) for each, times in nodes)


def instructions_each(op: Op) -> int:
    """For one turn of the op's innermost loop."""
    if op.name in SPELLINGS:
        return SPELLINGS[op.name].cost
    return _LOOP_COSTS.get(op, EXPANSION_COST if op.expansion else 0)
