import copy

import numpy as np
import pytest
import torch
from torch import nn

import mxjit
from mxjit.module import benchmark
from mxjit.module.benchmark import sides

FORMULA = "y = tanh(Wx + b)"


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(sides, "REPEAT_SECONDS", 0)


@pytest.fixture
def model():
    return mxjit.compile(FORMULA, shapes={"x": (5,)}, outputs=3, seed=0)


def test_without_a_peer_it_is_the_exported_script():
    found = mxjit.bench(FORMULA, np.ones((7, 5)), backend=["eager", "native"], outputs=3, dtype=torch.float64)
    table = found.table
    assert list(table["side"]) == ["script, eager", "mxjit, eager", "mxjit, native"] * 2
    assert list(table["with_backward"]) == [False] * 3 + [True] * 3
    ours = table[table["side"] != "script, eager"]
    assert (ours["difference"] < 1e-14).all() and not found.notes
    assert list(ours["speedup"] > 1) == list(np.isfinite(ours["repaid_after"]))


def test_the_same_weights_are_known_in_any_arrangement(model):
    peer = nn.Sequential(nn.Linear(5, 3), nn.Tanh())
    x = torch.randn(7, 5)
    assert "not have the same weights" in str(mxjit.bench(model, x, against=peer, backend="eager"))
    peer[0].load_state_dict({"weight": model.W, "bias": model.b})
    assert mxjit.bench(model, x, against=peer, backend="eager").table["difference"].max() < 1e-6
    stacked = torch.cat([model.W.T, model.b[None]]).detach().requires_grad_()
    wrong = mxjit.bench(model, x, against=lambda x: x @ stacked[:5] + stacked[5], backend="eager")
    assert wrong.table["difference"].max() == pytest.approx((peer(x) - peer[0](x)).abs().max().item(), rel=1e-4)


def test_a_nan_on_one_side_is_a_difference():
    found = mxjit.bench("y = abs(x)", -torch.ones(3), against=lambda x: x.sqrt() ** 2, backend="eager")
    assert list(found.table["difference"].dropna()) == [np.inf]


def test_random_results_are_not_compared():
    assert "are random" in str(mxjit.bench("y = W Dropout(x, 0.5)", torch.ones(9, 5), backend="eager"))


def test_neither_side_is_changed(model):
    peer, x = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3)), torch.randn(7, 5, requires_grad=True)
    before = copy.deepcopy(peer.state_dict())
    mxjit.bench(model, x, against=peer, backend="eager")
    torch.testing.assert_close(peer.state_dict(), before)
    assert all(each.grad is None for each in (x, *peer.parameters(), *model.parameters()))
    assert not model.traces


def test_a_tier_that_cannot_be_built_is_a_note(model, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with torch._inductor.config.patch({"cpp.cxx": ("/no/such/compiler",), "force_disable_caches": True}):
        found = mxjit.bench(model, torch.ones(7, 5))
    assert set(found.table["side"]) == {"script, eager", "mxjit, eager"}
    assert [note.partition(":")[0] for note in found.notes] == [
        "script, torch.compile",
        "mxjit, native",
        "mxjit, inductor",
    ]


def test_what_is_no_model_or_no_option_is_refused(model):
    with pytest.raises(mxjit.Error, match="against="):
        mxjit.bench(nn.Tanh(), torch.ones(3))
    with pytest.raises(mxjit.Error, match="already compiled"):
        mxjit.bench(model, torch.ones(3, 5), hidden=3)


def test_a_whole_model_is_timed_and_left_as_it_was():
    formula = "h = BatchNorm(E[x]); u = tanh(h); v = sum(h²); E ∈ ℝ^{5×3}; return u, v"
    model = mxjit.compile(formula, shapes={"x": (None,)})
    before, inputs = copy.deepcopy(model.state_dict()), benchmark.made_up(model, [(6,)], 4)
    found = mxjit.bench(model, *inputs, backend="eager")
    assert found.table["difference"].max() < 1e-4 and not found.notes
    torch.testing.assert_close(model.state_dict(), before)
    with pytest.raises(mxjit.Error, match="against="):
        mxjit.bench("y = F(x)", torch.ones(2), functions={"F": torch.tanh})
