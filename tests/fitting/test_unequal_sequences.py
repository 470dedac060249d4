"""Sequences of unequal length, against what each gives by itself."""

import numpy as np
import pandas as pd
import pytest
import torch

import mxjit
from tests.fitting.tables import quick_fit

LONG = {"sequence": ("id", "step")}


def smoothed(lengths, seed=0):
    """A shuffled long table, in which `s` smooths `v` with a weight of 0.2."""
    rng, rows = np.random.default_rng(seed), []
    for who, length in enumerate(lengths):
        level = 0.0
        for step, value in enumerate(rng.normal(5, 2, length)):
            level += 0.2 * (value - level)
            rows.append((who, step, value, level))
    table = pd.DataFrame(rows, columns=["id", "step", "v", "s"])
    return table.assign(last=table.groupby("id")["s"].transform("last")).sample(frac=1, random_state=0)


LENGTHS = [2, 9, 4, 6, 1, 3] * 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_a_mean_and_a_logarithm_see_no_padding(solver, tmp_path):
    def table(lengths):
        own = smoothed(lengths).assign(v=lambda each: each["v"].abs())
        return own.assign(y=1 + 3 * np.log(own["v"]).groupby(own["id"]).transform("mean"))

    fit = quick_fit("y = a mean(log(v)) + b", table(LENGTHS), solver=solver, epochs=1000, test=table([12, 2]), **LONG)
    np.testing.assert_allclose([fit.params["a"], fit.params["b"]], [3, 1], 1e-3)
    assert fit.metrics["test_rmse"] < 1e-3
    fit.save(tmp_path / "model.mxjit")
    np.testing.assert_allclose(mxjit.load(tmp_path / "model.mxjit").predict(new := table([30, 1])), new["y"], 1e-3)


@pytest.mark.filterwarnings("error")
def test_a_smoothing_weight_is_found_from_each_sequences_end():
    table = smoothed(LENGTHS).rename(columns={"last": "y"}).drop(columns="s")
    fit = quick_fit("s_t = α v_t + (1 - α) s_{t-1}; y = s_T", table, **LONG)
    np.testing.assert_allclose(fit.params["alpha"], 0.2, 1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_a_target_may_have_every_step_or_lack_some(solver):
    table = smoothed(LENGTHS).assign(y=lambda own: 2 * own["s"]).drop(columns="s")
    gappy = table.assign(y=table["y"].mask(table["step"] == 1))
    fit = quick_fit("s_t = α v_t + (1 - α) s_{t-1}; y_t = c s_t", gappy, solver=solver, epochs=1500, **LONG)
    np.testing.assert_allclose([fit.params["alpha"], fit.params["c"]], [0.2, 2], 1e-3)
    assert fit.metrics["rows"] + fit.metrics.get("val_rows", 0) == gappy["y"].count()
    np.testing.assert_allclose(fit.predict(table.drop(columns="y")), table["y"], 1e-2)
    assert "y at each step" in fit.summary() and fit.plot().axes


def test_every_step_counts_once_whatever_its_sequences_length():
    table = smoothed(LENGTHS)
    best = np.polyfit(table["v"], table["s"], 1)
    options = {"validation": 0, "target": "s", **LONG}
    exact = quick_fit("y_t = a v_t + b", table, **options)
    adam = quick_fit("y_t = a v_t + b", table, solver="adam", batch_size=60, epochs=2000, **options)
    for fit in (exact, adam):
        np.testing.assert_allclose([fit.params["a"], fit.params["b"]], best, 1e-3)
        np.testing.assert_allclose(fit.metrics["rss"], np.square(np.polyval(best, table["v"]) - table["s"]).sum(), 1e-5)
    np.testing.assert_allclose(adam.history["loss"][-1], adam.metrics["rmse"] ** 2, 1e-4)
    assert exact.metrics["dof"] == len(table) - 2


@pytest.mark.parametrize("formula", ["y = LSTM(x)", "y = w·mean(Attention(x W, x U, x V), axis=0)"])
def test_a_network_predicts_what_its_module_gives_for_each_sequence_alone(formula):
    fit = quick_fit(
        formula, smoothed(LENGTHS), "last", features=["v"], solver="adam", epochs=2, backend="eager", **LONG
    )
    new = smoothed([1, 5, 14], seed=1).sort_values(["id", "step"])
    assert fit.features == ["v"]
    for (_, own), found in zip(new.groupby("id"), np.split(fit.predict(new), [1, 6]), strict=True):
        x = fit.encode(fit.preparation.read(own)).inputs["x"]
        np.testing.assert_allclose(found, fit.module(torch.tensor(x).float()).item(), 1e-4)


def test_each_word_of_a_long_table_gets_a_tag(tmp_path):
    table = smoothed(LENGTHS)[["id", "step", "v"]].sort_values(["id", "step"])
    table["word"] = np.where(table.pop("v") > 5, "up", "down")
    table["tag"] = table.groupby("id")["word"].shift().fillna("start")
    formula = "h_t = tanh(E[word_t] + U h_{t-1}); tag_t = softmax(W h_t + b)"
    fit = quick_fit(formula, table, lr=0.05, epochs=60, **LONG)
    fit.save(tmp_path / "model.mxjit")
    assert fit.metrics["val_accuracy"] == 1 and fit.predict_proba(table).shape == (len(table), 3)
    assert mxjit.load(tmp_path / "model.mxjit").predict(table).tolist() == table["tag"].tolist()


def test_formulas_are_compared_step_by_step():
    formulas = ["y_t = a v_t + b", "h_t = α v_t + (1 - α) h_{t-1}; y_t = c h_t"]
    result = mxjit.compare(formulas, smoothed(LENGTHS), "s", folds=2, seed=0, progress=False, **LONG)
    assert result.best.formula == formulas[1] and result.table["score"].min() < 1e-6


def test_one_measurement_of_each_sequence_belongs_to_its_own_step():
    table = smoothed([5] * 20)
    fit = quick_fit("y_t = a v_t", table.assign(y=3 * table["v"].where(table["step"] == table["id"] % 5)), **LONG)
    np.testing.assert_allclose([fit.params["a"], fit.metrics["rows"]], [3, 20])
    with pytest.raises(mxjit.Error, match="differs from the last row of its sequence"):
        quick_fit("s_t = a v_t", table, sample_weight=np.arange(1.0, 101), **LONG)


def test_a_batchs_statistics_are_of_the_real_steps():
    table, options = smoothed(LENGTHS), {"features": ["v"], "batch_size": 60, "validation": 0, "dtype": "float64"}
    options["shapes"] = {"x": (None, 1)}
    fit = quick_fit("y = w·mean(BatchNorm(x), axis=0)", table, "last", epochs=1, backend="eager", **options, **LONG)
    scaled = (table["v"] - fit.preparation.shift[0]) / fit.preparation.scale[0]
    expected = [0.1 * scaled.mean(), 0.9 + 0.1 * scaled.var()]
    np.testing.assert_allclose(np.ravel(list(fit.statistics.values())), expected, atol=1e-12)


def test_an_autoencoder_of_sequences_answers_for_each_row():
    table, formula = smoothed(LENGTHS), "h_t = tanh(W x_t + U h_{t-1} + b); x̂_t = V h_t + c"
    options = {"features": ["v", "s"], "loss": "sum((x - x̂)²)", "validation": 0, "epochs": 1, "backend": "eager"}
    fit = quick_fit(formula, table, **options, **LONG)
    errors = fit.predict(table) - table[["v", "s"]].to_numpy()
    np.testing.assert_allclose(fit.metrics["loss"], np.square(errors).sum() / 60, 1e-5)


def test_a_table_of_positions_limits_a_sequence_to_its_latest_steps():
    table = smoothed(LENGTHS)
    fit = quick_fit("y = Transformer(x)", table, "last", features=["v"], epochs=1, backend="eager", **LONG)
    assert fit.features == ["v"]
    new = smoothed([12])
    with pytest.warns(UserWarning, match="the last 9 steps count"):
        np.testing.assert_allclose(fit.predict(new)[0], fit.predict(new[new["step"] >= 3])[0])
    stepwise = quick_fit("s_t = a v_t + P_t", table, **LONG)
    with pytest.raises(mxjit.Error, match="12 steps, but the formula's table of positions has 9 rows"):
        stepwise.predict(new)
