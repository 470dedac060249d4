"""From what a caller passes to tensors with one batch axis. A user's `torch.compile` traces all of this."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mxjit.ir.errors import DataError, OptionError, ShapeError, suggestion
from mxjit.module.sources import Sizes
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


def sample_shapes(names: Sequence[str], tensors: Sequence[Tensor], ranks: Sizes) -> tuple[Sizes, ...]:
    shapes = []
    for name, tensor, rank in zip(names, tensors, ranks, strict=True):
        if tensor.ndim < rank:
            raise ShapeError(f"{name} has shape {tuple(tensor.shape)}, but one sample of it alone has {rank} axes")
        shapes.append(last_axes(tensor, rank))
    return tuple(shapes)


def last_axes(tensor: Tensor, count: int) -> Sizes:
    """Their sizes as plain numbers. Under a tracer, `index` fixes a symbolic size where `int` would not."""
    return tuple([operator.index(size) for size in tensor.shape[tensor.ndim - count :]])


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


def as_rows(tensor: Tensor, count: int, shape: Sizes) -> Tensor:
    """The tensor as `count` samples of this shape."""
    if tensor.ndim == len(shape):
        return tensor.expand(count, *shape)
    return tensor if tensor.ndim == len(shape) + 1 else tensor.reshape(count, *shape)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
