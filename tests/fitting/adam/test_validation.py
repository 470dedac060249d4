"""The held-out loss from the training kernel, against NumPy's interpreter, which the eager back end uses."""

import numpy as np
import pytest

from mxjit.backends.native import NativeBackend
from mxjit.fitting.adam.validation import validator
from mxjit.fitting.distributed import Ranks
from mxjit.fitting.stepping import Workload
from mxjit.ir import ops, reserved
from mxjit.model.family import Loss
from mxjit.passes.graphs import gradient_graph, loss_graph
from mxjit.passes.step import Optimizer, fuse_step, update_graph
from tests.backends.native.graphs import training_inputs
from tests.fitting.tables import measurements, quick_fit
from tests.samples import data, graph_of, param


def test_held_out_losses_are_weighted_and_without_dropout():
    options = {"epochs": 3, "lr": 0.01, "dtype": "float64", "sample_weight": np.arange(200.0) % 3, "weight_decay": 0.5}
    native, eager = (
        quick_fit("y = W_2 dropout(tanh(W_1 x + b_1)) + b_2", measurements(), backend=backend, **options).history
        for backend in ("native", "eager")
    )
    np.testing.assert_allclose(native["val_loss"], eager["val_loss"], rtol=1e-9)
    np.testing.assert_allclose(native["loss"], eager["loss"], rtol=1e-9)


@pytest.fixture(scope="module")
def root():
    """The losses and the work for sqrt(x - a), without clipping."""
    sample = graph_of(ops.exp(0.5 * ops.log(data("x") - param("a"))))
    gradients = gradient_graph(sample, Loss("squared"), "f64")
    update = update_graph(gradients, Optimizer(clip=False))
    step = fuse_step(gradients, update)
    rows = {"x": np.arange(1.0, 21.0), reserved.TARGET: np.ones(20)}
    work = Workload(gradients, update, step, NativeBackend(), rows, 4, 1)
    return loss_graph(sample, Loss("squared"), "f64"), work, training_inputs(step, 0, 20)[1]


@pytest.mark.parametrize("a", [0.5, 1.0], ids=["smooth", "no gradient"])
def test_a_row_needs_only_a_loss(root, a):
    losses, work, values = root
    values = values | {"a": np.array(a)}
    before = {name: value.copy() for name, value in values.items()}
    found = validator(losses, work, np.arange(20), 1, Ranks())(values)
    assert found == pytest.approx(np.mean((np.sqrt(work.data["x"] - a) - 1) ** 2), rel=1e-12)
    np.testing.assert_equal(values, before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_are_sound_exactly_when_they_are_finite(root, dtype):
    _, work, _ = root
    largest = np.finfo(dtype).max
    for value in (0, -1.5, largest, -largest, np.inf, -np.inf, np.nan):
        values = {reserved.TOTAL_LOSS: np.ones((), dtype), "a": np.array([1, value], dtype)}
        assert work.is_sound(values) == np.isfinite(value)
