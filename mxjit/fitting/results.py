"""Run a task's solver, and make a model with its scores of what comes back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mxjit.data import Samples
from mxjit.data.samples import any_in_row
from mxjit.fitting.exact.bounds import checked_bounds
from mxjit.fitting.likelihoods import check_arguments
from mxjit.fitting.posed import Posed, Refittable
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.records import record_of
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.trained import Trained
from mxjit.ir.errors import DataError, doubt, pointing_into
from mxjit.ir.types import Array
from mxjit.model.evaluation import evaluation_graph
from mxjit.model.fitted import PARTS, FittedModel
from mxjit.model.observed import Observed
from mxjit.model.recipe import AN_ARRAY, AdamRecipe, Recipe
from mxjit.model.scores import Outcomes, Score, Scores
from mxjit.portable.cells import counted

# With room for the products and sums that a parameter goes into.
LARGEST_IN_FLOAT32 = 1e30


def solved(prepared: Prepared, split: RowSplit, runtime: Runtime) -> Trained:
    """Run the task's solver."""
    with pointing_into(prepared.program.formula):
        if likelihood := prepared.program.likelihood:
            task, rows = prepared.task, np.concatenate(list(split.parts().values()))
            check_arguments(likelihood, task.observed, task.reading.constants, prepared.inputs, rows)
        if prepared.task.solver == "adam":
            from mxjit.fitting.adam.training import train_with_adam as solve
        else:
            from mxjit.fitting.solving import solve_exactly as solve
        trained = solve(prepared, split, runtime)
    return replace(trained, doubts=[*trained.doubts, *_doubts_on_labels(prepared, split)])


def _doubts_on_labels(prepared: Prepared, split: RowSplit) -> Iterator[str]:
    request, sequences = prepared.preparation.request, prepared.task.samples.sequences
    for symbol, lookup in prepared.preparation.lookups.items():
        header = request.inputs[symbol]
        for part, rows in (("validation", split.validation), ("test", split.test)):
            is_new = lookup.are_new(prepared.inputs[symbol][rows])
            if sequences and symbol in request.masked:
                is_new[np.arange(is_new.shape[1]) >= sequences.lengths[rows, None]] = False
            if count := int(np.count_nonzero(any_in_row(is_new))):
                yield (
                    f"In {count:,} of the {len(rows):,} {part} rows, {header} has a value that no training row has;"
                    f" each is looked up as {lookup.stand_in}."
                )


def assembled(prepared: Prepared, split: RowSplit, trained: Trained, recipe: Recipe | None = None) -> FittedModel:
    """`recipe` saves working out one that is known."""
    task, samples = prepared.task, prepared.task.samples
    positions, preparation = min(prepared.programs.plain.longest.values(), default=None), prepared.preparation
    if positions and not samples.request.stepwise:
        preparation = replace(preparation, most_steps=positions)
    outcomes = {part: trained.outcomes[part] for part in PARTS if part in trained.outcomes}
    return Refittable(
        program=prepared.programs.served,
        params=trained.params,
        constants=task.reading.constants,
        preparation=preparation,
        standardised=prepared.standardised,
        transform=task.reading.transform,
        loss=trained.loss,
        solver=task.solver,
        backend=trained.backend,
        dtype=task.options.precision if task.solver == "adam" and _fit_float32(trained.params) else "f64",
        scores=Scores(outcomes, samples.target.columns),
        history=trained.history,
        record=record_of(prepared, split, trained),
        solution=trained.solution,
        recipe=recipe or recipe_of(prepared, split, trained.adam),
        shown=(task.observed, split.parts()),
        statistics=trained.statistics,
        plain=None if prepared.programs.plain is prepared.programs.served else prepared.programs.plain,
        posed=Posed(prepared, split.training) if trained.solution and not task.options.shared else None,
    )


def _fit_float32(params: Mapping[str, Array]) -> bool:
    """In the file's units they may not, though Adam's own did. A module or an export then needs float64."""
    sizes = (np.abs(values).max(initial=0) for values in params.values())
    return all(size == 0 or 1 / LARGEST_IN_FLOAT32 < size < LARGEST_IN_FLOAT32 for size in sizes)


def recipe_of(prepared: Prepared, split: RowSplit, adam: AdamRecipe | None) -> Recipe:
    task, options, samples = prepared.task, prepared.task.options, prepared.task.samples
    given = isinstance(options.class_weight, Mapping)
    weight, sigma = options.sample_weight, options.sigma
    return Recipe(
        split=samples.split_rule(options.split),
        validation=task.validation_share(len(split.training) + len(split.validation)),
        test=options.test_share,
        sample_weight=None if isinstance(weight, int | float) else _source(samples, weight),
        sigma=float(sigma) if isinstance(sigma, int | float) else _source(samples, sigma),
        class_weights=samples.class_weights(options.class_weight, split.training).tolist() if given else None,
        balanced=options.class_weight is not None and not given,
        bounds=checked_bounds(prepared.program, options.bounds),
        open_threshold=task.loss.has_open_threshold,
        adam=adam,
        weight_formula=task.weight_formula,
    )


def _source(samples: Samples, given: Any) -> str | None:
    if isinstance(given, str):
        return samples.table.column(given).name
    return None if given is None else AN_ARRAY


def read_test(prepared: Prepared) -> Observed | None:
    """Read before training, so that a mistake in it costs no time."""
    task, options = prepared.task, prepared.task.options
    if options.test is None or isinstance(options.test, int | float | np.number):
        return None
    return task.observed_in(prepared.preparation.read(options.test, options.read), prepared.preparation)


def tested(fitted: FittedModel, task: Task, split: RowSplit, test: Observed | None) -> FittedModel:
    """With all its scores worked out, so that it need not keep its predictions."""
    if test is None:
        return replace(fitted, scores=dict(fitted.scores))
    on_test = score(fitted, test, test.samples.rows, task, split.training)
    name, dropped = test.samples.table.name, test.samples.dropped
    notes = [f"The test leaves out {counted(count, 'row')} of {name}, with {why}." for why, count in dropped.items()]
    if notes and (window := task.options.window):
        doubt(f"{notes[0]} To score every row, put the {counted(window, 'row')} before them first.")
    record = replace(fitted.record, notes=[*fitted.record.notes, *notes])
    return replace(fitted, scores={"test": on_test, **fitted.scores}, record=record)


def score(fitted: FittedModel, observed: Observed, rows: Array, task: Task, training: Array) -> Score:
    """How well a model predicts these rows, beside the best constant for the task's `training` rows."""
    return outcomes_of(fitted, observed, rows, task, training, only_complete=True).score(
        observed.samples.target.columns
    )


def outcomes_of(
    fitted: FittedModel, observed: Observed, rows: Array, task: Task, training: Array, *, only_complete: bool = False
) -> Outcomes:
    encoded, results = fitted.results(observed.samples.table)
    rows = rows[encoded.complete[rows]] if only_complete else rows
    if not len(rows):
        raise DataError(f"{observed.samples.table.name} has no row that this fit can be scored on")
    baseline = task.observed.baseline(training)
    if fitted.by is not None:
        learnt, by_row = task.samples.groups(fitted.by, training), np.zeros((len(results), *baseline.shape))
        for label, (_, own) in zip(fitted.groups, fitted.members(observed.samples.table, rows), strict=True):
            by_row[own] = task.observed.baseline(learnt[label])
        baseline = observed.repeated(by_row[rows], rows)
    losses = None
    if objective := fitted.program_for(encoded).objective:
        inputs = {**encoded.inputs, **observed.for_loss(objective)}
        usable = replace(encoded, inputs=inputs, complete=np.isin(np.arange(len(results)), rows))
        losses = fitted.evaluated(evaluation_graph(objective), observed.samples.table, usable, warn=False)[1][rows]
    return observed.outcomes(rows, results[rows], baseline, losses)
