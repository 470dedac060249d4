"""Flattens pieces into the grammar's terminals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.syntax.pieces import POSTFIX, PRODUCTS, RELATIONS, Piece, at, extent, has_op, past_scripts
from mxjit.reading.syntax.sentences.statements import Statement

Terminal = tuple[str, Piece]

_BY_KIND = {"number": "NUMBER", "name": "NAME", "signature": "SIGNATURE", "reduction": "REDUCE"}
_BY_TEXT = {"+": "SIGN", "-": "SIGN", "...": "DOTS", "∈": "_IN", "if": "_IF", "else": "_ELSE", "and": "_AND"}
_BY_TEXT |= {"or": "_OR", ",": "SEPARATOR", ";": "SEPARATOR", "equals": "_EQUALS"}
_BY_TEXT |= dict.fromkeys(PRODUCTS, "TIMES") | dict.fromkeys(RELATIONS, "RELATION") | dict.fromkeys(POSTFIX, "POSTFIX")


def terminals(statement: Statement) -> Iterator[Terminal]:
    pieces = statement.pieces
    if statement.role == "declaration":
        yield "_DECLARE", pieces[0]
    elif statement.role == "equation":
        pieces = _with_sides(pieces)
    yield from _flattened(pieces)


def _with_sides(pieces: list[Piece]) -> list[Piece]:
    """Tells the equals signs between sides from those in conditions, and gathers `a if c, b otherwise`."""
    marked = list(pieces)
    start = 0
    for index, piece in enumerate(pieces):
        if piece.is_keyword("if"):
            break
        if piece.is_op("="):
            marked[index], start = replace(piece, text="equals"), index + 1
    right = marked[start:]
    return [*marked[:start], Piece.group("cases", right)] if _has_rows(right) else marked


def _has_rows(pieces: list[Piece]) -> bool:
    words = [piece.text for piece in pieces if piece.kind == "keyword"]
    return "otherwise" in words or (("if" in words or "for" in words) and "else" not in words)


def _lists_cases(group: Piece, before: Piece) -> bool:
    """`{a, x < 0; b, x >= 0}`, without a word."""
    first = next((piece for piece in group.items if piece.is_op(",", *RELATIONS)), group)
    return before.text == "equals" and first.is_op(",") and has_op(group.items, *RELATIONS)


def _flattened(pieces: list[Piece], separator: str = "", options: bool = False) -> Iterator[Terminal]:
    """`separator` is a bar that divides items here; `options` says that `name=value` is no comparison."""
    callee = ""
    for index, piece in enumerate(pieces):
        kind = piece.kind
        if options and kind == "name" and _is_option(pieces, index):
            yield "KEYWORD", piece
        elif options and _is_option(pieces, index - 1):
            continue
        elif kind in _BY_KIND:
            yield _BY_KIND[kind], piece
        elif kind in ("function", "defined"):
            bracket = at(pieces, past_scripts(pieces, index + 1))
            callee = piece.text if bracket.is_group("(", "[", "{", r"\{") else ""
            yield "FUNCTION" if callee else "BARE", piece
        elif kind == "group":
            yield from _group(piece, at(pieces, index - 1), callee)
            callee = ""
        elif piece.is_script:
            is_short = len(piece.items) < 2 and all(item.kind in ("name", "number") for item in piece.items)
            yield "SHORT" if is_short else kind.upper(), piece
            if not is_short:
                yield from _bracket(piece)
        elif piece.is_op("="):
            yield "RELATION", replace(piece, text="==")
        elif kind != "break":
            yield "SEPARATOR" if piece.text == separator else _BY_TEXT.get(piece.text, "STRAY"), piece


def _with_whole_options(pieces: list[Piece]) -> list[Piece]:
    """The name of an option such as `a_min=0` has no subscript."""
    done: list[Piece] = []
    for index, piece in enumerate(pieces):
        if piece.kind == "sub" and at(pieces, index + 1).is_op("=") and at(pieces, index - 2).is_op(",", ";"):
            done[-1] = replace(done[-1], text=f"{done[-1].text}_{piece.text}", span=done[-1].span | piece.span)
        else:
            done.append(piece)
    return done


def _is_option(pieces: list[Piece], index: int) -> bool:
    named = at(pieces, index).kind == "name" and at(pieces, index + 1).is_op("=")
    return named and at(pieces, index - 1).is_op(",", ";")


def _group(group: Piece, before: Piece, callee: str) -> Iterator[Terminal]:
    is_braced = group.text in ("{", r"\{")
    has_cases = is_braced and (_has_rows(group.items) or group.closer == "." or _lists_cases(group, before))
    if has_cases or group.text == "cases":
        return _cases(group)
    if group.text == "layout":
        return _bracket(replace(group, text=""))
    separator = "|" if before.kind == "signature" else "‖" if group.text == "[" else ""
    return _bracket(group, separator, options=callee not in ("", "where"))


def _bracket(group: Piece, separator: str = "", options: bool = False) -> Iterator[Terminal]:
    yield "OPEN", group
    yield from _flattened(_with_whole_options(group.items) if options else group.items, separator, options)
    yield _closing(group)


def _closing(group: Piece) -> Terminal:
    return "CLOSE", Piece("close", group.closer, Span(max(group.span.start, group.span.end - 1), group.span.end))


def _cases(group: Piece) -> Iterator[Terminal]:
    yield "CASES", group
    for number, (value, condition) in enumerate(_rows(group.items)):
        if number:
            yield "_ROW", value[0]
        yield from _flattened(value)
        if condition:
            yield "_WHEN", condition[0]
            yield from _flattened([replace(each, text="and") if each.is_op(",") else each for each in condition])
    yield _closing(group)


def _rows(pieces: list[Piece]) -> Iterator[tuple[list[Piece], list[Piece]]]:
    """Each row's value and condition; the condition of `otherwise` is empty."""
    typeset = any(piece.kind == "break" and piece.text in ("\\\\", "&") for piece in pieces)
    value: list[Piece] = []
    condition: list[Piece] | None = None
    for index, piece in enumerate([*pieces, Piece("break", "\\\\", Span(0, 0))]):
        by_comma = piece.is_op(",") and not typeset and condition is not None and _starts_row(pieces, index + 1)
        by_line = piece.text in ("\n", ";") and not typeset and condition is not None
        if piece.text == "\\\\" or by_comma or by_line:
            while condition and condition[-1].is_op(",", ".", ";"):
                condition.pop()
            if value:
                yield value, condition or []
            elif condition:
                raise FormulaError("this case has no value", at=extent(condition))
            value, condition = [], None
        elif piece.is_keyword("if", "for", "otherwise", "else", "where") or piece.text == "&":
            condition = condition or ([] if value else None)
        elif piece.is_op(",", ";", ":", ".") and not condition:
            condition = []
        elif piece.kind != "break":
            (value if condition is None else condition).append(piece)


def _starts_row(pieces: list[Piece], index: int) -> bool:
    """Whether what follows a comma is a value with its own condition, not one more condition."""
    following = takewhile(lambda piece: piece.kind != "keyword" and not piece.is_op(","), islice(pieces, index, None))
    return not has_op(list(following), *RELATIONS, "=")
