"""Ways to cut, sample and number the rows of a table."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from mxjit.ir.types import Array

BLOCK_ROWS = 1 << 16


def blocks(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@lru_cache(maxsize=8)
def spread(count: int, most: int) -> Array:
    """At most `most` of the numbers below `count`, in order. Not evenly spaced, which could fall in step with data."""
    if count <= most:
        return np.arange(count)
    edges = np.linspace(0, count, most + 1).astype(np.int64)
    return edges[:-1] + (np.random.default_rng(0).random(most) * np.diff(edges)).astype(np.int64)


def by_first_appearance(codes: Array) -> Array:
    """The codes numbered again from 0, in the order in which they first appear."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[inverse])
