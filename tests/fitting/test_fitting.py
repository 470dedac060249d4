"""`fit` from end to end: targets, losses, splits, groups, and what is refused."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import mxjit
from mxjit import data
from mxjit.fitting.fitting import fit_rows
from mxjit.fitting.options import FitOptions
from mxjit.fitting.results import score
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import pose
from mxjit.outputs.report.summary import as_json
from tests.fitting.tables import CLASSIFIER, NETWORK, features, labelled, measurements, quick_fit

X = np.linspace(1, 10, 40)
NOISE = np.random.default_rng(0).normal(0, 0.1, 40)


def test_a_linear_model_is_numpys_with_a_cross_validated_score():
    table = measurements(noise=5)
    fit = quick_fit("y = Wx + b", table)
    expected = np.linalg.lstsq(np.column_stack([features(table), np.ones(200)]), table["y"])[0]
    np.testing.assert_allclose([*fit.params["W"].ravel(), *fit.params["b"].ravel()], expected, rtol=1e-8)
    assert (fit.solver, fit.features, fit.classes) == ("lstsq", ["mass", "length", "age"], None)
    assert fit.metrics["cv_baseline_r2"] < 0 < fit.metrics["r2"] - 0.03 < fit.metrics["cv_r2"] < fit.metrics["r2"]
    assert "cv_r2" not in quick_fit("y = Wx + b", table, validation=0).metrics


@pytest.mark.parametrize(
    ("formula", "solver"),
    [
        ("y = σ(Wx + b)", "lbfgs"),
        ("y = 1/(1 + e^{-(Wx + b)})", "lbfgs"),
        ("y = softmax(Wx + b)", "lbfgs"),
        (CLASSIFIER, "adam"),
    ],
)
def test_labels_come_back_as_they_were_written(formula, solver):
    table = labelled()
    fit = quick_fit(formula, table)
    chances = fit.predict_proba(table)
    assert (fit.solver, fit.classes, chances.shape) == (solver, ["down", "high"], (200, 2))
    assert list(fit.predict(table)) == [fit.classes[best] for best in chances.argmax(1)]
    assert np.mean(fit.predict(table) == table["y"]) > 0.8


def test_cross_entropy_on_a_sigmoid_is_the_binary_one():
    named, automatic = (quick_fit("y = σ(Wx + b)", labelled(), loss=loss) for loss in ("cross_entropy", "auto"))
    assert named.metrics == automatic.metrics


def test_the_entries_of_an_array_are_features():
    table = measurements()
    assert quick_fit("y = Wx + b", {"x": features(table), "y": table["y"]}).features == ["x[1]", "x[2]", "x[3]"]


def test_a_sigmoid_fits_proportions_by_squared_error():
    fit = quick_fit("y = σ(k x + b)", {"x": X, "y": 1 / (1 + np.exp(4 - 0.8 * X))})
    assert (fit.params["k"], fit.params["b"], fit.classes) == (pytest.approx(0.8), pytest.approx(-4), None)


def test_a_test_table_and_a_test_share_are_scored_and_never_learnt():
    table, other = measurements(), measurements(50, seed=1)
    fit = quick_fit("y = Wx + b", table, test=other)
    assert fit.metrics["test_rmse"] == pytest.approx(np.sqrt(np.mean((fit.predict(other) - other["y"]) ** 2)))
    assert fit.metrics["test_baseline_mae"] == pytest.approx(np.abs(other["y"] - table["y"].mean()).mean())

    spoilt = table | {"y": np.where(np.arange(200) < 150, table["y"], 0)}
    fits = [quick_fit(NETWORK, each, test=0.25, split="time", epochs=3) for each in (table, spoilt)]
    assert [fits[0].metrics[f"{part}rows"] for part in ("", "val_", "test_")] == [120, 30, 50]
    assert fits[0].history == fits[1].history


def test_a_transformed_left_side_is_fitted_in_its_space_and_predicts_the_column():
    y = np.exp(0.3 * X + 1 + NOISE)
    fit = quick_fit(r"\log y = a x + b", {"x": X, "y": y})
    slope, intercept = np.polyfit(X, np.log(y), 1)
    np.testing.assert_allclose(fit.predict({"x": X}), np.exp(slope * X + intercept))
    # A deviation of 10% of y is one of 0.1 in log y.
    relative = quick_fit(r"\log y = a x + b", {"x": X, "y": y}, sigma=0.1 * y)
    assert relative.stderr["a"] == pytest.approx(0.1 / np.sqrt(np.sum((X - X.mean()) ** 2)))


def test_the_bands_of_a_falling_transform_are_the_right_way_up():
    bands = quick_fit("1/T = a x + b", {"x": X, "T": 1 / (X + 2 + NOISE)}).bands({"x": X})
    order = ["prediction_low", "confidence_low", "value", "confidence_high", "prediction_high"]
    assert (np.diff(bands[order].to_numpy()) > 0).all()


@pytest.mark.parametrize("solver", ["auto", "adam"])
@pytest.mark.parametrize("loss", ["mae", "huber:0.2", "|y - ŷ|^1.1"])
def test_a_robust_loss_shrugs_off_an_outlier(loss, solver):
    y = 2 * X + 1 + NOISE + 500 * (np.arange(40) == 35)
    fit = quick_fit("y = mx + b", {"x": X, "y": y}, loss=loss, solver=solver, backend="eager", validation=0)
    assert fit.params["m"] == pytest.approx(2, abs=0.05)


def test_adam_and_the_exact_solver_agree_on_a_poisson_regression():
    table = {"x": X, "y": np.random.default_rng(0).poisson(np.exp(0.3 * X))}
    exact, adam = (quick_fit("y = e^{a x + b}", table, loss="poisson", solver=s, clip=0) for s in ("auto", "adam"))
    assert adam.params["a"] == pytest.approx(exact.params["a"], abs=0.01)


def test_weights_sigma_bounds_and_constants_reach_the_solver():
    table = {"x": X, "y": 2 * X + 1 + NOISE, "s": X / 10, "w": 100 / X**2}
    expected = np.polyfit(X, table["y"], 1, w=1 / table["s"])
    for option in ({"sigma": "s"}, {"sample_weight": "w"}):
        np.testing.assert_allclose(list(quick_fit("y = mx + b", table, **option).params.values()), expected)
    assert list(quick_fit("y = mx + b", table, constants={"b": 1}).params) == ["m"]
    with pytest.warns(UserWarning, match="bound"):
        assert quick_fit("y = m₁x + b", table, bounds={"m₁": (0, 1.5)}).params["m_1"] == 1.5


def test_rows_that_lack_an_input_are_counted_and_keep_their_place():
    x = np.where(np.arange(40) % 10, X, np.nan)
    fit = quick_fit("y = mx + b", {"x": x, "y": 2 * X})
    assert "4 left out" in fit.summary()
    with pytest.warns(UserWarning, match="no prediction"):
        np.testing.assert_allclose(fit.predict({"x": x}), 2 * x)


@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_one_fit_per_group(solver):
    slopes = {"a": 1.0, "b": -2.0, "c": 5.0}
    table = pd.concat(pd.DataFrame({"x": X, "y": slope * X + 3, "batch": name}) for name, slope in slopes.items())
    fit = quick_fit("y = mx + b", table, by="batch", solver=solver)
    np.testing.assert_allclose(fit.params["m"], list(slopes.values()), rtol=1e-3)
    assert list(fit.groups) == list(slopes)
    assert len(fit.table) == 3
    with pytest.warns(UserWarning, match="no fit"):
        predicted = fit.predict({"x": [1, 1, 1], "batch": ["c", "new", "a"]})
    np.testing.assert_allclose(predicted, [8, np.nan, 4], rtol=1e-3)


def test_a_group_that_cannot_be_fitted_does_not_stop_the_others():
    table = {"x": np.r_[X, -X], "y": np.r_[np.log(X), X], "side": ["right"] * 40 + ["left"] * 40}
    with pytest.warns(UserWarning, match="left has no fit"):
        assert list(quick_fit("y = a log(x)", table, by="side").groups) == ["right"]


@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_several_targets_in_different_units(solver):
    table = measurements()
    table["z"] = table["length"] / 100
    fit = quick_fit("y = Wx + b", table, ["y", "z"], solver=solver)
    predicted = fit.predict(table)
    assert all(np.corrcoef(predicted[:, place], table[name])[0, 1] > 0.99 for place, name in enumerate("yz"))
    assert fit.metrics["r2"] > 0.99


def test_several_two_valued_targets():
    table = labelled()
    table["z"] = np.where(table["age"] + NOISE.repeat(5) * 30 > 40, "high", "down")
    fit = quick_fit("y = σ(Wx + b)", table, ["y", "z"])
    hits = fit.predict(table) == np.column_stack([table["y"], table["z"]])
    assert fit.predict_proba(table).shape == (200, 2, 2)
    assert fit.metrics["accuracy"] == pytest.approx(hits.mean())
    assert hits.mean() > 0.8


def test_a_window_forecasts_from_the_rows_before():
    series = {"level": np.sin(0.3 * np.arange(200)) + 10}
    predicted = quick_fit("y = Wx + b", series, "level", window=2).predict(series)
    assert np.isnan(predicted[:2]).all()
    np.testing.assert_allclose(predicted[2:], series["level"][2:])


def test_a_layer_takes_its_head_from_the_target_of_a_long_table():
    rng = np.random.default_rng(0)
    rising = rng.integers(2, size=60)
    rows = [
        {"id": f"s{index}", "step": step, "value": 50 + step * (2 * up - 1), "trend": "up" if up else "down"}
        for index, up in enumerate(rising)
        for step in range(rng.integers(3, 6))
    ]
    table = pd.DataFrame(rows)
    fit = quick_fit("y = LSTM(x)", table, "trend", sequence=("id", "step"), lr=0.05, epochs=10, backend="eager")
    assert list(fit.predict(table)) == list(table["trend"])
    assert not fit.standardised


def test_the_steps_of_a_fit_serve_several_threads_from_one_table():
    task = pose(NETWORK, data.read(measurements()), FitOptions(seed=0, hidden=8, epochs=3))
    folds = task.samples.folds(3)

    def held_out_score(fold):
        return score(fit_rows(task, fold[0], Runtime(threads=1)), task.observed, fold[1], task, fold[0])

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(held_out_score, folds)) == list(map(held_out_score, folds))


def test_a_fit_is_plain_data():
    table = labelled()
    fit = quick_fit(CLASSIFIER, table, epochs=2)
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        np.testing.assert_array_equal(twin.predict_proba(table), fit.predict_proba(table))
        assert twin.summary() == fit.summary()
    assert json.loads(json.dumps(as_json(fit), allow_nan=False))["classes"] == ["down", "high"]


def test_a_compiling_back_end_that_is_named_is_used():
    fit = quick_fit("y = mx + b", {"x": X, "y": X}, backend="native")
    assert (fit.solver, fit.backend) == ("adam", "native")


def test_each_kind_of_fit_draws_its_picture():
    curve = quick_fit("y = mx + b", {"x": X, "y": X + NOISE})
    assert "x" in [axes.get_xlabel() for axes in curve.plot().axes]
    response = quick_fit("y = σ(k(x - m))", {"x": X, "y": np.where(X + 30 * NOISE > 5, "dead", "alive")})
    assert "P(y = dead)" in [axes.get_ylabel() for axes in response.plot().axes]
    network = quick_fit(CLASSIFIER, labelled(), epochs=3)
    assert any(len(line.get_xdata()) == 3 for axes in network.plot(labelled(seed=1)).axes for line in axes.lines)


THREE_CLASSES = measurements() | {"y": np.resize(["a", "b", "c"], 200)}


@pytest.mark.parametrize(
    ("formula", "table", "options", "said"),
    [
        ("z = Wx + b", measurements(), {}, "no column called z"),
        ("y = Wx + b", measurements(), {"target": "mas"}, "mass"),
        ("y = 2x", {"x": X, "y": X}, {}, "no parameter"),
        ("y = Wx + b", labelled(), {}, "σ"),
        ("y = σ(Wx + b)", THREE_CLASSES, {}, "softmax"),
        ("y = σ(Wx + b)", measurements(), {}, "between 0 and 1"),
        ("y = softmax(Wx + b)", THREE_CLASSES, {"outputs": 2}, "calls for 3"),
        ("log(y) = a x", {"x": X, "y": X - 1}, {}, "no value where the target is 0"),
        ("y = a x", {"x": X, "y": X}, {"window": 3}, "names a column"),
        ("y = a x", {"x": X, "y": X}, {"sigma": X - 1}, "sigma is 0"),
        ("y = a x", {"x": X, "y": -X}, {"loss": "poisson", "solver": "adam"}, "counts"),
        ("y = Wx + b", labelled(), {"loss": "bce"}, "needs probabilities"),
        ("y = Wx + b", THREE_CLASSES, {"loss": "cross_entropy"}, "in softmax"),
        ("y = a x", {"x": X, "y": X}, {"device": "tpu"}, "device must be"),
        ("y = a x", {"x": X, "y": X}, {"loss": "hubre"}, "did you mean huber"),
        ("y = a x", {"x": X, "y": X}, {"loss": "huber:0"}, "huber:2.5"),
        ("y = a x", {"x": X, "y": X}, {"epoch": 3}, "did you mean epochs"),
        ("y = a x", {"x": X, "y": X}, {"epochs": 2.5}, "epochs must be"),
        ("y = a x", {"x": X, "y": X}, {"lr": float("nan")}, "lr must be"),
        ("y = a x", {"x": X, "y": X}, {"validation": 20}, "share below 1"),
        ("y = a x", {"x": X, "y": X}, {"dtype": "float16"}, "dtype must be"),
        ("y = a x", {"x": X, "y": X}, {"solver": "lm", "backend": "native"}, "chooses its own code"),
    ],
)
def test_a_mistake_is_named(formula, table, options, said):
    with pytest.raises(mxjit.Error, match=said):
        quick_fit(formula, table, **options)


def test_a_result_of_any_fixed_size_fits_as_many_targets():
    table = {"x": X, "u": 3 * X + 1, "v": 5 * X + 1, "w": 2 * X + 1}
    fit = quick_fit("y = [a*x + d, b*x + d, c*x + d]", table, ["u", "v", "w"])
    assert {name: float(value) for name, value in fit.params.items()} == pytest.approx({"a": 3, "b": 5, "c": 2, "d": 1})


@pytest.mark.parametrize("labels", [["a", "b", "c"], [10, 20, 30]])
def test_a_softmax_of_a_fixed_size_fits_as_many_classes(labels):
    """With no input that tells the classes apart, the log odds are those of their counts."""
    table = {"x": np.tile([-1.0, 1.0], 14), "y": np.repeat(labels, [4, 8, 16])}
    fit = quick_fit("y = softmax([0, a + b x, c + d x])", table)
    assert fit.classes == labels
    np.testing.assert_allclose([fit.params[name] for name in "abcd"], [np.log(2), 0, np.log(4), 0], atol=1e-6)


def test_a_softmax_over_the_rows_of_an_input_is_a_choice_among_them():
    rng = np.random.default_rng(0)
    x, beta = rng.normal(size=(600, 4, 3)), np.array([1.0, -2.0, 0.5])
    chosen = (x @ beta + rng.gumbel(size=(600, 4))).argmax(1)
    fit = quick_fit(r"P_j = \frac{e^{V_j}}{\sum_k e^{V_k}}, \quad V_j = \beta^T x_j", {"x": x, "P": chosen})
    assert (fit.classes, fit.loss.kind) == ([0, 1, 2, 3], "cross_entropy")
    # At the maximum of the likelihood, the expected features of the choices are the observed ones.
    powers = np.exp(x @ fit.params["beta"])
    expected = np.einsum("nj,nji->i", powers / powers.sum(1, keepdims=True), x)
    np.testing.assert_allclose(expected, x[np.arange(600), chosen].sum(0), rtol=1e-6)
