"""Cuts a text at every place where a statement might end, and drops the layout around the parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.pieces import POSTFIX, RELATIONS, Piece, Source, at, has_op, last, split

_CELL_ENDS = (",", ":", "if", "for", "where")


@dataclass(slots=True)
class Chunk:
    """Pieces between two places where a statement might end."""

    before: list[Piece]
    pieces: list[Piece]

    def follows(self, *separators: str) -> bool:
        return any(piece.text in separators for piece in self.before)


def chunks_of(pieces: list[Piece], source: Source) -> list[Chunk]:
    return _cut(_with_ranges(_without_alignment(list(_unwrapped(pieces)))), source)


def is_equation(pieces: list[Piece]) -> bool:
    first = next((piece for piece in pieces if piece.is_op("=") or piece.is_keyword("if")), None)
    return first is not None and first.is_op("=") and first is not pieces[0]


def is_open(pieces: list[Piece]) -> bool:
    """Whether the pieces end in something that needs more."""
    end = last(pieces)
    is_operator = end.kind in ("op", "function", "reduction") and not end.is_op(*POSTFIX, "...")
    return is_operator or end.is_keyword("if", "else", "or")


def _unwrapped(pieces: list[Piece]) -> Iterator[Piece]:
    """Opens up environments, and brackets that hold whole equations."""
    for index, piece in enumerate(pieces):
        before = at(pieces, index - 1)
        alone = (before.kind in ("break", "keyword") and not before.is_keyword("if", "and", "or")) or piece.text == "{"
        holds_statement = piece.kind == "group" and alone and (_holds_equation(piece) or _is_proviso(pieces, index))
        is_aside = piece.is_group("(") and piece.spaced and at(piece.items, 0).is_keyword("where", "for")
        if piece.is_group("layout") or holds_statement or is_aside:
            edge = Piece("break", "\\\\", piece.span)
            yield from (edge, *_unwrapped(piece.items), edge)
        else:
            yield piece


def _holds_equation(group: Piece) -> bool:
    if group.text == "cases":  # the = of a condition comes after the first cell
        cells = split(_without_alignment(group.items), lambda each: each.kind == "break" or each.text in _CELL_ENDS)
        return is_equation(next(filter(None, cells), []))
    if any(piece.is_group("layout") for piece in group.items) or (group.text == "{" and has_op(group.items, "∈")):
        return True
    return is_equation(group.items) and not any(piece.is_keyword("if", "otherwise") for piece in group.items[:5])


def _is_proviso(pieces: list[Piece], index: int) -> bool:
    r"""Whether the bracket is set apart at the end of a line, as in `y = ax \qquad (x > 0)`, and so is no indicator."""
    group, before, after = pieces[index], at(pieces, index - 2), at(pieces, index + 1)
    apart = at(pieces, index - 1).text == "quad" and (before.is_op(",") or not is_open([before]))
    closes = after.kind == "break" or after.is_op(",", ";", ".")
    return apart and closes and group.is_group("(") and has_op(group.items, *RELATIONS, "∈")


def _without_alignment(pieces: list[Piece]) -> list[Piece]:
    """Drops the layout around an equals sign or before a relation, and the sign that starts a spreadsheet formula."""
    kept: list[Piece] = []
    for piece in pieces:
        if piece.is_op("=", "∈", *RELATIONS):
            layout = ("&", "quad", " ", "\n", "$") if piece.is_op("=") else ("&", "quad", " ")
            while kept and kept[-1].kind == "break" and kept[-1].text in layout:
                kept.pop()
        if piece.kind != "break" or not has_op(kept[-1:], "=") or piece.text in ("remark", "$"):
            kept.append(piece)
    return kept[1:] if len(kept) > 1 and kept[0].is_op("=") else kept


def _with_ranges(pieces: list[Piece]) -> list[Piece]:
    """Rewrites `i = 1, …, n` and `i = 1..n` as `1 <= i <= n`."""
    done: list[Piece] = []
    skip = False
    for index, piece in enumerate(pieces):
        if skip and (piece.is_op(",") or piece.kind == "break"):
            continue
        skip = False
        if piece.is_op("...") and at(pieces, index - 1).text not in ("+", "-"):
            for start in range(len(done) - 2, max(0, len(done) - 10), -1):
                is_short = done[-1].text.isdigit() and start == len(done) - 2 and at(pieces, index + 1).starts_operand
                is_list = is_short or at(done, start + 2).is_op(",")
                if done[start].is_op("=") and done[start - 1].is_letters and is_list:
                    at_most = Piece.op("<=", piece.span)
                    letter, first = done[start - 1], done[start + 1]
                    done[start - 1 :] = [replace(first, span=letter.span | first.span), at_most, letter, at_most]
                    skip = True
                    break
        if not skip:
            done.append(piece)
    return done


def _may_end(piece: Piece, before: list[Piece], after: Piece, source: Source) -> bool:
    if piece.is_op(".", ":"):
        is_title = after.is_letters and len(after.text) > 2 and after.text.istitle()
        is_factor = after.starts_operand and not is_title and [item.kind for item in after.items] != ["number"]
        is_product = piece.text == "." and piece.spaced and is_factor  # a . x
        is_r_model = has_op(before, "~") and not source.latex  # y ~ . and a : b
        return (after.spaced or after.kind == "break") and not is_product and not is_r_model
    if piece.is_op("⇒"):
        return not before or is_equation(before)
    if piece.upright and piece.text in ("subject_to", "such_that"):
        return True
    return piece.kind == "break" or piece.is_op(",", ";") or piece.is_keyword("where", "for")


def _cut(pieces: list[Piece], source: Source) -> list[Chunk]:
    chunks = [Chunk([], [])]
    in_condition = False
    for index, piece in enumerate(pieces):
        in_condition = piece.is_keyword("if") or (in_condition and not piece.is_keyword("else"))
        is_conjunction = piece.is_keyword("and") and not in_condition
        if is_conjunction or _may_end(piece, chunks[-1].pieces, at(pieces, index + 1), source):
            if chunks[-1].pieces:
                if piece.text == "remark":
                    omissions.caption(piece.span, "a remark", source, warn=True)
                chunks.append(Chunk([], []))
            chunks[-1].before.append(piece)
            in_condition = in_condition and piece.kind == "break" and piece.text in ("quad", " ", "$", "&")
        else:
            chunks[-1].pieces.append(piece)
    return [chunk for chunk in chunks if chunk.pieces]
