"""The terms of R's `lm`, written out as R's model matrix has them: a coefficient for each column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import product
from typing import TypeAlias

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import function_named
from mxjit.portable.cells import listing
from mxjit.reading.syntax.labels import name_of
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, is_symbol, joined, solid, split

FACTOR_CALLS = ("factor", "relevel", "C")
# A factor with more levels has one table of coefficients, whose blocks the solvers make use of.
MOST_LEVELS = 50
MOST_COLUMNS = 2000


@dataclass(frozen=True)
class Variable:
    spelling: str
    pieces: list[Piece] = field(compare=False)

    def is_call(self, *functions: str) -> bool:
        return self.pieces[0].text in functions and at(self.pieces, 1).is_group("(")


# Variables that multiply. The intercept has none.
Term: TypeAlias = tuple[Variable, ...]


class _NoTermsError(Exception):
    """The pieces are arithmetic, or nothing that R has."""


def terms_of(right: list[Piece]) -> list[Term] | None:
    """None if the pieces are no list of terms."""
    if len(right) == 1 and right[0].is_op("."):
        return [(), (Variable("x", [Piece("name", "x", right[0].span)]),)]
    try:
        return _sum(right, [()]) or None
    except _NoTermsError:
        return None


def _sum(pieces: list[Piece], terms: list[Term]) -> list[Term]:
    signs = ["+", *(piece.text for piece in pieces if piece.is_op("+", "-"))]
    parts = list(zip(signs, split(pieces, lambda piece: piece.is_op("+", "-")), strict=True))
    for sign, part in parts[signs[1:2] == ["-"] and not parts[0][1] :]:
        number = part[0].text if len(part) == 1 and part[0].text in ("0", "1") else None
        own: list[Term] = [()] if number else _crossed(part)
        if (sign == "+") != (number == "0"):
            terms = _distinct([*own, *terms] if number else [*terms, *own])
        elif number or set(map(frozenset, own)) <= set(map(frozenset, terms)):
            terms = [term for term in terms if set(term) not in map(set, own)]
        else:
            raise _NoTermsError  # R would drop it without a word, but a difference is more likely meant
    return terms


def _crossed(pieces: list[Piece]) -> list[Term]:
    """`a*b` is `a + b + a:b`, and `a/b` is `a + a:b`."""
    terms: list[Term] = []
    signs = ["*", *(piece.text for piece in pieces if piece.is_op("*", "/"))]
    for sign, part in zip(signs, split(pieces, lambda piece: piece.is_op("*", "/")), strict=True):
        own: list[Term] = [()]
        for operand in split(part, ":"):
            own = _interactions(own, _operand(operand))
        outer = [(), *terms] if sign == "*" else [sum(terms, ())]
        terms = sorted(_distinct([*terms, *_interactions(outer, own)]), key=len)
    return terms


def _operand(pieces: list[Piece]) -> list[Term]:
    power = at(pieces, 1).items if at(pieces, 1).kind == "sup" and len(pieces) == 2 else None
    if at(pieces, 0).is_group("(") and (len(pieces) == 1 or (power and len(power) == 1 and power[0].text.isdigit())):
        terms = inner = _sum(solid(pieces[0].items), [])
        for _ in range(min(int(power[0].text[:4]), len(inner)) - 1 if power else 0):
            terms = sorted(_interactions(terms, inner), key=len)
        return terms
    if len(pieces) == 2 and pieces[1].is_group("("):
        is_variable = pieces[0].text in ("I", "offset", *FACTOR_CALLS) or function_named(pieces[0].text) is not None
    else:
        is_variable = is_symbol(pieces) and all(piece.kind != "sup" for piece in pieces)
    if not is_variable:
        raise _NoTermsError
    return [(Variable(_spelling(pieces), pieces),)]


def _interactions(firsts: Sequence[Term], seconds: Sequence[Term]) -> list[Term]:
    if len(firsts) * len(seconds) > MOST_COLUMNS:
        raise _NoTermsError
    return _distinct(tuple(dict.fromkeys(first + second)) for first in firsts for second in seconds)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Variable], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _spelling(pieces: list[Piece]) -> str:
    return " ".join(f"{piece.text}({_spelling(piece.items)})" for piece in pieces)


@dataclass(frozen=True)
class _Column:
    """What one variable gives to a column of the model matrix: a factor of it, or else the position in a table."""

    name: str
    pieces: list[Piece]
    is_position: bool = False


def linear(terms: list[Term], span: Span, source: Source) -> list[Piece]:
    """The sum of the columns, each times a β. `source.terms` learns what R calls them."""
    offsets = [term for term in terms if any(each.is_call("offset") for each in term)]
    if any(term[1:] for term in offsets):
        raise FormulaError("an offset has no coefficient, so it cannot be part of an interaction", at=span)
    terms = [term for term in terms if term not in offsets]
    products: list[list[Piece]] = []
    for number, columns in enumerate(_model_matrix(terms, source), () not in terms):
        if number > MOST_COLUMNS:
            advice = "look the labels up, as in y = a[g, h] + b x"
            raise FormulaError(f"these terms have more than {MOST_COLUMNS:,} coefficients", at=span, help=advice)
        source.terms[f"beta_{number}"] = ":".join(each.name for each in columns) or "(Intercept)"
        coefficient = [Piece("name", "beta", span), Piece("sub", "", span, items=[Piece.number(number, span)])]
        factors = [[Piece.group("", deepcopy(each.pieces))] for each in columns if not each.is_position]
        if positions := [deepcopy(each.pieces) for each in columns if each.is_position]:
            coefficient.append(Piece.group("[", joined(positions, ",", span), span))
        products.append(joined([coefficient, *factors], "*", span))
    return joined([*products, *(term[0].pieces[1:] for term in offsets)], "+", span)


def _model_matrix(terms: list[Term], source: Source) -> Iterator[tuple[_Column, ...]]:
    """A factor leaves its first level out where the rest of its term is within a term that comes before."""
    factors = {each: _factor(each, source) for term in terms for each in term}
    ordered = sorted(terms, key=len)
    stand_ins = ((term, each) for term in ordered for each in term if factors[each] and () not in terms)
    for_intercept = next(stand_ins, None)
    for term in terms:
        earlier, columns = [(), *ordered[: ordered.index(term)]], []
        for variable in term:
            pieces, name = variable.pieces, source.quote(extent(variable.pieces))
            symbol, levels = factors[variable] or (pieces[variable.is_call("I") :], [])
            if not 0 < len(levels) <= MOST_LEVELS:
                columns.append([_Column(name, symbol, is_position=bool(levels))])
                continue
            is_covered = any({*term} - {variable} <= {*other} for other in earlier)
            kept = levels[is_covered and (term, variable) != for_intercept :]
            columns.append([_Column(f"{name}{level}", _has_label(symbol, level)) for level in kept])
        # The first variable changes fastest.
        yield from (each[::-1] for each in product(*reversed(columns)))


def _has_label(symbol: list[Piece], level: str) -> list[Piece]:
    span = extent(symbol)
    return [Piece.group("(", [*symbol, Piece.op("==", span), Piece("name", f'"{level}"', span)], span)]


def _factor(variable: Variable, source: Source) -> tuple[list[Piece], list[str]] | None:
    """The symbol of a factor and its levels, the reference first. None for a number."""
    pieces, span, reference = variable.pieces, extent(variable.pieces), None
    while pieces[0].text in FACTOR_CALLS and at(pieces, 1).is_group("("):
        pieces, *options = split(solid(pieces[1].items), ",")
        if [[piece.text for piece in each[:-1]] for each in options] not in ([], [["ref", "="]]) or not pieces:
            advice = 'write factor(g), or relevel(factor(g), ref = "b") for another reference'
            raise FormulaError("this factor cannot be read", at=span, help=advice)
        reference = options[0][-1].text.strip('"') if options else reference
    labels = source.levels.get(name := name_of(pieces), ())
    if pieces is variable.pieces and not (labels and isinstance(labels[0], str)):
        return None
    if not labels:
        raise FormulaError("a factor takes its levels from a column", at=span, help="name one, and fit it to a table")
    levels = list(map(str, labels))
    if len(levels) < 2:
        raise FormulaError(f"a factor needs two levels or more, and {name} has {len(levels)}", at=span)
    if reference is not None and (reference not in levels or len(levels) > MOST_LEVELS):
        advice = f"a factor of up to {MOST_LEVELS} levels can have any of them first; these are {listing(levels)}"
        raise FormulaError(f"{reference} cannot be the reference level of {name}", at=span, help=advice)
    return pieces, sorted(levels, key=lambda level: level != reference)
