"""Instruction selection: each node becomes the first torch code that fits the structure around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

import torch
from torch import fx

from mxjit.backends.fx import idioms, products, runtime
from mxjit.backends.fx.attention import attention
from mxjit.backends.fx.convolution import convolution
from mxjit.backends.fx.plain import PLAIN, by_name
from mxjit.backends.fx.recurrent import gru, lstm
from mxjit.backends.fx.widening import with_dots_as_sums
from mxjit.backends.fx.writer import Emitter, Writer
from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.ir.types import N
from mxjit.passes.decompose import expand


def emit(
    graph: Graph, device: torch.device | str = "cpu", *, may_be_half: bool = True, is_rounded: bool = False
) -> fx.GraphModule:
    """A module that takes the graph's inputs in order and returns a tuple of its outputs.

    The code holds generated names only, and no device: constants are buffers, made on `device`. Outputs may be
    views of the inputs or of each other. If the tensors `may_be_half` precision, norms are computed in float32.
    The body of a scan `is_rounded` if its results lead to a floor or the like.
    """
    graph = expand(graph, lambda node: not node.op.torch and node.op not in PLAIN)
    graph = with_dots_as_sums(graph) if may_be_half else graph
    out = Writer(graph, torch.device(device), may_be_half, is_rounded)
    for node in graph.nodes[len(graph.inputs) :]:
        if not out.is_fixed(node):
            out.current = node
            out.values[node] = _written(out, node)
    return out.finished()


def _written(out: Writer, node: Node) -> fx.Node:
    alone = PLAIN.get(node.op, by_name if node.op.torch else None)
    for emitter in (*IN_CONTEXT.get(node.op, ()), alone):
        if emitter is not None and (value := emitter(out, node)) is not None:
            return value
    raise InvalidIR(f"the op {node.op} has no torch code")


def _scan(out: Writer, node: Node) -> fx.Node:
    body: Graph = node.attrs["body"]
    operands = list(node.args)
    if any(N in each.shape for each in body.nodes) and not any(N in each.shape for each in body.inputs):
        witness = next(each for each in out.graph.inputs if N in each.shape)  # tells the body the batch size
        body = Graph((*body.inputs, ops.local(witness.type)), body.outputs, body.names)
        operands.append(witness)
    counts = (node.attrs[key] for key in ("carries", "sequences", "length", "reverse"))
    emitted = emit(body, out.device, may_be_half=out.may_be_half, is_rounded=node in out.before_rounding)
    return out.submodule(runtime.Scan(emitted, *counts), *map(out.tensor, operands))


IN_CONTEXT: Final[dict[Op, Sequence[Emitter]]] = {
    ops.add: (products.affine, idioms.layer_norm),
    ops.mul: (idioms.mean, idioms.layer_norm),
    ops.div: (idioms.exact_quotient, idioms.mean),
    ops.reshape: (idioms.kept_axes, idioms.element),
    ops.concat: (idioms.stack,),
    ops.contract: (attention, convolution, products.contract),
    ops.scan: (lstm, gru, _scan),
}
