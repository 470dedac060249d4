"""A call of the user's own function. Only a module can make it, and torch differentiates it."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import float_dtype
from mxjit.ir.ops.layout import broadcast_to
from mxjit.ir.types import Array, Dim, DType, Shape, Type


def _call_type(*args: Type, function: str, shape: Shape, lead: int, stream: int, dtype: DType) -> Type:
    if any(arg.shape[:lead] != shape[:lead] for arg in args):
        raise InvalidIR(f"the operands of {function} do not all start with the axes {shape[:lead]}")
    return Type(float_dtype(Type(dtype), *(arg for arg in args if arg.dtype != "i64")), shape)


def _call_batching(node: Node, args: Sequence[Node], size: Dim) -> Node:
    stacks = [broadcast_to(arg, (size, *single.shape)) for arg, single in zip(args, node.args, strict=True)]
    return node.rebuilt(stacks, shape=(size, *node.shape), lead=node.attrs["lead"] + 1)


@op(
    _call_type,
    name="user.call",
    batching=_call_batching,
    cost=traits.pass_over_result,
    attributes={
        "function": lambda name: type(name) is str,
        "shape": traits.is_shape,
        "dtype": traits.is_dtype,
        **dict.fromkeys(("lead", "stream"), traits.is_count),
    },
)
def call(*args: Array, function: str, shape: Shape, lead: int, stream: int, dtype: DType) -> Array:
    """The first `lead` axes of the operands and of the result are, together, the function's batch.

    Each call has a `stream` of its own, so that two of them are never merged: the function may draw random numbers.
    """
    raise InvalidIR(f"{function} is the user's own function, which only a module can call")
