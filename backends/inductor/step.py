"""A training step as a torch function of few tensors, since a compiled loop pays for each one that it carries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from mxjit.backends.fx import TORCH_DTYPES, emit
from mxjit.backends.fx.tables import write_tables_in_place
from mxjit.backends.inductor.precision import multiply_in_bf16
from mxjit.backends.inductor.scans import roll_scans
from mxjit.ir.graph import Graph
from mxjit.ir.types import NUMPY_DTYPES, concrete, size_of
from mxjit.passes.decompose import spell_out_thin_products
from mxjit.passes.merging import merge_products
from mxjit.passes.tables import written_in_place

# A block of staged batches stays within about this many bytes and batches.
BLOCK_BYTES = 2**23
BLOCK_BATCHES = 512

# (index of a staged batch, state, staged batches, fixed values) -> the state after a step on that batch.
Advance: TypeAlias = Callable[[Tensor, Tensor, Sequence[Tensor], Sequence[Tensor]], Tensor]


class PackedStep:
    """Parameters and the optimiser's state travel as one vector. Tables change in place, among the fixed values."""

    def __init__(self, graph: Graph, batch_size: int, device: torch.device, matmul_precision: str) -> None:
        self.graph, self.batch_size, self.device = graph, batch_size, device
        inputs = graph.named_inputs()
        self.tables = written_in_place(graph)
        self.updated = {name: concrete(node.shape) for name, node in graph.outputs.items() if name not in self.tables}
        used = {name: node for name, node in inputs.items() if graph.users[node] and name not in self.updated}
        self.data = {name: node for name, node in used.items() if node.attrs["role"] == "data"}
        self.fixed = {name: node for name, node in used.items() if name not in self.data}
        self.sizes = [size_of(shape) for shape in self.updated.values()]
        (self.dtype,) = {node.dtype for node in graph.outputs.values()}
        self.matmul_precision = matmul_precision if self.dtype == "f32" else "float32"
        batch_bytes = sum(
            size_of(node.shape, batch_size) * NUMPY_DTYPES[node.dtype].itemsize for node in self.data.values()
        )
        self.block = max(1, min(BLOCK_BATCHES, BLOCK_BYTES // batch_bytes))

    def emitted(self, *, rolled: bool) -> Advance:
        """The step in torch. Unless `rolled`, compiling it unrolls its scans."""
        module = emit(merge_products(spell_out_thin_products(self.graph)), self.device, may_be_half=False)
        if self.matmul_precision == "bf16":
            multiply_in_bf16(module)
        write_tables_in_place(module)
        if rolled:
            roll_scans(module)
        names, wanted = [*self.updated, *self.data, *self.fixed], list(self.graph.named_inputs())
        outputs = list(self.graph.outputs)

        def advance(index: Tensor, state: Tensor, batches: Sequence[Tensor], fixed: Sequence[Tensor]) -> Tensor:
            batch = [each.index_select(0, index[None])[0] for each in batches]
            given = dict(zip(names, [*self.unpacked(state), *batch, *fixed], strict=True))
            results = zip(outputs, module.forward(*[given.get(name) for name in wanted]), strict=True)
            return torch.cat([value.reshape(-1) for name, value in results if name in self.updated])

        return advance

    def unpacked(self, state: Tensor) -> list[Tensor]:
        parts = torch.split(state, self.sizes)
        return [part.view(shape) for part, shape in zip(parts, self.updated.values(), strict=True)]

    def blank_batches(self, device: torch.device) -> list[Tensor]:
        return [
            torch.zeros(
                self.block, *concrete(node.shape, self.batch_size), dtype=TORCH_DTYPES[node.dtype], device=device
            )
            for node in self.data.values()
        ]

    def blank_arguments(self) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """A state, batches and fixed values of zeros."""
        state = torch.zeros(sum(self.sizes), dtype=TORCH_DTYPES[self.dtype], device=self.device)
        fixed = [state.new_zeros(concrete(node.shape), dtype=TORCH_DTYPES[node.dtype]) for node in self.fixed.values()]
        return state, self.blank_batches(self.device), fixed
