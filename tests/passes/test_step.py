import numpy as np
import pytest
import torch

from mxjit.ir import ops, reserved
from mxjit.ir.interpreter import evaluate
from mxjit.model.family import Loss, natural_loss
from mxjit.passes.graphs import gradient_graph, loss_graph, step_graph
from mxjit.passes.objective import head_of, with_head, without_head
from mxjit.passes.step import Optimizer, accumulating_step, initial_state
from tests.samples import data, graph_of, network, random_inputs

F = torch.nn.functional


def batch_of(rows, seed):
    rng = np.random.default_rng(seed)
    return {"x": rng.normal(size=(rows, 3)), reserved.TARGET: rng.normal(size=rows), reserved.WEIGHT: np.ones(rows)}


def start():
    return {name: value for name, value in random_inputs(network()).items() if name != "x"}


@pytest.mark.parametrize("clip", [0.1, 100.0])
@pytest.mark.parametrize("decay", [0.0, 0.3])
def test_steps_follow_torch(clip, decay):
    step = step_graph(network(), Loss("squared"), Optimizer(weight_decay=decay > 0), "f64")
    values = start() | initial_state(step) | {reserved.RATE: 0.01, reserved.CLIP: clip, reserved.DECAY: decay}
    p = {name: torch.tensor(value, requires_grad=True) for name, value in start().items()}
    optimizer = torch.optim.AdamW(p.values(), lr=0.01, weight_decay=decay)
    total = 0.0
    for seed in range(8):
        rows = batch_of(5, seed)
        values |= evaluate(step, values | rows)
        predicted = torch.tanh(torch.tensor(rows["x"]) @ p["W"].T + p["b"]) @ p["v"] + p["c"]
        loss = F.mse_loss(predicted, torch.tensor(rows[reserved.TARGET]))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(p.values(), clip)
        optimizer.step()
        total += loss.item()
    for name, expected in p.items():
        np.testing.assert_allclose(values[name], expected.detach(), rtol=1e-9)
    assert values[reserved.TOTAL_LOSS] / values[reserved.TOTAL_WEIGHT] == pytest.approx(total / 8)


def test_accumulated_batches_give_the_gradient_of_their_union():
    gradients = gradient_graph(network(), Loss("squared"), "f64")
    step, rows = accumulating_step(gradients), batch_of(7, 0)
    values = start() | initial_state(step)
    for part in (slice(0, 4), slice(4, 7)):
        values |= evaluate(step, values | {name: column[part] for name, column in rows.items()})
    expected = evaluate(gradients, start() | rows)["grad.W"]
    np.testing.assert_allclose(values["grad.W"], expected)
    assert values[reserved.BATCH_WEIGHT] == 7


def test_a_batch_that_weighs_nothing_moves_nothing():
    step = step_graph(network(), Loss("squared"), Optimizer(), "f32")
    values = start() | initial_state(step) | {reserved.RATE: 0.01, reserved.CLIP: 1.0}
    found = evaluate(step, values | batch_of(3, 0) | {reserved.WEIGHT: np.zeros(3)})
    np.testing.assert_array_equal(found["W"], np.float32(values["W"]))


@pytest.mark.parametrize(
    ("loss", "head", "peer"),
    [
        (Loss("squared"), None, F.mse_loss),
        (Loss("absolute"), None, F.l1_loss),
        (Loss("huber", delta=0.4), None, lambda y, t: F.huber_loss(y, t, delta=0.4)),
        (Loss("poisson"), None, lambda y, t: F.poisson_nll_loss(y, t, log_input=False, eps=0)),
        (Loss("bce"), "sigmoid", F.binary_cross_entropy_with_logits),
        (Loss("cross_entropy"), "softmax", lambda z, t: F.cross_entropy(z, t.long())),
    ],
)
def test_losses_match_torch(loss, head, peer):
    sample = graph_of(data("x", 3))
    rng = np.random.default_rng(0)
    x, target = rng.uniform(0.1, 2, (6, 3)), rng.integers(2, size=(6, *loss.target_shape((3,)))).astype(float)
    graph = loss_graph(with_head(sample, head) if head else sample, loss, "f64")
    found = evaluate(graph, {"x": x, reserved.TARGET: target})["loss"].mean()
    assert found == pytest.approx(peer(torch.tensor(x), torch.tensor(target)).item())


def test_the_head_is_found_however_it_is_spelt():
    x = data("x", 3)
    logistic, powers = graph_of(1.0 / (1.0 + ops.exp(-x))), ops.exp(x)
    assert head_of(logistic) == "sigmoid"
    assert natural_loss(graph_of(powers / ops.total(powers))) == Loss("cross_entropy")
    assert natural_loss(graph_of(2.0 * ops.sigmoid(x))) == Loss("squared")
    assert evaluate(without_head(logistic), {"x": [1, 2, 3]})["logits"].tolist() == [1, 2, 3]
