"""`fit`, and the steps after `prepare`: train, score, and gather the fits of several groups into one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mxjit import data as tables
from mxjit.data import Source
from mxjit.fitting.distributed import RankLostError, Ranks, joined
from mxjit.fitting.observed import Observed, observe
from mxjit.fitting.options import Options
from mxjit.fitting.prepared import Prepared, prepare, prepare_groups
from mxjit.fitting.progress import Observer, observing
from mxjit.fitting.recipe import Recipe, recipe_of
from mxjit.fitting.result import PARTS, Fit, Record
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.scores import Outcomes, Score
from mxjit.fitting.task import Split, Task, pose, seed_of
from mxjit.fitting.trained import Trained
from mxjit.ir.errors import DataError, Error, OptionError, doubt, pointing_into
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.portable.cells import counted

MAX_GROUPS = 10_000
# Past this many, the groups' doubts are counted in the warning and listed only in the summary.
GROUP_DOUBTS_WARNED = 3


def fit(
    formula: str,
    data: Source,
    target: str | Sequence[str] | None = None,
    *,
    features: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    window: int | None = None,
    loss: str = "auto",
    solver: str = "auto",
    epochs: int = 200,
    batch_size: int = 32,
    lr: float | None = None,
    validation: float | Literal["auto"] = "auto",
    test: Source | float | None = None,
    progress: bool | Observer = True,
    **options: Any,
) -> Fit:
    """Fit a formula to a file, a DataFrame or a dict of arrays.

    `target` defaults to the column that the left side names. The loss and the solver follow from the formula, and
    `lr` is 0.001 for a network. `options` are those of `mxjit.compile`, and: patience, clip, weight_decay, schedule,
    accumulate, checkpoint, split, sequence, sample_weight, class_weight, sigma, bounds, by and read.
    """
    options |= {"target": target, "features": features, "columns": columns, "window": window, "loss": loss}
    options |= {"solver": solver, "epochs": epochs, "batch_size": batch_size, "lr": lr, "validation": validation}
    checked = Options.of(test=test, **options)
    with joined(checked.distributed) as ranks:
        seed = ranks.from_first(lambda: seed_of(checked))
        checked = replace(checked, seed=seed, device=ranks.own_device(checked.device))
        task = pose(formula, tables.read(data, checked.read), checked)
        with observing(progress if callable(progress) or ranks.is_first else False) as observer:
            return fit_rows(task, task.samples.rows, _runtime(ranks, observer, checked))


def _runtime(ranks: Ranks, observer: Observer | None, options: Options) -> Runtime:
    if ranks.size == 1:
        return Runtime(observer)
    from mxjit.fitting.distributed.gradients import sharing_batches

    return sharing_batches(ranks, observer, str(options.device or "cpu"))


def fit_rows(task: Task, rows: Array, runtime: Runtime) -> Fit:
    """Fit on some of the task's usable samples, as if they were all that there is."""
    if task.options.by is not None:
        return _fit_groups(task, task.options.by, rows, runtime)
    split = task.split(rows)
    return train(prepare(task, split.training), split, runtime)


def train(prepared: Prepared, split: Split, runtime: Runtime) -> Fit:
    """Run the task's solver, and score the result."""
    test = _test_table(prepared)
    trained = solved(prepared, split, runtime)
    for text in trained.doubts:
        doubt(text)
    recipe = recipe_of(prepared, split.training, split.validation)
    return _tested(_assembled(prepared, split, trained, recipe), prepared.task, split, test)


def score(fitted: Fit, task: Task, rows: Array, training: Array) -> Score:
    """How well a fit predicts other samples of its task, beside the best constant for the `training` samples."""
    return _scored(fitted, task.observed, rows, task, training)


def solved(prepared: Prepared, split: Split, runtime: Runtime) -> Trained:
    """Run the task's solver."""
    with pointing_into(prepared.program.formula):
        if prepared.task.solver == "adam":
            from mxjit.fitting.adam.training import train_with_adam

            return train_with_adam(prepared, split, runtime)
        from mxjit.fitting.solving import solve_exactly

        return solve_exactly(prepared, split, runtime)


def _assembled(prepared: Prepared, split: Split, trained: Trained, recipe: Recipe) -> Fit:
    task, samples = prepared.task, prepared.task.samples
    guesses = [f"{guess.chosen}; {guess.otherwise}." for guess in task.reading.guesses if guess.warn]
    rows = len(split.training) + len(split.validation) + len(split.test)
    notes = [*trained.doubts, *guesses, *trained.notes]
    return Fit(
        program=prepared.program,
        params=trained.params,
        constants=task.reading.constants,
        preparation=prepared.preparation,
        standardised=prepared.standardised,
        transform=task.reading.transform,
        loss=trained.loss,
        solver=task.solver,
        backend=trained.backend,
        dtype=task.options.precision if task.solver == "adam" else "f64",
        scores={
            part: trained.outcomes[part].score(samples.target.columns) for part in PARTS if part in trained.outcomes
        },
        history=trained.history,
        record=Record(samples.table.name, rows, samples.dropped, task.seed, trained.account, notes, trained.stopped),
        solution=trained.solution,
        recipe=recipe,
        shown=(task.observed, split),
    )


def _test_table(prepared: Prepared) -> Observed | None:
    """Read before training, so that a mistake in it costs no time."""
    task, options = prepared.task, prepared.task.options
    if options.test is None or isinstance(options.test, int | float | np.number):
        return None
    samples = prepared.preparation.select(prepared.preparation.read(options.test, options.read))
    # Arrays of weights belong to the training table, but a column may be in both.
    weights, sigma = (
        each if isinstance(each, str) and samples.table.find(each) else None
        for each in (options.sample_weight, options.sigma)
    )
    return observe(samples, task.observed.head, task.reading.transform, weights, sigma)


def _tested(fitted: Fit, task: Task, split: Split, test: Observed | None) -> Fit:
    if test is None:
        return fitted
    tested = _scored(fitted, test, test.samples.rows, task, split.training)
    name, dropped = test.samples.table.name, test.samples.dropped
    notes = [f"The test leaves out {counted(count, 'row')} of {name}, with {why}." for why, count in dropped.items()]
    if notes and (window := task.options.window):
        doubt(f"{notes[0]} To score every row, put the {counted(window, 'row')} before them first.")
    record = replace(fitted.record, notes=[*fitted.record.notes, *notes])
    return replace(fitted, scores={"test": tested, **fitted.scores}, record=record)


def _scored(fitted: Fit, observed: Observed, rows: Array, task: Task, training: Array) -> Score:
    encoded, results = fitted.results(observed.samples.table)
    rows = rows[encoded.complete[rows]]
    if not len(rows):
        raise DataError(f"{observed.samples.table.name} has no row that this fit can be scored on")
    baseline = task.observed.baseline(training)
    if fitted.by is not None:
        learnt, by_row = task.samples.groups(fitted.by, training), np.empty((len(results), *baseline.shape))
        for label, (_, own) in zip(fitted.groups, fitted.members(observed.samples.table, rows), strict=True):
            by_row[own] = task.observed.baseline(learnt[label])
        baseline = by_row[rows]
    return observed.outcomes(rows, results[rows], baseline).score(observed.samples.target.columns)


def _fit_groups(task: Task, by: str, rows: Array, runtime: Runtime) -> Fit:
    """The groups share their features, so that a parameter means the same in each."""
    splits, failures = _group_splits(task, by, rows)
    whole = Split(*map(_joined, zip(*((s.training, s.validation, s.test) for s in splits.values()), strict=True)))
    prepared, of_groups = prepare_groups(task, whole.training, list(splits.values()))
    own = dict(zip(splits, of_groups, strict=True))
    test, parts = _test_table(prepared), {}
    for label, split in splits.items():
        try:
            parts[label] = solved(own[label], split, runtime)
        except KeyboardInterrupt:
            if not parts:
                raise
            break
        except (OptionError, RankLostError):
            raise
        except Error as error:
            failures[label] = error
        if label in parts and parts[label].stopped:
            break
    if not parts:
        raise failures[next(iter(splits))]
    together = _together(by, task.loss, parts, failures)
    if left := len(splits.keys() - parts.keys() - failures.keys()):
        unfitted = f"The run was stopped with {counted(left, 'group')} still to fit."
        together = replace(together, doubts=[unfitted, *together.doubts], stopped=True)
    for text in together.doubts[:GROUP_DOUBTS_WARNED]:
        doubt(text)
    if len(together.doubts) > GROUP_DOUBTS_WARNED:
        doubt(f"The summary lists {len(together.doubts) - GROUP_DOUBTS_WARNED:,} more doubts about groups.")

    def recipe_for(label: Any) -> Recipe:
        return recipe_of(own[label], splits[label].training, splits[label].validation)

    # Only Adam's recipe depends on the rows.
    recipe = recipe_for(max(parts, key=lambda label: len(splits[label].training)))
    groups = {
        label: _assembled(own[label], splits[label], trained, recipe_for(label) if recipe.adam else recipe)
        for label, trained in parts.items()
    }
    header = task.samples.table.column(by).name
    return _tested(replace(_assembled(prepared, whole, together, recipe), by=header, groups=groups), task, whole, test)


def _group_splits(task: Task, by: str, rows: Array) -> tuple[dict[Any, Split], dict[Any, Error]]:
    if task.options.checkpoint is not None:
        raise OptionError("by cannot go with checkpoint", help="fit each group's rows by themselves")
    groups = task.samples.groups(by)
    if len(groups) > MAX_GROUPS:
        raise DataError(f"{by} has {len(groups):,} values, and the limit for by is {MAX_GROUPS:,} groups")
    chosen = np.zeros(len(task.samples), bool)
    chosen[rows] = True
    splits, failures = {}, {}
    for label, members in groups.items():
        try:
            if chosen[members].any():
                splits[label] = task.split(members[chosen[members]])
        except DataError as error:
            failures[label] = error
    if not splits:
        raise next(iter(failures.values()), DataError(f"no usable row has a value of {by}"))
    unusable = DataError(f"none of its rows can be used, having {' or '.join(task.samples.dropped)}")
    labels = task.samples.table.column(by).labels.names
    return splits, {**{label: unusable for label in labels if label not in groups}, **failures}


def _together(by: str, loss: Loss, parts: Mapping[Any, Trained], failures: Mapping[Any, Error]) -> Trained:
    first = next(iter(parts.values()))
    shared = [part for part in PARTS if all(part in each.outcomes for each in parts.values())]
    doubts = [f"{by} {label} has no fit: {error.message}." for label, error in failures.items()]
    return Trained(
        params={name: np.stack([each.params[name] for each in parts.values()]) for name in first.params},
        loss=loss,
        backend=first.backend,
        outcomes={part: Outcomes.pooled([each.outcomes[part] for each in parts.values()]) for part in shared},
        account=[f"one fit for each {by}, {len(parts):,} in all", first.account[0]],
        history={},
        notes=list(dict.fromkeys(note for each in parts.values() for note in each.notes)),
        doubts=[*doubts, *(f"{by} {label}: {text}" for label, each in parts.items() for text in each.doubts)],
        stopped=any(each.stopped for each in parts.values()),
    )


def _joined(parts: Iterable[Array]) -> Array:
    return np.sort(np.concatenate(list(parts)))
