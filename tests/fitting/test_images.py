"""Images, and the statistics of batches."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import mxjit
from tests.fitting.tables import features, measurements, quick_fit

CNN = "h = MaxPool(ReLU(BatchNorm(Conv2d(x, 16, 3, padding=1))), 2); y = softmax(W flatten(h) + b)"
NORMED = "y = w·tanh(BatchNorm(x)) + b"


def test_a_convolutional_network_reads_digits(tmp_path):
    digits = load_digits()
    table = {"x": digits.images[:, None], "y": digits.target}
    fit = quick_fit(CNN, table, test=0.2, lr=0.005, epochs=15)
    assert fit.metrics["test_accuracy"] > 0.97
    fit.save(tmp_path / "model.mxjit")
    chances = mxjit.load(tmp_path / "model.mxjit").predict_proba({"x": table["x"][:9]})
    np.testing.assert_allclose(fit.module(torch.tensor(table["x"][:9]).float()).detach(), chances, atol=1e-4)


@pytest.mark.parametrize("layout", ["named", "features", "grey", "columns"])
def test_an_image_is_scaled_by_channel_and_the_kernel_takes_that_over(layout):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(20, 2, 4, 4)) * rng.uniform(1, 9, (4, 4)) * [[[1]], [[50]]] + 100
    images[..., 0, 0] = 100
    images = images if layout in ("named", "features") else images[:, :1]
    table, options = {
        "named": ({"x": images}, {}),
        "features": ({"picture": images}, {}),
        "grey": ({"x": images[:, 0]}, {}),
        "columns": ({f"p{i}": each for i, each in enumerate(images.reshape(20, -1).T)}, {"shapes": {"x": (1, 4, 4)}}),
    }[layout]
    formula, y = "y = w·flatten(tanh(Conv2d(x, 2, 3))) + c", rng.normal(size=20)
    fit = quick_fit(formula, table | {"y": y}, epochs=1, backend="eager", **options)
    scaling = fit.recipe.adam.inputs["x"]
    np.testing.assert_allclose(scaling.shift.ravel(), images.mean((0, 2, 3)))
    np.testing.assert_allclose(scaling.scale.ravel(), images.std((0, 2, 3)))
    kernel, bias = (torch.tensor(fit.params[name]) for name in ("conv_1_W", "conv_1_b"))
    hidden = torch.tanh(torch.conv2d(torch.tensor(images), kernel, bias)).flatten(1).numpy()
    np.testing.assert_allclose(fit.predict(table), hidden @ fit.params["w"] + fit.params["c"])
    np.testing.assert_allclose(fit.metrics["rss"], np.square(fit.predict(table) - y).sum(), 1e-5)


@pytest.mark.parametrize("backend", ["eager", "native"])
@pytest.mark.parametrize("accumulate", [1, 3])
def test_running_statistics_are_those_of_torch_over_the_same_batches(backend, accumulate):
    from mxjit.backends.shuffling import shuffled

    table = {"x": features(measurements(21)), "y": measurements(21)["y"]}
    fit = quick_fit(NORMED, table, epochs=2, batch_size=8, accumulate=accumulate, backend=backend, dtype="float64")
    layer = torch.nn.BatchNorm1d(3).double()
    for epoch in range(2):
        for batch in np.split(shuffled(np.arange(21), 0, epoch, None), [8, 16]):
            layer(torch.tensor(table["x"][batch]))
    np.testing.assert_allclose(list(fit.statistics.values()), [layer.running_mean, layer.running_var])
    np.testing.assert_allclose(fit.predict({"x": table["x"][:1]}), fit.predict(table)[:1])


def test_no_batch_of_one_row_moves_the_statistics():
    table = {"x": features(measurements(17)), "y": measurements(17)["y"]}
    fit = quick_fit(NORMED, table, epochs=40, batch_size=8, backend="eager")
    assert "batches of 9" in fit.summary()
    np.testing.assert_allclose(list(fit.statistics.values())[1], table["x"].var(0, ddof=1), rtol=0.05, atol=1e-3)


def test_the_statistics_go_with_the_best_epoch_a_checkpoint_and_a_group(tmp_path):
    options = {"lr": 0.5, "backend": "eager", "dtype": "float64", "batch_size": 30}
    table = measurements(100) | {"y": np.random.default_rng(1).normal(size=100)}
    whole = quick_fit(NORMED, table, epochs=8, **options)
    assert np.argmin(whole.history["val_loss"]) < 7
    np.testing.assert_allclose(whole.metrics["val_rmse"] ** 2, min(whole.history["val_loss"]))
    for epochs in (3, 8):
        resumed = quick_fit(NORMED, table, epochs=epochs, checkpoint=tmp_path / "run.ckpt", **options)
    np.testing.assert_equal(dict(resumed.statistics), dict(whole.statistics))
    groups = quick_fit(NORMED, table := table | {"site": np.arange(100) % 2}, by="site", epochs=1, **options)
    groups.save(tmp_path / "model.mxjit")
    np.testing.assert_allclose(mxjit.load(tmp_path / "model.mxjit").predict(table), groups.predict(table))


def test_an_exact_solver_is_not_given_a_batchs_statistics():
    assert quick_fit("y = w·BatchNorm(x)", measurements(), epochs=1, backend="eager").solver == "adam"
    with pytest.raises(mxjit.Error, match="the statistics of a batch"):
        quick_fit("y = w·BatchNorm(x)", measurements(), solver="lm")
