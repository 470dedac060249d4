"""What `mxjit.bench` gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from mxjit.module.benchmark.sides import Pass, Side
from mxjit.outputs.report.tables import aligned
from mxjit.timing import duration, repaid_after

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Row:
    side: str
    with_backward: bool
    # For one call: the median of the repeats, and their interquartile range as a share of it.
    seconds: float
    spread: float
    build_seconds: float
    # These three compare it with the peer's eager code, and are NaN where that cannot be done.
    speedup: float
    repaid_after: float
    difference: float

    def cells(self) -> dict[str, str]:
        repaid = "never" if math.isinf(self.repaid_after) else f"{self.repaid_after:,.0f} calls"
        return {
            "side": self.side,
            "pass": "with backward" if self.with_backward else "forward",
            "a call": duration(self.seconds),
            "spread": f"{self.spread:.0%}",
            "speed": "" if math.isnan(self.speedup) else f"{self.speedup:.2f}×",
            "build": duration(self.build_seconds),
            "repaid after": "" if math.isnan(self.repaid_after) else repaid,
            "difference": "" if math.isnan(self.difference) else f"{self.difference:.2g}",
        }


@dataclass(frozen=True)
class Benchmark:
    """It prints as a table, and `table` has the figures as a DataFrame."""

    rows: Sequence[Row]
    notes: Sequence[str]

    @staticmethod
    def of(sides: Sequence[Side], why_unchecked: str | None) -> Benchmark:
        """The first side is the one that the others are compared with."""
        peer = {each.with_backward: each for each in sides[0].passes}
        rows = [
            _row(side.name, each, peer.get(each.with_backward), why_unchecked is None)
            for side in sides
            for each in side.passes
        ]
        notes = [f"{side.name}: {side.failure}" for side in sides if side.failure]
        notes += [f"Could not check the results: {why_unchecked}."] if why_unchecked else []
        return Benchmark(sorted(rows, key=lambda row: row.with_backward), notes)

    @property
    def table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.rows))

    @property
    def cells(self) -> list[list[str]]:
        """The titles, and then each row."""
        rows = [row.cells() for row in self.rows]
        titles = [title for title in rows[0] if any(row[title] for row in rows)]
        return [titles, *([row[title] for title in titles] for row in rows)]

    def __repr__(self) -> str:
        return "\n".join([*map(str.rstrip, aligned(self.cells)), *self.notes])


def _row(name: str, own: Pass, peer: Pass | None, is_comparable: bool) -> Row:
    low, seconds, high = map(float, np.percentile(own.seconds, [25, 50, 75]))
    build = max(0.0, own.first_seconds - seconds)
    speedup = repaid = difference = math.nan
    if peer and peer is not own:
        theirs = float(np.median(peer.seconds))
        speedup, repaid = theirs / seconds, repaid_after(build, seconds, theirs)
        difference = _largest_difference(own, peer) if is_comparable else math.nan
    return Row(name, own.with_backward, seconds, (high - low) / seconds, build, speedup, repaid, difference)


def _largest_difference(first: Pass, second: Pass) -> float:
    """A NaN on one side alone is infinitely far from the other."""
    a, b = (torch.cat([each.detach().cpu().double().flatten() for each in side.results]) for side in (first, second))
    gaps = (a - b).abs().nan_to_num(math.inf, math.inf).masked_fill((a == b) | (a.isnan() & b.isnan()), 0)
    return float(gaps.max()) if gaps.numel() else 0.0
