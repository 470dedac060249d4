"""Divides a text into equations, declarations and conditions."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Literal

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import ACTIVATIONS, function_named
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.omissions import describe
from mxjit.reading.syntax.pieces import RELATIONS, Piece, Source, extent, has_op, is_symbol, joined, split
from mxjit.reading.syntax.sentences.chunks import Chunk, chunks_of, is_equation, is_open
from mxjit.reading.syntax.sentences.prose import Prose
from mxjit.reading.syntax.sentences.relations import with_equals_signs

_INDEX_SETS = ("R", "N", "Z")


@dataclass(slots=True)
class Statement:
    role: Literal["equation", "declaration", "condition"]
    pieces: list[Piece]


def split_statements(pieces: list[Piece], source: Source) -> list[Statement]:
    statements: list[Statement] = []
    listed: list[Piece] = []  # symbols that wait for their declaration, as in `W, U ∈ R^{3×5}`
    branching = False
    chunks = with_equals_signs(Prose(chunks_of(pieces, source), source).left_out(), source)
    chunks = _with_branches(_with_sets_apart(chunks))
    for index, chunk in enumerate(chunks):
        current = statements[-1].pieces if statements and not listed else None
        if current and _carries_on(current, chunk, branching, source.latex):
            repeated = chunk.follows("\\\\") and current[-1].kind == "op" and chunk.pieces[0].is_op(current[-1].text)
            current += [*chunk.before, *chunk.pieces] if branching else chunk.pieces[repeated:]
        elif any(map(_is_in, chunk.pieces)) and (declaration := _declaration([*listed, *chunk.pieces])):
            statements.append(declaration)
            if _restricts(split(chunk.pieces, _is_in)[-1]):
                describe(declaration.pieces[0].items, extent([*listed, *chunk.pieces]), source)
            listed, branching = [], False
        elif is_symbol(chunk.pieces) and index + 1 < len(chunks) and chunks[index + 1].follows(",", "and"):
            listed += [*chunk.pieces, Piece.op(",", chunk.pieces[-1].span)]
        elif statements and has_op(chunk.pieces, *RELATIONS, "∈") and not is_equation(chunk.pieces):
            describe(listed, extent([*listed, *chunk.pieces]), source)  # the a of `a, b > 0`
            statements.append(Statement("condition", chunk.pieces))
            listed = []
        elif listed:
            raise _stray(listed[:-1], source)
        elif current and not is_equation(chunk.pieces):
            if not (chunk.follows("for") and is_symbol(chunk.pieces)):
                _part_after_wide_space(current, chunk, source)
        else:
            is_bare = current and statements[-1].role == "equation" and not has_op(current, "=")
            if current and is_bare and not chunk.follows(",", ";", "where"):
                raise _stray(current, source)
            statements.append(Statement("condition" if chunk.follows("for") else "equation", chunk.pieces))
            branching = False
        branching = branching or any(piece.is_keyword("if") for piece in chunk.pieces)
    for statement in statements:
        statement.pieces = _with_argument(statement.pieces, source)
    if not any(statement.role == "equation" for statement in statements):
        problem = "the formula has no equation" if statements else "the formula is empty"
        raise FormulaError(problem, help="write a model such as y = a*x + b")
    return statements


def _with_sets_apart(chunks: list[Chunk]) -> list[Chunk]:
    """`h = Wx ∈ ℝ^d` is an equation and a declaration, and `p = σ(z) ∈ (0, 1)` an equation and a remark."""
    done = []
    for chunk in chunks:
        done.append(chunk)
        value, *sets = split(chunk.pieces, "∈")
        if len(sets) == 1 and is_equation(value) and not any(piece.kind == "keyword" for piece in chunk.pieces):
            left, sign = split(value, "=")[0], chunk.pieces[len(value)]
            left = left[:-1] if left[1:] and left[-1].is_group("(") else left  # the f of f(x)
            chunk.pieces, stated = value, [*deepcopy(left), sign, *sets[0]]
            done += [Chunk([replace(sign, text=";")], stated)] if is_symbol(left) and _declaration(stated) else []
    return done


def _with_branches(chunks: list[Chunk]) -> list[Chunk]:
    """Puts `if` before the conditions of `a for x < 0 and b for x >= 0`, and of `y = a (x < 0); y = b (x >= 0)`."""
    for condition, value, following in zip(chunks, chunks[1:], [*chunks[2:], Chunk([], [])], strict=False):
        words = [piece for piece in value.pieces if piece.is_keyword("if", "otherwise")]
        bare = value.pieces[: value.pieces.index(words[0])] if words else value.pieces
        is_value = bool(bare) and not has_op(bare, "=", "∈", *RELATIONS) and (words or following.follows("for"))
        if is_value and (condition.follows("for") or condition.pieces[0].is_keyword("if")):
            value.before = [Piece.op(",", value.pieces[0].span)]
            for each in (condition, following):
                if each.follows("for"):
                    each.before, each.pieces = [], [Piece("keyword", "if", each.before[-1].span), *each.pieces]
    guarded = [each.pieces for each in chunks if is_equation(each.pieces) and _is_proviso(each.pieces)]
    names = {pieces[0].text for pieces in guarded}
    if len(guarded) > 1 and len(names) == 1 and all(pieces[1].kind != "sub" for pieces in guarded):
        for pieces in guarded:
            pieces[-1:] = [Piece("keyword", "if", pieces[-1].span), *pieces[-1].items]
    return chunks


def _is_proviso(pieces: list[Piece]) -> bool:
    end = pieces[-1]
    is_comparison = end.is_group("(") and has_op(end.items, *RELATIONS) and not has_op(end.items, ",")
    return is_comparison and end.spaced and pieces[-2].ends_operand


def _with_argument(pieces: list[Piece], source: Source) -> list[Piece]:
    """`σ = ReLU` is short for `σ(z) = ReLU(z)`."""
    last = pieces[-1]
    is_function = last.kind == "function" or (last.is_letters and function_named(last.text) in ACTIVATIONS)
    if not is_function or last.text in source.names or not is_symbol(pieces[:-2]) or not pieces[-2].is_op("="):
        return pieces
    left, right = (Piece.group("(", [Piece("name", "z", span)], span) for span in (pieces[0].span, last.span))
    return [*pieces[:-2], left, *pieces[-2:], right]


def _carries_on(current: list[Piece], chunk: Chunk, branching: bool, is_latex: bool) -> bool:
    first = chunk.pieces[0]
    if first.is_keyword("if", "else", "otherwise", "or"):
        return True
    if chunk.follows("where"):
        return False
    if branching and not is_equation(chunk.pieces):
        return not has_op(chunk.pieces, "∈") or is_open(current) or chunk.follows("&")
    if chunk.follows(",", ";", "and", "for", "."):
        return False
    if is_open(current) and not (current[-1].kind == "function" and is_equation(chunk.pieces)):  # φ = tanh
        return not is_equation(chunk.pieces) or not chunk.follows("\\\\", "$", "" if is_latex else "\n")
    return first.kind == "op" and not (first.is_op("-") and has_op(chunk.pieces, *RELATIONS, "="))


@rule(SPELLING, r"y = a x + b \quad c", "y = a x + b c", leaves=r"y = a x + b \quad c = 2")
def _part_after_wide_space(current: list[Piece], chunk: Chunk, source: Source) -> None:
    """What follows a wide space and is no statement belongs to the equation before it."""
    spaces = ("quad", " ", "&", "\n", "\\\\") if source.latex else (" ",)
    if chunk.follows(",") and current[-1].kind == chunk.pieces[0].kind == "number":
        span = current[-1].span | chunk.pieces[0].span
        advice = "write decimals with a point, as in 0.5, and thousands without a mark, as in 1000"
        raise FormulaError("a comma stands between two numbers", at=span, help=advice)
    if not all(piece.kind == "break" and piece.text in spaces for piece in chunk.before):
        raise _stray(chunk.pieces, source)
    if chunk.follows("quad"):
        source.guess(extent(chunk.pieces), "part of the equation before it", "remove it if it is a remark", warn=True)
    current += chunk.pieces


def _stray(pieces: list[Piece], source: Source) -> FormulaError:
    span, advice = extent(pieces), "join it to its neighbour with an operator, give it a name with =, or remove it"
    return FormulaError(f"{source.quote(span)} stands apart, but is not an equation", at=span, help=advice)


def _is_in(piece: Piece) -> bool:
    return piece.is_op("∈") or (piece.kind == "word" and piece.text == "in")


def _restricts(space: list[Piece]) -> bool:
    """Whether a set says more than a shape, as `ℝ_+`, `ℕ` and `[0, 1]^d` do."""
    signs = [script for script in space if script.kind == "sub" or script.texts == ["+"]]
    return space[0].text != "R" or bool(signs)


def _declaration(pieces: list[Piece]) -> Statement | None:
    """`W ∈ R^{h×d}` as two groups, of symbols and of sizes."""
    parts = split(pieces, _is_in)
    if len(parts) != 2 or not all(parts):
        return None
    symbols, space = parts
    is_box = len(space) == 2 and space[0].kind == "group" and space[1].kind == "sup"  # [0, 1]^d
    if not is_box and not (space[0].text in _INDEX_SETS and is_symbol(space)):
        return None
    raised = [item for script in space if script.kind == "sup" for item in script.items]
    if len(raised) == 1 and raised[0].is_group("("):
        raised = raised[0].items
    sizes = [] if all(item.is_op("+", "*") for item in raised) else _sizes(raised)
    groups = [Piece.group("(", symbols), Piece.group("(", joined(sizes, ",", space[0].span), extent(space))]
    return Statement("declaration", groups)


def _sizes(raised: list[Piece]) -> list[list[Piece]]:
    pieces: list[Piece] = []
    for piece in raised:  # an x between two sizes is a times sign: 3x5, hxd
        if piece.kind == "word" and len(piece.text) == 3 and piece.text[1] == "x":
            pieces += piece.apart([1, 1])
        else:
            pieces += piece.items if piece.text == "digits" and pieces[-1].text == "x" else [piece]
    return split(pieces, lambda piece: piece.is_op("×", "*", ",") or (piece.text == "x" and len(pieces) > 2))
