"""Rows that the data picks from a table."""

from __future__ import annotations

import math

from mxjit.ir import notation, ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.passes.shapes.values import Value

_MOVES = (ops.reshape, ops.transpose, ops.broadcast, ops.slice_, ops.flip)


def symbol_behind(node: Node) -> Node | None:
    """The symbol that a value is, or holds some entries of."""
    while node.op in (notation.element, notation.shaped, notation.sliced):
        node = node.args[0]
    return node if node.op is ops.input_ else None


def lookups_by_input(graph: Graph) -> dict[str, list[Node]]:
    """The look-ups whose position is an input. Such an input holds integers."""
    found: dict[str, list[Node]] = {}
    for node in (node for node in graph.nodes if node.op is notation.lookup):
        if (symbol := symbol_behind(node.args[1])) and symbol.attrs["role"] == "data":
            found.setdefault(symbol.attrs["name"], []).append(node)
    return found


def looked_up(table: Value, position: Value, outside: float = math.nan) -> Value:
    """The caller checks an input's own numbers. Any other position gives `outside` where the table has no such row."""
    if index := _integers(position.node):
        return _taken(table, position.holding(index))
    place, rows = position.node, ops.count_of(table.shape[:1], "f64")
    is_row = ops.and_(ops.and_(ops.le(0.0, place), ops.lt(place, rows)), ops.eq(ops.floor(place), place))
    found = _taken(table, position.holding(ops.cast(ops.select(is_row, place, 0.0), dtype="i64")))
    labels = [*position.indices, *range(len(position.shape))]
    return found.holding(
        ops.select(ops.aligned(is_row, labels, [*found.indices, *range(len(found.shape))]), found.node, outside)
    )


def as_given(node: Node) -> Node:
    """Integers if the value is an input of whole numbers, or part of one."""
    return _integers(node) or node


def _integers(node: Node) -> Node | None:
    """The value as it was before it was made a float, if it has only been moved since."""
    if node.op is ops.cast:
        return node.args[0]
    source = _integers(node.args[0]) if node.op in _MOVES else None
    return source and node.rebuilt([source])


def _taken(table: Value, index: Value) -> Value:
    shared = [each for each in index.indices if each in table.indices]
    of_index, of_table = ([each for each in value.indices if each not in shared] for value in (index, table))
    rows = [*map(table.indices.index, shared), table.lead, *map(table.indices.index, of_table)]
    node = ops.take(
        ops.transposed(table.node, [*rows, *range(table.lead + 1, table.node.rank)]),
        ops.transposed(index.node, [*map(index.indices.index, shared + of_index), *range(index.lead, index.node.rank)]),
        shared=len(shared),
    )
    for place in range(len(of_table)):
        node = ops.move_axis(node, index.node.rank + place, index.lead + place)
    return Value(node, (*shared, *of_index, *of_table))
