"""A fit's values for the constants that `mxjit/portable/script/settings.py` declares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np

from mxjit.data import Preparation
from mxjit.data.features import Date, Number
from mxjit.ir import reserved
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.recipe import AN_ARRAY, AdamRecipe, Recipe, Scaling, Schedule
from mxjit.passes.objective import Head, head_of
from mxjit.portable.cells import find_header
from mxjit.portable.splits import Split

MOST_NEWTON_STEPS = 200


def recipe_for(fit: FittedModel) -> Recipe:
    """The fit's own or, where its file holds none, a plain one."""
    if fit.recipe is not None:
        return fit.recipe
    preparation = fit.preparation
    split, vector = Split("time" if preparation.request.window else "random"), preparation.request.vector
    if fit.solver != "adam":
        return Recipe(split)
    inputs = {} if vector is None else {vector: Scaling(preparation.shift, preparation.scale)}
    adam = AdamRecipe(200, 32, Schedule("constant", 1e-3), patience=None, clip=1.0, weight_decay=0.0, inputs=inputs)
    return Recipe(split, validation=0.2, adam=adam)


def head_in_loss(fit: FittedModel) -> Head | None:
    """The formula's last sigmoid or softmax, if the loss is the one that goes with it and so starts from its logits."""
    head = head_of(fit.program.graph)
    return head if head == fit.loss.family.link else None


def of_model(fit: FittedModel, arguments: Mapping[str, str]) -> dict[str, object]:
    """`arguments` has the script's name for each of the model's inputs."""
    preparation, request, shape = fit.preparation, fit.preparation.request, fit.step_shape
    vector, members = arguments.get(request.vector or ""), [each.preparation for each in fit.groups.values()]
    scalings = [
        {vector: (each.preparation.shift, each.preparation.scale)} if each.standardised else {}
        for each in fit.groups.values() or [fit]
    ]
    fills = zip(*(each.fills for each in members), strict=True)
    identifier, order = request.sequence or (None, None)
    is_binary = fit.classes is not None and math.prod(shape) == len(preparation.target.columns)
    target = fit.program.objective.named_inputs().get(reserved.TARGET) if fit.program.objective else None
    one = shape[:-1] if fit.classes and not is_binary else shape
    is_one_hot = target.shape == fit.program.result_shape if target else not fit.loss.family.takes_classes
    steps = fit.program.result_shape[:1] if request.stepwise and not request.sequence else ()
    return {
        "TARGETS": list(preparation.target.columns),
        "TARGET_SHAPE": one,
        "PREDICTION_SHAPE": steps + (() if one == (1,) else one),
        "STEPWISE": request.stepwise,
        "BLANKS": request.blanks,
        "OBJECTIVE": fit.program.objective is not None,
        "PICKS_BY_TARGET": target is not None and target.dtype == "i64",
        "HAS_STATISTICS": bool(fit.statistics),
        "LOOKED_UP": [arguments[symbol] for symbol in preparation.lookups],
        "CLASSES": fit.classes,
        "BINARY": is_binary,
        "ONE_HOT": fit.classes and is_one_hot and not is_binary,
        "TRANSFORMED": fit.transform is not None,
        "BY": fit.by,
        "GROUPS": list(fit.groups),
        "WINDOW": request.window,
        "LAGS": request.lags,
        "SERIES": None if fit.groups else request.series,
        "ID": identifier,
        "ORDER": order,
        "MOST_STEPS": preparation.most_steps,
        "SCALING": scalings[0],
        "GROUP_SCALING": scalings if any(scalings) else [],
        "FILLS": {
            part.column: [fill[0] if len(fill) == 1 else fill for fill in own]
            for part, own in zip(preparation.parts, fills, strict=False)
            if own[0]
        },
        "PADDING": [each.padding.tolist() for each in members if request.marks_steps and vector],
        **_of_columns(preparation),
    }


def _of_columns(preparation: Preparation) -> dict[str, object]:
    named, target = preparation.request.inputs, preparation.target
    dates = [part.column for part in preparation.parts if isinstance(part, Date)]
    dates += [named[symbol] for symbol in preparation.origins]
    numbers = [part.column for part in preparation.parts if isinstance(part, Number)]
    numbers += [
        *(named[symbol] for symbol in named if symbol not in preparation.request.labelled),
        *(() if target.classes else target.columns),
    ]
    return {
        "NUMBER_COLUMNS": [column for column in dict.fromkeys(numbers) if column not in dates],
        "DATE_COLUMNS": dates,
        "TRAINING_FILE": {key: value for key, value in asdict(preparation.conventions).items() if value},
    }


def of_tables(fit: FittedModel) -> dict[str, object]:
    """The long constants, by column."""
    columns, lookups = fit.preparation.request.inputs, fit.preparation.lookups.items()
    return {
        "LEVELS": {columns[symbol]: each.levels for symbol, each in lookups if each.levels is not None},
        "UNTRAINED": {columns[symbol]: each.unseen for symbol, each in lookups if each.levels is None},
    }


def of_training(
    fit: FittedModel, recipe: Recipe, arguments: Mapping[str, str], attributes: Mapping[str, str]
) -> dict[str, object]:
    """`arguments` and `attributes` have the script's names for inputs and parameters."""
    family, adam = fit.loss.family, recipe.adam
    weight = _header(fit, "sample_weight") if recipe.sample_weight == AN_ARRAY else recipe.sample_weight
    sigma = _header(fit, "sigma") if recipe.sigma == AN_ARRAY else recipe.sigma
    found: dict[str, object] = {
        "SPLIT": recipe.split.kind,
        "SPLIT_BY": recipe.split.column,
        "VALIDATION": recipe.validation,
        "TEST": recipe.test,
        "SEED": fit.record.seed,
        "SAMPLE_WEIGHT": weight,
        "SIGMA": sigma,
        "ONE_SIGMA": isinstance(sigma, int | float),
        "SIGMA_POWER": family.sigma_power,
        "WEIGHED_BY": [each for each in (weight, sigma) if isinstance(each, str)],
        "CLASS_WEIGHTS": recipe.class_weights,
        "BALANCED": recipe.balanced,
        "WEIGHTED": weight or sigma or recipe.class_weights or recipe.balanced,
        "BOUNDS": {attributes[name]: tuple(map(_brief, ends)) for name, ends in recipe.bounds.items()},
        "FROM_LOGITS": head_in_loss(fit),
        "ROBUST": family.is_robust,
        "HAS_THRESHOLD": family.has_threshold,
        "OPEN_THRESHOLD": recipe.open_threshold,
        "HUBER_DELTA": np.median([each.loss.delta for each in fit.groups.values() or [fit]]),
        "ADAM": adam is not None,
        "EPOCHS": adam.epochs if adam else MOST_NEWTON_STEPS,
    }
    if adam is None:
        return found
    scalings = [_scaling(each, arguments) for each in _adam_recipes(fit)]
    return found | {
        "BATCH_SIZE": adam.rows_per_update,
        "LR": adam.schedule.peak,
        "SCHEDULE": adam.schedule.kind,
        "PICKS_EPOCH": recipe.validation and not adam.schedule.settles,
        "PATIENCE": adam.patience,
        "CLIP": adam.clip,
        "WEIGHT_DECAY": adam.weight_decay,
        "SCALES_TARGET": adam.target is not None,
        "TRAINING_SCALING": scalings[0],
        "GROUP_TRAINING_SCALING": scalings,
    }


def start(fit: FittedModel) -> Mapping[str, Array]:
    """The starting values that the user gave, in the units of training; with groups, along a first axis."""
    inits = [each.init for each in _adam_recipes(fit)] or [{}]
    return {name: np.stack([each[name] for each in inits]) for name in inits[0]} if fit.groups else inits[0]


def _adam_recipes(fit: FittedModel) -> list[AdamRecipe]:
    return [adam for each in fit.groups.values() or [fit] if (adam := recipe_for(each).adam)]


def _scaling(adam: AdamRecipe, arguments: Mapping[str, str]) -> dict[str, tuple[Array, Array]]:
    scalings = {name: adam.inputs.get(symbol) for symbol, name in arguments.items()} | {"target": adam.target}
    return {name: (each.shift, each.scale) for name, each in scalings.items() if each}


def caveats(fit: FittedModel, recipe: Recipe) -> Iterator[str]:
    """Where `train` departs from the fit. They go into a docstring, so they hold no text of the user's."""
    if fit.recipe is None:
        yield "The model file does not record the fit's options: weights, sigma, bounds and the split are not applied."
    yield "It keeps the exported medians, levels and scaling, where a new fit would learn them from the new rows."
    if recipe.adam is None:
        yield "It descends from the exported weights, with no search for other optima, and gives no standard errors."
    else:
        yield "It runs in float64, and torch draws the starting weights and batches, so the weights will differ."
    if recipe.adam and fit.preparation.lookups:
        yield "It moves every row of a table in each step, as Adam does, where the fit moved only those of the batch."
    if fit.program.objective and recipe.adam:
        yield "Adam works in the file's units, where the fit scaled its steps, so it may need another LR or EPOCHS."
    if fit.groups:
        yield "It takes one group at a time: train and evaluate need --group, and so does predict with --weights."
    if fit.groups and fit.solution:
        yield "The parameters that the groups shared are trained with the rest, and so come apart."
    if fit.program.couplings:
        yield "It keeps the formula's limits on single parameters, but not its other constraints."
    if fit.solution and fit.preparation.lookups and "reference" in fit.solution.remarks.values():
        yield "It does not hold a reference level, so the parameters may shift together."
    if fit.groups and recipe.adam:
        yield "The rate, the patience and the share for validation are those of the largest group."
    for option, source in (("sample_weight", recipe.sample_weight), ("sigma", recipe.sigma)):
        if source == AN_ARRAY:
            yield f"The fit took {option} from an array. Put those values in the column that {option.upper()} names."


def _header(fit: FittedModel, wanted: str) -> str:
    """A name for a column that the table lacks so far."""
    while find_header(wanted, fit.preparation.conventions.headers):
        wanted = f"fit_{wanted}"
    return wanted


def _brief(values: Array) -> Array:
    """One number where all are the same."""
    return np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values
