"""Writes out a call of a function that library.formula defines, as the language that it was pasted from means it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, cast

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.tree import Call, Expr, Formula, Subscript, Symbol, map_children, walk
from mxjit.reading.rules import SPELLING, recording, rule
from mxjit.reading.syntax.library import Definition, definitions, language_of_module
from mxjit.reading.syntax.parsing.conditions import as_value
from mxjit.reading.syntax.pieces import MAX_LENGTH, Piece, Source

_PARAMETER = re.compile(r"(\w+)([=:]?)([^,]*)")


def written_out(call: Call, function: Piece, is_built_in: bool, source: Source) -> Expr | None:
    """The call's meaning, if the library has a line that it fits. The lines of the call's own language come first."""
    language = language_of_module(function.module) or source.language
    spellings = source.text[function.span.start : function.span.end], call.function
    anywhere = "method" if function.span == call.span else "any"
    names = [f"{owner}.{spelling}" for owner in (language, anywhere) for spelling in spellings]
    for name in names if is_built_in else [*names, call.function]:
        for definition in definitions().get(name, ()):
            if values := _bound(call, definition, source):
                _convention_of_call(definition, "" if function.module else name, call.span, source)
                if not definition.meaning:
                    return None
                meaning = _read(source.parse, definition.meaning, *values)
                _check_size(meaning, values, call.span)
                return cast(Expr, _filled(meaning, values, call.span))
    return None


@rule(SPELLING, "y <- var(x)", "y = var(x, ddof=1)", leaves="y = torch.var(x)")
def _convention_of_call(definition: Definition, name: str, span: Span, source: Source) -> None:
    """A call means what it does in the language that the text shows, and warns where that does not settle it."""
    if definition.doubt:
        reading, _, alternative = definition.doubt.partition("; ")
        source.guess(span, reading, alternative, warn=not source.latex)
    elif name.startswith(f"{source.language}."):
        source.guess(span, f"in {source.language}", "write out another language's meaning")


def _bound(call: Call, definition: Definition, source: Source) -> dict[str, Expr] | None:
    """The value of each parameter, or None if the call does not fit."""
    parameters = _PARAMETER.findall(definition.parameters)
    given = dict(zip((name for name, _, _ in parameters), call.arguments, strict=False))
    given |= {keyword.name: keyword.value for keyword in call.keywords}
    if len(given) != len(call.arguments) + len(call.keywords):
        return None
    values = {}
    for name, mark, text in parameters:
        stated = [
            Symbol(each) if each.isidentifier() else _read(source.parse, each) for each in text.split("|") if mark
        ]
        value = given.pop(name, _filled(stated[0], {}, call.span) if mark == "=" else None)
        if value is None or (mark == ":" and (value.base if isinstance(value, Subscript) else value) not in stated):
            return None
        values[name] = as_value(value)
    return None if given else values


@cache
def _read(parse: Callable[[str], Formula], text: str, *names: str) -> Expr:
    quoted = re.sub(
        r"\b[A-Za-z]\w*\b(?!\(|=[^=]|')", lambda word: f"`{word[0]}`" if word[0] in names else word[0], text
    )
    with recording():
        return parse(quoted).equations[0].right


def _filled(node: Any, values: dict[str, Expr], span: Span) -> Any:
    if isinstance(node, Symbol) and node.name in values:
        return values[node.name]
    return replace(map_children(node, lambda child: _filled(child, values, span)), span=span)


def _check_size(meaning: Expr, values: dict[str, Expr], span: Span) -> None:
    """An argument that is used twice doubles with each call around it."""
    uses = Counter(node.name for node in walk(meaning) if isinstance(node, Symbol))
    for name, value in values.items():
        if uses[name] > 1 and next(islice(walk(value), MAX_LENGTH // 50, None), None):
            advice = "name it in an equation of its own"
            raise FormulaError("this call's argument is too long to write out", at=span, help=advice)
