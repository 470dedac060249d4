"""What a step costs under torch, from its graph alone.

The CPU's figures were measured on a two-core x86 machine; the GPU's are estimates.
"""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.ir.cost import Work


@dataclass(frozen=True)
class Speed:
    # Seconds to import torch and reach the device, and for one call of an op.
    start: float
    call: float
    # Per second.
    multiply_adds: float
    elements: float


CPU = Speed(start=1.5, call=2.5e-6, multiply_adds=6e10, elements=4e9)
GPU = Speed(start=2.5, call=8e-6, multiply_adds=1e13, elements=2e11)
FUSION_GAIN = 2
# Seconds for one kernel in a replay of a CUDA graph.
REPLAYED_CALL = 1.5e-6
# Seconds to compile with an empty cache.
INDUCTOR_START = 15.0
INDUCTOR_PER_CALL = 0.04


@dataclass(frozen=True)
class Estimate:
    # With an empty cache.
    build_seconds: float
    step_seconds: float

    def seconds(self, steps: int) -> float:
        return self.build_seconds + steps * self.step_seconds


def eager(work: Work, device: str) -> Estimate:
    speed = CPU if device == "cpu" else GPU
    calls = speed.call * (work.calls + 2 * work.products)
    return Estimate(speed.start, calls + work.multiply_adds / speed.multiply_adds + work.elements / speed.elements)


def inductor(work: Work, device: str) -> Estimate:
    """Products still call a library; the ops between them fuse."""
    speed = CPU if device == "cpu" else GPU
    calls = (speed.call if device == "cpu" else REPLAYED_CALL) * (work.calls / 20 + work.products)
    step = calls + work.multiply_adds / speed.multiply_adds + work.elements / (FUSION_GAIN * speed.elements)
    # On the CPU a scan stays a loop; a CUDA graph needs it unrolled.
    compiled = work.calls - work.repeats if device == "cpu" else work.calls
    return Estimate(speed.start + INDUCTOR_START + INDUCTOR_PER_CALL * compiled, step)
