import contextlib
import random
from xml.etree import ElementTree

import pytest

from mxjit import Error
from mxjit.language import tree
from mxjit.reading.syntax import dump, parse, to_latex, to_mathml, to_text
from tests.reading.syntax.test_reading import READINGS

NAMES = ["a", "b", "x", "W", "e", "sigma", "alpha", "h_hat", "Top", "dose", "Km", "Delta_G", "Sepal.Length"]
FUNCTIONS = ["exp", "sin", "sqrt", "abs", "sigmoid", "log1p", "gamma", "leaky_relu", "norm", "LSTM"]
SCRAPS = [
    *"()[]{}|^_\\&$,;.=+-*/'!<:`%#\n 1x²ᵢ√∑∈‖…\u0302",
    " if ",
    " where ",
    " for ",
    "\\\\",
    "\\frac",
    "\\left",
    "\\text",
]


def random_tree(rng, depth):
    def some(count):
        return tuple(random_tree(rng, depth - 1) for _ in range(count))

    if depth <= 0 or rng.random() < 0.15:
        symbol = tree.Symbol(rng.choice(NAMES))
        indexed = tree.Subscript(symbol, "ij", (tree.Symbol("i"), tree.Symbol("j")))
        return rng.choice([symbol, symbol, indexed, tree.Number(rng.choice([2, 0.5, 1e-7, 3e20]))])
    count = rng.randint(2, 3)
    operators = rng.choice(["·*/@×", "⊙⊗"])
    return rng.choice(
        [
            lambda: tree.Sum(tuple(rng.choices("+-", k=count)), some(count)),
            lambda: tree.Sum(("-",), some(1)),
            lambda: tree.Product(tuple(rng.choices(operators, k=count - 1)), some(count)),
            lambda: tree.Product((" ",), (some(1)[0], tree.Call("tanh", some(1)))),
            lambda: tree.Product((" ",), (tree.Symbol(rng.choice(NAMES)), tree.Sum(("+", "-"), some(2)))),
            lambda: tree.Power(*some(2)),
            lambda: tree.Transpose(*some(1)),
            lambda: tree.Call(rng.choice(FUNCTIONS), some(1)),
            lambda: tree.Concat(rng.choice(",;"), (tree.Call("exp", some(1)), tree.Symbol("x"))),
            lambda: tree.Reduction("sum", (tree.Range("i", tree.Number(1), tree.Symbol("n")),), *some(1)),
            lambda: tree.Cases((tree.Comparison(("<=",), some(2)),), some(1), tree.Symbol("b")),
        ]
    )()


def ungrouped(node):
    """The printer shows grouping with brackets, which the parser records."""
    return ungrouped(node.inner) if isinstance(node, tree.Group) else tree.map_children(node, ungrouped)


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_print_and_parse_back(seed):
    rng = random.Random(seed)
    for _ in range(100):
        formula = tree.Formula((tree.Equation(tree.Symbol("y"), random_tree(rng, 4)),))
        assert ungrouped(parse(to_text(formula))) == formula, to_text(formula)


def mangled(rng):
    text = rng.choice(READINGS)["text"]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        other = rng.choice(READINGS)["text"]
        filler = rng.choice(["", rng.choice(SCRAPS), rng.choice(SCRAPS), other[rng.randrange(len(other)) :][:8]])
        text = text[:start] + filler + text[start + rng.choice([0, 0, 1, 2, 6, 200]) :]
    return text


def parse_and_print(text):
    with contextlib.suppress(Error):
        formula = parse(text)
        assert to_text(formula) and to_latex(formula) and dump(formula)
        assert ElementTree.fromstring(to_mathml(formula)).tag == "math"
        assert all(0 <= node.span.start <= node.span.end <= len(text) for node in tree.walk(formula))


@pytest.mark.parametrize("seed", range(4))
def test_mangled_text_gives_a_tree_or_an_error(seed):
    rng = random.Random(seed)
    for _ in range(500):
        parse_and_print(mangled(rng))
