"""Left sides with several symbols, and readings that are refused or doubted rather than silently wrong."""

import pytest

import mxjit
from mxjit.ir.errors import Doubt
from mxjit.reading import read
from tests.reading.meaning.support import assert_matches, specialized


@pytest.mark.parametrize(
    ("formula", "headers", "code"),
    [
        ("C/C_0 = exp(-k t)", ["t", "C"], "y = C_0*np.exp(-k*t)"),
        ("ln(C(t)/C_0) = -k t", ["t", "C"], "y = C_0*np.exp(-k*t)"),
        ("t/q = a + b t", ["t", "q"], "y = t/(a + b*t)"),
        ("F_0/F = 1 + K t", ["t", "F"], "y = F_0/(1 + K*t)"),
        ("R - R_f = a + b t", ["t", "R_f", "R"], "y = R_f + a + b*t"),
        ("(T - T_e)/(T_0 - T_e) = exp(-k t)", ["t", "T"], "y = T_e + (T_0 - T_e)*np.exp(-k*t)"),
        ("(a h t)^2 = A (t + E)", ["t", "a"], "y = np.sqrt(A*(t + E))/h/t"),
        ("R_i - R_f = a_i + b_i t + ε_i", ["t", "R_f", "R_i"], "y = R_f + a_i + b_i*t"),
        ("R^i - R_f = a^i + b^i t", ["t", "R_f", "R"], "y = R_f + a + b*t"),
        ("Predicted price = a + b*t", ["t", "price"], "y = a + b*t"),
        ("|F| = k/t^2", ["t", "F"], "y = k/t**2"),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_a_left_side_is_solved_for_its_column(formula, headers, code, named):
    *inputs, target = headers
    program = specialized(formula, dict.fromkeys(inputs, ()), headers=headers, target=target if named else None)
    assert set(program.shapes("data")) == set(inputs)
    assert_matches(program, code, positive="all")


def test_a_left_side_without_a_column_names_the_result():
    assert read("C/C_0 = exp(-k t)").parameters == ("k",)
    with pytest.warns(Doubt, match="the target must hold"):
        reading = read("C/C_0 = exp(-k t)", headers=["t", "ratio"], target="ratio")
    assert (reading.parameters, reading.target, reading.transform) == (("k",), "ratio", None)


def test_a_transformed_target_may_have_arguments():
    reading = read("ln N(s) = a + r s", headers=["s", "N"])
    assert (reading.input_names, reading.target, reading.transform.text) == (("s",), "N", "log(N)")


def test_shapes_point_to_the_inputs_where_nothing_else_does():
    assert read("E_A = 1/(1 + 10^((R_B - R_A)/c))", shapes={"R_A": (), "R_B": ()}).parameters == ("c",)


def test_a_word_with_a_slope_is_not_silently_learnt():
    with pytest.warns(Doubt, match="age is a parameter"):
        read("h(t) = exp(b1*age + c*t)")


@pytest.mark.parametrize(
    ("formula", "shape", "message"),
    [
        ("y + y^3 = a x", (), "left side"),
        ("y - a x = b", (), "left side"),
        ("y/c = a x + y^2", (), "left side"),
        ("y = a_2 x^2 + a_4 x^4 + ... + a_n x^n", (), "dots"),
        ("y = a_1 x + a_3 x^3 + ... + a_8 x^8", (), "dots"),
        ("y = a_1 x - a_2 x^2 + a_3 x^3 - ... + a_7 x^7", (), "dots"),
        (r"y = \sum_{k=-K}^{K} c_k \cos(k x)", (), "where k starts"),
        ("y = concat(x, x, axis=1)", (2, 3, 4), "first or its last axis"),
        ("y = max(x, 2 x, axis=0)", (2, 3), "takes no axis"),
        ("def forward(self, x):\n    return self.encoder(x)", (3,), "self.encoder"),
        ("def f(x):\n    u, v = x\n    return u * v", (3,), "declared with 2"),
    ],
)
def test_refusals(formula, shape, message):
    with pytest.raises(mxjit.Error, match=message):
        specialized(formula, {"x": shape})
