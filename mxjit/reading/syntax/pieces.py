"""What the stages before the grammar hand to each other: pieces of text, nested by their brackets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mxjit.ir.errors import FormulaError, Span, printable
from mxjit.language.tree import Formula
from mxjit.reading import rules

MAX_LENGTH = 100_000  # characters, and pieces once macros are expanded
MAX_NESTING = 64  # brackets and scripts inside each other
MAX_DEPTH = 200  # levels of the finished tree

Kind = Literal[
    "number",
    "word",  # letters that may yet be split
    "name",  # a symbol, whole
    "function",  # as spelt
    "defined",  # a function of the formula's own
    "signature",  # such a function where it is defined
    "reduction",
    "keyword",
    "command",  # LaTeX that takes arguments, without its backslash
    "accent",  # a combining character, which follows its letter
    "op",
    "break",  # where a statement, a row or a column may end
    "open",
    "close",
    "group",  # text is the opening bracket, or "" if the group stands for markup such as \frac
    "sub",
    "sup",
]

RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
PRODUCTS = ("·", "*", "×", "@", "⊙", "⊗", "/")
POSTFIX = ("'", "!", "ᵀ")


@dataclass(slots=True)
class Piece:
    kind: Kind
    text: str
    span: Span
    spaced: bool = False  # whether space precedes it
    items: list[Piece] = field(default_factory=list)
    upright: bool = False  # set in \mathrm or the like
    closer: str = ""
    written: str = ""  # the mark that a rewrite took away: the bar of |x|, the bracket of [S], a comma
    module: str = ""  # what stood before it, such as `np.` or `self.`

    @staticmethod
    def op(text: str, span: Span) -> Piece:
        return Piece("op", text, span)

    @staticmethod
    def number(value: int, span: Span) -> Piece:
        return Piece("number", str(value), span)

    @staticmethod
    def group(bracket: str, items: list[Piece], span: Span | None = None, spaced: bool = False) -> Piece:
        return Piece("group", bracket, span or extent(items), spaced, items)

    @staticmethod
    def call(function: str, arguments: Sequence[list[Piece]], span: Span, spaced: bool = False) -> Piece:
        """Notation such as `|x|` as the call that it stands for."""
        bracket = Piece.group("(", joined(arguments, ",", span), span)
        return Piece.group("", [Piece("function", function, span), bracket], span, spaced)

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items]

    def is_op(self, *texts: str) -> bool:
        return self.kind == "op" and self.text in texts

    def is_group(self, *brackets: str) -> bool:
        return self.kind == "group" and self.text in brackets

    def is_keyword(self, *words: str) -> bool:
        return self.kind == "keyword" and self.text in words

    @property
    def is_letters(self) -> bool:
        return self.kind in ("word", "name")

    @property
    def is_script(self) -> bool:
        return self.kind in ("sub", "sup")

    @property
    def starts_operand(self) -> bool:
        return self.kind in ("number", "word", "name", "function", "defined", "reduction", "group", "command")

    @property
    def ends_operand(self) -> bool:
        return self.kind in ("number", "word", "name", "group", "sub", "sup", "accent") or self.is_op(*POSTFIX)

    def cut(self, at: int) -> tuple[Piece, Piece]:
        """The first `at` characters and the rest."""
        start, end = self.span.start, self.span.end
        # Text that came from a macro or a ligature has no place of its own.
        exact = end - start == len(self.text)
        head, tail = (Span(start, start + at), Span(start + at, end)) if exact else (self.span, self.span)
        return Piece(self.kind, self.text[:at], head, self.spaced), Piece(self.kind, self.text[at:], tail)

    def apart(self, lengths: Iterable[int]) -> list[Piece]:
        """Cut after so many characters each. Empty parts are left out."""
        parts, rest = [], self
        for length in lengths:
            part, rest = rest.cut(length)
            parts.append(part)
        return [part for part in (*parts, rest) if part.text]


NOTHING = Piece("break", "", Span(0, 0), spaced=True)


@dataclass(slots=True)
class Source:
    """The text being read, and what is known about it."""

    text: str
    names: set[str]  # canonical: given by the caller or defined in the text
    parse: Callable[[str], Formula]  # for the definitions in library.formula, which are formulas themselves
    functions: frozenset[str] = frozenset()  # the caller's own
    predicted: frozenset[str] = frozenset()  # the names of the columns that a fit may be asked for
    results: list[str] = field(default_factory=list)  # those of `return π, v`
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)  # the names that hold groups; see `parse`
    terms: dict[str, str] = field(default_factory=dict)  # what R calls each coefficient that its formula implies
    courses: Mapping[str, str] = field(default_factory=dict)  # what another text solves for, and in which variable
    latex: bool = False
    program: bool = False  # in a programming language
    code: bool = False  # a program, or plain text that multiplies with *
    language: str = ""  # as library.formula calls it, if the text shows one
    batched: set[str] = field(default_factory=set)  # in a program: inputs, and what is computed
    unreadable: list[Piece] = field(default_factory=list)  # characters and commands that mean nothing
    described: list[tuple[str, Span]] = field(default_factory=list)  # names, in remarks that have no effect
    remarks: list[Span] = field(default_factory=list)  # words that were left out

    def quote(self, span: Span) -> str:
        written = " ".join(printable(self.text[span.start : min(span.end, span.start + 200)]).split())
        return written if len(written) <= 40 else written[:39] + "…"

    def guess(self, span: Span, reading: str, alternative: str, *, warn: bool = False) -> None:
        rules.guess(f"{self.quote(span)} is read as {reading}", alternative, span, warn=warn)


def at(pieces: Sequence[Piece], index: int) -> Piece:
    return pieces[index] if 0 <= index < len(pieces) else NOTHING


def peek(pieces: Sequence[Piece]) -> Piece:
    return at(pieces, 0)


def last(pieces: Sequence[Piece], back: int = 0) -> Piece:
    return at(pieces, len(pieces) - 1 - back)


def base_of(pieces: Sequence[Piece], end: int) -> int:
    """The index of what stands before `end`, looking past a subscript."""
    return end - 1 - (at(pieces, end - 1).kind == "sub")


def extent(pieces: Sequence[Piece]) -> Span:
    return pieces[0].span | pieces[-1].span


def joined(parts: Sequence[list[Piece]], separator: str, span: Span) -> list[Piece]:
    return [piece for part in parts for piece in (Piece("op", separator, span), *part)][1:]


def split(pieces: Sequence[Piece], separator: str | Callable[[Piece], bool]) -> list[list[Piece]]:
    """At one operator, or at each piece that passes a test."""
    parts: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.is_op(separator) if isinstance(separator, str) else separator(piece):
            parts.append([])
        else:
            parts[-1].append(piece)
    return parts


def lines(pieces: Sequence[Piece]) -> list[list[Piece]]:
    return [line for line in split(pieces, lambda piece: (piece.kind, piece.text) == ("break", "\n")) if line]


def on_lines(statements: Iterable[list[Piece]]) -> list[Piece]:
    return [piece for each in statements for piece in (*each, Piece("break", "\n", each[-1].span))]


def solid(pieces: Sequence[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.kind != "break"]


def has_op(pieces: Sequence[Piece], *texts: str) -> bool:
    return any(piece.kind == "op" for piece in pieces if piece.text in texts)


def is_symbol(pieces: Sequence[Piece]) -> bool:
    """Whether the pieces are letters with their scripts."""
    return at(pieces, 0).is_letters and past_scripts(pieces, 1) == len(pieces)


def past_scripts(pieces: Sequence[Piece], index: int) -> int:
    while at(pieces, index).is_script:
        index += 1
    return index


def levels(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """The list and every list nested in it, apart from subscripts."""
    stack = [pieces]
    while stack:
        level = stack.pop()
        yield level
        stack.extend(piece.items for piece in level if piece.items and piece.kind != "sub")


def within(pieces: list[Piece]) -> list[Piece]:
    """The pieces of all `levels`."""
    return [piece for level in levels(pieces) for piece in level]


def check_nesting(depth: int, span: Span) -> None:
    if depth > MAX_NESTING:
        raise too_deep(span)


def too_deep(span: Span) -> FormulaError:
    return FormulaError(
        f"the formula is nested too deeply: the limits are {MAX_NESTING} brackets and {MAX_DEPTH} operations",
        at=span,
        help="name an inner part in an equation of its own",
    )
