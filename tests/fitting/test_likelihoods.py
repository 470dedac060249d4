"""`y ~ Family(…)` against SciPy's densities, maximised and differentiated by brute force."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mxjit
from mxjit.fitting import exact

ROWS = 150
X = np.random.default_rng(0).uniform(0.2, 4, ROWS)


def fit(formula, data, **options):
    return mxjit.fit(formula, data, progress=False, seed=0, **{"validation": 0} | options)


def near(params):
    return pytest.approx({name: value.item() for name, value in params.items()})


def log_density(peer, y):
    return peer.logpmf(y) if hasattr(peer.dist, "pmf") else peer.logpdf(y)


def check_maximum(fitted, log_likelihoods, rtol=1e-3):
    """`log_likelihoods` takes the parameters by name, and gives each row's."""
    theta, errors = fitted.solution.values, np.concatenate([np.ravel(each) for each in fitted.stderr.values()])
    ends = np.cumsum([value.size for value in fitted.params.values()])

    def total(move):
        parts = np.split(theta + move * errors, ends)
        return np.sum(
            log_likelihoods(**{name: part.squeeze() for name, part in zip(fitted.params, parts, strict=False)})
        )

    steps = 1e-3 * np.eye(len(theta))
    hessian = [[total(a + b) - total(a - b) - total(b - a) + total(-a - b) for a in steps] for b in steps]
    assert fitted.solution.converged and not fitted.solution.notes
    assert fitted.metrics["log_likelihood"] == pytest.approx(total(0), rel=1e-8)
    assert fitted.metrics["aic"] == pytest.approx(2 * len(theta) - 2 * total(0), rel=1e-8)
    np.testing.assert_allclose([(total(step) - total(-step)) / 2e-3 for step in steps], 0, atol=1e-3)
    np.testing.assert_allclose(np.diag(np.linalg.inv(np.array(hessian) / -4e-6)), 1, rtol=rtol)


def negative_binomial(mu, theta):
    return stats.nbinom(theta, theta / (theta + mu))


MODELS = {
    "y ~ N(A exp(-k x), s + c x)": (lambda A, k, s, c: stats.norm(A * np.exp(-k * X), s + c * X), (900, 0.6, 9, 4)),
    "μ = V x/(K + x); y ~ N(μ, (c μ)²)": (lambda V, K, c: stats.norm(m := V * X / (K + X), c * m), (3e-6, 1, 0.1)),
    "y ~ N(a + b x, s²/x)": (lambda a, b, s: stats.norm(a + b * X, s / np.sqrt(X)), (1e4, 2, 0.5)),
    "y ~ LogNormal(a + b x, σ²)": (lambda a, b, sigma: stats.lognorm(sigma, scale=np.exp(a + b * X)), (9, -1, 2)),
    "y ~ StudentT(ν, a + b x, σ)": (lambda nu, a, b, sigma: stats.t(nu, a + b * X, sigma), (2.5, 40, -7, 3)),
    "y ~ Exponential(a + b x)": (lambda a, b: stats.expon(scale=1 / (a + b * X)), (0.01, 0.02)),
    "y ~ Gamma(k, k/μ); 1/μ = a + b x": (lambda k, a, b: stats.gamma(k, scale=1 / k / (a + b * X)), (6, 0.5, 2)),
    "y ~ Gamma(rate=r, shape=k)": (lambda k, r: stats.gamma(k + 0 * X, scale=1 / r), (0.7, 3e-4)),
    "y ~ Weibull(k, A x^p)": (lambda k, A, p: stats.weibull_min(k, scale=A * X**p), (0.8, 500, -1.5)),
    "y ~ Beta(μ φ, (1 - μ) φ); logit(μ) = a + b x": (
        lambda phi, a, b: stats.beta((m := special.expit(a + b * X)) * phi, (1 - m) * phi),
        (30, -2, 0.8),
    ),
    "y ~ Bernoulli(Φ(a + b x))": (lambda a, b: stats.bernoulli(special.ndtr(a + b * X)), (-2, 1)),
    "y ~ Bernoulli(σ(a + b x))": (lambda a, b: stats.bernoulli(special.expit(a + b * X)), (-2, 1)),
    "y ~ Binomial(40, x^h/(K^h + x^h))": (lambda h, K: stats.binom(40, X**h / (K**h + X**h)), (3, 1.5)),
    "y ~ Poisson(B + A exp(-k x))": (lambda B, A, k: stats.poisson(B + A * np.exp(-k * X)), (3, 200, 2)),
    "y ~ Poisson(λ); log λ = a + b x": (lambda a, b: stats.poisson(np.exp(a + b * X)), (0, 0.5)),
    "y ~ NegBin(exp(a + b x), θ)": (lambda a, b, theta: negative_binomial(np.exp(a + b * X), theta), (8, -1, 1.5)),
}


def drawn(formula, seed=1):
    make, truth = MODELS[formula]
    return make, truth, make(*truth).rvs(random_state=seed)


@pytest.mark.parametrize("formula", MODELS)
def test_each_family_reaches_its_maximum_with_the_errors_of_the_exact_hessian(formula):
    make, truth, y = drawn(formula)
    fitted = fit(formula, {"x": X, "y": y})
    check_maximum(fitted, lambda **params: log_density(make(**params), y))
    assert fitted.metrics["log_likelihood"] > log_density(make(*truth), y).sum()
    np.testing.assert_allclose(fitted.predict({"x": X}), make(**fitted.params).mean(), rtol=1e-9)


def test_laplace_is_least_absolute_deviations_with_the_errors_of_its_information():
    y = stats.laplace(3 + 2 * X, 0.5).rvs(random_state=0)
    fitted, peer = fit("y ~ Laplace(a + b x, s)", {"x": X, "y": y}), fit("y = a + b x", {"x": X, "y": y}, loss="mae")
    scale, design = np.abs(y - peer.predict({"x": X})).mean(), np.c_[np.ones(ROWS), X]
    np.testing.assert_allclose(fitted.solution.values, [*peer.solution.values, scale], rtol=1e-5)
    errors = scale * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose([fitted.stderr["a"], fitted.stderr["b"]], errors, rtol=0.05)
    variance = fit("y ~ Laplace(a + b x, s²)", {"x": X, "y": y})
    assert variance.params["s"] == pytest.approx(scale * np.sqrt(2), rel=1e-5)


def test_a_normal_with_one_spread_is_least_squares():
    data = {"x": X, "y": stats.norm(1 + 2 * X).rvs(random_state=0)}
    stated, plain = fit("y ~ N(a + b x, σ²)", data), fit("y = a + b x", data)
    assert (stated.solver, stated.params, stated.stderr) == ("lstsq", plain.params, plain.stderr)
    assert [name for name, _ in mxjit.compile("y ~ N(μ, σ²); μ = a x").named_parameters()] == ["a"]


def test_a_normal_of_one_column_gives_its_spread():
    y = stats.norm(170, 8).rvs(ROWS, random_state=0)
    fitted = fit("x ~ N(μ, σ²)", {"x": y, "other": X})
    np.testing.assert_allclose(fitted.solution.values, [y.mean(), y.std()], rtol=1e-9)
    np.testing.assert_allclose(fitted.bands({"other": [1]}).iloc[0, -2:], stats.norm(y.mean(), y.std()).interval(0.95))


def cells(y, low, high):
    return [f"<{low}" if each < low else f"> {high}" if each > high else repr(float(each)) for each in y]


@pytest.mark.parametrize("formula", [*list(MODELS)[3:7], "y ~ NegBin(exp(a + b x), θ)"])
def test_cells_with_a_limit_are_censored(formula):
    make, _, y = drawn(formula)
    low, high = (float(each) for each in np.quantile(y, [0.2, 0.85], method="lower"))

    def log_likelihoods(**params):
        peer = make(**params)
        below = peer.logcdf(low - hasattr(peer.dist, "pmf"))
        return np.where(y < low, below, np.where(y > high, peer.logsf(high), log_density(peer, y)))

    fitted = fit(formula, {"x": X, "y": cells(y, low, high)})
    check_maximum(fitted, log_likelihoods)
    assert "r2" not in fitted.metrics


def test_an_inclusive_limit_of_a_count_and_a_falling_left_side_move_and_turn_the_limit():
    y = drawn("y ~ Poisson(λ); log λ = a + b x")[2]
    strict, inclusive = ([limit if each >= 5 else str(each) for each in y] for limit in (">4", "≥5"))
    first, second = (fit("y ~ Poisson(exp(a + b x))", {"x": X, "y": each}) for each in (strict, inclusive))
    assert first.params == second.params
    z = stats.norm(4 + X, 0.5).rvs(random_state=0)
    turned = fit("1/y ~ N(a + b x, σ²)", {"x": X, "y": cells(1 / z, 0.125, 0.2)})
    assert turned.params == near(fit("y ~ N(a + b x, σ²)", {"x": X, "y": cells(z, 5, 8)}).params)


def survival():
    times = stats.weibull_min(1.5, scale=np.exp(1 + 0.5 * X)).rvs(random_state=0)
    return pd.DataFrame({"time": np.minimum(times, 12), "status": 1 + (times < 12), "dose": X})


def test_surv_censors_where_the_event_is_zero_and_its_column_is_no_feature():
    data = survival()

    def log_likelihoods(k, w, b):
        peer = stats.weibull_min(k, scale=np.exp(b + w * X))
        return np.where(data.status == 2, peer.logpdf(data.time), peer.logsf(data.time))

    fitted = fit("Surv(time, status == 2) ~ Weibull(k, exp(w·x + b))", data, test=data)
    check_maximum(fitted, log_likelihoods)
    assert fitted.features == ["dose"]
    assert fitted.metrics["test_log_likelihood"] == pytest.approx(fitted.metrics["log_likelihood"])
    assert fitted.residuals.isna().sum() == (data.status == 1).sum()
    assert "Surv(`time`, `status` == 2) ~ Weibull(" in fitted.summary().partition("Fitted")[2]
    assert fit(fitted.explicit(), data).params == near(fitted.params)


def test_each_target_has_its_own_equation_or_family():
    rng = np.random.default_rng(0)
    u, v = rng.normal(3 * np.exp(-0.4 * X), 0.1), rng.poisson(50 * np.exp(-0.4 * X))
    data = {"t": X, "u": u, "v": v}
    fitted = fit("u ~ N(A exp(-k t), s²); v ~ Poisson(B exp(-k t))", data)
    check_maximum(
        fitted,
        lambda A, k, s, B: stats.norm.logpdf(u, A * np.exp(-k * X), s) + stats.poisson.logpmf(v, B * np.exp(-k * X)),
    )
    squares = optimize.least_squares(
        lambda p: np.r_[p[0] * np.exp(-p[1] * X) - u, p[2] * np.exp(-p[1] * X) - v], [1, 1, 1]
    )
    for options in ({}, {"target": ["v", "u"]}):
        fitted = fit("u = A exp(-k t); v = B exp(-k t)", data, **options)
        np.testing.assert_allclose([fitted.params[name] for name in "AkB"], squares.x, rtol=1e-5)
        order = options.get("target", "uv")
        np.testing.assert_allclose(
            fitted.predict({"t": [0]})[0], [squares.x["u v".index(name)] for name in order], 1e-5
        )


def test_the_trials_may_count_the_target():
    dead = drawn("y ~ Binomial(40, x^h/(K^h + x^h))")[2]
    data = {"x": X, "dead": dead, "alive": 40 - dead}
    summed = fit("dead ~ Binomial(dead + alive, σ(a + b x))", data)
    assert summed.params == near(fit("dead ~ Binomial(40, σ(a + b x))", data).params)
    assert fit(summed.explicit(), data).params == near(summed.params)


@pytest.mark.parametrize(
    ("linked", "stated"),
    [
        ("probit(y) = a + b x", "y ~ Bernoulli(Φ(a + b x))"),
        ("P(y=1) = Φ(a + b x)", "y ~ Bernoulli(Φ(a + b x))"),
        ("log μ = a + b x", "y ~ Poisson(λ); log λ = a + b x"),
    ],
)
def test_a_link_chooses_its_likelihood(linked, stated):
    data = {"x": X, "y": drawn(stated)[2]}
    found, expected = fit(linked, data, target="y"), fit(stated, data)
    assert (found.params, found.stderr) == (near(expected.params), near(expected.stderr))


def test_two_words_are_the_classes_of_a_bernoulli():
    y = drawn("y ~ Bernoulli(Φ(a + b x))")[2]
    expected = fit("y ~ Bernoulli(Φ(a + b x))", {"x": X, "y": y}).predict({"x": X})
    for formula in ("y ~ Bernoulli(Φ(a + b x))", "y = Φ(a + b x)"):
        fitted = fit(formula, {"x": X, "y": np.where(y, "yes", "no")})
        np.testing.assert_allclose(fitted.predict_proba({"x": X})[:, 1], expected)


def test_a_written_likelihood_gets_its_errors_and_any_other_loss_the_sandwich():
    y = drawn("y ~ Bernoulli(σ(a + b x))")[2]
    data, loss = {"x": X, "y": y}, "-y log(ŷ) - (1 - y) log(1 - ŷ)"
    plain = fit("y = σ(a + b x)", data)
    assert fit("y = σ(a + b x)", data, loss=loss).stderr == plain.stderr
    design, p = np.c_[np.ones(ROWS), X], plain.predict_proba(data)[:, 1]
    bread = np.linalg.inv(design.T * (p * (1 - p)) @ design)
    sandwich = bread @ (design.T * (y - p) ** 2 @ design) @ bread * ROWS / (ROWS - 2)
    np.testing.assert_allclose(fit("y = σ(a + b x)", data, loss=f"3 ({loss})").solution.covariance, sandwich, rtol=1e-3)


def test_a_loss_may_have_columns_and_parameters_of_its_own():
    y = stats.norm(1 + 2 * X, 0.3 * X).rvs(random_state=0)
    data = {"x": X, "y": y, "v": X**2}
    written = fit("y = a + b x", data, loss="(y - ŷ)²/(s² v) + log(s²)")
    assert written.params == near(fit("y ~ N(a + b x, s x)", data).params)
    design, weights = np.c_[np.ones(ROWS), X], X**-2
    ridge = fit("y = a + b x", data, loss="(y - ŷ)²/v + 0.1 b²")
    bread = np.linalg.inv(design.T * weights @ design + np.diag([0, 0.1 * ROWS]))
    np.testing.assert_allclose(ridge.solution.values, theta := bread @ design.T @ (weights * y))
    scores = design * (weights * (design @ theta - y))[:, None] + [0, 0.1 * theta[1]]
    np.testing.assert_allclose(ridge.solution.covariance, bread @ scores.T @ scores @ bread * ROWS / (ROWS - 2))


def test_weights_may_be_a_formula_and_count_as_repeats_of_a_row():
    y = drawn("y ~ Weibull(k, A x^p)")[2]
    data = pd.DataFrame({"x": X, "y": y, "x2": 1.0})
    by_text, by_array = (fit("y = a + b x", data, sample_weight=each, test=data) for each in ("x^2", X**2))
    assert by_text.stderr == near(by_array.stderr)
    assert by_text.metrics["test_rmse"] == pytest.approx(by_text.metrics["rmse"])
    twice = fit("y ~ Weibull(k, A x^p)", data, sample_weight="1 + (x > 2)")
    assert twice.stderr == near(fit("y ~ Weibull(k, A x^p)", pd.concat([data, data[X > 2]])).stderr)


def test_groups_tables_and_bounds_go_with_a_likelihood():
    group = np.arange(ROWS) % 3
    data = {"x": X, "g": np.array(list("abc"))[group], "y": stats.norm(2 * X, 10.0**group).rvs(random_state=0)}
    check_maximum(fit("y ~ N(b x, σ[g])", data), lambda b, sigma: stats.norm.logpdf(data["y"], b * X, sigma[group]))
    apart = fit("y ~ N(μ, σ)", data, by="g")
    np.testing.assert_allclose(apart.params["sigma"], [data["y"][group == each].std() for each in range(3)])
    data = {"x": X, "y": drawn("y ~ NegBin(exp(a + b x), θ)")[2]}
    with pytest.warns(UserWarning, match="ends on a bound: b = -0.5"):
        bounded = fit("y ~ NegBin(exp(a + b x), θ)", data, bounds={"b": (-0.5, 1)})
    held = fit("y ~ NegBin(exp(a - 0.5 x), θ)", data)
    assert {name: bounded.stderr[name] for name in held.params} == near(held.stderr)


@pytest.mark.parametrize(
    ("formula", "y", "remarks", "note"),
    [
        ("y ~ NegBin(exp(a + b x), θ)", np.round(3 + X), {"theta": "diverges"}, "could grow without end"),
        ("y ~ Bernoulli(Φ(a + b x))", 1.0 * (X > 2), {"a": "diverges", "b": "diverges"}, "could grow without end"),
        ("y ~ Gamma(k, a b x)", 2 + np.cos(9 * X), dict.fromkeys("ab", "not determined"), "cannot tell b apart from a"),
        ("y ~ N(a + b x, s x)", 1 + 2 * X, {}, "did not converge"),
    ],
)
def test_a_likelihood_without_one_maximum_says_so(formula, y, remarks, note):
    with pytest.warns(UserWarning, match=note):
        assert fit(formula, {"x": X, "y": y}).solution.remarks == remarks


@pytest.mark.parametrize(
    ("formula", "y", "options", "message"),
    [
        ("y ~ Poisson(exp(a x))", [1, 2.5, 3], {}, r"'y' is 2.5 \(.*row 1.*Poisson must be a whole number"),
        ("y ~ Gamma(k, r)", [1, 2, 0], {}, r"'y' is 0 \(.*row 2.*must be above 0"),
        ("y ~ Bernoulli(p)", [0, 0.5, 1], {}, r"row 1(?s:.*)Binomial\(n, p\)"),
        ("y ~ Binomial(x, p)", [1, 3, 1], {}, r"the n of y ~ Binomial\(n, p\) is 2 \(.*row 1.*at least y"),
        ("y ~ N(a, x - 1)", [1, 3, 1], {}, r"the sigma of .* is 0 \(.*row 0"),
        ("y ~ Binomial(n, σ(a x))", [1, 3, 1], {}, "whole number, which cannot be fitted"),
        ("y ~ Gamma(k, scale=s)", [1, 3, 1], {}, r"write Gamma\(shape, rate\)"),
        ("y ~ Bernoulli(p)", ["<1", "0", "1"], {}, "cannot be censored"),
        ("Surv(y, x) ~ Exponential(r)", [1, 3, 1], {}, r"neither 0 nor 1 \(.*row 1"),
        ("y ~ Poisson(exp(a x)); a ~ Gamma(2, 1)", [1, 3, 1], {}, "no priors or random effects"),
        ("y ~ Poisson(exp(a x))", [1, 3, 1], {"loss": "mae"}, "a distribution sets the loss"),
        ("y ~ Poisson(exp(a x))", [1, 3, 1], {"loss": "(y - ŷ)² + a²"}, "a distribution sets the loss"),
        ("y ~ Gamma(k, r x)", [1, 3, 1], {"sigma": 2}, "sigma cannot go with"),
        ("y = a x", ["<1", "3", "1"], {}, "'<1' is not a finite number"),
        ("y = a x", [1, 3, 1], {"sample_weight": "1/ŷ^2"}, r"no column(?s:.*)N\(μ, c μ\)"),
        ("y = a x", [1, 0, 1], {"sample_weight": "1/y"}, r"is inf \(.*row 1"),
        ("y/x = σ(a)", [1, 2, 3], {"loss": "bce"}, "needs a target from 0 to 1"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_place(formula, y, options, message):
    with pytest.raises(mxjit.Error, match=message):
        fit(formula, {"x": [1, 2, 3], "y": y}, **options)


@pytest.mark.parametrize("formula", ["y ~ NegBin(exp(a + b x), θ)", "y ~ Weibull(k, A x^p)"])
def test_wald_intervals_cover_95_in_100(formula):
    make, truth, y = drawn(formula)
    fitted, rng = fit(formula, {"x": X, "y": y}), np.random.default_rng(0)
    problem, covered = fitted.posed(), []
    truth = np.array([dict(zip(make.__code__.co_varnames, truth, strict=False))[name] for name in fitted.params])
    for _ in range(150):
        again = {
            "target": make(**dict(zip(fitted.params, truth, strict=True))).rvs(random_state=rng) * 1.0,
            "init": fitted.params,
        }
        solution = exact.solve(exact.Problem(**vars(problem) | again), "newton")
        low, high = np.array(list(solution.intervals().values())).T
        covered.append((low < truth) & (truth < high))
    assert 0.925 < np.mean(covered) < 0.975


@pytest.mark.parametrize("formula", ["μ = V x/(K + x); y ~ N(μ, (c μ)²)", "y ~ NegBin(exp(a + b x), θ)"])
def test_adam_reaches_the_same_maximum(formula):
    data = {"x": X, "y": drawn(formula)[2]}
    by_adam, best = fit(formula, data, solver="adam", backend="eager", epochs=30), fit(formula, data)
    assert by_adam.metrics["log_likelihood"] == pytest.approx(best.metrics["log_likelihood"], abs=0.3)


def test_a_network_learns_a_mean_and_a_spread_from_censored_targets_in_the_files_units():
    rng = np.random.default_rng(0)
    x = rng.uniform(1000, 3000, 1500)
    mean, spread = 5e4 + 900 * np.sin(x / 400), 0.2 * (x - 800)
    y = rng.normal(mean, spread)
    formula = "h = tanh(W_1 x + b_1); y ~ N(W_2 h + b_2, exp(W_3 h + b_3))"
    fitted = fit(formula, {"u": x, "y": cells(y, 0, 50900)}, hidden=8, lr=0.01, epochs=40, backend="native")
    best = np.where(y > 50900, stats.norm.logsf(50900, mean, spread), stats.norm.logpdf(y, mean, spread))
    assert fitted.solver == "adam"
    assert fitted.metrics["log_likelihood"] / len(y) == pytest.approx(best.mean(), abs=0.05)


def test_a_likelihood_is_saved_and_an_export_holds_it_or_writes_nothing(tmp_path):
    data = survival()
    censored, alone = fit("Surv(time, status - 1) ~ Weibull(k, exp(a + b dose))", data), fit("time ~ Gamma(k, r)", data)
    whole = fit("time ~ Gamma(k, k/exp(a + b dose))", data)
    for fitted in (censored, alone, whole):
        fitted.save(tmp_path / "model.mxjit")
        loaded = mxjit.load(tmp_path / "model.mxjit")
        pd.testing.assert_frame_equal(loaded.bands(data), fitted.bands(data))
        assert loaded.summary() == fitted.summary()
    for fitted, name in ((censored, "a.py"), (alone, "a.py"), (alone, "a.onnx")):
        with pytest.raises(mxjit.Error, match="use save"):
            fitted.export(tmp_path / name)
        assert not (tmp_path / name).exists()
    whole.export(tmp_path / "whole.py")
    script = runpy.run_path(str(tmp_path / "whole.py"))
    np.testing.assert_allclose(script["predict"](script["load"](), data), whole.predict(data))
    again = script["train"](data[:80], script["load"]())
    np.testing.assert_allclose(script["predict"](again, data), fit(whole.formula, data[:80]).predict(data), rtol=1e-4)


@pytest.mark.parametrize("backend", ["eager", "native"])
def test_a_module_predicts_the_mean_and_its_loss_is_the_likelihood(backend):
    import torch

    y = drawn("y ~ NegBin(exp(a + b x), θ)")[2]
    module = mxjit.compile("y ~ NegBin(exp(a + b x), θ)", shapes={"x": ()}, backend=backend).double()
    module.load_state_dict({"a": torch.tensor(7.0), "b": torch.tensor(-1.0), "theta": torch.tensor(2.0)})
    loss = module.loss(torch.tensor(X), target=torch.tensor(y))
    loss.backward()
    low, own, high = (-negative_binomial(np.exp(7 - X), theta).logpmf(y).mean() for theta in (1.999, 2, 2.001))
    assert (loss.item(), module.theta.grad.item()) == pytest.approx((own, (high - low) / 0.002), rel=1e-5)
    np.testing.assert_allclose(module(torch.tensor(X)).detach(), np.exp(7 - X))
