"""What a model file admits of look-ups, windows, statistics, several results and free lengths."""

import numpy as np
import pytest

from mxjit.backends.native import NativeBackend
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Type
from mxjit.outputs.storage.fields import Invalid, Place
from mxjit.outputs.storage.graphs import GRAPH, graph_field
from mxjit.passes.graphs import forward_graph
from mxjit.passes.patterns import library


def declared(name, role, *shape, dtype="f64"):
    return ops.declare(name, role, Type(dtype, shape))


X, TABLE, KEPT = declared("x", "data", 3), declared("E", "param", 4, 2), declared("m", "statistic", 3)
IDS, STEPS = declared("ids", "data", 3, dtype="i64"), declared("x", "data", "T")
FREE = graph_field(free=True)


def graph_of(result, **others):
    return Graph((), {}).returning({reserved.RESULT: result, **others})


def slid(x=X, **changes):
    geometry = {"axis": 0, "count": 3, "size": 2, "start": 0, "stride": 1, "dilation": 1, "fill": 0.0}
    return ops.windows(x, **geometry | changes)


def counting(length):
    state = ops.local(X.type)
    return ops.Loop([ops.Carry(state, X, ops.sin(state))], {}, [], length).results()[0]


@pytest.mark.parametrize(
    ("field", "graph"),
    [
        (GRAPH, graph_of(ops.take(TABLE, IDS, shared=0), **{"result.2": slid()})),
        (GRAPH, graph_of(X - KEPT, m=ops.over_rows(X * declared(reserved.PRESENT, "data")))),
        (FREE, graph_of(slid(STEPS, count="T") + ops.count_of(["T"], "f64"))),
        (graph_field(reserved.LOSS), Graph((X,), {reserved.LOSS: ops.total(X)})),
    ],
)
def test_what_the_front_end_makes_comes_back(field, graph):
    assert str(field.read(field.write(graph, Place({})), Place({}))) == str(graph)


HARMFUL = {
    "function of your own": graph_of(ops.call(X, function="Encoder", shape=(3,), lead=0, stream=0, dtype="f64")),
    "typed IR": graph_of(library.gelu_tanh(X)),
    "such as 'row.key'": graph_of(ops.take(TABLE, declared(reserved.ROW_KEY, "data", dtype="i64"), shared=0)),
    "such as 'ids'": graph_of(ops.take(TABLE, declared("ids", "param", dtype="i64"), shared=0)),
    "such as 'row.present'": graph_of(declared(reserved.PRESENT, "data", 3)),
    "such as 'W'": graph_of(STEPS * declared("W", "param", "T")),
    "positive sizes": graph_of(STEPS * ops.total(ops.iota(size="T2", dtype="f64"))),
    "length of an input": graph_of(counting("T")),
    "length of an input.": graph_of(counting("N")),
    "further results": graph_of(X, **{"result.3": X}),
    "further results.": Graph((X, KEPT), {"m": KEPT, reserved.RESULT: X}),
    "all together": graph_of(KEPT, m=X),
    "keeps its shape": graph_of(KEPT, m=ops.total(KEPT)),
    "holds at most": graph_of(slid(stride=2**61)),
    "holds at most.": graph_of(slid(start=-(2**61))),
    "holds at most..": graph_of(ops.overlap(slid(), axis=0, length=3, start=0, stride=1, dilation=2**40)),
    "holds at most...": graph_of(ops.scatter(X, IDS, shared=0, size=2**40)),
    "taps": graph_of(sum((ops.total(slid(count=300, size=300, start=k)) for k in range(300)), X)),
    "operations": graph_of(ops.indicator(ops.top(ops.iota(size=2**20, dtype="f64"), axis=0, k=1), "f64")),
}


@pytest.mark.parametrize("fault", HARMFUL)
def test_what_it_cannot_make_is_neither_written_nor_read(fault):
    for attempt, value in ((FREE.write, HARMFUL[fault]), (FREE.read, str(HARMFUL[fault]))):
        with pytest.raises(Invalid, match=fault.rstrip(".")):
            attempt(value, Place({}))


def test_only_some_graphs_may_have_a_free_length():
    with pytest.raises(Invalid, match="positive sizes"):
        GRAPH.read(str(graph_of(STEPS)), Place({}))


def test_generated_code_does_not_follow_a_position_that_a_file_leaves_unguarded():
    index = ops.cast(X, dtype="i64")
    text = str(graph_of(ops.scatter(ops.take(TABLE, index, shared=0), index, shared=0, size=4)))
    run = NativeBackend().function(forward_graph(GRAPH.read(text, Place({})), "f64"))
    x = np.array([[1e15, -1e15, np.nan], [0, 1, 1]])
    assert run({"x": x, "E": np.ones((4, 2))})[reserved.RESULT][1, :, 0].tolist() == [1, 2, 0, 0]
