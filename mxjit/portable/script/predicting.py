"""Predicting."""

import math

import numpy as np
import torch

from mxjit.portable.script.declared import Array, Model, Table, prepare, untransformed
from mxjit.portable.script.saving import load_group, place_of
from mxjit.portable.script.settings import (
    ADAM,
    BINARY,
    BY,
    CLASSES,
    GROUPS,
    ID,
    LOOKED_UP,
    PREDICTION_SHAPE,
    STEPWISE,
    TARGETS,
    TRANSFORMED,
)
from mxjit.portable.script.stand_ins import doubt
from mxjit.portable.script.tables import parsed_columns, places, sequences_in


def predict(model: Model, table: Table) -> Array:
    """For each row, a label or a number in the target's own units; None or NaN where an input is missing."""
    if CLASSES:
        chances = probabilities(model, table)
        values: Array = np.array(CLASSES, dtype=object)[chances.argmax(-1)]
        values[np.isnan(chances).any(-1)] = None
    else:
        result = results(model, table)
        if TRANSFORMED:
            result = untransformed(result.flatten()).reshape(result.shape)
        if STEPWISE:
            values = (result.squeeze(2) if result.ndim == 3 else result).numpy()
        else:
            values = (result.squeeze(1) if result.ndim == 2 else result).numpy()
    if ID:
        sequences = sequences_in(table)
        return values[sequences.owners, sequences.steps] if STEPWISE else values[sequences.owners]
    return values


def probabilities(model: Model, table: Table) -> Array:
    """For each sample, the probability of each of CLASSES."""
    result = results(model, table)
    samples = result.shape[:2] if STEPWISE else result.shape[:1]
    if BINARY:
        second = result.reshape(*samples, len(TARGETS)).squeeze(-1)
        return torch.stack([1 - second, second], dim=-1).numpy()
    return result.reshape(*samples, len(CLASSES)).numpy()


def results(model: Model, table: Table) -> torch.Tensor:
    """The formula's right side for each sample."""
    inputs = prepare(table, model.place) if GROUPS else prepare(table)
    if ADAM:
        inputs = scaled(model, inputs)
    lacking = ~complete(*inputs.values())
    if LOOKED_UP:
        inputs = with_integers(inputs)
    with torch.no_grad():
        batches = zip(*(torch.split(values, 4096) for values in inputs.values()), strict=True)
        result = torch.cat([model.eval()(*batch) for batch in batches])
    result[lacking] = math.nan
    if ADAM and not CLASSES:
        shift, scale = model.scaling.get("target", (0, 1))
        result = result * scale + shift
    return result


def predict_groups(table: Table) -> Array:
    """Each row is predicted by the model of its own group."""
    columns, owners = parsed_columns(table), places(table, BY, GROUPS)
    predictions = np.full((len(owners), *PREDICTION_SHAPE), None if CLASSES else math.nan)
    for place, group in enumerate(GROUPS):
        if (rows := owners == place).any():
            predictions[rows] = predict(load_group(group), {name: values[rows] for name, values in columns.items()})
    if strangers := np.sum(owners < 0):
        doubt(f"{strangers} rows have a {BY!r} for which there is no model")
    return predictions


def of_group(table: Table, group: object) -> Table:
    rows = places(table, BY, GROUPS) == place_of(group)
    return {name: values[rows] for name, values in parsed_columns(table).items()}


def scaled(model: Model, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    scaling = {name: model.scaling.get(name, (0, 1)) for name in inputs}
    return {name: (inputs[name] - shift) / scale for name, (shift, scale) in scaling.items()}


def with_integers(inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Row numbers as the model takes them, with 0 in their gaps."""
    return {name: values.nan_to_num().long() if name in LOOKED_UP else values for name, values in inputs.items()}


def complete(*tensors: torch.Tensor) -> torch.Tensor:
    """Which samples have no NaN in any of the tensors."""
    return ~torch.stack([tensor.reshape(len(tensor), -1).isnan().any(1) for tensor in tensors]).any(0)
