import numpy as np
import pytest

from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.passes.analysis.linearity import linear_parameters
from mxjit.passes.analysis.scalars import unroll
from mxjit.passes.analysis.structure import analyse
from mxjit.passes.unrolling import unroll_loops
from tests import samples
from tests.fitting.exact.problems import program_of
from tests.random_graphs import random_graph

GRAPHS = [samples.network(), samples.attention(), samples.layout(), samples.matrices(), samples.nested_loops()]
GRAPHS += [random_graph(seed, sizes=(1, 2, 3)) for seed in range(25)]


def scalars_of(formula):
    return unroll(program_of(formula).graph)


def name(entry):
    return entry.attrs["name"]


@pytest.mark.parametrize("graph", GRAPHS)
def test_unrolling_keeps_values(graph):
    scalars, inputs = unroll(unroll_loops(graph)), samples.random_inputs(graph)
    given = {
        name(entry): value
        for node, entries in scalars.inputs.items()
        for entry, value in zip(entries, np.ravel(inputs[name(node)]), strict=True)
    }
    found = evaluate(Graph((), {}).returning(dict(enumerate(scalars.outputs["result"]))), given)
    np.testing.assert_allclose(list(found.values()), evaluate(graph, inputs)["result"].ravel())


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
    scalars = scalars_of(formula)
    assert sorted(map(name, linear_parameters(scalars.outputs["result"], scalars.parameters))) == linear.split()


def test_purposes():
    formula = "y = a e^{-k x} sin(w x + p) + b e^{-(x - m)^2/s} + x^n"
    purposes = analyse(scalars_of(formula).outputs["result"]).purposes
    assert {name(entry): purpose for entry, purpose in purposes.items()} == {
        **dict.fromkeys("ab", "coefficient"),
        **dict.fromkeys("ks", "rate"),
        "w": "frequency",
        "p": "phase",
        "m": "location",
        "n": "exponent",
    }


def test_like_terms_can_be_exchanged():
    swaps = analyse(scalars_of("y = a e^{k x} + b e^{l x}").outputs["result"]).exchanges()
    assert {"a": "b", "k": "l", "b": "a", "l": "k"} in [{name(a): name(b) for a, b in s.items()} for s in swaps]
