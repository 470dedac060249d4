"""The loops that emitted code calls: the IR's `scan`, and the two cells that torch has kernels for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, fx
from torch.nn import functional

from mxjit.backends import torch_private
from mxjit.backends.fx import stacks

# (*carries, *each sequence's step, *whole values) -> (*next carries, *values to keep)
Step: TypeAlias = Callable[..., tuple[Tensor, ...]]

_scan = torch_private.compiled_loop("scan")


class Scan(torch.nn.Module):
    """The IR's `scan` over its emitted body. Without a `length`, it runs for as long as its sequences."""

    def __init__(self, body: fx.GraphModule, carries: int, sequences: int, length: int | None, reverse: bool) -> None:
        super().__init__()
        self.body = body
        self.carries, self.sequences, self.length, self.reverse = carries, sequences, length, reverse
        self.run: Callable[..., tuple[Tensor, ...]] = stepped

    def forward(self, *operands: Tensor) -> tuple[Tensor, ...]:
        count, split = self.carries, self.carries + self.sequences
        parts = operands[:count], operands[count:split], operands[split:]
        return self.run(self.body.forward, *parts, self.length or operands[count].shape[0], self.reverse)


def stepped(
    step: Step,
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    whole: Sequence[Tensor],
    length: int,
    reverse: bool = False,
) -> tuple[Tensor, ...]:
    """The last carries, and then the kept values over time, by a Python loop."""
    if torch.compiler.is_exporting() and carries and not _is_static(length):
        return rolled(step, carries, sequences, whole, length, reverse)
    # Indexing instead would make the backward pass build a whole sequence of zeros for each step.
    steps = [stacks.unbind(sequence) for sequence in sequences]
    count, direction, kept = len(carries), -1 if reverse else 1, []
    for time in range(length)[::direction]:
        results = step(*carries, *[each[time] for each in steps], *whole)
        carries = results[:count]
        kept.append(results[count:])
    return (*carries, *[torch.stack(history) for history in zip(*kept[::direction], strict=True)])


def _is_static(length: int) -> bool:
    from torch.fx.experimental.symbolic_shapes import has_static_value  # which imports SymPy

    return has_static_value(length)


def rolled(
    step: Step,
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    whole: Sequence[Tensor],
    length: int,
    reverse: bool = False,
) -> tuple[Tensor, ...]:
    """The same by torch's `scan`, which a tracer keeps as a loop."""
    count, starts, sequences, whole = len(carries), _fresh(carries), _fresh(sequences), _fresh(whole)

    def advance(carries: Sequence[Tensor], time: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        steps = [sequence.index_select(0, time[None])[0] for sequence in sequences]
        results = _fresh(step(*carries, *steps, *whole))
        return results[:count], results[count:]

    # Scanning over times, not over the sequences, spares a reversed copy of each.
    times = torch.arange(length, device=starts[0].device)
    last, kept = _scan(advance, starts, times, reverse=reverse)
    return (*last, *kept)


def _fresh(tensors: Sequence[Tensor]) -> list[Tensor]:
    """torch's loops need carries of one layout, and results that share no memory."""
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]


def lstm(x: Tensor, h: Tensor, c: Tensor, w: Tensor, u: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    """The last h, the last c, and h at every step. Time is the first axis; the gates are stacked as i, f, g, o."""
    if not _suits_recurrent_kernels(x):
        return stepped(_lstm_cell, (h, c), (functional.linear(x, w, b),), (u,), x.shape[0])
    weights = (w, u, b, torch.zeros_like(b))
    every, h, c = torch.lstm(x, (h[None], c[None]), weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
    return h[0], c[0], every


def _lstm_cell(h: Tensor, c: Tensor, projected: Tensor, u: Tensor) -> tuple[Tensor, ...]:
    i, f, g, o = torch.addmm(projected, h, u.T).chunk(4, 1)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    h = torch.sigmoid(o) * torch.tanh(c)
    return h, c, h


def gru(x: Tensor, h: Tensor, w: Tensor, u: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    """The last h, and h at every step. The gates are stacked as r, z, n; `c` is the bias that goes with `u`."""
    if not _suits_recurrent_kernels(x):
        return stepped(_gru_cell, (h,), (functional.linear(x, w, b),), (u, c), x.shape[0])
    every, h = torch.gru(x, h[None], (w, u, b, c), True, 1, 0.0, torch.is_grad_enabled(), False, False)
    return h[0], every


def _gru_cell(h: Tensor, projected: Tensor, u: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    (xr, xz, xn), (hr, hz, hn) = projected.chunk(3, 1), functional.linear(h, u, c).chunk(3, 1)
    z = torch.sigmoid(xz + hz)
    h = (1 - z) * torch.tanh(xn + torch.sigmoid(xr + hr) * hn) + z * h
    return h, h


def _suits_recurrent_kernels(x: Tensor) -> bool:
    """torch.compile cannot differentiate them, and cuDNN's have no second derivative."""
    return (
        not (torch.compiler.is_compiling() or torch_private.is_transformed() or torch.is_autocast_enabled("cpu"))
        and x.is_cpu
    )
