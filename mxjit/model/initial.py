"""Starting values of parameters, drawn with NumPy so that every back end starts alike."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.types import Array
from mxjit.model.program import Init, Program

InitOption: TypeAlias = str | Mapping[str, Any] | None

SCHEMES = ("kaiming", "xavier")


def resolve_seed(seed: int | None) -> int:
    """The given seed; else one from torch's generator, so that `torch.manual_seed` is followed; else a fresh one."""
    if seed is not None:
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise OptionError(f"seed must be a whole number from 0 up, not {seed!r}")
        return int(seed)
    torch = sys.modules.get("torch")
    if torch is not None:
        return int(torch.randint(2**31, (), device="cpu"))
    return int(np.random.default_rng().integers(2**31))


def initial_values(program: Program, seed: int, init: InitOption = None) -> dict[str, Array]:
    """A float64 array for each parameter. `init` is a scheme's name, or values for some of the parameters."""
    if not (init is None or isinstance(init, Mapping) or init in SCHEMES):
        raise OptionError(f"init must be 'kaiming', 'xavier' or a dict of starting values, not {init!r}")
    rng = np.random.default_rng(seed)
    shapes = program.shapes("param")
    values = {name: _draw(program.inits[name], shape, init == "xavier", rng) for name, shape in shapes.items()}
    for name, value in init.items() if isinstance(init, Mapping) else ():
        if name not in shapes:
            hint = suggestion(name, shapes, "parameters")
            raise OptionError(f"init names {name}, which is not a parameter", help=hint)
        values[name] = _given(name, value, shapes[name])
    return values


def initial_statistics(program: Program) -> dict[str, Array]:
    return {name: np.full(shape, program.inits[name].value) for name, shape in program.shapes("statistic").items()}


def _draw(init: Init, shape: tuple[int, ...], xavier: bool, rng: np.random.Generator) -> Array:
    if init.kind == "fill":
        return np.full(shape, init.value, np.float64)
    if init.kind == "normal":
        return np.asarray(rng.normal(0, init.value, shape))
    if not xavier:
        bound = 1 / math.sqrt(init.fan_in)  # what nn.Linear's Kaiming initialisation comes to
    else:
        bound = math.sqrt(6 / (init.fan_in + init.fan_out)) if init.kind == "weight" else 0.0
    return np.asarray(rng.uniform(-bound, bound, shape))


def _given(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"the starting value of {name} is not a number or an array: {value!r}") from None
    if not np.isfinite(array).all():
        raise OptionError(f"the starting value of {name} is not finite")
    if array.ndim and array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise OptionError(f"the starting value of {name} has shape {array.shape}, but {name} has shape {shape}")
    return array.reshape(shape).copy() if array.ndim else np.full(shape, array)
