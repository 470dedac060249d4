"""How alike the parameters of two groups are, whatever their units."""

from __future__ import annotations

import numpy as np

from mxjit.ir.types import Array
from mxjit.portable.indices import spread

MOST_COMPARED = 100


def distances(values: Array, other: Array) -> Array:
    """Along the last axis. Each entry adds up to one, which it does for opposite signs."""
    return np.asarray((np.abs(values - other) / (np.abs(values) + np.abs(other) + 1e-300)).sum(-1))


def most_typical(values: Array) -> Array:
    """The row that is nearest to the others."""
    some = values[spread(len(values), MOST_COMPARED)]
    return np.asarray(some[distances(some[:, None], some).sum(1).argmin()])
