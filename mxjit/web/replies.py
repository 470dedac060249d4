"""Answers and errors as JSON."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, TypeAlias

from mxjit.ir.errors import Error, Span
from mxjit.web.wording import for_page

Json: TypeAlias = dict[str, Any]


def encoded(value: object) -> bytes:
    """ASCII, so that even half a surrogate pair in a formula makes its way back."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


def place(span: Span | None) -> list[int] | None:
    return None if span is None else [span.start, span.end]


def described(error: Error, menus: Collection[str] = ()) -> Json:
    """`text` is what the command line prints. The rest is the same in parts, worded for the page."""
    marks = [{"span": place(label.span), "text": label.text} for label in (error.at, *error.also) if label.span]
    message, help = for_page(error.message, menus), error.help and for_page(error.help, menus)
    return {"kind": error.kind, "message": message, "help": help, "marks": marks, "text": str(error)}


def explained(fault: Exception) -> Error:
    """Any exception as one that can be shown."""
    if isinstance(fault, Error):
        return fault
    if isinstance(fault, MemoryError):
        return Error("out of memory", help="use fewer rows or columns, or a smaller model")
    return Error(f"this is a bug in mxjit ({type(fault).__name__})", help="the server's terminal has the traceback")
