"""Comparisons with labels, and R's factors, against least squares on a model matrix that is written out by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mxjit

pytestmark = pytest.mark.filterwarnings("ignore:.*(a linear model with|its model alone)")


def fit(formula, data, **options):
    return mxjit.fit(formula, data, seed=0, progress=False, **options)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.uniform(1, 2, 90),
            "z": rng.uniform(1, 2, 90),
            "g": np.tile(["p", "q", "r"], 30),
            "h": np.repeat(["lo", "hi"], 45),
            "year": np.tile(np.repeat([60, 65, 70], 5), 6),
        }
    )
    return table.assign(y=table.x + (table.g == "q") * table.z - (table.h == "lo") + rng.normal(0, 0.1, 90))


def least_squares(columns, y):
    matrix = np.column_stack([np.ones(len(y)) * each for each in columns])
    values, (rss,), *_ = np.linalg.lstsq(matrix, y)
    return values, np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)) * rss / (len(y) - len(values)))


def entries(arrays):
    return np.concatenate([np.ravel(each) for each in arrays.values()])


@pytest.mark.parametrize(
    "test",
    [
        '(g == "q")',
        "('q' == g)",
        '(1 - (g != "q"))',
        '1[g = "q"]',
        r"\mathbb{1}[g = \text{q}]",
        '(1 - (g ∈ {"p", "r"}))',
        '(1 if g == "q" else 0)',
        '(g != "p" and g != "r")',
        "(g == “q”)",
    ],
)
def test_a_comparison_with_a_label_is_zero_or_one(table, test):
    found = fit(f"y = a + b·x + D·{test}", table)
    values, errors = least_squares([1, table.x, table.g == "q"], table.y)
    np.testing.assert_allclose([entries(found.params), entries(found.stderr)], [values, errors])
    assert found.levels == {"g": ["p", "q", "r"]}


@pytest.mark.parametrize(
    "label", ["5 mg/kg", "the best", "a*b # $1", "S.alba", "é <i>ü</i>", "it's", "__import__('os')"]
)
def test_a_label_stays_text(table, label, tmp_path):
    table = table.assign(g=table.g.replace({"q": label}))
    found = fit(f'y = a + bx + D (g == "{label}")', table)
    np.testing.assert_allclose(entries(found.params), least_squares([1, table.x, table.g == label], table.y)[0])
    np.testing.assert_allclose(fit(found.explicit(), table).predict(table), found.predict(table))
    assert label in found.summary()


def test_a_column_can_be_compared_and_looked_up_at_once(table):
    found = fit('y = A[g] + b·x·(g == "q")', table)
    columns = [*(table.g == each for each in "pqr"), table.x * (table.g == "q")]
    np.testing.assert_allclose(entries(found.params), least_squares(columns, table.y)[0])


def test_a_compared_column_is_no_feature(table):
    assert fit('y = w·X + b + D·(g == "q")', table[["z", "year", "g", "y"]]).features == ["z", "year"]


def test_blank_and_new_labels(table):
    found = fit('y = a + D·(g == "q")', table.assign(g=[None, *table.g[1:]]))
    assert found.metrics["rows"] == 89
    with pytest.warns(UserWarning, match="never saw|is missing") as said:
        predicted = found.predict({"g": ["q", "s", None]})
    np.testing.assert_allclose(predicted, [found.params["a"] + found.params["D"], found.params["a"], np.nan])
    assert any("none of the labels" in str(each.message) for each in said)


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ('y = a + b·(h == "low")', "did you mean 'lo'"),
        ('y = a + b·(arm == "lo")', "names no column"),
        ('y = a + b·(2·x == "lo")', "only be compared with a column"),
        ('y ~ relevel(g, ref = "s")', "cannot be the reference"),
        ("y ~ factor(g, ordered = TRUE)", "factor cannot be read"),
        ("y ~ x:offset(z)", "offset has no coefficient"),
        ("y ~ x - z", "cannot be read"),
        ("y = A[g] + b·x, A_q > 0", "cannot single one out"),
        ("y = A[h] + b·x, A[hi] > 0", "cannot single one out"),
        ('y = A[h] + b·x, A["hi"] > A["lo"]', "cannot single one out"),
        ("y = A_g + b·x, A_m > 0", "cannot single one out"),
        ("y = A[g] + b·x, A[h] > 0", "cannot single one out"),
        ("y = A[year] + b·x, A[60] > 0", "cannot single one out"),
        ("y = A[g, h] + b·x, A[g, hi] > 0", "cannot single one out"),
        ("y = a + b·x, b < b_max", "b_max is no parameter"),
        ("y ~ x + (1 | g)", "cannot be read"),
        ("glm(y ~ x, family = inverse.gaussian)", "cannot be read"),
    ],
)
def test_mistakes(table, formula, said):
    with pytest.raises(mxjit.Error, match=said):
        fit(formula, table)


# What R's model.matrix calls the columns.
R_TERMS = {
    "x + g": "(Intercept) x gq gr",
    "g - 1": "gp gq gr",
    "0 + x + g + h": "x gp gq gr hlo",
    "h*g": "(Intercept) hlo gq gr hlo:gq hlo:gr",
    "x + x:g": "(Intercept) x x:gq x:gr",
    "g:x": "(Intercept) gp:x gq:x gr:x",
    "h/x": "(Intercept) hlo hhi:x hlo:x",
    "(x + z + h)^2 - x:z": "(Intercept) x z hlo x:hlo z:hlo",
    "(x + z)*h": "(Intercept) x z hlo x:hlo z:hlo",
    "factor(year) + x": "(Intercept) factor(year)65 factor(year)70 x",
    "as.factor(year)": "(Intercept) as.factor(year)65 as.factor(year)70",
    "C(year)": "(Intercept) C(year)65 C(year)70",
}


def column_of(term, table):
    known = {"(Intercept)": 1, "x": table.x, "z": table.z}
    known |= {f"{name}{level}": table[name] == level for name in "gh" for level in set(table[name])}
    return np.prod([known[each] if each in known else table.year == int(each[-2:]) for each in term.split(":")], axis=0)


@pytest.mark.parametrize("terms", R_TERMS)
def test_factors_are_coded_as_in_r(table, terms):
    found, names = fit(f"y ~ {terms}", table), R_TERMS[terms].split()
    assert list(found.table["term"]) == names
    assert all(name in found.summary() for name in names)
    expected = least_squares([column_of(name, table) for name in names], table.y)
    np.testing.assert_allclose([entries(found.params), entries(found.stderr)], expected)


@pytest.mark.parametrize(
    "call", ['lm(y ~ relevel(g, ref = "r") + offset(2*x))', 'lm(y ~ relevel(g, ref="r"), offset = 2*x)']
)
def test_an_offset_and_another_reference(table, call):
    expected = least_squares([1, table.g == "p", table.g == "q"], table.y - 2 * table.x)[0]
    np.testing.assert_allclose(entries(fit(call, table).params), expected)


def test_a_factor_with_many_levels_is_a_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"G": np.repeat(np.arange(60) / 2, 3), "x": rng.random(180), "y": rng.random(180)})
    found = fit("y ~ x + factor(G)", table)
    values, errors = least_squares([1, table.x, *(each / 2 == table.G for each in range(1, 60))], table.y)
    np.testing.assert_allclose(entries(found.params), np.insert(values, 2, 0), atol=1e-12)
    np.testing.assert_allclose(entries(found.stderr), np.insert(errors, 2, np.nan))


def test_brackets_around_measurements_multiply_and_around_labels_pick(table):
    table = table.assign(ATP=table.x, CURVE=table.year)
    np.testing.assert_allclose(fit("y = k[ATP]", table).params["k"], least_squares([table.x], table.y)[0][0])
    np.testing.assert_allclose(fit("y = k[CURVE]", table).params["k"], table.groupby("year").y.mean())
    assert (
        fit("y = Vmax[CURVE]/(Km + [CURVE])", table.assign(y=table.year / (table.year + 9))).params["Vmax"].shape == ()
    )


@pytest.mark.parametrize("term", ["ka[Tree]", "Top[Tree]", "EC50[G]", "A[Tree]^2", "K_{G}", "A[Tree][h]", "k[G, h]"])
def test_spellings_of_a_table(table, term):
    (values,) = fit(f"y = {term} x", table.assign(Tree=table.year, G=table.g, y=table.x)).params.values()
    np.testing.assert_allclose(np.abs(values), np.ones((3, 2)[: 1 + ("h" in term)]))


def test_a_power_after_a_measurement_and_a_column_of_numbers_in_a_name(table):
    assert fit("y = k[dose]^2", {"dose": table.x, "y": 3 * table.x**2}).params["k"] == pytest.approx(3)
    with pytest.warns(match=r"a_year is one parameter; write a\[year\]"):
        fit("y = a_{year} x", table)


def test_a_stored_model_and_a_script_predict_in_a_new_process(table, tmp_path):
    found = fit("y ~ x*h + factor(year)", table)
    found.save(tmp_path / "m.mxj")
    found.export(tmp_path / "m.py")
    table[50:].drop(columns="y").to_csv(tmp_path / "new.csv", index=False)
    code = (
        "import m, mxjit, numpy as np; fit = mxjit.load('m.mxj'); assert 'x:hlo' in fit.summary();"
        "np.save('both', [fit.predict('new.csv'), m.predict(m.load(), m.read_table('new.csv'))])"
    )
    subprocess.run(
        [
            sys.executable,
            "-c",
            f"import sys; sys.path.append({str(tmp_path)!r}); import os; os.chdir(sys.path[-1]); {code}",
        ],
        check=True,
    )
    np.testing.assert_allclose(np.load(tmp_path / "both.npy"), [found.predict(table[50:])] * 2)


@pytest.mark.parametrize(
    ("call", "density"),
    [
        ("glm(k ~ h + offset(log(n)), family = poisson)", lambda t, eta: stats.poisson(t.n * np.exp(eta)).logpmf(t.k)),
        ("glm(cbind(k, n - k) ~ h, binomial)", lambda t, eta: stats.binom(t.n, 1 / (1 + np.exp(-eta))).logpmf(t.k)),
        (
            'glm(cbind(k, rest) ~ h, family = binomial(link = "probit"))',
            lambda t, eta: stats.binom(t.n, stats.norm.cdf(eta)).logpmf(t.k),
        ),
        ("glm(x ~ h, family = Gamma)", lambda t, eta, shape: stats.gamma(shape, 0, 1 / eta / shape).logpdf(t.x)),
        (
            "MASS::glm.nb(k ~ h)",
            lambda t, eta, theta: stats.nbinom(theta, theta / (theta + np.exp(eta))).logpmf(t.k),
        ),
        (
            "survreg(Surv(x, seen) ~ h)",
            lambda t, eta, shape: np.where(
                t.seen,
                *(each(t.x, shape, 0, np.exp(eta)) for each in (stats.weibull_min.logpdf, stats.weibull_min.logsf)),
            ),
        ),
    ],
)
def test_a_call_chooses_its_likelihood(table, call, density):
    rng = np.random.default_rng(0)
    n = rng.integers(5, 60, 90)
    k = rng.binomial(n, np.where(table.h == "lo", 0.3, 0.5))
    table = table.assign(n=n, k=k, rest=n - k, seen=(table.z < 1.8) * 1)
    found = fit(call, table)
    start = [found.params[name] for name in sorted(found.params)]

    def cost(theta):
        return -density(table, theta[0] + theta[1] * (table.h == "lo"), *theta[2:]).sum()

    assert found.metrics["log_likelihood"] == pytest.approx(-cost(start))
    assert optimize.minimize(cost, start, options={"maxiter": 5}).fun == pytest.approx(cost(start))


@pytest.mark.parametrize("entries", ["A", "A[h]", "A_h", "A_i"])
def test_a_condition_on_a_table_holds_for_every_entry(table, entries):
    with pytest.warns(match="ends on a bound"):
        assert fit(f"y = A[h] + b·x, {entries} > 5", table).params["A"].min() == pytest.approx(5)


def test_a_limit_may_be_named_after_its_parameter(table):
    with pytest.warns(match="ends on a bound"):
        assert fit("y = a + b·x, b < b_max; b_max = -1", table).params["b"] == pytest.approx(-1)


def test_a_product_with_few_doses_is_doubted_and_categories_make_it_a_table(table):
    table = table.assign(dose=np.tile([0.5, 1, 2], 30))
    with pytest.warns(match="categories"):
        product = fit("y = a[dose] + b·x", table)
    np.testing.assert_allclose(entries(product.params), least_squares([table.dose, table.x], table.y)[0])
    assert f"y = {product.params['a']:.6g}" in product.summary()
    grouped = fit("y = a[dose] + b·x", table, read={"categories": ["dose"]})
    columns = [*(table.dose == each for each in (0.5, 1, 2)), table.x]
    np.testing.assert_allclose(entries(grouped.params), least_squares(columns, table.y)[0])


@pytest.mark.parametrize(("column", "order"), [("g", ["r", "p", "q"]), ("year", [70, 60, 65])])
def test_the_first_category_is_the_reference(table, column, order):
    ordered = table.assign(**{column: pd.Categorical(table[column], order)})
    expected = least_squares([1, *(table[column] == each for each in order[1:])], table.y)[0]
    np.testing.assert_allclose(entries(fit(f"lm(y ~ {column})", ordered).params), expected)
    found = fit(f"y = a + b[{column}]", ordered)
    assert found.levels[column] == order
    np.testing.assert_allclose(entries(found.params), np.insert(expected, 1, 0), atol=1e-12)


def test_a_level_without_a_usable_row_is_no_reference(table):
    found, kept = fit("lm(y ~ x + g)", table.assign(y=table.y.where(table.g != "p"))), table[table.g != "p"]
    np.testing.assert_allclose(entries(found.params), least_squares([1, kept.x, kept.g == "r"], kept.y)[0])
    with pytest.warns(match="never saw"):
        found.predict(table)


@pytest.mark.parametrize("formula", ["lm(y ~ 1)", "y = a"])
def test_a_constant_is_the_null_model(table, formula):
    null = fit(formula, table)
    np.testing.assert_allclose([entries(null.params), entries(null.stderr)], least_squares([1], table.y))
    assert fit("y = a + b·x", table).against(null).p == pytest.approx(stats.linregress(table.x, table.y).pvalue)
    np.testing.assert_allclose(null.predict(table), table.y.mean())


def test_a_column_of_the_weights_is_no_feature_unless_it_is_the_only_one(table):
    assert fit("y = w·X + b", table[["x", "z", "y"]], sample_weight="1/z^2").features == ["x"]
    assert fit("y = a + b·x", table[["z", "y"]], sample_weight="1/z^2").features == ["z"]
