"""Keep scans as loops in compiled code. Unrolled, 24 steps of an LSTM take minutes to compile."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from mxjit.backends import torch_private
from mxjit.backends.fx.runtime import Scan


class RolledScan(torch.nn.Module):
    def __init__(self, scan: Scan) -> None:
        super().__init__()
        self.scan = scan
        self.rolled = torch_private.compiled_loop("scan")

    def forward(self, *operands: Tensor) -> tuple[Tensor, ...]:
        own = self.scan
        count, split = own.carries, own.carries + own.sequences
        own_operands = _fresh(operands)
        starts, sequences, whole = own_operands[:count], own_operands[count:split], own_operands[split:]

        def advance(carries: Sequence[Tensor], time: Tensor) -> tuple[list[Tensor], list[Tensor]]:
            steps = [sequence.index_select(0, time[None])[0] for sequence in sequences]
            results = _fresh(own.body.forward(*carries, *steps, *whole))
            return results[:count], results[count:]

        # Scanning over times, not over the sequences, spares a reversed copy of each.
        times = torch.arange(own.length, device=operands[0].device)
        last, kept = self.rolled(advance, starts, times, reverse=own.reverse)
        return (*last, *kept)


def roll_scans(module: torch.nn.Module) -> None:
    """Swap the module's outermost Python loops for torch's `scan`."""
    for name, child in module.named_children():
        if isinstance(child, Scan) and child.carries:
            setattr(module, name, RolledScan(child))


def _fresh(tensors: Sequence[Tensor]) -> list[Tensor]:
    """torch's loops need carries of one layout, and results that share no memory."""
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
