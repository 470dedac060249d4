"""A folded model is the same function: the interpreter gives equal results on the raw and on the scaled data."""

import numpy as np
import pytest

from mxjit.fitting.folding import Folder, UnfoldableError
from mxjit.fitting.units import foldable_units, standardising
from mxjit.ir import ops, reserved
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type, concrete
from mxjit.model.recipe import Scaling
from tests.random_graphs import random_graph
from tests.samples import data, gated_cell, graph_of, network, param, random_inputs


def line():
    return graph_of(param("m") * data("x") + param("b"))


def quadratic():
    x = data("x")
    return graph_of(param("a") * x**2.0 + param("b") * x + param("c"))


def interaction():
    x, t = data("x"), data("t")
    return graph_of(param("a") * x * t + param("b") * x + param("c") * t + param("d") + x)


def distant_kink():
    """A straight line wherever random points fall."""
    return graph_of(param("a") * ops.minimum(data("x"), 1000.0) + param("b"))


def repeated_product():
    x = data("x")
    return graph_of(param("a") * x * x - param("c"))


def logistic():
    return graph_of(param("L") / (1.0 + ops.exp(-param("k") * (data("x") - param("x_0")))))


def saturation():
    x = data("x")
    return graph_of(param("V") * x / (param("K") + x))


def unbiased():
    return graph_of(ops.matmul(param("v", 4), ops.relu(ops.matmul(param("W", 4, 3), data("x", 3)))))


def weighted_sum():
    return graph_of(param("c") - ops.total(param("w", 3) * data("x", 3)))


def distance():
    return graph_of(ops.exp(-ops.total((data("x", 3) - param("c", 3)) ** 2.0)))


def tied():
    shared = param("W", 3, 3)
    return graph_of(ops.matmul(shared, ops.tanh(ops.matmul(shared, data("x", 3)))))


def joined_recurrence():
    xs, h = data("x", 5, 2), ops.local(Type("f64", (3,)))
    x = ops.step_of(xs)
    following = ops.tanh(ops.matmul(param("W", 3, 5), ops.concat(h, x, axis=0)) + param("b", 3))
    (last,), _ = ops.Loop([ops.Carry(h, ops.full(0, (3,), "f64"), following)], {x: xs}, [], 5).closed()
    return graph_of(ops.matmul(param("V", 2, 3), last) + param("c", 2))


def scaling_for(node, rng):
    shape = concrete(node.shape)[-1:]
    return Scaling(rng.normal(size=shape) * 3, rng.uniform(0.5, 4, shape))


def checked_units(graph, seed=0):
    """Scale every input and the result as far as the graph allows, and check both directions of the fold."""
    rng, values = np.random.default_rng(seed), random_inputs(graph, seed=seed)
    params = {name: values[name] for name in graph.named_inputs("param")}
    wanted = {name: scaling_for(node, rng) for name, node in graph.named_inputs("data").items()}
    target = scaling_for(graph.outputs[reserved.RESULT], rng)
    units = foldable_units(graph, {}, wanted, target)

    scaled = {name: scaling.applied(values[name]) for name, scaling in units.inputs.items()}
    expected = evaluate(graph, values | scaled)[reserved.RESULT]
    expected = expected * units.target.scale + units.target.shift if units.target else expected
    folded = units.to_file(params)
    np.testing.assert_allclose(evaluate(graph, values | folded)[reserved.RESULT], expected, rtol=1e-7, atol=1e-9)
    for name, value in units.to_scaled(folded).items():
        np.testing.assert_allclose(value, params[name], rtol=1e-7, atol=1e-9)
    return units


def extent(scaling):
    return "none" if scaling is None else "all" if scaling.shift.any() else "scale"


@pytest.mark.parametrize(
    ("build", "of_input", "of_target"),
    [
        (line, "all", "all"),
        (network, "all", "all"),
        (weighted_sum, "all", "all"),
        (joined_recurrence, "all", "all"),
        (gated_cell, "all", "none"),
        (logistic, "all", "scale"),
        (quadratic, "all", "all"),
        (interaction, "all", "none"),
        (distant_kink, "none", "all"),
        (repeated_product, "scale", "all"),
        (saturation, "scale", "scale"),
        (unbiased, "scale", "scale"),
        (distance, "none", "none"),
        (tied, "none", "none"),
    ],
)
def test_as_much_is_folded_as_the_formula_allows(build, of_input, of_target):
    units = checked_units(build())
    assert (extent(units.inputs.get("x")), extent(units.target)) == (of_input, of_target)


def test_whatever_is_folded_in_a_random_graph_leaves_it_the_same_function():
    folded = [checked_units(random_graph(seed, steps=5, sizes=(1, 2, 3)), seed) for seed in range(150)]
    assert sum(bool(units.inputs or units.target) for units in folded) > 10


def test_a_scaling_that_differs_between_steps_cannot_go_into_weights_that_the_steps_share():
    graph = joined_recurrence()
    by_step = Scaling(np.zeros((5, 1)), np.arange(1.0, 6.0)[:, None])
    with pytest.raises(UnfoldableError):
        Folder(graph, {}).input(random_inputs(graph), "x", by_step)


def test_a_fixed_parameter_absorbs_nothing():
    scaling = Scaling(np.array(2.0), np.array(3.0))
    units = foldable_units(line(), {}, {"x": scaling}, scaling, fixed=["m"])
    assert (units.inputs, units.target) == ({}, None)


def test_standardising_matches_numpy_and_spares_a_constant():
    values = np.random.default_rng(0).normal(1.7e9, 5, (40_000, 2)) * [1, 0] + [0, 0.1]
    rows = np.arange(0, 40_000, 2)
    scaling = standardising(values, rows)
    np.testing.assert_allclose(scaling.shift, values[rows].mean(0), rtol=1e-12)
    np.testing.assert_allclose(scaling.scale, [values[rows, 0].std(), 1], rtol=1e-6)
