"""Lower the ops that follow indices, to the routines of c/tables.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mxjit.backends.native.statements import Routine
from mxjit.backends.native.views import Buffer, View
from mxjit.ir.node import Node

if TYPE_CHECKING:
    from mxjit.backends.native.lower import Block


def take(block: Block, node: Node, table: View, index: View) -> View:
    result, shared = block.new(node.shape), node.attrs["shared"]
    lane = result.unit_axis
    in_lanes = lane is not None and shared <= lane < len(index.shape) and index.strides[lane] == 1
    name = "take_into_lanes" if in_lanes else "take_row"
    block.statements.append(_on_rows(name, result, table, index, shared, lane if in_lanes else None))
    return result


def scatter(block: Block, node: Node, rows: View, index: View) -> View:
    return scatter_into(block, node, block.filled(block.new(node.shape), 0))


def scatter_into(block: Block, node: Node, table: View) -> View:
    (rows, index), shared = (block.views[arg] for arg in node.args), node.attrs["shared"]
    rows = _along_rows(block, rows, table, shared)
    block.statements.append(_on_rows("add_to_row", rows, table, index, shared))
    return table


def put(block: Block, node: Node, table: View, rows: View, index: View) -> View:
    """In place, and from last to first, so that the first row of each index stays."""
    rows, index = (view.flipped(0).flipped(1) for view in (_along_rows(block, rows, table, 0), index))
    block.statements.append(_on_rows("put_row", rows, table, index, 0))
    return table


def merge(block: Block, node: Node, rows: View, index: View) -> View:
    result = block.map("copy", [rows], block.new(node.shape))
    run = _run_axis(result, range(2, node.rank))
    outer = result.arranged([axis for axis in range(2, node.rank) if axis != run])
    # A hash table that stays less than half full.
    bits = (2 * index.size).bit_length()
    room, first_index = (view.broadcast(outer.shape) for view in (View(Buffer(2 << bits), (), ()), index.arranged([])))
    along = result.arranged([run])
    grid = (*index.shape, *result.strides[:2], *index.strides)
    numbers = (node.attrs["size"], bits, *grid, *along.strides, *along.shape)
    block.statements.append(Routine("merge_rows", (outer, room), (first_index,), numbers))
    return result


def collect(block: Block, node: Node, rows: View) -> View:
    """Where one block holds the batch, only the layout changes."""
    lane = block.layouts.lane_axis(node.shape)
    return rows if lane is None else block.with_lane(rows, lane)


def _along_rows(block: Block, rows: View, table: View, shared: int) -> View:
    """The rows, turned if need be so that whole vectors of them go to the table."""
    lane = table.unit_axis
    if lane is None or lane <= shared or table.shape[lane] < block.layouts.lanes:
        return rows
    return block.with_lane(rows, lane + len(rows.shape) - len(table.shape))


def _run_axis(view: View, axes: Sequence[int]) -> int | None:
    return min((axis for axis in axes if view.strides[axis]), key=lambda axis: abs(view.strides[axis]), default=None)


def _on_rows(name: str, rows: View, table: View, index: View, shared: int, lane: int | None = None) -> Routine:
    """A routine for each run of each row. It loops along the run itself, and along the `lane` if one is given."""
    rank, is_take = len(index.shape), name.startswith("take")
    rest = range(rank, len(rows.shape))
    size, stride = table.shape[shared], table.strides[shared]
    table = table.arranged([*range(shared), *[None] * (rank - shared), *range(shared + 1, len(table.shape))])
    index = index.arranged([*range(rank), *[None] * len(rest)])
    run = _run_axis(table, rest)
    outer = [axis for axis in range(len(rows.shape)) if axis not in (run, lane)]
    ends = (rows, table) if is_take else (table, rows)
    to, source, index = (view.broadcast(rows.shape).arranged(outer) for view in (*ends, index))
    steps = (view.arranged([run]).strides[0] for view in ends)
    counts = rows.arranged([run] if lane is None else [run, lane]).shape
    return Routine(name, (to,), (source, index), (size, stride, *steps, *counts))
