"""Lags of named columns and forecasts, against shifted columns and recursions by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mxjit
from tests.fitting.tables import quick_fit
from tests.inference.tables import regression, series
from tests.outputs.export.support import script_of

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*(no prediction is made|has none of the numbers)")

DRIVEN = "y_t = c + a y_{t-1} + b u_{t-1} + d time"


def by_hand(table):
    design = np.column_stack([np.ones(len(table)), table["y"].shift(), table["u"].shift(), table["time"]])
    return regression(design[1:], table["y"][1:].to_numpy())[0]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (DRIVEN, {}),
        ("y_{t+1} = c + a y_t + b u_t + d time", {}),
        ("m_t = c + a y_{t-1} + b v_{t-1}; y_t = m_t + d time + ε_t", {"columns": {"v": "u"}}),
        ("y = c + a p + b q + d time", {"columns": {"p": "y[t-1]", "q": "u[t-1]"}}),
    ],
)
def test_a_lag_is_the_row_above(formula, options):
    fit = quick_fit(formula, series(), **options)
    np.testing.assert_allclose([fit.params[name] for name in "cabd"], by_hand(series()))
    assert quick_fit(fit.explicit(), series()).metrics["rss"] == pytest.approx(fit.metrics["rss"])


def test_lags_under_a_sum():
    table, fit = series(), quick_fit("y_t = c + Σ_{k=0}^2 b_k u_{t-k}", series())
    design = np.column_stack([np.ones(80), *(table["u"].shift(lag) for lag in range(3))])
    np.testing.assert_allclose(fit.table["value"], regression(design[2:], table["y"][2:])[0])


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("y_t = a u_{t+1}", "later row"),
        ("h_t = a h_{t-1} + u_{t-1}; y_t = b h_t", "h is no column"),
        ("y_t = a u_{t-1} + b t", "no column holds its values"),
        ("y_t = Σ_k b_k u_{t-k}", "how far back"),
    ],
)
def test_what_rows_cannot_give_is_refused(formula, said):
    with pytest.raises(mxjit.Error, match=said):
        quick_fit(formula, series())


def test_each_group_has_its_own_past_in_a_file_and_a_script(tmp_path):
    parts = {"a": series(seed=1), "b": series(seed=2)}
    table = pd.concat([each.assign(site=label) for label, each in parts.items()]).sort_values("date", ignore_index=True)
    quick_fit(DRIVEN, table, by="site").save(tmp_path / "fit.mxjit")
    fit = mxjit.load(tmp_path / "fit.mxjit")
    np.testing.assert_allclose(fit.table[[*"cabd"]], list(map(by_hand, parts.values())))
    np.testing.assert_allclose(script_of(fit)["predict_groups"](table), fit.predict(table))
    np.testing.assert_allclose(
        fit.forecast(table, 1)["value"]["b"], quick_fit(DRIVEN, parts["b"]).forecast(parts["b"], 1)["value"]
    )
    pooled = quick_fit(DRIVEN, table, split="group:site", validation=0)
    script = script_of(pooled)
    np.testing.assert_allclose(script["predict"](script["load"](), table), pooled.predict(table))
    assert np.isnan(pooled.predict(table)).tolist() == [True, True] + [False] * 158


@pytest.mark.parametrize("clock", [["date"], ["time"], []])
@pytest.mark.parametrize("level", ["c[site]", 'c + D*(site == "b")'])
def test_lags_stay_within_the_groups_that_pick_entries(level, clock):
    table = pd.concat([series(30, 1).assign(site="a"), series(30, 2).assign(site="b", y=lambda own: own["y"] + 9)])
    table = table[["site", "y", *clock]].reset_index(drop=True)
    past = table.assign(before=table.groupby("site")["y"].shift()).dropna()
    (*_, phi), *_ = regression(np.column_stack([pd.get_dummies(past["site"]), past["before"]]), past["y"])
    fit = quick_fit(f"y_t = {level} + φ y_{{t-1}}", table, validation=0)
    assert fit.params["phi"] == pytest.approx(phi) and "lags stay within each site" in " ".join(fit.summary().split())
    after = pd.concat([table, table[table["site"] == "a"][-1:].assign(**dict.fromkeys(clock))], ignore_index=True)
    assert fit.forecast(table, 1)["value"]["a"].item() == pytest.approx(fit.predict(after)[-1])


def test_labels_that_take_turns_are_seasons_under_a_rising_clock_and_else_doubted():
    table, formula = series().assign(season=[*"abcd"] * 20), "y_t = c[season] + φ y_{t-1}"
    assert quick_fit(formula, table).record.rows == 79
    with pytest.warns(UserWarning, match="lags run across the labels of 'season'"):
        quick_fit(formula, table[["season", "y"]])
    with pytest.warns(UserWarning, match="'time' repeats an earlier time"):
        quick_fit(formula, table[["season", "y"]].assign(time=np.arange(80) // 4))


@pytest.mark.parametrize("clock", [["time"], ["year", "month"], ["month"]])
def test_the_newest_row_first_is_doubted_where_time_is_a_number(clock):
    table = series().assign(year=lambda own: own["date"].dt.year, month=lambda own: own["date"].dt.month)[["y", *clock]]
    quick_fit("y_t = c + φ y_{t-1}", table)
    with pytest.warns(UserWarning, match=f"'{clock[0]}' goes back in time"):
        quick_fit("y_t = c + φ y_{t-1}", table[::-1])


def test_an_autoregression_has_the_textbook_bands():
    table = series()
    fit = quick_fit("y_t = c + φ y_{t-1}", table)
    found, phi, last = fit.forecast(table, 6, 0.9), fit.params["phi"], table["y"].iloc[-1]
    for step, row in found.iterrows():
        solved = fit.derive(f"c (1 - φ^{{{step}}})/(1 - φ) + {last} φ^{{{step}}}", 0.9)
        np.testing.assert_allclose(
            row[["value", "confidence_low", "confidence_high"]].astype(float), solved.drop("stderr")
        )
        noise = fit.metrics["residual_sd"] * np.sqrt((phi ** (2 * np.arange(step))).sum())
        reach = stats.t.ppf(0.95, 77) * np.hypot(noise, solved["stderr"])
        assert row["prediction_high"] - row["value"] == pytest.approx(reach, 1e-5)
    assert found["date"].tolist() == list(pd.date_range("2026-09-01", periods=6, freq="MS"))


def test_a_step_has_the_noise_of_its_own_weight():
    table = series().assign(w=lambda own: 1 + own["time"] % 4)
    fit = quick_fit("y_t = c + φ y_{t-1}", table, sample_weight="w")
    planned = pd.concat([table, pd.DataFrame({"w": [25]})], ignore_index=True)
    ends = ["prediction_low", "prediction_high"]
    np.testing.assert_allclose(fit.forecast(planned, 1)[ends], fit.bands(planned)[ends][-1:])
    with pytest.warns(UserWarning, match="taken to have their mean"):
        fit.forecast(table, 1)


def filled_in(fit, table, steps, targets=("y",)):
    """The forecast as `predict` gives it, one step at a time."""
    table = table.copy()
    for row in table.index[-steps:]:
        table.loc[row, list(targets)] = fit.predict(table.loc[:row])[-1]
    return table[list(targets)][-steps:].squeeze(axis=1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (DRIVEN, {}),
        ("log y_t = c + a log y_{t-1} + b u_{t-2}", {}),
        ("y = Wx + b", {"window": 3, "features": ["u"]}),
        ("y = LSTM(x)", {"window": 4, "hidden": 4, "epochs": 2, "backend": "eager", "features": ["u", "date"]}),
    ],
)
def test_a_forecast_feeds_each_prediction_to_the_next(formula, options):
    table = series()
    table.loc[75:, "y"] = np.nan
    fit = quick_fit(formula, table[:75], **options)
    found = fit.forecast(table, 5)
    np.testing.assert_allclose(found["value"], filled_in(fit, table, 5))
    assert ("prediction_low" in found) == (fit.solver != "adam")
    with pytest.raises(mxjit.Error, match="of the forecast needs a later value of 'u'"):
        fit.forecast(table[:75], 5)


def test_a_steady_column_goes_on_by_itself_also_on_the_command_line(command, tmp_path):
    table, (data, model) = series(), (str(tmp_path / name) for name in ("s.csv", "s.mxjit"))
    table.loc[77:, "y"] = np.nan
    fit = quick_fit("y_t = c + a y_{t-1} + d time", table)
    fit.save(model)
    table[:77].to_csv(data, index=False)
    header, *lines = (line.split(",") for line in command("predict", model, data, "--forecast", "3").out.splitlines())
    assert (header, lines[0][:2]) == (["step", "date", "y"], ["1", "2026-06-01"])
    np.testing.assert_allclose([float(line[2]) for line in lines], filled_in(fit, table, 3))


def test_several_targets_are_forecast_together():
    table = series()[["u", "y"]]
    table.loc[77:] = np.nan
    fit = quick_fit("y = Wx + b", table[:77], ["u", "y"], window=2)
    np.testing.assert_allclose(fit.forecast(table[:77], 3), filled_in(fit, table, 3, ("u", "y")))


def test_a_forecast_needs_a_past():
    with pytest.raises(mxjit.Error, match="reads no earlier rows"):
        quick_fit("y = a u", series()).forecast(series(), 2)
    fit, table = quick_fit("y_t = a y_{t-1} + b y_{t-3}", series()), series()
    with pytest.raises(mxjit.Error, match="starts from 3 rows"):
        fit.forecast(table[:2], 2)
    table.loc[78, "y"] = np.nan
    with pytest.raises(mxjit.Error, match=r"row 78.*the forecast starts from it"):
        fit.forecast(table, 2)
