"""Every op through both writers, against the interpreter."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import NUMPY_DTYPES, Type, concrete
from mxjit.outputs.export.script.names import MODULE_ATTRIBUTES
from mxjit.outputs.storage.fields import Place
from mxjit.outputs.storage.schema import GRAPH
from mxjit.passes import batching
from tests.outputs.export.support import model_of, script_of, session_of
from tests.random_graphs import random_graph
from tests.reading.meaning.support import specialized

ROWS = 3
CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[2] / "reading/meaning/formulas.jsonl").read_text("utf-8").splitlines()
]
X = ops.declare("x", "data", Type("f64", (3,)))


def assert_exports_agree(graph, draw, tolerance=1e-8):
    data = {name: node for name, node in graph.named_inputs("data").items() if node.dtype == "f64"}
    values = {name: draw(concrete(node.shape)) for name, node in graph.named_inputs("param").items()}
    batch = {name: draw((ROWS, *node.shape)) for name, node in data.items()}
    modes = {"row.key": 0, "mode.draw": 0, "mode.training": 0}
    rows = [values | modes | {name: each[row] for name, each in batch.items()} for row in range(ROWS)]
    expected = np.stack([evaluate(graph, row)["result"] for row in rows])
    model = model_of(GRAPH.read(GRAPH.write(graph, Place({})), Place({})), values)  # as after saving and loading
    with torch.no_grad():
        found = script_of(model)["load"]()(*map(torch.tensor, batch.values())).numpy()
    np.testing.assert_allclose(found, expected, tolerance, 1e-11, strict=True, err_msg="script")
    np.testing.assert_allclose(
        session_of(model).run(None, batch)[0], expected, tolerance, 1e-11, strict=True, err_msg="ONNX"
    )


def drawing(low, high):
    rng = np.random.default_rng(0)
    return lambda shape: np.asarray(rng.uniform(low, high, shape))


def graph_of(result):
    return Graph((X,), {}).returning({"result": result})


@pytest.mark.parametrize(
    "name",
    "log1p expm1 sinh cosh asinh acosh atanh atan asin acos erf erfc lgamma tan tanh sigmoid softplus gelu".split(),  # noqa: SIM905
)
def test_onnx_has_functions_in_full_precision(name):
    sizes = np.array([0, 1e-200, 1e-9, 0.3, 0.999, 1, 1.9, 2.1, 3.5, 25.3, 200.25, 1e200 if name != "tan" else 7])
    x = np.concatenate([sizes, -sizes]).reshape(-1, 3)
    graph = graph_of(OPS[name](X))
    expected = [evaluate(graph, {"x": row})["result"] for row in x]
    found = session_of(model_of(graph, {})).run(None, {"x": x})[0]
    np.testing.assert_allclose(found, expected, 1e-11, 1e-13 * (name in ("lgamma", "tanh", "tan")))


def test_matrices_that_need_pivoting_or_are_singular():
    x = np.array(
        [[[0, 2, 0], [1, 0, 0], [0, 0, 4]], [[0, 0, 1], [3, 0, 0], [0, 2, 0]], [[1, 2, 3], [2, 4, 6], [1, 0, 1.0]]]
    )
    matrix = ops.declare("x", "data", Type("f64", (3, 3)))
    for op, expected in ((ops.det, [-8, 6, 0]), (ops.inverse, [*np.linalg.inv(x[:2]), np.full((3, 3), math.nan)])):
        model = model_of(Graph((matrix,), {"result": op(matrix)}), {})
        np.testing.assert_allclose(session_of(model).run(None, {"x": x})[0], expected, atol=1e-14)
        np.testing.assert_allclose(script_of(model)["load"]()(torch.tensor(x)), expected, atol=1e-14)


def test_carries_that_swap_or_are_kept_before_they_change():
    a, b, c = (ops.local(X.type) for _ in range(3))
    carries = [ops.Carry(a, X, ops.sin(b)), ops.Carry(b, X * 2, a + b), ops.Carry(c, X * 3, a)]
    last, kept = ops.Loop(carries, {}, [b * c, a], 4).closed()
    assert_exports_agree(graph_of(ops.concat(ops.stack(last, 0), *kept, axis=0)), drawing(-1, 1))


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs(seed):
    graph = random_graph(seed, steps=10, sizes=(1, 2, 3, 5))
    assert_exports_agree(graph, drawing(-1, 1))


@pytest.mark.parametrize("case", [each for each in CASES if each["group"] != "standard"], ids=lambda case: case["id"])
def test_reference_formulas(case):
    inputs = {name: tuple(shape) for name, shape in case["inputs"].items()}
    shapes = inputs | {name: tuple(shape) for name, shape in case["params"].items()}
    program = specialized(case["formula"], inputs, inputs=list(inputs), shapes=shapes)
    assert_exports_agree(program.graph, drawing(0.5, 1.5))


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("y = w·flatten(ReLU(Conv1d(x)))", (6, 2)),
        ("y = w·flatten(Conv2d(x))", (2, 5, 5)),
        ("y = w·GRU(x) + v·RNN(x)", (3, 2)),
        ("y = MultiHeadAttention(x, heads=2, causal=1)", (3, 4)),
        ("y = " + " + ".join(f"a_{{{k}}} sin({k} x)" for k in range(1, 300)), ()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_layers_and_long_formulas(formula, shape):
    assert_exports_agree(specialized(formula, {"x": shape}).graph, drawing(0.1, 1.9))


def test_dropout_inside_a_recurrence():
    graph = specialized("h_t = Dropout(tanh(W x_t + U h_{t-1}), 0.5); y = h_T", {"x": (4, 2)}).graph
    assert_exports_agree(graph, drawing(-1, 1))
    model = script_of(model_of(graph, {"W": np.ones((4, 2)), "U": np.ones((4, 4))}))["load"]().train()
    assert 0.3 < (model(torch.ones(100, 4, 2).double()) == 0).double().mean() < 0.7


def test_no_parameter_can_hide_an_attribute_of_a_module():
    assert {name for name in dir(torch.nn.Module()) if not name.startswith("_")} <= MODULE_ATTRIBUTES


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f64", 1e-12)])
def test_the_ops_that_take_a_size_take_a_free_one(dtype, tolerance):
    x, ids = ops.declare("x", "data", Type("f64", ("T", 2))), ops.declare("ids", "data", Type("i64", ("T",)))
    at = {"axis": 0, "start": -2, "stride": 1, "dilation": 2}
    patches = ops.windows(x, count="T", size=3, fill=0.0, **at)
    step = ops.local(Type("f64"))
    parts = [
        *(ops.strided(x, 0, start, "T", stride, 7.0) for start, stride in ((3, 1), (-3, 1), (1, 2))),
        ops.overlap(ops.sin(patches), length="T", **at),
        ops.max_(ops.windows(x, axis=0, count="T", size=3, start=-2, stride=1, dilation=1, fill=-math.inf), axes=(1,)),
        ops.contract(patches, ops.declare("W", "param", Type("f64", (3, 2))), spec="tkc,kc->tc"),
        ops.scatter(ops.take(x, ids, shared=0) * x, ids, shared=0, size="T"),
        ops.indicator(ops.top(x, axis=0, k=2), "f64") / ops.count_of(["T", 3], "f64") + ops.flip(x, axis=0),
        x + ops.Loop([ops.Carry(step, ops.number(1), ops.cos(step))], {}, [], "T").results()[0],
    ]
    graph, rng = Graph((x, ids), {}).returning({"result": ops.concat(*parts, axis=1)}), np.random.default_rng(0)
    model = model_of(graph, weights := {"W": rng.normal(size=(3, 2))}, dtype)
    module, session = script_of(model)["load"](), session_of(model)
    for length in (1, 2, 6):
        rows = {
            "x": rng.normal(size=(2, length, 2)).astype(NUMPY_DTYPES[dtype]),
            "ids": rng.integers(length, size=(2, length)),
        }
        expected = evaluate(batching.batch(graph), rows | weights)["result"]
        np.testing.assert_allclose(module(*map(torch.tensor, rows.values())).detach(), expected, tolerance, tolerance)
        np.testing.assert_allclose(session.run(None, rows)[0], expected, tolerance, tolerance)
