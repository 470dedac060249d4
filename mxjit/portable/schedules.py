"""The learning rate over the course of a run."""

import math

WARMUP_SHARE = 0.05


def rate_share(kind: str, start: float, end: float) -> float:
    """The share of the peak rate, for the stretch of a run between these shares of it."""
    if kind == "constant":
        return 1.0
    if kind == "linear":
        return 1 - start
    warmed = min(1.0, end / WARMUP_SHARE) if kind == "warmup-cosine" else 1.0
    return warmed * (1 + math.cos(math.pi * start)) / 2
