"""Loading and saving."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from mxjit.portable.labels import places_among
from mxjit.portable.script.declared import WEIGHTS, Model
from mxjit.portable.script.settings import ADAM, FLOAT64, GROUP_SCALING, GROUPS, SCALING, WEIGHTS_BESIDE


def load_module() -> Model:
    """The exported model."""
    model = Model().double() if FLOAT64 else Model().float()
    model.load_state_dict(weights_beside() if WEIGHTS_BESIDE else as_tensors(WEIGHTS))
    return model.eval()


def load_fit(path: str | None = None) -> Model:
    """The exported model, or one that `save` wrote."""
    model = Model().double()
    if SCALING:
        model.scaling = as_scaling(SCALING)
    model.load_state_dict(weights_beside() if WEIGHTS_BESIDE else as_tensors(WEIGHTS))
    return model.eval() if path is None else restored(model, path)


def load_group(group: object, path: str | None = None) -> Model:
    """One group's exported model, or one that `save` wrote."""
    model = Model().double()
    model.place = place_of(group)
    if GROUP_SCALING:
        model.scaling = as_scaling(GROUP_SCALING[model.place])
    if WEIGHTS_BESIDE:
        model.load_state_dict({name: values[model.place] for name, values in weights_beside().items()})
    else:
        model.load_state_dict(as_tensors({name: values[model.place] for name, values in WEIGHTS.items()}))
    return model.eval() if path is None else restored(model, path)


def weights_beside() -> dict[str, torch.Tensor]:
    """The exported weights. Their file has the name of this script, so keep and rename the two together."""
    return load_file(Path(__file__).with_suffix(".safetensors"))


def save(model: Model, path: str) -> None:
    torch.save((model.state_dict(), model.scaling) if ADAM else model.state_dict(), path)


def restored(model: Model, path: str) -> Model:
    if ADAM:
        weights, model.scaling = torch.load(path, weights_only=True)
    else:
        weights = torch.load(path, weights_only=True)
    model.load_state_dict(weights)
    return model.eval()


def place_of(group: object) -> int:
    if (place := int(places_among(GROUPS, [str(group)], (), "ignore")[0])) < 0:
        raise ValueError(f"{group!r} is not one of the groups {GROUPS}")
    return place


def as_tensors(arrays: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(values, dtype=torch.float64) for name, values in arrays.items()}


def as_scaling(pairs: Mapping[str, Any]) -> dict[str, list[torch.Tensor]]:
    return {name: [torch.tensor(each, dtype=torch.float64) for each in pair] for name, pair in pairs.items()}
