"""Choose a fit's picture, and gather what it shows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from mxjit.data import Source
from mxjit.inference.rows import observed_in
from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.model.fitted import PARTS, FittedModel
from mxjit.model.observed import Observed, probabilities
from mxjit.outputs.report.plots import Curve, curve_figure, history_figure, scores_figure
from mxjit.outputs.report.summary import fitted_side
from mxjit.portable.dates import date_text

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
    return scores_figure(actual, predicted, classes=classes, history=history, titles=titles)


def _is_curve(fit: FittedModel) -> bool:
    """One number with a band; or one probability, if there is a single input to draw it against."""
    single = math.prod(fit.program.result_shape) == 1 and not fit.preparation.request.stepwise
    return fit.solver != "adam" and single and (fit.classes is None or len(fit.features) == 1)


def _rows_to_show(fit: FittedModel, data: Source | None) -> tuple[Observed, Array, str]:
    """Scores are drawn for rows that the model has not learnt, where there are any; a curve is drawn with its own."""
    if data is not None:
        observed = observed_in(fit, fit.preparation.read(data))
        return observed, observed.samples.rows, observed.samples.table.name
    if fit.shown is None:
        raise OptionError("a stored model holds no rows to draw", help="give it some: plot(data)")
    observed, parts = fit.shown
    part = "training" if _is_curve(fit) else next(part for part in PARTS if part in parts)
    return observed, parts[part], f"{part} rows"


def _curves(fit: FittedModel, observed: Observed, rows: Array, label: str) -> Figure:
    table = observed.samples.table
    encoded, curves = fit.encode(table), {}
    inputs, program = encoded.inputs, fit.program_for(encoded)
    levels = {symbol: [*each.levels, "new"] for symbol, each in fit.preparation.lookups.items() if each.levels}
    for name, (member, own) in zip(fit.groups or [""], fit.members(table, rows), strict=True):
        if member.solution is not None and len(own):
            values = {symbol: array[own] for symbol, array in inputs.items()} | dict(fit.constants)
            sigma = None if observed.sigma is None else observed.sigma[own]
            curves[str(name)] = Curve(
                program, member.solution, values, observed.target[own].astype(float), sigma, levels
            )
    request = fit.preparation.request
    only_feature = {request.vector: fit.features[0]} if request.vector and len(fit.features) == 1 else {}
    origins = fit.preparation.origins.items()
    dated = {symbol: f"{request.inputs[symbol]} (days since {date_text(day)})" for symbol, day in origins}
    return curve_figure(curves, input_labels={**request.inputs, **only_feature, **dated}, target_label=label)
