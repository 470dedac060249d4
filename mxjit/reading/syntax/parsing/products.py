"""Precedence within a term: juxtaposition, then the written operators, then ⊙."""

from __future__ import annotations

from typing import cast

from mxjit.ir.errors import Span
from mxjit.language.tree import Call, Expr, Group, Number, Operator, Power, Product, Reduction, Sum
from mxjit.reading.rules import SPELLING, STRUCTURE, rule
from mxjit.reading.syntax.pieces import Piece, Source

Run = list[Expr]  # factors side by side


def juxtaposed(factors: Run) -> Expr:
    return _product([" "] * (len(factors) - 1), factors)


def negated(factor: Expr, signs: list[Piece]) -> Expr:
    if sum(sign.text == "-" for sign in signs) % 2:
        return Sum(("-",), (factor,), span=signs[0].span | factor.span)
    return factor


def chain(operators: list[Piece], runs: list[Run], source: Source) -> Expr:
    loose: list[str] = []
    parts: list[Expr] = []
    tight: list[str] = []
    factors = [juxtaposed(runs[0])]
    for operator, run in zip(operators, runs[1:], strict=True):
        if operator.text in "⊙⊗":
            loose.append(operator.text)
            parts.append(_product(tight, factors))
            tight, factors = [], [juxtaposed(run)]
            continue
        if operator.text == "/":
            _slash_after_argument(factors[-1], run, source)
        end = _product_under_slash(factors[-1], run, source) if operator.text == "/" and run[1:] else len(run)
        if loose and not tight and operator.text != "/":
            _gate_binds_last(factors[-1].span | run[-1].span, source)
        tight.append(operator.text)
        factors.append(juxtaposed(run[:end]))
        if run[end:]:
            tight, factors = [], [juxtaposed([_product(tight, factors), *run[end:]])]
    return _product(loose, [*parts, _product(tight, factors)])


@rule(STRUCTURE, "y = r ⊙ W·x", "y = r ⊙ (W·x)", leaves="y = r ⊙ x/2")
def _gate_binds_last(product: Span, source: Source) -> None:
    """`⊙` binds after the other products, so that `r ⊙ W·h` gates `W·h`."""
    source.guess(product, "the whole of what is gated", "bracket the gate with what it gates")


def _product(operators: list[str], factors: list[Expr]) -> Expr:
    if len(factors) == 1:
        return factors[0]
    span = factors[0].span | factors[-1].span
    return Product(cast(tuple[Operator, ...], tuple(operators)), tuple(factors), span=span)


@rule(SPELLING, "y = a x/RT", "y = a x/(R*T)", leaves="y = a x/R*T")
def _product_under_slash(numerator: Expr, run: Run, source: Source) -> int:
    """Factors side by side after a slash all divide, but a space ends the divisor of `1/2 m v²` and `1/n Σ x_i`."""
    first, span = run[0], numerator.span | run[-1].span
    gap = source.text[first.span.end : run[1].span.start]
    complete = isinstance(first, Group | Call) or (isinstance(first, Number) and isinstance(numerator, Number))
    second = run[1].base if isinstance(run[1], Power) else run[1]
    complete = complete or (isinstance(second, Group) and numerator == Number(1))
    norms = all(isinstance(factor, Call) and factor.function == "norm" for factor in run)
    end = len(run)
    if complete and not norms and any(char.isspace() or char in ",;" for char in gap):
        end = 1
    elif isinstance(run[-1], Reduction):
        end -= 1
    top, bottom = source.quote(numerator.span), source.quote(first.span | run[end - 1].span)
    if end == len(run):
        alternative = f"write ({top}/{source.quote(first.span)}) {source.quote(run[1].span | run[-1].span)}"
        source.guess(span, f"{top}/({bottom})", alternative + " to divide by less", warn=True)
    else:
        rest = source.quote(run[end].span | run[-1].span)
        source.guess(span, f"({top}/{bottom}) {rest}", f"write {top}/({bottom} {rest}) to divide by all", warn=True)
    return end


@rule(SPELLING, "y = sin x/2", "y = sin(x)/2", leaves="y = sin x/cos x")
def _slash_after_argument(numerator: Expr, run: Run, source: Source) -> None:
    """A slash ends an argument that has no brackets: `sin x/2` is `sin(x)/2`."""
    last = numerator.factors[-1] if isinstance(numerator, Product) else numerator
    if isinstance(last, Call) and not isinstance(run[0], Call):
        argument = last.arguments[0].span
        if last.span.start < argument.start and last.span.end == argument.end and source.text[last.span.start] != "√":
            reading = f"({source.quote(last.span)})/{source.quote(run[0].span)}"
            tight = source.text[last.span.end : run[0].span.start] == "/"
            source.guess(last.span | run[0].span, reading, "put the function's argument in brackets", warn=tight)
