"""Which columns and rows a formula's symbols come to stand for."""

import numpy as np
import pytest

import mxjit
from tests.fitting.tables import quick_fit

T = np.linspace(1, 9, 30)


def series(rows=120):
    rng, values = np.random.default_rng(0), [0.0, 0.0, 0.0]
    for _ in range(rows - 3):
        values.append(2 + 0.5 * values[-1] + 0.3 * values[-3] + rng.normal())
    return {"day": np.datetime64("2024-01-01") + np.arange(rows), "Sales": np.array(values), "z": rng.normal(size=rows)}


@pytest.mark.parametrize(
    ("formula", "header"),
    [
        ("final_score = a study_hours + b", "Study hours"),
        (r"\text{final\_score} = a \cdot \text{study\_hours} + b", "Study Hours (h)"),
        ("final_score = a*sleep + b", "Sleep (h)"),
        ("final_score = at + b", "t [s]"),
        ("final_score = a S + b", "[S] (µM)"),
        (r"final_score = a \theta + b", "θ (rad)"),
    ],
)
def test_a_symbol_finds_its_header_despite_case_spaces_and_units(formula, header):
    fit = quick_fit(formula, {"other": T**2, header: T, "Final Score (%)": 3 * T + 1})
    assert fit.features == [header]
    np.testing.assert_allclose([fit.params["a"], fit.params["b"]], [3, 1])


def test_a_short_name_keeps_its_case():
    fit = quick_fit("y = a t + b", {"A (cm)": T**2, "t (s)": T, "T (K)": T**3, "y": 3 * T + 1})
    assert (fit.features, set(fit.params)) == (["t (s)"], {"a", "b"})


def test_a_header_does_not_hide_a_function():
    fit = quick_fit("y = a log t", {"t": T, "log(dose)": T**2, "y": 2 * np.log(T)})
    assert (fit.features, fit.params["a"]) == (["t"], pytest.approx(2))


def test_a_name_that_two_headers_share_finds_neither():
    with pytest.raises(mxjit.Error, match="none of a, temp is a column"):
        quick_fit("y = a temp", {"temp (min)": T, "temp (max)": 2 * T, "y": T})


def test_a_target_is_found_without_its_unit_but_a_new_unit_is_not_taken_for_a_trained_column():
    fit = quick_fit("y = a mass", {"mass": T, "force (N)": 2 * T}, "force")
    with pytest.raises(mxjit.Error, match="no column 'mass'"):
        fit.predict({"mass (lb)": T})


@pytest.mark.parametrize(("name", "target"), [("sales", None), ("y", "Sales")])
def test_an_autoregression_reads_the_targets_earlier_rows(name, target):
    table = series()
    fit, y = quick_fit(f"{name}_t = c + a {name}_{{t-1}} + b {name}_{{t-3}}", table, target), table["Sales"]
    design = np.column_stack([np.ones(len(y) - 3), y[2:-1], y[:-3]])
    expected = np.linalg.lstsq(design, y[3:])[0]
    np.testing.assert_allclose([fit.params[each] for each in "cab"], expected)
    np.testing.assert_allclose(fit.predict({"Sales": y}), [np.nan] * 3 + list(design @ expected))


@pytest.mark.parametrize(
    ("formula", "message"),
    [(r"y_t = \sum_k a_k y_{t-k}", "how far back"), ("h_t = a h_{t-1} + b z_t; y = h_T", "reads z at several steps")],
)
def test_lags_that_a_table_cannot_give_are_refused(formula, message):
    with pytest.raises(mxjit.Error, match=message):
        quick_fit(formula, series(), "Sales")


def test_a_dated_table_without_a_window_is_doubted():
    with pytest.warns(UserWarning, match="even 'day', are read as the steps of x"):
        quick_fit("h_t = tanh(W x_t + U h_{t-1}); y = v^T h_T", series(), "Sales", epochs=1, hidden=2)


def test_several_targets_are_named_scored_and_drawn_one_by_one():
    rng = np.random.default_rng(0)
    table = {"u": T, "v": T**2, "w": T**3, "cost": 900 * T + rng.normal(0, 300, 30), "share": rng.normal(0, 0.01, 30)}
    both, alone = (
        quick_fit("y = Wx + b", table, ["cost", "share"]),
        quick_fit("y = Wx + b", table, "share", features=list("uvw")),
    )
    np.testing.assert_allclose(both.table.loc[["W[share, u]", "b[share]"]], alone.table.loc[["W[u]", "b"]])
    for name in ("r2", "rmse", "cv_mae", "baseline_rmse"):
        assert both.metrics[f"{name}[share]"] == pytest.approx(alone.metrics[name])
    assert f"{alone.metrics['rmse']:#.4g}" in both.summary()
    cost, share = both.plot().axes
    assert (cost.get_title(), share.get_title()) == ("cost (training rows)", "share (training rows)")
    np.testing.assert_allclose(share.collections[0].get_offsets()[:, 1], table["share"])


def test_a_plot_says_where_a_dates_days_begin():
    assert quick_fit("Sales = a day + b", series()).plot().axes[1].get_xlabel() == "day (days since 2024-01-01)"
