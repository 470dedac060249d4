"""The functions of other languages that library.formula defines, and which language a text shows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

_LINE = re.compile(r"^([\w. ]+) \((.*?)\)(?: = (.*?))?(?: +\? (.*))?$", re.MULTILINE)
# What shows each language, in a call's module or anywhere in the text. The first that matches wins.
_SIGNS = {
    "TensorFlow": r"\b(?:tf|keras|activations)\.\w",
    "PyTorch": r"\b(?:torch|functional)\.\w|\bF\.\w{3}",
    "lax": r"\blax\.\w+\Z",
    "JAX": r"\b(?:jax|jnp)\.\w",
    "nn": r"\bnn\.\w",  # of Flax, MLX or PyTorch
    "SciPy": r"\b(?:scipy|special|stats|linalg)\.\w",
    "NumPy": r"\b(?:np|numpy|cp|xp)\.\w",
    "Python": r"\bmath\.\w",
    "JavaScript": r"\bMath\.[a-z]",
    "C": r"\bstd::|\b(?:double|float) \w+ ?[(=,)]",
    "R": r"<- |%[*]?%|\A\s*[\w.]+ ?~ ?(?!N\b)",
    "MATLAB": r"[\w) ]\.[*/^]|@\(|\bfunction [\w\[\], ]+=",
    "Excel": r"\A\s*=",
}
_PATTERNS = {language: re.compile(signs) for language, signs in _SIGNS.items()}
# Their functions take an axis, and count the batch as one.
OF_ARRAYS = ("TensorFlow", "PyTorch", "JAX", "nn", "SciPy", "NumPy")


@dataclass(frozen=True, slots=True)
class Definition:
    parameters: str
    meaning: str
    doubt: str


@cache
def definitions() -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = {}
    for names, parameters, meaning, doubt in _LINE.findall(Path(__file__).with_suffix(".formula").read_text("utf-8")):
        for name in names.split():
            found.setdefault(name, []).append(Definition(parameters, meaning, doubt))
    return found


def language_of(text: str) -> str:
    return next((language for language, signs in _PATTERNS.items() if signs.search(text)), "")


@lru_cache(maxsize=256)
def language_of_module(module: str) -> str:
    return language_of(module + "call")


def library_name(word: str) -> str | None:
    """The name under which the library has the word. Spreadsheets write it in capitals."""
    return next((name for name in (word, word.lower() * word.isupper()) if name in definitions()), None)


def usage(name: str) -> str:
    spellings = (re.sub(r"\w+:", "", each.parameters) for each in definitions()[name])  # `rows:-1` must be -1
    return " or ".join(f"{name}({each})" for each in spellings)
