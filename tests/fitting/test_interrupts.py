"""Ctrl-C, at moments spread over the work of an exact solver."""

import inspect
import itertools
import sys

import numpy as np
import pytest

import mxjit
from tests.fitting.tables import quick_fit

X = np.linspace(0, 10, 101)
NOISE = np.random.default_rng(0).normal(0, 1, len(X))
LABELS = {"x": X, "y": 1.0 * (X + 2 * NOISE > 5)}
PEAK = {"x": X, "y": 5 * np.exp(-2 * (X - 3) ** 2) + 0.03 * NOISE}

pytestmark = pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")


def pressed_at(moment, run):
    """What `run` gives, or None if Ctrl-C ends it; and how many moments passed. A moment is a call in a solver."""
    moments = itertools.count()

    def watch(frame, event, argument):
        in_solver = frame.f_globals.get("__name__", "").startswith("mxjit.fitting.exact")
        is_call = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if in_solver and is_call and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        return run(), next(moments)
    except KeyboardInterrupt:
        return None, moment
    finally:
        sys.setprofile(None)


def interrupted(formula, table, presses=12, **options):
    """The unbroken fit, and the fits that Ctrl-C leaves. Only before there is any model may it leave none."""

    def run():
        return quick_fit(formula, table, **options)

    run()  # fills the caches, so that the later runs are alike
    whole, moments = pressed_at(-1, run)
    found = [pressed_at(moment, run)[0] for moment in np.linspace(0, moments, presses, False).astype(int)]
    fits = list(itertools.dropwhile(lambda fit: fit is None, found))
    assert fits and all(fit is not None and fit.record.stopped for fit in fits)
    return whole, fits


@pytest.mark.parametrize(
    ("formula", "table", "options"),
    [
        ("y = a x + b", LABELS, {}),
        ("y = σ(a x + b)", LABELS, {}),
        ("y = σ(a x + b)", LABELS, {"bounds": {"a": (0, 0.2)}}),
        ("y = a exp(-(x - m)^2 / (2 s^2))", PEAK, {"presses": 3}),
    ],
)
def test_a_solver_keeps_where_it_had_got_to(formula, table, options, tmp_path):
    whole, fits = interrupted(formula, table, validation=0, **options)
    cut_short = [fit for fit in fits if "search was stopped" in fit.summary()]
    cut_short[-1].save(tmp_path / "model.mxjit")
    last = mxjit.load(tmp_path / "model.mxjit")
    np.testing.assert_allclose(last.predict(table), whole.predict(table), atol=1e-3)
    assert last.record.stopped and np.isnan(last.bands(table)["confidence_low"]).all()
    assert all(np.isfinite(fit.predict(table)).all() and np.isnan(fit.stderr["a"]) for fit in cut_short)


@pytest.mark.parametrize("formula", ["y ~ StudentT(4, a exp(-(x - m)^2), σ)", "y = a exp(-(x - m)^2), a < m"])
def test_a_search_within_another_solver_does_not_swallow_it(formula):
    def run():
        return quick_fit(formula, PEAK, validation=0)

    run()
    for moment in np.linspace(0, pressed_at(-1, run)[1], 8, False).astype(int):
        fit = pressed_at(moment, run)[0]
        assert fit is None or fit.record.stopped


def test_the_groups_that_are_done_are_kept():
    _, fits = interrupted("y = m x", {"x": X, "y": 2 * X, "g": np.arange(len(X)) % 3}, by="g", validation=0)
    assert {len(fit.groups) for fit in fits} == {1, 2, 3}
    assert "2 groups still to fit" in fits[0].summary()
    for fit in fits:
        assert fit.params["m"] == pytest.approx([2] * len(fit.groups))


def test_the_fit_outlasts_its_cross_validation():
    whole, fits = interrupted("y = m x", {"x": X, "y": 2 * X + NOISE})
    assert (list(whole.scores), list(fits[-1].scores)) == (["cross-validation", "training"], ["training"])
    assert (fits[-1].params, fits[-1].stderr) == (whole.params, whole.stderr)
