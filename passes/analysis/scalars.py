"""Unroll one sample's graph into elementwise ops on single numbers.

In this form each number of a parameter can be analysed alone, which is how starting values are chosen.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxjit.ir import ops
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node, Op, at
from mxjit.ir.types import Array, Type, concrete
from mxjit.passes.rewrite import LAYOUT

# Determinants are expanded by cofactors, whose number grows factorially.
MAX_MATRIX_SIZE = 5

_REDUCTIONS = {ops.sum_: ops.add, ops.prod: ops.mul, ops.max_: ops.maximum}
_SOURCES = (ops.input_, ops.const, ops.iota)
# Other passes take these out first.
_WRITTEN_OUT = (ops.scan, ops.get, ops.take, ops.scatter, ops.cast, ops.solve, ops.root)
_UNROLLED = {*_SOURCES, *LAYOUT, *_REDUCTIONS, *_WRITTEN_OUT, ops.concat, ops.contract, ops.det, ops.inverse}


@dataclass(frozen=True)
class Scalars:
    """A graph of single numbers. Each input and output of the original has its entries here, in row-major order."""

    inputs: Mapping[Node, Sequence[Node]]
    outputs: Mapping[str, Sequence[Node]]

    @functools.cached_property
    def parameters(self) -> list[Node]:
        return [entry for node, entries in self.inputs.items() if node.attrs["role"] == "param" for entry in entries]


def obstacle_to_unrolling(graph: Graph) -> str | None:
    """Why the graph has no scalar form, if it has none."""
    for node, _ in runs(graph):
        if node.op in (ops.det, ops.inverse) and ops.extent(node.args[0], node.args[0].rank - 1) > MAX_MATRIX_SIZE:
            return f"it takes the inverse or determinant of a matrix with more than {MAX_MATRIX_SIZE} rows"
        if not (node.op.elementwise or node.op.expansion or node.op in _UNROLLED):
            return f"it uses {node.op.name}"
    return None


def unroll(graph: Graph) -> Scalars:
    """The entries of the outputs, computed from those of the inputs. Loops, look-ups and solves must be gone."""
    inputs = {node: _entries_of(node) for node in graph.inputs}
    outputs = _run(list(graph.outputs.values()), inputs)
    return Scalars(
        {node: list(entries.flat) for node, entries in inputs.items()},
        {name: list(entries.flat) for name, entries in zip(graph.outputs, outputs, strict=True)},
    )


def _entries_of(node: Node) -> Array:
    shape, name, role = concrete(node.shape), node.attrs["name"], node.attrs["role"]
    entries = [ops.declare(f"{name}.{index}", role, Type(node.dtype)) for index in range(math.prod(shape))]
    return _boxed(entries if shape else node).reshape(shape)


def _boxed(nodes: Any) -> Array:
    return np.asarray(nodes, dtype=object)


def _run(roots: Sequence[Node], given: Mapping[Node, Array]) -> list[Array]:
    """Evaluate a graph on NumPy arrays whose elements are nodes."""
    values = dict(given)
    for node in walk(roots, stop=given):
        with at(node.span):
            values[node] = _apply(node, [values[arg] for arg in node.args])
    return [values[root] for root in roots]


def _apply(node: Node, args: Sequence[Array]) -> Array:
    op = node.op
    if op is ops.const:
        return _boxed(node)
    if op is ops.iota:
        return _boxed([ops.number(index) for index in range(node.attrs["size"])])
    if op in LAYOUT or op is ops.concat:
        return _boxed(op.reference(*args, **node.attrs))
    if op.elementwise:
        return _map(op, *args)
    if op in _REDUCTIONS:
        return _reduce(_REDUCTIONS[op], args[0], node.attrs["axes"])
    if op is ops.contract:
        return _contract(args[0], args[1], node.attrs["spec"])
    if op in (ops.det, ops.inverse):
        return _per_matrix(_determinant if op is ops.det else _inverse, args[0])
    assert op.expansion is not None, f"{op} has no scalar form"
    operands = [ops.local(arg.type) for arg in node.args]
    return _run([op.expansion(*operands, **node.attrs)], dict(zip(operands, args, strict=True)))[0]


def _map(op: Op, *args: Array) -> Array:
    return _boxed(np.frompyfunc(op, len(args), 1)(*args))


def _reduce(op: Op, x: Array, axes: Sequence[int]) -> Array:
    """Combine pairwise, which keeps the graph shallow."""
    x = np.moveaxis(x, axes, range(len(axes)))
    x = x.reshape(-1, *x.shape[len(axes) :])
    while len(x) > 1:
        paired = len(x) // 2 * 2
        x = np.concatenate([_map(op, x[0:paired:2], x[1:paired:2]), x[paired:]])
    return x.reshape(x.shape[1:])


def _contract(a: Array, b: Array, spec: str) -> Array:
    left, right, result = ops.split_spec(spec)
    labels = list(dict.fromkeys(result + left + right))

    def aligned(x: Array, own: str) -> Array:
        x = x.transpose([own.index(label) for label in labels if label in own])
        return np.expand_dims(x, [axis for axis, label in enumerate(labels) if label not in own])

    return _reduce(ops.add, _map(ops.mul, aligned(a, left), aligned(b, right)), range(len(result), len(labels)))


def _per_matrix(function: Callable[[Array], Any], x: Array) -> Array:
    results = _boxed([function(x[index]) for index in np.ndindex(x.shape[:-2])])
    return results.reshape(x.shape[:-2] + results.shape[1:])


def _cofactor(x: Array, row: int, column: int) -> Node:
    minor = _determinant(np.delete(np.delete(x, row, 0), column, 1))
    return -minor if (row + column) % 2 else minor


def _determinant(x: Array) -> Node:
    terms = [x[0, column] * _cofactor(x, 0, column) for column in range(len(x))]
    return functools.reduce(ops.add, terms) if terms else ops.number(1)


def _inverse(x: Array) -> Array:
    determinant = _determinant(x)
    cells = itertools.product(range(len(x)), repeat=2)
    return _boxed([_cofactor(x, column, row) / determinant for row, column in cells]).reshape(x.shape)
