"""Ops that make values from nothing: inputs, numbers, counting and random draws."""

from __future__ import annotations

import math
from typing import get_args

import numpy as np

from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Role
from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.types import Array, DType, Shape, Type

HASH_MASK = 0xFFFFFFFF
# Odd and below 2^31, so that a product with a 32-bit word fits in a signed 64-bit integer.
HASH_MULTIPLIERS = (0x21F0AAAD, 0x735A2D97)
HASH_SHIFT = 15
UNIFORM_BITS = 24


@op(
    lambda *, name, role, type: type,
    derivative=traits.flat,
    cost=traits.free,
    attributes={
        "name": lambda name: isinstance(name, str),
        "role": lambda role: role in get_args(Role),
        "type": lambda declared: isinstance(declared, Type),
    },
)
def input_(*, name: str, role: Role, type: Type) -> Array:
    """An argument of the graph."""
    raise InvalidIR(f"the input {name} has no value")


@op(
    lambda *, value, dtype: Type(dtype),
    derivative=traits.flat,
    cost=traits.free,
    attributes={"value": traits.is_float, "dtype": traits.is_dtype},
)
def const(*, value: float, dtype: DType) -> Array:
    """A scalar. It is kept as a double whatever its dtype, and rounded where it is used."""
    return np.array(value)


@op(
    lambda *, size, dtype: Type(dtype, (size,)),
    derivative=traits.flat,
    cost=traits.pass_over_result,
    attributes={"size": traits.is_size, "dtype": traits.is_dtype},
)
def iota(*, size: int, dtype: DType) -> Array:
    """0, 1, …, size - 1."""
    return np.arange(size)


def _uniform_type(key: Type, draw: Type, *, size: Shape, stream: int, dtype: DType) -> Type:
    if key.dtype != "i64" or draw != Type("i64"):
        raise InvalidIR(f"uniform needs i64 keys and one i64 draw, not {key} and {draw}")
    return Type(dtype, key.shape + size)


@op(
    _uniform_type,
    derivative=traits.flat,
    batching=traits.keeps_leading_axes,
    cost=traits.pass_over_result,
    attributes={"size": traits.is_shape, "stream": traits.is_count, "dtype": traits.is_dtype},
)
def uniform(key: Array, draw: Array, *, size: tuple[int, ...], stream: int, dtype: DType) -> Array:
    """For each key, an array in [0, 1) that is a pure function of the key, the draw and the stream."""
    seed = _mix(_mix(_mix(draw) + stream) + key)
    bits = _mix(seed[..., None] ^ _mix(np.arange(math.prod(size), dtype=np.int64) + 1))
    return (bits >> (32 - UNIFORM_BITS)).reshape(key.shape + size) / 2.0**UNIFORM_BITS


def _mix(word: Array) -> Array:
    word = word & HASH_MASK
    for multiplier in HASH_MULTIPLIERS:
        word = ((word ^ (word >> HASH_SHIFT)) * multiplier) & HASH_MASK
    return np.asarray(word ^ (word >> HASH_SHIFT))


def declare(name: str, role: Role, type: Type) -> Node:
    return input_(name=name, role=role, type=type)


def number(value: float, dtype: DType = "f64") -> Node:
    return const(value=float(value), dtype=dtype)


def value_of(node: Node) -> float | None:
    """The node's number, if it is a constant."""
    return float(node.attrs["value"]) if node.op is const else None
