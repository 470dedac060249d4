"""R's `y ~ …`, whose right side is arithmetic for `nls` and a list of terms for `lm`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import combinations

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import GREEK, function_named
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import (
    Piece,
    Source,
    at,
    extent,
    has_op,
    is_symbol,
    joined,
    last,
    levels,
    solid,
    split,
    within,
)

Term = list[list[Piece]]  # variables that multiply

_COEFFICIENT = re.compile(f"(?:[a-sA-Su-wU-W]|{'|'.join(GREEK)})(?:_.*)?")
_MAX_CROSSED = 6
_LINKS = {"logit": "sigmoid", "probit": "normal_cdf", "cloglog": "inv_cloglog", "log": "exp", "identity": ""}
_FAMILIES = {"binomial": "sigmoid", "quasibinomial": "sigmoid", "poisson": "exp", "quasipoisson": "exp", "gaussian": ""}
_FITTERS = ("lm", "nls", "nlsLM", "nlxb", "gnls", "formula")


def model_in_call(pieces: list[Piece], source: Source) -> list[Piece]:
    """The model of `fit <- nls(y ~ …, data = d)`, or the formula in `model <- y ~ …`."""
    name, bracket = last(pieces, 1), pieces[-1]
    if not (bracket.is_group("(") and has_op(bracket.items, "~")):
        return pieces[2:] if source.quote(at(pieces, 1).span) == "<-" and has_op(pieces, "~") else pieces
    if not name.is_letters:
        return bracket.items
    span = name.span | bracket.span
    arguments = split(solid(bracket.items), ",")
    formula = next(each for each in arguments if has_op(each, "~"))
    others = [each for each in arguments if each and each is not formula]
    link = _inverse_link(_family(others)) if name.text == "glm" else "" if name.text in _FITTERS else None
    if link is None or any(each[0].text == "offset" for each in others):
        advice = "write the prediction with =, as in y = sigmoid(a*x + b)"
        raise FormulaError("this call's model cannot be read", at=span, help=advice)
    source.remarks += map(extent, others)
    omissions.model_in_call(span, source)
    is_named = at(formula, 1).is_op("=") and formula[0].is_letters
    left, value = split(as_equation(formula[2:] if is_named else formula, source), "=")
    return [*left, Piece.op("=", span), *([Piece.call(link, [value], span)] if link else value)]


def _family(arguments: list[list[Piece]]) -> set[str]:
    """The words of the argument that is named `family`, or else of the first that has no name."""
    named = [each for each in arguments if each[0].text == "family"]
    chosen = named or [each for each in arguments if not at(each, 1).is_op("=")]
    return {piece.text for each in chosen[:1] for piece in within(each)}


def _inverse_link(words: set[str]) -> str | None:
    """The function that `glm` applies to its terms; "" for none, and None if it is not known."""
    chosen = "link" in words or not words.isdisjoint(_LINKS)
    table = _LINKS if chosen else _FAMILIES
    default = None if chosen or words & {"family", "Gamma", "inverse"} else ""
    return next((table[word] for word in table if word in words), default)


def as_equation(pieces: list[Piece], source: Source) -> list[Piece]:
    left, right, *more = split(pieces, "~")
    sign = pieces[len(left)]
    is_call = len(right) == 2 and right[1].is_group("(")
    is_distribution = is_call and right[0].text[:1].isupper() and not right[0].text.startswith(("SS", "I"))
    if source.quote(sign.span) != "~" or not right or more or has_op(pieces, "=") or is_distribution:
        advice = "write the prediction with = and name every coefficient, as in y = a*x + b"
        problem = f"{source.quote(sign.span)} states a distribution or a trend, not a value"
        raise FormulaError(problem, at=sign.span, help=advice)
    source.code = True
    return [*(left or [Piece("name", "y", sign.span)]), replace(sign, text="="), *_terms_or_arithmetic(right, source)]


@rule(STRUCTURE, "y ~ age", "y = β_0 + β_1 age", leaves="y = b*age", inputs=["age"])
def _terms_or_arithmetic(right: list[Piece], source: Source) -> list[Piece]:
    """After R's `~` comes arithmetic if it names coefficients, as for `nls`, and otherwise the terms of `lm`."""
    span, symbols = extent(right), _symbols(right)
    known, everything = symbols & source.names, within(right)
    lettered = {name for name in symbols if _COEFFICIENT.fullmatch(name) and (has_op(right, "*") or not known)}
    are_columns = symbols == known == lettered
    unknown = symbols - known if known else set()
    coefficients = set() if are_columns or has_op(everything, ":", "|") else lettered | unknown
    terms = _terms(right)
    _keep_words_whole(right)
    if terms is not None and not coefficients:
        source.guess(span, "a linear model with a coefficient for each term", "write = for arithmetic", warn=True)
        return _linear(terms, span)
    starts_itself = right[0].text.startswith("SS")
    divides = has_op(everything, "/") and not has_op(everything, ":", "|") and not known
    if not (coefficients or starts_itself or divides):
        advice = "write it with = and name every coefficient, as in y = b0 + b1*x + b2*x^2"
        raise FormulaError("this model formula of R's cannot be read", at=span, help=advice)
    is_certain = starts_itself or (known and (terms is None or lettered - known))
    source.guess(span, "arithmetic, as in nls", "for the terms of lm, name every coefficient", warn=not is_certain)
    for level in levels(right):  # I(…) only shields arithmetic
        level[:] = [piece for place, piece in enumerate(level) if not _is_shield(piece, at(level, place + 1))]
    return right


def _is_shield(name: Piece, bracket: Piece) -> bool:
    return name.text == "I" and bracket.is_group("(") and not bracket.spaced


def _keep_words_whole(pieces: list[Piece]) -> None:
    for piece, after in _with_next(pieces):
        if piece.kind == "word" and not after.starts_operand:
            piece.kind = "name"


def _symbols(pieces: list[Piece]) -> set[str]:
    uses = (use for use in _with_next(pieces) if use[0].is_letters and use[0].text != "pi" and not use[1].is_group("("))
    return {f"{each.text}_{label_of(after.items)}" if after.kind == "sub" else each.text for each, after in uses}


def _with_next(pieces: list[Piece]) -> Iterator[tuple[Piece, Piece]]:
    return ((piece, at(level, index + 1)) for level in levels(pieces) for index, piece in enumerate(level))


def _terms(right: list[Piece]) -> list[Term] | None:
    """The terms of a linear model, among which the intercept is the empty one; None if it is not such a list."""
    if len(right) == 1 and right[0].is_op("."):
        return [[], [[Piece("name", "x", right[0].span)]]]
    no_intercept = [piece.text for piece in right[-2:]] == ["-", "1"]
    parts = split(right[:-2] if no_intercept else right, "+")
    numbers = [part[0].text for part in parts if len(part) == 1 and part[0].text in ("0", "1")]
    terms: dict[frozenset[str], Term] = {} if no_intercept or "0" in numbers else {frozenset(): []}
    for part in parts:
        if len(part) == 1 and part[0].text in numbers:
            continue
        crossed = [split(each, ":") for each in split(part, "*")]
        if len(crossed) > _MAX_CROSSED or not all(_is_variable(each) for factor in crossed for each in factor):
            return None
        for count in range(1, len(crossed) + 1):
            for chosen in combinations(crossed, count):
                variables = {_spelling(each): each for factor in chosen for each in factor}
                terms.setdefault(frozenset(variables), list(variables.values()))
    return list(terms.values()) or None


def _is_variable(pieces: list[Piece]) -> bool:
    if len(pieces) == 2 and pieces[1].is_group("("):
        return pieces[0].text == "I" or function_named(pieces[0].text) is not None
    return is_symbol(pieces) and all(piece.kind != "sup" for piece in pieces)


def _spelling(pieces: list[Piece]) -> str:
    return " ".join(f"{piece.text}({_spelling(piece.items)})" for piece in pieces)


def _linear(terms: list[Term], span: Span) -> list[Piece]:
    products = []
    for number, term in enumerate(terms, bool(terms[0])):
        coefficient = [Piece("name", "beta", span), Piece("sub", "", span, items=[Piece.number(number, span)])]
        variables = (each[1:] if each[0].text == "I" and each[-1].is_group("(") else each for each in deepcopy(term))
        products.append(joined([coefficient, *([Piece.group("", each)] for each in variables)], "*", span))
    return joined(products, "+", span)
