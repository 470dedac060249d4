"""The second step of a fit: learn the encodings on the training rows, and encode every row once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mxjit import data
from mxjit.data import Preparation
from mxjit.data.learning import for_groups, learn_groups, learn_lookups
from mxjit.data.preparation import allocate_for, narrow
from mxjit.files import digest
from mxjit.fitting.memo import Memo
from mxjit.fitting.programs import Programs
from mxjit.fitting.robustness import usual_rows
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.units import Units, foldable_units, standardising
from mxjit.ir import reserved
from mxjit.ir.types import NUMPY_DTYPES, Array, DType
from mxjit.model.program import Program
from mxjit.model.recipe import Scaling
from mxjit.portable.cells import quoted

# As a share of the median weight.
NEGLIGIBLE_WEIGHT = 1e-6


@dataclass(frozen=True)
class Prepared:
    """Arrays with an entry per sample. Runs pick their rows by number, so a split copies nothing."""

    task: Task
    preparation: Preparation
    programs: Programs
    # Scaled, in the training dtype, for Adam; in the file's units and float64 for the exact solvers.
    inputs: Mapping[str, Array]
    units: Units
    # The feature vector is scaled in a way that the parameters cannot undo, so predictions must scale it too.
    standardised: bool = False

    @property
    def program(self) -> Program:
        return self.programs.trained

    def loss_target(self) -> Array:
        """The target in the shape that the loss takes."""
        shape, objective = self.task.loss.target_shape(self.program.result_shape), self.program.objective
        return self.task.observed.target_as(objective.named_inputs()[reserved.TARGET].shape if objective else shape)

    def labels_missing_from(self, rows: Array) -> str | None:
        """A label that has a row in a table, but that none of these samples has."""
        request, sequences = self.preparation.request, self.task.samples.sequences
        seen = learn_lookups(self.task.samples, sequences.rows_of(rows) if sequences and request.lookups else rows)
        for symbol in request.labelled:
            for label in set(self.preparation.lookups[symbol].levels or ()).difference(seen[symbol].levels or ()):
                return f"the {request.inputs[symbol]} {quoted(label)}"
        return None

    def loss_weights(self, rows: Array) -> Array | None:
        """Each sample's weight, with class weights balanced on `rows`. Sigma is apart."""
        options = self.task.options
        return self.task.samples.weights(options.sample_weight, options.class_weight, rows)


def prepare(task: Task, rows: Array, shared: Memo | None = None) -> Prepared:
    """Learn from `rows` alone. The result serves any run on them that differs only in Adam's options or the seed.

    Tasks on one table that pass the same `rows` and `shared` learn and encode once wherever they ask the same of it.
    """
    table, memo, rows = task.samples.table, shared or Memo(), _weighty(task, rows)
    request = repr(task.samples.request), len(rows)
    preparation = memo.once(request, lambda: data.learn(task.samples, rows))
    programs = task.programs(preparation)

    def encoded(dtype: DType, scaled: Mapping[str, tuple[Array, Array]]) -> Mapping[str, Array]:
        key = request, dtype, digest(scaled, (each for pair in scaled.values() for each in pair))
        return memo.once(key, lambda: preparation.encode(table, dtype=NUMPY_DTYPES[dtype], scaled=scaled).inputs)

    if task.solver != "adam":
        return Prepared(task, preparation, programs, encoded("f64", {}), Units())
    named = _named_inputs(preparation, table)
    units, standardised, applied = _scalings(task, preparation, programs.trained, named, rows)
    scaled = {name: (scaling.shift, scaling.scale) for name, scaling in applied.items()}
    return Prepared(task, preparation, programs, encoded(task.options.precision, scaled), units, standardised)


def prepare_groups(task: Task, training: Array, splits: Sequence[RowSplit]) -> tuple[Prepared, list[Prepared]]:
    """What the groups share, and each with the medians and scaling of its own training rows.

    Groups have no sample in common, so each writes its part of the same arrays.
    """
    table, shared = task.samples.table, for_groups(data.learn(task.samples, training))
    programs, vector, is_adam = task.programs(shared), shared.request.vector, task.solver == "adam"
    inputs = plain = shared.encode_unfilled(table).inputs
    if is_adam:
        dtype = NUMPY_DTYPES[task.options.precision]
        inputs = {name: allocate_for(values.shape, dtype, table) for name, values in plain.items()}
        inputs |= {name: np.empty_like(plain[name]) for name in shared.lookups}
        for values in inputs.values():
            values[...] = 0
    named, groups = {name: plain[name] for name in shared.request.inputs}, []
    learnt = [_weighty(task, split.training) for split in splits]
    for split, measured, own in zip(splits, learnt, learn_groups(task.samples, shared, learnt), strict=True):
        rows = np.concatenate([split.training, split.validation, split.test])
        units, standardised, applied = (
            _scalings(task, own, programs.trained, named, measured) if is_adam else (Units(), False, {})
        )
        for name in (name for name in plain if is_adam or name == vector):
            values = own.filled(plain[name][rows]) if name == vector else plain[name][rows]
            narrowed = np.empty(values.shape, inputs[name].dtype)
            narrow(
                applied[name].applied(values) if name in applied else values,
                narrowed,
                own.request.inputs.get(name, name),
            )
            inputs[name][rows] = narrowed
        groups.append(Prepared(task, own, programs, inputs, units, standardised))
    return Prepared(task, shared, programs, inputs, Units(), any(each.standardised for each in groups)), groups


def _weighty(task: Task, rows: Array) -> Array:
    """For Adam, without the rows that next to no weight or a huge sigma masks: they must not set its units."""
    weights = task.observed.weights(rows) if task.solver == "adam" else None
    return rows if weights is None else rows[weights >= NEGLIGIBLE_WEIGHT * np.median(weights)]


def _scalings(
    task: Task, preparation: Preparation, program: Program, named: Mapping[str, Array], rows: Array
) -> tuple[Units, bool, dict[str, Scaling]]:
    """The units that Adam works in, whether the vector stays standardised, and the scaling of each input."""
    if program.objective is not None:
        return Units(), False, {}
    vector, wanted = preparation.request.vector, input_scalings(task, preparation, named, rows)
    # Bounds are in the file's units, so their parameters must stay in them.
    target, bounded = _target_scaling(task, program, rows), task.options.bounds or ()
    units = foldable_units(program.graph, task.reading.constants, wanted, target, fixed=bounded)
    # A named input is scaled only where that leaves no trace. The feature vector always is.
    standardised = vector is not None and vector not in units.inputs
    applied = {name: units.inputs.get(name, wanted[name]) for name in wanted if name in units.inputs or name == vector}
    return units, standardised, applied


def input_scalings(task: Task, preparation: Preparation, named: Mapping[str, Array], rows: Array) -> dict[str, Scaling]:
    """What would standardise each input that is a measurement. Padding does not count."""
    request, sequences, wanted = task.samples.request, task.samples.sequences, {}
    for name in (name for name in request.inputs if name not in preparation.lookups):
        values, chosen, rank = named[name], rows, named[name].ndim - 1
        channel = request.channel_axis(name, rank)
        values = values[..., None] if channel is None else np.moveaxis(values, channel + 1, -1)
        if sequences and name in request.masked:
            chosen = sequences.rows_of(rows)
            values = values[sequences.owners, sequences.steps]
        found = standardising(values, chosen)
        shape = () if channel is None else (-1, *[1] * (rank - channel - 1))
        wanted[name] = Scaling(found.shift.reshape(shape), found.scale.reshape(shape))
    if request.vector is not None:
        wanted[request.vector] = Scaling(preparation.shift, preparation.scale)
    return wanted


def _named_inputs(preparation: Preparation, table: data.Table) -> dict[str, Array]:
    """In float64, so that a timestamp is centred before it is rounded."""
    measured = {name: header for name, header in preparation.request.inputs.items() if name not in preparation.lookups}
    return (
        replace(preparation, request=replace(preparation.request, vector=None, inputs=measured))
        .encode(table, dtype=np.float64)
        .inputs
    )


def _target_scaling(task: Task, program: Program, rows: Array) -> Scaling | None:
    family = task.loss.family
    if task.observed.class_count or family.unit_power is None:
        return None
    # One threshold cannot follow several scales.
    has_several = task.observed.target.ndim > 1 + task.samples.request.stepwise
    return None if family.has_threshold and has_several else target_scaling(task, program, rows)


def target_scaling(task: Task, program: Program, rows: Array) -> Scaling:
    target, shape = task.observed.target, program.result_shape[task.samples.request.stepwise :]
    if task.samples.known is not None:
        target = task.observed.counted(target[rows], rows)
        rows = np.arange(len(target))
    return standardising(target.reshape(len(target), *shape), usual_rows(task.loss.family, target, rows))
