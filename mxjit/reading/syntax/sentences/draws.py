"""Tells a symbol that is drawn at random from a model's noise, a prior and a target."""

from __future__ import annotations

from dataclasses import replace

from mxjit.language.vocabulary import GREEK
from mxjit.reading.names import COEFFICIENTS, COUNTERS, NOISE, OTHER_NOISE
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, at, has_op, split, within

_FAMILIES = {
    "normal": "N Normal normal Gaussian",
    "uniform": "U Uniform uniform Unif",
    "gumbel": "Gumbel",
    "bernoulli": "Bernoulli bernoulli Bern",
}
_FAMILY_NAMED = {word: family for family, words in _FAMILIES.items() for word in words.split()}


def as_draw(left: list[Piece], sign: Piece, right: list[Piece], others: list[list[Piece]]) -> list[Piece] | None:
    """The equation for `z ∼ N(μ, σ²)`, if another equation computes with z."""
    family, letter = _FAMILY_NAMED.get(at(right, 0).text), left[0].text
    if not family or len(right) != 2 or not right[1].is_group("(", "["):
        return None
    equations = [split(each, "=") for each in others if has_op(each, "=")]
    users = [sides for sides in equations if _mentions(sides[-1], letter)]
    if len(label := label_of(at(left, 1).items) or "") > 2 and not set(label) <= COUNTERS:  # S_obs is not S
        users = [sides for sides in users if any(label_of(piece.items) == label for piece in within(sides[-1]))]
    arguments = split(right[1].items, lambda piece: piece.is_op(";", "|"))[-1]  # after the z of N(z; μ, σ²)
    is_prior = letter in COEFFICIENTS - NOISE - OTHER_NOISE | {"mu"} or letter in ("U", "V", "A", "B")
    if is_prior and all(not piece.is_letters or piece.text == "I" for piece in within(right[1].items)):
        return None
    ends = (
        sides
        for sides in users
        if at(sides[0], 0).text in ("y", "Y")
        or not any(_mentions(each[-1], at(sides[0], 0).text) for each in equations if each is not sides)
    )
    is_noise = letter in NOISE | OTHER_NOISE and sum(_is_trailing(sides[-1], letter) for sides in ends) == len(users)
    if not users or is_noise or (letter == "u" and left[1:]):
        return None
    return [
        *left,
        replace(sign, text="="),
        Piece("function", f"draw_{family}", right[0].span, True),
        replace(right[1], text="(", items=arguments),
    ]


def _mentions(pieces: list[Piece], letter: str) -> bool:
    """Words are not split yet, so the z of `Wz` is only one of its letters."""
    short = (
        piece.text
        for piece in within(pieces)
        if piece.kind == "word" and len(piece.text) < 3 and piece.text not in GREEK
    )
    return any(piece.text == letter for piece in within(pieces)) or any(letter in text for text in short)


def _is_trailing(pieces: list[Piece], letter: str) -> bool:
    """As in `… + ε`, `… + ε_i + u_j` and `… e^ε`."""
    pieces = [piece for piece in pieces if piece.kind != "sub"]
    while len(pieces) > 2 and pieces[-2].is_op("+") and pieces[-1].is_letters:
        if pieces[-1].text == letter:
            return True
        pieces = pieces[:-2]
    return at(pieces, len(pieces) - 2).text in ("e", "exp") and at(pieces[-1].items, 0).text == letter
