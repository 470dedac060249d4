import numpy as np
import pytest
import torch

from mxjit.backends.fx import EagerBackend
from mxjit.backends.inductor import InductorBackend, runners
from mxjit.backends.inductor.step import BLOCK_BATCHES
from mxjit.ir import reserved
from mxjit.ir.errors import BackendError
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer, initial_state
from tests.samples import gated_cell, network, random_inputs

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def trained(backend, sample, rows, batch_size):
    step = step_graph(sample, Loss("squared"), Optimizer(), "f64")
    drawn = random_inputs(step, rows)
    values = {name: drawn[name] for name in step.named_inputs("param")} | initial_state(step)
    values |= {reserved.RATE: np.array(0.01), reserved.CLIP: np.array(1.0)}
    loop = backend.loop(step, {name: drawn[name] for name in ("x", reserved.TARGET)}, batch_size)
    for seed in range(2):
        loop.run(values, np.random.default_rng(seed).permutation(rows))
    return values


def assert_follows_eager(sample, rows, batch_size, device="cpu"):
    found, expected = (trained(each, sample, rows, batch_size) for each in (InductorBackend(device), EagerBackend()))
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-7, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("rows", [2, 3 * BLOCK_BATCHES + 7], ids=["one short batch", "two blocks"])
def test_training_follows_the_eager_back_end(rows, device):
    assert_follows_eager(network(), rows, 3, device)


def test_a_recurrence_follows_the_eager_back_end():
    assert_follows_eager(gated_cell(), 9, 4)


def test_the_plain_step_stands_in_for_a_while_loop_that_fails(monkeypatch):
    def missing(step):
        raise ImportError("no while_loop")

    monkeypatch.setattr(runners, "in_while_loop", missing)
    assert_follows_eager(network(), 11, 2)


def test_a_missing_compiler_is_named():
    with torch._inductor.config.patch({"cpp.cxx": ("/no/such/compiler",)}), pytest.raises(BackendError, match=r"C\+\+"):
        trained(InductorBackend(), network(), 10, 5)
