"""Run a solver on a problem. SciPy is imported only once one is run."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

import numpy as np

from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.checks import check_solvable, start_of, usable_rows
from mxjit.fitting.exact.choice import linear_predictor
from mxjit.fitting.exact.model import Model, model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.ir.errors import pointing_into
from mxjit.ir.types import Array
from mxjit.model.solution import Solution, Solver, unflattened


def solve(problem: Problem, solver: Solver) -> Solution:
    """Fit with the solver that `choose_solver` gave, which is not Adam. Ctrl-C gives the best so far, if any."""
    from mxjit.fitting.exact.ending import conclude, cut_short

    problem, model, box = usable_rows(problem), _model(problem, solver), box_of(problem.program, problem.bounds)
    start = start_of(problem, box)
    best: deque[Array] = deque(maxlen=1)
    try:
        with np.errstate(all="ignore"), pointing_into(problem.program.formula):
            check_solvable(problem, model, start)
            if solver == "newton":
                from mxjit.fitting.exact.newton_ending import maximised

                return maximised(problem, box, start, solve, best.append)
            if solver == "lm":
                from mxjit.fitting.exact.lm import lm

                ending = lm(problem, model, box, start, best.append)
            elif solver == "lbfgs":
                from mxjit.fitting.exact.lbfgs import lbfgs

                ending = lbfgs(problem, model, box, best.append)
            else:
                from mxjit.fitting.exact.lstsq import lstsq

                ending = lstsq(problem, model, box, best.append)
            best.append(ending.theta)
            return conclude(problem, model, box, solver, ending)
    except KeyboardInterrupt:
        if not best:
            raise
        return cut_short(problem, model, solver, box.clip(best[0]))


def refit(problem: Problem, solution: Solution) -> Mapping[str, Array]:
    """The parameters for other rows of a problem that has been solved: no search and no errors, so it is quick."""
    problem, model = usable_rows(problem), _model(problem, solution.solver)
    box = box_of(problem.program, problem.bounds)
    with np.errstate(all="ignore"), pointing_into(problem.program.formula):
        if solution.solver == "newton":
            from mxjit.fitting.exact.newton import refined

            theta = refined(problem, box, solution.values)
        elif solution.solver == "lm":
            from mxjit.fitting.exact.lm import refine

            theta = refine(problem, model, box, solution.values)
        elif solution.solver == "lbfgs":
            from mxjit.fitting.exact.lbfgs import lbfgs

            # From zero: on separable classes a warm start would stop at once, knowing the rows held out.
            theta = lbfgs(problem, model, box, _ignore, errors=False).theta
        else:
            from mxjit.fitting.exact.lstsq import lstsq

            theta = lstsq(problem, model, box, _ignore).theta
    return unflattened(theta, model.shapes)


def _ignore(theta: Array) -> None:
    """A refit that is cut short is of no use."""


def _model(problem: Problem, solver: Solver) -> Model:
    sample, link = problem.program.graph, problem.loss.family.link
    graph = linear_predictor(sample, link) if solver == "lbfgs" else sample
    assert graph is not None and solver != "adam"
    return model_of(graph, problem.evaluator)
