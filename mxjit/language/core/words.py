"""The words of an explicit text, which its parser and its printer share: how names are spelt, and the functions."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mxjit.ir import notation, ops
from mxjit.ir.graph import Role
from mxjit.ir.node import OPS, Op
from mxjit.language.vocabulary import GREEK, word_set

ROLES: dict[str, Role] = {"input": "data", "parameter": "param", "constant": "constant"}
REDUCTIONS = {"sum": "Σ", "prod": "Π", "max": "max", "min": "min"}
# An option without a default.
REQUIRED = object()

_KEYWORDS = word_set("input parameter constant state in for end down to return and or NaN")
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LETTER_NAMES = {letter: name for name, letter in GREEK.items()}


def spelt(name: str) -> str:
    """`γ_1` for gamma_1. Backticks keep any other name as it is."""
    if name in _KEYWORDS or not _PLAIN.fullmatch(name):
        return f"`{name}`"
    return "_".join(GREEK.get(word, word) for word in name.split("_"))


def named(text: str) -> str:
    return text[1:-1] if text[0] == "`" else "_".join(_LETTER_NAMES.get(word, word) for word in text.split("_"))


@dataclass(frozen=True)
class Function:
    """An op with some of its attributes `fixed`. The others are its `options`, given here with their defaults."""

    op: Op
    # In the manual's words. A last one with dots may come any number of times.
    operands: str = "x"
    fixed: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def takes(self, count: int) -> bool:
        least = len(self.operands.split(", "))
        return count >= least - 1 if self.operands.endswith("…") else count == least

    def usage(self, name: str) -> str:
        options = (f"{key}={'…' if value in (REQUIRED, None) else int(value)}" for key, value in self.options.items())
        return f"{name}({', '.join([self.operands, *options])})"


def _family(op: Op, names: str, **options: Any) -> dict[str, Function]:
    return {name: Function(op, fixed={"function": name}, options=options) for name in names.split()}


_OF_ONE = (
    "exp expm1 log log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc gamma lgamma "
    "sigmoid relu softplus silu gelu abs sign floor ceil round"
)
FUNCTIONS: dict[str, Function] = {
    **{name: Function(OPS[name]) for name in _OF_ONE.split()},
    **{name: Function(OPS[name], "a, b") for name in ("maximum", "minimum", "atan2", "hypot", "logaddexp")},
    "where": Function(ops.select, "condition, a, b"),
    **_family(notation.collapse, "sum mean prod max min logsumexp", axis=None, keep=False),
    **_family(notation.along, "softmax log_softmax cumsum", axis=-1),
    **_family(notation.along, "normalize", axis=-1, eps=REQUIRED),
    **_family(notation.matrix, "inverse det trace diag flatten"),
    "transpose": Function(notation.transposed),
    "outer": Function(notation.outer, "a, b"),
    "stack": Function(notation.joined, "a, …", {"separator": ";", "stack": True}),
    "reshape": Function(notation.reshaped, "x, size…"),
    "slice": Function(notation.sliced, "x, start, stop", options={"axis": 0}),
    "size": Function(notation.length, options={"axis": REQUIRED}),
    **{name: Function(notation.filled, "size", {"function": name}) for name in ("identity", "ones")},
    "split_heads": Function(notation.split_heads, options={"heads": REQUIRED}),
    "merge_heads": Function(notation.merge_heads),
    "causal": Function(notation.causal),
    "convolve": Function(
        notation.convolve, "x, W, b", options={"dims": REQUIRED, "size": REQUIRED, "stride": 1, "padding": 0}
    ),
    "dropout": Function(notation.dropout, options={"rate": REQUIRED, "stream": REQUIRED}),
}

# The type of each option, and its least and greatest value.
OPTIONS: dict[str, tuple[type, float, float]] = {
    "axis": (int, -12, 11),
    "keep": (bool, 0, 1),
    "eps": (float, 0, math.inf),
    "heads": (int, 1, 1024),
    "dims": (int, 1, 2),
    "size": (int, 1, 64),
    "stride": (int, 1, 64),
    "padding": (int, 0, 64),
    "rate": (float, 0, 0.999),
    "stream": (int, 0, 2**31),
}
