"""mxjit's side of the training benchmarks, from the formula's text on."""

from mxjit.backends.choice import choose_backend
from mxjit.ir import reserved
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.objective import with_head
from mxjit.passes.step import Optimizer
from mxjit.reading import read
from mxjit.timing import epochs_of

# `auto` chooses as it would for a fit of this many epochs.
EPOCHS = 200


def program_of(workload):
    result = {"outputs": workload.classes} if workload.loss == "cross_entropy" else {"result_shape": ()}
    reading = read(workload.formula, shapes=workload.shapes, inputs=list(workload.levels) or None)
    inputs = dict.fromkeys(workload.levels or ["x"], workload.shape)
    return reading.specialize(inputs, hidden=workload.hidden, levels=workload.levels, **result)


def step_of(program, workload):
    sample = with_head(program.graph, "sigmoid") if program.open_head else program.graph
    return step_graph(sample, Loss(workload.loss), Optimizer(), "f32")


def compiled(workload, backend):
    program = program_of(workload)
    step, size = step_of(program, workload), workload.batch_size
    choice = choose_backend(step, steps=EPOCHS * workload.batches, batch_size=size, asked=backend)
    x, y = workload.data()
    inputs = dict(zip(workload.levels, x.T, strict=True)) if workload.levels else {"x": x}
    return epochs_of(program, step, choice.backend, {**inputs, reserved.TARGET: y}, size)
