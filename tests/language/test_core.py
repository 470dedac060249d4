"""Explicit texts as a person writes them, against NumPy."""

import random
import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

import mxjit
from mxjit.ir import reserved
from mxjit.ir.errors import Doubt, collecting_doubts
from mxjit.ir.interpreter import evaluate
from mxjit.language.core.parser import MAX_DEPTH, MAX_LENGTH
from mxjit.language.core.words import FUNCTIONS
from mxjit.reading import read

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "core.md"
HEAD = "input x ∈ ℝ^{5 × 3}\nparameter W ∈ ℝ^{3 × 3}\nparameter b ∈ ℝ^{3}\n"
RECURRENCE = "state h ∈ ℝ^{3}\nh[0] = b\nfor t = 1..5\n g[t] = W @ h[t - 1]\n h[t] = tanh(g[t] + x[t])\nend\ny = h[5]"


def scanned(step, start, rows):
    return np.array([start := step(start, row) for row in rows])


def value(text):
    rng = np.random.default_rng(0)
    values = {"x": rng.normal(size=(5, 3)), "W": rng.normal(size=(3, 3)), "b": rng.normal(size=3)}
    with collecting_doubts():
        reading = read(text, strict=True)
        return evaluate(reading.specialize({}).graph, values | dict(reading.constants))[reserved.RESULT], values


BODIES = {
    "y = x @ Wᵀ + b": lambda x, W, b: x @ W.T + b,
    "y = W * W * b": lambda x, W, b: W * W * b,
    "y = W^2 - -2^2 + 2^-1 + 8 / 4 / 2": lambda x, W, b: W**2 + 4 + 0.5 + 1,
    "y = outer(b, x[2]) + b @ b": lambda x, W, b: np.outer(b, x[1]) + b @ b,
    "y[j, t] = x[t, j] * t for j = 1..3, t = 1..5": lambda x, W, b: x.T * np.arange(1, 6),
    "u[k] = b[k + 1] for k = 0..2\ny = u[0]": lambda x, W, b: b[0],
    "y[t] = padded(x)[t - 1] for t = 1..5": lambda x, W, b: np.vstack([np.zeros(3), x[:-1]]),
    "y = Σ_{i = 1..3, j = 1..3}(where(j < i or j == i, W[i, j], 0))": lambda x, W, b: np.tril(W).sum(),
    "y = max_{t = 2..4}(prod_{j = 1..3}(x[t, j]))": lambda x, W, b: x[1:4].prod(1).max(),
    "y[t, j] = softmax(x[t, j], over=t) for t = 1..5, j = 1..3": lambda x, W, b: special.softmax(x, 0),
    "y = [x; W] + [b[1], b[2], 0]": lambda x, W, b: np.vstack([x, W]) + np.array([b[0], b[1], 0]),
    "y = x - mean(x, axis=0) + sum(x) +\n  logsumexp(x, axis=1, keep=1)  # two lines": lambda x, W, b: (
        x - x.mean(0) + x.sum() + special.logsumexp(x, 1, keepdims=True)
    ),
    "y = slice(x, 1, 3) @ inverse(W + identity(3))": lambda x, W, b: x[1:3] @ np.linalg.inv(W + np.eye(3)),
    "constant c ∈ ℝ^{2 × 3}, equal to [[1, 2, 3], [0, -1, 0.5]]\ny = c @ b": lambda x, W, b: (
        np.array([[1, 2, 3], [0, -1, 0.5]]) @ b
    ),
    RECURRENCE: lambda x, W, b: scanned(lambda h, row: np.tanh(W @ h + row), b, x)[-1],
    "state y ∈ ℝ^{3}\ny[6] = 0\nfor t = 5 down to 1\ny[t] = b * y[t + 1] + x[t]\nend": lambda x, W, b: scanned(
        lambda h, row: b * h + row, 0, x[::-1]
    )[::-1],
}  # fmt: skip


@pytest.mark.parametrize("body", BODIES)
def test_a_text_computes_what_it_says(body):
    got, values = value(f"{HEAD}{body}\nreturn y")
    np.testing.assert_allclose(got, BODIES[body](**values))


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# the model\n\n" + text.replace("\n", "  \n\n\t") + "\n",
        lambda text: text.replace("∈ ℝ", "in R").replace(" ×", ","),
    ],
)
def test_a_text_reads_alike_however_it_is_saved(resaved):
    text = f"{HEAD}{RECURRENCE}\nreturn y"
    np.testing.assert_array_equal(value(resaved(text))[0], value(text)[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = W b", "an operator is missing"),
        ("y = W @ c", "c is not declared or defined above"),
        ("y = u\nu = b", "u is not declared or defined above"),
        ("y = b\ny = x", "y already has a meaning"),
        ("y = bᵀ @ b", "has no transpose"),
        ("y = W @ x", "shape error"),
        ("y = b[0]", "shape error"),
        ("y[t] = x[t - 1] for t = 1..5", "padded"),
        ("y = Σ_{i = 1..3}(Σ_{j = 1..i}(W[i, j]))", "depends on another index"),
        ("y = sofmax(b)", "softmax"),
        ("y = normalize(b)", "needs its eps"),
        ("y = where(b, 1, 0)", "a number is no condition"),
        ("y = 1e999 * b", "outside the range"),
        ("constant c ∈ ℝ\ny = c * b", "has no value"),
        ("parameter c ∈ ℝ, starting at b\ny = c", "cannot start like this"),
        (RECURRENCE.replace("h[0] = b\n", ""), "lacks a starting value"),
        (RECURRENCE.replace("t - 1", "t + 1"), "not known yet"),
        (RECURRENCE.replace("y = h[5]", "y = g[5]"), "only inside its loop"),
        ("y = " + "exp(" * MAX_DEPTH + "b" + ")" * MAX_DEPTH, "inside each other"),
        ("#" * MAX_LENGTH, "the limit is"),
    ],
    ids=lambda text: text[:40],
)
def test_what_is_unsaid_or_wrong_is_refused(body, message):
    with pytest.raises(mxjit.Error, match=re.escape(message)):
        value(f"{HEAD}{body}\nreturn y")


def test_mangled_texts_are_read_or_refused():
    rng, read_anyway = random.Random(0), 0
    for _ in range(300):
        words = re.findall(r"\w+|.|\n", f"{HEAD}{rng.choice(list(BODIES))}\nreturn y")
        words[rng.randrange(3, len(words))] = rng.choice(["", *words])
        try:
            with collecting_doubts():
                read("".join(words)).specialize({})
            read_anyway += 1
        except mxjit.Error:
            pass
    assert 0 < read_anyway < 300


def test_a_named_size_follows_the_data():
    model = mxjit.compile("input x ∈ ℝ^{T × 2}\ny = Σ_{t = 1..T}(x[t]) / T\nreturn y", strict=True)
    for steps in (3, 6):
        x = torch.randn(4, steps, 2)
        torch.testing.assert_close(model(x), x.mean(1))


def test_an_unused_declaration_warns():
    with pytest.warns(Doubt, match="b is never used"):
        read(f"{HEAD}y = x @ W\nreturn y")


@pytest.mark.parametrize("formula", ["y = LSTM(x)", "y = Transformer(x, layers=2)", "y = W GELU(Conv(x, 4)) + b"])
def test_a_module_from_the_explicit_text_starts_and_computes_alike(formula):
    x, pasted = torch.randn(2, 6, 3), mxjit.compile(formula, hidden=8, seed=1, backend="eager")
    expected = pasted(x)
    kept = mxjit.compile(pasted.explicit(), strict=True, seed=1, backend="eager")
    torch.testing.assert_close(kept.state_dict(), pasted.state_dict())
    torch.testing.assert_close(kept(x), expected)
    assert kept.explicit() == pasted.explicit()


def test_strict_names_the_guess_and_the_way_out():
    with pytest.raises(mxjit.Error, match=r"(?s)strict forbids the guess.*explicit\(\)"):
        mxjit.compile("y = E/RT + x", strict=True)


def test_a_saved_fit_gives_a_text_that_fits_the_same_columns(tmp_path):
    dose = np.linspace(1, 9, 12)
    table = pd.DataFrame({"dose (mg)": dose, "other": -dose, "y": 2 * dose**0.5 * (1 + 0.01 * np.cos(5 * dose))})
    fit = mxjit.fit("log y = a + b log x", table, columns={"x": "dose (mg)"})
    fit.save(tmp_path / "model.mxjit")
    again = mxjit.fit(mxjit.load(tmp_path / "model.mxjit").explicit(), table, strict=True)
    slope, intercept = np.polyfit(np.log(dose), np.log(table["y"]), 1)
    np.testing.assert_allclose(again.predict(table), np.exp(intercept) * dose**slope, rtol=1e-7)


def function_table():
    usages = groupby(FUNCTIONS, lambda name: FUNCTIONS[name].usage(""))
    rows = (f"| {', '.join(f'`{name}`' for name in names)} | `{usage}` |\n" for usage, names in usages)
    return "".join(["| Functions | Take |\n|---|---|\n", *rows])


def test_the_manual_lists_the_functions_and_its_texts_are_explicit():
    manual = MANUAL.read_text("utf-8")
    assert manual.endswith(function_table())
    for text in re.findall(r"```text\n(.*?)```", manual, re.DOTALL):
        read(text, strict=True).specialize({"x": (7, 16) if "16" in text else (7, 3)} if "input x" in text else {})
