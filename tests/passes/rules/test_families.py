"""Each family of rules fires however its members are spelt: judged in float32 against mpmath."""

import math

import numpy as np
import pytest

from mxjit.ir import ops
from mxjit.ir.ops import cos, cosh, erf, exp, gamma, log, matmul, mean, sigmoid, sqrt, tanh, total
from mxjit.model.family import Loss, natural_loss
from mxjit.passes import graphs, rules
from mxjit.passes.pipeline import Pipeline
from tests.passes.rules.oracle import by_interpreter, by_torch, exact_results, faults, graph_of

WIDE = [-200.0, -30.0, -0.5, 0.0, 2.0, 30.0, 200.0]
TINY = [-3e-8, 1e-8, 1e-4, 0.5]
LARGE = [300.0, 298.5, 250.0]
GRID = [[300.0, 298.5, 250.0], [-200.0, -201.0, -199.0]]


def softmax(z):
    return ops.softmax(z, axis=0)


def rows(x):
    return ops.with_unit_axes(total(x, [1]), [1])


def scalar(x):
    return ops.reshaped(x, ())


def log_of(formula):
    return lambda z: log(formula(z))


def bell(x, mu, s):
    return exp(-((x - mu) ** 2) / (2 * s**2)) / sqrt(2 * math.pi * s**2)


def either(t, then, otherwise):
    return ops.select(ops.lt(0.5, t), then, otherwise)


def focal(p):
    return -((1 - p) ** 2.5) * log(p)


SIGMOIDS = {
    "reciprocal": lambda z: 1 / (exp(-z) + 1),
    "power": lambda z: (1 + math.e**-z) ** -1,
    "share": lambda z: exp(z) / (exp(z) + 1),
    "share times reciprocal": lambda z: (1 + exp(z)) ** -1 * exp(z),
    "complement": lambda z: 1 - 1 / (1 + exp(z)),
    "complement of a share": lambda z: -exp(-z) / (1 + exp(-z)) + 1,
    "halves": lambda z: exp(z / 2) / (exp(-z / 2) + exp(0.5 * z)),
    "tanh": lambda z: 0.5 + tanh(0.5 * z) / 2,
    "tanh, scaled outside": lambda z: (tanh(z / 2) + 1) / 2,
    "scaled": lambda z: 2 / (2 + 6 * exp(-z)),
    "base ten": lambda z: 1 / (1 + 10 ** (-z / 4)),
    "reciprocal exponential": lambda z: 1 / (1 + 1 / exp(z)),
    "split exponent": lambda z: exp(z) * exp(z / 4) / (1 + exp(z / 4) * exp(z)),
    "reordered exponent": lambda z: exp(z * 3 + 1) / (1 + exp(1 + 3 * z)),
}
SOFTMAXES = {
    "plain": lambda z: exp(z) / total(exp(z)),
    "temperature": lambda z: exp(z / 3) / total(exp(z / 3)),
    "partition function": lambda z: 1 / total(exp(-z)) * exp(-z),
    "peak taken out": lambda z: exp(z - ops.max_(z, axes=(0,))) / total(exp(z - ops.max_(z, axes=(0,)))),
    "base two": lambda z: 2**z / total(2**z),
    "by logarithms": lambda z: exp(z - log(total(exp(z)))),
}
FORMULAS = {
    **{f"sigmoid: {name}": (formula, {"z": WIDE}) for name, formula in SIGMOIDS.items()},
    **{f"log sigmoid: {name}": (log_of(f), {"z": WIDE}) for name, f in SIGMOIDS.items()},
    **{f"softmax: {name}": (formula, {"z": LARGE}) for name, formula in SOFTMAXES.items()},
    **{f"log softmax: {name}": (log_of(f), {"z": [0.0, -400.0, 400.0]}) for name, f in SOFTMAXES.items()},
    "logistic curve": (lambda x, a, k, m: a / (1 + exp(-k * (x - m))), {"x": WIDE, "a": 3.0, "k": 2.0, "m": 1.0}),
    "logistic with a weight": (lambda x, a, b: a / (1 + b * exp(-x)), {"x": WIDE, "a": 3.0, "b": 2.0}),
    "logistic density": (lambda z: exp(-z) / (1 + exp(-z)) ** 2, {"z": WIDE}),
    "sigmoid's slope": (lambda z: sigmoid(z) * (1 - sigmoid(z)), {"z": WIDE}),
    "Richards": (lambda x, d: 1 / (1 + exp(-x)) ** (1 / d), {"x": WIDE, "d": 8.0}),
    "Gompertz": (lambda x, b: exp(-b * exp(-x)), {"x": WIDE, "b": 2.0}),
    "Planck": (lambda x: x**3 / (exp(x) - 1), {"x": [1e-6, 2.0, 200.0]}),
    "sech": (lambda x: 2 / (exp(x) + exp(-x)), {"x": WIDE}),
    "Mish": (lambda x: x * tanh(log(1 + exp(x))), {"x": WIDE}),
    "GELU by erf": (lambda x: x * 0.5 * (1 + erf(x / math.sqrt(2))), {"x": [-8.0, 0.0, 3.0]}),
    "tanh by one exponential": (lambda x: (exp(2 * x) - 1) / (1 + exp(2 * x)), {"x": [*WIDE, 1e-8]}),
    "tanh, falling": (lambda x: (1 - exp(-2 * x)) / (1 + exp(-2 * x)), {"x": WIDE}),
    "tanh by a reciprocal": (lambda x: 1 - 2 / (exp(2 * x) + 1), {"x": [*WIDE, 1e-8]}),
    "coth": (lambda x: (exp(x) + exp(-x)) / (exp(x) - exp(-x)), {"x": [-200.0, 1.0, 200.0]}),
    "softplus with a sharpness": (lambda x, b: log(exp(b * x) + 1) / b, {"x": WIDE, "b": 2.0}),
    "softplus, base two": (lambda x: log(1 + 2**x) / math.log(2), {"x": WIDE}),
    "inverse softplus": (lambda x: log(exp(x) - 1), {"x": [1e-8, 1.0, 200.0]}),
    "log of a mean of two": (lambda x: log((exp(x) + exp(-x)) / 2), {"x": [200.0, -200.0, 3.0]}),
    "log of three exponentials": (lambda a, b: log(exp(a) + 1 + 2 * exp(b)), {"a": 200.0, "b": 199.0}),
    "log mean exp": (lambda x: log(mean(exp(x))), {"x": LARGE}),
    "log-sum-exp of rows": (lambda x: log(rows(exp(x))), {"x": GRID}),
    "log(1 + Σ)": (lambda x: log(1 + total(exp(x))), {"x": LARGE}),
    "softmax of rows": (lambda x: exp(x) / rows(exp(x)), {"x": GRID}),
    "softmax of a whole matrix": (lambda x: exp(x) / total(exp(x)), {"x": GRID}),
    "softmax with a reference class": (lambda x: exp(x) / (1 + total(exp(x))), {"x": LARGE}),
    "one class of three": (lambda a, b, c: exp(a) / (exp(c) + exp(a) + exp(b)), {"a": 200.0, "b": 199.0, "c": 201.0}),
    "InfoNCE": (lambda p, n: -log(exp(p) / (exp(p) + total(exp(n)))), {"p": 290.0, "n": LARGE}),
    "one entry of a softmax": (lambda z: log(ops.element(softmax(z), 0, 1)), {"z": [100.0, -100.0]}),
    "log of a chosen probability": (lambda z, t: log(total(t * softmax(z))), {"z": [0.0, -70.0], "t": [0.0, 1.0]}),
    "kernel average": (lambda x, v: matmul(exp(x), v) / total(exp(x)), {"x": LARGE, "v": [1.0, -2.0, 4.0]}),
    "attention": (lambda s, v: matmul(exp(s), v) / rows(exp(s)), {"s": GRID, "v": [[1.0, 2.0], [0.5, -1], [3, 1]]}),
    "two weighted exponentials": (
        lambda w, a, b: log(w * exp(a) + (1 - w) * exp(b)),
        {"w": 0.25, "a": -200, "b": -201},
    ),
    "Gaussian mixture": (
        lambda x, w, mu, s: log(matmul(w, bell(x, mu, s))),
        {"x": 20.0, "w": [0.25, 0.75], "mu": [0.0, 0.125], "s": [1.0, 1.0]},
    ),
    "two Gaussians": (lambda x, s: log(0.3 * bell(x, 1.0, s) + 0.7 * bell(x, 1.125, s)), {"x": 20.0, "s": 1.0}),
    "Gaussian likelihood": (lambda x, s: log(ops.prod(bell(x, 1.0, s), axes=(0,))), {"x": [20.0, -9.0], "s": 0.5}),
    "Poisson mass": (lambda k, m: log(m**k * exp(-m) / gamma(k + 1)), {"k": 50.0, "m": 150.0}),
    "Poisson mass, without a log": (lambda k, m: m**k * exp(-m) / gamma(k + 1), {"k": 50.0, "m": 45.0}),
    "binomial coefficient": (lambda n, k: gamma(n + 1) / (gamma(k + 1) * gamma(n - k + 1)), {"n": 50.0, "k": 3.0}),
    "gammas of negatives": (lambda a, b: gamma(a) / gamma(b), {"a": [-0.5, -1.5], "b": 2.5}),
    "hyperbolic profile": (lambda a, x: cosh(a * x) / cosh(a), {"a": 200.0, "x": [0.9375, 1.0]}),
    "exp over cosh": (lambda x: exp(x) / cosh(x), {"x": [200.0, 0.0, -1.0]}),
    "log sigmoid by softplus": (lambda x, b: b + x - log(exp(x + b) + 1), {"x": WIDE, "b": 1.0}),
    "probit miss": (lambda z: log(1 - (1 + erf(z / math.sqrt(2))) / 2), {"z": [30.0, 12.0, 0.0]}),
    "Poisson loss": (lambda z, t: exp(z) - t * log(exp(z)), {"z": -200.0, "t": 3.0}),
    "Bernoulli": (lambda z, t: log(sigmoid(z) ** t * (1 - sigmoid(z)) ** (1 - t)), {"z": [40.0, -200.0], "t": [0, 1]}),
    "focal loss": (lambda z, g: -((1 - sigmoid(z)) ** g) * log(sigmoid(z)), {"z": WIDE, "g": 0.5}),
    "logit of a sigmoid": (lambda z: log(sigmoid(z) / (1 - sigmoid(z))), {"z": WIDE}),
    "entropy of a softmax": (lambda z: -total(softmax(z) * log(softmax(z))), {"z": [0.0, -200.0, 1.0]}),
    "noisy or": (lambda z: log(ops.prod(1 - sigmoid(z), axes=(0,))), {"z": [40.0, 90.0]}),
    "any of rare events": (lambda p, a: a - a * ops.prod(1 - p, axes=(0,)), {"p": [1e-9, 3e-8], "a": 2.0}),
    "any of sure events": (lambda p: 1 - ops.prod(1 - p, axes=(1,)), {"p": [[1.0, 0.25], [3.0, 1e-9], [1e-9, 0.0]]}),
    "compound return": (lambda r: ops.prod(r + 1, axes=(0,)) - 1, {"r": TINY[:2]}),
    "unlikelihood": (lambda z: log(1 - ops.element(softmax(z), 0, 0)), {"z": [200.0, 0.0, -1.0]}),
    "unlikelihood by log1p": (lambda z: ops.log1p(-exp(z) / rows(exp(z))), {"z": [[30.0, 0.0], [1.0, 1.5]]}),
    "log of a scaled cosh": (lambda x, a: log(a * cosh(x)), {"x": 200.0, "a": 3.0}),
    "saturating growth": (lambda x, a: a - a * exp(-x), {"x": TINY, "a": 3.0}),
    "expm1 over x": (lambda x: (-1 + exp(x)) / x, {"x": [0.5, 0.1]}),
    "log1p of a ratio": (lambda x, k: log(x / k + 1), {"x": TINY, "k": 3.0}),
    "log(1 - p)": (lambda p: log(1 - p), {"p": TINY}),
    "log(1 - p + ε)": (lambda p: log(1 - p + 1e-9), {"p": [1.0, 0.5]}),
    "annuity": (lambda r, n: 1 - (1 + r) ** -n, {"r": TINY, "n": 12.0}),
    "versine, scaled": (lambda x, a: a * cos(x) - a, {"x": TINY, "a": 2.0}),
    "pseudo-Huber": (lambda x, d: d**2 * (sqrt(1 + (x / d) ** 2) - 1), {"x": TINY, "d": 2.0}),
    "quadratic, small root": (lambda b, c: (-b + sqrt(b**2 - 4 * c)) / 2, {"b": [1e4, -1e4], "c": 1.0}),
    "quadratic, other root": (lambda b, c: (-b - sqrt(b * b - 4 * c)) / 2, {"b": [1e4, -1e4], "c": 1.0}),
    "asinh": (lambda x: log(x + sqrt(x**2 + 1)), {"x": [-1e4, 2.0, 1e4]}),
    "roots, swapped": (lambda x, h: sqrt(x) - (h + x) ** 0.5, {"x": 1e8, "h": 2.0}),
    "log1p by a difference": (lambda x: log(x + 1) - log(x), {"x": [1e8, 1e-3]}),
    "rise and fall": (lambda t, a, b: exp(-a * t) - exp(-b * t), {"t": [0.0, 1e-7, 1.0, 150.0], "a": 0.25, "b": 2.0}),
    "reciprocals, scaled": (lambda x, c: c / (1 - x) - c / (x + 1), {"x": TINY, "c": 3.0}),
    "covariance": (lambda x, y: mean(x * y) - mean(y) * mean(x), {"x": [1e4, 10001.5], "y": [9999.0, 10000.25]}),
    "sum of squares": (lambda x: matmul(x, x) - total(x) ** 2 / 2, {"x": [1e4, 10001.5]}),
    "distance in space": (lambda x, y, z: sqrt(x**2 + y**2 + z * z), {"x": 1e-30, "y": 2e-30, "z": -2e-30}),
    "norm of zero": (lambda x, c: sqrt(total((x - c) ** 2)), {"x": [1.0, 2.0], "c": [1.0, 2.0]}),
    "entropy with a zero": (lambda p: matmul(p * p, log(p * p)), {"p": [0.0, 0.5]}),
    "three cases": (
        lambda x: ops.select(ops.lt(x, -1.0), log(-x), ops.select(ops.lt(x, 1.0), x * x, sqrt(x - 1) + 1 / x)),
        {"x": [-3.0, 0.0, 2.0]},
    ),
    "focal loss by cases": (lambda z, t: focal(either(t, sigmoid(z), 1 - sigmoid(z))), {"z": WIDE, "t": 1.0}),
    "focal loss by cases, a miss": (lambda z, t: focal(either(t, sigmoid(z), 1 - sigmoid(z))), {"z": WIDE, "t": 0.0}),
    "focal loss by a blend": (
        lambda z: focal(ops.iota(size=2, dtype="f64") * sigmoid(z) + (1 - ops.iota(size=2, dtype="f64")) * sigmoid(-z)),
        {"z": [120.0, -120.0]},
    ),
    "weighted cases under a log": (
        lambda z, t: log(2 * either(t, 0.25 * sigmoid(z), either(-t, exp(z), 0.5))),
        {"z": WIDE, "t": [1.0, -1.0, 0.0, 0.0, 1.0, -1.0, -1.0]},
    ),
    "log1p of cases": (lambda z, t: ops.log1p(-either(t, sigmoid(z), 0.5)), {"z": WIDE, "t": 1.0}),
    "ELU": (lambda x, a: ops.select(ops.lt(0.0, x), x, a * (exp(x) - 1)), {"x": [200.0, -1e-8], "a": 2.0}),
    "Arrhenius at zero": (lambda e, t: exp(-e / (t * t)), {"e": 2.0, "t": [0.0, 1.0]}),
    "log-logistic at zero dose": (lambda x, b: 1 / (1 + exp(-b * (log(x * x) - 1))), {"x": [0.0, 2.0], "b": 2.0}),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_gradients_are_right_in_float32(name):
    formula, point = FORMULAS[name]
    graph = graph_of(formula, point)
    optimized, expected = Pipeline().optimize(graph), exact_results(graph, point)
    assert not faults(optimized, point, expected)
    assert not faults(optimized, point, expected, by_torch)


@pytest.mark.parametrize("name", SIGMOIDS)
def test_a_sigmoid_however_spelt_is_trained_on_its_logit(name):
    graph = graph_of(lambda z: scalar(SIGMOIDS[name](z)), {"z": [0.0]})
    assert natural_loss(graph) == Loss("bce")
    used = {node.op for node in graphs.loss_graph(graph, Loss("bce"), "f32").nodes}
    assert ops.bce_logits in used
    assert used.isdisjoint({ops.exp, ops.log, ops.sigmoid, ops.softplus})


@pytest.mark.parametrize("name", SOFTMAXES)
def test_a_softmax_however_spelt_is_trained_by_log_softmax(name):
    graph = graph_of(SOFTMAXES[name], {"z": LARGE})
    assert rules.canonicalize(graph).outputs["result"].op is ops.softmax
    used = {node.op for node in graphs.loss_graph(graph, Loss("cross_entropy"), "f32").nodes}
    assert ops.log_softmax in used
    assert used.isdisjoint({ops.exp, ops.log, ops.softmax})


def test_a_square_does_not_cancel_against_another_product():
    def formula(x, y):
        return sqrt(ops.flip(x * x, axis=0) + 2) - sqrt(ops.flip(x, axis=0) * y)

    point = {"x": [1.0, 2.0], "y": [3.0, 5.0]}
    found = by_interpreter(Pipeline().optimize(graph_of(formula, point)), point)
    np.testing.assert_allclose(found["result"], np.sqrt([6, 3]) - np.sqrt([6, 5]), atol=1e-15)


def test_a_sum_that_broadcasts_along_the_wrong_axis_is_no_softmax():
    graph = graph_of(lambda x: exp(x) / total(exp(x), [1]), {"x": [[0.0, 1.0], [2.0, 4.0]]})
    assert ops.softmax not in {node.op for node in rules.canonicalize(graph).nodes}


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        (lambda x: log(1 - erf(x)), [7.999, 8.001]),
        (lambda x: log(ops.softplus(x)), [-37.001, -36.999]),
        (lambda x: log(cosh(x)), [0.999, 1.001]),
        (lambda x: log(tanh(x)), [0.999, 1.001]),
        (lambda x: exp(2 * x) - exp(x / 2), [0.666, 0.667]),
        (lambda x: 1 / x - 1 / (x + 1), [1.999, 2.001]),
        (lambda x: log(1 - exp(x)), [-0.694, -0.693]),
    ],
)
def test_a_rule_in_two_pieces_keeps_double_precision_at_the_seam(formula, x):
    graph, point = graph_of(formula, {"x": x}), {"x": np.float32(x)}
    found = by_interpreter(Pipeline().optimize(graph), point)
    for name, expected in exact_results(graph, point).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-13)
