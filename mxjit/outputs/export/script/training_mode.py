"""Dropout, noise and batch normalisation as torch's own, found in one sample's graph before any rule rewrites them.

Only scripts have these ops. Elsewhere they are spelt out, so that every back end draws the same numbers.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Final

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents
from mxjit.ir.node import Node, Op, at, no_rule
from mxjit.ir.types import Dim, Type
from mxjit.passes.cleanup import prune
from mxjit.passes.patterns.views import View

# The input that stands for `self.training`.
IS_TRAINING: Final = "mode.is_training"


def _batch_norm_batching(node: Node, args: Sequence[Node], size: Dim) -> Node:
    """The first operand is there only so that the op is batched even if its input is the same in every row."""
    return batch_norm(ops.broadcast_to(args[1], (size, *node.shape)), *args[2:], **node.attrs)


# Each draw has a `stream` of its own, so that two of them are never merged.
dropout = Op("dropout", no_rule, lambda x, *, rate, stream: x, batching=ops.keeps_leading_axes)
# (key): standard normal draws.
normal = Op(
    "normal",
    no_rule,
    lambda key, *, size, stream: Type("f64", key.shape + size),
    derivative=ops.flat,
    batching=ops.keeps_leading_axes,
)
# (x, running mean, running variance[, gain[, bias]]). The channels have so many axes `after` them.
batch_norm = Op("batch_norm", no_rule, lambda x, *others, **attrs: x, derivative=ops.flat)
_row_of_batch_norm = Op(
    "batch_norm", no_rule, lambda present, x, *others, **attrs: x, derivative=ops.flat, batching=_batch_norm_batching
)


def with_torchs_modes(sample: Graph) -> Graph:
    """A statistic that is still an output afterwards is left for the caller to update."""
    if reserved.TRAINING not in sample.named_inputs():
        return sample
    finder = _Finder(sample, _momenta(sample))
    found = finder.rewritten(sample)
    if finder.updated != set(sample.updates):
        return _Finder(sample, {}).rewritten(sample)
    return prune(found.returning({name: node for name, node in found.outputs.items() if name not in finder.updated}))


def _momenta(sample: Graph) -> dict[Node, float]:
    """For each statistic that moves once, as `old + training * momentum * (seen - old)`."""
    found = {}
    for name, update in sample.updates.items():
        old = sample.named_inputs()[name]
        match _parts(update, ops.add):
            case [start, step] if start is old and (factors := _parts(step, ops.mul)):
                if (momentum := _times_training(factors[0])) is not None and _parts(factors[1], ops.sub)[1:] == (old,):
                    found[old] = momentum
    return found


class _Finder:
    def __init__(self, sample: Graph, momenta: Mapping[Node, float]) -> None:
        self.momenta, self.present = momenta, sample.named_inputs().get(reserved.PRESENT)
        self.is_training = ops.declare(IS_TRAINING, "hyper", Type("bool"))
        self.updated: set[str] = set()
        # The sequence behind each stand-in for a step.
        self.steps: dict[Node, Node] = {}

    def rewritten(self, graph: Graph) -> Graph:
        new = self._rebuilt(graph.nodes, None)
        names = {new[node]: name for node, name in graph.names.items() if node in new}
        return Graph(graph.inputs, {}, names).returning({name: new[node] for name, node in graph.outputs.items()})

    def _rebuilt(self, nodes: Sequence[Node], waiting: Container[Node] | None) -> dict[Node, Node]:
        """In a loop, only what is `waiting` for a carry is sure to be computed once in each step."""
        new: dict[Node, Node] = {}
        results: dict[Node, Sequence[Node]] = {}
        for node in nodes:
            args = [new.get(arg, arg) for arg in node.args]
            if node.op is ops.scan:
                results[node] = self._loop(ops.Loop.opened(node, args), is_nested=waiting is not None)
            elif node.op is ops.get and node.args[0] in results:
                new[node] = results[node.args[0]][node.attrs["index"]]
            else:
                with at(node.span):
                    value = node.rebuilt(args)
                    if waiting is None or node in waiting:
                        value = self._batch_norm(value) or value
                    if all(arg in new for arg in node.args):  # or else it is the same in every step
                        value = self._dropout(value) or value
                    new[node] = self._draw(value) or value
        return new

    def _loop(self, loop: ops.Loop, *, is_nested: bool) -> list[Node]:
        self.steps |= loop.steps
        inner = loop.inner_nodes()
        new = self._rebuilt(inner, () if is_nested else dependents(inner, (each.current for each in loop.carries)))
        return loop.with_roots([new.get(root, root) for root in loop.roots]).results()

    def _whole(self, node: Node) -> Node:
        """The array that this value is a view of."""
        while node in self.steps or node.op in (ops.reshape, ops.transpose, ops.slice_):
            node = self.steps.get(node) or node.args[0]
        return node

    def _draw(self, node: Node) -> Node | None:
        """The test for training, and the normal draws that two uniform ones are turned into."""
        if node.op is ops.lt and ops.value_of(node.args[0]) == 0 and _is_flag(node.args[1]):
            return self.is_training
        if [arg.op for arg in _parts(node, ops.mul)] != [ops.sqrt, ops.cos]:
            return None
        if (draws := self._whole((_parts(node.args[1].args[0], ops.mul) or [node])[-1])).op is not ops.uniform:
            return None
        return normal(draws.args[0], size=node.shape, stream=draws.attrs["stream"])

    def _dropout(self, node: Node) -> Node | None:
        """`x * select(draws < training * rate, 0, …)`, with a draw of its own for each entry."""
        if node.op is not ops.mul or node.args[1].op is not ops.select:
            return None
        x, test = node.args[0], _parts(node.args[1].args[0], ops.lt)
        if not test or (draws := self._whole(test[0])).op is not ops.uniform or x.shape != test[0].shape:
            return None
        rate = _times_training(test[1])
        return None if rate is None else dropout(x, rate=rate, stream=draws.attrs["stream"])

    def _batch_norm(self, node: Node) -> Node | None:
        """`(x - mean) / sqrt(variance + eps)`, where both are the batch's in training and otherwise kept."""
        if [arg.op for arg in _parts(node, ops.div)] != [ops.sub, ops.sqrt] or node.args[1].args[0].op is not ops.add:
            return None
        (x, mean), (variance, eps) = node.args[0].args, node.args[1].args[0].args
        moments = [View.of(each).bare().node for each in (mean, variance)]
        if any(each.op is not ops.select or each.args[0] is not self.is_training for each in moments):
            return None
        kept, after = [each.args[2] for each in moments], _axes_after_channels(mean)
        statistics = list(map(self._whole, kept))
        momenta = {self.momenta.get(each) for each in statistics}
        if len(momenta) > 1 or None in momenta or ops.value_of(eps) is None or self.present is None:
            return None
        if kept[0].shape != (x.shape[-1 - after],) or not _is_plain_mean(moments[0].args[1], x):
            return None
        self.updated |= {each.attrs["name"] for each in statistics}
        return _row_of_batch_norm(self.present, x, *kept, after=after, eps=ops.value_of(eps), momentum=momenta.pop())


def _is_plain_mean(mean: Node, x: Node) -> bool:
    """Whether it takes all the entries of a batch, as it does not where padding is masked."""
    totals = _parts(mean.args[0], ops.over_rows) if mean.op is ops.div else ()
    terms = [term for total in totals for term in _parts(total, ops.mul)]
    return any(term is x or _parts(term, ops.sum_) == (x,) for term in terms)


def _axes_after_channels(vector: Node) -> int:
    """From a vector that is laid out to broadcast along them."""
    long = [axis for axis, dim in enumerate(vector.shape) if dim != 1]
    return vector.rank - 1 - (long[0] if long else 0)


def _parts(node: Node, op: Op) -> tuple[Node, ...]:
    return node.args if node.op is op else ()


def _is_flag(node: Node) -> bool:
    return node.op is ops.input_ and node.attrs["name"] == reserved.TRAINING


def _times_training(node: Node) -> float | None:
    return ops.value_of(node.args[1]) if node.op is ops.mul and _is_flag(node.args[0]) else None
