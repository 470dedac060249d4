"""How a fit reaches a GPU. Where there is none, only the search for one is stood in for."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import mxjit
from mxjit.backends import choice, triton
from mxjit.backends.fx import EagerBackend
from mxjit.backends.inductor import InductorBackend
from mxjit.backends.inductor.precision import allowing_tf32
from mxjit.ir.errors import OptionError
from tests.backends.triton.steps import standard_step, started, trained

TABLE = {"x": np.linspace(-1, 1, 40), "y": np.linspace(-1, 1, 40) ** 2}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A driver's program on the path, and a device that torch counts."""
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def chosen(hidden, batch_size=32, **options):
    return choice.choose_backend(standard_step(7, hidden=hidden)[0], steps=50_000, batch_size=batch_size, **options)


def test_auto_keeps_a_small_model_on_the_cpu_and_sends_a_large_one_to_the_gpu(gpu):
    small, large = chosen(64, device="auto"), chosen(1024, 1024, device="auto")
    assert (small.backend.name, large.backend.name) == ("native", "inductor")
    assert small.reason.startswith("on the CPU: expected native")
    assert large.reason.startswith("on the GPU: expected inductor on a GPU")
    assert large.backend.chosen.device == "cuda"


def test_auto_never_chooses_the_triton_kernel(gpu):
    assert chosen(64, device="cuda").backend.name != "native"
    assert not isinstance(chosen(1024, 1024, device="auto", asked="native").backend, triton.TritonBackend)


def test_auto_says_that_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert chosen(1024, 1024, device="auto").reason.startswith("on the CPU, since no GPU was found")


def test_auto_does_not_import_torch_for_a_small_model():
    script = """import sys, mxjit
fit = mxjit.fit("y = a tanh(b x)", {"x": range(9), "y": range(9)}, solver="adam", epochs=1, device="auto")
assert fit.backend == "native" and "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_native_on_cuda_hands_a_large_step_to_torch_compile(gpu):
    pytest.importorskip("triton", reason="triton is not installed")
    small, large = (chosen(hidden, device="cuda", asked="native") for hidden in (64, 512))
    assert small.backend == triton.TritonBackend("cuda")
    assert large.backend == InductorBackend("cuda")
    assert large.reason.startswith("in place of native, since a step holds")


def test_a_whole_fit_equals_the_eager_one(backend, gpu, monkeypatch):
    options = {"solver": "adam", "hidden": 5, "epochs": 3, "seed": 0, "progress": False, "bounds": {"b": (0, 0.1)}}
    expected = mxjit.fit("y = W₂·tanh(W₁x+b)", TABLE, backend="eager", **options)
    monkeypatch.setattr(triton, "TritonBackend", lambda device: backend)
    found = mxjit.fit("y = W₂·tanh(W₁x+b)", TABLE, backend="native", device="cuda", **options)
    assert found.backend == "native"
    for name, value in expected.params.items():
        np.testing.assert_allclose(found.params[name], value, rtol=1e-4, atol=1e-6)


def test_the_summary_says_whether_products_were_rounded(gpu):
    assert chosen(512, device="cuda", asked="inductor", matmul_precision="tf32").reason.endswith("products in tf32")
    assert chosen(64, matmul_precision="bf16").reason.endswith("products not rounded to bf16")
    with pytest.raises(OptionError, match="matmul_precision must be one of float32, tf32, bf16"):
        mxjit.fit("y = mx", TABLE, matmul_precision="fp8")


def test_the_tf32_switch_is_put_back_even_after_an_error():
    def switches():
        matmul = torch.backends.cuda.matmul
        return matmul.fp32_precision, matmul.allow_tf32, torch.get_float32_matmul_precision()

    before = switches()
    with pytest.raises(KeyboardInterrupt), allowing_tf32():
        assert switches() == ("tf32", True, "high")
        raise KeyboardInterrupt
    assert switches() == before


def assert_rounded_but_near(backend):
    step, params = standard_step(6)
    data, values = started(step, params, 32)
    rounded, exact = (trained(each, step, data, values, 32)["adam.m.W_1"] for each in (backend, EagerBackend()))
    assert 1e-5 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.1


def test_bf16_products_stay_near_float32(monkeypatch, torch_without_private_names):
    # Compiling would take most of a minute, and the products are changed before it.
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    assert_rounded_but_near(InductorBackend("cpu", "bf16"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_rounded_products_on_cuda(precision):
    assert_rounded_but_near(InductorBackend("cuda", precision))
