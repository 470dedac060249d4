"""The user's own modules and callables inside a formula."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import mxjit

FORMULA = "y = x + a Encoder(x)"
X = torch.randn(6, 4, generator=torch.Generator().manual_seed(0))


def encoder():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))


@pytest.mark.parametrize("backend", ["auto", "native", "inductor"])
@pytest.mark.parametrize("is_hidden", [False, True])
def test_it_is_called_once_and_its_probe_leaves_no_trace(backend, is_hidden):
    inner, peer = encoder(), encoder()
    function = (lambda x: inner(x)) if is_hidden else inner
    model = mxjit.compile(FORMULA, functions={"Encoder": function}, backend=backend, seed=0)
    sides = []
    for call, own in ((model, inner), (lambda x: x + model.a * peer(x), peer)):
        torch.manual_seed(1)
        result = call(X) * call(X)
        sides.append((result, torch.autograd.grad(result.sum(), [model.a, *own.parameters()]), own.state_dict()))
    assert_close(*sides)
    assert inner.training
    assert model.traces[0].notes == ["stayed eager: the formula calls a function of yours"] * (backend != "auto")


def test_a_module_is_part_of_the_model():
    model = mxjit.compile(FORMULA, functions={"Encoder": (inner := encoder())})
    model(X)
    assert model.Encoder is inner and "Encoder.1.running_mean" in model.state_dict()
    wanted = model.eval().double()(X)
    assert_close(wanted, X + model.a * inner(X.double()))
    fresh = mxjit.compile(FORMULA, functions={"Encoder": encoder()}).eval()
    fresh.load_state_dict(model.state_dict())
    others = [fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert_close(torch.compile(model, backend="aot_eager", fullgraph=True)(X), wanted)
    assert_close(torch.export.export(model, (X,)).module()(X), wanted)
    model.Encoder = nn.Identity()
    assert_close(model(X), X + model.a * X.double())
    for each in others:
        assert_close(each(X), wanted)
    assert "Encoder" in model.dump("fx")


def test_in_a_recurrence_and_at_each_step():
    functions = {"Cell": torch.add, "Squash": torch.tanh}
    model, h, x = mxjit.compile("h_t = Cell(Squash(x_t), h_{t-1}); y = h_T", functions=functions), 0, X.reshape(2, 3, 4)
    for step in x.unbind(1):
        h = h + step.tanh()
    assert_close(model(x), h)


@pytest.mark.parametrize(
    ("function", "traces"),
    [
        (lambda x: x.cumsum(1), 1),
        (lambda x: x.sum(1), 1),
        (lambda x: x[:, ::2], 2),
        (lambda x: x[:, :, None] * x[:, None], 1),
    ],
)
def test_its_shape_may_follow_a_free_length(function, traces):
    model = mxjit.compile("y = 2 F(x)", functions={"F": function}, shapes={"x": (None,)})
    for x in (X, X.T):
        assert_close(model(x), 2 * function(x))
    assert len(model.traces) == traces


def test_a_loss_in_half_precision():
    model = mxjit.compile("y = Head(x)", functions={"Head": nn.Linear(4, 4)}).bfloat16()
    assert_close(model.loss(X, target=X), (model(X).float() - X).square().mean())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (nn.Linear(3, 4), r"Encoder failed on a batch of shape \(2, 4\) in float32"),
        (nn.LSTM(4, 4), "must return a tensor, not tuple"),
        (lambda x: x.sum(), "one row for each sample"),
        (lambda x: x[:2], r"gave the shape \(2, 4\), where"),
        (nn.Linear, "a class"),
        (3, "cannot be called"),
    ],
)
def test_what_is_no_function_of_rows_is_refused(function, message):
    with pytest.raises(mxjit.Error, match=message):
        mxjit.compile(FORMULA, functions={"Encoder": function})(X)


@pytest.mark.parametrize("name", ["model.py", "model.onnx"])
def test_an_export_says_that_it_cannot_hold_one(tmp_path, name):
    model = mxjit.compile(FORMULA, functions={"Encoder": torch.tanh}, shapes={"x": (4,)})
    with pytest.raises(mxjit.Error, match="Encoder"):
        model.export(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_one_that_works_in_place_spoils_nothing():
    model, x = mxjit.compile("y = x + F(x)", functions={"F": nn.ReLU(inplace=True)}), X.clone()
    assert_close((model(x), x), (X + X.relu(), X))


def test_an_input_that_numbers_rows_reaches_it_as_integers():
    model = mxjit.compile("y = Enc(x) + E[x]", functions={"Enc": nn.Embedding(9, 4)}, shapes={"E": (9, 4)})
    assert_close(model(x := torch.tensor([[1, 8, 0]])), model.Enc(x) + model.E[x])
