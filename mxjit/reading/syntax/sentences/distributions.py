"""Reads `y ~ Family(…)` as an equation whose right side is a call that stands for the distribution."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import EVENT, STATED, fold, function_named
from mxjit.model.distributions import Distribution
from mxjit.reading.syntax.pieces import Piece, at, extent, has_op, joined, solid, split, within

_NAMED = {fold(word): name for name, each in STATED.items() for word in (each.name, *each.spellings.split())}


def stated_function(right: list[Piece]) -> str | None:
    """The function for the family that the right side of a `~` names, if it is only that."""
    *name, bracket = right or [at(right, 0)]
    if not name or not bracket.is_group("(", "[") or any(not piece.is_op("-") for piece in name if piece.kind == "op"):
        return None
    word = "".join(piece.text for piece in within(name) if not piece.items)
    # In R's `y ~ exp(a*x)` and `y ~ n(1 - x)`, these are a function and a factor.
    is_arithmetic = word.islower() and (len(word) < 3 or function_named(word) or word in ("gamma", "beta"))
    return None if is_arithmetic and not has_op(bracket.items, ",") else _NAMED.get(fold(word))


def as_stated(left: list[Piece], sign: Piece, function: str, right: list[Piece]) -> list[Piece]:
    """What stands after the bar of `y | x ~ …`, or before that of `N(y | μ, σ²)`, only says what is plain."""
    left = split(left, "|")[0]
    written = split(solid(right[-1].items), lambda piece: piece.is_op(";", "|"))[-1]
    arguments = joined(_in_order(split(written, ","), STATED[function], extent(right)), ",", right[-1].span)
    if len(left) == 2 and left[0].text == "Surv" and left[1].is_group("("):
        parts = [part[2:] if at(part, 1).is_op("=") else part for part in split(left[1].items, ",")]
        if len(parts) != 2 or not all(parts):
            help = "write Surv(time, event), with an event of 0 where the time is censored; or cells such as <0.1"
            raise FormulaError("Surv takes a time and an event", at=extent(left), help=help)
        left, span = parts[0], extent(parts[1])
        event = [Piece("name", EVENT, span), Piece.op("=", span), Piece.group("(", parts[1])]
        arguments = joined([arguments, event], ",", span)
    call = [Piece("function", function, extent(right[:-1]), True), replace(right[-1], text="(", items=arguments)]
    return [*(left or [Piece("name", "y", sign.span)]), replace(sign, text="="), *call]


def _in_order(arguments: list[list[Piece]], family: Distribution, span: Span) -> list[list[Piece]]:
    """Any of them may be named, as in `Gamma(k, rate=r)`."""
    named = {each[0].text: each[2:] for each in arguments if at(each, 1).is_op("=")}
    first = [each for each in arguments if not has_op(each, "=")]
    rest = list(family.arguments)[len(first) :]
    if sorted(named) != sorted(rest) or len(arguments) != len(family.arguments) or not all(first):
        raise FormulaError(f"these arguments do not fit {family.name}", at=span, help=f"write {family.usage}")
    return [*first, *map(named.__getitem__, rest)]
