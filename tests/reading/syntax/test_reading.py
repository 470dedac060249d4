"""Formulas as people write them, each beside the reading that a careful reader would give (model-written)."""

import json
from pathlib import Path

import pytest

from mxjit.language.tree import Call, Number, Power, Product, Subscript, Sum, Symbol, name_of, walk
from mxjit.reading.rules import recording
from mxjit.reading.syntax import canonical_name, parse, to_text
from mxjit.reading.syntax.parsing.grammar import build_parser

READINGS = [json.loads(line) for line in Path(__file__).with_name("readings.jsonl").read_text("utf-8").splitlines()]


def right(text, names=()):
    return parse(text, names).equations[0].right


def test_the_grammar_has_no_conflicts():
    assert build_parser(strict=True).options.strict


@pytest.mark.parametrize("case", READINGS, ids=lambda case: ascii(case["text"][:30]))
def test_reading(case):
    with recording() as guesses:
        formula = parse(case["text"])
    assert to_text(formula, bracketed=False) == case["reading"]
    assert any(guess.warn for guess in guesses) == case["warns"]


def test_the_tree_of_a_parabola():
    a, b, x = map(Symbol, "abx")
    terms = (Product((" ",), (a, Power(x, Number(2)))), Product(("*",), (b, Call("sin", (x,)))))
    assert right("y = ax² - b*sin x") == Sum(("+", "-"), terms)


@pytest.mark.parametrize(
    "spelling",
    [
        "y = σ(W₂·ReLU(W₁x+b₁)+b₂)",
        r"$$\mathbf{y} = \sigma\left(W_{2} \cdot \operatorname{ReLU}\big(W_1 \vec x + b_1\big) + b_2\right).$$",
        "𝐲 = 𝜎(𝐖₂⋅ReLU\u2061(𝐖₁𝐱\u200b + 𝐛₁)\xa0+ 𝐛₂)",
        "```math\ny = sigmoid(W2·torch.nn.functional.relu(W1 x + b1) + b2)\n```",
    ],
)
def test_spellings_give_one_tree(spelling):
    assert parse(spelling) == parse("y = sigmoid(W_2 · relu(W_1 x + b_1) + b_2)")


def test_a_subscript_keeps_both_readings():
    assert right("W_{ij}") == Subscript(Symbol("W"), "ij", (Symbol("i"), Symbol("j")))
    assert right(r"V_\max") == Subscript(Symbol("V"), "max", ())
    assert right("h_{t-1}") == Subscript(Symbol("h"), None, (Sum(("+", "-"), (Symbol("t"), Number(1))),))


@pytest.mark.parametrize("name", ["hp", "Sepal.Length", "max_temp", "body mass", "durée", "x1", "Km", "mean", "体重"])
def test_a_given_name_stays_whole(name):
    term = right(f"y = b + 2 {name}", [name]).terms[1]
    assert name_of(term.factors[1]) == canonical_name(name)
    assert len(term.factors) == 2


@pytest.mark.parametrize(
    ("spellings", "name"),
    [("W₁ W1 W_1 W_{1} W^{(1)}", "W_1"), (r"α \alpha alpha", "alpha"), (r"ŷ \hat{y}", "y_hat"), ("ΔG", "Delta_G")],
)
def test_canonical_names(spellings, name):
    assert {canonical_name(spelling) for spelling in spellings.split()} == {name}


@pytest.mark.parametrize("header", ["dose (mg)", "µg/L", "m²", "{", "", "a'b"])
def test_other_headers_are_their_own_names(header):
    assert canonical_name(header) == header


def test_spans_point_into_the_original_text():
    text = "% note\n𝐲 = \\frac{𝐖₁x}{\\alpha} + e²"
    written = {text[node.span.start : node.span.end] for node in walk(right(text))}
    assert {"𝐖₁", "𝐖₁x", "\\alpha", "e²", "\\frac{𝐖₁x}{\\alpha}"} <= written


def test_a_guess_says_what_was_read_and_how_to_write_the_other():
    with recording() as guesses:
        parse("k = A e^{-E/RT}")
    (guess,) = (guess for guess in guesses if guess.warn)
    assert (guess.chosen, guess.otherwise) == ("E/RT is read as E/(RT)", "write (E/R) T to divide by less")


def test_a_long_sum_is_flat():
    assert len(right("y = " + " + ".join(f"a_{{{n}}} x^{{{n}}}" for n in range(2000))).terms) == 2000


def test_every_shared_case_parses(shared):
    for file in ("formulas", "stability", "traps"):
        for line in filter(None, (shared / "cases" / f"{file}.jsonl").read_text("utf-8").split("\n")):
            assert parse(json.loads(line)["formula"]).equations


def test_the_probability_of_an_inequality_is_a_signature():
    left = parse(r"P(y \le k) = \sigma(\theta - w x)").equations[0].left
    assert (left.name, to_text(left.outcome)) == ("P", "y <= k")
