"""Long formulas work, impossible ones are refused, and no text causes anything but an mxjit.Error."""

import contextlib
import random
import re

import numpy as np
import pytest

import mxjit
from tests.reading.meaning.fresh import FRESH
from tests.reading.meaning.support import draw, run, specialized
from tests.reading.meaning.test_cases import cases

PIECES = r"""
    x y t i j T n W I e ε 0 1 2 - + = _ ^ , ; · ⊙ * / ᵀ _i _t _{t-1} _{ij} _{t+1} _0 _T ^T ^{(t)} ^{-1} [-1] \sum_i
    \prod_{j<i} \cdots \exp \mathrm{softmax} LSTM(x) [x;h] \|x\| mean(x) Conv(x) (x>0) det(x) Attention(x,x,x) \infty
    1e308 0.5
"""


def test_a_sum_of_2000_terms():
    program = specialized("y = " + " + ".join(f"a_{{{k}}} \\cos({k} x)" for k in range(2000)), {"x": ()})
    values = draw(program)
    assert run(program, values) == pytest.approx(sum(values[f"a_{k}"] * np.cos(k * values["x"]) for k in range(2000)))


def test_a_chain_of_1000_equations():
    steps = "\n".join(f"u_{{{k + 1}}} = u_{{{k}}} + 1" for k in reversed(range(1000)))
    assert run(specialized(f"{steps}\nu_0 = x", {"x": ()}), {"x": 1}) == 1001


def test_functions_that_unroll_too_far_are_refused():
    doubling = "; ".join(f"f_{{{k + 1}}}(z) = f_{{{k}}}(z) + f_{{{k}}}(2z)" for k in range(40))
    with pytest.raises(mxjit.Error, match="written out"):
        specialized(f"f_0(z) = a z; {doubling}; y = f_{{40}}(x)", {"x": ()})


@pytest.mark.parametrize(
    "formula",
    [
        r"y = Wx, W \in \mathbb{R}^{1000000000 \times 5}",
        r"y = \sum_{k=1}^{10^{12}} x/k",
        r"y = \sum_{i=1}^{99999} \sum_{j=1}^{99999} \sin(x + i j)",
        "y = LSTM(x, 100000)",
    ],
)
def test_what_cannot_fit_in_memory_is_refused(formula):
    with pytest.raises(mxjit.Error, match="memory"):
        specialized(formula, {"x": (5,)})


def mangled(seed):
    rng = random.Random(seed)
    formula, shapes = rng.choice(SAMPLES)
    pieces = re.findall(r"\\[a-zA-Z]+|[_^]\{[^{}]*\}|[_^]\w|[a-zA-Z]{3,}|.", formula, re.DOTALL)
    for _ in range(rng.randint(0, 3)):
        place = rng.choice([k for k, piece in enumerate(pieces) if piece not in "(){}[] "] or [0])
        pieces[place : place + rng.randint(0, 1)] = rng.choice(
            [[], [f" {rng.choice(PIECES.split())} "], [rng.choice(pieces)]]
        )
    return "".join(pieces), shapes, rng


SAMPLES = [case[:2] for case in FRESH] + [
    (c.values[0]["formula"], c.values[0]["inputs"]) for c in cases("formulas.jsonl")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_mangled_text_gives_a_program_or_an_error(first):
    built = 0
    for seed in range(first, first + 250):
        with contextlib.suppress(mxjit.Error):
            built += try_mangled(seed)
    assert built > 40


def try_mangled(seed):
    formula, shapes, rng = mangled(seed)
    reading = mxjit.reading.read(formula)
    assert reading.explanation
    choices = [(), (3,), (4, 3), (2, 3, 3)]
    given = {
        name: shapes[name] if name in shapes and rng.random() < 0.8 else rng.choice(choices)
        for name in reading.input_names
    }
    program = reading.specialize(given, hidden=4, result_shape=rng.choice([None, None, (), (3,)]))
    assert tuple(program.shapes("param")) == reading.parameters
    assert program.inits.keys() == set(reading.parameters)
    return run(program, draw(program)).shape == program.result_shape


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y (-1)_k = w_k x", "depends on the index k"),
        ("y ~ ^{(t)} (x^p)", "formula error"),
        (r"y = \frac 1e308 b x", "formula error"),
    ],
)
def test_mangled_texts_that_are_refused(formula, cause):
    with pytest.raises(mxjit.Error, match=cause):
        mxjit.reading.read(formula)
