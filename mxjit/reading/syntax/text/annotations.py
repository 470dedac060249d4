"""Blanks out what a Python `def` holds besides its formula."""

from __future__ import annotations

import re

from mxjit.ir.errors import Span
from mxjit.reading.rules import ROLE, rule
from mxjit.reading.syntax.pieces import Source
from mxjit.reading.syntax.text.wrappers import blank

_HEAD = re.compile(r"\bdef \w+ ?\(([^()]{0,2000})\)(?: *->[^:\n]{1,80})?(?=:)")
_ANNOTATION = re.compile(r":[\w. ]+(?:\[[^\]]*\])?|->.*|(?<=[(, ])\*|(?<=\()self,")
_DEFAULT = re.compile(r"=[^,)]*")
_UNPACKING = re.compile(r"^[ \t]+\w+(?:, ?\w+)+ ?= ?(\w+)$", re.MULTILINE)


def without_annotations(text: str, source: Source) -> str:
    """Types, defaults, and the unpacking of its parameters go."""
    head = _HEAD.search(text)
    if head is None:
        return text
    _default_of_argument(head, source)
    parameters = re.findall(r"\w+", _ANNOTATION.sub("", f"({head[1]})"))[1:]
    text = _UNPACKING.sub(lambda line: blank(line) if line[1] in parameters else line[0], text)
    return _HEAD.sub(lambda each: _DEFAULT.sub(blank, _ANNOTATION.sub(blank, each[0])), text)


@rule(ROLE, "def f(x, a=2): return a*x", "def f(x, a): return a*x", leaves="f(x) = a*x; a = 2")
def _default_of_argument(head: re.Match[str], source: Source) -> None:
    """The default of a function's argument neither fixes it nor starts it."""
    for default in _DEFAULT.finditer(head.string, *head.span()):
        source.guess(Span(*default.span()), "a default, and left out", "pass it in init=… or constants=…")
