"""Rewrites notation whose meaning hangs on its neighbours: `ΔG`, `x'β`, `Σ` as a sum, `E[x]`, `x[i]`."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import GREEK
from mxjit.reading.syntax.labels import label_of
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
    joined,
    levels,
    past_scripts,
    split,
)
from mxjit.reading.syntax.symbols.divisions import with_divisions
from mxjit.reading.syntax.symbols.dots import gives_pair, is_method, read_axis, read_dot
from mxjit.reading.syntax.symbols.entries import skips_batch, take_estimate, take_slice, take_without_batch

INDEX_LETTERS = frozenset("ijklmnt")
_SIGNS = {"Sigma": "sum", "Pi": "prod"}
_REDUCTIONS = ("sum", "prod", "max", "min", "mean")
_LOOK_AHEAD = 30


def rewrite_idioms(pieces: list[Piece], source: Source) -> list[Piece]:
    done: list[Piece] = []
    index = 0
    while index < len(pieces):
        piece = pieces[index]
        if piece.module and piece.kind == "function":
            read_axis(piece, at(pieces, index + 1), source)
        if piece.items:
            piece.items = rewrite_idioms(piece.items, source)
        if piece.kind == "name":
            index += _name(pieces, index, done, source)
        elif piece.is_op("."):
            if (options := at(pieces, index + 2)).kind == "group" and is_method(pieces, index):
                options.items = rewrite_idioms(options.items, source)
            index += read_dot(pieces, index, done, source)
        elif piece.is_op("'"):
            _prime(pieces, index, done, source)
        elif piece.kind == "group":
            _bracket(piece, done, source)
        elif piece.kind == "sub" and _is_interval(piece, at(done, len(done) - 1), at(pieces, index + 1)):
            index += 1
            member = [*rewrite_idioms(pieces[index].items, source), Piece("op", "∈", piece.span), *piece.items]
            done[-1] = applied("indicator", [member], done[-1].span | pieces[index].span, done[-1].spaced)
        elif piece.kind == "sub":
            _subscript(piece, done, source)
        elif piece.kind == "function" and piece.text.lower() in ("exp", "log"):
            index += _exp_or_log(pieces, index, done, source)
        elif piece.kind == "function" and piece.text.lower() in _REDUCTIONS and _is_reduction(pieces, index):
            done.append(replace(piece, kind="reduction", text=piece.text.lower()))
        else:
            done.append(piece)
        index += 1
    return with_divisions(done, source)


def _name(pieces: list[Piece], index: int, done: list[Piece], source: Source) -> int:
    """Returns how many further pieces the name has taken."""
    piece, after = pieces[index], at(pieces, index + 1)
    is_free = piece.text not in source.names
    if piece.text == "p" and piece.upright and after.text == "K" and (source.latex or not after.spaced):
        done.append(Piece("name", "pK", piece.span | after.span, piece.spaced))
        return 1
    if piece.text == "Delta" and after.kind == "name" and is_free:
        span = piece.span | after.span
        source.guess(span, "one name", f"write Δ·{after.text} for a product")
        done.append(Piece("name", f"Delta_{after.text}", span, piece.spaced))
        return 1
    if piece.text == "Delta" and is_free and (after.kind == "function" or (after.is_group("(") and not after.spaced)):
        advice = "for a difference, give it a name or write it out"
        source.guess(piece.span | after.span, "a product with a symbol Δ", advice, warn=True)
    if piece.text in _SIGNS and is_free and _is_sign(pieces, index):
        source.guess(piece.span, f"the sign of a {_SIGNS[piece.text]}", "put · after it if it is a symbol")
        done.append(replace(piece, kind="reduction", text=_SIGNS[piece.text]))
    elif piece.text == "E" and _is_expectation(piece, after, is_free):
        source.guess(piece.span | after.span, "a mean", "write E·[…] for a product")
        done.append(replace(piece, kind="function", text="mean"))
    elif piece.text in ("True", "False"):
        done.append(replace(piece, kind="number", text=str(int(piece.text == "True"))))
    elif piece.text in ("PI", "Pi") and is_free and source.quote(piece.span) == piece.text:
        done.append(replace(piece, text="pi"))
        return after.is_group("(") and not after.items
    elif piece.text in ("x", "X") and at(done, len(done) - 1).kind == "number" and after.text == "10":
        source.guess(done[-1].span | after.span, f"{done[-1].text} × 10", "put · around x if it is the symbol")
        done.append(replace(piece, kind="op", text="×"))
    else:
        done.append(piece)
    return 0


def _exp_or_log(pieces: list[Piece], index: int, done: list[Piece], source: Source) -> int:
    """`exp^{-x}` is e^{-x}, and `log 10 (x)` is log10(x)."""
    function, after, last = pieces[index], at(pieces, index + 1), at(pieces, index + 2)
    if function.text.lower() == "exp" and after.kind == "sup" and [item.text for item in after.items] != ["2"]:
        source.guess(function.span | after.span, "e to that power", "write exp(…)^n for a power of its value")
        done.append(applied("exp", [rewrite_idioms(after.items, source)], function.span | after.span, function.spaced))
        return 1
    if function.text.lower() == "log" and after.text in ("2", "10") and after.kind == "number" and last.is_group("("):
        source.guess(
            function.span | after.span, f"log{after.text}", f"write log({after.text}) for a factor", warn=after.spaced
        )
        done.append(replace(function, text=f"log{after.text}", span=function.span | after.span))
        return 1
    done.append(function)
    return 0


def _is_expectation(letter: Piece, bracket: Piece, is_free: bool) -> bool:
    if letter.upright:
        return is_free and bracket.is_group("[", "(") and at(bracket.items, 0).kind != "number"
    return is_free and bracket.is_group("[") and not bracket.spaced and at(bracket.items, 0).kind != "number"


def _is_sign(pieces: list[Piece], index: int) -> bool:
    """Whether a Greek Σ or Π is followed by something that it could run over, unlike a covariance matrix."""
    body = past_scripts(pieces, index + 1)
    scripts = pieces[index + 1 : body]
    below = [item for script in scripts if script.kind == "sub" for item in script.items]
    if not at(pieces, body).starts_operand or any(at(script.items, 0).is_op("-") for script in scripts):
        return False
    if has_op(below, "=", *RELATIONS):
        return True
    indices = {item.text for item in below if item.kind == "name"} if scripts else set("ijkn")
    return any(
        item.text in indices
        for level in levels(pieces[body : body + _LOOK_AHEAD])
        for piece in level
        if piece.kind == "sub"
        for item in piece.items
    )


def _is_reduction(pieces: list[Piece], index: int) -> bool:
    """`max_i x_i` and `sum x_i`, unlike `max(a, b)` and `sum(x)`."""
    body = past_scripts(pieces, index + 1)
    if any(script.kind == "sub" for script in pieces[index + 1 : body]):
        return True
    return pieces[index].text in ("sum", "prod") and at(pieces, body).starts_operand and pieces[body].kind != "group"


def _prime(pieces: list[Piece], index: int, done: list[Piece], source: Source) -> None:
    """A prime makes a new name, except after a bracket and in the statistician's `x'β`."""
    prime, after = pieces[index], at(pieces, past_scripts(pieces, index + 1))
    position = len(done) - 1 - (at(done, len(done) - 1).kind == "sub")
    base = at(done, position)
    if base.kind == "function":
        raise FormulaError(f"{base.text}' is a derivative, which a formula cannot hold", at=base.span | prime.span)
    name = f"{base.text}_prime"
    is_vector = base.text in ("x", "X", "w", "beta", "theta", "z", "Z")
    is_vector = (is_vector or (base.text in GREEK and after.text in tuple("xXzZw"))) and name not in source.names
    if base.kind != "name":
        done.append(replace(prime, text="ᵀ"))
    elif is_vector and (after.kind == "name" or after.is_op("*", "·")):
        source.guess(base.span | prime.span, "a transpose", f"write {name} for a symbol of its own")
        done.append(replace(prime, text="ᵀ"))
    else:
        done[position] = replace(base, text=name, span=base.span | prime.span)


def _bracket(group: Piece, done: list[Piece], source: Source) -> None:
    before = at(done, len(done) - 1)
    if group.text != "" and _names_indicator(before) and has_op(group.items, *RELATIONS, "=", "∈"):
        done[-1] = applied("indicator", [group.items], before.span | group.span, before.spaced)
    elif group.is_group("(", "[") and _is_joined(group.items):
        source.guess(group.span, "a concatenation", "write + for a sum", warn=True)
        items = [replace(item, text=",") if item.is_op("⊕") else item for item in group.items]
        whole = replace(group, text="[", items=items)
        done.append(replace(group, items=[whole]) if group.text == "(" else whole)
    elif group.text == "[" and [item.text for item in group.items] == ["0"] and gives_pair(done):
        pass
    elif before.ends_operand and not group.spaced and skips_batch(group):
        take_without_batch(group, done, source)
    elif group.text == "[" and has_op(group.items, ":") and before.kind in ("name", "sub"):
        take_slice(group, done)
    elif group.text == "[" and not group.spaced and _is_array(before) and are_indices(group.items):
        _index(group, done)
    elif group.text == "[" and source.code and _is_slot(group, before):
        source.guess(
            group.span,
            f"the parameter p_{group.items[0].text}, as in ROOT",
            "write a number without brackets",
            warn=True,
        )
        done += [Piece("name", "p", group.span, group.spaced), as_subscript(group)]
    elif group.text == "[" and before.kind != "function" and _is_species(group.items):
        done += [replace(group.items[0], span=group.span, spaced=group.spaced, written="["), *group.items[1:]]
    else:
        only_letters = all(item.kind == "name" for item in group.items)
        if group.text == "[" and not group.spaced and before.kind == "name" and only_letters and len(done) > 1:
            advice = f"to pick an entry, index with one of {' '.join(sorted(INDEX_LETTERS))}"
            source.guess(before.span | group.span, "a product", advice, warn=not source.latex)
        done.append(group)


def _is_joined(items: list[Piece]) -> bool:
    """`(a ⊕ b)`, with nothing else in the brackets."""
    return has_op(items, "⊕") and all(map(is_symbol, split(items, lambda piece: piece.is_op("⊕"))))


def _is_slot(bracket: Piece, before: Piece) -> bool:
    numbered = len(bracket.items) == 1 and bracket.items[0].text.isdigit()
    return numbered and (before.kind == "break" or before.is_op("=", "+", "-", "*", "/", ","))


def _is_array(piece: Piece) -> bool:
    return (
        piece.kind in ("name", "sub")
        or piece.is_group("(")
        or (piece.is_group("") and piece.items[0].kind == "function")
    )


def _is_species(items: list[Piece]) -> bool:
    """`[S]` and `[O_2]` are concentrations, which go by the name inside."""
    named = at(items, 0).kind == "name" and items[0].text[0].isupper()
    return named and all(item.kind == "sub" for item in items[1:])


def _is_interval(script: Piece, before: Piece, after: Piece) -> bool:
    """`1_{[a, b]}(x)`."""
    is_set = len(script.items) == 1 and script.items[0].is_group("(", "[") and has_op(script.items[0].items, ",")
    return is_set and _names_indicator(before) and after.is_group("(")


def _names_indicator(piece: Piece) -> bool:
    return (piece.kind, piece.text) in (("number", "1"), ("name", "I"), ("name", "chi"))


def are_indices(items: list[Piece], letters: frozenset[str] = INDEX_LETTERS) -> bool:
    """Whether each part between commas is like `i`, `0`, `-1` or `t - 1`."""

    def is_index(part: list[Piece]) -> bool:
        shape = "".join("i" if item.text in letters else "0" if item.text.isdigit() else item.text for item in part)
        return shape in ("i", "0", "-0", "i-0", "i+0") or (shape == "i-i" and len(letters) > 1)

    return all(map(is_index, split(items, lambda piece: piece.is_op(","))))


def as_subscript(group: Piece) -> Piece:
    return Piece(
        "sub", label_of(group.items) or "", group.span, items=group.items, written="," * has_op(group.items, ",")
    )


def _index(group: Piece, done: list[Piece]) -> None:
    """`W[i][j]` is `W[i, j]`."""
    if done[-1].closer == "]":
        first = done.pop()
        group = grouped("[", joined([first.items, group.items], ",", group.span), first.span | group.span)
    done.append(replace(as_subscript(group), closer="]"))


def _subscript(script: Piece, done: list[Piece], source: Source) -> None:
    before = at(done, len(done) - 1)
    items = script.items[0].items if len(script.items) == 1 and script.items[0].kind == "group" else script.items
    if _names_indicator(before) and has_op(items, *RELATIONS, "=", "∈"):
        done[-1] = applied("indicator", [items], before.span | extent([script]), before.spaced)
    elif has_op(script.items, ":") and before.kind == "name":
        take_slice(script, done)
    elif before.kind == "reduction" and _is_whole_domain(items):
        done.append(replace(script, text=items[0].text, items=items[:1]))
    elif has_op(script.items, "|") and before.kind == "name":
        take_estimate(script, done, source)
    elif script.text == "plus" and before.kind == "name" and before.text == "x" and "x_plus" not in source.names:
        source.guess(
            before.span | script.span, "the positive part of x", "write x_p for a symbol of its own", warn=True
        )
        done[-1] = applied("relu", [[before]], before.span | script.span, before.spaced)
    elif script.text == "plus" and before.is_group("(", "["):
        done[-1] = applied("relu", [before.items], before.span | script.span, before.spaced)
    else:
        done.append(script)


def _is_whole_domain(items: list[Piece]) -> bool:
    """In `x ∈ 𝒳`, the set that has the index's own letter holds all its values."""
    return len(items) == 3 and items[1].is_op("∈") and items[0].text.upper() == items[2].text != items[0].text
