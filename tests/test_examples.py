"""Each file of examples/ against the same model in plain PyTorch."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import mxjit
from tests import by_hand

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
pytestmark = pytest.mark.filterwarnings("error::mxjit.ir.errors.Doubt")


def numbers(*shape):
    return lambda: torch.rand(*shape, dtype=torch.float64)


def ids(count, *shape):
    return lambda: torch.randint(count, shape)


# The constants, the shapes that are stated, and how to make each input.
CASES = {
    "gpt2": ({"V": 30, "n": 12, "d": 8, "H": 2, "L": 3}, {"x": (None,)}, [ids(30, 2, 7)]),
    "llama_block": ({"d": 16, "H": 4, "G": 2, "f": 12}, {"x": (None, 16)}, [numbers(2, 7, 16)]),
    "resnet": ({"C": 3, "L": 2, "K": 4}, {}, [numbers(5, 2, 6, 6)]),
    "mixture_of_experts": ({"n": 5, "k": 2}, {}, [numbers(3, 5, 4)]),
    "selective_scan": ({"N": 3}, {"x": (None, 4)}, [numbers(2, 7, 4)]),
    "vae": ({"D": 9, "J": 2}, {}, [numbers(5, 9)]),
    "recommender": ({}, {"p": (6, 3), "q": (8, 3)}, [ids(6, 20), ids(8, 20)]),
}


def compiled(name, backend="eager"):
    constants, shapes, makers = CASES[name]
    torch.manual_seed(0)
    formula, inputs = (EXAMPLES / f"{name}.formula").read_text("utf-8"), [make() for make in makers]
    model = mxjit.compile(formula, constants=constants, shapes=shapes, hidden=6, dtype=torch.float64, backend=backend)
    model(*inputs)
    with torch.no_grad():
        for each in model.parameters():
            each.add_(0.2 * torch.randn_like(each))
    return model, inputs


def reference(name, model, inputs):
    """The result, and the statistics after it."""
    statistics = {key: value.clone() for key, value in model.named_buffers()}
    values = SimpleNamespace(**dict(model.named_parameters()), **statistics)
    return getattr(by_hand, name)(
        values, SimpleNamespace(**CASES[name][0], training=model.training), *inputs
    ), statistics


def test_every_example_has_a_case():
    assert {path.stem for path in EXAMPLES.glob("*.formula")} == CASES.keys()


@pytest.mark.parametrize("backend", ["eager", "native"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_the_model_by_hand(name, backend):
    model, inputs = compiled(name, backend)
    model.train(name == "resnet")
    want, statistics = reference(name, model, inputs)
    got = model(*inputs)
    torch.testing.assert_close((got, dict(model.named_buffers())), (want, statistics))
    totals = (sum(each.sin().sum() for each in (side if name == "vae" else [side])) for side in (got, want))
    torch.testing.assert_close(
        *(torch.autograd.grad(each, [*model.parameters()], materialize_grads=True) for each in totals)
    )


def test_the_bound_of_the_vae_has_the_same_mean_in_training():
    model, (x,) = compiled("vae")
    x = x[:1].expand(20_000, -1)
    got, ((_, want), _) = model(x)[1], reference("vae", model, [x])
    assert abs(got.mean() - want.mean()) < 0.04 * want.std() and abs(got.std() / want.std() - 1) < 0.05


def test_gpt2_gives_the_logits_of_the_published_model():
    pytest.importorskip("huggingface_hub", reason="huggingface_hub is not installed")
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "distilgpt2.py")))
    try:
        model = example.load().double()
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be had: {error}")
    tokens = torch.tensor([[464, 412, 733, 417, 8765, 318, 287, 262, 1748, 286]])
    with torch.no_grad():
        want = by_hand.gpt2(SimpleNamespace(**model.state_dict()), SimpleNamespace(**example.SIZES), tokens)
        torch.testing.assert_close(model(tokens), want, rtol=0, atol=1e-9)
        published = [-58.427473567, -59.504306761, -60.007088554]  # from transformers 5.27, in float64
        assert want[0, -1].topk(3).values.tolist() == pytest.approx(published, abs=1e-6)
        torch.testing.assert_close(model.float()(tokens).double(), want, rtol=1e-6, atol=1e-4)
