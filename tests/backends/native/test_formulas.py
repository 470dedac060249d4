"""Native training follows the eager back end, on formulas as users write them."""

import numpy as np
import pytest

from mxjit.backends.fx import EagerBackend
from mxjit.backends.native import NativeBackend
from mxjit.ir import reserved
from mxjit.model.family import Loss, natural_loss
from mxjit.model.initial import initial_values
from mxjit.passes.graphs import step_graph
from mxjit.passes.objective import with_head
from mxjit.passes.step import Optimizer
from tests.backends.native.graphs import assert_close, training_inputs
from tests.reading.meaning.support import specialized
from tests.reading.meaning.test_cases import cases

STANDARD = [
    ("y = mx + b", ()),
    ("y = ax² + bx + c", ()),
    ("y = Wx + b", (13,)),
    ("y = σ(Wx + b)", (13,)),
    ("y = softmax(Wx + b)", (13,)),
    ("y = σ(W₂·ReLU(W₁x+b₁)+b₂)", (13,)),
    ("y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃", (13,)),
    ("y = softmax(W₂·ReLU(W₁x+b₁)+b₂)", (13,)),
    ("y = LSTM(x)", (24, 1)),
    ("y = Transformer(x)", (24, 1)),
]
TRAINABLE = [
    case for case in cases("formulas.jsonl") if case.values[0]["params"] and case.values[0]["group"] != "standard"
]


def histories(step, data, values, batch_size, epochs):
    """For the native and then the eager back end, each epoch's loss and the last parameters."""
    results, rows = [], len(data[reserved.TARGET])
    for backend in (NativeBackend(threads=2), EagerBackend("cpu")):
        own, losses = {name: value.copy() for name, value in values.items()}, []
        loop = backend.loop(step, data, batch_size)
        for epoch in range(epochs):
            loop.run(own, np.random.default_rng(epoch).permutation(rows))
            losses.append(own[reserved.TOTAL_LOSS].copy())
        results.append({"losses": np.array(losses)} | {name: own[name] for name in step.named_inputs("param")})
    return results


@pytest.mark.parametrize(("formula", "shape"), STANDARD)
def test_the_standard_formulas_in_float32(formula, shape):
    result = {"outputs": 3} if "softmax" in formula else {"result_shape": ()}
    program = specialized(formula, {"x": shape}, hidden=64, **result)
    sample = with_head(program.graph, "sigmoid") if program.open_head else program.graph
    step = step_graph(sample, natural_loss(sample), Optimizer(), "f32")
    data, values = training_inputs(step, 0, 75)
    data[reserved.TARGET] = (data[reserved.TARGET] > 0).astype(np.float32)
    values |= {name: np.array(value, np.float32) for name, value in initial_values(program, 0).items()}
    values[reserved.RATE][...] = 1e-3
    native, eager = histories(step, data, values, 32, epochs=3)
    np.testing.assert_allclose(native["losses"], eager["losses"], rtol=2e-5)
    # Where a gradient is nothing but rounding error, as for the bias of attention's keys, Adam follows its sign.
    gaps = np.concatenate([np.abs(native[name] - eager[name]).ravel() for name in program.inits])
    assert np.quantile(gaps, 0.99) < 2e-6


@pytest.mark.parametrize("case", TRAINABLE)
def test_the_trainable_cases(case):
    program = specialized(case["formula"], {}, inputs=list(case["inputs"]), shapes=case["inputs"] | case["params"])
    step = step_graph(program.graph, Loss("squared"), Optimizer(), "f64")
    data, values = training_inputs(step, 0, 11)
    rng = np.random.default_rng(0)
    for arrays in (data, values):
        for name in arrays.keys() & (case["inputs"] | case["params"]).keys():
            if case["positive"] == "all" or name in case["positive"]:
                arrays[name] = rng.uniform(0.5, 2, arrays[name].shape)
    native, eager = histories(step, data, values, 4, epochs=2)
    assert np.isfinite(eager["losses"]).all()
    assert_close(native, eager, 1e-6)
