"""How each elementwise op is written in C, and about how many instructions it takes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mxjit.ir import ops


@dataclass(frozen=True)
class Spelling:
    template: str
    cost: int


# Functions that the C library computes one lane at a time.
_LIBRARY = {name: name for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")}
_LIBRARY |= {"floor": "floor", "ceil": "ceil", "round": "rint", "gamma": "tgamma"}
LIBRARY_COST = 120

SPELLINGS = {
    "copy": Spelling("{0}", 0),
    "add": Spelling("{0} + {1}", 1),
    "sub": Spelling("{0} - {1}", 1),
    "mul": Spelling("{0} * {1}", 1),
    "div": Spelling("{0} / {1}", 8),
    "neg": Spelling("-{0}", 1),
    "abs": Spelling("v_abs({0})", 1),
    "sign": Spelling("v_sign({0})", 5),
    "maximum": Spelling("v_max({0}, {1})", 3),
    "minimum": Spelling("v_min({0}, {1})", 3),
    "relu": Spelling("at_least({0}, splat(0))", 1),
    "lt": Spelling("(vec)({0} < {1})", 1),
    "le": Spelling("(vec)({0} <= {1})", 1),
    "eq": Spelling("(vec)({0} == {1})", 1),
    "and": Spelling("(vec)((bits){0} & (bits){1})", 1),
    "or": Spelling("(vec)((bits){0} | (bits){1})", 1),
    "not": Spelling("(vec)~(bits){0}", 1),
    "select": Spelling("choose({0}, {1}, {2})", 2),
    "sqrt": Spelling("v_sqrt({0})", 10),
    "exp": Spelling("v_exp({0})", 16),
    "expm1": Spelling("v_expm1({0})", 18),
    "log": Spelling("v_log({0})", 32),
    "log1p": Spelling("v_log1p({0})", 44),
    "tanh": Spelling("v_tanh({0})", 26),
    "sin": Spelling("v_sin({0})", 30),
    "cos": Spelling("v_cos({0})", 30),
    "erf": Spelling("v_erf({0})", 56),
    "erfc": Spelling("v_erfc({0})", 44),
    "to_integer": Spelling("(vec)__builtin_convertvector({0}, integers)", 1),
    "to_real": Spelling("__builtin_convertvector((integers){0}, vec)", 1),
    "salt": Spelling("(vec)mix(mix((bits){0}) + (bits){1})", 20),
    "salt_key": Spelling("(vec)mix((bits){0} + (bits){1})", 10),
    "uniform": Spelling("v_uniform({0}, {1})", 24),
    "pow": Spelling("each_pair(LIBM(pow), {0}, {1}, {lanes})", LIBRARY_COST),
    "atan2": Spelling("each_pair(LIBM(atan2), {0}, {1}, {lanes})", LIBRARY_COST),
    "lgamma": Spelling("each(log_gamma, {0}, {lanes})", LIBRARY_COST),
    "digamma": Spelling("each(digamma, {0}, {lanes})", LIBRARY_COST),
} | {op: Spelling(f"each(LIBM({name}), {{0}}, {{lanes}})", LIBRARY_COST) for op, name in _LIBRARY.items()}

# Cheaper forms, for a nest of single elements and for a loop that takes roots as well as quotients.
ON_ONE_LANE = {"div": "div_first({0}, {1})", "sqrt": "sqrt_first({0})"}
BESIDE_DIVISION = {"sqrt": "sqrt_beside_division({0})"}

# The ops that have an expansion, but are better off without it.
KEPT_WHOLE = (ops.relu, ops.gamma, ops.digamma, ops.windows, ops.overlap)
NEUTRAL = {"add": 0.0, "mul": 1.0, "maximum": -math.inf}


def cost_of(op: str) -> int:
    return SPELLINGS[op].cost


def spell(op: str, *operands: str, lanes: str = "LANES", forms: Mapping[str, str] | None = None) -> str:
    """The C expression, in one of `forms` if it has the op. Only the first `lanes` lanes need be right."""
    return (forms or {}).get(op, SPELLINGS[op].template).format(*operands, lanes=lanes)


def literal(value: float) -> str:
    if math.isnan(value):
        return "splat(NOT_A_NUMBER)"
    return f"splat({'-' if value < 0 else ''}INFINITE)" if math.isinf(value) else f"splat({value!r})"
