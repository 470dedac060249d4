"""The terms of a comparison, which are the same for all candidates, and one run under them."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from mxjit.comparison.candidates import Candidate
from mxjit.comparison.judge import Judge
from mxjit.files import digest
from mxjit.fitting.fitting import fit_rows
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.fitting.prepared import Prepared, prepare
from mxjit.fitting.results import outcomes_of, score, solved
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import Task
from mxjit.ir.errors import DataError, OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.portable.cells import counted, listing

# In place of a fold's number: the fit on all rows that an exact solver makes for its AIC.
WHOLE = -1
# With no more exact candidates than this, those fits are kept and tested against each other.
MOST_TESTED = 12


@dataclass(frozen=True)
class Run:
    """A candidate, by its key, on one fold."""

    key: str
    fold: int


@dataclass(frozen=True)
class Result:
    """JSON values only."""

    # By metric on a fold; `aic` alone for the whole.
    scores: Mapping[str, float]
    parameters: int
    seconds: float
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Trial:
    candidates: Sequence[Candidate]
    # One for each distinct key.
    tasks: Mapping[str, Task]
    judge: Judge
    seed: int
    # Sample numbers. The folds divide `rows`; `test` is seen only by the winner.
    rows: Array
    test: Array
    folds: Sequence[tuple[Array, Array]]
    _wholes: Memo = field(default_factory=Memo)

    @staticmethod
    def of(candidates: Sequence[Candidate], options: FitOptions, folds: int) -> Trial:
        candidates = _of_one_target(candidates)
        tasks = {each.key: each.task for each in candidates if each.task is not None}
        # The split is by time if any candidate reads earlier rows, and else stratified if any has classes.
        samples = max(
            tasks.values(), key=lambda task: (bool(task.samples.request.reach), task.observed.class_count)
        ).samples
        seed, split, rows = int(options.seed or 0), options.split, _common_rows(list(tasks.values()))
        rows, test = samples.hold_out(options.test_share, split=split, seed=seed + 1, rows=rows)
        parts = samples.folds(folds, split=split, seed=seed, rows=rows)
        return Trial(candidates, tasks, Judge.of(list(tasks.values())), seed, rows, test, parts)

    def runs(self) -> list[Run]:
        """Fold by fold, so that few encodings are held at once and a stopped comparison is still a fair one."""
        places: dict[Memo, int] = {}
        turn = {}
        for key, task in self.tasks.items():
            turn[key] = places[task.compiled] = places.get(task.compiled, -1) + 1
        # Candidates that need different kernels come first, so that the builds overlap.
        keys = sorted(self.tasks, key=turn.__getitem__)
        exact = [key for key in keys if self.tasks[key].solver != "adam"]
        return [*(Run(key, fold) for fold in range(len(self.folds)) for key in keys), *(Run(k, WHOLE) for k in exact)]

    def result(self, run: Run, shared: Memo, runtime: Runtime) -> Result:
        """`shared` belongs to the run's fold."""
        began, task = time.perf_counter(), self.tasks[run.key]
        task = replace(task, options=replace(task.options, test=None))
        kept, held = (self.rows, self.rows[:0]) if run.fold == WHOLE else self.folds[run.fold]
        if run.fold == WHOLE:
            fitted = self.whole(run.key)
            params, aic = fitted.params, fitted.metrics.get("aic", math.nan)
            scores = {"aic": aic + self.judge.aic_shift(task, task.split(kept).training)}
        elif task.options.by is not None:
            fitted = fit_rows(task, kept, runtime)
            params, scores = (
                fitted.params,
                self.judge.scores(task, held, outcomes_of(fitted, task.observed, held, task, kept)),
            )
        else:
            split = replace(task.split(kept), test=held)
            trained = solved(_prepared(task, split.training, shared), split, replace(runtime, tests_only=True))
            params = trained.params
            for text in trained.doubts:
                doubt(text)
            scores = self.judge.scores(task, held, trained.outcomes["test"])
        return Result(scores, sum(np.size(each) for each in params.values()), time.perf_counter() - began)

    @cached_property
    def testable(self) -> list[str]:
        exact = [key for key, task in self.tasks.items() if task.solver != "adam"]
        return exact if 1 < len(exact) <= MOST_TESTED else []

    def whole(self, key: str) -> FittedModel:
        """An exact candidate's fit on the rows of all folds, which is not cross-validated again."""
        task = self.tasks[key]
        validation = 0 if task.options.validation == "auto" else task.options.validation
        task = replace(task, options=replace(task.options, test=None, validation=validation))
        return (self._wholes if key in self.testable else Memo()).once(
            key, lambda: fit_rows(task, self.rows, Runtime())
        )

    def refitted(self, key: str, runtime: Runtime) -> FittedModel:
        """A candidate's fit on the rows of all folds."""
        task = self.tasks[key]
        if not len(self.test):
            return fit_rows(task, self.rows, runtime)
        fitted = fit_rows(replace(task, options=replace(task.options, test=None)), self.rows, runtime)
        on_test = score(fitted, task.observed, self.test, task, self.rows)
        return replace(fitted, scores={"test": on_test, **fitted.scores})


def _of_one_target(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Without `target`, each left side names its own column. The first formula's is the one compared."""
    first = next((each.task for each in candidates if each.task is not None), None)
    if first is None:
        assert candidates[0].error is not None
        raise candidates[0].error
    wanted = first.samples.request.targets

    def checked(candidate: Candidate) -> Candidate:
        if candidate.task is None or (found := candidate.task.samples.request.targets) == wanted:
            return candidate
        error = OptionError(f"this formula predicts {listing(found)}, but the first predicts {listing(wanted)}")
        return Candidate(candidate.formula, candidate.setting, None, error)

    return list(map(checked, candidates))


def _common_rows(tasks: Sequence[Task]) -> Array:
    usable = list({id(task.samples): task.samples.rows for task in tasks}.values())
    rows: Array = reduce(lambda a, b: np.intersect1d(a, b, assume_unique=True), usable)
    if not len(rows):
        raise DataError("no row has a value in every column that these formulas read")
    if lost := max(map(len, usable)) - len(rows):
        doubt(f"Left out for every formula: {counted(lost, 'row')} that only some of them can use.")
    return rows


def _prepared(task: Task, rows: Array, shared: Memo) -> Prepared:
    """Runs with the same training rows share the encoding, and those of one reading the scaling too."""
    of_rows = shared.once(digest(arrays=[rows]), Memo)
    return replace(of_rows.once(task.compiled, lambda: prepare(task, rows, of_rows)), task=task)
