"""Least squares for a formula that is linear in its parameters: QR, refined in extended precision."""

from __future__ import annotations

import itertools

import numpy as np

from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.ending import block_ending, polished
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.choice import large_table
from mxjit.fitting.exact.ending import Ending, Reached, barely_determined
from mxjit.fitting.exact.linalg import Basis, bounded_solve, independent, lengths, triangle
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, not_finite
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir.types import Array

# Up to this many multiplications, the factorisation itself is done in extended precision.
EXTENDED_WORK = 2e7
# What may be left of a column, relative to its length, for it still to count as a combination of others. The first
# is the rounding of float64 data, and the second that of a float64 factorisation.
EXTENDED_TOLERANCE = 1e-15
TOLERANCE = 1e-12
MAX_REFINEMENTS = 8
LINEAR_ADVICE = "leave those rows out, or change the formula"


def lstsq(problem: Problem, model: Model, box: Box, reached: Reached) -> Ending:
    if form := large_table(problem.program, problem.loss):
        blocks = Blocks.of(problem, form, box)
        if not np.isfinite(blocks.predict(np.ones(model.size))).all():
            one = blocks.pooled.model
            raise not_finite([one.result], one.at(blocks.pooled.data, np.ones(one.size)), LINEAR_ADVICE)
        return block_ending(problem, polished(blocks, box.clip(np.zeros(model.size))))
    misfit = Misfit.of(problem)
    extended = len(misfit.target) * model.size**2 <= EXTENDED_WORK
    dtype = np.longdouble if extended else np.float64
    data, entries = model.bind(problem.inputs, dtype), range(model.size)
    (offsets,), (columns,) = model.linearise(model.at(data, np.zeros(model.size)), entries, 1, len(problem), dtype)
    if not (np.isfinite(offsets).all() and np.isfinite(columns).all()):
        raise not_finite([model.result, *model.slopes(entries)[0]], model.at(data, np.ones(model.size)), LINEAR_ADVICE)
    varies = np.ptp(columns, axis=1) > 0
    target = (misfit.target - offsets) * misfit.root_weights
    columns *= misfit.root_weights

    theta = np.zeros(len(columns), np.longdouble)
    if box.bounded.any():
        factor = triangle(np.vstack([columns, target]))
        found = bounded_solve(factor[:, :-1], factor[:, -1], box.low, box.high)
        theta[:] = np.where(box.touches(found) | box.bounded, found, 0)
    # Of collinear columns the last is dropped, and that should not be the intercept.
    order = sorted(np.flatnonzero(~box.touches(theta)).tolist(), key=lambda entry: bool(varies[entry]))
    precise = extended and np.finfo(dtype).eps < np.finfo(np.float64).eps
    basis = independent(triangle(columns[order]), EXTENDED_TOLERANCE if precise else TOLERANCE, order)
    residuals = _refine(columns, target, theta, basis, reached)

    root = np.zeros((len(columns), len(basis.kept)))
    root[basis.kept] = basis.inverse()
    predicted = np.asarray(misfit.target - residuals / misfit.root_weights, np.float64)
    solved, noise = box.clip(theta.astype(np.float64)), float(lengths(residuals)) / np.sqrt(len(residuals))
    notes = list(barely_determined(solved, root * noise, entry_names(problem)))
    return Ending(solved, predicted, misfit, root, repeats=basis.repeats, notes=notes)


def _refine(columns: Array, target: Array, theta: Array, basis: Basis, reached: Reached) -> Array:
    """Solve for the kept entries of `theta` in place, and give the residuals.

    Each step solves the normal equations through R, for a gradient that is summed in extended precision. That wins
    back the digits which QR alone loses when the residuals are large.
    """
    residuals = target - _combined(columns, theta)
    first = previous = np.inf
    for _ in range(MAX_REFINEMENTS):
        gradient = np.array([columns[entry] @ residuals for entry in basis.kept], np.float64)
        along = basis.solve(gradient, transposed=True)
        size = float(lengths(along))
        if size >= previous or size < 1e-17 * first < np.inf:
            break
        theta[basis.kept] += basis.solve(along)
        reached(theta.astype(np.float64))
        residuals = target - _combined(columns, theta)
        first, previous = size if first == np.inf else first, size
    return np.asarray(residuals)


def _combined(columns: Array, theta: Array) -> Array:
    total = np.zeros(columns.shape[1], np.longdouble)
    for start, entry in itertools.product(range(0, len(total), BLOCK_ROWS), np.flatnonzero(theta)):
        total[start : start + BLOCK_ROWS] += theta[entry] * columns[entry, start : start + BLOCK_ROWS]
    return total
