"""The back end's two entry points, and the loop that feeds compiled steps with rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from mxjit.backends.failures import running_on
from mxjit.backends.fx import TORCH_DTYPES, EagerBackend
from mxjit.backends.fx.eager import to_tensor, write_back
from mxjit.backends.inductor.precision import allowing_tf32
from mxjit.backends.inductor.runners import compiled_runner
from mxjit.backends.inductor.step import PackedStep
from mxjit.backends.interface import Function
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array


@dataclass(frozen=True)
class InductorBackend:
    device: torch.device | str = "cpu"
    # float32, tf32 or bf16. It applies to training steps only.
    matmul_precision: str = "float32"

    @property
    def name(self) -> str:
        return "inductor"

    def function(self, graph: Graph) -> Function:
        # Validation and prediction are a few calls on many rows, which would never repay a compilation.
        return EagerBackend(self.device).function(graph)

    def loop(self, step: Graph, data: Mapping[str, Array], batch_size: int) -> InductorLoop:
        device = torch.device(self.device)
        with running_on(device):
            return InductorLoop(PackedStep(step, batch_size, device, self.matmul_precision), data)


class InductorLoop:
    """Rows are staged a block of batches at a time, so compiled code sees one shape however many there are."""

    def __init__(self, step: PackedStep, data: Mapping[str, Array]) -> None:
        self._step, self._data = step, data
        self._precision: Callable[[], AbstractContextManager[None]] = (
            allowing_tf32 if step.matmul_precision == "tf32" and step.device.type == "cuda" else nullcontext
        )
        with self._precision():
            self._run = compiled_runner(step)
        self._staged = step.blank_batches(torch.device("cpu"))
        # On the CPU, these are the very same tensors.
        self._sent = [batches.to(step.device) for batches in self._staged]

    def run(self, values: dict[str, Array], order: Array) -> None:
        with running_on(self._step.device):
            self._train(values, order)

    def _train(self, values: dict[str, Array], order: Array) -> None:
        step = self._step
        packed = np.concatenate([values[name].ravel() for name in step.updated])
        state = torch.tensor(packed, dtype=TORCH_DTYPES[step.dtype], device=step.device)
        fixed = [to_tensor(values[name], node, step.device) for name, node in step.fixed.items()]
        block = step.block * step.batch_size
        for start in range(0, len(order), block):
            count = self._stage(order[start : start + block])
            for sent, staged in zip(self._sent, self._staged, strict=True):
                if sent is not staged:
                    sent[:count].copy_(staged[:count])
            with self._precision():
                state = self._run(count, state, self._sent, fixed)
        tables = {name: value for name, value in zip(step.fixed, fixed, strict=True) if name in step.tables}
        write_back(values, dict(zip(step.updated, step.unpacked(state.cpu()), strict=True)) | tables)

    def _stage(self, rows: Array) -> int:
        """Gather the rows and give the number of batches. The last is filled with weightless copies of a row."""
        size = self._step.batch_size
        count = math.ceil(len(rows) / size)
        filled = np.concatenate([rows, np.full(count * size - len(rows), rows[(count - 1) * size])])
        for name, batches in zip(self._step.data, self._staged, strict=True):
            staged = batches.flatten(0, 1).numpy()[: len(filled)]
            staged[...] = 1 if name == reserved.WEIGHT and name not in self._data else self._data[name][filled]
            if name == reserved.WEIGHT:
                staged[len(rows) :] = 0
        return count
