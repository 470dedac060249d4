"""An implicit equation may have several roots, and the data may follow another than the one that the model takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.dynamics.matching import MEASURED, root_at_measurement
from mxjit.fitting.exact.prediction import predict
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import reserved
from mxjit.ir.errors import Error
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.types import Array
from mxjit.model.solution import STOPPED, Solution
from mxjit.portable.indices import spread

ROWS = 100
# Other roots must leave no more than this share of the squares.
CLEARLY_BETTER = 0.5
SAME_ROOT = 1e-6


def other_branch(problem: Problem, solution: Solution, solve: Callable[[Problem], Solution]) -> Iterator[str]:
    """A note, if a second fit does far better in which each row takes the root that is nearest its measurement."""
    if solution.solver != "lm" or (graph := _from_measurements(problem.program.graph)) is None:
        return
    own = problem.rows(spread(len(problem), ROWS))
    fitted = predict(own.program, solution.params, own.inputs)
    if _is_only_noise((own.target - fitted)[np.argsort(fitted)], own.target):
        return
    inputs = {**own.inputs, MEASURED.attrs["name"]: own.target}
    other = replace(own, program=replace(own.program, graph=graph), inputs=inputs)
    try:
        found = solve(other)
    except Error:
        return
    if STOPPED in found.notes:
        raise KeyboardInterrupt
    params = found.params
    rival = predict(other.program, params, other.inputs)
    weights = (1 if own.weights is None else own.weights) / (1 if own.sigma is None else own.sigma**2)
    before, after = (np.sum(weights * (each - own.target) ** 2) for each in (fitted, rival))
    is_same_root = np.allclose(predict(own.program, params, own.inputs), rival, SAME_ROOT, 0)
    if after < CLEARLY_BETTER * before and not is_same_root:
        ends = np.array([problem.target.min(), problem.target.max()])
        step = 10 ** np.floor(np.log10(np.ptp(ends) / 10))
        (low, high), name = step * np.round(ends / step + [-2, 2]), (*problem.targets, "y")[0]
        yield (
            f"The data follow another root of the equation, which leaves {after / before:.2g} of these squared errors."
            f" Add a range that holds only that root, such as {low:.12g} < {name} < {high:.12g}."
        )


def _is_only_noise(residuals: Array, target: Array) -> bool:
    """They are small, and differ from one to the next nearly as independent ones do, by twice their mean square."""
    square = np.mean(residuals**2)
    return bool(square < 0.01 * target.var() and np.mean(np.diff(residuals) ** 2) > 1.3 * square)


def _from_measurements(graph: Graph) -> Graph | None:
    """If the result is a root: the graph that searches for it from each row's measurement."""
    if (found := root_at_measurement(result := graph.outputs[reserved.RESULT])) is None:
        return None
    root, guess = found
    return graph.returning({reserved.RESULT: substitute([result], {root: root.rebuilt([guess, *root.args[1:]])})[0]})
