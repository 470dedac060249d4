"""A standard error that the loss itself contradicts draws a note, with a value that SciPy confirms."""

import math
import re

import numpy as np
import pytest
from scipy.optimize import least_squares

from mxjit.model.family import Loss
from tests.fitting.exact.problems import noise, solved

HILL = "y = B + (T - B)/(1 + (K/x)^h)"
DOSES = np.repeat(np.geomspace(0.01, 10, 7), 3)


def hill(x, B, T, K, h):
    return B + (T - B) / (1 + (K / x) ** h)


def allowed(solution):
    return {name: float(value) for name, value in re.findall(r"(\w+) = (\S*\d)", " ".join(solution.notes))}


@pytest.mark.parametrize("sigma", [None, np.full(21, 2.5)])
def test_a_plateau_that_is_never_reached(sigma):
    y = hill(DOSES, 0, 100, 30, 1) + 2.5 * noise(21, 1)
    solution = solved(HILL, DOSES, y, sigma=sigma)
    top = allowed(solution)["T"]
    assert top > solution.params["T"] + 20 * solution.stderr["T"]
    held = least_squares(lambda p: hill(DOSES, p[0], top, *p[1:]) - y, [0, top, 1])
    variance = solution.metrics["residual_sd"] ** 2 if sigma is None else 2.5**2
    assert 2 * held.cost - solution.metrics["rss"] < solution.reach() ** 2 * variance


@pytest.mark.parametrize("loss", [Loss("poisson"), Loss("huber", math.nan), Loss("absolute")])
def test_under_other_losses(loss):
    x = np.linspace(1, 10, 20)
    early, whole = (np.random.default_rng(1).poisson(300 * x / (K + x)) for K in (25, 1))
    assert allowed(solved("y = V x/(K + x)", x, early, loss))["V"] > 1000
    assert not solved("y = V x/(K + x)", x, whole, loss).notes


def test_a_bound_rules_the_far_values_out():
    x = np.linspace(1, 10, 8)
    y = 100 * x / (30 + x) + 1.2 * noise(8, 24)
    assert "V" in allowed(solved("y = V x/(K + x)", x, y))
    assert not solved("y = V x/(K + x)", x, y, bounds={"V": (0, 150), "K": (0, 60)}).notes


@pytest.mark.parametrize("seed", [0, 3])
def test_the_same_curve_with_its_ends_swapped_is_no_rival(seed):
    x = np.geomspace(0.01, 100, 12)
    assert not solved(HILL, x, hill(x, 0, 100, 1, 1) + 4 * noise(12, seed)).notes
