"""The `bounds` option, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mxjit.fitting.exact.problem import Problem
from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.model.solution import flattened, unflattened


class Ends(NamedTuple):
    """A parameter's bounds that need no check. Where the two are equal, the entry is held."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Box:
    """Each entry's bounds, infinite where it has none."""

    low: Array
    high: Array

    @property
    def bounded(self) -> Array:
        return np.asarray(np.isfinite(self.low) | np.isfinite(self.high))

    @property
    def held(self) -> Array:
        return np.asarray(self.low == self.high)

    def clip(self, theta: Array) -> Array:
        return np.asarray(np.clip(theta, self.low, self.high))

    def touches(self, theta: Array) -> Array:
        return np.asarray((theta <= self.low) | (theta >= self.high))

    def stops(self, theta: Array, move: Array) -> Array:
        """Which entries lie on a bound that the move does not lead away from."""
        return np.asarray(((theta <= self.low) & (move <= 0)) | ((theta >= self.high) & (move >= 0)))

    def only(self, entries: Array) -> Box:
        return Box(self.low[entries], self.high[entries])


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


def holding(problem: Problem, values: Mapping[int, float]) -> Problem:
    """The problem with some entries, given by their numbers, held at these values."""
    box, shapes = box_of(problem.program, problem.bounds), problem.program.shapes("param")
    box.low[list(values)] = box.high[list(values)] = list(values.values())
    lows, highs = unflattened(box.low, shapes), unflattened(box.high, shapes)
    limited = (name for name in shapes if Box(lows[name], highs[name]).bounded.any())
    return replace(problem, bounds={name: Ends(lows[name], highs[name]) for name in limited})


def _ends(name: str, pair: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    if isinstance(pair, Ends):
        return pair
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
