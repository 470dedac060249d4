"""The rest of a training step, as IR: the batch's loss, clipping and Adam.

The gradient graph and the update graph are apart, so that accumulation and all-reduce can go between them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array, concrete
from mxjit.passes.modes import with_rows_present
from mxjit.passes.tables import on_named_rows, scatters_in

# As in torch.optim.Adam and torch.nn.utils.clip_grad_norm_.
BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
CLIP_EPSILON = 1e-6
# Stands in for the total weight of a batch in which every row weighs nothing.
SMALLEST_WEIGHT = 1e-30


@dataclass(frozen=True)
class Optimizer:
    """Which parts the update has. Their values are `hyper` inputs, so a new rate is no new graph."""

    clip: bool = True
    # Decoupled from the gradient, as in AdamW.
    weight_decay: bool = False


def weighted_loss(rows: Graph) -> Graph:
    """From `loss` per row to `batch.loss` and `batch.weight`. The update divides, so batches simply add up."""
    each = rows.outputs[reserved.LOSS]
    weight = ops.declare(reserved.WEIGHT, "data", each.type)
    sums = rows.giving({reserved.BATCH_LOSS: ops.total(weight * each), reserved.BATCH_WEIGHT: ops.total(weight)})
    return with_rows_present(sums, lambda _: ops.indicator(ops.lt(0.0, weight), weight.dtype))


def update_graph(gradients: Graph, optimizer: Optimizer) -> Graph:
    """Adam. From the parameters, the sums `grad.…` and `batch.weight`, and its state, the next parameters and state.

    As in torch.optim.SparseAdam, a row of a table keeps its value and its moments for as long as it has no gradient.
    """
    scalar = gradients.outputs[reserved.BATCH_LOSS].type
    params = gradients.named_inputs("param")
    sums = {name: ops.declare(reserved.gradient(name), "state", param.type) for name, param in params.items()}
    outputs: dict[str, Node] = {}

    def averaged(name: str, beta: float, value: Node) -> Node:
        outputs[name] = beta * ops.declare(name, "state", value.type) + (1 - beta) * value
        return outputs[name]

    weight = ops.maximum(ops.declare(reserved.BATCH_WEIGHT, "state", scalar), SMALLEST_WEIGHT)
    scale = 1.0 / weight
    if optimizer.clip and sums:
        # The whole update waits for this chain, so the norm is that of the sums, and the weight is kept out of it.
        norm = ops.sqrt(reduce(ops.add, (ops.total(each * each) for each in sums.values())))
        scale = ops.minimum(ops.declare(reserved.CLIP, "hyper", scalar) / (norm + CLIP_EPSILON * weight), scale)
    grads = {name: each * scale for name, each in sums.items()}

    # The bias correction 1 - βᵗ is the running average of ones, so all state starts at zero.
    one = ops.number(1, scalar.dtype)
    mean_bias, scale_bias = averaged("adam.m", BETAS[0], one), ops.sqrt(averaged("adam.v", BETAS[1], one))
    # Both corrections are folded into scalars, which leaves one root and one division per entry.
    rate = ops.declare(reserved.RATE, "hyper", scalar)
    stride, epsilon = rate * scale_bias / mean_bias, ADAM_EPSILON * scale_bias
    kept = 1.0 - rate * ops.declare(reserved.DECAY, "hyper", scalar) if optimizer.weight_decay else None
    for name, grad in grads.items():
        mean, square = averaged(f"adam.m.{name}", BETAS[0], grad), averaged(f"adam.v.{name}", BETAS[1], grad * grad)
        decayed = params[name] if kept is None else params[name] * kept
        outputs[name] = decayed - stride * mean / (ops.sqrt(square) + epsilon)
    update = Graph(tuple(params.values()), {}).returning(outputs)
    for name in _tables(gradients, update):
        is_idle = _is_zero_by_row(sums[name])
        for each in (name, f"adam.m.{name}", f"adam.v.{name}"):
            outputs[each] = ops.select(is_idle, update.named_inputs()[each], outputs[each])
    return Graph(update.inputs, outputs)


def fuse_step(gradients: Graph, update: Graph) -> Graph:
    """Gradients and update as one graph, whose every output is the next value of the input of that name."""
    outputs = on_named_rows(update, gradients, _tables(gradients, update))
    fed = {node: gradients.outputs[name] for name, node in update.named_inputs().items() if name in gradients.outputs}
    outputs = dict(zip(outputs, substitute(outputs.values(), fed), strict=True))
    return gradients.giving(outputs | _running_totals(gradients))


def accumulating_step(gradients: Graph) -> Graph:
    """A step that updates nothing, but adds each output of the gradient graph to the state of that name."""
    sums = {name: _added_to(name, value) for name, value in gradients.outputs.items()}
    return gradients.giving(sums | _running_totals(gradients))


def initial_state(graph: Graph) -> dict[str, Array]:
    """Zeros for each `state` input."""
    inputs = graph.named_inputs("state").items()
    return {name: np.zeros(concrete(node.shape), NUMPY_DTYPES[node.dtype]) for name, node in inputs}


def _tables(gradients: Graph, update: Graph) -> list[str]:
    """The parameters that the loss only looks up. There are none under weight decay, which moves every row."""
    names = [] if reserved.DECAY in update.named_inputs() else gradients.named_inputs("param")
    return [name for name in names if scatters_in(gradients.outputs[reserved.gradient(name)])]


def _is_zero_by_row(table: Node) -> Node:
    axes = range(1, table.rank)
    return ops.eq(ops.with_unit_axes(ops.total(ops.abs_(table), axes), axes), 0.0)


def _running_totals(gradients: Graph) -> dict[str, Node]:
    loss, weight = gradients.outputs[reserved.BATCH_LOSS], gradients.outputs[reserved.BATCH_WEIGHT]
    return {
        reserved.TOTAL_LOSS: _added_to(reserved.TOTAL_LOSS, loss),
        reserved.TOTAL_WEIGHT: _added_to(reserved.TOTAL_WEIGHT, weight),
    }


def _added_to(name: str, value: Node) -> Node:
    return ops.declare(name, "state", value.type) + value
