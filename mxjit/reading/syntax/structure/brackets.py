"""Nests pieces by their brackets, environments and bars."""

from __future__ import annotations

from itertools import pairwise

from mxjit.ir.errors import FormulaError, Label
from mxjit.reading.syntax.pieces import RELATIONS, Piece, Source, at, check_nesting, has_op, last, split
from mxjit.reading.syntax.text.commands import BRACKETS

_PARTNERS = dict(BRACKETS.keys())


def nest(pieces: list[Piece], source: Source) -> list[Piece]:
    stack: list[tuple[Piece, list[Piece]]] = []
    level: list[Piece] = []
    for piece in pieces:
        in_brace = stack and stack[-1][0].text == r"\{"
        if piece.text == "." and piece.kind != "op" and (piece.kind == "open" or not in_brace):
            continue  # \right. and \left. only carry a bracket over to the next line
        if piece.kind == "open":
            check_nesting(len(stack) + 1, piece.span)
            stack.append((piece, level))
            level = []
        elif piece.kind == "close":
            if not stack:
                written = source.quote(piece.span)
                raise FormulaError(f"this {written} closes nothing", at=piece.span, help="remove it, or open it")
            opener, outer = stack.pop()
            _check_partners(opener, piece, outer, source)
            items = _pair_bars(level, opener.text, source.code)
            outer.append(Piece("group", opener.text, opener.span | piece.span, opener.spaced, items, closer=piece.text))
            level = outer
        else:
            level.append(piece)
    if len(stack) == 1 and _opens_cases(*stack[0], level):
        opener, outer = stack.pop()
        cases = Piece("group", r"\{", opener.span | level[-1].span, opener.spaced, _pair_bars(level, ""), closer=".")
        level = [*outer, cases]
    if stack:
        opener = stack[-1][0]
        message = f"this {source.quote(opener.span)} is never closed"
        raise FormulaError(message, at=opener.span, help=f"add the missing {_partner(opener)}")
    return _pair_bars(level, "", source.code)


def _opens_cases(opener: Piece, before: list[Piece], inside: list[Piece]) -> bool:
    """The brace before a list of cases needs no partner."""
    has_rows = has_op(inside, *RELATIONS) or any(piece.is_group("array", "matrix", "aligned") for piece in inside)
    return opener.text in ("{", r"\{") and has_op(before[-1:], "=") and has_rows


def _with_alternatives(level: list[Piece]) -> list[Piece]:
    """In code, bars between comparisons are "or"."""
    parts = [part for part in split(level, "|") if part]
    sides = (
        [item for piece in (part[0], part[-1]) if piece.is_group("(") for item in piece.items] + part for part in parts
    )
    if len(parts) < 2 or has_op([level[0], level[-1]], "|") or not all(has_op(side, *RELATIONS) for side in sides):
        return level
    if not all(left[-1].ends_operand and not right[0].is_op(*RELATIONS) for left, right in pairwise(parts)):
        return level
    return [piece for part in parts for piece in (Piece("word", "or", part[0].span, spaced=True), *part)][1:]


def _partner(opener: Piece) -> str:
    return _PARTNERS.get(opener.text, f"\\end{{{opener.text}}}" if opener.text.isalpha() else "\\right")


def _check_partners(opener: Piece, closer: Piece, before: list[Piece], source: Source) -> None:
    if closer.text == _PARTNERS.get(opener.text, opener.text) or (opener.text, closer.text) == (r"\{", "."):
        return
    half_open = opener.text in "([" and closer.text in ")]"
    if half_open and before and (before[-1].is_op("∈") or before[-1].text == "in"):
        return
    raise FormulaError(
        f"expected {_partner(opener)} but found {source.quote(closer.span)}",
        at=closer.span,
        also=[Label(opener.span, "opened here")],
    )


def _pair_bars(level: list[Piece], bracket: str, is_code: bool = False) -> list[Piece]:
    """Bars that find no partner stay operators, as in `P(y|x)` and `[a ‖ b]`."""
    level = _with_alternatives(level) if is_code else level
    level = _with_angle_brackets(level) if has_op(level, "<") else level
    if not has_op(level, "|", "‖"):
        return level
    doubled = _with_double_bars(level)
    if bracket == "[" and _is_concatenation(doubled):
        return doubled
    return _paired(doubled) or _paired(level) or doubled


def _with_angle_brackets(level: list[Piece]) -> list[Piece]:
    """`<w, x>`, where nothing stands before the `<` that could be compared."""
    done: list[Piece] = []
    start = None
    for piece in level:
        before = last(done)
        if piece.is_op("<") and (not done or before.is_op("=", "+", "-", "*", "·", "/")):
            start = len(done)
        elif piece.is_op(">"):
            if start is not None and has_op(done[start:], ","):
                piece = Piece.group("⟨", done[start + 1 :], done[start].span | piece.span, done[start].spaced)
                del done[start:]
            start = None
        done.append(piece)
    return done


def _with_double_bars(level: list[Piece]) -> list[Piece]:
    merged: list[Piece] = []
    for piece in level:
        if piece.is_op("|") and not piece.spaced and merged and merged[-1].is_op("|"):
            merged[-1] = Piece("op", "‖", merged[-1].span | piece.span, merged[-1].spaced)
        else:
            merged.append(piece)
    return merged


def _is_concatenation(level: list[Piece]) -> bool:
    bars = [index for index, piece in enumerate(level) if piece.is_op("‖")]
    between_operands = all(at(level, bar - 1).ends_operand and at(level, bar + 1).starts_operand for bar in bars)
    may_be_norm = has_op(level, "|") or (len(bars) > 1 and has_op(level, "+", "-"))
    return bool(bars) and between_operands and not may_be_norm


def _paired(pieces: list[Piece]) -> list[Piece] | None:
    """A bar closes if its like is open and an operand precedes it. None if a bar is left over."""
    stack: list[tuple[Piece, list[Piece]]] = []
    level: list[Piece] = []
    for piece in pieces:
        if not piece.is_op("|", "‖"):
            level.append(piece)
        elif stack and stack[-1][0].text == piece.text and level and level[-1].ends_operand:
            opener, outer = stack.pop()
            outer.append(Piece.group(opener.text, level, opener.span | piece.span, opener.spaced))
            level = outer
        else:
            stack.append((piece, level))
            level = []
    return None if stack else level
