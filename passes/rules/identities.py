"""Constant folding, and identities that hold for every float but for the sign of a zero.

x·0, x - x and x/x are not among them: each would hide a NaN.
"""

from __future__ import annotations

import math

import numpy as np

from mxjit.ir import ops
from mxjit.ir.node import OPS, Node
from mxjit.passes.rewrite import RuleSet

IDENTITIES = RuleSet()
rule = IDENTITIES.rule

ELEMENTWISE = frozenset(op for op in OPS.values() if op.elementwise)


def _is_power_of_two(value: float) -> bool:
    """Small enough, too, that scaling by it hardly moves the point of overflow."""
    return 2**-16 <= abs(value) <= 2**16 and abs(math.frexp(value)[0]) == 0.5


@rule(on=ELEMENTWISE, operand={ops.const})
def fold_constants(node: Node) -> Node | None:
    """An op on numbers → its value, in double precision."""
    if any(arg.op is not ops.const for arg in node.args):
        return None
    with np.errstate(all="ignore"):
        value = node.op.reference(*(np.float64(arg.attrs["value"]) for arg in node.args))
    return ops.number(float(value), node.dtype)


@rule(lambda x: x + 0.0)
def add_zero(x: Node) -> Node:
    """x + 0 → x."""
    return x


@rule(lambda x: x - 0.0)
def subtract_zero(x: Node) -> Node:
    """x - 0 → x."""
    return x


@rule(lambda a, b: a + -b)
def add_negated(a: Node, b: Node) -> Node:
    """a + -b → a - b."""
    return a - b


@rule(lambda a, b: a - -b)
def subtract_negated(a: Node, b: Node) -> Node:
    """a - -b → a + b."""
    return a + b


@rule(lambda x: ops.neg(-x))
def negate_twice(x: Node) -> Node:
    """--x → x."""
    return x


@rule(lambda x: x * 1.0)
def multiply_by_one(x: Node) -> Node:
    """1·x → x."""
    return x


@rule(lambda x: x * -1.0)
def multiply_by_minus_one(x: Node) -> Node:
    """-1·x → -x."""
    return -x


@rule(on={ops.mul, ops.div}, operand={ops.neg})
def cancel_signs(node: Node) -> Node | None:
    """-a·-b → a·b, and so for quotients."""
    if any(arg.op not in (ops.neg, ops.const) for arg in node.args):
        return None
    return node.op(*(-arg for arg in node.args))


@rule(on={ops.div}, operand={ops.const})
def divide_by_power_of_two(node: Node) -> Node | None:
    """x/8 → x·0.125, where no rounding changes."""
    divisor = ops.value_of(node.args[1])
    return node.args[0] * (1 / divisor) if divisor is not None and _is_power_of_two(divisor) else None


@rule(lambda x, inner, outer: (x * inner) * outer, operand={ops.const})
def merge_exact_scales(x: Node, inner: Node, outer: Node) -> Node | None:
    """2·(3·x) → 6·x, where no rounding changes."""
    first, second = ops.value_of(inner), ops.value_of(outer)
    if first is None or second is None or not (_is_power_of_two(first) or _is_power_of_two(second)):
        return None
    return x * (first * second)


@rule(on={ops.pow_}, operand={ops.const})
def simple_power(node: Node) -> Node | None:
    """The powers 0, ±1, 2 and ±½ → products, quotients and roots."""
    x, exponent = node.args
    match ops.value_of(exponent):
        case 0.0:
            return ops.number(1, x.dtype)
        case 1.0:
            return x
        case 2.0:
            return x * x
        case -1.0:
            return 1.0 / x
        case 0.5:
            return ops.sqrt(x)
        case -0.5:
            return 1.0 / ops.sqrt(x)
    return None


@rule(on={ops.abs_, ops.cos, ops.cosh}, operand={ops.neg})
def even_function(node: Node) -> Node:
    """cos(-x) → cos x, and so for abs and cosh."""
    return node.op(node.args[0].args[0])


@rule(on=(_IDEMPOTENT := {ops.abs_, ops.relu, ops.sign, ops.detach}), operand=_IDEMPOTENT)
def apply_twice(node: Node) -> Node | None:
    """abs(abs x) → abs x, and so for relu, sign and detach."""
    return node.args[0] if node.args[0].op is node.op else None


@rule(on={ops.and_, ops.or_}, operand={ops.const})
def known_truth(node: Node) -> Node:
    """true ∧ c → c, and the like."""
    known, other = node.args if node.args[0].op is ops.const else node.args[::-1]
    return other if bool(ops.value_of(known)) == (node.op is ops.and_) else known


@rule(on={ops.select}, operand={ops.const})
def known_condition(node: Node) -> Node | None:
    """A selection by a known condition → its branch."""
    holds = ops.value_of(node.args[0])
    return None if holds is None else node.args[1 if holds else 2]


@rule(lambda condition, x: ops.select(condition, x, x))
def equal_branches(x: Node) -> Node:
    """select(c, x, x) → x."""
    return x


@rule(lambda condition, a, b: ops.select(ops.not_(condition), a, b))
def negated_condition(condition: Node, a: Node, b: Node) -> Node:
    """select(¬c, a, b) → select(c, b, a)."""
    return ops.select(condition, b, a)


@rule(on={ops.select}, operand={ops.select})
def repeated_condition(node: Node) -> Node | None:
    """select(c, select(c, a, b), d) → select(c, a, d)."""
    condition = node.args[0]
    branches = tuple(
        arg.args[side] if arg.op is ops.select and arg.args[0] is condition else arg
        for side, arg in enumerate(node.args[1:], 1)
    )
    return None if branches == node.args[1:] else ops.select(condition, *branches)
