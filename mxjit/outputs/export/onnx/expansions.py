"""Ops that ONNX lacks, or that onnxruntime has only in float32, in terms of ones that it has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op
from mxjit.passes.decompose import decompose

ERF_TERMS, ERFC_TERMS, ERF_LIMIT = 32, 60, 2.0


def expanded(graph: Graph) -> Graph:
    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        return _EXPANSIONS[node.op](*args) if node.op in _EXPANSIONS else None

    kept = (ops.relu, ops.softmax, ops.log_softmax, ops.top)
    return decompose(graph, keep=kept).map_bodies(expanded).rewrite(visit)


def _log1p(x: Node) -> Node:
    """The quotient makes up for the rounding of 1 + x."""
    rounded = 1.0 + x
    corrected = ops.log(rounded) * ops.select(ops.lt(x, 1.0), x / (rounded - 1.0), 1.0)
    return ops.select(ops.eq(rounded, 1.0), x, corrected)


def _expm1(x: Node) -> Node:
    power = ops.exp(x)
    small = ops.select(ops.eq(power, 1.0), x, (power - 1.0) * (x / ops.log(power)))
    return ops.select(ops.lt(ops.abs_(x), 0.5), small, power - 1.0)


def _cos(x: Node) -> Node:
    """Older runtimes have only the sine in float64. Doubling is exact, so this keeps the digits that a shift loses."""
    if x.dtype != "f64":
        return ops.cos(x)
    quotient = ops.sin(2.0 * x) / (2.0 * ops.sin(x))
    return ops.select(ops.eq(x, 0.0), 1.0, ops.select(ops.lt(1.0, ops.abs_(quotient)), ops.sign(quotient), quotient))


def _asinh(x: Node) -> Node:
    size = ops.abs_(x)
    return ops.sign(x) * _log1p(size + size / (1.0 / size + ops.sqrt(1.0 + 1.0 / (size * size))))


def _atan2(y: Node, x: Node) -> Node:
    """A float32 angle, and then the small turn that is left, whose tangent is as good as the turn itself."""
    is_origin = ops.and_(ops.eq(x, 0.0), ops.eq(y, 0.0))
    acute, half_turn = ops.atan(y / ops.abs_(x)), math.pi - 2 * math.pi * ops.indicator(ops.lt(y, 0.0), y.dtype)
    rough = ops.select(ops.lt(x, 0.0), half_turn - acute, acute)
    cos, sin = _cos(rough), ops.sin(rough)
    left = (y * cos - x * sin) / (x * cos + y * sin)
    return ops.select(is_origin, 0.0, rough + ops.select(ops.eq(left, left), left, 0.0))


def _erf_series(x: Node) -> Node:
    total = ops.number(1.0, x.dtype)
    for term in range(ERF_TERMS, 0, -1):
        total = 1.0 + total * (x * x) * (2 / (2 * term + 1))
    return 2 / math.sqrt(math.pi) * x * ops.exp(-(x * x)) * total


def _erfc_tail(x: Node) -> Node:
    """Laplace's continued fraction, for x from ERF_LIMIT up."""
    fraction = x
    for term in range(ERFC_TERMS, 0, -1):
        fraction = x + term / 2 / fraction
    return ops.exp(-(x * x)) / math.sqrt(math.pi) / fraction


def _erf(x: Node) -> Node:
    size = ops.abs_(x)
    return ops.select(ops.lt(size, ERF_LIMIT), _erf_series(x), ops.sign(x) * (1.0 - _erfc_tail(size)))


def _erfc(x: Node) -> Node:
    tail = _erfc_tail(ops.abs_(x))
    outer = ops.select(ops.lt(x, 0.0), 2.0 - tail, tail)
    return ops.select(ops.lt(ops.abs_(x), ERF_LIMIT), 1.0 - _erf_series(x), outer)


def _lgamma(x: Node) -> Node:
    """Stirling's series, after reflecting and then shifting the argument up."""
    z = ops.select(ops.le(x, 0.0), 1.0 - x, x)
    far = z + ops.SERIES_START
    value = (far - 0.5) * ops.log(far) - far + math.log(2 * math.pi) / 2
    for k, number in enumerate(ops.BERNOULLI, 1):
        value = value + number / (2 * k * (2 * k - 1)) / far ** (2 * k - 1)
    for step in range(ops.SERIES_START):
        value = value - ops.log(z + step)
    reflected = ops.log(math.pi / ops.abs_(ops.sin(math.pi * (x - ops.round_(x))))) - value
    return ops.select(ops.le(x, 0.0), reflected, value)


def _eliminated(x: Node) -> tuple[Node, Node]:
    """The inverse and the determinant, by Gauss-Jordan elimination in which rows are chosen by masks."""
    size, rows, columns = ops.extent(x, x.rank - 1), x.rank - 2, x.rank - 1
    across = ops.iota(size=size, dtype=x.dtype)
    down = ops.reshaped(across, (size, 1))
    both = ops.concat(x, ops.broadcast_to(ops.indicator(ops.eq(down, across), x.dtype), x.shape), axis=columns)
    determinant = ops.number(1.0, x.dtype)

    def over_rows(reduce: Op, values: Node) -> Node:
        return ops.reshaped(reduce(values, axes=(rows,)), (*values.shape[:rows], 1, values.shape[columns]))

    for step in range(size):
        sizes = ops.select(
            ops.le(step, down), ops.abs_(ops.slice_(both, axis=columns, start=step, stop=step + 1)), -1.0
        )
        chosen = over_rows(ops.max_, ops.select(ops.eq(sizes, over_rows(ops.max_, sizes)), down, -1.0))
        is_chosen = ops.eq(down, chosen)
        row = over_rows(ops.sum_, ops.select(is_chosen, both, 0.0))
        both = ops.select(is_chosen, ops.slice_(both, axis=rows, start=step, stop=step + 1), both)
        pivot = ops.slice_(row, axis=columns, start=step, stop=step + 1)
        determinant = determinant * ops.select(ops.eq(chosen, step), pivot, -pivot)
        row = row / ops.select(ops.eq(pivot, 0.0), 1.0, pivot)
        both = ops.select(
            ops.eq(down, step), row, both - ops.slice_(both, axis=columns, start=step, stop=step + 1) * row
        )
    inverse = ops.select(ops.eq(determinant, 0.0), math.nan, ops.slice_(both, axis=columns, start=size, stop=2 * size))
    return inverse, ops.reshaped(ops.broadcast_to(determinant, (*x.shape[:-2], 1, 1)), x.shape[:-2])


_EXPANSIONS: dict[Op, Callable[..., Node]] = {
    ops.log1p: _log1p,
    ops.expm1: _expm1,
    ops.cos: _cos,
    ops.tan: lambda x: ops.sin(x) / _cos(x),
    ops.sinh: lambda x: (_expm1(x) - _expm1(-x)) / 2.0,
    ops.cosh: lambda x: (ops.exp(x) + ops.exp(-x)) / 2.0,
    ops.asinh: _asinh,
    ops.acosh: lambda x: _log1p(x - 1.0 + ops.sqrt(x - 1.0) * ops.sqrt(x + 1.0)),
    ops.atanh: lambda x: (_log1p(x) - _log1p(-x)) / 2.0,
    ops.atan2: _atan2,
    ops.atan: lambda x: _atan2(x, ops.number(1.0, x.dtype)),
    ops.asin: lambda x: _atan2(x, ops.sqrt((1.0 - x) * (1.0 + x))),
    ops.acos: lambda x: _atan2(ops.sqrt((1.0 - x) * (1.0 + x)), x),
    ops.erf: _erf,
    ops.erfc: _erfc,
    ops.lgamma: _lgamma,
    ops.inverse: lambda x: _eliminated(x)[0],
    ops.det: lambda x: _eliminated(x)[1],
}
