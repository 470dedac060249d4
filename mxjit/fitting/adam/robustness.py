"""Under a robust loss an outlier should count for little. So it must not set Adam's units, or swamp its sums."""

from __future__ import annotations

from collections.abc import Iterator

from mxjit.fitting.outliers import Fence, fences, likely_fence
from mxjit.ir.types import Array
from mxjit.model.family import Family
from mxjit.model.scores import Outcomes

# A target counts as no further out than this many times its fence. Its pull is the same, and float32 still resolves
# the other rows' loss beside its own.
FURTHEST = 500
# Predictions that have gone this share of the way to a fence are heading for the rows beyond it.
ON_THEIR_WAY = 0.15


def usual_rows(family: Family, target: Array, rows: Array) -> Array:
    """The rows from which to measure the target's units."""
    fence = _fence(family, target[rows])
    return rows if fence is None else rows[~fence.beyond(target[rows]).reshape(len(rows), -1).any(1)]


def drawn_in(family: Family, target: Array, rows: Array) -> Array:
    fence = _fence(family, target[rows])
    return target if fence is None else fence.drawn_in(target, FURTHEST)


def doubts_on_units(family: Family, training: Outcomes) -> Iterator[str]:
    """Whether the far rows are outliers had to be guessed before the run. Its predictions show if that was wrong."""
    target = training.target
    guessed = _fence(family, target)
    for fence in [guessed] if guessed else fences(target)[:1] if _has_straight_tails(family) else []:
        is_followed = fence.distances(training.predicted)[fence.beyond(target)].max() > ON_THEIR_WAY
        far = f"Some targets, such as {target[fence.beyond(target)][0]:.3g}, lie far from all others"
        if guessed and is_followed:
            yield (
                f"{far}. Adam took them for outliers, but the formula follows them, and may have stopped short."
                " Use an exact solver, or the squared loss."
            )
        elif not guessed and not is_followed:
            yield f"{far}. They set Adam's units, so its fit to the others is rough. Leave them out, or use lm."


def _fence(family: Family, target: Array) -> Fence | None:
    return likely_fence(target) if _has_straight_tails(family) else None


def _has_straight_tails(family: Family) -> bool:
    """Nothing is known of a written loss, and Adam does not scale its target."""
    return family.is_robust and not family.is_written
