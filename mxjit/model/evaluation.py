"""Run a batched graph over chosen rows, in blocks, by whichever means gives the answer first."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from mxjit.backends.interface import Backend, Function
from mxjit.ir import reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import NUMPY_DTYPES, Array, DType, N, concrete, size_of
from mxjit.passes.graphs import forward_graph
from mxjit.passes.modes import has_modes, in_mode

# NumPy interprets about this many elements of intermediate values in the time that a kernel takes to build.
ELEMENTS_WORTH_COMPILING = 200_000_000
# Bounds the memory of one block, and the time before Ctrl-C is answered.
ELEMENTS_PER_BLOCK = 2_000_000


@lru_cache(maxsize=8)
def evaluation_graph(sample: Graph, dtype: DType = "f64") -> Graph:
    """For N rows outside training, when nothing is drawn and the running statistics stand in for a batch's."""
    return forward_graph(in_mode(sample, training=False) if has_modes(sample) else sample, dtype)


class RowEvaluator:
    """The one output of a graph in which each row depends only on the same row of the data."""

    def __init__(self, graph: Graph, expected_rows: int, backend: Backend | None = None) -> None:
        """`expected_rows` counts all calls. Few are interpreted; many go to `backend`, or else to a native kernel."""
        elements = elements_per_row(graph)
        self._graph = graph
        self._block = max(1, ELEMENTS_PER_BLOCK // elements)
        self._function: Function = partial(evaluate, graph)
        if elements * expected_rows > ELEMENTS_WORTH_COMPILING:
            with suppress(BackendError):
                self._function = (backend or _native_backend()).function(graph)
                self._block *= 8  # a kernel reuses its buffers, where the interpreter keeps every value

    def __call__(self, values: Mapping[str, Array], data: Mapping[str, Array], rows: Array) -> Array:
        """The output for these rows of `data`. `values` holds the parameters, statistics and constants."""
        ((output, node),) = self._graph.outputs.items()
        per_row = self._graph.named_inputs("data")
        fixed = {
            name: np.asarray(values[name], NUMPY_DTYPES[each.dtype])
            for name, each in self._graph.named_inputs().items()
            if name not in per_row
        }
        result = np.empty(concrete(node.shape, len(rows)), NUMPY_DTYPES[node.dtype])
        for start in range(0, len(rows), self._block):
            block = rows[start : start + self._block]
            result[start : start + self._block] = self._function(fixed | gathered(self._graph, data, block))[output]
        return result


def gathered(graph: Graph, data: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    """The graph's data inputs for these rows, in its dtypes. Without weights, each row weighs one."""
    implied = {reserved.ROW_KEY: rows, reserved.WEIGHT: np.ones(len(rows))}
    return {
        name: np.asarray(data[name][rows] if name in data else implied[name], NUMPY_DTYPES[node.dtype])
        for name, node in graph.named_inputs("data").items()
    }


def elements_per_row(graph: Graph) -> int:
    """How many numbers the graph computes for each row."""
    return max(1, sum(times * size_of(node.shape, 1) for node, times in runs(graph) if N in node.shape))


def _native_backend() -> Backend:
    from mxjit.backends.native import NativeBackend

    return NativeBackend()
