"""Builds tree nodes from what the grammar matched: one method for each of its rules."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, cast

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.language.tree import Expr
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.parsing.applications import Bracket, Script, apply, reduce, scripted
from mxjit.reading.syntax.parsing.conditions import as_condition, as_value, logic, membership
from mxjit.reading.syntax.parsing.products import Run, chain, juxtaposed, negated
from mxjit.reading.syntax.pieces import Piece, Source


class Builder:
    def __init__(self, source: Source) -> None:
        self.source = source

    def listed(self, parts: list[Any]) -> list[Any]:
        return parts

    def declaration(self, brackets: list[Bracket]) -> tree.Declaration:
        symbols, sizes = brackets
        return tree.Declaration(symbols.values(), sizes.values(), span=symbols.span | sizes.span)

    def conditional(self, parts: list[Expr]) -> Expr:
        value, condition, *rest = parts
        conditions, values = (as_condition(condition),), (as_value(value),)
        span = value.span | parts[-1].span
        if rest and isinstance(chained := rest[0], tree.Cases):
            return tree.Cases(conditions + chained.conditions, values + chained.values, chained.otherwise, span=span)
        return tree.Cases(conditions, values, as_value(rest[0]) if rest else None, span=span)

    def disjunction(self, operands: list[Expr]) -> Expr:
        return logic("or", operands)

    def conjunction(self, operands: list[Expr]) -> Expr:
        return logic("and", operands)

    def comparison(self, parts: list[Any]) -> Expr:
        relations = tuple(piece.text for piece in parts[1::2])
        return tree.Comparison(relations, tuple(parts[::2]), span=parts[0].span | parts[-1].span)

    def membership(self, parts: list[Any]) -> Expr:
        return membership(parts[0], parts[1].opener + parts[1].closer, parts[1].values(), parts[1].span)

    def sum(self, parts: list[Piece | Expr]) -> Expr:
        signs: list[tree.Sign] = []
        terms: list[Expr] = []
        negative = False
        for part in parts:
            if isinstance(part, Piece):
                negative ^= part.text == "-"
            else:
                signs.append("-" if negative else "+")
                terms.append(part)
                negative = False
        if self.source.language == "Excel" and signs[0] == "-":
            _minus_before_power(terms[0], self.source)
        return terms[0] if signs == ["+"] else tree.Sum(tuple(signs), tuple(terms), span=parts[0].span | parts[-1].span)

    def term(self, parts: list[Piece | Run]) -> Expr:
        operators: list[Piece] = []
        runs: list[Run] = []
        signs: list[Piece] = []
        for part in parts:
            if isinstance(part, Piece):
                (signs if part.text in "+-" else operators).append(part)
            else:
                runs.append([negated(part[0], signs), *part[1:]])
                signs = []
        return chain(operators, runs, self.source)

    def run(self, factors: Run) -> Run:
        for left, right in pairwise(factors):
            if isinstance(left, tree.Number) or isinstance(right, tree.Number):
                _number_as_factor(left, right, right is factors[-1], self.source)
        return factors

    def reduction(self, parts: list[Any]) -> Expr:
        sign, scripts, *signs, body = parts
        return reduce(sign, scripts, negated(body, signs))

    @rule(SPELLING, "y = sin 2 x", "y = sin(2 x)", leaves="y = sin x cos x")
    def argument_without_brackets(self, parts: list[Any]) -> Expr:
        """A function without brackets takes the factors after it, up to the next function or operator."""
        function, scripts, *factors = parts
        argument = juxtaposed(factors)
        if len(factors) > 1:
            doubtful = any(isinstance(factor, tree.Group) for factor in factors)
            reading = f"{self.source.quote(function.span)}({self.source.quote(argument.span)})"
            self.source.guess(function.span | argument.span, reading, "put its argument in brackets", warn=doubtful)
        return apply(function, scripts, Bracket("", [argument], [], argument.span), self.source)

    def call(self, parts: list[Any]) -> Expr:
        function, before, bracket, after = parts
        return scripted(apply(function, before, bracket, self.source), after, self.source)

    def plain(self, parts: list[Any]) -> Expr:
        return scripted(parts[0], parts[1], self.source) if parts[1] else cast(Expr, parts[0])

    def number(self, pieces: list[Piece]) -> Expr:
        (piece,) = pieces
        if piece.text == "∞":
            return tree.Number(math.inf, span=piece.span)
        try:
            value = float(piece.text)
        except ValueError:  # LaTeX has taken one character of it for an argument
            raise FormulaError("only a part of a number is left", at=piece.span, help="put braces around it") from None
        if math.isinf(value) or (value == 0 and piece.text.lower().partition("e")[0].strip("0.")):
            raise FormulaError("this number is outside the range of float64, 1e-323 to 1e308", at=piece.span)
        return tree.Number(value, span=piece.span)

    def symbol(self, pieces: list[Piece]) -> Expr:
        return tree.Symbol(pieces[0].text, pieces[0].written == "[", span=pieces[0].span)

    def dots(self, pieces: list[Piece]) -> Expr:
        return tree.Dots(span=pieces[0].span)

    def group(self, brackets: list[Bracket]) -> Expr:
        return brackets[0].expression()

    def signature(self, parts: list[Any]) -> tree.Signature:
        name, bracket = parts
        items, marks = bracket.values(), [separator.text for separator in bracket.separators]
        start = marks.index("|") + 1 if "|" in marks else int(isinstance(items[0], tree.Comparison))
        end = marks.index(";") + 1 if ";" in marks else len(items)
        # In P(Y = 1 | X = x), the argument is x.
        arguments = tuple(item.operands[-1] if isinstance(item, tree.Comparison) else item for item in items[start:end])
        outcome = items[0] if start else None
        return tree.Signature(name.text, arguments, items[end:], outcome, ";" in marks, span=name.span | bracket.span)

    def cases(self, parts: list[Any]) -> Expr:
        opening, *rows, _ = parts
        otherwise = rows.pop()[0] if len(rows[-1]) == 1 else None
        for value, *condition in rows:
            if not condition:
                raise FormulaError("only the last case may go without a condition", at=value.span)
        if not rows:
            return cast(Expr, otherwise)
        values, conditions = zip(*rows, strict=True)
        return tree.Cases(conditions, values, otherwise, span=opening.span)

    def row(self, parts: list[Expr]) -> list[Expr]:
        return [as_value(parts[0]), *map(as_condition, parts[1:])]

    def script(self, parts: list[Any]) -> Script:
        mark, *bracket = parts
        if bracket or not mark.items:
            return Script(mark, bracket[0] if bracket else None)
        only = self.number(mark.items) if mark.items[0].kind == "number" else self.symbol(mark.items)
        return Script(mark, Bracket("", [only], [], mark.span))

    def bracket(self, parts: list[Any]) -> Bracket:
        opening, *inside, _ = parts
        opener = opening.text if opening.kind == "group" else ""
        return Bracket(opener, inside[::2], inside[1::2], opening.span, opening.closer)

    def keyword(self, parts: list[Any]) -> tree.Keyword:
        name, value = parts
        return tree.Keyword(name.text, value, span=name.span | value.span)


@rule(SPELLING, "y = 1½ x", "y = 1 * ½ x", leaves="y = 1.5 x")
def _number_as_factor(left: Expr, right: Expr, is_last: bool, source: Source) -> None:
    """`1½` and a closing `x 2` are products, and neither a mixed number nor a script that has dropped."""
    span = left.span | right.span
    match left, right:
        case tree.Number(), tree.Number():
            advice = "put an operator between them, or remove the space"
            raise FormulaError("two numbers stand side by side", at=span, help=advice)
        case tree.Number(whole), tree.Product(("/",), (tree.Number(top), tree.Number(bottom))):
            if whole.is_integer() and top < bottom:
                source.guess(span, "a product", "put + between them for a sum", warn=True)
        case tree.Symbol(), tree.Number() if is_last:
            source.guess(span, "a product", "write ^ before the number for a power, or _ for a subscript", warn=True)


@rule(SPELLING, "=a*EXP(-x^2)", "=a*EXP(-(x^2))", leaves="y = a*exp(-x^2)")
def _minus_before_power(term: Expr, source: Source) -> None:
    """`-x^2` is `-(x^2)`, with a warning in a spreadsheet, which squares `-x`."""
    if isinstance(power := term.factors[0] if isinstance(term, tree.Product) else term, tree.Power):
        source.guess(power.span, "raised before it is negated", "write (-x)^2 for what a spreadsheet does", warn=True)
