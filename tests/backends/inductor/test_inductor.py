"""What Inductor really compiles. It is in one file, since each process spends seconds probing the C++ compiler."""

import numpy as np
import pytest
import torch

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
    series = {op.name for op in (*ops.BESSEL, ops.voigt, ops.lambertw)}  # hundreds of the other ops each
    graph = graph_of(*(nodes[0] for name, nodes in examples().items() if name not in {"detach", *series}))
    assert_agrees(graph, torch.compile(emit(graph).forward, fullgraph=True))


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
