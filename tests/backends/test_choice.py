import numpy as np
import pytest

import mxjit
from mxjit.backends import choice, costs, native
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError, Doubt
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer
from tests.samples import gated_cell, network


def chosen(steps):
    step = step_graph(network(), Loss("squared"), Optimizer(), "f32")
    return choice.choose_backend(step, steps=steps, batch_size=32)


def test_a_small_model_trains_natively_and_is_told_why():
    found = chosen(10_000)
    assert found.backend.name == "native"
    assert found.reason.startswith("expected native")


def test_torch_compile_is_only_for_runs_that_repay_it(monkeypatch):
    monkeypatch.setattr(native, "available", lambda: False)
    assert [chosen(steps).backend.name for steps in (1_000, 10_000_000)] == ["eager", "inductor"]


def test_a_scan_is_compiled_once_on_the_cpu_and_for_each_step_on_a_gpu():
    sample = gated_cell()
    (scan,) = (node for node in sample.nodes if node.op.name == "scan")
    work, body = Work.of(runs(sample), 1), Work.of(runs(scan.attrs["body"]), 1)
    assert work.repeats == body.calls * (scan.attrs["length"] - 1) > 0
    on_cpu, on_gpu = (costs.inductor(work, device).build_seconds for device in ("cpu", "cuda"))
    assert on_gpu - on_cpu == pytest.approx(costs.GPU.start - costs.CPU.start + work.repeats * costs.INDUCTOR_PER_CALL)


def test_without_a_compiler_it_warns_once_and_stays_eager(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(native, "available", lambda: False)
    choice._warn_of_no_compiler.cache_clear()
    with pytest.warns(Doubt, match=r"no C or C\+\+ compiler.*mxjit\[compiler\]") as caught:
        assert [chosen(10_000_000).backend.name for _ in range(2)] == ["eager", "eager"]
    assert len(caught) == 1


def test_a_compiler_that_fails_leaves_a_correct_eager_fit(monkeypatch):
    def broken(*arguments):
        raise BackendError("cc failed")

    monkeypatch.setattr(native.NativeBackend, "loop", broken)
    x = np.linspace(-1, 1, 64)
    with pytest.warns(Doubt, match="cc failed; training stays eager"):
        fit = mxjit.fit("y = mx + b", {"x": x, "y": 3 * x + 1}, solver="adam", seed=0, progress=False)
    assert fit.backend == "eager"
    assert fit.params["m"] == pytest.approx(3, abs=0.05)


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(BackendError, match="there is no device cuda:99"):
        choice.named_backend("eager", "cuda:99")
