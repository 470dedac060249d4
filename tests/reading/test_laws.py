"""The laws of reading, as seeded properties of every formula in the corpus."""

import itertools
import random
import re
from functools import cache

import numpy as np
import pytest

import mxjit
from mxjit.ir import reserved
from mxjit.ir.errors import collecting_doubts
from mxjit.ir.interpreter import evaluate
from mxjit.language.core.words import named, spelt
from mxjit.language.vocabulary import word_set
from mxjit.reading import read
from mxjit.reading.rules import recording
from tests.reading.corpus import cases, describe, differences, specialized, summary, value_of

PARTS = 8
# Each of these means something in a pasted formula.
LOADED_NAMES = sorted(word_set("e pi x X W b T t i I E epsilon sigma gamma d_k n y y_hat h_0 W_1 w M exp LSTM R dx"))


@pytest.fixture(scope="module", params=range(PARTS))
def corpus(request):
    """Each case that can be read, with its reading, program, warnings and guesses."""
    found = []
    for case in cases()[request.param :: PARTS]:
        if "refused" not in case["reading"]:
            with recording() as guesses:
                found.append((case, *specialized(case), guesses))
    return found


def test_each_formula_keeps_its_reading(corpus):
    changed = {case["formula"]: differences(case["reading"], summary(*read[:3])) for case, *read in corpus}
    assert not {formula: changes for formula, changes in changed.items() if changes}


def test_each_refused_formula_stays_refused():
    assert not [case for case in cases() if "refused" in case["reading"] and "refused" not in describe(case)]


def structure(graph, interned, names=None):
    """Numbers that two graphs share only if they do the same ops in the same order, however they share values."""
    numbers = {}
    for node in graph.nodes:
        attrs = {key: structure(value, interned) if key == "body" else value for key, value in node.attrs.items()}
        attrs |= {"name": names[attrs["name"]]} if attrs.get("name") in (names or ()) else {}
        attrs |= {"states": [size for _, size in attrs["states"]]} if "states" in attrs else {}  # named for messages
        key = (node.op.name, repr(sorted(attrs.items())), *(numbers[arg] for arg in node.args))
        numbers[node] = interned.setdefault(key, len(interned))
    return tuple(numbers[node] for node in (*graph.inputs, *graph.outputs.values()))


def strictly(text):
    with collecting_doubts() as doubts:
        reading = read(text, strict=True)
        program = reading.specialize({})
    assert not doubts, text
    return reading, program


def renamed(text, reading, rng):
    """The text with other names for all symbols and indices, and the old name of each new one."""
    indices = map(named, re.findall(r"(\w+) = -?\d+(?:\.\.| down)", text) + re.findall(r"_\{(\w+) =", text))
    old = list(dict.fromkeys([*(each.name for each in reading.symbols), *indices]))
    pool = [*rng.sample(LOADED_NAMES, len(LOADED_NAMES)), *(f"v{count}" for count in range(len(old)))]
    new = dict(zip(map(spelt, old), map(spelt, pool), strict=False))
    body, ending = re.sub(r", from `.*`", "", text).split("\nreturn ")
    words = r"`[^`]+`|(?<!\w)(?<![^.]\.)(?!starting|equal to|(?:at|as|to) [^=∈+*/@<>!-])[^\W\dᵀ][^\Wᵀ]*+(?![({]|=\S)"
    result = re.sub(words, lambda word: new.get(word[0], word[0]), f"{body}\nreturn {ending.partition(', which')[0]}")
    return result, dict(zip(pool, old, strict=False))


def test_1_and_2_the_explicit_text_gives_the_same_ir_under_any_names(corpus):
    rng = random.Random(0)
    for case, reading, program, *_ in corpus:
        text, interned = program.explicit_text(), {}
        again, same = strictly(text)
        assert same.inits == program.inits, text
        assert same.shapes("data") == program.shapes("data"), text
        np.testing.assert_allclose(value_of(same, again.constants), value_of(program, reading.constants), err_msg=text)
        assert structure(same.graph, interned) == structure(program.graph, interned), (case["formula"], text)
        other, names = renamed(text, again, rng)
        assert structure(strictly(other)[1].graph, interned, names) == structure(same.graph, interned), other


@pytest.mark.parametrize("equation", ["outcome = 2 tanh(y)", "outcome = 2*tanh(y)"])
def test_3_a_formula_reads_the_same_with_another_equation_after_it(corpus, equation):
    changed = []
    for case, reading, program, *_ in corpus[equation.count("*") :: 2]:
        is_plain = re.fullmatch(r"y = [^\n#%$]*[\w)]", case["formula"]) and not case["task"].keys() - {"hidden"}
        if is_plain and not reading.open_head and not case["reading"]["warnings"] and "headers" not in case["options"]:
            try:
                longer = specialized(case | {"formula": f"{case['formula']}\n{equation}"})[1]
            except mxjit.Error:
                assert "*" in equation, case["formula"]  # which makes the text code, where `a.x` is no product
                continue
            expected = 2 * np.tanh(value_of(program, reading.constants))
            is_same = longer.shapes("param") == program.shapes("param")
            if not (is_same and np.allclose(value_of(longer, reading.constants), expected, equal_nan=True)):
                changed.append(case["formula"])
    assert not changed


# Blocks from {x} to {y}, of the same shape. The # of each symbol becomes a number of its own.
BLOCKS = [
    r"{y} = {x}/\sqrt{\frac{1}{d}\sum_{i=1}^d {x}_i^2 + \epsilon}",
    r"{y} = \gamma_# \odot {x}/\|{x}\|",
    r"m_# = \frac{1}{d}\sum_{i=1}^d {x}_i; s_# = \sqrt{\frac{1}{d}\sum_{i=1}^d ({x}_i - m_#)^2}; {y} = ({x} - m_#)/s_#",
    r"{y} = ({x} - mean({x}))/std({x})",
    r"{y}_i = \exp({x}_i)/\sum_j \exp({x}_j)",
    r"{y} = {x} + W_# \tanh(U_# {x} + b_#)",
    r"{y} = {x} + GELU({x} U_#) V_#",
    r"{y} = \sigma(W_# {x}) \cdot {x}",
    r"{y} = {x} + W_# [{x}; \tanh({x})]",
    r"{y} = LayerNorm_#({x})",
    r"{y} = {x} ({x} + W_# {x})",
    r"g_# = \sigma(w_#^T {x} + b_#); {y} = g_# \tanh(W_# {x}) + (1 - g_#) {x}",
    r"{y} = {x} + a_# \tanh(w_#^T {x} + b_#)",
    r"h_# = {x} + W_# {x}; {y} = \frac{h_# \cdot {x}}{\|h_#\| \|{x}\|} h_#",
    r"{y} = \tanh(\|{x}\|) {x}/\|{x}\|",
]
SEQUENCE_BLOCKS = [
    r"{y} = CausalAttention({x}, {x}, {x})",
    r"{y} = {x} + softmax({x} W_# ({x} U_#)^T/\sqrt{d_k}) {x}",
    r"{y}_t = \tanh({x}_t + U_# {y}_{t-1})",
]


def block(template, x, y, number):
    return template.replace("{x}", x).replace("{y}", y).replace("#", str(number))


@cache
def built(text, name, shape):
    with collecting_doubts():
        return read(text, inputs=[name]).specialize({name: shape}, hidden=4)


@pytest.mark.parametrize(("shape", "blocks"), [((3,), BLOCKS), ((5, 3), BLOCKS + SEQUENCE_BLOCKS)])
def test_3_two_blocks_in_one_formula_compute_one_after_the_other(shape, blocks):
    rng = np.random.default_rng(0)
    for first, second in itertools.product(blocks, repeat=2):
        texts = block(first, "x", "u", 1), block(second, "u", "y", 2)
        parts, whole = [built(texts[0], "x", shape), built(texts[1], "u", shape)], built("; ".join(texts), "x", shape)
        assert whole.shapes("param") == parts[0].shapes("param") | parts[1].shapes("param"), texts
        values = {name: rng.normal(size=size) for name, size in (whole.shapes("param") | {"x": shape}).items()}
        values["u"] = evaluate(parts[0].graph, values)[reserved.RESULT]
        got, expected = (evaluate(each.graph, values)[reserved.RESULT] for each in (whole, parts[1]))
        np.testing.assert_allclose(got, expected, err_msg=str(texts))


@pytest.mark.parametrize("template", BLOCKS)
def test_3_a_block_for_a_vector_treats_each_step_alike(template):
    of_one, of_steps = (built(block(template, "x", "y", 1), "x", shape) for shape in ((3,), (5, 3)))
    assert of_one.shapes("param") == of_steps.shapes("param")
    rng = np.random.default_rng(0)
    values, x = {name: rng.normal(size=size) for name, size in of_one.shapes("param").items()}, rng.normal(size=(5, 3))
    rows = [evaluate(of_one.graph, values | {"x": row})[reserved.RESULT] for row in x]
    np.testing.assert_allclose(evaluate(of_steps.graph, values | {"x": x})[reserved.RESULT], rows)


def test_4_giving_back_inferred_shapes_changes_nothing(corpus):
    rng, changed = random.Random(0), {}
    for case, _, program, _, guesses in corpus:
        # A list of widths counts the free sizes, and some guesses offer a place in `shapes` for their other reading.
        # After R's ~, a name in any option is a column.
        is_offered = any("in shapes" in each.otherwise for each in guesses)
        if isinstance(case["task"].get("hidden"), list) or is_offered or "~" in case["formula"]:
            continue
        inferred = program.shapes("param") | ({} if "headers" in case["options"] else program.shapes("data"))
        shapes = {name: shape for name, shape in inferred.items() if rng.random() < 0.6}
        options = case["options"] | {"shapes": case["options"].get("shapes", {}) | shapes}
        again = describe(case | {"options": options})
        if again.get("result") == [*case["reading"]["result"], 1]:  # a last axis of one entry is kept once stated
            again["result"].pop()
        if "headers" not in case["options"] and "inputs" in again:  # only a table has features to stand for
            for new, old in zip(again["inputs"], case["reading"]["inputs"], strict=False):
                new[2] = old[2]
        if differences(case["reading"], again).keys() - {"warnings"}:
            changed[case["formula"]] = shapes, differences(case["reading"], again)
    assert not changed


def test_5_a_definition_of_a_parameter_takes_effect_or_is_remarked_on(corpus):
    rng = random.Random(0)
    for case, _, program, *_ in corpus:
        scalars = [name for name, shape in program.shapes("param").items() if not shape and len(name) == 1]
        if scalars and not case["options"] and re.fullmatch(r"\w+ = [^\n#%$]*[\w)]", case["formula"]):
            name = rng.choice(scalars)
            try:
                _, defined, doubts = specialized(case | {"formula": f"{case['formula']}; {name} = 0.37"})
            except mxjit.Error:
                continue
            assert name not in defined.shapes("param") or any(name in each for each in doubts), case["formula"]


def test_6_guesses_about_structure_come_first(corpus):
    for case, _, program, _, guesses in corpus:
        stakes = {f"guess: {each}": each.rule.stake for each in guesses}
        listed = [stakes[line] for line in program.explanation.split("\n") if line in stakes]
        assert listed == sorted(listed), case["formula"]


STANDARD = {
    (): ["y = mx + b", "y = ax² + bx + c"],
    (13,): [
        *(f"y = {head}(Wx + b)" for head in ("", "σ", "softmax")),
        *(f"y = {head}(W₂·ReLU(W₁x+b₁)+b₂)" for head in ("σ", "softmax")),
        "y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃",
    ],
    (24, 1): ["y = LSTM(x)", "y = Transformer(x)"],
}


def test_6_the_standard_formulas_never_warn():
    with collecting_doubts() as doubts:
        for shape, formulas in STANDARD.items():
            for formula in formulas:
                read(formula).specialize({"x": shape}, outputs=3 if "softmax" in formula else None)
    assert not doubts
