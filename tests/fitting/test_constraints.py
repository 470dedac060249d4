"""Conditions on parameters that a formula states, against SciPy's SLSQP."""

import pickle

import numpy as np
import pytest
import scipy.optimize

import mxjit

RNG = np.random.default_rng(0)
X, Z = RNG.uniform(0.5, 2, (2, 40))
TABLE = {"x": X, "z": Z, "y": 0.3 + 1.5 * X - 0.5 * Z + RNG.normal(0, 0.05, 40)}

pytestmark = pytest.mark.filterwarnings("ignore:The fit ends on a bound")


def fit(formula, data=TABLE, **options):
    return mxjit.fit(formula, data, seed=0, progress=False, **options)


def by_scipy(loss, margins, kind="ineq"):
    constraints = {"type": kind, "fun": lambda theta: margins(*theta)}
    return scipy.optimize.minimize(loss, [0.5, 0.4, 0.5], constraints=constraints, method="SLSQP", tol=1e-14).x


def squares(theta):
    return np.mean((theta[0] + theta[1] * X + theta[2] * Z - TABLE["y"]) ** 2)


CONDITIONS = {
    "0 < b < 1": lambda a, b, c: [b, 1 - b],
    "c ∈ [0, 1]": lambda a, b, c: [c, 1 - c],
    "b, c > 0": lambda a, b, c: [b, c],
    "c, b ∈ [0, 1]": lambda a, b, c: [b, c, 1 - b, 1 - c],
    "|c| < 0.2": lambda a, b, c: [c + 0.2, 0.2 - c],
    "b > c": lambda a, b, c: [b - c],
    "c > b": lambda a, b, c: [c - b],
    "a > b and c > 0": lambda a, b, c: [a - b, c],
    "0.3 < b < c < 0.35": lambda a, b, c: [b - 0.3, c - b, 0.35 - c],
    "b < a < c": lambda a, b, c: [a - b, c - a],
    "2b - c ≤ 1": lambda a, b, c: [1 - 2 * b + c],
    "b·c > -0.3": lambda a, b, c: [b * c + 0.3],
    "b^2 + c^2 < 9": lambda a, b, c: [9 - b * b - c * c],
    "d = b - c; d < 1": lambda a, b, c: [1 - b + c],
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_fit_is_the_best_that_keeps_the_condition(condition):
    found = fit(f"y = a + b·x + c·z; {condition}")
    np.testing.assert_allclose(list(found.params.values()), by_scipy(squares, CONDITIONS[condition]), atol=1e-5)
    np.testing.assert_allclose(list(fit(found.explicit()).params.values()), list(found.params.values()), atol=1e-9)


def test_an_equality_leaves_a_smaller_model_with_its_errors():
    found, smaller = fit("y = a + b·x + c·z; b + c = 1.2"), fit("y = a + b·x + (1.2 - b)·z")
    assert found.params["c"] == pytest.approx(1.2 - smaller.params["b"])
    np.testing.assert_allclose([found.stderr[name] for name in "abc"], [smaller.stderr[name] for name in "abb"])
    assert found.metrics["dof"] == smaller.metrics["dof"]
    assert found.metrics["cv_rmse"] == pytest.approx(smaller.metrics["cv_rmse"])


def test_a_constraint_that_binds_is_said():
    with pytest.warns(match=r"ends on a bound: \(c - b\) = 0"):
        fit("y = a + b·x + c·z; c > b")


def test_a_logistic_regression_keeps_an_order():
    labels = (np.random.default_rng(1).logistic(size=40) < 3 * (X - Z)).astype(float)

    def loss(theta):
        logits = theta[0] + theta[1] * X + theta[2] * Z
        return np.mean(np.logaddexp(0, logits) - labels * logits)

    found = fit("y = σ(a + b·x + c·z); b + 2c > 0", {**TABLE, "y": labels})
    assert found.solver == "lbfgs"
    np.testing.assert_allclose(list(found.params.values()), by_scipy(loss, lambda a, b, c: b + 2 * c), atol=1e-4)


@pytest.mark.parametrize("solver", ["lm", "adam"])
def test_limits_hold_beside_bounds_under_any_solver(solver):
    found = fit("y = a x^h, 0 < h < 2", {"x": X, "y": X**3}, solver=solver, bounds={"h": (1, 5)})
    assert 1.99 < found.params["h"] <= 2


@pytest.mark.parametrize(("order", "expected"), [("a > b", [2, 0.2]), ("0 < a < b", [0.2, 2])])
def test_an_order_chooses_between_equivalent_optima_in_every_group(order, expected, tmp_path):
    t, g = np.tile(np.geomspace(0.1, 12, 15), 2), np.repeat(["u", "v"], 15)
    table = {"t": t, "g": g, "y": 3 * np.exp(-2 * t) + np.exp(-0.2 * t) + RNG.normal(0, 0.002, 30)}
    for formula, options in (
        ("y = A e^{-a t} + B e^{-b t}", {"by": "g"}),
        ("y = A e^{-a t} + B e^{-b t}", {"by": "g", "shared": ["b"]}),
        ("y = A[g] e^{-a[g] t} + B[g] e^{-b[g] t}", {}),
    ):
        found = fit(f"{formula}; {order}", table, **options)
        np.testing.assert_allclose([found.params[name] for name in "ab"], np.transpose([expected] * 2), rtol=0.02)
    found.save(tmp_path / "m.mxj")
    for again in (mxjit.load(tmp_path / "m.mxj"), pickle.loads(pickle.dumps(found))):
        assert [each.text for each in again.program.constraints] == [each.text for each in found.program.constraints]


@pytest.mark.parametrize(
    ("condition", "options", "said"),
    [
        ("c > b", {"solver": "adam"}, "Adam .* cannot keep c > b"),
        ("b^2 + c^2 < 1", {}, "no fit was found that keeps"),
        ("b > c; c > b + 1", {}, "no fit was found that keeps"),
        ("b > 2; b < 1", {}, "no room"),
        ("b > 2", {"bounds": {"b": (0, 1)}}, "no room"),
        ("b < top", {}, "top is no parameter"),
        ("b < 0 or b > 2", {}, "choice between conditions"),
        ("Σ_i b_i = 1", {}, "cannot keep"),
        ("c > b", {"init": {"b": 2, "c": 1}}, "starting values break"),
    ],
)
def test_what_cannot_be_kept_is_refused(condition, options, said):
    with pytest.raises(mxjit.Error, match=said):
        fit(f"y = a + b·x + c·z; {condition}", **options)


def test_a_module_says_that_it_keeps_no_constraint():
    explicit = fit("y = a + b·x, b > 0").explicit()
    for formula in ("y = a + b·x, b > 0", explicit):
        with pytest.warns(match="no effect"):
            mxjit.compile(formula)


def test_a_limit_on_the_spread_of_a_normal_holds():
    assert fit("y ~ N(a + b·x + c·z, σ²); σ > 0.5").params["sigma"] == pytest.approx(0.5)
    assert fit("y ~ N(a + b·x + c·z, σ²); σ > 0").solver == "lstsq"


def test_an_index_speaks_of_numbered_parameters():
    found = fit("y = w_0 + w_1 x + w_2 z; w_i ≥ 0")
    np.testing.assert_allclose(list(found.params.values()), by_scipy(squares, lambda *each: each), atol=1e-5)


def test_a_condition_on_a_misspelt_parameter_is_quoted():
    with pytest.warns(match="B < 1 has no effect"):
        fit("y = a + b·x, B < 1")
