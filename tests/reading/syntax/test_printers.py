from xml.etree import ElementTree

import pytest

from mxjit.reading.syntax import dump, parse, substitute, to_latex, to_mathml, to_text


def test_text_shows_every_grouping():
    assert to_text(parse("y = -ax^2/2b + r ⊙ W·h")) == "y = -((a x²) / (2 b)) + (r ⊙ (W · h))"


def test_the_dump_is_indented():
    lines = ["Equation", "  Symbol y", "  Sum + -", "    Call exp", "      Symbol x", "    Number 2"]
    assert dump(parse("y = exp(x) - 2").equations[0]).splitlines() == lines


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("y = (a + x)/sqrt(beta_1)", r"y = \frac{a + x}{\sqrt{\beta_{1}}}"),
        ("ŷ = sum_{i=1}^n |x_i|^2", r"\hat{y} = \sum_{i = 1}^{n} \left| x_{i} \right|^{2}"),
        ("y = 2.5e-7 * `a_b%`", r"y = 2.5 \times 10^{-7} \cdot a_{\mathrm{b\%}}"),
        ("y = x if x >= 0 else 0", r"y = \begin{cases} x & \text{if } x \ge 0 \\ 0 & \text{otherwise} \end{cases}"),
    ],
)
def test_latex(text, latex):
    assert to_latex(parse(text)) == latex


def test_mathml_elements_point_into_the_text():
    text = "y = σ(W₁x) / 2"
    root = ElementTree.fromstring(to_mathml(parse(text)))
    shown = {
        text[int(element.get("data-start")) : int(element.get("data-end"))]: "".join(element.itertext())
        for element in root.iterfind(".//*[@data-start]")
    }
    assert shown["W₁x"] == "W1x"
    assert shown["σ(W₁x)"] == "σ(W1x)"
    assert root.find(".//mfrac") is not None


def test_mathml_shows_names_as_text():
    root = ElementTree.fromstring(to_mathml(parse("y = a*`<b>x&y</b>`")))
    assert root.find(".//b") is None
    assert "<b>x&y</b>" in "".join(root.itertext())


@pytest.mark.parametrize(
    ("text", "values", "fitted"),
    [
        ("y = mx + b", {"m": -1.23456, "b": -2}, "y = -1.235 x - 2"),
        ("y = a - b*x", {"a": 1, "b": -3}, "y = 1 + 3 * x"),
        ("y = A e^{-kt}", {"A": 2, "k": -0.5}, "y = 2 e^{0.5 t}"),
        ("y = ab x^c + c^2", {"a": 2, "b": 3, "c": -1}, "y = 2 · 3 · x^{-1} + (-1)²"),
        ("y = (x - x0)/K_m + m", {"x_0": -4, "K_m": 5, "m": 6}, "y = (x + 4) / 5 + 6"),
        ("y = a f(x); f(a) = a + b", {"a": 2, "b": 3}, "y = 2 f(x); f(a) = a + 3"),
    ],
)
def test_substitution_tidies_signs(text, values, fitted):
    assert to_text(substitute(parse(text), values, digits=4), bracketed=False) == fitted


def test_a_large_round_number_prints_with_an_exponent():
    assert to_text(parse("y = 9762570000000 + 20000000 + 12345678 + 5000")) == "y = 9.76257e12 + 2e7 + 12345678 + 5000"
