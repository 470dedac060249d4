"""Which symbols are inputs, where neither an option nor a column says."""

import warnings

import pytest

from mxjit.ir.errors import Doubt
from mxjit.reading import read


@pytest.mark.parametrize(
    ("formula", "inputs"),
    [
        ("x_{l+1} = x_0 ⊙ (W x_l + b) + x_l", "x x_0"),
        (r"H^{(l+1)} = \sigma(\hat{A} H^{(l)} W^{(l)})", "H A_hat"),
        ("z = a x + b y + c", "x y"),
        ("y = β_0 + β_1 x + β_2 M + β_3 x M", "x M"),
        ("y = A sin(k x - ω t + φ)", "x t"),
        ("h' = tanh(W x + U h)", "x h"),
        ("S(t) = exp(-λ t e^{β x})", "t x"),
        ("Y_i = β_0 + β_1 D_i + β_2 T_i", "D T"),
        ("y(x, w) = w_0 + w^T x", "x"),
        (r"J(θ) = \sum_i (θ^T x_i - y_i)^2", "x y"),
        ("E = m v^2", "v"),
        ("Y = A K^α L^β", "K L"),
        ("S = c A^z", "A"),
        ("q = K_F C_e^{1/n}", "C_e"),
        ("R = R_0 (1 + α ΔT)", "Delta_T"),
        ("y = s x + t", "x"),
        ("y = (W + U V^T) x", "x"),
        ("y = a x^2 + 2 a H x + a H^2", "x"),
        ("B(λ) = a / (e^{c/(λ k T)} - 1)", "lambda"),
        (r"y = \sum_i α_i y_i x_i^T x", "x"),
    ],
)
def test_inputs(formula, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert read(formula).input_names == tuple(inputs.split())


def test_an_input_beyond_x_is_marked_and_a_close_call_warns():
    assert "guess: the inputs are x, y" in read("z = a x + b y").explanation
    with pytest.warns(Doubt, match="the inputs are K, L"):
        read("Y = A K^α L^β")


def test_the_likeliest_symbol_takes_a_tables_only_feature():
    with pytest.warns(Doubt, match="the input is S"):
        (found,) = read("v = V_max S/(K_m + S)", headers=["conc", "v"]).inputs
    assert (found.name, found.all_features) == ("S", True)
