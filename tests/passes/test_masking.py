"""A padded, masked sequence gives what the interpreter gives for it alone, and so do its gradients."""

import math

import numpy as np
import pytest

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.gradients import differentiate
from mxjit.passes.graphs import forward_graph
from mxjit.passes.masking import masked
from mxjit.passes.modes import with_lengths

LENGTHS = [1, 3, 6]
X, IDS = ops.declare("x", "data", Type("f64", ("T", 2))), ops.declare("ids", "data", Type("i64", ("T",)))
W = ops.declare("w", "param", Type("f64", (2,)))
TIMES, COUNT = ops.iota(size="T", dtype="f64"), ops.count_of(["T"], "f64")


def scanned(x, step, reverse=False):
    state, now = ops.local(Type("f64", (2,))), ops.step_of(x)
    carry = ops.Carry(state, W, step(state, now))
    (last,), (history,) = ops.Loop([carry], {now: x}, [carry.following], "T", reverse).closed()
    return history * last


def attention(x, reach):
    gaps = ops.reshaped(TIMES, ("T", 1)) - TIMES
    allowed = ops.and_(ops.le(0.0, gaps), ops.lt(gaps, reach))
    scores = ops.select(allowed, ops.contract(x, x, spec="ik,jk->ij"), -math.inf)
    return ops.matmul(ops.softmax(scores, axis=1), x)


def stacked(x):
    state = ops.local(x.type)
    (last,), _ = ops.Loop([ops.Carry(state, x, ops.tanh(state - ops.mean(state, [0]) * W))], {}, [], 3).closed()
    return last


def taps(x, fill):
    return ops.windows(x, axis=0, count="T", size=3, start=-1, stride=1, dilation=1, fill=fill)


CASES = {
    "mean": lambda x: ops.mean(x + 1.0, [0]),
    "extremes": lambda x: ops.max_(-x, axes=(0,)) + ops.prod(x, axes=(0,)) + ops.logsumexp(x, axes=(0, 1)),
    "domain": lambda x: ops.log(x) / ops.reshaped(COUNT - TIMES, ("T", 1)) + x**0.5,
    "entropy": lambda x: ops.softmax(x, axis=0) * (ops.log_softmax(x, axis=0) + ops.log(ops.softmax(x, axis=0))),
    "normalize": lambda x: ops.normalize(x, axis=0, eps=1e-3),
    "top": lambda x: ops.select(ops.top(-x, axis=0, k=2), x, 0.0),
    "forwards": lambda x: scanned(x, lambda state, now: ops.tanh(state) + ops.log(now)),
    "backwards": lambda x: scanned(x, lambda state, now: 0.5 * state + now + 1.0, reverse=True),
    "local attention": lambda x: attention(x, 2.0),
    "stack": stacked,
    "convolution": lambda x: ops.total(taps(x + 1.0, 0.0), [1]),
    "pooling": lambda x: W * ops.max_(taps(-x, -math.inf), axes=(1,)),
    "overlap": lambda x: ops.overlap(taps(x, 1.0), axis=0, length="T", start=-1, stride=1, dilation=1),
    "flip": lambda x: ops.flip(x, axis=0) * ops.reshaped(ops.take(W, ops.flip(IDS, axis=0), shared=0), ("T", 1)),
    "last": lambda x: ops.take(x, ops.cast(COUNT - 1.0, dtype="i64"), shared=0),
    "scatter": lambda x: ops.scatter(x + 1.0, IDS, shared=0, size=2),
}


@pytest.mark.parametrize("case", CASES)
def test_the_padding_changes_no_value_and_no_gradient(case):
    rng, result = np.random.default_rng(0), CASES[case](X * W)
    plain = Graph((X, IDS, W), {reserved.RESULT: result, reserved.LOSS: ops.total(ops.sin(result))})
    padded = with_lengths(masked(plain), {"T": max(LENGTHS) + 2})
    x, ids = rng.uniform(0.5, 2, (3, 8, 2)), rng.integers(2, size=(3, 8))
    x *= (np.arange(8) < np.array(LENGTHS)[:, None])[..., None]
    w, data = np.array([0.7, 1.2]), {"x": x, "ids": ids, reserved.LENGTH: np.array(LENGTHS, float)}
    together = evaluate(forward_graph(padded, "f64"), {**data, "w": w})[reserved.RESULT]
    for row, length in enumerate(LENGTHS):
        alone = differentiate(with_lengths(plain, {"T": length}), reserved.LOSS)
        want = evaluate(alone, {"x": x[row, :length], "ids": ids[row, :length], "w": w})
        found = evaluate(
            differentiate(padded, reserved.LOSS), {name: each[row] for name, each in data.items()} | {"w": w}
        )
        np.testing.assert_allclose(together[row][: len(want[reserved.RESULT])], want[reserved.RESULT], atol=1e-12)
        np.testing.assert_allclose(found[reserved.gradient("w")], want[reserved.gradient("w")], atol=1e-12)
