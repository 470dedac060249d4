"""Under a robust loss an outlier should count for little. So it must not set Adam's units, or swamp its sums."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mxjit.fitting.outliers import BREAK, Fence
from mxjit.ir.types import Array
from mxjit.model.family import Family
from mxjit.model.scores import Outcomes

# The fence is measured on this share of the distinct targets. A code such as -9999 counts once, however common.
USUAL_SHARE = 0.8
# Rows beyond it are taken for outliers if they widen the spread this many times. A long tail seldom does.
WIDENING = 10
# A target counts as no further out than this many times the fence. Its pull is the same, and float32 still resolves
# the other rows' loss beside its own.
FURTHEST = 500
# Predictions that have gone this share of the way to far rows are following them.
ON_THEIR_WAY = 0.25


def usual_rows(family: Family, target: Array, rows: Array) -> Array:
    """The rows from which to measure the target's units."""
    fence = _fence(family, target[rows])
    return rows if fence is None else rows[~fence.beyond(target[rows]).reshape(len(rows), -1).any(1)]


def drawn_in(family: Family, target: Array, rows: Array) -> Array:
    fence = _fence(family, target[rows])
    return target if fence is None else fence.drawn_in(target, FURTHEST)


def doubts_on_units(family: Family, training: Outcomes) -> Iterator[str]:
    """Whether the far rows are outliers had to be guessed before the run. Its predictions show if that was wrong."""
    target, predicted = training.target, training.predicted
    if fence := _fence(family, target):
        if fence.distances(predicted)[fence.beyond(target)].max() > ON_THEIR_WAY:
            yield (
                f"Adam took targets such as {target[fence.beyond(target)][0]:.3g} for outliers, but the formula follows"
                " them, and may have stopped short. Use an exact solver, or the squared loss."
            )
    elif _has_straight_tails(family):
        gaps, moves = (np.abs(each - np.median(target, axis=0)) for each in (target, predicted))
        usual, spread = np.median(gaps, axis=0), target.std(axis=0)
        if np.any((usual > 0) & (spread > BREAK * WIDENING * usual) & (moves.max(0) < ON_THEIR_WAY * spread)):
            yield (
                f"So many targets lie far out, such as {target.flat[gaps.argmax()]:.3g}, that they set Adam's units,"
                " and its fit to the others is rough. Leave them out, or use an exact solver."
            )


def _fence(family: Family, target: Array) -> Fence | None:
    if not _has_straight_tails(family):
        return None
    middle = np.median(target, axis=0)
    reaches = np.array([_reach(column) for column in np.abs(target - middle).reshape(len(target), -1).T])
    return Fence(middle, reaches.reshape(middle.shape)) if np.isfinite(reaches).any() else None


def _reach(gaps: Array) -> float:
    """From one column's median to its fence; infinite if it needs none."""
    reach = BREAK * float(np.quantile(np.unique(gaps), USUAL_SHARE, method="lower"))
    usual = gaps[gaps <= reach]
    return reach if gaps @ gaps > WIDENING**2 * (usual @ usual) > 0 else np.inf


def _has_straight_tails(family: Family) -> bool:
    """Nothing is known of a written loss, and Adam does not scale its target."""
    return family.is_robust and not family.is_written
