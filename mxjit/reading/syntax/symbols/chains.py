"""Skips the steps of a chain `a = b = c` that only name what a later step spells out."""

from __future__ import annotations

from mxjit.language.vocabulary import FUNCTION_LETTERS, GREEK, SYMBOL_FUNCTIONS, function_named
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import Piece, at, extent, has_op, is_symbol, joined, levels, past_scripts, split
from mxjit.reading.syntax.symbols.passage import Passage


@rule(SPELLING, "y = x f(x) = x tanh(a x)", "y = x tanh(a x)", leaves="y = x tanh(a x) = tanh(a x) x")
def step_with_unknown_function(text: Passage) -> None:
    """A step of a chain of equations that calls a function which nothing defines is left out."""
    source = text.source
    known = {*source.names, *SYMBOL_FUNCTIONS, *(statement.pieces[0].text for statement in text.statements)}
    for statement in text.statements:
        left, *steps = split(statement.pieces, "=")
        if len(steps) < 2 or not all(steps) or any(piece.kind == "keyword" for piece in statement.pieces):
            continue
        aliases = steps[:1] if _is_signature(steps[0]) else []
        steps = steps[len(aliases) :]
        unknown = [step for step in steps if _calls_unknown(step, known)]
        if 0 < len(unknown) < len(steps):
            for step in unknown:
                source.guess(extent(step), "a name for the same, and left out", "define its function to use it")
            kept = [left, *aliases, *(step for step in steps if not any(step is each for each in unknown))]
            statement.pieces = joined(kept, "=", statement.pieces[len(left)].span)


def _is_signature(side: list[Piece]) -> bool:
    arguments = split(side[-1].items, lambda piece: piece.is_op(",", ";", "|", "="))
    are_symbols = all(len(each) < 3 or is_symbol(each) for each in arguments)
    return is_symbol(side[:-1]) and side[-1].kind == "group" and are_symbols


def _calls_unknown(side: list[Piece], known: set[str]) -> bool:
    for level in levels(side):
        for index, piece in enumerate(level):
            bracket = at(level, past_scripts(level, index + 1)) if piece.is_letters else piece
            if not piece.is_letters or not bracket.is_group("(") or bracket.spaced or piece.text in known:
                continue
            is_word = piece.kind == "name" and len(piece.text) > 1 and piece.text not in GREEK
            is_call = is_word or piece.text in FUNCTION_LETTERS or (len(piece.text) == 1 and has_op(bracket.items, ","))
            if is_call and not function_named(piece.text) and not library_name(piece.text):
                return True
    return False
