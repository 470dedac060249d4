"""Blanks out what a Python `def` holds besides its formula."""

from __future__ import annotations

import re

from mxjit.ir.errors import Span
from mxjit.reading.syntax.pieces import Source
from mxjit.reading.syntax.text.wrappers import blank

_HEAD = re.compile(r"\bdef \w+ ?\(([^()]{0,2000})\)(?: *->[^:\n]{1,80})?(?=:)")
_ANNOTATION = re.compile(r":[\w. ]+(?:\[[^\]]*\])?|->.*|(?<=[(, ])\*|(?<=\()self,")
_DEFAULT = re.compile(r"=[^,)]*")
_UNPACKING = re.compile(r"^[ \t]+\w+(?:, ?\w+)+ ?= ?(\w+)$", re.MULTILINE)


def without_plumbing(text: str, source: Source) -> str:
    """Types, defaults, and the unpacking of its parameters go."""
    head = _HEAD.search(text)
    if head is None:
        return text
    for default in _DEFAULT.finditer(text, *head.span()):
        source.guess(Span(*default.span()), "a default, and left out", "pass it in init=… or constants=…")
    parameters = re.findall(r"\w+", _ANNOTATION.sub("", f"({head[1]})"))[1:]
    text = _UNPACKING.sub(lambda line: blank(line) if line[1] in parameters else line[0], text)
    return _HEAD.sub(lambda each: _DEFAULT.sub(blank, _ANNOTATION.sub(blank, each[0])), text)
