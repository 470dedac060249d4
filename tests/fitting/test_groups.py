"""A group's fit is the fit of that group alone."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import mxjit
from tests.fitting.tables import quick_fit
from tests.outputs.export.support import script_of

ADAM = {"solver": "adam", "backend": "eager", "epochs": 2, "validation": 0, "dtype": "float64"}


def far_apart():
    """Two groups take turns, at unlike levels of the input and the target, each with blanks."""
    rng, g = np.random.default_rng(0), np.arange(48) % 2
    u = rng.normal(size=48)
    table = pd.DataFrame({"u": u * (1 + g) + 100 * g, "g": g, "y": 2 * u + 1000 * g + rng.normal(size=48) / 10})
    table.loc[[4, 5], "u"] = np.nan
    return table


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y = Wx + b", {}),
        ("y = Wx + b", {"window": 2}),
        ("y = Wx + b", ADAM | {"init": {"b": 3.0}}),
        ("y = W tanh(x) + b", ADAM),
    ],
)
def test_blanks_and_scaling_come_from_the_groups_own_rows(formula, options, tmp_path):
    table = far_apart()
    fit = quick_fit(formula, table, by="g", **options)
    expected = np.empty(len(table))
    fit.save(tmp_path / "m.mxjit")
    loaded = mxjit.load(tmp_path / "m.mxjit")
    script = script_of(loaded)
    for label, own in table.groupby("g"):
        own = own.drop(columns="g")
        alone = quick_fit(formula, own, **options)
        expected[own.index] = alone.predict(own)
        for name, value in alone.params.items():
            np.testing.assert_allclose(fit.groups[label].params[name], value, 1e-7)
        if alone.solver == "adam":
            untrained = script["train"](own, label, epochs=0)
            np.testing.assert_allclose(untrained.scaling["target"][0], own["y"].mean())
        elif "window" not in options:
            again = script["train"](own, script["load"](label), epochs=2)
            np.testing.assert_allclose(script["predict"](again, own), expected[own.index], 1e-6)
    for predicted in (fit.predict(table), loaded.predict(table), script["predict_groups"](table)):
        np.testing.assert_allclose(predicted, expected, 1e-7)
    if "window" not in options:
        loaded.export(tmp_path / "m.onnx")
        inputs = {"x": table[["u"]].to_numpy(), "group": table["g"].to_numpy()}
        np.testing.assert_allclose(
            onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0], expected, 1e-6
        )


def test_named_inputs_are_scaled_by_group():
    table = far_apart()
    fit = quick_fit("y = a u + b", table, by="g", **ADAM)
    alone = quick_fit("y = a u + b", table[table["g"] == 1], **ADAM)
    np.testing.assert_allclose(fit.groups[1].params["a"], alone.params["a"])


@pytest.mark.filterwarnings("ignore:the sequences have")
def test_padding_and_blank_dates_are_the_groups_own():
    table = far_apart().assign(id=lambda t: t.index // 6 * 2 + t["g"], step=np.arange(48)).drop([0, 1])
    table["y"] = table.groupby("id")["y"].transform("last")
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["step"] ** 2 % 17 + 40 * table["g"], "D")
    table.loc[9, "day"] = pd.NaT
    fit = quick_fit("y = Wx + b", table, by="g", sequence=("id", "step"), **ADAM)
    own = table["g"] == 1
    np.testing.assert_allclose(
        fit.groups[1].preparation.padding[0], table["u"][own].fillna(table["u"][own].median()).mean()
    )
    np.testing.assert_allclose(fit.predict(table)[own], fit.groups[1].predict(table[own]))
    np.testing.assert_allclose(script_of(fit)["predict_groups"](table), fit.predict(table))


@pytest.mark.filterwarnings("ignore:g .. The data")
def test_levels_that_crowd_each_other_out_are_doubted():
    table = pd.DataFrame({"kind": [f"k{n}" for n in range(80)] * 5, "g": np.arange(400) % 2, "y": np.arange(400) % 7.0})
    with pytest.warns(UserWarning, match="share one list of levels for 'kind'"):
        quick_fit("y = Wx + b", table, by="g", features=["kind"], validation=0)


def test_a_test_tables_baseline_is_each_groups_mean():
    table = far_apart().dropna()
    training, test = table[:30], table[30:]
    errors = test["y"] - test["g"].map(training.groupby("g")["y"].mean())
    fit = quick_fit("y = a u + b", training, by="g", test=test)
    assert fit.metrics["test_baseline_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
