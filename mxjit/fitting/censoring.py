"""Targets that are only limits: cells such as `<0.1` and `>99`, and the times of `Surv(time, event)` with no event."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mxjit.data import Preparation, Table
from mxjit.data.store import Texts
from mxjit.fitting.computed import computed
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.types import Array
from mxjit.model.likelihood import Likelihood
from mxjit.model.observed import Observed, observe, slopes, with_weight
from mxjit.model.program import Transform
from mxjit.passes.objective import Head

# The side of each mark, doubled if the limit itself is possible.
_SIDES = {"<=": -2, ">=": 2, "≤": -2, "≥": 2, "<": -1, ">": 1}
_MARK = re.compile(rf"\s*({'|'.join(_SIDES)})\s*")


@dataclass(frozen=True)
class Limits:
    # With plain numbers for its targets.
    table: Table
    # Values of `_SIDES`, or 0, with a column for each target. NaN where the event is neither 0 nor 1.
    sides: Array
    # The columns that the event reads, which must be no features.
    headers: Sequence[str]

    def marked(self, observed: Observed, likelihood: Likelihood, transform: Transform | None) -> Observed:
        samples = observed.samples
        if samples.sequences or samples.request.reach or observed.target.size != self.sides.size:
            raise OptionError(
                "a target can be censored only where it is one number of a row that stands by itself, as in no series"
            )
        if len(odd := samples.rows[np.isnan(self.sides[samples.rows, 0])]):
            raise DataError(
                f"the event {likelihood.event} is neither 0 nor 1 ({samples.where(odd[0])})",
                help="it is 0 where the time is censored; for other codes compare, as in Surv(time, status == 2)",
            )
        sides, target = np.sign(np.nan_to_num(self.sides)), observed.target.reshape(self.sides.shape)
        # At most 5 counts are fewer than 6.
        is_whole = np.array([each.support.is_whole for each in likelihood.families])
        target = target - sides * (is_whole & (np.abs(self.sides) == 2))
        if transform:
            sides = sides * np.sign(np.nan_to_num(slopes(transform.forward, samples.y.reshape(sides.shape))))
        return replace(observed, target=target.reshape(samples.y.shape), censored=sides.reshape(samples.y.shape))


def limits_in(table: Table, targets: Sequence[str], event: str | None) -> Limits:
    columns, sides, headers = dict(table.columns), np.zeros((len(table), len(targets))), list[str]()
    for place, column in enumerate(map(table.column, targets)):
        if (texts := column.cells.texts) is None or column.shape:
            continue
        cells = texts.take(np.arange(len(texts)))
        marks = list(map(_MARK.match, cells))
        if any(marks):
            # The last is that of a blank.
            sides[:, place] = np.array([*(_SIDES[mark[1]] if mark else 0 for mark in marks), 0])[column.cells.values]
            plain = [cell[mark.end() :] if mark else cell for cell, mark in zip(cells, marks, strict=True)]
            columns[column.name] = replace(column, cells=replace(column.cells, texts=Texts.of(plain)))
    if event is not None:
        happened, headers = computed(event, table, "the event")
        sides[:, 0] = np.select([happened == 1, happened == 0], [sides[:, 0], 1], np.nan)
    return Limits(replace(table, columns=columns), sides, headers)


def observed_in(
    table: Table,
    preparation: Preparation,
    likelihood: Likelihood | None,
    transform: Transform | None,
    head: Head | None = None,
    weights: Any = None,
    sigma: Any = None,
) -> Observed:
    """The targets of a second table, as a fit takes them."""
    if likelihood is None or not likelihood.is_censored:
        return observe(with_weight(preparation.select(table), weights), head, transform, weights, sigma)
    limits = limits_in(table, preparation.target.columns, likelihood.event)
    observed = observed_in(limits.table, preparation, None, transform, head, weights, sigma)
    return limits.marked(observed, likelihood, transform)
