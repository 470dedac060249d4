"""A training step's work on the rows of a table. Every shape is static, as compiled code and CUDA graphs need."""

from __future__ import annotations

from typing import Final

import torch
from torch import Tensor, fx

from mxjit.backends.fx.writer import Emitter, Writer
from mxjit.ir import ops
from mxjit.ir.node import Node, Op


def first_places(index: Tensor) -> Tensor:
    """For each entry, where the first equal one stands in the flattened index."""
    flat = index.flatten().contiguous()
    ordered, places = flat.sort(stable=True)
    return places[torch.searchsorted(ordered, flat)]


def merge(rows: Tensor, firsts: Tensor) -> Tensor:
    flat = rows.flatten(0, 1)
    return torch.zeros_like(flat).index_add_(0, firsts, flat).view_as(rows)


def put(table: Tensor, rows: Tensor, index: Tensor, firsts: Tensor) -> Tensor:
    return put_(table.clone(), rows, index, firsts)


def put_(table: Tensor, rows: Tensor, index: Tensor, firsts: Tensor) -> Tensor:
    """Equal indices write equal rows, so their order does not matter."""
    return table.index_copy_(0, index.flatten(), rows.flatten(0, 1).index_select(0, firsts))


def write_tables_in_place(module: fx.GraphModule) -> None:
    """Have a step change the tables that it is given, once all else is computed."""
    if puts := module.graph.find_nodes(op="call_function", target=put):
        for node in puts:
            node.target = put_
            module.graph.output_node().prepend(node)
        module.recompile()


def _merge(out: Writer, node: Node) -> fx.Node:
    rows, index = map(out.tensor, node.args)
    return out.call(merge, rows, out.call(first_places, index))


def _put(out: Writer, node: Node) -> fx.Node:
    table, rows, index = map(out.tensor, node.args)
    return out.call(put, table, rows, index, out.call(first_places, index))


ON_TABLES: Final[dict[Op, Emitter]] = {ops.merge: _merge, ops.put: _put}
