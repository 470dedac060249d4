"""Whole messages are kept in errors.txt. Run with UPDATE_SNAPSHOTS=1 to write it anew."""

import os
from pathlib import Path

import pytest

from mxjit import Error
from mxjit.reading.syntax import parse
from mxjit.reading.syntax.pieces import MAX_LENGTH

WRONG = [
    "$$  $$",
    "y = σ(W₂·ReLU(W₁x+b₁+b₂)",
    "y = a*exp(-(x - m]^2)",
    "y = a x)",
    "y = a|x - b",
    r"y = \begin{cases} x & x > 0 \\ 0 & \text{otherwise}",
    "y = sofmax(Wx + b)",
    "y = x + Sublayer(x)",
    "y = g(Wx + b)",
    r"y = a\sqr{x}",
    r"y = \alphax + b",
    r"y = \mW x",
    r"y = \frac{a x + b}",
    "y = \frac{a}{1 + x}",
    "y = a \tanh(x)",
    "h = Wx\ny = a*h +",
    "y =",
    "y = a * / x",
    "y = a*exp() + x",
    "y = 2 sin + x",
    "y = pow(x)",
    r"y = \int e^{-t^2}\,dt",
    r"y = a \frac{dN}{dt}",
    "x = -b ± c",
    "y ~ (x1 + x2)^2",
    "y ~ Gamma(a*x)",
    "glm(y ~ x, family = inverse.gaussian)",
    "y = x > 0 ? x",
    "y = np.deg2rad(x, 2)",
    "y = a x 其中",
    "def f(x, a):\n    y = 0\n    for k in range(3):\n        y += a*x**k\n    return y",
    "def f(x, a):\n    if x > 0:\n        if x > 1:\n            return a\n    return 0",
    "def f(x, a):\n    u = x\n    if x > 0:\n        u = a*x\n        return u*u\n    return u",
    "y = 0,5 x",
    "y = 1 000 x",
    "y = 1e999 x",
    "y = a x § b",
    "y = W[:, 1]",
    "y = mx + b if x is positive",
    r"y = \sum_{j \in N(i, k)} x_j",
    r"\def\a{\a\a} y = \a",
]


def message(text):
    with pytest.raises(Error) as caught:
        parse(text)
    return str(caught.value)


def test_whole_messages():
    snapshot = Path(__file__).with_name("errors.txt")
    messages = "\n\n".join(map(message, WRONG)) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(messages, "utf-8")
    assert messages == snapshot.read_text("utf-8")


@pytest.mark.parametrize(
    "right",
    [
        "(" * 500 + "x" + ")" * 500,
        "x^" * 500 + "x",
        "\\sqrt" * 500 + " x",
        "sin " * 500 + "x",
        "|a+" * 500 + "x" + "|" * 500,
        "x" + ".exp()" * 500,
        "x" + "!'" * 500,
        "x" + "_a" * 500,
    ],
    ids=range(8),
)
def test_deep_nesting_is_refused(right):
    assert "nested too deeply" in message("y = " + right)


def test_nesting_below_the_limit_is_read():
    assert parse("y = " + "(" * 60 + "x" + " + 1)x" * 60).equations


def test_a_text_past_the_limit_is_refused():
    assert "the limit is 100,000" in message("y = x" + " " * MAX_LENGTH)
