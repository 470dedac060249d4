"""What the answers share: the delta method, a new reading's noise, and the form of an estimate."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from mxjit.data import Table
from mxjit.data.table import checked
from mxjit.fitting.computed import weights_in
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import model_of
from mxjit.ir.errors import Error, doubt
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import flattened

COLUMNS = ("value", "stderr", "low", "high")


def linearised(fit: FittedModel, graph: Graph, inputs: Mapping[str, Array], rows: int) -> tuple[Array, Array]:
    """A graph of the fit's parameters on some rows: its values, and their errors as (independent direction, row)."""
    model, solution = model_of(graph, compute), fit.uncertainty("standard errors")
    with np.errstate(all="ignore"):
        values, slopes = model.linearise_one(model.bind({**inputs, **fit.constants}), flattened(fit.params), rows)
    return values, np.asarray(solution.root.T @ slopes) * (np.nan if np.isnan(flattened(fit.stderr)).all() else 1)


def own_weights(fit: FittedModel, table: Table) -> Array | None:
    """Each row's own, where the table has the columns that weighed the fit."""
    if fit.recipe is None or fit.preparation.request.sequence:
        return None
    if fit.recipe.weight_formula:
        with suppress(Error):  # the table may lack a column, as it may the target
            return np.asarray(weights_in(table, fit.recipe.weight_formula)[0])
    if not (header := fit.recipe.sample_weight) or not table.find(header):
        return None
    column = table.column(header)
    return checked(column, column.numbers, "a finite number")


def noise_on(fit: FittedModel, table: Table | None, rows: int, remedy: str) -> Array:
    """The deviation of a new reading on each row. One without a weight of its own has the fit's mean weight."""
    solution, weights = fit.uncertainty("noise"), None if table is None else own_weights(fit, table)
    with np.errstate(all="ignore"):
        own = np.nan if weights is None else solution.metrics.get("residual_sd", np.nan) / np.sqrt(weights)
    is_known = np.broadcast_to(np.isfinite(own), rows)
    if fit.is_weighted and np.isfinite(solution.noise) and not is_known.all():
        doubt(f"the fit has weights, and a new reading whose own is unknown is taken to have their mean; {remedy}")
    return np.where(is_known, own, solution.noise)
