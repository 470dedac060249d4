from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from mxjit.fitting.exact import choose_solver, solve
from mxjit.fitting.exact.evaluator import compute
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.model.family import Loss
from mxjit.passes.batching import vectorize
from mxjit.passes.unrolling import unroll_loops
from tests.fitting.exact.problems import errors_of, noise, problem_of
from tests.random_graphs import random_graph
from tests.samples import SAMPLES

X = np.linspace(0, 5, 30)
DECAY = 3 * np.exp(-X) + 1 + 0.05 * noise(30)
FEATURES = noise((30, 2))
PROBLEMS = {
    "lstsq": problem_of("y = Wx + b", FEATURES, DECAY),
    "lbfgs": problem_of("y = σ(Wx + b)", FEATURES, FEATURES[:, 0] + noise(30, 1) > 0, Loss("bce")),
    "lm": problem_of("y = a e^{-kx} + c", X, DECAY),
}


@cache
def over_lanes(roots):
    graph = Graph((), {}).returning({str(place): root for place, root in enumerate(roots)})
    return graph.named_inputs(), vectorize(graph, graph.named_inputs(), "N")


def interpreted(roots, values):
    """An evaluator as any back end could give one: each candidate on each row is one row of a batch."""
    inputs, graph = over_lanes(tuple(roots))
    lanes = np.broadcast_shapes((1, 1), *(np.shape(values[node])[node.rank :] for node in inputs.values()))
    rows = {
        name: np.moveaxis(np.broadcast_to(values[node], node.shape + lanes).reshape(*node.shape, -1), -1, 0)
        for name, node in inputs.items()
    }
    found = evaluate(graph, rows).values()
    return [np.moveaxis(each, 0, -1).reshape(root.shape + lanes) for root, each in zip(roots, found, strict=True)]


def test_numpy_agrees_with_the_interpreter_on_every_candidate_and_row():
    rng = np.random.default_rng(0)
    for graph in [build() for build in SAMPLES] + [random_graph(seed, sizes=(1, 2, 3)) for seed in range(100)]:
        lanes = {node: (1, 3) if node.attrs["role"] == "data" else (2, 1) for node in graph.inputs}
        values = {node: rng.normal(size=node.shape + own) for node, own in lanes.items()}
        roots = tuple(unroll_loops(graph).outputs.values())
        (expected,), (found,) = interpreted(roots, values), compute(roots, values)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=str(graph))


@pytest.mark.parametrize("solver", PROBLEMS)
def test_another_evaluator_gives_the_same_fit(solver):
    problem = PROBLEMS[solver]
    assert choose_solver(problem.program, problem.loss) == solver
    expected, found = solve(problem, solver), solve(replace(problem, evaluator=interpreted), solver)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-9)
    np.testing.assert_allclose(errors_of(found), errors_of(expected), rtol=1e-9)
