"""Rows that lie before the start of the differential equations, which may itself be learnt."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops
from mxjit.model.solution import Solution
from mxjit.passes.solves.building import has_solves
from mxjit.portable.cells import counted


def early_rows(problem: Problem, solution: Solution) -> list[str]:
    if not has_solves(problem.program.graph):
        return []
    model, is_early = model_of(problem.program.graph, problem.evaluator), np.zeros(len(problem), bool)
    values = model.at(model.bind(problem.inputs), solution.values)
    for node in (node for node in model.solves if node.op is ops.solve):
        before = np.atleast_1d(np.less(*compute(node.args[:2], values)))
        is_early |= before.reshape(-1, before.shape[-1]).any(0)
    if not is_early.any():
        return []
    return [
        f"For {counted(int(is_early.sum()), 'row')} before the starting time, the equations are solved backwards. If"
        " nothing happens until then, as before a dose, leave such rows out or read the states as in C(max(t, 0))."
    ]
