"""Training and evaluation, rows that only fill a batch up, and free lengths."""

import numpy as np
import pytest

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.text import parse_graph
from mxjit.ir.types import Type
from mxjit.model.family import loss_for
from mxjit.passes import graphs
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.decompose import decompose
from mxjit.passes.modes import in_mode, with_lengths

RNG = np.random.default_rng(0)


def centring():
    """A sample less its batch's mean, or outside training less the last such mean."""
    x, w = ops.declare("x", "data", Type("f64", (3,))), ops.declare("w", "param", Type("f64", (3,)))
    kept, present = ops.declare("m", "statistic", x.type), ops.declare(reserved.PRESENT, "data", Type("f64"))
    training = ops.lt(0.0, ops.declare(reserved.TRAINING, "hyper", Type("f64")))
    mean = ops.select(training, ops.over_rows(x * w * present) / ops.over_rows(present), kept)
    return Graph((x, w, kept), {}).returning({reserved.RESULT: ops.total((x * w - mean) ** 2.0), "m": mean})


def test_each_mode_has_its_own_statistics():
    values = {"x": RNG.normal(size=(5, 3)), "w": np.ones(3), "m": np.arange(3.0)}
    trained, tested = (graphs.forward_graph(in_mode(centring(), training=mode), "f64") for mode in (True, False))
    assert list(trained.named_inputs()) == list(tested.named_inputs()) == list(values)
    found = evaluate(trained, values)
    np.testing.assert_allclose(found["m"], values["x"].mean(0))
    np.testing.assert_allclose(found[reserved.RESULT], ((values["x"] - values["x"].mean(0)) ** 2).sum(1))
    (result,) = evaluate(tested, values).values()
    np.testing.assert_allclose(result, ((values["x"] - values["m"]) ** 2).sum(1))


def test_rows_without_weight_are_no_part_of_a_statistic():
    graph, x = graphs.gradient_graph(centring(), loss_for(None), "f64"), RNG.normal(size=(6, 3))
    shared = {"w": np.ones(3), "m": np.zeros(3), reserved.TRAINING: 1.0}
    short, filled = (
        evaluate(graph, {**shared, "x": x[: len(weight)], reserved.WEIGHT: weight, reserved.TARGET: 0 * weight})
        for weight in (np.ones(4), np.array([1.0, 1, 1, 1, 0, 0]))
    )
    for name in ("m", reserved.gradient("w"), reserved.BATCH_LOSS):
        np.testing.assert_allclose(filled[name], short[name])


@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_free_length_means_what_its_number_would(length):
    x = ops.declare("x", "data", Type("f64", ("T", 2)))
    pairs = ops.windows(x, axis=0, count="T", size=2, start=-1, stride=1, dilation=1, fill=0.0)
    back = ops.overlap(pairs, axis=0, length="T", start=0, stride=1, dilation=1)
    step, total = ops.step_of(back), ops.local(Type("f64", (2,)))
    carry = ops.Carry(total, ops.full(0, (2,), "f64"), ops.tanh(total + step))
    _, (history,) = ops.Loop([carry], {step: back}, [carry.following], "T").closed()
    sample = Graph(
        (x,), {reserved.RESULT: ops.mean(ops.softmax(ops.matmul(x, ops.move_axis(history, 0, 1)), axis=1) ** 2.0)}
    )
    graph, values = graphs.forward_graph(sample, "f64"), {"x": RNG.normal(size=(3, length, 2))}
    want = evaluate(graphs.forward_graph(decompose(with_lengths(sample, {"T": length})), "f64"), values)
    for each in (graph, parse_graph(str(graph)), decompose(graph)):
        np.testing.assert_allclose(evaluate(each, values)[reserved.RESULT], want[reserved.RESULT])


def test_an_index_is_held_to_its_shortest_table():
    ids = ops.declare("ids", "data", Type("i64", (4,)))
    long, short = (ops.declare(f"table{size}", "param", Type("f64", (size,))) for size in (9, 5))
    step, total = ops.step_of(ids), ops.local(Type("f64"))
    carry = ops.Carry(total, ops.number(0), total + ops.take(short, step, shared=0))
    (last,), _ = ops.Loop([carry], {step: ids}, [], 4).closed()
    result = last + ops.take(long, ops.element(ids, 0, 1), shared=0)
    assert index_limits(Graph((), {}).returning({reserved.RESULT: result})) == {"ids": 5}
