"""Choose a fit's picture, and gather what it shows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mxjit.data import Source
from mxjit.data.table import source_of
from mxjit.fitting.censoring import observed_in
from mxjit.fitting.exact import predict
from mxjit.ir import reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.model.distributions import COUNT
from mxjit.model.fitted import PARTS, FittedModel
from mxjit.model.likelihood import Likelihood
from mxjit.model.observed import Observed, probabilities
from mxjit.outputs.report.densities import MOST_HISTOGRAMS, Sample, distribution_figure
from mxjit.outputs.report.plots import (
    MAX_SETTINGS,
    Curve,
    by_setting,
    curve_figure,
    history_figure,
    scores_figure,
    states_figure,
)
from mxjit.outputs.report.summary import fitted_side
from mxjit.portable.dates import date_text
from mxjit.portable.labels import tested_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figure(fit: FittedModel, data: Source | None) -> Figure:
    observed, rows, which = _rows_to_show(fit, data)
    label = fitted_side(fit)
    if _is_curve(fit):
        return _curves(fit, observed, rows, f"P({label} = {fit.classes[1]})" if fit.classes else label)
    history = fit.history if fit.solver == "adam" else {}
    if not fit.preparation.target.columns:
        return history_figure(history)
    encoded, results = fit.results(observed.samples.table)
    rows = rows[encoded.complete[rows]]
    actual, results = (observed.counted(each[rows], rows) for each in (observed.target, results))
    if fit.classes:
        actual, predicted = actual.ravel(), probabilities(results, fit.preparation.target).argmax(-1).ravel()
    else:
        predicted = results.reshape(actual.shape)
    classes = [str(each) for each in fit.classes or ()]
    targets = fit.preparation.target.columns
    titles = [f"{each} ({which})" for each in (targets if len(targets) > 1 else [label])]
    censored = None if observed.censored is None else observed.censored[rows]
    return scores_figure(actual, predicted, classes=classes, history=history, titles=titles, censored=censored)


def _is_curve(fit: FittedModel) -> bool:
    """One number or each measured state, with a band; or one probability, if there is one input to draw it against."""
    single = (
        math.prod(fit.program.result_shape) == 1 or bool(fit.measured_states)
    ) and not fit.preparation.request.stepwise
    numbers = [name for name in fit.features if source_of(name) not in fit.levels]
    return fit.solver != "adam" and single and (fit.classes is None or len(numbers) == 1)


def _rows_to_show(fit: FittedModel, data: Source | None) -> tuple[Observed, Array, str]:
    """Scores are drawn for rows that the model has not learnt, where there are any; a curve is drawn with its own."""
    if data is not None:
        observed = observed_in(fit.preparation.read(data), fit.preparation, fit.program.likelihood, fit.transform)
        return observed, observed.samples.rows, observed.samples.table.name
    if fit.shown is None:
        raise OptionError("a stored model holds no rows to draw", help="give it some: plot(data)")
    observed, parts = fit.shown
    part = "training" if _is_curve(fit) else next(part for part in PARTS if part in parts)
    return observed, parts[part], f"{part} rows"


def _curves(fit: FittedModel, observed: Observed, rows: Array, label: str) -> Figure:
    table, request = observed.samples.table, fit.preparation.request
    encoded, curves = fit.encode(table), {}
    inputs, program = encoded.inputs, fit.program_for(encoded)
    levels = {symbol: [*each.levels, "new"] for symbol, each in fit.preparation.lookups.items() if each.levels}
    tested = ((symbol, test) for symbol, header in request.inputs.items() if (test := tested_label(header)))
    tests = {
        symbol: (column, label, list(map(str, fit.levels.get(column, [label])))) for symbol, (column, label) in tested
    }
    for name, (member, own) in zip(fit.groups or [""], fit.members(table, rows), strict=True):
        if member.solution is not None and len(own):
            values = {symbol: array[own] for symbol, array in inputs.items()} | dict(fit.constants)
            sigma, censored = (None if each is None else each[own] for each in (observed.sigma, observed.censored))
            target, weights = observed.target[own].astype(float), observed.weights(own)
            curves[str(name)] = Curve(program, member.solution, values, target, sigma, levels, tests, censored, weights)
    only_feature = {request.vector: fit.features[0]} if request.vector and len(fit.features) == 1 else {}
    origins = fit.preparation.origins.items()
    dated = {symbol: f"{request.inputs[symbol]} (days since {date_text(day)})" for symbol, day in origins}
    labels = {**request.inputs, **only_feature, **dated}
    if fit.measured_states:
        return states_figure(curves, input_labels=labels, targets=fit.measured_states)
    # A distribution that depends on labels alone is shown for each of them.
    is_distribution = program.likelihood is not None or not fit.features
    if is_distribution and curves and not (request.vector or request.inputs.keys() - levels.keys() - tests.keys()):
        parts = by_setting(curves, list(request.inputs), labels)
        if 0 < len(parts) <= (MAX_SETTINGS if observed.censored is not None else MOST_HISTOGRAMS) and (
            samples := _samples(parts)
        ):
            return distribution_figure(samples, label)
    if program.likelihood and COUNT in program.likelihood.families[0].arguments.values():
        curves, label = (
            {name: _per_trial(each, program.likelihood) for name, each in curves.items()},
            f"share of {label}",
        )
    return curve_figure(curves, input_labels=labels, target_label=label)


def _samples(curves: Mapping[str, Curve]) -> dict[str, Sample]:
    """Least squares implies a normal distribution, and other losses none."""
    from scipy import stats

    samples = {}
    for title, curve in curves.items():
        params, first, ones = curve.solution.params, curve.rows(np.zeros(1, int)).inputs, np.ones(len(curve.target))
        if likelihood := curve.program.likelihood:
            (law,) = likelihood.at({**first, **params}, first, np.zeros(1, int))
        elif curve.solution.noise > 0:
            law = stats.norm(predict(curve.program, params, first), curve.solution.noise)
        else:
            return {}
        weights, sides = (
            ones if curve.weights is None else curve.weights,
            0 * ones if curve.censored is None else curve.censored,
        )
        samples[title] = Sample(law, curve.target.ravel(), weights, sides.ravel())
    return samples


def _per_trial(curve: Curve, likelihood: Likelihood) -> Curve:
    """Successes as a share of the trials, whose curve is the chance."""
    ((_, (trials, chance)),) = likelihood.parts
    counts = likelihood.evaluated(
        trials, {**curve.inputs, **curve.solution.params}, curve.inputs, np.arange(len(curve.target))
    )
    program = replace(curve.program, graph=likelihood.graph.giving({reserved.RESULT: chance}), likelihood=None)
    return replace(curve, program=program, target=curve.target / np.maximum(counts, 1).reshape(curve.target.shape))
