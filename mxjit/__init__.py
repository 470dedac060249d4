"""From a formula to a fitted model. The names in `__all__` are public; everything else is internal."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mxjit.ir.errors import Error
from mxjit.renamed import forward_old_modules

if TYPE_CHECKING:
    from mxjit.comparison import compare
    from mxjit.fitting import Fit, fit
    from mxjit.module import compile
    from mxjit.outputs.storage import load

__all__ = ["Error", "Fit", "compare", "compile", "fit", "load"]

# Loaded on first use, so that a run imports only what it needs.
_HOMES = {"compare": "comparison", "compile": "module", "Fit": "fitting", "fit": "fitting", "load": "outputs.storage"}

forward_old_modules()


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return importlib.import_module("mxjit.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'mxjit' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"mxjit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
