"""Forecasts for many steps: each prediction becomes the past of the next, and passes its errors on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mxjit.data import Table
from mxjit.data.column import Column
from mxjit.data.lags import at_rows, with_lags
from mxjit.data.samples import lacking
from mxjit.data.sequences import MOST_STEPS
from mxjit.data.store import Cells
from mxjit.data.table import source_of
from mxjit.fitting.kinds import COUNT
from mxjit.inference.estimates import linearised, noise_on
from mxjit.ir.errors import DataError, OptionError, collecting_doubts
from mxjit.ir.types import Array
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.model.fitted import FittedModel
from mxjit.model.observed import mapped
from mxjit.portable.cells import counted, quoted

# A column is taken to go on as it did if it has taken the same step on this many of its last rows, or on all.
REGULAR_ROWS = 200


class _Slot(NamedTuple):
    """One number of a sample's inputs that is an earlier value of a target."""

    symbol: str
    place: int
    target: int
    lag: int
    # What the input was divided by.
    scale: float


def forecast(fit: FittedModel, table: Table, steps: int, level: float) -> pd.DataFrame:
    """The steps after the last row that has a target. Rows below it may give other columns their values."""
    request = fit.preparation.request
    COUNT.check("steps", steps)
    if steps > MOST_STEPS:
        raise OptionError(f"that is {steps:,} steps, and the limit is {MOST_STEPS:,}")
    if not request.reach:
        help = "lag a column, as in y_t = c + φ y_{t-1}, or fit with window; for other rows, use predict"
        raise OptionError("this model reads no earlier rows, so it makes no forecast", help=help)
    if fit.classes is not None or math.prod(fit.program.result_shape) != len(request.targets):
        raise OptionError("a forecast needs targets that are each one number", help="for the next label, use predict")
    table = replace(table, columns={name: each for name, each in table.columns.items() if name not in request.lags})
    if request.series is None:
        return _of_series(fit, table, steps, level)
    frames = {}
    for label, rows in table.groups(request.series, list(fit.groups) or None).items():
        if fit.groups and label not in fit.groups:
            raise DataError(f"there is no fit for the {fit.by} {quoted(label)}")
        named = replace(table.take(rows), name=f"the {request.series} {quoted(label)} of {table.name}")
        frames[label] = _of_series(fit.groups.get(label, fit), named, steps, level)
    return pd.concat(frames, names=[request.series])


def _of_series(fit: FittedModel, table: Table, steps: int, level: float) -> pd.DataFrame:
    request, reach = fit.preparation.request, fit.preparation.request.reach
    known = np.flatnonzero(np.all([np.isfinite(table.numbers(name)) for name in request.targets], axis=0))
    end = int(known[-1]) + 1 if len(known) else 0
    if end < reach:
        raise DataError(f"a forecast starts from {counted(reach, 'row')} with a target, but {table.name} has {end}")
    future, dates = _continued(fit, table, end, steps)
    with collecting_doubts():  # they would be of rows that were made here
        inputs = fit.encode(with_lags(future, request.lags, None)).inputs
    last = np.array([table.numbers(name)[end - 1] for name in request.targets])
    noise = None
    if fit.solution and math.isfinite(fit.solution.noise) and len(last) == 1:
        known_ahead = {name: each for name, each in future.columns.items() if name not in request.targets}
        later = replace(future, columns=known_ahead).take(reach + np.arange(steps)) if known_ahead else None
        noise = noise_on(fit, later, steps, "rows with a blank target may give the columns of their own")
    columns = _recursion(fit, {name: each[reach:] for name, each in inputs.items()}, last, noise, steps, level)
    return pd.DataFrame(dates | columns, pd.RangeIndex(1, steps + 1, name="step"))


def _continued(fit: FittedModel, table: Table, end: int, steps: int) -> tuple[Table, dict[str, Any]]:
    """The rows that the steps read, in which the targets repeat their last values; and the steps' dates, if any."""
    request, reach = fit.preparation.request, fit.preparation.request.reach
    rows = np.arange(end - reach, end + steps)
    columns = {name: at_rows(each, np.where(rows < len(table), rows, -1)) for name, each in table.columns.items()}
    read, dates = [(table.column(name).name, lag) for _, _, name, lag in _reads(fit)], dict[str, Any]()
    for name, column in table.columns.items():
        if name in map(table.find, request.targets):
            columns[name] = at_rows(column, np.minimum(rows, end - 1))
        elif name == table.find(request.series or ""):
            columns[name] = at_rows(column, np.minimum(rows, len(table) - 1))
        elif (column.holds == "date" or name in dict(read)) and (going := _going_on(column, rows)) is not None:
            columns[name] = replace(column, cells=Cells(going))
            dates |= {name: going[reach:]} if column.holds == "date" else {}
    for name, lag in dict.fromkeys(read):
        blank = lacking(columns[name], columns[name].holds == "text")[reach - lag : len(rows) - lag]
        if blank.any() and (row := int(rows[reach - lag + blank.argmax()])) < end:
            raise table.column(name).fault(row, "is missing, and the forecast starts from it")
        if blank.any():
            raise DataError(
                f"step {blank.argmax() + 1} of the forecast needs a later value of {quoted(name)}",
                help=f"add {counted(steps - lag, 'row')} with a blank target that give it, or fit without that column",
            )
    return replace(table, columns=columns, index=None, where=lambda row: table.name), dates


def _going_on(column: Column, rows: Array) -> Array | None:
    """A column of dates or counts at these rows, past its end too, if it moves by a steady step."""
    if column.shape or column.holds == "text" or len(column) < 3:
        return None
    values, more = column.days if column.holds == "date" else column.numbers, max(0, int(rows[-1]) + 1 - len(column))
    recent = values[-REGULAR_ROWS:].astype(np.float64)
    if not np.isfinite(recent).all():
        return None
    if column.holds == "date":
        times = pd.to_datetime(np.round(values * 86400e3), unit="ms")
        pace = pd.DatetimeIndex(times[-REGULAR_ROWS:], freq="infer").freq
        later = None if pace is None else pd.date_range(times[-1], periods=more + 1, freq=pace)[1:]
        return None if later is None else times.append(later).to_numpy()[rows]
    step = (recent[-1] - recent[0]) / (len(recent) - 1)
    is_steady = step > 0 and np.allclose(np.diff(recent), step, rtol=1e-3, atol=0)
    return np.append(values, recent[-1] + step * np.arange(1, more + 1))[rows] if is_steady else None


def _reads(fit: FittedModel) -> Iterator[tuple[str, int, str, int]]:
    """For each input and each column in it: the symbol, the column's place in it, the column, and its lag."""
    preparation, request = fit.preparation, fit.preparation.request
    found = [(symbol, 0, header, 0) for symbol, header in request.inputs.items()]
    place = 0
    for lag in range(request.window, 0, -1) if request.window else [0]:
        for part in preparation.parts:
            found.append((request.vector or "", place, part.column, lag))
            place += len(part.labels)
    for symbol, place, header, lag in found:
        source, further = request.lags.get(header, (source_of(header), 0))
        yield symbol, place, source, lag + further


def _slots(fit: FittedModel) -> Iterator[_Slot]:
    preparation, targets = fit.preparation, fit.preparation.request.targets
    for symbol, place, header, lag in _reads(fit):
        if header in targets:
            is_scaled = fit.standardised and symbol == preparation.request.vector
            scales = np.broadcast_to(preparation.scale if is_scaled else 1.0, preparation.shapes[symbol])
            yield _Slot(symbol, place, targets.index(header), lag, float(scales.flat[place]))


def _recursion(
    fit: FittedModel, inputs: dict[str, Array], last: Array, noise: Array | None, steps: int, level: float
) -> dict[str, Array]:
    """Values are as they were fitted, as log y is. An error is a vector over independent sources of it.

    There are bands if there is each step's `noise`.
    """
    evaluator = RowEvaluator(evaluation_graph(fit.program.graph), steps)
    values, slots, solution = {**fit.params, **fit.statistics, **fit.constants}, list(_slots(fit)), fit.solution
    has_bands = noise is not None

    def in_file(fitted: Array) -> Array:
        return mapped(fit.transform.inverse, fitted) if fit.transform else fitted

    fitted, predicted = np.empty((2, steps, len(last)))
    errors: dict[int, Array] = {}
    of_curve, of_noise = np.zeros((2, steps))
    for step in range(steps):
        fed = [slot for slot in slots if slot.lag <= step]
        # Lane 0 has the forecast. In each other lane one earlier value is nudged, to see how its error comes through.
        lanes = 1 + len(fed) * has_bands
        own = {name: np.repeat(each[step : step + 1], lanes, axis=0) for name, each in inputs.items()}
        nudge = 1e-4 * solution.noise + 1e-9 * np.abs(fitted[max(step - 1, 0), 0]) if solution and step else 1.0
        for lane, slot in enumerate(fed, 1):
            past = np.full(lanes, predicted[step - slot.lag, slot.target])
            if has_bands:
                past[lane] = in_file(fitted[step - slot.lag] + nudge)[0]
            own[slot.symbol].reshape(lanes, -1)[:, slot.place] += (past - last[slot.target]) / slot.scale
        results = evaluator(values, own, np.arange(lanes)).reshape(lanes, -1)
        fitted[step], predicted[step] = results[0], in_file(results[0])
        if noise is not None:
            direct = linearised(fit, fit.program.graph, {name: each[:1] for name, each in own.items()}, 1)[1][:, 0]
            error = np.concatenate([direct, noise * (np.arange(steps) == step)])
            for slot, moved in zip(fed, results[1:, 0], strict=True):
                error += (moved - results[0, 0]) / (nudge or 1) * errors[step - slot.lag]
            errors[step] = error
            errors.pop(step - fit.preparation.request.reach, None)
            of_curve[step], of_noise[step] = map(np.linalg.norm, np.split(error, [len(direct)]))
    if len(last) > 1:
        return dict(zip(fit.preparation.target.columns, predicted.T, strict=True))
    columns = {"value": predicted[:, 0]}
    for kind, spread in (("confidence", of_curve), ("prediction", np.hypot(of_curve, of_noise))):
        if solution and has_bands:
            ends = [in_file(end) for end in solution.around(fitted[:, 0], spread, level)]
            columns[f"{kind}_low"], columns[f"{kind}_high"] = np.sort(ends, axis=0)
    return columns
