"""Integer inputs, several results, statistics, noise and free lengths, against hand-written PyTorch on every tier."""

import copy
import functools
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import mxjit
from mxjit.ir.errors import DataError
from mxjit.module import native_rung, tiers
from mxjit.module.inductor_rung import InductorRung

TABLE = "y = tanh(E[x] + b); E ∈ ℝ^{300×3}"
HEADS = "h = tanh(W x); π = softmax(P h); v = sigmoid(wᵀh)"
DECODER = "h_t = E_{x_t} + P_t; y = softmax((h + CausalAttention(h, h, h)) Eᵀ); E ∈ ℝ^{9×4}; P ∈ ℝ^{12×4}"


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def tokens(*shape):
    return torch.randint(9, shape, generator=torch.Generator().manual_seed(0))


def built(formula, backend="eager", **options):
    return mxjit.compile(formula, backend=backend, dtype=torch.float64, seed=0, **options)


def with_gradients(results, *sources):
    results = [results] if torch.is_tensor(results) else results
    total = sum((result * normal(*result.shape)).sum() for result in results)
    return *results, *torch.autograd.grad(total, sources, allow_unused=True)


@pytest.fixture(params=["eager", "native", "inductor"])
def backend(request, monkeypatch):
    """torch.compile skips Inductor's slow last stage."""
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    monkeypatch.setattr(InductorRung, "has_compiled", InductorRung.has_compiled)
    return request.param


def test_rows_are_looked_up_and_checked(backend):
    model, x = built(TABLE, backend), torch.tensor([0, 299, 257, 257])
    for given in (x, x, x.int(), x.float(), x.tolist(), x.numpy(), x.flip(0).flip(0)[:, None].expand(4, 2)[:, 0]):
        assert_close(*(with_gradients(y, model.E) for y in (model(given), torch.tanh(model.E[x] + model.b))))
    for bad, message in [(-1, "0 to 299, but holds -1"), (300, "but holds 300"), (0.5, "whole"), (torch.nan, "whole")]:
        for rows in (4, 100):
            with pytest.raises(DataError, match=f"x must .*{message}"):
                model(torch.tensor([*[0] * (rows - 1), bad]))
    assert model(x[:0]).shape == (0, 3)
    assert backend != "native" or "went native" in model.traces[0].notes[0]


def test_integers_stay_exact_in_half_precision():
    model = mxjit.compile("y = a[x] + (x - 256); a ∈ ℝ^300", inputs=["x"], dtype=torch.bfloat16)
    assert_close(model(torch.tensor([257, 259])), model.a[[257, 259]] + torch.tensor([1, 3]).bfloat16())
    attending = mxjit.compile("y = Attention(x, x, x, lengths=n)", inputs=["x", "n"]).bfloat16()
    x = (torch.arange(260) == 256).bfloat16()[None, :, None]
    assert attending(x, torch.tensor([257])).any() and not attending(x, torch.tensor([256])).any()


@pytest.mark.parametrize("bad", [-1, 300, 1.5])
def test_under_a_tracer_torch_refuses_a_bad_row(bad):
    model, x = built(TABLE), torch.tensor([1, 2], dtype=torch.tensor(bad).dtype)
    model(x)
    for traced in (torch.export.export(model, (x,)).module(), torch.func.vmap(model)):
        assert_close(traced(x), model(x))
        with pytest.raises(IndexError):
            traced(torch.tensor([1, bad]))


def test_several_results(backend):
    model, x = built(HEADS, backend, results=["pi", "v"], shapes={"P": (3, 5)}), normal(6, 4)
    for _ in range(2):
        found, h = model(x), torch.tanh(x @ model.W.T)
        logits, sources = (h @ model.P.T, h @ model.w), list(model.parameters())
        wanted = logits[0].softmax(-1), logits[1].sigmoid()
        assert type(found) is tuple
        assert_close(with_gradients(found, *sources), with_gradients(wanted, *sources))
    by_hand = (torch.tanh(x @ model.W.T) @ model.w).sigmoid()
    assert_close(with_gradients(model(x)[1], *sources), with_gradients(by_hand, *sources))  # P gets None
    assert_close(model.logits(x), logits)
    assert [each.shape for each in model(x.reshape(2, 3, 4))] == [(2, 3, 3), (2, 3)]
    assert torch.autograd.gradgradcheck(model, x[:2].clone().requires_grad_(), nondet_tol=1e-12, fast_mode=True)
    with pytest.raises(mxjit.Error, match="a loss is that of one"):
        model.loss(x, target=tokens(6) % 3)


def test_a_tuple_of_one_stays_a_tuple_when_pickled():
    model = built("h = tanh(W x)", results=["h"], outputs=2)
    assert_close(model(normal(2, 4)), pickle.loads(pickle.dumps(model))(normal(2, 4)))
    assert type(model(normal(2, 4))) is tuple


@pytest.mark.parametrize("shape", [(3,), (3, 4, 2), (5, 3)])
def test_statistics_move_as_torchs_do(backend, shape):
    model, peer = (
        built("y = BatchNorm(x)", backend),
        (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(3).double(),
    )
    turned = (lambda x: x.mT) if len(shape) == 2 else (lambda x: x)
    for step, (rows, training) in enumerate([(4, True), (7, True), (1, False), (20, True), (4, False)]):
        x = (normal(rows, *shape, seed=step) * 3 + step).requires_grad_()
        found, wanted = model.train(training)(x), turned(peer.train(training)(turned(x)))
        assert_close(with_gradients(found, x, *model.parameters()), with_gradients(wanted, x, *peer.parameters()))
        assert_close(list(model.buffers()), [peer.running_mean, peer.running_var])


def test_a_stack_has_statistics_for_each_block(backend):
    formula = "h_0 = x; h_l = tanh(BatchNorm_l(h_{l-1})); y = h_L"
    model, x = built(formula, backend, constants={"L": 2}), normal(6, 3).requires_grad_()
    peer = nn.Sequential(nn.BatchNorm1d(3), nn.Tanh(), nn.BatchNorm1d(3), nn.Tanh()).double()
    for training in (True, False):  # two calls before one backward pass
        sides = [each.train(training) for each in (model, peer)]
        assert_close(*(with_gradients(each(x) + each(2 * x), x) for each in sides))
    assert_close(list(model.buffers())[1], torch.stack([peer[0].running_var, peer[2].running_var]))
    (loop,) = next(iter(model._cache.traces.values())).module.children()
    assert "batch_norm" in loop.body.code


def test_statistics_are_buffers():
    model, x = built("y = W BatchNorm(x)", outputs=2), normal(5, 3)
    assert not model.state_dict()
    model(x + 1)
    fresh = mxjit.compile("y = W BatchNorm(x)", outputs=2)
    fresh.load_state_dict(model.state_dict())
    copies = [fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    before = copy.deepcopy(model.state_dict())
    for each in copies:
        each(x)
    assert_close(model.state_dict(), before)
    torch.compile(model, backend="aot_eager", fullgraph=True)(x).sum().backward()
    for each in copies:
        assert_close(each.eval()(x), model.eval()(x))
    assert model.bfloat16().train()(x).dtype == torch.bfloat16
    assert {each.dtype for each in model.buffers()} == {torch.bfloat16}
    with pytest.raises(RuntimeError, match=r"Missing.*running_mean"):
        built("y = W BatchNorm(x)", outputs=2).load_state_dict(dict(fresh.named_parameters()))


def test_one_value_for_each_channel_is_no_batch():
    model = built("y = BatchNorm(x)", shapes={"x": (None, 3)})
    model(normal(1, 2, 3))
    before = copy.deepcopy(model.state_dict())
    for each, x in [(model, normal(1, 1, 3)), (built("y = BatchNorm(x)"), normal(1, 3))]:
        with pytest.raises(DataError, match="more than one value"):
            each(x)
        assert each.eval()(x).isfinite().all()
    assert model.train()(normal(0, 2, 3)).shape == (0, 2, 3)
    assert_close(model.state_dict(), before)


def test_a_trial_moves_no_statistic(monkeypatch):
    monkeypatch.setattr(native_rung, "LONGEST_WAIT", 0)
    model, peer, x = built("y = BatchNorm(x)", "auto"), nn.BatchNorm1d(3).double(), normal(7, 3)
    assert_close(model(x), peer(x))
    assert "a call takes" in model.traces[0].notes[0]
    assert_close(list(model.buffers()), [peer.running_mean, peer.running_var])


def test_noise_follows_the_seed_on_every_tier(backend):
    def draws(model):
        torch.manual_seed(3)
        return [model(x := normal(5, 4)), model(x), model.eval()(x)]

    formula = "z = x + 2 ε; ε ∼ N(0, I)"
    first, second, mean = found = draws(built(formula, backend))
    assert_close(found, draws(built(formula)))
    assert not first.equal(second) and mean.equal(normal(5, 4))
    assert built(formula).half()(mean).dtype == torch.float16


def decoded(model, x):
    h = model.E[x] + model.P[: x.shape[-1]]
    return (h + F.scaled_dot_product_attention(h, h, h, is_causal=True)) @ model.E.T


def test_one_trace_serves_every_length(backend):
    model = built(DECODER, backend, shapes={"x": (None,)})
    for length in (5, 9, 12, 1):
        x, sources = tokens(3, length), (model.E, model.P)
        assert_close(with_gradients(model(x), *sources), with_gradients(decoded(model, x).softmax(-1), *sources))
    assert len(model.traces) == 1
    assert len(model.traces[0].notes) == (backend != "eager")
    for length, message in [(13, "only 12 positions"), (0, "at least 1")]:
        with pytest.raises(mxjit.Error, match=message):
            model(tokens(3, length))


def test_a_loss_at_any_length():
    model = built(DECODER, shapes={"x": (None,)})
    for length in (5, 9, 2):
        x = tokens(3, length)
        for target in (x.flip(1), x.flip(1).float()):
            assert_close(model.loss(x, target=target), F.cross_entropy(decoded(model, x).mT, x.flip(1)))
    assert len(model.traces) == 2
    with pytest.raises(mxjit.Error, match="target has shape"):
        model.loss(x, target=tokens(3, 4))


def test_a_length_that_keeps_coming_gets_a_kernel(monkeypatch):
    model = built(DECODER, "native", shapes={"x": (None,)})
    model(tokens(3, 5))
    monkeypatch.setattr(native_rung.LengthRung, "saving", lambda self, rows, seconds: 0.6 * native_rung.LIKELY_BUILD)
    names = [type(model(tokens(3, 9)).grad_fn).__name__ for _ in range(3)]
    assert ["Kernels" in name for name in names] == [False, False, True]


def test_inputs_must_agree_on_a_length():
    model = built("y = Attention(x, x, x, mask=m)", inputs=["x", "m"], shapes={"x": (None, 4), "m": (None,)})
    x, mask = normal(2, 5, 4), torch.arange(5) < torch.tensor([[5], [2]])
    assert_close(model(x, mask), F.scaled_dot_product_attention(x, x, x, mask[:, None]))
    with pytest.raises(mxjit.Error, match="m has the length 4, which must be that of x, 5"):
        model(x, mask[:, :4])


def test_a_formula_that_needs_its_length_is_traced_for_each():
    model = built("y_i = x_{2i} + x_{2i+1}", shapes={"x": (None,)})
    for length in (4, 8, 4):
        assert_close(model(x := normal(3, length)), x[:, ::2] + x[:, 1::2])
    assert len(model.traces) == 2


@pytest.mark.parametrize("formula", ["y = LSTM(x)", "h_t = tanh(a ⊙ h_{t-1} + x_t); y = h"])
def test_a_recurrence_is_compiled_and_exported_for_any_length(backend, formula):
    model, x = built(formula, backend, shapes={"x": (None, 2)}, hidden=3), normal(2, 90, 2)
    for length in (90, 4):
        fixed = built(formula, hidden=3)
        assert_close(*(with_gradients(each(x[:, :length]), *each.parameters()) for each in (model, fixed)))
    if backend == "eager":
        free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        exported = torch.export.export(
            model, (normal(3, 5, 2),), dynamic_shapes=((free,),), strict="LSTM" not in formula
        )
        assert_close(exported.module()(x), model(x))


def test_auto_leaves_large_products_to_torch(monkeypatch):
    monkeypatch.setattr(tiers, "LARGE_WEIGHT", 256**2 - 1)
    monkeypatch.setattr(native_rung, "LONGEST_WAIT", 0)
    model = mxjit.compile("y = tanh(x W)", shapes={"W": (1024, 256)})
    model(torch.ones(32, 1024))
    assert not model.traces[0].notes


@pytest.mark.parametrize("training", [False, True])
def test_every_stage_is_dumped(training):
    model = built("y = sum(BatchNorm(E[x])); E ∈ ℝ^{5×2}", shapes={"x": (None,)})
    assert ("i64[N,24]" if training else "i64[N,T]") in model.dump("fx", training=training)
    assert "void" in model.dump("native", training=training)


def test_a_written_cross_entropy_in_half_precision():
    model = mxjit.compile("p = σ(w x); y = -x log p - (1 - x) log(1 - p)").bfloat16()
    x = torch.tensor([0.0, 0.25, 1.0]).bfloat16()
    assert_close(model(x), F.binary_cross_entropy_with_logits(model.w * x, x, reduction="none"))


def test_computed_positions_are_exact_in_half_precision():
    model, x = mxjit.compile("k = x + 1; y = A[k] + 2 x", shapes={"A": (800,)}, inputs=["x"]).bfloat16(), [301, 515]
    assert_close(model(x), model.A[[302, 516]] + 2 * torch.tensor(x).bfloat16())


@pytest.mark.parametrize(
    "formula", ["y = softmax(W mean(E[x]))", "y = σ(w·GRU(E[x]))", "y = Transformer(E[x])", "y = E[x] + P"]
)
def test_a_table_does_not_say_how_many_axes_its_index_has(formula):
    inferred, stated = (built(formula, shapes={"E": (9, 4), **x}, hidden=8) for x in ({}, {"x": (5,)}))
    assert_close(inferred(tokens(3, 5)), stated(tokens(3, 5)))


def test_a_module_needs_an_input():
    with pytest.raises(mxjit.Error, match="input"):
        mxjit.compile("q = [1, 2]", inputs=[])
