"""Differential equations, implicit equations and integrals as they are pasted, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.special as sp
from numpy import cos, exp, sin, sqrt
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm
from scipy.optimize import brentq

import mxjit
from mxjit.ir import ops, reserved
from mxjit.ir.errors import collecting_doubts
from mxjit.ir.interpreter import evaluate
from mxjit.language.printers.latex import to_latex
from mxjit.language.printers.printing import to_text
from mxjit.reading import parse, read
from tests.reading.test_laws import strictly, structure


def computed(formula, values, **options):
    """Every result, which the explicit text must give too. The values must be just the formula's symbols."""
    with collecting_doubts() as doubts:
        reading = read(formula, **options)
        program = reading.specialize({name: np.shape(values[name]) for name in reading.input_names}, hidden=2)
    assert not doubts
    assert {name: np.shape(value) for name, value in values.items()} == program.shapes("data") | program.shapes("param")
    if not reading.targets:
        interned = {}
        assert structure(strictly(program.explicit_text())[1].graph, interned) == structure(program.graph, interned)
    results = evaluate(program.graph, {name: np.array(value, float) for name, value in values.items()})
    return np.squeeze([value for name, value in results.items() if reserved.is_result(name)])


def by_scipy(rates, start, time, origin=0):
    return solve_ivp(lambda t, y: rates(t, *y), (origin, time), start, "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]


@pytest.mark.parametrize(
    "formula",
    [
        "dN/dt = rN(1 - N/K)",
        r"\frac{\mathrm{d}N}{\mathrm{d}t} = r N \left(1 - \frac{N}{K}\right), \quad N(0) = N_0",
        r"\frac{d}{dt} N(t) = r N(t) - r N(t)^2/K",
        r"\frac{d[N]}{dt} = r[N](1 - [N]/K); [N](0) = [N]_0",
        r"\frac{1}{N}\frac{dN}{dt} = r (1 - N/K)",
        "N' = r N (1 - N/K); N(0) = N_0",
        "N'(t) = r*N(t)*(1 - N(t)/K); N(t=0) = N_0",
        r"\dot N = r N g; g = 1 - N/K; N(0) = N_0",
        "Ṅ = f(N); f(z) = r z (1 - z/K); N(0) = N_0",
    ],
)
def test_spellings_of_one_equation(formula):
    found = computed(formula, {"t": 1.5, "r": 0.8, "K": 5, "N_0": 2})
    np.testing.assert_allclose(found, 5 / (1 + 1.5 * exp(-1.2)), 1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "mx'' + cx' + kx = 0; x(0) = 1; x'(0) = 0",
        r"m\frac{d^2x}{dt^2} = -c\frac{dx}{dt} - kx, \quad x(0) = 1, \dot x(0) = 0",
        "0 = m d²x/dt² + c dx/dt + k x; x(0) = 1; x'(0) = 0",
        r"F = m \ddot x; F = -k x - c \dot x; x(0) = 1; \dot x(0) = 0",
        "v = dx/dt; m dv/dt = -k x - c v; x(0) = 1; v(0) = 0; y = x",
    ],
)
def test_an_equation_is_solved_for_its_highest_derivative(formula):
    found = computed(formula, {"t": 2, "m": 2, "c": 4, "k": 10})
    np.testing.assert_allclose(found, exp(-2) * (cos(4) + sin(4) / 2), 1e-6)


A = np.array([[-0.5, 1], [-1, -0.2]])
CLOSED_FORMS = [
    ("dx = x - 1; dt = 2 x; y = dx/dt", {"x": 2}, 0.25),
    ("f(dx, dt) = dx/dt; y = f(x, 4)", {"x": 2}, 0.5),
    ("dS/dt = -S; S(0) = 1; S_obs ~ N(S, σ²)", {"t": 1}, exp(-1)),
    ("dy/dx = x - y; y(1) = 2", {"x": 0.25}, -0.75 + 2 * exp(0.75)),
    ("y'(s) = s - y(s); y(0) = 1", {"s": 2}, 1 + 2 * exp(-2)),
    ("dT/dt = -k(T - T_env); T(t_0) = 90", {"t": 3, "k": 0.5, "T_env": 20, "t_0": 1}, 20 + 70 * exp(-1)),
    ("x''' = 6; x(0) = 1; x'(0) = 0", {"t": 2, "x_ddot_0": 4}, 17),
    ("x' = y; y' = -x; x(0) = 0; y(0) = 1", {"t": 2}, [sin(2), cos(2)]),
    ("A' = -k' A; B' = k' A; A(0) = 1", {"t": 2, "k_prime": 0.5, "B_0": 3}, [exp(-1), 4 - exp(-1)]),
    ("dA/dt = -A; dB/dt = A; A(0) = 0.75; B(0) = 1 - A(0)", {"t": 1}, [0.75 * exp(-1), 1 - 0.75 * exp(-1)]),
    ("dx/dt = a - x + u; x(0) = 0", {"t": 1, "a": 1, "u": 2}, 3 - 3 * exp(-1)),
    ("v = -d[S]/dt = k [S]; S_0 = 3", {"t": 1, "k": 2}, 6 * exp(-2)),
    ("dC/dt = R(t) - C; R(t) = D if t < T else 0; C(0) = 0", {"t": 3, "D": 2, "T": 1}, 2 * (exp(-2) - exp(-3))),
    ("dC/dt = 1 - C for t < 1; dC/dt = -C for t >= 1; C(0) = 0", {"t": 3}, exp(-2) - exp(-3)),
    ("dC/dt = -C; C(0) = 2; y = C(t + τ)/C(0) + C(1)", {"t": 3, "tau": -1}, exp(-2) + 2 * exp(-1)),
    ("dC/dt = -C; C(0) = 2; y = C(max(t - τ, 0))", {"t": 0.5, "tau": 1}, 2),
    ("dC/dt = 1[mod(t, 12) < 0.01] D/0.01; C(0) = 0", {"t": 30, "D": 5}, 15),
    ("dC/dt = -v; v = k C; C(0) = 1; y = v(2) + v", {"t": 1, "k": 0.5}, (exp(-1) + exp(-0.5)) / 2),
    (r"dC/dt = -C; C(0) = 1; y = \int_0^t C \, dt", {"t": 2}, 1 - exp(-2)),
    (r"dC/dt = \int_0^t s \, ds; C(0) = 0", {"t": 3}, 4.5),
    ("dx/dt = A x; x(0) = [1, 0]; y = x[2]", {"t": 2, "A": A}, expm(2 * A)[1, 0]),
    ("dh/dt = A h; h ∈ ℝ^2", {"t": 2, "A": A, "h_0": [1, 2]}, expm(2 * A) @ [1, 2]),
    ("dx_i/dt = Σ_j A_{ij} x_j; x_i(0) = 1; y = Σ_i x_i", {"t": 2, "A": A}, expm(2 * A).sum()),
    ("dx_i/dt = -k_i x_i; x_i(0) = c_i; y = Σ_i x_i", {"t": 1, "k": [1, 2], "c": [3, 4]}, 3 * exp(-1) + 4 * exp(-2)),
    ("dC_i/dt = C_o - C_i; C_i(0) = 0", {"t": 1, "C_o": 2}, 2 - 2 * exp(-1)),
    (r"y = \int_0^x e^{-x^2} dx", {"x": -2}, -sqrt(np.pi) / 2 * sp.erf(2)),
    (r"y = \int_x^x u \, du + \int_0^{0 x} \frac{\sin u}{u} du", {"x": 2}, 0),
    ("y = ∫_0^∞ u e^{-x u} du", {"x": 0.5}, 4),
    (r"y = \int_{-\infty}^x e^u du + \int_\infty^x e^{-u} du", {"x": 1}, exp(1) - exp(-1)),
    (r"y = \int_{-\infty}^{\infty} \frac{\mathrm{d}u}{1 + (u - x)^2}", {"x": 1}, np.pi),
    (r"y = x \int_0^1 \frac{\ln u \, du}{\sqrt{u}}", {"x": 1}, -4),
    (r"y = \int_0^\pi d\theta \cos(x \sin\theta) + b", {"x": 9, "b": 1}, np.pi * sp.j0(9) + 1),
    (r"y = \int_0^x \int_0^u v \, dv \, du", {"x": 3}, 4.5),
    (r"y = \int_0^x g du; g = a u^2", {"x": 3, "a": 2}, 18),
    (r"F(z) = \int_0^1 z x dx; y = F(x)", {"x": 3}, 1.5),
    (r"y = \sum_{k=1}^2 \int_0^x a_k u^k du", {"x": [3, 6], "a": [2, 1]}, [18, 108]),
    (r"y = \int_0^x |u - c| du + \int_0^x 2 du", {"x": [1, 3], "c": 2}, [3.5, 8.5]),
    (r"y = \int_{-9}^9 (1[u > -1 x] + 1[u > -2 x]) du", {"x": 1}, 21),
    (r"y = \int_0^x du/u", {"x": 1}, np.nan),
    (r"y = \int_0^x e^{-10^4 (u - 0.4)^2} du", {"x": 1}, sqrt(np.pi) / 100),
    (r"y = (2 J_1(x)/x)^2 + J_0^2\left(a x\right)", {"x": 3, "a": 2}, (2 * sp.j1(3) / 3) ** 2 + sp.j0(6) ** 2),
    ("J = J_0 (exp(x) - 1)", {"x": 1, "J_0": 2}, 2 * (exp(1) - 1)),
    ("y = besselK(x, 2) + BesselI[0, x] + bessely(1, x)", {"x": 3}, sp.kn(2, 3) + sp.i0(3) + sp.y1(3)),
    ("y = voigt(x, s, g) + lambertw(x)", {"x": 1, "s": 2, "g": 3}, sp.voigt_profile(1, 2, 3) + sp.lambertw(1).real),
]


@pytest.mark.parametrize(("formula", "values", "expected"), CLOSED_FORMS, ids=[each[0] for each in CLOSED_FORMS])
def test_closed_form(formula, values, expected):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(computed(formula, values), expected, 1e-6)


def test_lorenz():
    formula = "ẋ = σ(y - x); ẏ = x(ρ - z) - y; ż = xy - βz; x(0) = y(0) = z(0) = 1"
    expected = by_scipy(lambda t, x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 3 * z], [1, 1, 1], 0.5)
    np.testing.assert_allclose(computed(formula, {"t": 0.5, "sigma": 10, "rho": 28, "beta": 3}), expected, 1e-5)


def test_species_in_brackets():
    formula = r"""\frac{d[S]}{dt} = -k_1[E][S] + k_2[ES] \\ \frac{d[ES]}{dt} = k_1[E][S] - (k_2 + k_3)[ES] \\
        [E] = E_0 - [ES], \quad [S](0) = 10, \quad [ES](0) = 0 \\ v = k_3 [ES]"""
    _, bound = by_scipy(lambda t, s, c: [-(2 - c) * s + 3 * c, (2 - c) * s - 7 * c], [10, 0], 1)
    np.testing.assert_allclose(computed(formula, {"t": 1, "k_1": 1, "k_2": 3, "k_3": 4, "E_0": 2}), 4 * bound, 1e-6)


def test_a_neural_equation_has_no_input_for_its_time():
    rng = np.random.default_rng(0)
    x, first, b, second, w = (rng.normal(size=shape) for shape in (3, (2, 3), 2, (3, 2), 3))
    values = {"x": x, "W_1": first, "b_1": b, "W_2": second, "w": w}
    found = computed("dh/dt = W_2 tanh(W_1 h + b_1 t); h(0) = x; y = w·h(1)", values)
    np.testing.assert_allclose(found, w @ by_scipy(lambda t, *h: second @ np.tanh(first @ h + b * t), x, 1), 1e-6)


def test_debye():
    formula = r"C = A (T/\Theta)^3 \int_0^{\Theta/T} \frac{u^4 e^u}{(e^u - 1)^2} du"
    expected = quad(lambda u: u**4 * exp(u) / np.expm1(u) ** 2, 0, 20, epsrel=1e-13)[0] / 8000
    np.testing.assert_allclose(computed(formula, {"T": 15, "A": 1, "Theta": 300}, headers=["T", "C"]), expected, 1e-11)


SIR = "dS/dt = -β S I; dI/dt = β S I - γ I; dR/dt = γ I; S(0) = 9; I(0) = n; R(0) = 0; P = 100 I"


@pytest.mark.parametrize(
    ("options", "results"),
    [
        ({"headers": ["t", "n", "I", "other"]}, ("I",)),
        ({"headers": ["t", "n", "R", "P"]}, ("R", "P")),
        ({"headers": ["t", "n", "R", "P"], "target": "P"}, ("P",)),
        ({"headers": ["t", "n", "S", "R", "P"], "targets": ["P", "S"]}, ("P", "S")),
        ({"headers": ["day", "n", "sick"], "columns": {"t": "day", "I": "sick"}}, ("I",)),
        ({"inputs": ["t", "n"]}, ("P",)),
        ({"inputs": ["t", "n"], "results": ["R", "S"]}, ("R", "S")),
    ],
)
def test_what_names_a_column_is_a_result(options, results):
    with collecting_doubts():
        reading = read(SIR, **options)
        program = reading.specialize({"t": (), "n": ()})
    assert (reading.results or (reading.result,), reading.input_names) == (results, ("t", "n"))
    s, i, r = by_scipy(lambda t, s, i, r: [-0.2 * s * i, 0.2 * s * i - 0.5 * i, 0.5 * i], [9, 2, 0], 3)
    found = evaluate(
        program.graph, {"t": np.array(3.0), "n": np.array(2.0), "beta": np.array(0.2), "gamma": np.array(0.5)}
    )
    np.testing.assert_allclose(
        np.hstack(list(found.values())), [{"S": s, "I": i, "R": r, "P": 100 * i}[each] for each in results], 1e-6
    )


def test_a_prime_is_a_derivative_of_what_is_to_be_predicted():
    reading = read("W' = -k (W - c); h = ln(2)/k", headers=["t", "W"], target="W")
    assert reading.dynamics.starts == {"W": "W_0"} and reading.dynamics.is_open and list(reading.quantities) == ["h"]
    values = {"t": 1903.0, "k": 0.5, "c": 1.0, "W_0": 3.0}
    program = reading.starting_at(1901).specialize({"t": ()})
    np.testing.assert_allclose(evaluate(program.graph, values)[reserved.RESULT], 1 + 2 * exp(-1), 1e-7)
    for options in ({}, {"headers": ["x", "x'"]}, {"headers": ["x", "y"], "target": "y"}):
        assert read("x' = a x + b", **options).dynamics is None


DIODE = brentq(lambda i: i - np.expm1(3 - 2 * i), 0, 2, xtol=1e-14)
KEPLER = brentq(lambda e: e - 0.9 * sin(e) - 4, 0, 7, xtol=1e-14)


@pytest.mark.parametrize(
    ("formula", "options", "values", "expected"),
    [
        ("I = s (exp(V - I R) - 1)", {"headers": ["V", "I"]}, {"V": 3, "s": 1, "R": 2}, DIODE),
        ("u = V - 2 I; I = exp(u) - 1", {"headers": ["V", "I"]}, {"V": 3}, DIODE),
        ("M = E - c sin E", {"headers": ["M", "E"], "target": "E"}, {"M": 4, "c": 0.9}, KEPLER),
        ("E - c sin E = M", {"headers": ["M", "E"]}, {"M": 4, "c": 0.9}, KEPLER),
        ("x^2 + y^2 = r^2; y < 0", {"results": ["y"]}, {"x": 3, "r": 5}, -4),
        ("x y = tan y; 4 < y < 4.7", {"results": ["y"]}, {"x": 1}, brentq(lambda y: np.tan(y) - y, 4, 4.7)),
    ],
)
def test_implicit_equation(formula, options, values, expected):
    np.testing.assert_allclose(computed(formula, values, **options), expected, 1e-11)


@pytest.mark.parametrize(
    ("formula", "options", "parameters"),
    [
        ("0 = (P - B)(L - B)/B - K", {"headers": ["L", "B", "day"], "target": "B"}, "K P"),
        # A parameter may have the target's name.
        ("v = B L/(K + L)", {"headers": ["L", "B"], "target": "B"}, "B K"),
        ("v = B + (D - B)/(1 + L)", {"headers": ["L", "B"], "target": "B"}, "B D"),
        ("rate = B tanh(a L/B)", {"headers": ["L", "B"], "target": "B"}, "B a"),
        ("y = B L/(B + L)", {"headers": ["L", "B"], "target": "B"}, "B"),
        ("K = (P - B)(L - B)/B", {"headers": ["L", "B", "other"], "target": "other"}, "P"),
    ],
)
def test_a_left_side_that_is_no_column(formula, options, parameters):
    with collecting_doubts() as doubts:
        reading = read(formula, **options)
        program = reading.specialize(dict.fromkeys(reading.input_names, ()))
    assert sorted(program.types("param")) == parameters.split()
    assert any("solve it for B" in each for each in doubts) == ("B" in parameters)
    if parameters == "K P":
        found = evaluate(program.graph, {"L": np.array(3.0), "K": np.array(2.0), "P": np.array(5.0)})
        np.testing.assert_allclose(found[reserved.RESULT], 5 - sqrt(10))


def test_tolerances_reach_the_solve_and_the_explicit_text():
    def tolerances(program):
        (solve,) = (node for node in program.graph.nodes if node.op is ops.solve)
        return solve.attrs["rtol"], solve.attrs["atol"]

    text = read("dx/dt = -x; x(0) = 1", rtol=1e-3, atol=1e-5).specialize({"t": ()}).explicit_text()
    assert tolerances(read(text).specialize({})) == (1e-3, 1e-5)
    assert tolerances(read(read(text, rtol=1e-4).specialize({}).explicit_text()).specialize({})) == (1e-4, 1e-5)


EXPLICIT = "input t ∈ ℝ\nstate x ∈ ℝ, starting at 1\n{}\nreturn x"


@pytest.mark.parametrize(
    ("formula", "options", "mentions"),
    [
        ("dy/dt = -y(t - 1); y(0) = 1", {}, "delay"),
        ("dx/dt = -k x + u(t)", {}, "nothing says how u changes"),
        ("dx/dt = -x; x(0) = 1; x(1) = 2", {}, "different times"),
        ("dx/dt = -x; x(0) = 1; x(0) = 2", {}, "starts twice"),
        ("dx/dt = -x; x(0) = 1; x'(0) = 2", {}, "x' is no state"),
        ("dx/dt = -x; dx/dt = x", {}, "second equation"),
        ("dS/dt = -S I; dI/dt = S I; S + I + R = 1", {}, "second equation"),
        ("dS/dt = -S I; dI/dt = S I; N = S + I; S(0) = N - 1", {}, "cannot depend on what changes"),
        ("dx/dt + dy/dt = -x; dx/dt - dy/dt = y", {}, "no equation gives x'"),
        ("(dx/dt)^2 = x", {}, "cannot be solved for its highest"),
        ("dx/dt = -x; dy/ds = y", {}, "by t and by s"),
        ("dx_i/dt = x_{i-1} - x_i; dx_1/dt = -x_1", {}, "one entry of the state x"),
        (r"dx/dt = -\int_0^t x \, dt", {}, "a state of its own"),
        ("dx/dt = -x; t = 2", {}, "no one value"),
        ("dC/dt = -C + 1[t == 12]", {}, "for an instant"),
        ("dC/dt = -C + 1[mod(t, 12) == 0]", {}, "for an instant"),
        ("dx/dt = -a x", {"inputs": ["a"]}, "depends on t"),
        ("dx/dt = -x", {"shapes": {"t": (3,)}}, "a time is one number"),
        ("dx/dt = -y; dy/dt = x", {"headers": ["t", "u"], "target": "u"}, "none of x, y names"),
        (r"y = a \frac{dx}{dt}", {}, "of no state"),
        ("dx/dt = -x", {"rtol": 2}, "between 0 and 1"),
        ("y = a x", {"atol": 1e-6}, "has none"),
        ("y = cos(x y)", {}, "results=['y']"),
        ("y = tanh(y + x)", {"results": ["y"], "shapes": {"x": (3,)}}, "one number"),
        (r"y = \int x dx", {}, "both of its limits"),
        (r"y = \int_0^1 x", {}, "what it runs over"),
        (r"y = \int_0^x |\sin u| du", {}, "at which u this switches"),
        (r"y = \int_0^x floor(u) du", {}, "at which u this switches"),
        (r"u = 2 x; y = \int_0^1 u du", {}, "no one value"),
        ("y = besselj(n, x)", {}, "whole number from 0 to 10"),
        (EXPLICIT.format(""), {}, "no solve defines"),
        (EXPLICIT.format("solve over t from 0\nu = 1\nend"), {}, "lacks its rate"),
        (EXPLICIT.format("solve over s from 0\nx' = s\nend"), {}, "at(x, 1)"),
        (EXPLICIT.format("solve over t from 0\nx' = 1\nx' = 2\nend"), {}, "still lacks"),
        (EXPLICIT.format("solve over t from 0\nx' = at(x, 1)\nend"), {}, "below"),
    ],
)
def test_refusal(formula, options, mentions):
    with pytest.raises(mxjit.Error) as error, collecting_doubts():
        reading = read(formula, **options)
        reading.specialize(dict.fromkeys(reading.input_names, ()) | options.get("shapes", {}))
    assert mentions in str(error.value)


@pytest.mark.parametrize(
    ("formula", "mentions"),
    [
        ("y' = x - y; y(0) = 1", "derivative by t"),
        ("dT/dt = -k (T - T_0)", "T starts at T_0"),
        ("dC/dt = -k C; C(0) = 5; y = C/C_0", "not the start of C"),
        ("A' = -k' A; k' = k (1 + c); A(0) = 1", "a name of its own"),
        ("dx/dt = A x; x(0) = [1, 0]; y = x_1 + sum(x)", "not an entry of x"),
        ("dx/dt = -x; y = a t; return y, y", "never used"),
    ],
)
def test_warning(formula, mentions):
    with collecting_doubts() as doubts:
        reading = read(formula)
        reading.specialize(dict.fromkeys(reading.input_names, ()))
    assert any(mentions in each for each in doubts)


@pytest.mark.parametrize("printer", [lambda formula: to_text(formula, bracketed=False), to_latex])
def test_the_printed_formula_reads_back(printer):
    formula = parse(
        r"\ddot\theta + b \dot\theta = -\theta; \theta(0) = 1; \dot\theta(0) = 2; y = \int_0^t \theta(s) ds"
    )
    assert parse(printer(formula)) == formula


def test_a_primed_helper_beside_its_column_is_no_derivative():
    reading = read("x' = x - v t; y = a exp(-x'^2)", headers=["x", "t", "y"])
    assert list(reading.specialize({"x": (), "t": ()}).types("param")) == ["v", "a"]


def test_a_lag_that_reaches_before_the_start_warns():
    with collecting_doubts() as doubts:
        read("dC/dt = -C; C(0) = 2; y = C(t - τ)")
    assert "solved backwards" in doubts[0]
