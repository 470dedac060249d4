"""From a graph to its loaded kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.cache import load_library
from mxjit.backends.native.emit import emit
from mxjit.backends.native.schedule import in_primitives
from mxjit.backends.native.target import Target
from mxjit.backends.native.tensors.calls import TensorKernel
from mxjit.backends.native.tensors.choice import Costs
from mxjit.backends.native.tensors.coupling import LIVE, with_live_totals
from mxjit.backends.native.tensors.pullback import split_passes
from mxjit.backends.native.tensors.schedule import Tape, schedule_on_tensors
from mxjit.backends.native.toolchain import require_compiler
from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph
from mxjit.ir.types import FLOATS, Array, N, is_fixed
from mxjit.passes.analysis.lookups import index_limits

# In vector instructions. A shorter call is over before another thread could make use of the GIL.
WORK_WORTH_RELEASING = 100_000


@dataclass(frozen=True)
class Kernels:
    # Takes the graph's inputs, its outputs to fill, and any tape to fill.
    forward: TensorKernel
    # Takes the graph's inputs, the cotangents, the gradients to fill, and any tape.
    backward: TensorKernel | None
    # The positions of the outputs whose cotangents these are, and of the inputs whose gradients.
    seeded: Sequence[int]
    differentiated: Sequence[int]
    # A tape has this many reals for each block of rows.
    tape_size: int
    block_rows: int
    # `backward` and `differentiated` where only these outputs have cotangents. Such a kernel takes no tape.
    backward_from: Callable[[tuple[int, ...]], tuple[TensorKernel | None, Sequence[int]]]


def obstacle(graph: Graph) -> str | None:
    """Why there can be no kernels for this graph, if there cannot."""
    nodes, ends = [node for node, _ in runs(graph)], [*graph.inputs, *graph.outputs.values()]
    if any(node.op is ops.call for node in nodes):
        return "a kernel cannot call the user's own function"
    if any(node.op in ops.SOLVES for node in nodes):
        return "a solve runs in a kernel of its own, and takes nearly all the time"
    if not all(is_fixed([dim for dim in node.shape if dim != N]) for node in nodes):
        return "a kernel needs a number for each length"
    if not any(N in node.shape for node in graph.inputs) or any(N in node.shape[1:] for node in ends):
        return "a kernel needs tensors that have the batch first"
    is_lent = (node.dtype in FLOATS or (node.dtype == "i64" and node.shape[:1] in ((), (N,))) for node in graph.inputs)
    if not all(is_lent) or any(node.dtype not in FLOATS for node in graph.outputs.values()):
        return "a kernel gives only floats, and takes integers only as data"
    return None


def build(graph: Graph, wanted: Collection[str], blocking: Blocking, target: Target, host: Array) -> Kernels:
    """For a graph without an `obstacle`, the gradients of these inputs, and a blocking that its `Costs` chose."""
    builder, names = _Builder(graph, blocking, target, host), list(graph.outputs)
    seeded = [index for index, name in enumerate(names) if name in graph.results]
    if blocking.is_whole:
        graph = with_live_totals(graph)
    passes = split_passes(graph, [names[index] for index in seeded], wanted) if wanted else None
    graphs = [passes.forward, passes.backward] if passes and passes.backward.outputs else [in_primitives(graph)]
    tape = Tape(frozenset(graphs[0].outputs) - set(names))
    kernels = builder.kernels(graphs, tape)

    @cache
    def backward_from(given: tuple[int, ...]) -> tuple[TensorKernel | None, Sequence[int]]:
        back = split_passes(graph, [names[index] for index in given], wanted, saves=False).backward
        return builder.kernels([back], Tape())[0] if back.outputs else None, builder.differentiated(back)

    backward, differentiated = (kernels[1], builder.differentiated(graphs[1])) if kernels[1:] else (None, [])
    return Kernels(kernels[0], backward, seeded, differentiated, tape.size, blocking.rows, backward_from)


@dataclass(frozen=True)
class _Builder:
    graph: Graph
    blocking: Blocking
    target: Target
    host: Array

    def kernels(self, graphs: Sequence[Graph], tape: Tape) -> list[TensorKernel]:
        blocking, target, compiler = self.blocking, self.target, require_compiler()
        costs, limits = Costs.of(self.graph, target), index_limits(self.graph)
        thresholds = costs.rows_per_shard(blocking), math.ceil(WORK_WORTH_RELEASING / costs.per_row(blocking))
        # The C compiler takes the forward pass while the backward one is being planned.
        with ThreadPoolExecutor() as pool:
            planned = (schedule_on_tensors(each, target, blocking, tape) for each in graphs)
            builds = [(each, pool.submit(load_library, emit(each), target.flags, compiler)) for each in planned]
        kernels = []
        for each, (schedule, library) in zip(graphs, builds, strict=True):
            ends = [*each.named_inputs().items(), *each.outputs.items()]
            tensors = [(node.type, int(limits.get(name, 0))) for name, node in ends if name not in {*tape.names, LIVE}]
            kernels.append(TensorKernel(schedule, library.result(), self.host, tensors, tape.size, *thresholds))
        return kernels

    def differentiated(self, backward: Graph) -> list[int]:
        positions = {reserved.gradient(name): index for index, name in enumerate(self.graph.named_inputs())}
        return [positions[name] for name in backward.outputs]
