"""Random models and steps, and the interpreter's answers for them."""

from unittest import mock

import numpy as np
import torch

from mxjit.backends.fx import emit
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.emit import emit as c_of
from mxjit.backends.native.schedule import in_primitives
from mxjit.backends.native.target import host
from mxjit.backends.native.tensors import Costs, build, pullback
from mxjit.backends.native.tensors.calls import Outcome
from mxjit.backends.native.tensors.schedule import Tape, schedule_on_tensors
from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import N
from mxjit.model.family import Loss
from mxjit.module import native
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.graphs import forward_graph, gradient_graph, step_graph
from mxjit.passes.step import Optimizer, initial_state
from tests.backends.models import inputs_of
from tests.random_graphs import random_graph, random_inputs

TOLERANCE = {"f32": 3e-4, "f64": 1e-10}


def assert_close(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert (found[name].shape, found[name].dtype) == (value.shape, value.dtype), name
        scale = max(1.0, np.abs(value[np.isfinite(value)]).max(initial=0))
        np.testing.assert_allclose(found[name], value, rtol=tolerance, atol=tolerance * scale, err_msg=str(name))


def inputs_for(graph, seed, rows):
    inputs = inputs_of(graph, rows, seed) if index_limits(graph) else random_inputs(graph, seed, rows)
    if reserved.WEIGHT in inputs:
        inputs[reserved.WEIGHT] = np.abs(inputs[reserved.WEIGHT])
    return inputs


def check_function(backend, graph, dtype, seed=0, rows=(1, 17, 65)):
    function = backend.function(graph)
    for count in rows:
        inputs = inputs_for(graph, seed, count)
        assert_close(function(inputs), evaluate(graph, inputs), TOLERANCE[dtype])


def random_forward(seed, dtype):
    return forward_graph(random_graph(seed), dtype)


def random_gradient(seed, dtype):
    return gradient_graph(random_graph(seed), Loss("squared"), dtype)


def random_step(seed, dtype):
    return step_graph(
        random_graph(seed), Loss("squared"), Optimizer(clip=seed % 3 > 0, weight_decay=seed % 2 > 0), dtype
    )


def training_inputs(step, seed, rows):
    """(data, everything else)."""
    inputs = inputs_for(step, seed, rows) | initial_state(step)
    settings = {reserved.RATE: 1e-2, reserved.CLIP: 1.0, reserved.DECAY: 0.1}
    inputs |= {name: np.array(value, inputs[name].dtype) for name, value in settings.items() if name in inputs}
    data = {name: inputs.pop(name) for name in step.named_inputs("data")}
    return data, {name: np.array(value) for name, value in inputs.items()}


def interpreted_steps(step, data, values, order, batch_size):
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        values = values | evaluate(step, values | {name: array[rows] for name, array in data.items()})
    return values


def check_loop(backend, step, batch_size, tolerance, seed=0):
    """Two whole batches and a short one."""
    rows = 2 * batch_size + (batch_size + 2) // 3
    data, values = training_inputs(step, seed, rows)
    order = np.random.default_rng(seed).permutation(rows)
    expected = interpreted_steps(step, data, values, order, batch_size)
    expected = {name: value.copy() for name, value in expected.items()}
    backend.loop(step, data, batch_size).run(values, order)
    assert_close(values, expected, tolerance)


def data_first(graph):
    return Graph(tuple(sorted(graph.inputs, key=lambda node: N not in node.shape)), graph.outputs)


def on_tensors(graph, wanted, blocking, target):
    """Kernels that share out even the smallest batch, and have no eager code to fall back on."""
    with mock.patch.object(Costs, "rows_per_shard", return_value=1):
        return native.Native(graph, build(graph, wanted, blocking, target, native.host()), eager=None)


def source_on_tensors(graph, target):
    blocking = Blocking(target.vector_bytes, None, 3)
    return c_of(schedule_on_tensors(in_primitives(data_first(graph)), target, blocking, Tape()))


def check_on_tensors(graph, vectors, saves=False, target=None, rows=(1, 5, 37)):
    """Values and every gradient, in blocks of so many vectors of rows or, with none, along each row."""
    graph, target, dtype = data_first(graph), target or host(), graph.inputs[0].dtype
    lanes = target.vector_bytes // (4 if dtype == "f32" else 8)
    blocking = Blocking(vectors * lanes or 1, None, 3, rows_in_lanes=vectors > 0)
    with mock.patch.object(pullback, "SAVING_COST", 0 if saves else 1e9):
        code = on_tensors(graph, graph.named_inputs(), blocking, target).call
    for count in rows:
        inputs = {
            name: torch.tensor(value, requires_grad=True) for name, value in random_inputs(graph, 0, count).items()
        }
        found, expected = (_with_gradients(each, inputs) for each in (code, emit(graph).forward))
        assert_close(found, expected, TOLERANCE[dtype])


def _with_gradients(code, inputs):
    (result,) = code(*inputs.values())
    cotangent = torch.arange(result.numel(), dtype=result.dtype).cos().reshape(result.shape)
    gradients = torch.autograd.grad(result, list(inputs.values()), cotangent, materialize_grads=True)
    return {name: value.detach().numpy() for name, value in zip(["result", *inputs], [result, *gradients], strict=True)}


def kernels_of(graph, blocking):
    """For every gradient. They share out even the smallest batch, and save all that they can."""
    wanted = [name for name, node in graph.named_inputs("param", "data").items() if node.dtype != "i64"]
    with mock.patch.object(Costs, "rows_per_shard", return_value=1), mock.patch.object(pullback, "SAVING_COST", 0):
        return build(graph, wanted, blocking, host(), native.host())


def check_kernels(graph, kernels, rows, seeded=None):
    """All outputs, and the gradients from the cotangents of some, against torch's own differentiation."""
    args = [torch.tensor(value, requires_grad=value.dtype.kind == "f") for value in inputs_of(graph, rows).values()]
    expected = emit(graph).forward(*args)
    outputs = [each.new_full(each.shape, torch.nan) for each in expected]
    tape = [outputs[0].new_empty(-(-rows // kernels.block_rows), kernels.tape_size)] if kernels.tape_size else []
    assert kernels.forward.run((*args, *outputs, *tape), 2) == Outcome.DONE
    backward, sources = kernels.backward_from(seeded) if seeded else (kernels.backward, kernels.differentiated)
    results = [expected[index] for index in seeded or kernels.seeded]
    cotangents = [torch.arange(each.numel(), dtype=each.dtype).cos().reshape(each.shape) for each in results]
    gradients = [torch.full_like(args[index], torch.nan) for index in sources]
    assert backward.run((*args, *cotangents, *gradients, *([] if seeded else tape)), 2) == Outcome.DONE
    expected += torch.autograd.grad(results, [args[index] for index in sources], cotangents)
    found, wanted = (dict(enumerate(t.detach().numpy() for t in each)) for each in ([*outputs, *gradients], expected))
    assert_close(found, wanted, TOLERANCE[Elements.of(graph).dtype])
