"""Convolution and pooling: a product or a reduction over sliding windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mxjit.ir import ops
from mxjit.ir.errors import ShapeError
from mxjit.ir.types import Dim, Shape, size_of
from mxjit.passes.shapes.layer import Layer, Require, spatial_dims
from mxjit.passes.shapes.linear import Linear, Size, Sizes
from mxjit.passes.shapes.training import Training
from mxjit.passes.shapes.values import Value, aligned, contracted

if TYPE_CHECKING:
    from mxjit.passes.shapes.sizes import SizeConstraints


class _Sliding(Layer):
    """The operand is (steps, channels) or (channels, height, width). With a single channel it may lack that axis."""

    def checked_dims(self, rank: int, require: Require) -> int:
        dims = spatial_dims(self.node, rank)
        wanted = "(steps, channels)" if dims == 1 else "(channels, height, width)"
        kind = "pooling" if "function" in self.attrs else "convolution"
        require(rank in (dims, dims + 1), f"but this {kind} takes {wanted}")
        return dims

    def spatial_axes(self, rank: int) -> range:
        return range(1) if spatial_dims(self.node, rank) == 1 else range(rank - 2, rank)

    def positions(self, length: Size, width: Size, known: SizeConstraints) -> Size:
        """How many windows fit."""
        span = (width - 1) * self.geometry["dilation"] + 1
        padding, stride = self.attrs["padding"], self.attrs["stride"]

        def count(entries: int, reach: int) -> int:
            if entries + 2 * padding < reach:
                raise ShapeError(f"a kernel of {reach} does not fit in a length of {entries}", at=self.node.span)
            return int((entries + 2 * padding - reach) // stride + 1)

        counted = known.derive(self.node, [length, span], count)  # which also checks that the kernel fits
        return length + 2 * padding - span + 1 if stride == 1 else counted

    @property
    def geometry(self) -> dict[str, int]:
        attrs = self.attrs
        return {"start": -attrs["padding"], "stride": attrs["stride"], "dilation": attrs.get("dilation", 1)}

    def windows(self, x: Value, axes: Sequence[int], counts: Shape, widths: Shape, fill: float = 0.0) -> Value:
        node = x.node
        for axis, count, width in reversed(list(zip(axes, counts, widths, strict=True))):
            node = ops.windows(node, axis=x.lead + axis, count=count, size=width, **self.geometry, fill=fill)
        return x.holding(node)


class Pool(_Sliding):
    def rank(self, ranks: Sequence[int], require: Require) -> int:
        dims = self.checked_dims(ranks[0], require)
        return ranks[0] if self.attrs["size"] else ranks[0] - dims

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        x, axes, width = shapes[0], self.spatial_axes(len(shapes[0])), self.attrs["size"]
        if not width:
            return tuple(size for axis, size in enumerate(x) if axis not in axes)
        if 2 * self.attrs["padding"] > width:
            raise ShapeError("the padding of a pooling can be at most half of its kernel", at=self.node.span)
        return tuple(
            self.positions(size, Linear(width), known) if axis in axes else size for axis, size in enumerate(x)
        )

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        x, is_max = args[0], self.attrs["function"] == "max"
        pooled: Sequence[int] = self.spatial_axes(len(x.shape))
        if width := self.attrs["size"]:
            counts = tuple(shape[axis] for axis in pooled)
            x = self.windows(x, pooled, counts, (width,) * len(pooled), -math.inf if is_max else 0.0)
            pooled = [axis + 1 + place for place, axis in enumerate(pooled)]
        axes = tuple(x.lead + axis for axis in pooled)
        return x.holding(ops.max_(x.node, axes=axes) if is_max else ops.mean(x.node, axes))


class Convolve(_Sliding):
    """The kernel is PyTorch's: (outputs, inputs of a group, taps…), or transposed (inputs, outputs of a group, …)."""

    def rank(self, ranks: Sequence[int], require: Require) -> int:
        dims = self.checked_dims(ranks[0], require)
        require(ranks[1] == dims + 2, f"but the kernel of this convolution has {dims + 2} axes", 1)
        require(list(ranks[2:]) in ([], [0], [1]), "but a convolution has one vector for its bias", len(ranks) - 1)
        return dims + 1

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        (x, kernel, *bias), attrs = shapes, self.attrs
        dims, groups = spatial_dims(self.node, len(x)), attrs["groups"]
        channels = Linear(1) if len(x) == dims else x[-1 if dims == 1 else 0]
        outputs = kernel[1] * groups if attrs["transposed"] else kernel[0]
        if bias:
            outputs = bias[0][0] if bias[0] else known.number(self.node.args[2])
        ins, outs = (self.share(size, groups, ("channels", "groups"), known) for size in (channels, outputs))
        widths = [Linear(attrs["size"])] * dims if attrs["size"] else kernel[2:]
        wanted = (*((channels, outs) if attrs["transposed"] else (outputs, ins)), *widths)
        known.same(kernel, wanted, "convolve", *self.node.args[:2])
        lengths = [
            self._spread(x[axis], width) if attrs["transposed"] else self.positions(x[axis], width, known)
            for axis, width in zip(self.spatial_axes(len(x)), widths, strict=True)
        ]
        return (*lengths, outputs) if dims == 1 else (outputs, *lengths)

    def _spread(self, length: Size, width: Size) -> Size:
        reach = (length - 1) * self.geometry["stride"] + (width - 1) * self.geometry["dilation"] + 1
        return reach + 2 * self.geometry["start"] + int(self.attrs["output_padding"])

    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value:
        x, kernel, *bias = args
        is_image, group = len(shape) == 3, "g" if self.attrs["groups"] > 1 else ""
        if len(x.shape) < len(shape):
            x = x.reshaped((1, *x.shape) if is_image else (*x.shape, 1))
        x, kernel = self._grouped(x, 0 if is_image else 1), self._grouped(kernel, 0)
        taps, lengths = ("ab", shape[1:]) if is_image else ("a", shape[:1])
        axes = range(len(x.shape) - 2, len(x.shape)) if is_image else range(1)
        # The axes of an operand with these channels, as it is and in windows.
        plain, tapped = (f"{group}%shw", f"{group}%shawb") if is_image else (f"t{group}%s", f"ta{group}%s")
        if self.attrs["transposed"]:
            sums = contracted(x, plain % "c", kernel, f"{group}co{taps}", tapped % "o")
            for axis, length in zip(axes, lengths, strict=True):
                sums = sums.holding(ops.overlap(sums.node, axis=sums.lead + axis, length=length, **self.geometry))
        else:
            patches = self.windows(x, axes, lengths, kernel.shape[-len(taps) :])
            sums = contracted(patches, tapped % "c", kernel, f"{group}oc{taps}", plain % "o")
        sums = sums.reshaped(shape)
        for each in (each for each in bias if each.shape):
            shift = each.reshaped((*each.shape, 1, 1)) if is_image else each
            sums = sums.holding(sums.node + aligned(shift, sums.indices, len(shape)))
        return sums

    def _grouped(self, x: Value, axis: int) -> Value:
        groups = self.attrs["groups"]
        parts: list[Dim] = [groups, size_of(x.shape[axis : axis + 1]) // groups]
        return x if groups == 1 else x.reshaped((*x.shape[:axis], *parts, *x.shape[axis + 1 :]))
