"""Products of tensors, and functions of square matrices."""

from __future__ import annotations

import re
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import Cost, Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import float_dtype
from mxjit.ir.ops.layout import move_axis, reshaped
from mxjit.ir.types import Array, Dim, N, Type

# Letters for the axes of a contraction. `n` comes last so that the batch can have it.
LABELS = "ijklmopqrstuvwxyzabcdefgh" + string.ascii_uppercase + "n"


def split_spec(spec: str) -> tuple[str, str, str]:
    """The labels of the left operand, the right operand and the result."""
    operands, _, result = spec.partition("->")
    left, _, right = operands.partition(",")
    return left, right, result


def label_sizes(product: Node) -> dict[str, Dim]:
    """The length of each axis of a contraction, by its letter."""
    left, right, _ = split_spec(product.attrs["spec"])
    return dict(zip(left + right, product.args[0].shape + product.args[1].shape, strict=True))


def _contract_type(a: Type, b: Type, *, spec: str) -> Type:
    left, right, result = split_spec(spec)
    labels = left + right + result
    repeats = any(len(set(part)) < len(part) for part in (left, right, result))
    if repeats or any(label not in LABELS or labels.count(label) < 2 for label in labels):
        raise InvalidIR(f"in {spec!r}, each letter must stand once in at least two of the three places")
    sizes: dict[str, Dim] = dict(zip(left + right, a.shape + b.shape, strict=False))
    if [tuple(map(sizes.get, part)) for part in (left, right)] != [a.shape, b.shape]:
        raise InvalidIR(f"{spec!r} does not fit {a} and {b}")
    return Type(float_dtype(a, b), tuple(sizes[label] for label in result))


def _contract_derivative(g: Node, y: Node, a: Node, b: Node, *, spec: str) -> tuple[Node, Node]:
    left, right, result = split_spec(spec)
    return contract(g, b, spec=f"{result},{right}->{left}"), contract(g, a, spec=f"{result},{left}->{right}")


def _contract_batching(node: Node, args: Sequence[Node], size: Dim) -> Node:
    spec = node.attrs["spec"]
    label = next(letter for letter in ("n" if size == N else "t") + LABELS if letter not in spec)
    *operands, result = split_spec(spec)
    left, right = (
        label + labels if traits.is_stacked(arg, single) else labels
        for arg, single, labels in zip(args, node.args, operands, strict=True)
    )
    return node.rebuilt(args, spec=f"{left},{right}->{label}{result}")


def _is_spec(value: Any) -> bool:
    return type(value) is str and bool(re.fullmatch("[a-zA-Z]*,[a-zA-Z]*->[a-zA-Z]*", value))


@op(
    _contract_type,
    derivative=_contract_derivative,
    batching=_contract_batching,
    cost=lambda node: Cost("product", tuple(label_sizes(node).values())),
    attributes={"spec": _is_spec},
)
def contract(a: Array, b: Array, *, spec: str) -> Any:
    """An einsum of two operands, with no diagonals and no sums over one operand alone."""
    return np.einsum(spec, a, b, optimize=a.size * b.size > 2**16)


def _square_type(x: Type) -> Type:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        raise InvalidIR(f"{x} is not a square matrix")
    return Type(float_dtype(x), x.shape)


def _inverse_derivative(g: Node, y: Node, x: Node) -> Node:
    flipped = move_axis(y, y.rank - 1, y.rank - 2)
    return -matmul(matmul(flipped, g), flipped)


def _elimination_cost(node: Node) -> Cost:
    (x,) = node.args
    return Cost("product", (*x.shape, x.shape[-1]))


@op(
    _square_type,
    derivative=_inverse_derivative,
    batching=traits.keeps_leading_axes,
    cost=_elimination_cost,
    torch="linalg.inv",
)
def inverse(x: Array) -> Any:
    """The inverse of the last two axes; NaN for a singular matrix."""
    singular = (np.linalg.slogdet(x).sign == 0)[..., None, None]
    return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(x.shape[-1], dtype=x.dtype), x)))


@op(
    lambda x: Type(x.dtype, _square_type(x).shape[:-2]),
    derivative=lambda g, y, x: reshaped(g * y, (*y.shape, 1, 1)) * move_axis(inverse(x), x.rank - 1, x.rank - 2),
    batching=traits.keeps_leading_axes,
    cost=_elimination_cost,
    torch="linalg.det",
)
def det(x: Array) -> Any:
    return np.linalg.det(x)


def contract_over(
    a: Node, left: Sequence[Hashable], b: Node, right: Sequence[Hashable], result: Sequence[Hashable]
) -> Node:
    """`contract`, with any values as the axes' labels."""
    letters = dict(zip(dict.fromkeys([*left, *right]), LABELS, strict=False))
    parts = ["".join(letters[label] for label in labels) for labels in (left, right, result)]
    return contract(a, b, spec="{},{}->{}".format(*parts))


def matmul(a: Node, b: Node) -> Node:
    """The product of vectors, matrices, or stacks of matrices with the same leading axes."""
    left_stack, right_stack = (list(range(x.rank - 2)) for x in (a, b))
    rows, columns = ["row"] if a.rank > 1 else [], ["column"] if b.rank > 1 else []
    result = [*max(left_stack, right_stack, key=len), *rows, *columns]
    return contract_over(a, [*left_stack, *rows, "inner"], b, [*right_stack, "inner", *columns], result)
