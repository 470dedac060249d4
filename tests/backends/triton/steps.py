"""Steps to build kernels from, and the eager back end's answers for them."""

import numpy as np

from mxjit.backends.fx import EagerBackend
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import N, Type
from mxjit.model.family import Loss, natural_loss
from mxjit.model.initial import initial_values
from mxjit.passes.graphs import step_graph
from mxjit.passes.objective import with_head
from mxjit.passes.step import Optimizer
from tests.backends.native.graphs import assert_close, training_inputs
from tests.backends.native.test_formulas import STANDARD
from tests.random_graphs import random_graph
from tests.reading.meaning.support import specialized


def formula_step(formula, shape, hidden=64, dtype="f32"):
    """The step, and the parameters to start from."""
    result = {"outputs": 3} if "softmax" in formula else {"result_shape": ()}
    program = specialized(formula, {"x": shape}, hidden=hidden, **result)
    sample = with_head(program.graph, "sigmoid") if program.open_head else program.graph
    return step_graph(sample, natural_loss(sample), Optimizer(), dtype), initial_values(program, 0)


def standard_step(number, **options):
    return formula_step(*STANDARD[number - 1], **options)


def random_step(seed, dtype):
    optimizer = Optimizer(clip=seed % 3 > 0, weight_decay=seed % 2 > 0)
    return step_graph(random_graph(seed, sizes=(1, 2, 3, 5, 17)), Loss("squared"), optimizer, dtype)


def storing_step(results):
    """A step that only stores these values, under their names."""
    inputs = [ops.declare(name, "state", node.type) for name, node in results.items()]
    return Graph((ops.declare(reserved.WEIGHT, "data", Type("f32", (N,))), *inputs), {}).returning(results)


def started(step, params, rows, seed=0):
    """(data, values), with targets of 0 and 1 and the given parameters."""
    data, values = training_inputs(step, seed, rows)
    data[reserved.TARGET] = (data[reserved.TARGET] > 0).astype(data[reserved.TARGET].dtype)
    if reserved.ROW_KEY in data:
        data[reserved.ROW_KEY] = np.arange(rows)
    return data, values | {name: np.array(value, values[name].dtype) for name, value in params.items()}


def copied(values):
    return {name: value.copy() for name, value in values.items()}


def trained(backend, step, data, values, batch_size, epochs=1):
    values, loop = copied(values), backend.loop(step, data, batch_size)
    for epoch in range(epochs):
        loop.run(values, np.random.default_rng(epoch).permutation(len(data[reserved.TARGET])))
    return values


def assert_follows_eager(backend, step, data, values, batch_size, tolerance, epochs=1):
    found, expected = (trained(each, step, data, values, batch_size, epochs) for each in (backend, EagerBackend()))
    assert np.isfinite(expected[reserved.TOTAL_LOSS])
    assert_close(found, expected, tolerance)
