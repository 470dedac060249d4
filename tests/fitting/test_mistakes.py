"""What a newcomer is likely to try: it works, or the message says what to do."""

import numpy as np
import pandas as pd
import pytest
import torch

import mxjit
from tests.fitting.tables import quick_fit

X = np.linspace(0, 10, 101)
NOISE = np.random.default_rng(0).normal(0, 0.03, len(X))
PEAK = "y = a exp(-(x - m)^2 / (2 s^2))"


def peak(height, middle, width):
    return height * np.exp(-((X - middle) ** 2) / (2 * width**2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("data.csv", "y = 0.5 m x + b"), "a formula, which comes before the data"),
        (("y = Wx + b", {"u": X, "v": X**2, "w": NOISE}, "v, w"), "name each column by itself"),
        (("y = V x/(K + x)", {"u": X, "v": X**2, "y": NOISE}), "--column x=HEADER"),
        (("y = a + b sex", {"sex": ["F", "M", "F"], "y": [1, 2, 3]}), "(?s)'F' is a label.*through an x"),
        (("y = a exp(-x) + sin(b + x)", {"u": X, "v": X**2, "y": NOISE}), "stands for all 2 features"),
    ],
)
def test_a_slip_gets_its_own_hint(arguments, message):
    with pytest.raises(mxjit.Error, match=message):
        quick_fit(*arguments)


def test_a_misspelt_column_is_said_to_be_a_parameter():
    with pytest.warns(UserWarning) as said:
        quick_fit("y = a*t + b*wieght + c", {"t": X, "Weight": X**2, "y": X + NOISE})
    assert str(said[-1].message) == "wieght is a parameter, since no column has that name. Did you mean 'Weight'?"


def test_a_curve_of_one_feature_prints_its_fitted_formula():
    assert "Fitted  y = 3 x / (2 + x)" in quick_fit("y = V x/(K + x)", {"dose": X, "y": 3 * X / (2 + X)}).summary()


def test_a_model_is_not_saved_under_the_name_of_an_export(tmp_path):
    with pytest.raises(mxjit.Error, match="mxjit export"):
        quick_fit("y = m x", {"x": X, "y": X}).save(tmp_path / "line.onnx")
    assert not list(tmp_path.iterdir())


def test_bare_values_and_single_rows_are_predicted():
    frame = pd.DataFrame({"t": X, "u": 100 * NOISE, "y": 2 * X + 100 * NOISE + 1})
    line, plane = quick_fit("y = m t + b", frame.assign(y=2 * X + 1)), quick_fit("y = Wx + b", frame)
    for given in (3, 3.0, [3], (3,), np.array([3.0]), frame.iloc[30]):
        np.testing.assert_allclose(line.predict(given), [7])
    np.testing.assert_allclose(plane.predict(frame.assign(name="a").iloc[30]), [frame["y"][30]])
    with pytest.raises(mxjit.Error, match="a dict of arrays"):
        plane.predict([3, 0])


def test_a_dict_may_use_the_formulas_symbols_unless_they_were_other_columns():
    fit = quick_fit("y = a t + b u", {"t (s)": X, "u": NOISE, "v": X**2, "y": 2 * X + X**2}, columns={"u": "v"})
    np.testing.assert_allclose(fit.predict({"t": 3, "v": 1}), [7])
    with pytest.raises(mxjit.Error, match="no column 'v'"):
        fit.predict({"t": 3, "u": 1})


def test_each_row_gets_the_bands_of_its_own_group():
    fit = quick_fit(
        "y = m x + b", {"x": X, "y": (X > 5) * X + NOISE, "side": np.where(X > 5, "right", "left")}, by="side"
    )
    with pytest.warns(UserWarning, match="no fit for the side 'up', so no prediction is made for 1 row$"):
        bands = fit.bands({"x": [7, 7, 2], "side": ["right", "up", "right"]})
    np.testing.assert_allclose(bands.iloc[[0, 2]], fit.groups["right"].bands([7, 2]))
    assert bands.iloc[1].isna().all()


@pytest.mark.parametrize(
    ("past", "message"), [([1.0, 2.0], "only 2 rows"), ([1, 2, np.nan, np.nan], "row 2 .* predicted from its median")]
)
def test_a_forecast_without_its_past_is_doubted(past, message):
    fit = quick_fit("y_t = a y_{t-1} + b y_{t-2}", {"y": np.sin(X) + NOISE})
    assert np.isfinite(fit.predict([1, 2, np.nan])[-1])
    with pytest.warns(UserWarning, match=message):
        fit.predict(past)


@pytest.mark.parametrize("height", [2, 3, 4])
def test_a_location_alone_picks_the_smaller_of_two_peaks(height):
    table = {"x": X, "y": peak(5, 3, 0.5) + peak(height, 7, 0.4) + NOISE}
    with pytest.warns(UserWarning, match="A better fit exists"):
        fit = quick_fit(PEAK, table, init={"m": 7.1})
    np.testing.assert_allclose([fit.params[name] for name in "ams"], [height, 7, 0.4], rtol=0.03)


def test_tensors_that_numpy_lacks_a_type_for_are_read():
    x = torch.arange(8, dtype=torch.bfloat16, requires_grad=True)
    assert quick_fit("y = m x", {"x": x, "y": 2 * x.half()}).params["m"] == 2


def test_a_range_that_memory_cannot_hold_is_an_error(monkeypatch):
    def arange(*ends, arange=np.arange, **options):
        if ends == (10**9,):
            raise MemoryError
        return arange(*ends, **options)

    monkeypatch.setattr(np, "arange", arange)
    with pytest.raises(mxjit.Error, match="no memory for a constant"):
        mxjit.compile("y = ∑_{k=1}^{1000000000} x^k", shapes={"x": ()})(torch.ones(2))
