import itertools
import math

import mpmath
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mxjit.backends.fx import EagerBackend, emit
from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import N, Type
from mxjit.model.family import Loss
from mxjit.passes.graphs import forward_graph, gradient_graph
from mxjit.passes.precision import with_precision
from tests import random_graphs
from tests.backends.fx.graphs import as_tensors, assert_agrees, calls, examples, graph_of, random_inputs, symbol

EXAMPLES = examples()
SIZES = {"n": N, "i": 2, "j": 3, "k": 4, "l": 3, "m": 1}


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "detach"])
def test_values_and_gradients_agree_with_the_interpreter(name):
    assert_agrees(graph_of(*EXAMPLES[name]))


def test_torch_compile_traces_every_example_whole():
    graph = graph_of(*(node for name, nodes in EXAMPLES.items() if name != "detach" for node in nodes))
    assert_agrees(graph, torch.compile(emit(graph).forward, fullgraph=True, backend="eager"))


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_and_their_gradient_graphs(seed):
    sample = random_graphs.random_graph(seed)
    for graph in (forward_graph(sample, "f64"), gradient_graph(sample, Loss("squared"), "f64")):
        values = random_graphs.random_inputs(graph, seed, 3)
        found = EagerBackend().function(graph)(values)
        for name, want in evaluate(graph, values).items():
            np.testing.assert_allclose(found[name], want, 1e-7, 1e-9, err_msg=name, strict=True)


@pytest.mark.parametrize("batch", [0, 1])
def test_tiny_batches(batch):
    names = [name for name in EXAMPLES if name not in ("max", "logsumexp", "normalize")]  # these reduce the batch
    graph = graph_of(*(node for name in names for node in EXAMPLES[name]))
    values = random_inputs(graph, batch)
    for result, want in zip(emit(graph)(*as_tensors(values)), evaluate(graph, values).values(), strict=True):
        np.testing.assert_allclose(result.detach().numpy(), want, 1e-9, strict=True)


def test_single_precision_stays_single_and_draws_the_same_bits():
    graph = with_precision(graph_of(*EXAMPLES["uniform"], *itertools.chain(*EXAMPLES.values())), "f32")
    values = random_inputs(graph)
    results, wanted = emit(graph)(*as_tensors(values)), list(evaluate(graph, values).values())
    np.testing.assert_array_equal(results[0].numpy(), wanted[0], strict=True)
    for result, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result.detach().numpy(), want, 1e-3, 1e-4, strict=True)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.elementwise and name in EXAMPLES])
def test_nan_is_neither_hidden_nor_made_up(name):
    graph = graph_of(*EXAMPLES[name])
    for number in (math.nan, -1.0, 0.0):
        values = random_inputs(graph)
        values["x"][0] = number
        for result, want in zip(emit(graph)(*as_tensors(values)), evaluate(graph, values).values(), strict=True):
            np.testing.assert_array_equal(result.isnan(), np.isnan(want))


def test_detach_stops_gradients():
    x = symbol("x", N)
    value = torch.tensor([3.0], dtype=torch.float64, requires_grad=True)
    emit(graph_of(ops.detach(x) * x))(value)[0].backward()
    assert value.grad == 3


def test_random_contractions():
    rng = np.random.default_rng(0)
    for _ in range(150):
        places = {label: rng.choice(["lr", "lo", "ro", "lro", ""]) for label in SIZES}
        left, right, result = (
            "".join(rng.permutation([label for label in SIZES if place in places[label]])) for place in "lro"
        )
        a, b = (symbol(name, *(SIZES[label] for label in labels)) for name, labels in (("a", left), ("b", right)))
        product = ops.contract(a, b, spec=f"{left},{right}->{result}")
        biased = [product + symbol("bias", *product.shape[-1:])] if rng.random() < 0.5 else [product]
        assert_agrees(graph_of(*biased))


def test_a_bias_is_added_within_its_product():
    hidden = ops.relu(ops.contract(symbol("W", 4, 3), symbol("x", N, 3), spec="ij,nj->ni") + symbol("b", 4))
    result = symbol("c", 2) + ops.matmul(hidden, symbol("V", 4, 2))
    assert "add" not in calls(emit(graph_of(2 * result)))
    residual = graph_of(hidden + ops.matmul(hidden, symbol("U", 4, 4)) + symbol("d", 4))
    assert calls(emit(residual)).count("add") == 1
    assert_agrees(residual)


def test_a_product_with_two_uses_is_not_repeated():
    product = ops.contract(symbol("W", 4, 3), symbol("x", N, 3), spec="ij,nj->ni")
    module = emit(graph := graph_of(product + symbol("b", 4), product))
    with FlopCounterMode(display=False) as counter:
        module(*as_tensors(random_inputs(graph, batch=5)))
    assert counter.get_total_flops() == 2 * 5 * 4 * 3


def test_scaled_and_shifted_normalize_is_one_kernel():
    graph = graph_of(symbol("beta", 3) + symbol("gamma", 3) * ops.normalize(symbol("x", N, 2, 3), axis=2, eps=1e-5))
    assert {"mul", "add"}.isdisjoint(calls(emit(graph)))
    assert_agrees(graph)


def test_no_name_of_the_user_reaches_the_code():
    names = ["lambda", "self", "torch", "x'); print('"]
    module = emit(graph_of(*(ops.exp(symbol(name, N)) for name in names)))
    assert "print" not in module.code
    assert module(*torch.zeros(4, 1, dtype=torch.float64)) == (1, 1, 1, 1)


def test_a_constant_past_the_dtype_is_infinite():
    x = symbol("x", N, dtype="f32")
    assert emit(graph_of(ops.select(ops.lt(x, 0.0), x, 1e300)))(torch.ones(1))[0] == math.inf


def test_a_singular_matrix_spoils_only_its_own_row():
    (result,) = emit(graph_of(ops.inverse(symbol("A", N, 2, 2))))(torch.stack([torch.zeros(2, 2), torch.eye(2)]))
    assert result[0].isnan().all()
    assert result[1].equal(torch.eye(2))


@pytest.mark.parametrize(("z", "t"), [(-30, 0), (30, 1), (0, 0), (0, 1), (200, 0), (-2, 0.25)])
def test_cross_entropy_keeps_its_digits(z, t):
    logit = torch.tensor([z], dtype=torch.float32, requires_grad=True)
    graph = graph_of(ops.bce_logits(symbol("z", N, dtype="f32"), symbol("t", N, dtype="f32")))
    (loss,) = emit(graph)(logit, torch.tensor([t], dtype=torch.float32))
    loss.backward()
    with mpmath.workdps(50):
        assert loss.item() == pytest.approx(float(mpmath.log1p(mpmath.exp(z)) - z * t), rel=1e-5, abs=0)
        assert logit.grad.item() == pytest.approx(float(mpmath.sigmoid(z) - t), rel=1e-5, abs=0)


def test_a_body_learns_the_batch_size_from_outside():
    count = ops.local(Type("f64"))
    carry = ops.Carry(count, symbol("start"), count + 1)
    _, kept = ops.Loop([carry], {}, [ops.broadcast_to(count, (N,))], 3).closed()
    assert_agrees(graph_of(kept[0] * symbol("x", N)))


def test_any_device():
    graph = graph_of(*EXAMPLES["iota"], *EXAMPLES["scan"], *EXAMPLES["uniform"], *EXAMPLES["const"])
    tensors = [tensor.to("meta") for tensor in as_tensors(random_inputs(graph))]
    assert all(result.is_meta for result in emit(graph, "meta")(*tensors))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_every_op_on_cuda():
    graph = graph_of(*(node for name, nodes in EXAMPLES.items() if name != "detach" for node in nodes))
    module = emit(graph, "cuda")
    assert_agrees(graph, lambda *args: [result.cpu() for result in module(*(arg.cuda() for arg in args))])


def test_top_keeps_the_first_of_equal_entries_and_nan_before_all():
    x = symbol("x", N, 5)
    rows = np.array([[1, 3, 3, 3, 0], [math.nan, 1, 2, math.nan, math.nan], [-math.inf] * 5, [2, 2, 5, 2, 2]])
    for k in range(7):
        graph = graph_of(ops.top(x, axis=1, k=k))
        np.testing.assert_array_equal(emit(graph)(torch.tensor(rows))[0], evaluate(graph, {"x": rows})["out0"])


def test_slices_that_make_up_an_array_are_one_split_unless_they_are_returned():
    x = ops.exp(symbol("x", N, 3))
    first, rest = ops.element(x, 1, 0), ops.slice_(x, axis=1, start=1, stop=3)
    for graph, count in [(graph_of(ops.sin(first), ops.cos(rest)), 1), (graph_of(first, ops.cos(rest)), 0)]:
        assert calls(emit(graph)).count("split_with_sizes") == count
        assert_agrees(graph)
