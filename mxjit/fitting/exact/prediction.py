"""Predictions in float64, with confidence and prediction bands by the delta method."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.exact.choice import linear_predictor
from mxjit.fitting.exact.evaluator import Values, compute, rows_of
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, model_of
from mxjit.ir import ops, reserved
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array, Type
from mxjit.model.evaluation import evaluation_graph
from mxjit.model.family import FAMILIES, STATED
from mxjit.model.program import Program
from mxjit.model.solution import Solution, flattened
from mxjit.passes.objective import Link, linked
from mxjit.passes.solves.building import has_solves
from mxjit.portable.indices import blocks

# How many slopes are held at once.
BLOCK_CELLS = 1 << 19


@dataclass(frozen=True)
class Bands:
    """Arrays with rows first. A band is (low, high), and NaN where the fit has no standard errors."""

    value: Array
    # Where the true curve lies.
    confidence: tuple[Array, Array]
    # Where a new observation lies: under a distribution, between its quantiles at the fitted parameters.
    # None where the loss or the options imply no noise level.
    prediction: tuple[Array, Array] | None


def predict(program: Program, params: Mapping[str, Array], inputs: Mapping[str, Array]) -> Array:
    """The result for each row."""
    if has_solves(program.graph):  # through the kernels that the fit has built
        model, rows = model_of(program.graph, compute), len(inputs[next(iter(program.shapes("data")))])
        theta = flattened({name: params[name] for name in model.shapes})
        return (
            model.predict(model.bind(inputs), theta[None], rows)
            .reshape(-1, rows)
            .T.reshape(rows, *program.result_shape)
        )
    return evaluate(evaluation_graph(program.graph), {**inputs, **params})[reserved.RESULT]


def bands(
    program: Program, solution: Solution, inputs: Mapping[str, Array], level: float = 0.95, weights: Array | None = None
) -> Bands:
    """A new observation has the mean weight of the fit's rows, unless `weights` gives it one above zero."""
    rows = len(inputs[next(iter(program.shapes("data")))])
    # A band that is drawn before the sigmoid or exponential cannot leave the result's range.
    family = FAMILIES[solution.loss]
    links: tuple[Link | None, ...] = ("exp", "sigmoid") if family is STATED else (family.link,)
    link = next((each for each in links if linear_predictor(program.graph, each) and not family.takes_classes), None)
    logits = linear_predictor(program.graph, link)
    model, reach = model_of(logits or program.graph, compute), solution.reach(level)
    inner = ops.local(Type("f64"))
    outer = linked(inner, link) if link else inner

    def shown(values: Array) -> Array:
        values = np.asarray(compute([outer], {inner: values})[0])
        return values.T.reshape(rows, *program.result_shape)

    with np.errstate(all="ignore"):
        value, error = _with_errors(model, model.bind(inputs), solution, rows)
        if "diverges" in solution.remarks.values() and not abs(solution.root).sum():
            error[:] = np.nan
        confidence = shown(value - reach * error), shown(value + reach * error)
        own = np.nan if weights is None else solution.metrics.get("residual_sd", np.nan) / np.sqrt(weights)
        noise = np.where(np.isfinite(own), own, solution.noise)
        total = reach * np.hypot(error, noise)
        prediction = None if math.isnan(solution.noise) else (shown(value - total), shown(value + total))
        if program.likelihood and not program.likelihood.names[1:]:
            (fitted,) = program.likelihood.at({**inputs, **solution.params}, inputs, np.arange(rows))
            prediction = fitted.ppf((1 - level) / 2), fitted.ppf((1 + level) / 2)
        return Bands(shown(value), confidence, prediction)


def _with_errors(model: Model, data: Values, solution: Solution, rows: int) -> tuple[Array, Array]:
    value, error = np.empty((2, model.width, rows))
    theta = solution.values
    for block in blocks(rows, int(np.clip(BLOCK_CELLS // model.size, 1, BLOCK_ROWS))):
        predicted, slopes = model.linearise_one(rows_of(data, block), theta, block.stop - block.start)
        value[:, block] = predicted.reshape(len(value), -1)
        error[:, block] = np.linalg.norm(solution.root.T @ slopes, axis=0).reshape(len(value), -1)
    return value, error
