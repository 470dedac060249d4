"""From one sample's graph to the batched graphs that back ends run."""

from __future__ import annotations

from collections.abc import Callable

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import DType
from mxjit.passes import objective
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.loops import has_loops, hoist_from_loops, sink_from_loops
from mxjit.passes.modes import with_rows_present
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.precision import with_precision
from mxjit.passes.step import Optimizer, fuse_step, update_graph, weighted_loss


def forward_graph(sample: Graph, dtype: DType, pipeline: Pipeline | None = None) -> Graph:
    """Every output of `sample`, optimised, for N rows."""
    pipeline = pipeline or Pipeline()
    return _all_rows_present(_batched(pipeline.optimize(sample), dtype, pipeline))


def logits_graph(sample: Graph, dtype: DType, pipeline: Pipeline | None = None) -> Graph:
    """`logits` for N rows: the result before its final sigmoid or softmax, or the result itself if it has none."""
    return forward_graph(objective.without_head(sample), dtype, pipeline)


def loss_graph(
    sample: Graph, loss: objective.Criterion | None, dtype: DType, pipeline: Pipeline | None = None
) -> Graph:
    """`loss` for each of N rows, against `row.target`."""
    pipeline = pipeline or Pipeline()
    return forward_graph(pipeline.record("loss", objective.with_loss(sample, loss)), dtype, pipeline)


def gradient_graph(
    sample: Graph, loss: objective.Criterion | None, dtype: DType, pipeline: Pipeline | None = None
) -> Graph:
    """Sums over one batch: `batch.loss`, `batch.weight`, and `grad.x` of the loss for each parameter x."""
    pipeline = pipeline or Pipeline()
    with_loss = pipeline.record("loss", objective.with_loss(sample, loss))
    graph = weighted_loss(_batched(pipeline.optimize(with_loss), dtype, pipeline))
    graph = pipeline.record("differentiate", differentiate(graph, reserved.BATCH_LOSS))
    return pipeline.clean(_on_loops("sink", sink_from_loops, graph, pipeline))


def step_graph(
    sample: Graph,
    loss: objective.Criterion | None,
    optimizer: Optimizer,
    dtype: DType,
    pipeline: Pipeline | None = None,
) -> Graph:
    """One whole training step, for `Backend.loop`: forward, loss, gradients, clipping and update."""
    pipeline = pipeline or Pipeline()
    gradients = gradient_graph(sample, loss, dtype, pipeline)
    return pipeline.clean(pipeline.record("update", fuse_step(gradients, update_graph(gradients, optimizer))))


def _batched(sample: Graph, dtype: DType, pipeline: Pipeline) -> Graph:
    graph = pipeline.record("batch", with_precision(batch(sample), dtype))
    return pipeline.clean(_on_loops("hoist", hoist_from_loops, graph, pipeline))


def _all_rows_present(graph: Graph) -> Graph:
    filled = with_rows_present(graph, lambda present: ops.full(1, present.shape, present.dtype))
    return graph if filled is graph else Pipeline().clean(filled)


def _on_loops(name: str, transform: Callable[[Graph], Graph], graph: Graph, pipeline: Pipeline) -> Graph:
    return pipeline.record(name, transform(graph)) if has_loops(graph) else graph
