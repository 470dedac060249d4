"""Finds the round brackets that hold a position, and so are subscripts: `y(t-1)`, `P(i)`, `p(2)`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from mxjit.language.vocabulary import FUNCTION_LETTERS, SYMBOL_FUNCTIONS
from mxjit.reading.names import COUNTERS
from mxjit.reading.rules import STRUCTURE, rule
from mxjit.reading.syntax.pieces import Piece, at, base_of, has_op, is_symbol, levels, split
from mxjit.reading.syntax.symbols.entries import are_indices, as_subscript
from mxjit.reading.syntax.symbols.passage import Passage, Place
from mxjit.reading.syntax.symbols.sides import left_bracket

_STEPS = frozenset("tnk")


def strides_on_the_left(text: Passage) -> None:
    """A left side such as `PE(pos, 2i)` or `PE_{(pos, 2i)}` sets entries, and a word in it is one index."""
    lefts = [split(each, "=")[0] for each in text.equations()]
    strided = {name for name, count in Counter(at(left, 0).text for left in lefts).items() if count > 1}
    for left in lefts:
        script = at(left, 1)
        items = script.items[0].items if len(script.items) == 1 and script.items[0].is_group("(") else script.items
        parts = split(items, ",")
        has_stride = any(at(part, 0).kind == "number" and at(part, 1).is_letters for part in parts)
        if len(left) == 2 and left[0].is_letters and parts[1:] and has_stride and left[0].text in strided:
            script.kind, script.text, script.items = "sub", "positions", items
            text.source.names.update([left[0].text, *(part[0].text for part in parts if is_symbol(part))])
    text.find_levels()


@rule(STRUCTURE, "h(t) = a h(t-1) + x(t)", "h_t = a h_{t-1} + x_t", leaves="h(t) = a(t-1) + b")
def step_in_brackets(text: Passage) -> None:
    """Round brackets hold a step where a function reads its own past, or a signal at the same step."""
    heads = [(each[0].text, bracket) for each in text.equations() if (bracket := left_bracket(each))]
    steps = _STEPS & {bracket.items[0].text for _, bracket in heads if are_indices(bracket.items, _STEPS)}
    if not steps:
        return
    uses = [
        (level, index, bracket)
        for level, index, bracket in _brackets(text, "(")
        if not bracket.spaced and are_indices(bracket.items, steps) and not has_op(bracket.items, ",")
        if _base(level, index).text not in SYMBOL_FUNCTIONS
    ]
    recurs = any(
        _base(level, index).text == equation[0].text and has_op(piece.items, "-", "+")
        for equation in text.equations()
        for level in levels(equation)
        for index, piece in enumerate(level)
        if piece.is_group("(") and are_indices(piece.items, steps)
    )
    defined = {name for name, _ in heads}
    if recurs or any(len(each.items) == 1 and _base(level, index).text not in defined for level, index, each in uses):
        _lower(uses, "a step of a sequence", text, warn=not recurs)


@rule(STRUCTURE, "y = ∑_{i,j} K(i, j) x(i, j)", "y = ∑_{i,j} K_{ij} x_{ij}", leaves="y = ∑_i max(i, x_i)")
def cell_in_brackets(text: Passage) -> None:
    """Brackets around several indices are subscripts throughout, if a sum runs over one of them."""
    summed = _summed(text)
    lefts = (split(bracket.items, ",") for each in text.equations() if (bracket := left_bracket(each)))
    on_left = {part[0].text for parts in lefts for part in parts if len(part) == 1}
    strides = text.given - on_left

    def is_cell(base: Piece, bracket: Piece) -> bool:
        # Nothing else can stand in brackets after an array that the caller names.
        is_array = base.text in text.given or is_left(base)
        letters = COUNTERS | summed | ((on_left | strides) if is_array else set())
        signs = ",+-*×·" if is_array else ",+-"
        return all(each.text in letters or each.text.isdigit() or each.is_op(*signs) for each in bracket.items)

    def is_left(base: Piece) -> bool:
        return any(each[0] is base for each in text.equations())

    brackets = _brackets(text, "(", "[") if summed else ()
    uses = [each for each in brackets if has_op(each[2].items, ",") and is_cell(_base(*each[:2]), each[2])]
    if any(item.text in summed for _, _, bracket in uses for item in bracket.items):
        _lower(uses, "an entry", text)


@rule(STRUCTURE, "y = ∑_i w(i) x(i)", "y = ∑_i w_i x_i", leaves="y = a(2) x")
def entry_in_brackets(text: Passage) -> None:
    """Round brackets are a subscript around a sum's index, and around the numbers of MATLAB's `p(1) + p(2)*x`."""
    uses = [
        (level, index, bracket)
        for level, index, bracket in _brackets(text, "(")
        if bracket.items and not bracket.spaced and level[index - 1].kind == "name"
        if level[index - 1].text not in (*text.functions, *SYMBOL_FUNCTIONS)
    ]
    summed = _summed(text) if uses else set()
    numbers: dict[str, set[str]] = {}
    for level, index, bracket in uses:
        if len(bracket.items) == 1 and bracket.items[0].text.isdigit():
            numbers.setdefault(level[index - 1].text, set()).add(bracket.items[0].text)
    for level, index, bracket in uses:
        base, held = level[index - 1].text, {item.text for item in bracket.items} - {","}
        counted = numbers.get(base, set())
        is_summed = held <= summed and base not in (*FUNCTION_LETTERS, *summed)
        if is_summed or (held <= counted and (text.source.code or len(counted) > 1)):
            _lower([(level, index, bracket)], "an entry", text)


def _brackets(text: Passage, *openers: str) -> list[Place]:
    """Those that follow a symbol. A square one after a space holds a list."""
    groups = (each for each in text.places("group") if each[2].text in openers and _base(*each[:2]).kind == "name")
    return [each for each in groups if each[2].text == "(" or not each[2].spaced]


def _lower(brackets: Iterable[Place], reading: str, text: Passage, *, warn: bool = False) -> None:
    for level, index, bracket in brackets:
        span = _base(level, index).span | bracket.span
        text.source.guess(span, reading, "put · before the bracket for a product", warn=warn)
        level[index] = as_subscript(bracket)


def _summed(text: Passage) -> set[str]:
    scripts = (at(level, index + 1) for level, index, _ in text.places("reduction"))
    ranges = (split(script.items, ",") for script in scripts if script.kind == "sub")
    return {part[0].text for parts in ranges for part in parts if part}


def _base(pieces: list[Piece], index: int) -> Piece:
    """The symbol that the piece at `index` follows, looking past a subscript."""
    return at(pieces, base_of(pieces, index))
