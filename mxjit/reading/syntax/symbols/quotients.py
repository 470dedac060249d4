"""Finds symbols with their primes and dots, and Leibniz's quotients such as `d²x/dt²`."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from mxjit.ir.errors import Span
from mxjit.language.vocabulary import GREEK
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, at, extent, is_symbol

DOTS = {"dot": 1, "ddot": 2}


@dataclass
class Use:
    """A symbol with all that belongs to it, which fills `level[start:end]`."""

    level: list[Piece]
    start: int
    end: int
    symbol: list[Piece]
    order: int = 0
    # Only Leibniz's notation has one.
    variable: Piece | None = None

    @property
    def key(self) -> str:
        """The name, but without a subscript that may be an index."""
        label = label_of(at(self.symbol, 1).items)
        return self.symbol[0].text + ("" if label in (None, *"ijk") else f"_{label}")

    @property
    def span(self) -> Span:
        return extent(self.level[self.start : self.end])

    @property
    def bracket(self) -> Piece | None:
        after = at(self.level, self.end)
        return after if after.is_group("(") and after.items else None

    @property
    def is_left_side(self) -> bool:
        return not self.start and at(self.level, self.end + bool(self.bracket)).is_op("=")


def symbol_at(level: list[Piece], index: int) -> Use | None:
    """`y_1`, `[S]`, `y_1'` or `ẋ`."""
    piece, end = at(level, index), index + 1
    symbol = list(piece.items) if piece.is_group("[") and is_symbol(piece.items) else [piece]
    if not symbol[0].is_letters or any(each.kind == "sup" for each in symbol):
        return None
    stem, _, accent = symbol[0].text.rpartition("_")
    order = DOTS.get(accent, 0) if stem else 0
    symbol[0] = replace(symbol[0], text=stem) if order else symbol[0]
    while at(level, end).kind == "sub" or at(level, end).is_op("'"):
        symbol += [level[end]] if level[end].kind == "sub" else []
        order += level[end].kind == "op"
        end += 1
    return Use(level, index, end, symbol, order)


def uses_in(level: list[Piece], quotients: list[Use]) -> Iterator[Use]:
    """The symbols of a level, apart from those in Leibniz's quotients."""
    spans = [each.span for each in quotients]
    for index, piece in enumerate(level):
        if not any(span.start <= piece.span.start < span.end for span in spans) and (use := symbol_at(level, index)):
            yield use


def _order_at(level: list[Piece], index: int) -> int | None:
    script = at(level, index)
    digits = "".join(script.texts) if script.kind == "sup" or script.text == "digits" else ""
    return int(digits) if len(digits) == 1 and digits.isdecimal() and int(digits) > 1 else None


def _differential(level: list[Piece], index: int, names: Set[str]) -> Use | None:
    """`dS`, `d²x`, `d[S]` or `dS(t)`, or a lone `d`, whose symbol is empty."""
    first = at(level, index)
    if not first.is_letters or first.text[0] != "d":
        return None
    if first.text != "d":
        if first.text in (*names, *GREEK) or (first.kind == "name" and not first.upright):
            return None
        letters = first.cut(1)[1]
        use = symbol_at([letters, *level[index + 1 :]], 0)
        return use and Use(level, index, index + use.end, use.symbol, 1) if use and not use.order else None
    order = _order_at(level, index + 1)
    place = index + 1 + bool(order)
    if (bracket := at(level, place)).is_group("(") and is_symbol(bracket.items):
        return Use(level, index, place + 1, bracket.items, order or 1)
    use = symbol_at(level, place)
    symbol, end = (use.symbol, use.end) if use and not use.order else ([], place)
    return Use(level, index, end, symbol, order or 1)


def _quotient(top: Use | None, bottom: Use | None) -> Use | None:
    """The top, if the two are differentials of one order. It then ends where the bottom does."""
    if not (top and bottom and bottom.symbol) or bottom.order > 1:
        return None
    variable, *scripts = bottom.symbol
    order = _order_at(bottom.level, bottom.end - len(scripts))
    if (order or 1) != top.order or scripts[bool(order) :] or (len(variable.text) > 4 and variable.text not in GREEK):
        return None
    return replace(top, end=bottom.end - len(scripts) + bool(order), variable=replace(variable, kind="name"))


def _ends_at(top: Use | None, end: int) -> bool:
    """It may have the `(t)` of `dS(t)` before that."""
    return top is not None and top.end + (top.bracket is not None and is_symbol(top.bracket.items)) == end


def quotients_in(level: list[Piece], names: Set[str]) -> Iterator[Use]:
    for index, piece in enumerate(level):
        found = None
        if is_fraction(piece):
            above, below = piece.items[0].items, piece.items[2].items
            top = _differential(above, 0, names)
            found = _quotient(top, _differential(below, 0, names)) if _ends_at(top, len(above)) else None
            found = (
                replace(found, level=level, start=index, end=index + 1) if found and found.end == len(below) else None
            )
        elif piece.is_op("/"):
            tops = (_differential(level, start, names) for start in range(max(0, index - 6), index))
            found = _quotient(
                next((top for top in tops if _ends_at(top, index)), None), _differential(level, index + 1, names)
            )
        if found and not found.symbol:  # d/dt S
            after = at(level, found.end)
            operand = symbol_at(after.items, 0) if after.is_group("(") and is_symbol(after.items) else None
            operand = replace(operand, end=found.end + 1) if operand else symbol_at(level, found.end)
            found = replace(found, end=operand.end, symbol=operand.symbol) if operand and not operand.order else None
        if found:
            yield found


def is_fraction(piece: Piece) -> bool:
    return piece.is_group("") and piece.texts == ["", "/", ""]
