"""What Adam minimises, in which units, and from where: for a plain loss, and for a program's own objective."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mxjit.fitting.adam.objective import conditioning_of, typical_loss
from mxjit.fitting.adam.settings import starting_params
from mxjit.fitting.losses import with_threshold
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.units import Units
from mxjit.ir import reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.adapting import adapted
from mxjit.model.evaluation import evaluation_graph
from mxjit.model.family import Loss
from mxjit.model.initial import initial_statistics
from mxjit.model.likelihood import links_of
from mxjit.passes.objective import with_loss, with_step_loss

Bounds: TypeAlias = Mapping[str, tuple[Array, Array]]


@dataclass(frozen=True)
class Aim:
    # In the file's units, with its threshold settled.
    loss: Loss
    # One sample's loss in Adam's parameters: as it is trained, and for rows whose labels may be new.
    trained: Graph
    validated: Graph
    # What turns that loss into the one in the file's units.
    unit: float
    units: Units
    start: Mapping[str, Array]
    # Inputs of the two graphs that the formula does not have.
    constants: Mapping[str, Array] = field(default_factory=dict)


def aim_of(prepared: Prepared, rows: Array, data: Mapping[str, Array], bounds: Bounds, tables: Collection[str]) -> Aim:
    """For a run on these rows of the step's `data`. `tables` are the parameters that are looked up."""
    if prepared.programs.plain.objective is None:
        return _plain(prepared, rows, bounds)
    return _own(prepared, prepared.programs.plain.objective, rows, data, bounds, tables)


def _plain(prepared: Prepared, rows: Array, bounds: Bounds) -> Aim:
    task, scaling = prepared.task, prepared.units.target
    if task.loss.family.has_threshold and task.observed.sigma is not None and not task.loss.has_open_threshold:
        # Sigma reaches Adam as a weight, which cannot move the threshold from row to row.
        raise OptionError(
            "with sigma, Huber's threshold counts standard deviations, which Adam cannot follow",
            help="give 1/sigma² as sample_weight, and the threshold in the target's units",
        )
    observations = task.observed.counted(task.observed.target[rows], rows)
    scaled = loss = with_threshold(task.loss, observations, np.arange(len(observations)))
    unit = 1.0
    if scaling is not None and scaling.scale.size == 1:
        scaled, unit = loss.in_units_of(float(scaling.scale.item()))
    add_loss = with_step_loss if task.samples.request.stepwise else with_loss
    graphs = _forms(prepared, scaled, partial(add_loss, prepared.programs.plain.graph, scaled))
    return Aim(loss, *graphs, unit, prepared.units, starting_params(prepared, rows, bounds))


def _own(
    prepared: Prepared,
    objective: Graph,
    rows: Array,
    data: Mapping[str, Array],
    bounds: Bounds,
    tables: Collection[str],
) -> Aim:
    task, likelihood = prepared.task, prepared.programs.plain.likelihood
    conditioning = conditioning_of(prepared, rows, fixed=[*bounds, *tables])
    start = starting_params(replace(prepared, units=conditioning.units), rows, bounds)
    fixed = {**initial_statistics(prepared.program), **task.reading.constants}
    if likelihood:
        from mxjit.fitting.adam.levels import at_their_levels

        in_file = at_their_levels(prepared, rows, data, conditioning.units.to_file(start), fixed)
        links = {name: link for name, link in links_of(likelihood.parts).items() if name not in bounds}
        conditioning = conditioning.linking(links, in_file)
        start = conditioning.units.to_scaled(in_file)
    trained, validated = _forms(prepared, conditioning.form, partial(conditioning.applied, objective))
    unit = 1.0  # a log-likelihood has none
    if likelihood is None:
        losses = task.compiled.call(evaluation_graph, validated)
        unit = typical_loss(losses, {**start, **fixed, **conditioning.constants}, data, rows)
    constants = {**conditioning.constants, reserved.LOSS_UNIT: np.array(unit)}
    return Aim(task.loss, trained, validated, unit, conditioning.units, start, constants)


def _forms(prepared: Prepared, key: Hashable, loss: Callable[[], Graph]) -> tuple[Graph, Graph]:
    samples = prepared.task.samples

    def make() -> tuple[Graph, Graph]:
        form = partial(adapted, loss(), prepared.preparation.steps, masked=samples.has_unequal_lengths)
        return form(), form(labelled=samples.request.labelled)

    return prepared.task.compiled.once((prepared.programs.plain.graph, key), make)
