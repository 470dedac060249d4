"""Gives brackets, scripts, calls and big operators their nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

from mxjit.ir.errors import FormulaError, Span
from mxjit.language import tree
from mxjit.language.tree import Call, Comparison, Concat, Expr, Group, Number, Power, Range, Subscript, Sum, Symbol
from mxjit.language.vocabulary import CALLABLES, INVERSES, LAYERS, MANY
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.library import usage
from mxjit.reading.syntax.parsing.borrowed import written_out
from mxjit.reading.syntax.parsing.conditions import as_condition, as_value, logic
from mxjit.reading.syntax.pieces import Piece, Source

_MINUS_ONE = Sum(("-",), (Number(1),))
_NONE = Symbol("None")
# A subscript on these is their second argument, as in `Swish_β(x)`.
_WITH_SLOPE = ("silu", "elu", "leaky_relu")
_BESSEL = tuple(f"bessel{kind}" for kind in "jyik")
# Options that change no value.
_WITHOUT_EFFECT = ("inplace", "dtype", "device", "training")
_COUNTS = {1: "one argument", 2: "two arguments", 3: "three arguments"}


@dataclass(frozen=True, slots=True)
class Bracket:
    opener: str
    items: list[Expr | tree.Keyword]
    separators: list[Piece]
    span: Span
    closer: str = ""

    def values(self) -> tuple[Expr, ...]:
        return tuple(item for item in self.items if not isinstance(item, tree.Keyword))

    def expression(self) -> Expr:
        """What the bracket means when no function precedes it."""
        items = self.values()
        if not items:
            raise FormulaError("these brackets are empty", at=self.span)
        if len(items) > 1:
            return self._concatenation()
        if isinstance(items[0], Comparison | tree.Logic):
            return replace(as_value(items[0]), span=self.span)
        if self.opener in ("(", "[", r"\{"):
            return Group("[" if self.opener == "[" else "(", items[0], span=self.span)
        is_markup = isinstance(items[0], Call) or (isinstance(items[0], tree.Product) and "/" in items[0].operators)
        return replace(items[0], span=self.span) if is_markup else items[0]  # covers the \frac or the bars

    def _concatenation(self) -> Expr:
        is_run = self.opener == r"\{" and any(isinstance(item, tree.Dots) for item in self.items)
        if self.opener not in ("(", "[") and not is_run:
            raise FormulaError("expected one expression here, not a list", at=self.separators[0].span)
        rows: list[list[Expr]] = [[]]
        for item, before in zip(self.values(), [None, *self.separators], strict=True):
            if before and before.text == ";":
                rows.append([])
            rows[-1].append(as_value(item))
        if len(rows) == 1:
            return Concat(",", tuple(rows[0]), span=self.span)
        lines = (Concat(",", tuple(row), span=row[0].span | row[-1].span) if row[1:] else row[0] for row in rows)
        return Concat(";", tuple(lines), span=self.span)


@dataclass(frozen=True, slots=True)
class Script:
    mark: Piece  # a subscript, a superscript or a postfix operator
    content: Bracket | None

    def values(self) -> tuple[Expr, ...]:
        return self.content.values() if self.content else ()


def scripted(base: Expr, scripts: list[Script], source: Source) -> Expr:
    if isinstance(base, Power) and tree.name_of(base.base) and scripts and scripts[0].mark.kind == "sub":
        base, scripts = replace(base, base=scripted(base.base, scripts[:1], source)), scripts[1:]  # {x^2}_i
    for script in sorted(scripts, key=lambda script: script.mark.kind != "sub"):
        mark, span = script.mark, base.span | script.mark.span
        if mark.kind == "sub":
            if base in (Number(0), Number(1)) and all(isinstance(each, Symbol) for each in script.values()):
                continue  # the size of 0_d follows from its use
            if isinstance(base, Number):
                raise FormulaError("a number cannot have a subscript", at=span)
            has_commas, is_bracketed = mark.written == ",", mark.closer == "]"
            base = Subscript(base, mark.text or None, script.values(), has_commas, is_bracketed, span=span)
        elif script.content:
            base = Power(base, _exponent(base, script.content.expression(), source), span=span)
        elif mark.text == "!":
            if isinstance(base, Call) and base.function == "factorial":
                raise FormulaError("double factorials are not supported", at=span, help="write it as a product")
            base = Call("factorial", (base,), span=span)
        else:
            base = tree.Transpose(base, span=span)
    return base


def _exponent(base: Expr, exponent: Expr, source: Source) -> Expr:
    """Keeps a superscript's brackets only where they may number a layer or a step."""
    if not isinstance(exponent, Group):
        return exponent
    while isinstance(base, Subscript | Power):
        base = base.base
    parts = exponent.inner.terms if isinstance(exponent.inner, Sum) else (exponent.inner,)
    counts = len(parts) <= 2 and all(isinstance(part, Symbol | Number) for part in parts)
    is_symbol = isinstance(base, Symbol) and (base.name != "e" or "e" in source.names)
    return exponent if counts and is_symbol else exponent.inner


def apply(function: Piece, scripts: list[Script], bracket: Bracket, source: Source) -> Expr:
    name, span = function.text, function.span | bracket.span
    arguments = bracket.values()
    options = (item for item in bracket.items if isinstance(item, tree.Keyword))
    keywords = tuple(each for each in options if each.name not in _WITHOUT_EFFECT)
    call = Call(name, arguments, keywords, defined=function.kind == "defined", bars=function.written == "|", span=span)
    powers = []
    for script in scripts:
        if script.mark.kind == "sub":
            call = _with_subscript(call, script)
        elif script.content is None:
            raise FormulaError(f"expected the argument of {name} first", at=script.mark.span)
        elif script.values() == (_MINUS_ONE,):
            if call.defined or name not in INVERSES:
                advice = f"write the inverse out, or 1/{name}(…) for the reciprocal"
                raise FormulaError(f"{name} has no inverse here", at=function.span | script.mark.span, help=advice)
            call = replace(call, function=INVERSES[name])
        else:
            powers.append(script)
    if call.defined:
        return scripted(call, powers, source)
    from_library = None if call.label else written_out(call, function, _is_built_in(call), source)
    return scripted(from_library or _checked(call, function, source), powers, source)


def _is_built_in(call: Call) -> bool:
    function = CALLABLES.get(call.function)
    plain = not call.keywords and _NONE not in call.arguments
    return function is not None and plain and function.least <= len(call.arguments) <= function.most


def _with_subscript(call: Call, script: Script) -> Call:
    label, indices = script.mark.text, script.values()
    if call.function == "log" and not call.defined and label != "e":
        if len(indices) != 1:
            raise FormulaError("expected the logarithm's base", at=script.mark.span)
        return replace(call, arguments=(*call.arguments, indices[0]))
    if call.function in _BESSEL and not call.defined and len(indices) == 1:
        return replace(call, arguments=(indices[0], *call.arguments))
    if call.function in _WITH_SLOPE and not call.defined and len(indices) == 1:
        return replace(call, arguments=(*call.arguments, indices[0]))
    if not label:
        raise FormulaError(f"cannot read this subscript of {call.function}", at=script.mark.span)
    return call if call.function == "log" else replace(call, label=label)


def _checked(call: Call, function: Piece, source: Source) -> Call:
    name, arguments = call.function, call.arguments
    if name not in CALLABLES:
        raise FormulaError(f"these arguments do not fit {name}", at=call.span, help=f"write {usage(name)}")
    if name in ("concat", "max", "min") and len(arguments) == 1 and isinstance(arguments[0], Concat):
        arguments = arguments[0].items  # cat([a, b])
    if name == "log" and len(arguments) == 2:
        arguments = _base_of_logarithm(arguments[0], arguments[1], call.span, source)
    if name in ("indicator", "where") and arguments:
        arguments = (as_condition(arguments[0]), *map(as_value, arguments[1:]))
    else:
        arguments = tuple(map(as_value, arguments))
    least, most = CALLABLES[name].least, CALLABLES[name].most
    if len(arguments) > most or len(arguments) < least:
        needed = _COUNTS[least] if least == most else f"at least {_COUNTS[least]}"
        needed = needed if most in (least, MANY) else f"one {'or' if most == 2 else 'to'} {_COUNTS[most]}"
        written = name if function.span == call.span or name in LAYERS else source.quote(function.span)
        raise FormulaError(f"{written} takes {needed}, but has {len(arguments) or 'none'}", at=call.span)
    return replace(call, arguments=arguments)


@rule(SPELLING, "y = log(2, x)", "y = log(x, 2)", leaves="y = log(x, b)")
def _base_of_logarithm(first: Expr, second: Expr, span: Span, source: Source) -> tuple[Expr, Expr]:
    """The base of `log(x, b)` comes second, unless only the first argument is a number."""
    if not isinstance(first, Number) or isinstance(second, Number) or second.span.start < first.span.end:
        return first, second
    source.guess(span, "having its base first, as in Julia", "write log(a)/log(b) for the other", warn=True)
    return second, first


def reduce(sign: Piece, scripts: list[Script], body: Expr) -> Expr:
    ranges: list[Range] = []
    conditions: list[Expr] = []
    upper: Expr | None = None
    for script in scripts:
        if script.mark.kind == "sub":
            if script.content is None:
                raise FormulaError("expected an index such as i or i=1", at=script.mark.span)
            for item in script.values():
                _add_range(item, ranges, conditions)
        else:
            upper = script.content.expression() if script.content else Symbol("T", span=script.mark.span)
    implied = bool(conditions) and not ranges
    if implied:
        ranges = _implied_ranges(conditions)
    if upper is not None:
        if not ranges:
            raise FormulaError("this upper bound has no index", at=upper.span, help="write it as in \\sum_{i=1}^{n}")
        ranges = [each if each.upper else replace(each, upper=upper) for each in ranges]
    condition = logic("and", conditions) if conditions else None
    return tree.Reduction(cast(Any, sign.text), tuple(ranges), body, condition, implied, span=sign.span | body.span)


def _add_range(item: Expr, ranges: list[Range], conditions: list[Expr]) -> None:
    match item:
        case Symbol(index):
            ranges.append(Range(index, span=item.span))
        case Comparison(("==",), (Symbol(index), lower)):  # in i,j=1 both start at 1
            ranges[:] = [each if each.lower else replace(each, lower=lower) for each in ranges]
            ranges.append(Range(index, lower, span=item.span))
        case Comparison(relations, (lower, *indices, upper)) if _is_chain_of_indices(item):  # 0 <= i < j < n
            lower, upper = _bound(lower, relations[0], 1), _bound(upper, relations[-1], -1)
            ranges += (Range(tree.name_of(each) or "", lower, upper, span=item.span) for each in indices)
            conditions += [Comparison(relations[1:-1], tuple(indices), span=item.span)] if indices[1:] else []
        case Comparison() | tree.Logic():
            conditions.append(item)
        case _:
            raise FormulaError("expected an index such as i, i=1 or i<j", at=item.span)


def _is_chain_of_indices(chain: Comparison) -> bool:
    first, *indices, _ = chain.operands
    starts = isinstance(first, Number) or (chain.relations == ("<=", "<=") and not isinstance(first, Symbol))
    rises = set(chain.relations) <= {"<", "<="}
    return starts and rises and bool(indices) and all(isinstance(each, Symbol) for each in indices)


def _bound(end: Expr, relation: str, step: int) -> Expr:
    """The inclusive bound that an end of a chain gives."""
    if relation == "<=":
        return end
    if isinstance(end, Number):
        return replace(end, value=end.value + step)
    return Sum(("+", "-"), (end, Number(1.0, span=end.span)), span=end.span)


def _implied_ranges(conditions: list[Expr]) -> list[Range]:
    """Each symbol that a condition compares; lowering passes over those that are bound outside."""
    operands = (operand for each in conditions if isinstance(each, Comparison) for operand in each.operands)
    if not (symbols := dict.fromkeys(each for each in operands if isinstance(each, Symbol))):
        raise FormulaError("expected an index such as i, i=1 or i<j", at=conditions[0].span)
    return [Range(each.name, span=each.span) for each in symbols]
