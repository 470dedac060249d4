"""A loss that is written in the formula's own symbols means their values in the file's units.

So nothing that it can see may be scaled. Instead Adam moves each parameter in units of its own, which are those that
scaled data would have given it, and an input is centred only where biases that the loss does not use can undo that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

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
from mxjit.passes.objective import Link, linked
from mxjit.portable.indices import spread

_INVERSES: dict[Link, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "exp": (np.exp, np.log),
    "sigmoid": (lambda u: 1 / (1 + np.exp(-u)), lambda p: np.log(p / (1 - p))),
}


@dataclass(frozen=True)
class Conditioning:
    """How the parameters that Adam moves give those of the formula."""

    folder: Folder
    # What is taken from some inputs, and what some parameters are multiplied by.
    centres: Mapping[str, Array]
    factors: Mapping[str, Array]
    # What some pass through before that, which keeps them in the domain of a distribution's argument.
    links: Mapping[str, Link] = field(default_factory=dict)

    @property
    def constants(self) -> dict[str, Array]:
        return {reserved.conditioning(name): value for name, value in {**self.centres, **self.factors}.items()}

    @property
    def units(self) -> Units:
        return Units(to_file=self._to_file, to_scaled=self._to_scaled, to_held=self._to_file)

    @property
    def form(self) -> Hashable:
        """All that `applied` depends on."""
        return tuple((name, value.shape) for name, value in self.constants.items()), tuple(self.links.items())

    def linking(self, links: Mapping[str, Link], start: Mapping[str, Array]) -> Conditioning:
        """With these parameters kept on the side of zero where they start."""
        links = {name: link for name, link in links.items() if start[name].all()}
        return replace(self, factors={**self.factors, **{name: np.sign(start[name]) for name in links}}, links=links)

    def applied(self, objective: Graph) -> Graph:
        """The objective in Adam's parameters, and in a unit of its own."""
        inputs = objective.named_inputs()

        def constant(name: str, value: Array) -> Node:
            return ops.declare(reserved.conditioning(name), "constant", Type("f64", value.shape))

        given = {inputs[name]: inputs[name] - constant(name, centre) for name, centre in self.centres.items()}
        for name, factor in self.factors.items():
            moved = linked(inputs[name], self.links[name]) if name in self.links else inputs[name]
            given[inputs[name]] = moved * constant(name, factor)
        outputs = dict(zip(objective.outputs, substitute(objective.outputs.values(), given), strict=True))
        loss = outputs[reserved.LOSS] / ops.declare(reserved.LOSS_UNIT, "constant", Type("f64"))
        return objective.returning({**outputs, reserved.LOSS: loss})

    def _to_file(self, params: Mapping[str, Array]) -> dict[str, Array]:
        params = {**params, **{name: _INVERSES[link][0](params[name]) for name, link in self.links.items()}}
        params = {name: np.asarray(value * self.factors.get(name, 1.0)) for name, value in params.items()}
        for name, centre in self.centres.items():
            params = self.folder.input(params, name, _shifting(centre))
        return params

    def _to_scaled(self, params: Mapping[str, Array]) -> dict[str, Array]:
        for name, centre in reversed(list(self.centres.items())):
            params = self.folder.input(params, name, _shifting(-centre))
        params = {name: np.asarray(value / self.factors.get(name, 1.0)) for name, value in params.items()}
        return params | {name: np.asarray(_INVERSES[link][1](params[name])) for name, link in self.links.items()}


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
    # An input may reach a spread by weights that the mean does not have.
    inner = Folder(program.likelihood.graph, task.reading.constants, fixed) if program.likelihood else formula
    trial, centres = trial_params(program.graph), {}
    factors = {name: np.ones(value.shape) for name, value in trial.items()}
    for name, scaling in scalings.items():
        with suppress(UnfoldableError):
            whole.input(trial, name, _shifting(scaling.shift))
            centres[name] = scaling.shift
        size = scaling.scale if name in centres else np.hypot(scaling.shift, scaling.scale)
        if program.likelihood and name == reserved.TARGET:
            with suppress(UnfoldableError):  # the bias then starts at the target's level
                formula.result(trial, _shifting(scaling.shift))
                size = scaling.scale
        with suppress(UnfoldableError):
            factors = inner.input(factors, name, Scaling(0 * size, size)) if name in inputs else factors
        with suppress(UnfoldableError):
            factors = formula.result(factors, Scaling(0 * size, size)) if name == like_result else factors
    return Conditioning(whole, centres, {name: each for name, each in factors.items() if np.any(each != 1)})


def typical_loss(losses: Graph, values: Mapping[str, Array], data: Mapping[str, Array], rows: Array) -> float:
    """The size of the loss at the start, as a power of two. In that unit, `clip` means what it does on scaled data."""
    rows = rows[spread(len(rows), TRIAL_ROWS)]
    size = float(
        np.abs(RowEvaluator(losses, len(rows))({**values, reserved.LOSS_UNIT: np.ones(())}, data, rows)).mean()
    )
    return math.ldexp(1.0, math.frexp(size)[1]) if 0 < size < math.inf else 1.0


def _shifting(shift: Array) -> Scaling:
    return Scaling(shift, np.ones(shift.shape))
