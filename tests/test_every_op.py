"""Every op has all of its rules, and means the same to every emitter as to the interpreter."""

from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch

from mxjit.backends.fx import EagerBackend
from mxjit.backends.native import NativeBackend
from mxjit.backends.triton import TritonBackend, declined
from mxjit.ir import ops, reserved
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS, Op, no_derivative, no_rule
from mxjit.ir.text import parse_graph
from mxjit.ir.types import N, Type
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.step import initial_state
from tests.backends.fx.graphs import examples, random_inputs
from tests.backends.triton.steps import storing_step
from tests.outputs.export.support import model_of, script_of, session_of
from tests.samples import numeric_gradient

ROWS = 3
EXAMPLES = examples()
# The others are notation, which ends at shape inference. Solves are only as exact as their tolerance: see tests/solves.
NAMES = [name for name, op in OPS.items() if "." not in name and op not in ops.SOLVES]


def _with_fixed_sizes(node, args):
    def fixed(shape):
        return tuple(2 if dim == N else dim for dim in shape)

    if node.op is ops.input_:
        return node.rebuilt((), type=Type(node.dtype, fixed(node.shape)))
    if node.op is ops.scan:
        return node.rebuilt(args, body=node.attrs["body"].rewrite(_with_fixed_sizes))
    return node.rebuilt(args, shape=fixed(node.shape)) if "shape" in node.attrs else None


def _as_one_vector(nodes):
    numbers = (ops.indicator(node, "f64") if node.dtype == "bool" else node for node in nodes)
    return ops.concat(*(ops.reshaped(node, [int(np.prod(node.shape))]) for node in numbers), axis=0)


@cache
def whole_sample():
    """One sample's graph with an output for each op, which holds the results of all of its examples."""
    listed = {f"{name} {index}": node for name in NAMES for index, node in enumerate(EXAMPLES[name])}
    graph = Graph((), {}).returning(listed).rewrite(_with_fixed_sizes)
    grouped = {name: [graph.outputs[f"{name} {index}"] for index in range(len(EXAMPLES[name]))] for name in NAMES}
    return graph.returning({name: _as_one_vector(nodes) for name, nodes in grouped.items()})


@cache
def rows():
    return random_inputs(batch(whole_sample()), ROWS)


def row(index):
    data = whole_sample().named_inputs("data")
    return {name: value[index] if name in data else value for name, value in rows().items()}


@cache
def expected():
    each = [evaluate(whole_sample(), row(index)) for index in range(ROWS)]
    return {name: np.stack([results[name] for results in each]) for name in NAMES}


def sample_of(name):
    x = whole_sample().named_inputs()["x"]
    return Graph((x,), {}).returning({reserved.RESULT: whole_sample().outputs[name]})


@cache
def _all_at_once(backend):
    return backend().function(batch(whole_sample()))(rows())


def by_batching(name):
    return evaluate(batch(sample_of(name)), rows())[reserved.RESULT]


def by_text(name):
    return evaluate(parse_graph(str(batch(sample_of(name)))), rows())[reserved.RESULT]


def by_torch(name):
    return _all_at_once(EagerBackend)[name]


def by_c(name):
    return _all_at_once(NativeBackend)[name]


def by_triton(name):
    """A kernel only takes steps, so this one stores the first row's result."""
    pytest.importorskip("triton", reason="triton is not installed")
    fixed = sample_of(name).rewrite(lambda node, _: node.rebuilt((), role="hyper") if node.op is ops.input_ else None)
    step = storing_step(fixed.outputs)
    if name in ("inverse", "det"):
        assert name in declined(step, 1)
        pytest.skip("a Triton kernel declines it, and says so")
    values = {symbol: np.array(value) for symbol, value in row(0).items()} | initial_state(step)
    TritonBackend("cpu").loop(step, {}, 1).run(values, np.zeros(1, np.int64))
    return values[reserved.RESULT][None]


def _exported(name):
    sample = sample_of(name)
    return model_of(sample, rows()), {symbol: rows()[symbol] for symbol in sample.named_inputs("data")}


def by_script(name):
    model, data = _exported(name)
    with torch.no_grad():
        return script_of(model)["load"]()(*map(torch.tensor, data.values())).numpy()


def by_onnx(name):
    model, data = _exported(name)
    return session_of(model).run(None, data)[0]


@pytest.mark.parametrize("emitter", [by_batching, by_text, by_torch, by_c, by_triton, by_script, by_onnx])
@pytest.mark.parametrize("name", NAMES)
def test_an_emitter_agrees_with_the_interpreter(name, emitter):
    if name == "uniform" and emitter in (by_triton, by_script, by_onnx):
        pytest.skip("these draw only as dropout does, and are tested with it")
    found = emitter(name)
    np.testing.assert_allclose(found, expected()[name][: len(found)], 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_an_op_states_every_rule(name):
    op = OPS[name]
    nodes = [node for node, _ in runs(sample_of(name)) if node.op is op]
    assert nodes
    assert all(op.accepts(node.attrs) and not op.accepts({**node.attrs, "other": 0}) for node in nodes)
    assert not any(op.accepts({**node.attrs, key: None}) for node in nodes for key in node.attrs)
    assert op.cost is not no_rule
    if op not in (ops.scan, ops.get):
        assert op.derivative is not no_derivative
        assert op.batching is not no_rule or not nodes[0].args


@pytest.mark.parametrize("name", [name for name in NAMES if name != "detach"])
def test_the_derivative_matches_finite_differences(name):
    sample, inputs = sample_of(name), row(0)
    result = sample.outputs[reserved.RESULT]
    weighted = sample.returning({reserved.RESULT: result * ops.cos(ops.iota(size=result.shape[0], dtype="f64"))})
    floats = [symbol for symbol, node in sample.named_inputs().items() if node.dtype == "f64"]
    found = evaluate(differentiate(weighted, reserved.RESULT, floats), inputs)
    for symbol in floats:
        slopes = numeric_gradient(weighted, reserved.RESULT, inputs, symbol)
        np.testing.assert_allclose(found[reserved.gradient(symbol)], slopes, rtol=1e-6, atol=1e-7)


def test_an_op_that_torch_lacks_needs_only_its_expansion():
    with mock.patch.dict(OPS):
        cube = ops.pointwise("cube", lambda x: x**3, ops.flat, expansion=lambda x: x * x * x + 0.0, torch=None)
        x, rows = ops.declare("x", "data", Type("f64")), np.array([1.0, -2.0])
        sample = Graph((x,), {reserved.RESULT: 2.0 * cube(x + 1.0)})
        by_fx = EagerBackend().function(batch(sample))({"x": rows})[reserved.RESULT]
        scripted = script_of(model_of(sample, {}))["load"]()(torch.tensor(rows))
    assert by_fx.tolist() == scripted.tolist() == [16, -2]


def test_a_derivative_that_was_left_out_is_not_zero():
    careless, x = Op("careless", np.exp, lambda x: x), ops.declare("x", "param", Type("f64"))
    with pytest.raises(InvalidIR, match="careless has no derivative"):
        differentiate(Graph((x,), {"y": careless(x)}), "y")


def test_work_counts_a_body_at_every_step():
    w, x = ops.declare("w", "param", Type("f64", (4, 4))), ops.declare("x", "data", Type("f64", (N, 4)))
    state = ops.local(x.type)
    (last,), _ = ops.Loop([ops.Carry(state, x, ops.tanh(ops.matmul(state, w)))], {}, [], 5).closed()
    graph = Graph((w, x), {"y": ops.total(ops.transposed(last, (1, 0)))})
    assert Work.of(runs(graph), rows=10) == Work(
        calls=12, repeats=8, passes=6, elements=6 * 40, products=5, multiply_adds=5 * 160
    )
