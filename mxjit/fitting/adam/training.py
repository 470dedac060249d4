"""Set up a run of Adam from prepared data, and turn its end into a model in the file's units."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mxjit.backends.choice import choose_backend
from mxjit.files import digest
from mxjit.fitting.adam.aim import aim_of
from mxjit.fitting.adam.checkpoint import STEP, Checkpoint, State
from mxjit.fitting.adam.epochs import Ending, Epochs
from mxjit.fitting.adam.settings import adam_recipe
from mxjit.fitting.adam.validation import Validator, validator
from mxjit.fitting.distributed import Ranks
from mxjit.fitting.exact.bounds import checked_bounds
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.robustness import doubts_on_units, drawn_in
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.stepping import Workload, clamped
from mxjit.fitting.task import RowSplit
from mxjit.fitting.trained import SCORED_IN_HASTE, Trained
from mxjit.ir import reserved
from mxjit.ir.errors import DataError
from mxjit.ir.graph import Graph
from mxjit.ir.text import print_graph
from mxjit.ir.types import NUMPY_DTYPES, Array
from mxjit.model.evaluation import RowEvaluator, elements_per_row, evaluation_graph
from mxjit.model.fitted import axis_levels
from mxjit.model.initial import initial_statistics
from mxjit.model.recipe import AdamRecipe, Schedule
from mxjit.model.scores import Outcomes
from mxjit.passes.graphs import gradient_graph
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.step import Optimizer, accumulating_step, fuse_step, initial_state, update_graph
from mxjit.portable.cells import counted

# How long a run that stops early is expected to be, for choosing what to compile.
EXPECTED_EPOCHS = 50
# After Ctrl-C the answer is wanted at once, so scores come from no more rows than make this many elements.
ELEMENTS_WHEN_STOPPED = 10_000_000
# Misses of ten times the target's spread.
HOPELESS_R2 = -99


def train_with_adam(prepared: Prepared, split: RowSplit, runtime: Runtime) -> Trained:
    task, options = prepared.task, prepared.task.options
    bounds = checked_bounds(prepared.program, options.bounds) if options.bounds else {}
    data, tables = _data(prepared, split), _tables(prepared)
    aim = aim_of(prepared, split.training, data, bounds, tables)
    prepared = replace(prepared, units=aim.units)
    params, statistics = aim.start, initial_statistics(prepared.program)
    recipe = adam_recipe(prepared, len(split.training), params)
    patience = recipe.patience if len(split.validation) else None
    expected = min(recipe.epochs, EXPECTED_EPOCHS) if patience else recipe.epochs

    gradients, update, step, limits = _graphs(prepared, aim.trained, recipe, bounds)
    batch_size = min(options.batch_size, len(split.training))
    while statistics and batch_size > 1 and len(split.training) % batch_size == 1:
        batch_size += 1  # a last batch of one row has no variance
    choice = task.compiled.call(
        choose_backend,
        step,
        steps=expected * math.ceil(len(split.training) / batch_size),
        batch_size=batch_size,
        asked=options.backend,
        matmul_precision=options.matmul_precision,
        device=str(options.device or "cpu"),
        threads=runtime.threads,
    )
    work = Workload(gradients, update, step, choice.backend, data, batch_size, options.accumulate, sum(tables.values()))
    start = _starting_values(prepared, work, recipe, {**params, **statistics, **aim.constants, **limits})
    ranks, identity = runtime.ranks, cache(partial(_identity, prepared, split, work, start, recipe.schedule))
    if ranks.size > 1:
        ranks.check_alike({**identity(), "epochs": options.epochs, "patience": patience})
    checkpoint = None
    if options.checkpoint is not None:
        source = digest([task.reading.formula, options.loss, repr(options.constants)])
        checkpoint = Checkpoint(Path(options.checkpoint), identity(), source, ranks.is_first)
    history: dict[str, list[float]] = {"loss": [], "val_loss": []} if len(split.validation) else {"loss": []}
    state = (checkpoint and ranks.from_first(checkpoint.load)) or State(start, history)
    resumed = [f"Resumed from {options.checkpoint} after epoch {state.epoch}."] if state.epoch else []

    run = Epochs(
        work,
        runtime.stepper(work),
        state,
        split.training,
        task.seed,
        recipe.epochs,
        recipe.schedule,
        aim.unit,
        task.samples.where,
        _validator(prepared, aim.validated, work, split.validation, expected, ranks) if len(split.validation) else None,
        patience,
        checkpoint,
        runtime.observer,
    )
    ending = run.run()
    stopped = ending == "stopped"
    best = {name: value.astype(np.float64) for name, value in run.params.items()}
    statistics = {name: best.pop(name) for name in statistics}
    in_file = prepared.units.to_file(best)
    values = {**prepared.units.to_held(best), **statistics, **task.reading.constants}
    outcomes = _outcomes(prepared, split, values, data, runtime, in_haste=stopped)
    doubts = [f"Training was stopped in epoch {state.epoch + 1}; this is the best model so far."] if stopped else []
    if "training" in outcomes and not stopped:
        doubts += _doubts_on_scale(prepared, outcomes["training"])
    return Trained(
        in_file,
        aim.loss,
        choice.backend.name,
        outcomes,
        account=[
            _settings(run, ranks),
            *task.account,
            _course(run, ending),
            f"on the {choice.backend.name} back end ({choice.reason})",
        ],
        history=state.history,
        notes=[*resumed, *_notes(prepared, run, ending)],
        doubts=doubts,
        adam=recipe,
        stopped=stopped,
        statistics=statistics,
    )


def _tables(prepared: Prepared) -> dict[str, int]:
    """The parameters that are looked up, with their sizes."""
    names = {name for name, _ in axis_levels(prepared.programs.plain, prepared.preparation)}
    return {name: math.prod(shape) for name, shape in prepared.program.shapes("param").items() if name in names}


def _graphs(
    prepared: Prepared, loss: Graph, recipe: AdamRecipe, bounds: Mapping[str, tuple[Array, Array]]
) -> tuple[Graph, Graph, Graph, dict[str, Array]]:
    """The gradients, the update and the two as one step; and the values of the update's bounds."""
    options, compiled = prepared.task.options, prepared.task.compiled
    gradients = compiled.call(gradient_graph, loss, None, options.precision)
    optimizer = Optimizer(recipe.clip > 0, recipe.weight_decay > 0)

    def make() -> tuple[Graph, Graph, Graph, dict[str, Array]]:
        update, limits = clamped(update_graph(gradients, optimizer), bounds)
        return gradients, update, Pipeline().clean(fuse_step(gradients, update)), limits

    return compiled.once((gradients, optimizer), make)


def _data(prepared: Prepared, split: RowSplit) -> dict[str, Array]:
    """The step's data inputs, over all samples."""
    dtype, scaling = NUMPY_DTYPES[prepared.task.options.precision], prepared.units.target
    samples, objective, data = prepared.task.samples, prepared.program.objective, dict(prepared.inputs)
    if samples.request.targets:
        target = prepared.loss_target()
        if samples.known is None:
            target = drawn_in(prepared.task.loss.family, target, np.append(split.training, split.validation))
        is_index = objective is not None and objective.named_inputs()[reserved.TARGET].dtype == "i64"
        with np.errstate(over="ignore"):  # rows that are not used may hold anything
            target = scaling.applied(target) if scaling else target
            data[reserved.TARGET] = target.astype(np.int64 if is_index else dtype)
    if (sides := prepared.task.observed.censored) is not None:
        data[reserved.CENSORED] = sides.reshape(data[reserved.TARGET].shape).astype(dtype)
    if reserved.ROW_KEY in (objective or prepared.program.graph).named_inputs():
        data[reserved.ROW_KEY] = np.arange(len(samples))
    weights, sigma = prepared.loss_weights(split.training), prepared.task.observed.sigma
    if samples.known is not None and objective is None:  # each step counts alike, however long its sequence
        data[reserved.KNOWN] = samples.known.astype(dtype)
        weights = samples.known.sum(1) * (1.0 if weights is None else weights)
    if sigma is not None:
        power = prepared.task.loss.family.sigma_power
        with np.errstate(over="ignore"):  # a huge sigma is a weight of 0
            weights = (1.0 if weights is None else weights) / np.where(sigma > 0, sigma, np.inf) ** power
    if weights is not None:
        if not weights[split.training].any():
            raise DataError("every training row has a weight of 0")
        data[reserved.WEIGHT] = (weights / weights[split.training].mean()).astype(dtype)
    return data


def _starting_values(
    prepared: Prepared, work: Workload, recipe: AdamRecipe, given: Mapping[str, Array]
) -> dict[str, Array]:
    """Every input that is not data, in its dtype, for the step as one graph or as a sum and an update."""
    settings = {reserved.CLIP: recipe.clip, reserved.DECAY: recipe.weight_decay, reserved.TRAINING: 1}
    values: dict[str, Array] = {reserved.DRAW: np.zeros((), np.int64)}
    for graph in (prepared.task.compiled.call(accumulating_step, work.gradients), work.update):
        known = {**initial_state(graph), **prepared.task.reading.constants, **given, **settings}
        for name, node in graph.named_inputs("param", "statistic", "constant", "hyper", "state").items():
            values[name] = np.array(known.get(name, 0), NUMPY_DTYPES[node.dtype], order="C")
    return values


def _identity(
    prepared: Prepared, split: RowSplit, work: Workload, start: Mapping[str, Array], schedule: Schedule
) -> dict[str, Any]:
    """What makes this run the one it is, for a checkpoint or another rank."""
    options = prepared.task.options
    return {
        "seed": prepared.task.seed,
        STEP: digest([print_graph(work.step)]),
        "the data": digest(sorted(work.data), [work.data[name] for name in sorted(work.data)]),
        "the split": digest(arrays=[split.training, split.validation]),
        "the starting values or settings": digest(sorted(start), [start[name] for name in sorted(start)]),
        "batch_size": work.batch_size,
        "accumulate": int(work.accumulate),
        "lr": float(schedule.peak),
        "schedule": schedule.kind,
        # At a constant rate a run may be extended.
        "epochs": None if schedule.kind == "constant" else int(options.epochs),
    }


def _validator(prepared: Prepared, loss: Graph, work: Workload, rows: Array, epochs: int, ranks: Ranks) -> Validator:
    graph = prepared.task.compiled.call(evaluation_graph, loss, prepared.task.options.precision)
    return validator(graph, work, rows, epochs, ranks)


def _outcomes(
    prepared: Prepared,
    split: RowSplit,
    values: Mapping[str, Array],
    data: Mapping[str, Array],
    runtime: Runtime,
    *,
    in_haste: bool,
) -> dict[str, Outcomes]:
    observed, scaling, served = prepared.task.observed, prepared.units.target, prepared.programs.served
    graph = prepared.task.compiled.call(evaluation_graph, served.graph)
    most = max(1, ELEMENTS_WHEN_STOPPED // elements_per_row(graph)) if in_haste else len(observed.target)
    parts = {part: rows[:: math.ceil(len(rows) / most)] for part, rows in split.parts(runtime.tests_only).items()}
    count, baseline, outcomes = sum(map(len, parts.values())), observed.baseline(split.training), {}
    forward = RowEvaluator(graph, count)
    losses = served.objective and RowEvaluator(prepared.task.compiled.call(evaluation_graph, served.objective), count)
    for part, rows in parts.items():
        results = forward(values, data, rows)
        results = scaling.inverted().applied(results) if scaling else results
        outcomes[part] = observed.outcomes(rows, results, baseline, losses(values, data, rows) if losses else None)
    return outcomes


def _settings(run: Epochs, ranks: Ranks) -> str:
    rate = f"rate {run.schedule.peak:.3g}" + ("" if run.schedule.kind == "constant" else f" ({run.schedule.kind})")
    summed = f", {run.work.accumulate} to an update" if run.work.accumulate > 1 else ""
    shared = f" shared among {ranks.size} ranks" if ranks.size > 1 else ""
    return f"{rate}, batches of {run.work.batch_size:,}{shared}{summed}, seed {run.seed}"


def _course(run: Epochs, ending: Ending) -> str:
    how = {"finished": "ran", "early": "stopped early after", "stopped": "interrupted after"}[ending]
    kept = f"; kept epoch {run.state.best_epoch}, the best on the validation rows" if run.state.best_epoch else ""
    return f"{how} {counted(run.state.epoch, 'epoch')}{kept}"


def _doubts_on_scale(prepared: Prepared, training: Outcomes) -> Iterator[str]:
    family = prepared.task.loss.family
    if prepared.units.target is not None:
        yield from doubts_on_units(family, training)
    elif family.is_least_squares and not prepared.task.network and training.score().model.get("r2", 0) < HOPELESS_R2:
        yield (
            "Adam ended far from the data: this formula cannot absorb a scaling of the target. Change the target's"
            " units, give init, or use an exact solver."
        )


def _notes(prepared: Prepared, run: Epochs, ending: Ending) -> list[str]:
    task, notes = prepared.task, []
    if ending == "finished" and run.patience and run.state.best_epoch >= 0.95 * run.epochs:
        notes.append("The validation loss was still falling at the end: more epochs or a higher lr may do better.")
    if (held_out := run.state.history.get("val_loss")) and not np.isfinite(held_out).any():
        notes.append("The formula has no value on some validation row, so the last epoch was kept.")
    if ending == "stopped":
        notes.append(SCORED_IN_HASTE)
    if task.options.patience and run.validate is None:
        notes.append("No rows were held out, so patience had no effect.")
    if prepared.standardised:
        vector = prepared.preparation.request.vector
        notes.append(f"The parameters apply to the standardised {vector}: this formula cannot absorb its scaling.")
    if prepared.units.target is None and task.loss.family.is_least_squares and task.observed.head is None:
        notes.append("The target was not scaled for training: this formula cannot absorb that.")
    if prepared.units.target is not None and prepared.units.target.scale.size > 1:
        notes.append("Each target counts in units of its own spread, in the loss and in its history.")
    if not task.network and (prepared.program.objective is None or prepared.program.likelihood):
        notes.append("Adam may stop short of the optimum and gives no standard errors, unlike an exact solver.")
    return notes
