"""Roles, left sides, options and explanations."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import mxjit
from mxjit.ir import ops, reserved
from mxjit.ir.errors import Doubt
from mxjit.ir.interpreter import evaluate
from mxjit.ir.text import parse_graph
from mxjit.model.program import Init
from mxjit.reading import Input, read, read_loss
from tests.reading.meaning.support import assert_matches, run, specialized


@pytest.mark.parametrize(
    ("formula", "inputs", "parameters"),
    [
        ("y = mx + b", "x", "m b"),
        ("f(u; a, x) = a u + x", "u", "a x"),
        ("y = a x_2 + b x_1", "x_1 x_2", "a b"),
        ("y = A e^{-kt} + π", "t", "A k"),
        (r"softmax(Q K^T / \sqrt{d_k}) V", "Q K V", ""),
        (r"y = a x + b + \varepsilon", "x", "a b"),
        (r"y = x / \sqrt{x^2 + ε}", "x", ""),
        (r"y = ε x + ε", "x", "epsilon"),
        (r"y = w_0 + \sum_{i=1}^n w_i x_i", "x", "w_0 w"),
        (r"y = \sum_k \pi_k x^k", "x", "pi"),
        (r"p(x | μ, σ) = e^{-(x - μ)^2/σ}", "x", "mu sigma"),
        (r"z_k = W_k x; y = z_k + 1", "x", "W_k"),
        (r"h_t = tanh(W_{out} x_t + U h_{t-1})", "x", "W_out U"),
        (r"y = k_{-1} x / t_{1/2}", "x", "k_minus1 t_half"),
        (r"y = \sum_{n=1}^3 k_{on} x^n", "x", "k_on"),
    ],
)
def test_roles_and_names(formula, inputs, parameters):
    reading = read(formula)
    assert (reading.input_names, reading.parameters) == (tuple(inputs.split()), tuple(parameters.split()))


def test_columns_are_matched_by_name_or_by_the_map():
    reading = read("y = a x_1 + b D", headers=["x1", "dose (mg)", "y"], columns={"D": "dose (mg)"})
    assert reading.inputs == (Input("x_1", "x1"), Input("D", "dose (mg)"))
    assert reading.target == "y"


def test_a_feature_does_not_capture_a_coefficient():
    with pytest.warns(Doubt, match="b is a parameter, not the column b"):
        reading = read("y = Wx + b", headers=["a", "b", "y"])
    assert reading.inputs == (Input("x", None, all_features=True, least_rank=1),)
    with pytest.warns(Doubt, match="b is the column b"):
        assert read("y = a x + b", headers=["x", "b", "y"]).parameters == ("a",)


@pytest.mark.parametrize(
    ("formula", "rank", "sequence"),
    [
        ("y = Ax + B", 0, False),
        ("y = W e^{-kx}", 0, False),
        ("y = Wx + b", 1, False),
        ("y = softmax(Ax)", 1, False),
        ("y = θ^T x", 1, False),
        ("y = LSTM(x)", 1, True),
        ("s_t = a s_{t-1} + x_t; y = s_T", 1, True),
        ("h_t = tanh(W x_t + U h_{t-1}); y = V h_T", 2, True),
    ],
)
def test_what_an_input_needs(formula, rank, sequence):
    (found,) = read(formula).inputs
    assert (found.least_rank, found.sequence) == (rank, sequence)


@pytest.mark.parametrize(
    ("left", "forward"),
    [
        (r"\log y", math.log),
        (r"\log_{10} y", math.log10),
        ("1/y", lambda y: 1 / y),
        (r"\sqrt{y}", math.sqrt),
        ("y^2", lambda y: y * y),
        (r"\ln\frac{y}{1 - y}", lambda y: math.log(y / (1 - y))),
        (r"\ln(-\ln(1 - y))", lambda y: math.log(-math.log(1 - y))),
        ("100 y - 3", lambda y: 100 * y - 3),
    ],
)
def test_a_transformed_target_and_its_inverse(left, forward):
    reading = read(f"{left} = a x + b", headers=["x", "y"])
    assert reading.target == "y"
    assert evaluate(reading.transform.forward, {"value": 0.3})[reserved.RESULT] == pytest.approx(forward(0.3))
    assert evaluate(reading.transform.inverse, {"value": forward(0.3)})[reserved.RESULT] == pytest.approx(0.3)


def test_constants_are_numbers_or_inputs_of_their_own():
    reading = read(r"y = \sum_{k=1}^K a_k x^k + c v^T u", constants={"K": 3, "c": 2.0, "v": [1.0, 2.0]})
    program = reading.specialize({"x": ()})
    assert (program.shapes("param"), program.shapes("constant")) == ({"a": (3,), "u": (2,)}, {"v": (2,)})
    assert run(program, {"x": 2, "a": [1, 1, 1], "u": [1, 1], **reading.constants}) == 14 + 6


def test_given_and_declared_shapes_can_settle_the_inputs():
    assert not read("y = Wx + b").settled()
    assert not read("y = mx + b", shapes={"m": ()}).settled()
    assert read("y = Wx + b", shapes={"W": (3, 5)}).known_shapes() == {"x": (5,)}
    assert read(r"y = Wx, x \in \mathbb{R}^d, W \in \mathbb{R}^{2d \times d}, d = 3").specialize({}).result_shape == (
        6,
    )


def test_the_task_shapes_the_result():
    assert specialized("y = mx + b", {"x": (5,)}).result_shape == (5,)
    assert_matches(specialized("y = ax² + bx + c", {"x": (5,)}, result_shape=()), "y = a @ x**2 + b @ x + c")
    assert_matches(specialized("y = σ(βx + b)", {"x": (5,)}, result_shape=()), "y = sp.expit(beta @ x + b)")
    for formula in ("y = softmax(Wx + b)", "y = softmax(wx + b)", "y = softmax(θ^T x)"):
        assert specialized(formula, {"x": (5,)}, outputs=3).result_shape == (3,)
    with pytest.raises(mxjit.Error, match="one number per sample is needed"):
        specialized("y = tanh(x)", {"x": (5,)}, result_shape=())
    with pytest.warns(Doubt, match="2 classes"):
        read("y = softmax(Wx)").specialize({"x": (5,)})


def test_hidden_sizes_follow_the_data():
    formula = "y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃"
    shapes = specialized(formula, {"x": (5,)}, hidden=[8, 3]).shapes("param")
    assert [shapes[f"W_{k}"] for k in (1, 2, 3)] == [(8, 5), (3, 8), (1, 3)]
    with pytest.raises(mxjit.Error, match="3 sizes"):
        specialized(formula, {"x": (5,)}, hidden=[8, 3, 2])


def test_an_index_numbers_samples_unless_the_input_has_an_axis_for_it():
    assert_matches(specialized("y_i = w^T x_i", {"x": (3,)}), "y = w @ x")
    assert_matches(specialized("y_i = w^T x_i", {"x": (5, 3)}), "y = x @ w")


def test_index_notation_costs_what_a_product_costs():
    graph = specialized(r"y_i = \sum_j W_{ij} x_j", {"x": (5,)}, outputs=3).graph
    assert [(node.op, node.attrs["spec"]) for node in graph.nodes[2:]] == [(ops.contract, "ij,j->i")]


def test_a_recurrence_does_not_grow_with_its_length():
    short, long = (specialized("y = LSTM(x)", {"x": (steps, 2)}).graph for steps in (3, 3000))
    assert len(str(short).splitlines()) == len(str(long).splitlines())


def test_starting_values_follow_from_each_parameters_place():
    inits = specialized(r"y = W_2 (γ ⊙ tanh(W_1 x + b) + β) / τ", {"x": (5,)}, outputs=3).inits
    assert inits == {
        "W_2": Init("weight", 4, 3),
        "W_1": Init("weight", 5, 4),
        "b": Init("bias", 5),
        "gamma": Init("fill", value=1),
        "beta": Init("fill", value=0),
        "tau": Init("fill", value=1),
    }
    assert specialized(r"y = \sum_i w_i x_i", {"x": (9,)}).inits == {"w": Init("weight", 9, 1)}
    assert specialized("s_t = α x_t + (1 - α) s_{t-1}", {"x": (9,)}).inits == {"alpha": Init("fill", value=0.5)}


def test_the_explanation_brackets_the_reading_and_marks_guesses():
    lines = specialized("y = w·x + 2 b/c^2", {"x": (5,)}).explanation.splitlines()
    assert lines[0] == "y = (w @ x) + ((2 * b) / (c^2))"
    assert ["w", "parameter", "5"] in [line.split() for line in lines]
    assert any(line.startswith("guess:") and "inner product" in line and "⊙" in line for line in lines)
    assert "y = (W x) + b" in read("y = W x + b").explanation


def test_symbols_carry_their_roles_and_places():
    formula = "y = a h + π, h = x^2"
    found = {each.name: (each.role, [formula[s.start : s.end] for s in each.spans]) for each in read(formula).symbols}
    assert found["h"] == ("defined", ["h", "h"])
    assert [found[name][0] for name in ("a", "x", "pi")] == ["parameter", "input", "constant"]


def test_a_reading_pickles_and_its_graph_parses_back():
    reading = read("h_t = tanh(W x_t + U h_{t-1}); y = v^T h_T + c", constants={"c": 1})
    for twin in (pickle.loads(pickle.dumps(reading)), copy.deepcopy(reading)):
        assert str(twin.specialize({"x": (4, 2)}).graph) == str(reading.specialize({"x": (4, 2)}).graph)
    assert str(parse_graph(str(reading.graph))) == str(reading.graph)


def test_a_loss_is_a_graph_of_prediction_and_target():
    graph = read_loss(r"L = \log\cosh(\hat{y} - 2y)")
    assert list(graph.named_inputs()) == ["prediction", "target"]
    assert evaluate(graph, {"prediction": 3, "target": 1})[reserved.RESULT] == pytest.approx(np.log(np.cosh(1)))
    with pytest.raises(mxjit.Error, match="symbol q"):
        read_loss("q |y - ŷ|")


@pytest.mark.parametrize(
    ("formula", "options", "mentions"),
    [
        ("y = a x", {"inputs": ["xx"]}, "did you mean x"),
        ("y = a x", {"inputs": ["y"]}, "defines it"),
        ("y = a x", {"inputs": 3}, "list of names"),
        ("y = a x", {"shapes": {"q": 3}}, "not in the formula"),
        ("y = a x", {"shapes": {"a": (0, 2)}}, "whole numbers"),
        ("y = a x", {"constants": {"a": "one"}}, "not a number"),
        ("y = a x", {"constants": {"x": 1}, "inputs": ["x"]}, "both"),
        ("y = a + b", {}, "which of a, b is the input"),
        ("v = g s", {"headers": ["time", "mass", "v"]}, "columns="),
        ("u = a x; v = b x", {}, "several results"),
        ("y = a x + y", {}, "itself"),
        ("y = a_1 x + ... + b", {}, "dots"),
        (r"h_t = x_t + \sum_s h_s", {}, "step near t"),
        ("h_t = x_t + h_{t-1} + h_{t+1}", {}, "both earlier and later"),
        (3, {}, "must be text"),
        ("h = a x; h = b x; y = h", {}, "defined twice"),
        (r"y = \mu + \alpha_{j[i]} + b x_i", {}, "each group"),
        ("def g(z):\n    z = z + 1\n    return z*2\ny = g(x)", {}, "cannot use the argument z"),
        (r"I = I_S (e^{V_D/(n V_T)} - 1)", {}, "not clear"),
    ],
)
def test_refusals(formula, options, mentions):
    with pytest.raises(mxjit.Error, match=mentions):
        read(formula, **options)


@pytest.mark.parametrize(
    ("formula", "shape", "mentions"),
    [
        (r"y_{ij} = \alpha_i + \beta x_{ij}", (), "alpha would have a value for each group"),
        ("y = sum(x[2:9])", (5,), "outside the 5 entries"),
        ("y = sum(x[:k])", (5,), "fixed whole number"),
        ("y = chunk(x, 0, 2)", (5,), "2 equal parts"),
        ("y_t = x_t + Σ_{k=1}^p a_k y_{t-k}", (5,), "as in p = 2"),
        ("y = sum(x[3:2])", (5,), "no entries"),
        ("y = x.shape[2] * x", (5,), "no axis 2"),
    ],
)
def test_refusals_that_hang_on_shapes(formula, shape, mentions):
    with pytest.raises(mxjit.Error, match=mentions):
        specialized(formula, {"x": shape})


def test_reading_needs_no_torch():
    code = (
        "import sys, mxjit.reading as m; m.read('y = LSTM(x)').specialize({'x': (3,)}); print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
