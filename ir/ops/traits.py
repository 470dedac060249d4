"""The rules that many ops share: derivatives, batching, costs and the types of attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from mxjit.ir.node import Cost, Node
from mxjit.ir.types import NUMPY_DTYPES, SYMBOLIC, Dim


def flat(g: Node, y: Node, *operands: Node, **attrs: Any) -> list[None]:
    """The derivative of an op through which nothing flows back."""
    return [None] * len(operands)


def is_stacked(arg: Node, single: Node) -> bool:
    """Whether an operand that a batching rule is given has the new axis. `single` is the one that it replaces."""
    return arg.rank > single.rank


def keeps_leading_axes(node: Node, args: Sequence[Node], size: Dim) -> Node:
    return node.rebuilt(args)


def shifts_axis(node: Node, args: Sequence[Node], size: Dim) -> Node:
    return node.rebuilt(args, axis=node.attrs["axis"] + 1)


def shifts_axes(node: Node, args: Sequence[Node], size: Dim) -> Node:
    return node.rebuilt(args, axes=tuple(axis + 1 for axis in node.attrs["axes"]))


def free(node: Node) -> Cost:
    return Cost("free", ())


def view(node: Node) -> Cost:
    return Cost("view", ())


def pass_over_result(node: Node) -> Cost:
    return Cost("pass", node.shape)


def pass_over_operand(node: Node) -> Cost:
    return Cost("pass", node.args[0].shape)


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**62


def are_counts(value: Any) -> bool:
    return type(value) is tuple and all(map(is_count, value))


def is_size(value: Any) -> bool:
    return bool(SYMBOLIC.fullmatch(value)) if type(value) is str else is_count(value)


def is_shape(value: Any) -> bool:
    return type(value) is tuple and all(map(is_size, value))


def is_float(value: Any) -> bool:
    return type(value) is float


def is_dtype(value: Any) -> bool:
    return value in NUMPY_DTYPES


ALONG_AXIS: Final = {"axis": is_count}
ALONG_AXES: Final = {"axes": are_counts}
