"""R's `glm` on rates, proportions and overdispersed counts, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import mxjit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
X, N = RNG.uniform(0, 2, 60), RNG.integers(5, 30, 60)
K = RNG.binomial(N, RNG.beta(2 * np.exp(X), 5))
TABLE = pd.DataFrame({"x": X, "n": N, "k": K, "p": K / N})
LINKS = sm.families.links


def fit(formula, data=TABLE, **options):
    return mxjit.fit(formula, data, seed=0, progress=False, **options)


def peer(target, family, weights=None):
    return sm.GLM(TABLE[target], sm.add_constant(X), family, var_weights=weights).fit(tol=1e-12)


def assert_agree(found, expected, dispersion=1.0, error_tolerance=1e-5):
    np.testing.assert_allclose(list(found.params.values()), expected.params, rtol=1e-5)
    np.testing.assert_allclose(list(found.stderr.values()), expected.bse * dispersion**0.5, rtol=error_tolerance)


@pytest.mark.parametrize(
    ("link", "own"), [("logit", LINKS.Logit), ("probit", LINKS.Probit), ("cloglog", LINKS.CLogLog)]
)
def test_proportions_with_their_trials_as_weights(link, own):
    formula = f"glm(p ~ x, family = binomial(link = {link}))"
    # Under the other links, the Hessian is not quite the Fisher information that statsmodels takes.
    tolerance = 1e-5 if link == "logit" else 0.05
    assert_agree(fit(formula, sample_weight="n"), peer("p", sm.families.Binomial(own()), N), 1, tolerance)
    with pytest.warns(match="is no count"):
        assert_agree(fit(formula), peer("p", sm.families.Binomial(own())), 1, tolerance)


def test_an_intercept_alone_is_the_share_of_successes():
    found = fit("glm(hit ~ 1, family = binomial)", TABLE.assign(hit=K > 5))
    assert found.params["beta_0"] == pytest.approx(np.log(np.sum(K > 5) / np.sum(K <= 5)))


@pytest.mark.parametrize("loss", ["auto", "poisson"])
def test_rates(loss):
    with pytest.warns(match="is no count"):
        assert_agree(fit("glm(p ~ x, family = poisson)", loss=loss), peer("p", sm.families.Poisson()))


@pytest.mark.parametrize(
    ("formula", "options", "same"),
    [
        ("glm(k ~ x, family = quasipoisson)", {}, ("k", sm.families.Poisson())),
        ("glm(p ~ x, family = quasipoisson)", {"loss": "poisson"}, ("p", sm.families.Poisson())),
        ("glm(p ~ x, family = quasibinomial)", {"sample_weight": "n"}, ("p", sm.families.Binomial(), N)),
        ("glm(p ~ x, family = quasibinomial)", {"loss": "bce"}, ("p", sm.families.Binomial())),
        ("glm(cbind(k, n - k) ~ x, family = quasibinomial)", {}, ("p", sm.families.Binomial(), N)),
    ],
)
def test_a_quasi_family_scales_its_errors_by_the_dispersion(formula, options, same):
    found, expected = fit(formula, **options), peer(*same)
    dispersion = expected.pearson_chi2 / expected.df_resid
    assert_agree(found, expected, dispersion)
    assert (found.metrics["dispersion"], found.solution.dof) == pytest.approx((dispersion, 58), rel=1e-5)
    assert not {"log_likelihood", "aic"} & found.metrics.keys()


def test_nothing_takes_a_quasi_family_for_its_namesake(tmp_path):
    found = fit("glm(k ~ x, family = quasipoisson)")
    assert found.metrics["dispersion"] > 2
    wald, resampled = (np.ptp(found.intervals(method=each)["beta_1"]) for each in ("wald", "bootstrap"))
    assert resampled == pytest.approx(wald, rel=0.25)
    assert found.bands(TABLE).iloc[:, -2:].isna().all(axis=None)
    found.save(tmp_path / "m.mxj")
    for again in (mxjit.load(tmp_path / "m.mxj"), fit(found.explicit())):
        np.testing.assert_allclose(list(again.stderr.values()), list(found.stderr.values()))
    with pytest.raises(mxjit.Error, match="no likelihood"):
        found.against(fit("glm(k ~ 1, family = quasipoisson)"))


@pytest.mark.parametrize("weights", ["1/x", X])
def test_weights_that_are_no_numbers_of_rows_are_doubted(weights):
    with pytest.warns(match="counts as that many rows"):
        fit("n ~ Gamma(s, s/(a + b x))", sample_weight=weights)


def test_an_event_may_compare_a_label():
    table = TABLE.assign(state=np.where(K > 5, "dead", "alive"), died=K > 5)
    by_label, by_number = (
        fit(f"Surv(n, {event}) ~ Weibull(s, exp(a + b x))", table) for event in ('state == "dead"', "died")
    )
    np.testing.assert_allclose(list(by_label.params.values()), list(by_number.params.values()))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ N(a + b x, (s n)²)", {}),
        ("k ~ N(a + b x, s[g]²)", {}),
        ("k ~ N(a + b x, (s n)²)", {"by": "g"}),
        ("k = a + b x", {"loss": "(y - ŷ)²/n"}),
    ],
)
def test_a_prediction_needs_no_column_of_the_spread_or_the_loss(formula, options):
    found = fit(formula, TABLE.assign(g=["u", "v"] * 30), **options)
    new = {"x": [1.0, 1.0], "g": ["u", "v"]} if "by" in options else {"x": [1.0]}
    np.testing.assert_allclose(found.predict(new), found.params["a"] + found.params["b"])
