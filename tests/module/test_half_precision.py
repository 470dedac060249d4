"""Norms stay right in float16, whose squares overflow from 256 on and vanish below 0.0002."""

import pytest
import torch
from torch.nn import functional as F

import mxjit

NORMS = {
    "y = RMSNorm(x)": lambda x: F.rms_norm(x, (4,), eps=1e-5),
    "y = LayerNorm(x)": lambda x: F.layer_norm(x, (4,)),
    "y = x / sqrt(mean(x^2) + 1e-5)": lambda x: F.rms_norm(x, (4,), eps=1e-5),
    "y_i = x_i / sqrt(sum_j x_j^2)": lambda x: F.normalize(x),
    "y = x / ‖x‖": lambda x: F.normalize(x),
    "y = ‖x‖": lambda x: x.norm(dim=1),
    "y = x / sqrt(xᵀx)": lambda x: F.normalize(x),
    "y = x^2 / sum(x^2)": lambda x: F.normalize(x) ** 2,
    "y = x / sum(abs(x)^3)^(1/3)": lambda x: F.normalize(x, 3),
    "y = (x - mean(x)) / sqrt(mean((x - mean(x))^2))": lambda x: F.layer_norm(x, (4,), eps=0),
    "u = abs(x); y = xᵀu / (‖x‖ ‖u‖)": lambda x: F.cosine_similarity(x, x.abs(), eps=0),
}
X = torch.tensor([[300.0, -1, 2, 400], [1e-4, 2e-4, -1e-4, 3e-4], [1, 2, -3, 4]]).half()


@pytest.mark.parametrize("formula", NORMS)
def test_a_norm_and_its_gradient(formula):
    x, exact = X.clone().requires_grad_(), X.double().requires_grad_()
    found, wanted = mxjit.compile(formula, shapes={"x": (4,)}).half()(x), NORMS[formula](exact)
    assert found.dtype == torch.float16
    torch.testing.assert_close(found.double(), wanted, rtol=4e-3, atol=1e-5)
    for result in (found, wanted):
        result.reshape(3, -1)[:, 0].sum().backward()
    scale = exact.grad.abs().amax(1, keepdim=True)
    torch.testing.assert_close(x.grad.double() / scale, exact.grad / scale, rtol=0, atol=1e-2)


def test_under_autocast_only_the_norm_is_wide():
    model = mxjit.compile(
        "h = W x; y = V (h / ‖h‖)", shapes={"x": (4,), "W": (4, 4), "V": (2, 4)}, init={"W": 2.0}, seed=0
    )
    with torch.autocast("cpu", torch.float16):
        found = model(X[:1].float())
    assert found.dtype == torch.float16
    torch.testing.assert_close(found.float(), model(X[:1].float()), rtol=4e-3, atol=1e-3)
