"""Fit with one of the exact solvers, and cross-validate where that is cheap."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mxjit.fitting import exact
from mxjit.fitting.exact import Problem
from mxjit.fitting.exact.compiled import start_building
from mxjit.fitting.options import OPTIONS, FitOptions
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import RowSplit
from mxjit.fitting.trained import SCORED_IN_HASTE, Trained
from mxjit.ir.errors import DataError, Error, nearest
from mxjit.ir.types import Array
from mxjit.language.vocabulary import GREEK
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.model.family import Loss
from mxjit.model.fitted import axis_levels
from mxjit.model.scores import Outcomes
from mxjit.model.solution import STOPPED, Solution
from mxjit.portable.cells import quoted
from mxjit.portable.indices import spread

FOLDS = 5
# As a share of its range.
SAME_CURVE = 1e-6
FEWEST_TO_CROSS_VALIDATE = 20
# The most rows × entries² at which five more fits take no more than about a second.
CHEAP_WORK = {"lstsq": 3e8, "lbfgs": 5e7, "lm": 2e6, "newton": 2e6}
# After Ctrl-C the answer is wanted at once, so scores come from no more rows than make this many rows × entries.
ELEMENTS_WHEN_STOPPED = 1_000_000
# Adam's options, by whether it is worth a warning to ignore them.
_OF_ADAM = {
    warns: [name for name, each in OPTIONS.items() if each.owner == "adam" and each.warns_if_ignored == warns]
    for warns in (False, True)
}


def solve_exactly(prepared: Prepared, split: RowSplit, runtime: Runtime) -> Trained:
    if prepared.task.solver == "lm":
        start_building()
    problem = _problem(prepared, split.training)
    solution = exact.solve(_observations(prepared, problem, split.training), prepared.task.solver)
    return _trained(prepared, split, runtime, problem, solution)


def solved_alike(
    own: Mapping[Any, Prepared], splits: Mapping[Any, RowSplit], runtime: Runtime
) -> Iterator[tuple[Any, Trained]]:
    """Those of the groups that can be fitted together, which is far quicker."""
    from mxjit.fitting.exact.many import solve_many

    labels, first = list(splits), next(iter(own.values()))
    if first.program.likelihood or first.program.objective or first.preparation.lookups:
        return
    if first.task.samples.known is not None or first.task.observed.class_count:
        return
    rows = [split.training for split in splits.values()]
    problem = _problem(first, joined := np.concatenate(rows))
    for group, solution, results in solve_many(problem.rows(joined), np.array([len(each) for each in rows])):
        label = labels[group]
        yield label, _trained(own[label], splits[label], runtime, problem, solution, results)


def _trained(
    prepared: Prepared,
    split: RowSplit,
    runtime: Runtime,
    problem: Problem,
    solution: Solution,
    results: Array | None = None,
) -> Trained:
    """`results` are those for the training rows, if they are known."""
    task, stopped = prepared.task, STOPPED in solution.notes

    def scored(in_haste: bool) -> dict[str, Outcomes]:
        most = max(1000, ELEMENTS_WHEN_STOPPED // max(10, len(solution.entries))) if in_haste else len(problem)
        return {
            part: task.observed.outcomes(rows, results, task.observed.baseline(rows))
            if part == "training" and results is not None
            else _outcomes(prepared, problem, solution.params, split.training, rows[spread(len(rows), most)])
            for part, rows in split.parts(runtime.tests_only).items()
        }

    try:
        outcomes = scored(in_haste=stopped)
    except KeyboardInterrupt:
        outcomes, stopped = scored(in_haste=True), True
    if not (stopped or runtime.tests_only) and _should_cross_validate(prepared, split.training, solution):
        try:
            # A fold may lack a class or a level that the fit cannot do without. The fit itself still stands.
            with suppress(Error):
                outcomes["cross-validation"] = _cross_validated(prepared, problem, solution, split.training)
        except KeyboardInterrupt:
            stopped = True
    return Trained(
        solution.params,
        _settled(task.loss, solution),
        "eager",
        outcomes,
        account=[
            "in float64",
            *task.account,
            *(["each rank solved the whole problem"] if runtime.ranks.size > 1 else []),
        ],
        history={"loss": [solution.metrics.get("loss", math.nan)]},
        notes=[
            *_unused(task.options, task.solver, warned=False),
            *([SCORED_IN_HASTE] if stopped else []),
        ],
        doubts=[
            *solution.notes,
            *_mistaken_for_columns(prepared, solution),
            *_unused(task.options, task.solver, warned=True),
        ],
        solution=solution,
        stopped=stopped,
    )


def _settled(loss: Loss, solution: Solution) -> Loss:
    return replace(loss, delta=solution.metrics["huber_delta"]) if "huber_delta" in solution.metrics else loss


def problem_on(prepared: Prepared, rows: Array) -> Problem:
    """What the solver is given for these samples."""
    return _observations(prepared, _problem(prepared, rows), rows)


def twin_near(
    prepared: Prepared, rows: Array, solution: Solution, params: Mapping[str, Array]
) -> Mapping[str, Array] | None:
    """The optimum that a descent from `params` reaches, if it predicts these rows as the solution does."""
    problem = replace(problem_on(prepared, rows), loss=_settled(prepared.task.loss, solution))
    twin = exact.refit(problem, replace(solution, params=params))
    own, other = (exact.predict(problem.program, each, problem.inputs) for each in (solution.params, twin))
    return twin if np.abs(other - own).max() <= SAME_CURVE * np.ptp(own) else None


def _problem(prepared: Prepared, rows: Array) -> Problem:
    """Over all samples, to be cut down to rows."""
    task, vector = prepared.task, prepared.preparation.request.vector
    return Problem(
        prepared.program,
        {**prepared.inputs, **task.reading.constants},
        prepared.loss_target(),
        task.loss,
        weights=prepared.loss_weights(rows),
        sigma=task.observed.sigma,
        censored=task.observed.censored,
        init=task.options.init,
        bounds=task.options.bounds,
        seed=task.seed,
        labels={} if vector is None else {vector: prepared.preparation.features},
        classes=[str(label) for label in task.samples.target.classes or ()],
        targets=task.samples.target.columns,
        levels=axis_levels(prepared.programs.plain, prepared.preparation),
    )


def _observations(prepared: Prepared, problem: Problem, rows: Array) -> Problem:
    """The problem on these samples, with a row for each step where the target has steps."""
    if (known := prepared.task.samples.known) is None:
        return problem.rows(rows)
    places, steps = np.nonzero(known[rows])
    whole = replace(problem, target=np.zeros(len(problem))).rows(rows[places])
    inputs, target = {**whole.inputs, exact.STEP: steps}, problem.target[rows[places], steps]
    return replace(whole, program=exact.at_one_step(problem.program), inputs=inputs, target=target)


def _outcomes(
    prepared: Prepared, problem: Problem, params: Mapping[str, Array], training: Array, rows: Array
) -> Outcomes:
    observed = prepared.task.observed
    served = replace(problem, program=prepared.programs.served)
    results = exact.predict(served.program, params, served.rows(rows).inputs)
    return observed.outcomes(rows, results, observed.baseline(training), _losses(prepared, params, rows))


def _losses(prepared: Prepared, params: Mapping[str, Array], rows: Array) -> Array | None:
    """Each row's value of the program's objective, if it has one."""
    task, objective = prepared.task, prepared.programs.served.objective
    if objective is None:
        return None
    each = RowEvaluator(task.compiled.call(evaluation_graph, objective), len(rows))
    return each({**task.reading.constants, **params}, {**prepared.inputs, **task.observed.for_loss(objective)}, rows)


def outcomes_by_group(
    prepared: Prepared, params: Mapping[str, Array], splits: Mapping[Any, RowSplit], runtime: Runtime
) -> dict[Any, dict[str, Outcomes]]:
    """Each group's, of one model for all, beside its own baseline."""
    observed, inputs = prepared.task.observed, {**prepared.inputs, **prepared.task.reading.constants}
    results = exact.predict(prepared.programs.served, params, inputs)
    losses = _losses(prepared, params, np.arange(len(results)))
    return {
        label: {
            part: observed.outcomes(
                rows, results[rows], observed.baseline(split.training), None if losses is None else losses[rows]
            )
            for part, rows in split.parts(runtime.tests_only).items()
        }
        for label, split in splits.items()
    }


def _should_cross_validate(prepared: Prepared, rows: Array, solution: Solution) -> bool:
    entries = len(solution.entries)
    affordable = len(rows) * entries**2 <= CHEAP_WORK[solution.solver]
    meaningful = len(rows) >= max(FEWEST_TO_CROSS_VALIDATE, 2 * entries)
    settled = solution.converged or solution.solver == "lbfgs"
    return prepared.task.options.validation == "auto" and affordable and meaningful and settled


def _cross_validated(prepared: Prepared, problem: Problem, solution: Solution, rows: Array) -> Outcomes:
    task, parts = prepared.task, []
    for kept, held in task.samples.folds(FOLDS, split=task.options.split, seed=task.seed, rows=rows):
        if lacking := prepared.labels_missing_from(kept):
            raise DataError(f"a fold has no row with {lacking}")
        parts.append(
            _outcomes(prepared, problem, exact.refit(_observations(prepared, problem, kept), solution), kept, held)
        )
    return Outcomes.pooled(parts)


def _mistaken_for_columns(prepared: Prepared, solution: Solution) -> list[str]:
    """A misspelt column is read as a parameter, which the data then cannot tell from its coefficient."""
    open_ended = (name for name, remark in solution.remarks.items() if remark == "not determined")
    words = [name for name in open_ended if name.isalpha() and len(name) > 2 and name.lower() not in GREEK]
    headers = prepared.task.samples.table.names
    hints = (f" Did you mean {quoted(close)}?" if (close := nearest(word, headers)) else "" for word in words)
    return [
        f"{word} is a parameter, since no column has that name.{hint}" for word, hint in zip(words, hints, strict=True)
    ]


def _unused(options: FitOptions, solver: str, *, warned: bool) -> list[str]:
    given = [name for name in _OF_ADAM[warned] if not options.is_default(name)]
    return [f"The solver {solver} ignores {' and '.join(given)}; solver='adam' would not."] if given else []
