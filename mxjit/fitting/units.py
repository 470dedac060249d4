"""Adam trains on standardised numbers. This picks a scaling that the parameters can undo, and undoes it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from mxjit.fitting.folding import Folder, UnfoldableError
from mxjit.fitting.rebasing import terms_in_both_units
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, concrete
from mxjit.model.recipe import Scaling

_ROWS_PER_BLOCK = 16_384


Conversion: TypeAlias = Callable[[Mapping[str, Array]], dict[str, Array]]


@dataclass(frozen=True)
class Units:
    """The scalings that are folded back, and so leave no trace in the model."""

    inputs: Mapping[str, Scaling] = field(default_factory=dict)
    target: Scaling | None = None
    # From float64 parameters for the scaled data to those for the data as it is in the file, and back.
    to_file: Conversion = dict
    to_scaled: Conversion = dict
    # And to those for the data as Adam holds it, which under an objective is not scaled.
    to_held: Conversion = dict


def foldable_units(
    graph: Graph,
    constants: Mapping[str, Array],
    inputs: Mapping[str, Scaling],
    target: Scaling | None,
    fixed: Collection[str] = (),
) -> Units:
    """As much of each wanted scaling as the parameters of one sample's graph can absorb, leaving `fixed` alone."""
    folder, params = Folder(graph, constants, fixed), trial_params(graph)
    chosen = {name: _most_of(wanted, partial(folder.input, params, name)) for name, wanted in inputs.items()}
    target = target and _most_of(target, partial(folder.result, params))
    if not fixed and any(chosen[name] is not wanted for name, wanted in inputs.items()):
        with suppress(UnfoldableError):
            old, new = terms_in_both_units(graph, constants, inputs, target)
            return Units(inputs, target, partial(old.matching, new), partial(new.matching, old))
    kept = {name: scaling for name, scaling in chosen.items() if scaling is not None}
    return Units(kept, target, partial(_to_file, folder, kept, target), partial(_to_scaled, folder, kept, target))


def trial_params(graph: Graph) -> dict[str, Array]:
    """Random, so that nothing folds by the accident of a zero."""
    rng = np.random.default_rng(0)
    return {name: rng.uniform(1, 2, concrete(node.shape)) for name, node in graph.named_inputs("param").items()}


def _to_file(
    folder: Folder, inputs: Mapping[str, Scaling], target: Scaling | None, params: Mapping[str, Array]
) -> dict[str, Array]:
    for name, scaling in inputs.items():
        params = folder.input(params, name, scaling)
    return folder.result(params, target) if target else dict(params)


def _to_scaled(
    folder: Folder, inputs: Mapping[str, Scaling], target: Scaling | None, params: Mapping[str, Array]
) -> dict[str, Array]:
    params = folder.result(params, target.inverted()) if target else params
    for name, scaling in reversed(list(inputs.items())):
        params = folder.input(params, name, scaling.inverted())
    return dict(params)


def standardising(values: Array, rows: Array) -> Scaling:
    """To zero mean and unit variance over these rows, for each place along the last axis of a sample."""
    axes = tuple(range(max(1, values.ndim - 1)))
    blocks = np.array_split(rows, 1 + len(rows) // _ROWS_PER_BLOCK)
    shares = [len(block) / len(rows) for block in blocks]
    # Measured from one of the values, equal numbers have a variance of exactly 0.
    origin = values[rows[:1]].max(axes)
    mean = origin + np.average([(values[block] - origin).mean(axes) for block in blocks], 0, shares)
    # A power of two keeps the squares in range, and changes no digit.
    _, exponent = np.frexp(np.max([np.abs(values[block] - mean).max(axes) for block in blocks], 0))
    unit = np.ldexp(0.5, exponent)
    variance = np.average([np.square((values[block] - mean) / unit).mean(axes) for block in blocks], 0, shares)
    return Scaling(np.asarray(mean), np.where(variance > 0, np.sqrt(variance) * unit, 1.0))


def _most_of(wanted: Scaling, fold: Callable[[Scaling], object]) -> Scaling | None:
    """The scaling itself; or, where no bias can take its shift, a division by the root mean square; or None."""
    uncentred = np.hypot(wanted.shift, wanted.scale)
    for scaling in (wanted, Scaling(np.zeros_like(uncentred), uncentred)):
        with suppress(UnfoldableError):
            fold(scaling)
            return scaling
    return None
