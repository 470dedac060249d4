"""The other forms of a graph's look-ups, against NumPy."""

import numpy as np
import pytest

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.analysis.axes import table_axes
from mxjit.passes.lookups import with_mean_rows, without_lookups

TABLE, IDS = ops.declare("table", "param", Type("f64", (2, 3, 4))), ops.declare("ids", "data", Type("i64", (2, 5)))
VALUES = {"table": np.arange(24.0).reshape(2, 3, 4) ** 2, "ids": np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0]])}


@pytest.mark.parametrize("shared", [0, 1])
def test_sums_of_selections_give_what_look_ups_do(shared):
    rows = ops.take(TABLE, IDS, shared=shared)
    graph = Graph((TABLE, IDS), {"rows": rows, "back": ops.scatter(rows, IDS, shared=shared, size=3)})
    assert all(node.dtype != "i64" for node in without_lookups(graph).nodes)
    np.testing.assert_equal(evaluate(without_lookups(graph), VALUES), evaluate(graph, VALUES))


def test_a_computed_table_within_a_loop_is_found_and_gains_its_mean():
    step, total = ops.step_of(IDS), ops.local(Type("f64", (5, 2, 4)))
    found = ops.take(ops.move_axis(ops.sqrt(TABLE), 1, 0), step, shared=0)
    carry = ops.Carry(total, ops.full(0, total.shape, "f64"), total + found)
    (last,), _ = ops.Loop([carry], {step: IDS}, [], 2).closed()
    graph, roots = Graph((TABLE, IDS), {reserved.RESULT: last}), np.sqrt(VALUES["table"])
    assert table_axes(graph) == {("table", 1): {"ids"}}
    (result,) = evaluate(with_mean_rows(graph, ["ids"]), VALUES | {"ids": np.array([[3] * 5, [1] * 5])}).values()
    np.testing.assert_allclose(result[0], roots.mean(1) + roots[:, 1])
