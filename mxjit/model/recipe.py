"""What shaped a fit besides its formula and its rows, kept so that an exported script can train in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mxjit.ir.types import Array
from mxjit.portable.schedules import rate_share
from mxjit.portable.splits import Split as SplitRule

# In place of a header, which is never empty: the values came as an array, and are not kept.
AN_ARRAY = ""


@dataclass(frozen=True)
class Scaling:
    """scaled = (value - shift) / scale. Both broadcast against one sample's value, and scale is positive."""

    shift: Array
    scale: Array

    def applied(self, values: Array) -> Array:
        return np.asarray((values - self.shift) / self.scale)

    def inverted(self) -> Scaling:
        return Scaling(-self.shift / self.scale, 1 / self.scale)


@dataclass(frozen=True)
class Schedule:
    """The learning rate over the course of a run."""

    kind: str
    peak: float
    # The aim is the optimum itself, as for an exact solver, so the last epoch is kept whatever the validation loss.
    settles: bool = False

    def rate(self, start: float, end: float) -> float:
        """The rate for the stretch of a run between these shares of it."""
        return self.peak * rate_share(self.kind, start, end)


@dataclass(frozen=True)
class AdamRecipe:
    epochs: int
    rows_per_update: int
    schedule: Schedule
    patience: int | None
    clip: float
    weight_decay: float
    # The units that Adam worked in.
    inputs: Mapping[str, Scaling]
    target: Scaling | None = None
    # The starting values that the user gave, in those units.
    init: Mapping[str, Array] = field(default_factory=dict)
    xavier: bool = False


@dataclass(frozen=True)
class Recipe:
    split: SplitRule
    validation: float = 0.0
    test: float = 0.0
    # A header or AN_ARRAY; sigma may also be one number.
    sample_weight: str | None = None
    sigma: str | float | None = None
    # One weight for each class, unless they are balanced on the training rows.
    class_weights: list[float] | None = None
    balanced: bool = False
    # Each bounded parameter's lowest and highest values.
    bounds: Mapping[str, tuple[Array, ...]] = field(default_factory=dict)
    # Huber's threshold was measured on the rows.
    open_threshold: bool = False
    adam: AdamRecipe | None = None
    # The formula in columns that gave the array of weights.
    weight_formula: str | None = None
