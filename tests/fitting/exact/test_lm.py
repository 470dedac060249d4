import math
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit, least_squares
from scipy.special import kl_div

from mxjit.fitting.exact import choose_solver, refit, solve
from mxjit.ir.errors import DataError, TrainingError
from mxjit.model.family import Loss
from mxjit.reading import read_loss
from tests.fitting.exact.problems import errors_of, noise, problem_of, solved

X = np.linspace(0, 10, 120)
DESIGN = sm.add_constant(X)
DECAY = 3 * np.exp(-0.5 * X) + 0.05 * noise(120)
HEAVY_TAILED = 1 + 2 * X + np.random.default_rng(0).standard_t(2, 120)
TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def written(formula):
    return Loss("custom", graph=read_loss(formula, ()))


@pytest.mark.parametrize("sigma", [None, 0.02 + X / 100])
def test_values_and_covariance_match_curve_fit(sigma):
    values, covariance = curve_fit(decay, X, DECAY, [3, 0.5, 0.1], sigma, sigma is not None, **TIGHT)
    solution = solved("y = a e^{-kx} + c", X, DECAY, sigma=sigma)
    np.testing.assert_allclose(solution.values, values, atol=1e-7)
    np.testing.assert_allclose(solution.covariance, covariance, rtol=1e-3)


def test_rows_of_weight_zero_count_for_nothing():
    weighted = solved("y = a e^{-kx}", X, np.where(X < 8, DECAY, 50), weights=(X < 8) * 1.0)
    plain = solved("y = a e^{-kx}", X[X < 8], DECAY[X < 8])
    np.testing.assert_allclose(errors_of(weighted), errors_of(plain))


@pytest.mark.parametrize(("name", "bounds"), [("c", (0.1, math.inf)), ("k", (0.6, 2))])
def test_a_bound_that_holds_is_met_exactly_and_reported(name, bounds):
    solution = solved("y = a e^{-kx} + c", X, DECAY, bounds={name: bounds})
    box = np.array([bounds if each == name else (-np.inf, np.inf) for each in "akc"]).T
    peer = least_squares(lambda p: decay(X, *p) - DECAY, [3, 1, 1], bounds=box, **TIGHT)
    np.testing.assert_allclose(solution.values, peer.x, rtol=1e-6)
    assert solution.params[name] == bounds[0]
    assert solution.remarks == {name: "on a bound"}
    assert f"ends on a bound: {name} = " in solution.notes[0]


def test_idle_bounds_change_nothing():
    bounded = solved("y = a e^{-kx} + c", X, DECAY, bounds={"k": (0, None), "a": (0, 10)})
    np.testing.assert_allclose(bounded.values, solved("y = a e^{-kx} + c", X, DECAY).values, atol=1e-9)
    assert not bounded.notes


def test_huber_matches_statsmodels():
    peer = sm.RLM(HEAVY_TAILED, DESIGN).fit()
    solution = solved("y = a + bx", X, HEAVY_TAILED, Loss("huber", math.nan))
    np.testing.assert_allclose(solution.values, peer.params, rtol=1e-5)
    np.testing.assert_allclose(errors_of(solution), peer.bse, rtol=0.25)


def test_a_given_huber_threshold_is_kept():
    peer = least_squares(lambda p: DESIGN @ p - HEAVY_TAILED, [0, 0], loss="huber", f_scale=0.3, **TIGHT)
    np.testing.assert_allclose(solved("y = a + bx", X, HEAVY_TAILED, Loss("huber", 0.3)).values, peer.x, rtol=1e-5)


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_losses_with_a_corner_match_quantile_regression(quantile):
    loss = Loss("absolute") if quantile == 0.5 else written("max(0.9*(y - ŷ), 0.1*(ŷ - y))")
    peer = sm.QuantReg(HEAVY_TAILED, DESIGN).fit(quantile, p_tol=1e-10, max_iter=9999)
    solution = solved("y = a + bx", X, HEAVY_TAILED, loss)
    np.testing.assert_allclose(solution.values, peer.params, rtol=1e-4)
    assert solution.converged


def test_an_absolute_fit_does_not_depend_on_the_origin():
    near, far = (solved("y = a e^{-kx}", X + origin, DECAY, Loss("absolute")) for origin in (0, 700))
    assert far.params["k"] == pytest.approx(near.params["k"], rel=1e-4)


def test_a_written_loss_has_sandwich_errors():
    solution = solved("y = a + bx", X, HEAVY_TAILED, written("(y - ŷ)^2"))
    np.testing.assert_allclose(errors_of(solution), sm.OLS(HEAVY_TAILED, DESIGN).fit(cov_type="HC1").bse, rtol=1e-6)


def test_a_robust_fit_is_not_a_spike_through_outliers():
    y = 5 * np.exp(-2 * (X - 6) ** 2) + 1 + 0.1 * noise(120)
    y[[10, 11, 50]] += 80
    solution = solved("y = a e^{-(x-m)^2/(2s^2)} + c", X, y, Loss("absolute"))
    np.testing.assert_allclose(solution.values, [5, 6, 0.5, 1], rtol=0.05)


@pytest.mark.parametrize("origin", [0, 700])
def test_poisson_matches_statsmodels(origin):
    counts = np.random.default_rng(0).poisson(50 * np.exp(-0.7 * X))
    peer = sm.GLM(counts, DESIGN, sm.families.Poisson()).fit(tol=1e-12)
    solution = solved("y = a e^{kx}", X + origin, counts, Loss("poisson"))
    assert (solution.params["k"], solution.stderr["k"]) == pytest.approx((peer.params[1], peer.bse[1]), rel=1e-5)
    assert (solution.metrics["deviance"], solution.metrics["aic"]) == pytest.approx((peer.deviance, peer.aic))


def test_poisson_where_least_squares_predicts_negative_rates():
    counts = np.round(1 + X**2)
    assert np.polyfit(X, counts, 1, w=1 / np.sqrt(counts + 1))[1] < 0
    a, b = solved("y = a + bx", X, counts, Loss("poisson")).values
    np.testing.assert_allclose(DESIGN.T @ (1 - counts / (a + b * X)), 0, atol=1e-3)


def test_the_deviance_of_huge_counts_keeps_its_digits():
    counts = np.random.default_rng(0).poisson(1e12 * (1 + X))
    solution = solved("y = a + bx", X, counts, Loss("poisson"))
    rates = DESIGN @ solution.values
    assert solution.metrics["deviance"] == pytest.approx(((counts - rates) ** 2 / rates).sum(), rel=5e-4)
    assert solution.converged


def test_proportions_may_lie_a_little_outside_their_range():
    shares = 1 / (1 + np.exp(5 - X)) + 0.03 * noise(120)
    assert shares.min() < 0 and shares.max() > 1
    curve, line = (solved(formula, X, shares, Loss("bce")) for formula in ("y = σ(k(x - m))", "y = σ(k x + b)"))
    assert curve.params["k"] == pytest.approx(line.params["k"], rel=1e-6)


@pytest.mark.parametrize(
    ("text", "solver"),
    [("|y - ŷ|", "lm"), ("Σ_i |y_i - ŷ_i|", "lm"), ("‖y - ŷ‖^2", "lm"), ("‖y - ŷ‖", "adam"), ("max(|y - ŷ|)", "adam")],
)
def test_a_loss_on_several_targets_is_solved_only_if_it_takes_them_one_by_one(text, solver):
    loss, targets = Loss("custom", graph=read_loss(text, (2,))), np.column_stack([DECAY, HEAVY_TAILED])
    problem = problem_of("y = W x", DESIGN, targets, loss, outputs=2)
    assert choose_solver(problem.program, loss) == solver
    if solver == "lm":
        found = solve(problem, solver).params["W"]
        squares = "^2" in text
        peers = [(sm.OLS(t, DESIGN).fit() if squares else sm.QuantReg(t, DESIGN).fit(p_tol=1e-10)) for t in targets.T]
        np.testing.assert_allclose(found, [peer.params for peer in peers], rtol=1e-3)


def test_a_rate_pressed_against_zero_is_reported():
    counts = np.random.default_rng(0).poisson(9 * np.exp(-2 * (X - 6) ** 2))
    assert "predicts certainty" in solved("y = a e^{-(x-m)^2/s^2} + c", X, counts, Loss("poisson")).notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_that_starts_from_zero_leaves_the_parameters_distinct(seed):
    rates = 40 * (1 - np.cos(0.5 * X) * np.exp(-0.2 * X))
    counts = np.random.default_rng(seed).poisson(rates)
    solution = solved("y = c - a e^{-kx} cos(wx)", X, counts, Loss("poisson"))
    assert solution.metrics["deviance"] <= 2 * kl_div(counts, rates).sum()
    assert "not determined" not in solution.remarks.values()


def test_a_nonlinear_logistic_curve_matches_statsmodels():
    y = np.random.default_rng(0).logistic(size=120) < X - 4
    peer = sm.Logit(y, DESIGN).fit(disp=0)
    solution = solved("y = σ(k(x - m))", X, y, Loss("bce"))
    assert (solution.params["k"], solution.stderr["k"]) == pytest.approx((peer.params[1], peer.bse[1]), rel=1e-5)


def test_a_separated_logistic_curve_says_so():
    solution = solved("y = σ(k(x - m))", X, X > 4, Loss("bce"))
    assert not solution.converged
    assert "perfectly separated" in solution.notes[0]
    assert solution.params["m"] == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "curve", "init", "expected"),
    [
        ("y = a sin(w x + p)", -2 * np.sin(-3.7 * X + 9), None, [2, 2 * math.pi - 9, 3.7]),
        ("y = a sin(w x + p)", 2 * np.sin(3.7 * X), {"a": -1, "w": 3.6, "p": 9}, [-2, 3 * math.pi, 3.7]),
        ("y = a sin(w x)", np.sin(35 * X), None, [1, 35]),
        ("y = a sin(w x)", np.sin(100 * X), {"w": 100.01}, [1, 100]),
        ("y = a e^{-(x-m)^2/s^2}", np.exp(-((X - 3) ** 2) / 4), None, [1, 3, 2]),
        ("y = a e^{-kx} + b e^{-lx}", np.exp(-3 * X) + 2 * np.exp(-X), None, [2, 1, 1, 3]),
        ("y = a e^{-kx} + b e^{-lx}", np.exp(-3 * X) + 2 * np.exp(-X), {"k": 50, "l": 40}, [1, 2, 3, 1]),
        ("y = a if x < k else b", np.where(X < 4, 1, 2), None, [1, 2, (X[47] + X[48]) / 2]),
    ],
)
def test_the_choice_among_equivalent_optima(formula, curve, init, expected):
    params = solved(formula, X, curve, init=init).params
    np.testing.assert_allclose([params[name] for name in sorted(params)], expected, rtol=1e-6)


def test_a_start_in_a_sound_optimum_is_kept_and_the_better_one_is_mentioned():
    peaks = np.exp(-4 * (X - 3) ** 2) + 2 * np.exp(-4 * (X - 7) ** 2)
    solution = solved("y = a e^{-(x-m)^2/s^2}", X, peaks, init={"m": 3.1, "s": 0.6})
    assert solution.params["m"] == pytest.approx(3)
    assert "A better fit exists" in solution.notes[0]


def test_the_search_takes_over_from_a_start_that_stalls():
    solution = solved("y = a sin(w x + p)", X, 2 * np.sin(3.7 * X + 0.5), init={"a": 1, "w": 1, "p": 0})
    np.testing.assert_allclose(solution.values, [2, 3.7, 0.5])
    assert "stalled" in solution.notes[0]


@pytest.mark.parametrize("seed", range(8))
def test_parameters_that_cannot_be_told_apart_are_named(seed):
    y = DECAY + 0.01 * np.random.default_rng(seed).normal(size=120)
    solution = solved("y = a e^{kx + c}", X, y)
    assert "cannot tell c apart from a" in solution.notes[0]
    assert np.isnan(errors_of(solution)).tolist() == [True, False, True]
    assert solution.params["c"] == 0
    assert solution.stderr["k"] == pytest.approx(solved("y = a e^{kx}", X, y).stderr["k"])


def test_a_redundant_parameter_gets_a_plain_value_under_a_robust_loss():
    x, loss = np.linspace(280, 360, 20), Loss("huber", 0.05)
    y = 3e11 * np.exp(-9000 / x) + 0.05 * noise(20)
    params = solved("y = A exp(-E/(R x))", x, y, loss).params
    assert params["R"] == 1
    assert params["E"] == pytest.approx(solved("y = A exp(-E/x)", x, y, loss).params["E"], rel=1e-5)


def test_the_rate_of_a_term_that_is_absent_is_not_determined():
    solution = solved("y = a e^{-kx} + c", X, np.full(120, 2.0))
    assert "not determined" in solution.remarks.values()


def test_a_fit_that_runs_away_is_not_called_sound():
    assert solved("y = a e^{-kx} + c", X, 2 * X + 1).notes
    assert not solved(
        "y = a e^{-kx} + b", X, np.where(X < 10, 0.0, 1.0) + 0.01 * noise(120) * (X < 9.9) - (X[-2] == X)
    ).converged


def test_a_formula_that_is_undefined_on_a_row_points_at_the_place():
    with pytest.raises(DataError, match=r"on 1 of the rows, as where x = 0\n.*\n.*\^ is -inf"):
        solved("y = a log(x) e^{kx}", X, DECAY)


def test_a_loss_that_is_undefined_everywhere_is_an_error():
    with pytest.raises(TrainingError, match="loss is finite"):
        solved("y = a e^{kx}", X, X - 5, written("(log(y) - log(ŷ))^2"))


def test_slopes_that_overflow_do_not_crash():
    problem = problem_of("y = a e^{kx}", X + 1990, DECAY)
    start = replace(solved("y = a e^{kx}", X, DECAY), params={"a": np.array(1e-300), "k": np.array(0.3548)})
    assert list(refit(problem, start)) == ["a", "k"]


def test_refit_agrees_with_a_fresh_fit():
    problem = problem_of("y = a e^{-kx} + c", X, DECAY)
    again = refit(problem.rows(slice(0, None, 2)), solved("y = a e^{-kx} + c", X, DECAY))
    np.testing.assert_allclose(list(again.values()), solved("y = a e^{-kx} + c", X[::2], DECAY[::2]).values, atol=1e-9)
