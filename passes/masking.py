"""Let sequences of unequal length share a batch: each is padded at its end, and no op takes the padding for data.

Every free length of the graph is taken for the same one. The padding may hold any finite numbers. What is computed
there is never used, but it must stay finite too, or a cotangent of zero would turn into NaN. So wherever an op might
leave its domain, the padding repeats the first step.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Final

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Dim, Type

# For each op along axes, the entry that changes nothing.
_NEUTRAL: Final = {ops.sum_: 0.0, ops.prod: 1.0} | dict.fromkeys(
    (ops.max_, ops.logsumexp, ops.softmax, ops.log_softmax, ops.top), -math.inf
)
# The elementwise ops whose values and slopes are finite wherever their operands are.
_TOTAL: Final = {
    *(ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.maximum, ops.minimum, ops.logaddexp, ops.select, ops.detach),
    *(ops.lt, ops.le, ops.eq, ops.and_, ops.or_, ops.not_, ops.sign, ops.floor, ops.ceil, ops.round_),
    *(ops.relu, ops.tanh, ops.sigmoid, ops.softplus, ops.silu, ops.gelu, ops.erf, ops.sin, ops.cos, ops.bce_logits),
}


def masked(sample: Graph) -> Graph:
    """The graph in which only the first `row.length` steps count. Its results beyond them mean nothing."""
    masker = _Masker(ops.declare(reserved.LENGTH, "data", Type("f64")))
    return sample.returning(dict(zip(sample.outputs, masker.rebuilt(sample.outputs.values()), strict=True)))


class _Masker:
    def __init__(self, length: Node) -> None:
        self._length = length
        self._done: dict[Node, Node] = {}
        self._scans: dict[Node, list[Node]] = {}

    def rebuilt(self, roots: Iterable[Node]) -> list[Node]:
        roots = list(roots)
        for node in walk(roots, stop=self._done):
            args = [self._done[arg] for arg in node.args]
            with at(node.span):
                self._done[node] = self._visit(node, args)
            self._done.setdefault(self._done[node], self._done[node])
        return [self._done[root] for root in roots]

    def _visit(self, node: Node, args: Sequence[Node]) -> Node:
        attrs = node.attrs
        if node.op is ops.scan:
            self._scans[node] = self._scan(ops.Loop.opened(node, args))
            return node
        if node.op is ops.get:
            return self._scans[node.args[0]][int(attrs["index"])]
        along = attrs.get("axes", [attrs["axis"]] if "axis" in attrs else [])
        if node.op is ops.normalize and _free(args[0], along):
            return self.rebuilt([node.op.expansion(*args, **attrs)])[0]  # type: ignore[misc]
        if node.op is ops.flip and _free(args[0], along):
            return self._reversed(args[0], attrs["axis"])
        result = node.rebuilt(self._operands(node, args, along))
        if node.op is ops.log_softmax:
            return self._filled(result, along, 0.0)
        return self._repeating(result) if _brings_infinities(node) else result

    def _operands(self, node: Node, args: Sequence[Node], along: Sequence[int]) -> Sequence[Node]:
        if node.op in _NEUTRAL:
            return [self._filled(args[0], along, _NEUTRAL[node.op])]
        match node.op:
            case ops.contract:
                *operands, result = ops.split_spec(node.attrs["spec"])
                summed = ([axis for axis, label in enumerate(labels) if label not in result] for labels in operands)
                # One factor of zero is enough, and the other is finite.
                return [self._filled(args[0], next(summed), 0.0), args[1]]
            case ops.windows:
                return [self._filled(args[0], along, node.attrs["fill"])]
            case ops.overlap:
                return [self._filled(args[0], [along[0], along[0] + 1], 0.0)]
            case ops.scatter:
                return [self._filled(args[0], range(node.attrs["shared"], args[1].rank), 0.0), args[1]]
            case ops.over_rows:
                return [self._filled(args[0], range(node.rank), 0.0)]
            case ops.div:
                return [args[0], self._repeating(args[1])]
        return list(map(self._repeating, args)) if _is_partial(node) else args

    def _scan(self, loop: ops.Loop) -> list[Node]:
        """A carry passes over the padding unchanged, whichever way the loop runs."""
        loop = loop.with_roots(self.rebuilt(loop.roots))
        if isinstance(loop.length, int):
            return loop.results()
        steps = loop.steps
        if any(map(_is_partial, loop.inner_nodes())):
            steps = {step: self._repeating(sequence, [0]) for step, sequence in steps.items()}
        times = ops.iota(size=loop.length, dtype=self._length.dtype)
        is_real = ops.lt(time := ops.step_of(times), self._length)
        carries = [replace(each, following=ops.select(is_real, each.following, each.current)) for each in loop.carries]
        return replace(loop, carries=carries, steps={**steps, time: times}).results()

    def _is_real(self, x: Node, axis: int) -> Node:
        return ops.aligned(ops.lt(self._times(x.shape[axis]), self._length), [axis], range(axis, x.rank))

    def _times(self, size: Dim) -> Node:
        return ops.iota(size=size, dtype=self._length.dtype)

    def _filled(self, x: Node, axes: Iterable[int], value: float) -> Node:
        for axis in _free(x, axes):
            x = ops.select(self._is_real(x, axis), x, value)
        return x

    def _repeating(self, x: Node, axes: Iterable[int] | None = None) -> Node:
        """With the first step in place of the padding."""
        for axis in _free(x, range(x.rank) if axes is None else axes) if x.dtype == self._length.dtype else ():
            x = ops.select(self._is_real(x, axis), x, ops.strided(x, axis, 0, 1))
        return x

    def _reversed(self, x: Node, axis: int) -> Node:
        dtype = self._length.dtype
        if x.dtype == "bool":
            return ops.lt(0.0, self._reversed(ops.indicator(x, dtype), axis))
        if x.dtype == "i64":
            return ops.cast(self._reversed(ops.cast(x, dtype=dtype), axis), dtype="i64")
        places = ops.cast(ops.maximum(self._length - 1.0 - self._times(x.shape[axis]), 0.0), dtype="i64")
        return ops.move_axis(ops.take(ops.move_axis(x, axis, 0), places, shared=0), 0, axis)


def _free(x: Node, axes: Iterable[int]) -> list[int]:
    return [axis for axis in axes if isinstance(x.shape[axis], str)]


def _is_partial(node: Node) -> bool:
    if node.op is ops.pow_ and (power := ops.value_of(node.args[1])) is not None:
        return not (power >= 1 and power.is_integer())
    return node.op in (ops.inverse, ops.det) or (node.op.elementwise and node.op not in _TOTAL)


def _brings_infinities(node: Node) -> bool:
    """As a causal mask does, which may leave a step of the padding with nothing to attend to."""
    numbers = [node.attrs.get("fill"), *map(ops.value_of, node.args)]
    return node.op in (ops.windows, ops.select) and not all(each is None or math.isfinite(each) for each in numbers)
