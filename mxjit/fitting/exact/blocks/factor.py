"""The QR factorisation of a Jacobian that is block diagonal with a border, and the steps that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.linalg import PARTNER_SHARE, Basis, independent, lengths, triangle
from mxjit.fitting.exact.model import ROUNDING
from mxjit.ir.types import Array

# What may be left of a column, relative to its length, for it to count as a combination of others.
TOLERANCE = 1e-11


@dataclass(frozen=True)
class Factor:
    """R at one point, over the entries that no bound holds, with the residuals as a last column."""

    blocks: Blocks
    theta: Array
    predicted: Array
    cost: float
    # The length of the weighted residuals, and the length that rounding alone would give them.
    misses: float
    rounding: float
    # Each group's rows of R: under its own entries, which are zero where an entry repeats others, and then the rest.
    upper: Array
    # The inverse of their square part, with zeros for such entries.
    inverses: Array
    # The last rows, under the shared entries and the residuals.
    lower: Array
    basis: Basis
    is_free: Array

    @staticmethod
    def at(blocks: Blocks, theta: Array) -> Factor:
        order, count = np.argsort(~blocks.is_own, kind="stable"), blocks.own.shape[1]
        predicted, residuals, slopes = blocks.linearise(theta, order)
        is_free = ~_blocked(blocks, theta, slopes * residuals)
        slopes[:count] *= is_free[blocks.own].T.take(blocks.observed, 1)
        slopes[count:] *= is_free[blocks.shared, None]
        sizes, border = np.sqrt(blocks.totals(slopes[:count] ** 2)), lengths(slopes[count:])
        reach = np.sum(np.abs(theta[blocks.own]) * sizes) + np.abs(theta[blocks.shared]) @ border
        rounding = ROUNDING * float(lengths(predicted * blocks.pooled.misfit.root_weights) + reach)

        columns = np.vstack([slopes, residuals])
        upper = np.zeros((len(blocks), count, len(columns)))
        for index, column in enumerate(columns[:count]):  # Gram and Schmidt, in all groups at once
            norms = np.sqrt(blocks.totals(column**2))
            upper[:, index, index] = norms = np.where(norms > TOLERANCE * sizes[:, index], norms, 0)
            column *= np.where(norms > 0, 1 / norms, 0)[blocks.observed]
            upper[:, index, index + 1 :] = shares = blocks.totals(columns[index + 1 :] * column)
            columns[index + 1 :] -= shares.T.take(blocks.observed, 1) * column
        columns[count:-1][lengths(columns[count:-1]) <= TOLERANCE * border] = 0
        lower = triangle(columns[count:])

        is_kept = np.diagonal(upper, axis1=1, axis2=2) > 0
        inverses = np.linalg.inv(np.where(is_kept[:, None], upper[..., :count], np.eye(count))) * is_kept[:, None]
        cost, basis = float(blocks.pooled.misfit.cost(predicted)), independent(lower[:-1, :-1], TOLERANCE)
        misses = float(lengths(residuals))
        return Factor(blocks, theta, predicted, cost, misses, rounding, upper, inverses, lower, basis, is_free)

    @property
    def own_pulls(self) -> Array:
        """For each group, the length by which a step in its own entries would shorten the residuals."""
        return lengths(self.upper[..., -1])

    @property
    def shared_pull(self) -> Array:
        return self.basis.solve(self.lower[:, self.basis.kept].T @ self.lower[:, -1], transposed=True)

    def shared_step(self, damping: float = 0.0) -> Array:
        """What to add to the shared entries, if the groups' own follow them."""
        step, kept = np.zeros(len(self.blocks.shared)), self.basis.kept
        sizes = lengths(self.basis.factor.T)
        system = np.vstack([self.basis.factor / sizes, np.sqrt(damping) * np.eye(len(kept))])
        step[kept] = -np.linalg.lstsq(system, np.pad(self.shared_pull, (0, len(kept))), rcond=0)[0] / sizes
        return step

    def following(self, shared_step: Array) -> Array:
        """Each group's own entries after a Gauss-Newton step, given that of the shared ones."""
        return np.asarray(self.theta[self.blocks.own] - self._absorbed @ np.append(shared_step, 1))

    def root(self) -> Any:
        """The inverse of R as a sparse matrix, with a row for each entry of `theta` and a column for each kept."""
        own, shared, kept = self.blocks.own, self.blocks.shared, self.basis.kept
        size, inverse = len(self.theta), self.basis.inverse()
        border = np.zeros((size, len(kept)))
        border[shared[kept]], border[own] = inverse, -self._absorbed[..., kept] @ inverse
        rows, columns = (each.ravel() for each in np.broadcast_arrays(own[..., None], own[:, None]))
        diagonal = scipy.sparse.csc_array((self.inverses.ravel(), (rows, columns)), (size, size))
        return scipy.sparse.hstack([diagonal[:, own[self._is_kept]], scipy.sparse.csc_array(border)], format="csr")

    def repeats(self) -> dict[int, list[int]]:
        """Each free entry that the data cannot determine, with those that can stand in for it."""
        own, shared, count = self.blocks.own, self.blocks.shared, self.blocks.own.shape[1]
        shares = np.abs(self.inverses @ self.upper[..., :-1]) * lengths(self.upper[..., :count].mT)[..., None]

        def partners(groups: int | slice, column: int) -> list[int]:
            found = shares[groups, :, column]
            return list(own[groups][found > PARTNER_SHARE * found.max()].tolist())

        repeats = {int(own[group, index]): partners(group, index) for group, index in np.argwhere(~self._is_kept)}
        for index, others in self.basis.repeats.items():
            repeats[int(shared[index])] = shared[others].tolist() or partners(slice(None), count + index)
        return {entry: others for entry, others in repeats.items() if self.is_free[entry]}

    @property
    def _is_kept(self) -> Array:
        return np.asarray(np.diagonal(self.upper, axis1=1, axis2=2) > 0)

    @property
    def _absorbed(self) -> Array:
        """The change in a group's own entries that does most like each shared entry, and like the residuals."""
        return np.asarray(self.inverses @ self.upper[..., self.blocks.own.shape[1] :])


def _blocked(blocks: Blocks, theta: Array, pulls: Array) -> Array:
    """Which entries are pushed against their bounds. `pulls` has each observation's share of the gradient."""
    gradient, count = np.zeros(len(theta)), blocks.own.shape[1]
    gradient[blocks.own], gradient[blocks.shared] = blocks.totals(pulls[:count]), pulls[count:].sum(1)
    return blocks.box.stops(theta, -gradient)
