"""Restores the subscripts that text loses when it is copied from a PDF: `Uiht−1`, `Σ wixi`, `xWgate`, `θr`, `t½`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass
from itertools import pairwise

from mxjit.ir.errors import Span
from mxjit.language.vocabulary import GREEK, SYMBOL_FUNCTIONS, function_named
from mxjit.reading.names import FEATURES, LAYER_WEIGHTS, NOISE
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at, base_of, extent, has_op, levels, within
from mxjit.reading.syntax.symbols.passage import Passage

_WEIGHT = re.compile("[WUVRb][A-Za-z]{1,2}")
_MATRIX = re.compile("(x?)(W[a-z]{2,}?)(x?)")
_HALVED = ("t", "T", "V", "K", "E", "tau")


@rule(SPELLING, "y = exp(-x/t½)", "y = exp(-x/t_half)", leaves="y = exp(-x/t ½)")
def half_as_label(text: Passage) -> None:
    """A `½` straight after a letter is its label. So is the end of `t1/2`, unless there is a `t2` as well."""
    source = text.source
    if source.latex or source.program or not re.search("½|1/2", source.text):
        return
    places = text.places("number", "word", "name", "group", "sub", "sup")
    seconds = {each[k - 1].text for each, k, sub in places if sub.text == "digits" and label_of(sub.items) == "2"}
    for level, index, letter in reversed(places):
        after = level[index + 1 : index + (4 if at(level, index + 1).kind == "sub" else 2)]
        if at(after, 0).spaced or (written := source.quote(span := extent(after))) not in ("½", "1/2"):
            continue
        is_usual = letter.text in _HALVED
        is_free = letter.text not in seconds and f"{letter.text}_1" not in source.names
        if written == "½" and letter.kind != "number" and (not letter.is_letters or letter.text in FEATURES):
            source.guess(letter.span | span, "a product", "write ^(1/2) for a root", warn=True)
        elif letter.is_letters and (written == "½" or (is_usual and is_free)):
            warn = written != "½" or not is_usual
            source.guess(letter.span | span, f"{letter.text}_half", "add spaces to halve it", warn=warn)
            level[index + 1 : index + 1 + len(after)] = [_below([Piece("name", "half", span)])]


@rule(SPELLING, "y = tanh(xWup)Wdown", "y = tanh(x W_up) W_down", leaves="y = Wup x")
def labelled_matrix(text: Passage) -> None:
    """In plain text, `Wenc` is W_enc beside a `benc`, and wherever such a word touches x, as in `xWgate`."""
    source = text.source
    if source.latex or source.code or "W" not in source.text:
        return
    places = [place for place in text.places("word") if place[2].text not in source.names]
    words = {word.text for _, _, word in places}
    found = {word: match for word in words if (match := _MATRIX.fullmatch(word))}
    touching = {word for word, match in found.items() if (match[1] or match[3]) and not word.endswith("max")}
    labels = (word[1:] for word in words if len(word) > 3 and word[0] == "W" and f"b{word[1:]}" in words)
    paired = {letter + label for label in labels for letter in "Wb"}
    for level, index, word in reversed(places):
        if word.text in touching - paired:
            source.guess(word.span, "x and a matrix with a label", f"write `{word.text}` for one name", warn=True)
            head, tail = word.cut(1 if word.text[0] == "x" else len(word.text) - 1)
            level[index : index + 1] = [head, *_with_label(tail)] if head.text == "x" else [*_with_label(head), tail]
        elif word.text in paired or (touching and word.text in found and word.text[0] == "W"):
            source.guess(word.span, f"{word.text[0]}_{word.text[1:]}", "put it between backticks for one name")
            level[index : index + 1] = _with_label(word)


@rule(SPELLING, "y = Σ wixi", "y = Σ w_i x_i", leaves="y = Σ w_i x_i bi")
def counter_on_the_line(text: Passage) -> None:
    """Beside a sum without subscripts, or in a series with dots, the i of `wi` and the n of `θnxn` are indices."""
    pieces = [piece for level in text.levels for piece in level]
    if has_op(pieces, "...") and any(piece.text == "digits" for piece in pieces):
        counters = "nkp"
    elif any(piece.kind == "reduction" or piece.text == "Sigma" for piece in pieces):
        counters = "" if any(each.kind == "sub" and label_of(each.items) in ("i", "j") for each in pieces) else "ij"
    else:
        return
    for level, index, word in reversed(text.places("word")):
        of_greek = at(level, index - 1).text in GREEK and not word.spaced and len(word.text) % 2
        letters, counter = ("θ" if of_greek else "") + word.text, word.text[-1]
        is_free = letters not in ("pi", "Pi", "ln", "in") and not {letters, counter} & text.source.names
        fits = len(letters) in (2, 4) and letters[1] == counter and counter in counters
        if fits and (of_greek or (is_free and at(level, index + 1).kind != "sub")):
            text.source.guess(word.span, f"having the subscript {counter}", "put a space before a factor")
            parts = enumerate(word.apart([1] * len(word.text)), bool(of_greek))
            level[index : index + 1] = [_below([letter]) if place % 2 else letter for place, letter in parts]


@rule(SPELLING, "ht = tanh(axt + bht−1)", "h_t = tanh(a x_t + b h_{t-1})", leaves="ht = tanh(ax + b)")
def index_on_the_line(text: Passage) -> None:
    """In plain text, a last t or i is a subscript throughout if the left side has it, and so does a lag or the data."""
    source = text.source
    equations = [] if source.latex or source.code else [each for each in text.equations() if has_op(each, "=")]
    if found := _series(equations, text) or _rows(equations, source):
        advice = "write them out, as in W_i x_t + U_i h_{t-1}"
        source.guess(found.evidence, "having lost its subscript, like the others", advice, warn=True)
        for level in text.levels:
            level[:] = _with_subscripts(level, found, source)
    for equation in equations:  # the θ of `hθ(x) = …`
        name, label, bracket, equals = (at(equation, index) for index in range(4))
        is_glued = name.kind == "word" and len(name.text) == 1 and label.text in GREEK and not label.spaced
        if is_glued and bracket.is_group("(") and equals.is_op("="):
            equation[1] = _below([label])


@dataclass(frozen=True, slots=True)
class _Lost:
    """A subscript that stands on the line throughout."""

    suffix: str
    stems: set[str] | None  # what it may belong to, if not to anything
    evidence: Span


def _series(equations: list[list[Piece]], text: Passage) -> _Lost | None:
    """Some `ht = …` has an `ht−1` to go with it."""
    lefts = {_stem(each, _equals(each) - 1, "t") for each in equations} - {""}
    for level, index, _ in text.places("word") if lefts else ():
        if _lag(level, index + 1) and _stem(level, index, "t") in lefts:
            return _Lost("t", {*lefts, *GREEK, "x", "y", "u", "e"}, extent(level[index : index + 3]))
    return None


def _rows(equations: list[list[Piece]], source: Source) -> _Lost | None:
    """`Yi = … + β1Xi`, and `yt = … + εt`."""
    for equation in equations[:1]:
        equals = _equals(equation)
        left = equation[equals - 1]
        for suffix in ("it", "ij", "i", "t"):
            if len(left.text) > len(suffix) + 1 or not _stem(equation, equals - 1, suffix):
                continue
            stems = [_stem(equation, index, suffix) for index in range(equals, len(equation))]
            repeats = stems[-1] in NOISE or (suffix != "t" and not set(stems).isdisjoint(FEATURES))
            if repeats and left.text not in source.names:
                return _Lost(suffix, None, left.span)
    return None


def _equals(equation: list[Piece]) -> int:
    return next(place for place, piece in enumerate(equation) if piece.is_op("="))


def _stem(pieces: list[Piece], index: int, suffix: str) -> str:
    """The letter before the suffix that ends the word at `index`: the h of `Uht`, the ε of `εt`, the X of `X1i`."""
    word = at(pieces, index)
    if word.kind != "word" or not word.text.endswith(suffix):
        return ""
    before = at(pieces, index - 1 - (at(pieces, index - 1).text == "digits"))
    return word.text.removesuffix(suffix)[-1:] or (before.text if before.is_letters and not word.spaced else "")


def _lag(pieces: list[Piece], index: int) -> bool:
    sign, count = at(pieces, index), at(pieces, index + 1)
    return sign.is_op("-") and count.text in ("1", "2") and not sign.spaced and not count.spaced


def _with_subscripts(pieces: list[Piece], lost: _Lost, source: Source) -> list[Piece]:
    done: list[Piece] = []
    index = 0
    while index < len(pieces):
        piece, stem = pieces[index], _stem(pieces, index, lost.suffix)
        index += 1
        is_whole = piece.text in source.names or (piece.text in GREEK and piece.text not in ("xi", "Xi"))
        if piece.kind != "word" or function_named(piece.text) or is_whole:
            done.append(piece)
        elif stem and (lost.stems is None or stem in lost.stems):
            letters, suffix = piece.cut(len(piece.text) - len(lost.suffix))
            lag = pieces[index : index + 2] if lost.suffix == "t" and _lag(pieces, index) else []
            number = done.pop().items if not letters.text and done[-1].text == "digits" else []
            done += [*_apart(letters, lost), _below([*number, suffix, *lag])]
            index += len(lag)
        else:
            done += _labelled(piece) if lost.stems else [piece]
    return done


def _apart(letters: Piece, lost: _Lost) -> list[Piece]:
    """`Wix` is W_i times x, but `age` is a word."""
    if len(letters.text) < 2 or (lost.stems is None and len(letters.text) > 2):
        return [letters] if letters.text else []
    weight, symbol = letters.cut(len(letters.text) - 1)
    return [*_labelled(weight), symbol]


def _labelled(word: Piece) -> list[Piece]:
    return _with_label(word) if _WEIGHT.fullmatch(word.text) else [word]


def _with_label(word: Piece) -> list[Piece]:
    letter, label = word.cut(1)
    return [letter, _below([label])]


def _below(items: list[Piece]) -> Piece:
    return Piece("sub", "", extent(items), items=items)


@rule(SPELLING, "V = Vm x/(K + x)", "V = V_m x/(K + x)", leaves="y = Vm x/(V + x)")
def label_instead_of_factor(text: Passage) -> set[Span]:
    """Two letters are one name where one of them cannot be a factor: `θ(h) = θr + …`, `q = x @ Wq`, `dot(Wx, x)`.

    No value is its own factor, nor is a function, nor a whole sequence within its steps. This works on words that
    have been split, and returns the places that it has joined again.
    """
    equations = [(each[: _equals(each)], each) for each in text.equations() if has_op(each, "=")]
    heads = [(left[0].text, at(left, 1)) for left, _ in equations if 0 < len(left) < 3 and left[0].kind == "name"]
    functions = {name for name, after in heads if after.is_group("(")}
    sequences = {name for name, after in heads if _is_step(after)}
    assigned = Counter(left[0].text for left, _ in equations if len(left) == 1)
    # Code gives an input, or any name, several values in turn.
    values = {name for name, count in assigned.items() if count == 1} - {*FEATURES, *text.given}
    joined: set[Span] = set()
    for left, equation in equations:
        own = functions | (values & {left[0].text} if len(left) == 1 else set())
        right = equation[len(left) :]
        steps = sequences if sequences and any(map(_is_step, within(equation))) else set()
        calls = (pair for level in levels(right) for pair in pairwise(level) if pair[0].kind == "function")
        dotted = {id(bracket.items) for each, bracket in calls if function_named(each.text) in ("dot", "matmul")}
        for level in levels(right):
            for index in range(len(level) - 1, 0, -1):
                first, second = level[index - 1 : index + 1]
                if first.kind == second.kind == "name" and first.span.end == second.span.start:
                    arrays = steps | _operands(level, index, "," if id(level) in dotted else "@")
                    is_called = second.text in (*functions, *SYMBOL_FUNCTIONS) and at(level, index + 1).kind == "group"
                    if not is_called and (name := _glued(level, index, own, arrays, functions, text.source)):
                        level[index - 1 : index + 1] = [name]
                        joined.add(name.span)
        equation[len(left) :] = right
    return joined


def _is_step(script: Piece) -> bool:
    return script.kind == "sub" and at(script.items, 0).text == "t"


def _operands(pieces: list[Piece], index: int, sign: str) -> set[str]:
    """The letters that `@` or `dot` multiplies with the two pieces up to `index`."""
    sides = {index - 2: base_of(pieces, index - 2), index + 1: index + 2}
    operands = (each for place, each in sides.items() if at(pieces, place).is_op(sign))
    return {at(pieces, each).text.partition("_")[0] for each in operands if not at(pieces, each + 1).is_op(".", "ᵀ")}


def _glued(
    pieces: list[Piece], index: int, own: Set[str], arrays: Set[str], functions: Set[str], source: Source
) -> Piece | None:
    first, second, after = pieces[index - 1], pieces[index], at(pieces, index + 1)
    letter, label, span = first.text, second.text, first.span | second.span
    name, is_usual = (
        f"{letter}_{label}" if label.islower() else letter + label,
        letter in own or letter in LAYER_WEIGHTS,
    )
    if letter in own:
        has_index = (after.kind == "sub" and not after.text.isdigit()) or (label == "e" and after.kind == "sup")
        fits = len(label) == 1 and (label.islower() or letter in functions) and label not in source.names
        fits = fits and not has_index
    else:
        name = name if is_usual else letter + label
        fits = label in own | arrays if is_usual else label in own and name.istitle() and len(name) == 2
        fits = fits and letter not in source.names and not after.is_script and not after.is_op("'", "ᵀ")
    if fits:
        source.guess(span, f"the name {name}", f"write {letter} {label} for a product", warn=not is_usual)
    return Piece("name", name, span, first.spaced) if fits else None
