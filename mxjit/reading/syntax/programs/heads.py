"""Recognises the line that opens a function, in Python, R, MATLAB, Julia, C and JavaScript, or as `x ↦ …`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mxjit.language.vocabulary import word_set
from mxjit.reading.rules import ROLE, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, joined, split, within

_TYPES = word_set("double float real int auto const let var local static inline public private export")
# Which argument takes the data, when it is not the first.
_DATA = ("xdata", "x", "X")
_COEFFICIENTS = word_set("coef coefs coeffs par pars param params parameters parms")


@dataclass(frozen=True, slots=True)
class Head:
    left: list[Piece]  # such as `f(x; a, b)`
    rest: list[Piece]  # what follows on the same line
    result: list[Piece] | None = None  # the name that MATLAB returns


def without_types(pieces: list[Piece], source: Source) -> list[Piece]:
    start = 0
    while source.code and at(pieces, start).text in _TYPES and at(pieces, start + 1).is_letters:
        start += 1
    return pieces[start:]


def head_of(line: list[Piece], indexed: set[str], source: Source) -> Head | None:
    """`indexed` are the names whose entries the program takes, as of `p` in `p[0]`."""
    head = _opening(line, source)
    return head and replace(head, left=[*head.left[:-1], _input_among_arguments(head.left[-1], indexed, source)])


def _opening(line: list[Piece], source: Source) -> Head | None:
    plain = without_types(line, source)
    if plain[0].kind == "word" and plain[0].text in ("def", "function") and at(plain, 1).spaced:
        return _declared(plain[1:], source) or _assigned(plain, source)
    if len(plain) < len(line) and not has_op(plain, "="):
        return _declared(plain, source)
    return _assigned(plain, source)


def _declared(line: list[Piece], source: Source) -> Head | None:
    """`f(x, a):` after `def`, and MATLAB's `y = f(x, a)` after `function`."""
    bracket = next((place for place, piece in enumerate(line) if piece.is_group("(")), 0)
    *result, name = split(line[:bracket], "=")
    if not name or not name[0].starts_operand:
        return None
    rest = line[bracket + 1 :]
    left = [*name, line[bracket]]
    return Head(left, rest[has_op(rest[:1], ":") :], result[0] if result and result[0] else None)


def _assigned(line: list[Piece], source: Source) -> Head | None:
    """A function without a name, perhaps after `f =`."""
    sign = next((place for place, piece in enumerate(line[:6]) if piece.is_op("=", ":")), None)
    named = sign is not None and is_symbol(line[:sign])
    name, value = (line[:sign], line[(sign or 0) + 1 :]) if named else ([Piece("name", "y", line[0].span)], line)
    first, second = at(value, 0), at(value, 1)
    if (first.is_op("@") or (first.kind, first.text) == ("word", "function")) and second.is_group("("):
        return Head([*name, second], value[2:])
    is_lambda = (first.kind, first.text) == ("word", "lambda")
    end = next((place for place, piece in enumerate(value) if piece.kind == "op" and not piece.is_op(",")), 0)
    if is_lambda and end > 1 and value[end].is_op(":"):
        return Head([*name, Piece.group("(", value[1:end], extent(value[1:end]))], value[end + 1 :])
    if end and value[end].is_op("→") and not has_op(value[end:], "=") and _uses(value[end + 1 :], value[:end], source):
        arguments = first.items if end == 1 and first.is_group("(") else value[:end]
        return Head([*name, Piece.group("(", arguments, extent(value[:end]))], value[end + 1 :])
    return None


def _uses(body: list[Piece], arguments: list[Piece], source: Source) -> bool:
    """`x → a x` maps, but `t → ∞` tends."""
    names = [piece.text for piece in within(arguments) if piece.is_letters]
    found = (piece.text for piece in within(body) if piece.is_letters)
    return (source.code and not body) or any(name in word for word in found for name in names)


@rule(ROLE, "lambda x, a, b: a*x + b", "f(x; a, b) = a*x + b", leaves="lambda x: a*x + b")
def _input_among_arguments(bracket: Piece, indexed: set[str], source: Source) -> Piece:
    """One argument of a program's function is the input, as for `curve_fit`, and the others are parameters."""
    items, span = bracket.items, bracket.span
    arguments = [without_types(each, source) for each in split(items, ",") if each]
    if len(arguments) < 2 or not all(each[0].is_letters for each in arguments):
        return Piece.group("(", joined(arguments, ",", span), span)
    names = [source.quote(extent(each)) for each in arguments]
    data = next((names.index(name) for name in _DATA if name in names), None)
    if data is None or names[0] in ("t", "T"):
        data = int((names[0] in _COEFFICIENTS or names[0] in indexed) and names[1] not in (*_COEFFICIENTS, *indexed))
    source.guess(span, f"the input {names[data]} and its parameters", "write f(x, z; a, b) = … for other inputs")
    chosen = arguments.pop(data)
    return Piece.group("(", [*chosen, Piece.op(";", span), *joined(arguments, ",", span)], span)
