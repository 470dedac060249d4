"""Instruction selection: each node becomes the first torch code that fits the structure around it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Final

import torch
from torch import fx

from mxjit.backends.fx import idioms, loops, norms, products, solves
from mxjit.backends.fx.library import LIBRARY
from mxjit.backends.fx.plain import PLAIN, by_name
from mxjit.backends.fx.recurrent import gru, lstm
from mxjit.backends.fx.widening import exact_inputs, with_dots_as_sums
from mxjit.backends.fx.writer import Emitter, Setting, Writer, functions_of
from mxjit.ir import ops
from mxjit.ir.cost import runs
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.passes.decompose import expand
from mxjit.passes.patterns import library, with_library_ops


def emit(
    graph: Graph, device: torch.device | str = "cpu", *, may_be_half: bool = True, dtype: torch.dtype | None = None
) -> fx.GraphModule:
    """A module that takes the graph's inputs in order, then its `functions_of`, and returns a tuple of its outputs.

    The code holds generated names only, and no device: constants are buffers, made on `device`. Outputs may be
    views of the inputs or of each other. If the tensors `may_be_half` precision, norms are computed in float32.
    If their `dtype` is known to be, so are positions and noise, and the `exact_inputs` come in float32.
    """
    setting = Setting(torch.device(device), may_be_half, dtype if dtype and dtype.itemsize < 4 else None)
    exact = exact_inputs(graph) if setting.narrow else []
    # cuDNN rounds to TF32 by default. A module follows torch's settings, but a fit follows `matmul_precision`.
    inexact = set() if may_be_half or setting.device.type == "cpu" else _CONVOLUTIONS
    graph = with_library_ops(norms.with_counts_inside_loops(graph), LIBRARY.keys() - inexact)
    graph = expand(graph, lambda node: not node.op.torch and node.op not in _ALONE and node.op not in ops.SPECIAL)
    return _emitted(with_dots_as_sums(graph) if may_be_half else graph, setting, exact=exact)


def _emitted(graph: Graph, setting: Setting, is_rounded: bool = False, exact: Collection[Node] = ()) -> fx.GraphModule:
    out = Writer(graph, setting, is_rounded, exact)
    for node in graph.nodes[len(graph.inputs) :]:
        if not out.is_fixed(node):
            out.current = node
            out.values[node] = _written(out, node)
    return out.finished()


def _written(out: Writer, node: Node) -> fx.Node:
    alone = _ALONE.get(node.op, by_name if node.op.torch else None)
    for emitter in (*IN_CONTEXT.get(node.op, ()), alone):
        if emitter is not None and (value := emitter(out, node)) is not None:
            return value
    raise InvalidIR(f"the op {node.op} has no torch code")


def _scan(out: Writer, node: Node) -> fx.Node:
    body, carries, sequences, length = (node.attrs[key] for key in ("body", "carries", "sequences", "length"))
    inputs, exact, operands = list(body.inputs), [], []
    for index, (inner, arg) in enumerate(zip(body.inputs, node.args, strict=True)):
        is_exact = arg in out.exact and index >= carries
        exact += [inner] if is_exact else []
        operands.append(out.as_computed(arg) if is_exact else out.tensor(arg))
    if isinstance(length, str) and not sequences:  # an input stands in for one, and tells the length
        witness = ops.move_axis(source := out.witness(length), source.shape.index(length), 0)
        inputs.insert(carries, ops.step_of(witness))
        operands.insert(carries, out.method("movedim", out.as_computed(source), source.shape.index(length), 0))
        sequences = 1
    for dim in sorted({dim for each, _ in runs(body) for dim in _sizes_in(each) if isinstance(dim, str)}):
        if not any(dim in each.shape for each in inputs):
            inputs.append(ops.local(out.witness(dim).type))
            operands.append(out.as_computed(out.witness(dim)))
    emitted = _emitted(replace(body, inputs=tuple(inputs)), out.setting, node in out.before_rounding, exact)
    loop = loops.Scan(emitted, carries, sequences, length if isinstance(length, int) else None, node.attrs["reverse"])
    return out.submodule(loop, *operands, *(out.functions[name] for name in functions_of(body)))


def _sizes_in(node: Node) -> Sequence[object]:
    return (node.attrs["length"],) if node.op is ops.scan else node.shape


_ALONE: Final = PLAIN | LIBRARY
_CONVOLUTIONS: Final = {library.convolution, library.transposed_convolution}
IN_CONTEXT: Final[dict[Op, Sequence[Emitter]]] = {
    ops.add: (products.affine, norms.layer_norm, norms.batch_norm),
    ops.mul: (idioms.mean, norms.layer_norm),
    ops.div: (idioms.exact_quotient, idioms.mean),
    ops.reshape: (idioms.kept_axes, idioms.element),
    ops.take: (products.tied_rows,),
    ops.slice_: (idioms.split,),
    ops.concat: (idioms.stack,),
    ops.contract: (products.contract,),
    ops.scan: (lstm, gru, _scan),
    **dict.fromkeys(solves.OPAQUE, (solves.solve,)),
}
