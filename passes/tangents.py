"""Forward-mode differentiation, by every entry of some inputs at once.

No op has a second derivative rule for this. An elementwise op's Jacobian is diagonal, so its reverse rule is also
its forward one. Any other op's reverse rule is linear in the cotangent, and the reverse of that runs forwards.

A Jacobian is mostly zeros: term k of `Σ_k a_k exp(-b_k x)` depends on no other entry of `b`. Such a diagonal is kept
as one, so that an array of parameters costs no more than as many single ones, and the slopes of `W x` are `x` itself.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from mxjit.ir import ops
from mxjit.ir.graph import substitute, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Array, Shape, concrete, size_of
from mxjit.passes.batching import mapped
from mxjit.passes.gradients import pullback

Labels: TypeAlias = Sequence[Hashable]


@dataclass(frozen=True)
class Tangent:
    """The derivative of a value of some `shape` by each entry of a `source`."""

    source: Node
    shape: Shape
    # It broadcasts to the source's axes followed by the value's, and has length one along each axis that is tied.
    values: Node
    # For some axes of the source, an axis of the value: the derivative is zero unless the two indices are equal.
    ties: Mapping[int, int] = field(default_factory=dict)
    # Whether some values are zero because nothing flows there. They must stay zero even past an infinite slope.
    has_gaps: bool = False

    def dense(self) -> Node:
        """The whole Jacobian, with the source's axes first."""
        return ops.broadcast_to(self.untied(self.ties).values, self.source.shape + self.shape)

    def untied(self, axes: Collection[int]) -> Tangent:
        """The same, with the zeros off these axes' diagonals written out."""
        values, lead = self.values, self.source.rank
        for axis in axes:
            index = ops.iota(size=ops.extent(self.source, axis), dtype=values.dtype)
            places = (
                ops.aligned(index, [own], range(lead + len(self.shape))) for own in (axis, lead + self.ties[axis])
            )
            values = ops.select(ops.eq(*places), values, 0.0)
        ties = {axis: tied for axis, tied in self.ties.items() if axis not in axes}
        return Tangent(self.source, self.shape, values, ties, self.has_gaps or bool(axes))

    def places(self) -> Array:
        """For each number of the whole Jacobian, its place among the flattened values, or -1 off a diagonal."""
        shape, own = concrete(self.source.shape + self.shape), concrete(self.values.shape)
        indices, places = np.indices(shape, sparse=True), np.broadcast_to(np.arange(size_of(own)).reshape(own), shape)
        for axis, tied in self.ties.items():
            places = np.where(indices[axis] == indices[self.source.rank + tied], places, -1)
        return places

    def with_all_axes(self) -> Node:
        """The values, with the leading axes of length one that broadcasting leaves out."""
        missing = self.source.rank + len(self.shape) - self.values.rank
        return ops.reshaped(self.values, (1,) * missing + self.values.shape)

    def __add__(self, other: Tangent) -> Tangent:
        a, b = (
            own.untied([axis for axis in own.ties if own.ties[axis] != against.ties.get(axis)])
            for own, against in ((self, other), (other, self))
        )
        return Tangent(a.source, a.shape, a.values + b.values, a.ties, a.has_gaps or b.has_gaps)


def jacobian(result: Node, sources: Sequence[Node], *, has_gaps: bool = False) -> list[Tangent]:
    """The result's derivative by each source. Loops must have been unrolled.

    With `has_gaps`, any slope of zero stays zero past an infinite one.
    """
    tangents: dict[Node, dict[Node, Tangent]] = {}
    for source in sources:
        diagonal = {axis: axis for axis, size in enumerate(source.shape) if size != 1}
        tangents[source] = {source: Tangent(source, source.shape, ops.number(1, source.dtype), diagonal, has_gaps)}
    for node in walk([result], stop=set(sources)):
        tangents[node] = {}
        with at(node.span):
            active = [position for position, arg in enumerate(node.args) if tangents[arg]]
            push = _through_solve(node, active) if active and node.op in ops.SOLVES else _pushed
            for source in dict.fromkeys(source for arg in node.args for source in tangents[arg]):
                if parts := push(node, source, [tangents[arg].get(source) for arg in node.args]):
                    tangents[node][source] = functools.reduce(Tangent.__add__, parts)
    zero = ops.number(0, result.dtype)
    return [tangents[result].get(source) or Tangent(source, result.shape, zero) for source in sources]


def _pushed(node: Node, source: Node, operands: Sequence[Tangent | None]) -> list[Tangent]:
    """The terms of a node's tangent, given those of its operands. None means zero."""
    if node.op is ops.concat:  # all parts at once, or each would be padded to the whole
        parts = [
            own.dense() if own else ops.full(0, source.shape + arg.shape, arg.dtype)
            for arg, own in zip(node.args, operands, strict=True)
        ]
        return [Tangent(source, node.shape, ops.concat(*parts, axis=source.rank + node.attrs["axis"]), has_gaps=True)]
    rule = _elementwise if node.op.elementwise else _along_axes
    return [part for position, own in enumerate(operands) if own and (part := rule(node, position, own))]


def _through_solve(node: Node, active: Sequence[int]) -> Callable[..., list[Tangent]]:
    """One solve gives the Jacobians for all sources. A tangent then goes through its product with the operand."""
    from mxjit.passes.sensitivities import jacobians  # which differentiates the body

    slopes, lead = jacobians(node, active), node.args[0].rank

    def push(node: Node, source: Node, operands: Sequence[Tangent | None]) -> list[Tangent]:
        parts = []
        for position, slope in slopes.items():
            change, part = ops.local(node.args[position].type), operands[position]
            product = ops.reshaped(change, change.shape + (1,) * (node.rank - lead)) * slope
            for step in walk([ops.total(product, range(lead, change.rank))], stop={change, slope}):
                part = part and (_elementwise if step.op.elementwise else _along_axes)(step, 0, part)
            parts += [part] if part else []
        return parts

    return push


def _reverse_rule(node: Node, position: int, cotangent: Node) -> Node | None:
    shares = node.op.derivative(cotangent, node, *node.args, **node.attrs)
    return shares if isinstance(shares, Node) else shares[position]


def _elementwise(node: Node, position: int, tangent: Tangent) -> Tangent | None:
    values, rank, added = tangent.values, len(tangent.shape), node.rank - len(tangent.shape)
    if added and (lead := values.rank - rank) > 0:
        values = ops.reshaped(values, values.shape[:lead] + (1,) * added + values.shape[lead:])
    pushed = _reverse_rule(node, position, values)
    if pushed is None:
        return None
    if pushed is not values:
        pushed = _times(*pushed.args) if pushed.op is ops.mul else pushed
        pushed = ops.select(ops.eq(values, 0.0), 0.0, pushed) if tangent.has_gaps else pushed
    ties = {axis: tied + added for axis, tied in tangent.ties.items()}
    return Tangent(tangent.source, node.shape, pushed, ties, tangent.has_gaps)


def _along_axes(node: Node, position: int, tangent: Tangent) -> Tangent | None:
    """Ops that only multiply, sum and rename axes keep the diagonals."""
    axes = range(len(tangent.shape))
    if node.op is ops.contract:
        *operands, result = map(list, ops.split_spec(node.attrs["spec"]))
        return _relabelled(tangent, operands[position], node, result, node.args[1 - position], operands[1 - position])
    if node.op is ops.sum_:
        return _relabelled(tangent, axes, node, [axis for axis in axes if axis not in node.attrs["axes"]])
    if node.op is ops.transpose:
        return _relabelled(tangent, axes, node, node.attrs["order"])
    if node.op is ops.broadcast:
        return _relabelled(tangent, axes, node, range(len(axes) - node.rank, len(axes)))
    if node.op is ops.reshape and _long(tangent.shape, tangent.shape) == _long(node.shape, node.shape):
        long = iter(_long(axes, tangent.shape))
        return _relabelled(tangent, axes, node, [None if size == 1 else next(long) for size in node.shape])
    return _transposed_rule(node, position, tangent)


def _transposed_rule(node: Node, position: int, tangent: Tangent) -> Tangent | None:
    """Built on stand-ins for the operands, so that the passes used here do not walk all that comes before."""
    alone = node.rebuilt([ops.local(arg.type) for arg in node.args])
    cotangent, direction = ops.local(node.type), ops.local(node.args[position].type)
    pulled = _reverse_rule(alone, position, cotangent)
    pushed = pulled and pullback([(pulled, direction)], [cotangent])[0]
    if pushed is None:
        return None
    count = size_of(tangent.source.shape)
    directions = ops.local(replace(direction.type, shape=(count, *tangent.shape)))
    real = {alone: node, directions: ops.reshaped(tangent.dense(), directions.shape)}
    real |= zip(alone.args, node.args, strict=True)
    (stack,) = substitute(mapped([pushed], {direction: directions}, count), real)
    values = ops.reshaped(stack, tangent.source.shape + node.shape)
    return Tangent(tangent.source, node.shape, values, has_gaps=tangent.has_gaps or bool(tangent.ties))


def _relabelled(
    tangent: Tangent, own: Labels, node: Node, result: Labels, factor: Node | None = None, factors: Labels = ()
) -> Tangent:
    """The tangent through an einsum. Of a sum along a tied axis, each term is the derivative by one entry."""
    lead = [("entry", axis) for axis in range(tangent.source.rank)]
    ties = {axis: result.index(own[tied]) for axis, tied in tangent.ties.items() if own[tied] in result}
    freed: dict[Hashable, Hashable] = {own[tied]: lead[axis] for axis, tied in tangent.ties.items() if axis not in ties}
    left, right = ([freed.get(label, label) for label in labels] for labels in ([*lead, *own], factors))
    wanted, values = [*lead, *result], tangent.with_all_axes()
    sizes = zip(left, values.shape, tangent.source.shape + tangent.shape, strict=True)
    values, left = _squeezed(
        ops.broadcast_to(values, [has if label in wanted else full for label, has, full in sizes]), left
    )
    summed = [axis for axis, label in enumerate(left) if label not in wanted]
    if factor is None:
        values = ops.aligned(ops.total(values, summed), [label for label in left if label in wanted], wanted)
    elif not summed:
        values = _times(ops.aligned(values, left, wanted), ops.aligned(*_squeezed(factor, right), wanted))
    else:
        factor, right = _squeezed(factor, right)
        kept = [label for label in wanted if label in left + right]
        values = ops.aligned(ops.contract_over(values, left, factor, right, kept), kept, wanted)
    return Tangent(tangent.source, node.shape, values, ties, tangent.has_gaps)


def _times(a: Node, b: Node) -> Node:
    return b if ops.value_of(a) == 1 else a * b


def _long(labels: Labels, shape: Shape) -> list[Hashable]:
    return [label for label, size in zip(labels, shape, strict=True) if size != 1]


def _squeezed(x: Node, labels: Labels) -> tuple[Node, list[Hashable]]:
    return ops.reshaped(x, [size for size in x.shape if size != 1]), _long(labels, x.shape)
