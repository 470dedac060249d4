"""Contractions as `linear`, `addmm` and `matmul`, which cost less per call than `einsum`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import fx

from mxjit.backends.fx import stacks
from mxjit.backends.fx.writer import Writer
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Dim, N, is_fixed, size_of
from mxjit.passes.patterns.views import either_way


@dataclass(frozen=True)
class Factor:
    """An operand of a contraction, with a letter for each axis."""

    node: Node
    labels: str

    @staticmethod
    def of(node: Node, labels: str) -> Factor:
        """Look through transposes, which only rename axes."""
        while node.op is ops.transpose:
            order = node.attrs["order"]
            node, labels = node.args[0], "".join(labels[order.index(axis)] for axis in range(node.rank))
        return Factor(node, labels)

    @property
    def sizes(self) -> dict[str, Dim]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def grouped(self, out: Writer, groups: Sequence[str]) -> fx.Node:
        """The value with one axis for each group of letters. A group that it lacks gets an axis of length one."""
        groups = [common(group, self.labels) for group in groups]
        value = out.permuted(out.tensor(self.node), [self.labels.index(label) for label in "".join(groups)])
        for axis, group in enumerate(groups):
            if not group:
                value = out.method("unsqueeze", value, axis)
            elif len(group) > 1:
                value = out.method("flatten", value, axis, axis + len(group) - 1)
        return value

    def aligned(self, out: Writer, labels: str) -> fx.Node:
        """The value, ready to broadcast against one with these axes."""
        missing = without(labels, self.labels)
        return self.grouped(out, labels.lstrip(missing))


@dataclass(frozen=True)
class Product:
    """A contraction seen as a stack of matrix products: (stack, rows, inner) by (stack, inner, columns)."""

    left: Factor
    right: Factor
    result: str

    @staticmethod
    def of(node: Node) -> Product:
        first, second, result = ops.split_spec(node.attrs["spec"])
        product = Product(Factor.of(node.args[0], first), Factor.of(node.args[1], second), result)
        return min(product, product.swapped(), key=Product._awkwardness)

    def swapped(self) -> Product:
        return Product(self.right, self.left, self.result)

    @property
    def stack(self) -> str:
        return common(common(self.result, self.left.labels), self.right.labels)

    @property
    def rows(self) -> str:
        return without(self.left.labels, self.right.labels)

    @property
    def columns(self) -> str:
        return without(self.right.labels, self.left.labels)

    @property
    def inner(self) -> str:
        """In the order of the right factor, so that it is not the weights that are copied."""
        return without(self.right.labels, self.result)

    @property
    def layers(self) -> str:
        """Columns that lie apart from the others, as the experts of a mixture do. Joining them would take a copy."""
        before = "".join(itertools.takewhile(self.columns.__contains__, self.right.labels))
        return before if before != self.columns and N not in self.right.node.shape else ""

    def _awkwardness(self) -> tuple[bool, bool, int]:
        """Weights go on the right, and the result should need no transpose."""
        batched_weights = N in self.right.node.shape and N not in self.left.node.shape
        return batched_weights, self.stack + self.rows + self.columns != self.result, len(self.columns)


def common(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def ungrouped(out: Writer, value: fx.Node, groups: Sequence[str], sizes: Mapping[str, Dim], labels: str) -> fx.Node:
    """Undo `Factor.grouped`, and put the axes in the order of `labels`."""
    for axis, group in reversed(list(enumerate(groups))):
        if not group:
            value = out.method("squeeze", value, axis)
        elif len(group) > 1:
            value = out.method("unflatten", value, axis, out.regrouping(tuple(sizes[x] for x in group)))
    return out.permuted(value, ["".join(groups).index(label) for label in labels])


def contract(out: Writer, node: Node) -> fx.Node:
    product = Product.of(node)
    left, right, stack, inner = product.left, product.right, product.stack, product.inner
    if not inner:
        return out.call(operator.mul, left.aligned(out, product.result), right.aligned(out, product.result))
    if not stack:
        return _by_layers(out, product) if product.layers else _by_matrix(out, product, None)
    if not product.rows and not product.columns:
        return out.call(torch.linalg.vecdot, left.grouped(out, [*stack, inner]), right.grouped(out, [*stack, inner]))
    matrices = left.grouped(out, [*stack, product.rows, inner]), right.grouped(out, [*stack, inner, product.columns])
    groups = [*stack, product.rows, product.columns]
    return ungrouped(out, out.call(operator.matmul, *matrices), groups, left.sizes | right.sizes, product.result)


def affine(out: Writer, node: Node) -> fx.Node | None:
    """A product with a matrix, plus a bias. A residual connection may stand between them, as in `z + a W + b`."""
    for term, bias in either_way(node, ops.add):
        if value := _with_bias(out, term, bias, node):
            return value
        for inner, residual in either_way(term, ops.add) if bias.rank == 1 and out.is_private(term) else ():
            if residual.op is not ops.contract and (value := _with_bias(out, inner, bias, node)):
                return out.call(operator.add, out.tensor(residual), value)
    return None


def _with_bias(out: Writer, term: Node, bias: Node, total: Node) -> fx.Node | None:
    if term.op is not ops.contract or term.shape != total.shape or not out.is_private(term):
        return None
    product = Product.of(term)
    is_affine = product.inner and not product.stack and _takes_bias(product, bias)
    return _by_matrix(out, product, bias) if is_affine else None


def _takes_bias(product: Product, bias: Node) -> bool:
    if len(product.columns) != 1 or not product.result.endswith(product.columns):
        return False
    # Not any addend: autocast would round a residual connection to half precision.
    is_preactivation = bias.op is ops.contract or bias.attrs.get("role") == "local"
    return bias.shape == (product.right.sizes[product.columns],) or (len(product.rows) == 1 and is_preactivation)


def _by_layers(out: Writer, product: Product) -> fx.Node:
    layers, columns = product.layers, without(product.columns, product.layers)
    weights = product.right.grouped(out, [layers, product.inner, columns])
    rows = product.left.grouped(out, [product.rows, product.inner])
    value = out.call(torch.bmm, out.method("expand", rows, out.method("size", weights, 0), -1, -1), weights)
    sizes = product.left.sizes | product.right.sizes
    return ungrouped(out, value, [layers, product.rows, columns], sizes, product.result)


def tied_rows(out: Writer, node: Node) -> fx.Node | None:
    """Rows of a large table that a later product takes whole."""
    table, index = node.args
    users = out.graph.users[table]
    if node.attrs["shared"] or node is not users[0] or not _has_shared_gradient(out, table):
        return None
    if table.attrs["role"] == "local" or not any(user.op is ops.contract for user in users):
        return None
    results = out.call(stacks.tied, out.tensor(table), out.tensor(index))
    out.values[table] = out.call(operator.getitem, results, 0)
    return out.call(operator.getitem, results, 1)


def _has_shared_gradient(out: Writer, weight: Node) -> bool:
    """Whether it may be a large layer of a stack or a tied table, in code that torch differentiates."""
    if not (weight.op is ops.input_ and weight.rank == 2 and is_fixed(weight.shape) and out.setting.may_be_half):
        return False
    is_shared = weight.attrs["role"] == "local" or out.graph.users[weight][0].op is ops.take
    return is_shared and size_of(weight.shape) >= stacks.LARGE


def _by_matrix(out: Writer, product: Product, addend: Node | None) -> fx.Node:
    bias = addend and out.tensor(addend)
    rows, inner, columns = product.rows, product.inner, [product.columns] if product.columns else []
    left, right = product.left.grouped(out, [*rows, inner]), product.right
    if _has_shared_gradient(out, right.node) and columns and (addend is None or addend.rank == 1):
        value = out.call(stacks.linear, left, out.tensor(right.node), bias, right.labels[0] not in inner)
    elif bias is not None and len(rows) == 1 and right.labels[0] in inner:
        value = out.call(torch.addmm, bias, left, right.grouped(out, [inner, *columns]))
    elif bias is not None or (columns and right.labels[0] not in inner):
        operands = [left, right.grouped(out, [*columns, inner]), *([] if bias is None else [bias])]
        value = out.call(torch.nn.functional.linear, *operands)
    else:
        value = out.call(operator.matmul, left, right.grouped(out, [inner, *columns]))
    return ungrouped(out, value, [*rows, *columns], product.left.sizes | right.sizes, product.result)
