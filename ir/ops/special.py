"""Bessel's functions, Voigt's profile and Lambert's W.

Each is written out in primitives, on which torch also takes its derivative. So a branch that is not chosen is given a
harmless argument, or its infinite slope would reach the other.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node, Op, Operand
from mxjit.ir.ops.arithmetic import abs_, detach, eq, le, lt, pointwise, select
from mxjit.ir.ops.functions import cos, exp, from_scipy, log, log1p, sin, sqrt
from mxjit.ir.ops.sources import value_of
from mxjit.ir.types import Array

MAX_BESSEL_ORDER = 10
_SCIPY_BESSEL = {"j": "jv", "y": "yv", "i": "iv", "k": "kv"}
_TERMS = 36


def bessel_order(order: Node, beyond: int = 4) -> int:
    """Each derivative needs one order `beyond` those that a formula may have."""
    number = value_of(order)
    if number is None or not number.is_integer() or not 0 <= number <= MAX_BESSEL_ORDER + beyond:
        problem = f"the order of a Bessel function must be a whole number from 0 to {MAX_BESSEL_ORDER}"
        raise FormulaError(problem, at=order.span)
    return int(number)


def _interpolant(function: Callable[[Any], Any]) -> list[float]:
    """The Chebyshev coefficients of a function on (0, 1), without those that are only rounding."""
    found = np.polynomial.chebyshev.chebinterpolate(lambda z: function((z + 1) / 2), _TERMS)
    return list(map(float, np.polynomial.chebyshev.chebtrim(found, 4e-15 * np.abs(found).max())))


def _chebyshev(coefficients: Sequence[float], u: Node) -> Node:
    """Clenshaw's sum at a u between 0 and 1."""
    twice = 4.0 * u - 2.0
    near: Operand = 0.0
    far: Operand = 0.0
    for coefficient in coefficients[:0:-1]:
        near, far = twice * near - far + coefficient, near
    return 0.5 * twice * near - far + coefficients[0]


def _edge(kind: str, order: int) -> float:
    """Where the series about zero gives way to the one about infinity."""
    return max(2.0, order / 2) if kind == "k" else max(8.0, order)


def _share_of_logarithm(kind: str, order: int) -> tuple[str, float]:
    """Y and K have log x times so much of J or I."""
    return ("j", 2 / math.pi) if kind == "y" else ("i", (-1.0) ** (order + 1))


@functools.cache
def _near_series(kind: str, order: int, edge: float) -> list[float]:
    """In (x/edge)², of what is left without the power of x and any logarithm."""

    def entire(u: Array) -> Any:
        x = edge * np.sqrt(u)
        value = from_scipy(_SCIPY_BESSEL[kind])(order, x)
        if kind in "ji":
            return value / (x / edge) ** order
        regular, share = _share_of_logarithm(kind, order)
        return (value - share * np.log(x) * from_scipy(_SCIPY_BESSEL[regular])(order, x)) * (x / edge) ** order

    return _interpolant(entire)


@functools.cache
def _far_series(scaled: str, order: int, edge: float, part: Callable[[Array], Array] = np.real) -> list[float]:
    """In edge/x, of what is left without the exponential and the root."""
    return _interpolant(lambda u: part(from_scipy(scaled)(order, edge / u)) * np.sqrt(edge / u))


def _near(kind: str, order: int, edge: float, x: Node) -> Node:
    ratio = (x if kind in "ji" else abs_(x)) / edge  # -0 has the pole of +0
    value = _chebyshev(_near_series(kind, order, edge), ratio * ratio)
    for _ in range(order):
        value = value * ratio if kind in "ji" else value / ratio
    if kind in "ji":
        return value
    regular, share = _share_of_logarithm(kind, order)
    return value + select(
        eq(x, 0.0), 0.0 if order else -share * math.inf, share * log(x) * _near(regular, order, edge, x)
    )


def _far(kind: str, order: int, edge: float, x: Node) -> Node:
    if kind in "ik":
        half = exp(x * (0.5 if kind == "i" else -0.5))  # the whole would overflow before the function does
        return _chebyshev(_far_series(f"{kind}ve", order, edge), edge / x) / sqrt(x) * half * half
    p, q = (_chebyshev(_far_series("hankel1e", order, edge, part), edge / x) for part in (np.real, np.imag))
    return (p * cos(x) - q * sin(x) if kind == "j" else p * sin(x) + q * cos(x)) / sqrt(x)


def _bessel(kind: str) -> Op:
    def expansion(written: Node, x: Node) -> Node:
        order = bessel_order(written)
        edge = _edge(kind, order)
        is_far = lt(edge, abs_(x) if kind in "ji" else x)
        far = _far(kind, order, edge, select(is_far, abs_(x), edge))
        far = select(lt(x, 0.0), -far, far) if order % 2 else far
        return select(is_far, far, _near(kind, order, edge, select(is_far, edge, x)))

    def derivative(g: Node, y: Node, written: Node, x: Node) -> tuple[None, Node]:
        order = bessel_order(written)
        above = made(order + 1, x) if kind == "i" else -made(order + 1, x)
        below = -made(order - 1, x) if kind == "k" else made(order - 1, x)
        return None, g * (0.5 * (below + above) if order else above)

    made: Op = pointwise(
        f"bessel{kind}", from_scipy(_SCIPY_BESSEL[kind]), derivative, arity=2, expansion=expansion, torch=None
    )
    return made


BESSEL = besselj, bessely, besseli, besselk = tuple(map(_bessel, "jyik"))


def _lambertw(x: Node) -> Node:
    """Halley's method on w - x exp(-w), from the series at the branch point or from a logarithm."""
    fixed = detach(x)
    p, size = sqrt(abs_(2.0 * math.e * fixed + 2.0)), log1p(abs_(fixed))
    w = select(lt(fixed, 0.0), p * (1.0 + p * (p * (11 / 72) - 1 / 3)) - 1.0, size * (1.0 - log1p(size) / (2.0 + size)))
    for value in (fixed, fixed, fixed, x):  # one step from the root has the root's slope
        gap, rise = w - value * exp(-w), select(le(w, -1.0), math.inf, w + 1.0)
        w = w - gap / (rise - 0.5 * gap - 0.5 * gap / rise)
    return select(lt(x, -1 / math.e), math.nan, select(eq(x, math.inf), x, w))


def _lambertw_reference(x: Array) -> Any:
    value = np.where(x <= -1 / math.e, np.where(x == -1 / math.e, -1, np.nan), from_scipy("lambertw")(x).real)
    return value.astype(np.result_type(x))


lambertw: Op = pointwise(
    "lambertw", _lambertw_reference, lambda g, y, x: g * exp(-y) / (1.0 + y), expansion=_lambertw, torch=None
)


class _Complex(NamedTuple):
    real: Node
    imag: Node

    def plus(self, other: _Complex) -> _Complex:
        return _Complex(self.real + other.real, self.imag + other.imag)

    def times(self, other: _Complex) -> _Complex:
        return _Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def polynomial(self, coefficients: Sequence[Any]) -> _Complex:
        """With real coefficients, the lowest first, the sum needs no complex products."""
        twice, square = 2.0 * self.real, self.real * self.real + self.imag * self.imag
        near, far = twice * coefficients[-1] + coefficients[-2], square * coefficients[-1]
        for coefficient in coefficients[-3:0:-1]:
            near, far = twice * near - far + coefficient, square * near
        return _Complex(self.real * near - far + coefficients[0], self.imag * near)


_SCALE = math.sqrt(_TERMS / math.sqrt(2))


@functools.cache
def _weideman() -> list[float]:
    """Of Weideman's rational form of the Faddeeva function: the cosine series of (L² + t²) exp(-t²), t = L tan(θ/2)."""
    angles = np.arange(1 - 2 * _TERMS, 2 * _TERMS) * np.pi / (2 * _TERMS)
    t = _SCALE * np.tan(angles / 2)
    series = np.cos(np.outer(np.arange(1, _TERMS + 1), angles)) @ ((_SCALE**2 + t**2) * np.exp(-(t**2))) / (4 * _TERMS)
    return list(map(float, series * 2 / math.sqrt(math.pi)))


def _weideman_series(written: float) -> Any:
    return np.polynomial.polynomial.polyder(_weideman(), int(written) // 2).tolist()


def _weideman_reference(part: Array, real: Array, imag: Array) -> Any:
    value = np.polyval(_weideman_series(k := np.asarray(part).item(0))[::-1], real + 1j * imag)
    return (value.imag if k % 2 else value.real).astype(np.result_type(real, imag))


def _weideman_derivative(g: Node, y: Node, part: Node, *z: Node) -> tuple[None, Node, Node]:
    k = bessel_order(part)
    return None, g * weideman(k + 2, *z), g * (weideman(k + 1, *z) if k % 2 else -weideman(k + 3, *z))


# For k = 0, 1, 2, …, the real and then the imaginary part of that polynomial, of its derivative, and so on.
weideman: Op = pointwise(
    "weideman",
    _weideman_reference,
    _weideman_derivative,
    arity=3,
    expansion=lambda part, *z: _Complex(*z).polynomial(_weideman_series(k := bessel_order(part)))[k % 2],
    torch=None,
)


def _voigt_terms(x: Node, sigma: Node, gamma: Node) -> tuple[Node, _Complex, _Complex]:
    """The profile is the real part of q/π + s q² p(z), with s = |σ|√2, q = 1/(L s + |γ| - i x) and z = 2 L s q - 1."""
    s = abs_(sigma) * math.sqrt(2)
    width = _SCALE * s + abs_(gamma)
    unit = detach(width + abs_(x))  # keeps the squares in range
    a, b = width / unit, x / unit
    size = (a * a + b * b) * unit
    q = _Complex(a / size, b / size)
    return s, q, _Complex(2 * _SCALE * s * q.real - 1.0, 2 * _SCALE * s * q.imag)


def _voigt(x: Node, sigma: Node, gamma: Node) -> Node:
    s, q, z = _voigt_terms(x, sigma, gamma)
    value = q.real / math.pi + _Complex(s * q.real, s * q.imag).times(q).times(z.polynomial(_weideman())).real
    return select(eq(abs_(x), math.inf), 0.0, abs_(value))  # far out in a Gaussian's tail, only rounding is left


def _voigt_derivative(g: Node, y: Node, x: Node, sigma: Node, gamma: Node) -> tuple[Node, Node, Node]:
    """That of the rational form. Faddeeva's own, 2i/√π - 2 z w, cancels where σ is small."""
    s, q, z = _voigt_terms(x, sigma, gamma)
    p, slope = (_Complex(weideman(k, *z), weideman(k + 1, *z)) for k in (0, 2))
    by_s, square = p.plus(slope.times(_Complex(z.real + 1.0, z.imag))), q.times(q)
    inner = q.times(p.plus(by_s))
    by_width = square.times(_Complex(-1 / math.pi - s * inner.real, -s * inner.imag))
    spread = math.sqrt(2) * (square.times(by_s).real + _SCALE * by_width.real)
    slopes = (select(lt(width, 0.0), -slope, slope) for width, slope in ((sigma, spread), (gamma, by_width.real)))
    return g * by_width.imag, g * next(slopes), g * next(slopes)


voigt = pointwise(
    "voigt",
    lambda x, sigma, gamma: from_scipy("voigt_profile")(x, np.abs(sigma), np.abs(gamma)),
    _voigt_derivative,
    arity=3,
    expansion=_voigt,
    torch=None,
)

SPECIAL = (*BESSEL, lambertw, voigt, weideman)
