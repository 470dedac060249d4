"""Parameters that are only looked up. A step updates just the rows that its batch names, where they lie."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import N, concrete

# A table with fewer rows than this for each that a sample names is updated whole in less time.
ROWS_WORTH_PICKING = 128


def scatters_in(gradient: Node) -> list[Node]:
    """The terms of a gradient, if each is a scatter of the batch's rows."""
    terms, pending = [], [gradient]
    while pending:
        node = pending.pop()
        if node.shape != gradient.shape:
            return []
        if node.op is ops.add:
            pending += reversed(node.args)
        elif node.op is ops.scatter and not node.attrs["shared"] and N in node.args[1].shape:
            terms.append(node)
        else:
            return []
    return terms


def joined(scatters: Sequence[Node]) -> tuple[Node, Node]:
    """The rows and the index of their sum as one scatter. The index has the batch and one more axis."""

    def flat(x: Node, index: Node) -> Node:
        each = math.prod(concrete(index.shape, 1))
        return ops.reshaped(ops.move_axis(x, index.shape.index(N), 0), (N, each, *x.shape[index.rank :]))

    rows, index = ([flat(each.args[part], each.args[1]) for each in scatters] for part in (0, 1))
    return (ops.concat(*rows, axis=1), ops.concat(*index, axis=1)) if len(scatters) > 1 else (rows[0], index[0])


def is_only_looked_up(graph: Graph, table: Node) -> bool:
    """Whether no view of it and no whole copy is ever needed."""
    by_rows = (user.op in (ops.take, ops.put) and table not in user.args[1:] for user in graph.users[table])
    return bool(graph.users[table]) and all(by_rows) and table not in graph.outputs.values()


def on_named_rows(update: Graph, gradients: Graph, tables: Iterable[str]) -> dict[str, Node]:
    """The update's outputs, without visiting the rows of these tables that have no gradient. It leaves those alone."""
    scalars = {node for node in update.nodes if not node.rank}
    indices: dict[Node, Node] = {}
    picked: dict[Node, Node] = {}
    for name in tables:
        table, gradient = gradients.named_inputs()[name], reserved.gradient(name)
        rows, index = joined(scatters_in(gradients.outputs[gradient]))
        size = ops.extent(table, 0)
        if size >= ROWS_WORTH_PICKING * ops.extent(index, 1) and is_only_looked_up(gradients, table):
            # The table, its gradient, its moments and any bounds. Parameters share nothing but scalars.
            own = [node for node in walk([update.outputs[name]], stop=scalars) if node.op is ops.input_]
            indices |= dict.fromkeys(own, index)
            picked |= {node: ops.take(node, index, shared=0) for node in own}
            picked[update.named_inputs()[gradient]] = ops.merge(rows, index, size=size)
    outputs = dict(update.rewrite(lambda node, args: picked.get(node) or _on_picked(node, args)).outputs)
    for name, node in update.named_inputs().items():
        if node in indices and name in outputs:
            outputs[name] = ops.put(node, outputs[name], indices[node])
    return outputs


def _on_picked(node: Node, args: Sequence[Node]) -> Node | None:
    """An op of the update, on rows in which the index's two axes stand for the table's first."""
    if not args or args[0].rank == node.args[0].rank or node.op.elementwise:
        return None
    if node.op is ops.reshape:
        return ops.reshaped(args[0], (*args[0].shape[:2], *node.shape[1:]))
    axes = node.attrs["axes"]
    return node.rebuilt(args, axes=(*([0] if 0 in axes else []), *(axis + 1 for axis in axes)))


def written_in_place(step: Graph) -> list[str]:
    """The step's outputs that only change some rows of the inputs of their names."""
    return [name for name, node in step.outputs.items() if node.op is ops.put]
