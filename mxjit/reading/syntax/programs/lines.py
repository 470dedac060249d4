"""Lays a program out as indented lines of one statement each, with every choice of values in Python's order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, last, lines, split
from mxjit.reading.syntax.sentences.chunks import is_equation, is_open

BRANCHES = ("elif", "elseif", "else")
_DEEPER = 1000  # what a pair of braces adds to a line's indentation


@dataclass(slots=True)
class Line:
    indent: int
    pieces: list[Piece]


def lines_of(pieces: list[Piece], depth: int, source: Source) -> Iterator[Line]:
    """One statement each. What braces hold counts as indented."""
    for row in _rows(pieces):
        indent = depth + _indentation(source.text, row[0].span.start - len(row[0].module))
        is_program = depth or any(piece.text in ("return", "function") or piece.is_op("@") for piece in row)
        for part in split(row, ";") if is_program and source.code else [row[: -1 if row[-1].is_op(";") else None]]:
            line: list[Piece] = []
            for piece in part:
                if piece.is_group("{") and source.code and _opens_block(line):
                    yield from [Line(indent, line)] if line else []
                    yield from lines_of(piece.items, indent + _DEEPER, source)
                    line = []
                else:
                    line.append(piece)
            if line and not (len(line) == 1 and line[0].text in ("end", "endif", "endfunction")):
                yield Line(indent, line)


def _indentation(text: str, position: int) -> int:
    """Of the line that holds the position. A prompt counts as space."""
    start = text.rfind("\n", max(0, position - _DEEPER), position) + 1
    line = text[start : min(position, start + _DEEPER)].expandtabs()
    return len(line) - len(line.lstrip(" >.#%"))


def _rows(pieces: list[Piece]) -> list[list[Piece]]:
    """The lines, with those joined that an operator carries over."""
    rows: list[list[Piece]] = []
    for row in lines(pieces):
        above = rows[-1] if rows else []
        hangs = is_open(above) and above[-1].kind == "op" and not above[-1].is_op(":", ";", ",", ".")
        goes_on = bool(above) and row[0].is_op("+", "-", "*", "/") and not _is_header(above)
        if (hangs or goes_on) and not is_equation(row):
            rows[-1] += row
        else:
            rows.append(row)
    return rows


def _is_header(line: list[Piece]) -> bool:
    return line[0].text in ("if", *BRANCHES) or line[-1].is_op(":")


def _opens_block(before: list[Piece]) -> bool:
    if not before or before[-1].is_keyword("else") or before[-1].is_op("→"):
        return True
    named = not has_op(before, "=") and len(before) > 2
    return before[-1].is_group("(") and (named or last(before, 1).text in ("if", "function"))


def choice(value: list[Piece], condition: list[Piece], other: list[Piece], span: Span) -> list[Piece]:
    return [*value, Piece("keyword", "if", span), *condition, Piece("keyword", "else", span), *other]


def with_choices(pieces: list[Piece]) -> list[Piece]:
    """C's `c ? a : b`, R's `if (c) a else b` and `if c then a else b` become `a if c else b`."""
    done: list[Piece] = []
    conditions: list[list[Piece]] = []
    for index, piece in enumerate(pieces):
        piece.items = piece.items and with_choices(piece.items)
        before = last(done)
        if piece.is_op("?") and has_op(pieces[index : index + 200], ":"):
            count = len(list(takewhile(lambda each: not _starts_value(each), reversed(done))))
            conditions.append(done[len(done) - count :])
            del done[len(done) - count :]
            if len(conditions) > 1:
                raise FormulaError("a choice inside a choice needs brackets", at=piece.span)
        elif before.is_keyword("if") and piece.is_group("(") and _is_inline_choice(pieces, index):
            done.pop()
            if done and done[-1].kind == "op" and not _starts_value(done[-1]):
                advice = "write c + (if (x > 0) a else b)"
                raise FormulaError("a choice after an operator needs brackets", at=before.span, help=advice)
            conditions.append([piece])
        elif piece.text == "then" and (count := _length_of_condition(done)):
            conditions.append(done[-count:])
            del done[-count - 1 :]
        elif conditions and (piece.is_op(":") or piece.is_keyword("else")):
            done = choice(done, conditions.pop(), [], piece.span)
        else:
            done.append(piece)
    if conditions:
        raise FormulaError("this choice has no second value", at=extent(pieces), help="write a if x > 0 else b")
    return done


def _starts_value(piece: Piece) -> bool:
    return piece.is_op("=", ",", ";", "→") or piece.is_keyword("else") or piece.text in ("return", "\n")


def _length_of_condition(done: list[Piece]) -> int:
    """How many pieces stand between `= if` and a `then`, or 0."""
    count = len(list(takewhile(lambda piece: not piece.is_keyword("if"), reversed(done[-200:]))))
    before = at(done, len(done) - count - 2)
    starts_value = _starts_value(before) and before.text != "\n"
    return count if starts_value and at(done, len(done) - count - 1).is_keyword("if") else 0


def _is_inline_choice(pieces: list[Piece], index: int) -> bool:
    """Whether the bracket at `index` is the condition of an `if` that stands before its values."""
    value = list(takewhile(lambda piece: not _starts_value(piece), pieces[index + 1 : index + 200]))
    leads = not at(pieces, index - 2).ends_operand or at(pieces, index - 3).text == "function"
    plain = bool(value) and not any(piece.text == "then" or piece.is_group("{") or piece.is_op(":") for piece in value)
    return leads and plain and at(pieces, index + 1 + len(value)).is_keyword("else")
