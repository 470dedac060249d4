"""Rewrites notation that picks entries or measures an axis: `x[:3]`, `x_{1:3}`, `x_{t|t-1}`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.names import COUNTERS, FEATURES, LAST_LETTERS
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at, base_of, has_op, joined, split

_FILTERED = re.compile(r"\{ *(\w) *(?:\||\\mid) *\1 *\}")


def are_indices(items: list[Piece], letters: frozenset[str] = COUNTERS) -> bool:
    """Whether each part between commas is like `i`, `0`, `-1` or `t - 1`."""

    def is_index(part: list[Piece]) -> bool:
        shape = "".join("i" if item.text in letters else "0" if item.text.isdigit() else item.text for item in part)
        return shape in ("i", "0", "-0", "i-0", "i+0") or (shape == "i-i" and len(letters) > 1)

    return all(map(is_index, split(items, ",")))


def as_subscript(group: Piece) -> Piece:
    commas = "," if has_op(group.items, ",") else ""
    return Piece("sub", label_of(group.items) or "", group.span, items=group.items, written=commas)


def take_index(group: Piece, done: list[Piece]) -> None:
    """`W[i][j]` is `W[i, j]`."""
    if done[-1].closer == "]":
        first = done.pop()
        group = replace(group, items=joined([first.items, group.items], ",", group.span), span=first.span | group.span)
    done.append(replace(as_subscript(group), closer="]"))


def take_slice(bounds: Piece, done: list[Piece], options: Sequence[list[Piece]] = ()) -> None:
    """Python's `x[a:b]` counts from 0 and stops before b; the subscript of `x_{a:b}` counts from 1 and includes it."""
    parts, span = split(bounds.items, ":"), bounds.span
    if len(parts) > 2 or has_op(bounds.items, ","):
        raise _several_axes(span)
    start, stop = parts
    if bounds.kind == "sub":
        start = start and _one_less(start, span)
        stop = [] if len(stop) == 1 and stop[0].text in (*LAST_LETTERS, "D") else stop
    first = base_of(done, len(done))
    arguments = [done[first:], start or [Piece.number(0, span)], stop or [Piece("number", "∞", span)]]
    done[first:] = [Piece.call("slice", [*arguments, *options], done[first].span | span, done[first].spaced)]


def skips_batch(bracket: Piece) -> bool:
    """`[:, …]` and `[..., …]` in Python, `[, …]` in R, and `(:, …)` in MATLAB."""
    first, second = at(bracket.items, 0), at(bracket.items, 1)
    if bracket.text == "[" and first.is_op(","):
        return True
    return second.is_op(",") and (first.is_op(":", "...") if bracket.text == "[" else first.is_op(":"))


@rule(STRUCTURE, "y = a*X[:, 0]", "y = a*entry(X, 0)", leaves="y = a*X[..., 0]", data={"X": (3,)})
def first_axis_is_batch(bracket: Piece, done: list[Piece], source: Source) -> None:
    """In code, the first axis of the input runs over the samples, so `X[:, 0]` is an entry of each."""
    array, (skipped, picked, *rest) = done[-1], split(bracket.items, ",")
    span = array.span | bracket.span
    if len(picked) == 1 and picked[0].text in ("None", "newaxis") and not rest and _has_batch(array, source):
        source.guess(span, "leaving each sample as it is", "write outer(a, b) for an outer product", warn=True)
        return
    whole_rest = all(len(part) == 1 and part[0].is_op(":") for part in rest)
    is_last = has_op(skipped, "...") and not rest
    is_array = array.kind == "name" or array.is_group("")
    if not is_array or not (is_last or _has_batch(array, source)) or not whole_rest or not picked:
        raise _several_axes(bracket.span)
    counts_from_one = bracket.text == "(" or not skipped
    axis = [[Piece("name", "axis", span), *(Piece.op(sign, span) for sign in "=-"), Piece.number(1, span)]]
    if not is_last:
        axis, otherwise = [], "transpose a sample that is a matrix for a column"
        source.guess(span, "taken from the first axis of each sample", otherwise)
    if has_op(picked, ":"):
        take_slice(replace(bracket, kind="sub" if counts_from_one else "group", items=picked), done, axis)
    elif picked[0].text in ("None", "newaxis") or (counts_from_one and not picked[0].text.isdigit()):
        raise _several_axes(bracket.span)
    else:
        position = _one_less(picked, span) if counts_from_one else picked
        done[-1] = Piece.call("entry", [[array], position, *axis], span, array.spaced)


def _has_batch(array: Piece, source: Source) -> bool:
    """A parameter has none, but an input does, and so, as a rule, does the value of a call."""
    return array.kind == "group" or array.text in (*FEATURES, "xdata") or array.text in source.batched


def _several_axes(span: Span) -> FormulaError:
    advice = "write x[a:b], or X[:, a:b] for an input with its batch axis"
    return FormulaError("a slice takes one run of entries along the first axis", at=span, help=advice)


def _one_less(number: list[Piece], span: Span) -> list[Piece]:
    if len(number) == 1 and number[0].text.isdigit() and len(number[0].text) < 10:
        if not int(number[0].text):
            raise FormulaError("a slice in a subscript counts from 1", at=span, help="write x[0:3] to count from 0")
        return [replace(number[0], text=str(int(number[0].text) - 1))]
    return [*number, Piece.op("-", span), Piece.number(1, span)]


def take_estimate(script: Piece, done: list[Piece], source: Source) -> None:
    """`x_{t|s}` is step t. Beside an `x_{t|t}`, the estimates from earlier steps are an array of their own."""
    step, *given = split(script.items, "|")
    if len(given) > 1 or not step:
        raise FormulaError("this subscript is neither a label nor a position", at=script.span)
    if [piece.text for piece in step] != [piece.text for piece in given[0]] and _FILTERED.search(source.text):
        done[-1] = replace(done[-1], text=f"{done[-1].text}_prior")
    done.append(replace(script, text=label_of(step) or "", items=step))
