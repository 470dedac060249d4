"""Which letters make a name, and conventions that hold wherever their equation stands, against NumPy."""

import pytest

from mxjit.ir.errors import FormulaError, collecting_doubts
from mxjit.language import tree
from mxjit.reading import read
from mxjit.reading.syntax import parse
from tests.reading.meaning.support import assert_matches, specialized

S, V = {"x": ()}, {"x": (3,)}
RMS = "u = x/np.sqrt(np.mean(x*x) + 1e-5)"

# fmt: off
CASES = [
    # Two letters that are one name.
    ("y = A*exp(-(x-cx)**2/2)", S, "y = A*np.exp(-(x - cx)**2/2)"),
    ("y = A*exp(-(cx-x)**2/2)", S, "y = A*np.exp(-(x - cx)**2/2)"),
    ("y = B x/(Kd + x)", S, "y = B*x/(Kd + x)"),
    ("y = Vm x/(1 + Ka x)", S, "y = Vm*x/(1 + Ka*x)"),
    ("a = Ka + x\ny = V*x/a", S, "y = V*x/(Ka + x)"),
    # Two letters that are a product.
    ("y = Kd + d x", S, "y = K*d + d*x"),
    ("h = a x; h = h + tanh(Wh); y = 2 h", S, "y = 2*(a*x + np.tanh(np.dot(W, a*x)))"),
    # A guard or a width, beside equations that have nothing to do with it.
    ("u = x/√(‖x‖²/d + ε); y = w^T u + ε", V, f"{RMS}; y = w @ u"),
    ("N(z) = z/√((1/d) Σ_{i=1}^d z_i² + ε); y = w^T N(x) + ε", V, f"{RMS}; y = w @ u"),
    ("u = x/√(‖x‖²/d + ε); y = ε u", V, f"{RMS}; y = epsilon*u"),
    ("f(d, ε) = d ε; u = x/√(‖x‖²/d + ε); y = f(u, u)", V, f"{RMS}; y = u*u"),
    ("f(d_k) = 2 d_k; y = f((W x)^T x/√d_k)", V, "y = 2*(W @ x) @ x/np.sqrt(3)"),
    ("v = var(x) + ε; y = x/√v", V, "y = x/np.sqrt(x.var() + 1e-5)"),
    ("u = a + b x + ε; y = c + d u + ε", S, "y = c + d*(a + b*x)"),
    ("u = a + b x + e; y = d u", S, "y = d*(a + b*x)"),
    ("u = log(e + x²); y = d u", S, "y = d*np.log(np.e + x*x)"),
    # One ε that is plainly a quantity.
    ("u = x/(x + ε); y = ε u", S, "y = epsilon*x/(x + epsilon)"),
    # An index on a function that has no weights, or is a gate, picks an entry.
    ("s(z) = z²; y = ∑_i w_i s_i(2 x)", V, "y = w @ (4*x*x)"),
    ("g(z) = softmax(W z); y = ∑_i x_i g_i(x)", V, "y = x @ sp.softmax(W @ x)"),
]
# fmt: on


@pytest.mark.parametrize(("formula", "data", "code"), CASES, ids=[ascii(case[0]) for case in CASES])
def test_reading(formula, data, code):
    assert_matches(specialized(formula, data), code)


def test_a_guard_beside_a_constant_width():
    program = specialized("y = x/√((1/d) Σ_{i=1}^d x_i² + ε)", V, constants={"d": 3})
    assert_matches(program, f"{RMS}; y = u")


def warnings_of(formula):
    with collecting_doubts() as doubts:
        read(formula)
    return " ".join(doubts)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y = A exp(-(x-cx)^2/2)", "cx is read as c x"),
        ("y = Ks x + b", "Ks is read as K s"),
        ("y = Ay + x", "Ay is read as the name"),
        (r"y = A I_1(\frac{\pi x}{R})", "I_1"),
        (r"y = a \exp(i k x)", "imaginary"),
        ("y = g ⊙ (x - μ)/σ + b", "mu and sigma are parameters"),
        ("u = (x - μ)/σ; y = γ u + β", "mu and sigma are parameters"),
        ("Norm(z) = (z - μ)/σ; y = Norm(W x)", "mu and sigma are parameters"),
        (r"y = (x - m)/\sqrt{V[x] + ε}", "x picks an entry of V"),
        (r"y = (x - \bar{x})/std(x)", "x_bar is a parameter"),
        ("u = x/√(var(x) + ε); y = ε u", "ε is 1e-05"),
        ("f(x) = tanh(W x); y = ∑_i w_i f_i(x)", "an entry of f"),
    ],
)
def test_a_likely_misreading_warns(formula, words):
    assert words in warnings_of(formula)


@pytest.mark.parametrize(
    "formula",
    [
        "f(x) = A sin(2 π f x)",
        "y = B x/(Kd + x)",
        "y = a*exp(-bx)",
        "y = a exp(-(x - μ)²/(2σ²))",
        "y = 1/(1 + exp(-(x - μ)/σ))",
        "y = W^{out} tanh(W^{in} x)",
        "price = b0 + b1*sqft + b2*age",
    ],
)
def test_the_only_sensible_reading_does_not_warn(formula):
    assert not warnings_of(formula)


@pytest.mark.parametrize(
    ("formula", "name", "advice"),
    [
        ("y = tahn(x)", "tahn", "did you mean tanh?"),
        ("y = a epx(-k x) + c", "epx", "did you mean exp?"),
        ("y = a*epx(-k*x)", "epx", "did you mean exp?"),
        ("y = sigmiod(x)", "sigmiod", "did you mean sigmoid?"),
        (r"y = \text{AdaptiveAvgPool2d}(x)", "AdaptiveAvgPool2d", "GlobalAvgPool"),
        ("y = Conv3d(x)", "Conv3d", "define it"),
        ("y = g x/RMS(x)", "RMS", "define it"),
    ],
)
def test_an_unknown_function_is_refused(formula, name, advice):
    with pytest.raises(FormulaError, match=f"unknown function {name}") as caught:
        read(formula)
    assert advice in caught.value.help


@pytest.mark.parametrize(
    ("formula", "function", "label"),
    [
        ("RMSNorm(z) = g z/std(z); y = RMSNorm_1(x)", "RMSNorm", "1"),
        ("Block(z) = tanh(W z); y = Block_l(h)", "Block", "l"),
        ("Block(z) = tanh(W z); y = Block^{(2)}(x)", "Block", "2"),
        ("Block(x) = tanh(W x); y = Block_i(x)", "Block", "i"),
        ("f(z) = tanh(W z); y = f_i(x)", "f", "i"),
    ],
)
def test_a_subscript_on_an_own_function_is_its_label(formula, function, label):
    assert parse(formula).equations[1].right == tree.Call(function, (tree.Symbol(formula[-2]),), (), label, True)
