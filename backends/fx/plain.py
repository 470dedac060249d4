"""The torch code for each op taken alone. An op that names its torch function needs no entry here."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, Final

import torch
from torch import fx

from mxjit.backends.fx import indexing, runtime
from mxjit.backends.fx.tables import ON_TABLES
from mxjit.backends.fx.writer import TORCH_DTYPES, Emitter, Writer
from mxjit.ir import ops
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Shape, concrete, is_fixed

# These take a Python number on either side.
ARITHMETIC: Final[dict[Op, Callable[..., Any]]] = {
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.div: operator.truediv,
    ops.pow_: torch.pow,
    ops.lt: operator.lt,
    ops.le: operator.le,
    ops.eq: operator.eq,
}
REDUCTIONS: Final[dict[Op, Callable[..., Any]]] = {
    ops.sum_: torch.sum,
    ops.max_: torch.amax,
    ops.logsumexp: torch.logsumexp,
}
# Past this, softplus(x) rounds to x. torch's default of 20 is too low for doubles.
SOFTPLUS_THRESHOLD = 40


def by_name(out: Writer, node: Node) -> fx.Node:
    function: Any = functools.reduce(getattr, str(node.op.torch).split("."), torch)
    return out.call(function, *map(out.tensor, node.args))


def _arithmetic(out: Writer, node: Node) -> fx.Node:
    left, right = map(out.operand, node.args)
    if node.op is ops.div and isinstance(left, float):
        return out.call(torch.div, left, right)  # `2 / x` would round twice, by way of the reciprocal
    return out.call(ARITHMETIC[node.op], left, right)


def _select(out: Writer, node: Node) -> fx.Node:
    condition, then, otherwise = node.args
    # Two Python numbers would give torch's default dtype.
    first = out.tensor(then) if otherwise.op is ops.const else out.operand(then)
    return out.call(torch.where, out.tensor(condition), first, out.operand(otherwise))


def _softplus_of(out: Writer, value: fx.Node, node: Node) -> fx.Node:
    options = {"threshold": SOFTPLUS_THRESHOLD} if node.dtype == "f64" else {}
    return out.call(torch.nn.functional.softplus, value, **options)


def _bce_logits(out: Writer, node: Node) -> fx.Node:
    """torch's own function cancels to zero on a confident, correct negative."""
    target = out.tensor(node.args[1])
    logit = out.method("type_as", out.tensor(node.args[0]), target)  # undoes autocast
    if_zero, if_one = (_softplus_of(out, value, node) for value in (logit, out.call(operator.neg, logit)))
    return out.call(torch.lerp, if_zero, if_one, target)


def _reduction(out: Writer, node: Node) -> fx.Node:
    value, axes = out.tensor(node.args[0]), node.attrs["axes"]
    return out.call(REDUCTIONS[node.op], value, axes) if axes else value  # to torch, no axes means all


def _prod(out: Writer, node: Node) -> fx.Node:
    value = out.tensor(node.args[0])
    for axis in reversed(node.attrs["axes"]):
        value = out.call(torch.prod, value, axis)
    return value


def _normalize(out: Writer, node: Node) -> fx.Node:
    axis, last = node.attrs["axis"], node.rank - 1
    swap = [{axis: last, last: axis}.get(each, each) for each in range(node.rank)]
    value = out.permuted(out.tensor(node.args[0]), swap)
    size = out.size(node.shape[axis])
    return out.permuted(out.call(torch.layer_norm, value, (size,), eps=node.attrs["eps"]), swap)


def _reshape(out: Writer, node: Node) -> fx.Node:
    source = node.args[0]
    value = out.tensor(source)
    if (axis := extra_unit_axis(node.shape, source.shape)) is not None:
        return out.method("unsqueeze", value, axis)
    if (axis := extra_unit_axis(source.shape, node.shape)) is not None:
        return out.method("squeeze", value, axis)
    return out.method("reshape", value, out.regrouping(node.shape))


def extra_unit_axis(longer: Shape, shorter: Shape) -> int | None:
    """The axis of length one by which two shapes differ, if that is all."""
    units = (axis for axis, dim in enumerate(longer) if dim == 1)
    return next((axis for axis in units if longer[:axis] + longer[axis + 1 :] == shorter), None)


def _broadcast(out: Writer, node: Node) -> fx.Node:
    return out.method("expand", out.tensor(node.args[0]), out.sizes(node.shape))


def _slice(out: Writer, node: Node) -> fx.Node:
    axis, start, stop = (node.attrs[key] for key in ("axis", "start", "stop"))
    return out.method("narrow", out.tensor(node.args[0]), axis, start, stop - start)


def _get(out: Writer, node: Node) -> fx.Node:
    results, index = out.tensor(node.args[0]), node.attrs["index"]
    # A kernel that stands in for a scan notes where each of the scan's results lies among its own.
    return out.call(operator.getitem, results, results.meta["parts"][index] if "parts" in results.meta else index)


def _iota(out: Writer, node: Node) -> fx.Node:
    device = out.call(getattr, out.as_computed(out.witness(node.shape[0])), "device")
    return out.call(torch.arange, *out.sizes(node.shape), dtype=TORCH_DTYPES[node.dtype], device=device)


def _uniform(out: Writer, node: Node) -> fx.Node:
    size, stream = node.attrs["size"], node.attrs["stream"]
    counters = out.buffer(runtime.counters_for(concrete(size), "cpu").numpy()) if is_fixed(size) else None
    key, draw = map(out.tensor, node.args)
    return out.call(runtime.uniform, key, draw, counters, out.sizes(size), stream, TORCH_DTYPES[node.dtype])


def _take(out: Writer, node: Node) -> fx.Node:
    """None of these calls takes a negative index for one from the end, as `table[index]` would."""
    (table, index), shared = map(out.tensor, node.args), node.attrs["shared"]
    if not shared and node.args[0].rank == 2:
        return out.call(torch.nn.functional.embedding, index, table)
    if not shared and node.args[1].rank == 1:
        return out.call(torch.index_select, table, 0, index)
    return out.call(indexing.take, table, index, shared)


def _scatter(out: Writer, node: Node) -> fx.Node:
    return out.call(indexing.scatter, *map(out.tensor, node.args), node.attrs["shared"], out.size(node.attrs["size"]))


def _top(out: Writer, node: Node) -> fx.Node:
    return out.call(indexing.top, out.tensor(node.args[0]), node.attrs["axis"], node.attrs["k"])


def _windows(out: Writer, node: Node) -> fx.Node:
    sizes = {key: out.size(node.attrs[key]) for key in ("count", "size")}
    return out.call(indexing.windows, out.tensor(node.args[0]), **{**node.attrs, **sizes})


def _overlap(out: Writer, node: Node) -> fx.Node:
    length = out.size(node.attrs["length"])
    return out.call(indexing.overlap, out.tensor(node.args[0]), **{**node.attrs, "length": length})


def _call(out: Writer, node: Node) -> fx.Node:
    function, lead, stream = (node.attrs[key] for key in ("function", "lead", "stream"))
    operands = [out.tensor(arg) for arg in node.args]
    return out.call(runtime.call, out.functions[function], operands, lead, out.sizes(node.shape), stream)


def _along_axis(function: Callable[..., Any]) -> Emitter:
    return lambda out, node: out.call(function, out.tensor(node.args[0]), node.attrs["axis"])


def _unary(function: Callable[..., Any]) -> Emitter:
    return lambda out, node: out.call(function, out.tensor(node.args[0]))


PLAIN: Final[dict[Op, Emitter]] = {
    **dict.fromkeys(ARITHMETIC, _arithmetic),
    **dict.fromkeys(REDUCTIONS, _reduction),
    ops.neg: _unary(operator.neg),
    ops.select: _select,
    ops.softplus: lambda out, node: _softplus_of(out, out.tensor(node.args[0]), node),
    ops.bce_logits: _bce_logits,
    ops.sign: _unary(runtime.sign),
    ops.expm1: _unary(runtime.expm1),
    ops.atanh: _unary(runtime.atanh),
    ops.gamma: _unary(runtime.gamma),
    ops.inverse: _unary(runtime.inverse),
    ops.prod: _prod,
    ops.softmax: _along_axis(torch.softmax),
    ops.log_softmax: _along_axis(torch.log_softmax),
    ops.normalize: _normalize,
    ops.reshape: _reshape,
    ops.broadcast: _broadcast,
    ops.transpose: lambda out, node: out.permuted(out.tensor(node.args[0]), node.attrs["order"]),
    ops.flip: lambda out, node: out.method("flip", out.tensor(node.args[0]), node.attrs["axis"]),
    ops.slice_: _slice,
    ops.concat: lambda out, node: out.call(torch.cat, [out.tensor(arg) for arg in node.args], node.attrs["axis"]),
    ops.get: _get,
    ops.uniform: _uniform,
    ops.cast: lambda out, node: out.method("to", out.tensor(node.args[0]), TORCH_DTYPES[node.dtype]),
    ops.iota: _iota,
    ops.take: _take,
    ops.scatter: _scatter,
    ops.top: _top,
    ops.windows: _windows,
    ops.overlap: _overlap,
    ops.call: _call,
    **ON_TABLES,
}
