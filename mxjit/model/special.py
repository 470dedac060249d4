"""The special functions that distributions need, in ops that every back end has and that can be differentiated.

A *tail* is the logarithm of the chance below a value, where `side` is -1, or above it, where `side` is 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from mxjit.ir import ops
from mxjit.ir.node import Node, Operand
from mxjit.ir.ops import exp, lgamma, log, log1p

# From here on, two terms of Stirling's series give all the digits of a difference of log Γ.
STIRLING_START = 200.0
# The double-exponential rule t = exp(u - e⁻ᵘ), for an integral from 0 to ∞: its first u, its step and its points.
FIRST_POINT, STEP, POINTS = -3.3, 0.15, 72
# Beyond this, exp(-eᵘ) is zero in any precision, and eᵘ is soon infinite in float32.
LARGEST_EXPONENT = 60.0


def log_beta(a: Node, b: Node) -> Node:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_rising(x: Node, steps: Operand) -> Node:
    """log Γ(x + n) - log Γ(x) - n log x. It falls to 0 as x grows, where the terms themselves would cancel."""

    def series(z: Node) -> Node:
        return (1 / 12 - 1 / 360 / (z * z)) / z

    far = (x + steps - 0.5) * log1p(steps / x) - steps + (series(x + steps) - series(x))
    return ops.select(ops.lt(x, STIRLING_START), lgamma(x + steps) - lgamma(x) - steps * log(x), far)


def normal_tail(side: Node, z: Node) -> Node:
    return log(0.5 * ops.erfc(side * z * math.sqrt(0.5)))


def hazard_tail(side: Node, cumulative: Node) -> Node:
    return ops.select(ops.lt(side, 0.0), log(-ops.expm1(-cumulative)), -cumulative)


def laplace_tail(side: Node, z: Node) -> Node:
    outwards = ops.select(ops.lt(z, 0.0), -1.0, 1.0)
    return _on_side(side, outwards, -outwards * z - math.log(2))


def gamma_tail(side: Node, log_x: Node, shape: Node) -> Node:
    """The regularised incomplete gamma functions."""

    def log_density(u: Node) -> Node:
        return shape * u - exp(ops.minimum(u, LARGEST_EXPONENT))

    outwards, outer = _outer_tail(log_density, log_x, shape - exp(log_x), exp(log_x))
    return _on_side(side, outwards, outer - lgamma(shape))


def beta_tail(side: Node, logit: Node, a: Node, b: Node) -> Node:
    """The regularised incomplete beta function, and its complement."""

    def log_density(u: Node) -> Node:
        return -(a * ops.softplus(-u) + b * ops.softplus(u))

    x, rest = ops.sigmoid(logit), ops.sigmoid(-logit)
    outwards, outer = _outer_tail(log_density, logit, a * rest - b * x, (a + b) * x * rest)
    return _on_side(side, outwards, outer - log_beta(a, b))


def _outer_tail(log_density: Callable[[Node], Node], cut: Node, slope: Node, curvature: Node) -> tuple[Node, Node]:
    """The side that leads away from the peak of a log-concave density, and the logarithm of its integral from the cut.

    The derivatives of the density's logarithm at the cut give the length over which it falls, and so the steps.
    """
    outwards = ops.select(ops.lt(slope, 0.0), 1.0, -1.0)
    length = ops.detach(1.0 / (ops.abs_(slope) + ops.sqrt(curvature)))
    u = FIRST_POINT + STEP * ops.reshaped(ops.iota(size=POINTS, dtype=cut.dtype), (POINTS, *[1] * slope.rank))
    log_distances = u - exp(-u)
    terms = log_density(cut + outwards * length * exp(log_distances))
    return outwards, ops.logsumexp(terms + (log_distances + ops.softplus(-u)), axes=(0,)) + log(STEP * length)


def _on_side(side: Node, outwards: Node, outer: Node) -> Node:
    return ops.select(ops.eq(side, outwards), outer, log1p(-exp(outer)))
