"""Keep scans as loops in compiled code. Unrolled, 24 steps of an LSTM take minutes to compile."""

from __future__ import annotations

import torch

from mxjit.backends.fx.loops import Scan, rolled


def roll_scans(module: torch.nn.Module) -> None:
    """Swap the module's outermost Python loops for torch's `scan`."""
    for child in module.children():
        if isinstance(child, Scan) and child.carries:
            child.run = rolled
