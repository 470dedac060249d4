"""A stack of weights or a tied table gets its gradient in place, and that changes no derivative."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import mxjit
from mxjit.backends.fx import stacks

# U has one use, V two, and W one besides its product.
FORMULA = "h_0 = x; a_l = tanh(U_l h_{l-1} + b_l); h_l = tanh(a_l V_l) V_l + W_l a_l sum(W_l); y = h_L"


def by_hand(model, h):
    for u, b, v, w in zip(model.U, model.b, model.V, model.W, strict=True):
        a = torch.tanh(h @ u.T + b)
        h = torch.tanh(a @ v) @ v + a @ w.T * w.sum()
    return h


def twice(f, x, weights):
    total = f(x).square().sum()
    kept = [torch.autograd.grad(total, each, retain_graph=True) for each in (x, weights)]
    return *kept, torch.autograd.grad(2 * total, weights)


USES = {
    "repeated": twice,
    "nested": lambda f, x, weights: torch.autograd.grad(f(f(x).relu_()).sum(), weights),
    "checkpointed": lambda f, x, weights: torch.autograd.grad(checkpoint(f, x, use_reentrant=False).sum(), weights),
    "second": lambda f, x, weights: torch.autograd.grad(
        sum(each.square().sum() for each in torch.autograd.grad(f(x).sum(), weights, create_graph=True)), weights
    ),
    "many cotangents": lambda f, x, weights: torch.autograd.grad(
        f(x), weights, x.expand(2, 5, 3), is_grads_batched=True
    ),
    "mapped": lambda f, x, weights: torch.autograd.grad(torch.func.vmap(f)(x).sum(), weights),
}


@pytest.mark.parametrize("use", USES)
def test_gradients(monkeypatch, use):
    monkeypatch.setattr(stacks, "LARGE", 9)
    shapes = {"x": (3,), **dict.fromkeys("UVW", (2, 3, 3))}
    model = mxjit.compile(FORMULA, constants={"L": 2}, shapes=shapes, backend="eager", dtype=torch.float64, seed=0)
    x = torch.linspace(-1, 1, 15, dtype=torch.float64).reshape(5, 3).requires_grad_()
    assert model.dump("fx").count("runtime.linear") == 4
    assert_close(*(USES[use](f, x, list(model.parameters())) for f in (model, lambda x: by_hand(model, x))))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("results", [(0,), (1,), (0, 1)])
def test_a_tied_table(monkeypatch, use, results):
    monkeypatch.setattr(stacks, "LARGE", 9)
    formula, k = "h = tanh(E[k] + x); y = E h; E ∈ ℝ^{3×3}; return h, y", torch.tensor([2, 0, 2, 2, 0])
    model = mxjit.compile(formula, inputs=["k", "x"], backend="eager", dtype=torch.float64, seed=0)
    x = torch.linspace(-1, 1, 15, dtype=torch.float64).reshape(5, 3).requires_grad_()
    model(k, x)
    assert "runtime.tied" in model.dump("fx")

    def by_hand(k, x):
        return (h := torch.tanh(model.E[k] + x)), h @ model.E.T

    def summed(f):
        return lambda x: sum(f(k if x.ndim > 1 else k[0], x)[place] for place in results)

    assert_close(*(USES[use](summed(f), x, [model.E]) for f in (model, by_hand)))
