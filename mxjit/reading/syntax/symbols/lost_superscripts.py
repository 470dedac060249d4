"""Restores the superscripts that text loses when it is copied from a PDF: `e−kt`, `wTx`, `ax2`."""

from __future__ import annotations

import re
from dataclasses import replace

from mxjit.reading.names import FEATURES
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, last
from mxjit.reading.syntax.symbols.passage import Passage

_TRANSPOSED = re.compile("([wWvuqxX]|QK)T([xXhwWk]?)")


@rule(SPELLING, "y = wTx + b", "y = w^T x + b", leaves="y = wTx + T")
def transpose_on_the_line(text: Passage) -> None:
    """The T of `wTx`, `θT x` and `QKT` is a transpose, in plain text that has no other T."""
    source = text.source
    if source.latex or source.code or "T" in source.names or "T" not in source.text:
        return
    words = text.places("word", "name")
    if any(word.text == "T" and (word.spaced or not at(level, index - 1).is_letters) for level, index, word in words):
        return
    for level, index, word in reversed(words):
        greek = at(level, index - 1).text in ("theta", "beta") and not word.spaced
        found = _TRANSPOSED.fullmatch(("w" if greek else "") + word.text) if word.kind == "word" else None
        applies = found and (found[2] or found[1] == "QK" or at(level, index + 1).text in (*FEATURES, "h"))
        if found and applies and word.text not in source.names:
            source.guess(word.span, "holding a transpose", "put spaces around T if it is a symbol", warn=True)
            parts = word.apart([len(found[1]) - greek, 1])
            level[index : index + 1] = [Piece.op("ᵀ", each.span) if each.text == "T" else each for each in parts]


@rule(SPELLING, "y = a e−kx", "y = a e^{-kx}", leaves="y = a e − kx")
def exponent_on_the_line(text: Passage) -> None:
    """In plain text, a minus that touches e or `× 10` starts an exponent, which runs to the next space or sign."""
    for level in () if text.source.latex or text.source.code else reversed(text.levels):
        level[:] = _with_exponents(level, text.source) if has_op(level, "-") else level
    text.find_levels()


def _with_exponents(pieces: list[Piece], source: Source) -> list[Piece]:
    done: list[Piece] = []
    index = 0
    while index < len(pieces):
        piece, end = pieces[index], index + 1
        if piece.is_op("-") and not piece.spaced and _takes_exponent(done, at(pieces, end), source):
            is_ten = done[-1].kind == "number"
            while _goes_on(at(pieces, end)) and not (is_ten and end > index + 1):
                end += 1
        if end == index + 2 and re.fullmatch("[a-su-wyzA-SU-Z]", pieces[index + 1].text):  # the difference (e-c)
            end = index + 1
        elif end > index + 1:
            span = done[-1].span | pieces[end - 1].span
            source.guess(span, "a power that lost its ^", "put spaces around a minus", warn=done[-1].kind != "number")
            done[-1:] = done[-1].cut(1) if done[-1].kind == "word" and len(done[-1].text) == 2 else done[-1:]
            piece = Piece("sup", "", extent(pieces[index:end]), items=pieces[index:end])
        done.append(piece)
        index = end
    return done


def _takes_exponent(done: list[Piece], first: Piece, source: Source) -> bool:
    base, before = last(done), last(done, 1)
    if base.text == "10":
        return before.text in ("×", "·", "x") and first.kind == "number"
    is_e = base.kind == "word" and base.text not in source.names and base.text in ("e", "Ae", "ae", "Be", "be")
    return is_e and first.starts_operand


def _goes_on(piece: Piece) -> bool:
    return not piece.spaced and (piece.starts_operand or piece.is_script or piece.is_op("/", "·"))


@rule(SPELLING, "y = ax2 + bx", "y = ax^2 + bx", leaves="y = ax2 + bx1")
def digit_as_power(text: Passage) -> None:
    """In plain text, `x2` beside an `x` and no `x1` is x². After other letters, and in code, it is a label."""
    source = text.source
    digits = [(level, index, sub) for level, index, sub in text.places("sub") if index and sub.text in ("2", "3", "4")]
    symbols = {key_at(level, index) for level, index, _ in text.places("name")} if digits else set()
    for level, index, digit in digits:
        stem, span = level[index - 1].text, level[index - 1].span | digit.span
        is_alone = stem in symbols and f"{stem}_1" not in symbols and f"{stem}_{digit.text}" not in source.names
        if not is_alone or source.quote(span) != stem + digit.text:
            continue
        if stem in FEATURES and not (source.latex or source.code or at(level, index + 1).is_script):
            source.guess(span, f"{stem}^{digit.text}", f"write {stem}_{digit.text} for another symbol", warn=True)
            level[index] = replace(digit, kind="sup", text="")
        else:
            source.guess(span, f"{stem}_{digit.text}", f"write {stem}^{digit.text} for a power", warn=True)
