"""What shaped a fit besides its formula and its rows, kept so that an exported script can train in the same way."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mxjit.data import Samples
from mxjit.fitting.exact.bounds import checked_bounds
from mxjit.fitting.folding import Scaling
from mxjit.fitting.prepared import Prepared
from mxjit.fitting.schedule import Schedule
from mxjit.ir.types import Array
from mxjit.portable.splits import Split as SplitRule

# In place of a header, which is never empty: the values came as an array, and are not kept.
AN_ARRAY = ""


@dataclass(frozen=True)
class AdamRecipe:
    epochs: int
    rows_per_update: int
    schedule: Schedule
    patience: int | None
    clip: float
    weight_decay: float
    # The units that Adam worked in.
    inputs: Mapping[str, Scaling]
    target: Scaling | None = None
    # The starting values that the user gave, in those units.
    init: Mapping[str, Array] = field(default_factory=dict)
    xavier: bool = False


@dataclass(frozen=True)
class Recipe:
    split: SplitRule
    validation: float = 0.0
    test: float = 0.0
    # A header or AN_ARRAY; sigma may also be one number.
    sample_weight: str | None = None
    sigma: str | float | None = None
    # One weight for each class, unless they are balanced on the training rows.
    class_weights: list[float] | None = None
    balanced: bool = False
    # Each bounded parameter's lowest and highest values.
    bounds: Mapping[str, tuple[Array, ...]] = field(default_factory=dict)
    # Huber's threshold was measured on the rows.
    open_threshold: bool = False
    adam: AdamRecipe | None = None


def recipe_of(prepared: Prepared, training: Array, validation: Array) -> Recipe:
    task, options, samples = prepared.task, prepared.task.options, prepared.task.samples
    bounds = checked_bounds(prepared.program, options.bounds)
    given = isinstance(options.class_weight, Mapping)
    return Recipe(
        split=samples.split_rule(options.split),
        validation=task.validation_share(len(training) + len(validation)),
        test=options.test_share,
        sample_weight=None if _is_number(options.sample_weight) else _source(samples, options.sample_weight),
        sigma=float(options.sigma) if _is_number(options.sigma) else _source(samples, options.sigma),
        class_weights=samples.class_weights(options.class_weight, training).tolist() if given else None,
        balanced=options.class_weight is not None and not given,
        bounds=bounds,
        open_threshold=math.isnan(task.loss.delta),
        adam=_adam_recipe(prepared, len(training), bounds) if task.solver == "adam" else None,
    )


def _adam_recipe(prepared: Prepared, rows: int, bounds: Mapping[str, tuple[Array, Array]]) -> AdamRecipe:
    from mxjit.fitting.adam.training import patience_of, starting_params

    options, preparation = prepared.task.options, prepared.preparation
    rows_per_update = int(options.batch_size * options.accumulate)
    updates = math.ceil(rows / rows_per_update)
    schedule = Schedule.of(options, updates * options.epochs, network=prepared.task.network)
    inputs = dict(prepared.units.inputs)
    if preparation.request.vector is not None:
        inputs.setdefault(preparation.request.vector, Scaling(preparation.shift, preparation.scale))
    given = options.init if isinstance(options.init, Mapping) else {}
    start = starting_params(prepared, bounds) if given else {}
    return AdamRecipe(
        epochs=int(options.epochs),
        rows_per_update=rows_per_update,
        schedule=schedule,
        patience=patience_of(options, schedule, updates),
        clip=float(options.clip or 0),
        weight_decay=float(options.weight_decay),
        inputs=inputs,
        target=prepared.units.target,
        init={name: start[name] for name in given},
        xavier=options.init == "xavier",
    )


def _is_number(given: Any) -> bool:
    return isinstance(given, int | float)


def _source(samples: Samples, given: Any) -> str | None:
    if isinstance(given, str):
        return samples.table.column(given).name
    return None if given is None else AN_ARRAY
