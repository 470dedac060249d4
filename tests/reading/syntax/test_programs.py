"""A line of NumPy or PyTorch is its own reference: it is run by its library and read as a formula."""

import numpy as np
import pytest
import scipy.stats
import torch

from mxjit import Error
from mxjit.reading.syntax import parse
from tests.reading.meaning.support import draw, run, specialized

SCOPE = {"np": np, "torch": torch, "F": torch.nn.functional, "stats": scipy.stats}

NUMPY = [
    "np.add(np.multiply(a, x), np.divide(np.subtract(x, a), np.reciprocal(np.negative(a))))",
    "np.sin(np.deg2rad(a*x)) + np.rad2deg(x) + np.float_power(np.abs(x), a)",
    "np.trunc(5*x) + np.fmod(5*x, a) + np.floor_divide(5*x, a) + 5*x // a + (5*x).astype(int)",
    "np.where(np.logical_or(np.logical_and(x > 0, x < a), np.logical_not(x > -1)), a, x)",
    "np.where((x < -0.5) | (x > 0.5), a, x) + np.heaviside(0*x, a)",
    "np.clip(x, 0, None) + np.clip(x, None, a) + np.clip(x, a_min=-0.5, a_max=0.5)",
    "a*np.ones_like(x) + np.zeros_like(x) + np.full_like(x, a) + np.asarray(x, dtype=float)",
    "stats.norm.pdf(x, loc=a, scale=2) + stats.norm.cdf(x, scale=3)",
    "np.max(a*x, 1) + np.sum(x, -1) + x[..., -1] + x[:, 0]",
    "np.piecewise(x, [x < 0.2, x < -0.2], [lambda x: a*x, 3, lambda x: x*x]) + np.piecewise(x, [x > 0], [a])",
    "np.select([x < -0.2, (x > 0) & (x < 0.5)], [a, x], default=2) + np.polyval([a, 2, -1, 3], x)",
    "np.einsum('bi,bj->bji', x, a*x + 1) + np.einsum('...i,...i->...', x, x)",
    "a*(5*x).astype(np.int64) + (3*x).astype(np.int8) + np.floor(x).astype(bool) + x.astype(np.float64)",
    "3*-x // a + (-x) // a - x // a",
    "sum(a*x**k for k in range(4))",
]
TORCH = [
    "F.gelu(a*x, approximate='tanh') + F.softplus(x, beta=3) + F.relu(x, inplace=False)",
    "F.hardtanh(a*x, -0.2, 0.4) + F.celu(x, 2) + F.tanhshrink(x) + F.softshrink(x) + F.hardshrink(x, 0.3)",
    "F.normalize(a*x, dim=-1) + F.normalize(x, p=1) + F.softmin(x, dim=-1) + F.softmax(x, 1)",
    "F.cosine_similarity(x, x + a) + x.max(dim=-1)[0] + torch.min(x, 1).values + torch.var(x, 1)",
    "x.mul(a).add(1).div(2).clamp(min=0) + x.clamp_max(0.1) + torch.lerp(x, 2*x, 0.3) + torch.xlogy(x, x*x)",
    "F.layer_norm(x, x.shape[-1:]) * a + F.rms_norm(x, (4,), eps=1e-3)",
    "torch.cat([x[..., 2:], a*x[..., :2]], 1).contiguous().double()",
]


@pytest.mark.parametrize("line", [*NUMPY, *TORCH])
def test_a_line_of_code_gives_what_its_library_gives(line):
    program = specialized(f"y = {line}", {"x": (4,)}, shapes={"a": ()})
    values = draw(program)
    convert = torch.as_tensor if line in TORCH else np.asarray
    expected = eval(line, SCOPE | {"a": convert(values["a"]), "x": convert(values["x"][None])})
    np.testing.assert_allclose(run(program, values), expected[0], rtol=1e-9, atol=1e-12)


def test_the_axes_of_code_count_the_batch():
    program = specialized("y = x.mean(dim=1) * torch.sum(x, 2).max(1)[0]", {"x": (5, 3)})
    x = draw(program)["x"]
    np.testing.assert_allclose(run(program, {"x": x}), x.mean(0) * x.sum(1).max())


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        ("plogis(x, 1, 2)", scipy.stats.logistic(1, 2).cdf),
        ("dlogis(x, scale = 2)", scipy.stats.logistic(0, 2).pdf),
        ("pexp(x, 2)", scipy.stats.expon(scale=0.5).cdf),
        ("pweibull(x, 3, 2)", scipy.stats.weibull_min(3, scale=2).cdf),
        ("dweibull(x, 3, 2)", scipy.stats.weibull_min(3, scale=2).pdf),
        ("plnorm(x, 1, 2)", scipy.stats.lognorm(2, scale=np.e).cdf),
        ("dlnorm(x, 1, 2)", scipy.stats.lognorm(2, scale=np.e).pdf),
        ("pcauchy(x, 1, 2)", scipy.stats.cauchy(1, 2).cdf),
        ("dcauchy(x, 1, 2)", scipy.stats.cauchy(1, 2).pdf),
        ("dnorm(x, mean = 1, sd = 2)", scipy.stats.norm(1, 2).pdf),
    ],
)
def test_distributions_of_r(call, reference):
    assert run(specialized(f"y <- {call}", {"x": ()}), {"x": 0.7}) == pytest.approx(reference(0.7), rel=1e-12)


@pytest.mark.parametrize(
    "code",
    [
        "def f(x):\n  if x < -1:\n    return 0\n  elif x < 1:\n    u = x + 1\n    return u*u\n  return 4*x",
        "def f(x):\n    y = 2*x\n    if x > 0:\n        y = y*y\n    y -= 1\n    return y",
        "def f(x):\n  if x > 0:\n    if x > 1: y = 3\n    else: y = x\n  else:\n    y = -x\n  return y",
    ],
    ids=["returns", "updates", "nested"],
)
def test_branches_give_what_python_gives(code):
    scope = {}
    exec(code, scope)
    program = specialized(code, {"x": ()})
    for x in (-2.0, -0.5, 0.5, 2.0):
        assert run(program, {"x": x}) == pytest.approx(scope["f"](x))


def test_calls_that_repeat_an_argument_cannot_double_without_end():
    with pytest.raises(Error, match="too long to write out"):
        parse("y = " + "np.trunc(" * 30 + "x" + ")" * 30)
