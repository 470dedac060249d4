"""Which scripts are indices, that no definition is lost to a parameter, and weights for each value of an index."""

import numpy as np
import pytest

import mxjit
from mxjit.ir.errors import collecting_doubts
from mxjit.reading import read
from tests.reading.meaning.support import assert_matches, draw, run, specialized

MASK = r"M_{ij} = \begin{cases} 0 & j \le i \\ -\infty & \text{otherwise} \end{cases}"
ATTENTION = "y = softmax(X X^T + M) X"
CAUSAL = "y = sp.softmax(np.where(np.tri(4), X @ X.T, -np.inf), -1) @ X"


@pytest.mark.parametrize("letter", "kchop")
@pytest.mark.parametrize(
    ("formula", "shape", "code"),
    [
        ("z_? = (1/(H W)) Σ_{i=1}^H Σ_{j=1}^W x_{?,i,j}", (2, 3, 4), "y = x.mean((1, 2))"),
        ("z_? = Σ_i Σ_j x_{?ij}", (2, 3, 4), "y = x.sum((1, 2))"),
        ("y_{?,u,v} = a_? x_{?,u,v}", (2, 3, 4), "y = a[:, None, None] * x"),
        ("z_? = Σ_j x_{?,j}; s = tanh(z); y_{?,j} = s_? x_{?,j}", (2, 3), "y = np.tanh(x.sum(1))[:, None] * x"),
        ("y_? = x_? - Σ_j x_j", (3,), "y = x - x.sum()"),
        ("y = ∑ w_? x_?", (3,), "y = w @ x"),
        ("w_? = 1/?; y = wᵀx", (3,), "y = x @ [1, 1/2, 1/3]"),
    ],
)
def test_any_letter_is_an_index(formula, shape, code, letter):
    assert_matches(specialized(formula.replace("?", letter), {"x": shape}), code)


def test_names_of_gates_and_directions_stay_labels():
    gates = "f_t = σ(W_f x_t + b_f); i_t = σ(W_i x_t + b_i); y_t = f_t ⊙ i_t"
    assert set(read(gates).parameters) == {"W_f", "b_f", "W_i", "b_i"}
    both = "h_{f,t} = a_f x_t + h_{f,t-1}; h_{b,t} = a_b x_t + h_{b,t+1}; y_t = h_{f,t} h_{b,t}"
    assert_matches(specialized(both, {"x": (4,)}), "y = np.cumsum(a_f * x) * np.cumsum(a_b * x[::-1])[::-1]")
    chain = "h_{e,t} = a_e x_t + h_{e,t-1}; g_{e,t} = h_{e,t-1} + h_{e,t}; y_t = b g_{e,t}"
    assert_matches(specialized(chain, {"x": (4,)}), "y = b * a_e * (2 * np.cumsum(x) - x)")
    sides = "u_{f,t} = Σ_j w_{f,j} x_{t,j}; u_{o,t} = Σ_j w_{o,j} x_{t,j}; y_t = u_{f,t} u_{o,t}"
    assert_matches(specialized(sides, {"x": (4, 3)}), "y = (x @ w_f) * (x @ w_o)")


@pytest.mark.parametrize(
    "formula",
    [
        f"{MASK}; {ATTENTION}",
        f"{ATTENTION}; {MASK}",
        MASK.replace("ij", "pq").replace(r"j \le i", r"q \le p") + f"; {ATTENTION}",
        MASK + "; s_{ab} = X_aᵀ X_b + M_{ab}; y = softmax(s) X",
        MASK + "; s_{ij} = X_iᵀ X_j + M_{ij}; y = softmax(s + M) X",
    ],
)
def test_a_mask_that_is_defined_by_its_entries_is_used(formula):
    program = specialized(formula, {"X": (4, 3)})
    assert not program.shapes("param")
    assert_matches(program, CAUSAL)


@pytest.mark.parametrize(
    ("formula", "warning"),
    [
        ("a_c = w_c x; y = a_c + Σ_j a_j^2", "a_c is no entry of a"),
        ("M_{ij} = 0; y = softmax(X Xᵀ + M) X", "M_ij is no entry of M"),
        ("c_1 = 2; y = Σ_{j=1}^3 c_j x_j", "c_1 is no entry of c"),
        ("h_0 = x; h_l = FFN_{a,l}(h_{l-1}); y = h_3", "FFN_al has the same weights for every l"),
        ("z_k = a_k x^k, k = 2, …, 3; y = Σ_k z_k", "k = 2, …, 3 has no effect"),
        ("y = G x; g = 9.81", "g is defined but never used"),
        ("y = LN(x) W", "LN is read as the natural logarithm"),
        ("y = a tahn x", "write tanh if the function is meant"),
    ],
)
def test_what_may_be_left_unread_warns(formula, warning):
    with collecting_doubts() as doubts:
        read(formula)
    assert any(warning in each for each in doubts)


@pytest.mark.parametrize(
    ("formula", "powers"),
    [
        ("y = Σ_k a_k x^k, k = 0, …, 3", "0, 1, 2, 3"),
        ("y = Σ a_k x^k, k = 1..3", "1, 2, 3"),
        ("y = Σ_k a_k x^k, k = 1, …, K; K = 2", "1, 2"),
        ("z_k = a_k x^k, k = 1, …, K; K = 3; y = Σ_k z_k", "1, 2, 3"),
    ],
)
def test_a_remark_bounds_its_index(formula, powers):
    assert_matches(specialized(formula, {"x": ()}), f"y = a @ x ** np.array([{powers}])")


@pytest.mark.parametrize("formula", [r"y = \tahn(x)", "y = a tahn(1 - x)"])
def test_swapped_letters_suggest_the_function(formula):
    with pytest.raises(mxjit.Error, match=r"did you mean \\?tanh\?"):
        read(formula)


@pytest.mark.parametrize(
    ("formula", "shape", "code"),
    [
        (
            "x^{(0)} = x; x^{(k)} = sin(a x^{(k-1)}) + x^{(0)}; y = x^{(2)}",
            (),
            "y = np.sin(a * (np.sin(a * x) + x)) + x",
        ),
        ("h_0 = x; h_s = sin(a h_{s-1}); y = h_S; S = 2", (), "y = np.sin(a * np.sin(a * x))"),
        ("h^{(0)} = x; h^{(k)} = sin(a h^{(k-1)}); y = h^{(K)}; K = 2", (), "y = np.sin(a * np.sin(a * x))"),
        ("h^0 = x; h^l = sin(a h^{l-1}); y = h^2", (), "y = np.sin(a * np.sin(a * x))"),
        ("z_c = sin(w_c x); y = z_1 z_2", (), "y = np.sin(w[0] * x) * np.sin(w[1] * x)"),
        ("F(z) = sin(a z); h_0 = x; h_l = F_l(h_{l-1}); y = h_2", (), "y = np.sin(a[1] * np.sin(a[0] * x))"),
        ("Wave(z) = sin(a z); y = Wave_1(x) Wave_2(x) + Wave(x)", (), "y = np.sin(a_1*x)*np.sin(a_2*x) + np.sin(a*x)"),
        ("Wave(z) = sin(a z); y = a Σ_{i=1}^2 Wave_i(x)", (), "y = a * np.sin(a_Wave * x).sum()"),
        (
            "y = Σ_{i=1}^2 Linear_i^{(s)}(x, 1) Linear_i^{(r)}(x, 1)",
            (3,),
            "y = ((linear_is_W @ x + linear_is_b) * (linear_ir_W @ x + linear_ir_b)).sum(0)",
        ),
        ("z_i = tanh(w_i x); y = z_1 z_3", (), "y = np.tanh(w[0] * x) * np.tanh(w[-1] * x)"),
        ("E_i(z) = vᵀ relu(W z); y = Σ_{i=1}^2 g_i E_i(x)", (3,), "y = g @ (v * np.maximum(W @ x, 0)).sum(1)"),
        ("f_k(z) = sin(a_k z + b); y = Σ_{k=1}^2 f_k(x)", (), "y = np.sin(a * x + b).sum(); assert b.ndim == 0"),
    ],
)
def test_states_and_functions(formula, shape, code):
    assert_matches(specialized(formula, {"x": shape}), code)


LAYERS = {
    "Linear?(x, 2)": (3,),
    "MLP?(x, 4, outputs=2)": (3,),
    "FFN?(x)": (5, 3),
    "LayerNorm?(x)": (5, 3),
    "RMSNorm?(x)": (5, 3),
    "GRU?(x)": (3, 2),
    "LSTM?(x, sequence=True)": (3, 2),
    "Attention?(x)": (3, 2),
    "Transformer?(x, heads=2)": (3, 2),
    "Conv?(x)": (5, 2),
    "Conv?(x, padding=1)": (2, 4, 4),
}


def slices(values, letter, place):
    """The parameters of the single layer that has this place along the index."""
    return {name.replace(f"_{letter}_", "_1_", 1): each[place] for name, each in values.items() if name != "x"}


@pytest.mark.parametrize(("layer", "shape"), LAYERS.items())
def test_a_sum_of_indexed_layers_has_a_layer_for_each_term(layer, shape):
    one = specialized(f"y = 1 * {layer.replace('?', '')}", {"x": shape})
    three = specialized(f"y = Σ_{{e=1}}^3 e * {layer.replace('?', '_e')}", {"x": shape})
    values = draw(three)
    terms = [(place + 1) * run(one, slices(values, "e", place) | {"x": values["x"]}) for place in range(3)]
    np.testing.assert_allclose(run(three, values), sum(terms), rtol=1e-9)


@pytest.mark.parametrize("layer", ["FFN_l(z_{l-1})", "FFN^{(l)}(z_{l-1})"])
def test_a_stack_has_a_layer_for_each_step(layer):
    one = specialized("y = x + FFN(x)", {"x": (3,)})
    stack = specialized(f"z_0 = x; z_l = z_{{l-1}} + {layer}; y = z_L", {"x": (3,)}, constants={"L": 3})
    values = draw(stack)
    expected = values["x"]
    for place in range(3):
        expected = run(one, slices(values, "l", place) | {"x": expected})
    np.testing.assert_allclose(run(stack, values), expected, rtol=1e-9)


def test_a_numbered_layer_is_one_of_the_indexed_and_a_plain_one_is_apart():
    program = specialized("y = Linear(x, 1) + Linear_2(x, 1) + Σ_{i=1}^3 Linear_i(x, 1)", {"x": (2,)})
    code = "z = linear_i_W @ x + linear_i_b; y = linear_1_W @ x + linear_1_b + z[1] + z.sum(0)"
    assert_matches(program, code)


def test_heads_are_as_many_as_are_joined():
    formula = "MultiHead(X) = Concat(head_1, …, head_3) W^O; head_i = Attention(X W_i^Q, X W_i^K, X W_i^V)"
    code = "y = np.hstack([sp.softmax(X @ W_Q[i] @ (X @ W_K[i]).T / 2, -1) @ X @ W_V[i] for i in range(3)]) @ W_O"
    assert_matches(specialized(formula, {"X": (5, 2)}, outputs=2), code)
