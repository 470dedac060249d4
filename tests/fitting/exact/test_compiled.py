"""The descents in C, against those in NumPy."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import huber, kl_div

from mxjit.backends.native import available
from mxjit.backends.native.descents import load_kernel, running
from mxjit.backends.native.target import BASELINE
from mxjit.backends.native.toolchain import find_compiler
from mxjit.fitting.exact import compiled, solve
from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import model_of
from mxjit.model.family import Loss
from mxjit.reading import read_loss
from tests.fitting.exact.curves import CURVES, values_of
from tests.fitting.exact.problems import errors_of, noise, problem_of, solved

pytestmark = [
    pytest.mark.skipif(not available(), reason="there is no C compiler"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def in_numpy(roots, values):
    return compute(roots, values)


def landscape_of(problem, evaluator=compute):
    model, box = model_of(problem.program.graph, evaluator), box_of(problem.program, problem.bounds)
    return Landscape(model, model.bind(problem.inputs), len(problem), Misfit.of(problem), box)


def decay(rows, **options):
    x = np.linspace(0, 10, rows)
    return problem_of("y = a e^{-kx} + c", x, 3 * np.exp(-x / 2) + 1 + 0.1 * noise(rows), **options)


@pytest.mark.parametrize(("formula", "x", "truth"), CURVES, ids=[curve[0] for curve in CURVES])
def test_a_tape_gives_the_values_and_slopes_of_numpy(formula, x, truth):
    y = values_of(formula, x, truth)
    landscape = landscape_of(
        problem_of(f"y = {formula}", x, y + y.std() * noise(len(y)), weights=1 + y / y.max() / 1e3)
    )
    theta, predicted = np.array([truth[name] for name in landscape.model.shapes], float), np.empty(len(y))
    (factor,), _ = landscape.native.factors(theta[None], range(len(theta)), predicted=predicted)
    values, slopes = landscape.model.linearise_one(landscape.data, theta, len(y))
    columns = np.vstack([slopes, values - landscape.misfit.target]) * landscape.misfit.root_weights
    sizes = np.linalg.norm(columns, axis=1) + 1e-300
    np.testing.assert_allclose(predicted, values, rtol=0, atol=1e-11 * np.abs(values).max())
    np.testing.assert_allclose(
        (factor / sizes).T @ (factor / sizes), columns / sizes[:, None] @ (columns.T / sizes), atol=1e-9
    )


@pytest.mark.parametrize("rows", [5, 128, 301])
@pytest.mark.parametrize("bounds", [None, {"c": (1.2, None)}, {"k": (None, 0.4)}])
@pytest.mark.parametrize("projecting", [True, False])
def test_a_descent_ends_where_that_in_numpy_does(rows, bounds, projecting):
    problem = decay(rows, bounds=bounds, sigma=np.linspace(1, 2, rows))
    native, plain = (replace(landscape_of(problem, each), projecting=projecting) for each in (compute, in_numpy))
    assert native.native and not plain.native
    starts = [{"a": 2, "k": k, "c": 1.5} for k in (0.1, 0.3, np.nan)]
    theta = np.array([[each[name] for name in native.model.shapes] for each in starts])
    for (found, costs), (expected, wanted) in (
        [each.completed(theta) for each in (native, plain)],
        [descend(each, theta, 100, 1e-14) for each in (native, plain)],
    ):
        np.testing.assert_allclose(costs, wanted, rtol=1e-9)
        np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-5)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        (Loss("squared"), lambda p, y: (p - y) ** 2),
        (Loss("absolute"), lambda p, y: abs(p - y)),
        (Loss("huber", delta=0.3), lambda p, y: huber(0.3, p - y)),
        (Loss("poisson"), lambda p, y: kl_div(y, p)),
        (Loss("custom", graph=read_loss("(y - ŷ)^2 + log(1 + (y - ŷ)^2) - 9", ())), None),
    ],
    ids=["squared", "absolute", "huber", "poisson", "below zero"],
)
def test_every_loss_and_several_results_descend_to_the_minimum_of_scipy(loss, by_hand, width):
    by_hand = by_hand or (lambda p, y: (p - y) ** 2 + np.log1p((p - y) ** 2) - 9)
    x = np.linspace(0, 4, 45)[:, None] * np.arange(1, width + 1)
    formula = f"y = [{', '.join(f'a e^(-{j + 1} k x) + c' for j in range(width))}]"
    y, weights = np.round(6 * np.exp(-x) + 0.3 + 0.4 * noise(x.shape)).clip(0), np.linspace(1, 2, 45)
    landscape = landscape_of(problem_of(formula, x[:, 0], y, loss, width, weights=weights))
    assert list(landscape.model.shapes) == ["a", "k", "c"] and landscape.model.width == width and landscape.native

    def total(theta):
        return (by_hand(theta[0] * np.exp(-theta[1] * x) + theta[2], y).T * weights).sum()

    (theta,), (cost,) = descend(landscape, np.array([[4.0, 2.0, 1.0]]), 300, 1e-14)
    assert cost == pytest.approx(total(theta), rel=1e-12)
    best = minimize(total, theta, method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-12}).fun
    assert cost <= best + (1e-3 if loss.family.name == "absolute" else 1e-6) * abs(
        best
    )  # a descent only nears a corner
    plain = replace(landscape, model=replace(landscape.model, evaluator=in_numpy))
    assert cost == pytest.approx(descend(plain, np.array([[4.0, 2.0, 1.0]]), 300, 1e-14)[1][0], rel=1e-5)


def test_narrow_vectors_and_threads_change_nothing(monkeypatch):
    problem = decay(301)
    landscape, theta = landscape_of(problem), np.linspace(0.1, 3, 900).reshape(-1, 3)
    expected = descend(landscape, theta, 30)
    monkeypatch.setattr(running, "WORK_WORTH_THREADS", 0)
    monkeypatch.setattr(running, "allowed_threads", lambda: 3)
    np.testing.assert_array_equal(descend(landscape, theta, 30)[0], expected[0])
    monkeypatch.setattr(compiled, "host", lambda: BASELINE)
    narrow = replace(landscape, model=replace(landscape.model))
    assert narrow.native.kernel is load_kernel(BASELINE, find_compiler())
    np.testing.assert_allclose(descend(narrow, theta, 30)[1], expected[1], rtol=1e-6)


def test_ctrl_c_ends_a_long_descent():
    landscape = landscape_of(decay(100_000))
    assert landscape.native
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        descend(landscape, np.ones((1_000_000, 3)), 30)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
@pytest.mark.parametrize("rows", [40, 20_000])
def test_without_a_compiler_numpy_gives_the_same_fit(monkeypatch, compiler, rows):
    expected = solve(decay(rows), "lm")
    monkeypatch.setenv("CC", compiler)
    found = solve(problem := decay(rows), "lm")
    assert not landscape_of(problem).native
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-9)
    np.testing.assert_allclose(errors_of(found), errors_of(expected), rtol=1e-8)


def test_peaks_on_a_decay():
    x = np.arange(70) / 7
    peaks = [(1.8, 0.4, 3.6), (2.5, 0.6, 7), (2.4, 2, 8.7)]
    y, errors = 5 * np.exp(-x / 2) + sum(a * np.exp(-k * (x - c) ** 2) for a, k, c in peaks), 0.05 * noise(70, 1)
    formula = "y = a*exp(-k*x)" + "".join(f" + a{i}*exp(-k{i}*(x-c{i})^2)" for i in (1, 2, 3))
    for seed in range(3):
        assert solved(formula, x, y + errors, seed=seed).metrics["rss"] <= errors @ errors
