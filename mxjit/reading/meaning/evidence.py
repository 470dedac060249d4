"""How much each free symbol looks like data, from how it is spelt and where it stands."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Set
from itertools import takewhile

from mxjit.language import tree
from mxjit.language.vocabulary import GREEK
from mxjit.reading.meaning.references import Definition, Reference, factors_of, references, shifted, stem
from mxjit.reading.names import COEFFICIENTS, FEATURES, MATRICES

# A symbol that scores this is data even beside other inputs, and one that scores LIKELY if its term has no other.
CERTAIN, LIKELY = 9, 6

_WORD = 4
_BY_LETTER = {
    9: "y",
    7: "x X",
    6: "t Y",
    4: "z Z T",
    3: "r s u v C D E F H I J L M N P Q S V",
    2: "d f h l p q K epsilon eta lambda nu omega rho tau theta",
    1: "e g i j n o A B G O R",
}
_LETTERS = {letter: score for score, letters in _BY_LETTER.items() for letter in letters.split()}
_VARYING = ("dot", "hat", "i", "t", "prime", "prev", "old", "in")
_FIXED = re.compile(r"\d+|max|min|inf|ref|sat|half|bar|star|[cms]")
_COEFFICIENT_WORDS = re.compile(
    r"(amp|base|bias|bottom|cent|coef|const|decay|freq|gain|hill|intercept|mean|offset|phase|plateau|rate|scale|shift"
    r"|slope|span|std|top|weights|width).*|.*(max|min|50)|k.",
    re.IGNORECASE,
)
_CUES = {
    "mixes the rows of the data": 8,
    "has a new value": 7,
    "is joined to x": 7,
    "follows a coefficient": 3,
    "has a step": 3,
    "has an index": 2,
    "has a reference value": 2,
    "is passed to a function": 2,
    "follows weights": 1,
    "is raised to a power": 1,
    "is under a logarithm": 1,
    "is an exponent": -3,
    "labels fixed points": -9,
}


def scores(names: Collection[str], definitions: Collection[Definition]) -> dict[str, int]:
    coefficients = _run_of_coefficients(names)
    spelt = {name: 0 if name in coefficients else _spelling(name) for name in names}
    found = {cue for each in definitions for node in each.nodes for cue in _cues(node, spelt)}
    found.update((stem(name), "has a reference value") for name in names if "_" in name)
    found.update((stem(each.name), "has a new value") for each in definitions if each.name.endswith(("_prime", "_new")))
    if "x" in spelt and any(f"x_{letter}" in spelt for letter in "ijkn"):
        found.add(("y", "labels fixed points"))
    for name, cue in found:
        if name in spelt:
            spelt[name] += _CUES[cue]
    return spelt


def _run_of_coefficients(names: Collection[str]) -> set[str]:
    """Capitals that run through the alphabet, and a U or V beside weights."""
    run = set(takewhile(names.__contains__, "ABCDEF"))
    weighted = any(stem(name) in ("w", "W") for name in names)
    return (run if len(run) > 1 else set()) | {name for name in names if weighted and stem(name) in MATRICES}


def best(scored: Mapping[str, int]) -> list[str]:
    """The highest scorers. A needless input is noticed at the first call, and a stray parameter is not."""
    highest = max(scored.values(), default=0)
    return [name for name, score in scored.items() if score >= highest - (highest >= LIKELY)]


def leaves_only_coefficients(scored: Mapping[str, int], chosen: Collection[str]) -> bool:
    """Whether the other symbols are all like a, b, c or β_1."""
    numbered = (name for name in scored if name.partition("_")[2].isdecimal() and stem(name) in COEFFICIENTS)
    return scored.keys() - {"a", "b", "c", *numbered} == set(chosen)


def stands_out(scored: Mapping[str, int]) -> bool:
    first, second = heapq.nlargest(2, [*scored.values(), 0])
    return first - second > 3


def further_inputs(scored: Mapping[str, int], definitions: Collection[Definition], inputs: Set[str]) -> list[str]:
    """The z of `a x + b z`: as a parameter, it could not be told from the coefficient that only it has."""
    # The x_3 beside the inputs x_1 and x_2.
    series = {stem(name) for name in inputs if _is_numbered(name)}
    found = {name for name in scored if scored[name] >= CERTAIN or (stem(name) in series and _is_numbered(name))}
    likely = [name for name, score in scored.items() if (score >= LIKELY or name in found) and name not in inputs]
    if not likely:
        return []
    varying = {*inputs, *found, *(each.name for each in definitions)}
    uses = Counter(read.name for each in definitions for read in each.references)
    for total in (node for each in definitions for node in each.nodes if isinstance(node, tree.Sum)):
        terms = [{read.name for read in references(term)} for term in total.terms]
        fixed = [names for names in terms if names.isdisjoint(varying)]
        for names in fixed if len(fixed) < len(terms) else ():
            found.update(name for name in names if any(uses[other] == 1 for other in names - {name}))
    return [name for name in likely if name in found]


def _is_numbered(name: str) -> bool:
    label = name.partition("_")[2]
    return label.isdecimal() and int(label) > 0


def is_word(name: str) -> bool:
    return len(stem(name)) > 2 and stem(name) not in GREEK


def _spelling(name: str) -> int:
    letter, _, label = name.removeprefix("Delta_").partition("_")
    if len(letter) > 1 and letter not in GREEK:
        return 0 if _COEFFICIENT_WORDS.fullmatch(name) else _WORD
    if name == "y_hat":
        return _LETTERS["y"]
    labelled = 0 if not label else 1 if label in _VARYING else -4 if _FIXED.fullmatch(label) else -1
    return min(_LETTERS.get(letter, 0), _WORD if label else CERTAIN) + labelled


def _cues(node: tree.Node, spelt: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    match node:
        case Reference(name, (position, *_)):
            yield name, "has a step" if (step := shifted(position)) and step[0] == "t" else "has an index"
        case tree.Concat(_, items) if any(_subject(each) in FEATURES for each in items):
            yield from ((name, "is joined to x") for name in map(_subject, items) if name.islower() and "_" not in name)
        case tree.Call(_, arguments, defined=True):
            yield from ((_subject(each), "is passed to a function") for each in arguments)
        case tree.Power(base, exponent):
            yield _subject(base), "is raised to a power"
            if _subject(base) in spelt:
                yield from ((read.name, "is an exponent") for read in references(exponent))
        case tree.Call("log" | "log2" | "log10", (inner, *_)):
            yield _subject(inner), "is under a logarithm"
        case tree.Product() | tree.Call("dot" | "matmul"):
            names = [name for each in tree.children(node) for name in map(_subject, factors_of(each)) if name]
            for before, name, after in zip(["", *names], names, [*names[1:], ""], strict=False):
                if before in spelt and spelt[before] < max(1, spelt.get(name, 0)):
                    yield name, "follows a coefficient"
                if stem(before) in MATRICES and stem(name) not in MATRICES:
                    yield name, "follows weights"
                if stem(before) == "A" and stem(name) in ("X", "H") and stem(after) in ("W", "Theta"):
                    yield before, "mixes the rows of the data"


def _subject(node: tree.Node) -> str:
    """The symbol that a factor is about: the T of `T²`, `log T` and `(T - T_0)`."""
    match node:
        case Reference(name):
            return name
        case tree.Group(_, inner) | tree.Power(inner) | tree.Transpose(inner) | tree.Call(_, (inner, *_)):
            return _subject(inner)
        case tree.Sum(("+", "-") | ("-",), (first, *_)) | tree.Sum(("+", "+"), (first, tree.Number())):
            return _subject(first)
    return ""
