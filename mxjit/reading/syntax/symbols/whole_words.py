"""Settles what only the look of the whole text tells about a word, before any is split into letters."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import groupby

from mxjit.language.vocabulary import GREEK, function_named, is_wordlike
from mxjit.reading.names import FEATURES
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, last
from mxjit.reading.syntax.symbols.passage import Passage

_ESTIMATES = ("predicted", "estimated", "expected", "fitted")


@rule(SPELLING, "f(t) = 2 x 10^3 t", "f(t) = 2 × 10^3 t", leaves="y = 2 x t")
def x_as_times(text: Passage) -> None:
    """An x is a times sign in `2 x 10³`, and if it is always spaced between operands and once before a quantity."""
    source, xs = text.source, [place for place in text.places("word") if place[2].text in FEATURES]
    uses = [(at(level, index - 1), x, at(level, index + 1)) for level, index, x in xs]
    tens = [(left, x, right) for left, x, right in uses if left.kind == right.kind == "number" and right.text == "10"]
    uses = [use for use in uses if use[1].text == "x"]
    between = all(left.ends_operand and x.spaced and right.spaced and right.starts_operand for left, x, right in uses)

    def is_quantity(piece: Piece) -> bool:
        is_word = piece.is_letters and (len(piece.text) > 2 or piece.text == "X") and _is_plain(piece.text)
        return is_word or piece.kind == "number" or piece.text in source.names

    if between and any(is_quantity(right) for _, _, right in uses) and "x" not in source.names:
        source.guess(uses[0][1].span, "a times sign", "put · around x if it is the symbol", warn=True)
        for _, x, _ in uses:
            x.kind, x.text = "op", "×"
    for number, x, ten in (each for each in tens if each[1].kind == "word"):
        source.guess(number.span | ten.span, f"{number.text} × 10", "put · around x if it is the symbol")
        x.kind, x.text = "op", "×"


def _is_plain(word: str) -> bool:
    return word not in GREEK and not function_named(word)


@rule(SPELLING, "y = HillSlope x^Hillslope", "y = HillSlope x^HillSlope", leaves="y = x^Top - top")
def case_of_long_word(text: Passage) -> None:
    """Long capitalised words that differ only in case are one name, as in Prism and spreadsheets."""
    first: dict[str, str] = {}
    for _, _, piece in text.places("word"):
        if len(piece.text) > 4 and piece.text[0].isupper() and not function_named(piece.text):
            spelling = first.setdefault(piece.text.lower(), piece.text)
            if spelling != piece.text and not {spelling, piece.text} <= text.source.names:
                text.source.guess(piece.span, spelling, "rename it if it is another symbol", warn=True)
                piece.text = spelling


def doubt_fonts(text: Passage) -> None:
    r"""Where even single letters are upright, as some publishers set them, `\text{kt}` need not be one name."""
    upright = [piece for _, _, piece in text.places("name") if piece.upright]
    if len({piece.text for piece in upright if len(piece.text) == 1} - {"e", "d", "E", "T"}) > 1:
        for piece in upright:
            if 1 < len(piece.text) < 4 and piece.text not in (*GREEK, *text.source.names) and piece.text.isascii():
                piece.kind = "word" if piece.text.isalpha() else piece.kind


@rule(SPELLING, "y = x/[HA]", "y = x/`HA`", leaves="y = exp[Ax]")
def species_in_brackets(text: Passage) -> None:
    """Capitalised letters alone in square brackets are one concentration, as in `[HA]` and `[NO_2]`."""
    for level, index, bracket in text.places("group"):
        word, before = at(bracket.items, 0), at(level, index - 1)
        spelt = word.kind == "word" and len(word.text) > 1 and word.text[0].isupper() and "X" not in word.text
        applies = function_named(before.text) or (before.text == "E" and not bracket.spaced)
        is_alone = bracket.text == "[" and is_symbol(bracket.items)
        if spelt and is_alone and not applies and word.text not in text.source.names:
            text.source.guess(bracket.span, "one concentration", "put spaces between the letters for a product")
            word.kind = "name"


@rule(SPELLING, "y = x × body mass", "y = x × `body_mass`", leaves="y = x body mass")
def phrase_as_name(text: Passage) -> None:
    """Words in a row are one name on the left side, or after a coefficient's sign or subscript."""
    counts = Counter(piece.text for _, _, piece in text.places("word", "name"))

    def is_new(piece: Piece) -> bool:
        is_only = piece.kind == "word" and counts[piece.text] == 1
        return is_only and piece.text not in text.source.names and _is_plain(piece.text)

    for level in text.levels if max(map(len, counts), default=0) > 2 else ():
        _estimate_names_result(level, text.source)
        done: list[Piece] = []
        for new, run in groupby(level, is_new):
            words, before = list(run), last(done)
            is_left = not done and at(level, len(words)).is_op("=")
            stands = is_left or before.kind == "sub" or before.is_op("×", "·", "*")
            ends = (word.text for word in (words[0], words[-1]))
            if new and words[1:] and stands and all(end[2:] and (is_wordlike(end) or end.istitle()) for end in ends):
                text.source.guess(extent(words), "one name", "put · between them for a product", warn=bool(done))
                words = [Piece("name", "_".join(word.text for word in words), extent(words), words[0].spaced)]
            done += words
        level[:] = done


@rule(ROLE, "Predicted price = a x", "price = a x", leaves="y = predicted x")
def _estimate_names_result(level: list[Piece], source: Source) -> None:
    """`Predicted price = …` predicts the price."""
    first = at(level, 0)
    word, _, rest = first.text.partition("_")
    is_estimate = first.is_letters and word.lower() in _ESTIMATES and has_op(level[1:5], "=")
    if is_estimate and (first.written == " " if rest else level[1].is_letters):
        source.guess(first.span, "a description, and no part of the name", "put a name between backticks")
        level[:1] = [replace(first, text=rest)] if rest else []
