"""A left side such as `logit(p)` transforms proportions, and is the link of a classifier for two labels."""

import numpy as np
import pytest
import scipy.special

import mxjit

X = np.linspace(-2, 2, 40)
PASSED = np.random.default_rng(0).uniform(size=40) < scipy.special.expit(1 + 2 * X)


@pytest.mark.parametrize("left", ["logit(p)", "log(P(y=1)/(1 - P(y=1)))", "ln(odds)", "log_odds"])
def test_two_labels_make_it_a_logistic_regression(left):
    data = {"x": X, "y": np.where(PASSED, "yes", "no")}
    fit = mxjit.fit(f"{left} = a + b*x", data, "y", progress=False, validation=0)
    residuals = PASSED - scipy.special.expit(fit.params["a"] + fit.params["b"] * X)
    assert [residuals.mean(), (residuals * X).mean()] == pytest.approx([0, 0], abs=1e-5)
    assert set(fit.predict(data)) == {"yes", "no"}


def test_counts_of_zero_are_fitted_through_a_log_link():
    counts = np.random.default_rng(0).poisson(np.exp(0.5 + X))
    fit = mxjit.fit("log(μ) = a + b x", {"x": X, "y": counts}, "y", loss="poisson", progress=False, validation=0)
    residuals = counts - np.exp(fit.params["a"] + fit.params["b"] * X)
    assert [residuals.mean(), (residuals * X).mean()] == pytest.approx([0, 0], abs=1e-4)


def test_proportions_are_transformed():
    fit = mxjit.fit("logit(p) = a + b*x", {"x": X, "p": scipy.special.expit(1 + 2 * X)}, progress=False, validation=0)
    assert (fit.solver, fit.params["b"]) == ("lstsq", pytest.approx(2))
