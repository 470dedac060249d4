"""The recommender's hand-written ways to train, all with Adam on the rows that a batch names, as in peers.py otherwise.

Beyond the textbook way they are as quick as could be found. Users and items share one array, in which a row holds its
factors, its bias and both their moments. So a step has one gather and one scatter, and a product sums equal rows.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.peers import seeded_model, tensors


def textbook(workload, threads):
    """Sparse embeddings, SparseAdam and a DataLoader."""
    model = seeded_model(workload)
    tables = [each for each in model.parameters() if each is not model.mean]
    optimizers = torch.optim.SparseAdam(tables), torch.optim.Adam([model.mean])
    loader = DataLoader(TensorDataset(*tensors(workload)), workload.batch_size, shuffle=True)

    def epoch():
        torch.set_num_threads(threads)
        losses = []
        for x, y in loader:
            model.zero_grad()
            (loss := functional.mse_loss(model(x), y)).backward()
            for table in tables:
                table.grad = table.grad.coalesce()
            norm = torch.nn.utils.get_total_norm([model.mean.grad, *(table.grad.values() for table in tables)])
            for each in model.parameters():
                each.grad *= (1 / (norm + 1e-6)).clamp(max=1)
            for optimizer in optimizers:
                optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    return epoch


def packed(workload):
    """The table and the mean, each with its moments; Adam's decays; each rating's two rows, and the ratings."""
    model, (x, y) = seeded_model(workload).requires_grad_(False), tensors(workload)
    table = torch.cat([torch.cat([model.p.weight, model.a.weight], 1), torch.cat([model.q.weight, model.b.weight], 1)])
    table, mean = (torch.stack([each, 0 * each, 0 * each], axis) for each, axis in ((table, 1), (model.mean, 0)))
    return table, mean, torch.ones(2), x + torch.tensor([0, len(model.p.weight)]), y


def advance(xp, rows, mean, decays, index, y):
    """The next rows, mean and decays, and the loss. `xp` is torch or jax.numpy. The gradient is written out."""
    pairs = rows[:, 0].reshape(len(y), 2, -1)
    user, item = pairs[:, 0], pairs[:, 1]
    miss = mean[0] + user[:, -1] + item[:, -1] + (user[:, :-1] * item[:, :-1]).sum(1) - y
    slope = 2 / len(y) * miss
    others = xp.stack([item, user], 1)
    own = (slope[:, None, None] * xp.concatenate([others[..., :-1], xp.ones_like(others[..., -1:])], 2)).reshape(
        len(index), -1
    )
    summed = xp.where(index[:, None] == index, 1.0, 0.0) @ own
    scale = xp.clip(1 / (xp.sqrt((own * summed).sum() + slope.sum() ** 2) + 1e-6), max=1.0)
    decays = xp.stack([0.9 * decays[0], 0.999 * decays[1]])
    root = xp.sqrt(1 - decays[1])

    def adam(value, m, v, g):
        m, v = 0.9 * m + 0.1 * scale * g, 0.999 * v + 0.001 * (scale * g) ** 2
        return [value - 1e-3 * root / (1 - decays[0]) * m / (xp.sqrt(v) + 1e-8 * root), m, v]

    rows = xp.stack(adam(rows[:, 0], rows[:, 1], rows[:, 2], summed), 1)
    return rows, xp.stack(adam(mean[0], mean[1], mean[2], slope.sum())), decays, (miss * miss).mean()


def tuned(workload, threads, compiled=False):
    """No autograd and no optimiser object; with `compiled`, torch.compile on the whole step."""
    table, mean, decays, xs, ys = packed(workload)

    def step(table, mean, decays, index, y):
        rows, *rest = advance(torch, table.index_select(0, index), mean, decays, index, y)
        table.index_copy_(0, index, rows)
        return rest

    if compiled:
        torch.compiler.reset()
        step = torch.compile(step, dynamic=False)

    @torch.no_grad()
    def epoch():
        nonlocal mean, decays
        torch.set_num_threads(threads)
        order, losses = torch.randperm(len(xs)).view(-1, workload.batch_size), []
        for index, y in zip(xs[order].flatten(1), ys[order], strict=True):
            mean, decays, loss = step(table, mean, decays, index, y)
            losses.append(loss)
        return torch.stack(losses).mean().item()

    return epoch


def jax_scan(workload):
    """`jit` of `scan` over an epoch, with the table donated so that it is never copied."""
    *state, xs, ys = (jnp.asarray(each.numpy()) for each in packed(workload))
    rng = np.random.default_rng(0)

    def step(state, batch):
        (table, mean, decays), (index, y) = state, batch
        rows, mean, decays, loss = advance(jnp, table.at[index].get(mode="promise_in_bounds"), mean, decays, index, y)
        return [table.at[index].set(rows, mode="promise_in_bounds"), mean, decays], loss

    @partial(jax.jit, donate_argnums=0)
    def run(state, order, xs, ys):
        state, losses = jax.lax.scan(step, state, (xs[order].reshape(len(order), -1), ys[order]))
        return state, losses.mean()

    def epoch():
        nonlocal state
        state, loss = run(state, rng.permutation(len(xs)).reshape(-1, workload.batch_size), xs, ys)
        return float(loss)

    return epoch
