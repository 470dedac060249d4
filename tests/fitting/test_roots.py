"""Fits of implicit equations with several roots, against SciPy's `brentq` on the branch that made the data."""

import itertools
import re

import numpy as np
import pytest
from scipy.optimize import brentq, least_squares

import mxjit
from mxjit.fitting.exact import ending

# The formula, its input and its target; the residual, its branch, the input's range, the true values and the noise.
LIQUID = (
    ("(P + a/V^2)(V - b) = 22.4", "P", "V"),
    (lambda v, p, a, b: (p + a / v**2) * (v - b) - 22.4, (0.05, 0.092), (40, 120), {"a": 3.64, "b": 0.0427}, 1e-4),
)
MAGNET = (
    ("m = tanh((c m + h)/T)", "T", "m"),
    (lambda m, t, c, h: np.tanh((c * m + h) / t) - m, (1e-9, 1), (100, 400), {"c": 300, "h": 3}, 0.005),
)


def measured(residual, branch, span, truth, noise):
    """The table's two columns, and the best parameters."""
    x = np.linspace(*span, 15)

    def model(theta):
        return np.array([brentq(residual, *branch, (each, *theta), xtol=1e-15) for each in x])

    y = model(truth.values()) + np.random.default_rng(0).normal(0, noise, len(x))
    best = least_squares(lambda theta: model(theta) - y, list(truth.values()), x_scale="jac", gtol=1e-15)
    return x, y, dict(zip(truth, best.x, strict=True))


@pytest.mark.parametrize(("written", "source"), [LIQUID, MAGNET], ids=["liquid", "magnet"])
def test_data_on_another_branch_are_told_the_range_that_finds_it(written, source):
    (formula, given, target), (x, y, best) = written, measured(*source)
    with pytest.warns(UserWarning) as caught:
        mxjit.fit(formula, {given: x, target: y}, target=target, validation=0, seed=42)
    (condition,) = re.findall(r"another root.*such as (.*)\.", "\n".join(str(each.message) for each in caught))
    fit = mxjit.fit(f"{formula}; {condition}", {given: x, target: y}, target=target, validation=0, seed=42)
    assert dict(fit.params) == pytest.approx(best, 1e-4)


def test_a_poor_fit_on_the_only_branch_is_not_blamed_on_another(recwarn):
    x = np.linspace(0, 6, 15)
    mxjit.fit("y + y^3 = a x", {"x": x, "y": np.sin(x) + x}, target="y", validation=0, seed=42)
    assert not any("another root" in str(each.message) for each in recwarn)


def test_ctrl_c_during_the_look_at_another_branch_keeps_the_fit_and_stops_the_run(monkeypatch):
    (formula, given, target), (x, y, _) = LIQUID[0], measured(*LIQUID[1])
    concluded, calls = ending.conclude, itertools.count()

    def interrupted(*arguments):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return concluded(*arguments)

    monkeypatch.setattr(ending, "conclude", interrupted)
    with pytest.warns(UserWarning, match="stopped"):
        assert mxjit.fit(formula, {given: x, target: y}, target=target, validation=0, seed=0).record.stopped
