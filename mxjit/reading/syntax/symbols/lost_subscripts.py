"""Restores the subscripts that text loses when it is copied from a PDF: `Uiht−1`, `β1Xi`, `xWgate`, `t½`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

from mxjit.ir.errors import Span
from mxjit.language.vocabulary import GREEK, function_named
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, levels
from mxjit.reading.syntax.sentences.statements import Statement

_WEIGHT = re.compile("[WUVRb][A-Za-z]{1,2}")
_BESIDE_INPUT = re.compile("x(W[a-z]{2,})|(W[a-z]{2,})x")
_HALVED = ("t", "T", "V", "K", "E", "tau")
_ROWS = ("it", "ij", "i")
_NOISE = ("epsilon", "u", "e")


def restore_subscripts(statements: list[Statement], source: Source) -> None:
    if source.latex or source.program:
        return
    everything = [level for statement in statements for level in levels(statement.pieces)]
    equations = [each.pieces for each in statements if each.role == "equation" and has_op(each.pieces, "=")]
    _restore_halves(everything, source)
    if source.code:
        return
    _restore_labels(everything, source)
    if found := _series(equations, everything) or _rows(equations, source):
        advice = "write them out, as in W_i x_t + U_i h_{t-1}"
        source.guess(found.evidence, "having lost its subscript, like the others", advice, warn=True)
        for level in everything:
            level[:] = _with_subscripts(level, found, source)
    if any(_is_beside_input(piece, source) for level in everything for piece in level):
        for level in everything:
            level[:] = [part for piece in level for part in _with_matrix(piece, source)]
    for equation in equations:
        _restore_left_side(equation)


def _restore_left_side(equation: list[Piece]) -> None:
    """The θ of `hθ(x) = …`."""
    name, label, bracket, equals = (at(equation, index) for index in range(4))
    is_glued = name.kind == "word" and len(name.text) == 1 and label.text in GREEK and not label.spaced
    if is_glued and bracket.is_group("(") and equals.is_op("="):
        equation[1] = _below([label])


def _restore_labels(everything: list[list[Piece]], source: Source) -> None:
    """`Wenc` beside `benc` is a layer's W_enc."""
    words = {piece.text for level in everything for piece in level if piece.kind == "word"} - source.names
    labels = (word[1:] for word in words if len(word) > 3 and word[0] == "W" and f"b{word[1:]}" in words)
    labelled = {letter + label for label in labels for letter in "Wb"}
    for level in everything if labelled else ():
        for index in reversed([index for index, piece in enumerate(level) if piece.text in labelled]):
            word = level[index]
            source.guess(word.span, f"{word.text[0]}_{word.text[1:]}", "put it between backticks for one name")
            level[index : index + 1] = _with_label(word)


def _restore_halves(everything: list[list[Piece]], source: Source) -> None:
    """A `½` straight after a letter is its label. So is the end of `t1/2`, unless there is a `t2` as well."""
    seconds = {
        letter.text
        for level in everything
        for letter, digits in pairwise(level)
        if at(digits.items, 0).text == "2" and digits.text == "digits"
    }
    for level in everything:
        for index in reversed([index for index, piece in enumerate(level[:-1]) if piece.ends_operand]):
            letter = level[index]
            after = level[index + 1 : index + (4 if level[index + 1].kind == "sub" else 2)]
            if after[0].spaced or (written := source.quote(span := extent(after))) not in ("½", "1/2"):
                continue
            is_usual = letter.text in _HALVED
            is_free = letter.text not in seconds and f"{letter.text}_1" not in source.names
            if written == "½" and letter.kind != "number" and (not letter.is_letters or letter.text in ("x", "X")):
                source.guess(letter.span | span, "a product", "write ^(1/2) for a root", warn=True)
            elif letter.is_letters and (written == "½" or (is_usual and is_free)):
                warn = written != "½" or not is_usual
                source.guess(letter.span | span, f"{letter.text}_half", "add spaces to halve it", warn=warn)
                level[index + 1 : index + 1 + len(after)] = [_below([Piece("name", "half", span)])]


@dataclass(frozen=True, slots=True)
class _Lost:
    """A subscript that stands on the line throughout."""

    suffix: str
    stems: set[str] | None  # what it may belong to, if not to anything
    evidence: Span


def _series(equations: list[list[Piece]], everything: list[list[Piece]]) -> _Lost | None:
    """Some `ht = …` has an `ht−1` to go with it."""
    lefts = {_stem(each, _equals(each) - 1, "t") for each in equations} - {""}
    for level in everything if lefts else ():
        for index in range(len(level)):
            if _lag(level, index + 1) and _stem(level, index, "t") in lefts:
                return _Lost("t", {*lefts, *GREEK, "x", "y", "u", "e"}, extent(level[index : index + 3]))
    return None


def _rows(equations: list[list[Piece]], source: Source) -> _Lost | None:
    """`Yi = … + β1Xi`, and `yt = … + εt`."""
    for equation in equations[:1]:
        equals = _equals(equation)
        left = equation[equals - 1]
        for suffix in (*_ROWS, "t"):
            if len(left.text) > len(suffix) + 1 or not _stem(equation, equals - 1, suffix):
                continue
            stems = [_stem(equation, index, suffix) for index in range(equals, len(equation))]
            repeats = stems[-1] in _NOISE or (suffix != "t" and not {"x", "X"}.isdisjoint(stems))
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
        return [letters] * bool(letters.text)
    weight, symbol = letters.cut(len(letters.text) - 1)
    return [*_labelled(weight), symbol]


def _labelled(word: Piece) -> list[Piece]:
    return _with_label(word) if _WEIGHT.fullmatch(word.text) else [word]


def _with_label(word: Piece) -> list[Piece]:
    letter, label = word.cut(1)
    return [letter, _below([label])]


def _below(items: list[Piece]) -> Piece:
    return Piece("sub", "", extent(items), items=items)


def _is_beside_input(piece: Piece, source: Source) -> bool:
    is_free = piece.kind == "word" and piece.text not in source.names and not piece.text.endswith("max")
    return is_free and _BESIDE_INPUT.fullmatch(piece.text) is not None


def _with_matrix(piece: Piece, source: Source) -> list[Piece]:
    """`xWgate` is x W_gate, and beside it `Wdown` is W_down."""
    if _is_beside_input(piece, source):
        source.guess(piece.span, "x and a matrix with a label", f"write `{piece.text}` for one name", warn=True)
        parts = piece.cut(1 if piece.text[0] == "x" else len(piece.text) - 1)
        return [each for part in parts for each in (_with_label(part) if part.text != "x" else [part])]
    is_matrix = piece.kind == "word" and piece.text not in source.names and _BESIDE_INPUT.fullmatch(f"x{piece.text}")
    return _with_label(piece) if is_matrix else [piece]
