"""From what a caller passes to tensors with one batch axis. A user's `torch.compile` traces all of this."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mxjit.ir.errors import DataError, OptionError, ShapeError, suggestion
from mxjit.ir.types import Shape
from mxjit.module.sources import Sample, Sizes
from mxjit.reading.syntax import canonical_name


def in_order(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """One tensor per input."""
    if len(args) == len(names) and not kwargs:
        return [as_tensor(name, value) for name, value in zip(names, args, strict=True)]
    if len(args) > len(names):
        raise OptionError(
            f"the formula takes {_listed(names)}, but the call passes {len(args)} values",
            help="list the symbols that are inputs with inputs=[...]",
        )
    given = dict(zip(names, args, strict=False))
    for spelling, value in kwargs.items():
        name = spelling if spelling in names else canonical_name(spelling.removesuffix("_"))
        if name not in names:
            raise OptionError(f"{spelling} is not an input of the formula", help=suggestion(name, names, "inputs"))
        if name in given:
            raise OptionError(f"the call passes {name} twice")
        given[name] = value
    missing = [name for name in names if name not in given]
    if missing:
        raise OptionError(f"the call lacks {_listed(missing)}", help=f"the formula takes {_listed(names)}")
    return [as_tensor(name, given[name]) for name in names]


def as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        if value.is_complex():
            raise DataError(f"{name} holds complex numbers", help="pass the real and imaginary parts separately")
        return value
    if isinstance(value, int | float):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    if isinstance(value, np.ndarray) and torch.compiler.is_dynamo_compiling():
        return torch.from_numpy(value)
    if isinstance(value, list | tuple) and value and all(isinstance(each, Tensor) for each in value):
        return as_tensor(name, torch.stack(list(value)))  # by way of NumPy their gradients would be lost
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if value is not None and array.dtype.kind in "biufO":
            # A copy, since torch takes no read-only, reversed or byte-swapped arrays.
            return torch.from_numpy(np.array(array, {"b": bool, "i": np.int64}.get(array.dtype.kind, float), order="C"))
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"{name} must be a tensor or a rectangular array of numbers, and this {type(value).__name__} is not"
    )


def sample_shapes(
    names: Sequence[str], tensors: Sequence[Tensor], ranks: Sizes, free: Sequence[Sizes]
) -> tuple[Sample, ...]:
    shapes = []
    for name, tensor, rank, axes in zip(names, tensors, ranks, free, strict=True):
        if tensor.ndim < rank:
            raise ShapeError(f"{name} has shape {tuple(tensor.shape)}, but one sample of it alone has {rank} axes")
        shapes.append(last_axes(tensor, rank, axes))
    return tuple(shapes)


def last_axes(tensor: Tensor, count: int, free: Sizes = ()) -> Sample:
    """Their sizes as plain numbers, or None for the `free` ones, which count from the end.

    Under a tracer, `index` fixes a symbolic size where `int` would not.
    """
    return tuple([None if axis in free else operator.index(tensor.shape[axis]) for axis in range(-count, 0)])


def free_axes(shape: Sequence[object]) -> Sizes:
    return tuple([axis - len(shape) for axis, size in enumerate(shape) if not isinstance(size, int)])


def free_lengths(shapes: Mapping[str, Shape], tensors: Sequence[Tensor], longest: Mapping[str, int]) -> dict[str, int]:
    """The size in this call of each free length, on which the tensors must agree."""
    lengths: dict[str, int] = {}
    first: dict[str, str] = {}
    for (name, shape), tensor in zip(shapes.items(), tensors, strict=True):
        for axis in free_axes(shape):
            dim, size = str(shape[axis]), tensor.shape[axis]
            if dim not in lengths:
                lengths[dim], first[dim] = size, name
            elif size != lengths[dim]:
                raise ShapeError(f"{name} has the length {size}, which must be that of {first[dim]}, {lengths[dim]}")
            if size == 0:
                raise ShapeError(f"{name} has the shape {tuple(tensor.shape)}, but a free length must be at least 1")
            if dim in longest and size > longest[dim]:
                raise ShapeError(
                    f"{name} has the length {size}, but the formula has a table for only {longest[dim]} positions"
                )
    return lengths


def batch_axes(names: Sequence[str], tensors: Sequence[Tensor], ranks: Sizes) -> Sizes:
    """The leading axes, which must agree. An input that has none is shared by all samples."""
    first = ""
    found: Sizes = ()
    for name, tensor, rank in zip(names, tensors, ranks, strict=True):
        leading = tuple(tensor.shape[: tensor.ndim - rank])
        if not found:
            first, found = name, leading
        elif leading and leading != found:
            raise ShapeError(
                f"the batch of {first} has shape {found}, but that of {name} has shape {leading}",
                help="give every input the same leading axes, or none to share one value among all samples",
            )
    return found


def as_rows(tensor: Tensor, count: int, rank: int) -> Tensor:
    """The tensor as `count` samples with so many axes."""
    if tensor.ndim == rank:
        return tensor.expand(count, *tensor.shape)
    return tensor if tensor.ndim == rank + 1 else tensor.reshape(count, *tensor.shape[tensor.ndim - rank :])


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
