"""Sums over a set such as a node's neighbours. The set is read as a matrix that is 1 at its members."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from mxjit.reading.syntax.pieces import Piece, at, extent, has_op, is_symbol, joined, levels, split


def settle_sets(pieces: list[Piece]) -> None:
    """`j ∈ N(i)` under a sum becomes a condition, `|N(i)|` a count, and `N(i) = {j : …}` an indicator."""
    names: set[str] = set()
    for level in levels(pieces):
        for index, sign in enumerate(level):
            if (sign.kind == "reduction" or sign.text in ("Sigma", "Pi", "max", "min", "mean")) and at(
                level, index + 1
            ).kind == "sub":
                names |= _membership(level[index + 1])
    for level in levels(pieces) if names else ():
        for index in reversed(range(len(level))):
            if _is_set(level[index : index + 2]) and level[index].text in names and at(level, index + 2).is_op("="):
                _define(level, index)
            elif at(level[index].items, 0).text == "abs" and _is_set(inside := level[index].items[1].items):
                level[index] = _count(inside, level[index]) if inside[0].text in names else level[index]


def _is_set(pieces: list[Piece]) -> bool:
    """`N(i)` or `N_i`."""
    is_of_one = len(pieces) == 2 and (pieces[1].is_group("(") or pieces[1].kind == "sub") and len(pieces[1].items) == 1
    return is_of_one and pieces[0].is_letters and pieces[1].items[0].is_letters


def _entry(named: list[Piece], member: Piece) -> list[Piece]:
    span = extent(named)
    positions = joined([deepcopy(named[1].items), [replace(member)]], ",", span)
    return [replace(named[0], kind="name"), Piece("sub", "", span, items=positions)]


def _is_member(named: list[Piece], member: Piece) -> Piece:
    return Piece.call("membership", [_entry(named, member)], extent(named))


def _membership(script: Piece) -> set[str]:
    member, *sets = split(script.items, "∈")
    if len(member) != 1 or len(sets) != 1:
        return set()
    named, *more = sorted(split(sets[0], "∪"), key=len, reverse=True)
    more = [each[0].items or each for each in more if len(each) == 1]
    if not _is_set(named) or len(more) < has_op(sets[0], "∪") or not all(map(is_symbol, more)):
        return set()
    span = extent(named)
    condition = [_is_member(named, member[0]), Piece.op("!=", span), Piece.number(0, span)]
    for each in more:
        condition += [Piece("keyword", "or", span), replace(member[0]), Piece.op("==", span), *each]
    script.items = [*member, Piece.op(",", span), *condition]
    return {named[0].text}


def _define(level: list[Piece], index: int) -> None:
    braces = at(level, index + 3)
    member, *conditions = split(braces.items, lambda piece: piece.is_op(":", "|"))
    if braces.is_group("{", r"\{") and len(conditions) == 1 and (len(member) == 1 or has_op(member[1:2], "∈")):
        condition = [Piece("keyword", "and", each.span) if each.is_op(",") else each for each in conditions[0]]
        indicator = Piece.call("indicator", [condition], braces.span, spaced=True)
        level[index : index + 4] = [*_entry(level[index : index + 2], member[0]), level[index + 2], indicator]


def _count(named: list[Piece], bars: Piece) -> Piece:
    member = Piece("name", "ell", bars.span)
    total = [Piece("reduction", "sum", bars.span), Piece("sub", "", bars.span, items=[member])]
    return Piece.group("(", [*total, _is_member(named, Piece("name", "ell", bars.span))], bars.span, spaced=True)
