"""Scores of predictions, each beside that of a model that ignores the inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from mxjit.ir.types import Array

# The least probability that the log loss counts, so that one confident mistake does not make it infinite.
LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Score:
    """How well some rows are predicted."""

    rows: int
    model: Mapping[str, float]
    baseline: Mapping[str, float]


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth. For labels, `target` is class numbers and predictions have a column per class."""

    target: Array
    predicted: Array
    baseline: Array
    weights: Array
    # The weights before sigma divided them, so that the RSS stays in the target's units.
    rss_weights: Array
    # Under a loss in the formula's own symbols, each sample's value of it and its weight.
    losses: Array = field(default_factory=lambda: np.zeros((0, 2)))
    # Under a distribution, each sample's log-likelihood times its weight.
    log_likelihoods: Array = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def pooled(parts: Sequence[Outcomes]) -> Outcomes:
        return Outcomes(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Outcomes)))

    def score(self, targets: Sequence[str] = ()) -> Score:
        """Several `targets` are also scored one by one, as in `rmse[price]`, since their units may differ."""

        def metrics(predicted: Array) -> dict[str, float]:
            found = measured(self.target, predicted, self.weights, self.rss_weights) if self.target.size else {}
            for place, header in enumerate(targets if len(targets) > 1 and self.target.size else ()):
                own = measured(self.target[:, place], predicted[:, place], self.weights, self.rss_weights)
                if (is_blank := np.isnan(self.target)).any():
                    own["rows"] = float(np.count_nonzero(~is_blank[:, place]))
                found |= {metric_of(header, name): value for name, value in own.items()}
            return found

        model, baseline = metrics(self.predicted), metrics(self.baseline)
        if len(self.losses):
            model["loss"], baseline["loss"] = float(np.average(self.losses[:, 0], weights=self.losses[:, 1])), math.nan
        if len(self.log_likelihoods):
            model["log_likelihood"], baseline["log_likelihood"] = float(self.log_likelihoods.sum()), math.nan
        return Score(len(self.target), model, baseline)


class Scores(Mapping[str, Score]):
    """The scores of some outcomes, each worked out when it is asked for. Most of thousands of groups never are."""

    def __init__(self, outcomes: Mapping[str, Outcomes], targets: Sequence[str]) -> None:
        self._outcomes, self._targets = outcomes, targets

    def __getitem__(self, part: str) -> Score:
        return self._outcomes[part].score(self._targets)

    def __iter__(self) -> Iterator[str]:
        return iter(self._outcomes)

    def __len__(self) -> int:
        return len(self._outcomes)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def metric_of(target: str, metric: str) -> str:
    return f"{metric}[{target}]"


def measured(target: Array, predicted: Array, weights: Array, rss_weights: Array | None = None) -> dict[str, float]:
    """Every metric that suits the target, which is class numbers or floats."""
    with np.errstate(all="ignore"):
        if target.dtype.kind == "i":
            return _of_labels(target, predicted, weights)
        judge = _past_blanks if np.isnan(target).any() else _of_numbers
        return judge(target, predicted, weights, weights if rss_weights is None else rss_weights)


def trivial_prediction(target: Array, weights: Array | None, classes: int) -> Array:
    """The best constant: each class's share, or with no classes the mean."""
    if not classes and np.isnan(target).any():
        return np.asarray(np.ma.filled(np.ma.average(np.ma.masked_invalid(target), axis=0, weights=weights), np.nan))
    if not classes:
        return np.asarray(target.sum(0) / len(target) if weights is None else np.average(target, 0, weights))
    counts = np.array([np.bincount(each, weights, classes) for each in target.reshape(len(target), -1).T])
    return np.asarray(counts / counts[0].sum()).reshape(*target.shape[1:], classes)


def _of_numbers(target: Array, predicted: Array, weights: Array, rss_weights: Array) -> dict[str, float]:
    """With several targets, R² is the mean of each one's."""
    target = target.reshape(len(target), -1)
    errors, total = target - predicted.reshape(target.shape), weights.sum()
    squares = weights @ errors**2
    spread, width = weights @ (target - weights @ target / total) ** 2, target.shape[1]
    return {
        "r2": 1 - float((squares / spread).sum()) / width if spread.all() else math.nan,
        "rmse": float((squares.sum() / width / total) ** 0.5),
        "mae": float((weights @ np.abs(errors)).sum() / width / total),
        "rss": float((squares if rss_weights is weights else rss_weights @ errors**2).sum()),
    }


def _past_blanks(target: Array, predicted: Array, weights: Array, rss_weights: Array) -> dict[str, float]:
    """The same of the cells that have a value."""
    columns = zip(*(each.reshape(len(target), -1).T for each in (target, predicted, ~np.isnan(target))), strict=True)
    cells = [
        [each[known] for each in (own, guess, weights, rss_weights)] for own, guess, known in columns if known.any()
    ]
    if not cells:
        return dict.fromkeys(("r2", "rmse", "mae", "rss"), math.nan)
    pooled = _of_numbers(*map(np.concatenate, zip(*cells, strict=True)))
    return pooled | {"r2": float(np.mean([_of_numbers(*each)["r2"] for each in cells]))}


def _of_labels(target: Array, probabilities: Array, weights: Array) -> dict[str, float]:
    """With more than two classes, AUC is the mean of each class's against the rest. Several targets are pooled."""
    weights = np.repeat(weights, target.size // len(target))
    target, probabilities = target.ravel(), probabilities.reshape(target.size, -1)
    of_truth = np.maximum(probabilities[np.arange(len(target)), target], LEAST_PROBABILITY)
    present = np.flatnonzero(np.bincount(target, weights))
    ranked = [1] if probabilities.shape[1] == 2 else present
    areas = [_area_under_curve(target == label, probabilities[:, label], weights) for label in ranked]
    return {
        "accuracy": float(weights @ (probabilities.argmax(1) == target) / weights.sum()),
        "auc": float(np.mean(areas)) if len(present) > 1 else math.nan,
        "log_loss": float(weights @ -np.log(of_truth) / weights.sum()),
    }


def _area_under_curve(positive: Array, score: Array, weights: Array) -> float:
    """The chance that a positive row outscores a negative one, counting a tie as half."""
    level = np.unique(score, return_inverse=True)[1]
    positives, negatives = np.bincount(level, weights * positive), np.bincount(level, weights * ~positive)
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / (positives.sum() * negatives.sum()))
