"""What torch lacks."""

import base64
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from mxjit.portable.script.declared import Array


def kaiming(shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    """A parameter that starts as those of nn.Linear do."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def xavier(shape: tuple[int, ...], fan_in: int, fan_out: int) -> nn.Parameter:
    bound = math.sqrt(6 / (fan_in + fan_out))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def gamma(x: torch.Tensor) -> torch.Tensor:
    sign = torch.where(x == x.floor(), math.nan, torch.sign(torch.sin(math.pi * x)))
    return torch.exp(torch.lgamma(x)) * torch.where(x < 0, sign, 1.0)


def inverse(matrices: torch.Tensor) -> torch.Tensor:
    """NaN for a singular matrix, where torch.linalg.inv would fail the whole batch."""
    result, singular = torch.linalg.inv_ex(matrices)
    return torch.where((singular != 0)[..., None, None], math.nan, result)


def look_up(table: torch.Tensor, index: torch.Tensor, dim: int = 0) -> torch.Tensor:
    """The table's entries along `dim`; both share the axes before it. A negative index is an error."""
    row = table.shape[dim + 1 :]
    listed = (*table.shape[:dim], math.prod(index.shape[dim:]))
    places = index.reshape(*listed, *[1] * len(row)).expand(*listed, *row)
    return table.gather(dim, places).reshape((*index.shape, *row))


def add_up(rows: torch.Tensor, index: torch.Tensor, size: int, dim: int = 0) -> torch.Tensor:
    """A table of `size` entries along `dim`, each the sum of the rows that have its index."""
    row = rows.shape[index.ndim :]
    listed = (*index.shape[:dim], math.prod(index.shape[dim:]))
    places = index.reshape(*listed, *[1] * len(row)).expand(*listed, *row)
    return rows.new_zeros(*listed[:-1], size, *row).scatter_add(dim, places, rows.reshape(*listed, *row))


def among_top(x: torch.Tensor, k: int, dim: int = -1) -> torch.Tensor:
    """Which entries are among the k largest. Of equal ones the first wins, which torch.topk does not promise."""
    best = x.argsort(dim=dim, descending=True, stable=True).narrow(dim, 0, min(k, x.shape[dim]))
    return torch.zeros_like(x, dtype=torch.bool).scatter(dim, best, True)


def rotated(pairs: torch.Tensor, angles: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Each pair along `dim`, turned by its angle."""
    (a, b), cos, sin = pairs.unbind(dim), angles.cos(), angles.sin()
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim)


def unfold(
    x: torch.Tensor,
    dim: int,
    count: int,
    size: int,
    start: int = 0,
    stride: int = 1,
    dilation: int = 1,
    fill: float = 0,
) -> torch.Tensor:
    """In place of `dim`, `count` windows of `size` entries. Outside the axis, an entry is `fill`."""
    span = (size - 1) * dilation + 1
    beyond = start + (count - 1) * stride + span - x.shape[dim]
    padded = F.pad(x.movedim(dim, -1), (max(-start, 0), max(beyond, 0)), value=fill)[..., max(start, 0) :]
    return padded.unfold(-1, span, stride)[..., :count, ::dilation].movedim((-2, -1), (dim, dim + 1))


def fold(x: torch.Tensor, dim: int, length: int, start: int = 0, stride: int = 1, dilation: int = 1) -> torch.Tensor:
    """The windows in `dim` and the next axis, added up where they lie along an axis of this length."""
    windows, taps = (torch.arange(size, device=x.device) for size in x.shape[dim : dim + 2])
    places = (start + stride * windows[:, None] + dilation * taps).flatten()
    places = torch.where((places >= 0) & (places < length), places, length)
    total = x.new_zeros(*x.shape[:dim], length + 1, *x.shape[dim + 2 :])
    return total.index_add(dim, places, x.flatten(dim, dim + 1)).narrow(dim, 0, length)


def unpack(shape: tuple[int, ...], dtype: str, text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
