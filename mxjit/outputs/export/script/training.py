"""The settings, flags and caveats with which the script's `train` follows the fit's recipe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mxjit.fitting.adam.settings import NETWORK_RATE
from mxjit.fitting.options import FitOptions
from mxjit.fitting.task import VALIDATION_SHARE
from mxjit.ir.types import Array
from mxjit.model.recipe import AN_ARRAY, AdamRecipe, Recipe, Scaling, Schedule
from mxjit.portable.cells import find_header
from mxjit.portable.splits import Split

if TYPE_CHECKING:
    from mxjit.model.fitted import FittedModel


def recipe_for(fit: FittedModel) -> Recipe:
    """The fit's own or, where its file holds none, the defaults."""
    if fit.recipe is not None:
        return fit.recipe
    preparation = fit.preparation
    split, vector = Split("time" if preparation.request.window else "random"), preparation.request.vector
    if fit.solver != "adam":
        return Recipe(split)
    inputs = {} if vector is None else {vector: Scaling(preparation.shift, preparation.scale)}
    adam = AdamRecipe(
        FitOptions.epochs, FitOptions.batch_size, Schedule("constant", NETWORK_RATE), None, 1.0, 0.0, inputs
    )
    return Recipe(split, VALIDATION_SHARE, adam=adam)


def flags(fit: FittedModel, recipe: Recipe) -> dict[str, object]:
    by_row = recipe.sample_weight is not None or recipe.sigma is not None
    by_class = recipe.balanced or recipe.class_weights is not None
    found: dict[str, object] = {
        f"by_{recipe.split.kind}": True,
        "split_column": recipe.split.column,
        "splits": recipe.validation or recipe.test,
        "validates": recipe.validation,
        "tests": recipe.test,
        "sample_weight": recipe.sample_weight is not None,
        "sigma": recipe.sigma is not None,
        "one_sigma": isinstance(recipe.sigma, int | float),
        "row_weights": by_row,
        "balanced": recipe.balanced,
        "class_weights": by_class,
        "weighted": by_row or by_class,
        "bounded": recipe.bounds,
        "open_threshold": recipe.open_threshold,
        "robust": fit.loss.kind in ("absolute", "huber", "custom"),
    }
    if (adam := recipe.adam) is None:
        return found
    picks = recipe.validation and not adam.schedule.settles
    return found | {
        adam.schedule.kind.replace("-", "_"): True,
        "picks": picks,
        "patience": picks and adam.patience,
        "clips": adam.clip,
        "decays": adam.weight_decay,
        "init": adam.init,
        "scales_target": adam.target,
    }


def settings(
    fit: FittedModel, recipe: Recipe, arguments: Mapping[str, str], attributes: Mapping[str, str]
) -> dict[str, object]:
    """`arguments` and `attributes` have the script's names for inputs and parameters."""
    weight = _header(fit, "sample_weight") if recipe.sample_weight == AN_ARRAY else recipe.sample_weight
    sigma = _header(fit, "sigma") if recipe.sigma == AN_ARRAY else recipe.sigma
    found: dict[str, object] = {
        "SEED": fit.record.seed,
        "VALIDATION": recipe.validation,
        "TEST": recipe.test,
        "SPLIT_BY": recipe.split.column,
        "SAMPLE_WEIGHT": weight,
        "SIGMA": sigma,
        "WEIGHED_BY": [each for each in (weight, sigma) if isinstance(each, str)],
        "CLASS_WEIGHTS": recipe.class_weights,
        "BOUNDS": {attributes[name]: tuple(map(_brief, ends)) for name, ends in recipe.bounds.items()},
        "HUBER_DELTA": np.median([each.loss.delta for each in fit.groups.values() or [fit]]),
        "EPOCHS": FitOptions.epochs,
    }
    if (adam := recipe.adam) is None:
        return found
    scalings = [_scaling(each, arguments) for each in _adam_recipes(fit)]
    return found | {
        "EPOCHS": adam.epochs,
        "BATCH_SIZE": adam.rows_per_update,
        "LR": adam.schedule.peak,
        "PATIENCE": adam.patience,
        "CLIP": adam.clip,
        "WEIGHT_DECAY": adam.weight_decay,
        "TRAINING_SCALING": scalings if fit.groups else scalings[0],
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
    if fit.groups:
        yield "It takes one group at a time: train and evaluate need --group, and so does predict with --weights."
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
