"""What emitted code calls to pick entries, by their numbers, their rank or their place, and to add them back."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional


def take(table: Tensor, index: Tensor, shared: int) -> Tensor:
    row = table.shape[shared + 1 :]
    places = _places(index, shared, row)
    found = table.gather(shared, places) if shared else table.index_select(0, places)
    return found.reshape(index.shape + row)


def scatter(rows: Tensor, index: Tensor, shared: int, size: int) -> Tensor:
    lead, row = index.shape[:shared], rows.shape[index.ndim :]
    table, places = rows.new_zeros(*lead, size, *row), _places(index, shared, row)
    rows = rows.reshape(*lead, places.shape[shared], *row)
    return table.scatter_add(shared, places, rows) if shared else table.index_add(0, places, rows)


def _places(index: Tensor, shared: int, row: tuple[int, ...]) -> Tensor:
    """One axis of indices after the shared ones. With such axes, `gather` wants an index for each entry of a row."""
    lead, count = index.shape[:shared], math.prod(index.shape[shared:])
    return index.reshape(*lead, count, *[1] * len(row)).expand(*lead, count, *row) if shared else index.reshape(count)


def top(x: Tensor, axis: int, k: int) -> Tensor:
    """`topk` tells the least entry to keep. Which of several equal ones it would pick is not defined."""
    if not 0 < k < x.shape[axis]:
        return torch.full_like(x, k > 0, dtype=torch.bool)
    keys = x.detach().nan_to_num(math.inf, math.inf, -math.inf)
    largest = keys.topk(k, axis).values
    least = largest.narrow(axis, k - 1, 1)
    is_tied = keys == least
    return (keys > least) | (is_tied & (is_tied.cumsum(axis) <= (largest == least).sum(axis, keepdim=True)))


def windows(
    x: Tensor, *, axis: int, count: int, size: int, start: int, stride: int, dilation: int, fill: float
) -> Tensor:
    """A view, of a padded copy if they reach outside the axis."""
    width = (size - 1) * dilation + 1
    run = _run(x, axis, start, (count - 1) * stride + width, fill)
    if size == 1:
        return run[(slice(None),) * axis + (slice(None, None, stride), None)]
    return run.unfold(axis, width, stride)[..., ::dilation].movedim(-1, axis + 1)


def overlap(x: Tensor, *, axis: int, length: int, start: int, stride: int, dilation: int) -> Tensor:
    count, size = x.shape[axis], x.shape[axis + 1]
    run = x.flatten(axis, axis + 1)
    if size != stride or (dilation > 1 and size > 1):  # or else the windows lie end to end
        firsts, offsets = (torch.arange(each, device=x.device) for each in (count, size))
        total = x.new_zeros(*x.shape[:axis], (count - 1) * stride + (size - 1) * dilation + 1, *x.shape[axis + 2 :])
        run = total.index_add(axis, (firsts[:, None] * stride + offsets * dilation).flatten(), run)
    return _run(run, axis, -start, length, 0.0)


def _run(x: Tensor, axis: int, start: int, length: int, fill: float) -> Tensor:
    """So many entries from `start` on, with `fill` for those outside the axis."""
    before, after = max(-start, 0), start + length - x.shape[axis]
    if before or after > 0:
        x = functional.pad(x, (0, 0) * (x.ndim - axis - 1) + (before, after if after > 0 else 0), value=fill)
    return x.narrow(axis, start + before, length)
