"""From a formula to a fitted model. The names in `__all__` are public; everything else is internal."""

from __future__ import annotations

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

# In a clone, ir, passes and backends are links to the folders above. Where git has no links, it leaves text files.
if os.path.isfile(os.path.join(__path__[0], "ir")):
    __path__.append(os.path.dirname(__path__[0]))

from mxjit.ir.errors import Error
from mxjit.renamed import Forwarder

if TYPE_CHECKING:
    from mxjit.comparison import compare
    from mxjit.facade import Fit, fit, load
    from mxjit.module import compile
    from mxjit.module.benchmark import bench

__all__ = ["Error", "Fit", "bench", "compare", "compile", "fit", "load"]

# Loaded on first use, so that a run imports only what it needs.
_HOMES = {
    "bench": "module.benchmark",
    "compare": "comparison",
    "compile": "module",
    "Fit": "facade",
    "fit": "facade",
    "load": "facade",
}

sys.meta_path.insert(0, Forwarder())


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return importlib.import_module("mxjit.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'mxjit' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"mxjit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
