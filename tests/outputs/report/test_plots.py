"""The pictures of whole fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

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
