import numpy as np
import pytest
from scipy.optimize import minimize

import mxjit
from mxjit.ir.errors import Doubt


@pytest.mark.parametrize("gap", [1e-14, 1e-9])
def test_columns_that_are_collinear_but_for_rounding_are_named(gap):
    p, q, wobble, noise = np.random.default_rng(0).normal(size=(4, 200))
    with pytest.warns(Doubt, match=r"barely tell .*p.*q.*r.* apart"):
        mxjit.fit("y = Wx + b", {"p": p, "q": q, "r": p + q + gap * wobble, "y": p + noise}, seed=0)


def test_every_rss_is_in_the_targets_units_under_sigma():
    t = np.arange(30.0)
    data = {"t": t, "y": t + np.random.default_rng(0).normal(size=30)}
    plain, weighted = (mxjit.fit("y = a t + b", data, seed=0, sigma=sigma) for sigma in (None, np.full(30, 0.1)))
    for name in ("rss", "cv_rss", "baseline_rss"):
        assert weighted.metrics[name] == pytest.approx(plain.metrics[name])


def test_a_column_called_x_does_not_quietly_replace_the_other_features(recwarn):
    data = dict(zip(["x", "depth", "price"], np.random.default_rng(0).normal(size=(3, 30)), strict=True))
    mxjit.fit("y = mx + b", data, "price", seed=0)
    mxjit.fit("y = Wx + b", data, "price", columns={"x": "x"}, seed=0)
    assert not recwarn
    with pytest.warns(Doubt, match="x is only the column x, so the other columns are unused"):
        mxjit.fit("y = Wx + b", data, "price", seed=0)


def growth():
    hours = np.repeat(np.arange(10.0), 3)
    size = 5 / (1 + np.exp(4 - hours)) + np.random.default_rng(0).normal(0, 0.05, 30)
    return {"hours": hours, "replicate": np.tile([1, 2, 3], 10), "y": size}


@pytest.mark.parametrize("formula", ["y = L/(1 + e^{-k(x - x_0)})", "y = a x^2 + b x + c"])
def test_a_curve_does_not_quietly_take_a_spare_column(formula):
    with pytest.warns(Doubt) as said:
        fit = mxjit.fit(formula, growth(), seed=0, validation=0)
    assert "'hours', 'replicate'. For a curve in one, name it with columns (--column x=HEADER)" in str(said[0].message)
    assert "x names no column" in fit.summary()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y = a x^2 + b x + c", {"columns": {"x": "hours"}}),
        ("y = a x^2 + b x + c", {"features": ["hours", "replicate"]}),
        ("y = a x^2 + b x + c", {"by": "replicate"}),
        ("y = mx + b", {}),
        ("y = exp(wx + b)", {"loss": "poisson"}),
        ("y = Σ_i w_i x_i^2", {}),
    ],
)
def test_a_formula_that_is_meant_for_its_columns_draws_no_doubt(formula, options):
    table = growth()
    assert mxjit.fit(formula, table | {"y": table["y"] + 1}, seed=0, validation=0, **options).metrics["r2"] > -9


@pytest.mark.parametrize("level", [7, 0.1, 1 / 3, 39.7, -2e9 / 7])
@pytest.mark.parametrize("formula", ["y = d + (a - d)/(1 + (x/c)^b)", "y = d + (a - d) exp(-(x/c)^b)"])
def test_a_flat_line_gives_no_error_for_the_shape_of_terms_that_cancel(formula, level):
    with pytest.warns(Doubt, match="say nothing about|cannot tell"):
        fit = mxjit.fit(formula, {"x": np.logspace(-2, 2, 12), "y": np.full(12, level)}, seed=0, progress=False)
    assert np.isnan([fit.stderr["b"], fit.stderr["c"]]).all()


def test_a_perfect_fit_keeps_the_error_of_a_location_at_zero():
    x = np.linspace(-3, 3, 21)
    fit = mxjit.fit("y = a exp(-(x - m)^2)", {"x": x, "y": 2 * np.exp(-(x**2))}, seed=0, progress=False)
    assert fit.stderr["m"] < 1e-12


def test_a_good_start_is_kept_under_a_loss_that_has_no_floor():
    t = np.linspace(0.5, 24, 24)
    y = np.random.default_rng(0).poisson(80 * np.exp(-0.3 * t) + 10)

    def pearson(theta):
        mean = theta[0] * np.exp(-theta[1] * t) + theta[2]
        return ((y - mean) ** 2 / mean).sum()

    with pytest.warns(Doubt, match="away from the given init"):
        fit = mxjit.fit(
            "y = A e^{-kt} + c", {"t": t, "y": y}, loss="(y-ŷ)^2/ŷ", init={"A": 80, "k": 0.3, "c": 10}, seed=0
        )
    np.testing.assert_allclose(fit.solution.values, minimize(pearson, [80, 0.3, 10]).x, 1e-4)


def test_a_second_set_of_parameters_is_named_on_many_rows_too():
    t = np.linspace(0, 24, 30_000)
    y = 10 * (np.exp(-0.1 * t) - np.exp(-1.5 * t)) / 1.4 + np.random.default_rng(0).normal(0, 0.3, len(t))
    with pytest.warns(Doubt, match="Another set of parameters"):
        mxjit.fit("y = (exp(-q t) - exp(-k t)) A k/(k - q)", {"t": t, "y": y}, seed=0)
