"""From a graph to its loaded kernels."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.cache import load_library
from mxjit.backends.native.emit import emit
from mxjit.backends.native.schedule import in_primitives
from mxjit.backends.native.target import Target
from mxjit.backends.native.tensors.calls import TensorKernel
from mxjit.backends.native.tensors.choice import Costs
from mxjit.backends.native.tensors.pullback import split_passes
from mxjit.backends.native.tensors.schedule import Tape, schedule_on_tensors
from mxjit.backends.native.toolchain import require_compiler
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array

# In vector instructions. A shorter call is over before another thread could make use of the GIL.
WORK_WORTH_RELEASING = 100_000


@dataclass(frozen=True)
class Kernels:
    # Takes the graph's inputs, the result to fill, and any tape to fill.
    forward: TensorKernel
    # Takes the graph's inputs, the result's cotangent, the gradients to fill, and any tape.
    backward: TensorKernel | None
    # The positions of the inputs whose gradients these are.
    differentiated: Sequence[int]
    # A tape has this many reals for each block of rows.
    tape_size: int
    block_rows: int


def build(graph: Graph, wanted: Collection[str], blocking: Blocking, target: Target, host: Array) -> Kernels:
    """For a graph with one output, in which each row depends on the same row of the data alone."""
    compiler, costs = require_compiler(), Costs.of(graph, target)
    passes = split_passes(graph, wanted) if wanted else None
    graphs = [passes.forward, passes.backward] if passes and passes.backward.outputs else [in_primitives(graph)]
    tape = Tape(frozenset(list(graphs[0].outputs)[1:]))
    thresholds = costs.rows_per_shard(blocking), math.ceil(WORK_WORTH_RELEASING / costs.per_row(blocking))
    kernels = []
    # The C compiler takes the forward pass while the backward one is being planned.
    with ThreadPoolExecutor() as pool:
        planned = (schedule_on_tensors(each, target, blocking, tape) for each in graphs)
        builds = [(each, pool.submit(load_library, emit(each), target.flags, compiler)) for each in planned]
    for each, (schedule, library) in zip(graphs, builds, strict=True):
        ends = [*each.named_inputs().items(), *each.outputs.items()]
        types = [node.type for name, node in ends if name not in tape.names]
        kernels.append(TensorKernel(schedule, library.result(), host, types, tape.size, *thresholds))
    positions = {reserved.gradient(name): index for index, name in enumerate(graph.named_inputs())}
    differentiated = [positions[name] for each in graphs[1:] for name in each.outputs]
    return Kernels(kernels[0], kernels[1] if differentiated else None, differentiated, tape.size, blocking.rows)
