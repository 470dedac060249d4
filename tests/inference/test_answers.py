"""Derived quantities, inverse prediction, nested tests and residuals, against SciPy and closed forms."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mxjit
from tests.fitting.tables import quick_fit
from tests.inference.tables import DECAY, decay, doses, regression

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:The fit ends on a bound", "ignore:Under a distribution a weight"
)

POOLED, APART = "y = V dose/(K + dose)", "y = V dose/(K[drug] + dose)"


@pytest.fixture(scope="module")
def curve():
    return quick_fit(DECAY, decay())


def stored(fit, folder):
    fit.save(folder / "fit.mxjit")
    return mxjit.load(folder / "fit.mxjit")


def test_p_values_covariance_and_residuals_of_a_line():
    table = decay(noise=6).set_axis(range(100, 125))
    table.loc[[103, 107], "y"], table.loc[110, "t"] = np.nan, np.nan
    fit, known = quick_fit("y = a + b t", table), table.dropna()
    _, covariance, misses = regression(np.column_stack([np.ones(22), known["t"]]), known["y"])
    assert fit.table.loc["b", "p"] == pytest.approx(stats.linregress(known["t"], known["y"]).pvalue)
    np.testing.assert_allclose(fit.covariance, covariance)
    pd.testing.assert_series_equal(fit.residuals, misses, check_names=False)
    assert fit.dropped["reason"].to_dict() == {103: "no value of 'y'", 107: "no value of 'y'", 110: "no value of 't'"}
    assert "2 left out, with no value of 'y' (first at row 3" in fit.summary()


def test_a_blank_label_is_told_by_its_column():
    table = doses().assign(drug=lambda own: own["drug"].mask(own.index == 3))
    assert quick_fit('y = a dose + D*(drug == "old")', table).dropped["reason"].item() == "no value of 'drug'"


def test_residuals_of_classes_and_of_a_transformed_target():
    table = decay().assign(high=lambda own: np.where(own["y"] + 9 * np.sin(9 * own["t"]) > 6, "yes", "no"), w=1.0)
    fit = quick_fit("high = σ(a + b t)", table)
    np.testing.assert_allclose(fit.residuals, (table["high"] == "yes") - fit.predict_proba(table)[:, 1])
    table.loc[4, "w"] = 0
    fit = quick_fit("log y = a + b t", table, sample_weight="w")
    assert (fit.residuals**2).sum() == pytest.approx(fit.metrics["rss"])
    assert fit.dropped["reason"].to_dict() == {4: "a weight of 0"}


def test_a_derived_quantity_follows_the_delta_method(curve, tmp_path):
    a, k, c = curve.table["value"]
    gradient = np.array([1 / k, -a / k**2, 1])
    error = np.sqrt(gradient @ curve.covariance @ gradient)
    reach = stats.t.ppf(0.95, 22) * error
    for fit in (curve, stored(curve, tmp_path), pickle.loads(pickle.dumps(curve))):
        found = fit.derive(r"\frac{a}{k} + c", 0.9)
        np.testing.assert_allclose(found, [a / k + c, error, a / k + c - reach, a / k + c + reach])


@pytest.mark.parametrize(
    ("text", "said"), [("ln(2)/q", "q is no parameter"), ("a t", "t is data"), ("2 + 2", "none of the fit's")]
)
def test_a_quantity_needs_the_parameters_and_nothing_else(curve, text, said):
    with pytest.raises(mxjit.Error, match=said):
        curve.derive(text)


def test_quantities_in_the_formula_are_reported_and_stored(curve, tmp_path):
    formula = "mass = a e^{-k t} + c; k = 1/τ; t_{1/2} = ln(2)/k; t90 = t_{1/2} ln(10)/ln(2)"
    fit = quick_fit(formula, decay().rename(columns={"y": "mass"}), derive="start = a + c")
    for each in (fit, stored(fit, tmp_path)):
        np.testing.assert_allclose(each.table.loc["t_half"][:4], curve.derive("ln(2)/k"), 1e-6)
        np.testing.assert_allclose(each.table.loc["t_90"][:4], curve.derive("ln(10)/k"), 1e-6)
        np.testing.assert_allclose(each.table.loc["start"][:4], curve.derive("a + c"), 1e-6)
        np.testing.assert_allclose(each.derive("2 k"), curve.derive("2 k"), 1e-6)
        assert "\nDerived\n  t_half" in each.summary() and "\n  t90 " in each.summary()
    with pytest.warns(UserWarning, match="z cannot be derived: q is no parameter"):
        assert "z cannot be derived" in quick_fit(f"{DECAY}; z = q/k", decay()).summary()


def test_quantities_of_entries_groups_and_constants():
    fit = quick_fit(APART, doses())
    assert fit.derive("K[old]/K[new]")["value"] == pytest.approx(fit.params["K"][1] / fit.params["K"][0])
    spelt = quick_fit("y = V dose/(EC50[drug] + dose)", doses(), derive="ratio = EC50[old]/EC_50[new]")
    np.testing.assert_allclose(spelt.table.loc["ratio"][:4], fit.derive("K[old]/K[new]"), 1e-6)
    with pytest.raises(mxjit.Error, match="several numbers"):
        fit.derive("2 K")
    fit = quick_fit(f"{POOLED}; slope = V/K", doses(), by="drug", constants={"V": 10})
    np.testing.assert_allclose(fit.derive("V/K")["stderr"], 10 * fit.stderr["K"] / fit.params["K"] ** 2)
    np.testing.assert_allclose(fit.table["slope"], 10 / fit.params["K"])
    np.testing.assert_allclose(fit.intervals()["K"][0][1], fit.groups["old"].intervals()["K"][0])


def test_a_term_of_r_is_read_whole():
    fit = quick_fit("lm(y ~ t + log(t) + I(t^2))", decay()[1:])
    a, b, c, d = fit.table["value"]
    for text, value in {
        "log(t)": c,
        "`log(t)`": c,
        "t log(t)": b * c,
        "2log( t ) + t": 2 * c + b,
        "-t/(2*I(t^2))": -b / (2 * d),
        "exp(Intercept)/t": np.exp(a) / b,
        "ln(-`t`)": np.log(-b),
    }.items():
        assert fit.derive(text)["value"] == pytest.approx(value), text


@pytest.mark.parametrize(
    ("formula", "options", "text", "said"),
    [
        (POOLED, {"by": "drug"}, "K[old]/K[new]", r"as in K\[drug\], in place of by"),
        (POOLED, {"by": "drug", "shared": ["V"]}, "K[old] - K[new]", r"as in K\[drug\], in place of by"),
        (APART, {}, "K[olt]", r"has no K\[olt\]"),
        (APART, {}, "K[1]", r"has no K\[1\]"),
    ],
)
def test_an_entry_that_a_quantity_cannot_have_is_named(formula, options, text, said):
    with pytest.raises(mxjit.Error, match=said):
        quick_fit(formula, doses(), **options).derive(text)


def test_the_summary_keeps_the_spelling_and_tells_of_constants_and_starts(tmp_path):
    fit = quick_fit("y = Top dose^η/(EC50^η + dose^η)", doses(), constants={"Top": 10})
    for text in (fit.summary(), stored(fit, tmp_path).summary()):
        assert "EC_50" not in text and "\n  EC50 " in text and "\n  η " in text and "Fixed   Top = 10\n" in text
        assert f"{fit.metrics['starts_agreed']:.0f} of {fit.metrics['starts']:.0f} starts reached" in text
    assert fit.metrics["starts"] >= fit.metrics["starts_agreed"] > 5
    assert (fit.params["EC50"], fit.stderr["η"]) == (fit.params["EC_50"], fit.stderr["eta"])


def test_inverse_prediction_agrees_with_the_solved_formula(curve, tmp_path):
    expected = [curve.derive(f"ln(a/({value} - c))/k") for value in (5, 15)]
    np.testing.assert_allclose(stored(curve, tmp_path).invert([5, 15]), expected, 1e-6)
    slope = curve.params["k"] * (15 - curve.params["c"])
    total = np.hypot(expected[1]["stderr"], curve.metrics["residual_sd"] / slope)
    assert curve.invert(15, measured=True)["stderr"].item() == pytest.approx(total)
    with pytest.warns(UserWarning, match="never reaches 1"):
        assert curve.invert(1).isna().all(axis=None)
    with pytest.warns(UserWarning, match="only beyond the data's t, 0 to 12"):
        assert curve.invert(40)["value"].item() < 0


def test_a_measured_value_has_the_noise_of_its_own_weight(tmp_path):
    x, readings = np.geomspace(1, 1000, 24), np.array([10, 1500])
    table = pd.DataFrame({"x": x, "y": 2 * x * np.random.default_rng(0).normal(1, 0.05, 24), "w": x**-2})

    def by_hand(weights, weight_of_new):
        roots = np.sqrt(weights.to_numpy())
        (a, b), covariance, misses = regression(np.column_stack([roots, roots * x]), roots * table["y"].to_numpy())
        found = (readings - a) / b
        of_line = [[1, each] @ covariance @ [1, each] for each in found]
        return np.sqrt(of_line + misses @ misses / 22 / weight_of_new(found)) / b

    for weight, given, expected in (
        ("1/x^2", {}, by_hand(table["w"], lambda found: found**-2)),
        ("1/y", {}, by_hand(1 / table["y"], lambda _: 1 / readings)),
        ("w", {"w": "0.01"}, by_hand(table["w"], lambda _: 0.01)),
    ):
        fit = stored(quick_fit("y = a + b x", table, sample_weight=weight), tmp_path)
        np.testing.assert_allclose(fit.invert(readings, given=given, measured=True)["stderr"], expected, 1e-6)
    with pytest.warns(UserWarning, match="taken to have their mean"):
        errors = fit.invert(readings, measured=True)["stderr"]
    np.testing.assert_allclose(errors, by_hand(table["w"], lambda _: table["w"].mean()), 1e-6)


def test_inverse_prediction_of_labels_groups_transforms_and_peaks():
    for fit in (
        quick_fit(APART, doses(), constants={"V": 10}),
        quick_fit(POOLED, doses(), by="drug", constants={"V": 10}),
    ):
        np.testing.assert_allclose(fit.invert(5)[["value", "stderr"]].T, [fit.params["K"], fit.stderr["K"]], 1e-6)
        assert fit.invert(5, given={"drug": "old"})["value"].item() == pytest.approx(fit.params["K"][1])
    fit = quick_fit("log y = a + b t + d u", decay().assign(u=np.arange(25) % 3))
    np.testing.assert_allclose(fit.invert(6, given={"u": 2}).iloc[0], fit.derive("(ln(6) - a - 2 d)/b"), 1e-6)
    with pytest.raises(mxjit.Error, match="'u' are all open"):
        fit.invert(6)
    x = np.arange(-3.0, 4)
    with pytest.warns(UserWarning, match="several x give 4"):
        assert quick_fit("y = a x^2", {"x": x, "y": x**2}).invert(4)["value"].item() == pytest.approx(-2)


def test_the_f_test_and_the_aic_of_groups(tmp_path):
    pooled, apart = quick_fit(POOLED, doses()), quick_fit(APART, doses())
    statistic = (pooled.metrics["rss"] / apart.metrics["rss"] - 1) * 25
    with pytest.warns(UserWarning, match="whether the models are nested was not checked"):
        found = stored(apart, tmp_path).against(pooled)
    np.testing.assert_allclose(found, [statistic, 1, stats.f.sf(statistic, 1, 25)])
    each, joint = quick_fit(POOLED, doses(), by="drug"), quick_fit("y = V[drug] dose/(K[drug] + dose)", doses())
    np.testing.assert_allclose(each.against(pooled), joint.against(pooled))
    assert [each.metrics[name] for name in ("aic", "bic")] == pytest.approx(
        [joint.metrics["aic"], joint.metrics["bic"]]
    )
    assert "AIC" in each.summary()


def test_the_likelihood_ratio():
    table = decay().assign(y=lambda own: np.random.default_rng(0).poisson(own["y"]))
    small, large = (quick_fit(f"y = exp(a + b t{more})", table, loss="poisson") for more in ("", " + d t^2"))
    gain = 2 * np.diff([stats.poisson.logpmf(table["y"], each.predict(table)).sum() for each in (small, large)]).item()
    np.testing.assert_allclose(large.against(small), [gain, 1, stats.chi2.sf(gain, 1)])
    with pytest.raises(mxjit.Error, match="probability of a count"):
        large.against(quick_fit("y = a t", table))


def test_fits_that_are_not_nested_are_refused_or_doubted(curve):
    for other, said in (
        (quick_fit("y = a e^{-k t}", decay()[1:]), "25 rows and the other 24"),
        (quick_fit("log y = a + b t", decay()), "differ in their targets"),
        (quick_fit(f"{DECAY} + b t", decay()), "fewer parameters"),
        (quick_fit("y = a + b t", decay(), loss="huber"), "no likelihood"),
    ):
        with pytest.raises(mxjit.Error, match=said):
            curve.against(other)
    with pytest.warns(UserWarning, match="not nested"):
        curve.against(quick_fit("y = a + b sqrt(t)", decay()))


def lives():
    rng, x = np.random.default_rng(0), np.linspace(0, 2, 40)
    y, counts = rng.weibull(1.5, 40) * np.exp(x), rng.negative_binomial(2, 2 / (2 + np.exp(1 + x)))
    return pd.DataFrame({"x": x, "z": rng.normal(size=40), "y": y, "n": counts, "seen": y < 5, "w": 1 + x})


@pytest.mark.parametrize(
    ("larger", "simpler", "options", "said"),
    [
        ("y ~ Gamma(k, k/exp(a + b x))", "y ~ LogNormal(m, s)", ({}, {}), "LogNormal is no case of Gamma"),
        ("y ~ Exponential(exp(a + b x + c z))", "y ~ Gamma(k, r)", ({}, {}), "Gamma is no case of Exponential"),
        ("Surv(y, seen) ~ Gamma(k, exp(a + b x))", "y ~ Gamma(k, r)", ({}, {}), "their censoring"),
        ("y = a + b x", "y = b x", ({"sample_weight": "1 + x"}, {"sample_weight": "3 - x"}), "their weights"),
        ("y = a + b x", "y ~ N(m, s²)", ({"sample_weight": "w"},) * 2, "a weight is a precision"),
    ],
)
def test_other_families_weights_and_censoring_are_refused(larger, simpler, options, said):
    first, second = (
        quick_fit(text, lives(), validation=0, **own) for text, own in zip((larger, simpler), options, strict=True)
    )
    with pytest.raises(mxjit.Error, match=said):
        first.against(second)


def test_a_family_contains_its_cases_and_a_spread_must_be_nested_too():
    table = lives()
    large, small = (quick_fit(text, table, validation=0) for text in ("y ~ Gamma(k, r)", "y ~ Exponential(r)"))
    gamma = stats.gamma.logpdf(table["y"], *stats.gamma.fit(table["y"], floc=0)).sum()
    gain = 2 * (gamma - stats.expon.logpdf(table["y"], scale=table["y"].mean()).sum())
    np.testing.assert_allclose(large.against(small), [gain, 1, stats.chi2.sf(gain, 1)], 1e-6)
    line = quick_fit("y = a + b x", table)
    assert quick_fit("y ~ N(a + b x, exp(c + d x))", table, validation=0).against(line).name == "χ²"
    with pytest.warns(UserWarning, match="not nested"):
        quick_fit("y ~ N(a + b x + c z, s (1 + x))", table, validation=0).against(line)
    formulas = ["n ~ Poisson(exp(a + b x))", "n ~ NegBin(exp(a + b x), θ)"]
    result = mxjit.compare(formulas, table, folds=3, seed=0, progress=False)
    assert result.tests["p"].item() < 1e-4 and not result.table.set_index("formula")["leads"][formulas[0]]


def test_the_f_test_counts_what_is_on_a_bound_and_takes_a_stated_normal():
    table = lives()
    level, squares = quick_fit("y ~ N(m, s²)", table), table["y"].var() * 39
    test = quick_fit("y = a + b x", table).against(level)
    assert (test.name, test["p"]) == ("F", pytest.approx(stats.linregress(table["x"], table["y"]).pvalue))
    for limit in ("b < 1", "b < c"):
        bounded = quick_fit(f"y = a + b x + c z, {limit}", table)
        statistic = (squares / bounded.metrics["rss"] - 1) * 37 / 2
        with pytest.warns(UserWarning, match="p is only a guide"):
            np.testing.assert_allclose(bounded.against(level), [statistic, 2, stats.f.sf(statistic, 2, 37)], 1e-6)
    assert quick_fit("y = a + b x + c z, b + c = 0", table).against(level)["dof"] == 1


def test_compare_tests_the_formulas_that_are_nested():
    formulas = [POOLED, APART, "y = V[drug] dose/(K[drug] + dose)", "y = a + b sqrt(dose)"]
    result = mxjit.compare(formulas, doses(), seed=0, progress=False, derive="2 V")
    names = result.table["formula"]
    found = {(names[row.larger], names[row.simpler]): row.p for row in result.tests.itertuples()}
    assert found.keys() == {(APART, POOLED), (formulas[2], APART)}
    assert found[APART, POOLED] == pytest.approx(quick_fit(APART, doses()).against(quick_fit(POOLED, doses()))["p"])
    assert not result.table.set_index("formula")["leads"][POOLED]
    assert "which it contains: F = " in result.summary()
    assert "2 V" in result.best.table.index
    result = mxjit.compare("y = a + b dose", doses(), grid={"by": [None, "drug"]}, seed=0, progress=False)
    assert result.table["aic"].notna().all()


def test_what_needs_the_rows_says_so(curve, tmp_path):
    fit = stored(curve, tmp_path)
    for ask in (lambda: fit.residuals, lambda: fit.dropped, lambda: fit.intervals(method="profile")):
        with pytest.raises(mxjit.Error, match="a stored model does not hold its rows"):
            ask()


def test_the_command_line_answers_from_stored_models(command, tmp_path):
    table, data, small, large = doses(), *(str(tmp_path / name) for name in ("d.csv", "small.mxjit", "large.mxjit"))
    table.loc[2, "y"] = np.nan
    table.to_csv(data, index=False)
    assert command("train", POOLED, data, "--out", small).status == 0
    told = json.loads(command("train", APART, data, "--out", large, "--derive", "2 V", "--json").out)
    assert [row["name"] for row in told["table"]] == ["V", "K[new]", "K[old]", "2 V"]
    assert told["dropped_rows"] == {"no value of 'y'": [2]}
    fit, asked = (
        quick_fit(APART, table),
        ["--derive", "V/2", "--invert", "4", "--given", "drug=old", "--against", small],
    )
    with warnings.catch_warnings(action="always"):
        found = json.loads(command("ask", large, *asked, "--covariance", "--json").out)
        printed = command("ask", large, *asked)
    assert found["derive"][0]["high"] == pytest.approx(fit.derive("V/2")["high"])
    assert found["invert"][0]["value"] == pytest.approx(fit.invert(4)["value"]["old"].item())
    assert found["against"][0]["p"] == pytest.approx(fit.against(quick_fit(POOLED, table))["p"])
    assert found["covariance"][0]["V"] == pytest.approx(fit.stderr["V"] ** 2)
    assert "statistic" in printed.out and "nested was not checked" in printed.err
    assert "Parameters" in command("ask", large).out
    lines = command("predict", large, data, "--residuals").out.splitlines()
    assert lines[0] == "y,residual" and lines[3].endswith(",")
    assert float(lines[4].split(",")[1]) == pytest.approx(fit.residuals[3])


@pytest.mark.parametrize("left", ["y", "Surv(y, seen)"])
def test_compare_ranks_distributions_by_their_likelihood(left):
    table = {"y": np.random.default_rng(0).lognormal(1, 0.9, 150), "seen": np.arange(150) % 9 > 0}
    formulas = [f"{left} ~ {family}" for family in ("Weibull(k, s)", "LogNormal(m, s)")]
    result = mxjit.compare(formulas, table, seed=0, progress=False)
    assert (result.metric, result.table["formula"][0]) == ("loss", formulas[1])
    assert result.table["aic"][0] == pytest.approx(quick_fit(formulas[1], table).metrics["aic"])
    assert "baseline" not in result.summary() and result.plot().axes


def test_likelihoods_are_tested_and_ranked_beside_least_squares():
    table, formulas = decay(), ["log y = a + b t", "y ~ LogNormal(a + b t, s)", "y ~ LogNormal(a + b t + d t^2, s)"]
    result = mxjit.compare(formulas, table, seed=0, progress=False)
    criteria = result.table.set_index("formula")["aic"]
    assert criteria[formulas[0]] == pytest.approx(criteria[formulas[1]])
    small, large = (
        np.log(np.polyfit(table["t"], np.log(table["y"]), degree, full=True)[1].item()) for degree in (1, 2)
    )
    assert result.tests[["test", "statistic"]].to_numpy().tolist() == [["χ²", pytest.approx(25 * (small - large))]]


def test_the_summary_gives_sizes_and_the_starts_behind_a_likelihood():
    assert "3 parameters: a (2), b\n" in quick_fit("y = a[drug] + b dose", doses()).summary()
    fit = quick_fit("y ~ N(V dose/(K + dose), exp(a + b dose))", doses(), validation=0)
    assert fit.metrics["starts"] >= fit.metrics["starts_agreed"] > 1
    assert "starts reached the best fit of the mean" in fit.summary()
