"""Windows and long tables, alone and in groups."""

import numpy as np
import pandas as pd
import pytest

import mxjit
from tests.fitting.tables import quick_fit
from tests.outputs.export.support import script_of
from tests.outputs.storage.fits import fitted, stores, visits

LONG = {"sequence": ("id", "step")}


def ramps(lengths):
    """The target is twice the sum of an id's values in the north, and three times in the south."""
    rng = np.random.default_rng(0)
    rows = [(who, step, rng.normal()) for who, length in enumerate(lengths) for step in range(length)]
    table = pd.DataFrame(rows, columns=["id", "step", "v"]).sample(frac=1, random_state=0)
    total, is_south = table.groupby("id")["v"].transform("sum"), table["id"] % 2
    return table.assign(site=np.where(is_south, "south", "north"), y=(2 + is_south) * total)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [["date"], ["store", "date"]])
def test_each_group_has_windows_of_its_own_rows(order):
    table = stores().sort_values(order)
    fit = quick_fit("y = Wx + b", table, window=2, by="store", validation=0)
    assert fit.record.dropped == {"fewer than 2 rows before them": 4}
    for store, own in table.groupby("store"):
        y = own["y"].to_numpy()
        design = np.column_stack([y[:-2], y[1:-1], np.ones(len(y) - 2)])
        expected = [np.nan, np.nan, *design @ np.linalg.lstsq(design, y[2:])[0]]
        np.testing.assert_allclose(fit.predict(table)[table["store"] == store], expected)
    ahead = pd.concat([table, pd.DataFrame({"date": "2024-03-31", "store": ["a", "b"], "y": np.nan})])
    assert np.isfinite(fit.predict(ahead)[-2:]).all()


def test_each_group_has_its_own_sequences():
    table = ramps([3] * 12)
    fit = quick_fit("y = a sum(v)", table, by="site", **LONG)
    np.testing.assert_allclose(fit.params["a"], [2, 3])
    for predicted in (fit.predict(table), script_of(fit)["predict_groups"](table)):
        np.testing.assert_allclose(predicted, table["y"])
    with pytest.warns(UserWarning, match="no fit for the site 'east', so no prediction is made for 6 sequences"):
        assert np.isnan(fit.predict(table.replace("south", "east"))).sum() == 18
    np.testing.assert_allclose(fit.predict(longer := ramps([4, 3, 5])), longer["y"])
    table.loc[0, "site"] = "south"
    for run in (lambda: fit.predict(table), lambda: quick_fit("y = a sum(v)", table, by="site", **LONG)):
        with pytest.raises(mxjit.Error, match="'south' differs from the last row of its sequence"):
            run()


@pytest.mark.parametrize("formula", ["y = w·v", "y = a mean(x)"])
def test_a_formula_that_needs_one_length_takes_padding_for_data_and_is_doubted(formula):
    with pytest.warns(UserWarning, match="2 to 5 steps, and the shorter are padded"):
        fit = quick_fit(formula, ramps([2, 5, 3] * 4).drop(columns="site"), **LONG)
    with pytest.warns(UserWarning, match="1 sequence longer than any in training; the last 5"):
        fit.predict(ramps([4, 6]))


def test_a_sequences_prediction_does_not_depend_on_the_others():
    fit, table = fitted("long")[0], visits()
    for who in ("p0", "p2"):
        own = table["id"] == who
        np.testing.assert_allclose(fit.predict_proba(table[own]), fit.predict_proba(table)[own], 1e-12)


AUTOREGRESSION = "y_t = c + φ y_{t-1}"


def lagged_line(table, past):
    pairs = pd.DataFrame({"past": past, "y": table["y"]}).dropna()
    return np.polyfit(pairs["past"], pairs["y"], 1)


def test_a_row_after_a_missing_target_is_left_out():
    table = pd.DataFrame({"y": np.arange(30.0) + np.sin(np.arange(30))})
    table.loc[25, "y"] = np.nan
    fit = quick_fit(AUTOREGRESSION, table, "y")
    np.testing.assert_allclose([fit.params["phi"], fit.params["c"]], lagged_line(table, table["y"].shift()))
    assert fit.record.dropped["no value of 'y' in their window"] == 1
    assert script_of(fit)["usable"](table).tolist() == [*range(1, 25), *range(27, 30)]
    table.loc[[5, 15], "y"] = np.nan
    with pytest.warns(UserWarning, match="are left out, since a target in their window is missing"):
        quick_fit("y = w mean(x)", table, window=7)


def test_a_window_does_not_mix_series_in_silence():
    table = stores().sort_values("date", ignore_index=True)
    with pytest.warns(UserWarning, match="'date' repeats an earlier date"):
        quick_fit(AUTOREGRESSION, table, "y")
    fit = quick_fit(AUTOREGRESSION, table, "y", split="group:store")
    past, script = table.groupby("store")["y"].shift(), script_of(fit)
    line = lagged_line(table, past)
    for predicted in (fit.predict(table), script["predict"](script["load"](), table)):
        np.testing.assert_allclose(predicted, np.polyval(line, past))
    assert script["usable"](table).tolist() == past.dropna().index.tolist()


def test_a_group_too_short_for_its_window_is_named():
    table = pd.concat([stores(), pd.DataFrame({"date": ["2024-01-01"], "store": "c", "y": 1.0})])
    with pytest.warns(UserWarning, match="store c has no fit: none of its rows can be used, having fewer than 1 row"):
        assert list(quick_fit(AUTOREGRESSION, table, "y", by="store").groups) == ["a", "b"]


def test_unscored_rows_of_a_test_table_are_counted():
    table = pd.DataFrame({"y": np.sin(np.arange(30.0))})
    with pytest.warns(UserWarning, match="The test leaves out 1 row of .*, with fewer than 1 row before them"):
        assert quick_fit(AUTOREGRESSION, table[:20], "y", test=table[20:]).metrics["test_rows"] == 9


def test_an_id_belongs_to_one_group():
    table = ramps([3] * 12)
    with pytest.raises(mxjit.Error, match="differs from the last row of its sequence"):
        quick_fit("y = a sum(v)", table.assign(doctor=table["step"]), split="group:doctor", test=0.2, **LONG)
    with pytest.raises(mxjit.Error) as refusal:
        quick_fit("y = a sum(v)", table.assign(id=table["id"] // 2), by="site", **LONG)
    assert "ids that start again in each group" in refusal.value.help


@pytest.mark.parametrize("formula", ["y = a v_T + b", "y = a v[-1] + b", "y = a v_T + b id"])
def test_a_column_is_found_by_its_last_step(formula):
    table = ramps([3] * 12)
    table["y"] = 2 * table.sort_values("step").groupby("id")["v"].transform("last")
    np.testing.assert_allclose(quick_fit(formula, table, **LONG).params["a"], 2)
