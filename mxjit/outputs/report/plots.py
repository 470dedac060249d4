"""Pictures of a fit. They are plain matplotlib Figures, made without pyplot, so they need no display."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from mxjit.files import check_writable, write_atomically
from mxjit.fitting.exact import bands, predict
from mxjit.ir.errors import OptionError, printable
from mxjit.ir.graph import walk
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.model.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 5000
MAX_PANELS = 12
MAX_GROUPS_IN_LEGEND = 48
# A longer legend stands beside the plot, in columns of this many lines.
MAX_LINES_INSIDE = 10
LINES_TO_A_COLUMN = 24
# A second input that has only a few values gives a curve for each, if that leaves them this many rows on average.
MAX_SETTINGS = 12
ROWS_TO_A_CURVE = 4
# With more groups than this, bands would hide one another.
MAX_GROUPS_WITH_BANDS = 6
MAX_CLASSES_WITH_COUNTS = 15
MAX_CLASSES_NAMED = 40
MAX_LABEL_LENGTH = 60
CURVE_POINTS = 1000
MARKERS = "os^Dv"
# A censored target points to where its true value lies.
LIMITS = {-1: ("censored: below", "v"), 1: ("censored: above", "^")}
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "zorder": 1}


class Picture(Figure):
    """A Figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@dataclass(frozen=True)
class Curve:
    """A fit with the rows to draw it among. `inputs` holds the constants too."""

    program: Program
    solution: Solution
    inputs: Mapping[str, Array]
    target: Array
    sigma: Array | None = None
    # What the numbers of a looked-up input stand for.
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)

    # For an input such as `state == "treated"`: its column, its label, and all the labels of that column.
    tests: Mapping[str, tuple[str, object, Sequence[object]]] = field(default_factory=dict)
    # -1 where the target is only known to lie below, 1 above, and otherwise 0.
    censored: Array | None = None
    weights: Array | None = None

    def setting(self, values: Mapping[str, float], labels: Mapping[str, str]) -> list[str]:
        """These inputs' values in words."""
        told: dict[str, list[object]] = {}
        for symbol, value in values.items():
            if symbol in self.tests:
                column, label, every = self.tests[symbol]
                told[column] = [each for each in told.get(column, every) if (each == label) == bool(value)]
            else:
                told[labels.get(symbol, symbol)] = [
                    self.levels[symbol][int(value)] if symbol in self.levels else f"{value:.12g}"
                ]
        return [f"{name} = {' or '.join(map(str, own))}" for name, own in told.items()]

    @property
    def symbols(self) -> list[str]:
        """The data that the result depends on."""
        used = set(walk(self.program.graph.outputs.values()))
        return [name for name in self.program.shapes("data") if self.program.graph.named_inputs()[name] in used]

    def rows(self, chosen: Array) -> Curve:
        data = self.program.shapes("data")
        inputs = {name: value[chosen] if name in data else value for name, value in self.inputs.items()}
        sigma, censored, weights = (
            None if each is None else each[chosen] for each in (self.sigma, self.censored, self.weights)
        )
        return replace(self, inputs=inputs, target=self.target[chosen], sigma=sigma, censored=censored, weights=weights)


def curve_figure(curves: Mapping[str, Curve], *, input_labels: Mapping[str, str], target_label: str) -> Figure:
    """Data, curves and 95% bands above the residuals; where no one input draws them, actual against predicted."""
    if not curves:
        raise OptionError("there are no rows to draw")
    figure = Picture(figsize=(7, 5.6), dpi=120, layout="constrained")
    _add_any_legend(figure, _draw_curves(figure, curves, input_labels, target_label))
    return figure


def states_figure(curves: Mapping[str, Curve], *, input_labels: Mapping[str, str], targets: Sequence[str]) -> Figure:
    """The same, with a panel for each of several targets."""
    panels = {target: _of_target(curves, place) for place, target in enumerate(targets)}
    panels = dict([(target, own) for target, own in panels.items() if own][:MAX_PANELS])
    if not panels:
        raise OptionError("there are no rows to draw")
    across = min(len(panels), 2 if len(panels) == 4 else 3)
    down = -(-len(panels) // across)
    figure = Picture(figsize=(5 * across, 4.2 * down), dpi=120, layout="constrained")
    holders = zip(figure.subfigures(down, across, squeeze=False).flat, panels.items(), strict=False)
    legends = [_draw_curves(holder, own, input_labels, target) for holder, (target, own) in holders]
    for axes in figure.axes:
        if axes.get_xscale() == "linear":
            axes.locator_params("x", nbins=5)  # a panel has no room for nine labels such as 1902.5
    _add_any_legend(figure, legends[0])
    return figure


def _of_target(curves: Mapping[str, Curve], place: int) -> dict[str, Curve]:
    found = {}
    for title, curve in curves.items():
        sides = None if curve.censored is None else curve.censored[:, place]
        own = replace(curve, program=curve.program.of_target(place), target=curve.target[:, place], censored=sides)
        found[title] = own.rows(np.flatnonzero(~np.isnan(own.target)))
    return {title: own for title, own in found.items() if len(own.target)}


def _draw_curves(
    holder: Figure | SubFigure, curves: Mapping[str, Curve], input_labels: Mapping[str, str], target_label: str
) -> dict[str, Any]:
    """Gives what a legend would show."""
    symbol, curves = _along_one_input(curves, input_labels)
    top, bottom = holder.subplots(2, sharex=True, height_ratios=(3, 1))
    if symbol:
        _scale_for_doses(top, np.concatenate([curve.inputs[symbol].ravel() for curve in curves.values()]))
    styles = looks(len(curves))
    named = [
        _draw_points(top, bottom, curve, symbol, look) for curve, look in zip(curves.values(), styles, strict=True)
    ]
    legend = dict(zip(curves, named, strict=True)) if "" not in curves else {"data": named[0]}
    for side, (title, marker) in LIMITS.items():
        if any(curve.censored is not None and (curve.censored == side).any() for curve in curves.values()):
            legend[title] = top.scatter([], [], 30, marker=marker, facecolors="none", edgecolors="0.3")
    if symbol:
        room = np.array(top.get_ylim())
        for curve, look in zip(curves.values(), styles, strict=True):
            drawn = _draw_curve(top, curve, symbol, look["color"] if len(curves) > 1 else "C1", len(curves))
            legend |= drawn if len(curves) == 1 else {}
        # A pole or a wide band must not squash the data.
        top.set_ylim(*np.clip(top.get_ylim(), *(room + np.ptp(room) * np.array([-0.3, 0.3]))))
    else:
        _diagonal(top)
    bottom.axhline(0, **_GUIDE)
    is_weighted = all(curve.sigma is not None for curve in curves.values())
    label_axes(top, y=target_label)
    across = input_labels.get(symbol, symbol) if symbol else f"predicted {target_label}"
    label_axes(bottom, x=across, y="residual / σ" if is_weighted else "residual")
    return legend


def _add_any_legend(figure: Figure, legend: Mapping[str, Any]) -> None:
    if 1 < len(legend) <= MAX_LINES_INSIDE:
        add_legend(figure.axes[0], legend)
    elif 1 < len(legend) <= MAX_GROUPS_IN_LEGEND:
        columns = -(-len(legend) // LINES_TO_A_COLUMN)
        figure.set_figwidth(figure.get_figwidth() + 1.2 * columns)
        add_legend(figure, legend, loc="outside right upper", ncols=columns)


def _along_one_input(curves: Mapping[str, Curve], labels: Mapping[str, str]) -> tuple[str | None, Mapping[str, Curve]]:
    """The input to draw along, and curves in each of which the others are constant; or None and the same curves."""
    first = next(iter(curves.values()))
    types = {name: first.program.types("data")[name] for name in first.symbols}
    numbers = [name for name, each in types.items() if each.dtype != "i64" and name not in first.tests]
    if not numbers or any(size != 1 for each in types.values() for size in each.shape):
        return None, curves
    symbol = max(numbers, key=lambda name: sum(len(np.unique(curve.inputs[name])) for curve in curves.values()))
    parts = by_setting(curves, [name for name in types if name != symbol], labels)
    return (symbol, parts) if parts else (None, curves)


def by_setting(curves: Mapping[str, Curve], symbols: Sequence[str], labels: Mapping[str, str]) -> Mapping[str, Curve]:
    """The curves' rows in parts, in each of which these inputs are constant; or none, if that takes too many."""
    others = [name for name in symbols if any(np.ptp(curve.inputs[name]) for curve in curves.values())]
    if not others:
        return curves
    parts: dict[str, Curve] = {}
    for title, curve in curves.items():
        settings, places = np.unique(np.column_stack([curve.inputs[name] for name in others]), False, True, axis=0)
        if len(parts) + len(settings) > MAX_SETTINGS or len(places) < ROWS_TO_A_CURVE * len(settings):
            return {}
        for place, setting in enumerate(settings):
            told = curve.setting(dict(zip(others, setting, strict=True)), labels)
            parts[", ".join(filter(None, [title, *told]))] = curve.rows(places.ravel() == place)
    return parts


def looks(count: int) -> list[dict[str, Any]]:
    """A colour of its own for each curve. Beyond the ten of the cycle, neighbours are alike, so markers differ too."""
    if count <= 10:
        return [{"color": f"C{index}"} for index in range(count)]
    colours = colormaps["turbo"](np.linspace(0.03, 0.97, count))
    return [{"color": tuple(colour), "marker": MARKERS[index % len(MARKERS)]} for index, colour in enumerate(colours)]


def _draw_points(top: Axes, bottom: Axes, curve: Curve, symbol: str | None, look: Mapping[str, Any]) -> Any:
    curve = curve.rows(thinned(len(curve.target)))
    actual, predicted = curve.target.ravel(), predict(curve.program, curve.solution.params, curve.inputs).ravel()
    across, residuals = curve.inputs[symbol].ravel() if symbol else predicted, actual - predicted
    if curve.sigma is not None:
        residuals = residuals / curve.sigma.ravel()
        top.errorbar(across, actual, curve.sigma.ravel(), fmt="none", ecolor=look["color"], alpha=0.5, linewidth=0.8)
    sides = np.zeros(len(actual)) if curve.censored is None else curve.censored.ravel()
    _scatter(bottom, across[sides == 0], residuals[sides == 0], **look)
    return _draw_targets(top, across, actual, sides, look)


def _draw_targets(axes: Axes, x: Array, y: Array, sides: Array, look: Mapping[str, Any]) -> Any:
    for side, (_, marker) in LIMITS.items():
        if (own := sides == side).any():
            axes.scatter(x[own], y[own], 30, marker=marker, facecolors="none", edgecolors=look["color"], zorder=3)
    return _scatter(axes, x[sides == 0], y[sides == 0], **look)


def _draw_curve(axes: Axes, curve: Curve, symbol: str, colour: Any, groups: int) -> dict[str, Any]:
    known, scale = curve.inputs[symbol], axes.xaxis.get_transform()
    ends = np.array([known.min(), known.max()])
    left, right = scale.transform(ends)
    evenly = scale.inverted().transform(np.linspace(left, right, CURVE_POINTS)).clip(*ends)
    # The rows' own places are added, so that a narrow peak is drawn to its top.
    grid = np.union1d(evenly, known[thinned(len(known))])
    inputs = {**curve.rows(np.zeros(len(grid), int)).inputs, symbol: grid.reshape(-1, *known.shape[1:])}
    found = bands(curve.program, curve.solution, inputs)
    drawn: dict[str, Any] = {"fit": axes.plot(grid, found.value.ravel(), color=colour, linewidth=1.6, zorder=4)[0]}
    for title, band, alpha in (
        ("95% confidence", found.confidence if groups <= MAX_GROUPS_WITH_BANDS else None, 0.3),
        ("95% prediction", found.prediction if groups == 1 else None, 0.12),
    ):
        if band is not None and np.isfinite(band).any():
            low, high = (end.ravel() for end in band)
            drawn[title] = axes.fill_between(grid, low, high, color=colour, alpha=alpha, linewidth=0)
    return drawn


def _scale_for_doses(axes: Axes, values: Array) -> None:
    """Logarithmic, for values that are spread like doses: over decades, with most of them crowded near zero."""
    doses = np.unique(values[values != 0])
    if not (len(doses) and doses[0] > 0 and doses[-1] > 100 * doses[0] and np.median(doses) < 0.1 * doses[-1]):
        return
    if values.all():
        axes.set_xscale("log")
    else:  # the control stands a decade to the left of the least dose's own, on a linear stretch
        decade = 10 ** np.floor(np.log10(doses[0]))
        axes.set_xscale("symlog", linthresh=decade, linscale=0.9)
        axes.set_xlim(-0.25 * decade, 1.6 * doses[-1])


def scores_figure(
    actual: Array,
    predicted: Array,
    *,
    classes: Sequence[str] = (),
    history: Mapping[str, Sequence[float]] | None = None,
    titles: Sequence[str],
    censored: Array | None = None,
) -> Figure:
    """Learning curves, if there is a history, then the confusion of class numbers or actual against predicted.

    With several `titles`, each column of `actual` has a panel of its own.
    """
    learnt = history if history and len(history.get("loss", ())) else None
    panels = min(len(titles) + bool(learnt), MAX_PANELS)
    across = min(panels, 2 if panels == 4 else 3)
    down = -(-panels // across)
    figure = Picture(figsize=(5.4 * across, 4.6 * down), dpi=120, layout="constrained")
    places = (figure.add_subplot(down, across, place + 1) for place in range(panels))
    if learnt:
        _draw_history(next(places), learnt)
    columns = (
        each.reshape(-1, len(titles)).T for each in (actual, predicted, 0 * actual if censored is None else censored)
    )
    for title, truth, guess, sides, axes in zip(titles, *columns, places, strict=False):
        if classes:
            _draw_confusion(axes, truth.astype(int), guess.astype(int), classes)
        else:
            shown = thinned(len(truth))
            _draw_targets(axes, guess[shown], truth[shown], sides[shown], {"color": "C0"})
            _diagonal(axes)
        label_axes(axes, x="predicted", y="actual")
        axes.set_title(_plain(title), parse_math=False, usetex=False)
    return figure


def history_figure(history: Mapping[str, Sequence[float]]) -> Figure:
    """The learning curves alone."""
    if not len(history.get("loss", ())):
        raise OptionError("there is no target to draw, and no history of the loss", help="with by, draw a group's fit")
    figure = Picture(figsize=(5.4, 4.6), dpi=120, layout="constrained")
    _draw_history(figure.add_subplot(), history)
    return figure


def _draw_history(axes: Axes, history: Mapping[str, Sequence[float]]) -> None:
    titles = {"loss": "training", "val_loss": "validation"}
    series = {title: np.asarray(history[name]) for name, title in titles.items() if len(history.get(name, ()))}
    legend: dict[str, Any] = {
        title: axes.plot(np.arange(len(losses)) + 1, losses, marker="." if len(losses) < 30 else "")[0]
        for title, losses in series.items()
    }
    if "validation" in series:
        best = int(np.nan_to_num(series["validation"], nan=np.inf).argmin()) + 1
        legend[f"best epoch: {best}"] = axes.axvline(best, linestyle="--", **_GUIDE)
    losses = np.concatenate(list(series.values()))
    if 0 < 20 * losses.min() < losses.max():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(axes, legend)
    label_axes(axes, x="epoch", y="loss")


def _draw_confusion(axes: Axes, actual: Array, predicted: Array, classes: Sequence[str]) -> None:
    """Cells are shaded by their share of the actual class, so that a rare class's errors show too."""
    size = len(classes)
    counts = np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if size <= MAX_CLASSES_NAMED:
        names = [_plain(name, 20) for name in classes]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if size * max(map(len, names)) > 40 else {}
        axes.set_xticks(range(size), names, parse_math=False, usetex=False, **slant)
        axes.set_yticks(range(size), names, parse_math=False, usetex=False)
    for row, column in np.ndindex(counts.shape) if size <= MAX_CLASSES_WITH_COUNTS else ():
        ink = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=ink, size=11 - size / 3)


def check_figure_path(path: Path) -> None:
    """Refuse a path that `save_figure` is sure to fail on."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"}:
        raise OptionError(f"cannot tell what kind of picture {path} should be", help="end it in .png, .svg or .pdf")
    check_writable(path)


def save_figure(figure: Figure, path: Path) -> None:
    check_figure_path(path)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower())
    write_atomically(path, content.getvalue())


def thinned(count: int) -> Array:
    """The rows to draw: all, or a fixed random sample."""
    if count <= MAX_POINTS:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, MAX_POINTS, replace=False)


def _scatter(axes: Axes, x: Array, y: Array, **look: Any) -> Any:
    size, alpha = (18, 0.85) if len(x) < 200 else (8, 0.5) if len(x) < 2000 else (4, 0.3)
    return axes.scatter(x, y, size, alpha=alpha, linewidths=0, zorder=3, **look)


def _diagonal(axes: Axes) -> None:
    middle = float(np.mean(axes.get_ylim()))
    axes.axline((middle, middle), slope=1, **_GUIDE)


def add_legend(holder: Axes | Figure, handles: Mapping[str, Any], **placing: Any) -> None:
    # Labels are set afterwards, since matplotlib leaves out those that begin with an underscore.
    legend = holder.legend(list(handles.values()), ["?"] * len(handles), frameon=False, fontsize="small", **placing)
    for text, label in zip(legend.get_texts(), handles, strict=True):
        text.set(text=_plain(label, 30), parse_math=False, usetex=False)


def label_axes(axes: Axes, *, x: str = "", y: str = "") -> None:
    axes.set_xlabel(_plain(x), parse_math=False, usetex=False)
    axes.set_ylabel(_plain(y), parse_math=False, usetex=False)
    axes.spines[["top", "right"]].set_visible(False)


def _plain(text: str, most: int = MAX_LABEL_LENGTH) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")
