"""Symbols that stand for a column without having its exact name."""

import pytest

from mxjit.ir.errors import Doubt
from mxjit.reading import read
from tests.reading.meaning.support import assert_matches, specialized


def test_a_rows_subscript_does_not_hide_a_column():
    reading = read("Sales_st = a + b Price_s + c D_st", headers=["Price", "D", "Sales"])
    assert ([each.column for each in reading.inputs], reading.target) == (["Price", "D"], "Sales")
    assert read("y = a exp(-T/T_c)", headers=["T", "y"]).parameters == ("a", "T_c")


def test_an_index_on_every_parameter_is_a_label():
    program = specialized("R_{it} = α_i + β_i M_t", {"M": ()}, headers=["M", "R"])
    assert_matches(program, "y = alpha + beta*M")


def test_a_header_may_lack_the_underscore_or_the_capitals():
    reading = read("C_e/q_e = a + b*C_e + c*TV", headers=["Ce", "tv", "qe"])
    assert ([each.column for each in reading.inputs], reading.target) == (["Ce", "tv"], "qe")


def test_numbered_inputs_take_the_features_in_order():
    with pytest.warns(Doubt, match="x_1, x_2 are the columns u, v"):
        reading = read("y = a x_2 + b x_1", headers=["u", "v", "y"])
    assert {each.name: each.column for each in reading.inputs} == {"x_1": "u", "x_2": "v"}


def test_a_numbered_input_without_its_column_is_doubted():
    with pytest.warns(Doubt, match="x_3 is a parameter"):
        read("y = a x_1 + b x_2 + c x_3", headers=["x1", "x2", "y"])


@pytest.mark.parametrize("upper", ["3", "k"])
def test_a_sum_runs_over_numbered_columns(upper):
    program = specialized(f"y = Σ_{{j=2}}^{upper} γ_j D_j", {"D_2": (), "D_3": ()}, headers=["D1", "D2", "D3", "y"])
    assert_matches(program, "y = gamma_2*D_2 + gamma_3*D_3")


def test_the_rows_index_may_come_last():
    program = specialized("y_i = β_1 x_{1i} + ⋯ + β_k x_{ki}", {"x": (3,)}, headers=["u", "v", "w", "y"])
    assert_matches(program, "y = beta @ x")


def test_a_forecast_may_be_of_a_transformed_series():
    reading = read("log y_t = c + φ log y_{t-1}", headers=["y"])
    assert (reading.target, reading.transform.text, reading.inputs[0].longest_lag) == ("y", "log(y_hat)", 1)
