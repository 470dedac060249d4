"""What the options come to for one run of Adam. The run follows this recipe, and so does an exported script."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from mxjit.fitting.options import FitOptions
from mxjit.fitting.prepared import Prepared
from mxjit.ir.types import NUMPY_DTYPES, Array
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.model.initial import initial_statistics, initial_values
from mxjit.model.recipe import AdamRecipe, Scaling, Schedule
from mxjit.portable.indices import spread

NETWORK_RATE = 1e-3
# Adam moves a parameter by about the rate per step. The coefficients of a curve or a regression have to travel a
# whole standard deviation, often in few steps, and then to stand still: so they start fast, and the rate falls to 0.
CURVE_TRAVEL = 100.0
MOST_CURVE_RATE = 0.1
# Early stopping waits for this many epochs, or on a small table for this many updates, without a better one.
PATIENCE_EPOCHS = 20
PATIENCE_UPDATES = 500
TRIAL_ROWS = 256
MOST_HALVINGS = 30


def adam_recipe(prepared: Prepared, rows: int, start: Mapping[str, Array]) -> AdamRecipe:
    """For a run on this many rows, from these starting parameters."""
    options, preparation = prepared.task.options, prepared.preparation
    rows_per_update = int(options.batch_size * options.accumulate)
    updates = math.ceil(rows / rows_per_update)
    schedule = _schedule(options, updates * options.epochs, prepared.task.network)
    inputs = dict(prepared.units.inputs)
    if prepared.standardised and preparation.request.vector is not None:
        inputs[preparation.request.vector] = Scaling(preparation.shift, preparation.scale)
    start = prepared.units.to_held(start)
    return AdamRecipe(
        epochs=int(options.epochs),
        rows_per_update=rows_per_update,
        schedule=schedule,
        patience=_patience(options, schedule, updates),
        clip=float(options.clip or 0),
        weight_decay=float(options.weight_decay),
        inputs=inputs,
        target=prepared.units.target,
        init={name: start[name] for name in options.init} if isinstance(options.init, Mapping) else {},
        xavier=options.init == "xavier",
    )


def starting_params(prepared: Prepared, rows: Array, bounds: Mapping[str, tuple[Array, Array]]) -> dict[str, Array]:
    """Random values suit the scaled data. Values that the user gave are in the file's units."""
    task, units = prepared.task, prepared.units
    params = initial_values(prepared.program, task.seed, task.options.init)
    if isinstance(given := task.options.init, Mapping):
        converted = units.to_scaled(units.to_file(params) | {name: params[name] for name in given})
        params |= {name: converted[name] for name in given}
    if not task.network:
        drawn = {name for name, init in prepared.program.inits.items() if init.kind != "fill"}
        params = _shrunk(prepared, rows, params, drawn - set(given if isinstance(given, Mapping) else ()))
    return params | {name: np.clip(params[name], low, high) for name, (low, high) in bounds.items()}


def _shrunk(prepared: Prepared, rows: Array, params: dict[str, Array], drawn: set[str]) -> dict[str, Array]:
    """Halves random values that would overflow at once, as a rate does under an exponential of unscaled data."""
    # The squared length of the gradient goes as the fourth power of the result.
    limit = float(np.finfo(NUMPY_DTYPES[prepared.task.options.precision]).max) ** 0.25
    rows = rows[spread(len(rows), TRIAL_ROWS)]
    results = RowEvaluator(prepared.task.compiled.call(evaluation_graph, prepared.program.graph), len(rows))

    def reach(values: Mapping[str, Array]) -> float:
        fixed = {**initial_statistics(prepared.program), **prepared.task.reading.constants}
        found = results({**prepared.units.to_held(values), **fixed}, prepared.inputs, rows)
        return float(np.nanmax(np.abs(found), initial=0))

    if reach(params) < limit:
        return params
    smaller = (params | {name: params[name] / 2**count for name in drawn} for count in range(1, MOST_HALVINGS))
    return next((each for each in smaller if reach(each) < limit**0.25), params)


def _schedule(options: FitOptions, updates: int, network: bool) -> Schedule:
    """A given `lr` is constant unless `schedule` says otherwise."""
    if options.lr is None and options.schedule == "auto" and not network:
        peak = min(MOST_CURVE_RATE, max(NETWORK_RATE, CURVE_TRAVEL / updates))
        return Schedule("cosine", peak, settles=options.patience is None)
    return Schedule("constant" if options.schedule == "auto" else options.schedule, options.lr or NETWORK_RATE)


def _patience(options: FitOptions, schedule: Schedule, updates_per_epoch: int) -> int | None:
    """A falling rate does its best work at the end, so unless told otherwise such a run goes on to it."""
    if options.patience is not None or schedule.kind != "constant":
        return options.patience
    return max(PATIENCE_EPOCHS, math.ceil(PATIENCE_UPDATES / updates_per_epoch))
