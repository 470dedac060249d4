"""The picture of a distribution that depends on no number: a histogram under its density, or a survival curve."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mxjit.ir.types import Array
from mxjit.outputs.report.plots import CURVE_POINTS, Picture, add_legend, label_axes, looks, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 60
# More would hide one another.
MOST_HISTOGRAMS = 3


class Sample(NamedTuple):
    """Values with the distribution, as one of `scipy.stats`, that was fitted to them."""

    law: Any
    values: Array
    weights: Array
    # -1 where the true value lies below, 1 above, and otherwise 0.
    censored: Array


def distribution_figure(samples: Mapping[str, Sample], label: str) -> Figure:
    """A histogram cannot hold a limit, so censored values are shown by the share that lies above each value."""
    figure = Picture(figsize=(7, 4.6), dpi=120, layout="constrained")
    axes, legend = figure.add_subplot(), dict[str, Any]()
    values = np.concatenate([each.values for each in samples.values()])
    is_censored = any(each.censored.any() for each in samples.values())
    is_whole = hasattr(next(iter(samples.values())).law, "pmf")
    edges = _edges(values, is_whole)
    for (title, sample), look in zip(samples.items(), looks(len(samples)), strict=True):
        colours = (look["color"],) * 2 if title else ("C0", "C1")
        if is_censored:
            drawn = _draw_survival(axes, sample, np.linspace(edges[0], edges[-1], CURVE_POINTS), *colours)
        else:
            drawn = _draw_histogram(axes, sample, edges, is_whole, *colours)
        legend |= (
            {title: drawn["fit"], **({"censored": drawn["censored"]} if "censored" in drawn else {})}
            if title
            else drawn
        )
    add_legend(axes, dict(sorted(legend.items(), key=lambda pair: pair[0] == "censored")))
    label_axes(axes, x=label, y="share above" if is_censored else "probability" if is_whole else "density")
    return figure


def _edges(values: Array, is_whole: bool) -> Array:
    """Counts get bars of a whole width, centred on them."""
    bars = int(np.clip(2 * len(values) ** (1 / 3) + 2, 5, MOST_BARS))
    if is_whole:
        width = np.ceil((np.ptp(values) + 1) / (2 * bars))
        return np.asarray(np.arange(values.min(), values.max() + width + 1, width) - 0.5)
    return np.histogram_bin_edges(values, bars)


def _draw_histogram(axes: Axes, sample: Sample, edges: Array, is_whole: bool, bars: Any, line: Any) -> dict[str, Any]:
    heights = np.histogram(sample.values, edges, weights=sample.weights, density=True)[0]
    data = axes.stairs(heights, edges, fill=True, color=bars, alpha=0.35)
    if is_whole:
        middles, chances = (edges[1:] + edges[:-1]) / 2, np.diff(sample.law.cdf(edges)) / np.diff(edges)
        return {"data": data, "fit": axes.plot(middles, chances, marker="o", markersize=4, color=line)[0]}
    grid = np.linspace(edges[0], edges[-1], CURVE_POINTS)
    density = sample.law.pdf(grid)
    # A density that has a pole must not squash the bars.
    density[density > 3 * heights.max()] = np.nan
    return {"data": data, "fit": axes.plot(grid, density, color=line, linewidth=1.6)[0]}


def _draw_survival(axes: Axes, sample: Sample, grid: Array, steps: Any, line: Any) -> dict[str, Any]:
    drawn: dict[str, Any] = {"fit": axes.plot(grid, sample.law.sf(grid), color=line, linewidth=1.6)[0]}
    heights = sample.law.sf(sample.values)
    if np.ptp(sides := sample.censored) < 2:  # Kaplan and Meier's estimate takes limits on one side
        places, shares = _shares_above(sample, -1 if sides.min() < 0 else 1)
        heights = shares[np.searchsorted(places, sample.values) + 1]
        drawn["Kaplan-Meier"] = axes.step([grid[0], *places], shares, where="post", color=steps, linewidth=1)[0]
    if len(marked := np.flatnonzero(sides)):
        marked = marked[thinned(len(marked))]
        drawn["censored"] = axes.scatter(sample.values[marked], heights[marked], 60, marker="+", color=steps, zorder=3)
    return drawn


def _shares_above(sample: Sample, side: int) -> tuple[Array, Array]:
    """The distinct values, and the share that lies above the least of them and then above each."""
    places, owners = np.unique(sample.values, return_inverse=True)
    events = np.bincount(owners, sample.weights * (sample.censored == 0))[::side]
    at_risk = np.cumsum(np.bincount(owners, sample.weights)[::-side])[::-1]
    beyond = np.cumprod([1.0, *(1 - events / at_risk)])
    return places, beyond if side > 0 else 1 - beyond[::-1]
