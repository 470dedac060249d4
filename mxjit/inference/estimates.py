"""What the answers share: the delta method, and the form of an estimate."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import model_of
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
