"""Makes an equation of a statement that has `~`, `∝` or `==` in place of `=`, and leaves out what is said of noise."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.reading.names import NOISE, OTHER_NOISE
from mxjit.reading.rules import ROLE, STRUCTURE, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.omissions import describe
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, split, within
from mxjit.reading.syntax.sentences.chunks import Chunk
from mxjit.reading.syntax.sentences.distributions import as_stated, stated_function
from mxjit.reading.syntax.sentences.draws import as_draw
from mxjit.reading.syntax.sentences.r_models import as_equation, model_in_call

_MAX_OTHERS = 200
_INDICES = frozenset("ijk")
_MOMENTS = ("E", "mean", "var", "Var", "Cov", "cov")


def with_equals_signs(chunks: list[Chunk], source: Source) -> list[Chunk]:
    done: list[Chunk] = []
    left, *right = split(chunks[0].pieces, "==") if len(chunks) == 1 else [[]]
    if right and is_symbol(left):
        chunks[0].pieces[len(left)] = replace(chunks[0].pieces[len(left)], text="=")
    for chunk in chunks:
        pieces = _without_noise(model_in_call(chunk.pieces, source), bool(done), source)
        if has_op(pieces, "~"):
            others = [each.pieces for each in chunks[:_MAX_OTHERS] if each is not chunk and each.pieces]
            meant = _read_distribution(pieces, others, source)
            pieces = as_equation(pieces, source) if meant is None else meant
        elif has_op(pieces, "∝") and not has_op(pieces, "="):
            pieces = _proportional(pieces, source)
        chunk.pieces = pieces
        done += [chunk] if pieces else []
    return done


@rule(STRUCTURE, "y ∝ x^b", "y = `prefactor` x^b", leaves="y = x^b")
def _proportional(pieces: list[Piece], source: Source) -> list[Piece]:
    """`y ∝ x^b` has a factor to fit, but in `α_i ∝ exp(s_i)` the factor makes the entries sum to one."""
    left, *sides = split(pieces, "∝")
    span, right = extent(pieces), sides[0]
    if not left or not right or sides[1:] or (left[0].text in ("P", "p", "Pr") and left[-1].is_group("(")):
        raise FormulaError("∝ leaves a factor open", at=span, help="write = and name the factor, as in y = C x")
    value = Piece.group("(", right, spaced=True)
    index = left[-1] if left[-1].kind == "sub" and label_of(left[-1].items) in _INDICES else None
    if index and right[0].text in ("exp", "e"):
        source.guess(span, "weights that sum to one", "write = and name the factor to fit it", warn=True)
        total = Piece.group("(", [Piece("reduction", "sum", span), deepcopy(index), deepcopy(value)], value.span)
        return [*left, Piece.op("=", span), value, Piece.op("/", span), total]
    source.guess(span, "an equation with a factor, prefactor", "write = and name the factor yourself", warn=True)
    return [*left, Piece.op("=", span), Piece("name", "prefactor", span), value]


def _without_noise(pieces: list[Piece], comes_later: bool, source: Source) -> list[Piece]:
    """Leaves out a closing `+ N(0, σ²)`, and remarks such as `Var(ε) = σ²`."""
    if len(pieces) > 4 and pieces[-3].is_op("+") and _has_mean_zero(pieces[-2:]):
        _remark_on_noise([], pieces[-3:], source)
        return pieces[:-3]
    is_moment = comes_later and pieces[0].text in _MOMENTS and at(pieces, 2).is_op("=")
    if is_moment and at(pieces[1].items, 0).text in NOISE:
        _remark_on_noise(pieces[1].items, pieces, source)
        return []
    return pieces


def _read_distribution(pieces: list[Piece], others: list[list[Piece]], source: Source) -> list[Piece] | None:
    """What is left of a statement with `~`, beside the `others`. None if it may be a model of R's."""
    left, right, *more = split(pieces, "~")
    function = None if more else stated_function(right)
    stated = as_stated(left, pieces[len(left)], function, right) if function else None
    if more or not is_symbol(left):
        return stated
    if drawn := as_draw(left, pieces[len(left)], right, others):
        return drawn
    letter = left[0].text
    if stated and letter in source.names and not _has_mean_zero(right):  # a column called u or e is no noise
        return stated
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
    return stated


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
