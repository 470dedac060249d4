"""Restores the superscripts that text loses when it is copied from a PDF: `e−kt`, `wTx`, `ax2`."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, levels
from mxjit.reading.syntax.sentences.statements import Statement

_TRANSPOSED = re.compile("([wWvuqxX]|QK)T([xXhwWk]?)")


def restore_superscripts(statements: list[Statement], source: Source) -> None:
    if source.latex or source.code:
        return
    everything = [level for statement in statements for level in levels(statement.pieces)]
    has_t = "T" in source.names or any(_is_lone_t(level, index) for level in everything for index in range(len(level)))
    for level in reversed(everything):
        level[:] = level if has_t else _with_transposes(level, source)
        level[:] = _with_exponents(level, source) if has_op(level, "-") else level


def _is_lone_t(pieces: list[Piece], index: int) -> bool:
    return pieces[index].text == "T" and (pieces[index].spaced or not at(pieces, index - 1).is_letters)


def _with_transposes(pieces: list[Piece], source: Source) -> list[Piece]:
    """`wTx`, `θT x` and `QKT`, in a text that has no other T."""
    done: list[Piece] = []
    for index, piece in enumerate(pieces):
        greek = at(pieces, index - 1).text in ("theta", "beta") and not piece.spaced
        found = _TRANSPOSED.fullmatch(("w" if greek else "") + piece.text) if piece.kind == "word" else None
        applies = found and (found[2] or found[1] == "QK" or at(pieces, index + 1).text in ("x", "X", "h"))
        if found and applies and piece.text not in source.names:
            before, rest = piece.cut(len(found[1]) - greek)
            mark, after = rest.cut(1)
            source.guess(piece.span, "holding a transpose", "put spaces around T if it is a symbol", warn=True)
            done += [each for each in (before, replace(mark, kind="op", text="ᵀ"), after) if each.text]
        else:
            done.append(piece)
    return done


def _with_exponents(pieces: list[Piece], source: Source) -> list[Piece]:
    """`e−kt` and `× 10−3`: the minus has no space around it, and the exponent runs to the next space or sign."""
    done: list[Piece] = []
    index = 0
    while index < len(pieces):
        piece, end = pieces[index], index + 1
        if piece.is_op("-") and not piece.spaced and _takes_exponent(done, at(pieces, end), source):
            is_ten = done[-1].kind == "number"
            while _goes_on(at(pieces, end)) and not (is_ten and end > index + 1):
                end += 1
        is_difference = end == index + 2 and re.fullmatch("[a-su-wyzA-SU-Z]", pieces[index + 1].text)  # (e-c)
        if is_difference:
            end = index + 1
        elif end > index + 1:
            span = done[-1].span | pieces[end - 1].span
            source.guess(span, "a power that lost its ^", "put spaces around a minus", warn=True)
            done[-1:] = done[-1].cut(1) if done[-1].kind == "word" and len(done[-1].text) == 2 else done[-1:]
            piece = Piece("sup", "", extent(pieces[index:end]), items=pieces[index:end])
        done.append(piece)
        index = end
    return done


def _takes_exponent(done: list[Piece], first: Piece, source: Source) -> bool:
    base, before = at(done, len(done) - 1), at(done, len(done) - 2)
    if base.text == "10":
        return before.text in ("×", "·", "x") and first.kind == "number"
    is_e = base.kind == "word" and base.text not in source.names and base.text in ("e", "Ae", "ae", "Be", "be")
    return is_e and first.starts_operand


def _goes_on(piece: Piece) -> bool:
    return not piece.spaced and (piece.starts_operand or piece.is_script or piece.is_op("/", "·"))


def restore_powers(everything: list[list[Piece]], source: Source) -> None:
    """`x2` beside an `x` and no `x1` is x², unless the text is LaTeX or a program."""
    symbols = {
        key_at(level, index) for level in everything for index, piece in enumerate(level) if piece.kind == "name"
    }
    for level in everything:
        for index, (letter, digit) in enumerate(pairwise(level)):
            if digit.kind != "sub" or digit.text not in ("2", "3", "4") or digit.span.start != letter.span.end:
                continue
            stem, span = letter.text, letter.span | digit.span
            is_alone = stem in symbols and f"{stem}_1" not in symbols and f"{stem}_{digit.text}" not in source.names
            if not is_alone or source.quote(span) != stem + digit.text:
                continue
            if stem in ("x", "X") and not (source.latex or source.code or at(level, index + 2).is_script):
                source.guess(span, f"{stem}^{digit.text}", f"write {stem}_{digit.text} for another symbol", warn=True)
                level[index + 1] = replace(digit, kind="sup", text="")
            else:
                source.guess(span, f"{stem}_{digit.text}", f"write {stem}^{digit.text} for a power", warn=True)
