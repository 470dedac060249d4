import numpy as np
import pytest

from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.ir.verify import verify
from mxjit.model.family import Loss
from mxjit.passes.decompose import spell_out_thin_products
from mxjit.passes.graphs import gradient_graph
from mxjit.passes.merging import merge_products
from mxjit.reading import read
from tests.samples import SAMPLES, random_inputs


def lstm():
    return read("y = LSTM(x)").specialize({"x": (4, 2)}, hidden=3).graph


@pytest.mark.parametrize("transform", [merge_products, spell_out_thin_products])
@pytest.mark.parametrize("build", [*SAMPLES, lstm])
def test_values_and_gradients_are_kept(build, transform):
    graph = gradient_graph(build(), Loss("squared"), "f64")
    changed, inputs = transform(graph), random_inputs(graph, 3)
    verify(changed)
    for name, expected in evaluate(graph, inputs).items():
        np.testing.assert_allclose(evaluate(changed, inputs)[name], expected, atol=1e-12)


def test_an_lstm_has_one_product_per_step_each_way():
    graph = merge_products(gradient_graph(lstm(), Loss("squared"), "f64"))
    bodies = [node.attrs["body"] for node in graph.nodes if node.op is ops.scan]
    assert [sum(node.op is ops.contract for node in body.nodes) for body in bodies] == [1, 1]
