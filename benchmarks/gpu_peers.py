"""The ways to train on a GPU that we are timed against, and our side of the same work.

Each gives a function that takes a step on every batch of `order` and returns the mean loss. Shuffling is left out
on all sides, and sending the order to the device is counted on all. The models of one call share the order and
differ in their rate, as in a grid of settings.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks import ours
from benchmarks.peers import TORCH_LOSSES, jax_training, seeded_model, tensors
from mxjit.backends.choice import named_backend
from mxjit.backends.triton import TritonBackend
from mxjit.ir import reserved
from mxjit.model.initial import initial_values
from mxjit.passes.step import initial_state
from mxjit.timing import SETTINGS

WARM_UP_STEPS = 3


def rates(models):
    return np.linspace(1e-3, 2e-3, models, dtype=np.float32)


def jax_scan(workload, order, *, flat, models=1):
    """`jit` of `scan`, under `vmap` for several models. Products are in float32, which is not JAX's default."""
    state, train = jax_training(workload, flat)
    xs, ys = (jnp.asarray(tensor.numpy()) for tensor in tensors(workload))
    own_rates = jnp.asarray(rates(models) if models > 1 else rates(1)[0])
    if models > 1:
        state = jax.tree.map(lambda leaf: jnp.stack([leaf] * models), state)
        train = jax.vmap(train, in_axes=(0, None, None, None, 0))
    train = jax.jit(train)

    def run():
        nonlocal state
        with jax.default_matmul_precision("highest"):
            state, losses = train(state, order.reshape(-1, workload.batch_size), xs, ys, own_rates)
        return float(np.mean(np.asarray(losses)))

    return run


def cuda_graph(workload, order, device="cuda"):
    """A step of hand-written PyTorch with fused Adam, captured once. On the CPU it is only called."""
    model, criterion = seeded_model(workload).to(device), TORCH_LOSSES[workload.loss]
    xs, ys = (tensor.to(device) for tensor in tensors(workload))
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=device != "cpu")
    batches = torch.from_numpy(order).view(-1, workload.batch_size)
    sent, total = batches.to(device, copy=True), torch.zeros((), device=device)
    index = torch.zeros(1, dtype=torch.int64, device=device)

    def step():
        rows = sent.index_select(0, index)[0]
        optimizer.zero_grad()
        loss = criterion(model(xs[rows]), ys[rows])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        total.add_(loss.detach())
        index.add_(1)

    advance = step if device == "cpu" else captured(step)

    def run():
        sent.copy_(batches)
        index.zero_()
        total.zero_()
        for _ in range(len(batches)):
            advance()
        return total.item() / len(batches)

    return run


def captured(step):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            step()
    stream.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def triton_kernel(workload, order, *, models=1, device="cuda"):
    step, data, values = _our_models(workload, models)
    group = TritonBackend(device).loops(step, [data] * models, workload.batch_size)
    return lambda: _mean_loss(lambda: group.run(values, [order] * models), values, len(order))


def compiled_step(workload, order, *, device="cuda", matmul_precision="float32"):
    step, data, values = _our_models(workload, 1)
    loop = named_backend("inductor", device, matmul_precision=matmul_precision).loop(step, data, workload.batch_size)
    return lambda: _mean_loss(lambda: loop.run(values[0], order), values, len(order))


def _our_models(workload, models):
    program = ours.program_of(workload)
    step, (x, y) = ours.step_of(program, workload), workload.data()
    start = initial_values(program, seed=0) | initial_state(step) | SETTINGS
    values = [
        {name: np.array(value, np.float32) for name, value in (start | {reserved.RATE: rate}).items()}
        for rate in rates(models)
    ]
    return step, {"x": x, reserved.TARGET: y}, values


def _mean_loss(train, values, rows):
    for own in values:
        own[reserved.TOTAL_LOSS][...] = 0
    train()
    return sum(float(own[reserved.TOTAL_LOSS]) for own in values) / (rows * len(values))
