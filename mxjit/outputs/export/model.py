"""What is exported of a compiled module, and is the heart of an exported fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mxjit.ir import reserved
from mxjit.ir.types import Array, DType
from mxjit.model.program import Program


@dataclass(frozen=True)
class ExportedModel:
    program: Program
    params: Mapping[str, Array]
    constants: Mapping[str, Array]
    dtype: DType
    # The inputs in the order of a call.
    inputs: tuple[str, ...]


def data_inputs(program: Program) -> tuple[str, ...]:
    return tuple(name for name in program.graph.named_inputs("data") if name != reserved.ROW_KEY)
