"""Predictions in float64, with confidence and prediction bands by the delta method."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.exact.choice import linear_predictor
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, Values, model_of, rows_of
from mxjit.fitting.exact.solution import Solution
from mxjit.ir import reserved
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.passes.graphs import forward_graph


@dataclass(frozen=True)
class Bands:
    """Arrays with rows first. A band is (low, high), and NaN where the fit has no standard errors."""

    value: Array
    # Where the true curve lies.
    confidence: tuple[Array, Array]
    # Where a new observation of weight one lies; None where the loss or the options imply no noise level.
    prediction: tuple[Array, Array] | None


def predict(program: Program, params: Mapping[str, Array], inputs: Mapping[str, Array]) -> Array:
    """The result for each row."""
    graph = forward_graph(program.graph, "f64")
    return evaluate(graph, {reserved.TRAINING: 0.0, **inputs, **params})[reserved.RESULT]


def bands(program: Program, solution: Solution, inputs: Mapping[str, Array], level: float = 0.95) -> Bands:
    rows = len(inputs[next(iter(program.shapes("data")))])
    # A band that is drawn before the sigmoid or exponential cannot leave the result's range.
    linked = linear_predictor(program.graph, solution.loss) if solution.loss in ("bce", "poisson") else None
    model = model_of(linked or program.graph)
    reach = solution.reach(level)

    def shown(values: Array) -> Array:
        if linked:
            values = np.exp(values) if solution.loss == "poisson" else 1 / (1 + np.exp(-values))
        return values.T.reshape(rows, *program.result_shape)

    with np.errstate(all="ignore"):
        value, error = _with_errors(model, model.bind(inputs), solution, rows)
        if "diverges" in solution.remarks.values() and not solution.root.any():
            error[:] = np.nan
        confidence = shown(value - reach * error), shown(value + reach * error)
        total = reach * np.hypot(error, solution.noise)
        prediction = None if math.isnan(solution.noise) else (shown(value - total), shown(value + total))
        return Bands(shown(value), confidence, prediction)


def _with_errors(model: Model, data: Values, solution: Solution, rows: int) -> tuple[Array, Array]:
    value, error = np.empty((2, len(model.results), rows))
    for start in range(0, rows, BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        predicted, slopes = model.linearise(rows_of(data, block), solution.values, min(BLOCK_ROWS, rows - start))
        value[:, block] = predicted.reshape(len(value), -1)
        error[:, block] = np.linalg.norm(solution.root.T @ slopes, axis=0).reshape(len(value), -1)
    return value, error
