import json

import numpy as np
import pytest

import mxjit
from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import model_of
from mxjit.fitting.exact.unwrapping import unwrapped, within_brackets
from tests.fitting.exact.curves import CURVES, values_of
from tests.fitting.exact.problems import noise, problem_of, solved


def landscape_of(formula, x, truth):
    problem = problem_of(f"y = {formula}", x, values_of(formula, x, truth))
    model = model_of(problem.program.graph, problem.evaluator)
    return Landscape(model, model.bind(problem.inputs), len(x), Misfit.of(problem), box_of(problem.program, {}))


@pytest.mark.parametrize(("formula", "x", "truth"), CURVES, ids=[curve[0] for curve in CURVES])
def test_finds_the_true_curve_with_no_start(formula, x, truth):
    y = values_of(formula, x, truth)
    solution = solved(f"y = {formula}", x, y)
    np.testing.assert_allclose(values_of(formula, x, solution.params), y, rtol=0, atol=1e-7 * y.std())
    assert solution.converged
    assert [note[:11] for note in solution.notes] == (["Another set"] if "ka - ke" in formula else [])


@pytest.mark.parametrize(("formula", "x", "truth"), CURVES[::6], ids=[curve[0] for curve in CURVES[::6]])
def test_fits_noisy_rows_at_least_as_well_as_the_truth(formula, x, truth):
    curve = values_of(formula, x, truth)
    errors = 0.02 * curve.std() * noise(len(x))
    assert solved(f"y = {formula}", x, curve + errors, seed=1).metrics["rss"] <= errors @ errors


def test_a_narrow_peak_among_many_rows():
    x = np.linspace(0, 10, 100_000)
    solution = solved("y = a e^{-(x-m)^2/s^2}", x, 5 * np.exp(-((x - 3) ** 2) / 1e-4) + noise(len(x)))
    np.testing.assert_allclose(solution.values, [5, 3, 0.01], rtol=0.08)


@pytest.mark.parametrize(
    ("formula", "x", "truth"),
    [
        ("log(C/(x - T) + c)", np.linspace(60, 300, 28), {"C": 1.9e-5, "T": 42, "c": 2e-8}),
        ("A*cos(w*x + b*x**2 + p)", np.linspace(0, 1e-3, 400), {"A": 2, "w": 1e5, "b": 2e8, "p": 1}),
    ],
    ids=["linear entries inside a function", "a frequency that changes along the rows"],
)
def test_optima_that_random_starts_miss(formula, x, truth):
    curve = values_of(formula, x, truth)
    errors = 0.02 * curve.std() * noise(len(x))
    assert solved(f"y = {formula}", x, curve + errors).metrics["rss"] <= errors @ errors


@pytest.mark.parametrize(
    "wrapper", ["10*log(3 + F) - x", "x/sqrt(F)", "2 - exp(-(F))", "(F)**3/x", "2**(F)", "log(F) + a"]
)
def test_a_function_around_the_formula_is_undone_on_the_target(wrapper):
    x, truth = np.linspace(1, 4, 9), {"a": 2, "b": 0.5, "k": 1.5}
    inner = unwrapped(landscape_of(wrapper.replace("F", "a*exp(-k*x) + b"), x, truth))
    if wrapper.endswith("+ a"):
        assert inner is None
    else:
        theta = np.array([[truth[name] for name in inner.model.shapes]])
        assert len(inner.model.linear) == 2
        np.testing.assert_allclose(inner.misfit.target, inner.predict(theta)[0])


def test_a_scale_outside_a_bracket_gives_way_to_the_entries_inside():
    x, truth = np.linspace(0, 1, 9), {"c": 3, "a": 0.7, "b": 0.4, "k": 2}
    formula = "c*(1 - a*exp(-k*x) - b*x)"
    inner = within_brackets(landscape_of(formula, x, truth))
    theta = np.array([[0 if name in "ab" else truth[name] for name in inner.model.shapes]], float)
    np.testing.assert_allclose(inner.completed(theta)[0][0], [truth[name] for name in inner.model.shapes])


def test_both_edges_of_a_pulse_are_placed():
    x = np.linspace(0, 1e-6, 60)
    inside = np.abs(x - 6.1e-7) < 0.93e-7
    y = np.where(inside, 3, 0.4) + 0.02 * noise(60)
    params = solved("y = where(abs(x - m) < w, a, b)", x, y).params
    assert (np.abs(x - params["m"]) < params["w"]).tolist() == inside.tolist()


def test_a_wave_in_two_inputs():
    u, v = np.random.default_rng(0).uniform(0, 500, (2, 2000))
    solution = solved("y = a sin(k u + l v + p)", {"u": u, "v": v}, np.sin(0.1 * u + 0.07 * v + 1))
    np.testing.assert_allclose(solution.values, [1, 0.1, 0.07, 1], rtol=1e-9)


def test_a_vector_of_nonlinear_weights():
    x, weights = noise((400, 20)), noise(20, 1) / 4
    solution = solved("y = a tanh(w·x + b)", x, 2 * np.tanh(x @ weights + 0.3))
    np.testing.assert_allclose(solution.params["w"] * solution.params["a"], 2 * weights, rtol=1e-8)


def test_one_seed_gives_one_result():
    x = np.linspace(0, 5, 40)
    first, second = (solved("y = a e^{-kx} + c", x, np.exp(-x) + 0.1 * noise(40), seed=3) for _ in range(2))
    assert first.values.tolist() == second.values.tolist()


def digits(found, certified):
    return -np.log10(max(abs(found[name] / value - 1) for name, value in certified.items()) + 1e-16)


@pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")
@pytest.mark.parametrize("start", ["start1", "none"])
def test_certified_problems(shared, start):
    folder = shared / "data" / "nist"
    for problem in json.loads((folder / "problems.json").read_text("utf-8")):
        fit = mxjit.fit(problem["formula"], folder / problem["file"], init=problem.get(start), seed=0, validation=0)
        assert fit.metrics["rss"] == pytest.approx(problem["rss"], rel=1e-8, abs=1e-20), problem["name"]
        if start != "none":
            assert digits(fit.params, problem["certified"]) >= 7, problem["name"]
            assert problem["rss"] < 1e-20 or digits(fit.stderr, problem["certified_sd"]) >= 6, problem["name"]
