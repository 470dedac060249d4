"""The native tier behaves as eager code does, whatever torch does around the call."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import mxjit
from mxjit.module import native_rung, tiers

FORMULA = "y = W₂·tanh(W₁x + b₁) + b₂"


def network(backend="native", formula=FORMULA):
    return mxjit.compile(
        formula, backend=backend, shapes={"x": (6,)}, hidden=70, outputs=6, seed=0, dtype=torch.float64
    )


def by_hand(model):
    return lambda x: F.linear(F.linear(x, model.W_1, model.b_1).tanh(), model.W_2, model.b_2)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def with_gradients(result, *sources, cotangent=None):
    return result, torch.autograd.grad(result, sources, normal(*result.shape) if cotangent is None else cotangent)


def is_native(result):
    return "Kernels" in type(result.grad_fn).__name__


@pytest.fixture
def model():
    model = network()
    assert is_native(model(normal(20, 6).requires_grad_()))
    return model


def assert_agrees(model, through):
    """`through` takes the function to call and its input."""
    x = normal(20, 6).requires_grad_()
    assert_close(*(with_gradients(through(each, x), x, *model.parameters()) for each in (model, by_hand(model))))


def test_one_kernel_serves_every_batch_size(model):
    for rows in (1, 2, 7, 8, 9, 63, 64, 65, 3001, 0):
        x = normal(rows, 6).requires_grad_()
        assert is_native(model(x)) == (rows > 0)
        assert_close(*(with_gradients(each(x), x, *model.parameters()) for each in (model, by_hand(model))))
    assert model.traces[0].notes == ["went native at 20 rows with gradients, as asked"]


USES = {
    "rows apart": lambda f, x: f(x[::3]),
    "transposed": lambda f, x: f(x.T.contiguous().T),
    "elements apart": lambda f, x: f(x.repeat(1, 2)[:, 1::2]),
    "one row repeated": lambda f, x: f(x[3].expand(9, 6)),
    "one element repeated": lambda f, x: f(x[:, :1].expand(20, 6)),
    "overlapping windows": lambda f, x: f(x.flatten().unfold(0, 6, 1)),
    "negated lazily": lambda f, x: f(torch.complex(x, x).conj().imag),
    "two batch axes": lambda f, x: f(x.reshape(4, 5, 6)),
    "no batch axis": lambda f, x: f(x[0]),
    "summed": lambda f, x: f(x).sum()[None],
    "cotangent transposed": lambda f, x: f(x).T,
    "cotangent negated lazily": lambda f, x: torch.view_as_real(torch.complex(x, f(x)).conj().resolve_conj()),
    "called on its own result": lambda f, x: f(f(x)) + f(x),
    "result changed in place": lambda f, x: f(x).relu_(),
    "checkpointed": lambda f, x: checkpoint(f, checkpoint(f, x, use_reentrant=False), use_reentrant=False),
    "second derivative": lambda f, x: torch.autograd.grad(f(x).square().sum(), x, create_graph=True)[0],
    "vmap": lambda f, x: torch.func.vmap(f)(x.reshape(4, 5, 6)),
    "func.grad": lambda f, x: torch.func.grad(lambda x: f(x).square().sum())(x),
    "func.jvp": lambda f, x: sum(torch.func.jvp(f, (x,), (x.detach().cos(),))),
}


@pytest.mark.parametrize("use", USES)
def test_values_and_gradients(model, use):
    assert_agrees(model, USES[use])


def test_many_cotangents_at_once(model):
    jacobians = (torch.autograd.functional.jacobian(f, normal(3, 6), vectorize=True) for f in (model, by_hand(model)))
    assert_close(*jacobians)


def test_a_backward_pass_can_be_repeated(model):
    x = normal(20, 6).requires_grad_()
    result = model(x).sum()
    model(normal(21, 6).requires_grad_()).sum().backward()
    first, second = (torch.autograd.grad(result, x, retain_graph=True) for _ in range(2))
    assert_close((first, second), [torch.autograd.grad(by_hand(model)(x).sum(), x)] * 2)


def test_parameters_may_be_strided_shared_or_replaced(model):
    model.W_2 = torch.nn.Parameter(model.W_1.detach().T)
    assert_agrees(model, lambda f, x: f(x))
    model.b_1.data = normal(140)[::2]
    assert_agrees(model, lambda f, x: f(x))
    model.b_1.data = normal(3)
    with pytest.raises(RuntimeError, match="size"):
        model(normal(20, 6).requires_grad_())


def test_one_tensor_as_two_inputs():
    x = normal(9, 2, 3).transpose(1, 2).requires_grad_()
    result = mxjit.compile("y = u ⊙ sin(v)", inputs=["u", "v"], backend="native", dtype=torch.float64)(x, x)
    assert is_native(result)
    assert_close(with_gradients(result, x), with_gradients(x * x.sin(), x))


@pytest.mark.parametrize("changed", ["W_2", "x"])
def test_a_change_in_place_before_the_backward_pass_raises(model, changed):
    x = normal(20, 6).requires_grad_()
    result = model(x)
    with torch.no_grad():
        (x if changed == "x" else model.W_2).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_an_input_that_eager_code_does_not_save_may_change_in_place():
    def gradient(backend):
        x = normal(20, 6).requires_grad_()
        h = 2 * x
        h += network(backend, "y = W relu(x)")(h)
        return with_gradients(h, x)

    assert_close(gradient("native"), gradient("eager"))


def test_the_slope_of_silu_far_out():
    x = torch.tensor([1e8, -1e8], requires_grad=True)
    assert torch.autograd.grad(mxjit.compile("y = silu(x)", backend="native")(x).sum(), x)[0].tolist() == [1, 0]


def test_a_settled_kernel_still_takes_only_what_it_was_built_for():
    model = mxjit.compile("y = a Dropout(x, 0.5) + b", backend="native", shapes={"x": ()}, seed=0).eval()
    x, a, b = torch.arange(1.0, 41), model.a, model.b
    for each in (x, x, x.double(), x.long(), torch.complex(x, x).conj().imag, x.tolist()):
        assert_close(model(each), a * torch.as_tensor(each).float() + b)
    with pytest.raises(mxjit.Error, match="takes"):
        model(x, torch.tensor(1.0))
    assert (model.train()(x) == b).any()
    assert model.eval().double()(x).dtype == torch.float64


def test_what_the_result_does_not_depend_on_gets_no_gradient():
    model = mxjit.compile("y = a·x + sign(b·x)", backend="native")
    model(torch.ones(3)).sum().backward()
    assert model.a.grad == 3
    assert model.b.grad is None or model.b.grad == 0


def test_threads(model):
    def agrees(rows):
        x = normal(rows, 6).requires_grad_()
        assert_close(*(with_gradients(each(x), x, *model.parameters()) for each in (model, by_hand(model))))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(agrees, range(2000, 2012)))


def test_tracers_see_the_plain_graph(model):
    x, other = normal(20, 6), normal(20, 6).cos()
    with torch.no_grad():
        assert_close(make_fx(lambda x: model(x))(x)(other), by_hand(model)(other))
    assert_close(torch.export.export(model, (x,)).module()(other), by_hand(model)(other))
    assert_agrees(model, lambda f, x: torch.compile(f, backend="aot_eager", fullgraph=True)(x))


def test_autocast_and_half_precision_stay_eager():
    model, x = network().float(), normal(20, 6).float()
    with torch.autocast("cpu"):
        assert_close(model(x), by_hand(model)(x))
    assert_close(model.bfloat16()(x), by_hand(model)(x.bfloat16()))
    assert "not in bfloat16" in model.traces[-1].notes[0]


def test_distributed_data_parallel(process_group, model):
    x, twin = normal(20, 6).requires_grad_(), copy.deepcopy(model)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        (wrapped(x).square().sum() + by_hand(twin)(x).square().sum()).backward()
    assert_close(*([each.grad for each in side.parameters()] for side in (model, twin)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_logits_and_loss_with_dropout(dtype):
    def results(backend):
        torch.manual_seed(0)
        model = mxjit.compile("y = softmax(W Dropout(x, 0.3))", outputs=3, backend=backend, dtype=dtype)
        x = normal(19, 5)
        return model.logits(x), with_gradients(model.loss(x, target=torch.arange(19) % 3)[None], model.W)

    assert_close(results("native"), results("eager"))


@pytest.fixture
def timed(monkeypatch, tmp_path):
    """Sets what the trials find for eager code and for the kernel. No kernel has been built."""
    monkeypatch.setenv("MXJIT_CACHE_DIR", str(tmp_path))
    return lambda *seconds: monkeypatch.setattr(tiers, "_best_times", lambda candidates, args: seconds)


def test_auto_moves_up_once_that_has_paid_and_then_at_once(timed, monkeypatch):
    timed(2, 1)
    model, x = network("auto"), normal(20, 6)
    monkeypatch.setattr(native_rung.NativeRung, "saving", lambda self, rows, seconds: native_rung.LONGEST_WAIT)
    assert [is_native(model(x)) for _ in range(3)] == [False, True, True]
    assert model.traces[0].notes[0].startswith("went native at 20 rows with gradients")
    assert model.W_1.grad is None
    assert is_native(network("auto")(x))
    timed(1, 2)
    assert not is_native((slower := network("auto"))(x))
    assert slower.traces[0].notes[0].startswith("stayed eager")
    timed(2, 1)
    assert not is_native(network("auto")(x))


def test_auto_never_changes_tier_under_a_checkpoint(timed, monkeypatch):
    timed(2, 1)
    monkeypatch.setattr(native_rung.NativeRung, "saving", lambda self, rows, seconds: native_rung.LONGEST_WAIT)
    assert_agrees(network("auto"), USES["checkpointed"])


def test_auto_makes_no_trial_before_an_observer(timed, monkeypatch):
    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    monkeypatch.setattr(native_rung, "LONGEST_WAIT", 0)
    model, seen = network("auto"), []
    with Counting():
        model(normal(20, 6))
    assert seen.count(torch.tanh) == 1 and not model.traces[0].notes


def test_a_default_device_changes_nothing(model):
    x = normal(20, 6).requires_grad_()
    with torch.device("meta"):
        result = model(x)
    assert is_native(result)
    assert_close(result, by_hand(model)(x))


@pytest.mark.parametrize(("compiler", "cause"), [("false", "could not build a kernel"), ("absent", r"mxjit\[compiler")])
def test_without_a_working_compiler(timed, monkeypatch, compiler, cause):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(native_rung, "LONGEST_WAIT", 0)
    monkeypatch.setattr(tiers, "_failures", set())
    with pytest.warns(UserWarning, match=f"go on running eagerly.*{cause}"):
        assert_agrees(network("auto"), lambda f, x: f(x))
    with pytest.raises(mxjit.Error, match=cause):
        network()(normal(2, 6))
