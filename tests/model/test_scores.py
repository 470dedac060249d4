"""Metrics agree with scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from mxjit.model.scores import Outcomes, trivial_prediction


def scored(target, predicted, weights, classes=0):
    baseline = np.broadcast_to(trivial_prediction(target, weights, classes), predicted.shape)
    return Outcomes(target, predicted, baseline, weights, weights).score()


@pytest.mark.parametrize("shape", [(50,), (50, 2)])
def test_numbers(shape):
    rng = np.random.default_rng(0)
    target, weights = rng.normal(size=shape), rng.uniform(size=50)
    predicted = target + rng.normal(0, 0.5, shape)
    score = scored(target, predicted, weights)
    assert score.model["r2"] == pytest.approx(metrics.r2_score(target, predicted, sample_weight=weights))
    assert score.model["mae"] == pytest.approx(metrics.mean_absolute_error(target, predicted, sample_weight=weights))
    assert score.model["rmse"] ** 2 == pytest.approx(
        metrics.mean_squared_error(target, predicted, sample_weight=weights)
    )
    assert score.baseline["r2"] == pytest.approx(0)


@pytest.mark.parametrize("classes", [2, 4])
def test_labels_with_tied_probabilities(classes):
    rng = np.random.default_rng(0)
    target, weights, votes = rng.integers(classes, size=80), rng.uniform(size=80), rng.integers(1, 4, (80, classes))
    predicted = votes / votes.sum(1, keepdims=True)
    score = scored(target, predicted, weights, classes)
    ranking = predicted[:, 1] if classes == 2 else predicted
    assert score.model == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(target, predicted.argmax(1), sample_weight=weights),
            "auc": metrics.roc_auc_score(target, ranking, sample_weight=weights, multi_class="ovr"),
            "log_loss": metrics.log_loss(target, predicted, sample_weight=weights),
        }
    )
    assert score.baseline["auc"] == pytest.approx(0.5)
    assert score.baseline["accuracy"] == pytest.approx(np.bincount(target, weights).max() / weights.sum())


def test_a_score_without_meaning_is_nan():
    assert np.isnan(scored(np.ones(5), np.ones(5), np.ones(5)).model["r2"])
    assert np.isnan(scored(np.zeros(5, int), np.full((5, 2), 0.5), np.ones(5), 2).model["auc"])
