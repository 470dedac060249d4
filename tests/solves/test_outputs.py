"""Solves under torch, in training steps, in model files and in exports."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
import torch

from mxjit.backends.fx import EagerBackend, emit
from mxjit.backends.native import NativeBackend
from mxjit.ir import ops, reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.model.family import Loss
from mxjit.outputs.export import to_bytes
from mxjit.outputs.export.script import MODULES
from mxjit.outputs.export.script.copying import source_of
from mxjit.outputs.storage.fields import Invalid, Place
from mxjit.outputs.storage.graphs import GRAPH
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.graphs import forward_graph, step_graph
from mxjit.passes.solves.building import root_of
from mxjit.passes.step import Optimizer, initial_state
from tests.outputs.export.support import model_of, script_of
from tests.solves.systems import NUMBER, SYSTEMS, inputs_of, kepler, neural, sample_of, scalar_problem, with_accuracy

CASES = {
    **{
        name: (sample_of(SYSTEMS[name]), inputs_of(SYSTEMS[name]))
        for name in ("forced, from a learnt origin", "a short infusion after a lag", "a threshold of the state")
    },
    "stiff": (scalar_problem(lambda t, y, k: 1e5 * (k * t - y), 0), {"t": np.full(2, 2.0), "k": np.full(2, 3.0)}),
    "neural": neural(),
    "root": (kepler((2,)), {"M": np.array([[0.3, 2.0], [5.0, -1.0]]), "e": np.array(0.7)}),
}


def tensors_for(sample, values):
    return {name: torch.tensor(values[name], requires_grad=True) for name in sample.named_inputs()}


def assert_as_interpreted(sample, values, result, tensors):
    wanted = evaluate(differentiate(batch(sample), "result", tensors), values)
    np.testing.assert_allclose(result.detach(), wanted["result"], 1e-7, 1e-12)
    for name, slopes in zip(tensors, torch.autograd.grad(result.sum(), list(tensors.values())), strict=True):
        np.testing.assert_allclose(slopes, wanted[reserved.gradient(name)], 1e-5, 1e-6, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_torch_code(name):
    sample, values = CASES[name]
    tensors = tensors_for(sample, values)
    assert_as_interpreted(sample, values, emit(forward_graph(sample, "f64"))(*tensors.values())[0], tensors)


@pytest.mark.parametrize("name", CASES)
def test_a_script(name):
    sample, values = CASES[name]
    model = script_of(model_of(sample, values))["load"]()
    data = {
        symbol: each for symbol, each in tensors_for(sample, values).items() if symbol in sample.named_inputs("data")
    }
    assert_as_interpreted(sample, values, model(*data.values()), data | dict(model.named_parameters()))


def test_the_solver_shares_no_name_with_the_rest_of_a_script():
    counts = Counter(name for module in MODULES for name in source_of(module).definitions)
    assert {counts[name] for module in MODULES if "solving" in module for name in source_of(module).definitions} == {1}


def test_later_calls_in_c_give_the_same():
    code = emit(forward_graph(scalar_problem(lambda t, y, k: -k * y), "f32"))
    t, k = torch.tensor([0.5, 2.0]), torch.tensor([1.0, 3.0])
    for each in [code] * 5 + [copy.deepcopy(code), pickle.loads(pickle.dumps(code))]:
        torch.testing.assert_close(each(t, k)[0], torch.exp(-k * t))
    assert code(t[:0], k[:0])[0].shape == (0,)


def test_second_derivatives_and_torch_func():
    code = emit(forward_graph(scalar_problem(lambda t, y, k: ops.indicator(ops.lt(t, k), "f64") - k * y, 0), "f64"))
    t, k = torch.tensor([2.0]).double(), torch.tensor([0.7]).double()

    def exact(t, k):
        return (-torch.expm1(-k * k) / k * torch.exp(-k * (t - k))).sum()

    found, wanted = (torch.autograd.functional.hessian(f, (t, k)) for f in (lambda *x: code(*x)[0].sum(), exact))
    torch.testing.assert_close(found, wanted, rtol=1e-6, atol=0)
    rates = torch.stack([k, 2 * k])
    found, wanted = (
        torch.func.vmap(torch.func.grad(f))(rates) for f in (lambda k: code(t, k)[0].sum(), lambda k: exact(t, k))
    )
    torch.testing.assert_close(found, wanted, rtol=1e-6, atol=0)


def test_a_gradient_penalty_through_the_adjoint():
    sample, values = neural()
    code, (x, t, w, b, v) = emit(forward_graph(sample, "f64")), tensors_for(sample, values).values()

    def penalty(b):
        return (
            torch.autograd.grad(code(x, t.detach(), w, b, v)[0].square().sum(), x, create_graph=True)[0].square().sum()
        )

    (slopes,), change = torch.autograd.grad(penalty(b), b), 1e-4 * torch.ones_like(b)
    torch.testing.assert_close(slopes @ change, (penalty(b + change) - penalty(b - change)) / 2, rtol=1e-4, atol=0)


def test_torch_compile_takes_a_solve_whole():
    sample, values = CASES["neural"]
    tensors = tensors_for(sample, values)
    compiled = torch.compile(emit(forward_graph(sample, "f64")).forward, backend="aot_eager", fullgraph=True)
    assert_as_interpreted(sample, values, compiled(*tensors.values())[0], tensors)


def test_adam_trains_a_neural_ode_alike_on_both_back_ends():
    sample, values = neural()
    step = step_graph(sample, Loss("squared"), Optimizer(), "f32")
    data = {
        name: each.astype("f4") for name, each in (values | {reserved.TARGET: -values["x"]}).items() if len(each) == 3
    }
    ends = []
    for backend in (EagerBackend(), NativeBackend()):
        state = {name: np.full(node.shape, 0.01, "f4") for name, node in step.named_inputs("hyper").items()}
        state |= initial_state(step) | {name: values[name].astype("f4") for name in "WbV"}
        backend.loop(step, data, 2).run(state, np.tile(np.arange(3), 2))
        ends.append(state)
    np.testing.assert_allclose(ends[0]["W"], ends[1]["W"], 0, 1e-4)
    before, after = (
        evaluate(batch(sample), values | {name: each[name] for name in "WbV"}) for each in (values, ends[1])
    )
    assert np.square(after["result"] + values["x"]).sum() < np.square(before["result"] + values["x"]).sum()


@pytest.mark.parametrize(
    ("old", "new"),
    [("steps=50000", "steps=50000000000"), ("rtol=1e-08", "rtol=nan"), ("guards=", "other="), ('"A", 1', '"A", 2')],
)
def test_a_file_with_a_faulty_solve_is_refused(old, new):
    text = GRAPH.write(CASES["a short infusion after a lag"][0], Place({}))
    assert str(GRAPH.read(text, Place({}))) == text
    with pytest.raises(Invalid):
        GRAPH.read(text.replace(old, new), Place({}))


def test_onnx_refuses():
    with pytest.raises(OptionError, match="ONNX cannot solve"):
        to_bytes(model_of(*CASES["root"]), ".onnx")


def test_a_model_file_limits_the_work_of_solves():
    patient = with_accuracy(scalar_problem(lambda t, y, k: -k * y), steps=ops.MOST_STEPS)
    with pytest.raises(Invalid, match="at most 50,000 steps"):
        GRAPH.read(str(patient), Place({}))

    def nested(x, depth):
        y = ops.local(NUMBER)
        return root_of(y, nested(y, depth - 1) - x, ops.number(0)) if depth else x

    x = ops.declare("x", "data", NUMBER)
    GRAPH.read(str(Graph((x,), {"result": nested(x, 2)})), Place({}))
    with pytest.raises(Invalid, match="at most 2 deep"):
        GRAPH.read(str(Graph((x,), {"result": nested(x, 3)})), Place({}))
