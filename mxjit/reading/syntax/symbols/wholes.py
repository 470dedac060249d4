"""Settles what only the look of the whole text tells about a word, before any is split into letters."""

from __future__ import annotations

from collections import Counter
from itertools import groupby, pairwise

from mxjit.language.vocabulary import GREEK, function_named, is_wordlike
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol

_ESTIMATES = ("predicted", "estimated", "expected", "fitted")


def settle_wholes(everything: list[list[Piece]], source: Source) -> None:
    _find_times_signs(everything, source)
    words = [piece for level in everything for piece in level if piece.is_letters and len(piece.text) > 1]
    if words:
        _settle_cases(everything, source)
        _doubt_fonts(everything, source)
        counts = Counter(piece.text for piece in words)
        for level in everything:
            _drop_estimate(level)
            _name_species(level, source)
            level[:] = _with_phrases(level, counts, source)


def _find_times_signs(everything: list[list[Piece]], source: Source) -> None:
    """In `length x width`, x stands between two operands wherever it is, and once before a word or a number."""
    uses = [
        (at(level, index - 1), piece, at(level, index + 1))
        for level in everything
        for index, piece in enumerate(level)
        if piece.kind == "word" and piece.text == "x"
    ]
    between = all(left.ends_operand and x.spaced and right.spaced and right.starts_operand for left, x, right in uses)
    before_word = any(
        right.kind == "number"
        or right.text in source.names
        or (
            right.is_letters
            and right.text not in GREEK
            and not function_named(right.text)
            and (len(right.text) > 2 or right.text == "X")
        )
        for _, _, right in uses
    )
    if between and before_word and "x" not in source.names:
        source.guess(uses[0][1].span, "a times sign", "put · around x if it is the symbol", warn=True)
        for _, x, _ in uses:
            x.kind, x.text = "op", "×"


def _settle_cases(everything: list[list[Piece]], source: Source) -> None:
    """Prism and spreadsheets ignore case, so `HillSlope` and `Hillslope` are one."""
    first: dict[str, str] = {}
    for piece in (piece for level in everything for piece in level if piece.kind == "word"):
        if len(piece.text) > 4 and piece.text[0].isupper() and not function_named(piece.text):
            spelling = first.setdefault(piece.text.lower(), piece.text)
            if spelling != piece.text and not {spelling, piece.text} <= source.names:
                source.guess(piece.span, spelling, "rename it if it is another symbol", warn=True)
                piece.text = spelling


def _doubt_fonts(everything: list[list[Piece]], source: Source) -> None:
    r"""Where even single letters are upright, as some publishers set them, `\text{kt}` need not be one name."""
    upright = [piece for level in everything for piece in level if piece.upright and piece.kind == "name"]
    if len({piece.text for piece in upright if len(piece.text) == 1} - {"e", "d", "E", "T"}) > 1:
        for piece in upright:
            if len(piece.text) < 4 and piece.text not in (*GREEK, *source.names) and piece.text.isascii():
                piece.kind = "word" if piece.text.isalpha() and len(piece.text) > 1 else piece.kind


def _drop_estimate(level: list[Piece]) -> None:
    """`Predicted price = …` predicts the price."""
    first = at(level, 0)
    word, _, rest = first.text.partition("_")
    if first.is_letters and word.lower() in _ESTIMATES and has_op(level[1:5], "="):
        if rest and first.written == " ":
            first.text = rest
        elif not rest and level[1].is_letters:
            del level[0]


def _name_species(level: list[Piece], source: Source) -> None:
    """`[HA]` and `[NO_2]`, unlike `exp[AB]` and `E[XY]`."""
    for before, bracket in pairwise([at(level, -1), *level]):
        word = at(bracket.items, 0)
        applies = function_named(before.text) is not None or (before.text == "E" and not bracket.spaced)
        spelt = word.kind == "word" and len(word.text) > 1 and word.text[0].isupper() and "X" not in word.text
        if (
            spelt
            and bracket.is_group("[")
            and is_symbol(bracket.items)
            and not applies
            and word.text not in source.names
        ):
            source.guess(bracket.span, "one concentration", "put spaces between the letters for a product")
            word.kind = "name"


def _with_phrases(level: list[Piece], counts: Counter[str], source: Source) -> list[Piece]:
    """`Blood pressure = β_0 + β_1 × body mass`: words in a row are one name where no coefficient is among them."""

    def is_plain(piece: Piece) -> bool:
        is_new = piece.kind == "word" and counts[piece.text] == 1 and piece.text not in source.names
        return is_new and piece.text not in GREEK and not function_named(piece.text)

    done: list[Piece] = []
    for plain, run in groupby(level, is_plain):
        words, before = list(run), at(done, len(done) - 1)
        is_left = not done and at(level, len(words)).is_op("=")
        ends = [len(word.text) > 2 and (is_wordlike(word.text) or word.text.istitle()) for word in words]
        if (
            plain
            and len(words) > 1
            and ends[0]
            and ends[-1]
            and (before.kind == "sub" or before.is_op("×", "·", "*") or is_left)
        ):
            source.guess(extent(words), "one name", "put · between them for a product", warn=bool(done))
            words = [Piece("name", "_".join(word.text for word in words), extent(words), words[0].spaced)]
        done += words
    return done
