"""The pictures of whole fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy import stats

from tests.fitting.tables import quick_fit

pytestmark = pytest.mark.filterwarnings("error")

HOURS = np.arange(6.0)


def courses(subjects, doses=None):
    table = pd.DataFrame({"subject": np.repeat(range(subjects), 6), "t": np.tile(HOURS, subjects)})
    table["D"] = 10.0 * (1 + table.subject % (doses or subjects))
    return table.assign(y=table.D * (9 - table.t) + np.random.default_rng(0).normal(size=len(table)))


def labels_of(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_a_control_at_zero_keeps_the_doses_a_decade_apart():
    doses = np.r_[0, 0, 10.0 ** np.arange(-3, 3)]
    figure = quick_fit("y = a x/(1 + x) + b", {"x": doses, "y": doses / (1 + doses) + np.arange(8) % 2 / 50}).plot()
    figure.draw_without_rendering()
    top = figure.axes[0]
    across = top.transData.transform(np.column_stack([doses[1:], np.zeros(7)]))[:, 0]
    np.testing.assert_allclose(np.diff(across), np.diff(across).mean())
    assert top.bbox.x0 < across[0] and across[-1] < top.bbox.x1
    drawn = top.lines[0].get_xdata()
    assert (drawn[0], drawn[-1]) == (0, 100) and np.count_nonzero(drawn < 0.01) > 100


def test_evenly_spread_values_from_zero_keep_a_linear_axis():
    assert quick_fit("y = a x", {"x": np.arange(300), "y": np.arange(300)}).plot().axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("by", ["subject", None])
def test_a_dose_that_is_constant_in_each_course_leaves_the_curves_over_time(by):
    fit = quick_fit("y = D (a + b t)", courses(3), by=by)
    top, bottom = fit.plot().axes
    assert bottom.get_xlabel() == "t"
    assert labels_of(top.get_legend()) == (["0", "1", "2"] if by else ["D = 10", "D = 20", "D = 30"])
    for subject, line in enumerate(top.lines):
        t = line.get_xdata()
        expected = fit.predict(pd.DataFrame({"t": t, "D": 10.0 * (1 + subject), "subject": subject}))
        np.testing.assert_allclose(line.get_ydata(), expected)


def test_two_inputs_that_both_vary_give_actual_against_predicted():
    table = courses(3).assign(D=np.arange(18.0))
    assert quick_fit("y = D (a + b t)", table).plot().axes[1].get_xlabel() == "predicted y"


def test_each_of_many_groups_has_its_own_colour_and_its_name():
    figure = quick_fit("y = D (a + b t)", courses(26), by="subject").plot()
    assert len({to_hex(line.get_color()) for line in figure.axes[0].lines}) == 26
    assert labels_of(figure.legends[0]) == list(map(str, range(26)))


def test_a_distribution_is_a_histogram_under_its_density():
    y = np.random.default_rng(0).gamma(3, 2, 200)
    fit = quick_fit("y ~ Gamma(k, r)", {"y": y})
    (axes,) = fit.plot().axes
    heights, edges, _ = axes.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(y, edges, density=True)[0])
    x, density = axes.lines[0].get_data()
    np.testing.assert_allclose(density, stats.gamma.pdf(x, fit.params["k"], scale=1 / fit.params["r"]))


@pytest.mark.parametrize("mark", "<>")
def test_censored_values_are_marked_on_kaplan_and_meiers_curve(mark):
    y, is_limit = np.round(np.random.default_rng(0).gamma(3, 2, 40), 1), np.arange(40) % 4 == 0
    cells = [f"{mark * int(limit)}{value}" for value, limit in zip(y, is_limit, strict=True)]
    (axes,) = quick_fit("y ~ LogNormal(m, s)", {"y": cells}).plot().axes
    sign, (x, shares) = 1 if mark == ">" else -1, axes.lines[1].get_data()
    beyond = stats.ecdf(stats.CensoredData.right_censored(sign * y, is_limit)).sf.evaluate(sign * (x[1:] + 0.01))
    np.testing.assert_allclose(shares[1:], beyond if mark == ">" else 1 - beyond, atol=1e-12)
    np.testing.assert_allclose(axes.collections[0].get_offsets()[:, 0], y[is_limit])


def test_a_curve_has_each_compared_label_and_marks_its_limits():
    table = courses(2).assign(arm=lambda own: np.where(own["subject"], "high", "low"))
    table["y"] = [f"{each}" if each < 150 else ">150" for each in table["y"]]
    top, bottom = quick_fit('y ~ N((a + d*(arm == "high")) (9 - t), σ²)', table).plot().axes
    assert labels_of(top.get_legend()) == ["arm = low", "arm = high", "censored: above"]
    assert sum(len(each.get_offsets()) for each in bottom.collections) == 10


def test_successes_are_drawn_as_shares_of_their_trials():
    table = {"x": np.arange(6.0), "n": [10, 20, 30, 20, 10, 40], "y": [1, 4, 12, 11, 8, 37]}
    fit = quick_fit("y ~ Binomial(n, σ(a + b x))", table)
    top, _ = fit.plot().axes
    np.testing.assert_allclose(top.collections[0].get_offsets()[:, 1], np.divide(table["y"], table["n"]))
    x, chances = top.lines[0].get_data()
    np.testing.assert_allclose(chances, fit.predict({"x": x, "n": 1}))
