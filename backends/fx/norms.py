"""Normalisation with its scale and shift, as one of torch's kernels."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence

import torch
from torch import fx

from mxjit.backends.fx import runtime
from mxjit.backends.fx.writer import Writer
from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N, is_fixed
from mxjit.passes.loops import has_loops
from mxjit.passes.patterns import with_inside_loops
from mxjit.passes.patterns.views import either_way
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.rules.layout import long_axes, padded_shape

_COUNTING = (ops.const, ops.broadcast, ops.sum_, ops.mul)


def layer_norm(out: Writer, node: Node) -> fx.Node | None:
    """`normalize` along the last axis, times a vector, and perhaps plus another."""
    for normal, vectors in _affine(out, node):
        is_last = normal.op is ops.normalize and normal.attrs["axis"] == normal.rank - 1
        width = normal.shape[-1:]
        if is_last and is_fixed(width) and all(vector.shape == width for vector in vectors):
            operands = map(out.tensor, vectors)
            return out.call(torch.layer_norm, out.tensor(normal.args[0]), width, *operands, eps=normal.attrs["eps"])
    return None


def batch_norm(out: Writer, node: Node) -> fx.Node | None:
    """(x - mean)/√(variance + ε) for each channel, by the batch's statistics or by kept ones."""
    for normal, vectors in _affine(out, node):
        if normal.op is not ops.div or normal.args[0].op is not ops.sub or not out.is_private(normal):
            continue
        (x, centre), spread = normal.args[0].args, _under_root(normal.args[1])
        for scale, eps in either_way(spread, ops.add) if spread and x.shape == node.shape and N in x.shape else ():
            axes = [long_axes(padded_shape(each.shape, x.rank)) for each in (centre, scale, *vectors)]
            if len(axes[0]) != 1 or axes.count(axes[0]) < len(axes) or not (ops.value_of(eps) or 0) > 0:
                continue
            (axis,), (mean, variance, *weights) = axes[0], map(_as_vector, (centre, scale, *vectors))
            if not is_fixed(mean.shape) or any(each.rank != 1 for each in (mean, variance, *weights)):
                continue
            if is_own := _is_mean(mean, x, axis) and _is_variance(variance, normal.args[0], axis):
                if set(out.graph.users[normal.args[0]]) != {normal, variance.args[0].args[0]}:
                    return None  # another use would need the statistics' gradients
                out.leave_to_kernel(variance.args[0])
            operands = out.tensor(x), axis, ops.value_of(eps), *map(out.tensor, weights)
            if is_own:
                results = out.call(runtime.batch_norm, *operands)
                # From here on they serve only to move the running statistics, which takes no gradient.
                out.values[mean], out.values[variance] = (out.call(operator.getitem, results, at) for at in (1, 2))
                return out.call(operator.getitem, results, 0)
            if {mean.attrs.get("role"), variance.attrs.get("role")} <= {"statistic", "local"}:
                return out.call(runtime.normalized_by, out.tensor(mean), out.tensor(variance), *operands)
    return None


def with_counts_inside_loops(graph: Graph) -> Graph:
    """In a stack of blocks, the ones that weigh the rows and the count of those rows."""

    def counts_rows(node: Node) -> bool:
        behind = walk([node])
        return all(each.op in _COUNTING for each in behind) and any(N in each.shape for each in behind)

    return Pipeline().clean(with_inside_loops(graph, counts_rows)) if graph.updates and has_loops(graph) else graph


def _affine(out: Writer, node: Node) -> Iterator[tuple[Node, Sequence[Node]]]:
    """Each way to see the node as a value times a scale, and perhaps plus a shift."""
    sums = [(term, [shift]) for term, shift in either_way(node, ops.add) if out.is_private(term)]
    for product, shifts in sums or [(node, [])]:
        for value, scale in either_way(product, ops.mul):
            yield value, [scale, *shifts]


def _under_root(root: Node) -> Node | None:
    """x, if the node is √x, with or without its guard at zero."""
    if root.op is ops.select and root.args[0].op is ops.eq and (guarded := root.args[2]).op is ops.sqrt:
        (condition, flat, _), (operand,) = root.args, guarded.args
        x = condition.args[0]
        is_guard = ops.value_of(flat) == 0 == ops.value_of(condition.args[1]) and operand.op is ops.select
        return x if is_guard and operand.args[::2] == (condition, x) else None
    return root.args[0] if root.op is ops.sqrt else None


def _as_vector(node: Node) -> Node:
    return node.args[0] if node.op is ops.reshape else node


def _is_mean(mean: Node, terms: Node, axis: int) -> bool:
    """Over all other axes."""
    return ops.mean_of(mean) == (terms, tuple(at for at in range(terms.rank) if at != axis))


def _is_variance(variance: Node, centred: Node, axis: int) -> bool:
    squares = variance.args[0].args if variance.op is ops.div else ()
    is_square = len(squares) == 1 and squares[0].op is ops.mul and squares[0].args == (centred, centred)
    return is_square and _is_mean(variance, squares[0], axis)
