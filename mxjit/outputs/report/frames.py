"""A fit's numbers as DataFrames."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mxjit.data import Table
from mxjit.fitting import exact
from mxjit.inference.estimates import COLUMNS, own_weights
from mxjit.ir.errors import OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.observed import mapped
from mxjit.model.program import Program
from mxjit.model.solution import flattened
from mxjit.outputs.report.tables import estimate_numbers, group_table, term_of


def parameter_frame(fit: FittedModel) -> pd.DataFrame:
    """Each entry's value, standard error, 95% confidence interval and p-value; then the derived quantities."""
    names, numbers = estimate_numbers(fit)
    frame = pd.DataFrame(numbers, pd.Index(names, name="parameter"), [*COLUMNS, "p"])
    return frame.assign(term=[term_of(fit, name) for name in names]) if fit.program.terms else frame


def group_frame(fit: FittedModel) -> pd.DataFrame:
    assert fit.by is not None
    if fit.solutions:
        return group_table(fit.groups, fit.by)
    rows = [
        {fit.by: label, **dict(zip(each.entries, flattened(each.params), strict=True)), **each.metrics}
        for label, each in fit.groups.items()
    ]
    return pd.DataFrame(rows).set_index(fit.by)


def band_frame(fit: FittedModel, table: Table, level: float) -> pd.DataFrame:
    """In the units of the target's column; for two classes, the probability of the second."""
    if (np.prod(fit.program.result_shape) != 1 and not fit.measured_states) or fit.preparation.request.stepwise:
        raise OptionError("bands need a result that is one number or one probability")
    encoded, weights = fit.encode(table), own_weights(fit, table)
    if weights is None and (header := fit.recipe and fit.recipe.sample_weight) and fit.program.explicit is None:
        doubt(
            "a model file of format 1 lacks the mean weight, so its prediction band is that of a row of weight 1;"
            f" give the column {header}, or fit again"
        )
    columns: dict[str, Array] = {}
    program = fit.program_for(encoded)
    programs = {f"({target})": program.of_target(place) for place, target in enumerate(fit.measured_states)}
    for member, rows in fit.members(table, np.flatnonzero(encoded.complete)):
        inputs = {name: values[rows] for name, values in encoded.inputs.items()}
        own = None if weights is None else weights[rows]
        for suffix, each in (programs or {"": program}).items():
            for name, values in _bands(member, each, inputs, level, own).items():
                columns.setdefault(name + suffix, np.full(len(encoded.complete), np.nan))[rows] = values
    return pd.DataFrame({name: encoded.per_row(values) for name, values in columns.items()})


def _bands(
    fit: FittedModel, program: Program, inputs: dict[str, Array], level: float, weights: Array | None
) -> dict[str, Array]:
    found = exact.bands(program, fit.uncertainty("bands"), {**inputs, **fit.constants}, level, weights)

    def column(values: Array) -> Array:
        return mapped(fit.transform.inverse, values.ravel()) if fit.transform else values.ravel()

    columns = {"value": column(found.value)}
    for kind, band in (("confidence", found.confidence), ("prediction", found.prediction)):
        if band is not None:
            # A falling transform, such as 1/T, turns a band over.
            columns[f"{kind}_low"], columns[f"{kind}_high"] = np.sort([column(end) for end in band], axis=0)
    return columns
