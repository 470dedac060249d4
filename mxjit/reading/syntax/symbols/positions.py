"""Finds the round brackets that hold a position, and so are subscripts: `y(t-1)`, `P(i)`, `p(2)`."""

from __future__ import annotations

from itertools import pairwise

from mxjit.language.vocabulary import FUNCTION_LETTERS, SYMBOL_FUNCTIONS
from mxjit.reading.syntax.pieces import Piece, Source, at, has_op, levels, split
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols.idioms import INDEX_LETTERS, are_indices, as_subscript
from mxjit.reading.syntax.symbols.left_sides import left_bracket

_STEPS = frozenset("tnk")


def read_steps(equations: list[Statement], everything: list[list[Piece]], source: Source) -> None:
    """In `h(t) = a h(t-1) + x(t)`, the brackets are subscripts."""
    heads = [(each.pieces[0].text, bracket) for each in equations if (bracket := left_bracket(each.pieces))]
    steps = _STEPS & {bracket.items[0].text for _, bracket in heads if are_indices(bracket.items, _STEPS)}
    if not steps:
        return
    defined = {name for name, _ in heads}
    uses = [
        (level, index)
        for level in everything
        for index, piece in enumerate(level)
        if piece.is_group("(") and not piece.spaced and _base(level, index).kind == "name"
        if are_indices(piece.items, steps) and not has_op(piece.items, ",")
        if _base(level, index).text not in SYMBOL_FUNCTIONS
    ]
    recurs = any(
        _base(level, index).text == equation.pieces[0].text and has_op(level[index].items, "-", "+")
        for equation in equations
        for level in levels(equation.pieces)
        for index, piece in enumerate(level)
        if piece.is_group("(") and are_indices(piece.items, steps)
    )
    signal = any(len(level[index].items) == 1 and _base(level, index).text not in defined for level, index in uses)
    if not recurs and not signal:
        return
    for level, index in uses:
        span = _base(level, index).span | level[index].span
        source.guess(span, "a step of a sequence", "put · before the bracket for a product", warn=not recurs)
        level[index] = as_subscript(level[index])


def read_cells(everything: list[list[Piece]], source: Source) -> None:
    """In `S(i, j) = Σ_m Σ_n I(i + m, j + n) K(m, n)`, every bracket is a subscript."""
    summed = _summed(everything)
    uses = [
        (level, index)
        for level in everything
        for index, piece in enumerate(level)
        if summed and piece.is_group("(") and _base(level, index).kind == "name" and has_op(piece.items, ",")
        if all(
            item.text in INDEX_LETTERS | summed or item.text.isdigit() or item.is_op(",", "+", "-")
            for item in piece.items
        )
    ]
    if any(item.text in summed for level, index in uses for item in level[index].items):
        for level, index in uses:
            source.guess(_base(level, index).span | level[index].span, "an entry", "define it if it is a function")
            level[index] = as_subscript(level[index])


def _summed(everything: list[list[Piece]]) -> frozenset[str]:
    ranges = (after for level in everything for piece, after in pairwise(level) if piece.kind == "reduction")
    parts = (
        part
        for script in ranges
        if script.kind == "sub"
        for part in split(script.items, lambda piece: piece.is_op(","))
    )
    return frozenset(part[0].text for part in parts if part)


def read_entries(everything: list[list[Piece]], defined: set[str], source: Source) -> None:
    """In `Σ_i P(i) log P(i)`, and in MATLAB's `p(1) + p(2)*x`, the brackets are subscripts."""
    summed = _summed(everything)
    uses = [
        (level, index)
        for level in everything
        for index, piece in enumerate(level)
        if piece.is_group("(") and piece.items and not piece.spaced and at(level, index - 1).kind == "name"
        if level[index - 1].text not in defined and level[index - 1].text not in SYMBOL_FUNCTIONS
    ]
    numbers: dict[str, set[str]] = {}
    for level, index in uses:
        if len(items := level[index].items) == 1 and items[0].text.isdigit():
            numbers.setdefault(level[index - 1].text, set()).add(items[0].text)
    for level, index in uses:
        base, held = level[index - 1], {item.text for item in level[index].items} - {","}
        counted = numbers.get(base.text, set())
        is_summed = held <= summed and base.text not in (*FUNCTION_LETTERS, *summed)
        if is_summed or (held <= counted and (source.code or len(counted) > 1)):
            source.guess(base.span | level[index].span, "an entry", "put · before the bracket for a product")
            level[index] = as_subscript(level[index])


def _base(pieces: list[Piece], index: int) -> Piece:
    """The symbol that the piece at `index` follows, looking past a subscript."""
    return at(pieces, index - 1 - (at(pieces, index - 1).kind == "sub"))
