"""The special functions that distributions need, in ops that every back end has and that can be differentiated."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from mxjit.ir import ops
from mxjit.ir.node import Node, Operand
from mxjit.ir.ops import exp, lgamma, log, log1p

# The logarithms of the chances below a value and above it.
Tails: TypeAlias = tuple[Node, Node]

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


def normal_tails(z: Node) -> Tails:
    return log(0.5 * ops.erfc(z * -math.sqrt(0.5))), log(0.5 * ops.erfc(z * math.sqrt(0.5)))


def hazard_tails(cumulative: Node) -> Tails:
    return log(-ops.expm1(-cumulative)), -cumulative


def laplace_tails(z: Node) -> Tails:
    is_upper = ops.lt(0.0, z)
    return _with_the_rest(ops.select(is_upper, -z, z) - math.log(2), is_upper)


def gamma_tails(log_x: Node, shape: Node) -> Tails:
    """The regularised incomplete gamma functions."""

    def log_density(u: Node) -> Node:
        return shape * u - exp(ops.minimum(u, LARGEST_EXPONENT))

    return _integrated(log_density, -lgamma(shape), log_x, shape - exp(log_x), exp(log_x))


def beta_tails(logit: Node, a: Node, b: Node) -> Tails:
    """The regularised incomplete beta function, and its complement."""

    def log_density(u: Node) -> Node:
        return -(a * ops.softplus(-u) + b * ops.softplus(u))

    x, rest = ops.sigmoid(logit), ops.sigmoid(-logit)
    return _integrated(log_density, -log_beta(a, b), logit, a * rest - b * x, (a + b) * x * rest)


def _integrated(log_density: Callable[[Node], Node], constant: Node, cut: Node, slope: Node, curvature: Node) -> Tails:
    """The tails of a log-concave density on all the numbers, given the derivatives of its logarithm at the cut.

    The tail that leads away from the peak is integrated, in steps of the length over which it falls.
    """
    is_upper, length = ops.lt(slope, 0.0), ops.detach(1.0 / (ops.abs_(slope) + ops.sqrt(curvature)))
    u = FIRST_POINT + STEP * ops.reshaped(ops.iota(size=POINTS, dtype=cut.dtype), (POINTS, *[1] * slope.rank))
    log_distances = u - exp(-u)
    points = cut + ops.select(is_upper, length, -length) * exp(log_distances)
    terms = log_density(points) + (log_distances + ops.softplus(-u) + math.log(STEP))
    return _with_the_rest(ops.logsumexp(terms, axes=(0,)) + log(length) + constant, is_upper)


def _with_the_rest(tail: Node, is_upper: Node) -> Tails:
    rest = log1p(-exp(tail))
    return ops.select(is_upper, rest, tail), ops.select(is_upper, tail, rest)
