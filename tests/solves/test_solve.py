"""Solutions and their derivatives, in NumPy and in C, against SciPy's Radau, closed forms and finite differences."""

import _thread
import threading

import numpy as np
import pytest
from scipy import integrate, special
from scipy.integrate import solve_ivp

from mxjit.backends.native import NativeBackend
from mxjit.backends.native.solves import Solver
from mxjit.backends.native.target import BASELINE
from mxjit.ir import ops
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate, trace
from mxjit.ir.solving.jobs import plan_jobs
from mxjit.ir.solving.stepping import METHODS
from mxjit.ir.text import parse_graph
from mxjit.ir.types import Type
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.loops import sink_from_loops
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.solves.building import State, root_of, solution
from mxjit.passes.solves.failures import in_numpy, unsolved
from tests.solves.systems import (
    NUMBER,
    SYSTEMS,
    assert_same_slopes,
    expected,
    inputs_of,
    kepler,
    neural,
    sample_of,
    scalar_problem,
    with_accuracy,
    with_jacobian,
)

BOTH = pytest.mark.parametrize("applier", [None, Solver().apply], ids=["numpy", "c"])


def solve_in(graph, values):
    """A graph's solve, and the values of its operands."""
    node = next(node for node in graph.nodes if node.op is ops.solve)
    found = trace(graph.returning({str(index): arg for index, arg in enumerate(node.args)}), values)
    return node, [found[arg] for arg in node.args]


@pytest.mark.parametrize("table", METHODS, ids=["explicit", "implicit"])
def test_the_methods_have_their_order(table):
    a, c = table[:7], table[:7].sum(1)
    trees = [(c**0, 1), (c, 2), (c**2, 3), (a @ c, 6), (c**3, 4), (c * (a @ c), 8), (a @ c**2, 12), (a @ a @ c, 24)]
    fifth = [(c**4, 5), (c**2 * (a @ c), 10), ((a @ c) ** 2, 20), (a @ c**3, 20), (a @ a @ a @ c, 120)]
    for weights, conditions in ((table[6], trees + fifth), (table[7], trees)):
        np.testing.assert_allclose([weights @ tree * density for tree, density in conditions], 1, 1e-12)


@pytest.mark.parametrize("name", SYSTEMS)
def test_states_and_slopes_agree_with_radau(name):
    graph = parse_graph(str(with_jacobian(Pipeline().optimize(sample_of(SYSTEMS[name])))))
    (states, slopes), inputs = expected(name), inputs_of(SYSTEMS[name])
    found = evaluate(graph, inputs)
    np.testing.assert_allclose(found["result"], states, 1e-7, 1e-13)
    assert_same_slopes(found["slopes"], slopes)
    in_c = NativeBackend().function(graph.returning({"slopes": graph.outputs["slopes"]}))(inputs)
    assert_same_slopes(in_c["slopes"], slopes)


def test_a_stiff_system_takes_few_steps():
    system = SYSTEMS["Robertson"]
    graph = with_jacobian(Pipeline().optimize(sample_of(system)))
    node, args = solve_in(graph.returning({"slopes": graph.outputs["slopes"]}), inputs_of(system) | {"t": [1e9]})
    _, found = Solver().solved(node, args)
    assert found.attempts[0] < 1500
    np.testing.assert_allclose(found.values[0, 0, 0], 2.0832e-6, 1e-3)


@BOTH
def test_slopes_are_controlled_where_the_state_stands_still(applier):
    graph = differentiate(batch(scalar_problem(lambda t, y, k: k * ops.cos(9.0 * y + 20.0 * t), 0)), "result", ["k"])
    found = evaluate(graph, {"t": [7.0], "k": [0.0]}, applier)
    np.testing.assert_allclose([found["result"], found["grad.k"]], [[0], [np.sin(140) / 20]], 1e-6)


@pytest.mark.parametrize("unit", [1e-15, 1.0, 1e12])
def test_the_tolerance_follows_the_size_of_the_state(unit):
    found = evaluate(batch(scalar_problem(lambda t, y, k: -k * y, unit)), {"t": [0.5, 9.0], "k": [1.0, 1.0]})
    np.testing.assert_allclose(found["result"], unit * np.exp([-0.5, -9]), 1e-7)


@BOTH
def test_a_small_state_is_not_lost_beside_a_large_one(applier):
    t, clock, cells, virus = ops.declare("t", "data", NUMBER), *map(ops.local, [NUMBER] * 3)
    states = [State("T", cells, ops.number(4e8), -1e-3 * cells), State("V", virus, ops.number(1e-12), 3.0 * virus)]
    graph = batch(Graph((t,), {"V": solution(states, clock, ops.number(0), t)[1]}))
    np.testing.assert_allclose(evaluate(graph, {"t": [5.0]}, applier)["V"], 1e-12 * np.exp(15), 1e-6)


@BOTH
@pytest.mark.parametrize(("unit", "rate"), [(1e-12, 2.0), (1e-30, 2.0), (1e-30, 1e5)])
def test_a_small_state_that_starts_at_zero(applier, unit, rate):
    t, k = ops.declare("t", "data", NUMBER), ops.declare("k", "param", NUMBER)
    clock, large, small = map(ops.local, [NUMBER] * 3)
    zero, slope = ops.number(0), k * (unit * large - small * small / unit)
    states = [State("large", large, ops.number(1), zero), State("small", small, zero, slope)]
    graph, times = with_jacobian(Graph((t, k), {"result": solution(states, clock, zero, t)[1]})), [0.3 / rate, 1.0]
    found = evaluate(with_accuracy(graph, steps=500), {"t": times, "k": rate}, applier)
    exact = np.tanh(rate * np.array(times))
    np.testing.assert_allclose(found["result"] / unit, exact, 1e-7)
    np.testing.assert_allclose(found["slopes"][:, 0] / unit * rate, rate * (1 - exact**2) * times, 0, 1e-7)


@BOTH
def test_a_state_that_is_mere_rounding_fails_no_solve(applier):
    t, clock, x, gap = ops.declare("t", "data", NUMBER), *map(ops.local, [NUMBER] * 3)
    states = [State("x", x, ops.number(1), -x), State("gap", gap, ops.number(0), ops.exp(ops.log(3.0 * x)) - 3.0 * x)]
    graph = batch(Graph((t,), {"result": ops.stack(solution(states, clock, ops.number(0), t), 0)}))
    found = evaluate(with_accuracy(graph, steps=200), {"t": [1.0, 2.0]}, applier)["result"]
    np.testing.assert_allclose(found, [[np.exp(-1), 0], [np.exp(-2), 0]], 1e-7, 1e-15)


def test_tolerances_can_be_chosen():
    graph, values = batch(scalar_problem(lambda t, y, k: -k * y)), {"t": [9.0], "k": [1.0]}
    graphs = with_accuracy(graph, rtol=1e-11), graph, with_accuracy(graph, atol=1e-4)
    fine, usual, rough = (abs(evaluate(each, values)["result"][0] / np.exp(-9) - 1) for each in graphs)
    assert fine < 1e-10 < usual < 1e-6 < rough


def test_rows_that_differ_only_in_time_share_a_solve():
    times, doses = np.array([2.0, 1.0, 2.0, -1.0, 5.0, np.nan]), np.array([3.0, 4.0, 3.0, 3.0, 3.0, 4.0])
    jobs = plan_jobs(times, [np.zeros(1), doses])
    assert (jobs.problem.tolist(), jobs.direction.tolist()) == ([0, 0, 1], [1, -1, 1])
    assert jobs.stops.tolist() == [2, 5, 1, 0, 1]
    found = evaluate(batch(scalar_problem(lambda t, y, k: -k * y)), {"t": times, "k": doses})["result"]
    np.testing.assert_allclose(found, np.exp(-doses * times), 1e-6)


def test_no_lane_or_thread_changes_a_result():
    graph, random = batch(scalar_problem(lambda t, y, k: -k * (y - ops.sin(t)))), np.random.default_rng(0)
    values = {"t": random.uniform(1, 9, 300), "k": 10 ** random.uniform(-1, 6, 300)}
    alone, together = (evaluate(graph, values, Solver(threads).apply)["result"] for threads in (1, 3))
    backwards = evaluate(graph, {name: each[::-1] for name, each in values.items()}, Solver().apply)["result"]
    assert alone.tolist() == together.tolist() == backwards[::-1].tolist()
    t, k = values.values()
    exact = (k * k * np.sin(t) - k * np.cos(t)) / (1 + k * k) + (1 + k / (1 + k * k)) * np.exp(-k * t)
    np.testing.assert_allclose(alone, exact, 0, 1e-7)
    np.testing.assert_allclose(evaluate(graph, values, Solver(target=BASELINE).apply)["result"], exact, 0, 1e-7)


@BOTH
def test_no_rows(applier):
    graph = batch(scalar_problem(lambda t, y, k: -k * (y - ops.sin(t))))
    assert evaluate(graph, {"t": [], "k": []}, applier)["result"].shape == (0,)


@pytest.mark.parametrize("solver", [in_numpy, Solver().solved], ids=["numpy", "c"])
def test_a_failure_names_the_state_and_the_time(solver):
    t, k = ops.declare("t", "data", NUMBER), ops.declare("k", "data", NUMBER)
    clock, calm, wild = ops.local(NUMBER), ops.local(Type("f64", (2,))), ops.local(NUMBER)
    states = [State("calm", calm, ops.number(1), -calm), State("wild", wild, ops.number(1), k * wild * wild)]
    graph = with_accuracy(batch(Graph((t, k), {"result": solution(states, clock, ops.number(0), t)[1]})), rtol=1e-6)
    node, args = solve_in(graph, {"t": [1.0, 3.0, 3.0], "k": [0.5, 0.5, 0.25]})
    np.testing.assert_allclose(ops.states_at(*solver(node, args))[:, 0, 2], [2, np.nan, 4], 1e-5)
    assert unsolved(node, args, solver).message == "wild has no value beyond the time 2"
    assert unsolved(*solve_in(graph, {"t": [1.0], "k": [0.5]}), solver) is None
    assert "beyond the time 0" in unsolved(*solve_in(graph, {"t": [1.0], "k": [np.nan]}), solver).message
    hurried = solve_in(with_accuracy(graph, steps=9), {"t": [1.9], "k": [0.5]})
    assert unsolved(*hurried, solver).message.startswith("wild changes too fast to follow: 9 steps")


@pytest.mark.parametrize(
    ("slope", "exact"),
    [
        (lambda t, y, k: -k * ops.sqrt(ops.maximum(y, 0.0)), [0.25, 0]),
        (lambda t, y, k: ops.select(ops.lt(0.0, y), -0.5 * k, 0.0), [0.5, 0]),
        (lambda t, y, k: ops.select(ops.lt(t, 2.0), ops.sqrt(2.0 - t), 0.0), 1 + np.array([8**0.5 - 1, 8**0.5]) / 1.5),
        (lambda t, y, k: ops.relu(1.0 - 100.0 * ops.abs_(t - 3.3)), [1, 1.01]),
        (lambda t, y, k: ops.indicator(ops.lt((t - 3.3) ** 2.0, 1e-4), "f64"), [1, 1.02]),
        (lambda t, y, k: -0.5 * ops.sign(y), [0.5, np.nan]),
    ],
    ids=["a tank runs dry", "a stock runs out", "no value past the switch", "a spike", "a guard turns", "chatter"],
)
def test_awkward_switches(slope, exact):
    found = evaluate(batch(scalar_problem(slope)), {"t": [1.0, 9.0], "k": [1.0, 1.0]})["result"]
    np.testing.assert_allclose(found, exact, 0, 1e-6)


def test_ctrl_c_ends_a_solve_that_would_take_hours():
    graph = with_accuracy(batch(scalar_problem(lambda t, y, k: -k * (y - ops.sin(t)))), steps=ops.MOST_STEPS)
    function = NativeBackend(threads=2).function(graph)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        function({"t": np.full(50_000, 1e9), "k": np.linspace(1, 2, 50_000)})


def test_an_integral_with_a_learnt_limit_and_no_value_at_its_start():
    t, theta, u = ops.declare("t", "data", NUMBER), ops.declare("theta", "param", NUMBER), ops.local(NUMBER)
    integrand = u**4.0 * ops.exp(u) / ops.expm1(u) ** 2.0
    (area,) = solution([State("area", ops.local(NUMBER), ops.number(0), integrand)], u, ops.number(0), theta / t)
    times = np.array([20.0, 300.0])
    found = evaluate(with_jacobian(Graph((t, theta), {"result": area})), {"t": times, "theta": 315.0})

    def debye(u):
        return u**4 * np.exp(u) / np.expm1(u) ** 2

    np.testing.assert_allclose(found["result"], [integrate.quad(debye, 0, 315 / each)[0] for each in times], 1e-7)
    np.testing.assert_allclose(found["slopes"][:, 0], debye(315 / times) / times, 1e-7)


def test_solves_nest_and_take_arrays_of_times():
    x, k = ops.declare("x", "data", Type("f64", (2,))), ops.declare("k", "param", NUMBER)
    s, w, zero = ops.local(NUMBER), ops.local(NUMBER), ops.number(0)
    lambert = root_of(w, w * ops.exp(w) - k * s, zero)
    (area,) = solution([State("area", ops.local(NUMBER), zero, lambert)], s, zero, x)
    graph, limits = with_accuracy(with_jacobian(Graph((x, k), {"result": area})), rtol=1e-6), np.array([[0.5, 1.0]])
    found, w = NativeBackend().function(graph)({"x": limits, "k": np.array(1.0)}), special.lambertw(limits).real
    np.testing.assert_allclose(found["result"], exact := limits * (w - 1 + 1 / w) - 1, 1e-5)
    np.testing.assert_allclose(found["slopes"][:, 0], limits * w - exact, 1e-5)


@pytest.mark.parametrize(("hidden", "is_adjoint"), [(3, False), (48, True)])
def test_gradients_of_a_neural_ode(hidden, is_adjoint):
    sample, values = neural(hidden=hidden)
    rows = batch(sample.returning({"result": ops.sin(sample.outputs["result"])}))
    graph = Pipeline().clean(differentiate(rows, "result", values))
    assert any(node.op is ops.solve_back for node in graph.nodes) == is_adjoint
    found, random = evaluate(graph, values), np.random.default_rng(1)
    for name, value in values.items():
        change = 1e-4 * random.normal(size=value.shape)
        above, below = (evaluate(rows, values | {name: value + side * change})["result"].sum() for side in (1, -1))
        np.testing.assert_allclose((found[f"grad.{name}"] * change).sum(), (above - below) / 2, 1e-4)


def test_a_solve_within_a_loop():
    sample, values = neural()
    x, *others = sample.inputs
    carry = ops.local(x.type)
    (last,), _ = ops.Loop([ops.Carry(carry, x, ops.sin(sample.inline([carry, *others])[0]))], {}, [], 2).closed()
    rows = with_accuracy(batch(sample.returning({"result": last})), rtol=1e-6)
    found = evaluate(Pipeline().clean(sink_from_loops(differentiate(rows, "result"))), values)["grad.b"]
    above, below = (evaluate(rows, values | {"b": values["b"] + side})["result"].sum() for side in (1e-3, -1e-3))
    np.testing.assert_allclose(found.sum(), (above - below) / 2e-3, 1e-3)


def test_the_adjoint_stays_right_where_the_way_back_is_unstable():
    k, t = ops.declare("k", "param", Type("f64", (40,))), ops.declare("t", "data", NUMBER)
    clock, y = ops.local(NUMBER), ops.local(k.type)
    (result,) = solution([State("y", y, ops.number(0), 1.0 - k * y)], clock, ops.number(0), t)
    graph, rates = differentiate(batch(Graph((k, t), {"result": result})), "result"), np.linspace(1, 60, 40)
    assert any(node.op is ops.solve_back for node in graph.nodes)
    exact = (2 * rates * np.exp(-2 * rates) + np.expm1(-2 * rates)) / rates**2
    np.testing.assert_allclose(evaluate(graph, {"k": rates, "t": [2.0]})["grad.k"], exact, 1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e-20])
def test_the_adjoint_follows_a_state_far_below_another(unit):
    w, t = ops.declare("w", "param", Type("f64", (600,))), ops.declare("t", "data", NUMBER)
    clock, a, b = (ops.local(NUMBER) for _ in range(3))
    rate = unit * (ops.mean(ops.tanh(w * a)) + ops.sin(9.0 * clock)) - 3 / unit * b * b
    states = [State("a", a, ops.number(1), -0.05 * a), State("b", b, ops.number(0), rate)]
    graph = batch(Graph((w, t), {"result": solution(states, clock, ops.number(0), t)[1] / unit}))
    graph = differentiate(graph, "result")
    assert any(node.op is ops.solve_back for node in graph.nodes)

    def end(w):
        def slope(t, y):
            return np.tanh(w * np.exp(-0.05 * t)) + np.sin(9 * t) - 3 * y**2

        return solve_ivp(slope, (0, 5), [0.0], "DOP853", rtol=1e-12, atol=1e-13).y[0, -1]

    found = evaluate(graph, {"w": np.full(600, 1.5), "t": [5.0]})["grad.w"].sum()
    np.testing.assert_allclose(found, (end(1.5001) - end(1.4999)) / 2e-4, 1e-5)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_root_and_its_slope(shape):
    mean = np.random.default_rng(0).uniform(-9, 9, (4, *shape))
    found = evaluate(with_jacobian(kepler(shape)), {"M": mean, "e": 0.95})
    anomaly = found["result"]
    np.testing.assert_allclose(anomaly - 0.95 * np.sin(anomaly), mean, 1e-14)
    np.testing.assert_allclose(found["slopes"][:, 0], np.sin(anomaly) / (1 - 0.95 * np.cos(anomaly)), 1e-12)


@pytest.mark.parametrize(
    ("residual", "guess", "exact"),
    [
        (lambda x: x - 1e-12 * ops.expm1((30.0 - 1e3 * x) / 0.026), 0, 0.02937324),
        (lambda x: ops.log(x) + 20.0, 1, np.exp(-20)),
        (lambda x: x * x - 4.0, -1.5, -2),
        (lambda x: x * x + 1.0, 1, np.nan),
        (lambda x: 1.0 / (x - 0.3), 1, np.nan),
        (lambda x: (x - 2.0) * (x - 4.0) * (x + 100.0), 0, 2),
        (lambda x: (x + 3.0) * (x + 3.001), 0, -3),
        (lambda x: (x - 3.0) * ops.select(ops.lt(x, 1.0), -1.0 + 0.0 * x, 1.0), 0, 3),
        (lambda x: (x - 3.0) / (x - 2.0), 0, 3),
        (lambda x: ops.sin(x) + 2.0 - 1e3 * ops.relu(x - 1e6), 0, 1e6),
    ],
    ids=[
        *("overflow", "near the edge", "the nearer", "none", "a pole"),
        *("a pair", "a close pair", "past a jump", "beside a pole", "past dips"),
    ],
)
def test_awkward_roots(residual, guess, exact):
    x = ops.local(NUMBER)
    np.testing.assert_allclose(
        evaluate(Graph((), {"x": root_of(x, residual(x), ops.number(guess))}), {})["x"], exact, 1e-5
    )


def test_coupled_implicit_equations_are_refused():
    x = ops.local(Type("f64", (2,)))
    with pytest.raises(ShapeError, match="each entry of an array by itself"):
        root_of(x, x - ops.total(ops.cos(x)), ops.number(0))
