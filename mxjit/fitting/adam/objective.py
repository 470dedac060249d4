"""A loss that is written in the formula's own symbols means their values in the file's units.

So nothing that it can see may be scaled. Instead Adam moves each parameter in units of its own, which are those that
scaled data would have given it, and an input is centred only where biases that the loss does not use can undo that.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.adam.settings import TRIAL_ROWS
from mxjit.fitting.folding import Folder, UnfoldableError
from mxjit.fitting.prepared import Prepared, input_scalings, target_scaling
from mxjit.fitting.units import Units, trial_params
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Type
from mxjit.model.evaluation import RowEvaluator
from mxjit.model.recipe import Scaling
from mxjit.portable.indices import spread

# The constant that the loss is divided by, so that `clip` means what it does on standardised data.
LOSS_UNIT = "unit.of.loss"


@dataclass(frozen=True)
class Conditioning:
    """How the parameters that Adam moves give those of the formula."""

    folder: Folder
    # What is taken from some inputs, and what some parameters are multiplied by.
    centres: Mapping[str, Array]
    factors: Mapping[str, Array]

    @property
    def constants(self) -> dict[str, Array]:
        parts = {"centre": self.centres, "unit": self.factors}
        return {f"{kind}.{name}": value for kind, values in parts.items() for name, value in values.items()}

    @property
    def units(self) -> Units:
        return Units(to_file=self._to_file, to_scaled=self._to_scaled)

    def _to_file(self, params: Mapping[str, Array]) -> dict[str, Array]:
        params = {name: np.asarray(value * self.factors.get(name, 1.0)) for name, value in params.items()}
        for name, centre in self.centres.items():
            params = self.folder.input(params, name, _shifting(centre))
        return params

    def _to_scaled(self, params: Mapping[str, Array]) -> dict[str, Array]:
        for name, centre in reversed(list(self.centres.items())):
            params = self.folder.input(params, name, _shifting(-centre))
        return {name: np.asarray(value / self.factors.get(name, 1.0)) for name, value in params.items()}


def conditioning_of(prepared: Prepared, rows: Array, fixed: Collection[str]) -> Conditioning:
    """For a run on these rows, which leaves the parameters in `fixed` as they are."""
    task, program = prepared.task, prepared.program
    assert program.objective is not None
    scalings, inputs = input_scalings(task, prepared.preparation, prepared.inputs, rows), program.shapes("data")
    # An autoencoder's result has the units of its input.
    like_result = next((name for name in scalings if inputs[name] == program.result_shape), None)
    if task.samples.request.targets:
        like_result = reserved.TARGET
        scalings |= {} if task.observed.class_count else {reserved.TARGET: target_scaling(task, program, rows)}
    whole, formula = (Folder(graph, task.reading.constants, fixed) for graph in (program.objective, program.graph))
    trial, centres = trial_params(program.graph), {}
    factors = {name: np.ones(value.shape) for name, value in trial.items()}
    for name, scaling in scalings.items():
        with suppress(UnfoldableError):
            whole.input(trial, name, _shifting(scaling.shift))
            centres[name] = scaling.shift
        size = scaling.scale if name in centres else np.hypot(scaling.shift, scaling.scale)
        with suppress(UnfoldableError):
            factors = formula.input(factors, name, Scaling(0 * size, size)) if name in inputs else factors
        with suppress(UnfoldableError):
            factors = formula.result(factors, Scaling(0 * size, size)) if name == like_result else factors
    return Conditioning(whole, centres, {name: each for name, each in factors.items() if np.any(each != 1)})


def typical_loss(losses: Graph, values: Mapping[str, Array], data: Mapping[str, Array], rows: Array) -> float:
    """The size of the loss at the start, as a power of two."""
    rows = rows[spread(len(rows), TRIAL_ROWS)]
    size = float(np.abs(RowEvaluator(losses, len(rows))({**values, LOSS_UNIT: np.ones(())}, data, rows)).mean())
    return math.ldexp(1.0, math.frexp(size)[1]) if 0 < size < math.inf else 1.0


def conditioned(objective: Graph, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Graph:
    """The objective in Adam's parameters, given the shapes of a `Conditioning`'s constants."""
    inputs, given = objective.named_inputs(), dict[Node, Node]()
    for constant, shape in shapes:
        kind, _, name = constant.partition(".")
        node, value = inputs[name], ops.declare(constant, "constant", Type("f64", shape))
        given[node] = node * value if kind == "unit" else node - value
    outputs = dict(zip(objective.outputs, substitute(objective.outputs.values(), given), strict=True))
    loss = outputs[reserved.LOSS] / ops.declare(LOSS_UNIT, "constant", Type("f64"))
    return objective.returning({**outputs, reserved.LOSS: loss})


def _shifting(shift: Array) -> Scaling:
    return Scaling(shift, np.ones(shift.shape))
