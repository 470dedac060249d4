"""The gradients of large weights that have several uses, made in place.

A loop over layers takes a stack of weights apart, and torch would copy the layers' gradients back into one tensor. For
a table that is both looked up and multiplied, it would add two whole gradients into a third. On a short batch either
takes as long as the rest of the backward pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mxjit.backends import torch_private

# In entries of one layer. Below this, the copy costs less than the Python that spares it.
LARGE = 2**16


def unbind(stack: Tensor) -> Sequence[Tensor]:
    if not (_is_recorded(stack) and stack.numel() >= LARGE * len(stack) > 0):
        return stack.unbind()
    gradient = _Gradient(stack, stack.shape)
    layers: Sequence[Tensor] = _Unbind.apply(gradient, stack)  # type: ignore[no-untyped-call]
    for place, layer in enumerate(layers):
        vars(layer)["slot"] = gradient, place
    return layers


def tied(table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The table, for its other uses, and its rows at the index."""
    if not _is_recorded(table) or type(index) is not Tensor:
        return table, functional.embedding(index, table)
    gradient = _Gradient(table, torch.Size((1, *table.shape)))
    whole, rows = _Tied.apply(gradient, table, index)  # type: ignore[no-untyped-call]
    vars(whole)["slot"] = gradient, 0
    return whole, rows


def _is_recorded(weight: Tensor) -> bool:
    """By autograd, and by nothing else."""
    if torch.compiler.is_compiling() or not (weight.requires_grad and torch.is_grad_enabled()):
        return False
    return type(weight) in (Tensor, torch.nn.Parameter) and torch_private.is_at_rest()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, is_by_rows: bool) -> Tensor:
    """A product with what may be from `unbind` or `tied`. It `is_by_rows` if each of its rows gives an output."""
    if torch.compiler.is_compiling() or "slot" not in vars(weight):
        return functional.linear(x, weight if is_by_rows else weight.T, bias)
    return _Linear.apply(x, weight, bias, is_by_rows)  # type: ignore[no-untyped-call,no-any-return]


class _Gradient:
    """That of one stack, while a backward pass fills it."""

    def __init__(self, like: Tensor, shape: torch.Size) -> None:
        self._shape, self._like = shape, like.detach().new_empty(0)
        self._whole: Tensor | None = None
        self._taken: set[int] = set()

    def take(self, place: int) -> Tensor | None:
        """Where to write a layer's gradient, unless another use of that layer already has."""
        if place in self._taken:
            return None
        self._taken.add(place)
        return self._allocated()[place]

    def finished(self, parts: Sequence[Tensor]) -> Tensor:
        whole = self._allocated()
        self._whole, self._taken = None, set()
        for slot, part in zip(whole, parts, strict=True):
            if not part.is_set_to(slot):
                slot.copy_(part)
        return whole

    def _allocated(self) -> Tensor:
        if self._whole is None:
            like = self._like
            if like.is_cpu:  # NumPy asks for huge pages. Faulting in small ones would cost more than the copy did.
                memory = np.empty(self._shape.numel() * like.itemsize, np.uint8)
                self._whole = torch.from_numpy(memory).view(like.dtype).view(self._shape)
            else:
                self._whole = like.new_empty(self._shape)
        return self._whole


def _is_ordinary(cotangent: Tensor) -> bool:
    """Whether this backward pass is neither differentiated nor mapped over many cotangents."""
    at_rest = not torch.is_grad_enabled() and torch_private.is_at_rest()
    return at_rest and type(cotangent) is Tensor and torch_private.has_storage(cotangent)


class _Unbind(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: _Gradient, stack: Tensor) -> tuple[Tensor, ...]:
        ctx.gradient = gradient
        return stack.unbind()

    @staticmethod
    def backward(ctx: Any, *parts: Tensor) -> tuple[None, Tensor]:
        return None, ctx.gradient.finished(parts) if all(map(_is_ordinary, parts)) else torch.stack(parts)


class _Tied(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: _Gradient, table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        ctx.gradient = gradient
        ctx.save_for_backward(index)
        return table.view_as(table), functional.embedding(index, table).detach()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[None, Tensor, None]:
        (index,), (whole, rows) = ctx.saved_tensors, cotangents
        added = 0, index.reshape(-1), rows.reshape(-1, whole.shape[1])
        if all(map(_is_ordinary, cotangents)):
            return None, ctx.gradient.finished([whole])[0].index_add_(*added), None
        return None, whole + rows.new_zeros(whole.shape).index_add(*added), None


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, is_by_rows: bool) -> Tensor:
        ctx.slot, ctx.is_by_rows, ctx.unbinding = vars(weight)["slot"], is_by_rows, weight.grad_fn
        ctx.save_for_backward(x, weight)
        return functional.linear(x, weight if is_by_rows else weight.T, bias).detach()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (gradient, place), (cotangent,) = ctx.saved_tensors, ctx.slot, cotangents
        rows, by_weight = cotangent.reshape(-1, cotangent.shape[-1]), None
        if torch_private.will_run(ctx.unbinding):
            left, right = (rows, x.reshape(-1, x.shape[-1]))[:: 1 if ctx.is_by_rows else -1]
            slot = gradient.take(place) if _is_ordinary(cotangent) else None
            by_weight = left.T @ right if slot is None else torch.mm(left.T, right, out=slot)
        by_x = cotangent @ (weight if ctx.is_by_rows else weight.T) if ctx.needs_input_grad[0] else None
        return by_x, by_weight, rows.sum(0) if ctx.needs_input_grad[2] else None, None
