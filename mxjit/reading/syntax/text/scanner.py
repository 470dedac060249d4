"""Turns text into a flat list of pieces, in which every operator and command has one spelling."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator

from mxjit.ir.errors import FormulaError, Span, nearest
from mxjit.language.vocabulary import ACCENTS, FUNCTIONS, GREEK, function_named, misspelt
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import Kind, Piece, Source, at
from mxjit.reading.syntax.text import commands
from mxjit.reading.syntax.text.lexer import Lexer
from mxjit.reading.syntax.text.macros import expand_macros
from mxjit.reading.syntax.text.wrappers import unwrap

_ACCENT_NAMES = {mark: name for name, mark in ACCENTS.items()}
_ESCAPES = {"\a": "a", "\b": "b", "\f": "f", "\v": "v", "\t": "t", "\r": "r", "\n": "n"}
_ESCAPED = re.compile("([\a\b\f\v\t\r\n])([A-Za-z]*)(?=([^\n]{0,40}))")


def scan(source: Source, whole_names: Iterable[str] = ()) -> list[Piece]:
    """`whole_names` are those that the usual rules would cut up, such as `Sepal.Length`."""
    _check_backslashes(source.text)
    pieces = list(_interpret(expand_macros(list(Lexer(unwrap(source), source, whole_names).pieces())), source))
    _shapes_of_one_letter(pieces, source)
    return pieces


@rule(SPELLING, "y = φ x + ϕ", "y = φ x + φ", leaves="y = ϕ x + ϕ")
def _shapes_of_one_letter(pieces: list[Piece], source: Source) -> None:
    """Both shapes of a Greek letter are one symbol."""
    written = {source.quote(piece.span): piece for piece in pieces if piece.text in GREEK}
    for spelling, piece in written.items():
        usual = unicodedata.normalize("NFKC", spelling).replace("\\var", "\\")
        if usual != spelling and usual in written:
            source.guess(piece.span, f"the same letter as {usual}", "rename one of them if they differ", warn=True)


def _check_backslashes(text: str) -> None:
    for match in _ESCAPED.finditer(text):
        control, letters, rest = match.groups()
        name = _ESCAPES[control] + letters
        if control == "\n":  # a line may well begin with u or e
            eaten = commands.is_command(name) and (len(name) > 2 or (name == "nu" and "=" not in rest))
        elif control == "\t":  # and an indented one with r, g or o
            eaten = commands.is_command(name) and len(name) > 2
        else:
            eaten = bool(letters) and (control != "\r" or commands.is_command(name))
        if eaten:
            raise FormulaError(
                f"Python has turned the start of \\{name} into a control character",
                at=Span(match.start(), match.end(2)),
                help=f'write the formula as a raw string: r"… \\{name} …"',
            )


def _interpret(pieces: list[Piece], source: Source) -> Iterator[Piece]:
    """Looks up every operator and command."""
    dollars = [piece for piece in pieces if piece.is_op("$")]
    if len(dollars) % 2:
        raise FormulaError("a $ has no partner", at=dollars[-1].span, help="add the other $, or remove this one")
    spaced, side = False, None
    for index, piece in enumerate(pieces):
        if piece.kind == "command":
            if piece.text == "%" and _percent_before_name(pieces, index, source):
                continue
            if piece.text in commands.SPACES or piece.text in commands.IGNORED or piece.text in commands.SIZES:
                spaced = spaced or piece.spaced or (piece.text in commands.SPACES and piece.text != "!")
                continue
            if piece.text in commands.LEFT or piece.text in commands.RIGHT:
                if index + 1 == len(pieces):
                    raise FormulaError(f"expected a bracket after \\{piece.text}", at=piece.span)
                side = piece
                continue
        meant = _meaning(piece, source) if piece.kind in ("op", "command") else piece
        if meant is None:
            source.unreadable.append(piece)
            meant = Piece("op", "unreadable", piece.span, piece.spaced)
        if side:
            meant, side = _delimiter(side, meant), None
        meant.spaced, spaced = meant.spaced or spaced, meant.kind == "break"
        yield meant


@rule(SPELLING, r"\% y = a x", "y = a x", leaves=r"y = x + 5\%")
def _percent_before_name(pieces: list[Piece], index: int, source: Source) -> bool:
    r"""The sign that starts a name such as `\% inhibition` is left out."""
    before, after = at(pieces, index - 1), at(pieces, index + 1)
    if begins := after.text == "Delta" or not (before.ends_operand or before.is_op(")", "}", "]")):
        source.guess(pieces[index].span, "part of a name, and left out", "write mod(a, b) for a remainder")
    return begins


def _delimiter(side: Piece, piece: Piece) -> Piece:
    """The bracket after \\left or \\right."""
    if piece.is_op("/"):  # MathType's slanted fraction
        return piece
    if piece.kind not in ("open", "close") and not piece.is_op("|", "‖", ".", "<", ">"):
        raise FormulaError(f"expected a bracket after \\{side.text}", at=side.span | piece.span)
    text = {"<": "⟨", ">": "⟩"}.get(piece.text, piece.text)
    return Piece("open" if side.text in commands.LEFT else "close", text, side.span | piece.span, side.spaced)


def _meaning(piece: Piece, source: Source) -> Piece | None:
    meaning: tuple[Kind, str] | None
    spelling = "\\" + piece.text if piece.kind == "command" else piece.text
    if spelling in commands.MEANINGS:
        meaning = commands.MEANINGS[spelling]
    elif spelling == "%" and piece.spaced and source.code:
        meaning = "op", "mod"
    elif piece.kind == "command":
        meaning = _command(piece)
    elif spelling in _ACCENT_NAMES:
        meaning = "accent", _ACCENT_NAMES[spelling]
    else:
        meaning = ("op", "=") if spelling == "<-" else None
    return meaning and Piece(*meaning, piece.span, piece.spaced)


def _command(piece: Piece) -> tuple[Kind, str] | None:
    name = piece.text
    if name in commands.MARKUP:
        return "command", name
    if name == " ":  # also what Python leaves of a \\ between equations
        return "break", " "
    if environment := re.fullmatch(r"(begin|end)\s*\{(\w+)\}", name):
        if environment[2] not in commands.CASES | commands.MATRICES | commands.ARRAYS | commands.LAYOUTS:
            advice = "use equation, align, cases or bmatrix"
            raise FormulaError(f"the environment {environment[2]} is not supported", at=piece.span, help=advice)
        return "open" if environment[1] == "begin" else "close", environment[2]
    return ("function", name) if function_named(name) else None


def refusal(piece: Piece, source: Source) -> FormulaError:
    """Why one of `source.unreadable` cannot be read. It does no harm in a remark, so the caller decides."""
    spelling = "\\" + piece.text if piece.kind == "command" else piece.text
    if spelling in commands.UNSUPPORTED:
        problem, advice = commands.UNSUPPORTED[spelling]
        return FormulaError(f"{spelling} {problem}", at=piece.span, help=advice)
    if piece.kind == "command":
        shown = spelling if spelling.isprintable() else "\\"
        return FormulaError(f"unknown command {shown}", at=piece.span, help=_advice(piece.text))
    char = source.text[piece.span.start]
    name = unicodedata.name(char, "unnamed").lower()
    return FormulaError(
        f"cannot read the character {char if char.isprintable() else ''} (U+{ord(char):04X}, {name})",
        at=piece.span,
        help="remove it, or put the name that it belongs to between backticks",
    )


def _advice(name: str) -> str:
    known = sorted(command for command in commands.COMMANDS.union(FUNCTIONS) if len(command) > 1 and command != name)
    start = max((command for command in known if name.startswith(command)), key=len, default="")
    if len(start) > 2 and len(name) - len(start) == 1 and name[-1] != name[-2]:
        return f"did you mean \\{start} {name[len(start) :]}?"
    if len(name) > 2 and (near := misspelt(name) or nearest(name[:40], known, 0.75)):
        return f"did you mean \\{near}?"
    return "paste its \\newcommand before the formula, or write out what it stands for"
