"""Every pass keeps values, gradients and NaNs on random graphs, and does work in proportion to their size."""

import random

import numpy as np
import pytest

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate, trace
from mxjit.ir.types import Type
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.pipeline import Pipeline
from tests.random_graphs import assert_same_outputs, random_graph, random_inputs

UNARY = [
    *(ops.exp, ops.exp, ops.exp, ops.log, ops.log, ops.neg, ops.sqrt, ops.sigmoid, ops.tanh, ops.cos, ops.cosh),
    *(ops.erf, ops.gamma, ops.log1p, ops.expm1, ops.softplus, ops.abs_, ops.sinh, ops.acos),
    *(lambda x: 1.0 + x, lambda x: 1.0 - x, lambda x: x - 1.0, lambda x: 1.0 / x, lambda x: 2.0 * x, lambda x: x / 3.0),
    *(lambda x: x**2.0, lambda x: x**-3.0, lambda x: x**0.3, lambda x: 10.0**x, lambda x: 1.0 + ops.exp(x)),
    *(ops.total, ops.mean, lambda x: ops.prod(x, axes=tuple(range(x.rank))), lambda x: ops.total(ops.exp(x))),
    *(
        lambda x: ops.reshaped(x, (*x.shape, 1)[-3:]) if x.rank < 3 else x,
        lambda x: ops.softmax(x, axis=0) if x.rank else x,
    ),
]
BINARY = [
    *(ops.add, ops.add, ops.sub, ops.sub, ops.mul, ops.mul, ops.div, ops.div, ops.pow_),
    lambda a, b: ops.select(ops.lt(0.1, a), b, a),
    lambda a, b: a * ops.exp(b),
    lambda a, b: ops.exp(a) / (ops.exp(a) + ops.exp(b)),
    lambda a, b: ops.matmul(a, b) if a.rank and b.rank == 1 and a.shape[-1:] == b.shape else a * b,
]


def random_expression(seed):
    """Unlike `random_graph`, this wanders outside the ops' domains, and is dense in what the rules look for."""
    rng = random.Random(seed)
    inputs = tuple(ops.declare(name, "data", Type("f64", shape)) for name, shape in (("x", ()), ("y", ()), ("v", (3,))))
    pool = list(inputs)
    for _ in range(rng.randint(3, 9)):
        operands = rng.sample([pool[-1], rng.choice(pool)], 2)
        pool.append(rng.choice(UNARY)(pool[-1]) if rng.random() < 0.6 else rng.choice(BINARY)(*operands))
    return Graph(inputs, {"result": pool[-1]})


def gradient_graph(sample):
    rows = batch(sample)
    summed = rows.returning({**rows.outputs, "sum": ops.total(ops.sin(rows.outputs["result"]))})
    return differentiate(summed, "sum", list(rows.named_inputs()))


def stages(graph, **options):
    pipeline = Pipeline(log=[], **options)
    pipeline.optimize(graph)
    return pipeline.log


def is_tame(values):
    """No overflow, and no value so near 0 or 1 that the original has lost its digits."""
    sizes = np.abs(np.concatenate([np.ravel(value) for node, value in values.items() if node.op is not ops.const]))
    return not ((sizes > 1e3) | (sizes < 1e-3) | (np.abs(sizes - 1) < 1e-4)).any()


@pytest.mark.parametrize("seed", range(40))
def test_every_pass_keeps_values_and_gradients(seed):
    graph = random_graph(seed)
    reference = gradient_graph(graph)
    inputs = random_inputs(reference, seed, batch=3)
    # A pass that changes nothing hands on the same outputs.
    for changed in {tuple(stage.graph.outputs.values()): stage.graph for stage in stages(graph)}.values():
        assert changed.inputs == graph.inputs
        assert_same_outputs(reference, gradient_graph(changed), inputs, 1e-8)
    assert_same_outputs(reference, Pipeline().clean(reference), inputs, 1e-8)


@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_rules_neither_change_results_nor_hide_nans(first):
    compared = 0
    for seed in range(first, first + 100):
        graph = random_expression(seed)
        rewritten, rows = Pipeline().optimize(graph), batch(graph)
        draws = (random_inputs(rows, draw + 3 * seed, batch=1) for draw in range(3))
        tame = [each for each in draws if is_tame(trace(graph, {name: value[0] for name, value in each.items()}))]
        if rewritten is graph or not tame:
            continue
        reference, optimized = gradient_graph(graph), gradient_graph(rewritten)
        for inputs in tame:
            compared += 1
            expected, found = evaluate(reference, inputs), evaluate(optimized, inputs)
            defined = all(np.isfinite(value).all() for value in expected.values())
            for name in expected if defined else ["result"]:
                np.testing.assert_allclose(
                    found[name], expected[name], rtol=1e-6, atol=1e-7, err_msg=f"{seed}\n{graph}"
                )
    assert compared > 50


def test_stages_are_named_and_the_switch_leaves_out_stability():
    x = ops.declare("x", "data", Type("f64"))
    graph = Graph((x,), {"result": ops.sqrt(-ops.log(1.0 / (1.0 + ops.exp(-x))))})
    fired = {stage.name: stage.fired for stage in stages(graph)}
    assert list(fired)[:3] == ["canonicalize", "stabilize", "guard"]
    assert "log_of_sigmoid" in fired["stabilize"]
    assert fired["guard"] == ("guard_root",)
    assert [stage.name for stage in stages(graph, stabilize=False)] == ["canonicalize"]


def test_an_ordinary_network_is_left_as_it_is():
    x, w, b = (
        ops.declare(name, "param", Type("f64", shape)) for name, shape in (("x", (3,)), ("w", (3, 3)), ("b", (3,)))
    )
    graph = Graph((x, w, b), {"result": ops.softmax(ops.matmul(w, ops.relu(ops.matmul(w, x) + b)) / 3.0 + b, axis=0)})
    assert Pipeline().optimize(graph) is graph


@pytest.mark.parametrize(
    "step",
    [
        lambda total, x, i: total + (i + 2.0) * ops.exp(x / (i + 3.0) ** 2),
        lambda total, x, i: ops.sin(total + total) * 0.4,
        lambda total, x, i: ops.select(ops.lt(x, i / 1000), ops.log(x + i), total),
        lambda total, x, i: ops.select(ops.lt(total, 0.0), ops.expm1(total), total) - 0.01,
    ],
    ids=["sum", "shared chain", "cases", "stacked activations"],
)
def test_long_graphs_need_no_recursion_and_grow_by_a_constant_factor(step):
    total = x = ops.declare("x", "data", Type("f64"))
    for i in range(1200):
        total = step(total, x, float(i))
    graph = Graph((x,), {"result": total})
    optimized = Pipeline().optimize(graph)
    assert len(optimized.nodes) < 3 * len(graph.nodes)
    assert_same_outputs(graph, optimized, {"x": 0.7})
