"""Inverse prediction: the input at which a curve takes a given value."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mxjit.data import read
from mxjit.data.table import source_of
from mxjit.inference.estimates import COLUMNS, linearised, noise_on
from mxjit.ir.errors import DataError, OptionError, collecting_doubts, doubt
from mxjit.ir.types import Array
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.model.fitted import FittedModel
from mxjit.model.observed import mapped
from mxjit.portable.cells import counted, listing

GRID_POINTS = 1000
# The search goes on beyond the data, to this many times their span.
FARTHEST = 1e9
HALVINGS = 64
MOST_CURVES = 10_000


def inverted(fit: FittedModel, values: Any, level: float, given: Mapping[str, Any], measured: bool) -> pd.DataFrame:
    """A row for each value, on the curve of each group and of each label that `given` leaves open."""
    try:
        wanted = np.asarray(values, np.float64).ravel()
    except (TypeError, ValueError):
        raise OptionError(f"the values to invert must be numbers, not {values!r:.60}") from None
    request, frames = fit.preparation.request, {}
    given = {request.inputs.get(name, name): value for name, value in given.items()}
    symbol, header = _unknown(fit, given)
    labels = {name: own for name, own in fit.levels.items() if name not in given}
    labels |= {fit.by: list(fit.groups)} if fit.by and fit.by not in given else {}
    if (count := math.prod(map(len, labels.values()))) > MOST_CURVES:
        raise OptionError(f"that is {count:,} curves", help=f"choose among {listing(labels)} with given")
    for setting in itertools.product(*labels.values()):
        row = {**given, **dict(zip(labels, setting, strict=True)), header: 1.0}
        table = fit.preparation.read({name: [value] for name, value in row.items()})
        encoded = fit.encode(table)
        members = [each for each, rows in fit.members(table, np.flatnonzero(encoded.complete)) if len(rows)]
        if not members:
            raise DataError(f"the fit has no curve for {given}")
        with collecting_doubts() as doubts:
            found, spreads, slopes = _on_curve(members[0], encoded.inputs, symbol, header, wanted)
            noise = _noise(members[0], {**row, header: found}, wanted, ~np.isnan(found)) if measured else 0
        for text in doubts:
            doubt("".join(f"{name} {label}: " for name, label in zip(labels, setting, strict=True)) + text)
        with np.errstate(all="ignore"):
            errors = np.hypot(spreads, noise) / np.abs(slopes)
            numbers = np.column_stack([found, errors, *members[0].uncertainty("errors").around(found, errors, level)])
        frames[setting] = pd.DataFrame(numbers, pd.Index(wanted, name=fit.preparation.target.columns[0]), list(COLUMNS))
    return pd.concat(frames, names=list(labels)) if labels else frames[()]


def _unknown(fit: FittedModel, given: Mapping[str, Any]) -> tuple[str, str]:
    """The symbol and the header of the one numeric input that is not given."""
    preparation, request = fit.preparation, fit.preparation.request
    next(iter(fit.groups.values()), fit).uncertainty("inverse prediction")
    shapes = [fit.program.result_shape, *preparation.shapes.values()]
    if request.window or request.sequence or any(math.prod(shape) != 1 for shape in shapes):
        raise OptionError("inverse prediction needs a curve: one result, and inputs that are each one column")
    headers = {**request.inputs, **({request.vector: preparation.parts[0].column} if request.vector else {})}
    weighing = (fit.recipe.weight_formula or fit.recipe.sample_weight or "") if fit.recipe else ""
    of_weights = {weighing, *re.findall(r"\w+", weighing), *weighing.split("`")}
    for name in given.keys() - {*headers.values(), *fit.levels, fit.by, *of_weights}:
        raise OptionError(
            f"given names {name}, which is no input",
            help=f"the inputs are {listing(dict.fromkeys(map(source_of, headers.values())))}",
        )
    numbers = {name: each for name, each in headers.items() if source_of(each) not in {*given, *fit.levels}}
    numbers = {name: each for name, each in numbers.items() if each in fit.record.ranges or not fit.record.ranges}
    if len(numbers) != 1:
        found = f"{listing(numbers.values())} are all open" if numbers else "none is left"
        help = f"fix the others, as in given={{{list(numbers.values())[-1]!r}: 1}} (--given)" if numbers else None
        raise OptionError(f"inverse prediction solves for one numeric input, but {found}", help=help)
    if (symbol := next(iter(numbers))) in preparation.origins:
        raise OptionError(f"{numbers[symbol]} holds dates", help="fit on a column of days to solve for it")
    return symbol, numbers[symbol]


def _noise(fit: FittedModel, columns: Mapping[str, Any], readings: Array, is_found: Array) -> Array:
    """Of each reading, whose weight may follow from itself, from the input that was found, or from a given column."""
    if math.isnan(fit.uncertainty("inverse prediction").noise):
        raise OptionError("measured needs a fit with one level of noise, as least squares has")
    noise, columns = np.full(len(readings), np.nan), {**columns, fit.preparation.target.columns[0]: readings}
    if is_found.any():
        table = read({name: np.broadcast_to(each, len(readings))[is_found] for name, each in columns.items()})
        noise[is_found] = noise_on(fit, table, len(table), "if they come from a column, put its value in given")
    return noise


def _on_curve(
    fit: FittedModel, row: Mapping[str, Array], symbol: str, header: str, wanted: Array
) -> tuple[Array, Array, Array]:
    """The input for each value, and there the curve's standard error and its slope."""
    evaluator = RowEvaluator(evaluation_graph(fit.program.graph), 0)

    def inputs(places: Array) -> dict[str, Array]:
        others = {name: np.broadcast_to(each, (len(places), *each.shape[1:])) for name, each in row.items()}
        return others | {symbol: places.reshape(others[symbol].shape)}

    def curve(places: Array) -> Array:
        return evaluator({**fit.params, **fit.constants}, inputs(places), np.arange(len(places))).ravel()

    low, high = fit.record.ranges.get(header, (-math.inf, math.inf))
    with np.errstate(all="ignore"):
        heights = mapped(fit.transform.forward, wanted) if fit.transform else wanted
        grid = _grid(low, high) if math.isfinite(low) else _grid(0, 1)
        owners, roots = _crossings(curve, grid, heights)
        beyond = np.maximum(np.maximum(low - roots, roots - high), 0)
        order = np.lexsort((roots, beyond))[::-1]
        found, outside = np.full((2, len(wanted)), np.nan)
        found[owners[order]], outside[owners[order]] = roots[order], beyond[order]
        step = 1e-6 * np.maximum(np.minimum(np.abs(found), np.ptp(grid[(low <= grid) & (grid <= high)])), 1e-300)
        step = np.where(found == 0, 1e-8 * np.min(np.abs(grid[grid != 0])), step)
        slopes = (curve(found + step) - curve(found - step)) / ((found + step) - (found - step))
        spread = np.linalg.norm(linearised(fit, fit.program.graph, inputs(found), len(found))[1], axis=0)
    for marks, text in (
        (np.isnan(found) & ~np.isnan(wanted), "the curve never reaches {}"),
        (outside > 1e-9 * (high - low), f"the curve reaches {{}} only beyond the data's {header}, {low:g} to {high:g}"),
        (
            np.bincount(owners[beyond == 0], minlength=len(wanted)) > 1,
            f"several {header} give {{}}; the least is shown",
        ),
    ):
        if marks.any():
            more = f" (and {counted(int(marks.sum()) - 1, 'more value')})" if marks.sum() > 1 else ""
            doubt(text.replace("{}", f"{wanted[marks][0]:g}{more}"))
    return found, spread, slopes


def _grid(low: float, high: float) -> Array:
    """Even over the data; by ratios beyond them, and towards zero, where doses crowd."""
    span = high - low or abs(high) or 1.0
    far = span * np.geomspace(1 / GRID_POINTS, FARTHEST, GRID_POINTS // 2)
    small = max(abs(low), abs(high), span) * np.geomspace(1e-15, 1, GRID_POINTS // 2)
    return np.unique(np.concatenate([np.linspace(low, high, GRID_POINTS), low - far, high + far, small, -small, [0]]))


def _crossings(curve: Callable[[Array], Array], grid: Array, heights: Array) -> tuple[Array, Array]:
    """Each place where the curve passes one of the heights, after the number of that height."""
    values = curve(grid)
    pairs = []
    for owner, height in enumerate(heights):
        sides = np.sign(values - height)
        apart = np.flatnonzero(sides != 0)  # a plateau that rounds to the height is no crossing
        changes = np.flatnonzero(sides[apart[:-1]] * sides[apart[1:]] < 0)
        pairs += [(owner, apart[change], apart[change + 1]) for change in changes]
    owners, first, last = np.array(pairs, int).reshape(-1, 3).T
    left, right, rises = grid[first], grid[last], values[first] < heights[owners]
    for _ in range(HALVINGS):
        middle = (left + right) / 2
        is_short = (curve(middle) < heights[owners]) == rises
        left, right = np.where(is_short, middle, left), np.where(is_short, right, middle)
    # At a pole or a jump, the curve changes sides without coming near.
    meets = np.abs(curve(right) - curve(left)) <= 1e-3 * np.abs(values[last] - values[first])
    return owners[meets], right[meets]
