"""Modules of differential equations, implicit equations and integrals, against closed forms and their gradients."""

import numpy as np
import pytest
import torch
from scipy.special import j0, j1

import mxjit
from mxjit.ir.errors import FormulaError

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


def test_a_special_function_is_one_op_only_to_torch_compile():
    model, x = mxjit.compile("y = besselj(0, a x)", init={"a": 1.0}), torch.tensor([0.5, 9.0])
    value, slope = torch.func.jvp(model, (x,), (torch.ones(2),))
    np.testing.assert_allclose([value.detach(), slope.detach()], [j0(x.numpy()), -j1(x.numpy())], 1e-5)
    exported = torch.export.export(model, (x,), strict=True)
    assert not any("mxjit" in str(node.target) for node in exported.graph.nodes if node.op == "call_function")
    torch.testing.assert_close(exported.module()(x), value)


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


@pytest.mark.parametrize("formula", ["B = P*(L - B)/(K + L - B)", "K B = (P - B)*(L - B)", "K = (P - B)*(L - B)/B"])
@pytest.mark.parametrize("k", [1e-3, 0.1, 10.0])
def test_binding_has_the_lesser_root_of_its_quadratic(formula, k):
    model = mxjit.compile(formula, results=["B"], inputs=["L"], init={"K": k, "P": 5.0}, dtype=torch.float64)
    total = torch.logspace(-1, 1.7, 200, dtype=torch.float64)
    bound, both = model(total)[0], model.K + model.P + total
    pair = bound, (both - torch.sqrt(both**2 - 4 * model.P * total)) / 2
    found, expected = ([each, *torch.autograd.grad(each.sum(), [model.K, model.P])] for each in pair)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("limits", "wanted"), [("", "add y > 0"), ("; -1 < y < 1", "give a range")])
def test_a_search_that_starts_at_a_trivial_root_is_refused(limits, wanted):
    with pytest.raises(FormulaError, match=wanted):
        mxjit.compile("y = 1 - exp(-x y)" + limits, results=["y"])(torch.ones(2))


@pytest.mark.parametrize(
    ("formula", "wanted"), [("y = 1 - exp(-x y); y > 0", [0.796812, 0.940480]), ("y = relu(x + y/2 - 2.5)", [0, 1])]
)
def test_roots_beside_a_trivial_one(formula, wanted):
    (found,) = mxjit.compile(formula, results=["y"])(torch.tensor([2.0, 3.0]))
    np.testing.assert_allclose(found, wanted, 1e-5)


def test_a_target_that_is_left_with_no_equation_is_refused():
    x = np.linspace(1, 2, 9)
    with pytest.raises(FormulaError, match="nothing gives the target y"):
        mxjit.fit("y = a d x/d t + b x", {"x": x, "t": x**2, "y": x**3}, target="y")
