"""What surrounds a solver: constraints between parameters, reference levels, and entries that are held."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mxjit.fitting.exact.bounds import holding
from mxjit.fitting.exact.choice import choose_solver, large_table
from mxjit.fitting.exact.dispersion import with_dispersion
from mxjit.fitting.exact.dynamics.origins import early_rows
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.solve import refit as refit_within_bounds
from mxjit.fitting.exact.solve import solve as solve_within_bounds
from mxjit.ir.types import Array
from mxjit.model.solution import STOPPED, Solution, Solver, unflattened

if TYPE_CHECKING:
    from mxjit.fitting.exact.constrained import Change

SAME_LOSS = 1e-6


def solve(problem: Problem, solver: Solver) -> Solution:
    """Fit with the solver that `choose_solver` gave, which is not Adam. Ctrl-C gives the best so far, if any."""
    from mxjit.fitting.exact.branches import other_branch
    from mxjit.fitting.exact.rivals import collecting_ties, rival_notes

    with collecting_ties() as ties:
        solution = with_dispersion(problem, _with_references(problem, solver))
    if STOPPED in solution.notes:
        return solution
    try:
        with np.errstate(all="ignore"):
            branch = [*other_branch(problem, solution, lambda other: _constrained(other, solver))]
        notes = (*branch, *early_rows(problem, solution), *rival_notes(problem, solution, ties, refit))
    except KeyboardInterrupt:  # which must not cost the fit, nor go unheard
        return replace(solution, notes=(*solution.notes, STOPPED))
    return replace(solution, notes=(*solution.notes, *notes)) if notes else solution


def _with_references(problem: Problem, solver: Solver) -> Solution:
    solution = _constrained(problem, solver)
    if "not determined" not in solution.remarks.values():
        return solution
    from mxjit.fitting.exact.references import reference_values

    with np.errstate(all="ignore"):
        references = reference_values(problem, solution)
    if not references:
        return solution
    held, loss = _constrained(holding(problem, references), solver), solution.metrics.get("loss", np.nan)
    rounding = 1e-20 * np.nanmean(problem.target**2)
    is_as_good = STOPPED in held.notes or held.metrics.get("loss", np.inf) <= loss + SAME_LOSS * abs(loss) + rounding
    return held if is_as_good else solution


def refit(problem: Problem, solution: Solution, held: Mapping[int, float] | None = None) -> Mapping[str, Array]:
    """The parameters for other rows of a problem that has been solved, or with some entries `held` at other values.

    There is no search and there are no errors, so it is quick. They are NaN if the constraints cannot be kept.
    """
    if held := {**_references(problem, solution), **(held or {})}:
        problem, values = holding(problem, held), solution.values
        values[list(held)] = list(held.values())
        solution = replace(solution, params=unflattened(values, problem.program.shapes("param")))
    if not problem.program.couplings:
        return refit_within_bounds(problem, solution)
    from mxjit.fitting.exact.constrained import refitted_within

    def attempt(change: Change) -> Mapping[str, Array] | None:
        inner = change.inner(problem)
        solver = _solver_after(change, inner, solution.solver)
        return solver and refit_within_bounds(
            inner, replace(solution, solver=solver, params=change.inward(solution.params))
        )

    return refitted_within(problem, attempt)


def is_plain(problem: Problem, solution: Solution) -> bool:
    """Whether a dense Jacobian and the problem's own bounds are all that a refit needs."""
    return not (
        problem.program.couplings or _references(problem, solution) or large_table(problem.program, problem.loss)
    )


def _references(problem: Problem, solution: Solution) -> dict[int, float]:
    """A softmax regression finds its reference class by itself."""
    if problem.loss.family.takes_classes or "reference" not in solution.remarks.values():
        return {}
    entries = enumerate(zip(solution.entries, solution.values, strict=True))
    return {entry: value for entry, (name, value) in entries if solution.remarks.get(name) == "reference"}


def _constrained(problem: Problem, solver: Solver) -> Solution:
    if not problem.program.couplings:
        return solve_within_bounds(problem, solver)
    from mxjit.fitting.exact.constrained import solved_within

    def attempt(change: Change) -> Solution | None:
        inner = change.inner(problem)
        suited = _solver_after(change, inner, solver)
        return suited and solve_within_bounds(inner, suited)

    return solved_within(problem, attempt)


def _solver_after(change: Change, inner: Problem, solver: Solver) -> Solver | None:
    solver = solver if change.is_linear else choose_solver(inner.program, inner.loss)
    return None if solver == "adam" else solver
