"""The second step of a fit: learn the encodings on the training rows, and encode every row once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mxjit import data
from mxjit.data import Preparation
from mxjit.data.learning import for_groups, learn_groups
from mxjit.data.preparation import allocate_for, narrow
from mxjit.files import digest
from mxjit.fitting.memo import Memo
from mxjit.fitting.robustness import usual_rows
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.units import Units, foldable_units, standardising
from mxjit.ir.types import NUMPY_DTYPES, Array, DType
from mxjit.model.program import Program
from mxjit.model.recipe import Scaling

# As a share of the median weight.
NEGLIGIBLE_WEIGHT = 1e-6


@dataclass(frozen=True)
class Prepared:
    """Arrays with an entry per sample. Runs pick their rows by number, so a split copies nothing."""

    task: Task
    preparation: Preparation
    program: Program
    # Scaled, in the training dtype, for Adam; in the file's units and float64 for the exact solvers.
    inputs: Mapping[str, Array]
    units: Units
    # The feature vector is scaled in a way that the parameters cannot undo, so predictions must scale it too.
    standardised: bool = False

    def loss_target(self) -> Array:
        """The target in the shape that the loss takes."""
        observed, shape = self.task.observed, self.task.loss.target_shape(self.program.result_shape)
        if observed.head == "softmax" and observed.class_count and not self.task.loss.family.takes_classes:
            return np.asarray(observed.target[:, None] == np.arange(observed.class_count), np.float64)
        return np.asarray(observed.target, np.float64).reshape(len(observed.target), *map(int, shape))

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
    program = task.program(preparation.shapes)

    def encoded(dtype: DType, scaled: Mapping[str, tuple[Array, Array]]) -> Mapping[str, Array]:
        key = request, dtype, digest(scaled, (each for pair in scaled.values() for each in pair))
        return memo.once(key, lambda: preparation.encode(table, dtype=NUMPY_DTYPES[dtype], scaled=scaled).inputs)

    if task.solver != "adam":
        return Prepared(task, preparation, program, encoded("f64", {}), Units())
    units, standardised, applied = _scalings(task, preparation, program, _named_inputs(preparation, table), rows)
    scaled = {name: (scaling.shift, scaling.scale) for name, scaling in applied.items()}
    return Prepared(task, preparation, program, encoded(task.options.precision, scaled), units, standardised)


def prepare_groups(task: Task, training: Array, splits: Sequence[RowSplit]) -> tuple[Prepared, list[Prepared]]:
    """What the groups share, and each with the medians and scaling of its own training rows.

    Groups have no sample in common, so each writes its part of the same arrays.
    """
    table, shared = task.samples.table, for_groups(data.learn(task.samples, training))
    program, vector, is_adam = task.program(shared.shapes), shared.request.vector, task.solver == "adam"
    inputs = plain = shared.encode_unfilled(table).inputs
    if is_adam:
        dtype = NUMPY_DTYPES[task.options.precision]
        inputs = {name: allocate_for(values.shape, dtype, table) for name, values in plain.items()}
        for values in inputs.values():
            values[...] = 0
    named, groups = {name: plain[name] for name in shared.request.inputs}, []
    learnt = [_weighty(task, split.training) for split in splits]
    for split, measured, own in zip(splits, learnt, learn_groups(task.samples, shared, learnt), strict=True):
        rows = np.concatenate([split.training, split.validation, split.test])
        units, standardised, applied = (
            _scalings(task, own, program, named, measured) if is_adam else (Units(), False, {})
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
        groups.append(Prepared(task, own, program, inputs, units, standardised))
    return Prepared(task, shared, program, inputs, Units(), any(each.standardised for each in groups)), groups


def _weighty(task: Task, rows: Array) -> Array:
    """For Adam, without the rows that next to no weight or a huge sigma masks: they must not set its units."""
    weights = task.observed.weights(rows) if task.solver == "adam" else None
    return rows if weights is None else rows[weights >= NEGLIGIBLE_WEIGHT * np.median(weights)]


def _scalings(
    task: Task, preparation: Preparation, program: Program, named: Mapping[str, Array], rows: Array
) -> tuple[Units, bool, dict[str, Scaling]]:
    """The units that Adam works in, whether the vector stays standardised, and the scaling of each input."""
    vector = preparation.request.vector
    wanted = {name: standardising(values, rows) for name, values in named.items()}
    if vector is not None:
        wanted[vector] = Scaling(preparation.shift, preparation.scale)
    # Bounds are in the file's units, so their parameters must stay in them.
    target, bounded = _target_scaling(task, program, rows), task.options.bounds or ()
    units = foldable_units(program.graph, task.reading.constants, wanted, target, fixed=bounded)
    # A named input is scaled only where that leaves no trace. The feature vector always is.
    standardised = vector is not None and vector not in units.inputs
    applied = {name: units.inputs.get(name, wanted[name]) for name in wanted if name in units.inputs or name == vector}
    return units, standardised, applied


def _named_inputs(preparation: Preparation, table: data.Table) -> dict[str, Array]:
    """In float64, so that a timestamp is centred before it is rounded."""
    without_vector = replace(preparation, request=replace(preparation.request, vector=None))
    return without_vector.encode(table, dtype=np.float64).inputs


def _target_scaling(task: Task, program: Program, rows: Array) -> Scaling | None:
    target = task.observed.target
    if task.observed.class_count or task.loss.family.unit_power is None:
        return None
    if task.loss.family.has_threshold and target.ndim > 1:  # one threshold cannot follow several scales
        return None
    return standardising(target.reshape(len(target), *program.result_shape), usual_rows(task.loss.family, target, rows))
