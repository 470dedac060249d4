"""Random starting points, scaled from the data by what each parameter does.

The formula is read from the outside in, passing down the expected size of each part: the whole should be about as
large as the target, the argument of an exponential should change by about one over the rows, and so on. A factor is
then chosen to bring its product to that size, and a term so that its sum crosses zero in or near the data.
Units and offsets of the data therefore do not matter, and no model has to be recognised.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxjit.fitting.exact.evaluator import Values, compute
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.waves import along_one_axis, draw_frequencies
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.passes.analysis.structure import COMPARING, PERIODS, data_inputs, factors, terms

# Parts nested more deeply than this, as in a long recurrence, start near one or near a column's size.
MAX_DEPTH = 40
# The share of starts in which a parameter whose sign is open is positive, as the formula's author most likely meant.
POSITIVE = 0.7
# How many rows of a part that differs from start to start are looked at to judge its size.
SAMPLED_VALUES = 64
# The first of so many terms is no guide to the rest, as the outermost point of an integral is not. So a term is
# picked by lot, anew for each of some batches of the starts.
LONG_SUM, LONG_SUM_BATCHES = 100, 8

_SIZE_KEEPING = (ops.abs_, ops.relu, ops.detach)


@dataclass(frozen=True)
class _Expectation:
    """What a part that varies over the rows should look like. Arrays are columns with a row for each start."""

    # Its typical magnitude, or None where anything will do.
    size: Array | None = None
    # A value that it should take on some row.
    level: Any = 0.0
    # Inside a wave: the radians by which the wave turns for each unit of this part.
    turn: Any = None


def draw_starts(
    probe: Landscape, whole: Landscape, given: Array, count: int, rng: np.random.Generator, around: Array | None = None
) -> Array:
    """`count` starts that agree with `given` where it is not NaN.

    `probe` is a sample of the rows of `whole`. Locations and frequencies are sought where the fit `around` misses.
    """
    batches, target, scalars = list[Array](), probe.misfit.target, probe.model.scalars
    while len(batches) < LONG_SUM_BATCHES:
        drawer = _Drawer(probe, whole, given, count, rng, around)
        for result in scalars.outputs["written"]:
            level = rng.choice(target, (count, 1))
            drawer.shape(result, _Expectation(drawer.typical(target), level), 0)
        batches.append(np.hstack([drawer.entry(entry) for entry in scalars.parameters]))
        if not drawer.has_long_sum:
            break
    return probe.box.clip(np.concatenate(batches)[:: len(batches)])


class _Drawer:
    def __init__(
        self,
        probe: Landscape,
        whole: Landscape,
        given: Array,
        count: int,
        rng: np.random.Generator,
        around: Array | None,
    ) -> None:
        self.probe, self.whole, self.count, self.rng, self.around = probe, whole, count, rng, around
        self.structure, self.has_long_sum = probe.model.structure, False
        self.index = {entry: index for index, entry in enumerate(probe.model.scalars.parameters)}
        self.linear = {probe.model.scalars.parameters[entry] for entry in probe.model.linear}
        known = {entry: given[index] for entry, index in self.index.items() if not np.isnan(given[index])}
        self.values: Values = probe.columns | {entry: np.full((count, 1), value) for entry, value in known.items()}
        unexplained = self._unexplained(probe) ** 2
        self.interest = 0.5 / probe.rows + 0.5 * unexplained / (unexplained.sum() or 1)

    def entry(self, entry: Node) -> Array:
        if entry not in self.values:
            self.aim(entry, self._about(1, 3) * (1 if entry in self.linear else self._unit), 0)
        return np.asarray(self.values[entry])

    @cached_property
    def _unit(self) -> Array:
        """Of the entries that nothing else sizes. They share it, since they often have the same units."""
        return self._either(self._any_size(), 1.0, 0.6)

    def shape(self, node: Node, expected: _Expectation, depth: int) -> None:
        """Draw the parameters of a part that are still open, so that it roughly meets the expectation."""
        op, depth = node.op, depth + 1
        if not self._is_open(node):
            return
        if node not in self.structure.varying or depth > MAX_DEPTH:
            self.aim(node, self._any_size() if expected.size is None else expected.size, depth)
        elif op is ops.add and len(terms(node)) > LONG_SUM:
            self.has_long_sum = True
            for place in self.rng.permutation(2):
                self.shape(node.args[place], expected, depth)
        elif op in (ops.add, ops.sub, ops.neg):
            self._shape_sum(terms(node), expected, depth)
        elif op in COMPARING:
            self._shape_sum([(node.args[0], 1), (node.args[1], -1)], replace(expected, level=0.0), depth)
        elif op in (ops.mul, ops.div):
            self._shape_product(factors(node), expected, depth)
        elif op is ops.pow_:
            self._shape_power(node.args[0], node.args[1], expected, depth)
        else:
            for arg in node.args:
                self.shape(arg, self._expected_inside(node, expected) if arg.dtype != "bool" else _Expectation(), depth)

    def _expected_inside(self, node: Node, expected: _Expectation) -> _Expectation:
        if node.op in (*_SIZE_KEEPING, ops.select, ops.hypot):
            return replace(expected, level=0.0)
        if node.op is ops.sqrt:
            return _Expectation(None if expected.size is None else expected.size**2)
        if node.op in PERIODS:
            return _Expectation(self._about(1, 10), turn=math.tau / PERIODS[node.op])
        if node.op is ops.exp and expected.size is not None:
            return _Expectation(self._about(1, 12), self._either(np.log(expected.size), 0.0, 0.6))
        return _Expectation(self._about(1, 12))

    def _shape_sum(self, parts: Sequence[tuple[Node, float]], expected: _Expectation, depth: int) -> None:
        """Size each term by those before it, leaving for last the offsets, which place the whole."""
        ranked = sorted(parts, key=lambda part: (self._is_open(part[0]), self._is_fixed(part[0])))
        for position, (node, sign) in enumerate(ranked):
            if not self._is_open(node) or self._is_linear(node):
                continue
            before = [(term, own) for term, own in ranked[:position] if ops.value_of(term) != 0]
            size = None if expected.size is None else expected.size / math.sqrt(max(1, len(parts) - 1))
            if before and self.linear.isdisjoint(self.structure.parameters[node]):
                total = sum(own * self._value(term) for term, own in before)
                if self._is_fixed(node) and not all(self._is_fixed(term) for term, _ in before):
                    self.aim(node, sign * (expected.level - self._crossing(total)), depth, signed=True)
                comparable = self.typical(total) * self._about(1, 20)
                size = comparable if size is None else self._either(size, comparable, 1 - 1 / len(parts))
            self.shape(node, _Expectation(size, sign * expected.level, expected.turn), depth)

    def _shape_product(self, parts: Sequence[tuple[Node, float]], expected: _Expectation, depth: int) -> None:
        """Leave for last the factor that is best able to set the product's size."""
        ranked = sorted(
            parts, key=lambda part: (self._can_scale(part[0]), self._is_fixed(part[0]), self._is_linear(part[0]))
        )
        still_open = [part for part in ranked if self._is_open(part[0])]
        for node, _ in still_open[:-1]:
            self.shape(node, _Expectation(), depth)
        last, power = still_open[-1]
        if not self._is_open(last) or self._is_linear(last):
            return
        others = [part for part in parts if part[0] is not last]
        beside = self._product(others)
        power = sum(own for node, own in parts if node is last) or 1
        varies = np.shape(beside)[-1:] == (self.probe.rows,)
        if expected.turn is not None and varies and self._is_fixed(last):
            self.aim(last, (self._frequencies(last, others) / np.abs(expected.turn)) ** (1 / power), depth)
        elif expected.size is None:
            self.shape(last, _Expectation(), depth)
        else:
            inner = _Expectation((expected.size / self.typical(beside)) ** (1 / power))
            if not varies and power == 1:
                inner = _Expectation(
                    inner.size, expected.level / beside, None if expected.turn is None else expected.turn * beside
                )
            self.shape(last, inner, depth)

    def _shape_power(self, base: Node, exponent: Node, expected: _Expectation, depth: int) -> None:
        if not self._is_fixed(base):
            self.shape(exponent, _Expectation(self._about(1.2, 5)), depth)
            root = 1 / self.typical(self._value(exponent)) * np.sign(self._on_some_row(self._value(exponent)))
            self.shape(base, _Expectation(None if expected.size is None else expected.size**root), depth)
        elif self._is_open(base):
            self.shape(exponent, _Expectation(), depth)
            logarithm = self._either(1, -1, 0.5) * self._about(1, 12) / self.typical(self._value(exponent))
            self.aim(base, np.exp(logarithm), depth, signed=True)
        else:
            unit = np.log(np.abs(self._value(base)))
            level = 0.0 if expected.size is None else self._either(np.log(expected.size), 0.0, 0.6)
            self.shape(exponent, _Expectation(self._about(1, 12) / np.abs(unit), level / unit), depth)

    def aim(self, node: Node, value: Any, depth: int, *, signed: bool = False) -> None:
        """Draw the open parameters of a part that is the same on every row, so that it has this value or size."""
        if not self._is_open(node):
            return
        op, depth = node.op, depth + 1
        if op is ops.input_:
            value = value if signed else np.abs(value) * self._either(1, -1, POSITIVE)
            self.values[node] = self._within_bounds(self.index[node], value)
        elif depth > MAX_DEPTH:
            for entry in self.structure.parameters[node]:
                self.entry(entry)
        elif op in (ops.add, ops.sub, ops.neg):
            *others, (last, sign) = sorted(terms(node), key=lambda part: self._is_open(part[0]))
            for other, _ in others:
                self.aim(other, value * self._about(1, 5), depth)
            rest = sum(own * self._value(other) for other, own in others)
            value = value if signed else np.abs(value) * self._either(1, -1, POSITIVE if others else 0.5 + sign / 5)
            self.aim(last, sign * (value - rest), depth, signed=True)
        elif op in (ops.mul, ops.div):
            parts = sorted(factors(node), key=lambda part: (self._is_open(part[0]), self._is_linear(part[0])))
            last = parts[-1][0]
            others = [part for part in parts if part[0] is not last]
            for other, _ in others:
                self.aim(other, self._any_size(), depth)
            power = sum(own for other, own in parts if other is last) or 1
            self.aim(last, _root(value / self._product(others), power), depth, signed=signed)
        else:
            self._aim_through_function(node, value, depth, signed)

    def _aim_through_function(self, node: Node, value: Any, depth: int, signed: bool) -> None:
        op, inner = node.op, node.args[0]
        if op is ops.pow_ and self._is_open(inner):
            self.aim(node.args[1], self._about(1.2, 5), depth)
            self.aim(inner, np.abs(value) ** (1 / self._value(node.args[1])), depth, signed=True)
        elif op is ops.pow_:
            self.aim(node.args[1], np.log(np.abs(value)) / np.log(self._value(inner)), depth, signed=True)
        elif op is ops.exp:
            self.aim(inner, np.log(np.abs(value)), depth, signed=True)
        elif op is ops.log:
            self.aim(inner, np.exp(value if signed else value * self._either(1, -1, 0.5)), depth, signed=True)
        elif op is ops.sqrt:
            self.aim(inner, value * value, depth, signed=True)
        elif op in COMPARING:  # its operands may have any unit
            for arg in node.args:
                self.aim(arg, self._about(1, 4) * self._unit, depth)
        else:
            for arg in node.args:
                self.aim(arg, value if op in (*_SIZE_KEEPING, ops.softplus) else self._about(1, 4), depth)

    def _within_bounds(self, index: int, value: Array) -> Array:
        low, high = self.probe.box.low[index], self.probe.box.high[index]
        value = np.where(np.isfinite(value), value, self._about(1, 3))
        value = np.where((value < low) | (value > high), -value, value)
        if np.isfinite(high - low):
            inside = self.rng.uniform(low, high, value.shape)
            if low > 0:
                inside = self._either(inside, low * (high / low) ** self.rng.random(value.shape), 0.5)
        else:
            inside = low + np.abs(value) if np.isfinite(low) else high - np.abs(value)
        return np.where((value < low) | (value > high), inside, value)

    def _crossing(self, values: Any) -> Array:
        """Where a sum should cross its level: among the values, beyond either end, or as far from zero as one is."""
        values = np.where(np.isfinite(values), values, self._on_some_row(values))
        low, high = values.min(-1, keepdims=True), values.max(-1, keepdims=True)
        jitter = self.rng.normal(size=(self.count, 1)) * (high - low) / self.probe.rows * self._about(0.1, 10)
        among = self._on_some_row(values, self.interest) + jitter
        reach = (high - low) * self._about(0.2, 150)
        beyond = self._either(low - reach, high + reach, 0.6)
        mirrored = -self._on_some_row(values) * self._about(1, 10)
        return self._either(among, self._either(beyond, mirrored, 0.55), 0.55)

    def _frequencies(self, factor: Node, beside: Sequence[tuple[Node, float]]) -> Array:
        first = {entry: self.values[entry][0, 0] for entry in self.index if entry in self.values}
        columns = compute([node for node, _ in beside], self.whole.columns | first)
        position: Any = math.prod(column**power for column, (_, power) in zip(columns, beside, strict=True))
        signal = self._unexplained(self.whole)
        own = set(self.structure.parameters[factor])
        waves = [wave for wave in self.structure.waves if own.intersection(self.structure.parameters[wave])]
        across = [node for node in data_inputs(waves) if node not in data_inputs([node for node, _ in beside])]
        if across:
            position, signal = along_one_axis(position, signal, self.whole.columns[across[0]], self.rng)
        return draw_frequencies(position, signal, self.count, self.rng)[:, None]

    def _unexplained(self, landscape: Landscape) -> Array:
        target = landscape.misfit.target
        fitted = np.median(target) if self.around is None else landscape.predict(self.around[None])[0]
        return np.asarray(np.nan_to_num(target - fitted, posinf=0, neginf=0).reshape(-1, landscape.rows).mean(0))

    def typical(self, values: Any) -> Array:
        """For each start, one of the magnitudes that the values have, or one of the distances between them."""
        values = np.atleast_2d(values)
        if values.size > SAMPLED_VALUES * self.count:
            values = values[:, self.rng.choice(values.shape[1], SAMPLED_VALUES)]
        size = np.abs(self._on_some_row(values))
        if values.shape[-1] > 1:
            ranks = (values.shape[-1] ** self.rng.random(self.count)).astype(int)
            distance = np.abs(self._on_some_row(values) - self._on_some_row(values))
            size = self._either(distance, self._either(_of_each_start(np.sort(np.abs(values)), ranks), size, 0.6), 0.35)
        if (is_usable := np.isfinite(size) & (size > 0)).all():
            return size
        finite = np.where(np.isfinite(values), np.abs(values), 0).max(-1, keepdims=True)
        return np.where(is_usable, size, np.where(finite > 0, finite, 1))

    def _any_size(self) -> Array:
        """A size for a part about which nothing is known: one, or that of the target or of an input."""
        columns = [self.probe.misfit.target, *(value for value in self.probe.columns.values() if np.ndim(value))][:8]
        sizes = np.hstack([self.typical(column) for column in columns])
        chosen = self._either(sizes[:, :1], self._on_some_row(sizes), 0.5) ** self._either(1, -1, 0.7)
        return np.asarray(self._either(chosen, 1.0, 0.6) * self._about(1, 10))

    def _on_some_row(self, values: Any, chances: Array | None = None) -> Array:
        values = np.atleast_2d(values)
        rows = (
            self.rng.integers(values.shape[-1], size=self.count)
            if chances is None
            else self.rng.choice(len(chances), self.count, p=chances / chances.sum())
        )
        return _of_each_start(values, rows)

    def _about(self, middle: float, factor: float) -> Array:
        return np.asarray(middle * np.exp(math.log(factor) * self.rng.uniform(-1, 1, (self.count, 1))))

    def _either(self, first: Any, second: Any, chance: float) -> Array:
        return np.asarray(np.where(self.rng.random((self.count, 1)) < chance, first, second))

    def _value(self, node: Node) -> Any:
        for entry in self.structure.parameters[node]:
            if entry not in self.values:
                self.entry(entry)
        return compute([node], self.values)[0]

    def _product(self, parts: Sequence[tuple[Node, float]]) -> Any:
        return math.prod(self._value(node) ** power for node, power in parts)

    def _is_open(self, node: Node) -> bool:
        return any(entry not in self.values for entry in self.structure.parameters[node])

    def _is_fixed(self, node: Node) -> bool:
        return node not in self.structure.varying

    def _is_linear(self, node: Node) -> bool:
        return self.linear.issuperset(self.structure.parameters[node])

    def _can_scale(self, node: Node, depth: int = 0) -> bool:
        """Whether open parameters can give a part any size without changing its form."""
        if not self._is_open(node) or depth > 3:
            return False
        if self._is_fixed(node):
            return True
        if node.op in (ops.add, ops.sub, ops.neg):
            return all(self._can_scale(term, depth + 1) for term, _ in terms(node))
        if node.op in (ops.mul, ops.div):
            return any(self._can_scale(factor, depth + 1) for factor, _ in factors(node))
        return node.op in (ops.pow_, ops.sqrt, *_SIZE_KEEPING) and self._can_scale(node.args[0], depth + 1)


def _of_each_start(values: Array, rows: Array) -> Array:
    """A column with one row's value for each start, from values that are their own or are the same for all."""
    return np.asarray(values[np.arange(len(values)), rows][:, None])


def _root(value: Any, power: float) -> Any:
    return np.sign(value) * np.abs(value) ** (1 / power)
