"""One scale for every formula: the target as it stands in the file, whatever was done to it on the left side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.data.samples import any_in_row
from mxjit.fitting.kinds import one_of
from mxjit.fitting.task import Task
from mxjit.ir.errors import OptionError, TrainingError
from mxjit.ir.types import Array
from mxjit.model.family import STATED
from mxjit.model.fitted import is_discrete
from mxjit.model.observed import Observed, mapped, observe, slopes
from mxjit.model.scores import Outcomes, measured

# The first of each is the default. Log loss tells models apart on far fewer rows than accuracy does.
OF_NUMBERS = ("rmse", "r2", "mae")
OF_LABELS = ("log_loss", "accuracy", "auc")
OF_LOSSES = ("loss",)
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")


@dataclass(frozen=True)
class Judge:
    truth: Observed
    # Predictions cannot tell the formulas apart: there is no target, or it is censored, or no formula has an input.
    by_loss: bool

    @staticmethod
    def of(tasks: Sequence[Task]) -> Judge:
        """Labels are judged as labels, unless some formula takes them for numbers and so gives no probabilities."""
        task = next((each for each in tasks if not each.observed.class_count), tasks[0])
        if len({each.samples.request.stepwise for each in tasks}) > 1:
            raise OptionError("some of the formulas predict every step, and others one value for a sequence")
        is_censored = task.observed.censored is not None
        kinds = {(each.observed.censored is not None, is_discrete(each.draft, each.loss)) for each in tasks}
        if len(kinds) > 1 and any(censored for censored, _ in kinds):
            raise OptionError(
                "a censored target is judged by its likelihood, and these formulas have different kinds of that",
                help="write each with ~ and the same left side, and do not mix counts with measurements",
            )
        requests = (each.samples.request for each in tasks)
        are_distributions = len(kinds) == 1 and all(each.loss.family is STATED for each in tasks)
        by_loss = is_censored or (are_distributions and not any(each.inputs or each.vector for each in requests))
        truth = observe(task.samples, None, None, task.options.sample_weight, task.options.sigma)
        return Judge(truth, by_loss or not task.samples.request.targets)

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.by_loss:
            return OF_LOSSES
        return OF_LABELS if self.truth.class_count else OF_NUMBERS

    def checked_metric(self, asked: str) -> str:
        if asked == "auto":
            return self.metrics[0]
        one_of(*self.metrics).check(f"for {'labels' if self.truth.class_count else 'a number'}, metric", asked)
        return asked

    def scores(self, task: Task, rows: Array, outcomes: Outcomes) -> dict[str, float]:
        """From the outcomes of the task's formula on these rows: numbers as fitted, or class probabilities."""
        if self.by_loss:
            return {"loss": outcomes.score().model["loss"] + self.aic_shift(task, rows) / (2 * len(rows))}
        predicted = outcomes.predicted
        if task.reading.transform is not None:
            predicted = mapped(task.reading.transform.inverse, predicted)
        if task.observed.class_count and not self.truth.class_count:
            predicted = predicted @ self._class_values(task)
        if len(bad := self.truth.repeated(rows, rows)[any_in_row(~np.isfinite(predicted))]):
            raise TrainingError(f"the fitted formula has no value for a held-out row ({task.samples.where(bad[0])})")
        return self._scored(rows, predicted)

    def baseline(self, training: Array, rows: Array) -> dict[str, float]:
        """The scores of the best constant."""
        if self.by_loss:
            return dict.fromkeys(self.metrics, math.nan)
        constant, count = self.truth.baseline(training), len(self.truth.repeated(rows, rows))
        return self._scored(rows, np.broadcast_to(constant, (count, *constant.shape)))

    def aic_shift(self, task: Task, rows: Array) -> float:
        """What turns the AIC of a model of g(y) into that of the same model of y: the density gains a factor |g'|."""
        if task.reading.transform is None:
            return 0.0
        if task.observed.censored is not None:  # a limit has a probability, which no transform changes
            rows = rows[~any_in_row(task.observed.censored[rows] != 0)]
        with np.errstate(divide="ignore"):
            return float(-2 * np.log(np.abs(slopes(task.reading.transform.forward, task.samples.y[rows]))).sum())

    def _scored(self, rows: Array, predicted: Array) -> dict[str, float]:
        weights = self.truth.weights(rows)
        weights = np.ones(len(rows)) if weights is None else weights
        scores = measured(
            self.truth.counted(self.truth.target[rows], rows), predicted, self.truth.repeated(weights, rows)
        )
        return {name: scores[name] for name in self.metrics}

    def _class_values(self, task: Task) -> Array:
        """The number that each of the task's classes is in the file."""
        rows, values = task.samples.rows, np.zeros(task.observed.class_count)
        values[task.samples.y[rows]] = self.truth.target[rows]
        return values
