"""Tells a derivative such as `dN/dt` from a quotient."""

from __future__ import annotations

from collections import deque
from itertools import islice

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.rules import ROLE, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, peek, within

_LOOK_AHEAD = 500


def check_derivative(top: list[Piece], bottom: list[Piece], span: Span, source: Source) -> None:
    if _is_derivative(top, bottom, source):
        raise FormulaError(
            f"{source.quote(extent(top))}/{source.quote(extent(bottom))} is a derivative, "
            "and mxjit does not solve differential equations",
            at=span,
            help="write the solution, a recurrence such as N_t = N_{t-1} + r N_{t-1}, or rate = … to fit the rate",
        )


@rule(ROLE, r"\frac{dP}{dt} = a x", "v = a x", leaves=r"y = \frac{d P}{x}")
def rate_as_result(
    top: list[Piece], bottom: list[Piece], span: Span, rest: deque[Piece], source: Source
) -> Piece | None:
    """On the left of an equation whose right side lacks P, `dP/dt` only names the result."""
    if not peek(rest).is_op("=") or not _is_derivative(top, bottom, source):
        return None
    above, below = ("".join(_letters(part)) for part in (top, bottom))
    if len(above) < 2 or any(above[1:] in word for word in _letters(list(islice(rest, _LOOK_AHEAD)))):
        return None
    source.guess(span, "the name of the result", "nothing is integrated", warn=True)
    return Piece("name", f"{above}_{below}", span)


def _letters(pieces: list[Piece]) -> list[str]:
    return [piece.text for piece in within(pieces) if piece.is_letters]


def _is_derivative(top: list[Piece], bottom: list[Piece], source: Source) -> bool:
    def is_differential(part: list[Piece]) -> bool:
        first = part[0]
        spelt = first.is_letters and first.text[0] == "d" and len(first.text) <= 2 and first.text not in source.names
        return spelt and not has_op(part, "+", "-", "*", "·") and at(part, 1).kind != "sub"

    of_a_variable = len(bottom[0].text) == 2 or at(bottom, 1).is_letters
    return is_differential(top) and is_differential(bottom) and of_a_variable
