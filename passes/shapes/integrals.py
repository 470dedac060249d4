"""An integral as a sum: its range is cut at the integrand's landmarks, and each piece gets tanh-sinh points.

Those crowd towards the ends of a piece, so what happens at a cut is resolved at nearly any width.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Hashable, Sequence
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node, Op
from mxjit.passes.shapes.landmarks import Landmarks
from mxjit.passes.shapes.values import Value, counter, elementwise, joint_extents, spread

# The points of a piece, and so many where a peak may lie anywhere in it.
_POINTS, _POINTS_FOR_UNPLACED = 257, 1025
# The outermost lie some 1e-15 of its length from an end, and see nothing narrower than this.
_REACH, _NARROWEST = 3.1, 1e-14
# The terms may hold so much of the fastest wave that the points can carry, beside their size. The error is about its
# square. At π itself, the wave would have one phase only.
_ROUGHNESS, _WAVE = 5e-4, 0.95 * math.pi
# What lies beyond the outermost terms is taken to be so many times as large.
_TAIL = 30.0
# A divisor that bends by more than its size from point to point may have come near zero unseen, and so may an argument
# that bends by so much more.
_SHARPEST_BEND = 4.0


class Quadrature:
    """The points of one variable, and sums over them. `values` gives those of the `formula`'s nodes.

    The formulas here are untyped like those nodes, and in them the variable stands for the steps of the rule.
    """

    def __init__(self, variable: Node, marks: Landmarks, formula: set[Node], values: Callable[[Node], Value]) -> None:
        self._variable, self._formula, self._of_formula = variable, formula, values
        self._count = _POINTS_FOR_UNPLACED if (unplaced := marks.unplaced()) else _POINTS
        self._bends = dict.fromkeys(unplaced, _SHARPEST_BEND) | dict.fromkeys(marks.divisors(), 0.0)
        self._step = 2 * _REACH / (self._count - 1)
        self._values = {variable: Value((counter(self._count) - self._count // 2) * self._step, (variable,))}
        lower, upper = variable.args
        edges = _edges(lower, upper, marks.cuts())
        finite = [edge for edge in edges if not _infinity(edge)]
        self._is_bounded = len(finite) == len(edges)
        width = ops.detach(reduce(ops.minimum, marks.widths() or [ops.number(math.inf)]))
        # A feature may fit between an end and the nearest point, or between a cut and the next number.
        farthest = reduce(ops.maximum, map(ops.abs_, edges[1:-1]), ops.number(0))
        is_unseen = _guard(ops.lt, width, _NARROWEST * ops.abs_(finite[-1] - finite[0]))
        self._is_too_narrow = ops.and_(
            _guard(ops.lt, 0.0, width), ops.or_(is_unseen, ops.eq(farthest + width / 16, farthest))
        )
        extent = reduce(ops.maximum, (ops.abs_(_finite(each)) for each in (*finite, *marks.offsets())))
        scale = _positive(width, _positive(ops.detach(extent), ops.number(1)))
        # A piece of no length is evaluated somewhere else, since a cut may be a singular point.
        start, end = (lower, upper) if self._is_bounded else edges[:2] if _infinity(lower) else edges[-2:]
        spare = _spaced(start, end, scale, ops.number(0.3))[0]
        pieces = [self._piece(a, b, scale, spare if len(edges) > 2 else a) for a, b in itertools.pairwise(edges)]
        self.points, self._weights, self._is_moved = (self._joined(parts) for parts in zip(*pieces, strict=True))

    def total(self, integrand: Value, parts: Container[Node]) -> Value:
        """NaN where the points do not resolve the integrand, or one of these parts of it."""
        terms, others = self._last(elementwise(ops.mul, [integrand, self._weights]))
        lead, shape, count = len(others), terms.shape[len(others) + 1 :], self._count
        terms = ops.reshaped(terms, (*terms.shape[:lead], ops.extent(terms, lead) // count, count, *shape))
        place, both = ops.reshaped(counter(count), (count, *[1] * len(shape))), [lead, lead + 1]
        waves = (ops.abs_(ops.total(terms * wave(_WAVE * place), both[1:])) for wave in (ops.cos, ops.sin))
        allowed = ops.select(ops.eq(place * (count - 1 - place), 0.0), -_TAIL, _ROUGHNESS)
        is_settled = _guard(
            ops.le, ops.total(next(waves) + next(waves), [lead]), ops.total(ops.abs_(terms) * allowed, both)
        )
        doubts = [Value(ops.not_(is_settled), others), self._value(self._is_too_narrow)]
        doubts += (
            self._hides_a_peak(self._value(each), bend, others) for each, bend in self._bends.items() if each in parts
        )
        doubt = reduce(lambda a, b: elementwise(ops.or_, [a, b]), doubts)
        total = elementwise(
            ops.mul, [Value(ops.total(terms, both), others), doubt.holding(ops.select(doubt.node, math.nan, 1.0))]
        )
        if not self._is_bounded:
            return total
        is_empty = elementwise(ops.and_, [self._value(ops.eq(*self._variable.args)), doubt])
        return elementwise(ops.select, [is_empty, Value(ops.number(0)), total])

    def _piece(self, a: Node, b: Node, scale: Node, spare: Node) -> tuple[Node, Node, Node]:
        """Its points, their weights, and which of them rounded to an end and were moved off it."""
        # Towards infinity, the terms fall off only half as fast. They stop at 1e10 scales, before powers overflow.
        is_open = _infinity(a) or _infinity(b)
        speed, s = (0.75 * math.pi, self._variable - 0.15) if is_open else (0.5 * math.pi, self._variable)
        points, slope = _spaced(a, b, scale, _table(speed * ops.sinh(s)))
        is_end = ops.or_(ops.eq(points, a), ops.eq(points, b))
        middle = ops.select(ops.eq(a, b), spare, _spaced(a, b, scale, ops.number(0))[0])
        return ops.select(is_end, middle, points), slope * _table(speed * self._step * ops.cosh(s)), is_end

    def _hides_a_peak(self, argument: Value, bend: float, kept: Sequence[Hashable]) -> Value:
        sizes, others = self._last(elementwise(ops.select, [self._is_moved, Value(ops.number(math.nan)), argument]))
        sizes, axis, count = ops.abs_(sizes), len(others), ops.extent(sizes, len(others))
        before, here, after = (ops.slice_(sizes, axis=axis, start=at, stop=count - 2 + at) for at in range(3))
        is_dip = ops.and_(
            _guard(ops.le, here, ops.minimum(before, after)), _guard(ops.lt, 3.0 * here + bend, before + after)
        )
        inner = [axis for axis in range(sizes.rank) if axis >= len(others) or others[axis] not in kept]
        dips = ops.total(ops.indicator(is_dip, "f64"), inner)
        return Value(_guard(ops.lt, 0.0, dips), tuple(index for index in others if index in kept))

    def _last(self, value: Value) -> tuple[Node, tuple[Hashable, ...]]:
        """With the variable as the last of its indices, and the others."""
        others = {index: extent for index, extent in value.extents.items() if index is not self._variable}
        return spread(value, others | value.extents).node, tuple(others)

    def _joined(self, pieces: Sequence[Node]) -> Value:
        values = list(map(self._value, pieces))
        if len(values) == 1:
            return values[0]
        extents = {index: extent for index, extent in joint_extents(values).items() if index is not self._variable}
        parts = (spread(value, {**extents, self._variable: self._count}).node for value in values)
        return Value(ops.concat(*parts, axis=len(extents)), (*extents, self._variable))

    def _value(self, root: Node) -> Value:
        def known(node: Node) -> Value:
            return self._values.get(node) or self._of_formula(node)

        for node in (node for node in walk([root], stop=self._formula) if node not in self._values):
            self._values[node] = elementwise(node.op, list(map(known, node.args))) if node.args else Value(node)
        return known(root)


def _guard(comparison: Op, a: Node | float, b: Node | float) -> Node:
    """It only chooses how to compute, and so marks no jump of the result."""
    return comparison(*(ops.detach(each) if isinstance(each, Node) else each for each in (a, b)))


def _infinity(edge: Node) -> float:
    """Its sign if it is written as infinite, else 0."""
    return math.copysign(1, value) if math.isinf(value := ops.value_of(edge) or 0) else 0


def _finite(value: Node) -> Node:
    return ops.select(_guard(ops.lt, ops.abs_(value), math.inf), value, 0.0)


def _positive(value: Node, otherwise: Node) -> Node:
    return ops.select(_guard(ops.lt, 0.0, _finite(value)), value, otherwise)


def _edges(lower: Node, upper: Node, cuts: Sequence[Node]) -> list[Node]:
    """In order. A cut that lies outside the range, or within rounding of an earlier one, becomes that edge."""
    limits = [ops.value_of(lower), ops.value_of(upper)]
    known = sorted(limit for limit in limits if limit is not None)

    def is_idle(cut: Node) -> bool:
        value = ops.value_of(cut)
        return cut in (lower, upper) or value in known or bool(value and known[1:] and not known[0] < value < known[1])

    def within(cut: Node, a: Node, b: Node) -> Node:
        is_past, is_short = (
            _guard(ops.lt, ahead * cut, ahead * (cut + (edge - cut) / 16)) for edge, ahead in ((a, -way), (b, way))
        )
        return ops.select(is_past, ops.select(is_short, cut, b), a)

    edges, way = [lower, upper], ops.select(_guard(ops.lt, upper, lower), -1.0, 1.0)
    whole_line = [ops.number(0)] if _infinity(lower) and _infinity(upper) else []
    for cut in [_finite(cut) for cut in cuts if not is_idle(cut)] or whole_line:
        edges = [lower, *(within(cut, a, b) for a, b in itertools.pairwise(edges)), upper]
    return edges


def _spaced(a: Node, b: Node, scale: Node, z: Node) -> tuple[Node, Node]:
    """A smooth map of the whole line onto a piece, and its slope."""
    if side := _infinity(a) or _infinity(b):
        away = side * ops.exp(z + ops.log(scale))  # the rules see that this has one sign
        return (b + away, -away) if _infinity(a) else (a + away, away)
    # Each half is measured from its own end, which keeps the digits near an end at zero.
    share, is_first = ops.sigmoid(-2.0 * ops.abs_(z)), ops.lt(z, 0.0)
    ends = a * _table(ops.indicator(is_first, "f64")) + b * _table(ops.indicator(ops.not_(is_first), "f64"))
    return ends + (b - a) * _table(ops.select(is_first, share, -share)), (b - a) * _table(2.0 * share * (1.0 - share))


def _table(numbers: Node) -> Node:
    """They are the same for every row, and the rules would mix them with what is not."""
    return ops.detach(numbers)
