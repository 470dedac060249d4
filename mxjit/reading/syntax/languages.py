"""Which language a call was pasted from, by the names that library.formula uses."""

from __future__ import annotations

import re
from functools import lru_cache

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


def language_of(text: str) -> str:
    return next((language for language, signs in _PATTERNS.items() if signs.search(text)), "")


@lru_cache(maxsize=256)
def language_of_module(module: str) -> str:
    return language_of(module + "call")
