"""The back end that needs no compiler: emitted code, run op by op."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mxjit.backends.failures import running_on
from mxjit.backends.fx.emit import emit
from mxjit.backends.fx.tables import write_tables_in_place
from mxjit.backends.fx.writer import TORCH_DTYPES
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array

# Rows are gathered for many steps at once, up to about this many bytes.
GATHER_BYTES = 2**22


@dataclass(frozen=True)
class EagerBackend:
    device: torch.device | str = "cpu"

    @property
    def name(self) -> str:
        return "eager"

    def function(self, graph: Graph) -> EagerFunction:
        with running_on(device := torch.device(self.device)):
            return EagerFunction(graph, device)

    def loop(self, step: Graph, data: Mapping[str, Array], batch_size: int) -> EagerLoop:
        with running_on(device := torch.device(self.device)):
            return EagerLoop(step, data, batch_size, device)


def to_tensor(array: Array, like: Node, device: torch.device) -> Tensor:
    """The array with the node's dtype, sharing memory where torch can."""
    usable = np.require(array, NUMPY_DTYPES[like.dtype], ["C", "W", "E"])
    return torch.from_numpy(usable if min(usable.strides, default=0) >= 0 else usable.copy()).to(device)


def write_back(values: Mapping[str, Array], tensors: Mapping[str, Tensor]) -> None:
    """Copy all before writing any, since one may be a view of another's old value. A table is there already."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    moved = {name: a.copy() for name, a in arrays.items() if a.__array_interface__ != values[name].__array_interface__}
    for name, array in moved.items():
        values[name][...] = array


class EagerFunction:
    def __init__(self, graph: Graph, device: torch.device) -> None:
        self._graph, self._device = graph, device
        self._module = emit(graph, device, may_be_half=False)

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        declared = self._graph.named_inputs().items()
        with running_on(self._device), torch.inference_mode():
            args = [to_tensor(inputs[name], node, self._device) if name in inputs else None for name, node in declared]
            results = zip(self._graph.outputs, self._module.forward(*args), strict=True)
            return {name: result.cpu().numpy().copy() for name, result in results}


class EagerLoop:
    def __init__(self, step: Graph, data: Mapping[str, Array], batch_size: int, device: torch.device) -> None:
        self._step, self._batch_size, self._device = step, batch_size, device
        self._module = emit(step, device, may_be_half=False)
        write_tables_in_place(self._module)
        self._data = {name: data[name] for name in step.named_inputs("data") if name in data}
        batch_bytes = batch_size * sum(array[:1].nbytes for array in self._data.values())
        self._block = batch_size * max(1, GATHER_BYTES // max(1, batch_bytes))

    def run(self, values: dict[str, Array], order: Array) -> None:
        with running_on(self._device):
            self._train(values, order)

    def _train(self, values: dict[str, Array], order: Array) -> None:
        inputs = self._step.named_inputs()
        slots = {name: slot for slot, name in enumerate(inputs)}
        args = [
            to_tensor(values[name], node, self._device) if name in values else None for name, node in inputs.items()
        ]
        updated = [slots[name] for name in self._step.outputs]
        step = self._module.forward
        with torch.inference_mode():
            for start in range(0, len(order), self._block):
                batches = self._batches(order[start : start + self._block])
                fed = [slots[name] for name in batches]
                for batch in zip(*batches.values(), strict=True):
                    for slot, tensor in zip(fed, batch, strict=True):
                        args[slot] = tensor
                    for slot, tensor in zip(updated, step(*args), strict=True):
                        args[slot] = tensor
        final = ((name, args[slots[name]]) for name in self._step.outputs)
        write_back(values, {name: tensor for name, tensor in final if tensor is not None})

    def _batches(self, rows: Array) -> dict[str, tuple[Tensor, ...]]:
        inputs = self._step.named_inputs("data")
        gathered = {name: to_tensor(array[rows], inputs[name], self._device) for name, array in self._data.items()}
        if reserved.WEIGHT in inputs and reserved.WEIGHT not in gathered:
            dtype = TORCH_DTYPES[inputs[reserved.WEIGHT].dtype]
            gathered[reserved.WEIGHT] = torch.ones(len(rows), dtype=dtype, device=self._device)
        return {name: torch.split(tensor, self._batch_size) for name, tensor in gathered.items()}
