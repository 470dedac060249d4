"""Runs grammar.lark over a statement's terminals, building nodes as each rule matches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedToken
from lark.lexer import Lexer

from mxjit.backends.folders import private_folder
from mxjit.language.tree import Declaration, Expr
from mxjit.reading.syntax.parsing.builder import Builder
from mxjit.reading.syntax.parsing.expected import unexpected
from mxjit.reading.syntax.parsing.tokens import Terminal
from mxjit.reading.syntax.pieces import Source

# lark binds its callbacks once, but each text has a builder of its own.
_builder: ContextVar[Builder] = ContextVar("builder")


def match_statement(terminals: list[Terminal], source: Source) -> list[Expr] | Declaration:
    """The sides of an equation, or a declaration."""
    parser: Any = _parser()  # lark's annotations allow only text in and only its own trees out
    previous = _builder.set(Builder(source))
    try:
        matched: list[Expr] | Declaration = parser.parse(terminals)
    except UnexpectedToken as error:
        position = len(terminals) if error.token.type == "$END" else error.token.start_pos
        raise unexpected(terminals, position or 0, source) from None
    finally:
        _builder.reset(previous)
    return matched


def build_parser(**options: Any) -> Lark:
    rules = Path(__file__).with_suffix(".lark").read_text("utf-8")
    return Lark(rules, parser="lalr", lexer=_Given, transformer=_Callbacks(), maybe_placeholders=False, **options)


@cache
def _parser() -> Lark:
    """The tables are kept in the user's own cache folder; lark rebuilds them if the file is stale or damaged."""
    if folder := private_folder("grammar"):
        with suppress(OSError):
            return build_parser(cache=str(folder / "tables"))
    return build_parser()


class _Given(Lexer):
    """Hands lark the terminals that it was given in place of text."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, terminals: list[Terminal]) -> Iterator[Token]:  # type: ignore[override]
        for index, (terminal, piece) in enumerate(terminals):
            token = Token(terminal, "", index)
            token.value = piece
            yield token


class _Callbacks:
    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_"):
            raise AttributeError(rule)
        method = getattr(Builder, rule)
        return lambda parts: method(_builder.get(), [part.value if type(part) is Token else part for part in parts])
