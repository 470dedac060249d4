"""Adam on the rows of a table that a batch names, against torch's SparseAdam and on every back end."""

import numpy as np
import pytest
import torch

from mxjit.backends.choice import named_backend
from mxjit.backends.triton import TritonBackend, declined
from mxjit.fitting.stepping import clamped
from mxjit.ir import reserved
from mxjit.ir.cost import Work, runs
from mxjit.ir.interpreter import evaluate
from mxjit.model.family import Loss
from mxjit.passes.graphs import gradient_graph, step_graph
from mxjit.passes.step import Optimizer, fuse_step, update_graph
from mxjit.passes.tables import written_in_place
from tests.backends import models
from tests.backends.native.graphs import assert_close, check_loop, interpreted_steps, training_inputs


def step_of(sample, **options):
    return step_graph(sample, Loss("squared"), Optimizer(**options), "f64")


@pytest.mark.parametrize("size", [20, 500])
def test_a_table_is_trained_as_by_sparse_adam(size):
    step = step_of(models.recommender(size, size))
    assert bool(written_in_place(step)) == (size == 500)
    data, values = training_inputs(step, 0, 40)
    data[reserved.WEIGHT][...], values[reserved.CLIP][...] = 1, 0.5
    p = {name: torch.tensor(values[name], requires_grad=True) for name in step.named_inputs("param")}
    optimizers = torch.optim.SparseAdam([p[name] for name in "abpq"], 1e-2), torch.optim.Adam([p["mu"]], 1e-2)
    for u, i, y in zip(*(torch.tensor(data[name]).split(8) for name in ("u", "i", reserved.TARGET)), strict=True):
        (p["mu"] + p["a"][u] + p["b"][i] + (p["p"][u] * p["q"][i]).sum(1) - y).square().mean().backward()
        assert torch.nn.utils.clip_grad_norm_(p.values(), 0.5) > 0.5
        for name in "abpq":
            p[name].grad = p[name].grad.to_sparse(1)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    found = interpreted_steps(step, data, values, np.arange(40), 8)
    # SparseAdam alone adds its epsilon before the bias correction.
    for name, value in p.items():
        np.testing.assert_allclose(found[name], value.detach(), atol=1e-4)


def test_the_fused_step_is_the_update_of_the_summed_gradients():
    gradients = gradient_graph(models.reader(), Loss("squared"), "f64")
    ends = np.full((700, 18), -2.0), np.linspace(2, 3, 700 * 18).reshape(700, 18)
    update, bounds = clamped(update_graph(gradients, Optimizer()), {"E": ends})
    step = fuse_step(gradients, update)
    assert "E" in written_in_place(step)
    data, values = training_inputs(step, 0, 30)
    values |= bounds | {reserved.RATE: np.array(1.5)}
    fused = interpreted_steps(step, data, values, np.arange(30), 10)
    for rows in np.arange(30).reshape(3, 10):
        sums = evaluate(gradients, values | {name: array[rows] for name, array in data.items()})
        values |= evaluate(update, values | sums)
    assert values["E"].min() == -2
    assert_close(*({name: each[name] for name in update.outputs} for each in (fused, values)), 1e-9)


def test_the_work_of_a_step_does_not_grow_with_its_tables():
    small, large = (Work.of(runs(step_of(models.reader(words))), 32) for words in (10**3, 10**7))
    assert small == large


def test_a_table_that_is_used_whole_or_decays_gets_ordinary_adam():
    assert not written_in_place(step_of(models.tied(1000)))
    assert not written_in_place(step_of(models.recommender(), weight_decay=True))


@pytest.mark.parametrize("name", ["eager", "inductor"])
def test_torch_writes_the_rows_in_place(name):
    check_loop(named_backend(name), step_of(models.recommender(items=20)), 8, 1e-9)


def test_triton_takes_small_models_and_declines_large_tables():
    pytest.importorskip("triton", reason="triton is not installed")
    check_loop(TritonBackend("cpu"), step_of(models.recommender(9, 11, 3)), 4, 1e-9)
    check_loop(TritonBackend("cpu"), step_of(models.residual(2, 2, 2)), 3, 1e-7)
    assert "table" in declined(step_of(models.recommender()), 4)
