"""Training in a Triton kernel follows the eager back end: in Triton's interpreter, and on CUDA where there is one."""

import numpy as np
import pytest

from mxjit.backends.triton import declined
from mxjit.ir import reserved
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer
from tests import samples
from tests.backends.native.graphs import training_inputs
from tests.backends.native.test_formulas import TRAINABLE
from tests.backends.triton.steps import assert_follows_eager, formula_step, random_step, standard_step, started
from tests.reading.meaning.support import specialized


@pytest.mark.parametrize("number", range(1, 9))
def test_the_standard_formulas_in_float32(backend, number):
    step, params = standard_step(number)
    data, values = started(step, params, 75)
    values[reserved.RATE][...] = 1e-3
    assert_follows_eager(backend, step, data, values, 32, 1e-5, epochs=2)


@pytest.mark.parametrize(("features", "hidden", "batch_size"), [(1, 17, 1), (17, 1, 65), (65, 3, 17), (9, 17, 9)])
def test_awkward_sizes(backend, features, hidden, batch_size):
    step, params = formula_step("y = softmax(W₂·tanh(W₁x+b₁)+b₂)", (features,), hidden)
    assert_follows_eager(backend, step, *started(step, params, 2 * batch_size + 1), batch_size, 2e-5)


@pytest.mark.parametrize(("formula", "shape"), [("y = LSTM(x)", (5, 2)), ("y = GRU(x)", (3, 1))])
def test_small_recurrent_layers(backend, formula, shape):
    step, params = formula_step(formula, shape, hidden=3, dtype="f64")
    assert_follows_eager(backend, step, *started(step, params, 5), 3, 1e-8)


def test_dropout_draws_the_same_bits(backend):
    step, params = formula_step("y = W₂·dropout(tanh(W₁x), 0.4)", (5,), hidden=17)
    data, values = started(step, params, 20)
    values[reserved.TRAINING][...], values[reserved.DRAW][...] = 1, 7
    assert_follows_eager(backend, step, data, values, 8, 2e-5)


# The interpreter is too slow for all of them.
@pytest.mark.parametrize("case", TRAINABLE[::4])
def test_the_trainable_cases(backend, case):
    shapes = case["inputs"] | case["params"]
    program = specialized(case["formula"], {}, inputs=list(case["inputs"]), shapes=shapes)
    step = step_graph(program.graph, Loss("squared"), Optimizer(), "f64")
    if why := declined(step, 3):
        assert "inverse" in why or "det" in why
        return
    data, values = training_inputs(step, 0, 5)
    rng = np.random.default_rng(0)
    for arrays in (data, values):
        for name in sorted(arrays.keys() & shapes.keys()):
            if case["positive"] == "all" or name in case["positive"]:
                arrays[name] = rng.uniform(0.5, 2, arrays[name].shape)
    assert_follows_eager(backend, step, data, values, 3, 1e-6)


@pytest.mark.parametrize("sample", [each for each in samples.SAMPLES if each is not samples.matrices])
def test_layouts_and_loops(backend, sample):
    step = step_graph(sample(), Loss("squared"), Optimizer(), "f64")
    assert_follows_eager(backend, step, *training_inputs(step, 0, 5), 3, 1e-7)


@pytest.mark.parametrize("seed", range(0, 16, 2))
def test_random_models(backend, seed):
    step = random_step(seed, "f64")
    batch_size = next(size for size in (17, 5, 3, 2, 1)[seed % 5 :] if not declined(step, size))
    assert_follows_eager(backend, step, *training_inputs(step, seed, batch_size + 2), batch_size, 1e-6)
