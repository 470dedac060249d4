"""The script's `train` against the fit that it came from, after a trip through a model file."""

from dataclasses import replace

import numpy as np
import pytest

import mxjit
from mxjit.outputs.export import to_bytes
from tests.outputs.export.support import script_of
from tests.outputs.storage.fits import BIRD, assert_same_values, daily, decay, penguins, visits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CURVE, LINE, LOGISTIC = "y = a e^{-kt} + c", "y = a t + b", "y = σ(Wx + b)"
SEX = {"target": "sex", "features": BIRD[:2]}


def weighed(make):
    table = make()
    return table.assign(w=np.arange(len(table)) % 4, s=np.linspace(0.02, 0.5, len(table)))


def stored(folder, formula, table, **options):
    mxjit.fit(formula, table, seed=3, progress=False, **options).save(folder / "model.mxjit")
    fit = mxjit.load(folder / "model.mxjit")
    return fit, script_of(fit)


@pytest.mark.parametrize(
    ("formula", "make", "options"),
    [
        (CURVE, decay, {"sample_weight": "w", "sigma": "s", "bounds": {"c": (1.1, None)}}),
        ("log y = a t + b", decay, {"sigma": 0.1, "test": 0.3, "split": "time:t"}),
        (LINE, decay, {"loss": "huber", "sigma": "s"}),
        (LINE, decay, {"loss": "huber:0.5", "sigma": "s", "test": 0.4, "split": "group:t"}),
        (LINE, decay, {"loss": "absolute", "sigma": "s"}),
        (LINE, decay, {"loss": "|y - ŷ|^1.5", "sample_weight": "w", "test": 0.2, "validation": 0.2}),
        (LOGISTIC, penguins, {**SEX, "class_weight": {"male": 3}, "sample_weight": "w", "test": 0.3}),
        ("y = softmax(Wx + b)", penguins, {"target": "island", "features": BIRD[:1], "class_weight": "balanced"}),
        ("y = Wx + b", daily, {"window": 2, "features": [], "bounds": {"W": (0, 0.6)}, "test": 0.2}),
    ],
)
def test_newtons_steps_reach_the_fits_optimum_on_the_fits_rows(formula, make, options, tmp_path):
    table = weighed(make)
    fit, script = stored(tmp_path, formula, table, **options)
    start = script["load"]()
    for value in start.parameters():
        value.data *= 0.9
    model = script["train"](table, start)
    assert_same_values(script["results"](model, table), script["results"](script["load"](), table), 1e-5)
    parts = script["split"](table) if "test" in options else [None]
    for part, rows in zip(["training", "validation", "test"], parts, strict=False):
        for name, value in script["evaluate"](model, table, rows).items() if part in fit.scores else ():
            assert value == pytest.approx(fit.scores[part].model[name], 1e-4)


@pytest.mark.parametrize(
    ("formula", "make", "options"),
    [
        (LINE, decay, {"init": {"a": 0.3, "b": 1}, "loss": "huber", "sigma": "s"}),
        (LINE, decay, {"init": {"a": 0.3, "b": 1}, "loss": "huber:0.5", "schedule": "linear", "weight_decay": 0.1}),
        (CURVE, decay, {"init": {"a": 1, "k": 1, "c": 1}, "bounds": {"a": (0, 1.2)}, "sample_weight": "w"}),
        (
            LOGISTIC,
            penguins,
            {**SEX, "init": {"W": 0.01, "b": 0}, "class_weight": "balanced", "lr": 2.0, "patience": 2, "clip": 0},
        ),
        (
            LOGISTIC,
            visits,
            {"init": {"W": 0, "b": 0}, "sequence": ("id", "visit"), "sample_weight": "s", "schedule": "warmup-cosine"},
        ),
    ],
)
def test_adam_takes_the_fits_steps_when_nothing_is_random(formula, make, options, tmp_path):
    table = weighed(make)
    options |= {"solver": "adam", "backend": "eager", "dtype": "float64", "epochs": 25, "validation": 0.25}
    _, script = stored(tmp_path, formula, table, batch_size=64, accumulate=2, **options)
    found = script["results"](script["train"](table), table)
    assert_same_values(found, script["results"](script["load"](), table), 1e-6)


def test_a_script_leaves_out_rows_of_weight_zero_and_trains_past_a_fill_value(tmp_path):
    table = weighed(decay)
    table.loc[[2, 9], "w"], table.loc[[2, 5, 6], "y"] = 0, 1e20
    fit, script = stored(tmp_path, LINE, table, loss="huber:0.1", sample_weight="w", test=0.2)
    assert not {2, 9} & {int(row) for rows in script["split"](table) for row in rows}
    start = script["load"]()
    start.a.data *= 0.9
    assert script["train"](table, start).a.item() == pytest.approx(fit.params["a"], rel=1e-4)


def test_values_that_came_as_an_array_are_asked_for(tmp_path):
    table = weighed(decay).assign(sigma=1.0)
    fit, script = stored(tmp_path, LINE, table, sigma=table["s"].to_numpy())
    assert "The fit took sigma from an array" in script["__doc__"]
    with pytest.raises(ValueError, match="needs the column 'fit_sigma'"):
        script["train"](table, script["load"]())
    with pytest.raises(ValueError, match="missing, infinite or negative"):
        script["train"](table.assign(fit_sigma=np.nan), script["load"]())
    model = script["train"](table.assign(fit_sigma=table["s"]), script["load"]())
    assert model.a.item() == pytest.approx(fit.params["a"])


def test_a_model_without_a_recipe_says_so():
    fit = mxjit.fit("y = W₂ tanh(W₁x) + b", decay(), hidden=2, epochs=1, backend="eager", init="xavier", progress=False)
    assert b"self.W_1 = xavier((2, " in to_bytes(fit, ".py")
    script = script_of(replace(fit, recipe=None))
    assert "does not record the fit's options" in script["__doc__"]
    assert np.isfinite(script["evaluate"](script["train"](decay(), epochs=1), decay())["r2"])
