"""Finds the units in an equation, which are left out."""

from __future__ import annotations

import re

from mxjit.language.vocabulary import GREEK, SYMBOL_FUNCTIONS, UNIT, function_named, is_wordlike
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, is_symbol, last, levels, split, within


def drop_units(pieces: list[Piece], source: Source) -> None:
    r"""Leaves out the units of `70 \text{ mg/dL}`, `Height (cm)` and a closing `[m/s]`."""
    symbols = {piece.text for piece in within(pieces) if piece.is_letters and not piece.upright}
    for level in levels(pieces):
        index = 1
        while index < len(level):
            goes_on = level[index].text in symbols and at(level, index + 1).is_op("/")  # 2 \mathrm{K}/(x + K)
            if not goes_on and (count := _count_units(level, index, level is pieces, source)):
                omissions.unit(extent(level[index : index + count]), source)
                del level[index : index + count]
            index += 1
    _factor_like_a_unit(pieces, source)


@rule(SPELLING, "y = a - b x [K]", "y = a - b x K", leaves="y = a - b x K", inputs=["x"])
def _factor_like_a_unit(pieces: list[Piece], source: Source) -> None:
    """A last factor such as `[K]` or `(eV)`, which could be a unit, stays a factor."""
    end = last(pieces)
    words = end.items if end.is_group("(", "[") else [end] if end.upright else []
    if len(words) != 1 or not words[0].is_letters or words[0].text in source.names or not _ends_term(pieces[:-1]):
        return
    if end.is_group("["):
        is_like = end.spaced and sum(piece.is_group("[") for piece in within(pieces)) == 1
    else:
        is_call = end.is_group("(") and (not end.spaced or _is_function(pieces[-2]))
        is_like = not is_call and len(words[0].text) > 1 and UNIT.fullmatch(words[0].text) is not None
    if is_like:
        source.guess(end.span, "a factor", "remove it if it is a unit", warn=True)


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
        return int(fits and not source.code and are_units(piece.items, source))
    number = at(level, index - 1 - (before.kind == "sup"))
    end = index
    while at(level, end).upright or (end > index and at(level, end).kind == "sup"):
        end += 1
    fits = number.kind == "number" and not at(level, end).starts_operand and not at(level, end).is_script
    if is_outermost and end == len(level) and not fits:
        is_capitals = end == index + 1 and piece.text.isupper()
        fits = _ends_term(level[:index]) and not is_capitals and _gap(before, piece, source) > 0
    return end - index if fits and are_units(level[index:end], source) else 0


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


def are_units(pieces: list[Piece], source: Source) -> bool:
    words = [word for piece in pieces if piece.is_letters for word in piece.text.split("_")]
    joiners = all(each.is_letters or each.kind == "sup" or each.text in ("/", "·", "1") for each in pieces)
    unknown = all(UNIT.fullmatch(word) and word not in source.names for word in words)
    return joiners and unknown and bool(words) and (len(words) > 1 or len(words[0]) > 1 or pieces[0].upright)
