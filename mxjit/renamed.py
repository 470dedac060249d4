"""Where the classes that a release's pickles name have gone, so that a stored module, fit or estimator still loads."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

# By the module that a pickle names and that is no more: the present module of each name in it.
MOVED = {
    "program": {"Init": "model.program", "Program": "model.program"},
    "solvers.solution": {"Solution": "fitting.exact.solution"},
    "training.folding": {"Scaling": "fitting.folding"},
    "training.recipe": {"AdamRecipe": "fitting.recipe", "Recipe": "fitting.recipe"},
    "training.result": {"Fit": "fitting.result", "Record": "fitting.result"},
    "training.schedule": {"Schedule": "fitting.schedule"},
    "training.scores": {"Score": "fitting.scores"},
}


class _Forwarding(ModuleType):
    def __getattr__(self, name: str) -> Any:
        home = MOVED.get(self.__name__.removeprefix("mxjit."), {}).get(name)
        if home is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"mxjit.{home}"), name)


def forward_old_modules() -> None:
    """Python imports `mxjit` before any module in it, and then finds these, and their packages, already loaded."""
    for old in MOVED:
        for name in (old.partition(".")[0], old):
            sys.modules.setdefault(f"mxjit.{name}", _Forwarding(f"mxjit.{name}"))
