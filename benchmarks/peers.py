"""The hand-written ways to train. Each gives a function that shuffles, runs one epoch and returns its mean loss.

All do the same work in float32: Adam at a rate of 1e-3, with the gradient's norm clipped at 1.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.flatten_util import ravel_pytree
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

TORCH_LOSSES = {
    "squared": functional.mse_loss,
    "bce": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
}
JAX_LOSSES = {
    "squared": lambda y, t: (y - t) ** 2,
    "bce": lambda z, t: jax.nn.softplus(z) - z * t,
    "cross_entropy": lambda z, t: -(jax.nn.log_softmax(z) * jax.nn.one_hot(t, z.shape[1])).sum(1),
}


def seeded_model(workload):
    torch.manual_seed(0)
    return workload.torch_model()


def tensors(workload):
    x, y = map(torch.from_numpy, workload.data())
    return x, y.long() if workload.loss == "cross_entropy" else y


def torch_epoch(model, loss_of, optimizer, batches, threads, **clipping):
    torch.set_num_threads(threads)
    parameters, losses = list(model.parameters()), []
    for x, y in batches():
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, **clipping)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).mean().item()


def textbook(workload, threads):
    """A DataLoader and the default Adam, as in scripts/."""
    model, criterion = seeded_model(workload), TORCH_LOSSES[workload.loss]
    loader = DataLoader(TensorDataset(*tensors(workload)), workload.batch_size, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters())
    return partial(torch_epoch, model, lambda x, y: criterion(model(x), y), optimizer, lambda: loader, threads)


def tuned(workload, threads, compiled=False):
    """Slices of shuffled tensors and fused Adam; with `compiled`, torch.compile on the model and its loss."""
    model, criterion, (xs, ys) = seeded_model(workload), TORCH_LOSSES[workload.loss], tensors(workload)
    model.to(memory_format=torch.channels_last)  # only a convolution's kernel has such a layout

    def batches():
        order = torch.randperm(len(xs))
        return zip(xs[order].split(workload.batch_size), ys[order].split(workload.batch_size), strict=True)

    def loss_of(x, y):
        return criterion(model(x), y)

    if compiled:
        torch.compiler.reset()  # every workload shares this code object, and with it one recompile limit
        loss_of = torch.compile(loss_of, dynamic=False)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return partial(torch_epoch, model, loss_of, optimizer, batches, threads, foreach=True)


def jax_training(workload, flat):
    """The first state, and a scan over batches. With `flat`, the parameters and Adam's moments are one vector each."""
    first = {name: jnp.asarray(each.detach().numpy()) for name, each in seeded_model(workload).named_parameters()}
    first, unpack = ravel_pytree(first) if flat else (first, lambda tree: tree)
    gradient = jax.value_and_grad(lambda p, x, y: JAX_LOSSES[workload.loss](workload.jax_model(unpack(p), x), y).mean())

    def train(state, order, xs, ys, rate):
        def step(state, batch):
            (params, m, v, decays), (loss, grads) = state, gradient(state[0], *batch)
            norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(grads)))
            grads = jax.tree.map(lambda g: g * jnp.minimum(1.0, 1.0 / (norm + 1e-6)), grads)
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
            decays *= jnp.array([0.9, 0.999])
            root = jnp.sqrt(1 - decays[1])
            stride = rate * root / (1 - decays[0])
            params = jax.tree.map(lambda p, m, v: p - stride * m / (jnp.sqrt(v) + 1e-8 * root), params, m, v)
            return (params, m, v, decays), loss

        state, losses = jax.lax.scan(step, state, (xs[order], ys[order]))
        return state, losses.mean()

    zeros = jax.tree.map(jnp.zeros_like, first)
    return (first, zeros, zeros, jnp.ones(2)), train


def jax_scan(workload, flat):
    """`jit` of `scan` over an epoch."""
    state, train = jax_training(workload, flat)
    xs, ys = (jnp.asarray(tensor.numpy()) for tensor in tensors(workload))
    run, rng = jax.jit(partial(train, rate=1e-3)), np.random.default_rng(0)

    def epoch():
        nonlocal state
        # NumPy shuffles several times faster than jax.random.permutation does on a CPU.
        state, loss = run(state, rng.permutation(len(xs)).reshape(-1, workload.batch_size), xs, ys)
        return float(loss)

    return epoch
