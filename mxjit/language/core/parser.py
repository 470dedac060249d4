"""From an explicit text to its statements."""

from __future__ import annotations

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from mxjit.ir.errors import FormulaError, Span, pointing_into
from mxjit.language import tree
from mxjit.language.core.statements import Declaration, Definition, Loop, Model, System, Target
from mxjit.language.core.words import named
from mxjit.language.tree import Expr, Range, Symbol

# Layers are written out, so an explicit text may be far longer than a pasted one.
MAX_LENGTH = 2_000_000
MAX_DEPTH = 200

_OPENING = re.compile(r"\ufeff?(?:\s|#[^\n]*\n)*+(?:input|parameter)[ \t]+(?:`[^`\n]+`|\w+)\s*(?:∈|in\s+[ℝR]\b)")
_REDUCTIONS = {"Σ": "sum", "∑": "sum", "Π": "prod", "∏": "prod", "∫": "integral"}
_STARTS = ("NAME", "QUOTED", "NUMBER", "OPEN", "OPEN_SQUARE", "REDUCTION")


def is_explicit(text: str) -> bool:
    """An explicit text opens by declaring an input or a parameter, as no pasted formula does."""
    return _OPENING.match(text) is not None


def parse(text: str) -> Model:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the text has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    with pointing_into(text):
        try:
            model: Any = build_parser().parse(text)
        except UnexpectedInput as error:
            raise _unexpected(error, text) from None
        if deepest := tree.deeper_than(MAX_DEPTH, [model]):
            help = "name an inner part in an equation of its own"
            raise FormulaError(f"more than {MAX_DEPTH} operations are inside each other", at=deepest.span, help=help)
    assert isinstance(model, Model)
    return model


@cache
def build_parser(**options: Any) -> Lark:
    rules = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    return Lark(rules, parser="lalr", transformer=_Builder(), maybe_placeholders=False, **options)


def _unexpected(error: UnexpectedInput, text: str) -> FormulaError:
    start = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        help = "numbers, names and + - * / @ ^ are all that an expression has; `backticks` go around other names"
        return FormulaError("an explicit text has no such character", at=Span(start, start + 1), help=help)
    token, accepted = error.token, error.accepts or error.expected
    if token.type == "$END":
        help = "close each loop with end, and finish with a line such as: return y"
        return FormulaError("the text ends too early", at=Span(len(text.rstrip()), len(text)), help=help)
    if token.type in _STARTS and "TIMES" in accepted:
        help = "write * to multiply entry by entry, or @ for a matrix product"
        return FormulaError("an operator is missing", at=_span(token), help=help)
    patterns = (each.pattern for each in build_parser().terminals if each.name in accepted)
    words = sorted(each.value for each in patterns if each.type == "str")
    wanted = "a value" if "NUMBER" in accepted else "a name" if "NAME" in accepted else " or ".join(words)
    what = "the line cannot end" if token.type == "_END" else f"{token} cannot stand"
    return FormulaError(f"{what} here", at=_span(token), help=f"expected {wanted or 'the end of the line'}")


def _span(*parts: Token | tree.Node) -> Span:
    first, last = (
        Span(part.start_pos or 0, part.end_pos or 0) if isinstance(part, Token) else part.span
        for part in (parts[0], parts[-1])
    )
    return first | last


@v_args(inline=True)
class _Builder(Transformer[Token, Model]):
    """One method for each rule of the grammar."""

    def start(self, *parts: Any) -> Model:
        *statements, (results, target, event) = parts
        required = tuple(each for each in statements if isinstance(each, tree.Comparison))
        others = tuple(each for each in statements if not isinstance(each, tree.Comparison))
        return Model(others, results, target, required, event, span=_span(*statements, *results))

    def declaration(self, role: Token, symbol: Symbol, sizes: tuple[Expr, ...], *clauses: tree.Keyword) -> Declaration:
        return Declaration(str(role), symbol, sizes, clauses, span=_span(role, symbol, *sizes, *clauses))

    def role(self, word: Token) -> Token:
        return word

    def space(self, *items: Any) -> tuple[Any, ...]:
        return items

    ranges = space

    def starting(self, value: Expr) -> tree.Keyword:
        return tree.Keyword("starting", value, span=value.span)

    def equal(self, value: Expr) -> tree.Keyword:
        return tree.Keyword("equal", value, span=value.span)

    def column(self, value: Expr) -> tree.Keyword:
        return tree.Keyword("from", value, span=value.span)

    def equation(self, symbol: Symbol, *parts: Any) -> Definition:
        if not isinstance(parts[0], tuple):
            parts = ((), *parts)
        positions, value, *ranges = parts
        return Definition(symbol, positions[1:-1], value, ranges[0] if ranges else (), span=_span(symbol, value))

    def loop(self, steps: Range | list[Range], *body: Declaration | Definition | Loop) -> Loop:
        rising = steps[0] if isinstance(steps, list) else steps
        return Loop(rising, rising is not steps, body, span=rising.span)

    def system(self, variable: Symbol, origin: Expr, *parts: Any) -> System:
        def as_rate(state: Symbol, value: Expr) -> tree.Equation:
            left = tree.Call("derivative", (state, variable, tree.Number(1.0)), span=state.span)
            return tree.Equation(left, value, span=_span(state, value))

        options = tuple(each for each in parts if isinstance(each, tree.Keyword))
        body = tuple(as_rate(*each) if isinstance(each, tuple) else each for each in parts[len(options) :])
        return System(variable, origin, options, body, span=_span(variable, origin))

    rate = space

    def range(self, index: Symbol, first: Expr, last: Expr) -> Range:
        return Range(index.name, first, last, span=_span(index, last))

    def falling(self, index: Symbol, last: Expr, first: Expr) -> list[Range]:
        return [Range(index.name, first, last, span=_span(index, first))]

    def result(self, *parts: Any) -> tuple[tuple[Symbol, ...], Target | None, str | None]:
        target = next((each for each in parts if isinstance(each, Target)), None)
        event = next((each for each in parts if isinstance(each, str)), None)
        return tuple(each for each in parts if isinstance(each, Symbol)), target, event

    def event(self, column: Symbol) -> str:
        return column.name

    def target(self, forward: Expr, symbol: Symbol, inverse: Expr) -> Target:
        return Target(forward, symbol, inverse, span=_span(forward, inverse))

    def test(self, *operands: Expr) -> Expr:
        return tree.Logic("or", operands, span=_span(*operands))

    def both(self, *operands: Expr) -> Expr:
        return tree.Logic("and", operands, span=_span(*operands))

    def comparison(self, left: Expr, relation: Any, right: Expr) -> Expr:
        return tree.Comparison((relation.value,), (left, right), span=_span(left, right))

    requirement = comparison

    def sum(self, *parts: Any) -> Expr:
        return tree.Sum(("+", *(sign.value for sign in parts[1::2])), parts[::2], span=_span(*parts))

    def product(self, *parts: Any) -> Expr:
        return tree.Product(tuple(sign.value for sign in parts[1::2]), parts[::2], span=_span(*parts))

    def negated(self, sign: Token, operand: Expr) -> Expr:
        return tree.Sum(("-",), (operand,), span=_span(sign, operand))

    def power(self, base: Expr, exponent: Expr) -> Expr:
        return tree.Power(base, exponent, span=_span(base, exponent))

    positions = space

    def entries(self, base: Expr, bracketed: tuple[Any, ...]) -> Expr:
        return tree.Subscript(base, None, bracketed[1:-1], span=_span(base, *bracketed))

    def transposed(self, operand: Expr, mark: Token) -> Expr:
        return tree.Transpose(operand, span=_span(operand, mark))

    def number(self, digits: Token) -> Expr:
        value = math.inf if digits == "∞" else float(digits)
        if digits[0].isdigit() and (math.isinf(value) or (not value and digits.lower().partition("e")[0].strip("0."))):
            raise FormulaError("this number is outside the range of float64, 1e-323 to 1e308", at=_span(digits))
        return tree.Number(value, span=_span(digits))

    def name(self, text: Token) -> Symbol:
        return Symbol(named(str(text)), span=_span(text))

    def group(self, opening: Token, inner: Expr, closing: Token) -> Expr:
        return tree.Group("(", inner, span=_span(opening, closing))

    def call(self, function: Symbol, *bracketed: Any) -> Expr:
        keywords = tuple(each for each in bracketed if isinstance(each, tree.Keyword))
        arguments = tuple(each for each in bracketed[1:-1] if not isinstance(each, tree.Keyword))
        return tree.Call(function.name, arguments, keywords, span=_span(function, *bracketed))

    def keyword(self, name: Symbol, value: Expr) -> tree.Keyword:
        return tree.Keyword(name.name, value, span=_span(name, value))

    def reduction(self, sign: Token, ranges: tuple[Range, ...], opening: Token, body: Expr, closing: Token) -> Expr:
        operator: Any = _REDUCTIONS.get(sign[:-2], sign[:-2])
        if operator in ("integral", "root"):
            for each in reversed(ranges):
                limits = tree.children(each)
                arguments: Any = (body, Symbol(each.index, span=each.span), *limits)
                body = tree.Call(operator, arguments, span=_span(sign, closing))
            return body
        return tree.Reduction(operator, ranges, body, span=_span(sign, closing))

    def beside(self, *bracketed: Any) -> Expr:
        return tree.Concat(",", bracketed[1:-1], span=_span(*bracketed))

    def above(self, *bracketed: Any) -> Expr:
        return tree.Concat(";", bracketed[1:-1], span=_span(*bracketed))
