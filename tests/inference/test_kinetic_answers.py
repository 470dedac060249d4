"""Integrals of a fitted system's states, against closed forms."""

import numpy as np
import pytest

import mxjit

TIMES = np.linspace(1, 12, 15)
NOISE = np.random.default_rng(0).normal(0, 0.02, 15)


def test_the_area_under_repeated_infusions_is_what_was_given_less_what_is_left():
    levels = sum(np.exp(-0.3 * (TIMES - start)) * (start < TIMES) for start in (0, 5, 10)) + NOISE
    fit = mxjit.fit("dC/dt = R 1[mod(t, 5) < 0.01] - k C; C(0) = 0", {"t": TIMES, "C": levels}, seed=0, progress=False)
    np.testing.assert_allclose(fit.derive(r"\int_0^{24} C dt"), fit.derive("(0.05 R - C(24))/k"), 1e-6)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        (r"\int_2^5 C(t) dt", "C_0 (exp(-k) - exp(-4 k))/k"),
        (r"2 \int_1^∞ C dt", "2 C_0/k"),
        (r"\frac{\int_1^{99} t C dt}{\int_1^{99} C dt}", "1 + 1/k"),
    ],
)
def test_integrals_keep_the_start_at_the_earliest_row(text, exact):
    fit = mxjit.fit("dC/dt = -k C", {"t": TIMES, "C": 5 * np.exp(-0.3 * TIMES) + NOISE}, seed=0, progress=False)
    np.testing.assert_allclose(fit.derive(text), fit.derive(exact), 1e-6)


@pytest.mark.parametrize(
    ("formula", "text", "exact"),
    [
        ("K_i = 2 a; dy/dt = -y/K_i; y(0) = c", "K_i y(1)", "2 a c exp(-1/(2 a))"),
        ("dC/dt = -k C; C(0) = c; y ~ Poisson(C)", "y(2)", "c exp(-2 k)"),
    ],
)
def test_a_helper_or_a_distribution_in_a_derived_quantity(formula, text, exact):
    fit = mxjit.fit(formula, {"t": TIMES, "y": np.round(50 * np.exp(-0.3 * TIMES))}, seed=0, progress=False)
    np.testing.assert_allclose(fit.derive(text), fit.derive(exact), 1e-5)


def test_a_limit_without_braces_is_whole_and_warns():
    fit = mxjit.fit("dC/dt = -k C; C(0) = c", {"t": TIMES, "C": np.exp(-TIMES / 9) + NOISE}, seed=0, progress=False)
    with pytest.warns(UserWarning, match=r"\^24 is read as"):
        np.testing.assert_allclose(fit.derive(r"\int_0^24 C dt"), fit.derive("c (1 - exp(-24 k))/k"), 1e-6)


@pytest.mark.parametrize("text", ["C(2)", "who = 1; q = C(2)"])
def test_a_state_that_depends_on_a_label_is_not_derived_for_one_by_its_place(text):
    table = {"t": np.tile(TIMES, 2), "C": np.exp(-np.r_[TIMES / 9, TIMES / 4]), "who": np.repeat([1, 2], 15)}
    fit = mxjit.fit("dC/dt = -k[who] C; C(0) = 1", table, seed=0, progress=False)
    with pytest.raises(mxjit.Error, match="depends on the label in who"):
        fit.derive(text)
