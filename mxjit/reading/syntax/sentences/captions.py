"""The notes that close a line: the number of an equation, a caption, or the words in a row of cases."""

from __future__ import annotations

import re
from dataclasses import replace

from mxjit.language.vocabulary import GREEK, function_named, is_wordlike, word_set
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.pieces import RELATIONS, Piece, Source, at, extent, has_op, within
from mxjit.reading.syntax.sentences.chunks import Chunk
from mxjit.reading.syntax.sentences.units import are_units
from mxjit.reading.syntax.structure.markup import is_remark

# An equation's number or a citation: (2a), (A.1), (3-1), [12].
_TAG = re.compile(r"[(\[](?:[A-Z]\.?)?[0-9]+(?:[.\-–][0-9]+)*[a-z]?'?[)\]]")
_LONGEST = 30  # pieces in a caption
_OPERATIONS = word_set(
    "plus minus times divided squared cubed half twice ratio difference reciprocal logarithm "
    "add added subtract subtracted multiply multiplied divide scaled normalized normalised"
)


def drop_caption(chunk: Chunk, may_be_whole: bool, source: Source) -> None:
    pieces = chunk.pieces
    if len(pieces) == 1 and may_be_whole:
        is_tag = _is_number(pieces[0]) or (chunk.follows("quad", ",", "$", "&") and _is_tag(pieces[0], source))
        if is_tag or is_remark(pieces[0]):
            omissions.caption(pieces[0].span, "a caption", source, _says_more(pieces.pop()))
        elif chunk.follows("quad", "&") and pieces[0].is_group("[") and are_units(pieces[0].items, source):
            omissions.unit(pieces.pop().span, source)
    for start in range(max(2, len(pieces) - _LONGEST), len(pieces)):
        if found := _caption(pieces[start - 1], pieces[start:], source):
            omissions.caption(extent(pieces[start:]), found[0], source, warn=found[1])
            del pieces[start:]
            return


def _caption(before: Piece, rest: list[Piece], source: Source) -> tuple[str, bool] | None:
    """What the rest of a line is, if it is no part of the equation, and whether that is in doubt."""
    first, gap = rest[0], source.text[before.span.end : rest[0].span.start]
    if not first.spaced or not before.ends_operand or function_named(before.text):
        return None
    is_apart = "  " in gap or "\t" in gap
    may_be_call = before.is_letters and len(before.text) > 1
    if len(rest) == 1 and (_is_tag(first, source) if is_apart else _is_number(first) and not may_be_call):
        return "the equation's number", gap == " " or at(first.items, 1).kind == "sub"  # (K1)
    if len(rest) == 1 and first.is_group("(") and _are_words(first.items, 1 if is_apart else 2, source):
        return "a caption", not is_apart or _says_more(first) or has_op(first.items, "-")
    after_gap = is_apart and first.kind == "word" and not source.latex and _are_words(rest, 2, source)
    after_dash = source.text[first.span.start] in "—←" and _are_words(rest[1:], 1, source)
    return ("a caption", True) if after_gap or after_dash else None


def _says_more(caption: Piece) -> bool:
    """`(log is base 10)` may change the meaning, but `(ReLU)` and `(layer 2)` only name a step."""
    return len(caption.items) > 2 and not caption.items[0].text[0].isdigit() and may_compute([caption])


def _is_number(piece: Piece) -> bool:
    return piece.is_group("(") and [item.kind for item in piece.items] == ["number"]


def _is_tag(piece: Piece, source: Source) -> bool:
    return piece.kind == "group" and _TAG.fullmatch(source.quote(piece.span)) is not None


def _are_words(pieces: list[Piece], least: int, source: Source) -> bool:
    """Whether there are at least so many words, some unknown to the formula, and no arithmetic between them."""
    words = [piece.text for piece in pieces if piece.is_letters and len(piece.text) > 1 and piece.text not in GREEK]
    strange = [word for word in words if word not in source.names and (is_wordlike(word) or not word.isascii())]
    computes = any(piece.is_op("+", "*", "/", "·", "×", "=") or (piece.is_op("-") and piece.spaced) for piece in pieces)
    applies = any(piece.kind in ("group", "sub", "sup") for piece in pieces) or (
        function_named(at(pieces, 0).text) is not None and len(pieces) > len(words)
    )
    return len(words) >= least and bool(strange) and not computes and not applies and pieces[0].is_letters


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
    if said & {"probability", "prob"} and (chance := _chance(row[start:], source)):
        holds = [chance, Piece.op("!=", chance.span), Piece.number(0, chance.span)]
        return [*row[:start], Piece("keyword", "if", chance.span), *holds]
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


def _chance(condition: list[Piece], source: Source) -> Piece | None:
    """`with probability p` as a draw."""
    rest = [piece for piece in condition if piece.kind != "break" and not piece.is_op(",", ".")]
    words = [place for place, piece in enumerate(rest) if {"probability", "prob"} & {*words_of(piece, source)}]
    value = rest[words[0] + 1 :]
    return Piece.call("draw_bernoulli", [value], extent(rest), spaced=True) if value else None
