"""What a run of words may be saying."""

from __future__ import annotations

from dataclasses import replace

from mxjit.language.vocabulary import function_named, word_set
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import RELATIONS, Piece, Source, extent, has_op, within

_OPERATIONS = word_set(
    "plus minus times divided squared cubed half twice ratio difference reciprocal logarithm "
    "add added subtract subtracted multiply multiplied divide scaled normalized normalised"
)


def words_of(piece: Piece, source: Source) -> list[str]:
    """None for a name that was given; several for a phrase that is set as text."""
    if not piece.is_letters or piece.text in source.names:
        return []
    return piece.text.split("_") if piece.written == " " else [piece.text]


def may_compute(pieces: list[Piece]) -> bool:
    """Whether words that are left out hold a number or an operator, or speak of a function or an operation."""
    inside = within(pieces)
    words = [word for piece in inside for word in piece.text.split("_")]
    has_operator = has_op(pieces, "+", "*", "/", "·", "×") or any(
        piece.is_op("-") and piece.spaced and place > 1 for place, piece in enumerate(pieces)
    )
    has_number = any(piece.kind == "number" for piece in inside)
    return has_operator or has_number or any(word in _OPERATIONS or function_named(word) for word in words)


@rule(
    SPELLING,
    r"y = \cases{a x & \text{si } x < 1 \\ b & \text{sinon}}",
    "y = a x if x < 1 else b",
    leaves=r"y = \cases{a x & \text{if } x < 1 \\ b & \text{else}}",
)
def words_in_cases(row: list[Piece], source: Source) -> list[Piece]:
    r"""In a row of cases, upright words stand for "if" before a comparison, and for "otherwise" in place of one."""
    start = next((place + 1 for place, piece in enumerate(row) if piece.text == "&"), len(row))
    said = {word for piece in row[start:] for word in words_of(piece, source)}
    if said & {"other", "others", "remaining"} and not has_op(row[start:], *RELATIONS, "="):
        return [*row[:start], Piece("keyword", "otherwise", extent(row[start:]))]
    end = start
    while end < len(row) and row[end].upright and row[end].kind != "keyword":
        end += 1
    rest = [piece for piece in row[end:] if piece.kind != "break" and not piece.is_op(",", ".")]
    if end == start or any(piece.text in source.names for piece in row[start:end]):
        return row
    span = extent(row[start:end])
    if not rest and not has_op(row[start:end], *RELATIONS, "="):
        source.guess(span, "otherwise", "write the condition as a comparison", warn=len(source.quote(span).split()) > 2)
        return [*row[:start], Piece("keyword", "otherwise", span)]
    word = row[start]
    is_word = end == start + 1 and word.is_letters and len(word.text) > 1 and not function_named(word.text)
    if is_word and rest and rest[0].starts_operand and has_op(rest, *RELATIONS, "=", "∈"):
        source.guess(span, "if", "put · after it if it is a factor", warn=len(word.text) > 3)
        return [*row[:start], replace(word, kind="keyword", text="if"), *row[end:]]
    return row
