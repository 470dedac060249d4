"""Rows of a table by their numbers, the sum back into those rows, and the whole numbers that name them.

An index counts from 0 and is within its table: the caller checks its inputs against `passes.analysis.lookups`, and the
front end guards what it computes. Generated code must still not follow one that is not.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxjit.ir.errors import DataError, InvalidIR
from mxjit.ir.node import Cost, Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import float_dtype
from mxjit.ir.ops.layout import broadcast_to, move_axis
from mxjit.ir.types import FLOATS, Array, Dim, DType, Type


def _cast_type(x: Type, *, dtype: DType) -> Type:
    if sorted([x.dtype in FLOATS, dtype in FLOATS]) != [False, True] or "i64" not in (x.dtype, dtype):
        raise InvalidIR(f"a cast goes between i64 and a float, not from {x} to {dtype}")
    return Type(dtype, x.shape)


@op(
    _cast_type,
    derivative=traits.flat,
    batching=traits.keeps_leading_axes,
    cost=traits.pass_over_result,
    attributes={"dtype": traits.is_dtype},
)
def cast(x: Array, *, dtype: DType) -> Array:
    """The same whole numbers, as integers or as floats."""
    return x


def _take_type(table: Type, index: Type, *, shared: int) -> Type:
    if index.dtype != "i64" or len(table.shape) <= shared or table.shape[:shared] != index.shape[:shared]:
        raise InvalidIR(f"{index} is no index into {table} after {shared} shared axes")
    return Type(float_dtype(table), index.shape + table.shape[shared + 1 :])


def _scatter_type(rows: Type, index: Type, *, shared: int, size: Dim) -> Type:
    rank = len(index.shape)
    if index.dtype != "i64" or rank < shared or rows.shape[:rank] != index.shape:
        raise InvalidIR(f"{index} does not number the rows of {rows} after {shared} shared axes")
    return Type(float_dtype(rows), (*index.shape[:shared], size, *rows.shape[rank:]))


def _lookup_batching(node: Node, args: Sequence[Node], size: Dim) -> Node:
    (values, index), shared = args, node.attrs["shared"]
    has_values, has_index = map(traits.is_stacked, args, node.args)
    if not has_index:  # each row gains an axis
        result = node.rebuilt([move_axis(values, 0, values.rank - 1), index])
        return move_axis(result, result.rank - 1, 0)
    if not has_values and node.op is take:  # the table is not copied
        return move_axis(node.rebuilt([values, move_axis(index, 0, shared)]), shared, 0)
    return node.rebuilt([broadcast_to(values, (size, *node.args[0].shape)), index], shared=shared + 1)


def _take_derivative(g: Node, y: Node, table: Node, index: Node, *, shared: int) -> tuple[Node, None]:
    return scatter(g, index, shared=shared, size=table.shape[shared]), None


def _places(index: Array, shared: int, size: int) -> tuple[Array, ...]:
    if index.size and not 0 <= index.min() <= index.max() < size:
        raise DataError(f"a table has the rows 0 to {size - 1}, but is read from {index.min()} to {index.max()}")
    return (*np.indices(index.shape, sparse=True)[:shared], index)


@op(
    _take_type,
    derivative=_take_derivative,
    batching=_lookup_batching,
    cost=traits.pass_over_result,
    attributes={"shared": traits.is_count},
)
def take(table: Array, index: Array, *, shared: int) -> Array:
    """The row of the table for each index. Along the first `shared` axes of both, each entry has a table of its own."""
    return np.asarray(table[_places(index, shared, table.shape[shared])])


@op(
    _scatter_type,
    derivative=lambda g, y, rows, index, *, shared, size: (take(g, index, shared=shared), None),
    batching=_lookup_batching,
    cost=traits.pass_over_result,
    attributes={"shared": traits.is_count, "size": traits.is_size},
)
def scatter(rows: Array, index: Array, *, shared: int, size: int) -> Array:
    """The transpose of `take`: a table of `size` rows, each the sum of the rows that have its index."""
    table = np.zeros((*index.shape[:shared], size, *rows.shape[index.ndim :]), rows.dtype)
    np.add.at(table, _places(index, shared, size), rows)
    return table


def _merge_type(rows: Type, index: Type, *, size: int) -> Type:
    _scatter_type(rows, index, shared=0, size=size)
    return rows


@op(_merge_type, name="step.merge", cost=traits.pass_over_result, attributes={"size": traits.is_count})
def merge(rows: Array, index: Array, *, size: int) -> Array:
    """A scatter without its table: the first row of each index becomes the sum of them all, and the others zero.

    Like `put`, it is made last of all, for a training step. So it is never differentiated, batched or stored.
    """
    _, firsts, groups = np.unique(_places(index, 0, size)[0], return_index=True, return_inverse=True)
    flat = rows.reshape(index.size, -1)
    return np.reshape(scatter.reference(flat, firsts[groups.ravel()], shared=0, size=index.size), rows.shape)


def _put_type(table: Type, rows: Type, index: Type) -> Type:
    if _take_type(table, index, shared=0) != rows:
        raise InvalidIR(f"{rows} are not the rows of {table} at {index}")
    return table


@op(_put_type, name="step.put", cost=lambda node: Cost("pass", node.args[1].shape))
def put(table: Array, rows: Array, index: Array) -> Array:
    """The table with the first row of each index in its place. A loop does this to the caller's own array."""
    places, firsts = np.unique(_places(index, 0, len(table))[0], return_index=True)
    result = table.copy()
    result[places] = rows.reshape(index.size, *table.shape[1:])[firsts]
    return result
