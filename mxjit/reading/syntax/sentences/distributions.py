"""Reads `y ∼ N(μ, σ²)` as its mean, and leaves out what is said of the noise."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import word_set
from mxjit.reading.names import NOISE, OTHER_NOISE
from mxjit.reading.rules import ROLE, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, split, within

_MOMENTS = ("E", "mean", "var", "Var", "Cov", "cov")
# Distributions whose first argument is their mean.
_BY_MEAN = word_set("N Normal normal dnorm Gaussian Bernoulli bernoulli Bern dbern Poisson poisson Pois dpois")


def describe(symbols: list[Piece], span: Span, source: Source) -> None:
    """Notes a remark that has no effect, so that it is quoted if one of its symbols turns out to be a parameter."""
    for index, stem in enumerate(symbols):
        names = [stem.text, f"{stem.text}_{label_of(at(symbols, index + 1).items)}"] if stem.is_letters else []
        source.described += [(name, span) for name in names]


def without_noise(pieces: list[Piece], comes_later: bool, source: Source) -> list[Piece]:
    """Leaves out a closing `+ N(0, σ²)`, and remarks such as `Var(ε) = σ²`."""
    if len(pieces) > 4 and pieces[-3].is_op("+") and _has_mean_zero(pieces[-2:]):
        _remark_on_noise([], pieces[-3:], source)
        return pieces[:-3]
    is_moment = comes_later and pieces[0].text in _MOMENTS and at(pieces, 2).is_op("=")
    if is_moment and at(pieces[1].items, 0).text in NOISE:
        _remark_on_noise(pieces[1].items, pieces, source)
        return []
    return pieces


def read_distribution(pieces: list[Piece], others: list[list[Piece]], source: Source) -> list[Piece] | None:
    """What is left of a statement with `~`, beside the `others`. None if it may be a model of R's."""
    left, right, *more = split(pieces, "~")
    if more or not is_symbol(left):
        return None
    letter = left[0].text
    is_model = letter in ("e", "u") and not any(piece.kind == "group" for piece in right)
    ends = [each for each in others if [piece.text for piece in each[-len(left) - 1 :][:2]] == ["+", letter]]
    if letter in NOISE and others and not is_model:
        _remark_on_noise(left, pieces, source, warn=not _is_plain_noise(left, right, others))
        return []
    if letter in OTHER_NOISE and ends and _has_mean_zero(right):
        for equation in ends:
            _remark_on_noise(left, equation[-len(left) :], source, warn=True)
            del equation[-len(left) - 1 :]
        return []
    if len(right) == 2 and right[0].text in _BY_MEAN and right[1].is_group("("):
        return [*left, replace(pieces[len(left)], text="="), *_mean_of_distribution(pieces, others, source)]
    return None


@rule(ROLE, "y = a x + ε, ε ~ N(0, σ²)", "y = a x", leaves="y = a x + ε")
def _remark_on_noise(symbol: list[Piece], said: list[Piece], source: Source, warn: bool = False) -> None:
    """The distribution or variance of the noise is left out: nothing is drawn."""
    source.guess(extent(said), "noise and left out", "pass it as an input to draw it", warn=warn)
    describe(symbol, extent(said), source)


def _is_plain_noise(symbol: list[Piece], distribution: list[Piece], others: list[list[Piece]]) -> bool:
    """Whether least squares suits it: normal about 0, of one spread, and not a group's effect such as `u_j`."""
    used = {piece.text for each in others if not has_op(each, "~") for piece in within(each) if piece.is_letters}
    varies = any(piece.text in used for piece in within(distribution[-1:]))
    of_group = symbol[0].text == "u" and label_of(at(symbol, 1).items) not in (None, "i", "t", "it")
    return _has_mean_zero(distribution[-2:]) and not varies and not of_group


def _has_mean_zero(distribution: list[Piece]) -> bool:
    called = len(distribution) == 2 and distribution[0].text in ("N", "Normal", "normal", "WN", "IID", "NID")
    return called and [item.text for item in distribution[1].items[:2]] == ["0", ","]


@rule(ROLE, "y ~ N(μ, σ²); μ = a x", "y = a x", leaves="y ~ a*x^b")
def _mean_of_distribution(pieces: list[Piece], others: list[list[Piece]], source: Source) -> list[Piece]:
    """`y ∼ N(μ, σ²)` predicts μ if another equation gives μ, and does not choose the loss."""
    mean = split(pieces[-1].items, ",")[0]
    equations = [split(each, "=") for each in others if has_op(each, "=")]
    lefts, rights = ({piece.text for sides in equations for piece in within(sides[side])} for side in (0, -1))
    if not is_symbol(mean) or mean[0].text not in lefts or pieces[0].text in rights:
        sign, value = pieces[-3], source.quote(extent(mean)) if mean else "…"
        advice = f"to fit its mean, write {source.quote(pieces[0].span)} = {value}"
        raise FormulaError(f"{source.quote(sign.span)} states a distribution, not a value", at=sign.span, help=advice)
    source.guess(extent(pieces), "its mean", "the distribution does not choose the loss; loss=… does", warn=True)
    return mean
