"""Writes out the calls of arrays that take a list or a string: `piecewise`, `select`, `polyval`, `einsum`."""

from __future__ import annotations

import re
from copy import deepcopy

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, has_op, joined, last, levels, lines, on_lines, split, within
from mxjit.reading.syntax.programs.lines import choice

Arguments = list[list[Piece]]

_INDICES = "ijlmnkpqrs"
_SPECIFICATION = re.compile(r"(?:(?:\.\.\.)?[A-Za-z]*(?:,|->)){1,8}(?:\.\.\.)?[A-Za-z]*")
_MAX_ENTRIES = 50


def without_array_calls(pieces: list[Piece], source: Source) -> list[Piece]:
    if source.latex or not any(piece.text in _USAGE for piece in within(pieces)):
        return pieces
    writer = _Writer(pieces, source)
    for line in lines(pieces):
        writer.statements.append(writer.written_out(line))
    return on_lines(writer.statements)


class _Writer:
    def __init__(self, pieces: list[Piece], source: Source) -> None:
        self.source = source
        taken = {piece.text for piece in within(pieces)}
        self.indices = [letter for letter in _INDICES if letter not in taken]
        self.own = {  # the formula's own definition wins
            piece.text
            for index, piece in enumerate(pieces)
            if at(pieces, index - 1).text in ("def", "function") or has_op(pieces[index + 1 : index + 3], "=")
        }
        self.count = 0
        self.statements: list[list[Piece]] = []

    def written_out(self, pieces: list[Piece]) -> list[Piece]:
        done: list[Piece] = []
        for piece in pieces:
            piece.items = piece.items and self.written_out(piece.items)
            name = last(done)
            if piece.is_group("(") and name.is_letters and name.text in _USAGE.keys() - self.own:
                span = name.span | piece.span
                value = getattr(self, name.text)(_listed(piece.items), span)
                if value is None:
                    raise FormulaError(f"these arguments do not fit {name.text}", at=span, help=_USAGE[name.text])
                done[-1] = Piece.group("", value, span, name.spaced)
            else:
                done.append(piece)
        return done

    def piecewise(self, arguments: Arguments, span: Span) -> list[Piece] | None:
        """The last condition that holds wins. One more value than conditions is the default, which is otherwise 0."""
        if len(arguments) != 3:
            return None
        conditions, values = _entries(arguments[1]) or [arguments[1]], _entries(arguments[2])
        for value in values:
            if value[0].text == "lambda":
                head, *body = split(value[1:], ":")
                is_same = [each.text for each in head] == [each.text for each in arguments[0]]
                if len(body) != 1 or not body[0] or not is_same:
                    return None
                value[:] = body[0]
        if len(values) - len(conditions) not in (0, 1):
            return None
        return _choice(conditions[::-1], values[len(conditions) - 1 :: -1], values[len(conditions) :], span)

    def select(self, arguments: Arguments, span: Span) -> list[Piece] | None:
        conditions, values = (_entries(each) for each in [*arguments, [], []][:2])
        default = [split(each, "=")[-1] for each in arguments[2:]]
        fits = len(conditions) == len(values) > 0 and len(default) < 2 and all(default)
        return _choice(conditions, values, default, span) if fits else None

    def polyval(self, arguments: Arguments, span: Span) -> list[Piece] | None:
        """The highest power comes first."""
        if len(arguments) != 2 or not (coefficients := _entries(arguments[0])):
            return None
        if sum(map(len, levels(arguments[1]))) > _MAX_ENTRIES:  # it is copied for each power
            return None
        terms = []
        for power, coefficient in enumerate(reversed(coefficients)):
            exponent = Piece("sup", "", span, items=[Piece.number(power, span)])
            factor = [Piece.op("*", span), Piece.group("", deepcopy(arguments[1])), exponent][
                : 3 if power > 1 else 2 * power
            ]
            terms.append([Piece.group("", coefficient), *factor])
        return joined(terms[::-1], "+", span)

    def einsum(self, arguments: Arguments, span: Span) -> list[Piece] | None:
        """A result with axes needs an equation of its own, with their indices on its left."""
        text, *operands = arguments or [[]]
        specification = at(text, 0).text.replace(" ", "")
        if not _SPECIFICATION.fullmatch(specification) or specification.count("->") != 1:
            return None
        *axes, result = self._batch_of_einsum(re.split(",|->", specification), span)
        letters = list(dict.fromkeys("".join(axes)))
        if len(axes) != len(operands) or len(letters) > len(self.indices) or not set(result) <= set(letters):
            return None

        def below(chosen: str | list[str]) -> list[Piece]:
            indices = [[Piece("name", self.indices[letters.index(letter)], span)] for letter in chosen]
            return [Piece("sub", "", span, items=joined(indices, ",", span))] if indices else []

        arrays = (each if len(each) == 1 else [Piece.group("(", each)] for each in operands)
        value = joined([[*array, *below(own)] for array, own in zip(arrays, axes, strict=True)], "*", span)
        if summed := [letter for letter in letters if letter not in result]:
            value = [Piece("reduction", "sum", span), *below(summed), *value]
        if not result:
            return value
        self.count += 1
        name = "einsum" + "_next" * (self.count - 1)
        left = [Piece("name", name, span), *below(result)]
        self.statements.append([*left, Piece.op("=", span), *value])
        return [Piece("name", name, span)]

    @rule(STRUCTURE, "y = einsum('bi,bi->b', x, x)", "y = sum(x*x)", leaves="y = dot(x, x)", data={"x": (3,)})
    def _batch_of_einsum(self, axes: list[str], span: Span) -> list[str]:
        """The batch of an `einsum` is `...`, or a `b` that comes first in the result and wherever else it stands."""
        axes = [each.removeprefix("...") for each in axes]
        first = axes[-1][:1]
        is_batch = first in ("b", "B") and all(first not in each[1:] for each in axes)
        reading = f"having the batch axis {first}" if is_batch else "working on one sample"
        self.source.guess(span, reading, "only b or ... at the front is the batch")
        return [each.removeprefix(first) for each in axes] if is_batch else axes


def _listed(pieces: list[Piece]) -> Arguments:
    kept = [piece for piece in pieces if piece.kind != "break" or piece.text == "&"]
    return [each for each in split(kept, ",") if each]


def _entries(argument: list[Piece]) -> Arguments:
    entries = _listed(argument[0].items) if len(argument) == 1 and argument[0].is_group("[") else []
    return entries if len(entries) <= _MAX_ENTRIES else []


def _choice(conditions: Arguments, values: Arguments, default: Arguments, span: Span) -> list[Piece]:
    done = [Piece.group("", default[0]) if default else Piece.number(0, span)]
    for condition, value in reversed(list(zip(conditions, values, strict=True))):
        done = choice([Piece.group("", value)], [Piece.group("", condition)], done, span)
    return done


# Each is written out by the method of its name.
_USAGE = {
    "piecewise": "write np.piecewise(x, [x < c], [lambda x: a*x, b]), with the same name after lambda",
    "select": "write np.select([x < 0, x < 1], [a, b], c)",
    "polyval": "list the coefficients, as in np.polyval([a, b, c], x)",
    "einsum": "write einsum('ij,j->i', W, x), with its arrow",
}
