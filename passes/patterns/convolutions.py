"""Products and reductions of sliding windows, as convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Dim, N, is_fixed
from mxjit.passes.patterns import library
from mxjit.passes.patterns.views import Labels, View, can_merge, common, either_way, merged, scaled, without

MOST_SPATIAL_AXES = 3


@dataclass(frozen=True)
class Slide:
    """Along one axis, the entry `tap` of the window `place` lies at start + place * stride + tap * dilation."""

    place: Hashable
    tap: Hashable
    count: Dim
    size: Dim
    start: int
    stride: int
    dilation: int

    @staticmethod
    def both_ways(windows: View, node: Node) -> Iterator[Slide]:
        """Places and taps can change roles, as they do in the gradient of a kernel."""
        axis, start, stride, dilation = (node.attrs[key] for key in ("axis", "start", "stride", "dilation"))
        (first, second), (count, size) = windows.labels[axis : axis + 2], windows.node.shape[axis : axis + 2]
        yield Slide(first, second, count, size, start, stride, dilation)
        yield Slide(second, first, size, count, start, dilation, stride)

    def beyond(self, length: Dim) -> int | None:
        """How far the last window reaches past an axis, if that is the same for every free length."""
        terms = [(self.count, self.stride), (self.size, self.dilation), (length, -1)]
        if any(sum(times for other, times in terms if other == dim) for dim, _ in terms if isinstance(dim, str)):
            return None
        fixed = sum(dim * times for dim, times in terms if isinstance(dim, int))
        return self.start + fixed - self.stride - self.dilation + 1


def convolved(node: Node, shared: Container[Node]) -> Node | None:
    result = View.of(node)
    first, second = result.factors()
    return _convolved(result, first, second) or _convolved(result, second, first)


def _convolved(result: View, patches: View, kernel: View) -> Node | None:
    def fits(slide: Slide) -> bool:
        is_summed = slide.size == 1 or slide.tap in without(kernel.labels, result.labels)
        return is_summed and slide.place not in kernel.labels

    x, slides = _behind_windows(patches, 0.0, fits)
    places, taps = [each.place for each in slides], [each.tap for each in slides]
    groups = common(common(x.long, kernel.labels), result.labels)
    channels, batch = without(x.long, [*result.labels, *places]), without(x.long, [*kernel.labels, *places])
    outs = without(kernel.long, patches.labels)
    axes = [batch, groups + outs, *([place] for place in places)]
    if not common(taps, kernel.labels) or not can_merge(x.sizes | kernel.sizes, [*axes, groups + channels]):
        return None
    count = merged([x.sizes[label] for label in groups])
    if isinstance(count, str) or (found := _image(x, [batch, groups + channels], slides)) is None:
        return None
    image, geometry = found
    weights = kernel.grouped([groups + outs, channels, *([tap] for tap in taps)])
    shape = (image.shape[0], weights.shape[0], *(each.count for each in slides))
    return result.from_groups(library.convolution(image, weights, **geometry, groups=count, shape=shape), axes)


def pooled(node: Node, shared: Container[Node]) -> Node | None:
    patches = View.of(node.args[0])
    reduced = [patches.labels[axis] for axis in node.attrs["axes"]]

    def fits(slide: Slide) -> bool:
        is_reduced = isinstance(slide.size, int) and (slide.size == 1 or slide.tap in reduced)
        return is_reduced and (node.op is ops.max_ or slide.dilation == 1)

    x, slides = _behind_windows(patches, -math.inf if node.op is ops.max_ else 0.0, fits)
    size = tuple(int(each.size) for each in slides)
    others = sorted(without(x.long, [each.place for each in slides]), key=lambda label: x.sizes[label] != N)
    lead = [others[:1], others[1:]]
    if math.prod(size) == 1 or not can_merge(x.sizes, lead) or (found := _image(x, lead, slides)) is None:
        return None
    image, geometry = found
    pool = library.max_pool if node.op is ops.max_ else library.avg_pool
    value = pool(image, size=size, **geometry, shape=(*image.shape[:2], *(each.count for each in slides)))
    # The reduction may run over more than the taps.
    kept = without(patches.labels, [each.tap for each in slides])
    whole = View(ops.full(0, [patches.sizes[label] for label in kept], node.dtype), kept)
    value = whole.from_groups(value, [*lead, *([each.place] for each in slides)])
    if left := tuple(kept.index(label) for label in common(kept, reduced) if whole.sizes[label] != 1):
        value = node.op(value, axes=left)
    value = ops.reshaped(value, node.shape)
    return value if node.op is ops.max_ else value * math.prod(size)


def averaged(node: Node, shared: Container[Node]) -> Node | None:
    """`pooled` makes a sum a multiple of a mean, which the graph usually divides again."""
    outer = scaled(node)
    inner = outer and scaled(outer[0])
    if not outer or not inner or View.of(inner[0]).bare().node.op is not library.avg_pool:
        return None
    return inner[0] if math.isclose(outer[1] * inner[1], 1, rel_tol=1e-15) else None


def spread(node: Node, shared: Container[Node]) -> Node | None:
    """Overlaps of a product."""
    view = result = View.of(node)
    ways: dict[Hashable, list[Slide]] = {}
    while view.node.op is ops.overlap and view.node not in shared and len(ways) < MOST_SPATIAL_AXES:
        axis = view.node.attrs["axis"]
        windows = View(view.node.args[0], [*view.labels[:axis], object(), object(), *view.labels[axis + 1 :]])
        ways[view.labels[axis]] = list(Slide.both_ways(windows, view.node))
        view = windows.bare(shared)
    if view.node.op is not ops.contract or view.node in shared or without(ways, result.labels):
        return None
    x, kernel = sorted(view.factors(), key=lambda factor: N not in factor.node.shape)
    slides = {
        label: way
        for label in common(result.labels, list(ways))
        for way in reversed(ways[label])
        if way.place not in kernel.long and way.tap not in x.long
    }
    return _spread(result, x, kernel, slides) if len(slides) == len(ways) else None


def _spread(result: View, x: View, kernel: View, slides: Mapping[Hashable, Slide]) -> Node | None:
    groups = common(common(x.long, kernel.labels), result.labels)
    channels = without(common(x.long, kernel.labels), groups)
    batch, outs = (without(common(factor.long, result.labels), groups) for factor in (x, kernel))
    sizes = x.sizes | kernel.sizes
    count = merged([sizes[label] for label in groups])
    if isinstance(count, str) or not can_merge(sizes, [batch, groups + channels, groups + outs]):
        return None
    trims = [_trim(slide, result.sizes[label]) for label, slide in slides.items()]
    if None in trims:
        return None
    lengths, padding, extra = zip(*filter(None, trims), strict=True)
    value = library.transposed_convolution(
        x.grouped([batch, groups + channels, *([slide.place] for slide in slides.values())]),
        kernel.grouped([groups + channels, outs, *([slide.tap] for slide in slides.values())]),
        **_steps(list(slides.values())),
        padding=padding,
        output_padding=extra,
        groups=count,
        shape=(*(merged([sizes[label] for label in group]) for group in (batch, groups + outs)), *lengths),
    )
    for axis, (label, slide) in enumerate(slides.items(), 2):
        value = ops.strided(value, axis, -slide.start - padding[axis - 2], result.sizes[label])
    return result.from_groups(value, [batch, groups + outs, *([label] for label in slides)])


def _trim(slide: Slide, length: Dim) -> tuple[Dim, int, int] | None:
    """The length of torch's result, what it drops at either end, and what it puts back at the last."""
    if (end := slide.beyond(length)) is None:
        return None
    if slide.start <= 0 <= -slide.start - end < slide.stride:
        return length, -slide.start, -slide.start - end
    return (length + end - slide.start, 0, 0) if isinstance(length, int) else None


def biased(node: Node, shared: Container[Node]) -> Node | None:
    """A convolution plus a number for each channel."""
    result = View.of(node)
    for term, addend in either_way(node, ops.add):
        image, bias = result.operand(term).bare(shared), result.operand(addend)
        is_convolution = image.node.op in (library.convolution, library.transposed_convolution)
        if is_convolution and len(image.node.args) == 2 and image.node not in shared and term.shape == node.shape:
            channel = image.labels[1:2]
            if bias.long == common(image.long, channel):
                value = image.node.rebuilt([*image.node.args, bias.grouped([channel])])
                return result.from_groups(value, [[label] for label in image.labels])
    return None


def _behind_windows(patches: View, fill: float, fits: Callable[[Slide], bool]) -> tuple[View, list[Slide]]:
    """What the windows slide over. Each of its spatial axes takes the label of the windows' places."""
    x = patches
    slides: dict[Hashable, Slide] = {}
    while len(slides) < MOST_SPATIAL_AXES and (windows := x.bare()).node.op is ops.windows:
        node, axis = windows.node, windows.node.attrs["axis"]
        slide = next(filter(fits, Slide.both_ways(windows, node)), None)
        if slide is None or slides.keys() & {slide.place, slide.tap}:
            break
        end = slide.beyond(node.args[0].shape[axis])
        if node.attrs["fill"] != fill and (slide.start < 0 or end is None or end > 0):
            break
        slides[slide.place] = slide
        x = View(node.args[0], [*windows.labels[:axis], slide.place, *windows.labels[axis + 2 :]])
    return x, [slides[label] for label in x.labels if label in slides]


def _image(x: View, lead: Sequence[Labels], slides: Sequence[Slide]) -> tuple[Node, dict[str, Any]] | None:
    """The operand, without what no window reaches, and the geometry that gives as many windows as are wanted."""
    image, padding = x.grouped([*lead, *([slide.place] for slide in slides)]), []
    for axis, slide in enumerate(slides, 2):
        length, before = image.shape[axis], max(-slide.start, 0)
        if (end := slide.beyond(length)) is None:
            return None
        # Less than a stride too much makes no further window.
        after = before if end <= before < end + slide.stride else max(end, 0)
        unused = -end if after >= end + slide.stride else 0
        if unused or slide.start > 0:
            if not is_fixed([length]) or max(slide.start, 0) >= int(length) - unused:
                return None
            image = ops.slice_(image, axis=axis, start=max(slide.start, 0), stop=int(length) - unused)
        padding.append((before, after))
    return image, {**_steps(slides), "padding": tuple(padding)}


def _steps(slides: Sequence[Slide]) -> dict[str, tuple[int, ...]]:
    return {"stride": tuple(each.stride for each in slides), "dilation": tuple(each.dilation for each in slides)}
