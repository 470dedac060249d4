"""The formula with the fitted numbers in place of its parameters."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mxjit.ir.errors import FormulaError
from mxjit.ir.types import Array
from mxjit.language.tree import name_of
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import Solution
from mxjit.reading import parse
from mxjit.reading.meaning.desugaring.lookups import with_bracketed_factors
from mxjit.reading.syntax import substitute, to_latex, to_text

FEWEST_DIGITS = 6
MOST_DIGITS = 15
# Rounding may move the curve by this share of its standard error.
ROUNDING_ALLOWED = 0.1


@dataclass(frozen=True)
class FittedFormula:
    text: str
    latex: str


def formula_of(fit: FittedModel) -> FittedFormula | None:
    """With its fixed constants in place too. R's factors are left to the table, which names their terms."""
    if fit.program.terms and fit.levels:
        return None
    values = {**fit.params, **{name: np.array(value) for name, value in fit.record.fixed.items()}}
    names = [
        *fit.program.graph.named_inputs(),
        *values,
        *fit.levels,
        *(source for source, _ in fit.preparation.request.lags.values()),
    ]
    measured = fit.preparation.request.inputs.keys() - fit.preparation.lookups.keys()
    return fitted_formula(
        fit.formula, values, names=names, measured=measured, solution=fit.solution, without=fit.record.derived
    )


def fitted_formula(
    formula: str,
    params: Mapping[str, Array],
    *,
    names: Iterable[str] = (),
    measured: Iterable[str] = (),
    solution: Solution | None = None,
    without: Container[object] = (),
) -> FittedFormula | None:
    """None if a parameter has several entries. `names` are all the formula's symbols, so that it is read as it was.

    Given the `solution`, the numbers have as many digits as it takes for the printed formula to give the same curve.
    `measured` are the inputs that pick no entries. The equations for the names in `without` are left out.
    """
    if any(value.size != 1 for value in params.values()):
        return None
    values = {name: float(value.item()) for name, value in params.items()}
    digits = FEWEST_DIGITS if solution is None else _digits_needed(solution)
    try:
        tree = with_bracketed_factors(parse(formula, names=tuple(names)), values.keys(), measured)
    except FormulaError:  # a stored model outlives the notation that it was written in
        return None
    kept = tuple(each for each in tree.equations if not (each.left and name_of(each.left) in without))
    tree = substitute(replace(tree, equations=kept), values, digits)
    return FittedFormula(to_text(tree, bracketed=False), to_latex(tree))


def _digits_needed(solution: Solution) -> int:
    """Correlated parameters, such as a polynomial's, need far more digits than their own errors suggest."""
    values, errors = solution.values, np.abs(solution.root).max(axis=1, initial=0)
    known = np.isfinite(errors) & (errors > 0)
    for digits in range(FEWEST_DIGITS, MOST_DIGITS):
        change = np.array([float(f"{value:.{digits}g}") for value in values]) - values
        if (np.abs(change) <= 1e-12 * np.abs(values)).all() or not np.isfinite(errors).all():
            return digits
        if known.any():
            units = solution.root[known] / errors[known, None]
            moved = np.linalg.lstsq(units, change[known] / errors[known], rcond=1e-16)[0]
            if np.linalg.norm(moved) <= ROUNDING_ALLOWED:
                return digits
    return MOST_DIGITS
