"""A call means what it means in the language that it was pasted from, or it warns."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats

from mxjit.ir.errors import collecting_doubts
from tests.reading.meaning.support import run, specialized

# One sample. Its entries are negative and positive, and some lie halfway between whole numbers.
X = np.array([[-2.5, -0.3, 0.5, 1.5], [2.5, 0.0, -1.2, 4.0]])
BATCH = X[None]
AWAY = [[-3, 0, 1, 2], [3, 0, -1, 4]]
SCOPE = {"np": np, "special": special, "math": math, "torch": torch, "F": torch.nn.functional}


def read(formula):
    with collecting_doubts() as doubts, np.errstate(all="ignore"):
        return run(specialized(formula, {"x": X.shape}), {"x": X}), doubts


@pytest.mark.parametrize(
    "line",
    [
        "np.fmax(np.sqrt(x), 0.6) + np.fmin(1, np.log(x + 1))",
        "np.ones_like(np.log(x)) + np.zeros_like(np.sqrt(x)) + np.full_like(np.log(x), 3)",
        "np.sinc(x) + np.round(x) + np.remainder(x, 2)",
        "np.exp(x).std(-1) + x.var(-1)",
        "special.binom(x, 3) + special.comb(x, 2)",
        "special.softmax(x, axis=1) + special.log_softmax(x, 2)",
        "np.linalg.norm(x, axis=1)",
        "F.silu(x, False) + torch.sinc(x) + torch.std(x.flatten()) + torch.var(x.flatten())",
        "torch.exp(x).std(-1) + x.var(-1) + torch.linalg.norm(x, dim=2)",
    ],
)
def test_a_line_gives_what_its_library_gives(line):
    is_torch = "torch" in line
    with np.errstate(all="ignore"):
        expected = eval(line, SCOPE | {"x": torch.tensor(BATCH) if is_torch else BATCH})
    value, doubts = read(f"y = {line}")
    np.testing.assert_allclose(value, expected[0], rtol=1e-9, atol=1e-12)
    assert all("of each sample" in doubt for doubt in doubts)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y = math.remainder(x, 2)", np.vectorize(math.remainder)(X, 2)),
        ("y = tf.nn.leaky_relu(x)", np.where(X > 0, X, 0.2 * X)),
        ("y = tf.math.l2_normalize(x, 1)", X / np.linalg.norm(X, axis=0)),
        ("y = tf.math.reduce_sum(x, axis=1)", X.sum(0)),
        ("y = jax.nn.gelu(x)", torch.nn.functional.gelu(torch.tensor(X), approximate="tanh")),
        ("y = jax.lax.clamp(0, x, 1) + lax.round(x)", X.clip(0, 1) + AWAY),
        ("y = Math.round(x)", [[-2, 0, 1, 2], [3, 0, -1, 4]]),
        ("double f(double x) { return round(x) + x % 2; }", AWAY + np.fmod(X, 2)),
        ("y = round(x).*heaviside(x + 2.5) + std(vec(x))", AWAY * np.heaviside(X + 2.5, 0.5) + X.std(ddof=1)),
        ("y <- round(x) + var(vec(x))", X.round() + X.var(ddof=1)),
        ("y <- dweibull(x, 2) + dlnorm(x)", stats.weibull_min.pdf(X, 2) + stats.lognorm.pdf(X, 1)),
        ("y <- plnorm(x)", stats.lognorm.cdf(X, 1)),
        ("y = ROUND(x) + STDEV(vec(x)) + VAR(vec(x))", np.add(AWAY, X.std(ddof=1) + X.var(ddof=1))),
        ("=LOG(x + 3) + ATAN2(2, x)", np.log10(X + 3) + np.arctan2(X, 2)),
        ("y = beta_function(x - 0.1, 0.7)", special.beta(X - 0.1, 0.7)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_call_follows_its_language(formula, expected):
    value, doubts = read(formula)
    np.testing.assert_allclose(value, expected, rtol=1e-9, atol=1e-12)
    assert not doubts


@pytest.mark.parametrize(
    "formula",
    ["y = x.std(-1)", "y = x.^2.^3", "=EXP(-x^2)", "y = LOG(x)", "y = nn.gelu(x)", "y = tf.nn.hard_sigmoid(x)"],
)
def test_a_convention_in_doubt_warns(formula):
    assert read(formula)[1]
