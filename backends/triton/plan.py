"""Whether a step can live in the registers of one multiprocessor, and how many warps it gets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from mxjit.backends.triton import tiles
from mxjit.backends.triton.body import can_write
from mxjit.backends.triton.frame import Frame
from mxjit.backends.triton.lookups import with_lookups_as_sums
from mxjit.backends.triton.products import Product
from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import BackendError, InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import FLOATS, DType, N, Type, concrete
from mxjit.passes.decompose import decompose
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.solves.building import has_solves
from mxjit.passes.tables import written_in_place

WARP = 32
WARPS = (1, 2, 4, 8)
# A thread has 255 registers, but needs most of them for addresses, masks, copies in a second layout and the operands
# of products. These two are set from ptxas's counts of registers and spills for an H100 (Triton 3.7.1, float32):
#
#   hidden  features  batch   live words  warps  registers  bytes spilt
#     none        13     32        1,246      1         87            0
#       16        13     32        3,074      4        168            0
#       64        13     32       10,322      8        175            0
#      128        13     32       19,986      8        255            0
#       64        45     32       27,187      8        255           48
#       64        13    128       30,674      8        255          696
#      256        13     32       39,314      8        255          192
#      128        45     32       52,211      8         32        5,152
WORDS_PER_THREAD = 48
MOST_WORDS = 40_000
# Tiles are unrolled, so this bounds the length of the code and the time to compile it.
MOST_OPERATIONS = 600_000


@dataclass(frozen=True)
class KernelPlan:
    # In the ops that the generator writes, with only the inputs that it needs.
    step: Graph
    batch_size: int
    frame: Frame
    dtype: DType
    warps: int


def plan_step(step: Graph, batch_size: int) -> KernelPlan:
    """Raises BackendError, with the reason, for a step that a kernel cannot hold."""
    _check_step(step, batch_size)
    if has_solves(step):
        raise BackendError("a Triton kernel cannot solve differential or implicit equations")
    if written_in_place(step):
        raise BackendError("a Triton kernel holds no table so large that only some rows of it are updated")
    step = _prepared(step)
    nodes = [node for node, _ in runs(step)]
    if unknown := next((node.op for node in nodes if not can_write(node.op)), None):
        raise BackendError(f"a Triton kernel cannot compute {unknown.name} in registers")
    frame, dtypes = Frame.of(step), {node.dtype for node in nodes if node.dtype in FLOATS}
    if len(dtypes) != 1:
        raise BackendError("a Triton kernel computes in float32 or in float64, not in both")
    if any(node.rank for node in frame.integers.values()) or any(node.dtype == "bool" for node in step.inputs):
        raise BackendError("a Triton kernel takes no truth values, and arrays of integers only as data")
    words, operations = peak_words(step, batch_size), count_operations(step, batch_size)
    if words > MOST_WORDS:
        raise BackendError(f"a step holds {words:,} words at once, and a Triton kernel has room for {MOST_WORDS:,}")
    if operations > MOST_OPERATIONS:
        raise BackendError(f"a step has {operations:,} operations, and a Triton kernel at most {MOST_OPERATIONS:,}")
    warps = next((count for count in WARPS if words <= count * WARP * WORDS_PER_THREAD), WARPS[-1])
    return KernelPlan(step, batch_size, frame, dtypes.pop(), warps)


def peak_words(graph: Graph, batch_size: int) -> int:
    """The most 32-bit words that are alive at once, padding included."""
    uses = Counter(arg for node in graph.nodes for arg in node.args)
    # An input that is not replaced is needed again in the next step.
    uses.update([*graph.outputs.values(), *(n for n in graph.inputs if n.attrs["name"] not in graph.outputs)])
    peak = alive = sum(_words(node.type, batch_size) for node in graph.inputs)
    for node in graph.nodes[len(graph.inputs) :]:
        peak = max(peak, alive + _passing_words(node, batch_size))
        uses.subtract(node.args)
        alive += _words(node.type, batch_size)
        alive -= sum(_words(arg.type, batch_size) for arg in set(node.args) if not uses[arg])
    return max(peak, alive)


def count_operations(graph: Graph, batch_size: int) -> int:
    """On single numbers, padding included. A scan's body counts once."""
    return sum(
        Product.of(node, batch_size).multiplications if node.op is ops.contract else _words(node.type, batch_size)
        for node, _ in runs(graph)
    )


def _passing_words(node: Node, batch_size: int) -> int:
    """What a node needs beside its operands while it runs."""
    result = _words(node.type, batch_size)
    if node.op is ops.scan:
        return result + peak_words(node.attrs["body"], batch_size)
    if node.op is ops.contract and not (product := Product.of(node, batch_size)).is_dot:
        return result * product.area(product.inner)
    return result


def _words(held: Type, batch_size: int) -> int:
    if held.dtype == "tuple":
        return sum(_words(part, batch_size) for part in held.parts)
    return tiles.area(concrete(held.shape, batch_size)) * (2 if held.dtype == "f64" else 1)


def _check_step(step: Graph, batch_size: int) -> None:
    inputs = step.named_inputs()
    if batch_size < 1:
        raise InvalidIR(f"a batch cannot have {batch_size} rows")
    if reserved.WEIGHT not in inputs:
        raise InvalidIR(f"a step needs {reserved.WEIGHT}")
    for name, node in step.outputs.items():
        if N in node.shape or name not in inputs or inputs[name].type != node.type:
            raise InvalidIR(f"the step's output {name} does not match an input")


def _prepared(step: Graph) -> Graph:
    step = Pipeline().clean(with_lookups_as_sums(decompose(step)))
    outputs = set(step.outputs.values())
    needed = (node for node in step.inputs if step.users[node] or node in outputs or node.attrs["name"] in step.outputs)
    return Graph(tuple(needed), step.outputs)
