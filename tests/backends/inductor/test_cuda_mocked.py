"""The CUDA paths on CPU tensors, with stand-ins that behave as torch's source says the real things do."""

import gc
import weakref
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch.overrides import TorchFunctionMode

import mxjit
from mxjit.backends import choice
from mxjit.backends.fx import EagerBackend, emit
from mxjit.backends.inductor import InductorBackend, runners
from mxjit.backends.inductor import step as packing
from mxjit.ir.errors import BackendError
from tests.backends.triton.steps import formula_step, started, trained

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)."


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    monkeypatch.setattr(runners, "_runners", runners.OrderedDict())


@pytest.fixture
def cuda(monkeypatch, uncompiled):
    """torch's own `graph` and `stream` contexts, over streams and graphs that do nothing."""
    driver = mock.Mock(current=mock.Mock(device=0))
    stand_ins = {
        "Stream": lambda: mock.Mock(device=0),
        "CUDAGraph": lambda: driver.graph,
        "device": lambda device: nullcontext(),
        "current_stream": lambda device=None: driver.current,
        "set_stream": lambda stream: setattr(driver, "current", stream),
        "_get_device_index": lambda *args: 0,
        "synchronize": mock.Mock(),
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch._C, "_host_emptyCache", mock.Mock(), raising=False)
    return driver


def packed_step():
    return packing.PackedStep(formula_step("y = Σ_i i w_i x_i", (3,))[0], 2, torch.device("cpu"), "float32")


def test_a_cuda_graph_keeps_its_constants_alive(cuda, monkeypatch):
    constants = []

    def watched(*args, **options):
        module = emit(*args, **options)
        constants.extend(map(weakref.ref, module.buffers()))
        return module

    monkeypatch.setattr(packing, "emit", watched)
    runner = runners.CudaGraphs(packed_step())
    gc.collect()
    assert runner and constants and all(each() is not None for each in constants)


@pytest.mark.parametrize("count", [1, 16, 35])
def test_the_replays_add_up_to_the_steps_asked_for(cuda, monkeypatch, count):
    advance, replayed, step = mock.Mock(), [], packed_step()

    def graph():
        made = mock.Mock(capture_begin=lambda *args, **options: advance.reset_mock())
        made.capture_end = lambda: setattr(made, "replay", partial(replayed.append, advance.call_count))
        return made

    monkeypatch.setattr(torch, "compile", lambda function, **options: lambda *arguments: advance())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graph)
    runners.CudaGraphs(step)(count, *step.blank_arguments())
    assert sum(replayed) == count


@pytest.mark.parametrize("failing", ["capture_begin", "capture_end"])
def test_a_failed_capture_gives_the_callers_stream_back(cuda, failing):
    before = cuda.current
    getattr(cuda.graph, failing).side_effect = RuntimeError("operation not permitted when stream is capturing")
    with pytest.raises(RuntimeError, match="not permitted"):
        runners.CudaGraphs(packed_step())
    assert cuda.current is before


class QuickDivision(TorchFunctionMode):
    """Eager CUDA multiplies by the reciprocal of a Python number. Inductor's float32 is as rough with any divisor."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.mean:
            return args[0].sum(args[1]) * (1 / args[0].shape[-1])
        if function.__name__ in ("div", "__truediv__"):
            a, b = args
            if isinstance(b, float) or (torch.compiler.is_compiling() and b.dtype == torch.float32):
                return a * (1 / b)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("is_compiling", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y = sum(floor(x/41))", 41),
        ("y = sum(mod(x, 41))", 0),
        ("y = floor(mean(x/x))", 1),
        ("h_t = h_{t-1} + floor(x_t/41); y = h_T", 41),
        ("h_t = max(h_{t-1}, x_t)/(h_{t-1} - h_{t-1} + 41); y = floor(h_T)", 1),
    ],
)
def test_a_quotient_that_is_rounded_is_exact(formula, expected, is_compiling):
    assert np.float32(41) * np.float32(1 / 41) < 1
    model, x = mxjit.compile(formula, shapes={"x": 41}, backend="eager"), torch.full((2, 41), 41.0)
    model(x)
    on_cuda = mock.patch.object(torch.Tensor, "is_cuda", True, create=True)
    with on_cuda, mock.patch.object(torch.compiler, "is_compiling", lambda: is_compiling), QuickDivision():
        assert model(x).flatten().tolist() == [expected] * 2


def test_a_fit_keeps_its_convolutions_from_cudnn():
    step = formula_step("y = sum(Conv2d(x, kernel=2))", (2, 4, 4))[0]
    assert "conv2d" in emit(step, "cpu", may_be_half=False).code
    assert "conv2d" not in emit(step, "meta", may_be_half=False).code


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        (RuntimeError(OLD_DRIVER), "driver on your system is too old"),
        (BackendCompilerFailed(print, RuntimeError("libcuda.so cannot found!"), None), "libcuda.so"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), "(?s)2 GiB.*make batch_size"),
    ],
    ids=["driver", "triton", "memory"],
)
def test_a_step_that_cannot_be_built_shows_the_cause(uncompiled, monkeypatch, raised, expected):
    monkeypatch.setattr(torch, "compile", lambda function, **options: mock.Mock(side_effect=raised))
    with pytest.raises(BackendError, match=expected) as caught:
        runners.compiled_runner(packed_step())
    assert "C++" not in str(caught.value)


@pytest.mark.parametrize("backend", [EagerBackend(), InductorBackend()], ids=["eager", "inductor"])
def test_memory_that_runs_out_in_a_step_is_named(uncompiled, torch_without_private_names, monkeypatch, backend):
    step, params = formula_step("y = a x", ())
    monkeypatch.setattr(torch.Tensor, "cpu", mock.Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    with pytest.raises(BackendError, match=r"(?s)CUDA out of memory.*make batch_size"):
        trained(backend, step, *started(step, params, 4), 2)


def test_a_card_with_an_old_driver_is_no_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", mock.Mock(side_effect=RuntimeError(OLD_DRIVER)))
    with pytest.raises(BackendError, match="no device cuda: The NVIDIA driver on your system is too old"):
        choice.named_backend("inductor", "cuda")
