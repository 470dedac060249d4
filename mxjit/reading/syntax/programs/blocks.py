"""Rewrites a program's functions, branches and updates as equations, whichever language it is in."""

from __future__ import annotations

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from mxjit.ir.errors import FormulaError
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    Source,
    at,
    check_nesting,
    extent,
    has_op,
    is_symbol,
    levels,
    on_lines,
    solid,
    split,
    within,
)
from mxjit.reading.syntax.programs.heads import head_of, without_types
from mxjit.reading.syntax.programs.lines import BRANCHES, Line, choice, lines_of, with_choices
from mxjit.reading.syntax.sentences.chunks import is_equation, is_open

_UPDATES = ("+=", "-=", "*=", "/=")
_SIGNS_OF_PROGRAMS = frozenset(("def", "function", "lambda", "return", "if", "@", "→", *_UPDATES))


@dataclass(slots=True)
class _Block:
    equations: list[list[Piece]]
    value: list[Piece] | None = None  # what it returns


def first_of_results(pieces: list[Piece], source: Source) -> list[Piece]:
    """Notes the names of a closing `return π, v`. A function goes on to return the first."""
    start = max(
        (place for place, piece in enumerate(pieces) if piece.is_letters and piece.text == "return"), default=None
    )
    listed = [] if start is None else solid(pieces[start + 1 :])
    names = split(listed[0].items if len(listed) == 1 and listed[0].is_group("(") else listed, ",")
    words = [[piece for piece in name if not piece.is_op(".")] for name in names]
    if start is None or len(names) < 2 or not all(map(is_symbol, words)):
        return pieces
    source.results = ["_".join([name[0].text, *(label_of(each.items) or "" for each in name[1:])]) for name in words]
    return [*pieces[: start + 1], *names[0]] if any(piece.text == "def" for piece in pieces) else pieces[:start]


def as_equations(pieces: list[Piece], source: Source) -> list[Piece]:
    pieces = with_choices(pieces)
    if not source.code and not any(piece.text in _SIGNS_OF_PROGRAMS for piece in pieces):
        return pieces
    lines = list(lines_of(pieces, 0, source))
    if heads := [line for line in lines if line.pieces[0].text in ("if", "def", "function", *BRANCHES)]:
        check_nesting(len(heads), extent(pieces))
    reader = _Reader(lines, source)
    end = lines[-1].pieces if lines else []
    reads = any(piece.text in reader.assigned for piece in within(end) if piece.is_letters)
    computes = source.code and has_op(end, "*", "/", "@") and not has_op(end, "∈", "~", *RELATIONS)
    block = reader.block(lines, gives_last=reads and computes and not is_open(lines[-2].pieces if lines[1:] else []))
    statements = block.equations
    if block.value:
        name = [Piece("name", "result", block.value[0].span), Piece.op("=", block.value[0].span)]
        statements.append([*name, *block.value] if statements else block.value)
    return on_lines(statements)


class _Reader:
    def __init__(self, lines: list[Line], source: Source) -> None:
        self.source = source
        self.assigned = Counter(_left(each) for line in lines if is_equation(each := _updated(line.pieces)))
        self.indexed = {
            name.text
            for line in lines
            for level in levels(line.pieces)
            for name, bracket in pairwise(level)
            if bracket.is_group("(", "[") and [item.text.isdigit() for item in bracket.items] == [True]
        }

    def block(self, lines: list[Line], gives_last: bool = False) -> _Block:
        """With `gives_last`, a last line that is no equation is the value, as in R."""
        equations: list[list[Piece]] = []
        index = 0
        while index < len(lines):
            pieces = without_types(lines[index].pieces, self.source)
            if head := head_of(lines[index].pieces, self.indexed, self.source):
                body, index = _body(lines, index, head.rest, whole=True)
                self.assigned.update(item.text for item in head.left[-1].items)
                self.source.batched.update(item.text for item in head.left[-1].items[:1])
                inner = self.block(body, gives_last=True)
                value = inner.value or head.result or self._last_assignment_returns(inner)
                if value is None:
                    raise FormulaError("this function returns nothing", at=extent(head.left), help="end it with return")
                equations += [*inner.equations, [*head.left, Piece.op("=", value[0].span), *value]]
            elif pieces[0].is_keyword("if") and self._is_branch(lines, index):
                inner, index = self._choice(lines, index, gives_last)
                equations += inner.equations
                if inner.value:
                    return _Block(equations, inner.value)
            elif self.source.code and pieces[0].text in ("for", "while") and _body(lines, index, [])[0]:
                advice = "write a sum as in sum_{k=0}^{3} a_k*x^k, or a recurrence as in h_t = a*h_{t-1} + x_t"
                raise FormulaError("a loop cannot be read", at=extent(pieces), help=advice)
            elif pieces[0].text == "return" and pieces[1:]:
                equations += self._after_return(lines[index + 1 :])
                is_called = len(pieces) == 2 and pieces[1].is_group("(")
                return _Block(equations, pieces[1].items if is_called else pieces[1:])
            elif gives_last and index + 1 == len(lines) and not is_equation(_updated(pieces)):
                return _Block(equations, pieces)
            else:
                equations.append(_updated(pieces))
                self.source.batched.update([pieces[0].text] if len(pieces) > 3 else [])
                index += 1
        return _Block(equations)

    @rule(SPELLING, "f <- function(x) y = a*x", "f <- function(x) a*x", leaves="f(x) = a*x")
    def _last_assignment_returns(self, body: _Block) -> list[Piece] | None:
        """A function that ends with an assignment gives that value, as in R and Julia."""
        name = split(body.equations[-1], "=")[0] if body.equations and "def " not in self.source.text else []
        if not is_symbol(name):
            return None
        self.source.guess(extent(name), "what the function returns", "end it with return for another value")
        return deepcopy(name)

    def _after_return(self, lines: list[Line]) -> list[list[Piece]]:
        """Only a function may follow, which seems indented when the first line was copied without its spaces."""
        if lines and lines[0].pieces[0].text != "def":
            span = lines[0].pieces[0].span | lines[-1].pieces[-1].span
            raise FormulaError("this comes after the return", at=span, help="remove it, or move it before the return")
        return self.block(lines).equations

    def _is_branch(self, lines: list[Line], index: int) -> bool:
        """Whether an `if` governs statements, rather than the value on the line before it."""
        _, rest = _condition(lines[index].pieces)
        body, _ = _body(lines, index, rest)
        first = body[0].pieces if body else []
        return bool(first) and (self.source.code or is_equation(first))

    def _choice(self, lines: list[Line], index: int, gives_last: bool) -> tuple[_Block, int]:
        """The `if` at `index` with its branches, and the index of the line after them."""
        line = lines[index]
        condition, rest = _condition(line.pieces)
        body, index = _body(lines, index, rest)
        goes_on = any(each.indent <= line.indent and each.pieces[0].text not in BRANCHES for each in lines[index:])
        first = self.block(body, gives_last and not goes_on)
        following = at(lines[index].pieces, 0) if index < len(lines) else None
        if following and following.text in BRANCHES and lines[index].indent >= line.indent:
            chained = lines[index].pieces[1:]
            if following.text != "else" or at(chained, 0).is_keyword("if"):
                lines[index].pieces = chained if following.text == "else" else [line.pieces[0], *chained]
                second, index = self._choice(lines, index, gives_last)
            else:
                body, index = _body(lines, index, chained[has_op(chained[:1], ":") :])
                second = self.block(body, gives_last and index == len(lines))
        elif first.value:
            second, index = self.block(lines[index:], gives_last), len(lines)
        else:
            second = _Block([])
        return self._merged(condition, first, second), index

    def _merged(self, condition: list[Piece], first: _Block, second: _Block) -> _Block:
        span = extent(condition)
        name: list[Piece] = []
        if first.value is None and second.value is None and first.equations:
            name, *sides = split(first.equations.pop(), "=")
            first.value = sides[0] if len(sides) == 1 else None
            if not second.equations:
                second.value = deepcopy(name)
            elif _left(second.equations[-1]) == _left(name):
                second.value = split(second.equations.pop(), "=")[-1]
        # Both branches are computed, so what they assign on the way must not replace another value.
        equations = [*first.equations, *second.equations]
        if not first.value or not second.value or any(self.assigned[_left(each)] > 1 for each in equations):
            advice = "let each branch return, or end by setting the same name, as in y = a if x > 0 else b"
            raise FormulaError("the branches of this condition do not give one value", at=span, help=advice)
        value = choice([Piece.group("", first.value)], condition, second.value, span)
        return _Block([*equations, [*name, Piece.op("=", span), *value]]) if name else _Block(equations, value)


def _condition(line: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """The condition after `if`, and what follows it on its line."""
    colon = next((place for place, piece in enumerate(line) if piece.is_op(":")), None)
    if colon:
        return line[1:colon] or line[:1], line[colon + 1 :]
    if at(line, 1).is_group("(") and at(line, 2).starts_operand:
        return line[1:2], line[2:]
    return line[1:] or line, []


def _body(lines: list[Line], index: int, rest: list[Piece], whole: bool = False) -> tuple[list[Line], int]:
    """What the line at `index` governs, and the index of the next. A `whole` function may lack its indentation."""
    if rest:
        return [Line(lines[index].indent + 1, rest)], index + 1
    body = list(takewhile(lambda line: line.indent > lines[index].indent, lines[index + 1 :]))
    if whole and not body:
        body = list(takewhile(lambda line: line.pieces[0].text not in ("def", "function"), lines[index + 1 :]))
    return body, index + 1 + len(body)


def _left(equation: list[Piece]) -> str:
    return "".join(each.text for piece in split(equation, "=")[0] for each in (piece.items or [piece]))


def _updated(line: list[Piece]) -> list[Piece]:
    """`a += b` becomes `a = a + (b)`."""
    place = next((place for place, piece in enumerate(line) if piece.is_op(*_UPDATES)), None)
    if place is None:
        return line
    name, sign, value = line[:place], line[place], line[place + 1 :]
    value = value[:-1] if has_op(value[-1:], ";") else value
    if not name or not value or has_op([*name, *value], ";", "="):
        raise FormulaError(f"{sign.text} needs a line of its own, with a name before it", at=sign.span)
    change = [replace(sign, text=sign.text[0]), Piece.group("(", value, spaced=True)]
    return [*name, replace(sign, text="="), *deepcopy(name), *change]
