"""Modules of differential equations, implicit equations and integrals, against closed forms and their gradients."""

import numpy as np
import pytest
import torch

import mxjit

CLOSED_FORMS = {
    "x'' = -a^2 x; x(0) = 0; x'(0) = a": lambda t, a: torch.sin(a * t),
    r"y = \int_0^t \frac{a e^{a u} u}{(e^u - 1)} \frac{e^u - 1}{u} du": lambda t, a: torch.expm1(a * t),
    r"y = \int_0^\infty t e^{-a u} du": lambda t, a: t / a,
    "y^2 = a t; y > 0": lambda t, a: torch.sqrt(a * t),
    "y = lambertw(a t exp(a t)) + a besseli(0, t)": lambda t, a: a * t + a * torch.special.i0(t),
}


@pytest.mark.parametrize(("backend", "dtype"), [("eager", torch.float32), ("native", torch.float64)])
@pytest.mark.parametrize("formula", CLOSED_FORMS)
def test_values_and_gradients(formula, backend, dtype):
    results = ["y"] if formula.startswith("y^2") else None
    model = mxjit.compile(formula, inputs=["t"], init={"a": 0.7}, results=results, backend=backend, dtype=dtype)
    t = torch.tensor([0.5, 1.0, 2.5], dtype=dtype, requires_grad=True)
    pair = model(t)[0] if results else model(t), CLOSED_FORMS[formula](t, model.a)
    found, expected = ([each.detach(), *torch.autograd.grad(each.sum(), [t, model.a])] for each in pair)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-4 if dtype is torch.float32 else 1e-6)


def test_a_neural_equation_has_the_gradients_of_runge_kutta_by_hand():
    formula = "dh/dt = W_2 tanh(W_1 h + b_1); h(0) = x; y = w·h(1)"
    model = mxjit.compile(formula, shapes={"x": (2,)}, hidden=4, seed=0, dtype=torch.float64)
    x = torch.randn(5, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)

    def step(h):
        return torch.tanh(h @ model.W_1.T + model.b_1) @ model.W_2.T / 40

    h = x
    for _ in range(40):
        d = step(h + (c := step(h + (b := step(h + (a := step(h)) / 2)) / 2)))
        h = h + (a + 2 * b + 2 * c + d) / 6
    found, expected = (torch.autograd.grad(y.square().sum(), list(model.parameters())) for y in (model(x), h @ model.w))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-7)
