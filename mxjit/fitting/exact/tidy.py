"""Choose among parameters that give the very same curve: signs that cancel, phases a period apart, swapped terms.

Likely symmetries are read off the formula, and each is checked on the rows before it is trusted.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.model import Model
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.passes.analysis.structure import PERIODS
from mxjit.passes.tangents import jacobian

# Curves count as the same if they differ by this share of their variance.
SAME_CURVE = 1e-12
BEAM = 3
MAX_MOVES = 40
MAX_SIGNS_AT_ONCE = 4


def tidied(probe: Landscape, theta: Array, start: Array) -> Array:
    """The equivalent of `theta` that is most like `start` where that is not NaN, and otherwise the most usual:
    positive rates and widths, then positive amplitudes, then small phases, then like terms in rising order."""
    curve = probe.predict(theta[None])[0]
    same = probe.squared.aiming_at(curve)
    flat, zero = same.misfit.cost(np.stack([np.full_like(curve, curve.mean()), np.zeros_like(curve)]))
    symmetries = _Symmetries(same, theta, start)
    seen, frontier, idle = {symmetries.rank(theta): theta}, [theta], 0
    for _ in range(MAX_MOVES):
        moved = np.concatenate([symmetries.moves(point) for point in frontier])
        moved, costs = same.completed(moved[(probe.box.clip(moved) == moved)[:, probe.model.nonlinear].all(1)])
        found = {symmetries.rank(point): point for point in moved[costs <= SAME_CURVE * flat + 1e-26 * zero]}
        fresh = sorted(found.keys() - seen.keys())[:BEAM]
        idle = 0 if fresh and fresh[0] < min(seen) else idle + 1
        if not fresh or idle > 2:
            break
        seen |= {rank: found[rank] for rank in fresh}
        frontier = [found[rank] for rank in fresh]
    return seen[min(seen)]


def sign_flips(model: Model) -> Array:
    """Rows of 1 and -1 by which the entries might be multiplied without changing the curve."""
    flips = {tuple(model.nonlinear)}
    for part in model.parts:
        sizes = range(1, len(part) + 1) if len(part) <= MAX_SIGNS_AT_ONCE else (2, len(part))
        flips.update(flip for size in sizes for flip in itertools.combinations(part, size))
    return np.array([[-1.0 if entry in flip else 1.0 for entry in range(model.size)] for flip in sorted(flips)])


@dataclass(frozen=True)
class _Shift:
    """An entry that moves a wave along."""

    entry: int
    wave: Node
    # The derivative of the wave's argument by the entry.
    slope: Node


@dataclass(frozen=True)
class _Symmetries:
    landscape: Landscape
    theta: Array
    start: Array

    def moves(self, theta: Array) -> Array:
        shifted = []
        for shift in self._shifts:
            (slope,) = self.landscape.scalar_values([shift.slope], theta)
            half = PERIODS[shift.wave.op] / 2 / np.abs(slope).max()
            nearest = np.round((self._homes[shift.entry] - theta[shift.entry]) / half)
            for halves in (nearest - 1, nearest, nearest + 1):
                shifted.append(theta.copy())
                shifted[-1][shift.entry] += halves * half
        return np.array([*(theta * self._signs), *(theta[order] for order in self.landscape.model.swaps), *shifted])

    def rank(self, theta: Array) -> tuple[float, ...]:
        """Lower is better. Numbers are rounded, so that a point reached twice has one rank."""
        model, places = self.landscape.model, self._places
        scales = [entry for entry in model.nonlinear if entry not in places]
        locations = [entry for entry in places if self._purpose(entry) == "location"]
        away = sum(abs(theta[entry] - home) for entry, home in self._homes.items())
        negatives = [(theta[entries] < 0).sum() for entries in (scales, model.linear, places)]
        key = (self._distance(theta), *negatives[:2], away, negatives[2], *theta[locations], *theta[scales])
        return tuple(float(f"{number:.7g}") for number in key)

    def _distance(self, theta: Array) -> float:
        """From the given start: by difference for a place and by ratio for a scale, where a wrong sign is far."""
        total = 0.0
        for entry in np.flatnonzero(~np.isnan(self.start)).tolist():
            own, given = theta[entry], self.start[entry]
            if entry in self._places:
                is_phase = self._purpose(entry) == "phase"
                total += ((own - given) / (1 if is_phase else max(abs(given), abs(self.theta[entry])) or 1)) ** 2
            elif own and given:
                total += (np.log(abs(own)) - np.log(abs(given))) ** 2 + 100 * (own * given < 0)
        return total

    def _purpose(self, entry: int) -> str | None:
        model = self.landscape.model
        return model.structure.purposes.get(model.scalars.parameters[entry])

    @cached_property
    def _places(self) -> list[int]:
        return [entry for entry in self.landscape.model.nonlinear if self._purpose(entry) in ("location", "phase")]

    @cached_property
    def _signs(self) -> Array:
        return sign_flips(self.landscape.model)

    @cached_property
    def _shifts(self) -> list[_Shift]:
        model = self.landscape.model
        places = [model.scalars.parameters[entry] for entry in self._places]
        return [
            _Shift(entry, wave, slope.values)
            for wave in model.structure.waves
            for entry, slope in zip(self._places, jacobian(wave.args[0], places), strict=True)
            if ops.value_of(slope.values) != 0
        ]

    @cached_property
    def _homes(self) -> dict[int, float]:
        """Where each shift should be near: its start, else zero for a phase and the first rows for a location."""
        homes = {}
        for shift in self._shifts:
            angle, slope = self.landscape.scalar_values([shift.wave.args[0], shift.slope], self.theta)
            zeros = self.theta[shift.entry] - angle / slope
            own = 0.0 if self._purpose(shift.entry) == "phase" else zeros[np.abs(zeros).argmin()]
            homes[shift.entry] = float(own if np.isnan(self.start[shift.entry]) else self.start[shift.entry])
        return homes
