"""Look-ups, stacks, vision layers, masks, noise and free lengths in scripts and ONNX, against the interpreter."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from safetensors.numpy import load_file, save_file

import mxjit
from mxjit.ir import reserved
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import N, sized
from mxjit.outputs.export import ExportedModel, export, to_bytes
from mxjit.outputs.export.model import data_inputs
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.graphs import forward_graph
from mxjit.passes.modes import in_mode
from mxjit.reading import read
from tests.outputs.export.support import script_of, session_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def example(name):
    return (Path(mxjit.__file__).parents[1] / "examples" / f"{name}.formula").read_text("utf-8")


IMAGE, STEPS = {"x": (2, 6, 6)}, {"x": (None, 4)}
# The formula, the inputs' shapes, the options of reading, and the calls that a script must have.
MODELS = {
    "gpt2": (
        example("gpt2"),
        {"x": (None,)},
        {"constants": {"V": 11, "n": 9, "d": 8, "H": 2, "L": 3}},
        ["F.embedding(x, self.E)", "self.P[:T]", "for layer in range(3)", "is_causal=True", 'approximate="tanh"'],
    ),
    "llama": (
        example("llama_block"),
        {"x": (None, 16)},
        {"constants": {"d": 16, "H": 4, "G": 2, "f": 6}},
        ["is_causal=True, enable_gqa=True", "F.rms_norm", "= rotated("],
    ),
    "resnet": (
        example("resnet"),
        IMAGE,
        {"constants": {"C": 3, "L": 2, "K": 4}},
        ["F.conv2d", "F.max_pool2d", "running_mean[layer]", "training=self.training", ".mean((2, 3))"],
    ),
    "vae": (example("vae"), {"x": (5,)}, {"constants": {"D": 5, "J": 2}}, ["torch.randn_like(sigma) if self.training"]),
    "experts": (example("mixture_of_experts"), {"x": (3,)}, {"constants": {"n": 4, "k": 2}}, ["among_top(s, 2)"]),
    "selective scan": (example("selective_scan"), STEPS, {"constants": {"N": 2}}, ["for t in range(T)"]),
    "recommender": (
        "r = μ + a_u + b_i + q_iᵀ p_u",
        {"u": (), "i": ()},
        {"inputs": ["u", "i"], "shapes": {"p": (5, 2), "q": (7, 2)}},
        ["self.a.index_select(0, u)", "F.embedding(i, self.q)"],
    ),
    "by label": (
        "p = softmax(W x); l = -log(p[c])",
        {"x": (3,), "c": ()},
        {"inputs": ["x", "c"], "shapes": {"W": (4, 3)}},
        [".gather("],
    ),
    "mask": (
        "y = Attention(x, x, x, heads=2, mask=m)",
        {**STEPS, "m": (None,)},
        {"inputs": ["x", "m"]},
        ["m.bool()", "attn_mask=mask"],
    ),
    "two lengths": ("y = Attention(x, z, z)", {**STEPS, "z": (None, 4)}, {"inputs": ["x", "z"]}, ["F.scaled_dot"]),
    "decoder": (
        "h = GroupNorm(Conv2d(x, 4, 3, stride=2, padding=2, dilation=2), 2); "
        "y = ConvTranspose2d(AvgPool(h, 3, stride=1, padding=1), 2, 4, stride=2, padding=1, groups=2)",
        IMAGE,
        {},
        ["dilation=2", "F.group_norm", "F.avg_pool2d", "F.conv_transpose2d"],
    ),
    "pooling by indices": (r"y_{c,i,j} = \max_{0 ≤ a < 2} \max_{0 ≤ b < 2} x_{c,2i+a,2j+b}", IMAGE, {}, ["pool2d"]),
    "sequence": (
        "u = BatchNorm(Conv1d(x, 3, 3, padding=1)); v_t = u_t - u_{t-2}; "
        "s_t = a v_t + (1 - a) s_{t-1}; y = s_T + mean(v)",
        STEPS,
        {},
        ["F.conv1d", "F.batch_norm", "F.pad(u, (0, 0, 2, 0))[:, :T]", ".mean("],
    ),
    "shared norm": ("f(z) = tanh(BatchNorm(z)); y = f(W f(x))", {"x": (3,)}, {"shapes": {"W": (3, 3)}}, [".detach()"]),
    "norm of each expert": ("y = Σ_{i=1}^2 tanh(BatchNorm_i(x W_i))", {"x": (3,)}, {}, [".detach()"]),
    "one of a tuple": ("h = tanh(W x); y = V h", {"x": (3,)}, {"results": ["h"]}, [",)\n"]),
}


def made(name, dtype="f64"):
    formula, shapes, options, _ = MODELS[name]
    reading, rng = read(formula, **options), np.random.default_rng(0)
    program = reading.specialize(shapes, hidden=4)
    params = {name: rng.normal(0, 0.5, shape) for name, shape in program.shapes("param").items()}
    statistics = {name: rng.uniform(1, 2, shape) for name, shape in program.shapes("statistic").items()}
    return ExportedModel(program, params, reading.constants, dtype, data_inputs(program), statistics, reading.results)


def batch_for(model, rows, length):
    rng, limits = np.random.default_rng(length), index_limits(model.program.graph)
    found = {}
    for name, each in model.program.types("data").items():
        shape = sized((N, *each.shape), {N: rows, "T": length, "T2": length + 1})
        found[name] = rng.integers(limits[name], size=shape) if each.dtype == "i64" else rng.uniform(size=shape)
    if "m" in found:
        found["m"][:, 0] = 1
    return found


def expected(model, batch, training=False):
    graph = forward_graph(in_mode(model.program.graph, training=training), "f64")
    return evaluate(graph, {**model.params, **model.constants, **model.statistics, **batch})


@pytest.mark.parametrize("name", MODELS)
def test_a_script_has_torchs_calls_and_the_formulas_values(name):
    model = made(name)
    source, module = to_bytes(model, ".py").decode(), script_of(model)["load"]()
    assert [call for call in MODELS[name][3] if call not in source] == []
    assert max(map(len, source[source.index("class Model") :].splitlines())) <= 120
    for rows, length in ((1, 1), (3, 9), (0, 2)):
        batch = batch_for(model, rows, length)
        found = module(*map(torch.tensor, batch.values()))
        assert isinstance(found, tuple) == bool(model.results)
        for own, wanted in zip(found if model.results else [found], expected(model, batch).values(), strict=True):
            np.testing.assert_allclose(own.detach(), wanted, 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", MODELS)
def test_onnx_has_the_formulas_values(name, dtype):
    model = made(name, dtype)
    session, tolerance = session_of(model), {"f32": 1e-4, "f64": 1e-9}[dtype]
    assert [each.name for each in session.get_outputs()] == list(model.results or ["result"])
    for rows, length in ((1, 1), (3, 9)):
        batch = batch_for(model, rows, length)
        narrow = {
            key: each.astype("f4") if (each.dtype, dtype) == ("f8", "f32") else each for key, each in batch.items()
        }
        for own, wanted in zip(session.run(None, narrow), expected(model, batch).values(), strict=True):
            assert own.shape == wanted.shape
            np.testing.assert_allclose(own, wanted, tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("decoder", {"Conv", "ConvTranspose", "AveragePool"}), ("resnet", {"MaxPool", "Scan"}), ("experts", {"TopK"})],
)
def test_onnx_has_its_own_operators(name, kinds):
    assert kinds <= {node.op_type for node in onnx.load_from_string(to_bytes(made(name, "f32"), ".onnx")).graph.node}


@pytest.mark.parametrize("name", ["resnet", "sequence", "shared norm", "norm of each expert"])
def test_statistics_move_in_training_as_the_formulas_do(name):
    model = made(name)
    module = script_of(model)["load"]().train()
    for length in (4, 5):
        batch = batch_for(model, 3, length)
        found, wanted = module(torch.tensor(batch["x"])), expected(model, batch, training=True)
        found.sum().backward()
        np.testing.assert_allclose(found.detach(), wanted.pop(reserved.RESULT), 1e-9, 1e-11)
        for key, values in wanted.items():
            np.testing.assert_allclose(module.state_dict()[key], values, 1e-9, 1e-11)
        model = replace(model, statistics=wanted)


def scripted(formula, shape, **options):
    program = read(formula, **options).specialize({"x": shape})
    params = {name: np.ones(own) for name, own in program.shapes("param").items()}
    return script_of(ExportedModel(program, params, {}, "f64", ("x",)))["load"]()


def test_noise_is_drawn_in_training_once_for_each_symbol():
    module = scripted("ε ∼ N(0, I); η ∼ N(0, I); y = [x + 2ε, ε ⊙ x, η ⊙ x]", (2,))
    x = torch.ones(4000, 2).double()
    assert module(x).mean(0).tolist() == [1, 1, 0, 0, 0, 0]
    torch.manual_seed(0)
    scaled, first, second = module.train()(x).split(2, 1)
    torch.testing.assert_close(scaled, 1 + 2 * first)
    assert abs(first.mean()) < 0.05 and abs(first.std() - 1) < 0.05 and abs((first * second).mean()) < 0.05


def test_each_dropout_and_each_layer_has_its_own_draws():
    torch.manual_seed(0)
    x = torch.ones(4000, 2).double()
    twice = scripted("y = Dropout(x, 0.5) ⊙ Dropout(x, 0.5)", (2,)).train()
    stack = scripted("h_0 = x; h_l = Dropout(a_l h_{l-1}, 0.5); y = h_L", (2,), constants={"L": 2}).train()
    for module in (twice, stack):
        assert abs((module(x) > 0).double().mean() - 0.25) < 0.03


@pytest.mark.parametrize("wrong", [-1, 11])
@pytest.mark.parametrize("name", ["gpt2", "recommender", "by label"])
def test_an_index_outside_its_table_is_an_error(name, wrong):
    model = made(name)
    batch = batch_for(model, 2, 3)
    batch[min(index_limits(model.program.graph))][-1] = wrong
    with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
        script_of(model)["load"]()(*map(torch.tensor, batch.values()))
    with pytest.raises((Fail, InvalidArgument), match=r"out of data bounds|invalid index"):
        session_of(model).run(None, batch)


def test_a_sequence_beyond_the_table_of_positions_is_an_error():
    model = made("gpt2")
    batch = batch_for(model, 1, 10)
    with pytest.raises(ValueError, match="x may have a length of 9 at most, not 10"):
        script_of(model)["load"]()(torch.tensor(batch["x"]))
    with pytest.raises((Fail, InvalidArgument), match="out of data bounds"):
        session_of(model).run(None, batch)


def test_a_function_of_ones_own_is_refused_and_nothing_is_written(tmp_path):
    model = mxjit.compile("y = x + a Encoder(x)", functions={"Encoder": torch.nn.Linear(3, 3)})
    model(torch.ones(2, 3))
    for name in ("model.py", "model.onnx"):
        with pytest.raises(mxjit.Error, match="calls Encoder, a function of your own"):
            model.export(tmp_path / name)
    assert not list(tmp_path.iterdir())


def large():
    return mxjit.compile("y = BatchNorm(W x)", shapes={"W": (400, 400)}, seed=0), torch.ones(2, 400).cumsum(0)


def test_large_weights_lie_beside_the_script_under_the_modules_names(tmp_path):
    model, x = large()
    model(x)
    for _ in range(2):
        model.export(tmp_path / "block.py")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["block.py", "block.safetensors"]
    assert (tmp_path / "block.py").stat().st_size < 3000
    assert load_file(tmp_path / "block.safetensors").keys() == model.state_dict().keys()
    torch.testing.assert_close(runpy.run_path(tmp_path / "block.py")["load"]()(x), model.eval()(x))


def test_weights_that_no_export_wrote_are_not_replaced(tmp_path):
    save_file({"published": np.ones(2)}, tmp_path / "model.safetensors")
    with pytest.raises(mxjit.Error, match="which no export wrote"):
        large()[0].export(tmp_path / "model.py")
    assert [list(load_file(each)) for each in tmp_path.iterdir()] == [["published"]]


def test_a_full_disk_leaves_the_old_script_with_its_old_weights(tmp_path, monkeypatch):
    def fails_the_second_time(descriptor, calls=iter([False, True])):  # noqa: B008
        if next(calls):
            raise OSError(28, "No space left on device")

    model, _ = large()
    model.export(tmp_path / "block.py")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    model.W.data += 1
    monkeypatch.setattr("os.fsync", fails_the_second_time)
    with pytest.raises(mxjit.Error, match="No space left"):
        model.export(tmp_path / "block.py")
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_onnx_puts_what_one_file_cannot_hold_in_a_second(tmp_path, monkeypatch):
    monkeypatch.setattr("mxjit.outputs.export.onnx.files.MAX_BYTES", 1000)
    program = read("y = V tanh(W x) + b").specialize({"x": (130,)}, hidden=140, outputs=150)
    params = {name: np.random.default_rng(0).normal(size=shape) for name, shape in program.shapes("param").items()}
    model, batch = ExportedModel(program, params, {}, "f64", ("x",)), {"x": np.full((2, 130), 0.01)}
    assert export(model, tmp_path / "m.onnx") == [tmp_path / "m.onnx", tmp_path / "m.onnx.data"]
    assert (tmp_path / "m.onnx").stat().st_size < 3000
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, batch)
    np.testing.assert_allclose(found, expected(model, batch)[reserved.RESULT])
    with pytest.raises(mxjit.Error, match="at most 2 GB"):
        to_bytes(model, ".onnx")


def test_a_script_keeps_its_numbers_whole_beside_an_input_of_integers(tmp_path):
    model = mxjit.compile("y = where(t > 1, 0.5, 0.25) + x", inputs=["t", "x"], backend="eager")
    model(steps := torch.tensor([5, 2, 1]), x := torch.zeros(3))
    model.export(tmp_path / "model.py")
    assert runpy.run_path(str(tmp_path / "model.py"))["Model"]()(steps, x).tolist() == [0.5, 0.5, 0.25]
