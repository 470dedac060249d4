"""Profile and bootstrap intervals against independent refits, and the coverage of each kind."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mxjit
from benchmarks.coverage import CASES, coverage
from mxjit.inference import bootstrap
from tests.fitting.tables import quick_fit
from tests.inference.tables import DECAY, decay, doses

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:The standard errors understate", "ignore:The fit ends on a bound"
)


def ends(fit, method, level=0.95):
    return np.hstack([np.reshape(pair, (2, -1)) for pair in fit.intervals(level, method).values()])


def test_a_profile_ends_where_the_f_test_rejects():
    table = decay(12, noise=2)
    fit = quick_fit(DECAY, table)
    for k in fit.intervals(0.9, "profile")["k"]:
        squares = np.linalg.lstsq(np.column_stack([np.exp(-k * table["t"]), np.ones(12)]), table["y"])[1].item()
        assert (squares / fit.metrics["rss"] - 1) * 9 == pytest.approx(stats.f.ppf(0.9, 1, 9), 1e-4)
    lifetimes = np.log(2) / np.array(fit.intervals(method="profile")["k"])[::-1]
    np.testing.assert_allclose(fit.derive("ln(2)/k", method="profile")[["low", "high"]], lifetimes)
    with pytest.raises(mxjit.Error, match="quantity of one parameter"):
        fit.derive("a k", method="profile")


@pytest.mark.parametrize("options", [{}, {"sigma": 0.5}, {"sample_weight": "1 + t"}])
def test_the_profile_of_a_linear_model_is_walds_interval(options):
    fit = quick_fit("y = a + b t + d t^2", decay(), **options)
    np.testing.assert_allclose(ends(fit, "profile"), ends(fit, "wald"), 1e-4)


def test_a_profile_of_a_likelihood_ends_where_the_ratio_rejects():
    y = np.random.default_rng(0).gamma(3, 2, 20)
    fit = quick_fit("y ~ Gamma(k, r)", {"y": y})
    for k in fit.intervals(method="profile")["k"]:
        best = stats.gamma.logpdf(y, k, scale=y.mean() / k).sum()
        assert 2 * (fit.metrics["log_likelihood"] - best) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-4)
    x, counts = np.arange(8.0), np.array([0, 1, 0, 2, 1, 4, 3, 7])
    fit = quick_fit("y ~ Poisson(exp(a + b x))", {"x": x, "y": counts})
    for b in fit.intervals(method="profile")["b"]:
        best = stats.poisson.logpmf(counts, np.exp(b * x) * counts.sum() / np.exp(b * x).sum()).sum()
        assert 2 * (fit.metrics["log_likelihood"] - best) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-4)


def test_a_profile_is_open_without_a_plateau_and_stops_at_bounds_and_constraints():
    table = {"x": np.arange(1.0, 7), "y": [1.1, 1.7, 3.1, 3.4, 4.8, 5.1]}
    assert quick_fit("y = V x/(K + x)", table).intervals(method="profile")["K"][1] == np.inf
    assert quick_fit("y = V x/(K + x), K < 90", table).intervals(method="profile")["K"][1] == pytest.approx(90, 1e-12)
    table = decay(noise=3)
    fit = quick_fit("y = a + b t + d t^2; d < -b/13", table)

    def squares(b):
        def misses(p):
            return p[0] + b * table["t"] + p[1] * table["t"] ** 2 - table["y"]

        return 2 * optimize.least_squares(misses, [20, 0], bounds=(-np.inf, [np.inf, -b / 13])).cost

    for b in fit.intervals(method="profile")["b"]:
        assert (squares(b) / fit.metrics["rss"] - 1) * 22 == pytest.approx(stats.f.ppf(0.95, 1, 22), 1e-3)


def test_a_profile_goes_on_past_starts_that_leave_the_domain():
    x, counts = np.arange(8.0), np.array([1, 0, 1, 3, 2, 6, 4, 9])
    fit = quick_fit("y ~ Poisson(a + b x)", {"x": x, "y": counts})
    for b in fit.intervals(method="profile")["b"]:
        found = optimize.minimize_scalar(lambda a, b=b: -stats.poisson.logpmf(counts, a + b * x).sum(), bounds=(0, 9))
        assert 2 * (fit.metrics["log_likelihood"] + found.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-3)


def test_an_entry_on_its_bound_has_an_interval_that_starts_there(monkeypatch):
    monkeypatch.setattr(bootstrap, "REFITS", 100)
    t, y = decay().to_numpy().T
    fit = quick_fit("y = a + b t, b < -1.4", decay(), intervals="profile")
    low, high = fit.intervals(method="profile")["b"]
    assert high == pytest.approx(-1.4) and f"{low:.6g}" in fit.summary()
    assert ((y - low * t).var() * 25 / fit.metrics["rss"] - 1) * 24 == pytest.approx(stats.f.ppf(0.95, 1, 24), 1e-4)
    np.testing.assert_allclose(fit.derive("2 b", method="profile")[["low", "high"]], [2 * low, -2.8])
    low, high = fit.intervals(method="bootstrap")["b"]
    assert high == pytest.approx(-1.4) and low == pytest.approx(
        -1.4 - 2 * fit.metrics["residual_sd"] / t.std() / 5, abs=0.1
    )


def test_refits_keep_a_reference_level_and_a_constraint(monkeypatch):
    monkeypatch.setattr(bootstrap, "REFITS", 30)
    fit = quick_fit("y = a + r[drug] + b log(dose)", doses())
    np.testing.assert_allclose(ends(fit, "profile"), ends(fit, "wald"), 1e-4)
    assert np.isnan(fit.intervals(method="bootstrap")["r"][0]).tolist() == [True, False]
    fit = quick_fit("y = a + b t + d t^2; d < -b/17.5", decay(noise=3))
    _, b, d = bootstrap.refits(fit).T
    assert (d <= -b / 17.5 + 1e-12).all() and np.isclose(d, -b / 17.5).any()


def limited():
    table = decay()
    return table.assign(y=[f"{each}" if each > 3.5 else "<3.5" for each in table["y"]])


@pytest.mark.parametrize(
    ("formula", "table", "options"),
    [
        (DECAY, decay(), {"sample_weight": "1 + t", "bounds": {"c": (2.5, None)}}),
        (DECAY, decay(), {"sigma": 0.8}),
        (f"{DECAY}, c < a", decay(), {}),
        ("y = a + b t", decay() * [1, 1000], {"loss": "huber"}),
        ("y = V dose/(K[drug] + dose)", doses(), {}),
        ("u = a + b t; y = d + b t", decay().assign(u=decay(seed=1)["y"]), {"target": ["u", "y"]}),
        ("y ~ Poisson(exp(a + b t))", decay().round(), {}),
        ("y ~ Gamma(k, k/exp(a + b t))", decay(), {}),
        ("y ~ N(a + b t, σ²)", limited(), {}),
    ],
)
def test_refits_that_descend_together_agree_with_the_solver(formula, table, options, monkeypatch):
    monkeypatch.setattr(bootstrap, "REFITS", 12)
    together = bootstrap.refits(fit := quick_fit(formula, table, validation=0, **options))
    monkeypatch.setattr(bootstrap, "loss_to_descend", lambda *_: None)
    apart = bootstrap.refits(quick_fit(formula, table, validation=0, **options))
    assert np.abs((together - apart) / fit.table["stderr"].to_numpy()).max() < 2e-3
    assert 0.4 < (together.std(0) / fit.table["stderr"]).mean() < 1.8


def test_the_bootstrap_follows_the_seed_and_counts_a_weight_as_rows():
    first, again, other = (ends(quick_fit(DECAY, decay(), seed=seed), "bootstrap") for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other, 1e-4)
    table = {"x": np.arange(5.0), "y": [0.1, 0.25, 0.5, 0.7, 0.9], "n": 200}
    fit = quick_fit("y = σ(a + b x)", table, loss="bce", sample_weight="n")
    np.testing.assert_allclose(np.diff(ends(fit, "bootstrap"), axis=0), np.diff(ends(fit, "wald"), axis=0), 0.12)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_a_model_keeps_the_intervals_that_it_was_asked_for(method, tmp_path):
    plain, fit = quick_fit(DECAY, decay()), quick_fit(DECAY, decay(), intervals=method, derive="1/k")
    fit.save(tmp_path / "fit.mxjit")
    stored = mxjit.load(tmp_path / "fit.mxjit")
    np.testing.assert_allclose(stored.table[["low", "high"]][:3].T, ends(plain, method))
    np.testing.assert_allclose(ends(stored, method), ends(plain, method))
    np.testing.assert_allclose(stored.table.loc["1/k"][:4], plain.derive("1/k", method=method))
    assert f"95% {method} low" in stored.summary()
    grouped = quick_fit(
        DECAY, pd.concat([decay(seed=seed).assign(g=seed) for seed in (0, 1)]), by="g", intervals=method
    )
    assert grouped.table.loc[0, "k_high"] == pytest.approx(plain.intervals(method=method)["k"][1])


def test_intervals_that_cannot_be_had_do_not_cost_the_fit():
    with pytest.warns(UserWarning, match="no profile intervals: Huber's loss is no likelihood"):
        assert quick_fit(DECAY, decay(), loss="huber", intervals="profile").solution.method == "wald"
    with pytest.raises(mxjit.Error, match="groups that share parameters"):
        quick_fit("y = V dose/(K + dose)", doses(), by="drug", shared=["V"]).intervals(method="profile")


@pytest.mark.filterwarnings("ignore")
def test_intervals_cover_about_95_percent_of_the_time():
    """Of 60 intervals of each kind. `python -m benchmarks.coverage` tries more models, and far more often."""
    shares = coverage(CASES["line"], 30, refits=200)
    assert shares.between(0.89, 0.995).all(), shares
