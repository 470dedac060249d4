"""Sums over a set such as a node's neighbours. The set is read as a matrix that is 1 at its members."""

from __future__ import annotations

from collections.abc import Set
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

from mxjit.language.vocabulary import function_named
from mxjit.reading.syntax.pieces import Piece, at, extent, has_op, is_symbol, joined, levels, split

_REDUCTIONS = ("Sigma", "Pi", "max", "min", "mean")


def settle_sets(pieces: list[Piece], given: Set[str]) -> None:
    """`j ∈ N(i)` under a sum becomes a condition, `|N(i)|` a count, and `N(i) = {j : …}` an indicator."""
    defined = {
        level[index].text for level in levels(pieces) for index in range(len(level)) if _members(level, index + 1)
    }
    names: set[str] = set()
    for level in levels(pieces):
        for sign, script in pairwise(level):
            if (sign.kind == "reduction" or sign.text in _REDUCTIONS) and script.kind == "sub":
                # A given array is a mask of members, but the x of `x ∈ X` is its entry.
                is_mask = len(script.items) == 3 and script.items[1].is_op("∈") and script.texts[2] in given
                defined |= {script.texts[2]} - {script.texts[0].upper()} if is_mask else set()
                names |= _membership(script, defined)
    for level in levels(pieces) if names else ():
        for index, piece in reversed(list(enumerate(level))):
            named = level[index : index + 1 + (at(level, index + 1).text != "=")]
            if piece.text in names and _is_set(named, defined) and _members(level, index + len(named)):
                _define(level, index, named)
            elif (
                piece.is_group("") and piece.texts == ["abs", "("] and _is_set(inside := piece.items[1].items, defined)
            ):
                level[index] = _count(inside, piece) if inside[0].text in names else piece


def _members(level: list[Piece], index: int) -> bool:
    """Whether `= {j : …}` or `= TopK(…)` starts here."""
    right = at(level, index + 1)
    is_built = right.is_group("{", r"\{") and has_op(right.items, ":", "|")
    return at(level, index).is_op("=") and (is_built or function_named(right.text) == "top_k")


def _is_set(pieces: list[Piece], defined: Set[str]) -> bool:
    """`N(i)`, `N_i`, or a letter that an equation defines as a set."""
    if len(pieces) != 2:
        return len(pieces) == 1 and pieces[0].text in defined
    is_of_one = (pieces[1].is_group("(") or pieces[1].kind == "sub") and len(pieces[1].items) == 1
    return is_of_one and pieces[0].is_letters and pieces[1].items[0].is_letters


def _entry(named: list[Piece], member: Piece) -> list[Piece]:
    span = extent(named)
    positions = joined([*(deepcopy(each.items) for each in named[1:]), [replace(member)]], ",", span)
    return [replace(named[0], kind="name"), Piece("sub", "", span, items=positions)]


def _is_member(named: list[Piece], member: Piece) -> list[Piece]:
    span = extent(named)
    return [Piece.call("membership", [_entry(named, member)], span), Piece.op("!=", span), Piece.number(0, span)]


def _membership(script: Piece, defined: Set[str]) -> set[str]:
    member, *sets = split(script.items, "∈")
    if len(member) != 1 or len(sets) != 1:
        return set()
    named, *more = sorted(split(sets[0], "∪"), key=len, reverse=True)
    more = [each[0].items or each for each in more if len(each) == 1]
    if not _is_set(named, defined) or len(more) < has_op(sets[0], "∪") or not all(map(is_symbol, more)):
        return set()
    span = extent(named)
    condition = _is_member(named, member[0])
    for each in more:
        condition += [Piece("keyword", "or", span), replace(member[0]), Piece.op("==", span), *each]
    script.items = [*member, Piece.op(",", span), *condition]
    return {named[0].text}


def _define(level: list[Piece], index: int, named: list[Piece]) -> None:
    start = index + len(named) + 1
    right = level[start]
    if right.kind != "group":  # the entries that TopK keeps
        call, span = level[start : start + 2], extent(level[start : start + 2])
        kept = [*call, Piece.op(">", span), Piece.op("-", span), Piece("number", "∞", span)]
        level[start : start + 2] = [Piece.call("indicator", [kept], span, spaced=True)]
        return
    member, *conditions = split(right.items, lambda piece: piece.is_op(":", "|"))
    if len(conditions) == 1 and (len(member) == 1 or has_op(member[1:2], "∈")):
        condition = [Piece("keyword", "and", each.span) if each.is_op(",") else each for each in conditions[0]]
        indicator = Piece.call("indicator", [condition], right.span, spaced=True)
        level[index : start + 1] = [*_entry(named, member[0]), level[start - 1], indicator]


def _count(named: list[Piece], bars: Piece) -> Piece:
    member = Piece("name", "ell", bars.span)
    total = [Piece("reduction", "sum", bars.span), Piece("sub", "", bars.span, items=[member])]
    counted = Piece.call("indicator", [_is_member(named, member)], bars.span)
    return Piece.group("(", [*total, counted], bars.span, spaced=True)
