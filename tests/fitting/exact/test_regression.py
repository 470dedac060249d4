import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import lsq_linear, minimize

from mxjit.fitting.exact import bands, choose_solver, lstsq, predict, refit, solve
from mxjit.ir.errors import DataError, OptionError
from mxjit.model.family import Loss
from tests.fitting.exact.problems import errors_of, noise, problem_of, program_of, solved

UNITS = noise((300, 3))
X = UNITS * [1e-3, 1, 1e4] + [0, 2000, 0]
DESIGN = sm.add_constant(X, prepend=False)
Y = UNITS @ [1, -2, 0.5] + noise(300, 1)
WEIGHTS = np.random.default_rng(2).uniform(0.5, 3, 300)
LABELS = {"x": ["age", "year", "pay"]}
BCE = Loss("bce")


@pytest.fixture(params=["extended", "float64"])
def either_factorisation(request, monkeypatch):
    if request.param == "float64":
        monkeypatch.setattr(lstsq, "EXTENDED_WORK", 0)


def test_least_squares_matches_statsmodels(either_factorisation):
    peer, solution = sm.WLS(Y, DESIGN, WEIGHTS).fit(method="qr"), solved("y = Wx + b", X, Y, weights=WEIGHTS)
    np.testing.assert_allclose(solution.values, peer.params, rtol=1e-9)
    np.testing.assert_allclose(errors_of(solution), peer.bse, rtol=1e-7)
    np.testing.assert_allclose(np.ravel(solution.intervals(0.9)["b"]), peer.conf_int(0.1)[-1], rtol=1e-7)
    found = [solution.metrics[name] for name in ("rss", "r2", "adjusted_r2", "aic", "bic")]
    assert found == pytest.approx([peer.ssr, peer.rsquared, peer.rsquared_adj, peer.aic, peer.bic])


def test_bands_match_statsmodels():
    peer = sm.OLS(Y, DESIGN).fit().get_prediction(DESIGN[:5])
    found = bands(program_of("y = Wx + b", x=(3,)), solved("y = Wx + b", X, Y), {"x": X[:5]})
    np.testing.assert_allclose(np.transpose(found.confidence), peer.conf_int(), rtol=1e-6)
    np.testing.assert_allclose(np.transpose(found.prediction), peer.conf_int(obs=True), rtol=1e-6)


def test_a_parabola_over_timestamps_has_the_digits_of_exact_arithmetic():
    x = 1.7e9 + np.arange(0, 86400.0, 2000)
    y = 2e-9 * (x - 1.7e9) ** 2 + noise(len(x))
    with mpmath.workdps(80):
        design = mpmath.matrix([[mpmath.mpf(each) ** power for power in (2, 1, 0)] for each in x])
        exact = [float(each) for each in mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y))]
    solution = solved("y = ax^2 + bx + c", x, y)
    np.testing.assert_allclose(solution.values, exact, rtol=1e6 * max(float(np.finfo(np.longdouble).eps), 1e-14))
    assert not solution.notes


def test_collinear_columns_are_named_and_the_intercept_stays(either_factorisation):
    x = np.column_stack([UNITS[:, :2], 0.1 * UNITS[:, 0] + 3])
    solution, peer = solved("y = Wx + b", x, Y, labels=LABELS), sm.OLS(Y, sm.add_constant(x[:, :2], False)).fit()
    assert "cannot tell W[pay] apart from W[age] and b" in solution.notes[0]
    np.testing.assert_allclose(solution.values, np.insert(peer.params, 2, 0))
    np.testing.assert_allclose(errors_of(solution), np.insert(peer.bse, 2, np.nan))


def test_bounded_least_squares():
    solution = solved("y = Wx + b", UNITS, Y, bounds={"W": (-1, 0.8)})
    box = ([-1, -1, -1, -np.inf], [0.8, 0.8, 0.8, np.inf])
    np.testing.assert_allclose(solution.values, lsq_linear(sm.add_constant(UNITS, False), Y, box, "bvls").x)
    assert list(solution.remarks) == ["W[1]", "W[2]"]


def test_a_perfect_fit_is_a_success():
    solution = solved("v = g t", {"t": [1, 2]}, [9.8, 19.6])
    assert (solution.params["g"], solution.converged, solution.notes) == (9.8, True, ())


def test_as_many_rows_as_parameters_leave_no_errors():
    solution = solved("y = mx + b", [1, 2], [3, 5])
    np.testing.assert_allclose(solution.values, [2, 1])
    assert np.isnan(errors_of(solution)).all()
    assert "none is left" in solution.notes[0]


@pytest.mark.parametrize(
    ("formula", "kind", "family"),
    [("y = σ(Wx + b)", "bce", sm.families.Binomial), ("y = exp(Wx + b)", "poisson", sm.families.Poisson)],
)
def test_generalised_linear_models_match_statsmodels(formula, kind, family):
    y = (Y > 0) * 1.0 if kind == "bce" else np.random.default_rng(0).poisson(np.exp(5 + Y / 3))
    peer = sm.GLM(y, DESIGN, family(), freq_weights=WEIGHTS).fit(tol=1e-12)
    solution = solved(formula, X, y, Loss(kind), weights=WEIGHTS)
    assert (solution.solver, solution.converged) == ("lbfgs", True)
    np.testing.assert_allclose(solution.values, peer.params, rtol=1e-6)
    np.testing.assert_allclose(errors_of(solution), peer.bse, rtol=1e-5)
    assert solution.metrics["aic"] == pytest.approx(peer.aic)
    band = bands(program_of(formula, x=(3,)), solution, {"x": X[:5]}).confidence
    np.testing.assert_allclose(np.transpose(band), peer.get_prediction(DESIGN[:5]).conf_int(), rtol=1e-5)


def test_softmax_regression_matches_statsmodels():
    y = np.digitize(Y, [-1, 1])
    peer = sm.MNLogit(y, sm.add_constant(UNITS, False)).fit(disp=0)
    solution = solved("y = softmax(Wx + b)", UNITS, y, Loss("cross_entropy"), outputs=3, labels=LABELS, classes="pqr")
    np.testing.assert_allclose(solution.params["W"][1:].T, peer.params[:-1], rtol=1e-6)
    np.testing.assert_allclose(solution.stderr["W"][1:].T, peer.bse[:-1], rtol=1e-6)
    assert solution.remarks == dict.fromkeys(["W[p, age]", "W[p, year]", "W[p, pay]", "b[p]"], "reference")
    assert not solution.notes


def test_bounded_logistic_regression():
    design, y = sm.add_constant(UNITS, False), Y > 0
    peer = minimize(
        lambda p: np.logaddexp(0, design @ p * (1 - 2 * y)).sum(), np.zeros(4), bounds=[(-1, 1)] * 3 + [(None, None)]
    )
    solution = solved("y = σ(Wx + b)", UNITS, y, BCE, bounds={"W": (-1, 1)})
    np.testing.assert_allclose(solution.values, peer.x, atol=1e-4)


def test_separable_classes_stop_with_a_usable_boundary():
    problem = problem_of("y = σ(Wx + b)", X, UNITS[:, 0] > 0.2, BCE)
    solution = solved("y = σ(Wx + b)", X, problem.target, BCE)
    assert not solution.converged
    assert "classes are perfectly separated" in solution.notes[0]
    for params in (solution.params, refit(problem, solution)):
        assert ((predict(problem.program, params, problem.inputs) > 0.5) == problem.target).all()


def test_a_level_with_one_class_is_named():
    x = np.column_stack([UNITS[:, :2], np.arange(300) < 8])
    solution = solved("y = σ(Wx + b)", x, (Y > 0) | (x[:, 2] > 0), BCE, labels=LABELS)
    assert solution.remarks == {"W[pay]": "diverges"}


@pytest.mark.parametrize(
    ("formula", "kind", "solver"),
    [
        ("y = Wx + b", "squared", "lstsq"),
        ("y = Wx + b", "huber", "lm"),
        ("y = 1/(1 + e^{-(Wx + b)})", "bce", "lbfgs"),
        ("y = σ(Wx + b)", "squared", "lm"),
        ("y = σ(W_2 ReLU(W_1 x + b_1) + b_2)", "bce", "adam"),
        ("y = W_2 tanh(W_1 x)", "squared", "adam"),
    ],
)
def test_what_auto_chooses(formula, kind, solver):
    assert choose_solver(program_of(formula, x=(3,)), Loss(kind)) == solver


@pytest.mark.parametrize(
    ("asked", "message"),
    [("lstsq", "not linear in its parameters"), ("lbfgs", "not a logistic"), ("adma", "did you mean adam")],
)
def test_a_solver_that_does_not_suit_is_refused(asked, message):
    with pytest.raises(OptionError, match=message):
        choose_solver(program_of("y = a e^{kx}"), Loss("squared"), asked)


@pytest.mark.parametrize(
    ("formula", "shape", "asked", "message"),
    [
        ("y = a Σ_i Σ_j sin(x_i - x_j)", (500,), "lstsq", "more than 200,000 operations"),
        ("y = w·Dropout(x)", (3,), "lstsq", "draws random numbers"),
        ("y = det(x + a)", (6, 6), "lm", "more than 5 rows"),
    ],
)
def test_what_only_adam_can_fit(formula, shape, asked, message):
    program = program_of(formula, x=shape)
    assert choose_solver(program, Loss("squared")) == "adam"
    with pytest.raises(OptionError, match=message):
        choose_solver(program, Loss("squared"), asked)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": {"M": (0, 1)}}, OptionError, "did you mean m"),
        ({"bounds": {"m": 3}}, OptionError, "must be a pair"),
        ({"bounds": {"m": (1, 1)}}, OptionError, "give it in constants"),
        ({"bounds": {"m": (0, 1)}, "init": {"m": 2}}, OptionError, "outside its bounds"),
        ({"sigma": np.zeros(300)}, DataError, "sigma must be positive"),
        ({"weights": -WEIGHTS}, DataError, "not negative"),
        ({"weights": 0 * WEIGHTS}, DataError, "no rows"),
        ({"loss": Loss("poisson")}, DataError, "needs counts"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        solved("y = mx + b", X[:, 0], Y, **options)


def test_each_of_several_targets_has_its_own_noise():
    targets = np.column_stack([Y, 5000 + 1000 * (UNITS[:, 0] + 0.6 * noise(300, 1) + noise(300, 2))])
    solution = solved("y = Wx + b", X, targets, outputs=2, weights=WEIGHTS)
    peers = [sm.WLS(target, DESIGN, WEIGHTS).fit(method="qr") for target in targets.T]
    errors = np.column_stack([solution.stderr["W"], solution.stderr["b"]])
    np.testing.assert_allclose(errors, [peer.bse for peer in peers], rtol=1e-7)
    np.testing.assert_allclose(np.transpose(solution.intervals()["b"]), [peer.conf_int()[-1] for peer in peers])
    assert solution.metrics["r2"] == pytest.approx(np.mean([peer.rsquared for peer in peers]))
    assert solution.correlations[0, 3] == pytest.approx(np.corrcoef([peer.wresid for peer in peers])[0, 1], abs=1e-3)


def test_several_curves_have_the_errors_that_each_has_alone():
    inputs = UNITS[:, :2]
    targets = np.exp(inputs @ [[0.3, -0.2], [0.1, 0.4]]) + noise((300, 2), 3) * [0.01, 0.2]
    together = solve(problem_of("y = exp(W x)", inputs, targets, outputs=2, init={"W": np.zeros((2, 2))}), "lm")
    alone = [errors_of(solve(problem_of("y = exp(W x)", inputs, target), "lm")) for target in targets.T]
    np.testing.assert_allclose(together.stderr["W"], alone, rtol=1e-5)


def test_a_bound_on_the_slope_gives_separated_classes_an_optimum():
    x = np.array([-3.0, -2.5, -2.0, 4.0, 5.0])
    solution = solved("y = σ(w x + b)", x, x > 0, BCE, bounds={"w": (0, 3)})
    peer = sm.GLM((x > 0) * 1.0, np.ones(5), sm.families.Binomial(), offset=3 * x).fit(tol=1e-14)
    assert (solution.converged, solution.remarks) == (True, {"w": "on a bound"})
    np.testing.assert_allclose([solution.params["b"], solution.stderr["b"]], [*peer.params, *peer.bse], rtol=1e-6)
