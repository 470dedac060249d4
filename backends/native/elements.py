"""A kernel has one element type, `real`. Truth values and integers travel in it as bit patterns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.types import FLOATS, NUMPY_DTYPES, Array, DType


@dataclass(frozen=True)
class Elements:
    dtype: DType

    @staticmethod
    def of(graph: Graph) -> Elements:
        dtypes = {node.dtype for node in graph.nodes if node.dtype in FLOATS and node.op.name != "input"}
        dtypes |= {node.dtype for node in graph.inputs if node.dtype in FLOATS and graph.users[node]}
        dtypes |= {node.dtype for node in graph.outputs.values() if node.dtype in FLOATS}
        if len(dtypes) > 1:
            raise BackendError("a native kernel computes in float32 or in float64, not in both")
        return Elements(dtypes.pop() if dtypes else "f64")

    @property
    def real(self) -> np.dtype[Any]:
        return NUMPY_DTYPES[self.dtype]

    @property
    def _integer(self) -> np.dtype[Any]:
        return np.dtype(f"i{self.real.itemsize}")

    def encode(self, values: Array, dtype: DType) -> Array:
        """True is all ones. Integers only feed a 32-bit hash or number rows, so their low bits are enough."""
        if dtype in FLOATS:
            with np.errstate(over="ignore"):
                return np.asarray(values, self.real)
        integers = values.astype(np.int64) if dtype == "i64" else -values.astype(bool).astype(np.int8)
        return np.asarray(integers).astype(self._integer).view(self.real)

    def decode(self, values: Array, dtype: DType) -> Array:
        return values if dtype in FLOATS else values.view(self._integer).astype(NUMPY_DTYPES[dtype])
