"""Adam runs, against hand-written PyTorch and against known models."""

import numpy as np
import pytest
import torch

import mxjit
from mxjit.backends.shuffling import shuffled
from mxjit.fitting.adam import epochs
from mxjit.model.initial import initial_values
from tests.fitting.tables import CLASSIFIER, NETWORK, features, labelled, measurements, quick_fit


def by_hand(fit, x, y, loss, *, batch_size=32, clip=1.0, weight_decay=0.0, cosine=False, weights=None):
    """The textbook loop on standardised features, from the same weights and batches. Gives losses and the model."""
    start = initial_values(fit.program, 0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1), torch.nn.Flatten(0))
    model.double()
    for parameter, name in zip(model.parameters(), ("W_1", "b_1", "W_2", "b_2"), strict=True):
        parameter.data = torch.tensor(start[name]).reshape(parameter.shape)
    kind = torch.optim.AdamW if weight_decay else torch.optim.Adam
    optimizer = kind(model.parameters(), lr=0.01, weight_decay=weight_decay)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(fit.history["loss"]))
    x, y = torch.tensor((x - x.mean(0)) / x.std(0)), torch.tensor(y)
    weights, losses = torch.tensor(np.ones(len(y)) if weights is None else weights), []
    for epoch in range(len(fit.history["loss"])):
        total = 0.0
        for rows in torch.tensor(shuffled(np.arange(len(y)), 0, epoch)).split(batch_size):
            summed = (weights[rows] * loss(model(x[rows]), y[rows], reduction="none")).sum()
            optimizer.zero_grad()
            (summed / weights[rows].sum()).backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            total += summed.item()
        losses.append(total / weights.sum().item())
        if cosine:
            scheduler.step()
    return losses, model(x).detach().numpy()


@pytest.mark.parametrize(
    ("options", "same"),
    [
        ({}, {}),
        ({"backend": "native"}, {}),
        ({"clip": 0.05}, {"clip": 0.05}),
        ({"clip": 0, "weight_decay": 0.3}, {"clip": 0, "weight_decay": 0.3}),
        ({"schedule": "cosine"}, {"cosine": True}),
        ({"batch_size": 16, "accumulate": 3}, {"batch_size": 48}),
        ({"batch_size": 16, "accumulate": 3, "backend": "native"}, {"batch_size": 48}),
        ({"sample_weight": np.arange(100.0) % 3 + 1}, {"weights": np.arange(100.0) % 3 + 1}),
    ],
    ids=["plain", "native", "clip", "decay", "cosine", "accumulate", "accumulate natively", "weights"],
)
def test_a_classifier_follows_the_losses_of_hand_written_pytorch(options, same):
    table = labelled(100)
    fit = quick_fit(
        CLASSIFIER, table, epochs=4, lr=0.01, validation=0, dtype="float64", **{"backend": "eager", **options}
    )
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    losses, logits = by_hand(fit, features(table), (table["y"] == "high").astype(float), loss, **same)
    np.testing.assert_allclose(fit.history["loss"], losses, rtol=1e-7)
    np.testing.assert_allclose(fit.predict_proba(table)[:, 1], 1 / (1 + np.exp(-logits)), rtol=1e-6)


def test_a_regression_follows_pytorch_and_reports_in_the_targets_units():
    table = measurements(100)
    fit = quick_fit(NETWORK, table, epochs=4, lr=0.01, validation=0)
    y = table["y"]
    losses, scaled = by_hand(fit, features(table), (y - y.mean()) / y.std(), torch.nn.functional.mse_loss)
    np.testing.assert_allclose(fit.history["loss"], np.array(losses) * y.var(), rtol=1e-4)
    np.testing.assert_allclose(fit.predict(table), scaled * y.std() + y.mean(), rtol=1e-5)


def test_the_parameters_and_the_module_work_on_the_files_own_numbers():
    table = measurements()
    fit = quick_fit(NETWORK, table, epochs=5)
    x, p = features(table), fit.params
    by_formula = (np.tanh(x @ p["W_1"].T + p["b_1"]) @ p["W_2"].T + p["b_2"]).ravel()
    np.testing.assert_allclose(fit.predict(table), by_formula, rtol=1e-12)
    np.testing.assert_allclose(fit.module(x).detach(), by_formula, rtol=1e-5)


@pytest.mark.parametrize("x", [np.linspace(0, 1, 20), np.linspace(1990, 2030, 300), 1.7e9 + np.arange(100.0)])
def test_a_line_converges_in_the_files_units(x):
    fit = quick_fit("y = mx + b", {"x": x, "y": 3 * (x - x[0]) + 70}, solver="adam")
    assert fit.params["m"] == pytest.approx(3, rel=1e-3)
    np.testing.assert_allclose(fit.predict({"x": x}), 3 * (x - x[0]) + 70, atol=1e-3 * np.ptp(x))
    assert np.isnan(fit.stderr["m"])


def test_a_parabola_far_from_the_origin_converges_too():
    x = np.linspace(1990, 2030, 200)
    fit = quick_fit("y = ax² + bx + c", {"x": x, "y": 0.5 * x**2 - 2000 * x + 7}, solver="adam")
    assert (fit.params["a"], fit.params["b"]) == pytest.approx((0.5, -2000), rel=1e-3)


def test_given_starting_values_are_in_the_files_units():
    x = np.linspace(100, 200, 64)
    fit = quick_fit("y = mx + b", {"x": x, "y": 3 * x}, solver="adam", init={"m": 2, "b": 5}, lr=1e-12, epochs=1)
    assert (fit.params["m"], fit.params["b"]) == pytest.approx((2, 5), rel=1e-4)


def test_bounds_hold_under_adam():
    x = np.linspace(0, 1, 64)
    fit = quick_fit("y = mx + b", {"x": x, "y": 3 * x}, solver="adam", bounds={"m": (None, 2)}, validation=0)
    assert (fit.params["m"], fit.params["b"]) == pytest.approx((2, 0.5), abs=0.01)


def test_a_formula_that_cannot_absorb_the_scaling_says_so_and_still_predicts():
    table = measurements()
    fit = quick_fit("y = a exp(-||x - c||^2) + b", table, solver="adam", shapes={"c": 3}, validation=0, epochs=3)
    x = features(table)
    bump = np.exp(-np.sum(((x - x.mean(0)) / x.std(0) - fit.params["c"]) ** 2, axis=1))
    np.testing.assert_allclose(fit.predict(table), fit.params["a"] * bump + fit.params["b"], rtol=1e-9)
    assert "standardised x" in fit.summary()


def test_early_stopping_keeps_the_best_epoch():
    table = measurements() | {"y": np.random.default_rng(1).normal(size=200)}
    fit = quick_fit(NETWORK, table, lr=0.02, patience=5)
    held_out = fit.history["val_loss"]
    assert len(held_out) == np.argmin(held_out) + 1 + 5 < 200
    assert fit.metrics["val_rmse"] ** 2 == pytest.approx(min(held_out), rel=1e-4)
    assert (fit.metrics["rows"], fit.metrics["val_rows"]) == (160, 40)


def test_one_seed_gives_one_result_however_the_clock_splits_an_epoch(monkeypatch):
    first = quick_fit(NETWORK, measurements(), epochs=5)
    monkeypatch.setattr(epochs, "CALL_SECONDS", 0.0)
    again, other = (quick_fit(NETWORK, measurements(), epochs=5, seed=seed) for seed in (0, 1))
    assert again.history == first.history != other.history
    assert all(np.array_equal(again.params[name], value) for name, value in first.params.items())


def interrupt(progress):
    if progress.epoch >= 3:
        raise KeyboardInterrupt


@pytest.mark.parametrize("observer", [lambda progress: progress.epoch >= 3, interrupt], ids=["asked", "ctrl-c"])
def test_a_stopped_run_keeps_the_best_model_so_far(observer):
    with pytest.warns(UserWarning, match="stopped"):
        stopped = quick_fit(NETWORK, measurements(), backend="native", progress=observer)
    whole = quick_fit(NETWORK, measurements(), backend="native", epochs=3)
    assert stopped.history == whole.history
    assert stopped.metrics == whole.metrics


def test_balanced_class_weights_find_more_of_the_rare_class():
    table = labelled(400, share=0.1)
    plain, balanced = (quick_fit(CLASSIFIER, table, epochs=20, class_weight=each) for each in (None, "balanced"))
    assert np.sum(balanced.predict(table) == "high") > np.sum(plain.predict(table) == "high") + 20


def test_dropout_is_on_in_training_and_off_in_prediction():
    table = measurements()
    options = {"epochs": 2, "validation": 0, "lr": 1e-12}
    fit = quick_fit("y = W_2 dropout(tanh(W_1 x + b_1)) + b_2", table, **options)
    plain = quick_fit(NETWORK, table, **options)
    np.testing.assert_allclose(fit.predict(table), plain.predict(table), rtol=1e-6)
    assert abs(fit.history["loss"][0] / fit.history["loss"][1] - 1) > 1e-4


@pytest.mark.parametrize(
    ("formula", "part", "said"),
    [
        ("y = a + b log(x - c)", "log(x - c)", "loss became NaN"),
        ("y = a + b exp(k x^4)", "exp(k x^4)", "loss became infinite"),
    ],
)
def test_a_loss_that_is_no_number_points_at_where_it_began(formula, part, said):
    x = np.linspace(0, 10, 40)
    with pytest.raises(mxjit.Error, match=said) as caught:
        quick_fit(formula, {"x": x, "y": x}, solver="adam", init={"c" if "c" in formula else "k": 1}, backend="eager")
    span = caught.value.at.span
    assert formula[span.start : span.end] == part
    assert "row" in caught.value.message


def test_a_nan_inside_a_recurrence_points_inside_it():
    formula = "h_t = a h_{t-1} + sqrt(x_t + c); y = b h_T"
    table = {"x": np.random.default_rng(0).normal(size=(20, 4)), "y": np.arange(20.0)}
    with pytest.raises(mxjit.Error, match="NaN") as caught:
        quick_fit(formula, table, solver="adam", init={"c": 0}, backend="eager")
    assert formula[caught.value.at.span.start : caught.value.at.span.end] == "sqrt(x_t + c)"


def test_sigma_weighs_an_absolute_error_once():
    """The weighted median is 0 under 1/σ, and would be 1 under 1/σ²."""
    data = {"x": np.ones(4), "y": np.array([0.0, 0, 0, 1]), "s": np.array([2.0, 2, 2, 1])}
    for solver in ("lm", "adam"):
        fit = mxjit.fit("y = a x", data, loss="absolute", sigma="s", solver=solver, seed=0)
        assert fit.params["a"] == pytest.approx(0, abs=0.01), solver


@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_sigma_is_refused_beside_a_likelihood(solver):
    data = {"x": np.arange(4.0), "y": np.array([0.0, 2, 1, 5])}
    with pytest.raises(mxjit.Error, match="sigma cannot go with the poisson loss"):
        mxjit.fit("y = e^{a x + b}", data, loss="poisson", sigma=1.0, solver=solver)


def test_a_threshold_in_standard_deviations_is_refused():
    data = {"x": np.arange(4.0), "y": np.array([0.0, 2, 1, 5])}
    with pytest.raises(mxjit.Error, match="threshold counts standard deviations"):
        mxjit.fit("y = a x + b", data, loss="huber:1", sigma=10.0, solver="adam")


def test_test_rows_have_no_say_in_hubers_threshold():
    x = np.arange(40.0)
    options = {"loss": "huber", "solver": "adam", "test": 0.5, "split": "time", "epochs": 2, "seed": 0}
    first, second = (mxjit.fit("y = m x + b", {"x": x, "y": np.where(x < 20, x, k * x)}, **options) for k in (1, 50))
    assert first.loss.delta == second.loss.delta == 5
    assert first.params == second.params
