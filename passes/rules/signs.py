"""What can be proved of a value's range by looking a few ops back. NaN is allowed for: it stays NaN either way."""

from __future__ import annotations

from mxjit.ir import ops, reserved
from mxjit.ir.node import Node
from mxjit.passes.rewrite import LAYOUT

DEPTH = 8

_NEVER_NEGATIVE = {
    *(ops.exp, ops.abs_, ops.sqrt, ops.relu, ops.sigmoid, ops.softplus, ops.softmax),
    *(ops.cosh, ops.hypot, ops.erfc, ops.iota, ops.uniform),
}
# Of operands that all have the property, these give a result that has it.
_KEEPS_SIGN = {
    *(*LAYOUT, ops.concat, ops.take, ops.detach),
    *(ops.sum_, ops.over_rows, ops.max_, ops.minimum, ops.mul, ops.div, ops.contract),
}
_SHAPES_NOISE = {*LAYOUT, ops.neg, ops.sub, ops.mul, ops.log, ops.log1p, ops.sqrt}


def is_nonnegative(node: Node, depth: int = DEPTH) -> bool:
    if node.op is ops.const:
        return bool(node.attrs["value"] >= 0)
    if node.op in _NEVER_NEGATIVE or _is_square(node) or node.attrs.get("name") == reserved.PRESENT:
        return True
    if not depth:
        return False
    if node.op is ops.maximum:
        return any(is_nonnegative(arg, depth - 1) for arg in node.args)
    if node.op in _KEEPS_SIGN or node.op in (ops.add, ops.prod, ops.log1p, ops.select, ops.pow_):
        return all(is_nonnegative(arg, depth - 1) for arg in reversed(_signed_operands(node)))
    return False


def is_positive(node: Node, depth: int = DEPTH) -> bool:
    """Whether the value stays away from zero. An exponential does not: it underflows."""
    if node.op is ops.const:
        return bool(node.attrs["value"] > 0)
    if node.op is ops.cosh:
        return True
    if not depth:
        return False
    if node.op in (ops.maximum, ops.hypot):
        return any(is_positive(arg, depth - 1) for arg in node.args)
    if node.op is ops.add:
        return any(is_positive(a, depth - 1) and is_nonnegative(b, depth - 1) for a, b in (node.args, node.args[::-1]))
    if node.op in _KEEPS_SIGN or node.op in (ops.sqrt, ops.abs_, ops.select):
        return all(is_positive(arg, depth - 1) for arg in _signed_operands(node))
    return False


def is_noise(node: Node, depth: int = DEPTH) -> bool:
    """Whether the value is a step from a draw towards normal noise, which is finite and has no gradient."""
    if not depth or node.op not in _SHAPES_NOISE:
        return node.op is ops.uniform
    varying = [arg for arg in node.args if arg.op is not ops.const]
    return bool(varying) and all(is_noise(arg, depth - 1) for arg in varying)


def is_whole(node: Node, depth: int = DEPTH) -> bool:
    """Whether the value only counts, as the index of a series does."""
    if node.op is ops.const:
        return float(node.attrs["value"]).is_integer()
    counting = node.op in LAYOUT or node.op in (ops.iota, ops.add, ops.sub, ops.mul, ops.neg)
    return counting and depth > 0 and all(is_whole(arg, depth - 1) for arg in node.args)


def _signed_operands(node: Node) -> tuple[Node, ...]:
    return node.args[1:] if node.op is ops.select else node.args[:1] if node.op in (ops.pow_, ops.take) else node.args


def _is_square(node: Node) -> bool:
    if node.op is ops.pow_:
        exponent = ops.value_of(node.args[1])
        return exponent is not None and exponent % 2 == 0
    if node.op is ops.contract:
        left, right, _ = ops.split_spec(node.attrs["spec"])
        return left == right and node.args[0] is node.args[1]
    return node.op is ops.mul and node.args[0] is node.args[1]
