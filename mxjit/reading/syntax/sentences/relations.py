"""Makes an equation of a statement that has `~`, `∝` or `==` in place of `=`, and leaves out the noise."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import word_set
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, applied, at, extent, grouped, has_op, is_symbol, levels, split
from mxjit.reading.syntax.sentences.chunks import Chunk
from mxjit.reading.syntax.sentences.r_models import right_side

_NOISE = ("epsilon", "eps", "e", "u")
_OTHER_NOISE = ("eta", "nu", "xi", "zeta", "omega", "w", "v", "n")  # only if the text says so
_MOMENTS = ("E", "mean", "var", "Var", "Cov", "cov")
# Distributions whose first argument is their mean.
_BY_MEAN = word_set("N Normal normal dnorm Gaussian Bernoulli bernoulli Bern dbern Poisson poisson Pois dpois")
_LINKS = {"logit": "sigmoid", "probit": "normal_cdf", "cloglog": "inv_cloglog", "log": "exp", "identity": ""}
_FAMILIES = {"binomial": "sigmoid", "quasibinomial": "sigmoid", "poisson": "exp", "quasipoisson": "exp", "gaussian": ""}
_FITTERS = ("lm", "nls", "nlsLM", "nlxb", "gnls", "formula")
_MAX_OTHERS = 200
_INDICES = frozenset("ijk")


def with_equals_signs(chunks: list[Chunk], source: Source) -> list[Chunk]:
    done: list[Chunk] = []
    if len(chunks) == 1 and is_symbol(left := split(chunks[0].pieces, lambda piece: piece.is_op("=="))[0]):
        chunks[0].pieces[len(left) : len(left) + 1] = [
            replace(each, text="=") for each in chunks[0].pieces[len(left) :][:1]
        ]
    for chunk in chunks:
        pieces = _without_noise(_model_in_call(chunk.pieces, source), bool(done), source)
        if has_op(pieces, "~"):
            pieces = _meant(
                pieces, [each for each in chunks[:_MAX_OTHERS] if each is not chunk and each.pieces], source
            )
        elif has_op(pieces, "∝") and not has_op(pieces, "="):
            pieces = _with_factor(pieces, source)
        chunk.pieces = pieces
        done += [chunk] * bool(pieces)
    return done


def _without_noise(pieces: list[Piece], comes_later: bool, source: Source) -> list[Piece]:
    """Leaves out a closing `+ N(0, σ²)`, and remarks such as `Var(ε) = σ²`."""
    start = None
    if len(pieces) > 4 and pieces[-3].is_op("+") and _has_mean_zero(pieces[-2:]):
        start = -3
    elif (
        comes_later
        and pieces[0].text in _MOMENTS
        and at(pieces, 2).is_op("=")
        and at(pieces[1].items, 0).text in _NOISE
    ):
        start = 0
    if start is not None:
        source.guess(extent(pieces[start:]), "a remark on the noise, and left out", "pass it as an input to draw it")
    return pieces[:start]


def _has_mean_zero(distribution: list[Piece]) -> bool:
    called = len(distribution) == 2 and distribution[0].text in ("N", "Normal", "normal", "WN", "IID", "NID")
    return called and [item.text for item in distribution[1].items[:2]] == ["0", ","]


def _model_in_call(pieces: list[Piece], source: Source) -> list[Piece]:
    """The model of `fit <- nls(y ~ …, data = d)`, or the formula in `model <- y ~ …`."""
    name, bracket = at(pieces, len(pieces) - 2), pieces[-1]
    if not (bracket.is_group("(") and has_op(bracket.items, "~")):
        return pieces[2:] if source.quote(at(pieces, 1).span) == "<-" and has_op(pieces, "~") else pieces
    if not name.is_letters:
        return bracket.items
    span = name.span | bracket.span
    arguments = split([piece for piece in bracket.items if piece.kind != "break"], lambda piece: piece.is_op(","))
    formula = next(each for each in arguments if has_op(each, "~"))
    others = [each for each in arguments if each and each is not formula]
    link = _inverse_link(_family(others)) if name.text == "glm" else "" if name.text in _FITTERS else None
    if link is None or any(each[0].text == "offset" for each in others):
        advice = "write the prediction with =, as in y = sigmoid(a*x + b)"
        raise FormulaError("this call's model cannot be read", at=span, help=advice)
    source.remarks += map(extent, others)
    source.guess(span, "its model alone", "pass data, weights, starts and loss as options", warn=True)
    left, value = split(
        _meant(formula[2:] if at(formula, 1).is_op("=") and formula[0].is_letters else formula, [], source),
        lambda piece: piece.is_op("="),
    )
    return [*left, Piece("op", "=", span), *([applied(link, [value], span)] if link else value)]


def _family(arguments: list[list[Piece]]) -> set[str]:
    """The words of the argument that is named `family`, or else of the first that has no name."""
    named = [each for each in arguments if each[0].text == "family"]
    chosen = named or [each for each in arguments if not at(each, 1).is_op("=")]
    return {piece.text for each in chosen[:1] for level in levels(each) for piece in level}


def _inverse_link(words: set[str]) -> str | None:
    """The function that `glm` applies to its terms; "" for none, and None if it is not known."""
    chosen = "link" in words or not words.isdisjoint(_LINKS)
    table = _LINKS if chosen else _FAMILIES
    return next(
        (table[word] for word in table if word in words),
        None if chosen or words & {"family", "Gamma", "inverse"} else "",
    )


def _meant(pieces: list[Piece], others: list[Chunk], source: Source) -> list[Piece]:
    place = next(place for place, piece in enumerate(pieces) if piece.is_op("~"))
    left, sign, right = pieces[:place], pieces[place], pieces[place + 1 :]
    equals = replace(sign, text="=")
    is_model = left[:1] and left[0].text in ("e", "u") and not any(piece.kind == "group" for piece in right)
    if is_symbol(left) and left[0].text in _NOISE and others and not is_model:
        source.guess(extent(pieces), "a remark on the noise, and left out", "pass it as an input to draw it")
        return []
    if is_symbol(left) and left[0].text in _OTHER_NOISE and _has_mean_zero(right):
        ends = [
            each.pieces
            for each in others
            if [piece.text for piece in each.pieces[-len(left) - 1 :][:2]] == ["+", left[0].text]
        ]
        for equation in ends:
            source.guess(
                extent(equation[-len(left) :]), "noise and left out", "pass it as an input to draw it", warn=True
            )
            del equation[-len(left) - 1 :]
        if ends:
            return []
    if is_symbol(left) and len(right) == 2 and right[0].text in _BY_MEAN and right[1].is_group("("):
        return [*left, equals, *_mean(pieces, right[1], others, source)]
    if source.quote(sign.span) != "~" or not right or has_op([*left, *right], "~", "=") or _is_distribution(right):
        advice = "write the prediction with = and name every coefficient, as in y = a*x + b"
        problem = f"{source.quote(sign.span)} states a distribution or a trend, not a value"
        raise FormulaError(problem, at=sign.span, help=advice)
    source.code = True
    return [*(left or [Piece("name", "y", sign.span)]), equals, *right_side(right, source)]


def _is_distribution(right: list[Piece]) -> bool:
    called = len(right) == 2 and right[1].is_group("(") and right[0].text[:1].isupper()
    return called and not right[0].text.startswith(("SS", "I"))


def _mean(pieces: list[Piece], bracket: Piece, others: list[Chunk], source: Source) -> list[Piece]:
    """`y ∼ N(μ, σ²)` predicts μ if another equation gives μ. Alone, it might ask for draws, or for σ as well."""
    mean = split(bracket.items, lambda piece: piece.is_op(","))[0]
    equations = [split(each.pieces, lambda piece: piece.is_op("=")) for each in others if has_op(each.pieces, "=")]
    lefts = {piece.text for sides in equations for level in levels(sides[0]) for piece in level}
    rights = {piece.text for sides in equations for level in levels(sides[-1]) for piece in level}
    if not is_symbol(mean) or mean[0].text not in lefts or pieces[0].text in rights:
        sign = next(piece for piece in pieces if piece.is_op("~"))
        value = source.quote(extent(mean)) if mean else "…"
        advice = f"to fit its mean, write {source.quote(pieces[0].span)} = {value}"
        raise FormulaError(f"{source.quote(sign.span)} states a distribution, not a value", at=sign.span, help=advice)
    source.guess(extent(pieces), "its mean", "the distribution does not choose the loss; loss=… does", warn=True)
    return mean


def _with_factor(pieces: list[Piece], source: Source) -> list[Piece]:
    """`y ∝ x^b` leaves a factor to be fitted. In `α_i ∝ exp(s_i)`, that factor makes the entries sum to one."""
    left, *sides = split(pieces, lambda piece: piece.is_op("∝"))
    span, right = extent(pieces), sides[0]
    if not left or not right or sides[1:] or (left[0].text in ("P", "p", "Pr") and left[-1].is_group("(")):
        raise FormulaError("∝ leaves a factor open", at=span, help="write = and name the factor, as in y = C x")
    value = grouped("(", right, extent(right), spaced=True)
    index = left[-1] if left[-1].kind == "sub" and label_of(left[-1].items) in _INDICES else None
    if index and right[0].text in ("exp", "e"):
        source.guess(span, "weights that sum to one", "write = and name the factor to fit it", warn=True)
        total = grouped("(", [Piece("reduction", "sum", span), deepcopy(index), deepcopy(value)], value.span)
        return [*left, Piece("op", "=", span), value, Piece("op", "/", span), total]
    source.guess(span, "an equation with a factor, prefactor", "write = and name the factor yourself", warn=True)
    return [*left, Piece("op", "=", span), Piece("name", "prefactor", span), value]
