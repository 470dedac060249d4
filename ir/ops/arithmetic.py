"""Elementwise arithmetic, comparison and selection.

A derivative is written `lambda g, y, *operands`: g is the cotangent and y the result. At kinks it agrees with
torch, so that a module and a fit see the same gradients.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import OPS, Node, Op, op
from mxjit.ir.ops.layout import lined_up
from mxjit.ir.ops.sources import number, value_of
from mxjit.ir.ops.traits import flat, pass_over_result
from mxjit.ir.types import FLOATS, DType, Type, broadcast_shapes


def float_dtype(*types: Type) -> DType:
    """The one floating dtype that all the types have."""
    dtype = types[0].dtype
    if dtype not in FLOATS or any(other.dtype != dtype for other in types):
        raise InvalidIR(f"expected floats of one dtype, got {', '.join(map(str, types))}")
    return dtype


def _numeric(*types: Type) -> Type:
    return Type(float_dtype(*types), broadcast_shapes(*(each.shape for each in types)))


def _comparing(*types: Type) -> Type:
    return Type("bool", _numeric(*types).shape)


def _logical(*types: Type) -> Type:
    if any(each.dtype != "bool" for each in types):
        raise InvalidIR(f"expected truth values, got {', '.join(map(str, types))}")
    return Type("bool", broadcast_shapes(*(each.shape for each in types)))


def _selecting(condition: Type, then: Type, otherwise: Type) -> Type:
    chosen = _numeric(then, otherwise)
    return Type(chosen.dtype, broadcast_shapes(_logical(condition).shape, chosen.shape))


def pointwise(
    name: str,
    reference: Callable[..., Any],
    derivative: Callable[..., Any],
    *,
    infer: Callable[..., Type] = _numeric,
    arity: int = 1,
    **traits: Any,
) -> Op:
    """Define an elementwise op. Unless told otherwise, torch knows it by the same name."""

    def checked(*types: Type) -> Type:
        if len(types) != arity:
            raise InvalidIR(f"{name} takes {arity} operands, not {len(types)}")
        return infer(*types)

    return op(
        checked,
        name=name,
        derivative=derivative,
        batching=lambda node, args, size: node.rebuilt(lined_up(node, args, size)),
        cost=pass_over_result,
        elementwise=True,
        **{"torch": name, **traits},
    )(reference)


def indicator(condition: Node, dtype: DType) -> Node:
    """1 where the condition holds, else 0."""
    return select(condition, number(1, dtype), number(0, dtype))


def finite_or_zero(x: Node) -> Node:
    return select(lt(abs_(x), np.inf), x, 0.0)


def _share_by_winner(g: Node, first: Node, second: Node) -> tuple[Node, Node]:
    """All of g to the larger of the two; half each on a tie."""
    share = select(eq(first, second), 0.5 * g, g)
    return select(lt(first, second), 0.0, share), select(lt(second, first), 0.0, share)


def _pow_derivative(g: Node, y: Node, base: Node, exponent: Node) -> tuple[Node | None, Node | None]:
    power = value_of(exponent)
    if power is not None:
        return (g * (power * base ** (power - 1)) if power else None), None
    # x^0 is flat in x, and 0^p is flat in p, though the usual formulas give 0·inf there.
    by_base = select(eq(exponent, 0.0), 0.0, exponent * base ** (exponent - 1.0))
    by_exponent = select(and_(eq(base, 0.0), le(0.0, exponent)), 0.0, y * OPS["log"](base))
    return g * by_base, g * by_exponent


add = pointwise("add", np.add, lambda g, y, a, b: (g, g), arity=2, commutative=True)
sub = pointwise("sub", np.subtract, lambda g, y, a, b: (g, -g), arity=2)
mul = pointwise("mul", np.multiply, lambda g, y, a, b: (g * b, g * a), arity=2, commutative=True)
div = pointwise("div", np.divide, lambda g, y, a, b: (g / b, -(g * (y / b))), arity=2)
pow_ = pointwise("pow", np.power, _pow_derivative, arity=2)
neg = pointwise("neg", np.negative, lambda g, y, x: -g)
abs_ = pointwise("abs", np.abs, lambda g, y, x: g * sign(x))
maximum = pointwise("maximum", np.maximum, lambda g, y, a, b: _share_by_winner(g, a, b), arity=2, commutative=True)
minimum = pointwise("minimum", np.minimum, lambda g, y, a, b: _share_by_winner(g, b, a), arity=2, commutative=True)

sign: Op = pointwise("sign", np.sign, flat)
floor = pointwise("floor", np.floor, flat)
ceil = pointwise("ceil", np.ceil, flat)
round_ = pointwise("round", np.rint, flat)
detach = pointwise("detach", lambda x: x, flat)

lt = pointwise("lt", np.less, flat, infer=_comparing, arity=2)
le = pointwise("le", np.less_equal, flat, infer=_comparing, arity=2)
eq = pointwise("eq", np.equal, flat, infer=_comparing, arity=2, commutative=True)
and_ = pointwise("and", np.logical_and, flat, infer=_logical, arity=2, commutative=True, torch="logical_and")
or_ = pointwise("or", np.logical_or, flat, infer=_logical, arity=2, commutative=True, torch="logical_or")
not_ = pointwise("not", np.logical_not, flat, infer=_logical, torch="logical_not")

select: Op = pointwise(
    "select",
    np.where,
    lambda g, y, condition, a, b: (None, select(condition, g, 0.0), select(condition, 0.0, g)),
    infer=_selecting,
    arity=3,
    torch="where",
)
