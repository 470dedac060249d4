"""Gives the limits of a sum one form, `∑_{i=1}^{n}`, however they were written."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.names import COUNTERS
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, levels, split, within

_SIGNS = {"sum": "sum", "Sum": "sum", "Sigma": "sum", "prod": "prod", "Product": "prod", "Pi": "prod"}


def settle_limits(pieces: list[Piece], source: Source) -> None:
    for level in levels(pieces):
        for index in reversed([index for index, piece in enumerate(level) if piece.text in _SIGNS]):
            sign = replace(level[index], kind="reduction", text=_SIGNS[level[index].text])
            after = at(level, index + 1)
            if after.kind == "sub":
                _sum_over_named_set(after, source)
                _in_subscript(level, index, sign)
            elif after.is_group("(", "[") and (limits := _range(after.items)):  # Σ(i=1 to n) x_i
                level[index : index + 2] = [sign, *limits]
            elif after.is_group("(", "[") and (inside := _generator(after) or _last_argument(after)):
                level[index : index + 2] = [Piece.group("", [sign, *inside], sign.span | after.span, sign.spaced)]
            elif level[index].kind == "reduction" or level[index].text == "Sigma":
                _on_the_line(level, index, sign)


def _scripts(index: list[Piece], lower: list[Piece], upper: list[Piece], span: Span) -> list[Piece]:
    below = Piece("sub", "", span, items=[*index, Piece.op("=", span), *lower])
    return [below, Piece("sup", "", span, items=upper)] if upper else [below]


def _range(items: list[Piece]) -> list[Piece] | None:
    """`i = 1, …, n`, `i = 1..n`, `i = 1:n` and `i = 1 to n`."""
    if not at(items, 0).is_letters or not at(items, 1).is_op("="):
        return None
    parts = split(items[2:], lambda piece: piece.is_op("...", ":", "→") or (piece.is_letters and piece.text == "to"))
    if len(parts) != 2:
        return None
    lower, upper = ([each for each in split(part, ",") if each] for part in parts)
    steps = [each[0].text for each in lower]
    counts_up = len(lower) == 1 or steps in (["0", "1"], ["1", "2"], ["0", "1", "2"], ["1", "2", "3"])
    return _scripts(items[:1], lower[0], upper[0], extent(items)) if counts_up and len(upper) == 1 else None


@rule(STRUCTURE, "y = ∑_{i ∈ S} x_i", "y = ∑_i x_i", leaves="y = ∑_{i=1}^3 x_i", data={"x": (3,)})
def _sum_over_named_set(script: Piece, source: Source) -> None:
    """A set that is only a letter holds every value of its index. `ℕ` and `ℤ` are refused."""
    indices, *sets = split(script.items, "∈")
    name = sets[0][0].text if len(sets) == 1 and len(sets[0]) == 1 and sets[0][0].is_letters else ""
    if indices and name and name not in ("N", "Z", "R", indices[0].text.upper(), *source.names):
        advice = "multiply by a mask to leave some out"
        source.guess(extent(script.items), f"every {source.quote(extent(indices))}", advice, warn=True)
        script.items = indices


def _in_subscript(level: list[Piece], index: int, sign: Piece) -> None:
    script = level[index + 1]
    if len(script.items) > 1 and script.items[0].text in ("for", "all"):  # ∀i
        del script.items[0]
    if limits := _range(script.items):
        level[index : index + 2] = [sign, *limits]
    elif [item.kind for item in script.items] == ["number"] and at(level, index + 2).kind == "sup":  # ∑_1^n x_i
        scripts = (piece for piece in within(level[index + 3 : index + 30]) if piece.kind == "sub")
        counters = {item.text: item for script in scripts for item in script.items if item.text in COUNTERS}
        if len(counters) == 1 and level[index].kind == "reduction":
            level[index + 1 : index + 2] = _scripts(list(counters.values()), script.items, [], script.span)


def _on_the_line(level: list[Piece], index: int, sign: Piece) -> None:
    """A PDF gives `∑ni=1` or `∑i=1n`, and a chat `∑ i=1 to n`."""
    letters, equals, lower, after = (at(level, index + offset) for offset in range(1, 5))
    is_limit = letters.kind == "word" and len(letters.text) <= 2 and equals.is_op("=") and not equals.spaced
    if not is_limit or lower.kind != "number":
        return
    upper, counter = letters.cut(len(letters.text) - 1)
    end, top = index + 4, [upper] if upper.text else []
    if after.text == "to":
        end, top = index + 6, level[index + 5 : index + 6]
    elif not top and after.kind == "word" and not after.spaced:
        upper, rest = after.cut(1)
        top, level[end : end + 1] = [upper], [replace(rest, spaced=True)] if rest.text else []
    level[index:end] = [sign, *_scripts([counter], [lower], top, letters.span | lower.span)]


def _last_argument(bracket: Piece) -> list[Piece] | None:
    """`sum(a_i x_i, i = 1..n)`, and `(…, (i, 1, n))` or `[…, {i, 1, n}]` from computer algebra."""
    body, *rest = split(bracket.items, ",")
    if len(rest) != 1 or not body:
        return None
    parts = split(rest[0][0].items, ",") if len(rest[0]) == 1 else []
    is_triple = len(parts) == 3 and all(parts) and is_symbol(parts[0])
    limits = _scripts(parts[0], parts[1], parts[2], rest[0][0].span) if is_triple else _range(rest[0])
    return limits and [*limits, Piece.group("", body)]


def _generator(bracket: Piece) -> list[Piece] | None:
    """Python's `sum(a[k] * x**k for k in range(n))` runs from 0 to n - 1."""
    items = bracket.items[0].items if len(bracket.items) == 1 else bracket.items
    if len(items) < 6 or [items[-5].text, items[-3].text, items[-2].text] != ["for", "in", "range"]:
        return None
    body, span = items[:-5], items[-1].span
    *start, stop = split(items[-1].items, ",")
    picks = any(piece.is_group("[") for piece in within(body))
    if len(start) > 1 or not stop or has_op(body, ",") or (start and (picks or not start[0])):
        raise FormulaError("only range(n) can pick entries, and no range can have a step", at=span)
    is_length = stop[0].text == "len" and len(stop) == 2
    last = [] if is_length else [*stop, Piece.op("-", span), Piece.number(1, span)]
    first = start[0] if start else [Piece.number(0, span)]
    return [*_scripts([items[-4]], first, last, span), Piece.group("", body)]
