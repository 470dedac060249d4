"""What a solver is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.program import Program


@dataclass(frozen=True)
class Problem:
    """A formula and complete rows, in the user's own units: the solvers do their own scaling."""

    program: Program
    # Each data input in float64 with rows first, and each constant as it is.
    inputs: Mapping[str, Array]
    # Rows first: numbers, 0 or 1 under `bce`, class numbers under `cross_entropy`.
    target: Array
    # A Huber threshold of NaN is estimated from the noise.
    loss: Loss
    # Each row's weight. A row of weight zero counts for nothing.
    weights: Array | None = None
    # Each row's standard deviation. It is taken as known, so the errors are not rescaled by the scatter.
    sigma: Array | None = None
    # The user's `init` and `bounds` options, unchecked. Bounds map a name to (low, high), with None for an open end.
    init: str | Mapping[str, Any] | None = None
    bounds: Mapping[str, Any] | None = None
    seed: int = 0
    # For tables and messages: what the entries of each vector input are called, the classes and the targets.
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    classes: Sequence[str] = ()
    targets: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.target)

    def rows(self, chosen: Array | slice) -> Problem:
        """The same problem on some of its rows."""
        data = self.program.shapes("data")
        return replace(
            self,
            inputs={name: value[chosen] if name in data else value for name, value in self.inputs.items()},
            target=self.target[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            sigma=None if self.sigma is None else self.sigma[chosen],
        )
