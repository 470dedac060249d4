"""Integrals that scientists write, with peaks, steps and any units, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.special as sp
import torch
from numpy import exp, pi, sqrt
from scipy.integrate import quad

import mxjit
from tests.outputs.export.support import script_of, session_of


def area(function, lower, upper, **options):
    return quad(function, lower, upper, epsabs=0, epsrel=1e-12, limit=200, **options)[0]


def debye(x, a):
    return area(lambda u: u**4 * exp(-u) / np.expm1(-u) ** 2, 0, a / x)


def decay_through_a_gaussian(x, a):
    return sqrt(2 * pi) * exp(0.5 / a**2 - x / a) * sp.ndtr(x - 1 / a)


def fermi(x, a):
    return area(lambda u: sqrt(u) * sp.expit((x - u) / a), 0, 8, points=[abs(x)])


# The integrand and its limits; values of x; a; and the exact value.
CASES = [
    ("exp(-(u - x)^2/(2 a^2)), u, 0, ∞", [500, 3, -2], 1, lambda x, a: a * sqrt(2 * pi) * sp.ndtr(x / a)),
    ("1 + exp(-((u - x)/a)^2), u, 1, 0", [0.4, 0.77], 1e-4, lambda x, a: -1 - a * sqrt(pi)),
    (
        "exp(-u^2/2) a/((x - u)^2 + a^2), u, -∞, ∞",
        [0, 1, -300],
        0.01,
        lambda x, a: sp.voigt_profile(x, 1, a) * sqrt(2 * pi**3),
    ),
    ("u^4 exp(u)/(exp(u) - 1)^2, u, 0, a/x", [300, 10, 0.3], 300, debye),
    ("(u/1e12)^3/(exp(a u/x) - 1), u, 0, ∞", [3, 5800], 4.8e-11, lambda x, a: (pi * x / a) ** 4 / 15e36),
    ("sqrt(u) exp(-u/(a x)), u, 0, ∞", [300], 1.38e-23, lambda x, a: sqrt(pi) / 2 * (a * x) ** 1.5),
    (
        "1/sqrt(a (1 + u)^3 + 1 - a), u, 0, x",
        [0.1, 1100],
        0.3,
        lambda x, a: area(lambda u: (a * (1 + u) ** 3 + 1 - a) ** -0.5, 0, x),
    ),
    ("(a + u)^(-3/2), u, x, ∞", [0, 1e9], 1, lambda x, a: 2 / sqrt(a + x)),
    ("sqrt(u)/(exp((u - x)/a) + 1), u, 0, ∞", [5, -0.05], 0.025, fermi),
    ("exp(-(ln(u) - x)^2/(2 a^2))/u, u, 0, ∞", [-14, 9], 0.02, lambda x, a: a * sqrt(2 * pi)),
    ("1/((u^2 - x^2)^2 + a^2 u^2), u, -∞, ∞", [1, 30], 0.05, lambda x, a: pi / (a * x * x)),
    ("1[u > 0] exp(-u/a) exp(-(x - u)^2/2), u, -∞, ∞", [-1, 0, 2, 50], 4, decay_through_a_gaussian),
    # The step moves with a, and lies on the peak or within rounding of it.
    ("1[u < a] exp(-(u - x)^2/2), u, -∞, ∞", [0.3, 0.1 + 0.2, 2], 0.3, lambda x, a: sqrt(2 * pi) * sp.ndtr(a - x)),
    ("max(0, 1 - abs(u - x)/a), u, 0, 10", [5, 0, 20], 0.3, lambda x, a: a * {5: 1, 0: 0.5, 20: 0}[x]),
    ("abs(x u - a), u, 0, 1", [0, 2], 0.5, lambda x, a: (a * a + (x - a) ** 2) / (2 * x) if x else a),
    ("voigt(u - x, a, a) + 1/cosh(u/a)^2, u, -∞, ∞", [0, 70], 0.1, lambda x, a: 1 + 2 * a),
    (
        "exp(-(x - cos(u))^2/a^2) sin(u), u, 0, π",
        [0.3],
        0.1,
        lambda x, a: area(lambda c: exp(-((x - c) ** 2) / a**2), -1, 1),
    ),
    ("integral(exp(-(v - u)^2/a^2), v, -∞, ∞) u, u, 0, x", [10], 0.01, lambda x, a: a * sqrt(pi) * x * x / 2),
]


def computed(integral, xs, a, dtype=torch.float64, backend="eager"):
    model = mxjit.compile(f"y = integral({integral})", inputs=["x"], init={"a": a}, dtype=dtype, backend=backend)
    return model(torch.tensor(xs, dtype=dtype)), model.a


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 1e-4)])
@pytest.mark.parametrize(("integral", "xs", "a", "exact"), CASES, ids=[each[0] for each in CASES])
def test_value_and_slope(integral, xs, a, exact, dtype, tolerance):
    found, parameter = computed(integral, xs, a, dtype)
    if "3/2" in integral:  # so slow a tail is cut short
        tolerance = 1e-4
    expected = np.array([exact(x, a) for x in xs])
    np.testing.assert_allclose(found.detach(), expected, tolerance)
    slope = sum(exact(x, a * (1 + 1e-5)) - exact(x, a * (1 - 1e-5)) for x in xs) / 2e-5
    (gradient,) = torch.autograd.grad(found.sum(), parameter)
    np.testing.assert_allclose(gradient * a, slope, 0, tolerance * np.abs(expected).sum())


@pytest.mark.parametrize(
    "integral",
    [
        "1 + exp(-(x - cos(u))^2/(a/10000)^2), u, 0, π",
        "Σ_{k=1}^2 exp(-(u - 500 k x)^2/a^2), u, 0, ∞",
        "1 + 1e-7/((u - x)*(u - x) + (a/1e7)^2), u, 0, 1",
        "exp(-u/(1e-20 a x)), u, 0, 1",
        "exp(-u x/100) cos(a u), u, 0, ∞",
        "a/(x + u), u, 0, ∞",
    ],
)
def test_what_the_points_cannot_resolve_has_no_value(integral):
    assert computed(integral, [0.1, 0.3, 0.7], 1.0)[0].isnan().all()


def test_a_peak_within_float32s_rounding_has_no_value():
    assert computed("1 + exp(-((u - x)/a)^2)/a, u, 0, 1", [0.3, 0.7], 1e-9, torch.float32)[0].isnan().all()


def test_each_term_of_a_sum_has_its_own_cuts():
    found = mxjit.compile("y = Σ_{k=1}^3 ∫_0^∞ exp(-(u - k x)^2) du", inputs=["x"])(torch.tensor([500.0]))
    np.testing.assert_allclose(found, 3 * sqrt(pi), 1e-4)


def test_a_fit_its_exports_and_a_kernel():
    integral, x = "1[u > 0] exp(-u/a) exp(-(x - u)^2/2), u, -∞, ∞", np.linspace(-3, 20, 12)
    expected = decay_through_a_gaussian(x, 4.0)
    fit = mxjit.fit(f"y = integral({integral})", {"x": x, "y": expected}, seed=0)
    assert fit.params["a"] == pytest.approx(4.0)
    script, session = script_of(fit), session_of(fit)
    np.testing.assert_allclose(script["predict"](script["load"](), {"x": x}), expected, 1e-6)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, 1e-6)
    np.testing.assert_allclose(computed(integral, x, 4.0, backend="native")[0].detach(), expected, 1e-9)
