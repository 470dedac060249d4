"""Values that lie so far beyond all others, as a fill value of 1e20 does, that they would swamp any sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mxjit.ir.types import Array

# A break is where the next value lies this many times as far from the median. A long tail has none.
BREAK = 20.0
# Beyond a break, more distinct values than this share of the rows are more likely a real effect than outliers.
OUTLYING_SHARE = 0.1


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
    # Each column counts in its own typical gap. Values on the median, such as the zeros of counts, have no say.
    units = np.array([np.median(column[column > 0]) if column.any() else 1.0 for column in gaps.T])
    ratios = gaps / units
    outer = np.sort(np.append(ratios[ratios > 1], 1.0))
    reaches = BREAK * outer[:-1][outer[1:] > BREAK * outer[:-1]]
    return [Fence(middle, reach * units.reshape(middle.shape)) for reach in reaches]


def likely_fence(values: Array) -> Fence | None:
    """The innermost one beyond which lie only a few rows, or a few codes. Only a fit can tell if that is right."""
    few = max(2, OUTLYING_SHARE * len(values))
    return next((fence for fence in fences(values) if len(np.unique(values[fence.beyond(values)])) <= few), None)
