"""Rows that should not count do not, under any solver; and weights are relative."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch

import mxjit
from mxjit.ir.errors import DataError, Doubt
from tests.fitting.tables import quick_fit

# Fill values draw a warning of their own.
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*if it means missing")

LINE = "y = a x + b"
X = np.linspace(1, 5, 60)
NOISE = np.random.default_rng(0).normal(size=60)
TABLE = pd.DataFrame({"x": X, "y": 2 * X + 1 + 0.01 * NOISE, "w": 1.0})


def spoilt(rows=30, **values):
    table = TABLE.copy()
    for column, value in values.items():
        table.loc[rows, column] = value
    return table


def line_of(fit):
    return np.array([fit.params["a"], fit.params["b"]])


@pytest.mark.parametrize(
    ("formula", "options"),
    [(LINE, {}), ("log y = a + b log x", {}), (LINE, {"solver": "adam"}), (LINE, {"by": "g", "solver": "adam"})],
)
def test_a_row_of_weight_zero_is_as_if_it_were_not_there(formula, options):
    table = spoilt(x=1e6, y=-1e200, w=0).assign(g=np.arange(60) % 2)
    with warnings.catch_warnings(action="error"):
        kept, without = (quick_fit(formula, each, sample_weight="w", **options) for each in (table, table.drop(30)))
    np.testing.assert_array_equal(line_of(kept), line_of(without))
    assert kept.metrics == without.metrics and "1 left out, with a weight of 0" in kept.summary()


def test_no_fill_or_level_is_learnt_from_a_row_of_weight_zero():
    table = pd.DataFrame({"u": X, "site": np.where(NOISE > 0, "a", "b"), "y": TABLE.y, "w": 1.0 * (X < 3)})
    table.loc[3, "u"], table.loc[50:, "site"] = np.nan, "c"
    kept, without = (quick_fit("y = Wx + b", each, sample_weight="w") for each in (table, table[X < 3]))
    pd.testing.assert_frame_equal(kept.table, without.table)


def test_a_group_of_no_weight_has_no_fit():
    with pytest.warns(Doubt, match="g 1 has no fit.*a weight of 0"):
        fit = quick_fit(LINE, TABLE.assign(g=1 * (X > 3), w=1 * (X <= 3)), sample_weight="w", by="g")
    assert list(fit.groups) == [0]


@pytest.mark.parametrize("solver", ["lstsq", "adam"])
@pytest.mark.parametrize(("option", "mask"), [("sigma", 1e12), ("sigma", 1e200), ("sample_weight", 1e-30)])
def test_a_row_may_be_masked_by_a_huge_sigma_or_a_tiny_weight(option, mask, solver):
    fit = quick_fit(LINE, spoilt(x=-999, y=1e6, w=mask), solver=solver, validation=0, **{option: "w"})
    np.testing.assert_allclose(line_of(fit), np.polyfit(np.delete(X, 30), TABLE.y.drop(30), 1), atol=2e-3)
    assert np.isfinite(list(fit.metrics.values())).all()


@pytest.mark.parametrize("loss", ["huber", "absolute"])
@pytest.mark.parametrize(
    ("rows", "value"),
    [(30, 1e7), ([3, 30, 31], 1e120), (range(0, 60, 4), -9999), (range(3, 60, 7), 10.0 ** np.arange(2, 11))],
)
def test_outliers_do_not_set_adams_units(rows, value, loss):
    table = spoilt(rows, y=value)
    found = quick_fit(LINE, table, loss=loss, solver="adam", validation=0)
    exact = quick_fit(LINE, table, loss=f"huber:{found.loss.delta}" if loss == "huber" else loss, validation=0)
    np.testing.assert_allclose(line_of(found), line_of(exact), atol=0.03)


@pytest.mark.parametrize("loss", ["absolute", "|y - ŷ|"])
def test_a_fill_value_among_the_validation_rows_does_not_hide_the_best_epoch(loss):
    fit = quick_fit(LINE, spoilt(range(0, 60, 5), y=1e20), loss=loss, lr=0.02, solver="adam")
    assert fit.metrics["val_mae"] > 1e18
    np.testing.assert_allclose(line_of(fit), [2, 1], atol=0.1)


def test_adam_says_when_it_guessed_wrongly_about_far_rows():
    options = {"loss": "absolute", "solver": "adam", "validation": 0}
    rare, common = (1.0 * (np.arange(60) % period == 0) for period in (20, 3))
    with pytest.warns(Doubt, match="for outliers, but the formula follows them"):
        quick_fit("y = a x + b + c u", TABLE.assign(u=rare, y=TABLE.y + 1e4 * rare), **options)
    with pytest.warns(Doubt, match="they set Adam's units"):
        quick_fit(LINE, TABLE.assign(y=TABLE.y + 1e4 * common), **options)
    fit = quick_fit("y = a x + b + c u", TABLE.assign(u=common, y=TABLE.y + 1e3 * common), **options)
    assert fit.params["c"] == pytest.approx(1e3, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e6])
def test_prediction_bands_are_those_of_weighted_least_squares(scale, tmp_path):
    table = TABLE.assign(y=2 * X + X * NOISE, w=scale / X**2)
    quick_fit(LINE, table, sample_weight="w").save(tmp_path / "line.mxjit")
    fit, design = mxjit.load(tmp_path / "line.mxjit"), sm.add_constant(X)
    peer = sm.WLS(table.y, design, 1 / X**2).fit()
    blanked = table.assign(w=table.w.where(X < 3))
    mean = np.full(60, np.mean(1 / X**2))
    for given, weights in ((table, 1 / X**2), (table[["x"]], mean), (blanked, np.where(X < 3, 1 / X**2, mean))):
        expected = peer.get_prediction(design, weights=weights).conf_int(obs=True)
        np.testing.assert_allclose(fit.bands(given)[["prediction_low", "prediction_high"]], expected, rtol=1e-9)


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_adam_takes_an_input_of_any_size(size):
    fit = quick_fit(LINE, {"x": size * X, "y": TABLE.y}, solver="adam", validation=0)
    np.testing.assert_allclose(line_of(fit) * [size, 1], np.polyfit(X, TABLE.y, 1), atol=2e-3)
    assert fit.module(torch.tensor([2 * size], dtype=torch.float64)).item() == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_adam_starts_where_nothing_overflows(seed):
    times = np.sort(np.random.default_rng(0).uniform(0, 100, (100, 5)), 1)
    y = [sum(np.exp(-0.2 * (t[i] - t[j])) for i in range(5) for j in range(i)) for t in times]
    fit = quick_fit("y = ∑_i ∑_{j<i} a exp(-k (x_i - x_j))", {"x": times, "y": y}, solver="adam", seed=seed)
    np.testing.assert_allclose([fit.params["a"], fit.params["k"]], [1, 0.2], rtol=0.01)


def test_adam_says_when_a_target_that_it_cannot_scale_is_out_of_its_reach():
    with pytest.warns(Doubt, match="ended far from the data"):
        quick_fit("y = exp(a x + b)", {"x": X, "y": 1e-20 * np.exp(X)}, solver="adam")


@pytest.mark.parametrize("solver", ["lstsq", "adam"])
@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(y=1e200 * X), {}, r"square of a target, which reaches 5e\+200"),
        (TABLE.assign(y=1e-200 * X), {}, "square of a target, which reaches 5e-200"),
        (spoilt(y=1.7e308), {}, r"2e\+308 \(.*30"),
        (TABLE, {"sigma": 1e-200}, "square of 1/sigma"),
        (TABLE, {"sigma": 1e200}, "square of 1/sigma"),
        (TABLE.assign(y=1e100 * X), {"sigma": 1e-100}, "a target times 1/sigma"),
        (TABLE.assign(w=1e300), {"sample_weight": "w"}, "the root of a weight"),
    ],
)
def test_what_cannot_be_squared_is_refused(table, options, message, solver):
    with pytest.raises(DataError, match=message):
        quick_fit(LINE, table, solver=solver, validation=0, **options)
