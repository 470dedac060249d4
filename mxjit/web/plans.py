"""What an order comes to before anything is fitted: its reading, its shapes and, with data, its loss and solver."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mxjit import data, stages
from mxjit.data import Table
from mxjit.fitting import Options, Task, pose
from mxjit.fitting.task import read_formula
from mxjit.ir.errors import Error, collecting_doubts
from mxjit.model.program import Program
from mxjit.portable.indices import spread
from mxjit.reading import Reading
from mxjit.web.limits import Limits, Refusal
from mxjit.web.orders import Order

# A plan is made at every keystroke, so a longer table is judged by this many of its rows.
JUDGED_ROWS = 5000


@dataclass(frozen=True)
class Plan:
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


def plan_of(order: Order) -> Plan:
    with collecting_doubts() as doubts:
        plan = _planned(order)
    return replace(plan, doubts=tuple(dict.fromkeys(doubts)))


def _planned(order: Order) -> Plan:
    try:
        options = Options.of(**order.options())
    except Error as error:
        return _without_data(order.formula, Options(), None, error)
    table = None
    try:
        table = order.table() if order.data else None
        return _without_data(order.formula, options) if table is None else _with_data(order.formula, options, table)
    except Error as error:
        return _without_data(order.formula, options, table, error)


def runnable(plan: Plan, limits: Limits) -> Program:
    """The plan's program, if the page may give it memory."""
    if plan.program is None:
        raise plan.error or Error("there is no formula")
    by = plan.task and plan.task.options.by
    count = plan.parameters * (len(plan.task.samples.groups(by)) if plan.task and by else 1)
    if count > limits.parameters:
        message = f"the model has {count:,} parameters, and the page's limit is {limits.parameters:,}"
        raise Refusal(413, message, help="make hidden smaller, or use mxjit train on the command line")
    return plan.program


def _with_data(formula: str, options: Options, table: Table) -> Plan:
    if len(table) > JUDGED_ROWS and options.sequence is None:
        try:
            return _posed(formula, options, table.take(spread(len(table), JUDGED_ROWS)))
        except Error as error:
            if error.at.span is not None:  # anything else may be the sample's fault
                raise
    return _posed(formula, options, table)


def _posed(formula: str, options: Options, table: Table) -> Plan:
    task = pose(formula, table, options)
    preparation = data.learn(task.samples, task.samples.rows, warn=False)
    return Plan(task.reading, task.program(preparation.shapes), task, preparation.report)


def _without_data(formula: str, options: Options, table: Table | None = None, error: Error | None = None) -> Plan:
    reading = None
    try:
        reading = read_formula(formula, table, options)
        assumed = stages.example_shapes(reading)
        program = reading.specialize(assumed, hidden=options.hidden, outputs=options.outputs)
    except Error as own:
        return Plan(reading, error=error or own)
    return Plan(reading, program, assumed=assumed, error=error)
