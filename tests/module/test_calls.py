"""What a call may pass, and what it gets back."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import mxjit
from mxjit.model.family import Loss
from mxjit.module import from_program, traces
from mxjit.reading import read

MLP = "y = σ(W₂·ReLU(W₁x+b₁)+b₂)"
STANDARD = [
    ("y = mx + b", (), ()),
    ("y = ax² + bx + c", (), ()),
    ("y = Wx + b", (5,), ()),
    ("y = σ(Wx + b)", (5,), ()),
    ("y = softmax(Wx + b)", (5,), (2,)),
    (MLP, (5,), ()),
    ("y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃", (5,), ()),
    ("y = softmax(W₂·ReLU(W₁x+b₁)+b₂)", (5,), (2,)),
    ("y = LSTM(x)", (6, 3), ()),
    ("y = Transformer(x)", (6, 3), ()),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")
@pytest.mark.parametrize(("formula", "sample", "result"), STANDARD)
def test_the_standard_formulas_need_no_argument(formula, sample, result):
    model = mxjit.compile(formula)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    x, y = torch.randn(8, *sample), torch.randint(2, (8,))
    assert model(x).shape == (8, *result)
    before = model.loss(x, target=y)
    before.backward()
    optimizer.step()
    assert model.loss(x, target=y) < before


def test_values_match_hand_written_code():
    model, x = mxjit.compile(MLP, hidden=4), torch.randn(7, 3)
    result = model(x)
    logits = F.linear(F.linear(x, model.W_1, model.b_1).relu(), model.W_2, model.b_2)[:, 0]
    assert {name for name, _ in model.named_parameters()} == {"W_1", "b_1", "W_2", "b_2"}
    torch.testing.assert_close((result, model.logits(x)), (logits.sigmoid(), logits))


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.double,
        torch.Tensor.long,
        torch.Tensor.tolist,
        torch.Tensor.numpy,
        lambda x: x.numpy().astype(">u2"),
        lambda x: x.numpy()[::-1].copy()[::-1],
        lambda x: pd.DataFrame(x.numpy()),
        list,
    ],
)
def test_inputs_are_cast(convert):
    model, x = mxjit.compile("y = Wx + b"), torch.arange(12.0).reshape(4, 3)
    for _ in range(2):
        torch.testing.assert_close(model(convert(x)), model(x))
    assert len(model.traces) == 1


def test_inputs_go_by_position_or_name():
    model = mxjit.compile("y = x₁ - 2λ", inputs=["x_1", "lambda"])
    a, b = torch.randn(2, 4)
    for result in (model(a, b), model(a, lambda_=b), model(λ=b, x1=a)):
        torch.testing.assert_close(result, a - 2 * b)
    torch.testing.assert_close(model(a, 3), a - 6)


@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 3), (2, 0, 3)])
def test_any_leading_axes_are_the_batch(leading):
    model, x = mxjit.compile("y = Wx + b", shapes={"W": (2, 5), "x": (5,)}), torch.randn(*leading, 5)
    torch.testing.assert_close(model(x), F.linear(x, model.W, model.b))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "lacks x"),
        ((1, 2), {}, "takes x, but the call passes 2"),
        ((1,), {"x": 1}, "x twice"),
        ((), {"X": 1}, "did you mean x"),
        ((torch.ones(5),), {}, r"x\[None\]"),
        (("abc",), {}, "this str is not"),
        (([[1, 2], [3]],), {}, "rectangular"),
        ((None,), {}, "NoneType"),
        ((torch.ones(2, 2) * 1j,), {}, "complex"),
    ],
)
def test_a_bad_call_is_explained_and_settles_nothing(args, kwargs, message):
    model = mxjit.compile("y = Wx + b")
    with pytest.raises(mxjit.Error, match=message):
        model(*args, **kwargs)
    assert model(torch.ones(2, 7)).shape == (2,)


def test_sizes_that_disagree_are_refused():
    model = mxjit.compile("y = Wx + b")
    model(torch.ones(2, 3))
    with pytest.raises(mxjit.Error, match=r"(?s)W to have shape \(1, 4\).*made for samples of x \(3,\)"):
        model(torch.ones(2, 4))
    with pytest.raises(mxjit.Error, match="batch of u"):
        mxjit.compile("y = u + v", shapes={"u": (), "v": ()}, inputs=["u", "v"])(torch.ones(3), torch.ones(3, 1))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"backend": "eagre"}, "did you mean eager"),
        ({"dtype": torch.int64}, "floating"),
        ({"device": "gpu"}, "gpu"),
        ({"init": {"M": 1}}, "did you mean m"),
        ({"init": "he"}, "kaiming"),
        ({"hidden": 0}, "hidden"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused_at_once(option, message):
    with pytest.raises(mxjit.Error, match=message):
        mxjit.compile("y = mx + b", **option)


def test_starting_values_constants_and_seeds():
    model = mxjit.compile("y = α·x + c", init={"α": 2}, constants={"c": np.array([0.1, 0.2])}, dtype=torch.float64)
    assert model(torch.ones(1, 2)).tolist() == [[2.1, 2.2]]

    def weights(**options):
        return mxjit.compile("y = Wx", shapes={"x": (3,)}, **options).W.tolist()

    assert weights(seed=1) == weights(seed=1) != weights(seed=2)
    torch.manual_seed(5)
    first, second = weights(), weights()
    torch.manual_seed(5)
    assert weights() == first != second


def test_losses_match_torch_even_when_saturated():
    x, labels = torch.randn(6, 3) * 1e3, torch.tensor([0, 1, 1, 0, 1, 0])
    binary, classes = mxjit.compile("y = σ(Wx + b)"), mxjit.compile("y = softmax(Wx + b)", outputs=4)
    line, soft = mxjit.compile("y = Wx + b"), torch.rand(6, 4).softmax(1)
    for target in (labels, labels.bool(), labels[:, None].numpy()):
        want = F.binary_cross_entropy_with_logits(binary.logits(x), labels.float())
        torch.testing.assert_close(binary.loss(x, target=target), want)
    for target in (labels, labels.int(), labels.float(), soft):
        want = F.cross_entropy(classes.logits(x), target if target is soft else labels)
        losses = (classes.loss(x, target=target), want)
        torch.testing.assert_close(*((each, torch.autograd.grad(each, classes.W)) for each in losses))
    torch.testing.assert_close(line.loss(x, target=labels[:, None]), F.mse_loss(line(x), labels.float()))


def test_the_type_of_the_target_closes_an_open_head():
    x, labels = torch.randn(4, 5, 2), torch.tensor([0, 1, 1, 0])
    one, three = mxjit.compile("y = GRU(x)", hidden=4), mxjit.compile("y = GRU(x)", hidden=4, outputs=3)
    torch.testing.assert_close(one.loss(x, target=labels), F.mse_loss(one(x), labels.float()))
    want = F.binary_cross_entropy_with_logits(one(x), labels.float())
    torch.testing.assert_close(one.loss(x, target=labels.bool()), want)
    torch.testing.assert_close(three.loss(x, target=labels), F.cross_entropy(three(x), labels))


@pytest.mark.parametrize(
    ("formula", "target", "message"),
    [
        ("y = softmax(Wx)", [1, 2, 3], "classes 0 to 2"),
        ("y = softmax(Wx)", [1, 2, -100], "from -100 to 2"),
        ("y = softmax(Wx)", [0.5, 1, 2], "fractions"),
        ("y = softmax(Wx)", [0, 1], "the batch has shape"),
        ("y = σ(wᵀx)", [-1, 1, 1], "between 0 and 1"),
        ("y = Wx", [0, 1, 2], "never broadcast"),
    ],
)
def test_a_target_that_would_give_a_wrong_loss_is_refused(formula, target, message):
    with pytest.raises(mxjit.Error, match=message):
        mxjit.compile(formula, outputs=3 if "W" in formula else None).loss(torch.ones(3, 2), target=target)


def test_stability_can_be_turned_off():
    x = torch.tensor([200.0])
    assert mxjit.compile("y = log(1 + exp(x))")(x) == 200
    assert mxjit.compile("y = log(1 + exp(x))", stabilize=False)(x).isinf()


def test_dropout_follows_the_mode_and_torchs_seed():
    model, x = mxjit.compile("y = Dropout(x, 0.25)"), torch.ones(50, 40)
    torch.manual_seed(1)
    first, second = model(x), model(x)
    torch.manual_seed(1)
    assert model(x).equal(first)
    assert not first.equal(second)
    assert not first[0].equal(first[1])
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.05)
    state = torch.get_rng_state()
    assert model.eval()(x).equal(x)
    assert torch.get_rng_state().equal(state)


def test_traces_say_what_changed():
    model = mxjit.compile("y = a·softmax(x)")
    for shape in [(4, 3), (9, 3), (2, 2, 3), (4, 5)]:
        model(torch.ones(shape))
    model.eval().double()(torch.ones(4, 3))
    assert [trace.reason for trace in model.traces] == [
        "the first call",
        "the shape of x went from (3,) to (5,)",
        "the dtype went from torch.float32 to torch.float64",
    ]


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(traces, "MAX_TRACES", 3)
    model = mxjit.compile("y = softmax(x)")
    with pytest.warns(UserWarning, match="traced 4 times") as caught:
        for width in [2, 3, 4, 5, 6, 2]:
            assert model(torch.ones(1, width))[0, 0] == pytest.approx(1 / width)
    assert len(caught) == 1
    assert len(model.traces) == 6  # the first had been dropped


def test_repr_and_explain_before_and_after_the_first_call():
    model = mxjit.compile("y = Wx + b", outputs=2)
    before = model.explain()
    assert "W[?]" in repr(model)
    model(torch.ones(1, 3))
    assert "inputs: x[3]" in repr(model)
    assert "(8 in all): W[2,3], b[2]" in repr(model)
    assert model.explain() != before


def test_a_module_from_a_program_keeps_its_values_and_loss():
    program = read("y = mx + b").specialize({"x": ()})
    params = {"m": np.array(2.0), "b": np.array(1.0)}
    model = from_program(program, params, loss=Loss("absolute"))
    assert isinstance(model, nn.Module)
    assert model([1, 2]).tolist() == [3, 5]
    assert model.loss([1, 2], target=[0, 0]) == 4
    assert model.explain() == program.explanation
    assert "%m" in model.dump("batch")
