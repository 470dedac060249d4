import numpy as np
import pytest

from mxjit.fitting.exact import solve
from mxjit.ir.errors import OptionError
from mxjit.outputs.report.formula import fitted_formula
from mxjit.outputs.report.plots import Curve, curve_figure, save_figure, scores_figure
from mxjit.outputs.report.tables import group_text, parameter_table, rounded, statistics_line
from tests.fitting.exact.problems import noise, problem_of, solved
from tests.fitting.tables import quick_fit

X = np.linspace(1, 10, 30)
Y = 2 * X - 3 + 0.1 * noise(30)
NOT_MATHS = r"_cost in $\frac$"


def curve_of(formula, x, y, **options):
    problem = problem_of(formula, x, y, **options)
    return Curve(problem.program, solve(problem, "lstsq"), problem.inputs, problem.target, problem.sigma)


def test_the_table_gives_value_error_and_interval_or_the_reason():
    with pytest.warns(UserWarning, match="on a bound"):
        fit = quick_fit("y = mx + b", {"x": X, "y": Y}, bounds={"b": (-2, None)})
    _, slope, intercept = (line.split() for line in parameter_table(fit).splitlines())
    expected = [fit.params["m"], fit.stderr["m"], *fit.intervals()["m"]]
    np.testing.assert_allclose([float(cell) for cell in slope[1:-1]], expected, rtol=5e-3)
    assert slope[-1] == "<1e-16"
    assert intercept == ["b", "-2", "on", "a", "bound"]


def test_labels_cannot_move_the_cursor():
    fit = quick_fit("y = Wx + b", {"a\x1b[2J": X + 2000, "y": Y, "g": "\x1b[2J"}, by="g")
    (only,) = fit.groups.values()
    assert "\x1b" not in parameter_table(only) + statistics_line(only) + group_text(fit)


def test_strong_correlations_are_listed():
    assert "m with b -1.000" in statistics_line(quick_fit("y = mx + b", {"x": X + 2000, "y": Y}))


def test_a_timestamp_keeps_the_digits_that_its_error_resolves():
    assert rounded(1700002500.1234, 0.3) == "1700002500.12"


def test_the_group_table_has_a_row_for_each_group():
    table = quick_fit("y = mx", {"x": [*X, *X], "y": [*2 * X, *-X], "way": ["up"] * 30 + ["down"] * 30}, by="way").table
    assert table["m"].to_dict() == {"up": 2, "down": -1}
    assert {"m_stderr", "rss", "converged"} <= set(table)


def test_the_fitted_formula():
    fitted = fitted_formula(r"y = a e^{-kx} + c", {"a": np.array(80.0), "k": np.array(1 / 3), "c": np.array(-5.0)})
    assert fitted.text == "y = 80 e^{-0.333333 x} - 5"
    assert "0.333333" in fitted.latex
    assert fitted_formula("y = Wx", {"W": np.ones((1, 2))}) is None


def test_the_fitted_formula_has_enough_digits_to_give_the_curve():
    x = 1.7e9 + 100 * X
    solution = solved("y = m*x + b", x, Y)
    right = fitted_formula("y = m*x + b", solution.params, solution=solution).text.partition("=")[2]
    np.testing.assert_allclose(eval(right, {"x": x}), Y, atol=0.4)


def test_a_curve_is_drawn_with_its_bands_and_residuals():
    top, bottom = curve_figure({"": curve_of("y = mx + b", X, Y)}, input_labels={}, target_label="y").axes
    fitted = np.poly1d(np.polyfit(X, Y, 1))
    np.testing.assert_allclose(top.lines[0].get_ydata(), fitted(top.lines[0].get_xdata()), atol=1e-9)
    np.testing.assert_allclose(bottom.collections[0].get_offsets()[:, 1], Y - fitted(X), atol=1e-9)
    legend = [text.get_text() for text in top.get_legend().get_texts()]
    assert legend == ["data", "fit", "95% confidence", "95% prediction"]


def test_doses_get_a_logarithmic_axis():
    curve = curve_of("y = m log(x) + b", 10**X, Y, sigma=np.full(30, 0.1))
    assert curve_figure({"": curve}, input_labels={}, target_label="y").axes[0].get_xscale() == "log"


def test_several_inputs_give_actual_against_predicted():
    figure = curve_figure({"": curve_of("y = Wx + b", noise((30, 2)), Y)}, input_labels={}, target_label="y")
    assert figure.axes[1].get_xlabel() == "predicted y"


def test_the_confusion_matrix_has_actual_classes_down_the_side():
    history = {"loss": [3, 2, 1], "val_loss": [3, 1, 2]}
    actual, predicted = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1])
    curves, matrix = scores_figure(actual, predicted, classes="ab", history=history, titles=["y"]).axes
    assert [text.get_text() for text in matrix.texts] == ["1", "2", "0", "1"]
    assert curves.get_legend().get_texts()[-1].get_text() == "best epoch: 2"


def test_user_text_is_never_read_as_mathtext(tmp_path):
    curves = dict.fromkeys([NOT_MATHS, "other"], curve_of("y = mx + b", X, Y))
    for figure in (
        curve_figure(curves, input_labels={"x": NOT_MATHS}, target_label=NOT_MATHS),
        scores_figure(np.arange(2), np.arange(2), classes=[NOT_MATHS, "b"], titles=[NOT_MATHS]),
    ):
        save_figure(figure, tmp_path / "fit.svg")
        assert NOT_MATHS in (tmp_path / "fit.svg").read_text("utf-8")


@pytest.mark.parametrize(("name", "message"), [("fit.txt", "end it in .png"), ("none/fit.png", "no folder")])
def test_a_bad_path_is_refused(tmp_path, name, message):
    with pytest.raises(OptionError, match=message):
        save_figure(scores_figure(X, Y, titles=["y"]), tmp_path / name)
