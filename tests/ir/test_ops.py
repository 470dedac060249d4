"""Each op's reference, derivative and expansion, against torch and finite differences."""

import operator

import mpmath
import numpy as np
import pytest
import torch

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import N, Type
from mxjit.passes.decompose import decompose
from mxjit.passes.gradients import differentiate
from tests.backends.fx.graphs import special
from tests.samples import SAMPLES, data, graph_of, param, random_inputs

SMOOTH = [op for op in OPS.values() if op.elementwise and op.derivative is not ops.flat and op is not ops.select]


def applied(op):
    """The op on as many operands as it takes, with values inside its domain."""
    rng = np.random.default_rng(0)
    try:
        graph = graph_of(special(op, param("a", 5)) if op in ops.SPECIAL else op(param("a", 5)))
    except InvalidIR:
        graph = graph_of(op(param("a", 5), param("b", 5)))
    return graph, {name: rng.uniform(0.1, 0.9, 5) + (op is ops.acosh) for name in graph.named_inputs()}


@pytest.mark.parametrize("op", [op for op in SMOOTH if op.torch], ids=str)
def test_the_reference_is_the_torch_function_that_the_op_names(op):
    graph, inputs = applied(op)
    expected = operator.attrgetter(op.torch)(torch)(*map(torch.tensor, inputs.values()))
    np.testing.assert_allclose(evaluate(graph, inputs)["result"], expected, rtol=1e-12)


def test_digamma_has_two_derivatives():
    x = np.array([-30.5, -0.25, 1e-3, 1.0, 2.0, 9.9, 1e6])
    graph = graph_of(ops.digamma(param("x", len(x))))
    for order in (1, 2):
        graph = graph_of(differentiate(graph, "result").outputs["grad.x"])
        exact = [float(mpmath.polygamma(order, each)) for each in x]
        np.testing.assert_allclose(evaluate(graph, {"x": x})["result"], exact, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("op", [ops.abs_, ops.relu, ops.maximum, ops.minimum, ops.pow_, ops.atan2], ids=str)
def test_the_derivative_at_zero_is_that_of_torch(op):
    graph, inputs = applied(op)
    tensors = [torch.zeros(5, dtype=torch.float64, requires_grad=True) for _ in inputs]
    expected = torch.autograd.grad(getattr(torch, op.torch)(*tensors).sum(), tensors)
    found = evaluate(differentiate(graph, "result"), dict.fromkeys(inputs, np.zeros(5)))
    np.testing.assert_array_equal([found[f"grad.{name}"] for name in inputs], np.stack(expected))


@pytest.mark.parametrize("op", [op for op in SMOOTH if op.expansion], ids=str)
def test_the_expansion_keeps_the_value(op):
    graph, inputs = applied(op)
    inputs["a"] = np.array([-30.5, -0.5, 0.25, 2.0, 30.0])
    np.testing.assert_allclose(
        evaluate(decompose(graph), inputs)["result"], evaluate(graph, inputs)["result"], rtol=1e-11
    )


@pytest.mark.parametrize("power", [1, 2, 3, 4, 0.5, -0.5, -1, -2])
def test_small_powers_need_no_pow(power):
    graph = decompose(graph_of(data("x") ** power))
    assert all(node.op is not ops.pow_ for node in graph.nodes)
    assert evaluate(graph, {"x": 1.7})["result"] == pytest.approx(1.7**power, rel=1e-15)


@pytest.mark.parametrize("build", SAMPLES)
def test_decomposing_leaves_only_primitives(build):
    graph = build()
    primitive, inputs = decompose(graph), random_inputs(graph)
    assert not any(f"= {op.name} " in str(primitive) for op in OPS.values() if op.expansion)
    np.testing.assert_allclose(evaluate(primitive, inputs)["result"], evaluate(graph, inputs)["result"])


def test_a_product_with_a_zero_factor_has_the_other_factors_as_its_gradient():
    graph = differentiate(graph_of(ops.prod(param("a", 3), axes=(0,))), "result")
    assert evaluate(graph, {"a": [2, 0, 5]})["grad.a"].tolist() == [0, 10, 0]


def test_random_draws_are_uniform_and_depend_on_key_draw_and_stream():
    key, draw = ops.declare("key", "data", Type("i64", (N,))), ops.declare("draw", "hyper", Type("i64"))

    def drawn(first_key=0, number=0, stream=0):
        graph = graph_of(ops.uniform(key, draw, size=(100,), stream=stream, dtype="f64"))
        return evaluate(graph, {"key": first_key + np.arange(200), "draw": number})["result"].ravel()

    counts, _ = np.histogram(drawn(), bins=10, range=(0, 1))
    assert np.abs(counts - 2000).max() < 170
    for other in (drawn(first_key=1), drawn(number=1), drawn(stream=1)):
        assert abs(np.corrcoef(drawn(), other)[0, 1]) < 0.03


@pytest.mark.parametrize(
    "build",
    [
        lambda: data("a", 2) + data("b", 3),
        lambda: data("a", N) + data("b", 3),
        lambda: ops.matmul(data("a", 2, 3), data("b", 2)),
        lambda: ops.contract(data("a"), data("b"), spec="i,i->"),
        lambda: ops.reshape(data("a", N, 2), shape=(2, N)),
        lambda: ops.slice_(data("a", 2), axis=0, start=1, stop=3),
        lambda: ops.select(data("a"), 1.0, 2.0),
        lambda: ops.inverse(data("a", 2, 3)),
    ],
)
def test_an_ill_typed_node_cannot_be_built(build):
    with pytest.raises(InvalidIR):
        build()
