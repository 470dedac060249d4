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
from mxjit.model.distributions import DISTRIBUTIONS

ROLES: dict[str, Role] = {"input": "data", "parameter": "param", "constant": "constant", "statistic": "statistic"}
REDUCTIONS = {"sum": "Σ", "prod": "Π", "max": "max", "min": "min"}
# An option without a default.
REQUIRED = object()

_KEYWORDS = word_set("input parameter constant statistic function state which in for end down to return and or NaN")
_KEYWORDS |= {"require", "censored", "solve"}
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
    # In the manual's words. A last one with dots may come any number of times, and those in
    # brackets may be left out together.
    operands: str = "x"
    fixed: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def takes(self, count: int) -> bool:
        least, most = (
            len(re.findall(r"[^ ,\[\]]+", text)) for text in (self.operands.partition("[")[0], self.operands)
        )
        return count >= least - 1 if self.operands.endswith("…") else count in (least, most)

    def usage(self, name: str) -> str:
        options = (f"{key}={'…' if value in (REQUIRED, None) else f'{value:g}'}" for key, value in self.options.items())
        return f"{name}({', '.join(filter(None, [self.operands, *options]))})"


def _family(op: Op, names: str, **options: Any) -> dict[str, Function]:
    return {name: Function(op, fixed={"function": name}, options=options) for name in names.split()}


_OF_ONE = (
    "exp expm1 log log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc gamma lgamma "
    "lambertw sigmoid relu softplus silu gelu abs sign floor ceil round"
)
_POOLING = {"dims": REQUIRED, "size": None, "stride": 1, "padding": 0}
_DRAWS = ("normal", "uniform")
FUNCTIONS: dict[str, Function] = {
    **{name: Function(OPS[name]) for name in _OF_ONE.split()},
    **{name: Function(OPS[name], "a, b") for name in ("maximum", "minimum", "atan2", "hypot", "logaddexp")},
    **{name: Function(each.op, ", ".join(each.arguments)) for name, each in DISTRIBUTIONS.items()},
    **{op.name: Function(op, "order, x") for op in ops.BESSEL},
    "voigt": Function(ops.voigt, "x, σ, γ"),
    "where": Function(ops.select, "condition, a, b"),
    **_family(notation.collapse, "sum mean prod max min logsumexp", axis=None, keep=False),
    **_family(notation.along, "softmax log_softmax cumsum", axis=-1),
    **_family(notation.along, "normalize", axis=-1, eps=REQUIRED),
    **_family(notation.along, "top", axis=-1, k=REQUIRED),
    **_family(notation.matrix, "inverse det trace diag flatten"),
    "transpose": Function(notation.transposed),
    "outer": Function(notation.outer, "a, b"),
    "stack": Function(notation.joined, "a, …", {"separator": ";", "stack": True}),
    "interleave": Function(notation.interleaved, "a, …", options={"axis": -1}),
    "lookup": Function(notation.lookup, "table, position"),
    "reshape": Function(notation.reshaped, "x, size…"),
    "slice": Function(notation.sliced, "x, start, stop", options={"axis": 0}),
    "size": Function(notation.length, options={"axis": REQUIRED}),
    **{name: Function(notation.filled, "size", {"function": name}) for name in ("identity", "ones")},
    "split_heads": Function(notation.split_heads, options={"heads": REQUIRED, "groups": None}),
    "merge_heads": Function(notation.merge_heads),
    "causal": Function(notation.causal),
    "rotary": Function(notation.rotary, options={"heads": 1, "base": 10000.0, "halves": False}),
    "convolve": Function(
        notation.convolve, "x, W, [b]", options={"dims": REQUIRED, "size": None} | notation.CONVOLUTION
    ),
    **{f"{name}_pool": Function(notation.pool, "x", {"function": name}, _POOLING) for name in ("max", "mean")},
    "batch_norm": Function(notation.batch_norm, "x, mean, variance, [γ, β]", options={"eps": 1e-5, "momentum": 0.1}),
    "group_norm": Function(notation.group_norm, "x, [γ, β]", options={"groups": None, "eps": 1e-5}),
    **{name: Function(notation.noise, "size…", {"function": name}, {"stream": REQUIRED}) for name in _DRAWS},
    "training": Function(notation.training, ""),
    "dropout": Function(notation.dropout, options={"rate": REQUIRED, "stream": REQUIRED}),
}
SOLVE = Function(notation.system, "", options={"rtol": None, "atol": None})

# The type of each option, and its least and greatest value.
OPTIONS: dict[str, tuple[type, float, float]] = {
    "axis": (int, -12, 11),
    **dict.fromkeys(("keep", "halves", "transposed"), (bool, 0, 1)),
    "rtol": (float, 1e-15, 0.5),
    "atol": (float, 0, 1e300),
    "eps": (float, 0, math.inf),
    "heads": (int, 1, 1024),
    "dims": (int, 1, 2),
    **dict.fromkeys(("size", "stride", "dilation", "groups", "k"), (int, 1, 2**16)),
    **dict.fromkeys(("padding", "output_padding"), (int, 0, 2**16)),
    "momentum": (float, 0, 1),
    "base": (float, 1, 1e15),
    "rate": (float, 0, 0.999),
    "stream": (int, 0, 2**31),
}
