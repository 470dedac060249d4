"""Losses in the formula's own symbols, against their known optima."""

import numpy as np
import pytest

import mxjit
from tests.fitting.tables import features, measurements, quick_fit

CODER = "z = W_1 x + b_1; x̂ = W_2 z + b_2"
WHOLE = {"validation": 0, "batch_size": 200, "lr": 0.03, "schedule": "cosine", "epochs": 1500}
LONGER = WHOLE | {"epochs": 6000}


def cloud(rows=200):
    """Far from the origin, and nearly along one line."""
    rng = np.random.default_rng(0)
    return rng.normal(0, 20, (rows, 1)) * [1, 2, -1] + rng.normal([500, -90, 40], 1, (rows, 3))


@pytest.mark.parametrize("penalty", [1e-4, 3.0])
def test_a_penalty_is_on_the_weights_in_the_files_units(penalty):
    table = measurements()
    x, y = features(table) - features(table).mean(0), table["y"]
    best = np.linalg.solve(x.T @ x / 200 + penalty * np.eye(3), x.T @ y / 200)
    fit = quick_fit("y = Wx + b", table, loss="(y - ŷ)² + λ‖W‖²", constants={"λ": penalty}, test=table, **WHOLE)
    np.testing.assert_allclose(fit.params["W"].ravel(), best, 1e-2, 1e-3)
    loss = np.mean((fit.predict(table) - y) ** 2) + penalty * np.sum(fit.params["W"] ** 2)
    np.testing.assert_allclose([fit.metrics["loss"], fit.metrics["test_loss"], fit.history["loss"][-1]], loss, 1e-4)
    np.testing.assert_allclose(loss, np.mean((x @ best + y.mean() - y) ** 2) + penalty * best @ best, 1e-4)


def test_a_penalty_on_the_bias_counts_too():
    table = {"x": np.arange(20.0), "y": 2 * np.arange(20.0) + 30}
    design = np.column_stack([table["x"], np.ones(20)])
    fit = quick_fit("y = a x + b", table, loss="(y - ŷ)² + b²", init={"b": 3}, **WHOLE)
    best = np.linalg.solve(design.T @ design / 20 + np.diag([0, 1]), design.T @ table["y"] / 20)
    np.testing.assert_allclose([fit.params["a"], fit.params["b"]], best, 1e-3)


def test_an_autoencoder_needs_no_target_and_finds_the_first_component(tmp_path, command):
    x = cloud()
    fit = quick_fit(CODER, table := dict(zip("uvw", x.T, strict=True)), loss="‖x - x̂‖²", hidden=1, **LONGER)
    np.testing.assert_allclose(fit.metrics["loss"], np.linalg.eigvalsh(np.cov(x.T, bias=True))[:2].sum(), 1e-2)
    np.testing.assert_allclose(np.square(fit.predict(table) - x).sum(1).mean(), fit.metrics["loss"], 1e-3)
    assert "baseline" not in fit.summary() and len(fit.plot().axes) == 1
    fit.save(tmp_path / "model.mxjit")
    np.savez(tmp_path / "new.npz", **table)
    header, first, *_ = command("predict", tmp_path / "model.mxjit", tmp_path / "new.npz").out.splitlines()
    assert header == "result[1],result[2],result[3]"
    np.testing.assert_allclose(list(map(float, first.split(","))), fit.predict(table)[0])


def test_a_variational_autoencoder_trains_with_noise_and_predicts_without():
    formula = "μ = W_1 x + b_1; σ = exp(W_2 x + b_2); ε ∼ N(0, I); z = μ + σ ⊙ ε; x̂ = W_3 z + b_3"
    x = cloud() - [500, -90, 40]
    fit = quick_fit(formula, {"x": x}, loss="‖x - x̂‖²/2 + sum(μ² + σ² - 2 log σ - 1)/2", hidden=1, **LONGER)
    w = fit.params
    mu, sigma = x @ w["W_1"].T + w["b_1"], np.exp(x @ w["W_2"].T + w["b_2"])
    np.testing.assert_allclose(fit.predict({"x": x}), mu @ w["W_3"].T + w["b_3"])
    # Only noise holds σ down, to that of the exact posterior.
    np.testing.assert_allclose(np.median(sigma), (1 + np.sum(w["W_3"] ** 2)) ** -0.5, 0.2)


def test_autoencoders_are_compared_by_their_loss():
    result = mxjit.compare(
        CODER, {"x": cloud()}, loss="‖x - x̂‖²", hidden=1, grid={"lr": [1e-5, 0.03]}, epochs=30, folds=2, seed=0
    )
    assert result.metric == "loss" and result.table["lr"].iloc[0] == 0.03 and "baseline" not in str(result)


def test_a_loss_may_pick_a_class():
    table = measurements() | {"y": np.array(["a", "b", "c", "a"] * 50)}
    named, written = (
        quick_fit("y = softmax(Wx + b)", table, **options).metrics["log_loss"]
        for options in ({}, {"loss": "-log ŷ_y + 1e-12 ‖W‖²", **WHOLE})
    )
    np.testing.assert_allclose(written, named, 1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y = Wx + b", {"loss": "(y - ŷ)² + ‖W‖²", "solver": "lm"}, "its loss uses the formula's own symbols"),
        (CODER, {"loss": "‖x - x̂‖²", "target": "y"}, "the loss does not use it"),
        ("y = Wx + b", {"results": ["y"]}, "results is for modules"),
        ("y = f(x) w", {"functions": {"f": abs}}, "functions is for modules"),
        ("u = Wx; y = Vx; return u, y", {}, "the formula returns several"),
    ],
)
def test_what_a_fit_cannot_hold_is_refused(formula, options, message):
    with pytest.raises(mxjit.Error, match=message):
        quick_fit(formula, measurements(), **options)


def test_a_loss_may_be_one_of_several_results():
    formula = "z = W_1 x + b_1; x̂ = W_2 z + b_2; cost = ‖x - x̂‖²; return x̂, cost"
    fit = quick_fit(formula, table := {"x": cloud()}, loss="cost", shapes={"W_2": (3, 1)}, validation=0, epochs=1)
    np.testing.assert_allclose(np.square(fit.predict(table) - cloud()).sum(1).mean(), fit.metrics["loss"], 1e-4)
