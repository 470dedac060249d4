"""Triangular factors, and what they say about columns that repeat one another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from mxjit.ir.types import Array

QR_BLOCK_ROWS = 4096
# A column is named as part of a dependency if it carries at least this share of it.
PARTNER_SHARE = 1e-6


def triangle(columns: Array) -> Array:
    """The square R of the QR factorisation of the matrix whose columns are the rows given."""
    if columns.dtype != np.float64:
        return _gram_schmidt(columns.copy())
    size = len(columns)
    factor = np.zeros((size, size))
    step = max(QR_BLOCK_ROWS, 4 * size)
    for start in range(0, columns.shape[1] if size else 0, step):
        stacked = np.concatenate([factor.T, columns[:, start : start + step]], axis=1).T
        factor = np.triu(scipy.linalg.lapack.dgeqrt(min(size, 32), stacked, overwrite_a=True)[0][:size])
    return factor


def _gram_schmidt(columns: Array) -> Array:
    """R in the columns' own precision, which LAPACK lacks, rounded to float64 only at the end."""
    factor = np.zeros((len(columns),) * 2)
    for index, column in enumerate(columns):
        factor[index, index] = norm = np.sqrt(column @ column)
        if norm > 0:
            column /= norm
            factor[index, index + 1 :] = shares = columns[index + 1 :] @ column
            columns[index + 1 :] -= shares[:, None] * column
    return factor


@dataclass(frozen=True)
class Basis:
    """The columns of a matrix that are no combination of earlier ones."""

    kept: list[int]
    # R of the kept columns.
    factor: Array
    # Each other column, with the kept ones of which it is a combination.
    repeats: dict[int, list[int]]

    def solve(self, right: Array, *, transposed: bool = False) -> Array:
        if not self.kept:
            return right
        return scipy.linalg.solve_triangular(self.factor, right, trans="T" if transposed else "N", check_finite=False)

    def inverse(self) -> Array:
        """A solve for the identity would wake BLAS's threads, which then spin for longer than a small fit takes."""
        if not self.kept:
            return np.zeros((0, 0))
        inverse, singular = scipy.linalg.lapack.dtrtri(self.factor)
        return self.solve(np.eye(len(self.kept))) if singular else np.triu(inverse)


def independent(factor: Array, tolerance: float, names: Sequence[int] | None = None) -> Basis:
    """Drop each column that the earlier ones make up to within `tolerance`, whatever the columns' units.

    `factor` is their R, and `names` are the numbers by which to call them.
    """
    kept = list(range(len(factor)) if names is None else names)
    norms = lengths(factor.T)
    factor = factor / np.where(norms > 0, norms, 1)
    scales, repeats, position = list(norms), {}, 0
    while position < len(kept):
        remainder = abs(factor[position, position])
        shares = np.zeros(0)
        if position and remainder < np.sqrt(tolerance):
            shares = np.abs(scipy.linalg.solve_triangular(factor[:position, :position], factor[:position, position]))
        # Rounding in the earlier columns grows with the weights that they are given.
        if remainder > tolerance * max(1, shares.sum()):
            position += 1
            continue
        partners = np.flatnonzero(shares > PARTNER_SHARE * shares.max(initial=0))
        repeats[kept.pop(position)] = [kept[index] for index in partners]
        scales.pop(position)
        factor = _without_column(factor, position)
    return Basis(kept, factor * scales, repeats)


def _without_column(factor: Array, position: int) -> Array:
    if position == len(factor) - 1:
        return factor[:-1, :-1]
    return np.asarray(scipy.linalg.qr_delete(np.eye(len(factor)), factor, position, which="col")[1][:-1])


def lengths(rows: Array) -> Array:
    """The Euclidean norm along the last axis, even where the squares would overflow or vanish."""
    with np.errstate(all="ignore"):
        plain = np.sqrt(np.einsum("...i,...i->...", rows, rows))
    if ((plain > 1e-140) & (plain < 1e140)).all():
        return np.asarray(plain)
    peak = np.abs(rows).max(-1, keepdims=True, initial=0)
    units = rows / np.where(peak > 0, peak, 1)
    return np.asarray(peak[..., 0] * np.sqrt(np.einsum("...i,...i->...", units, units)))


def root_lengths(root: Array) -> Array:
    """The standard errors that a root of the covariance gives. That of a large table is sparse."""
    return lengths(root) if isinstance(root, np.ndarray) else np.sqrt((root**2).sum(axis=1))


def bounded_solve(matrix: Array, right: Array, low: Array, high: Array) -> Array:
    """The least-squares solution within bounds. An entry that a bound holds back equals it exactly."""
    from scipy.optimize import lsq_linear

    if (held := low == high).any():
        values, right = np.where(held, low, 0), right - matrix[:, held] @ low[held]
        values[~held] = bounded_solve(matrix[:, ~held], right, low[~held], high[~held]) if not held.all() else []
        return values
    scale = lengths(matrix.T) / (float(lengths(right)) or 1)
    scale = np.where(scale > 0, scale, 1)
    unit = float(lengths(right)) or 1
    found = lsq_linear(matrix / scale / unit, right / unit, (low * scale, high * scale), method="bvls", tol=1e-14)
    return np.where(found.active_mask < 0, low, np.where(found.active_mask > 0, high, found.x / scale))
