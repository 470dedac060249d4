"""Look-ups put into a graph, and two other forms of them: one for new labels, and one without whole numbers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.node import Node
from mxjit.ir.types import Type


def with_tables(sample: Graph, parameters: Collection[str], index: str, rows: int) -> Graph:
    """The graph in which each of these parameters has a value for each of `rows` groups, and a new input picks one."""
    group, own = ops.declare(index, "data", Type("i64")), sample.named_inputs()
    tables = {own[name]: own[name].rebuilt((), type=Type("f64", (rows, *own[name].shape))) for name in parameters}
    outputs = substitute(sample.outputs.values(), {node: ops.take(tables[node], group, shared=0) for node in tables})
    inputs = (*(tables.get(node, node) for node in sample.inputs), group)
    return Graph(inputs, dict(zip(sample.outputs, outputs, strict=True)))


def with_mean_rows(sample: Graph, inputs: Collection[str]) -> Graph:
    """The graph in which each table that these inputs are looked up in ends in one more row: the mean of the others."""
    return _with_mean_rows(sample, {node for name, node in sample.named_inputs().items() if name in inputs})


def _with_mean_rows(graph: Graph, indices: set[Node]) -> Graph:
    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if indices.isdisjoint(node.args):
            return None
        if node.op is ops.take:
            table, axis = args[0], node.attrs["shared"]
            mean = ops.reshaped(ops.mean(table, [axis]), (*table.shape[:axis], 1, *table.shape[axis + 1 :]))
            return node.rebuilt([ops.concat(table, mean, axis=axis), args[1]])
        if node.op is ops.scan:
            body = node.attrs["body"]
            inner = {local for local, arg in zip(body.inputs, node.args, strict=True) if arg in indices}
            return node.rebuilt(args, body=_with_mean_rows(body, inner))
        indices.update([node] if node.dtype == "i64" else [])
        return None

    return graph.rewrite(visit) if indices else graph


def without_lookups(graph: Graph) -> Graph:
    """A graph without loops, in floats alone. A look-up is a sum over all the rows, of which it selects one."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.input_ and node.dtype == "i64":
            return node.rebuilt((), type=Type("f64", node.shape))
        if node.op not in (ops.take, ops.scatter):
            return args[0] if node.op is ops.cast else None
        (values, index), shared = args, node.attrs["shared"]
        if node.op is ops.take and values.op is ops.concat and values.attrs["axis"] == shared:
            # Part by part, or the Jacobian of a table with a mean row would lose its diagonal.
            starts = itertools.accumulate((ops.extent(part, shared) for part in values.args), initial=0)
            picked = (visit(node, [part, index - start]) for part, start in zip(values.args, starts, strict=False))
            return functools.reduce(ops.add, filter(None, picked))
        table = values if node.op is ops.take else node
        numbered, rest = [*range(index.rank)], [("rest", axis) for axis in range(table.rank - shared - 1)]
        every = [*numbered, "row", *rest]
        rows = ops.aligned(ops.iota(size=table.shape[shared], dtype=values.dtype), ["row"], every)
        own = [*numbered[:shared], "row", *rest] if node.op is ops.take else [*numbered, *rest]
        chosen = ops.select(ops.eq(ops.aligned(index, numbered, every), rows), ops.aligned(values, own, every), 0.0)
        return ops.total(chosen, [index.rank] if node.op is ops.take else numbered[shared:])

    return graph.rewrite(visit)
