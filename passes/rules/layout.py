"""Move fewer elements: merge chains of layout ops, put broadcasts last, and fold layout into sums and products."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, broadcast_shapes, is_fixed
from mxjit.passes.rewrite import LAYOUT, RuleSet, Site, beneath_layout
from mxjit.passes.rules.identities import ELEMENTWISE

LAYOUTS = RuleSet()
rule = LAYOUTS.rule

REDUCTIONS = frozenset({ops.sum_, ops.max_, ops.prod, ops.logsumexp})


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if dim != 1]


def squeezed(shape: Shape) -> Shape:
    return tuple(dim for dim in shape if dim != 1)


def padded_shape(shape: Shape, rank: int) -> Shape:
    """The shape as broadcasting sees it beside one of this rank."""
    return (1,) * (rank - len(shape)) + shape


def _source(broadcast: Node) -> Node:
    """What a broadcast stretches, with the result's rank."""
    return ops.reshaped(broadcast.args[0], padded_shape(broadcast.args[0].shape, broadcast.rank))


def _filling(node: Node) -> float | None:
    """The number that fills the whole array, if one does."""
    return ops.value_of(node.args[0] if node.op is ops.broadcast else node)


@rule(on={ops.reshape, ops.broadcast, ops.slice_, ops.concat})
def unchanged_layout(node: Node) -> Node | None:
    """A layout op that changes nothing → its operand."""
    return node.args[0] if node.args[0].shape == node.shape else None


@rule(on=LAYOUT, operand={ops.const, ops.broadcast})
def rearrange_filled(node: Node) -> Node | None:
    """One number, broadcast and rearranged → one broadcast."""
    (x,) = node.args
    if x.op is ops.const:
        return None if node.op is ops.broadcast else x
    return None if x.args[0].rank else x.args[0]


@rule(on={ops.reshape}, operand={ops.reshape})
def merge_reshapes(node: Node) -> Node:
    """Two reshapes → one."""
    return ops.reshaped(node.args[0], node.shape)


@rule(on={ops.transpose}, operand={ops.transpose})
def merge_transposes(node: Node) -> Node:
    """Two transposes → one."""
    return ops.transposed(node.args[0], node.attrs["order"])


@rule(on={ops.slice_}, operand={ops.slice_})
def merge_slices(node: Node) -> Node | None:
    """Two slices along an axis → one."""
    inner, outer = node.args[0].attrs, node.attrs
    if inner["axis"] != outer["axis"]:
        return None
    return node.rebuilt(node.args[0].args, start=inner["start"] + outer["start"], stop=inner["start"] + outer["stop"])


@rule(on={ops.flip}, operand={ops.flip})
def flip_twice(node: Node) -> Node | None:
    """Two flips along an axis → none."""
    return node.args[0].args[0] if node.args[0].attrs == node.attrs else None


@rule(on={ops.transpose, ops.broadcast})
def only_unit_axes_move(node: Node) -> Node | None:
    """A transpose or broadcast of unit axes → a reshape."""
    (x,) = node.args
    order = [axis for axis in node.attrs.get("order", ()) if x.shape[axis] != 1]
    if x.op is ops.const or order != sorted(order) or squeezed(x.shape) != squeezed(node.shape):
        return None
    return ops.reshaped(x, node.shape)


@rule(on={ops.reshape, ops.transpose, ops.broadcast, ops.slice_}, operand={ops.broadcast})
def broadcast_last(node: Node) -> Node | None:
    """A layout op on a broadcast → a broadcast of that op."""
    wide = node.args[0]
    if node.op is ops.broadcast:
        return wide.args[0]
    source = _source(wide)
    if node.op is ops.reshape:
        if squeezed(wide.shape) != squeezed(node.shape):
            return None
        sizes = (source.shape[axis] for axis in long_axes(wide.shape))
        return ops.reshaped(source, [1 if dim == 1 else next(sizes) for dim in node.shape])
    return source if node.op is ops.slice_ and source.shape[node.attrs["axis"]] == 1 else node.rebuilt([source])


@rule(on=ELEMENTWISE, operand={ops.broadcast})
def broadcast_implicitly(node: Node) -> Node:
    """An elementwise op on a broadcast → that op on its operand."""
    return node.op(*(arg.args[0] if arg.op is ops.broadcast else arg for arg in node.args))


@rule(on=ELEMENTWISE | {ops.broadcast}, operand={ops.reshape})
def drop_leading_unit_axes(node: Node) -> Node | None:
    """A reshape that adds what broadcasting adds anyway → its operand."""
    args = tuple(
        arg.args[0] if arg.op is ops.reshape and padded_shape(arg.args[0].shape, arg.rank) == arg.shape else arg
        for arg in node.args
    )
    if args == node.args or (node.op.elementwise and broadcast_shapes(*(arg.shape for arg in args)) != node.shape):
        return None
    return node.rebuilt(args)


@rule(on={ops.cast})
def cast_back(node: Node) -> Node | None:
    """Integers, cast to floats and back → those integers."""
    inner, rearranged = beneath_layout(node.args[0])
    return rearranged(inner.args[0]) if inner.op is ops.cast and node.dtype == "i64" else None


@rule(on={ops.slice_}, operand={ops.concat})
def slice_of_concat(node: Node) -> Node | None:
    """A slice within one part of a concatenation → a slice of that part."""
    axis, first, last = node.attrs["axis"], node.attrs["start"], node.attrs["stop"]
    if node.args[0].attrs["axis"] != axis:
        return None
    for part, start, stop in ops.part_bounds(node.args[0].args, axis):
        if start <= first and last <= stop:
            return ops.slice_(part, axis=axis, start=first - start, stop=last - start)
    return None


@rule(on={ops.concat}, operand={ops.concat, ops.slice_, ops.broadcast})
def merge_concat_parts(node: Node, site: Site) -> Node | None:
    """Nested concatenations, adjoining slices and runs of zeros → fewer parts."""
    axis = node.attrs["axis"]
    parts: list[Node] = []
    for arg in node.args:
        nested = arg.op is ops.concat and arg.attrs["axis"] == axis and arg not in site.shared
        for part in arg.args if nested else [arg]:
            joined = _joined(parts[-1], part, axis) if parts else None
            parts[len(parts) - bool(joined) :] = [joined or part]
    return None if tuple(parts) == node.args else ops.concat(*parts, axis=axis)


def _joined(first: Node, second: Node, axis: int) -> Node | None:
    """Two neighbours in a concat as one part, if they are both zeros or adjoining slices."""
    if _filling(first) == _filling(second) == 0:
        return ops.zeros_along(first, axis, ops.extent(first, axis) + ops.extent(second, axis))
    if first.op is second.op is ops.slice_ and first.args == second.args:
        left, right = first.attrs, second.attrs
        if left["axis"] == right["axis"] == axis and left["stop"] == right["start"]:
            return first.rebuilt(first.args, stop=right["stop"])
    return None


@rule(on={ops.add}, operand={ops.concat}, whole=True)
def sum_of_padded(node: Node, site: Site) -> Node | None:
    """A sum of arrays padded with zeros, as the gradients of slices are → one concatenation."""
    terms = _addends(node, site)
    padded = [
        term.op is ops.concat and term.shape == node.shape and any(_filling(part) == 0 for part in term.args)
        for term in terms
    ]
    axes = [term.attrs["axis"] if is_padded else None for term, is_padded in zip(terms, padded, strict=True)]
    for axis in range(node.rank):
        chosen = [term for term, along in zip(terms, axes, strict=True) if along == axis]
        if len(chosen) > 1 and (merged := _side_by_side(chosen, axis)):
            return sum((term for term, along in zip(terms, axes, strict=True) if along != axis), merged)
    return None


def _addends(node: Node, site: Site) -> list[Node]:
    terms, pending = [], [node]
    while pending:
        term = pending.pop()
        if term.op is ops.add and (term is node or (term not in site.shared and term.args[0] is not term.args[1])):
            pending += reversed(term.args)
        else:
            terms.append(term)
    return terms


def _side_by_side(padded: Sequence[Node], axis: int) -> Node | None:
    pieces: dict[tuple[int, int], Node] = {}
    for part, start, stop in (bounds for term in padded for bounds in ops.part_bounds(term.args, axis)):
        if _filling(part) != 0:
            pieces[start, stop] = pieces[start, stop] + part if (start, stop) in pieces else part
    parts, reached = [], 0
    for start, stop in sorted(pieces):
        if start < reached:
            return None
        parts += [ops.zeros_along(padded[0], axis, start - reached)] if start > reached else []
        parts.append(pieces[start, stop])
        reached = stop
    left = ops.extent(padded[0], axis) - reached
    return ops.concat(*parts, *([ops.zeros_along(padded[0], axis, left)] if left else []), axis=axis)


@rule(on=REDUCTIONS)
def reduce_unit_axes(node: Node) -> Node | None:
    """A reduction over unit axes → a reshape."""
    (x,) = node.args
    return ops.reshaped(x, node.shape) if all(x.shape[axis] == 1 for axis in node.attrs["axes"]) else None


@rule(on=REDUCTIONS, operand={ops.reshape, ops.transpose})
def reduce_before_layout(node: Node) -> Node | None:
    """A reduction of a rearranged array → a reduction of the original."""
    moved, axes = node.args[0], node.attrs["axes"]
    (x,) = moved.args
    if moved.op is ops.transpose:
        order = moved.attrs["order"]
        kept = [source for axis, source in enumerate(order) if axis not in axes]
        reduced = node.op(x, axes=tuple(sorted(order[axis] for axis in axes)))
        return ops.transposed(reduced, [sorted(kept).index(source) for source in kept])
    if squeezed(x.shape) != squeezed(moved.shape):
        return None
    sources = dict(zip(long_axes(moved.shape), long_axes(x.shape), strict=True))
    return ops.reshaped(node.op(x, axes=tuple(sources[axis] for axis in axes if axis in sources)), node.shape)


@rule(on={ops.sum_, ops.max_}, operand={ops.sum_, ops.max_})
def merge_reductions(node: Node, site: Site) -> Node | None:
    """Two sums → one, and so for maxima."""
    inner = node.args[0]
    if inner.op is not node.op or inner in site.shared:
        return None
    kept = [axis for axis in range(inner.args[0].rank) if axis not in inner.attrs["axes"]]
    axes = sorted([*inner.attrs["axes"], *(kept[axis] for axis in node.attrs["axes"])])
    return node.rebuilt(inner.args, axes=tuple(axes))


@rule(on={ops.sum_}, operand={ops.broadcast})
def sum_of_broadcast(node: Node) -> Node | None:
    """A sum of copies → a multiple."""
    wide, axes = node.args[0], node.attrs["axes"]
    source = _source(wide)
    repeated = [axis for axis in axes if source.shape[axis] != wide.shape[axis]]
    if not is_fixed([wide.shape[axis] for axis in repeated]):
        return None
    return ops.sum_(source, axes=axes) * math.prod(ops.extent(wide, axis) for axis in repeated)


def sides(contraction: Node) -> list[tuple[Node, str, Node, str]]:
    """Each operand and its labels, with the other and its labels."""
    (a, b), (left, right, _) = contraction.args, ops.split_spec(contraction.attrs["spec"])
    return [(a, left, b, right), (b, right, a, left)]


@rule(on={ops.contract}, operand={ops.transpose})
def contract_transposed(node: Node) -> Node:
    """A contraction of a transpose → one with other labels."""
    operands = [
        (x.args[0], "".join(labels[x.attrs["order"].index(axis)] for axis in range(x.rank)))
        if x.op is ops.transpose
        else (x, labels)
        for x, labels, _, _ in sides(node)
    ]
    (a, left), (b, right) = operands
    return ops.contract(a, b, spec=f"{left},{right}->{ops.split_spec(node.attrs['spec'])[2]}")


@rule(on={ops.transpose}, operand={ops.contract})
def transpose_contraction(node: Node, site: Site) -> Node | None:
    """A transposed contraction → one with other labels."""
    product = node.args[0]
    if product in site.shared:
        return None
    left, right, result = ops.split_spec(product.attrs["spec"])
    return product.rebuilt(product.args, spec=f"{left},{right}->{''.join(result[i] for i in node.attrs['order'])}")


@rule(on={ops.contract}, operand={ops.broadcast})
def contract_broadcast(node: Node) -> Node | None:
    """A contraction of a broadcast → one without the axis along which it is constant."""
    result = ops.split_spec(node.attrs["spec"])[2]
    for wide, labels, other, others in sides(node):
        if wide.op is not ops.broadcast:
            continue
        source = _source(wide)
        varying = [axis for axis in range(wide.rank) if source.shape[axis] == wide.shape[axis] != 1]
        own = "".join(labels[axis] for axis in varying)
        summed = [axis for axis, label in enumerate(others) if label not in own + result]
        others = "".join(label for axis, label in enumerate(others) if axis not in summed)
        kept = "".join(label for label in result if label in own + others)
        a, b = ops.reshaped(source, [wide.shape[axis] for axis in varying]), ops.total(other, summed)
        if set(own) <= set(kept):
            return ops.aligned(a, own, result) * ops.aligned(b, others, result)
        return ops.aligned(ops.contract(a, b, spec=f"{own},{others}->{kept}"), kept, result)
    return None
