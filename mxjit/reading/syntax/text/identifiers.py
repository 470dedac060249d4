"""How far a name reaches past its letters, and the modules that may stand before it."""

from __future__ import annotations

import re

from mxjit.language.vocabulary import ACCENTS, GREEK, LAYERS, function_named
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import Kind

# What stands before a dot only to say where a function or a value is kept.
_MODULES = (
    "np|numpy|torch|math|Math|jnp|jax|lax|nn|tf|scipy|sympy|stats|special|linalg|functional|self|this|keras|"
    "activations|backend|paddle|mpmath|cmath|std|TMath|df|data|dat|params|pars|cfg|config|args"
)
# These could be symbols in a product such as `F.x`, so they count only before a call.
_SHORT_MODULES = r"(?:sp|sym|cp|xp|mx|pt|pm|tt|ops|F(?!\.(?:exp|sin|cos|ln|log|sqrt)\b))(?=\.(?:\w{3,40}[(.]|pi\b))"
MODULE = rf"(?:(?:{_MODULES}|{_SHORT_MODULES})(?:\.|::)(?=_*[A-Za-z])(?!T\b))+"

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:(?:\\?_|-(?=ReLU|odds))[A-Za-z0-9]+)*")
_SNAKE_CASE = re.compile(r"([A-Za-z]{3,})_(?![ijkl]+\b)([A-Za-z]{2,})\w*|\w+\\_[\w\\]+")
_BRACKET_NEXT = re.compile(r"\s*(?:[(\[}]|\\left)|\.\(")
_WITHIN_NAME = re.compile(r"[A-Za-z_][0-9]*\Z")
_NORMAL = re.compile(r"norm\.([cp]df)\b")
# Words that mean one thing only in torch.nn.functional.
_FUNCTIONAL = {"linear": "affine", "normalize": "normalize_along"}


def read_word(text: str, start: int, end: int, latex: bool, module: str) -> tuple[Kind, str, int]:
    """A run of letters, or the whole identifier if that is a function (`log1p`) or a name in snake case."""
    inside = start > 0 and not text[start - 1].isalpha() and _WITHIN_NAME.search(text, max(0, start - 20), start)
    identifier = None if inside else _IDENTIFIER.match(text, start, start + 80)
    if identifier and identifier.end() > end:
        spelt = identifier[0].replace("\\", "")
        called = _BRACKET_NEXT.match(text, identifier.end()) or spelt in ("log2", "log10")
        if called and (function_named(spelt) or library_name(spelt)) and not re.fullmatch("exp_2|log_.{1,2}", spelt):
            return "function", spelt, identifier.end() + text.startswith(".(", identifier.end())
        if function_named(layer := spelt.partition("_")[0]) in LAYERS and not layer.isalpha():  # Conv2d_l(h)
            return "function", layer, start + len(layer)
        if spelt.lower() == "log-odds":
            return "name", "log_odds", identifier.end()
        snake = _SNAKE_CASE.fullmatch(identifier[0])
        if snake and (not snake[1] or not (latex or snake[1] in GREEK or snake[2] in ACCENTS)):
            return "name", spelt, identifier.end()
        if spelt in ("M_PI", "M_E"):
            return "name", spelt[2:].lower(), identifier.end()
    if normal := _NORMAL.match(text, start):
        return "function", f"normal_{normal[1]}", normal.end()
    word = text[start:end]
    if text.startswith((".(", "@"), end) and function_named(word) and len(word) > 2:  # Julia's exp.(x), Wolfram's Exp@x
        return "function", word, end + 1
    if not module:
        return "word", word, end
    if word == "gamma" and _BRACKET_NEXT.match(text, end):
        return "name", "Gamma", end
    if word in _FUNCTIONAL and module.endswith(("F.", "functional.")):
        return "name", _FUNCTIONAL[word], end
    if module.lower().endswith(("math.", "np.", "numpy.", "torch.")) and word in ("inf", "E"):
        return ("number", "∞", end) if word == "inf" else ("name", "e", end)
    return "name", word, end
