"""A formula in a table's columns, such as the weights `1/conc^2` or the event `status == 2`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from mxjit.data import Table
from mxjit.data.samples import named_values
from mxjit.data.table import source_of
from mxjit.fitting.options import FitOptions
from mxjit.fitting.roles import read_formula
from mxjit.ir import reserved
from mxjit.ir.errors import DataError, OptionError, collecting_doubts, suggestion
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array
from mxjit.model.evaluation import evaluation_graph
from mxjit.reading import UnknownInputError


def is_formula(given: Any, table: Table) -> bool:
    """A header is matched loosely, but `x^2` must not find the column x2."""
    if not isinstance(given, str) or given in table.columns:
        return False
    return bool(re.search(r"[*/^²³=<>]", given) or (re.search(r"[-+(√]", given) and not table.find(given)))


def computed(text: str, table: Table, what: str, help: str | None = None) -> tuple[Array, list[str]]:
    """The value on each row, which is NaN where a cell is blank; and the headers that it reads."""
    if not is_formula(text, table):
        return named_values(column := table.column(text)).astype(np.float64), [column.name]
    try:
        with collecting_doubts():
            reading = read_formula(f"({text})", table, FitOptions())
        strangers = [*reading.parameters, *(each.name for each in reading.inputs if not each.column)]
    except UnknownInputError as error:
        strangers = list(error.candidates)
    if strangers:
        hint = suggestion(strangers[0], table.names, "columns")
        raise OptionError(f"{what} has {strangers[0]}, which is no column", help="; ".join(filter(None, [hint, help])))
    columns = {each.name: table.column(each.column or "") for each in reading.inputs}
    program = reading.specialize({name: column.shape for name, column in columns.items()}, result_shape=())
    inputs = {name: named_values(column) for name, column in columns.items()}
    values = evaluate(evaluation_graph(program.graph), inputs)[reserved.RESULT]
    is_blank = np.any([np.isnan(each).reshape(len(table), -1).any(1) for each in inputs.values()], axis=0)
    if len(odd := np.flatnonzero(~np.isfinite(values) & ~is_blank)):
        raise DataError(f"{what}, {text}, is {values[odd[0]]:g} ({table.where(int(odd[0]))})", help="leave the row out")
    return np.where(is_blank, np.nan, values), [source_of(column.name) for column in columns.values()]


def weights_in(table: Table, sample_weight: Any) -> tuple[Any, list[str]]:
    """The option as a header or an array, and the headers that a formula for it reads."""
    if not is_formula(sample_weight, table):
        return sample_weight, []
    help = "for a spread that follows the prediction μ, write y ~ N(μ, c μ)"
    return computed(sample_weight, table, "sample_weight", help)
