"""The `bounds` option, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.model.solution import flattened


@dataclass(frozen=True)
class Box:
    """Each entry's bounds, infinite where it has none."""

    low: Array
    high: Array

    @property
    def bounded(self) -> Array:
        return np.asarray(np.isfinite(self.low) | np.isfinite(self.high))

    def clip(self, theta: Array) -> Array:
        return np.asarray(np.clip(theta, self.low, self.high))

    def touches(self, theta: Array) -> Array:
        return np.asarray((theta <= self.low) | (theta >= self.high))


def checked_bounds(program: Program, bounds: Mapping[str, Any] | None) -> dict[str, tuple[Array, Array]]:
    """The lowest and highest values of each parameter that has bounds, in its own shape."""
    shapes = program.shapes("param")
    if not isinstance(bounds, Mapping | None):
        raise OptionError("bounds must map parameters to pairs", help="write bounds={'k': (0, None)}")
    for name in bounds or ():
        if name not in shapes:
            hint = suggestion(name, shapes, "parameters")
            raise OptionError(f"bounds names {name}, which is not a parameter", help=hint)
    return {name: _ends(name, pair, shapes[name]) for name, pair in (bounds or {}).items()}


def box_of(program: Program, bounds: Mapping[str, Any] | None) -> Box:
    ends = {name: _ends(name, (None, None), shape) for name, shape in program.shapes("param").items()}
    ends |= checked_bounds(program, bounds)
    return Box(*(flattened({name: pair[side] for name, pair in ends.items()}) for side in (0, 1)))


def _ends(name: str, pair: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    try:
        low, high = (
            np.broadcast_to(np.asarray(open_end if end is None else end, np.float64), shape)
            for end, open_end in zip(pair, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise OptionError(
            f"the bounds of {name} must be a pair (low, high), not {pair!r}", help="an open end is None"
        ) from None
    if not (low < high).all():
        advice = f"to fix {name}, give it in constants" if (low == high).all() else "write (low, high)"
        raise OptionError(f"the bounds of {name} leave it no room: {pair!r}", help=advice)
    return low, high
