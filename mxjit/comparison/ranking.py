"""From the runs' results to a row for each candidate, best first, marking those that the folds cannot tell apart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mxjit.comparison.candidates import Candidate
from mxjit.comparison.judge import HIGHER_IS_BETTER
from mxjit.comparison.trial import WHOLE, Result, Run, Trial
from mxjit.ir.errors import DataError, Error
from mxjit.ir.types import Array
from mxjit.model.fitted import is_discrete

CONFIDENCE = 0.95
ROUNDING = 1e-9


@dataclass(frozen=True)
class Row:
    candidate: Candidate
    error: Error | None = None
    # For each metric, the score on each fold.
    scores: Mapping[str, Array] = field(default_factory=dict)
    parameters: int | None = None
    # Of one fold's fit, on average.
    seconds: float = math.nan
    aic: float = math.nan
    # It is the best or within the noise of the best; and it is rejected if a test against such a row says otherwise.
    is_near_best: bool = False
    is_rejected: bool = False
    doubts: Sequence[str] = ()

    @property
    def leads(self) -> bool:
        return self.is_near_best and not self.is_rejected

    def mean(self, metric: str) -> float:
        return mean_and_spread(self.scores.get(metric, ()))[0]

    def spread(self, metric: str) -> float:
        return mean_and_spread(self.scores.get(metric, ()))[1]


def mean_and_spread(scores: Sequence[float] | Array) -> tuple[float, float]:
    """Over the folds on which the metric has a value: AUC has none on a fold of one class, for any candidate."""
    known = np.asarray(scores, np.float64)[~np.isnan(scores)]
    with np.errstate(all="ignore"):
        return float(known.mean()) if len(known) else math.nan, float(known.std(ddof=1)) if len(known) > 1 else math.nan


def complete_folds(trial: Trial, finished: Mapping[Run, Result | Error]) -> list[int]:
    """The folds on which every candidate that has not failed has run."""
    alive = trial.tasks.keys() - _failures(finished).keys()
    return [fold for fold in range(len(trial.folds)) if all(Run(key, fold) in finished for key in alive)]


def ranked(trial: Trial, finished: Mapping[Run, Result | Error], folds: Sequence[int], metric: str) -> list[Row]:
    results = {run: result for run, result in finished.items() if isinstance(result, Result)}
    failures = _failures(finished)
    failed = [Row(each, error) for each in trial.candidates if (error := each.error or failures.get(each.key))]
    rows = [_row(each, results, folds) for each in trial.candidates if each.task and each.key not in failures]
    if not rows:
        raise next(row.error for row in failed if row.error and row.candidate.task)
    if all(math.isnan(row.mean(metric)) for row in rows):
        raise DataError(f"{metric} has no value on any fold", help="use fewer folds, or another metric")
    sign = -1 if metric in HIGHER_IS_BETTER else 1
    rows.sort(key=lambda row: (math.isnan(row.mean(metric)), sign * row.mean(metric), row.parameters))
    held_per_kept = float(np.mean([len(trial.folds[fold][1]) / len(trial.folds[fold][0]) for fold in folds]))
    pairs = (_steadied(metric, np.stack([row.scores[metric], rows[0].scores[metric]])) for row in rows)
    rows = [
        replace(row, is_near_best=within_noise(*pair, held_per_kept)) for row, pair in zip(rows, pairs, strict=True)
    ]
    return [*_with_comparable_aic(rows), *failed]


def _steadied(metric: str, scores: Array) -> tuple[Array, Array]:
    """A hard fold multiplies each row's error, so errors are compared by their ratio."""
    errors = 1 - scores if metric == "r2" else scores
    first, second = scores if metric in ("accuracy", "auc") or (errors <= 0).any() else np.log(errors)
    return first, second


def within_noise(scores: Array, others: Array, held_per_kept: float) -> bool:
    """Whether a paired t-test over the folds finds no difference.

    The folds' training rows overlap, so their scores vary less than those of fresh samples would. The variance is
    widened for that as Nadeau and Bengio propose.
    """
    with np.errstate(all="ignore"):
        differences = (scores - others)[~np.isnan(others)]
        if len(differences) < 2:
            return True
        from scipy.special import stdtrit

        error = math.sqrt((1 / len(differences) + held_per_kept) * differences.var(ddof=1))
        reach = stdtrit(len(differences) - 1, (1 + CONFIDENCE) / 2) * error
        # Two spellings of one model differ by rounding, however steadily.
        return bool(abs(differences.mean()) <= max(reach, ROUNDING))


def _failures(finished: Mapping[Run, Result | Error]) -> dict[str, Error]:
    """Each failing candidate's error on its earliest fold."""
    latest_first = sorted(finished.items(), key=lambda pair: -math.inf if pair[0].fold == WHOLE else -pair[0].fold)
    return {run.key: result for run, result in latest_first if isinstance(result, Error)}


def _row(candidate: Candidate, results: Mapping[Run, Result], folds: Sequence[int]) -> Row:
    runs, whole = [results[Run(candidate.key, fold)] for fold in folds], results.get(Run(candidate.key, WHOLE))
    return Row(
        candidate,
        scores={name: np.array([run.scores[name] for run in runs]) for name in runs[0].scores},
        parameters=whole.parameters if whole else max(run.parameters for run in runs),
        seconds=float(np.mean([run.seconds for run in runs])),
        aic=whole.scores["aic"] if whole else math.nan,
        doubts=list(dict.fromkeys(text for run in [*runs, *filter(None, [whole])] for text in run.doubts)),
    )


def _with_comparable_aic(rows: Sequence[Row]) -> list[Row]:
    """A density and a probability are on different scales, so only rows of the same kind as the best keep an AIC."""

    def kind(row: Row) -> object:
        task = row.candidate.task
        assert task is not None
        return is_discrete(task.draft, task.loss), repr(task.options.class_weight), task.options.validation

    kinds = [kind(row) for row in rows if math.isfinite(row.aic)]
    rows = [row if math.isfinite(row.aic) and kind(row) == kinds[0] else replace(row, aic=math.nan) for row in rows]
    tasks = [row.candidate.task if math.isfinite(row.aic) else None for row in rows]
    if not any(task and task.loss.family.is_likelihood for task in tasks):
        return list(rows)
    # A stated density counts its spread among its parameters, so beside one least squares must count its own.
    extras = (2 if task and task.loss.family.is_least_squares and task.options.sigma is None else 0 for task in tasks)
    return [replace(row, aic=row.aic + extra) for row, extra in zip(rows, extras, strict=True)]
