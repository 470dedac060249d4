"""A compiled formula behaves as any other nn.Module does, before its first call and after."""

import copy
import inspect
import io
import pickle
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.nn.utils import parametrize, prune

import mxjit
from mxjit.backends import torch_private

X = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))


def by_hand(params, x):
    return F.linear(F.linear(x, params["W_1"], params["b_1"]).tanh(), params["W_2"], params["b_2"])[..., 0]


def network(**options):
    return mxjit.compile("y = W₂·tanh(W₁x+b₁)+b₂", **{"hidden": 4, "seed": 0, **options})


@pytest.fixture(params=["fresh", "called"])
def model(request):
    made = network()
    if request.param == "called":
        made(X)
    return made


def through_a_file(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def test_an_optimiser_made_first_trains_like_a_hand_written_one():
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    params = {name: p.detach().requires_grad_() for name, p in network(shapes={"x": (3,)}).named_parameters()}
    reference = torch.optim.Adam(params.values(), 0.1)
    for _ in range(3):
        for each, result in ((optimizer, model(X)), (reference, by_hand(params, X))):
            each.zero_grad()
            result.square().mean().backward()
            each.step()
    torch.testing.assert_close(dict(model.named_parameters()), params)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: through_a_file(m, weights_only=False)]
)
def test_a_copy_is_equal_and_independent(model, clone):
    other = clone(model.double())
    torch.testing.assert_close(other(X), model(X))
    with torch.no_grad():
        other.b_2 += 1
    torch.testing.assert_close(other(X), model(X) + 1)
    assert other(X).dtype == torch.float64


def test_a_pickle_names_no_class_of_mxjit():
    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("mxjit") or (module, name) == ("mxjit.module.model", "_blank")
            return super().find_class(module, name)

    options = {"inputs": ["Load"], "shapes": {"W₁": (2, 3)}, "constants": {"α": [1, 2]}, "backend": "eager"}
    fit = mxjit.fit("y = σ(a x)", {"x": [0, 1, 2, 3, -1], "y": [0, 1, 0, 1, 0]}, "y", progress=False)
    for model, x in ((mxjit.compile("y = α ⊙ (W₁ Load)", **options), X), (fit.module, X[:, 0])):
        other, target = Watching(io.BytesIO(pickle.dumps(model))).load(), torch.ones_like(model(x))
        assert other.loss(x, target=target) == model.loss(x, target=target)
        assert other.explicit() == model.explicit()


@pytest.mark.parametrize("otherwise", [b"W tanh(U x - b)", b"W tanh(U x + b("])
def test_a_pickle_keeps_its_meaning_when_its_text_comes_to_be_read_otherwise(otherwise):
    model = mxjit.compile("y = W tanh(U x + b)", outputs=2)
    expected = model(X)
    assert pickle.loads(pickle.dumps(model).replace(b"W tanh(U x + b)", otherwise))(X).equal(expected)


def test_state_dicts_load_into_a_fresh_module(model):
    outer = nn.Sequential(network())
    outer.load_state_dict(through_a_file(nn.Sequential(model.double()).state_dict()))
    torch.testing.assert_close(outer(X).double(), model(X), rtol=1e-5, atol=1e-6)
    fresh = network(seed=1)
    fresh.load_state_dict(model.state_dict())
    assert fresh(X).equal(model(X))


def test_wrong_state_is_reported():
    saved = network(shapes={"x": (3,)}).state_dict()
    with pytest.raises(RuntimeError, match=r"Missing key.*W_1"):
        network().load_state_dict({name: value for name, value in saved.items() if name != "W_1"})
    wider = network(hidden=8)
    wider.load_state_dict(saved)
    with pytest.raises(mxjit.Error, match="same shapes, hidden and outputs"):
        wider(X)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_to_another_dtype(model, dtype):
    want = network()(X)
    result = model.to(dtype)(X)
    assert result.dtype == dtype
    torch.testing.assert_close(result.float(), want, rtol=0.05, atol=0.02)
    assert model.loss(X, target=want) < 1e-3


def test_to_another_device(model):
    assert model.to("meta")(X).is_meta
    assert model.W_1.is_meta


def test_symbols_may_shadow_the_modules_own_attributes():
    names = ["training", "type", "loss", "forward"]
    model = mxjit.compile("y = training*x + type*loss + forward", init=dict.fromkeys(names, 2), shapes={"x": ()})
    assert set(model.state_dict()) == set(names)
    model.load_state_dict(model.state_dict(), assign=True)
    assert copy.deepcopy(model).eval().train().double().loss([1.0], target=[5.0]) == 9
    assert model.training is True
    assert model.get_parameter("training") == 2


def test_frozen_before_the_first_call():
    assert not network().requires_grad_(False)(X).requires_grad


def test_a_first_call_in_inference_mode_does_not_spoil_training():
    model = mxjit.compile("y = a·max(x, 0.5)·c", constants={"c": [1.0, 2.0, 3.0]})
    with torch.inference_mode():
        model(X)
    model(X.clone().requires_grad_()).sum().backward()
    assert model.a.grad == pytest.approx((X.clamp(min=0.5) * torch.tensor([1, 2, 3])).sum())


def test_autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        result = model(X)
        torch.testing.assert_close(result, by_hand(dict(model.named_parameters()), X))
    assert result.dtype == torch.bfloat16


def test_second_derivatives(model):
    assert torch.autograd.gradgradcheck(model.double(), X.double().requires_grad_())


def test_torch_func(model):
    stacked = torch.func.vmap(model)(X.reshape(2, 3, 3))
    params = {name: 2 * value.detach().double() for name, value in model.named_parameters()}
    torch.testing.assert_close(stacked.flatten(), model(X))
    per_sample = [
        torch.func.vmap(torch.func.grad(function), (None, 0))(params, X.double())
        for function in (lambda p, x: torch.func.functional_call(model, p, (x,)), by_hand)
    ]
    torch.testing.assert_close(*per_sample)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(model(forward_ad.make_dual(X, X))).tangent
    torch.testing.assert_close(tangent, torch.autograd.functional.jvp(model, X, X)[1])


def test_inside_the_users_own_compile(model):
    torch.compiler.reset()

    @torch.compile(fullgraph=True, backend="aot_eager")
    def both(x):
        return model(x), model.loss(x=x, target=x[:, 0])

    for x in (X, X[:4], X[:5].double()):
        torch.testing.assert_close(both(x), (model(x), model.loss(x, target=x[:, 0])))
    assert len(model.traces) == 2


def test_each_formula_has_its_own_share_of_the_recompile_limit():
    with torch._dynamo.config.patch(recompile_limit=1):
        for power in (2, 3, 4):
            compiled = torch.compile(mxjit.compile(f"y = x^{power}"), fullgraph=True, backend="eager")
            torch.testing.assert_close(compiled(X), X**power)


def test_a_repeated_block_is_compiled_once_with_its_own_weights():
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=1):
        for block in [network(seed=seed) for seed in range(3)]:
            want = block(X)
            torch.testing.assert_close(torch.compile(block, fullgraph=True, backend="eager")(X), want)


@pytest.mark.parametrize("formula", ["y = W Dropout(x)", "y = LSTM(x)", "y = Attention(x, x, x)"])
def test_layers_inside_the_users_compile_with_symbolic_sizes(formula):
    model, x = mxjit.compile(formula, hidden=2), X if "W" in formula else X.reshape(3, 3, 2)
    torch.manual_seed(0)
    result = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")(x)
    torch.manual_seed(0)
    torch.testing.assert_close(result, model(x))


def test_an_ensemble_under_vmap():
    models = [network(seed=seed, shapes={"x": (3,)}) for seed in range(3)]
    params, _ = torch.func.stack_module_state(models)
    base = copy.deepcopy(models[0]).to("meta")
    results = torch.func.vmap(lambda each: torch.func.functional_call(base, each, (X,)))(params)
    torch.testing.assert_close(results, torch.stack([model(X) for model in models]))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    model = network(shapes={"x": (3,)})
    exported = torch.export.export(model, (X,), dynamic_shapes=(({0: torch.export.Dim("batch")},),), strict=strict)
    torch.testing.assert_close(exported.module()(X[:3]), model(X[:3]))


def test_a_torch_without_the_private_names_gives_the_same_numbers(torch_without_private_names):
    model, x = network(backend="inductor"), X.clone().requires_grad_()
    results = model(x), by_hand(dict(model.named_parameters()), x)
    torch.testing.assert_close(*((result, torch.autograd.grad(result.sum(), x)) for result in results))
    torch.testing.assert_close(torch.func.vmap(model)(X.reshape(2, 3, 3)).flatten(), results[1])
    assert network().to("meta")(X).is_meta


def test_this_torch_has_the_private_names():
    names = re.findall(r'_found\(\s*"(.*?)"', inspect.getsource(torch_private))
    assert names
    assert all(map(pkgutil.resolve_name, names))
    assert not torch_private.is_transformed()


def test_private_names_of_torch_stand_in_one_file():
    sources = {path.resolve() for folder in (mxjit, mxjit.backends) for path in Path(folder.__path__[0]).rglob("*.py")}
    users = [path.name for path in sources if re.search(r"torch(\.\w+)*(\.| import |:)_[^_]", path.read_text("utf-8"))]
    assert sorted(users) == ["listing.py", "torch_private.py"]  # the first only respells them for a reader


def test_threads_share_one_first_call():
    model = network()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda rows: model(X[:rows]), [1, 2, 3, 4, 5, 6] * 4))
    for result in results:
        torch.testing.assert_close(result, network()(X[: len(result)]))
    assert len(model.traces) == 1


def test_pruning_and_parametrisations():
    model = network(shapes={"x": (3,)})
    model(X)
    prune.l1_unstructured(model, "W_1", 0.5)
    parametrize.register_parametrization(model, "W_2", nn.Softplus())
    params = {name: getattr(model, name) for name in ("W_1", "b_1", "W_2", "b_2")}
    torch.testing.assert_close(model(X), by_hand(params, X))


def test_distributed_data_parallel(process_group):
    wrapped, alone = nn.parallel.DistributedDataParallel(network(shapes={"x": (3,)})), network()
    for each in (wrapped, alone, wrapped, alone):
        each(X).sum().backward()
    torch.testing.assert_close(wrapped.module.W_1.grad, alone.W_1.grad)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_lazy_parameters_join_cuda_inputs():
    torch.testing.assert_close(network()(X.cuda()).cpu(), network()(X))
