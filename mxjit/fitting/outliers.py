"""Values that lie so far beyond all others, as a fill value of 1e20 does, that they would swamp any sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mxjit.ir.types import Array

# A break is where the next value lies this many times as far from the median. A long tail has none.
BREAK = 20.0


@dataclass(frozen=True)
class Fence:
    """The ends of a range around the median, for each column. Values have rows first."""

    middle: Array
    reach: Array

    def distances(self, values: Array) -> Array:
        """From the median, as shares of the way to the fence."""
        return np.asarray(np.abs(values - self.middle) / self.reach)

    def beyond(self, values: Array) -> Array:
        return self.distances(values) > 1

    def drawn_in(self, values: Array, times: float = 1.0) -> Array:
        """No value further out than this many times the fence."""
        return np.asarray(np.clip(values, self.middle - times * self.reach, self.middle + times * self.reach))


def fences(values: Array) -> list[Fence]:
    """One in each break, from the innermost out."""
    middle = np.median(values, axis=0)
    gaps = np.abs(values - middle).reshape(len(values), -1)
    units = np.array([_typical_gap(*pair) for pair in zip(gaps.T, middle.flat, strict=True)])
    ratios = gaps / units
    outer = np.sort(np.append(ratios[ratios > 1], 1.0))
    reaches = BREAK * outer[:-1][outer[1:] > BREAK * outer[:-1]]
    return [Fence(middle, reach * units.reshape(middle.shape)) for reach in reaches]


def _typical_gap(gaps: Array, middle: float) -> float:
    """Among distinct ones, so that neither the zeros of counts nor a repeated code decide. Flat data use their size."""
    return float(np.quantile(np.unique(np.append(gaps[gaps > 0], abs(middle) or 1.0)), 0.5, method="lower"))
