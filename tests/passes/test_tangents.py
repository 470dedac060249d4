import numpy as np
import pytest

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.verify import verify
from mxjit.passes.tangents import jacobian
from mxjit.passes.unrolling import unroll_loops
from tests.random_graphs import assert_same_outputs, random_graph
from tests.samples import SAMPLES, data, graph_of, param, random_inputs


def crossed_axes():
    w, square = param("w", 3), param("S", 3, 3)
    outer = ops.reshaped(w, (3, 1)) * ops.sin(w)
    return graph_of(ops.matmul(square + ops.transposed(square, [1, 0]), outer * square) * ops.total(square, [0]))


GRAPHS = [build() for build in (*SAMPLES, crossed_axes)] + [random_graph(seed, sizes=(1, 2, 3)) for seed in range(80)]


def jacobians(graph, inputs):
    sources = graph.named_inputs("param")
    tangents = jacobian(unroll_loops(graph).outputs["result"], list(sources.values()))
    dense = Graph(graph.inputs, {name: tangent.dense() for name, tangent in zip(sources, tangents, strict=True)})
    verify(dense)
    return evaluate(dense, inputs)


def test_jacobians_match_finite_differences():
    for graph in GRAPHS:
        inputs, rng = random_inputs(graph), np.random.default_rng(1)
        for name, found in jacobians(graph, inputs).items():
            step = rng.normal(size=inputs[name].shape)
            ahead, behind = (evaluate(graph, inputs | {name: inputs[name] + h * step})["result"] for h in (1e-6, -1e-6))
            along = np.tensordot(step, found, step.ndim)
            np.testing.assert_allclose(along, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6, err_msg=f"{name}\n{graph}")


def test_unrolled_loops_give_the_same_values():
    for graph in GRAPHS:
        unrolled = unroll_loops(graph)
        assert ops.scan not in {node.op for node in unrolled.nodes}
        assert_same_outputs(graph, unrolled, random_inputs(graph))


def test_an_infinite_slope_by_one_entry_leaves_the_others_alone():
    w = param("w", 2)
    graph = graph_of(ops.sqrt(ops.element(w, 0, 0) * data("x")) + 3.0 * ops.element(w, 0, 1))
    assert jacobians(graph, {"w": [1, 1], "x": 0})["w"][1] == 3


def test_a_source_behind_a_step_has_slopes_of_zero():
    graph = graph_of(ops.floor(param("a", 2)) * data("x", 2))
    assert jacobians(graph, random_inputs(graph))["a"].tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_the_outputs_of_a_layer_share_their_slopes(scale):
    weights, x = param("W", 4, 3), data("x", 3)
    graph = graph_of(scale * (ops.matmul(weights, x) + param("b", 4)))
    (tangent,), inputs = jacobian(graph.outputs["result"], [weights]), random_inputs(graph)
    values = evaluate(graph.returning({"values": tangent.values}), inputs)["values"].ravel()
    np.testing.assert_array_equal(values, scale * inputs["x"])
    np.testing.assert_array_equal(np.append(values, 0)[tangent.places()], jacobians(graph, inputs)["W"])


def test_a_sum_of_like_terms_costs_no_more_than_its_terms():
    rates = param("k", 50)
    (tangent,) = jacobian(ops.matmul(param("a", 50), ops.exp(-rates * data("x"))), [rates])
    assert max(np.prod(node.shape) for node in graph_of(tangent.dense()).nodes) == 50
