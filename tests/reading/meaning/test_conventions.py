"""What readers take as understood, against NumPy, and the guess that each such reading leaves."""

# ruff: noqa: E501
import pytest

from mxjit.ir.errors import Doubt, FormulaError
from mxjit.reading import read
from tests.reading.meaning.support import assert_matches, specialized

S, V, M = {"x": ()}, {"x": (3,)}, {"x": (5, 3)}
NORMAL = "(x - x.mean())/np.sqrt(x.var() + 1e-5)"

# fmt: off
CASES = [
    # Bars around a whole vector or matrix.
    ("y = exp(-γ |x - c|^2)", V, "y = np.exp(-gamma*np.sum((x - c)**2))", "is the norm"),
    ("y = exp(-γ |x - c|^2)", S, "y = np.exp(-gamma*(x - c)**2)", ""),
    ("y = exp(-‖x - c‖^2)", S, "assert c.shape == (); y = np.exp(-(x - c)**2)", ""),
    ("y = w·x/(|w| |x|)", V, "y = w @ x/np.sqrt((w @ w)*(x @ x))", "is the norm"),
    ("y = abs(x)^2 + mean(|x|^2) + x/|x|", V, "y = x*x + np.mean(x*x) + np.sign(x)", ""),
    ("y = (x - μ)^T Σ^{-1} (x - μ)/((2π)^{d/2} |Σ|)", V, "y = (x - mu) @ np.linalg.solve(Sigma, x - mu)/(2*np.pi)**1.5/np.linalg.det(Sigma)", "determinant"),
    # Statistics, their counts and their gains.
    (r"\mathrm{LN}(x) = γ \frac{x - μ}{\sqrt{σ^2 + ε}} + β", V, f"assert gamma.shape == beta.shape == (3,); y = gamma*{NORMAL} + beta", "mean and deviation"),
    ("y = γ (x - μ)/σ + β", S, "y = gamma*(x - mu)/sigma + beta", "mu and sigma are parameters"),
    ("y = x/sqrt(‖x‖^2/d + ε) · g", V, "assert g.shape == (3,); y = g*x/np.sqrt(np.mean(x*x) + 1e-5)", "g has an entry for each"),
    ("y = w · (x/std(x))", V, "y = w @ x/x.std()", "inner product"),
    ("y = exp(-‖x - c‖/d)", V, "y = np.exp(-np.linalg.norm(x - c)/d)", ""),
    # Noise.
    ("y = a + b*x + error", S, "y = a + b*x", "noise"),
    ("y = exp(a + b x + ε)", S, "y = np.exp(a + b*x)", "noise"),
    ("y = a x^b e^ε", S, "y = a*x**b", "noise"),
    ("s_t = a s_{t-1} + x_t + w_t; y = s_T", {"x": (2,)}, "y = a*x[0] + x[1]", "noise"),
    ("y = a x + σ ε", S, "y = a*x + sigma*epsilon", "epsilon is a parameter"),
    ("y = a + b x + c x^2 + d x^3 + e", S, "y = a + b*x + c*x**2 + d*x**3 + e", ""),
    ("y = 1/(exp((x - ε)/T) + 1) + 1/(1 + exp(x + ε))", S, "y = 1/(np.exp((x - epsilon)/T) + 1) + 1/(1 + np.exp(x + epsilon))", ""),
    ("y = a x/(1 - ε)", S, "y = a*x/(1 - epsilon)", ""),
    ("y = a x/(1 + ε)", S, "y = a*x/(1 + epsilon)", ""),
    ("y = a/(1 - σ(x) + ε)", S, "y = a/(1 - sp.expit(x) + 1e-5)", "1e-05"),
    # One letter with two meanings.
    ("V = Vm x/(K + x)", S, "y = V_m*x/(K + x)", "the name V_m"),
    ("C(x) = exp(-k x)/V; k = CL/V", S, "y = np.exp(-CL/V*x)/V", "the name CL"),
    ("N(x) = K/(1 + C e^{-x}); C = K/N(0) - 1", S, "y = K/(1 + (K/N_0 - 1)*np.exp(-x))", "N_0"),
    ("y = a*E^(-b*x)", S, "y = a*np.exp(-b*x)", "Euler"),
    (r"y = \sum_{i=0}^2 c_i x^i + c_3/x", S, "y = c[0] + c[1]*x + c[2]*x*x + c[3]/x", ""),
    (r"y = ⟨u, x⟩ + 1, ⟨u, x⟩ = \sum_i u_i x_i^2", V, "y = u @ x**2 + 1", ""),
    (r"q_e = x_e / \sum_j x_j", V, "y = x/x.sum()", ""),
    ("y = π + (1 - π) e^{-x}", S, "y = pi + (1 - pi)*np.exp(-x)", "π is a parameter"),
    (r"y = α + \sum_j α_j x_j", V, "y = alpha + alpha_i @ x", "another array"),
    ("μ_a = μ_a^0 + ln x", S, "y = mu_a_0 + np.log(x)", ""),
    ("y = a b^{(x)}", S, "y = a*b**x", ""),
    ("V = a R^{(t-1)}", {"t": ()}, "y = a*R**(t - 1)", ""),
    ("P_n = P_0 (1 + r)^n", {"n": ()}, "y = P_0*(1 + r)**n", "the input is n"),
    ("z = w_0 x_0 + w_1 x_1 + ... + w_m x_m", V, "y = w @ x", ""),
    ("z = w_0 x_0 + w_2 x_2 + ... + w_4 x_4 + b", {"x_0": (), "x_2": (), "x_4": ()}, "y = w_0*x_0 + w_2*x_2 + w_4*x_4 + b", ""),
    (r"z = w_0 x_0 + \sum_{i=1}^m w_i x_i", V, "y = w_0*x_0 + w @ x", "x_0 is a parameter"),
    ("m = Xb + c", {"X": (3,)}, "y = X @ b + c", "inner product"),
    ("Q = XWQ; Z = Q Q^T", {"X": (5, 3)}, "y = X @ WQ @ WQ.T @ X.T; assert WQ.shape == (3, 4)", ""),
    ("f(p, q) = p · q^T", {"p": (3,), "q": (3,)}, "y = p @ q", "one number"),
    ("y = sum(w * x) + b", V, "y = w @ x + b", "w has an entry for each"),
    (r"y = \sum_{i=1}^p β_i x_i + β_{p+1}", V, "y = beta @ [*x, 1]", ""),
    ("e^{(t)} = a x^{(t)}; y^{(t)} = e^{(t)} + e^{(t-1)}", {"x": (2,)}, "y = a*np.cumsum(x)", ""),
    # A vector that is given for each step.
    ("y = x + W_2 tanh(W_1 x + b)", M, "y = x + np.tanh(x @ W_1.T + b) @ W_2.T", "each row"),
    ("y = softmax(w^T x) x", M, "y = sp.softmax(x @ w) @ x", "each row"),
    ("y = W X", {"X": (5, 3)}, "y = W @ X", "mixes the rows"),
    ("y = [c; X] + P", {"X": (5, 3)}, "assert P.shape == (6, 3); y = np.vstack([c, X]) + P", "P is a matrix"),
    ("y = X [K; X]^T", {"X": (5, 3)}, "assert K.shape == (4, 3); y = X @ np.vstack([K, X]).T", ""),
    ("y = chunk(x, 0, 3) * chunk(x, 2, 3)", {"x": (2, 6)}, "y = x[:, :2]*x[:, 4:]", ""),
    ("y = FFN(x)", M, "y = np.maximum(x @ ffn_1_W_1.T + ffn_1_b_1, 0) @ ffn_1_W_2.T + ffn_1_b_2; assert y.shape == (5, 3)", ""),
    ("y = tanh(W X + b)", {"X": (5, 3)}, "y = np.tanh(X @ W.T + b)", "each row"),
    (r"y = x / \sum_j x_j", M, "y = x/x.sum(1, keepdims=True)", "each row"),
    (r"y = tanh(\sum_j x_j)", M, "y = np.tanh(x.sum(0))", ""),
    ("y = V tanh(W (x - c)) + c", V, "assert c.shape == (3,); y = V @ np.tanh(W @ (x - c)) + c", ""),
    ("[u, v] = W x; y = u^T v", V, "assert W.shape == (8, 3); y = (W[:4] @ x) @ (W[4:] @ x)", "one size"),
    # What a product is used for.
    (r"y_i = \sum_j exp(x_i x_j^T) x_j", M, "y = np.exp(x @ x.T) @ x", "row times a column"),
    ("S_t = S_{t-1} + x_t^T x_t; y = S_T", M, "y = x.T @ x", "column times a row"),
    ("y = W_3 (tanh(W_1 x) · (W_2 x))", V, "y = W_3 @ (np.tanh(W_1 @ x)*(W_2 @ x))", "entry by entry"),
    ("y = x × σ(W x)", V, "y = x*sp.expit(W @ x)", "entry by entry"),
    ("y = σ(w x + b)", V, "y = sp.expit(w*x + b)", "w is one number"),
    ("S = X X^T; y = S d^{-1/2} + B", {"X": (5, 3)}, "y = X @ X.T/3**0.5 + B", "width of the keys"),
    ("y = (X X^T)/τ + B", {"X": (5, 3)}, "assert B.shape == (5, 5); y = X @ X.T/tau + B", "B is a matrix"),
    ("f(D, x) = D^{-1/2} x", {"D": (3, 3), "x": (3,)}, "y = x/np.sqrt(np.diag(D))", "diagonal"),
    ("y = W (I - x x^T)", V, "y = W @ (np.eye(3) - np.outer(x, x))", "identity"),
    (r"y = \begin{bmatrix} a & b \end{bmatrix} \begin{bmatrix} x \\ 1 \end{bmatrix}", S, "y = a*x + b", ""),
    ("y = [1, x, x^2] β", S, "y = beta @ [1, x, x*x]", "inner product"),
    ("y = x^T A x", M, "y = x.T @ A @ x", ""),
    ("y_t = x_t + p_t", M, "assert p.shape == (5, 3); y = x + p", ""),
    # Declarations that speak of columns, of the batch or of one step.
    ("x ∈ ℝ^{d×1}, b ∈ ℝ^{2×1}; y = W x + b", V, "assert W.shape == (2, 3); y = W @ x + b", ""),
    ("b ∈ ℝ^{2×1}; y = W x + b", {"x": (3, 1)}, "assert W.shape == (2, 3); y = W @ x + b", ""),
    ("X ∈ ℝ^{B×T×d}, W ∈ ℝ^{d×d}; y = X W", {"X": (5, 3)}, "y = X @ W", "last sizes"),
    ("x ∈ ℝ^d, W ∈ ℝ^{2d×d}; y = W x", M, "assert W.shape == (6, 3); y = x @ W.T", "last sizes"),
    ("X ∈ ℝ^{n×d}, w ∈ ℝ^d; y = X w", {"X": (3,)}, "y = X @ w", "last sizes"),
    ("h_t ∈ ℝ^h; h_t = tanh(W x_t + U h_{t-1})", {"x": (1, 3)}, "y = np.tanh(x @ W.T)", ""),
    # Superscripts and bounds.
    ("h^1 = tanh(W^1 x + b^1); y = W^2 h^1 + b^2", V, "y = W_2 @ np.tanh(W_1 @ x + b_1) + b_2", "superscripts"),
    ("z = σ(W^z x + b^z); y = z ⊙ (U^z x)", V, "y = sp.expit(W_z @ x + b_z)*(U_z @ x)", "W^z is a name"),
    ("h^t = a h^{t-1} + x^t", {"x": (2,)}, "y = [x[0], a*x[0] + x[1]]", "superscripts"),
    ("y = c t^0 + a t^1 + b^2 t^2", {"t": ()}, "y = c + a*t + b*b*t*t", ""),
    ("h^0 = c; h^t = a h^{t-1} + x^t", {"x": (1,)}, "y = a*c + x[0]", ""),
    (r"y = \sum_{0 \le k < 3} a_k x^k", S, "y = a[0] + a[1]*x + a[2]*x*x; assert len(a) == 3", ""),
    (r"y = \sum_{1 \le i < j \le n} x_i x_j / n", V, "y = np.triu(np.outer(x, x), 1).sum()/3", ""),
    (r"y_i = \sum_{k=-1}^1 w_k x_{i+k}", {"x": (5,)}, "y = np.correlate(x, w, 'same')", "zero where"),
    ("s = σ(W x); y_c = 2 s_c", V, "y = 2*sp.expit(W @ x)", ""),
    ("y = W^{[1]T} x + b^{[1]}", V, "y = W_1.T @ x + b_1", ""),
    (r"p_k = x_k / \sum_{j=0}^{K-1} x_j", V, "y = x/x.sum()", ""),
    (r"z_i = 2 x_i; y = \sum_{i=0}^{n-1} i z_i + \sum_j z_j", V, "y = 2*np.arange(3) @ x + 2*x.sum()", ""),
    (r"p(y = k | x) = softmax_k(w_k^T x)", V, "y = sp.softmax(w @ x)", ""),
    (r"u_j = 2 x_j; α_i = softmax(x_i^T u_j)_j; y_i = \sum_j α_{ij} x_j", M, "y = sp.softmax(2*x @ x.T, axis=1) @ x", ""),
    # Weights as code names them.
    ("q = x @ Wq; y = np.dot(Wx, x) + q", V, "y = W_x @ x + x @ W_q", "the name W_q"),
    ("h[t] = np.tanh(np.dot(Wxh, x[t]) + np.dot(Whh, h[t-1]) + bh)", {"x": (1, 3)}, "assert Whh.shape == (4, 4); y = [np.tanh(Wxh @ x[0] + bh)]", ""),
    ("y = (silu(x @ gate) * (x @ up)) @ down", V, "assert up.shape == (3, 4); y = (x @ gate*sp.expit(x @ gate)*(x @ up)) @ down", "up is a matrix"),
    ("y = x + x @ lora_A @ lora_B", V, "y = x + x @ lora_A @ lora_B; assert lora_B.shape == (4, 3)", ""),
    ("q = x @ u; y = q @ q.T", M, "y = x @ u @ u.T @ x.T; assert u.shape == (3, 4)", "u is a matrix"),
    ("y = softmax(x @ w)", V, "y = sp.softmax(x @ w)", "w is a matrix"),
    ("y = softmax(x @ w) @ x", M, "assert w.shape == (3,); y = sp.softmax(x @ w) @ x", ""),
    ("y = x/x.std(-1, keepdim=True) * (1 + weight)", M, "assert weight.shape == (3,); y = x/x.std(1, ddof=1, keepdims=True)*(1 + weight)", "n - 1"),
    (r"y_i = γ_i x_i / \sum_j x_j", M, "y = gamma*x/x.sum(1, keepdims=True)", "each row"),
    (r"P(Y = k) = e^{β_{k0} + β_{k1} x} / \sum_l e^{β_{l0} + β_{l1} x}", S, "y = sp.softmax(beta_0 + beta_1*x)", ""),
    (r"P(y = c | x) = e^{z_c} / \sum_j e^{z_j}; z_c = w_c^T x", V, "y = sp.softmax(w @ x)", ""),
    ("y_i = X_i β", {"X": (3,)}, "y = X @ beta", "numbers the samples"),
    ("y_i = X_i β", {"X": ()}, "y = X*beta", "numbers the samples"),
    ("y_i = β x_i", V, "y = beta*x", "within each sample"),
    (r"y = \sum_{i=1}^2 f_i x/τ_{Di}", S, "y = x*(f[0]/tau_D[0] + f[1]/tau_D[1])", "is an index"),
    # Steps and layers.
    ("z = σ(x_t + h_{t-1}); g = 2z; u = a x_t; h_t = g u", {"x": (2,)}, "h = 2*sp.expit(x[0])*a*x[0]; y = [h, 2*sp.expit(x[1] + h)*a*x[1]]", ""),
    ("s_t = x_t + a s_{t-L}; L = 2", V, "y = x + [0, 0, a*x[0]]", ""),
    ("h_t = RNN(2 x_t, h_{t-1})", {"x": (2, 3)}, "h = np.tanh(rnn_1_W @ (2*x[0]) + rnn_1_b); y = [h, np.tanh(rnn_1_W @ (2*x[1]) + rnn_1_U @ h + rnn_1_b)]", ""),
    ("H = RNN(x); y = H w", {"x": (1, 3)}, "y = np.tanh(rnn_1_W @ x[0] + rnn_1_b) @ w", "every step"),
    ("h_t = w^T h_{t-1} + x_t; y = h_T", {"x": (1,)}, "y = np.full(4, x[0])", "are equal"),
    ("y_t - μ = φ (y_{t-1} - μ) + ε_t", {"y": (3,)}, "y = mu + phi*(y[-1] - mu)", "next value"),
    ("s_t - s_{t-1} = a x_t", {"x": (3,)}, "y = a*np.cumsum(x)", ""),
    (r"y = \sum\sum_{i<j} x_i x_j", V, "y = np.triu(np.outer(x, x), 1).sum()", ""),
    ("y_i = f(x_i) + ε_i; f(x) = a x", S, "y = a*x", "numbers the samples"),
    ("x = x + tanh(W x)", V, "y = x + np.tanh(W @ x)", "in the order written"),
    ("h = 2x; x = h + 1; y = x^2", S, "y = (2*x + 1)**2", "in the order written"),
    (r"y[n] = x[n] - \sum_{k=1}^2 a_k y[n-k]", {"x": (6,)}, "import scipy.signal; y = scipy.signal.lfilter([1], [1, *a], x)", ""),
    ("h_t = a h_{(t-1)} + x_t", {"x": (2,)}, "y = [x[0], a*x[0] + x[1]]", ""),
    ("s_t = a s_{t-1} + x_t; ŷ_{t+h} = h s_t", {"x": (2,)}, "y = h*np.array([x[0], a*x[0] + x[1]])", "only names"),
    ("h^{(k)} = tanh(W h^{(k-1)}) + h^{(k-1)}", {"h": (3,)}, "y = np.tanh(W @ h) + h", "one layer"),
    ("h_0 = x; h_l = tanh(W_l h_{l-1}), l = 1, …, 2", V, "y = np.tanh(W[1] @ np.tanh(W[0] @ x))", "last layer"),
]
# fmt: on


@pytest.mark.parametrize(("formula", "shapes", "code", "guess"), CASES, ids=[case[0] for case in CASES])
def test_reading(formula, shapes, code, guess):
    program = specialized(formula, shapes)
    assert program.shapes("data") == shapes
    assert_matches(program, code, positive="all")
    assert guess in program.explanation.partition("guess:")[2]


def test_given_weights_multiply_as_written():
    assert_matches(specialized("y = W x", M, shapes={"W": (2, 5)}), "y = W @ x")


def test_an_input_that_always_has_a_subscript_is_an_array():
    program = specialized("g(F_c) = γ_c · F_c + β_c", {"F": (3,)}, inputs=["F"])
    assert_matches(program, "assert gamma.shape == (3,); y = gamma*F + beta")


def test_an_index_that_no_term_uses_is_doubted():
    with pytest.warns(Doubt, match="no term of this sum depends on k"):
        read(r"y = \sum_{k=1}^3 a_{peak} x")


@pytest.mark.parametrize(
    ("formula", "warning"),
    [
        (r"y = k \exp(\sum_i k_i x_i)", "k without an index is the whole array"),
        (r"y = a \sum_i a_i x_i", "a_i is another array than a"),
        ("q(T) = ε σ (T^4 - a T_0^4)", "the function sigmoid"),
        ("E(T) = a - b T [K]", "remove it if it is a unit"),
        ("y = a (x + 1)½", "for a root"),
        ("y = a*x + 0.5d1*z", "for a product"),
        ("y = k x  (K1)", "the equation's number"),
        ("y = a x  (dose-base)", "a caption"),
        ("y = a*z + b, where z is dose/weight", "a remark"),
        ("y = a x + ε_p", "is noise"),
        ("y = a + b*u; u ~ x + z", "a linear model"),
    ],
)
def test_a_doubtful_reading_warns(formula, warning):
    with pytest.warns(Doubt, match=warning):
        read(formula)


def test_a_choice_after_an_operator_is_refused():
    with pytest.raises(FormulaError, match="needs brackets"):
        read("y = c + if (x > 0) a else b")


def test_a_declared_gain_leaves_the_input_a_vector():
    reading = read(r"y = γ ⊙ (x - μ); μ = \frac{1}{d} \sum_i x_i; γ ∈ ℝ^d")
    assert reading.inputs[0].least_rank == 1
    assert_matches(reading.specialize({"x": (5,)}), "y = gamma*(x - x.mean())")
