"""The end of a formula: the activation that it ends in, and the loss that is put after it."""

from __future__ import annotations

from typing import Literal, Protocol, TypeAlias

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, at
from mxjit.ir.types import Shape, Type
from mxjit.passes.batching import mapped
from mxjit.passes.rules import canonicalize

# A head turns logits into probabilities. A link is any function that a regression's linear part stands in.
Head: TypeAlias = Literal["sigmoid", "softmax"]
Link: TypeAlias = Literal[Head, "exp"]


class Criterion(Protocol):
    """What the passes ask of a loss. `mxjit.model.family` defines the losses."""

    def of(self, prediction: Node, target: Node) -> Node:
        """The loss of each entry, or of all together."""

    def target_shape(self, result: Shape) -> Shape:
        """The shape of one sample's target."""


def head_of(sample: Graph) -> Head | None:
    """The activation that the result ends in, however it was spelt."""
    link = _split_link(canonicalize(sample).outputs[reserved.RESULT])[0]
    return None if link == "exp" else link


def without_head(sample: Graph) -> Graph:
    """The graph of `logits`: the result before its sigmoid or softmax, or the result itself if it has neither."""
    canonical = canonicalize(sample)
    result = canonical.outputs[reserved.RESULT]
    link, logits = _split_link(result)
    return canonical.giving({reserved.LOGITS: result if link == "exp" else logits})


def before_link(sample: Graph, link: Link) -> Graph | None:
    """The graph of the `logits` that the link is applied to, if the result ends in it."""
    canonical = canonicalize(sample)
    found, logits = _split_link(canonical.outputs[reserved.RESULT])
    return canonical.giving({reserved.LOGITS: logits}) if found == link else None


def linked(logits: Node, link: Link) -> Node:
    if link == "softmax":
        return ops.softmax(logits, axis=logits.rank - 1)
    return ops.sigmoid(logits) if link == "sigmoid" else ops.exp(logits)


def with_head(sample: Graph, head: Head) -> Graph:
    """The graph with its result read as logits."""
    logits = sample.outputs[reserved.RESULT]
    with at(logits.span):
        return sample.giving({reserved.RESULT: linked(logits, head)})


def with_loss(sample: Graph, loss: Criterion | None) -> Graph:
    """The graph of one sample's `loss`, averaged over the result's entries, with the new data input `row.target`.

    Given no criterion, the sample is such a graph already.
    """
    if loss is None:
        return sample
    result = sample.outputs[reserved.RESULT]
    target = ops.declare(reserved.TARGET, "data", Type(result.dtype, loss.target_shape(result.shape)))
    with at(result.span):
        value = ops.mean(loss.of(result, target))
    return Graph((*sample.inputs, target), {reserved.LOSS: value, **sample.updates}, sample.names)


def with_step_loss(sample: Graph, loss: Criterion) -> Graph:
    """As `with_loss`, for a result whose first axis is steps: the mean over those at which `row.known` is 1."""
    result = sample.outputs[reserved.RESULT]
    steps, dtype = result.shape[0], result.dtype
    target = ops.declare(reserved.TARGET, "data", Type(dtype, (steps, *loss.target_shape(result.shape[1:]))))
    known = ops.declare(reserved.KNOWN, "data", Type(dtype, (steps,)))
    stacks = {ops.step_of(each): each for each in (result, target)}
    with at(result.span):
        (each,) = mapped([ops.mean(loss.of(*stacks))], stacks, steps)
        value = ops.total(ops.select(ops.lt(0.0, known), each, 0.0)) / ops.total(known)
    return Graph((*sample.inputs, target, known), {reserved.LOSS: value, **sample.updates}, sample.names)


def _split_link(result: Node) -> tuple[Link | None, Node]:
    last = result
    while last.op is ops.reshape:
        last = last.args[0]
    if last.op in (ops.sigmoid, ops.exp):
        return "sigmoid" if last.op is ops.sigmoid else "exp", ops.reshaped(last.args[0], result.shape)
    if last.op is ops.softmax and last.attrs["axis"] == last.rank - 1 and last.shape[-1:] == result.shape[-1:]:
        return "softmax", ops.reshaped(last.args[0], result.shape)
    return None, result
