"""The options of `compile`, checked before anything is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from mxjit.backends import choice
from mxjit.ir.errors import OptionError, suggestion
from mxjit.model.family import Loss
from mxjit.model.initial import SCHEMES, InitOption
from mxjit.reading.syntax import canonical_name

BACKENDS = ("auto", *choice.BACKENDS)
DTYPES = {name: getattr(torch, name) for name in ("float32", "float64", "bfloat16", "float16")}


@dataclass(frozen=True)
class Options:
    """How a module's graphs are built and run."""

    backend: str
    stabilize: bool
    # What `loss` computes, if not the loss that the formula's last activation calls for.
    loss: Loss | None = None

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            hint = suggestion(self.backend, BACKENDS, "back ends")
            raise OptionError(f"there is no back end called {self.backend!r}", help=hint)


def checked_dtype(dtype: Any) -> torch.dtype:
    """The dtype, given as torch or NumPy has it, or by name."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in DTYPES:
        raise OptionError(f"dtype must be a floating type, not {name}", help=suggestion(name, DTYPES, "types"))
    found: torch.dtype = DTYPES[name]
    return found


def checked_device(device: torch.device | str | None) -> torch.device | None:
    try:
        return None if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # torch raises all of these
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise OptionError(f"the device {device!r} cannot be used: {reason}", help='try device="cpu"') from None


def checked_functions(functions: Any) -> dict[str, Callable[..., Any]]:
    if not isinstance(functions, Mapping | None):
        raise OptionError("functions must be a dict of modules or callables by name", help='as in {"Encoder": module}')
    for name, function in (functions or {}).items():
        if not isinstance(name, str):
            raise OptionError(f"the name of a function must be text, not {name!r}")
        if isinstance(function, type):
            raise OptionError(f"functions gives {name} a class", help=f"make one, as in {function.__name__}(...)")
        if not callable(function):
            raise OptionError(f"functions gives {name} a {type(function).__name__}, which cannot be called")
    return dict(functions or {})


def check_init(init: InitOption, parameters: Sequence[str]) -> InitOption:
    """`init` with the formula's own spelling of each name. Shapes can only be checked once they are known."""
    if not isinstance(init, Mapping):
        if init is not None and not (isinstance(init, str) and init in SCHEMES):
            raise OptionError(f"init must be 'kaiming', 'xavier' or a dict of starting values, not {init!r}")
        return init
    values = {name if name in parameters else canonical_name(str(name)): value for name, value in init.items()}
    for name in values:
        if name not in parameters:
            hint = suggestion(name, parameters, "parameters")
            raise OptionError(f"init names {name}, which is not a parameter", help=hint)
    return values
