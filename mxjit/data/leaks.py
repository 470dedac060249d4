"""Features that give the target away: a score that rests on one will not hold up in use."""

from __future__ import annotations

import numpy as np

from mxjit.data.column import Column
from mxjit.data.features import Category, Feature, Number
from mxjit.data.store import unique
from mxjit.ir.types import Array
from mxjit.portable.indices import spread

LEAST_ROWS, MOST_ROWS = 30, 2000
# The share of the target's spread, or of the trivial model's mistakes, that may be left by a leak.
LEFT_OVER = 0.002


def gives_away(feature: Feature, column: Column, y: Array, rows: Array, labels: bool) -> bool:
    rows = rows[spread(len(rows), MOST_ROWS)]
    if len(rows) < LEAST_ROWS or y.ndim > 1:
        return False
    if isinstance(feature, Category):
        return _decides(column.labels.codes[rows] + 1, y[rows], labels)
    if not isinstance(feature, Number) or feature.shape:
        return False
    x, y = column.numbers[rows].astype(np.float64), y[rows]
    known = np.isfinite(x)
    if labels and _decides(known.astype(np.int64), y, labels):
        return True
    x, y = x[known], y[known]
    if len(x) < max(LEAST_ROWS, len(rows) / 2) or np.ptp(y) == 0 or np.ptp(x) == 0:
        return False
    if labels:
        # Sorted by x, with ties left in mixed order, each class is then one run.
        mixed = np.random.default_rng(0).permutation(len(x))
        runs = np.count_nonzero(np.diff(y[mixed][np.argsort(x[mixed], kind="stable")])) + 1
        return bool(runs == len(unique(y)) and len(y) - np.bincount(y).max() >= 10)
    ranks = np.array([np.searchsorted(np.sort(values), values) for values in (x, y)], np.float64)
    return bool(1 - np.asarray(np.corrcoef(ranks))[0, 1] ** 2 < LEFT_OVER / 10)


def _decides(groups: Array, y: Array, labels: bool) -> bool:
    """Whether knowing the group leaves next to no doubt about y."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) > len(y) / 5:
        return False
    if not labels:
        within = y - (np.bincount(groups, y) / sizes)[groups]
        return bool(within.var() < LEFT_OVER / 10 * y.var())
    classes = int(y.max()) + 1
    counts = np.bincount(groups * classes + y, minlength=len(sizes) * classes).reshape(len(sizes), classes)
    trivial_mistakes = len(y) - counts.sum(axis=0).max()
    return bool(trivial_mistakes >= 10 and len(y) - counts.max(axis=1).sum() <= LEFT_OVER * trivial_mistakes)
