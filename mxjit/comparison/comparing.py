"""`compare`, and the loop in which it waits for its runs and exchanges them with other ranks."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mxjit import data as tables
from mxjit.comparison.candidates import Grid, Setting, posed, settings_of
from mxjit.comparison.journal import Journal, identity_of, saved_seed
from mxjit.comparison.nesting import nested_tests, without_rejected
from mxjit.comparison.pool import Finished, Pool
from mxjit.comparison.ranking import complete_folds, ranked
from mxjit.comparison.result import Comparison
from mxjit.comparison.trial import Run, Trial
from mxjit.data import Source
from mxjit.fitting.distributed import Ranks, joined
from mxjit.fitting.options import OPTIONS, FitOptions, taking
from mxjit.fitting.progress import Observer, Progress, doubt_some, observing
from mxjit.ir.errors import OptionError, TrainingError, collecting_doubts, doubt
from mxjit.model.initial import resolve_seed

REPORT_SECONDS = 0.1
SAVE_SECONDS = 1.0


@taking(OPTIONS)
def compare(
    formulas: str | Iterable[str],
    data: Source,
    target: str | Sequence[str] | None = None,
    *,
    grid: Grid | None = None,
    folds: int = 5,
    metric: str = "auto",
    progress: bool | Observer = True,
    **options: Any,
) -> Comparison:
    """Cross-validate each formula under each setting of `grid`, on the same folds of a file, DataFrame or dict.

    `grid` maps options of `fit` to lists of values, and the others hold for every run. Rows are ranked by `metric`:
    rmse, r2 or mae for a number, and log_loss, accuracy or auc for labels. With `checkpoint`, finished runs are saved
    in that file and not repeated. The result has `.table`, `.best` and `.plot()`, and prints as a table.
    """
    texts, checked = _checked_formulas(formulas), FitOptions.of(target=target, **options)
    settings = settings_of(grid, options, len(texts))
    if isinstance(folds, bool) or not isinstance(folds, int | np.integer) or folds < 2:
        raise OptionError(f"folds must be a whole number from 2 up, not {folds!r:.60}")
    path = None if checked.checkpoint is None else Path(checked.checkpoint)
    with joined(checked.distributed) as ranks:
        seed = ranks.from_first(lambda: _seed(checked, settings, path))
        checked = replace(checked, seed=seed, checkpoint=None, device=ranks.own_device(checked.device))
        table = tables.read(data, checked.read)
        with collecting_doubts() as doubts:
            trial = Trial.of(posed(texts, settings, table, checked), checked, int(folds))
        for text in dict.fromkeys(doubts):
            doubt(text)
        metric = trial.judge.checked_metric(metric)
        with observing(progress if callable(progress) or ranks.is_first else False, "run") as observer:
            finished, resumed, stopped = _run_all(trial, path, ranks, observer)
        complete = complete_folds(trial, finished)
        rows = ranked(trial, finished, complete, metric)
        tests = {} if stopped else nested_tests(trial, rows)
        rows, notes = without_rejected(rows, tests), list(dict.fromkeys(doubts))
        result = Comparison(trial, rows, metric, complete, notes, resumed, stopped, tests)
        doubt_some(result.doubts(), "The printed comparison lists {} more doubts.")
        return result


def _checked_formulas(formulas: object) -> list[str]:
    texts = list(formulas) if isinstance(formulas, Iterable) and not isinstance(formulas, str) else [formulas]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise OptionError(f"formulas must be a text or a list of them, not {formulas!r:.60}")
    return list(dict.fromkeys(map(str, texts)))


def _seed(options: FitOptions, settings: Sequence[Setting], path: Path | None) -> int:
    """The seed of the folds, and of every run that the grid gives none."""
    given = settings[0].get("seed") if options.seed is None else options.seed
    return resolve_seed(saved_seed(path) if given is None and path is not None else given)


def _run_all(trial: Trial, path: Path | None, ranks: Ranks, observer: Observer | None) -> tuple[Finished, int, bool]:
    """Every run's result, how many of them were read from the checkpoint, and whether the work was cut short."""
    runs = trial.runs()
    if ranks.size > 1:
        ranks.check_alike({**identity_of(trial), "the formulas or their options": runs})
    journal = None if path is None else Journal(path, identity_of(trial))
    finished: Finished = {**ranks.from_first(journal.load)} if journal else {}
    pending = [run for run in runs if run not in finished]
    try:
        with Pool(trial, _share(pending, ranks)) as pool:
            stopped = _wait(pool, finished, runs, journal if ranks.is_first else None, ranks, observer)
    except KeyboardInterrupt:
        if not complete_folds(trial, finished):
            raise
        stopped = True
    if not complete_folds(trial, finished):
        raise TrainingError("the comparison was stopped before any fold was finished")
    return finished, len(runs) - len(pending), stopped


def _share(runs: Sequence[Run], ranks: Ranks) -> list[Run]:
    """Dealt out candidate by candidate, so that the slow ones are spread over the ranks."""
    place = {key: place for place, key in enumerate(dict.fromkeys(run.key for run in runs))}
    mine = set(sorted(runs, key=lambda run: place[run.key])[ranks.rank :: ranks.size])
    return [run for run in runs if run in mine]


def _wait(
    pool: Pool,
    finished: Finished,
    runs: Sequence[Run],
    journal: Journal | None,
    ranks: Ranks,
    observer: Observer | None,
) -> bool:
    """Add all ranks' results to `finished` as they come. Gives whether an observer asked to stop."""
    fresh: Finished = {}
    wants_to_stop, due = False, 0.0
    try:
        while True:
            pool.collect(fresh, REPORT_SECONDS)
            news, done, stops = zip(*ranks.gathered((fresh, pool.is_done, wants_to_stop)), strict=True)
            for each in news:
                finished |= each
            fresh = {}
            if journal and any(news) and time.monotonic() > due:
                began = time.monotonic()
                journal.save(finished)
                due = time.monotonic() + max(SAVE_SECONDS, 20 * (time.monotonic() - began))
            if observer is not None:
                count = len(runs) if all(done) else sum(run in finished for run in runs) + pool.under_way
                wants_to_stop = bool(observer(Progress(count, len(runs), {})))
            if all(done) or any(stops):
                return not all(done)
    finally:
        finished |= fresh
        if journal:
            journal.save(finished)
