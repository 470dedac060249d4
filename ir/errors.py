"""Errors as data, with one renderer that underlines the user's own text."""

from __future__ import annotations

import difflib
import inspect
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# A longer line is shown as an excerpt around its first mark.
SNIPPET_WIDTH = 100
_NOT_THE_USER = ("mxjit", "contextlib", "functools", "torch")
_collected: ContextVar[list[str] | None] = ContextVar("collected doubts", default=None)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `text[start:end]` of the formula as the user gave it."""

    start: int
    end: int

    def __or__(self, other: Span | None) -> Span:
        return self if other is None else Span(min(self.start, other.start), max(self.end, other.end))


@dataclass(frozen=True, slots=True)
class Label:
    """A place in the formula, with a few words to print beside its underline."""

    span: Span | None
    text: str = ""


class Error(Exception):
    """Base of every error that a user can cause."""

    kind = "error"

    def __init__(
        self, message: str, *, at: Label | Span | None = None, also: Sequence[Label] = (), help: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.at = at if isinstance(at, Label) else Label(at)
        self.also = tuple(also)
        self.help = help
        self.source: str | None = None

    def __str__(self) -> str:
        lines = [f"{self.kind}: {self.message}"]
        if self.source:
            lines += _snippets(self.source, [(self.at, "^"), *((label, "-") for label in self.also)])
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)


class FormulaError(Error):
    """The text cannot be read as a model."""

    kind = "formula error"


class ShapeError(Error):
    """Sizes disagree, or are too large to hold."""

    kind = "shape error"


class FixedLengthError(ShapeError):
    """The formula cannot keep a length free, though it may well work for any one number."""


class DataError(Error):
    """A file, column or cell cannot be used."""

    kind = "data error"


class OptionError(Error):
    """An argument has a value that cannot be honoured."""

    kind = "option error"


class TrainingError(Error):
    """Fitting began and could not go on."""

    kind = "training error"


class BackendError(Error):
    """A back end that was asked for by name cannot run here."""

    kind = "back end error"


class InvalidIR(Exception):  # not an Error: a user cannot cause it
    """A graph breaks the IR's rules, which is a bug in mxjit."""


class Doubt(UserWarning):
    """mxjit went on, but the result may not be what was meant."""


def doubt(message: str) -> None:
    """Warn at the line of the user's code that called into mxjit."""
    if (collected := _collected.get()) is not None:
        collected.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Doubt, stacklevel=level)


@contextmanager
def collecting_doubts() -> Iterator[list[str]]:
    """Keep this thread's doubts in a list, in place of warning. Unlike `catch_warnings`, it leaves others alone."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def pointing_into(source: str) -> Iterator[None]:
    """Give the formula's text to errors raised inside, which carry only spans."""
    try:
        yield
    except Error as error:
        if error.source is None:
            error.source = source
        raise


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    found = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[found[0]] if found else None


def did_you_mean(word: object, names: Iterable[str]) -> str | None:
    close = nearest(str(word), names)
    return close and f"did you mean {close}?"


def suggestion(word: object, names: Collection[str], kind: str) -> str:
    """Help for a name that is not among `names`: the nearest of them, or else all, as "the {kind} are …"."""
    return did_you_mean(word, names) or f"the {kind} are {', '.join(names) or 'none'}"


def printable(text: str) -> str:
    """Text of the same length that cannot move a terminal's cursor."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)


def _snippets(source: str, labels: Sequence[tuple[Label, str]]) -> Iterator[str]:
    marks_by_line: dict[int, list[tuple[Span, str, str]]] = {}
    for label, mark in labels:
        if label.span is not None:
            line_start = source.rfind("\n", 0, label.span.start) + 1
            marks_by_line.setdefault(line_start, []).append((label.span, mark, label.text))
    for line_start, marks in sorted(marks_by_line.items()):
        line = printable(source[line_start:].partition("\n")[0])
        first = max(0, marks[0][0].start - line_start - SNIPPET_WIDTH // 2) if len(line) > SNIPPET_WIDTH else 0
        last = first + SNIPPET_WIDTH
        before, after = "…" if first > 0 else "", "…" if last < len(line) else ""
        number = str(source.count("\n", 0, line_start) + 1)
        yield f"  {number} | {before}{line[first:last]}{after}"
        for span, mark, text in marks:
            start, end = span.start - line_start, min(span.end - line_start, last)
            if first <= start <= last:
                underline = " " * _columns(before + line[first:start]) + mark * max(1, _columns(line[start:end]))
                yield f"  {' ' * len(number)} | {underline} {text}".rstrip()


def _columns(text: str) -> int:
    """How wide a terminal draws the text."""
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
