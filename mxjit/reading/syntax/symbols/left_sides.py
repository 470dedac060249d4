"""Finds the arguments on the left of an equation: `f(x; a)`, `P(y=1|x)`, `ln N(t)`, `E(R)`."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from mxjit.language.vocabulary import GREEK
from mxjit.reading.syntax.labels import count_labels, key_at
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    Source,
    applied,
    at,
    extent,
    grouped,
    has_op,
    is_symbol,
    levels,
    past_scripts,
    split,
)

# The inverse of each link.
_LINKS = {"probit": "normal_cdf", "phi-1": "normal_cdf", "cloglog": "inv_cloglog"}
_MEANS = ("p", "mu", "pi", "y", "Y")


def signature_of(side: list[Piece], used: set[str], is_first: bool) -> list[Piece] | None:
    """The side with its name and arguments marked, if it has any. `used` are the names on the right."""
    _with_outcomes(side, used)
    if whole := _whole(side, used, is_first):
        return whole
    found: list[list[Piece]] = []
    bare = _without_arguments(side, used, found) if is_first else side
    return [*bare, Piece("op", "=", extent(side)), *found[0]] if found else None


def _without_arguments(pieces: list[Piece], used: set[str], found: list[list[Piece]]) -> list[Piece]:
    """`ln N(t)` is `ln N`, and `log E[Y | x]` is `log Y`. What was taken off is added to `found`."""
    done: list[Piece] = []
    index = 0
    while index < len(pieces):
        piece, end = pieces[index], index + 1 + count_labels(pieces, index)
        if value := _value_of(pieces[index:end], at(pieces, end), used):
            found += filter(None, [_whole(pieces[index : end + 1], used, is_first=True)])
            done, index = [*done, *value], end + 1
        else:
            inside = _without_arguments(piece.items, used, found) if piece.kind == "group" else piece.items
            done, index = [*done, replace(piece, items=inside)], index + 1
    return done


def _value_of(symbol: list[Piece], bracket: Piece, used: set[str]) -> list[Piece] | None:
    """What stands for a function's value, if the bracket holds its arguments and is no factor."""
    head = symbol[0]
    if (head.kind != "name" and head.text != "mean") or not bracket.is_group("(", "[") or not bracket.items:
        return None
    outcome, *given = split(bracket.items, lambda piece: piece.is_op("|"))
    if head.text in ("E", "mean") and given:
        return outcome
    if [piece.text for piece in outcome[-2:]] == ["=", "0"]:  # the other of two outcomes
        span = head.span | bracket.span
        return [grouped("(", [Piece("number", "1", span), Piece("op", "-", span), *symbol], span)]
    arguments = split(bracket.items, lambda piece: piece.is_op(","))
    plain = all(is_symbol(each) and (arguments[1:] or key_at(each, 0) in used) for each in arguments)
    plain = plain and not bracket.spaced
    return symbol if head.kind == "name" and (plain or given or has_op(outcome, "=")) else None


def _with_outcomes(pieces: list[Piece], used: set[str]) -> None:
    """`P(default)` is `P(default = 1)`, if the right side makes no use of the word."""
    for level in levels(pieces):
        for head, bracket in pairwise(level):
            event = at(bracket.items, 0)
            is_word = event.kind == "name" and len(event.text) > 2 and event.text not in (*used, *GREEK)
            if head.text in ("P", "p", "Pr") and bracket.is_group("(") and len(bracket.items) == 1 and is_word:
                bracket.items += [Piece("op", "=", event.span), Piece("number", "1", event.span)]


def _whole(side: list[Piece], used: set[str], is_first: bool) -> list[Piece] | None:
    """The side as a name and its bracket, if it is like `f(x; a)` or `P(y=1|x)`."""
    if len(side) == 1 and at(side[0].items, 0).text == "abs":  # |Z(ω)| only names the result
        side = at(side[0].items, 1).items
    elif len(side) == 1 and at(side[0].items, 0).text == "mean":  # ⟨E⟩
        side = side[0].items
    end = past_scripts(side, 1)
    head, bracket, trailing = at(side, 0), at(side, end), side[end + 1 :]
    if head.kind not in ("name", "function") or not bracket.is_group("(", "[", r"\{") or not bracket.items:
        return None
    if len(trailing) > 1 or any(piece.kind != "sub" for piece in trailing):
        return None
    bracket = replace(bracket, items=[replace(item, text=",") if item.is_op("‖") else item for item in bracket.items])
    if has_op(bracket.items, "...") and not has_op(bracket.items, ";", "|"):  # f(x_1, …, x_n) is f(x)
        bracket = replace(bracket, items=bracket.items[:1])
    arguments = split(bracket.items, lambda piece: piece.is_op(",", ";"))
    plain = all(map(is_symbol, arguments))
    conditional = has_op(bracket.items, "|") or (head.kind == "name" and has_op(bracket.items, "=", *RELATIONS))
    if head.kind == "function" or not is_first:
        uses = [key_at(argument, 0) in used for argument in arguments]
        plain = plain and (all(uses) or (any(uses) and head.kind == "name"))
        plain = plain or (head.text == "mean" and len(arguments) == 1 and is_symbol(arguments[0]))
    if not plain and not conditional:
        return None
    name = key_at(side, 0)
    if head.text == "mean":
        name = "E" if conditional else bracket.items[0].text
        if not conditional and key_at(bracket.items, 0) not in used:
            return [replace(bracket.items[0], span=extent(side)), *bracket.items[1:]]  # E[y] = … predicts y
    if trailing and len(bracket.items) == 1:  # softmax(z)_i is softmax(z_i)
        bracket = replace(bracket, items=[*bracket.items, *trailing], span=extent([bracket, *trailing]))
    if (
        is_first and end > 1 + count_labels(side, 0) and side[end - 1].kind == "sup" and head.kind == "name"
    ):  # n²(λ) = … gives n²
        power = f"{name}^{''.join(item.text for item in side[end - 1].items)}"
        return [*side[:end], Piece("op", "=", head.span), Piece("signature", power, head.span), bracket]
    return [Piece("signature", name, head.span), bracket]


def without_link(equation: list[Piece], source: Source) -> list[Piece]:
    """`probit(p) = η` is `p = Φ(η)`, and the like for a link function that is not built in."""
    left, *right = split(equation, lambda piece: piece.is_op("="))
    if len(right) != 1 or len(left) < 2 or not left[-1].is_group("(", "[") or not left[-1].items or not right[0]:
        return equation
    link = "".join(item.text for piece in left[:-1] for item in piece.items or [piece]).lower()
    mean, span = left[-1].items, extent(right[0])
    if any(piece.text == mean[0].text for level in levels(right[0]) for piece in level):
        return equation
    if link in _LINKS:
        return [*mean, equation[len(left)], applied(_LINKS[link], right, span)]
    if (link == "g" or len(link) > 3) and left[0].kind == "name" and is_symbol(mean) and mean[0].text in _MEANS:
        advice = f"if it transforms {source.quote(extent(mean))}, write the transformation out"
        source.guess(extent(left), "only naming the result", advice, warn=True)
    return equation


def left_bracket(pieces: list[Piece]) -> Piece | None:
    end = past_scripts(pieces, 1)
    is_call = pieces[0].kind == "name" and at(pieces, end).is_group("(") and at(pieces, end + 1).is_op("=")
    return pieces[end] if is_call and pieces[end].items else None
