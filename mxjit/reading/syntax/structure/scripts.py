"""How far an unbraced script reaches: one character in LaTeX, a whole number or word in plain text."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import replace
from typing import Protocol

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import ACCENTS, GREEK, function_named, is_wordlike
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, base_of, extent, has_op, last, peek

# Nobody raises to the power (1), or defines a power, so such a text numbers its layers or steps this way.
_NUMBERS_BY_SUPERSCRIPT = re.compile(r"\^\(1\)|\w\^\([\w+-]{1,5}\) *=")
_BEFORE_ARGUMENT = ("sin", "cos", "tan", "tanh", "log", "ln", "exp", "sqrt")  # as in cos2x
_SHORT_LABELS = ("out", "off", "env", "ref", "eff", "obs", "sat", "tot")


class Reader(Protocol):
    source: Source

    def read(self, pieces: list[Piece]) -> list[Piece]: ...
    def step(self, rest: deque[Piece], done: list[Piece]) -> None: ...


def attach_star(star: Piece, rest: deque[Piece], done: list[Piece]) -> None:
    """A star that multiplies nothing belongs to the name before it, as in `Y* = …`."""
    after = peek(rest)
    is_last = after.is_op("=", ",", "/", "^") or (after.is_op("+", "-") and after.spaced and at(rest, 1).spaced)
    if not is_last or star.spaced or not _rename(done, "star", star):
        done.append(star)


def attach_digits(number: Piece, done: list[Piece], source: Source) -> None:
    """Digits straight after a letter are its subscript, as in `W1` and `β0`."""
    before = last(done)
    touches = before.is_letters and not number.spaced and before.span.end == number.span.start
    typed = before.kind == "word" or before.span.end - before.span.start <= len(before.text)
    is_whole = number.text.rstrip(".").isdigit() or number.text == "∞"
    is_subscript = touches and typed and is_whole and not before.text.endswith(_BEFORE_ARGUMENT)
    is_subscript = is_subscript or (before.is_letters and _number_apart_from_name(before, number, source))
    done.append(Piece("sub", "digits", number.span, items=[number]) if is_subscript else number)


@rule(SPELLING, "y = a x 1", "y = a x_1", leaves="y = a x_1 + x 1", inputs=["x_1"])
def _number_apart_from_name(letters: Piece, number: Piece, source: Source) -> bool:
    """`x 1` is `x_1` if that is a given name and is not written anywhere."""
    if is_name := (name := f"{letters.text}_{number.text}") in source.names and name not in source.text:
        source.guess(letters.span | number.span, name, "put · between them for a product", warn=True)
    return is_name


def read_script(mark: Piece, rest: deque[Piece], done: list[Piece], reader: Reader) -> None:
    source, first = reader.source, peek(rest)
    if mark.text == "^" and first.is_op("=") and not source.program and _rename(done, "hat", mark):
        return
    if first.is_group("{"):
        items = reader.read(_with_round_brackets(rest.popleft().items) if mark.text == "^" else rest.popleft().items)
    elif first.is_group("("):
        items = reader.read(rest.popleft().items)
        if mark.text == "^" and len(items) <= 3 and _brackets_number_steps(first, source):
            items = [Piece.group("(", items, first.span)]
    elif mark.text == "_":
        items = _subscript(mark, rest, done, reader)
    else:
        items = _superscript(mark, rest, done, reader)
    if not items and not first.is_group("{"):
        what = "a subscript" if mark.text == "_" else "an exponent"
        raise FormulaError(f"expected {what} after {source.quote(mark.span)}", at=mark.span)
    if not items:
        return
    if mark.text == "**" and first.kind != "number" and _is_attribute(rest):
        items = [Piece.group("(", items, first.span)] if first.kind == "group" else items
        _read_attributes(rest, items, reader)
    span = mark.span | first.span | extent(items)
    if mark.text == "_":
        _add_subscript(Piece("sub", "", span, items=items), done)
    else:
        _add_superscript(Piece("sup", "", span, items=items), done, source)
    if mark.text != "_" and peek(rest).is_op("^", "**") and done[-1].kind == "sup" and not first.is_group("{"):
        _stacked_powers(done[-1], first.is_group("("), rest, reader)


@rule(SPELLING, "y = a^(1) x + a^(2)", "y = a_1 x + a_2", leaves="y = a x + a^(2)")
def _brackets_number_steps(bracket: Piece, source: Source) -> bool:
    """In plain text, `^(2)` numbers a layer or a step if there is a `^(1)`, or if a left side has such brackets."""
    if is_number := _NUMBERS_BY_SUPERSCRIPT.search(source.text, 0, 2000) is not None:
        source.guess(bracket.span, "the number of a layer or a step", "write pow(a, b) for a power")
    return is_number


@rule(SPELLING, "y = x^a^2", "y = x^(a^2)", leaves="y = x**a**2")
def _stacked_powers(power: Piece, is_bracketed: bool, rest: deque[Piece], reader: Reader) -> None:
    """`x^a^b` is `x^(a^b)`, with a warning in MATLAB and spreadsheets, which raise from the left."""
    mark, source = rest[0], reader.source
    power.items = [Piece.group("", power.items, power.span)] if is_bracketed else power.items
    reader.step(rest, power.items)
    power.span |= extent(power.items)
    if mark.text == "^":
        warn = source.language in ("MATLAB", "Excel")
        source.guess(power.span, "one exponent", "write (x^a)^b to raise from the left", warn=warn)


def _with_round_brackets(raised: list[Piece]) -> list[Piece]:
    """Some write the step of `a^{(t)}` as `a^{<t>}` or `a^{⟨t⟩}`."""
    if len(raised) == 1 and raised[0].is_group("⟨") and len(raised[0].items) <= 3 and not has_op(raised[0].items, ","):
        return [replace(raised[0], text="(")]
    if len(raised) > 2 and raised[0].is_op("<") and raised[-1].is_op(">"):
        return [Piece.group("(", raised[1:-1], extent(raised))]
    return raised


def _is_attribute(rest: deque[Piece]) -> bool:
    return peek(rest).is_op(".") and not at(rest, 1).spaced and at(rest, 1).kind in ("word", "name", "function")


def _read_attributes(rest: deque[Piece], items: list[Piece], reader: Reader) -> None:
    """Python's dot binds more tightly than its power: `2**x.sum()` sums x."""
    while _is_attribute(rest):
        items += [rest.popleft(), rest.popleft()]
        if peek(rest).is_group("("):
            reader.step(rest, items)


def _add_subscript(script: Piece, done: list[Piece]) -> None:
    only = script.items[0]
    is_suffix = not script.items[1:] and only.kind == "word" and only.text in (*ACCENTS, "prime", "star")
    if not (is_suffix and last(done).is_letters and _rename(done, only.text, script)):
        done.append(script)


def _add_superscript(script: Piece, done: list[Piece], source: Source) -> None:
    items, only = script.items, script.items[0]
    if all(item.is_op("'") for item in items):
        done += (Piece.op("'", script.span) for _ in items)
    elif len(items) == 1 and (only.is_op("ᵀ") or (only.text == "T" and only.upright)):
        done.append(Piece.op("ᵀ", script.span))
    elif len(items) == 2 and only.is_op("-") and items[1].is_op("ᵀ"):
        done += [replace(script, items=[only, Piece.number(1, only.span)]), items[1]]
    elif len(items) == 1 and only.is_op("*") and _rename(done, "star", script):
        pass
    elif len(items) == 1 and only.is_op("+", "-") and not _is_state(only, done):
        done.append(replace(script, kind="sub"))  # (x)^+ is (x)_+, and h^- a symbol of its own
    elif len(items) == 1 and _is_state(only, done):
        done.append(_chemical_state(done[-1], script, source))
    elif _is_label(items, at(done, base_of(done, len(done))), source):
        done.append(replace(script, kind="sub", text="raised"))
    else:
        done.append(script)


@rule(SPELLING, "y = E^0 - a x", "y = E_0 - a x", leaves="y = E x^0")
def _chemical_state(letter: Piece, script: Piece, source: Source) -> Piece:
    """On a capital, a raised 0, ∘, + or - is a label, as in `E^0` and `H^+`."""
    source.guess(letter.span | script.span, "a symbol with a label", "leave the superscript out if it is a power")
    items = [Piece.number(0, script.items[0].span)] if has_op(script.items, "⊙") else script.items
    return replace(script, kind="sub", items=items)


def _is_state(mark: Piece, done: list[Piece]) -> bool:
    base = last(done)
    capital = base.is_letters and base.text[-1].isupper() and base.text[-1] not in "XT"
    return capital and (mark.is_op("+", "-", "⊙") or mark.text == "0")


def _is_label(raised: list[Piece], base: Piece, source: Source) -> bool:
    r"""As in `Ca^{2+}`, `W^{\text{enc}}` and `y^{\max}`."""
    first, *rest = raised
    is_charge = first.kind == "number" and len(rest) == 1 and rest[0].is_op("+", "-")
    is_word = first.kind == "function" or (first.upright and first.text not in GREEK)
    is_word = is_word and not rest and len(first.text) > 1 and first.text not in source.names
    return (is_charge or is_word) and base.is_letters and base.text != "e"


def _rename(done: list[Piece], suffix: str, mark: Piece) -> bool:
    """Adds a suffix to the name of the last symbol, if there is one."""
    base = at(done, index := base_of(done, len(done)))
    if base.is_letters:
        done[index] = Piece("name", f"{base.text}_{suffix}", base.span | mark.span, base.spaced)
    return base.is_letters


def _subscript(mark: Piece, rest: deque[Piece], done: list[Piece], reader: Reader) -> list[Piece]:
    source, first, base = reader.source, peek(rest), last(done)
    if first.is_op("+", "-", "*") or (first.kind == "word" and first.text in (*ACCENTS, "in", "if", "or", "on")):
        return [rest.popleft()]
    if not first.starts_operand:
        return []
    named = f"{base.text}_{first.text}" in source.names or f"{base.text[-1:]}_{first.text}" in source.names
    if not named:
        _reach_of_script(mark, rest, done, source)
    items: list[Piece] = []
    reader.step(rest, items)
    if not source.latex and first.kind == "word" and not peek(rest).spaced:
        if rest[0].kind == "number":  # W_h1
            items.append(rest.popleft())
        elif first.text in ("t", "n"):
            _minus_after_subscript(base, first.text, rest, source)
    return items


@rule(SPELLING, "y = a_n-1 + x", "y = a_n - 1 + x", leaves="y = a_n+1 + x")
def _minus_after_subscript(base: Piece, step: str, rest: deque[Piece], source: Source) -> None:
    """`x_t-1` is `x_t` less one, and not the step before."""
    if rest[0].is_op("-") and at(rest, 1).text == "1" and not rest[1].spaced:
        alternative = f"write {base.text}_{{{step}-1}} for the step before"
        source.guess(base.span | rest[1].span, f"({base.text}_{step}) - 1", alternative, warn=True)


@rule(SPELLING, r"y = \alpha k_BT x", r"y = \alpha k_B T x", leaves="y = k_BT x")
def _reach_of_script(mark: Piece, rest: deque[Piece], done: list[Piece], source: Source) -> None:
    """A script without braces is one character in LaTeX, and a whole word or number in plain text."""
    first = rest[0]
    text = first.text.rstrip(".")
    if first.kind not in ("word", "number") or len(text) < 2 or mark.text == "**" or "." in text:
        return
    if first.kind == "word" and (text in GREEK or text in source.names or text in ACCENTS or function_named(text)):
        return
    # In `w_ix_i` and `K^aL^b` the second letter has a script of its own.
    next_has_script = first.kind == "word" and len(text) == 2 and len(rest) > 1 and rest[1].is_op("_", mark.text)
    transposed = mark.text == "^" and len(text) == 2 and text[0] == "T"
    leaves_zero = text[1] == "0"  # x^10 is never x times 0
    is_cut = source.latex or next_has_script or transposed
    is_limit = first.kind == "number" and at(done, base_of(done, len(done))).text == "∫"
    whole = is_wordlike(text) or text in _SHORT_LABELS or leaves_zero or is_limit or not is_cut
    span = mark.span | first.span
    if whole:
        if source.latex or (first.kind == "word" and (mark.text == "^" or text[-1] == "x") and len(text) == 2):
            alternative = f"write {mark.text}{text[0]} {text[1:]} if only {text[0]} is meant"
            source.guess(span, f"{mark.text}{{{text}}}", alternative, warn=source.latex)
        return
    rest.extendleft(reversed(rest.popleft().cut(1)))
    if not next_has_script and not transposed:
        alternative = f"write {mark.text}{{{text}}} if all of {text} is meant"
        source.guess(span, f"{mark.text}{{{text[0]}}} {text[1:]}", alternative, warn=text[1:] != "x")


def _superscript(mark: Piece, rest: deque[Piece], done: list[Piece], reader: Reader) -> list[Piece]:
    source = reader.source
    if peek(rest).is_op("ᵀ", "'", "*", "⊙"):
        return [rest.popleft()]
    items = [rest.popleft()] if peek(rest).is_op("+", "-") else []
    signed, first = bool(items), peek(rest)
    if not first.starts_operand or (signed and first.spaced and mark.text == "^"):
        return items
    if not signed:
        _reach_of_script(mark, rest, done, source)
    reader.step(rest, items)
    if items:
        _reach_of_exponent(last(done), mark, items, rest, reader)
    return items


@rule(SPELLING, "y = e^-x/2", "y = e^(-x)/2", leaves="y = e^-x / 2")
def _reach_of_exponent(base: Piece, mark: Piece, items: list[Piece], rest: deque[Piece], reader: Reader) -> None:
    """An exponent without brackets ends at a space or an operator, with a warning for `e^-x/2`, `e^2x` and `x^1/2`."""
    source = reader.source
    if items[0].is_op("+", "-") or mark.text == "**" or not source.latex:
        _rest_of_word(mark, rest, items, reader)
    after = peek(rest)
    exponential = base.text == "e" and (items[0].is_op("-") or items[0].kind == "number")
    goes_on = exponential and (after.starts_operand or after.is_op("/", "*", "·"))
    is_fraction = items[-1].text == "1" and len(items) == 1 and after.is_op("/")
    if mark.text == "^" and not after.spaced and (goes_on or is_fraction):
        reading = f"a power whose exponent is {source.quote(extent(items))} alone"
        source.guess(base.span | mark.span | after.span, reading, "bracket the whole exponent", warn=True)
    elif items[0].is_op("-") and (items[-1].is_letters and (items[2:] or items[-1].text[1:])) and not source.code:
        source.guess(extent(items), "all in the exponent", "bracket the exponent")


def _rest_of_word(mark: Piece, rest: deque[Piece], items: list[Piece], reader: Reader) -> None:
    """What still belongs to a plain exponent: `x^b1`, `x^k_2`, `e^-λt`, `e^sin(x)`."""
    head = items[-1]
    if head.kind == "function" or (head.is_letters and function_named(head.text)):
        if peek(rest).is_group("(", "["):
            reader.step(rest, items)
        return
    while head.is_letters and head.text != "T" and rest and not rest[0].spaced:
        after = rest[0]
        has_script = len(rest) > 1 and rest[1].is_op("^", "_")
        letter = after.is_letters and (items[0].kind == "op" or not has_script) and len(items) < 8
        index = after.is_group("[") and mark.text == "**"
        if after.is_group("(") and mark.text == "^" and items[0].is_op("-") and head.text[-1] not in "xt":
            reader.source.guess(extent(items) | after.span, "all in the exponent", "bracket the exponent", warn=True)
            index = True
        if not (after.kind in ("number", "accent") or after.is_op("_") or letter or index):
            return
        reader.step(rest, items)
