"""The rules for what is no part of a formula. Several stages find such text, each in its own form."""

from __future__ import annotations

from mxjit.ir.errors import Span
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at

_FOR_A_FACTOR = "put · before it if it is a factor"


@rule(SPELLING, "y = a x + b (2.1)", "y = a x + b", leaves="y = a x + b·(2.1)")
def caption(span: Span, what: str, source: Source, warn: bool = False) -> None:
    """An equation's number or caption, and a list's numbering, are left out."""
    source.remarks.append(span)
    source.guess(span, f"{what} and left out", _FOR_A_FACTOR, warn=warn)


@rule(SPELLING, "The model is y = a x, where a is the slope", "y = a x", leaves="y = a x, where a = 2")
def remark(span: Span, what: str, source: Source, warn: bool = False) -> None:
    """Words around the equations are left out, with a warning if they may say how to compute something."""
    source.remarks.append(span)
    advice = "if it says how to compute something, write it as an equation"
    source.guess(span, f"{what} and left out", advice, warn=warn)


@rule(SPELLING, r"y = 5\,\mathrm{kg} + x", "y = 5 + x", leaves=r"y = 5 · \mathrm{kg} + x")
def unit(span: Span, source: Source, warn: bool = True) -> None:
    """A unit is left out, and no number is converted."""
    source.guess(span, "a unit and left out", f"numbers are not converted; {_FOR_A_FACTOR}", warn=warn)


@rule(SPELLING, "nls(y ~ a*x^b, data = d)", "y = a*x^b", leaves="y ~ a*x^b")
def model_in_call(span: Span, source: Source, warn: bool = True) -> None:
    """Of a call that fits or builds a model, such as `nls` or `fittype`, only the model is read."""
    source.guess(span, "its model alone", "pass data, weights, starts and loss as options", warn=warn)


def describe(symbols: list[Piece], span: Span, source: Source) -> None:
    """Notes a remark that has no effect, so that it is quoted if one of its symbols turns out to be a parameter."""
    for index, stem in enumerate(symbols):
        names = [stem.text, f"{stem.text}_{label_of(at(symbols, index + 1).items)}"] if stem.is_letters else []
        source.described += [(name, span) for name in names]
