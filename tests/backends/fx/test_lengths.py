"""One piece of code serves every length."""

import math

import numpy as np
import pytest
import torch

from mxjit.backends.fx import emit
from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import N, Type, sized
from mxjit.passes.modes import with_lengths
from mxjit.passes.precision import with_precision
from tests.backends.fx.graphs import assert_agrees, calls, graph_of, symbol

X, OTHER = symbol("x", N, "T", 4), symbol("other", N, "T2", 4)
PLACES = ops.iota(size="T", dtype="f64")
COLUMN = ops.reshaped(PLACES, ("T", 1))
STEPS = {"axis": 1, "stride": 1, "dilation": 1}


def running(x):
    sequence = ops.move_axis(x, 1, 0)
    step = ops.step_of(sequence)
    state = ops.local(step.type)
    carry = ops.Carry(state, ops.full(0, step.shape, "f64"), ops.tanh(state + step))
    return ops.Loop([carry], {step: sequence}, [carry.following], "T").results()


def counting():
    """A loop that takes no sequence, and whose body alone tells no length."""
    state = ops.local(Type("f64"))
    spread = ops.total(ops.sin(ops.broadcast_to(state, ("T2",))))
    return ops.Loop([ops.Carry(state, symbol("start"), spread)], {}, [], "T").results()[0] * X + ops.total(OTHER)


def causal():
    scores = ops.select(ops.le(PLACES, COLUMN), ops.contract(X, X, spec="nik,njk->nij"), -math.inf)
    return ops.contract(ops.softmax(scores, axis=2), X, spec="nij,njk->nik")


def lookback():
    taps = ops.windows(X, **STEPS, count="T", size=3, start=-2, fill=0.0)
    return ops.contract(taps, symbol("kernel", 4, 3), spec="ntkc,ck->ntc")


EXAMPLES = {
    "positions": [X * COLUMN, ops.mean(X, [1]), X / ops.count_of(["T"], "f64"), ops.normalize(X, axis=1, eps=0.1)],
    "regrouping": [ops.reshaped(X, (N, "T", 2, 2)), ops.contract(X, OTHER, spec="nik,mjk->nimj")],
    "first rows": [X + ops.strided(symbol("P", 9, 4), 0, 0, "T")],
    "shifts": [ops.strided(X, 1, start, "T", fill=2.0) for start in (-2, 1)],
    "last step": [ops.take(X, ops.broadcast_to(ops.cast(ops.count_of(["T"], "f64") - 1, dtype="i64"), (N,)), shared=1)],
    "overlap": [ops.overlap(X, **STEPS, length="T", start=-1)],
    "scan": running(X),
    "scan without sequences": [counting()],
    "attention": [causal()],
    "convolution": [lookback()],
    "top": [ops.select(ops.top(X, axis=1, k=2), X, 0.0)],
    "noise": [
        X
        * ops.uniform(symbol("key", N, dtype="i64"), symbol("draw", dtype="i64"), size=("T", 4), stream=1, dtype="f64")
    ],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_values_and_gradients_at_any_length(name):
    graph = graph_of(*EXAMPLES[name])
    code = emit(graph)
    for length in (1, 2, 7):
        assert_agrees(with_lengths(graph, {"T": length, "T2": 3}), code, batch=2)


def test_library_kernels_are_kept():
    assert "is_causal" in emit(graph_of(causal())).code
    assert "conv1d" in calls(emit(graph_of(lookback())))


def test_an_export_keeps_the_lengths_free():
    names = ["positions", "first rows", "shifts", "last step", "scan", "attention", "convolution"]
    graph = graph_of(*(node for name in names for node in EXAMPLES[name]))
    rng = np.random.default_rng(0)
    first, second = (
        {name: rng.normal(size=sized(node.shape, sizes)) for name, node in graph.named_inputs().items()}
        for sizes in ({N: 2, "T": 5}, {N: 3, "T": 8})
    )
    free = [{axis: torch.export.Dim.DYNAMIC for axis in (0, 1) if node is X} for node in graph.inputs]
    exported = torch.export.export(emit(graph), tuple(map(torch.tensor, first.values())), dynamic_shapes=free)
    found = exported.module()(*map(torch.tensor, second.values()))
    torch.testing.assert_close(found, tuple(map(torch.tensor, evaluate(graph, second).values())))


@pytest.mark.parametrize("length", ["T", 600])
def test_positions_are_exact_in_half_precision(length):
    """bfloat16 has no odd number past 256. They reach the body of a loop exactly, too."""
    x, places = symbol("x", N, length), ops.iota(size=length, dtype="f64")
    place, state = ops.step_of(places), ops.local(Type("f64"))
    loop = ops.Loop([ops.Carry(state, ops.number(0), ops.sin(place))], {place: places}, [state], length)
    graph = with_precision(graph_of(x * ops.sin(places * 0.3), x * loop.results()[1]), "f32")
    found = emit(graph, dtype=torch.bfloat16)(ones := torch.ones(1, 600, dtype=torch.bfloat16))
    wanted = evaluate(graph, {"x": ones.float().numpy()}).values()
    torch.testing.assert_close(found, tuple(torch.tensor(each).bfloat16() for each in wanted))
