import re

import pytest
import torch

import mxjit
from mxjit import stages
from mxjit.backends.fx import runtime
from mxjit.ir.text import parse_graph
from mxjit.reading import read

FORMULA = "y = log(1 + exp(Wx + b)) + sin(c)"


def stages_of(formula, **options):
    reading = read(formula)
    first, program = stages.shape_stages(reading, stages.example_shapes(reading))
    return stages.program_stages(program, first, **options)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("formula", [FORMULA, "y = GRU(x)", "softmax(QKᵀ/√d_k)V"])
def test_stages_run_from_the_tree_to_code_and_typed_ones_parse_back(formula, training):
    found = stages_of(formula, training=training)
    names = [stage.name for stage in found]
    code = ["fx", "native", "triton"] if training else ["fx", "native"]
    assert (names[:3], names[-len(code) :]) == (["syntax", "explicit", "lower"], code)
    assert len(set(names)) == len(names)
    assert ("differentiate" in names) == training
    for stage in found[2 : -len(code)]:
        assert str(parse_graph(stage.text)) == stage.text
    compile(found[-len(code)].text, "fx", "exec")


@pytest.mark.parametrize("name", ["lower", "batch", "fx"])
def test_lines_point_into_the_formula(name):
    (line,) = (
        line for line in stages.find(stages_of(FORMULA), name).lines if re.search(r"= (torch\.)?sin\b", line.text)
    )
    assert FORMULA[line.span.start : line.span.end] == "sin(c)"


def test_a_diff_holds_just_the_lines_that_changed():
    found = stages_of(FORMULA)
    stage = stages.find(found, "stabilize")
    old, new = ({line.text for line in each.lines} for each in (found[found.index(stage) - 1], stage))
    changes = stages.changes(found, stage)
    assert {line.text for line in changes if line.change == "+"} >= new - old != set()
    assert {line.text for line in changes if line.change == "-"} >= old - new
    assert stage.fired[0] in stages.render(found, [stage], diff=True)
    assert stages.changes(found, found[-1]) is None


def test_a_pass_that_changed_nothing_is_only_named_unless_asked_for():
    found = stages_of("y = Wx")
    assert "; stabilize: no change\n\n" in stages.render(found, found[:-2])
    assert "contract" in stages.render(found, [stages.find(found, "stabilize")])


def test_a_module_dumps_what_it_can():
    model = mxjit.compile("y = σ(Wx + b)")
    assert "call the module once" in model.dump()
    with pytest.raises(mxjit.Error, match="call the module once"):
        model.dump("fx")
    model([[1.0, 2.0]])
    assert "F.linear(" in model.dump("fx")
    assert "adam.m.W" in model.dump("update", training=True)
    assert "; fx" in model.dump() and "mxjit_run" not in model.dump() and "mxjit_run" in model.dump("all")


GATED = "z_t = σ(W_z x_t + U_z h_{t-1}); h_t = (1 - z_t) ⊙ h_{t-1} + z_t ⊙ tanh(W x_t); y = wᵀh_T"


def test_code_speaks_in_the_formulas_names_even_inside_a_loop(tmp_path):
    model = mxjit.compile(GATED, shapes={"x": (3, 2)})
    model.export(tmp_path / "model.py")
    assert "z_linear = F.linear(h, U_z, W_z_x_t)\n    z_t = torch.sigmoid(z_linear)" in model.dump("fx")
    assert "h = (1 - z_t) * h + z_t * " in (tmp_path / "model.py").read_text()
    step = model.dump("fx", training=True)
    assert "new_U_z = U_z - " in step and step.count(" z_t = ") == 1 and not re.search(r"\bv\d", step)


@pytest.mark.parametrize(
    "formula",
    [
        "`torch` = tanh(`F` x + `lambda`); `sum` = exp(-`torch`); y = `runtime` · expm1(`sum`) + `self`",
        '`a b` = `a_b` x; `a-b` = `a b` + `1` x; y = `"); raise #` sin(`a-b`) + `é` + `ж`',
        "y_sub = x - a; y = (y_sub - b) (y_sub - c)",
    ],
)
def test_the_listing_computes_the_model_whatever_the_names(formula):
    model, x = mxjit.compile(formula, inputs=["x"], backend="eager"), torch.rand(4, 3)
    expected, text = model(x), model.dump("fx").partition("\n")[2]
    assert text.isascii() and "raise #" not in text
    names = {"torch": torch, "F": torch.nn.functional, "runtime": runtime}
    exec(text, names)
    inputs = read(formula, inputs=["x"]).specialize({"x": (3,)}).graph.named_inputs()
    (found,) = names["forward"](*(x if name == "x" else model.get_parameter(name) for name in inputs))
    torch.testing.assert_close(found, expected)
