"""The scripts that are part of a symbol's name, and the name that they give it."""

from __future__ import annotations

from mxjit.language.vocabulary import GREEK, function_named
from mxjit.reading.syntax.pieces import Piece, at

_SIGN_LABELS = {"+": "plus", "-": "minus", "*": "star", "∞": "inf", "'": "prime"}


def label_of(items: list[Piece]) -> str | None:
    """The text that a subscript adds to a name, unless it is an expression such as `t - 1`."""
    texts = [item.text for item in items]
    if texts == ["1", "/", "2"]:
        return "half"
    parts = [""]
    for index, item in enumerate(items):
        if item.is_op(","):
            parts.append("")
        elif item.kind == "sub" or item.is_group("{"):
            if (inner := label_of(item.items)) is None:
                return None
            parts[-1] += "_" + inner if item.kind == "sub" and item.text != "digits" else inner
        elif item.kind == "sup" and index and item.texts in (["2"], ["3"]):  # β_{age^2}
            parts[-1] += item.items[0].text
        elif item.is_op("×", "·", "*", ":", "/", "-", "→") and _joins_words(items, index):  # β_{age × sex}
            parts.append("")
        elif item.text in _SIGN_LABELS and (index in (0, len(items) - 1)) and len(items) <= 2:
            parts[-1] += _SIGN_LABELS[item.text]
        elif item.kind in ("number", "word", "name", "function", "keyword"):
            parts[-1] += item.text.rstrip(".")
        else:
            return None
    return ("" if all(len(part) == 1 for part in parts) else "_").join(parts) if all(parts) else None


def _joins_words(items: list[Piece], index: int) -> bool:
    neighbours = at(items, index - 1), at(items, index + 1)
    is_arrow = items[index].is_op("→") and all(each.starts_operand for each in neighbours)
    return is_arrow or all(
        each.is_letters and len(each.text) > 2 and each.text not in (*GREEK, "ell") for each in neighbours
    )


def _script_label(script: Piece) -> str | None:
    if script.kind == "sup" and len(script.items) == 1 and script.items[0].is_group("(", "["):
        inside = script.items[0].items
        return inside[0].text if len(inside) == 1 and inside[0].text.isdigit() else None
    return script.text or None if script.kind == "sub" else None


def count_labels(pieces: list[Piece], index: int) -> int:
    """How many scripts after the symbol at `index` can be part of its name."""
    count = 0
    while _script_label(at(pieces, index + 1 + count)):
        count += 1
    return count


def key_at(pieces: list[Piece], index: int) -> str:
    """The name of the symbol or function at `index`, with its labels."""
    piece = at(pieces, index)
    stem = function_named(piece.text) if piece.kind == "function" else None
    labels = (_script_label(script) or "" for script in pieces[index + 1 : index + 1 + count_labels(pieces, index)])
    return "_".join([stem or piece.text, *labels]) if piece.kind in ("name", "function") else ""


def name_of(pieces: list[Piece]) -> str:
    """`x_1` for letters with their subscripts, and nothing for any other pieces."""
    labels = [label_of(each.items) if each.kind == "sub" else None for each in pieces[1:]]
    return "_".join([pieces[0].text, *map(str, labels)]) if pieces and pieces[0].is_letters and all(labels) else ""
