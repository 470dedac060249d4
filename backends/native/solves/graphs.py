"""A graph with solves in it. They are nearly all of its work, so the rest is interpreted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mxjit.backends.native.solves.running import Solver
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array


@dataclass(frozen=True)
class SolvingFunction:
    graph: Graph
    solver: Solver

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: np.array(each) for name, each in evaluate(self.graph, inputs, self.solver.apply).items()}


@dataclass(frozen=True)
class SolvingLoop:
    step: SolvingFunction
    data: Mapping[str, Array]
    batch_size: int

    def run(self, values: dict[str, Array], order: Array) -> None:
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            batch = {reserved.WEIGHT: np.ones(len(rows)), **{name: each[rows] for name, each in self.data.items()}}
            for name, value in self.step(values | batch).items():
                values[name][...] = value
