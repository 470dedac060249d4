"""What Inductor really compiles. It is in one file, since each process spends seconds probing the C++ compiler."""

import mpmath
import numpy as np
import pytest
import torch

import mxjit
from mxjit.backends.fx import EagerBackend, emit
from mxjit.backends.inductor import InductorBackend
from mxjit.backends.inductor.step import BLOCK_BATCHES
from mxjit.ir import ops, reserved
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import N, Type
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer, initial_state
from tests.backends.fx.graphs import assert_agrees, examples, graph_of
from tests.ir.test_special import voigt
from tests.samples import data, network, param, random_inputs

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def line():
    return Graph((), {}).returning({reserved.RESULT: param("a") * data("x")})


def trained(backend, sample, rows, batch_size):
    step = step_graph(sample, Loss("squared"), Optimizer(), "f64")
    drawn = random_inputs(step, rows)
    values = {name: drawn[name] for name in step.named_inputs("param")} | initial_state(step)
    values |= {reserved.RATE: np.array(0.01), reserved.CLIP: np.array(1.0)}
    loop = backend.loop(step, {name: drawn[name] for name in ("x", reserved.TARGET)}, batch_size)
    for seed in range(2):
        loop.run(values, np.random.default_rng(seed).permutation(rows))
    return values


def assert_follows_eager(sample, rows, batch_size, device="cpu"):
    found, expected = (trained(each, sample, rows, batch_size) for each in (InductorBackend(device), EagerBackend()))
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-7, atol=1e-10, err_msg=name)


def test_every_op_and_its_gradient():
    """Compiling takes time in the square of a graph's size, so an op's other examples are only traced."""
    graph = graph_of(*(nodes[0] for name, nodes in examples().items() if name != "detach"))
    assert_agrees(graph, torch.compile(emit(graph).forward, fullgraph=True))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-7)])
def test_special_functions_and_two_derivatives(dtype, tolerance):
    exact = {
        "besselj(0, x)": lambda x: mpmath.besselj(0, x),
        "bessely(1, x)": lambda x: mpmath.bessely(1, x),
        "besseli(2, x)": lambda x: mpmath.besseli(2, x),
        "besselk(3, x)": lambda x: mpmath.besselk(3, x),
        "voigt(x - 1, x/4, 1/x)": lambda x: voigt(x - 1, x / 4, 1 / x),
        "lambertw(x)": mpmath.lambertw,
    }
    formula = "; ".join(f"f_{place} = {each}" for place, each in enumerate(exact))
    model = mxjit.compile(formula, results=[f"f_{place}" for place in range(6)], backend="inductor", dtype=dtype)
    x = torch.tensor([0.25, 1.5, 7.75, 12.0], dtype=dtype, requires_grad=True)
    for place, function in enumerate(exact.values()):
        value = model(x)[place]
        (compiled,) = torch.autograd.grad(value.sum(), x, retain_graph=True)
        (slope,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        (bend,) = torch.autograd.grad(slope.sum(), x)
        for order, found in ((0, value), (1, compiled), (1, slope), (2, bend)):
            expected = [float(mpmath.diff(function, each, order, h=1e-8, addprec=60)) for each in x.tolist()]
            np.testing.assert_allclose(found.detach(), expected, tolerance, err_msg=f"{place}, {order}")


def test_training_with_a_special_function_follows_the_eager_back_end():
    curve = ops.besselj(1, param("a") * data("x"))
    assert_follows_eager(Graph((), {}).returning({reserved.RESULT: curve}), 9, 4)


def test_it_keeps_the_digits_near_zero():
    x = np.tile(np.float32([1e-8, -3e-7, 0, 0.9, -1, 30, -np.inf, np.nan]), 4)
    given = ops.declare("x", "data", Type("f32", (N,)))
    graph = graph_of(*(op(given) for op in (ops.expm1, ops.log1p, ops.atanh, ops.asinh, ops.sinh, ops.tanh)))
    results = torch.compile(emit(graph).forward, fullgraph=True)(torch.from_numpy(x))
    for found, expected in zip(results, evaluate(graph, {"x": x}).values(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("rows", [2, 3 * BLOCK_BATCHES + 7], ids=["one short batch", "two blocks"])
def test_training_follows_the_eager_back_end(rows, device):
    assert_follows_eager(network(), rows, 3, device)


def test_a_recurrence_follows_the_eager_back_end():
    """Two carries, a sequence, a weight and a kept value. The gradient is a scan in the other direction."""
    xs, h, c = data("x", 3, 2), ops.local(Type("f64", (2,))), ops.local(Type("f64", (2,)))
    x = ops.step_of(xs)
    following = ops.tanh(ops.matmul(param("U", 2, 2), h) + x + c)
    carries = [ops.Carry(h, ops.full(0, (2,), "f64"), following), ops.Carry(c, ops.full(1, (2,), "f64"), h)]
    (last, _), (kept,) = ops.Loop(carries, {x: xs}, [following], 3).closed()
    assert_follows_eager(Graph((), {}).returning({reserved.RESULT: ops.total(kept * last)}), 9, 4)


def test_the_plain_step_stands_in_where_torch_has_no_while_loop(torch_without_private_names):
    assert_follows_eager(line(), 11, 2)


def test_a_missing_compiler_is_named():
    with torch._inductor.config.patch({"cpp.cxx": ("/no/such/compiler",)}), pytest.raises(BackendError, match=r"C\+\+"):
        trained(InductorBackend(), line(), 10, 5)
