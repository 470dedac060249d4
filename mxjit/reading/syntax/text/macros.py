r"""Expands what \newcommand, \def and \DeclareMathOperator define."""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.ir.errors import FormulaError
from mxjit.reading.syntax.pieces import MAX_LENGTH, Piece, last
from mxjit.reading.syntax.text.commands import DEFINERS


@dataclass(frozen=True, slots=True)
class Macro:
    parameters: int
    body: list[Piece]
    default: list[Piece] | None = None  # of an optional first parameter


def expand_macros(pieces: list[Piece]) -> list[Piece]:
    macros: dict[str, Macro] = {}
    rest, done, budget = pieces[::-1], [], MAX_LENGTH
    while rest:
        piece = rest.pop()
        if piece.kind == "command" and piece.text in DEFINERS:
            name, macro = _definition(piece, rest)
            macros[name] = macro
        elif piece.kind == "command" and piece.text in macros:
            expansion = _expansion(piece, macros[piece.text], rest, budget)
            budget -= len(expansion) + 1
            rest += reversed(expansion)
        else:
            done.append(piece)
    return done


def _definition(definer: Piece, rest: list[Piece]) -> tuple[str, Macro]:
    named = _argument(definer, rest)
    if len(named) != 1 or named[0].kind != "command":
        raise FormulaError(f"expected the name of a command after \\{definer.text}", at=definer.span)
    parameters, default = 0, None
    while last(rest).kind == "op" and last(rest).text.startswith("#"):
        parameters = int(rest.pop().text[1])
    if last(rest).is_op("["):
        count = "".join(piece.text for piece in _enclosed(rest, "[", "]"))
        if len(count) != 1 or count not in "0123456789":
            raise FormulaError(f"\\{named[0].text} must take from 0 to 9 arguments", at=named[0].span)
        parameters = int(count)
        default = _enclosed(rest, "[", "]") if last(rest).is_op("[") else None
    body = _argument(definer, rest)
    if definer.text == "DeclareMathOperator":
        span = definer.span
        body = [Piece("command", "operatorname", span), Piece.op("{", span), *body, Piece.op("}", span)]
    return named[0].text, Macro(parameters, body, default)


def _expansion(use: Piece, macro: Macro, rest: list[Piece], budget: int) -> list[Piece]:
    arguments = []
    if macro.default is not None:
        given = last(rest).is_op("[")
        arguments.append(_enclosed(rest, "[", "]") if given else [_moved(piece, use) for piece in macro.default])
    while len(arguments) < macro.parameters:
        arguments.append(_argument(use, rest))
    by_parameter = {f"#{number}": argument for number, argument in enumerate(arguments, 1)}
    expansion: list[Piece] = []
    for piece in macro.body:
        if piece.kind == "op" and piece.text in by_parameter:
            expansion += (_moved(given, given) for given in by_parameter[piece.text])
        else:
            expansion.append(_moved(piece, use))
        if len(expansion) >= budget:
            raise FormulaError(
                f"macros expand to more than {MAX_LENGTH:,} symbols",
                at=use.span,
                help="check that no macro uses itself",
            )
    if expansion:
        expansion[0].spaced = True  # a digit from a macro is no subscript of the letter before it
    return expansion


def _moved(piece: Piece, place: Piece) -> Piece:
    return Piece(piece.kind, piece.text, place.span, piece.spaced)


def _argument(command: Piece, rest: list[Piece]) -> list[Piece]:
    if not rest:
        raise FormulaError(f"\\{command.text} is missing an argument", at=command.span)
    if rest[-1].is_op("{"):
        return _enclosed(rest, "{", "}")
    piece = rest.pop()
    if piece.kind in ("word", "number") and len(piece.text) > 1 and piece.text[0] != ".":
        piece, tail = piece.cut(1)
        rest.append(tail)
    return [piece]


def _enclosed(rest: list[Piece], opener: str, closer: str) -> list[Piece]:
    first, depth = rest.pop(), 1
    inside: list[Piece] = []
    while rest:
        piece = rest.pop()
        depth += piece.is_op(opener) - piece.is_op(closer)
        if depth == 0:
            return inside
        inside.append(piece)
    raise FormulaError(f"this {opener} is never closed", at=first.span, help=f"add the missing {closer}")
