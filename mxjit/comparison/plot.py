"""A picture of a comparison: a line for each row, with the best at the top."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mxjit.comparison.judge import HIGHER_IS_BETTER
from mxjit.comparison.text import lines_of, score_title
from mxjit.ir.errors import printable
from mxjit.outputs.report.plots import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mxjit.comparison.result import Comparison

MOST_LINES = 30
LEADING, BEHIND = "C0", "0.5"
# Errors that span more than this factor are drawn on a logarithmic axis.
WIDE_RANGE = 30


def figure(result: Comparison) -> Figure:
    scored = [line for line in lines_of(result) if not line.row.error]
    lines, metric = scored[:MOST_LINES], result.metric
    width = 5.5 + 0.065 * max(len(line.label) for line in lines)
    picture = Picture(figsize=(width, 1.7 + 0.32 * len(lines)), dpi=120, layout="constrained")
    axes = picture.subplots()
    handles: dict[str, Any] = {}
    for place, line in enumerate(lines):
        row, colour = line.row, LEADING if line.row.leads else BEHIND
        dots = axes.scatter(row.scores[metric], np.full(len(result.folds), place), 14, colour, alpha=0.4, linewidths=0)
        bar = axes.errorbar(row.mean(metric), place, xerr=row.spread(metric), fmt="D", markersize=5, color=colour)
        handles.setdefault("one fold", dots)
        handles.setdefault("mean ± SD: best, or within noise of it" if row.leads else "behind", bar)

    scores, baseline = np.concatenate([line.row.scores[metric] for line in lines]), result.baseline[metric][0]
    low, high = np.nanmin(scores), np.nanmax(scores)
    if metric not in HIGHER_IS_BETTER and 0 < WIDE_RANGE * low < high:
        axes.set_xscale("log")
    # A baseline far from the rows would squeeze them together.
    if low - (high - low) / 2 <= baseline <= high + (high - low) / 2:
        handles["baseline"] = axes.axvline(baseline, color="0.3", linewidth=0.8, linestyle="--")

    axes.set_yticks(range(len(lines)), [printable(line.label) for line in lines], parse_math=False, fontsize="small")
    axes.set_ylim(len(lines) - 0.5, -0.5)
    better = "higher" if metric in HIGHER_IS_BETTER else "lower"
    cut = f"; the best {len(lines)} of {len(scored):,}" if len(scored) > len(lines) else ""
    axes.set_xlabel(
        f"{printable(score_title(result, 3)[:72])} on held-out rows ({better} is better){cut}", parse_math=False
    )
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    picture.legend(handles.values(), handles, loc="outside upper right", ncols=4, frameon=False, fontsize="small")
    return picture
