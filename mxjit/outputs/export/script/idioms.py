"""Groups of ops in a batched graph that a person would write as one call. Only scripts have these ops."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Final

from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.node import Node, Op, no_rule
from mxjit.ir.types import Shape, Type, is_fixed
from mxjit.outputs.export.products import with_plain_products
from mxjit.outputs.export.script.training_mode import batch_norm
from mxjit.passes.cleanup import merge_common
from mxjit.passes.decompose import expand
from mxjit.passes.loops import rewrite_loops
from mxjit.passes.patterns import Matcher, with_library_ops, with_matches
from mxjit.passes.patterns.views import either_way, known, scaled
from mxjit.passes.pipeline import Pipeline

# (x[, gain[, bias]]), along the last axis.
layer_norm, rms_norm = (Op(name, no_rule, lambda x, *affine, eps: x) for name in ("layer_norm", "rms_norm"))
# The same for an image, whose channels follow the batch.
group_norm = Op("group_norm", no_rule, lambda x, *affine, groups, eps: x)
# (x): `count` entries along an axis from `start` on, with `fill` for those outside it.
run = Op("run", no_rule, lambda x, *, axis, count, **at: Type(x.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
# (*parts), joined along a new axis.
stacked = Op(
    "stack", no_rule, lambda x, *others, axis: Type(x.dtype, (*x.shape[:axis], 1 + len(others), *x.shape[axis:]))
)
# (x, angles): each pair along the axis, turned by its angle.
rotated = Op("rotated", no_rule, lambda x, angles, *, axis: x)
# (integers): whether each is not 0.
truth = Op("truth", no_rule, lambda x: Type("bool", x.shape))

# For each norm, the operands that it has without a gain or a bias, and with all that it can take.
_OPERANDS: Final = {layer_norm: (1, 3), rms_norm: (1, 2), group_norm: (1, 3), batch_norm: (3, 5)}


def with_idioms(graph: Graph) -> Graph:
    graph = expand(graph, lambda node: node.op in ops.SPECIAL)  # too long for one expression
    graph = with_matches(Pipeline().clean(rewrite_loops(graph, _with_layouts_inside)), {ops.take: [_mask]})
    matchers: dict[Op, list[Matcher]] = {
        ops.windows: [_run],
        ops.normalize: [_layer_norm],
        ops.reshape: [_group_norm],
        ops.concat: [_stack],
        ops.div: [_rms_norm],
        ops.mul: [_affine],
        ops.add: [_affine],
    }
    graph = with_matches(with_matches(with_library_ops(graph), matchers), {batch_norm: [_channels_first]})
    return merge_common(with_matches(with_plain_products(graph), {}), [])


def _with_layouts_inside(loop: ops.Loop) -> list[Node]:
    """A person takes one layer's weights and then turns them, rather than turning those of all layers."""
    steps, inside = dict(loop.steps), {}
    for step, sequence in loop.steps.items():
        if sequence.op is ops.transpose and sequence.attrs["order"][0] == 0:
            (whole,) = sequence.args
            steps[own := ops.step_of(whole)] = whole
            inside[step] = ops.transposed(own, [axis - 1 for axis in sequence.attrs["order"][1:]])
    return replace(loop, steps=steps).with_roots(substitute(loop.roots, inside)).results()


def _channels_first(node: Node, shared: Container[Node]) -> Node:
    axis = node.rank - 1 - node.attrs["after"]
    norm = node.rebuilt([ops.move_axis(node.args[0], axis, 1), *node.args[1:]], after=node.rank - 2)
    return ops.move_axis(norm, 1, axis)


def _stack(node: Node, shared: Container[Node]) -> Node | None:
    axis = node.attrs["axis"]
    shape = node.shape[:axis] + node.shape[axis + 1 :]
    if not all(part.op is ops.reshape and part.args[0].shape == shape for part in node.args):
        return None
    parts = [part.args[0] for part in node.args]
    return _rotated(parts, axis, node.shape) or stacked(*parts, axis=axis)


def _rotated(parts: Sequence[Node], axis: int, shape: Shape) -> Node | None:
    """`[a cos θ - b sin θ, a sin θ + b cos θ]`, where a and b are the two entries of one array along the axis."""
    if [part.op for part in parts] != [ops.sub, ops.add]:
        return None
    first, second = ([_turned(term, axis, shape) for term in part.args] for part in parts)
    if first[0] is None:
        return None
    x, _, _, angles = first[0]
    wanted = [(x, entry, op, angles) for entry, op in ((0, ops.cos), (1, ops.sin), (0, ops.sin), (1, ops.cos))]
    return rotated(x, angles, axis=axis) if first == wanted[:2] and set(second) == set(wanted[2:]) else None


def _turned(term: Node, axis: int, shape: Shape) -> tuple[Node, int, Op, Node] | None:
    """An entry of an array times a sine or cosine: the array, which entry, the function and its angles."""
    for entry, wave in either_way(term, ops.mul):
        part = _unshaped(entry)
        is_entry = part.op is ops.slice_ and part.attrs["axis"] == axis and part.args[0].shape == shape
        if is_entry and entry.shape == shape[:axis] + shape[axis + 1 :] and wave.op in (ops.cos, ops.sin):
            return part.args[0], part.attrs["start"], wave.op, wave.args[0]
    return None


def _mask(node: Node, shared: Container[Node]) -> Node | None:
    """A mask is looked up in [-∞, 0], and torch's users give it as truth values."""
    table, index = node.args
    if table.shape != (2,) or (entries := known(table)) is None or entries.tolist() != [-math.inf, 0]:
        return None
    return ops.select(truth(index), 0.0, -math.inf)


def _run(node: Node, shared: Container[Node]) -> Node | None:
    at = {key: node.attrs[key] for key in ("axis", "count", "start", "stride", "fill")}
    return ops.reshaped(run(*node.args, **at), node.shape) if node.attrs["size"] == 1 else None


def _layer_norm(node: Node, shared: Container[Node]) -> Node:
    axis, last = node.attrs["axis"], node.rank - 1
    return ops.move_axis(layer_norm(ops.move_axis(node.args[0], axis, last), eps=node.attrs["eps"]), last, axis)


def _group_norm(node: Node, shared: Container[Node]) -> Node | None:
    norm = node.args[0]
    if norm.op is not layer_norm or norm in shared or norm.rank != 3 or len(norm.args) > 1 or node.rank < 2:
        return None
    if norm.shape[0] != node.shape[0] or not is_fixed(node.shape[1:]) or ops.extent(node, 1) % ops.extent(norm, 1):
        return None
    return group_norm(ops.reshaped(norm.args[0], node.shape), groups=norm.shape[1], eps=norm.attrs["eps"])


def _rms_norm(node: Node, shared: Container[Node]) -> Node | None:
    """`x / sqrt(mean(x²) + eps)`."""
    x, root = node.args
    if x.shape != node.shape or not x.shape or root.shape != (*x.shape[:-1], 1) or not is_fixed(x.shape[-1:]):
        return None
    root = _unshaped(root)
    for mean, eps in either_way(_unshaped(root.args[0]), ops.add) if root.op is ops.sqrt else ():
        total, share = scaled(_unshaped(mean)) or (mean, 0.0)
        total = _unshaped(total)
        if total.op is ops.sum_ and total.attrs["axes"] == (x.rank - 1,) and share == 1 / ops.extent(x, x.rank - 1):
            square = total.args[0]
            is_power = square.op is ops.pow_ and square.args[0] is x and ops.value_of(square.args[1]) == 2
            if (is_power or (x, x) in either_way(square, ops.mul)) and ops.value_of(eps) is not None:
                return rms_norm(x, eps=ops.value_of(eps))
    return None


def _unshaped(node: Node) -> Node:
    return node.args[0] if node.op is ops.reshape else node


def _affine(node: Node, shared: Container[Node]) -> Node | None:
    """A norm times its gain, and then plus its bias."""
    for norm, vector in either_way(node, node.op):
        if norm.op in _OPERANDS and norm not in shared:
            bare, most = _OPERANDS[norm.op]
            after = norm.rank - 2 if norm.op is group_norm else norm.attrs.get("after", 0)
            channels = norm.shape[-1 - after]
            is_next = len(norm.args) == bare + (node.op is ops.add) < most
            if is_next and vector.shape == (channels, *[1] * after):
                return norm.rebuilt([*norm.args, ops.reshaped(vector, [channels])])
    return None
