"""Many models in a launch, and what is checked before an address reaches a kernel."""

from unittest import mock

import numpy as np
import pytest
import torch

from mxjit.ir import reserved
from mxjit.ir.errors import InvalidIR
from tests.backends.triton.steps import assert_follows_eager, copied, formula_step, standard_step, started


def test_models_in_one_launch_equal_each_alone(backend):
    step, params = formula_step("y = σ(W₂·dropout(ReLU(W₁x+b₁), 0.2)+b₂)", (5,), hidden=9)
    tables = [started(step, params, rows, seed)[0] for seed, rows in enumerate((30, 11))]
    del tables[1][reserved.WEIGHT]
    rng = np.random.default_rng(0)
    shared = rng.permutation(11)
    orders = [rng.permutation(30), shared, np.arange(0), np.arange(3), shared]
    data, before = [tables[model % 2] for model in range(5)], [started(step, {}, 1, seed)[1] for seed in range(5)]
    for model, values in enumerate(before):
        for name, value in {reserved.RATE: 0.01 * (model + 1), reserved.DRAW: model, reserved.TRAINING: 1}.items():
            values[name][...] = value
    together, alone = ([copied(values) for values in before] for _ in range(2))
    backend.loops(step, data, 8).run(together, orders)
    for own, values, order in zip(data, alone, orders, strict=True):
        backend.loop(step, own, 8).run(values, order)
    np.testing.assert_equal(together, alone)
    moved = [not np.array_equal(old["W_1"], new["W_1"]) for old, new in zip(before, alone, strict=True)]
    assert moved == [True, True, False, True, True]


def test_an_array_that_models_share_is_sent_once(backend):
    step, params = standard_step(3)
    data, _ = started(step, params, 1000)
    with mock.patch.object(torch, "from_numpy", wraps=torch.from_numpy) as sending:
        backend.loops(step, [data, data, data | {"x": data["x"].copy()}], 4)
    sent = sum(call.args[0].nbytes for call in sending.call_args_list)
    assert sent == pytest.approx(sum(each.nbytes for each in data.values()) + data["x"].nbytes, rel=0.02)


@pytest.mark.parametrize("layout", ["windows", "apart", "backwards", "read-only"])
def test_rows_may_lie_any_distance_apart(backend, layout):
    step, params = standard_step(3)
    data, values = started(step, params, 9)
    numbers = np.random.default_rng(1).normal(size=(9, 20)).astype(np.float32)
    data["x"] = {
        "windows": np.lib.stride_tricks.sliding_window_view(numbers.ravel(), 13)[:18:2],
        "apart": numbers[:, 3:16],
        "backwards": numbers[::-1, :13],
        "read-only": np.broadcast_to(numbers[:, :13].copy(), (9, 13)),
    }[layout]
    assert_follows_eager(backend, step, data, values, 4, 1e-5)


def test_rows_outside_the_order_are_never_used(backend):
    step, params = standard_step(4)
    data, values = started(step, params, 9)
    data["x"][[0, 8]] = np.nan
    backend.loop(step, data, 5).run(values, np.arange(1, 8))
    assert all(np.isfinite(value).all() for value in values.values())
    assert values[reserved.TOTAL_WEIGHT] == pytest.approx(data[reserved.WEIGHT][1:8].sum())


@pytest.mark.parametrize("order", [np.array([0, 9]), np.array([-1]), np.arange(3.0), np.zeros((2, 2), np.int64)])
def test_a_bad_order_is_refused(backend, order):
    step, params = standard_step(3)
    data, values = started(step, params, 9)
    with pytest.raises(InvalidIR, match="an order"):
        backend.loop(step, data, 4).run(values, order)


def test_wrong_shapes_are_refused(backend):
    step, params = standard_step(3)
    data, values = started(step, params, 9)
    with pytest.raises(InvalidIR, match="the input x"):
        backend.loop(step, data | {"x": data["x"][:, :5]}, 4)
    with pytest.raises(InvalidIR, match="the input W"):
        backend.loop(step, data, 4).run(values | {"W": np.zeros(5, np.float32)}, np.arange(9))
