"""Robust losses beside values that would swamp a sum, and on data with no noise at all."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import least_squares

from mxjit.fitting.exact import refit
from mxjit.fitting.outliers import fences
from mxjit.model.family import Loss
from mxjit.reading import read_loss
from tests.fitting.exact.problems import errors_of, noise, problem_of, solved

X = np.linspace(1, 5, 60)
LINE = 2 * X + 1 + 0.01 * noise(60)
DECAY = 3 * np.exp(-X) + 1 + 0.01 * noise(60)
ROBUST = [Loss("absolute"), Loss("huber", math.nan), Loss("huber", 0.1)]
QUANTILE = Loss("custom", graph=read_loss("max(0.8*(y - ŷ), 0.2*(ŷ - y))", ()))


def spoilt(values, *fills):
    values = values.copy()
    values[30 : 30 + 7 * len(fills) : 7] = fills
    return values


def test_a_fence_stands_in_each_break_and_a_long_tail_has_none():
    assert not fences(np.exp(5 * X)) and not fences(np.zeros(9)) and not fences(np.r_[np.zeros(99), X])
    inner, outer = fences(filled := spoilt(LINE, -9999, 1e20))
    assert list(filled[inner.beyond(filled)]) == [-9999, 1e20] and list(filled[outer.beyond(filled)]) == [1e20]
    (fence,) = fences(table := np.column_stack([1e9 * LINE, spoilt(LINE, 1e6)]))
    assert list(table[fence.beyond(table)]) == [1e6]


@pytest.mark.parametrize(
    ("formula", "y", "loss"),
    [*(("y = a x + b", LINE, loss) for loss in (*ROBUST, QUANTILE)), ("y = a e^{-kx} + c", DECAY, ROBUST[1])],
)
def test_a_fill_value_pulls_no_harder_than_a_mild_outlier(formula, y, loss):
    mild, filled = spoilt(y, 12, -1), spoilt(y, 1e20, -9999)
    expected, found = solved(formula, X, mild, loss), solved(formula, X, filled, loss)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-5)
    np.testing.assert_allclose(errors_of(found), errors_of(expected), rtol=1e-3)
    assert not found.notes and found.metrics["rss"] == pytest.approx(1e40)
    again = refit(problem_of(formula, X, filled, loss).rows(slice(1, None)), found)
    np.testing.assert_allclose(list(again.values()), found.values, rtol=0.02)


def test_the_fit_beside_a_fill_value_is_the_median_regression():
    peer = sm.QuantReg(spoilt(LINE, 100), sm.add_constant(X)).fit(p_tol=1e-10, max_iter=9999)
    np.testing.assert_allclose(solved("y = a + bx", X, spoilt(LINE, 1e30), ROBUST[0]).values, peer.params, rtol=1e-6)


def test_a_loss_that_lets_go_of_far_rows_ignores_a_fill_value():
    cauchy = Loss("custom", graph=read_loss("log(1 + ((y - ŷ)/0.02)^2)", ()))
    peer = least_squares(lambda p: np.delete(p[0] * X + p[1] - LINE, 30), [2, 1], loss="cauchy", f_scale=0.02)
    np.testing.assert_allclose(solved("y = a x + b", X, spoilt(LINE, 1e20), cauchy).values, peer.x, rtol=1e-5)


@pytest.mark.parametrize("loss", ROBUST)
def test_far_rows_that_the_formula_explains_are_followed(loss):
    is_dosed = np.arange(60) % 10 == 3
    y = spoilt(LINE + 1e5 * is_dosed, 1e20)
    found = solved("y = a x + b + c u", {"x": X, "u": is_dosed}, y, loss)
    np.testing.assert_allclose(found.values, [2, 1, 1e5], atol=0.02)


@pytest.mark.parametrize("loss", [*ROBUST, QUANTILE])
@pytest.mark.parametrize(("a", "b"), [(1, 2), (0, 2), (1e9, 3), (0, 0)])
def test_an_exact_line_has_errors_of_zero(a, b, loss):
    found = solved("y = a + b x", np.arange(5), a + b * np.arange(5), loss)
    np.testing.assert_allclose(found.values, [a, b], atol=1e-6)
    np.testing.assert_allclose(errors_of(found), 0, atol=1e-4)
    assert not found.notes


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_flat_data_beside_a_fill_value(level):
    found = solved("y = a + b x", X, spoilt(np.full(60, level), 1e20, 1e20), ROBUST[0])
    np.testing.assert_allclose(found.values, [level, 0], atol=1e-9)
