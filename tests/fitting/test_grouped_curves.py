"""Tables of parameters, `shared` and reference levels, against SciPy started at the truth."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import mxjit

HILL = "y = d[g]/(1 + (x/k[g])^h)"


def fit(formula, data, **options):
    return mxjit.fit(formula, data, seed=0, progress=False, **options)


def entries(arrays):
    return np.concatenate([np.ravel(each) for each in arrays.values()])


def by_scipy(curve, y, start, **options):
    """The values, their errors and the covariance."""
    found = scipy.optimize.least_squares(
        lambda theta: curve(theta) - y, start, "3-point", xtol=1e-14, ftol=1e-14, **options
    )
    covariance = np.linalg.inv(found.jac.T @ found.jac) * 2 * found.cost / (len(y) - len(start))
    return found.x, np.sqrt(np.diag(covariance)), covariance


def doses(groups):
    rng = np.random.default_rng(groups)
    g, x = np.repeat(np.arange(groups), 9), np.tile(np.geomspace(0.01, 100, 9), groups)
    truth = np.r_[rng.uniform(5, 50, groups), 10 ** rng.uniform(-1, 1, groups), 1.4]

    def curve(theta):
        return theta[g] / (1 + (x / theta[groups + g]) ** theta[-1])

    table = pd.DataFrame({"g": g, "x": x, "y": curve(truth) + rng.normal(0, 0.3, len(g))})
    return table, curve, truth


@pytest.mark.parametrize("groups", [4, 40])
def test_a_shared_slope_needs_no_starting_values(groups):
    table, curve, truth = doses(groups)
    values, errors, covariance = by_scipy(curve, table.y, truth)
    found = fit(HILL, table.sample(frac=1, random_state=0))
    np.testing.assert_allclose([entries(found.params), entries(found.stderr)], [values, errors], rtol=1e-5)
    np.testing.assert_allclose(found.solution.covariance, covariance, rtol=1e-4, atol=1e-12)

    shared = fit("y = d/(1 + (x/k)^h)", table, by="g", shared=["h"])
    stacked = np.minimum(np.arange(3 * groups), 2 * groups)
    np.testing.assert_allclose(
        [entries(shared.params), entries(shared.stderr)], [values[stacked], errors[stacked]], rtol=1e-5
    )
    assert [shared.metrics[name] for name in ("rss", "aic", "dof")] == pytest.approx(
        [found.metrics[name] for name in ("rss", "aic", "dof")]
    )
    np.testing.assert_allclose(shared.bands(table), found.bands(table), rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"by": "g", "shared": "h"}])
def test_many_groups_are_stored_with_a_sparse_covariance(options, tmp_path):
    table, _, _ = doses(260)
    found = fit("y = d/(1 + (x/k)^h)" if options else HILL, table, **options)
    assert found.solution.root.nnz < 8 * 260
    assert abs(found.params["h"].flat[0] - 1.4) < 3 * found.stderr["h"].flat[0]
    found.save(tmp_path / "m.mxj")
    loaded = mxjit.load(tmp_path / "m.mxj")
    pd.testing.assert_frame_equal(loaded.bands(table[:900]), found.bands(table[:900]))
    assert loaded.summary() == found.summary()


def test_the_band_of_a_new_label_is_that_of_the_mean_row():
    g = np.repeat(np.arange(600), 2)
    found = fit("y = a[g]", {"g": g, "y": np.random.default_rng(0).random(1200)})
    with pytest.warns(match="never saw"):
        bands = found.bands({"g": [599, 600]})
    np.testing.assert_allclose(bands["value"], [found.params["a"][-1], found.params["a"].mean()])
    reach = found.solution.reach() * found.metrics["residual_sd"]
    np.testing.assert_allclose(bands["confidence_high"] - bands["value"], reach / np.sqrt([2, 1200]))


def test_each_group_finds_its_own_narrow_peak():
    rng = np.random.default_rng(0)
    g, x, centres = np.repeat(np.arange(30), 40), np.tile(np.linspace(0, 100, 40), 30), rng.uniform(10, 90, 30)
    y = 4 * np.exp(-(((x - centres[g]) / 3) ** 2)) + rng.normal(0, 0.05, len(x))
    found = fit("y = A[g] exp(-((x - m[g])/s)^2)", {"g": g, "x": x, "y": y})
    np.testing.assert_allclose(found.params["m"], centres, atol=0.2)
    assert found.params["s"] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize(("own", "shared"), [(3.0, 0.2), (0.2, 3.0)])
def test_either_of_two_like_terms_may_be_the_shared_one(own, shared):
    rng = np.random.default_rng(0)
    g, x, rates = np.repeat(np.arange(20), 14), np.tile(np.geomspace(0.02, 20, 14), 20), own * rng.uniform(0.6, 1.5, 20)
    y = 3 * np.exp(-rates[g] * x) + 2 * np.exp(-shared * x) + rng.normal(0, 0.003, len(x))
    found = fit("y = A[g] exp(-a[g] x) + B[g] exp(-b x)", {"g": g, "x": x, "y": y})
    np.testing.assert_allclose([*found.params["a"], found.params["b"]], [*rates, shared], rtol=0.02)


def test_a_large_linear_table_with_weights_and_bounds():
    rng = np.random.default_rng(0)
    g, x, w = np.repeat(np.arange(60), 4), rng.random(240), rng.uniform(1, 3, 240)
    y = rng.normal(size=60)[g] + 2 * x + rng.normal(0, 0.1, 240)
    matrix, table = np.c_[np.eye(60)[g], x] * np.sqrt(w)[:, None], {"g": g, "x": x, "y": y, "w": w}
    for condition, low in (("", -np.inf), ("; a > 0", 0)):
        expected = scipy.optimize.lsq_linear(matrix, y * np.sqrt(w), ([low] * 60 + [-np.inf], np.inf), "bvls").x
        with pytest.warns(match="ends on a bound") if condition else np.errstate():
            found = fit(f"y = a[g] + b x{condition}", table, sample_weight="w")
        np.testing.assert_allclose(entries(found.params), expected, atol=1e-9)


def test_a_large_poisson_table_and_a_group_of_zeros():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(60), 8), rng.random(480)
    y = rng.poisson(np.exp(rng.uniform(1, 2, 60)[g] + x)) * (g < 59)
    matrix, theta = np.c_[np.eye(59)[g[:-8]], x[:-8]], np.r_[np.full(59, 2.0), 1]
    for _ in range(20):
        information = matrix.T * np.exp(matrix @ theta) @ matrix
        theta += np.linalg.solve(information, matrix.T @ (y[:-8] - np.exp(matrix @ theta)))
    with pytest.warns(match=r"only zero counts, so a\[59\]"):
        found = fit("y = exp(a[g] + b x)", {"g": g, "x": x, "y": y}, loss="poisson")
    np.testing.assert_allclose(np.delete(entries(found.params), 59), theta, rtol=1e-6)
    np.testing.assert_allclose(
        np.delete(entries(found.stderr), 59), np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-5
    )


def test_the_reference_of_a_large_poisson_table_is_zero():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(70), 8), np.tile(np.linspace(-2, 2, 8), 70)
    table = pd.DataFrame({"g": g, "x": x, "y": rng.binomial(20, 1 / (1 + np.exp(-rng.normal(size=70)[g] - x)))})
    logs = np.log(table.groupby("g").y.mean())  # every group has the same x
    np.testing.assert_allclose(fit("y ~ Poisson(exp(m + b x + a[g]))", table).params["a"], logs - logs[0], atol=1e-8)


def test_a_group_with_too_few_rows_spoils_no_other():
    table, curve, truth = doses(40)
    with pytest.warns(match=r"cannot tell k\[40\] apart from d\[40\]"):
        found = fit(HILL, pd.concat([table, pd.DataFrame({"g": [40], "x": [1.0], "y": [3.0]})]))
    np.testing.assert_allclose(
        np.delete(entries(found.stderr), [40, 81]), by_scipy(curve, table.y, truth)[1], rtol=1e-5
    )
    assert np.isnan(found.stderr["k"][40])


@pytest.mark.parametrize("groups", [3, 60])
@pytest.mark.parametrize(
    ("formula", "reference", "curve"),
    [
        ("y = a + r[g] + b x", 0, lambda a, r, b, x: a + r + b * x),
        ("y = a (1 + r[g]) exp(-b x)", 0, lambda a, r, b, x: a * (1 + r) * np.exp(-b * x)),
        ("y = a/(1 + (x/(r[g] b))^2)", 1, lambda a, r, b, x: a / (1 + (x / (r * b)) ** 2)),
    ],
)
def test_the_first_level_is_the_reference(groups, formula, reference, curve):
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), 6), rng.uniform(0, 3, 6 * groups)

    def predicted(theta):
        return curve(theta[0], np.r_[reference, theta[1:-1]][g], theta[-1], x)

    truth = np.r_[3, rng.uniform(0.5, 1.5, groups - 1), 0.7]
    y = predicted(truth) + rng.normal(0, 0.02, len(x))
    values, errors, _ = by_scipy(predicted, y, truth)
    found = fit(formula, {"g": g, "x": x, "y": y})
    np.testing.assert_allclose(entries(found.params), np.insert(values, 1, reference), rtol=1e-5)
    np.testing.assert_allclose(entries(found.stderr), np.insert(errors, 1, np.nan), rtol=1e-4)
    assert found.solution.remarks == {"r[0]": "reference"}


def test_crossed_tables_have_a_reference_along_each_axis():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.repeat([*"abcd"], 12), "h": np.tile([*"xyz"], 16), "y": rng.random(48)})
    found, means = fit("y = m + a[g] + b[h] + c[g, h]", table), table.groupby(["g", "h"]).y.mean().unstack().to_numpy()
    np.testing.assert_allclose(found.params["c"], means - means[:1] - means[:, :1] + means[0, 0], atol=1e-12)
    np.testing.assert_allclose(found.params["a"], means[:, 0] - means[0, 0], atol=1e-12)


@pytest.mark.parametrize("groups", [4, 60])
@pytest.mark.parametrize("varies", [0, 1])
def test_a_redundancy_that_comes_from_the_data_is_no_reference(groups, varies):
    g = np.repeat(np.arange(groups), 3)
    with pytest.warns(match="cannot tell"):
        found = fit("y = a[g] + b x", {"g": g, "x": 1.5 + varies * g, "y": np.random.default_rng(0).random(len(g))})
    assert "reference" not in found.solution.remarks.values()


@pytest.mark.parametrize("options", [{}, {"by": "g"}])
def test_groups_agree_on_one_of_two_equivalent_optima(options):
    rng = np.random.default_rng(0)
    g, t = np.repeat(np.arange(6), 10), np.tile(np.geomspace(0.2, 24, 10), 6)
    fast, slow = rng.uniform(1, 2, 6)[g], rng.uniform(0.05, 0.15, 6)[g]
    y = 8 * fast / (fast - slow) * (np.exp(-slow * t) - np.exp(-fast * t)) + rng.normal(0, 0.05, 60)
    formula = "y = a[g]/(V[g]·(a[g] - b[g]))·(exp(-b[g] t) - exp(-a[g] t))"
    found = fit(formula.replace("[g]", "") if options else formula, {"g": g, "t": t, "y": y}, **options)
    assert len(set(found.params["a"] > found.params["b"])) == 1
    np.testing.assert_allclose(np.maximum(found.params["a"], found.params["b"]), fast[::10], rtol=0.1)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"shared": ["hh"]}, "not a parameter"),
        ({"shared": ["d", "k", "h"]}, "every parameter"),
        ({"shared": ["h"], "solver": "adam"}, "needs an exact solver"),
    ],
)
def test_mistakes_in_shared(options, said):
    with pytest.raises(mxjit.Error, match=said):
        fit("y = d/(1 + (x/k)^h)", doses(4)[0], by="g", **options)


def test_a_fixed_table_of_any_size_is_numbered_from_zero():
    table = {"g": np.arange(40) + 1000, "y": np.arange(40.0)}
    with pytest.raises(mxjit.Error, match="numbers no row"):
        fit("y = b A[g]", table, constants={"A": np.arange(53.0)})
    assert fit("y = b A[g]", {**table, "g": np.arange(40)}, constants={"A": np.arange(53.0)}).params[
        "b"
    ] == pytest.approx(1)


def test_a_distribution_has_references_shared_parameters_and_constraints():
    rng = np.random.default_rng(0)
    g = np.repeat([0, 1, 2], 30)
    table = pd.DataFrame({"g": g, "y": rng.normal(g, 1 + g)})
    means, spreads = table.groupby("g").y.mean(), table.groupby("g").y.std(ddof=0)
    found = fit("y ~ N(m + a[g], exp(c + d[g]))", table)
    np.testing.assert_allclose(
        [found.params[name] for name in "ad"], [means - means[0], np.log(spreads / spreads[0])], atol=1e-7
    )
    assert found.solution.remarks == {"a[0]": "reference", "d[0]": "reference"}

    shared = fit("y ~ Laplace(m, s)", table[::2], by="g", shared=["s"])
    medians = table[::2].groupby("g").y.transform("median")
    np.testing.assert_allclose(shared.params["s"], np.abs(table.y[::2] - medians).mean(), rtol=1e-5)

    with pytest.warns(match="bound"):
        tied = fit("y ~ N(m, s); m > s", table)
    first, second = table.y.mean(), (table.y**2).mean()  # at m = s, the score is m² + m·first - second
    np.testing.assert_allclose([tied.params["m"], tied.params["s"]], np.roots([1, first, -second]).max(), rtol=1e-6)
