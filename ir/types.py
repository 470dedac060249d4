"""The type of a value: a dtype and a shape. The batch size `N` is symbolic, as are free lengths: `T`, `T2`, …"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mxjit.ir.errors import InvalidIR

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = Literal["f32", "f64", "i64", "bool", "tuple", "?"]
Dim: TypeAlias = int | str
Shape: TypeAlias = tuple[Dim, ...]

N: Final = "N"
SYMBOLIC: Final = re.compile(r"N|T[0-9]{0,3}")
# What a free length counts as where work is only weighed.
TYPICAL_LENGTH: Final = 64
# The attributes of ops that hold a size or a shape.
SIZED: Final = ("shape", "size", "length", "count")
FLOATS: Final = ("f32", "f64")
NUMPY_DTYPES: Final[dict[str, np.dtype[Any]]] = {
    "f32": np.dtype("float32"),
    "f64": np.dtype("float64"),
    "i64": np.dtype("int64"),
    "bool": np.dtype("bool"),
}


@dataclass(frozen=True, slots=True)
class Type:
    """A tensor's type, or with `parts` that of the several results of a scan."""

    dtype: DType
    shape: Shape = ()
    parts: tuple[Type, ...] = ()

    def __str__(self) -> str:
        if self.dtype == "tuple":
            return f"({', '.join(map(str, self.parts))})"
        return "?" if self.dtype == "?" else f"{self.dtype}[{','.join(map(str, self.shape))}]"


# The type of every value until shape inference has run.
UNKNOWN: Final = Type("?")


def free_length(number: int) -> str:
    """The name of a graph's first, second, … free length."""
    return f"T{number}" if number > 1 else "T"


def is_fixed(shape: Sequence[Dim]) -> bool:
    return not any(isinstance(dim, str) for dim in shape)


def sized(shape: Shape, sizes: Mapping[str, int]) -> Shape:
    return tuple(sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in shape)


def with_sizes(attrs: Mapping[str, Any], sizes: Mapping[str, int]) -> Mapping[str, Any]:
    """An op's attributes, with numbers for these symbolic sizes."""
    own = {key: attrs[key] for key in SIZED if key in attrs}
    new = {key: sized(old, sizes) if isinstance(old, tuple) else sized((old,), sizes)[0] for key, old in own.items()}
    return {**attrs, **new} if own else attrs


def concrete(shape: Shape, batch: int | None = None) -> tuple[int, ...]:
    """The shape in numbers, with `batch` for N."""
    sizes = tuple(batch if dim == N else dim for dim in shape)
    known = tuple(size for size in sizes if isinstance(size, int))
    if len(known) < len(sizes):
        raise InvalidIR(f"the shape {shape} needs a number for each size")
    return known


def size_of(shape: Shape, batch: int | None = None) -> int:
    return math.prod(concrete(shape, batch))


def rough_size(shape: Sequence[Dim], batch: int = 1) -> int:
    return math.prod(batch if dim == N else TYPICAL_LENGTH if isinstance(dim, str) else dim for dim in shape)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, in which a symbolic size matches only itself and 1."""
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    result: list[Dim] = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        stretched = set(dims) - {1}
        if len(stretched) > 1:
            raise InvalidIR(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)
