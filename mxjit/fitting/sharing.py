"""`shared`: the groups of `by` as one problem, in which every other parameter is a table with a row for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mxjit.data.lookups import Lookup
from mxjit.fitting.exact import choose_solver
from mxjit.fitting.exact.linalg import triangle
from mxjit.fitting.kinds import names
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.programs import Programs
from mxjit.fitting.results import solved
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.solving import outcomes_by_group
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.trained import Trained
from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.types import Array
from mxjit.model.fitted import axis_levels, entry_labels
from mxjit.model.solution import Solution, flattened, unflattened
from mxjit.passes.lookups import with_tables
from mxjit.reading.syntax import canonical_name

GROUP = "row.group"
# Of the joint fit's statistics, those that a group's bands need.
_OF_NOISE = ("residual_sd", "dispersion", "dof")


def solved_together(
    prepared: Prepared, splits: Mapping[Any, RowSplit], runtime: Runtime
) -> tuple[Trained, dict[Any, Trained], Task]:
    """The joint fit, with each parameter stacked by group, each group's share of it, and the task with its solver."""
    joint, shapes = _joint(prepared, splits), prepared.program.shapes("param")
    training = np.sort(np.concatenate([split.training for split in splits.values()]))
    trained = solved(joint, RowSplit(training, training[:0], training[:0]), replace(runtime, tests_only=True))
    assert trained.solution is not None
    numbers = unflattened(np.arange(len(trained.solution.entries)), joint.program.shapes("param"))
    places = {name: np.broadcast_to(numbers[name], (len(splits), *shape)).astype(int) for name, shape in shapes.items()}
    labels, levels = list(splits), axis_levels(prepared.programs.plain, prepared.preparation)
    of_groups = {(name, 0): labels for name in shapes} | {(name, axis + 1): own for (name, axis), own in levels.items()}
    entries = [each for name in shapes for each in entry_labels(name, shapes[name], levels)]
    stacked = [each for name in shapes for each in entry_labels(name, places[name].shape, of_groups)]
    whole = _picked(trained.solution, places, stacked)
    parts = {}
    for group, (label, outcomes) in enumerate(outcomes_by_group(joint, trained.params, splits, runtime).items()):
        own = _picked(trained.solution, {name: each[group] for name, each in places.items()}, entries)
        metrics = {name: value for name, value in own.metrics.items() if name in _OF_NOISE}
        metrics |= outcomes["training"].score().model if "training" in outcomes else {}
        root = triangle(own.root if isinstance(own.root, np.ndarray) else _dense_columns(own.root)).T
        own = replace(own, root=root, metrics=metrics)
        parts[label] = replace(trained, params=own.params, solution=own, outcomes=outcomes, doubts=(), notes=())
    options = joint.task.options
    account = [f"one fit for all {len(parts):,} of {options.by}, sharing {', '.join(names(options.shared))}"]
    return (
        replace(trained, params=whole.params, solution=whole, account=[*account, *trained.account]),
        parts,
        joint.task,
    )


def _joint(prepared: Prepared, splits: Mapping[Any, RowSplit]) -> Prepared:
    task, preparation, parameters = prepared.task, prepared.preparation, list(prepared.program.shapes("param"))
    shared = [name if name in parameters else canonical_name(name) for name in names(task.options.shared)]
    for name in (name for name in shared if name not in parameters):
        raise OptionError(
            f"shared names {name}, which is not a parameter", help=suggestion(name, parameters, "parameters")
        )
    if not (tables := [name for name in parameters if name not in shared]):
        raise OptionError(
            "shared names every parameter, which leaves the groups nothing", help="leave out by and shared"
        )
    rewrite = partial(with_tables, parameters=tables, index=GROUP, rows=len(splits))
    each = prepared.programs
    programs = Programs(*(program.rewritten(rewrite) for program in (each.plain, each.trained, each.served)))
    solver = "adam" if task.solver == "adam" else choose_solver(programs.trained, task.loss, task.options.solver)
    if solver == "adam" or task.samples.known is not None:
        raise OptionError(
            "shared needs an exact solver, and none suits this formula with this loss and so many groups",
            help=f"write the groups into the formula, as in {tables[0]}[{task.options.by}], in place of by and shared",
        )
    groups = np.zeros(len(task.samples), np.int64)
    for group, split in enumerate(splits.values()):
        groups[np.concatenate([split.training, split.validation, split.test])] = group
    request = replace(preparation.request, inputs={**preparation.request.inputs, GROUP: str(task.options.by)})
    lookups = {**preparation.lookups, GROUP: Lookup(len(splits), list(splits))}
    return replace(
        prepared,
        task=replace(task, solver=solver),
        preparation=replace(preparation, request=request, lookups=lookups),
        programs=programs,
        inputs={**prepared.inputs, GROUP: groups},
    )


def _picked(solution: Solution, places: Mapping[str, Array], entries: list[str]) -> Solution:
    """Some of a solution's entries, as parameters of the shapes of `places`."""
    chosen, values, errors = flattened(places).astype(int), solution.values, flattened(solution.stderr)
    remarks = (solution.remarks.get(solution.entries[place]) for place in chosen)
    return replace(
        solution,
        params={name: np.asarray(values[own]) for name, own in places.items()},
        stderr={name: np.asarray(errors[own]) for name, own in places.items()},
        entries=tuple(entries),
        root=solution.root[chosen],
        remarks={name: remark for name, remark in zip(entries, remarks, strict=True) if remark},
    )


def _dense_columns(sparse: Any) -> Array:
    """Those that are not empty."""
    used, columns = np.unique(sparse.indices, return_inverse=True)
    dense = np.zeros((sparse.shape[0], len(used)))
    dense[np.repeat(np.arange(len(dense)), np.diff(sparse.indptr)), columns] = sparse.data
    return dense
