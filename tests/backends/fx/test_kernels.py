"""Library kernels are chosen by structure, and change nothing that the interpreter can see."""

import math

import pytest
import torch

from mxjit.backends.fx import emit
from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import N
from mxjit.passes.gradients import differentiate
from mxjit.passes.graphs import forward_graph
from mxjit.passes.loops import hoist_from_loops
from mxjit.passes.precision import with_precision
from mxjit.reading import read
from tests.backends.fx.graphs import as_tensors, assert_agrees, calls, graph_of, random_inputs, symbol

SIZES = {"n": N, "h": 2, "g": 3, "i": 4, "j": 4, "k": 3, "l": 3}
POSITIONS = ops.iota(size=4, dtype="f64")
ROWS = ops.reshaped(POSITIONS, (4, 1))
MASKS = {
    "none": lambda scores: scores,
    "causal": lambda scores: ops.select(ops.le(POSITIONS, ROWS), scores, -math.inf),
    "causal, inverted": lambda scores: ops.select(ops.lt(ROWS, POSITIONS), -math.inf, scores),
    "causal, added": lambda scores: ops.select(ops.le(POSITIONS, ROWS), 0.0, -math.inf) + scores,
    "anticausal": lambda scores: ops.select(ops.lt(POSITIONS, ROWS), -math.inf, scores),
    "learnt": lambda scores: scores + symbol("bias", 4, 4),
    "keys": lambda scores: ops.select(ops.lt(symbol("padding", 4), 0.7), scores, -math.inf),
}


def attention(scoring="nik,njk->nij", mixing="nij,njl->nil", mask="none", axis=-1):
    def operand(name, labels):
        return symbol(name, *(SIZES[label] for label in labels))

    (query, key, _), (_, value, _) = ops.split_spec(scoring), ops.split_spec(mixing)
    scores = MASKS.get(mask, mask)(ops.contract(operand("Q", query), operand("K", key), spec=scoring) / 0.3)
    weights = ops.softmax(scores, axis=axis % scores.rank)
    return graph_of(ops.contract(weights, operand("V", value), spec=mixing))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("scoring", "mixing", "axis"),
    [
        ("nik,njk->nij", "nij,njl->nil", -1),
        ("nihk,njhk->nhij", "nhij,njhl->nihl", -1),
        ("nkj,nik->nji", "nji,nlj->nli", 1),
        ("nhgik,nhgjk->nhgij", "nhgij,nhgjl->nhgil", -1),
        ("nhgik,nhjk->nhgij", "nhgij,nhjl->nhgil", -1),
    ],
)
def test_attention_is_one_kernel(scoring, mixing, axis, mask):
    graph = attention(scoring, mixing, mask, axis)
    module = emit(graph)
    assert "attention" in calls(module)
    assert "softmax" not in calls(module)
    assert ("is_causal" in module.code) == mask.startswith("causal" if axis == -1 else "anticausal")
    assert_agrees(graph)


@pytest.mark.parametrize("name", ["Q", "K", "V"])
@pytest.mark.parametrize("compiled", [False, True])
def test_attention_hides_no_nan(name, compiled):
    graph = attention(mask="causal")
    values, code = random_inputs(graph), emit(graph).forward
    values[name][0, 0, 0] = math.nan
    (result,) = (torch.compile(code, fullgraph=True, backend="eager") if compiled else code)(*as_tensors(values))
    torch.testing.assert_close(result, torch.tensor(evaluate(graph, values)["out0"]), equal_nan=True)


def test_a_query_that_may_see_no_key_gives_nan():
    graph = attention(mask=lambda scores: ops.select(ops.lt(POSITIONS, ROWS), scores, -math.inf))
    (result,) = emit(graph)(*as_tensors(random_inputs(graph)))
    assert result[:, 0].isnan().all()
    assert result[:, 1:].isfinite().all()


def test_a_softmax_over_the_queries_is_not_attention():
    graph = attention(axis=1)
    assert "attention" not in calls(emit(graph))
    assert_agrees(graph)


def lstm(spelling, keep=False, squash=ops.tanh):
    sequence = ops.move_axis(symbol("x", N, 4, 2), 1, 0)
    x, zeros = ops.step_of(sequence), ops.full(0, (N, 3), "f64")
    h, c = ops.local(zeros.type), ops.local(zeros.type)

    def times(name, rows, vector):
        return ops.contract(symbol(name, rows, vector.shape[1]), vector, spec="ij,nj->ni")

    if spelling == "apart":
        f, i, o, g = (times(f"W{k}", 3, x) + symbol(f"b{k}", 3) + times(f"U{k}", 3, h) for k in "fiog")
    elif spelling == "joined inputs":
        f, i, o, g = (times(f"W{k}", 3, ops.concat(h, x, axis=1)) for k in "fiog")
    else:
        gates = times("U", 12, h) + times("W", 12, x) + symbol("b", 12)
        f, i, o, g = (ops.slice_(gates, axis=1, start=k, stop=k + 3) for k in range(0, 12, 3))
    cell = ops.tanh(g) * ops.sigmoid(i) + ops.sigmoid(f) * c
    hidden = ops.sigmoid(o) * squash(cell)
    carries = [ops.Carry(c, zeros + symbol("start", 3), cell), ops.Carry(h, zeros, hidden)]
    last, kept = ops.Loop(carries, {x: sequence}, [hidden] * keep, 4).closed()
    return graph_of(*last, *kept)


@pytest.mark.parametrize("hoisted", [False, True])
@pytest.mark.parametrize("spelling", ["apart", "joined inputs", "joined gates"])
def test_an_lstm_cell_is_one_kernel(spelling, hoisted):
    graph = hoist_from_loops(lstm(spelling, keep=True)) if hoisted else lstm(spelling)
    found = calls(emit(graph))
    assert "lstm" in found
    assert "linear" not in found
    assert_agrees(graph)


def batched(formula, *shape):
    return forward_graph(read(formula).specialize({"x": shape}, hidden=3).graph, "f64")


GATES = "r_t = σ(W_r x_t + U_r h_{t-1}); z_t = σ(W_z x_t + U_z h_{t-1} + b_z); y_t = 2 h_t; "


@pytest.mark.parametrize(
    ("formula", "fused"),
    [
        ("y = GRU(x)", True),
        (GATES + "h_t = z_t ⊙ h_{t-1} + tanh((U h_{t-1}) ⊙ r_t + W x_t) ⊙ (1 - z_t)", True),
        (GATES + "h_t = z_t ⊙ h_{t-1} + tanh(U (h_{t-1} ⊙ r_t) + W x_t) ⊙ (1 - z_t)", False),
    ],
)
def test_a_gru_cell_is_one_kernel_if_it_resets_after_the_product(formula, fused):
    graph = batched(formula, 4, 2)
    assert ("gru" in calls(emit(graph))) == fused
    assert_agrees(graph)


def slid(x, fill=0.0, **geometry):
    """Windows of 3 over the last two axes."""
    for axis in (x.rank - 1, x.rank - 2):
        x = ops.windows(x, axis=axis, size=3, fill=fill, **geometry)
    return x


@pytest.mark.parametrize(
    "geometry",
    [
        {"count": 5, "start": 0, "stride": 1, "dilation": 1},
        {"count": 4, "start": -1, "stride": 2, "dilation": 1},
        {"count": 7, "start": -4, "stride": 1, "dilation": 2},
    ],
)
def test_windows_are_convolutions_and_pools(geometry):
    x = symbol("x", N, 2, 7, 7)
    image = ops.contract(slid(x, **geometry), symbol("W", 4, 2, 3, 3), spec="ncpiqj,ocij->nopq")
    pools = ops.max_(slid(x, -math.inf, **geometry), axes=(3, 5)), ops.mean(slid(x * x, **geometry), (3, 5))
    graph = graph_of(image, *pools)
    assert {"conv2d", "max_pool2d"} <= set(calls(emit(graph)))
    assert_agrees(graph)
    gradients = differentiate(graph.returning({"loss": ops.total(image * image)}), "loss", ["x", "W"])
    assert "conv_transpose2d" in calls(emit(gradients))
    assert ("conv2d_weight" in calls(emit(gradients))) == (geometry["dilation"] == 1)
    assert {"windows", "overlap"}.isdisjoint(calls(emit(gradients)))
    assert_agrees(gradients)


@pytest.mark.parametrize(
    ("formula", "fused"),
    [
        ("y = gelu(x, approximate='tanh')", True),
        ("y = x/2 * (1 + tanh(0.7978845608028654 * x * (1 + 0.044715 x^2)))", True),
        ("y = x/2 * (1 + tanh(0.8 * (x + 0.044715 x^3)))", False),
    ],
)
def test_the_tanh_form_of_gelu_is_one_call(formula, fused):
    graph = batched(formula, 4)
    assert (calls(emit(graph)) == ["gelu"]) == fused
    assert_agrees(graph)


def test_another_cell_stays_a_loop():
    graph = lstm("apart", squash=ops.sin)
    assert "lstm" not in calls(emit(graph))
    assert_agrees(graph)


@pytest.mark.parametrize(
    "graph", [attention(mask="causal"), attention(mask="learnt"), lstm("apart", keep=True), batched("y = GRU(x)", 4, 2)]
)
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_kernels_have_second_and_forward_derivatives(graph, dtype):
    graph = with_precision(graph, dtype)
    module, tensors = emit(graph), as_tensors(random_inputs(graph))

    def energy(*args):
        return sum(result.square().sum() for result in module(*args))

    (slope, *_) = torch.autograd.grad(energy(*tensors), tensors, create_graph=True)
    found = torch.autograd.grad(slope.sum(), tensors)
    tangents = (torch.ones_like(tensors[0]), *map(torch.zeros_like, tensors[1:]))
    _, wanted = torch.func.jvp(torch.func.grad(energy, tuple(range(len(tensors)))), tuple(tensors), tangents)
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("graph", [attention(mask="causal"), lstm("apart")])
def test_kernels_take_an_empty_batch(graph):
    graph = with_precision(graph, "f32")
    result, *_ = emit(graph)(*as_tensors(random_inputs(graph, batch=0)))
    result.sum().backward()
    assert len(result) == 0
