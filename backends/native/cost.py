"""What a kernel will cost, from counts alone, so that one seed gives one choice of back end."""

from __future__ import annotations

from mxjit.backends.costs import Estimate
from mxjit.backends.native.blocking import choose_blocking, longest_path
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.target import Target
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph

# Measured with gcc on a 3 GHz x86 core.
SECONDS_PER_INSTRUCTION = 0.18e-9
SECONDS_PER_STEP = 0.15e-6
SECONDS_TO_START_BUILD = 0.06
BUILD_SECONDS_PER_NODE = 0.0012
BUILD_SECONDS_PER_PRODUCT = 0.012
# Past this many nodes a formula repeats itself, and the rest cost the generator time but not the C compiler.
DISTINCT_NODES = 1500
BUILD_SECONDS_PER_REPEAT = 0.0001


def estimate_cost(graph: Graph, target: Target, batch_size: int, threads: int) -> Estimate:
    lanes = target.vector_bytes // Elements.of(graph).real.itemsize
    instructions = longest_path(graph, choose_blocking(graph, target, batch_size), lanes, threads)
    return Estimate(build_seconds(graph), SECONDS_PER_STEP + instructions * SECONDS_PER_INSTRUCTION)


def build_seconds(graph: Graph) -> float:
    nodes = [node for node, _ in runs(graph)]
    products = sum(node.op.cost(node).kind == "product" for node in nodes)
    distinct = min(len(nodes), DISTINCT_NODES)
    generating = distinct * BUILD_SECONDS_PER_NODE + (len(nodes) - distinct) * BUILD_SECONDS_PER_REPEAT
    return SECONDS_TO_START_BUILD + generating + products * BUILD_SECONDS_PER_PRODUCT
