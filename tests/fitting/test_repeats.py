"""A formula is compiled once for many tables, and each fit is still as if it were the first."""

import pickle
import warnings

import numpy as np
import pytest

import mxjit
from mxjit.reading import recent

X = np.linspace(1, 5, 20)


def outcome(formula, data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = mxjit.fit(formula, data, seed=0, progress=False, **options)
    return fit, (fit.summary(), fit.explain(), [str(each.message) for each in caught])


def test_another_table_with_the_same_columns_shares_the_program():
    first, second = (outcome("y = a e^{-kx}", {"x": X, "y": a * np.exp(-X / a)})[0] for a in (2, 3))
    assert first.program.graph is second.program.graph
    assert [second.params["a"], second.params["k"]] == pytest.approx([3, 1 / 3])


def test_each_of_a_run_of_fits_is_the_same_as_by_itself():
    noise = np.random.default_rng(0).normal(0, 0.01, len(X))
    table, wide = {"x": X, "y": 2 * X + noise}, {"u": X, "v": X**2, "y": X + noise}
    runs = [
        ("y = a x + c", table, {}),
        ("y = a x + c", table | {"c": X**2}, {}),
        ("y = a x + c", table, {"constants": {"c": 1e6}}),
        ("y = a x + c", table, {"constants": {"c": 1e6 + 1e-4}}),
        ("y = w·x + c", wide, {}),
        ("y = w·x + c", wide, {"features": ["v"]}),
        ("y = a x/2b + 1", table, {}),
        ("y = a x/2b + 1", table, {}),
    ]
    together = [outcome(formula, data, **options) for formula, data, options in runs]
    assert together[-1][1][-1]
    for (formula, data, options), (fit, texts) in zip(runs, together, strict=True):
        recent._place.cache_clear()
        alone, own = outcome(formula, data, **options)
        assert texts == own
        np.testing.assert_array_equal(fit.predict(data), alone.predict(data))


def test_a_warning_of_reading_is_given_each_time():
    text = mxjit.fit("y = a x + b, a > b", {"x": X, "y": 5 * X + np.sin(X)}, progress=False).explicit()
    for _ in range(2):
        with pytest.warns(UserWarning, match="no effect outside a fit"):
            mxjit.compile(text)


def test_a_group_has_the_scores_of_its_rows_alone_also_once_pickled():
    y = np.concatenate([X + np.sin(X), 3 * X + np.cos(X)])
    fit = mxjit.fit("y = a x", {"x": np.tile(X, 2), "y": y, "g": ["p"] * 20 + ["q"] * 20}, by="g", progress=False)
    misses = y[20:] - X * (X @ y[20:]) / (X @ X)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert each.groups["q"].metrics["mae"] == pytest.approx(np.abs(misses).mean())
