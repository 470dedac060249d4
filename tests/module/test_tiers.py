"""When a module compiles, and that compiled code behaves like eager code."""

import functools
from types import SimpleNamespace

import pytest
import torch

import mxjit
from mxjit.backends.fx import emit
from mxjit.module import inductor_rung, native_rung, tiers
from mxjit.module.compiled import Compiled
from tests.backends.fx.graphs import calls, examples, graph_of

FORMULA = "y = a·tanh(b·x + c)·exp(-x²) + sin(x)"
LARGE = torch.linspace(-2, 2, 200_000)


@pytest.fixture(autouse=True)
def without_native_kernels(monkeypatch):
    """As on a GPU, so that torch.compile is the first rung."""
    monkeypatch.setattr(native_rung.NativeRung, "may_pay", lambda self, rows: False)


@pytest.fixture
def compiles(monkeypatch):
    """The functions given to torch.compile, which is made to skip Inductor's slow last stage."""
    given, real = [], functools.partial(torch.compile, backend="aot_eager")
    monkeypatch.setattr(torch, "compile", lambda code, **options: given.append(code) or real(code, **options))
    monkeypatch.setattr(inductor_rung.InductorRung, "has_compiled", False)
    monkeypatch.setattr(inductor_rung.InductorRung, "has_no_compiler", False)
    return given


@pytest.fixture
def free_to_compile(monkeypatch):
    for seconds in ("FIRST_COMPILE", "COMPILE", "COMPILE_PER_OP"):
        monkeypatch.setattr(inductor_rung, seconds, 1e-9)


def test_compiled_code_has_every_derivative():
    compiled, eager = (
        mxjit.compile(FORMULA, backend=name, seed=0, dtype=torch.float64) for name in ("inductor", "eager")
    )
    x = torch.linspace(-1, 1, 5, dtype=torch.float64, requires_grad=True)

    def derivatives(model):
        result = model(x)
        once, twice = (torch.autograd.grad(result.sum(), model.b, retain_graph=True) for _ in range(2))
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return result, once, twice, torch.autograd.grad(slope.square().sum(), model.b), torch.func.jacfwd(model)(x)

    torch.testing.assert_close(derivatives(compiled), derivatives(eager))
    assert compiled.traces[0].notes == ["compiled at 5 rows with gradients, as asked"]


def test_a_new_batch_size_is_no_new_compile(compiles):
    model = mxjit.compile("y = tanh(Wx + b)", backend="inductor")
    model(torch.ones(3, 3))
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in (4, 9, 100, 0):
            x = torch.randn(3, rows).T
            torch.testing.assert_close(model(x), torch.tanh(x @ model.W[0] + model.b))
            assert not vars(x)
    assert len(model.traces[0].notes) == 1


@pytest.mark.parametrize("formula", ["y = LSTM(x)", "y = GRU(x)", "y = RNN(x)", "y = Attention(x, x, x)"])
def test_layers_compile(compiles, formula):
    x = torch.randn(3, 60, 2, requires_grad=True)
    results = [mxjit.compile(formula, hidden=4, seed=0, backend=name)(x) for name in ("inductor", "eager")]
    torch.testing.assert_close(*((result, torch.autograd.grad(result.sum(), x)) for result in results))
    assert compiles


@pytest.mark.parametrize("neighbour", ["t-1", "t+1"])
def test_a_long_recurrence_is_compiled_as_one_stretch_of_steps(monkeypatch, neighbour):
    graphs, real = [], torch.compile

    def recording(graph, inputs):
        graphs.append(sum(node.target is torch.tanh for node in graph.graph.nodes))
        return graph.forward

    monkeypatch.setattr(torch, "compile", functools.partial(real, backend=recording))
    monkeypatch.setattr("mxjit.module.compiled.UNROLL_LIMIT", 30)
    x, formula = torch.randn(3, 23, 2, requires_grad=True), f"h_t = tanh(a ⊙ h_{{{neighbour}}} + x_t); y = h"
    results = [mxjit.compile(formula, seed=0, backend=name)(x) for name in ("inductor", "eager")]
    torch.testing.assert_close(*((result, torch.autograd.grad(result.square().sum(), x)) for result in results))
    (steps,) = filter(None, graphs)
    assert 1 < steps < 23


@pytest.mark.parametrize("autocast", [False, True])
def test_a_narrow_head_fuses_with_its_activation_unless_that_would_undo_autocast(compiles, autocast):
    x, formula = torch.randn(5, 3), "y = W₂·ReLU(W₁x + b₁)"
    with torch.autocast("cpu", enabled=autocast):
        results = [mxjit.compile(formula, seed=0, backend=name)(x) for name in ("inductor", "eager")]
    torch.testing.assert_close(*results)
    assert results[0].dtype == (torch.bfloat16 if autocast else torch.float32)
    assert ("sum" in calls(compiles[0].__self__)) != autocast


def test_past_the_recompile_limit_it_starts_afresh(compiles):
    graph = graph_of(*examples()["exp"])
    compiled = Compiled(lambda: emit(graph), emit(graph).forward, graph)
    with torch._dynamo.config.patch(recompile_limit=1):
        for x in (torch.ones(2, 3), torch.ones(2, 3).double()):
            torch.testing.assert_close(compiled(x)[0], x.exp())


def test_auto_waits_until_compiling_would_have_paid(compiles):
    model = mxjit.compile(FORMULA)
    for _ in range(5):
        model(LARGE)
    assert not compiles


def test_auto_never_compiles_small_calls(compiles, free_to_compile):
    model = mxjit.compile(FORMULA)
    for _ in range(5):
        model(LARGE[:32])
    assert not compiles


@pytest.mark.parametrize(("delay", "verdict"), [(-0.5, "compiled"), (0.5, "stayed eager")])
def test_auto_keeps_the_faster(compiles, free_to_compile, monkeypatch, delay, verdict):
    """By this clock every call takes a second, and a compiled one `delay` more."""
    ticks, quick_compile = [], torch.compile

    def delayed(code, **options):
        compiled = quick_compile(code, **options)
        return lambda *args: ticks.append(delay) or compiled(*args)

    monkeypatch.setattr(tiers, "time", SimpleNamespace(perf_counter=lambda: ticks.append(1) or sum(ticks)))
    monkeypatch.setattr(torch, "compile", delayed)
    model = mxjit.compile(FORMULA)
    first, _, last = (model(LARGE) for _ in range(3))
    torch.testing.assert_close(last, first)
    assert model.traces[0].notes[0].startswith(verdict)
    assert (type(last.grad_fn) is type(first.grad_fn)) == (verdict == "stayed eager")
    assert model.a.grad is None


def test_without_a_compiler(free_to_compile, monkeypatch, tmp_path):
    monkeypatch.setattr(inductor_rung.InductorRung, "has_no_compiler", False)
    monkeypatch.setattr(tiers, "_failures", set())
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with torch._inductor.config.patch({"cpp.cxx": (str(tmp_path / "missing"),)}):
        with pytest.warns(UserWarning, match=r"No working C\+\+ compiler") as caught:
            for model in (mxjit.compile(FORMULA), mxjit.compile(FORMULA)):
                first, *_, last = (model(LARGE) for _ in range(4))
                assert last.equal(first)
        assert sum("compiler" in str(each.message) for each in caught) == 1
        with pytest.raises(mxjit.Error, match=r"install a C\+\+ compiler"):
            mxjit.compile("y = a·cos(x)", backend="inductor")(LARGE)
