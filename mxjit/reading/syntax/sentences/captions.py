"""Leaves out the notes that cling to an equation: its number, a caption, units, and the words in a row of cases."""

from __future__ import annotations

import re
from dataclasses import replace

from mxjit.language.vocabulary import GREEK, SYMBOL_FUNCTIONS, UNIT, function_named, is_wordlike, word_set
from mxjit.reading.syntax.pieces import RELATIONS, Piece, Source, at, extent, has_op, is_symbol, levels, split
from mxjit.reading.syntax.sentences.chunks import Chunk
from mxjit.reading.syntax.structure.markup import is_remark

# An equation's number or a citation: (2a), (A.1), (3-1), [12].
_TAG = re.compile(r"[(\[](?:[A-Z]\.?)?[0-9]+(?:[.\-–][0-9]+)*[a-z]?'?[)\]]")
_FOR_A_FACTOR = "put · before it if it is a factor"
_OPERATIONS = word_set(
    "plus minus times divided squared cubed half twice ratio difference reciprocal logarithm "
    "add added subtract subtracted multiply multiplied divide scaled normalized normalised"
)
_LONGEST = 30  # pieces in a caption


def words_of(piece: Piece, source: Source) -> list[str]:
    """None for a name that was given; several for a phrase that is set as text."""
    if not piece.is_letters or piece.text in source.names:
        return []
    return piece.text.split("_") if piece.written == " " else [piece.text]


def may_compute(pieces: list[Piece]) -> bool:
    """Whether words that are left out hold a number or an operator, or speak of a function or an operation."""
    inside = [piece for level in levels(pieces) for piece in level]
    words = [word for piece in inside for word in piece.text.split("_")]
    has_operator = has_op(pieces, "+", "*", "/", "·", "×") or any(
        piece.is_op("-") and piece.spaced and place > 1 for place, piece in enumerate(pieces)
    )
    return (
        has_operator
        or any(piece.kind == "number" for piece in inside)
        or any(word in _OPERATIONS or function_named(word) for word in words)
    )


def drop_caption(chunk: Chunk, may_be_whole: bool, source: Source) -> None:
    pieces = chunk.pieces
    if len(pieces) == 1 and may_be_whole:
        is_tag = _is_number(pieces[0]) or (chunk.follows("quad", ",", "$", "&") and _is_tag(pieces[0], source))
        is_unit = chunk.follows("quad", "&") and pieces[0].is_group("[") and _are_units(pieces[0].items, source)
        if is_unit:
            _drop_unit(pieces, 0, 1, source)
        elif is_tag or is_remark(pieces[0]):
            source.leave_out(pieces[0].span, "a caption", _FOR_A_FACTOR, warn=_says_more(pieces.pop()))
    for start in range(max(2, len(pieces) - _LONGEST), len(pieces)):
        if found := _caption(pieces[start - 1], pieces[start:], source):
            reading, warn = found
            source.leave_out(extent(pieces[start:]), reading, _FOR_A_FACTOR, warn=warn)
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


def drop_units(pieces: list[Piece], source: Source) -> None:
    r"""Leaves out the units of `70 \text{ mg/dL}`, `Height (cm)` and a closing `[m/s]`."""
    symbols = {piece.text for level in levels(pieces) for piece in level if piece.is_letters and not piece.upright}
    for level in levels(pieces):
        index = 1
        while index < len(level):
            goes_on = level[index].text in symbols and at(level, index + 1).is_op("/")  # 2 \mathrm{K}/(x + K)
            if not goes_on and (count := _count_units(level, index, level is pieces, source)):
                _drop_unit(level, index, count, source)
            index += 1
    if _may_be_unit(pieces, source):
        source.guess(pieces[-1].span, "a factor", "remove it if it is a unit", warn=True)


def _drop_unit(level: list[Piece], index: int, count: int, source: Source) -> None:
    advice = f"numbers are not converted; {_FOR_A_FACTOR}"
    source.guess(extent(level[index : index + count]), "a unit and left out", advice, warn=True)
    del level[index : index + count]


def _may_be_unit(pieces: list[Piece], source: Source) -> bool:
    """Whether the last factor of an equation is like `[K]`, `[counts]` or `(eV)`, and stands nowhere else."""
    last = at(pieces, len(pieces) - 1)
    words = last.items if last.is_group("(", "[") else [last] * last.upright
    if len(words) != 1 or not words[0].is_letters or words[0].text in source.names or not _ends_term(pieces[:-1]):
        return False
    if last.is_group("["):
        return last.spaced and sum(piece.is_group("[") for level in levels(pieces) for piece in level) == 1
    is_call = last.is_group("(") and (not last.spaced or _is_function(pieces[-2]))
    return not is_call and len(words[0].text) > 1 and UNIT.fullmatch(words[0].text) is not None


def _ends_term(pieces: list[Piece]) -> bool:
    r"""Whether the last term is whole without a further factor, unlike the β_1 of `β_1 \text{days}`."""
    term = split(pieces, lambda piece: piece.is_op("+", "-", "="))[-1]
    return bool(term) and term[-1].ends_operand and not (is_symbol(term) and term[-1].kind != "sup")


def _is_function(piece: Piece) -> bool:
    return function_named(piece.text) is not None or piece.text in SYMBOL_FUNCTIONS


def _count_units(level: list[Piece], index: int, is_outermost: bool, source: Source) -> int:
    piece, before = level[index], level[index - 1]
    if (before.kind, before.text) == ("number", "1") and piece.is_letters and len(level) == 2:  # R / (1 Ω)
        return int(UNIT.fullmatch(piece.text) is not None and piece.text not in source.names)
    after_fraction = piece.is_group("[") and before.is_group("") and at(piece.items, 0).upright
    if not (piece.spaced or after_fraction) or not (piece.upright or piece.kind == "group"):
        return 0
    if piece.is_group("(", "["):
        is_word = before.is_letters and is_wordlike(before.text) and before.text not in GREEK
        closes = is_outermost and index + 1 == len(level) and _is_set_apart(piece, before, source)
        labels = is_outermost and at(level, index + 1).is_op("=") and not is_symbol(piece.items[:2] or [before])
        fits = (is_word and not function_named(before.text)) or (closes and before.ends_operand) or labels
        return int(fits and not source.code and _are_units(piece.items, source))
    number = at(level, index - 1 - (before.kind == "sup"))
    end = index
    while at(level, end).upright or (end > index and at(level, end).kind == "sup"):
        end += 1
    fits = number.kind == "number" and not at(level, end).starts_operand and not at(level, end).is_script
    if is_outermost and end == len(level) and not fits:
        is_capitals = end == index + 1 and piece.text.isupper()
        fits = _ends_term(level[:index]) and not is_capitals and _gap(before, piece, source) > 0
    return (end - index) * (fits and _are_units(level[index:end], source))


def _is_set_apart(bracket: Piece, before: Piece, source: Source) -> bool:
    """Whether a closing bracket is unlike a factor `(m)` and a concentration `[S]`."""
    first = at(bracket.items, 0)
    if _is_function(before):
        return False
    is_capital = len(bracket.items) == 1 and len(first.text) == 1 and first.text.isupper()
    return (not is_capital or _gap(before, bracket, source) > 1) and (first.upright or bracket.text == "[")


def _gap(before: Piece, piece: Piece, source: Source) -> int:
    """How many thin spaces are written between the two."""
    between = source.text[before.span.end : piece.span.end if piece.upright else piece.span.start]
    if not source.latex:
        return len(between.expandtabs())
    return len(re.findall(r"\\[,:; ]|~|\{ ", between)) + 2 * between.count("quad")


def _are_units(pieces: list[Piece], source: Source) -> bool:
    words = [word for piece in pieces if piece.is_letters for word in piece.text.split("_")]
    joiners = all(
        piece.is_letters or piece.kind == "sup" or piece.is_op("/", "·") or piece.text == "1" for piece in pieces
    )
    unknown = all(UNIT.fullmatch(word) and word not in source.names for word in words)
    return joiners and unknown and bool(words) and (len(words) > 1 or len(words[0]) > 1 or pieces[0].upright)


def without_row_words(row: list[Piece], source: Source) -> list[Piece]:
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
