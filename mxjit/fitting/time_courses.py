"""Differential equations beside their table: when time starts, columns that change, and blank cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mxjit import data
from mxjit.data import Samples, Table
from mxjit.data.samples import named_values
from mxjit.fitting.options import FitOptions
from mxjit.ir import notation, ops
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.graph import Graph, walk
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.model.observed import with_weight
from mxjit.model.program import Program
from mxjit.passes.analysis.structure import data_inputs
from mxjit.portable.cells import counted
from mxjit.reading import Reading


def from_earliest_row(reading: Reading, samples: Samples) -> Reading:
    """Where no condition says when the states start. Dates already count from the earliest."""
    dynamics = reading.dynamics
    if not (dynamics and dynamics.is_open and dynamics.time and dynamics.time in samples.request.inputs):
        return reading
    column = samples.table.column(samples.request.inputs[dynamics.time])
    rows = samples.sequences.rows_of(samples.rows) if samples.sequences else samples.rows
    return reading if column.holds == "date" else reading.starting_at(named_values(column)[rows].min())


def starting_time(reading: Reading, program: Program) -> list[str]:
    """A phrase for the summary, where the rows have set it."""
    dynamics = reading.dynamics
    if not (dynamics and dynamics.is_open and dynamics.time) or (origin := solving_of(program).get("origin")) is None:
        return []
    told = f"the states start at {dynamics.time} = {origin:.12g}, the earliest row"
    if origin and dynamics.starts:
        state, start = next(iter(dynamics.starts.items()))
        told += f": {start} is the value there; write {state}(0) = {start} for that at {dynamics.time} = 0"
    return [told]


def solving_of(program: Program) -> dict[str, Any]:
    """The states of its differential equations, their tolerances and, if that is a number, their starting time."""
    if (solve := next((node for node in program.graph.nodes if node.op is ops.solve), None)) is None:
        return {}
    found = {"states": dict(solve.attrs["states"]), "rtol": solve.attrs["rtol"], "atol": solve.attrs["atol"]}
    if not any(node.op is ops.input_ for node in walk(solve.args[1:2])):
        found["origin"] = evaluate(Graph((), {"origin": solve.args[1]}), {})["origin"].item()
    return found


def check_filled(reading: Reading, table: Table, by: str | None) -> None:
    """Refuse a column of the equations that stands only where each series begins, as doses often do."""
    if reading.dynamics is None:
        return
    columns = {each.name: table.column(each.column) for each in reading.inputs if each.column in table.columns}
    if not (time := columns.pop(reading.dynamics.time or "", None)) or time.shape:
        return
    goes_on = np.diff(named_values(time), prepend=np.inf) > 0
    goes_on &= np.diff(table.column(by).labels.codes, prepend=-1) == 0 if by else True
    system = next(node for node in reading.graph.nodes if node.op is notation.system)
    for column in filter(None, (columns.get(node.attrs["name"]) for node in data_inputs([system]))):
        if column.holds == "number" and not column.shape:
            is_filled = ~np.isnan(column.numbers)
            if 0 < is_filled.sum() <= goes_on.sum() / 2 and not (is_filled & goes_on).any():
                raise DataError(
                    f"{column.name} is blank after the first row of each series, but every row is solved from the"
                    f" start with its own {column.name}",
                    help="fill it down, so that all the rows of a series have the value",
                )


def doubts_on_solves(reading: Reading, samples: Samples, program: Program, options: FitOptions) -> Iterator[str]:
    if reading.dynamics is None:
        return
    from mxjit.backends.native.toolchain import HOW_TO_GET_ONE, find_compiler

    if find_compiler() is None:
        yield (
            "No C compiler was found, so the differential equations are solved without one. That gives the same fit,"
            f" but can take hundreds of times as long: {HOW_TO_GET_ONE}."
        )
    yield from _changing_columns(reading, samples, program, options)


def _changing_columns(reading: Reading, samples: Samples, program: Program, options: FitOptions) -> Iterator[str]:
    """The doubt about a column that the equations take for a constant, but that looks like a signal over time."""
    inputs, table, rows = samples.request.inputs, samples.table, samples.rows
    if not (reading.dynamics and reading.dynamics.time and reading.dynamics.time in inputs) or samples.sequences:
        return
    operands = [arg for node in program.graph.nodes if node.op is ops.solve for arg in node.args[1:]]
    gaps = np.diff(named_values(table.column(inputs[reading.dynamics.time]))[rows])
    in_one_group = np.diff(table.column(options.by).labels.codes[rows]) == 0 if options.by else True
    for name in (node.attrs["name"] for node in data_inputs(operands) if node.type == Type("f64")):
        if name in inputs:
            changes = (np.diff(named_values(table.column(inputs[name]))[rows]) != 0) & in_one_group
            # Several series may also take turns, with a row each for every time.
            if (changes & (gaps > 0)).any() and not (changes & (gaps == 0)).any():
                yield (
                    f"{inputs[name]} changes as {reading.dynamics.time} goes on, but each row is solved as if it had"
                    " always had that row's value. That suits separate experiments; write a signal as a formula in"
                    f" {reading.dynamics.time}, and fill a dose down to all the rows of its series."
                )


def with_whole_rows(samples: Samples, options: FitOptions, needer: str) -> Samples:
    """Only the rows that have all their targets."""
    whole = with_weight(data.select(samples.table, replace(samples.request, blanks=False)), options.sample_weight)
    if lost := len(samples.rows) - len(whole.rows):
        doubt(f"{needer} needs every target of a row, so the fit leaves out {counted(lost, 'row')} with a blank cell")
    return whole
