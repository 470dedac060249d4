import numpy as np
import pytest

from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.passes.analysis.jacobian import jacobian
from mxjit.passes.analysis.linearity import linear_parameters
from mxjit.passes.analysis.scalars import CannotUnroll, unroll
from mxjit.passes.analysis.standing import analyse
from tests import samples
from tests.fitting.exact.problems import program_of
from tests.random_graphs import random_graph

GRAPHS = [samples.network(), samples.attention(), samples.layout(), samples.matrices()]
GRAPHS += [random_graph(seed, sizes=(1, 2, 3)) for seed in range(25)]


def run(scalars, nodes, inputs):
    entries = {name: zip(own, np.ravel(inputs[name]), strict=True) for name, own in scalars.inputs.items()}
    given = {node.attrs["name"]: value for pairs in entries.values() for node, value in pairs}
    graph = Graph((), {}).returning({str(index): node for index, node in enumerate(nodes)})
    return np.array(list(evaluate(graph, given).values()))


def name(entry):
    return entry.attrs["name"].removesuffix(".0")


@pytest.mark.parametrize("graph", GRAPHS)
def test_unrolling_keeps_values_and_the_jacobian_matches_differences(graph):
    scalars, inputs = unroll(graph), samples.random_inputs(graph)
    np.testing.assert_allclose(run(scalars, scalars.results, inputs), evaluate(graph, inputs)["result"].ravel())
    slopes = jacobian(scalars.results, scalars.entries("param"))
    for parameter in graph.named_inputs("param"):
        columns = [[own[entry] for own in slopes if entry in own] for entry in scalars.inputs[parameter]]
        found = [run(scalars, column, inputs).sum() for column in columns]
        expected = samples.numeric_gradient(graph, "result", inputs, parameter).ravel()
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_huge_graph_is_refused():
    with pytest.raises(CannotUnroll, match="operations"):
        unroll(samples.graph_of(samples.param("a", 1000, 1) * samples.data("x", 1000)))


@pytest.mark.parametrize(
    ("formula", "linear"),
    [
        ("y = a e^{-kx} + c", "a c"),
        ("y = d + (a - d)/(1 + (x/c)^b)", "a d"),
        ("y = (1 + b x) a", "a"),
        ("y = a x/(a + x)", ""),
        ("y = a b x", "a"),
        ("y = a if x < k else b x", "a b"),
    ],
)
def test_linear_parameters(formula, linear):
    scalars = unroll(program_of(formula).graph)
    assert sorted(map(name, linear_parameters(scalars.results, scalars.entries("param")))) == linear.split()


def test_standings():
    formula = "y = a e^{-k x} sin(w x + p) + b e^{-(x - m)^2/s} + x^n"
    standings = analyse(unroll(program_of(formula).graph).results).standings
    assert {name(entry): standing for entry, standing in standings.items()} == {
        **dict.fromkeys("ab", "coefficient"),
        **dict.fromkeys("ks", "rate"),
        "w": "frequency",
        "p": "phase",
        "m": "location",
        "n": "exponent",
    }


def test_like_terms_can_be_exchanged():
    swaps = analyse(unroll(program_of("y = a e^{k x} + b e^{l x}").graph).results).exchanges()
    assert {"a": "b", "k": "l", "b": "a", "l": "k"} in [{name(a): name(b) for a, b in s.items()} for s in swaps]
