"""The formula's constraints as a fit takes them: those on one parameter are its bounds."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mxjit.fitting.options import FitOptions
from mxjit.ir.errors import FormulaError, pointing_into
from mxjit.model.program import Program
from mxjit.model.solution import Solver
from mxjit.reading import Reading


def with_written_bounds(reading: Reading, options: FitOptions) -> FitOptions:
    """Where `bounds` limits the same parameter, both hold."""
    limits = [(each, ends) for each in reading.constraints if (ends := each.ends)]
    if not limits or not isinstance(options.bounds, Mapping | None):
        return options
    bounds = dict(options.bounds or {})
    for constraint, (lowest, highest) in limits:
        (name,) = constraint.parameters
        with suppress(TypeError, ValueError):  # what is no pair is reported with the other faults of `bounds`
            low, high = bounds.get(name, (None, None))
            bounds[name] = np.fmax(np.array(low, float), lowest), np.fmin(np.array(high, float), highest)
            if not np.all(np.less(*bounds[name])):
                with pointing_into(reading.formula):
                    raise FormulaError(f"with its other limits, this leaves {name} no room", at=constraint.span)
    return replace(options, bounds=bounds)


def check_constraints(program: Program, solver: Solver) -> None:
    for each in program.couplings if solver == "adam" else ():
        with pointing_into(program.formula):
            raise FormulaError(
                f"Adam can keep a parameter within limits, but cannot keep {each.text}",
                at=each.span,
                help="build it into the formula: for a > b, write b + d in place of a, and d > 0",
            )
