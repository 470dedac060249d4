"""Where an equation ends, which member of a chain it takes, and what becomes of the remarks beside it."""

import numpy as np
import pytest

import mxjit
from mxjit.ir.errors import collecting_doubts
from mxjit.reading import read
from tests.reading.meaning.support import run, specialized

SIGNED = r"\begin{cases} a x & \text{for } \text{sign}(x) = 1 \\ b & \text{otherwise} \end{cases}"
A, B = 0.7, 1.9


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (f"y =\n{SIGNED}", lambda x: A * x if x > 0 else B),
        (f"y = 1 +\n{SIGNED}", lambda x: 1 + (A * x if x > 0 else B)),
        (f"y = 3\n{SIGNED}", lambda x: 3 * (A * x if x > 0 else B)),
        (r"\begin{cases} u &= a x \\ y &= u + b \end{cases}", lambda x: A * x + B),
        ("y =\n\\frac{a x}{b + x} =\n\\frac{a}{1 + b/x}", lambda x: A * x / (B + x)),
        ("$$\ny = a x +\nb = b + a x\n$$", lambda x: A * x + B),
        (r"y &= \\ & a x + b", lambda x: A * x + B),
        (r"q(x) = \frac{q}{a} = a \frac{b x}{1 + b x}", lambda x: A * B * x / (1 + B * x)),
        (r"f(x) = p/q = r s = a x^2 + b", lambda x: A * x**2 + B),
        (r"x \mapsto g(x) = \tanh(a x + b)", lambda x: np.tanh(A * x + B)),
        (r"v(s, t)^2 = a^2 + 2 b x", lambda x: A**2 + 2 * B * x),
        (r"y = a x + b \text{ subject to } a > 0", lambda x: A * x + B),
    ],
)
def test_breaks_and_chains(formula, reference):
    program = specialized(formula, {"x": ()})
    assert set(program.shapes("param")) == {"a", "b"}
    for x in (-0.4, 1.3):
        assert run(program, {"x": x, "a": A, "b": B}) == pytest.approx(reference(x))


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (r"y = \sum_k - x_k^2 + 1", lambda x: 1 - (x**2).sum()),
        (r"y = \prod_k -x_k", lambda x: (-x).prod()),
        (r"y = \sum_{i \in \mathcal{A}} \sum_{j \in \mathcal{A}} x_i x_j^2", lambda x: x.sum() * (x**2).sum()),
    ],
)
def test_sums_with_a_sign_or_a_named_set(formula, reference):
    x = np.array([0.3, -1.2, 2.0])
    assert run(specialized(formula, {"x": (3,)}), {"x": x}) == pytest.approx(reference(x))


def doubts_of(formula):
    with collecting_doubts() as doubts:
        read(formula, inputs=["x"])
    return doubts


@pytest.mark.parametrize(
    ("equation", "remark"),
    [
        (r"z = W x + \exp(V x) \odot \epsilon", r"\epsilon \sim \mathrm{Laplace}(0, 1)"),
        ("y = a x + ε", "ε ~ N(3, 1)"),
        ("y = a x + ε", "ε ~ N(0, (c x)^2)"),
        ("y = a + b x + u_j + ε", "u_j ~ N(0, τ^2)"),
        ("y = a x^h", "0 < h < 2"),
        ("y = exp(-k_e x) - exp(-k_a x)", "k_a > k_e"),
        ("y = a x + b", "a, b > 0"),
        ("y = a x + b", "a + b = 1"),
        ("y = ∑_i w_i x_i", "w_i ≥ 0"),
        ("y = a x", "a ∈ ℝ_+"),
        ("y = a x^n", "n ∈ ℕ"),
        ("y = W x", "W is symmetric"),
    ],
)
def test_a_remark_without_effect_is_quoted(equation, remark):
    assert any(remark in doubt for doubt in doubts_of(f"{equation}, {remark}"))


@pytest.mark.parametrize(
    "formula",
    [
        "y = a x^h, x > 0",
        "y = a (x - x_0), x > x_0",
        "y_i = a x_i + ε_i, ε_i ~ N(0, σ²), i = 1, …, n",
        "y = a x, where a is the slope and x is a positive number",
        "y = W x, W ∈ ℝ^{2 × 3}, x ∈ [0, 1]^3, y ∈ ℝ^2",
    ],
)
def test_a_remark_on_the_data_needs_no_warning(formula):
    assert not doubts_of(formula)


def test_declarations_may_share_a_row_of_align():
    rows = r"y &= \tanh(x W_1) W_2 + x W_3 \\ "
    rows += r"W_1 \in \R^{3 \times 5}, W_2 \in \R^{5 \times 2}, W_3, Z \in \R^{3 \times 2} \\"
    formula = rf"\begin{{align}} {rows} \end{{align}}"
    assert specialized(formula, {"x": (3,)}).shapes("param") == {"W_1": (3, 5), "W_2": (5, 2), "W_3": (3, 2)}
    assert doubts_of(formula) == ["Z is declared but never used; check its spelling"]


@pytest.mark.parametrize("header", ["Salt.Conc.", "Dose..mg.", "Salt.Conc"])
def test_a_name_from_read_csv_stays_whole(header):
    x = np.arange(1.0, 7)
    with pytest.warns(UserWarning, match="linear model"):
        fit = mxjit.fit(f"Growth ~ {header}", {header: x, "Growth": 2 * x + 1}, progress=False)
    assert [fit.params["beta_0"], fit.params["beta_1"]] == pytest.approx([1, 2])
