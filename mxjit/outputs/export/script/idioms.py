"""Groups of ops in a batched graph that a person would write as one call. Only scripts have these ops."""

from __future__ import annotations

from collections.abc import Container
from typing import Final

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op, no_rule
from mxjit.ir.types import Type, is_fixed
from mxjit.outputs.export.products import with_plain_products
from mxjit.outputs.export.script.training_mode import batch_norm
from mxjit.passes.patterns import Matcher, with_library_ops, with_matches
from mxjit.passes.patterns.views import either_way, known, scaled

# (x[, gain[, bias]]), along the last axis.
layer_norm, rms_norm = (Op(name, no_rule, lambda x, *affine, eps: x) for name in ("layer_norm", "rms_norm"))
# The same for an image, whose channels follow the batch.
group_norm = Op("group_norm", no_rule, lambda x, *affine, groups, eps: x)
# (x): `count` entries along an axis from `start` on, with `fill` for those outside it.
run = Op("run", no_rule, lambda x, *, axis, count, **at: Type(x.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
# (integers): whether each is not 0.
truth = Op("truth", no_rule, lambda x: Type("bool", x.shape))

# For each norm, the operands that it has without a gain or a bias, and with all that it can take.
_OPERANDS: Final = {layer_norm: (1, 3), rms_norm: (1, 2), group_norm: (1, 3), batch_norm: (3, 5)}


def with_idioms(graph: Graph) -> Graph:
    masked = with_matches(graph, {ops.take: [_mask]})
    matchers: dict[Op, list[Matcher]] = {
        ops.windows: [_run],
        ops.normalize: [_layer_norm],
        ops.reshape: [_group_norm],
        ops.div: [_rms_norm],
        ops.mul: [_affine],
        ops.add: [_affine],
    }
    return with_plain_products(with_matches(with_library_ops(masked), matchers))


def _mask(node: Node, shared: Container[Node]) -> Node | None:
    """A look-up in a table of two numbers is a choice between them, by what may as well be truth values."""
    table, index = node.args
    if table.shape != (2,) or (entries := known(table)) is None:
        return None
    return ops.select(truth(index), *(ops.number(entry) for entry in entries[::-1]))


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
