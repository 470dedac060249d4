"""Folds the many ways to type a character into one, and remembers where each came from."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

# Characters that look like, or mean the same as, the key.
_ALIKE = {
    "-": "−–—‐‑‒―﹣˗",
    "*": "∗⁎✱⋆",
    "·": "⋅∙•・",
    "×": "✕⨯✖",
    "/": "∕⁄÷",
    "'": "′’ʹʼ´‘",
    "''": "″",
    '"': "“”",
    "|": "∣│ǀ",
    "‖": "∥",
    "⊙": "∘○◦⨀",
    "^": "ˆ",
    "⟨": "〈〈",
    "⟩": "〉〉",
    "[": "⟦【",
    "]": "⟧】",
    "{": "〖⎧",
    "}": "〗",
    "<=": "≤⩽≦",
    ">=": "≥⩾≧",
    "!=": "≠",
    "=": "≈≃≔≡≜≝←",
    "...": "…⋯",
    "∈": "∊",
    "Δ": "∆",
    "\n": "\u2028\u2029\x85",
    " ": "⎨⎩⎪∴▒\u2062",
    ",": "\u2063、",
    ".": "。",
    "": "\u20d7\u20d1\ufe0f",  # arrows over vectors
    "\u0304": "\u0305",
    "ℓ": "ℓ",
    "ℏ": "ħℏ",
    "𝔼": "𝔼",
    "i": "ı𝚤",
    "j": "ȷ𝚥",
    "α": "ɑ",
    "ε": "ɛ",
}
_FOLDED = {char: plain for plain, chars in _ALIKE.items() for char in chars}
# Cyrillic and Greek letters that are drawn like Latin ones.
_FOLDED |= zip("аеорсухіАВЕКМНОРСТХΑΒΕΖΗΙΚΜΝΟΡΤΧο", "aeopcyxiABEKMHOPCTXABEZHIKMNOPTXo", strict=True)

_RAISED_POINT = re.compile("(?<=[⁰¹²³⁴-⁹])[·˙⋅.](?=[⁰¹²³⁴-⁹])")


def normalise(text: str) -> tuple[str, list[int]]:
    """The folded text, with `x²` as `x^{2}`, and for each of its characters an offset into `text`."""
    if text.isascii():
        return text, list(range(len(text)))
    marked = [_fold(char) for char in text]
    for point in _RAISED_POINT.finditer(text):
        marked[point.start()] = ("^", ".")
    parts: list[tuple[str, int]] = []
    for script, members in groupby(range(len(text)), key=lambda offset: marked[offset][0]):
        run = [(marked[offset][1], offset) for offset in members]
        if script == "^" and [plain for plain, _ in run] == ["T"]:
            run = [("ᵀ", run[0][1])]
        elif script:
            run = [(script + "{", run[0][1]), *run, ("}", run[-1][1])]
        parts += run
    return "".join(plain for plain, _ in parts), [offset for plain, offset in parts for _ in plain]


@lru_cache(maxsize=4096)
def _fold(char: str) -> tuple[str, str]:
    """Whether the character is raised (^) or lowered (_), and its plain form."""
    if char in _FOLDED:
        return "", _FOLDED[char]
    if unicodedata.category(char) == "Cf":
        return "", ""
    if char == "ᐟ":
        return "^", "/"
    tag = unicodedata.decomposition(char).partition(" ")[0]
    plain = "".join(_FOLDED.get(part, part) for part in unicodedata.normalize("NFKD", char))
    if tag == "<fraction>":
        return "", "{" + plain + "}"
    return {"<super>": "^", "<sub>": "_"}.get(tag, ""), plain
