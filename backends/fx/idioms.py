"""Small groups of ops that torch does in one call."""

from __future__ import annotations

import operator

import torch
from torch import fx

from mxjit.backends.fx import runtime
from mxjit.backends.fx.plain import REDUCTIONS, extra_unit_axis
from mxjit.backends.fx.writer import Writer
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import beneath_layout


def exact_quotient(out: Writer, node: Node) -> fx.Node | None:
    """One that is then rounded. Its divisor is a tensor, since CUDA multiplies by the reciprocal of a Python number."""
    return out.call(runtime.divide, *map(out.tensor, node.args)) if node in out.before_rounding else None


def mean(out: Writer, node: Node) -> fx.Node | None:
    """A sum, over the number of its terms."""
    found = ops.mean_of(node)
    if not found or not out.is_private(node.args[0]) or node in out.before_rounding:
        return None
    return out.call(torch.mean, out.tensor(found[0]), found[1])


def kept_axes(out: Writer, node: Node) -> fx.Node | None:
    """A reduction, reshaped to broadcast against its operand."""
    reduced = node.args[0]
    if reduced.op not in REDUCTIONS or not out.is_private(reduced) or not reduced.attrs["axes"]:
        return None
    terms, axes = reduced.args[0], reduced.attrs["axes"]
    if node.shape != tuple(1 if axis in axes else dim for axis, dim in enumerate(terms.shape)):
        return None
    return out.call(REDUCTIONS[reduced.op], out.tensor(terms), axes, keepdim=True)


def element(out: Writer, node: Node) -> fx.Node | None:
    """A slice of length one, reshaped to lose that axis."""
    part = node.args[0]
    if part.op is not ops.slice_:
        return None
    axis = part.attrs["axis"]
    if part.shape[axis] != 1 or node.shape != part.shape[:axis] + part.shape[axis + 1 :]:
        return None
    if _is_one_of_parts(out, part):
        return out.method("squeeze", out.tensor(part), axis)
    return out.method("select", out.tensor(part.args[0]), axis, part.attrs["start"])


def split(out: Writer, node: Node) -> fx.Node | None:
    """Slices that make up their operand. Taken one by one, each would get a gradient of its whole size."""
    if not _is_one_of_parts(out, node):
        return None
    parts, axis = _parts(out, node), node.attrs["axis"]
    pieces = out.method("split_with_sizes", out.tensor(node.args[0]), [part.shape[axis] for part in parts], axis)
    return out.call(operator.getitem, pieces, parts.index(node))


def _parts(out: Writer, node: Node) -> list[Node]:
    users = out.graph.users[node.args[0]]
    alike = (each for each in users if each.op is ops.slice_ and each.attrs["axis"] == node.attrs["axis"])
    return sorted(alike, key=lambda part: part.attrs["start"])


def _is_one_of_parts(out: Writer, node: Node) -> bool:
    """None of them may be returned, since torch forbids changing such a view in place."""
    parts, length = _parts(out, node), node.args[0].shape[node.attrs["axis"]]
    starts, stops = ([part.attrs[key] for part in parts] for key in ("start", "stop"))
    returned = {beneath_layout(each)[0] for each in out.graph.outputs.values()}
    return [*starts, length] == [0, *stops] and beneath_layout(node)[0] not in returned


def stack(out: Writer, node: Node) -> fx.Node | None:
    """Parts that each gain an axis, joined along it."""
    axis = node.attrs["axis"]
    if not all(
        part.op is ops.reshape and extra_unit_axis(part.shape, part.args[0].shape) == axis for part in node.args
    ):
        return None
    return out.call(torch.stack, [out.tensor(part.args[0]) for part in node.args], axis)
