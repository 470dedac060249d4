"""What a case or a masked sum leaves out has no part in the gradient, whatever lies between it and the condition."""

import math

import numpy as np
import pytest

from mxjit.backends.native import NativeBackend
from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.ir.ops import exp, log, matmul, select, sqrt, total
from mxjit.ir.types import Type
from mxjit.passes.batching import batch
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.precision import with_precision
from tests.passes.rules.oracle import by_interpreter, by_torch, graph_of, with_gradients
from tests.random_graphs import assert_same_outputs, random_graph, random_inputs
from tests.samples import numeric_gradient

X = [0.0, 1.0, 3.0]
MIXED = [-1.0, 2.0, 0.5]
GRID = [[1.0, 2.0], [-1.0, 0.5], [3.0, 0.25]]


def column(x):
    return ops.reshaped(x, (*x.shape, 1))


def swapped(x):
    return ops.transposed(x, (1, 0))


def earlier():
    places = ops.iota(size=3, dtype="f64")
    return ops.lt(column(places), places)


def backwards():
    return ops.cast(2.0 - ops.iota(size=3, dtype="f64"), dtype="i64")


def pairs(x):
    return ops.windows(x, axis=0, count=3, size=2, start=-1, stride=1, dilation=1, fill=1.0)


def smallest(x, axis=0):
    return -ops.max_(-x, axes=(axis,))


def if_positive(test, value):
    return select(ops.lt(0.0, test), value, 1.0)


def running_root(x):
    step, state = ops.step_of(x), ops.local(ops.step_of(x).type)
    (last,), _ = ops.Loop([ops.Carry(state, ops.number(1), sqrt(state * step))], {step: x}, [], 3).closed()
    return last


FORMULAS = {
    "sum over pairs": (lambda x: total(select(earlier(), swapped(log(column(x) - x)), 0.0)), X),
    "product over pairs": (lambda x: ops.prod(select(earlier(), swapped(x / (column(x) - x)), 1.0), axes=(0,)), X),
    "largest pair": (lambda x: ops.max_(select(earlier(), swapped(sqrt(column(x) - x)), -math.inf), axes=(0, 1)), X),
    "overflow": (lambda x: total(select(earlier(), swapped(exp(400.0 * (x - column(x)) + 400.0)), 0.0)), X),
    "rows looked up": (
        lambda x: if_positive(ops.take(x, backwards(), shared=0), ops.take(sqrt(x), backwards(), shared=0)),
        MIXED,
    ),
    "windows": (lambda x: if_positive(pairs(x), pairs(sqrt(x))), MIXED),
    "a term that no pair uses": (lambda x: total(select(swapped(earlier()), column(log(x)) * x, 0.0)), X),
    "used both whole and broadcast": (
        lambda x: select(ops.lt(0.0, ops.minimum(column(x), x)), column(sqrt(x)) + sqrt(x), 0.0),
        [-0.5, 1.0, 3.0],
    ),
    "sum in a case": (lambda x: if_positive(smallest(x), total(sqrt(x))), MIXED),
    "sum of each row": (lambda x: if_positive(smallest(x, 1), total(sqrt(x), [1])), GRID),
    "dot product": (lambda x: if_positive(smallest(x), matmul(x, log(x + 0.5))), MIXED),
    "product of each row": (lambda x: if_positive(smallest(x, 1), matmul(sqrt(x), ops.element(x, 0, 0))), GRID),
    "softmax of each row": (lambda x: x * if_positive(column(smallest(x, 1)), ops.softmax(log(x), axis=1)), GRID),
    "slice": (lambda x: if_positive(ops.element(x, 1, 0), ops.element(sqrt(x), 1, 0)), GRID),
    "flip": (lambda x: if_positive(ops.flip(x, axis=0), ops.flip(sqrt(x), axis=0)), MIXED),
    "flattened": (lambda x: if_positive(ops.reshaped(x, [6]), ops.reshaped(sqrt(x), [6])), GRID),
    "joined": (lambda x: if_positive(ops.concat(x, -x, axis=0), ops.concat(sqrt(x), sqrt(-x), axis=0)), MIXED),
    "singular matrix": (lambda x: select(ops.lt(0.5, ops.det(x)), ops.inverse(x) * ops.det(x), x), [[1.0, 2], [2, 4]]),
    "recurrence": (lambda x: x * if_positive(smallest(x), running_root(x)), MIXED),
}


def by_c(graph, point):
    found = NativeBackend().function(with_gradients_by_row(graph))({"x": np.array([point["x"]])})
    return {name: value[0] for name, value in found.items()}


def with_gradients_by_row(graph):
    graph = with_gradients(graph)
    return batch(Pipeline().clean(graph.returning({name: graph.outputs[name] for name in ("result", "grad.x")})))


@pytest.mark.parametrize("name", FORMULAS)
def test_the_gradient_is_that_of_what_is_used(name):
    formula, x = FORMULAS[name]
    point = {"x": x}
    graph = graph_of(formula, point)
    assert np.isnan(by_interpreter(graph, point)["grad.x"]).any()
    value = evaluate(graph, point)["result"]
    slopes = numeric_gradient(graph, "result", {"x": np.array(x)}, "x")
    guarded = Pipeline().optimize(graph)
    for found in (
        by_interpreter(guarded, point),
        by_c(guarded, point),
        by_torch(with_precision(guarded, "f32"), point),
    ):
        np.testing.assert_allclose(found["result"], value, rtol=1e-5)
        np.testing.assert_allclose(found["grad.x"], slopes, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("seed", range(40))
def test_masking_changes_nothing_that_was_finite(seed):
    inner = random_graph(seed, sizes=(1, 2, 3))
    result = inner.outputs["result"]
    switch = ops.declare("switch", "data", Type("f64", result.shape[seed % 3 :]))
    graph = inner.returning({"result": if_positive(switch, result)})
    assert_same_outputs(with_gradients(graph), with_gradients(Pipeline().optimize(graph)), random_inputs(graph, seed))


def test_what_one_row_leaves_unused_still_counts_in_its_batch():
    graph = graph_of(lambda x: select(ops.lt(2.0, x), ops.over_rows(log(x)), 0.0), {"x": 0.0})
    found = evaluate(batch(Pipeline().optimize(graph)), {"x": [1.5, 3.0]})["result"]
    np.testing.assert_allclose(found, [0, math.log(4.5)])
