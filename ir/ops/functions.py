"""Elementwise functions: the C library's, and the fused ones that stability rules produce."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxjit.ir.node import Node, Op
from mxjit.ir.ops.arithmetic import abs_, eq, le, lt, maximum, minimum, pointwise, round_, select, sign

# The Bernoulli numbers B₂, B₄, … With them the gamma family's asymptotic series are exact from SERIES_START on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
SERIES_START = 10


def from_scipy(name: str) -> Callable[..., Any]:
    """A function of scipy.special, which is slow to import and seldom needed."""

    def reference(*operands: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*operands)

    return reference


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _bell(x: Node) -> Node:
    return 2 / math.sqrt(math.pi) * exp(-(x * x))


def _normal_cdf(x: Node) -> Node:
    return 0.5 * erfc(x * -math.sqrt(0.5))


def _logaddexp(a: Node, b: Node) -> Node:
    gap = select(eq(a, b), 0.0, abs_(a - b))  # equal infinities have no difference
    return maximum(a, b) + log1p(exp(-gap))


def _hypot(a: Node, b: Node) -> Node:
    large, small = maximum(abs_(a), abs_(b)), minimum(abs_(a), abs_(b))
    ratio = select(eq(large, small), 1.0, small / large)  # also for two zeros or two infinities
    return large * sqrt(1.0 + ratio * ratio)


def _atan2_derivative(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    """Flat at the origin, as in torch."""
    square = a * a + b * b
    share = select(eq(square, 0.0), 0.0, g / square)
    return share * b, -(share * a)


def _even_series(coefficients: Sequence[float], x: Node) -> Node:
    """c₁/x² + c₂/x⁴ + …"""
    square = 1.0 / (x * x)
    series = coefficients[-1] * square
    for coefficient in reversed(coefficients[:-1]):
        series = (series + coefficient) * square
    return series


def _digamma(x: Node) -> Node:
    """Reflect a negative x, step up by ψ(x + 1) = ψ(x) + 1/x, and sum the series."""
    is_negative = lt(x, 0.0)
    positive = select(is_negative, 1.0 - x, x)
    far = positive + SERIES_START
    value = log(far) - 0.5 / far - _even_series([b / (2 * k) for k, b in enumerate(BERNOULLI, 1)], far)
    for step in reversed(range(SERIES_START)):
        value -= 1.0 / (positive + step)
    return select(is_negative, value - math.pi / tan(math.pi * (x - round_(x))), value)


def _trigamma(x: Node) -> Node:
    """The slope of `_digamma`, step for step."""
    is_negative = lt(x, 0.0)
    positive = select(is_negative, 1.0 - x, x)
    far = positive + SERIES_START
    value = (1.0 + 0.5 / far + _even_series(BERNOULLI, far)) / far
    for step in reversed(range(SERIES_START)):
        value += (positive + step) ** -2.0
    turn = select(is_negative, x - round_(x), 0.5)  # away from the sine's zeros, so that this too has a slope
    return select(is_negative, (math.pi / sin(math.pi * turn)) ** 2.0 - value, value)


sqrt: Op = pointwise("sqrt", np.sqrt, lambda g, y, x: g / (2.0 * y))
exp: Op = pointwise("exp", np.exp, lambda g, y, x: g * y)
expm1 = pointwise("expm1", np.expm1, lambda g, y, x: g * exp(x))  # y + 1 would round a small slope away
log = pointwise("log", np.log, lambda g, y, x: g / x)
log1p: Op = pointwise("log1p", np.log1p, lambda g, y, x: g / (x + 1.0))

sin: Op = pointwise("sin", np.sin, lambda g, y, x: g * cos(x))
cos: Op = pointwise("cos", np.cos, lambda g, y, x: -(g * sin(x)))
tan = pointwise("tan", np.tan, lambda g, y, x: g * (1.0 + y * y))
asin = pointwise("asin", np.arcsin, lambda g, y, x: g / sqrt(1.0 - x * x))
acos = pointwise("acos", np.arccos, lambda g, y, x: -(g / sqrt(1.0 - x * x)))
atan = pointwise("atan", np.arctan, lambda g, y, x: g / (1.0 + x * x))
atan2 = pointwise("atan2", np.arctan2, _atan2_derivative, arity=2)
sinh: Op = pointwise("sinh", np.sinh, lambda g, y, x: g * cosh(x))
cosh: Op = pointwise("cosh", np.cosh, lambda g, y, x: g * sinh(x))
tanh = pointwise("tanh", np.tanh, lambda g, y, x: g * (1.0 - y * y))
asinh = pointwise("asinh", np.arcsinh, lambda g, y, x: g / sqrt(x * x + 1.0))
acosh = pointwise("acosh", np.arccosh, lambda g, y, x: g / sqrt(x * x - 1.0))
atanh = pointwise("atanh", np.arctanh, lambda g, y, x: g / (1.0 - x * x))

erf = pointwise("erf", from_scipy("erf"), lambda g, y, x: g * _bell(x))
erfc: Op = pointwise("erfc", from_scipy("erfc"), lambda g, y, x: -(g * _bell(x)))
digamma = pointwise("digamma", from_scipy("digamma"), lambda g, y, x: g * _trigamma(x), expansion=_digamma)
lgamma = pointwise("lgamma", from_scipy("gammaln"), lambda g, y, x: g * digamma(x))
gamma = pointwise(
    "gamma",
    from_scipy("gamma"),
    lambda g, y, x: g * y * digamma(x),
    expansion=lambda x: exp(lgamma(x)) * select(lt(x, 0.0), sign(sin(math.pi * x)), 1.0),
    torch=None,
)

relu = pointwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, y, x: select(le(y, 0.0), 0.0, g),
    expansion=lambda x: select(lt(x, 0.0), 0.0, x),
)
sigmoid: Op = pointwise(
    "sigmoid", _sigmoid, lambda g, y, x: g * (y * (1.0 - y)), expansion=lambda x: 1.0 / (1.0 + exp(-x))
)
softplus = pointwise(
    "softplus",
    lambda x: np.logaddexp(0, x),
    lambda g, y, x: g * sigmoid(x),
    expansion=lambda x: relu(x) + log1p(exp(-abs_(x))),
    torch="nn.functional.softplus",
)
silu = pointwise(
    "silu",
    lambda x: x * _sigmoid(x),
    lambda g, y, x: g * (sigmoid(x) + y * (1.0 - sigmoid(x))),
    expansion=lambda x: x * sigmoid(x),
    torch="nn.functional.silu",
)
gelu = pointwise(
    "gelu",
    lambda x: x * from_scipy("ndtr")(x),
    lambda g, y, x: g * (_normal_cdf(x) + x * exp(-0.5 * (x * x)) / math.sqrt(2 * math.pi)),
    expansion=lambda x: x * _normal_cdf(x),
    torch="nn.functional.gelu",
)
logaddexp = pointwise(
    "logaddexp",
    np.logaddexp,
    lambda g, y, a, b: (g * sigmoid(a - b), g * sigmoid(b - a)),
    expansion=_logaddexp,
    arity=2,
    commutative=True,
)
hypot = pointwise(
    "hypot", np.hypot, lambda g, y, a, b: (g * (a / y), g * (b / y)), expansion=_hypot, arity=2, commutative=True
)
# The binary cross-entropy of sigmoid(z) against t.
bce_logits = pointwise(
    "bce_logits",
    lambda z, t: np.maximum(z, 0) - z * t + np.log1p(np.exp(-np.abs(z))),
    lambda g, y, z, t: (g * (sigmoid(z) - t), -(g * z)),
    expansion=lambda z, t: relu(z) - z * t + log1p(exp(-abs_(z))),
    arity=2,
    torch=None,
)
