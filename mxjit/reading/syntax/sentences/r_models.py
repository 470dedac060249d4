"""R's `y ~ …`, whose right side is arithmetic for `nls` and a list of terms for `lm`, and the calls around it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import GREEK
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, last, levels, solid, split, within
from mxjit.reading.syntax.sentences.r_terms import linear, terms_of
from mxjit.reading.syntax.structure.brackets import nest

_COEFFICIENT = re.compile(f"(?:[a-sA-Su-wU-W]|{'|'.join(GREEK)})(?:_.*)?")
# In these templates, eta is the sum of the terms, and mean is what the inverse link makes of it.
_INVERSE_LINKS = {
    "identity": "eta",
    "log": "exp(eta)",
    "logit": "sigmoid(eta)",
    "probit": "normal_cdf(eta)",
    "cloglog": "inv_cloglog(eta)",
    "inverse": "1/(eta)",
    "sqrt": "(eta)*(eta)",
}
# For each function, the argument that chooses its family, and each family's usual link and statement. The first is
# the default.
_LEAST_SQUARES = "", {"": ("identity", "y = mean")}
_TAKE_TERMS = ("lm", "aov", "glm", "nb", "survreg")
_FITTERS = {
    **dict.fromkeys(("lm", "aov", "nls", "nlsLM", "nlxb", "gnls", "formula"), _LEAST_SQUARES),
    "glm": (
        "family",
        {
            "gaussian": ("identity", "y = mean"),
            "binomial": ("logit", "y ~ Bernoulli(mean)"),
            "poisson": ("log", "y ~ Poisson(mean)"),
            "quasibinomial": ("logit", "y ~ QuasiBernoulli(mean)"),
            "quasipoisson": ("log", "y ~ QuasiPoisson(mean)"),
            "Gamma": ("inverse", "y ~ Gamma(shape, shape/(mean))"),
        },
    ),
    "nb": ("", {"": ("log", "y ~ NegBin(mean, theta)")}),
    "survreg": (
        "dist",
        {
            "weibull": ("log", "y ~ Weibull(shape, mean)"),
            "exponential": ("log", "y ~ Exponential(1/mean)"),
            "lognormal": ("identity", "y ~ LogNormal(mean, sigma)"),
            "gaussian": ("identity", "y ~ Normal(mean, sigma)"),
        },
    ),
}


def model_in_call(pieces: list[Piece], source: Source) -> list[Piece]:
    """The model of `fit <- nls(y ~ …, data = d)`, or the formula in `model <- y ~ …`."""
    name, bracket = last(pieces, 1), pieces[-1]
    if not (bracket.is_group("(") and has_op(bracket.items, "~")):
        return pieces[2:] if source.quote(at(pieces, 1).span) == "<-" and has_op(pieces, "~") else pieces
    if not name.is_letters:
        return bracket.items
    span, arguments = name.span | bracket.span, [each for each in split(solid(bracket.items), ",") if each]
    formula = next(each for each in arguments if has_op(each, "~"))
    others = [each for each in arguments if each is not formula]
    unnamed = [each for each in others if not _is_named(each)]
    named = {each[0].text: each[2:] for each in others if _is_named(each)}
    if name.text == "glm" and unnamed and "family" not in named:
        named["family"] = unnamed.pop(0)
    link, statement = _family(name.text, named, span)
    source.remarks += map(extent, others)
    omissions.model_in_call(span, source, warn=bool(unnamed or named.keys() - {"family", "dist", "link", "offset"}))
    formula = formula[2:] if _is_named(formula) else formula
    target, eta = split(as_equation(formula, source, takes_terms=name.text in _TAKE_TERMS), "=")
    if offset := named.get("offset"):
        eta += [Piece.op("+", span), Piece.group("(", offset)]
    values = {"y": target, "mean": _filled(_INVERSE_LINKS[link], {"eta": eta}, span, source)}
    if "Bernoulli" in statement and target[0].text == "cbind":
        statement, values = statement.replace("Bernoulli(", "Binomial(trials, "), values | _successes_and_trials(target)
    elif "~ Bernoulli" in statement and link == "logit":
        statement = "y = mean"  # a sigmoid brings that likelihood, and makes the fit a classifier
    return _filled(statement, values, span, source)


def _is_named(argument: list[Piece]) -> bool:
    return argument[0].is_letters and at(argument, 1).is_op("=")


def _family(fitter: str, arguments: Mapping[str, list[Piece]], span: Span) -> tuple[str, str]:
    """The link, and the template of the statement."""
    key, families = _FITTERS.get(fitter, ("", {}))
    words = [each.text for each in within([*arguments.get(key, ()), *arguments.get("link", ())]) if each.kind != "op"]
    family, *links = [word for word in words if word not in ("(", "link")] or [""]
    if key not in arguments:
        family, links = next(iter(families), ""), [*filter(None, [family]), *links]
    if family not in families or links[1:] or not _INVERSE_LINKS.keys() >= set(links):
        known = f"its {key} may be {', '.join(families)}; or " if key else ""
        advice = f"{known}write the model itself, as in y ~ Poisson(exp(a + b*x)) or y = sigmoid(a*x + b)"
        raise FormulaError("this call's model cannot be read", at=span, help=advice)
    usual, statement = families[family]
    return links[0] if links else usual, statement


def _successes_and_trials(cbind: list[Piece]) -> dict[str, list[Piece]]:
    counts = split(solid(cbind[-1].items), ",")
    if len(counts) != 2 or not all(counts):
        raise FormulaError("cbind takes the successes and the failures", at=extent(cbind))
    (successes, failures), span = counts, extent(cbind)
    total, taken = failures[: -len(successes) - 1], failures[-len(successes) - 1 :]
    is_rest = total and [each.text for each in within(taken[1:])] == [each.text for each in within(successes)]
    trials = total if is_rest and taken[0].is_op("-") else [*successes, Piece.op("+", span), *failures]
    return {"y": successes, "trials": trials}


def _filled(template: str, values: Mapping[str, list[Piece]], span: Span, source: Source) -> list[Piece]:
    """The pieces of a template, with `values` in place of its words."""

    def piece(text: str) -> Piece:
        if text in "()":
            return Piece("open" if text == "(" else "close", text, span)
        return Piece("number" if text.isdigit() else "name" if text[0].isalpha() else "op", text, span)

    def fill(pieces: list[Piece]) -> list[Piece]:
        for each in pieces:
            each.items = fill(each.items)
        return [part for each in pieces for part in deepcopy(values.get(each.text, [each]))]

    return fill(nest(list(map(piece, re.findall(r"\w+|\S", template))), source))


def as_equation(pieces: list[Piece], source: Source, takes_terms: bool = False) -> list[Piece]:
    left, right, *more = split(pieces, "~")
    sign = pieces[len(left)]
    is_call = len(right) == 2 and right[1].is_group("(")
    is_distribution = is_call and right[0].text[:1].isupper() and not re.match("SS|I|C$", right[0].text)
    if source.quote(sign.span) != "~" or not right or more or has_op(pieces, "=") or is_distribution:
        advice = "write the prediction with = and name every coefficient, as in y = a*x + b"
        problem = f"{source.quote(sign.span)} states a distribution or a trend, not a value"
        raise FormulaError(problem, at=sign.span, help=advice)
    source.code = True
    right = _terms_or_arithmetic(right, source, takes_terms)
    return [*(left or [Piece("name", "y", sign.span)]), replace(sign, text="="), *right]


@rule(STRUCTURE, "y ~ age", "y = β_0 + β_1 age", leaves="y = b*age", inputs=["age"])
def _terms_or_arithmetic(right: list[Piece], source: Source, takes_terms: bool) -> list[Piece]:
    """After R's `~` comes arithmetic if it names coefficients, as for `nls`, and otherwise the terms of `lm`."""
    _without_conversions(right)
    span, symbols = extent(right), _symbols(right)
    known, everything = symbols & source.names, within(right)
    lettered = {name for name in symbols if _COEFFICIENT.fullmatch(name) and (has_op(right, "*") or not known)}
    are_columns = symbols == known
    has_terms = any(piece.text in ("offset", "factor") and after.is_group("(") for piece, after in _with_next(right))
    unknown = symbols - known if known else set()
    coefficients = set() if are_columns or has_op(everything, ":", "|") or has_terms else lettered | unknown
    is_plain = not has_op(right[:-2], "-") and not has_op(right, "/") and not _has_brackets(right)
    terms = terms_of(right) if is_plain or symbols == known else None
    _keep_words_whole(right)
    if terms is not None and not coefficients:
        chosen = "a linear model with a coefficient for each term"
        source.guess(span, chosen, "write = for arithmetic", warn=not takes_terms)
        return linear(terms, span, source)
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


def _without_conversions(pieces: list[Piece]) -> None:
    """`as.factor` is `factor`."""
    for level in levels(pieces):
        for place in reversed(range(len(level))):
            if [piece.text for piece in level[place : place + 3]] == ["as", ".", "factor"]:
                level[place : place + 3] = [replace(level[place + 2], span=extent(level[place : place + 3]))]


def _has_brackets(pieces: list[Piece]) -> bool:
    return any(piece.is_group("(") and not at(pieces, place - 1).is_letters for place, piece in enumerate(pieces))


def _is_shield(name: Piece, bracket: Piece) -> bool:
    return name.text == "I" and bracket.is_group("(") and not bracket.spaced


def _keep_words_whole(pieces: list[Piece]) -> None:
    for piece, after in _with_next(pieces):
        if piece.kind == "word" and not after.starts_operand:
            piece.kind = "name"


def _symbols(pieces: list[Piece]) -> set[str]:
    words = (use for use in _with_next(pieces) if use[0].is_letters and not use[0].text.startswith('"'))
    uses = (
        (each, after) for each, after in words if each.text != "pi" and not after.is_group("(") and after.text != "="
    )
    return {f"{each.text}_{label_of(after.items)}" if after.kind == "sub" else each.text for each, after in uses}


def _with_next(pieces: list[Piece]) -> Iterator[tuple[Piece, Piece]]:
    return ((piece, at(level, index + 1)) for level in levels(pieces) for index, piece in enumerate(level))
