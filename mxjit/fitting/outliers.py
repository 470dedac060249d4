"""Values that lie so far beyond all others, as a fill value of 1e20 does, that they would swamp any sum."""

from __future__ import annotations

import numpy as np

from mxjit.ir.types import Array

# A break is where the next value lies this many times as far from the median. A long tail has none.
BREAK = 20.0


def fences(values: Array) -> list[tuple[Array, Array]]:
    """For each break, from the innermost out, a low and a high end that lie in it. `values` has rows first."""
    middle = np.median(values, axis=0)
    gaps = np.abs(values - middle).reshape(len(values), -1)
    # Each column counts in its own typical gap. Values on the median, such as the zeros of counts, have no say.
    units = np.array([np.median(column[column > 0]) if column.any() else 1.0 for column in gaps.T])
    ratios = gaps / units
    outer = np.sort(np.append(ratios[ratios > 1], 1.0))
    reaches = BREAK * outer[:-1][outer[1:] > BREAK * outer[:-1]]
    return [(middle - each, middle + each) for each in np.multiply.outer(reaches, units.reshape(middle.shape))]
