"""Rewrites the operators that divide with a remainder as calls."""

from __future__ import annotations

from mxjit.ir.errors import FormulaError
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import MAX_NESTING, PRODUCTS, Piece, Source, applied, at, grouped, split, too_deep

_SIGNS = ("mod", "%%", "//")


@rule(SPELLING, r"y = a + x \bmod 2", "y = a + mod(x, 2)", leaves=r"y = (a + x) \bmod 2")
def remainder_of_one_term(pieces: list[Piece], source: Source) -> list[Piece]:
    """`mod` and `//` take the product before them and the factors side by side after them. R's `%%` takes one."""
    signs = [piece for piece in pieces if piece.kind == "op" and piece.text in _SIGNS]
    if not signs:
        return pieces
    done, *rest = split(pieces, lambda piece: piece.is_op(*_SIGNS))
    if len(rest) > MAX_NESTING:
        raise too_deep(signs[0].span | signs[-1].span)
    for part, sign in zip(rest, signs, strict=True):
        start, end = len(done), 0
        while _is_in_term(done, start - 1) or (at(done, start - 1).is_op(*PRODUCTS) and sign.text != "%%"):
            start -= 1
        while _is_factor(at(part, end)):
            end += 1
        if start == len(done) or not end:
            raise FormulaError(f"{source.quote(sign.span)} needs a value on each side", at=sign.span)
        span = done[start].span | part[end - 1].span
        if at(done, start - 1).is_op("+", "-") and source.latex:
            source.guess(span, "one term", "bracket all that is to be divided", warn=True)
        top, bottom = done[start:], part[:end]
        quotient = [grouped("", top, span), Piece("op", "/", sign.span), grouped("", bottom, span)]
        function, arguments = ("floor", [quotient]) if sign.text == "//" else ("mod", [top, bottom])
        done = [*done[:start], applied(function, arguments, span, top[0].spaced), *part[end:]]
    return done


def _is_in_term(pieces: list[Piece], index: int) -> bool:
    """Whether the piece is a factor, or the sign of one."""
    return _is_factor(at(pieces, index)) or (at(pieces, index).is_op("-") and not at(pieces, index - 1).ends_operand)


def _is_factor(piece: Piece) -> bool:
    return piece.starts_operand or piece.ends_operand
