"""What Adam and the exact solvers both hand back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.recipe import AdamRecipe
from mxjit.model.scores import Outcomes
from mxjit.model.solution import Solution

SCORED_IN_HASTE = "To answer at once, a stopped run may be scored on a sample of the rows."


@dataclass(frozen=True)
class Trained:
    # In float64 and the file's units.
    params: Mapping[str, Array]
    # With Huber's threshold settled.
    loss: Loss
    backend: str
    # By the rows that they come from: training, validation, cross-validation, test.
    outcomes: Mapping[str, Outcomes]
    # Phrases for the summary, on how the run went and why it ran where it did.
    account: Sequence[str]
    history: Mapping[str, list[float]]
    # Whole sentences: things to know, and things to be warned of.
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()
    # From an exact solver, and from Adam.
    solution: Solution | None = None
    adam: AdamRecipe | None = None
    stopped: bool = False
    statistics: Mapping[str, Array] = field(default_factory=dict)
