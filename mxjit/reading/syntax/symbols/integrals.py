"""Turns `∫_a^b f du` into the call `integral(f, u, a, b)`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import GREEK, function_named
from mxjit.reading.syntax.pieces import RELATIONS, Piece, at, extent, past_scripts
from mxjit.reading.syntax.symbols.passage import Passage


def mark_integrals(text: Passage) -> None:
    text.find_levels()
    # From the inside out, so that each sign finds its own differential.
    for level, index, _ in reversed([place for place in text.places("reduction") if place[2].text == "∫"]):
        _mark(level, index)
    text.find_levels()


def _mark(level: list[Piece], index: int) -> None:
    sign, start = level[index], past_scripts(level, index + 1)
    limits = {script.kind: script.items for script in level[index + 1 : start]}
    if len(limits) != 2 or start != index + 3:
        raise FormulaError("an integral needs both of its limits", at=sign.span, help=r"write \int_0^x f(u) \, du")
    stop = next((place for place in range(start, len(level)) if level[place].is_op("=", ",", *RELATIONS)), len(level))
    rest = level[start:stop]
    if found := _differential(rest):
        body, variable, after = found
        if not body:  # ∫ du f(u) takes the rest of its term
            end = _end_of_term(after, 0)
            body, after = after[:end], after[end:]
        body = [Piece.number(1, variable.span), *body] if not body or body[0].is_op("/") else body
    else:
        body, variable, after = _above_the_bar(rest, sign)
    body = body[:-1] if body[-1].is_op("*", "·") else body
    span = sign.span | variable.span | extent(body)
    level[index:stop] = [Piece.call("integral", [body, [variable], limits["sub"], limits["sup"]], span, True), *after]


def _end_of_term(pieces: list[Piece], start: int) -> int:
    return next((place for place in range(start, len(pieces)) if pieces[place].is_op("+", "-")), len(pieces))


def _differentials(pieces: list[Piece]) -> Iterator[tuple[bool, list[Piece], Piece, int]]:
    """Whether each could also be a product with some d; what stands before it, its variable, and where it ends."""
    for place, piece in enumerate(pieces):
        after = at(pieces, place + 1)
        if not piece.is_letters or piece.text in GREEK or function_named(piece.text):
            continue
        if piece.text[-1] == "d" and after.is_letters and (len(after.text) == 1 or after.text in GREEK):
            before = piece.apart([len(piece.text) - 1])[:-1]
            yield after.spaced and not piece.upright, [*pieces[:place], *before], after, place + 2
        elif piece.text[0] == "d" and piece.text[1:] in GREEK:
            yield False, pieces[:place], piece.cut(1)[1], place + 1
        elif piece.text[-2:-1] == "d" and len(piece.text) < 5:
            *before, _, letter = piece.apart([len(piece.text) - 2, 1])
            yield bool(before), [*pieces[:place], *before], letter, place + 1


def _differential(pieces: list[Piece]) -> tuple[list[Piece], Piece, list[Piece]] | None:
    """What stands before it, its variable, and what follows."""
    if (found := min(_differentials(pieces), key=lambda each: each[0], default=None)) is None:
        return None
    _, before, letter, end = found
    is_primed = at(pieces, end).is_op("'")
    return before, replace(letter, kind="name", text=letter.text + "_prime" * is_primed), pieces[end + is_primed :]


def _above_the_bar(pieces: list[Piece], sign: Piece) -> tuple[list[Piece], Piece, list[Piece]]:
    r"""The differential of `\frac{u \, du}{1 + u}`, which takes the rest of its term."""
    for place, piece in enumerate(pieces):
        if piece.is_group("") and at(piece.items, 1).is_op("/") and (found := _differential(piece.items[0].items)):
            before, variable, after = found
            piece.items[0].items = [*before, *after] or [Piece.number(1, variable.span)]
            end = _end_of_term(pieces, place)
            return pieces[:end], variable, pieces[end:]
    raise FormulaError("this integral does not say what it runs over", at=sign.span, help="end it with du")
