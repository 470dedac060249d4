"""`W ∗ x`, and what runs along the channels of an image."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import notation
from mxjit.ir.node import Node
from mxjit.reading.algebra.forms import Resolved, is_capital, parameter_stem
from mxjit.reading.rules import STRUCTURE, guess, rule

KERNEL_SIZE = 3
_CONVOLVED = {"data": {"x": (2, 4, 4)}}


def may_be_kernel(node: Node) -> bool:
    stem = parameter_stem(node)
    return is_capital(stem) or stem in ("w", "k", "f", "theta")


def convolved(graph: Resolved, product: Node, factors: Sequence[Node]) -> Node | None:
    """The convolution that a product is, if one factor is a kernel for the other."""
    if len(factors) != 2 or product.attrs["sign"] != "*":
        return None
    kernel, x = sorted(factors, key=lambda factor: graph.forms[factor].data)
    axes, (of_kernel, of_x) = graph.forms[kernel].rank, (graph.forms[kernel], graph.forms[x])
    fits = not of_kernel.data and of_x.data and (axes, of_x.rank) in ((3, 2), (4, 3), (4, 2))
    return _star_convolves(graph, kernel, x) if fits and (product.attrs.get("star") or axes == 4) else None


@rule(STRUCTURE, "y = W ∗ x", "y = W ∗ x; W ∈ ℝ^{4 × 2 × 3 × 3}", leaves="y = a ∗ x", data={"x": (2, 5, 5)})
def _star_convolves(graph: Resolved, kernel: Node, x: Node) -> Node:
    """`W ∗ x` on an image, or with a kernel of three axes, is PyTorch's convolution, by default of 3 × 3."""
    dims, size = graph.forms[kernel].rank - 2, None if graph.is_laid_out(kernel) else KERNEL_SIZE
    if size or dims == 1:
        kind = f"{size} × {size}" if size else f"along its {'last' if graph.leaning.channels_first else 'first'} axis"
        chosen = f"{graph.name(kernel)} ∗ {graph.name(x)} is a convolution, {kind}, with no padding"
        guess(chosen, "give the kernel a shape, or write Conv(x, …) for more options", kernel.span)
    is_turned = dims == 1 and graph.leaning.channels_first
    x = graph.add(notation.transposed(x), 2) if is_turned else x
    node = graph.add(notation.convolve(x, kernel, dims=dims, size=size, **notation.CONVOLUTION), dims + 1, learnt=True)
    return graph.add(notation.transposed(node), 2, learnt=True, channels_first=True) if is_turned else node


@rule(STRUCTURE, "y = [Conv(x, 2, 1), x]", "y = concat(Conv(x, 2, 1), x, axis=0)", leaves="y = [x, x]", **_CONVOLVED)
def joined_channels(graph: Resolved, old: Node, images: Sequence[Node]) -> Node:
    """Where one of them comes from a convolution, a pooling or a norm, images are joined along their channels."""
    guess("the images are joined along their channels", "write concat(…, axis=…) for another axis", old.span)
    node = notation.joined(*images, separator=";", stack=False)
    return graph.add(node, graph.rank_of(node), learnt=True, channels_first=True)


@rule(STRUCTURE, "y = softmax(Conv(x, 3))", "y = softmax(Conv(x, 3), axis=0)", leaves="y = softmax(x)", **_CONVOLVED)
def along_channels(graph: Resolved, old: Node, image: Node) -> Node:
    """The softmax of such an image runs along its channels."""
    function = old.attrs["function"]
    guess(f"{function} runs along the channels", f"write {function}(…, axis=…) for another axis", old.span)
    node = notation.along(image, function=function, axis=0)
    return graph.add(node, graph.rank_of(node), learnt=True, channels_first=True)
