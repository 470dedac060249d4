"""A fit's own rows: what is left of each, and which were left out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mxjit.data import Samples, Table
from mxjit.fitting.censoring import observed_in
from mxjit.ir.errors import OptionError, collecting_doubts
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.observed import Observed, probabilities


def own_residuals(fit: FittedModel) -> pd.Series[float] | pd.DataFrame:
    observed, parts = fit.own_rows("residuals", "subtract predict(data) from the target (mxjit predict --residuals)")
    return residuals(fit, observed, np.sort(np.concatenate([own for part, own in parts.items() if part != "test"])))


def has_rows(fit: FittedModel) -> bool:
    request = fit.preparation.request
    return bool(request.targets) and not (request.sequence or request.stepwise)


def residual_columns(fit: FittedModel, table: Table) -> dict[str, Array]:
    """With an entry for each row of the table, which is NaN where the row lacks a target or an input."""
    if not has_rows(fit):
        raise OptionError("residuals for each row need a model with a target in each row, and no sequences")
    observed = observed_in(replace(table, index=None), fit.preparation, fit.program.likelihood, fit.transform)
    found = pd.DataFrame(residuals(fit, observed, observed.samples.rows)).reindex(range(len(table)))
    return {f"residual({name})" if found.shape[1] > 1 else "residual": own.to_numpy() for name, own in found.items()}


def residuals(fit: FittedModel, observed: Observed, rows: Array) -> pd.Series[float] | pd.DataFrame:
    """The target less the prediction, as they were fitted. For classes that is 0 or 1 less the probability."""
    samples, names = observed.samples, list(fit.preparation.target.columns)
    if not names:
        raise OptionError("this fit has no target, and so no residuals")
    with collecting_doubts():  # the fit has warned of them
        encoded, results = fit.results(samples.table)
    rows = rows[encoded.complete[rows]]
    target, results = (observed.counted(each[rows], rows) for each in (observed.target, results))
    if fit.classes:
        results = probabilities(results, fit.preparation.target)
        target = target[..., None] == np.arange(len(fit.classes))
        if len(fit.classes) == 2:
            target, results = target[..., 1], results[..., 1]
        else:
            names = fit.classes
    misses = (target - results.reshape(target.shape)).reshape(len(target), -1)
    if observed.censored is not None:  # a limit has no residual
        misses[observed.censored[rows].reshape(misses.shape) != 0] = np.nan
    index = _labels(samples, rows)
    if samples.known is not None:
        places, steps = np.nonzero(samples.known[rows])
        index = pd.MultiIndex.from_arrays([index[places], steps], names=[index.name, "step"])
    if misses.shape[1] == 1:
        return pd.Series(misses[:, 0], index, name="residual")
    return pd.DataFrame(misses, index, names if len(names) == misses.shape[1] else None)


def dropped(fit: FittedModel) -> pd.DataFrame:
    """Each row that could not be used, with its place in the file and the reason."""
    samples = fit.own_rows("the rows that it left out", "its summary counts them")[0].samples
    reasons = samples.reasons()
    rows = np.sort(np.concatenate([np.zeros(0, int), *reasons.values()]))
    why = {int(row): reason for reason, own in reasons.items() for row in own}
    columns = {"place": [samples.where(int(row)) for row in rows], "reason": [why[int(row)] for row in rows]}
    return pd.DataFrame(columns, _labels(samples, rows))


def _labels(samples: Samples, rows: Array) -> pd.Index[Any]:
    """A DataFrame's own labels, a long table's ids, or else the rows' numbers from 0."""
    if samples.sequences and samples.request.sequence:
        ids = samples.table.column(samples.request.sequence[0])
        return pd.Index(ids.labels.names, name=ids.name)[ids.labels.codes[samples.sequences.last_rows()[rows]]]
    return pd.Index(rows, name="row") if samples.table.index is None else samples.table.index[rows]
