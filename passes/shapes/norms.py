"""Normalisation by channels, which are the first axis of an image and the last of a vector or a sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, is_fixed, size_of
from mxjit.passes.shapes.layer import Layer, Require
from mxjit.passes.shapes.linear import Sizes
from mxjit.passes.shapes.training import Training
from mxjit.passes.shapes.values import Value, aligned, elementwise, joint_extents, spread

if TYPE_CHECKING:
    from mxjit.passes.shapes.sizes import SizeConstraints


def _channel_axis(rank: int) -> int:
    return int(rank == 2)


class _ByChannels(Layer):
    """After the operand come vectors with an entry for each channel. The last two, if present, scale and shift."""

    def rank(self, ranks: Sequence[int], require: Require) -> int:
        require(ranks[0] > 0, "so it has no channels to normalise")
        for place in range(1, len(ranks)):
            require(ranks[place] == 1, "but must have an entry for each channel", place)
        return ranks[0]

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        x = shapes[0]
        for vector, shape in zip(self.node.args[1:], shapes[1:], strict=True):
            known.same(shape, [x[_channel_axis(len(x))]], "normalise", self.node.args[0], vector)
        known.inner.append(x[_channel_axis(len(x))])
        return x

    def along_channels(self, vector: Value, rank: int) -> Value:
        return vector.reshaped((*vector.shape, *[1] * (rank - 1 - _channel_axis(rank))))

    def affine(self, x: Value, vectors: Sequence[Value]) -> Value:
        for op, vector in zip((ops.mul, ops.add), vectors, strict=False):
            x = elementwise(op, [x, self.along_channels(vector, len(x.shape))])
        return x


class GroupNorm(_ByChannels):
    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        if groups := self.attrs["groups"]:
            self.share(shapes[0][_channel_axis(len(shapes[0]))], groups, ("channels", "groups"), known)
        return super().sizes(shapes, known)

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        x, axis, eps = args[0], _channel_axis(len(shape)), self.attrs["eps"]
        channels = size_of(shape[axis : axis + 1])
        groups = self.attrs["groups"] or channels
        if not axis and is_fixed(shape):
            normal = ops.normalize(x.reshaped((groups, size_of(shape) // groups)).node, axis=x.lead + 1, eps=eps)
        else:
            parts = x.reshaped((*shape[:axis], groups, channels // groups, *shape[axis + 1 :])).node
            within = [each for each in range(x.lead, parts.rank) if each != x.lead + axis]
            centred = parts - ops.with_unit_axes(ops.mean(parts, within), within)
            normal = centred / ops.sqrt(ops.with_unit_axes(ops.mean(centred * centred, within), within) + eps)
        return self.affine(x.holding(normal).reshaped(shape), args[1:])


class BatchNorm(_ByChannels):
    """The statistics pool the rows, all axes but the channels, and any index that they do not have themselves."""

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        x, kept = spread(args[0], joint_extents(args[:3])), args[1:3]
        own = tuple(index for index in x.indices if index in kept[0].indices)
        stay = {*map(x.indices.index, own), x.lead + _channel_axis(len(shape))}
        pooled = [axis for axis in range(x.node.rank) if axis not in stay]
        # Within the sum, since masking gives each row a length of its own.
        count = ops.over_rows(training.present * ops.count_of([x.node.shape[axis] for axis in pooled], "f64"))

        def moment(terms: Node, running: Value) -> tuple[Node, Node]:
            """The batch's, and the one that is in force, ready to broadcast."""
            batch = ops.over_rows(ops.total(terms, pooled) * training.present) / count
            used = ops.select(training.is_on, batch, aligned(running, own, 1))
            return batch, aligned(self.along_channels(Value(used, own), len(shape)), x.indices, len(shape))

        mean, centre = moment(x.node, kept[0])
        centred = x.node - centre
        variance, scale = moment(centred * centred, kept[1])
        unbiased = variance * (count / ops.maximum(count - 1.0, 1.0))
        training.observed += [(self.node.args[1], Value(mean, own)), (self.node.args[2], Value(unbiased, own))]
        return self.affine(x.holding(centred / ops.sqrt(scale + self.attrs["eps"])), args[3:])
