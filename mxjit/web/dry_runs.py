"""What an order comes to before anything is fitted: its reading, its shapes and, with data, its loss and solver."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mxjit import data, stages
from mxjit.data import Table
from mxjit.fitting.options import FitOptions
from mxjit.fitting.roles import read_formula
from mxjit.fitting.task import Task, pose
from mxjit.ir.errors import Error, collecting_doubts
from mxjit.model.adapting import adapted_program
from mxjit.model.program import Program
from mxjit.portable.indices import spread
from mxjit.reading import Reading
from mxjit.web.limits import Limits, Refusal
from mxjit.web.orders import Order

# A dry run is made at every keystroke, so a longer table is judged by this many of its rows.
JUDGED_ROWS = 5000


@dataclass(frozen=True)
class DryRun:
    """As far as it got. If the formula does not suit the data, `error` says why and the shapes are assumed."""

    reading: Reading | None = None
    program: Program | None = None
    task: Task | None = None
    # What becomes of each column.
    fates: Mapping[str, str] = field(default_factory=dict)
    assumed: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    error: Error | None = None
    doubts: tuple[str, ...] = ()

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.program.shapes("param").values())) if self.program else 0


def dry_run(order: Order) -> DryRun:
    with collecting_doubts() as doubts:
        dry = _attempted(order)
    return replace(dry, doubts=tuple(dict.fromkeys(doubts)))


def _attempted(order: Order) -> DryRun:
    try:
        options = FitOptions.of(**order.options())
    except Error as error:
        return _without_data(order.formula, FitOptions(), None, error)
    table = None
    try:
        table = order.table() if order.data else None
        return _without_data(order.formula, options) if table is None else _with_data(order.formula, options, table)
    except Error as error:
        return _without_data(order.formula, options, table, error)


def runnable(dry: DryRun, limits: Limits) -> Program:
    """The dry run's program, if the page may give it memory."""
    if dry.program is None:
        raise dry.error or Error("there is no formula")
    by = dry.task and dry.task.options.by
    count = dry.parameters * (len(dry.task.samples.groups(by)) if dry.task and by else 1)
    if count > limits.parameters:
        message = f"the model has {count:,} parameters, and the page's limit is {limits.parameters:,}"
        raise Refusal(413, message, help="make hidden smaller, or use mxjit train on the command line")
    return dry.program


def _with_data(formula: str, options: FitOptions, table: Table) -> DryRun:
    if len(table) > JUDGED_ROWS and options.sequence is None:
        try:
            return _posed(formula, options, table.take(spread(len(table), JUDGED_ROWS)))
        except Error as error:
            if error.at.span is not None:  # anything else may be the sample's fault
                raise
    return _posed(formula, options, table)


def _posed(formula: str, options: FitOptions, table: Table) -> DryRun:
    task = pose(formula, table, options)
    preparation = data.learn(task.samples, task.samples.rows, warn=False)
    return DryRun(task.reading, task.programs(preparation).trained, task, preparation.report)


def _without_data(formula: str, options: FitOptions, table: Table | None = None, error: Error | None = None) -> DryRun:
    reading = None
    try:
        reading = read_formula(formula, table, options)
        assumed = stages.example_shapes(reading)
        levels = stages.example_levels(reading)
        program = reading.specialize(assumed, hidden=options.hidden, outputs=options.outputs, levels=levels)
        program = adapted_program(program, min([stages.STEPS, *program.longest.values()]), masked=False)
    except Error as own:
        return DryRun(reading, error=error or own)
    return DryRun(reading, program, assumed=assumed, error=error)
