"""The parts of attention: heads, the causal mask and rotary positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mxjit.ir import ops
from mxjit.ir.types import Shape, size_of
from mxjit.passes.shapes.layer import Layer, Require
from mxjit.passes.shapes.linear import Linear, Sizes
from mxjit.passes.shapes.training import Training
from mxjit.passes.shapes.values import Value, column, counter

if TYPE_CHECKING:
    from mxjit.passes.shapes.sizes import SizeConstraints

_SEQUENCES = "but attention takes sequences"


class SplitHeads(Layer):
    def rank(self, ranks: Sequence[int], require: Require) -> int:
        require(ranks[0] == 2, _SEQUENCES)
        return 4 if self.attrs["groups"] else 3

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        (steps, features), heads, groups = shapes[0], self.attrs["heads"], self.attrs["groups"]
        stack = (self.share(Linear(heads), groups, ("heads", "groups"), known), Linear(groups)) if groups else ()
        return (*(stack or [Linear(heads)]), steps, self.share(features, heads, ("features", "heads"), known))

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        return _stack_reversed(args[0].reshaped((*shape[-2::-1], shape[-1])))


class MergeHeads(Layer):
    def rank(self, ranks: Sequence[int], require: Require) -> int:
        require(0 < ranks[0] < 5, "so its parts cannot be joined")
        return min(2, max(1, ranks[0] - 1))

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        x = shapes[0]
        stack, steps = (x[:-2], x[-2:-1]) if len(x) > 2 else (x[:-1], ())
        if parts := math.prod(known.solver.value(size) or 0 for size in stack):
            return (*steps, x[-1] * parts)
        return (*steps, known.derive(self.node, (*stack, x[-1]), lambda *sizes: math.prod(sizes)))

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        return (_stack_reversed(args[0]) if len(args[0].shape) > 2 else args[0]).reshaped(shape)


def _stack_reversed(x: Value) -> Value:
    """With all of its own axes but the last in the opposite order."""
    last = x.node.rank - 1
    return x.holding(ops.transposed(x.node, [*range(x.lead), *reversed(range(x.lead, last)), last]))


class Causal(Layer):
    def rank(self, ranks: Sequence[int], require: Require) -> int:
        require(ranks[0] >= 2, _SEQUENCES)
        return ranks[0]

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        return args[0].holding(ops.select(ops.le(counter(shape[-1]), column(shape[-2])), args[0].node, -math.inf))


class Rotary(Layer):
    def rank(self, ranks: Sequence[int], require: Require) -> int:
        require(ranks[0] >= 2, "but rotary positions take (steps, features)")
        return ranks[0]

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        self.share(shapes[0][-1], 2 * self.attrs["heads"], ("features, in pairs,", "heads"), known)
        return shapes[0]

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        x, heads, halves = args[0], self.attrs["heads"], self.attrs["halves"]
        pairs = size_of(shape[-1:]) // heads // 2
        rates = self.attrs["base"] ** (counter(pairs) / -float(pairs))
        angles = ops.reshaped(column(shape[-2]) * rates, (shape[-2], 1, pairs))
        paired = x.reshaped((*shape[:-1], heads, *((2, pairs) if halves else (pairs, 2)))).node
        axis = paired.rank - 1 - halves
        a, b = (ops.element(paired, axis, part) for part in (0, 1))
        cos, sin = ops.cos(angles), ops.sin(angles)
        return x.holding(ops.stack([a * cos - b * sin, a * sin + b * cos], axis)).reshaped(shape)
