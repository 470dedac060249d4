"""Solvers that use every row in float64 and report uncertainty: `lstsq`, `lbfgs`, `lm` and `newton`."""

from mxjit.fitting.exact.choice import STEP, at_one_step, choose_solver, suits_rows
from mxjit.fitting.exact.prediction import Bands, bands, predict
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.structured import is_plain, refit, solve
from mxjit.model.solution import Solution, Solver

__all__ = [
    "STEP",
    "Bands",
    "Problem",
    "Solution",
    "Solver",
    "at_one_step",
    "bands",
    "choose_solver",
    "is_plain",
    "predict",
    "refit",
    "solve",
    "suits_rows",
]
