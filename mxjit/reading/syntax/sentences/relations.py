"""Makes an equation of a statement that has `~`, `∝` or `==` in place of `=`."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, extent, grouped, has_op, is_symbol, split
from mxjit.reading.syntax.sentences.chunks import Chunk
from mxjit.reading.syntax.sentences.distributions import read_distribution, without_noise
from mxjit.reading.syntax.sentences.r_models import as_equation, model_in_call

_MAX_OTHERS = 200
_INDICES = frozenset("ijk")


def with_equals_signs(chunks: list[Chunk], source: Source) -> list[Chunk]:
    done: list[Chunk] = []
    left, *right = split(chunks[0].pieces, "==") if len(chunks) == 1 else [[]]
    if right and is_symbol(left):
        chunks[0].pieces[len(left)] = replace(chunks[0].pieces[len(left)], text="=")
    for chunk in chunks:
        pieces = without_noise(model_in_call(chunk.pieces, source), bool(done), source)
        if has_op(pieces, "~"):
            others = [each.pieces for each in chunks[:_MAX_OTHERS] if each is not chunk and each.pieces]
            meant = read_distribution(pieces, others, source)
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
    value = grouped("(", right, extent(right), spaced=True)
    index = left[-1] if left[-1].kind == "sub" and label_of(left[-1].items) in _INDICES else None
    if index and right[0].text in ("exp", "e"):
        source.guess(span, "weights that sum to one", "write = and name the factor to fit it", warn=True)
        total = grouped("(", [Piece("reduction", "sum", span), deepcopy(index), deepcopy(value)], value.span)
        return [*left, Piece("op", "=", span), value, Piece("op", "/", span), total]
    source.guess(span, "an equation with a factor, prefactor", "write = and name the factor yourself", warn=True)
    return [*left, Piece("op", "=", span), Piece("name", "prefactor", span), value]
