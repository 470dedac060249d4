"""Pickles name each class by its module. This keeps a stored module, fit or estimator loading after a class moves."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# What a release's pickles say, and what that is now. Both are within mxjit.
MOVED = {
    "data.options.Conventions": "portable.conventions.Conventions",
    "data.splits.Split": "portable.splits.Split",
    "lowering.options.Options": "reading.options.Options",
    "lowering.reading.Reading": "reading.pasted.PastedReading",
    "lowering.targets.Transform": "model.program.Transform",
    "passes.objective.Loss": "model.family.Loss",
    "program.Init": "model.program.Init",
    "program.Program": "model.program.Program",
    "solvers.solution.Solution": "model.solution.Solution",
    "training.folding.Scaling": "model.recipe.Scaling",
    "training.recipe.AdamRecipe": "model.recipe.AdamRecipe",
    "training.recipe.Recipe": "model.recipe.Recipe",
    "training.result.Fit": "facade.Fit",
    "training.result.Record": "model.fitted.Record",
    "training.schedule.Schedule": "model.recipe.Schedule",
    "training.scores.Score": "model.scores.Score",
}
_OLD_MODULES = {f"mxjit.{old[:end]}" for old in MOVED for end, char in enumerate(old) if char == "."}


class Forwarder:
    """An import hook that lets each old module answer for the names that left it. One that is gone comes back empty."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if not isinstance(finder, Forwarder))
        spec: Any = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec.loader.create_module = self.create_module
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_moved, spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


def _moved(module: str, name: str) -> Any:
    if (new := MOVED.get(f"{module}.{name}".removeprefix("mxjit."))) is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, name = new.rpartition(".")
    return getattr(importlib.import_module(f"mxjit.{home}"), name)
