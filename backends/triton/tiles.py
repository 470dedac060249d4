"""How a value lies in registers, and the Triton expressions that follow from it.

A tile has the value's axes without those of length one, each padded to a power of two. The padding may hold
anything, NaN included. So elementwise ops ignore it, and whatever combines entries masks it first.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from mxjit.ir.node import Node
from mxjit.ir.types import FLOATS, NUMPY_DTYPES, DType, concrete

Sizes: TypeAlias = tuple[int, ...]

# Integers only feed a 32-bit hash or number a table's rows, so their low bits are enough.
TRITON_DTYPES = {"f32": "tl.float32", "f64": "tl.float64", "i64": "tl.uint32", "bool": "tl.int1"}


def padded(size: int) -> int:
    return 1 << (size - 1).bit_length()


def extents(sizes: Iterable[int]) -> Sizes:
    """The shape of the tile that holds a value of this shape."""
    return tuple(padded(size) for size in sizes if size > 1)


def area(sizes: Iterable[int]) -> int:
    return math.prod(extents(sizes))


def tile_axis(sizes: Sizes, axis: int) -> int:
    return len(extents(sizes[:axis]))


def spread(name: str, has: Sequence[bool]) -> str:
    """A tile with a unit axis wherever it lacks one of a larger tile's."""
    if all(has) or not any(has):
        return name
    return f"{name}[{', '.join(':' if present else 'None' for present in has)}]"


def aligned(name: str, own: Sizes, sizes: Sizes) -> str:
    """A tile lined up for NumPy's broadcasting from the shape `own` to `sizes`."""
    stretched_from = (1,) * (len(sizes) - len(own)) + own
    return spread(name, [mine > 1 for mine, size in zip(stretched_from, sizes, strict=True) if size > 1])


def stretched(expression: str, sizes: Sizes) -> str:
    return f"tl.broadcast_to({expression}, {extents(sizes)})" if extents(sizes) else expression


def permuted(name: str, order: Sequence[int]) -> str:
    return name if list(order) == sorted(order) else f"tl.permute({name}, {tuple(order)})"


def regrouped(expression: str, old: Sizes, new: Sizes) -> str:
    """A tile's entries, padding included, under other extents."""
    return expression if old == new else f"tl.reshape({expression}, {new})"


def position(sizes: Sizes, axis: int) -> str:
    """Each entry's index along an axis longer than one."""
    others = [other == axis for other, size in enumerate(sizes) if size > 1]
    return spread(f"tl.arange(0, {padded(sizes[axis])})", others)


def offset(sizes: Sizes, first_axis: int = 0) -> str:
    """Each entry's place in row-major order, over the axes from `first_axis` on."""
    strides = {axis: math.prod(sizes[axis + 1 :]) for axis in range(first_axis, len(sizes)) if sizes[axis] > 1}
    terms = (position(sizes, axis) + (f" * {stride}" if stride > 1 else "") for axis, stride in strides.items())
    return " + ".join(terms) or "0"


def inside(sizes: Sizes, axes: Iterable[int]) -> str:
    """What is not padding along these axes. Empty if they have none."""
    ragged = [axis for axis in axes if padded(sizes[axis]) > sizes[axis]]
    return " & ".join(f"({position(sizes, axis)} < {sizes[axis]})" for axis in ragged)


def summed(expression: str, rank: int, axis: int) -> str:
    """Triton takes `sum(a[:, :, None] * b[None], 1)` for a dot, and computes it in TF32. Adding zero hides that."""
    return f"tl.sum({expression}{' + 0.0' if rank == 3 else ''}, {axis})"


def literal(value: float, dtype: DType) -> str:
    if dtype not in FLOATS:
        return str(int(value) % 2**32)
    with np.errstate(over="ignore"):
        rounded = NUMPY_DTYPES[dtype].type(value)
    return str(rounded) if np.isfinite(rounded) else f'float("{rounded}")'


def filled(value: float, dtype: DType, sizes: Sizes = ()) -> str:
    return f"tl.full({extents(sizes)}, {literal(value, dtype)}, {TRITON_DTYPES[dtype]})"


@dataclass
class Code:
    """A function's statements so far."""

    batch_size: int
    lines: list[str] = field(default_factory=list)
    depth: int = 1
    _count: int = 0

    def sizes(self, node: Node) -> Sizes:
        return concrete(node.shape, self.batch_size)

    def write(self, line: str = "") -> None:
        self.lines.append("    " * self.depth + line if line else "")

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def let(self, expression: str, note: str = "") -> str:
        """A name for the expression, unless it is one."""
        if expression.isidentifier():
            return expression
        name = self.fresh()
        self.write(f"{name} = {expression}  # {note}" if note else f"{name} = {expression}")
        return name

    def masked(self, name: str, sizes: Sizes, axes: Iterable[int], neutral: float, dtype: DType) -> str:
        """The tile with a neutral value in its padding along these axes."""
        mask = inside(sizes, axes)
        return self.let(f"tl.where({mask}, {name}, {literal(neutral, dtype)})") if mask else name

    def advance(self, following: dict[str, str]) -> None:
        """Give loop variables their next values, as if all at once."""
        saved = {value: self.fresh() for value in following.values() if value in following}
        for value, copy in saved.items():
            self.write(f"{copy} = {value}")
        for name, value in following.items():
            self.write(f"{name} = {saved.get(value, value)}")
