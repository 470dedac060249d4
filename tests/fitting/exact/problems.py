"""Short ways to pose a problem from a formula."""

import numpy as np

from mxjit.fitting.exact import Problem, choose_solver, solve
from mxjit.model.family import Loss
from mxjit.reading import read

SQUARED = Loss("squared")


def program_of(formula, outputs=None, **shapes):
    shapes = shapes or {"x": ()}
    reading = read(formula, inputs=list(shapes))
    return reading.specialize(shapes, outputs=outputs, result_shape=None if outputs else ())


def problem_of(formula, x, y, loss=SQUARED, outputs=None, **options):
    inputs = x if isinstance(x, dict) else {"x": x}
    inputs = {name: np.asarray(value, float) for name, value in inputs.items()}
    program = program_of(formula, outputs, **{name: value.shape[1:] for name, value in inputs.items()})
    return Problem(program, inputs, np.asarray(y, float), loss, **options)


def solved(formula, x, y, loss=SQUARED, **options):
    problem = problem_of(formula, x, y, loss, **options)
    return solve(problem, choose_solver(problem.program, loss))


def errors_of(solution):
    return np.concatenate([np.ravel(error) for error in solution.stderr.values()])


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)
