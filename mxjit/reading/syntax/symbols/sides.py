"""Finds the sides of an equation that only name its value: `f(x; a)`, `P(y=1|x)`, `ln N(t)`, a step of a chain."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from mxjit.language.vocabulary import FUNCTION_LETTERS, GREEK, SYMBOL_FUNCTIONS, TRANSFORMS, function_named
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax.labels import count_labels, key_at, label_of
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    at,
    extent,
    has_op,
    is_symbol,
    joined,
    levels,
    past_scripts,
    split,
    within,
)
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols.passage import Passage

GLUED_LOG = re.compile("(?:ln|log)[A-Za-z]")
# The inverse of each link.
_LINKS = {"probit": "normal_cdf", "phi-1": "normal_cdf", "cloglog": "inv_cloglog"}
_MEANS = ("p", "mu", "pi", "y", "Y")


def declare_names(text: Passage) -> None:
    """A word alone on the left of an equation is a name, there and everywhere."""
    names = text.source.names
    for head in (head for statement in text.statements for head in heads(statement)):
        word, after = head[0], at(head, 1)
        if word.kind == "word" and GLUED_LOG.fullmatch(word.text):
            continue
        if not (function_named(word.text) and head[-1].kind == "group"):
            label = label_of(after.items) if after.kind == "sub" else None
            names.add(f"{word.text}_{label}" if label else word.text)
            names.update([word.text] if len(word.text) > 1 and word.text not in GREEK else [])
            names.update([f"{word.text}_prime"] if has_op(head, "'") else [])
        if head[-1].kind == "group":
            arguments = split(head[-1].items, lambda piece: piece.is_op(",", ";", "|"))
            names.update(each[0].text for each in arguments if len(each) == 1 and each[0].is_letters)


def heads(statement: Statement) -> Iterator[list[Piece]]:
    """The sides of an equation that are one symbol, perhaps with arguments, or the symbols of a declaration."""
    if statement.role == "declaration":
        sides = split(statement.pieces[0].items, ",")
    else:
        sides = split(statement.pieces, "=")[:-1][:2] if statement.role == "equation" else []
    for side in sides:
        side = side[:-1] if len(side) > 2 and side[-2].is_group("(") and side[-1].kind == "sub" else side  # f(x)_i
        marks = side[1:-1] if side and side[-1].is_group("(") else side[1:]
        if side and side[0].is_letters and all(mark.is_script or mark.is_op("'") for mark in marks):
            yield side


def mark_signatures(text: Passage) -> None:
    for equation in text.equations():
        *lefts, right = split(equation, "=")
        if not any(piece.kind == "group" for side in lefts for piece in side):
            continue
        used = {key_at(level, index) for level in levels(right) for index in range(len(level))}
        if function_named(at(lefts[0], 0).text) not in TRANSFORMS:
            used |= {piece.text for piece in within(right) if piece.kind == "name"}
        position = 0
        for side in lefts[:2]:
            if signature := _signature_of(side, used, is_first=not position):
                equation[position : position + len(side)] = side = signature
                text.functions.update(piece.text for piece in signature if piece.kind == "signature")
            position += len(side) + 1


def _signature_of(side: list[Piece], used: set[str], is_first: bool) -> list[Piece] | None:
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
    outcome, *given = split(bracket.items, "|")
    if head.text in ("E", "mean") and given:
        return outcome
    if [piece.text for piece in outcome[-2:]] == ["=", "0"]:  # the other of two outcomes
        span = head.span | bracket.span
        return [Piece.group("(", [Piece.number(1, span), Piece.op("-", span), *symbol], span)]
    arguments = split(bracket.items, ",")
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
                bracket.items += [Piece.op("=", event.span), Piece.number(1, event.span)]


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
    if is_first and end > 1 + count_labels(side, 0) and side[end - 1].kind == "sup" and head.kind == "name":  # n²(λ)
        power = f"{name}^{''.join(item.text for item in side[end - 1].items)}"
        return [*side[:end], Piece.op("=", head.span), Piece("signature", power, head.span), bracket]
    return [Piece("signature", name, head.span), bracket]


@rule(ROLE, "g(μ) = a + b x", "y = a + b x", leaves="probit(p) = a + b x", inputs=["x"])
def link_on_the_left(text: Passage) -> None:
    """An unknown function of a mean on the left only names the result. `probit` and `cloglog` are undone."""
    for equation in text.equations():
        left, *right = split(equation, "=")
        if len(right) != 1 or len(left) < 2 or not left[-1].is_group("(", "[") or not left[-1].items or not right[0]:
            continue
        link = "".join(item.text for piece in left[:-1] for item in piece.items or [piece]).lower()
        mean = left[-1].items
        if any(piece.text == mean[0].text for piece in within(right[0])):
            continue
        if link in _LINKS:
            equation[:] = [*mean, equation[len(left)], Piece.call(_LINKS[link], right, extent(right[0]))]
        elif (link == "g" or len(link) > 3) and left[0].kind == "name" and is_symbol(mean) and mean[0].text in _MEANS:
            advice = f"if it transforms {text.source.quote(extent(mean))}, write the transformation out"
            text.source.guess(extent(left), "only naming the result", advice, warn=True)


def left_bracket(pieces: list[Piece]) -> Piece | None:
    end = past_scripts(pieces, 1)
    is_call = pieces[0].kind == "name" and at(pieces, end).is_group("(") and at(pieces, end + 1).is_op("=")
    return pieces[end] if is_call and pieces[end].items else None


@rule(SPELLING, "y = x f(x) = x tanh(a x)", "y = x tanh(a x)", leaves="y = x tanh(a x) = tanh(a x) x")
def step_with_unknown_function(text: Passage) -> None:
    """A step of a chain of equations that calls a function which nothing defines is left out."""
    source = text.source
    known = {*source.names, *SYMBOL_FUNCTIONS, *(statement.pieces[0].text for statement in text.statements)}
    for statement in text.statements:
        left, *steps = split(statement.pieces, "=")
        if len(steps) < 2 or not all(steps) or any(piece.kind == "keyword" for piece in statement.pieces):
            continue
        aliases = steps[:1] if _is_signature(steps[0]) else []
        steps = steps[len(aliases) :]
        unknown = [step for step in steps if _calls_unknown(step, known)]
        if 0 < len(unknown) < len(steps):
            for step in unknown:
                source.guess(extent(step), "a name for the same, and left out", "define its function to use it")
            kept = [left, *aliases, *(step for step in steps if not any(step is each for each in unknown))]
            statement.pieces = joined(kept, "=", statement.pieces[len(left)].span)


def _is_signature(side: list[Piece]) -> bool:
    arguments = split(side[-1].items, lambda piece: piece.is_op(",", ";", "|", "="))
    are_symbols = all(len(each) < 3 or is_symbol(each) for each in arguments)
    return is_symbol(side[:-1]) and side[-1].kind == "group" and are_symbols


def _calls_unknown(side: list[Piece], known: set[str]) -> bool:
    for level in levels(side):
        for index, piece in enumerate(level):
            bracket = at(level, past_scripts(level, index + 1)) if piece.is_letters else piece
            if not piece.is_letters or not bracket.is_group("(") or bracket.spaced or piece.text in known:
                continue
            is_word = piece.kind == "name" and len(piece.text) > 1 and piece.text not in GREEK
            is_call = is_word or piece.text in FUNCTION_LETTERS or (len(piece.text) == 1 and has_op(bracket.items, ","))
            if is_call and not function_named(piece.text) and not library_name(piece.text):
                return True
    return False
