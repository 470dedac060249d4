"""Inputs that hold whole numbers, and so may number the rows of a table."""

from __future__ import annotations

import torch
from torch import Tensor

from mxjit.ir.errors import DataError
from mxjit.module.compiled import can_read

# Up to so many numbers, Python finds the extremes sooner than torch.
FEW = 48


def as_integers(name: str, tensor: Tensor, limit: int | None) -> Tensor:
    """Where the values cannot be looked at, a bad one becomes a row past the table, which torch then refuses."""
    if can_read(tensor):
        if tensor.is_floating_point() and (fractions := tensor[tensor.frac() != 0]).numel():
            raise DataError(f"{name} must hold whole numbers, but holds {fractions[0].item():g}")
        if limit is not None:
            check_rows(name, tensor, limit)
        return tensor.long()
    whole = tensor.long()
    return whole if limit is None else torch.where((whole == tensor) & (whole >= 0), whole, limit)


def check_rows(name: str, tensor: Tensor, limit: int) -> None:
    if tensor.numel() <= FEW:
        values = (tensor if tensor.ndim == 1 else tensor.reshape(-1)).tolist() or [0]
        low, high = min(values), max(values)
    else:
        low, high = map(Tensor.item, torch.aminmax(tensor if tensor.is_signed() else tensor.long()))
    if not 0 <= low <= high < limit:
        message = f"{name} must hold numbers from 0 to {limit - 1}, but holds {int(low if low < 0 else high)}"
        of_masks = "a mask is true where attention is allowed, and false elsewhere; " if limit == 2 else ""
        raise DataError(message, help=f"{of_masks}a table's rows are counted from 0, and its shape gives their number")
