"""`by`: a fit for each value of a column, gathered into one model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mxjit.fitting.distributed import RankLostError
from mxjit.fitting.exact.twins import MOST_COMPARED, distances, most_typical
from mxjit.fitting.prepared import Prepared, prepare_groups
from mxjit.fitting.progress import doubt_some
from mxjit.fitting.results import assembled, read_test, recipe_of, solved, tested
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.trained import Trained
from mxjit.ir.errors import DataError, Error, OptionError
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.fitted import PARTS, FittedModel
from mxjit.model.scores import Outcomes
from mxjit.model.solution import Solution, flattened, unflattened
from mxjit.portable.cells import counted
from mxjit.portable.indices import spread

MAX_GROUPS = 10_000
# A twin must be nearer to the most typical group by this much, as `distances` measures it.
ALIKE = 0.05


def fit_groups(task: Task, by: str, rows: Array, runtime: Runtime) -> FittedModel:
    """The groups share their features, so that a parameter means the same in each."""
    splits, failures = _group_splits(task, by, rows)
    whole = RowSplit(*map(_joined, zip(*((s.training, s.validation, s.test) for s in splits.values()), strict=True)))
    prepared, of_groups = prepare_groups(task, whole.training, list(splits.values()))
    own = dict(zip(splits, of_groups, strict=True))
    test = read_test(prepared)
    if task.options.shared:
        from mxjit.fitting.sharing import solved_together

        joint, parts, task = solved_together(prepared, splits, runtime)
        prepared, own = replace(prepared, task=task), {label: replace(each, task=task) for label, each in own.items()}
        pooled = _together(by, task.loss, parts, failures)
        together = replace(joint, outcomes=pooled.outcomes, doubts=[*pooled.doubts, *joint.doubts])
    else:
        _check_labels(by, own, splits)
        parts = _solved_apart(own, splits, runtime, failures)
        together = _together(by, task.loss, parts, failures)
    if left := len(splits.keys() - parts.keys() - failures.keys()):
        unfitted = f"The run was stopped with {counted(left, 'group')} still to fit."
        together = replace(together, doubts=[unfitted, *together.doubts], stopped=True)
    doubt_some(together.doubts, "The summary lists {} more doubts about groups.")
    largest = max(parts, key=lambda label: len(splits[label].training))
    recipe = recipe_of(own[largest], splits[largest], parts[largest].adam)
    # Only Adam's recipe depends on the rows.
    groups = {
        label: assembled(own[label], splits[label], trained, None if trained.adam else recipe)
        for label, trained in parts.items()
    }
    header = task.samples.table.column(by).name
    return tested(replace(assembled(prepared, whole, together, recipe), by=header, groups=groups), task, whole, test)


def _check_labels(by: str, own: Mapping[Any, Prepared], splits: Mapping[Any, RowSplit]) -> None:
    for label, split in splits.items():
        if lacking := own[label].labels_missing_from(split.training):
            raise DataError(
                f"the groups share their labels, but {by} {label} has no training row with {lacking}",
                help="fit each group's rows by themselves",
            )


def _solved_apart(
    own: Mapping[Any, Prepared], splits: Mapping[Any, RowSplit], runtime: Runtime, failures: dict[Any, Error]
) -> dict[Any, Trained]:
    """The groups that have a fit. The others join `failures`, unless the run was stopped before them."""
    parts: dict[Any, Trained] = {}
    try:
        _solve_into(parts, own, splits, runtime, failures)
    except KeyboardInterrupt:
        if not parts:
            raise
    if not parts:
        raise failures[next(iter(splits))]
    return {label: parts[label] for label in splits if label in parts}


def _solve_into(
    parts: dict[Any, Trained],
    own: Mapping[Any, Prepared],
    splits: Mapping[Any, RowSplit],
    runtime: Runtime,
    failures: dict[Any, Error],
) -> None:
    if next(iter(own.values())).task.solver == "lm":
        from mxjit.fitting.solving import solved_alike

        for label, parts[label] in solved_alike(own, splits, runtime):
            if parts[label].stopped:
                return
    unusual = {label: split for label, split in splits.items() if label not in parts}
    for label, split in unusual.items():
        try:
            parts[label] = solved(own[label], split, runtime)
        except (OptionError, RankLostError):
            raise
        except Error as error:
            failures[label] = error
        if label in parts and parts[label].stopped:
            return
    for label, params in _nearer_twins(own, unusual, parts):
        task = own[label].task
        started = replace(own[label], task=replace(task, options=replace(task.options, init=params)))
        parts[label] = solved(started, splits[label], runtime)
        if parts[label].stopped:
            return


def _nearer_twins(
    own: Mapping[Any, Prepared], splits: Mapping[Any, RowSplit], parts: Mapping[Any, Trained]
) -> Iterator[tuple[Any, Mapping[str, Array]]]:
    """Other parameters for a group of `splits`, where they give the very same curve and are more like the rest's."""
    solutions = {
        label: each.solution for label, each in parts.items() if each.solution and _may_have_twin(each.solution)
    }
    if len(solutions) < 2 or not splits:
        return
    from mxjit.fitting.solving import twin_near

    found = list(solutions.values())
    typical = most_typical(np.stack([found[place].values for place in spread(len(found), MOST_COMPARED)]))
    for label, solution in ((label, solutions[label]) for label in splits if label in solutions):
        start, distance = unflattened(typical, own[label].program.shapes("param")), distances(solution.values, typical)
        with suppress(Error):
            twin = twin_near(own[label], splits[label].training, solution, start) if distance > ALIKE else None
            if twin is not None and distances(flattened(twin), typical) < distance - ALIKE:
                yield label, twin


def _may_have_twin(solution: Solution) -> bool:
    """A regression has one optimum, and a fit that is not determined has no end of them."""
    is_isolated = solution.converged and "not determined" not in solution.remarks.values()
    return is_isolated and solution.solver not in ("lstsq", "lbfgs")


def _group_splits(task: Task, by: str, rows: Array) -> tuple[dict[Any, RowSplit], dict[Any, Error]]:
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
            if len(own := members[chosen[members]]):
                task.observed.check_sizes(own)
                splits[label] = task.split(own)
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
        statistics={name: np.stack([each.statistics[name] for each in parts.values()]) for name in first.statistics},
    )


def _joined(parts: Iterable[Array]) -> Array:
    return np.sort(np.concatenate(list(parts)))
