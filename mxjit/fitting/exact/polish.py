"""Take one candidate to the bottom of its optimum on every row, to the last digits that the data hold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.landscape import Landscape, Linearisation
from mxjit.fitting.exact.linalg import Basis, bounded_solve, independent, lengths, triangle
from mxjit.fitting.exact.misfit import LEAST_SQUARES, Misfit
from mxjit.fitting.exact.model import BLOCK_ROWS, finite_slopes
from mxjit.fitting.exact.thresholds import slide_thresholds
from mxjit.ir.types import Array

MAX_EVALUATIONS = 600
MAX_FINAL_STEPS = 60
# On many rows, fewer steps are allowed: about this many rows may be evaluated in all.
ROW_BUDGET = 3e7
# What may be left of a column of the Jacobian, relative to its length, for it to count as a combination of others.
TOLERANCE = 1e-12
# The same where solves make the slopes less precise.
LOOSEST_TOLERANCE = 1e-8
# Beyond this, the length of a column would overflow.
LARGEST_SLOPE = 1e303
# How many of the rows nearest to the curve are free to change sides in a step under a loss with a corner.
CORNER_ROWS = 2000
MAX_CORNER_STEPS = 10
# A descent in C has done its work if a full step would be shorter than this share of the residuals.
SETTLED = 1e-9


@dataclass(frozen=True)
class Local:
    """The least-squares problem for a step from one point, over the entries that no bound holds."""

    theta: Array
    predicted: Array
    cost: float
    basis: Basis
    # The residuals' components along the basis: a full step would lower the cost by their sum of squares.
    pull: Array
    # The length of the weighted residuals, and the length that rounding alone would give them.
    misses: float
    rounding: float
    landscape: Landscape

    @cached_property
    def slopes(self) -> Array:
        """Unweighted, with a row for each entry."""
        return self.landscape.model.linearise_one(self.landscape.data, self.theta, self.landscape.rows)[1]


def examine(landscape: Landscape, theta: Array, idle: Array | None = None) -> Local:
    """The `idle` entries count as having no effect."""
    misfit, roots = landscape.misfit, landscape.misfit.root_weights
    if reduced := _reduced(landscape, theta):
        predicted, cost, weighted, residuals = reduced
    else:
        predicted, slopes = landscape.model.linearise_one(landscape.data, theta, landscape.rows)
        cost, (roots, residuals) = float(misfit.cost(predicted)), misfit.parabolas(predicted)
        weighted = slopes * roots
    weighted = np.clip(np.nan_to_num(weighted), -LARGEST_SLOPE, LARGEST_SLOPE)
    if idle is not None:
        weighted[idle] = 0
    # Of entries with one effect the last is dropped, and that should be one that had to be searched for.
    free = [
        entry
        for entry in (*landscape.model.linear, *landscape.model.nonlinear)
        if not landscape.box.touches(theta)[entry]
    ]
    precision = landscape.model.precision
    basis = independent(triangle(weighted[free]), np.clip(precision, TOLERANCE, LOOSEST_TOLERANCE), free)
    pull = basis.solve(weighted[basis.kept] @ residuals, transposed=True)
    rounding = precision * float(lengths(predicted * roots) + np.abs(theta) @ lengths(weighted))
    return Local(theta, predicted, cost, basis, pull, float(lengths(residuals)), rounding, landscape)


def _reduced(landscape: Landscape, theta: Array) -> tuple[Array, float, Array, Array] | None:
    """On many rows: the predictions, the cost, and the weighted slopes and residuals as the columns of their R."""
    if landscape.rows <= BLOCK_ROWS or not (landscape.misfit.is_squared and landscape.native):
        return None
    predicted = np.empty(len(landscape.misfit.target))
    (factor,), (cost,) = landscape.native.factors(theta[None], range(len(theta)), predicted=predicted)
    return (predicted, float(cost), factor.T[:-1], factor.T[-1]) if np.isfinite(cost) else None


def polish(landscape: Landscape, theta: Array) -> Local:
    if landscape.model.thresholds:
        theta = slide_thresholds(landscape, theta)
    if not landscape.misfit.is_squared:
        # Near their optimum, linear programs take a few steps where a descent takes hundreds.
        local, settled = _finish_at_corner(landscape, examine(landscape, theta))
        if settled and not local.basis.repeats and not landscape.box.touches(local.theta).any():
            return local
        if landscape.model.linear and landscape.model.nonlinear:
            theta = _reweighted(landscape, theta)
        theta = descend(landscape, theta[None], allowed_steps(landscape, MAX_EVALUATIONS), 1e-15)[0][0]
        return _finish_at_corner(landscape, examine(landscape, theta))[0]
    if landscape.native:
        found = descend(landscape, theta[None], allowed_steps(landscape, MAX_EVALUATIONS), 0.0)[0][0]
        local = examine(landscape, found)
        # A bound that a step has only just reached may not be one that holds the optimum back.
        if lengths(local.pull) <= SETTLED * local.misses + local.rounding and not landscape.box.touches(found).any():
            return local if landscape.rows > BLOCK_ROWS else finish(landscape, local)
    theta = _trust_region(landscape, theta)
    if landscape.box.bounded.any():
        theta = _onto_bounds(landscape, _trust_region(replace(landscape, projecting=False), theta))
    return finish(landscape, examine(landscape, theta))


def allowed_steps(landscape: Landscape, most: int) -> int:
    return int(np.clip(ROW_BUDGET / len(landscape.misfit.target), 30, most))


def _reweighted(landscape: Landscape, theta: Array) -> Array:
    """Solve the least-squares problems that touch the loss, one after another.

    These have the linear entries projected out, so they can follow a valley as curved as that of `a e^{kx}` over years.
    """
    misfit, predicted = landscape.misfit, landscape.predict(theta[None])[0]
    for _ in range(allowed_steps(landscape, MAX_EVALUATIONS) // 10):
        roots, residuals = misfit.parabolas(predicted)
        touching = Misfit(LEAST_SQUARES, predicted - finite_slopes(residuals / roots), roots**2, np.ones_like(roots))
        trial = descend(replace(landscape, misfit=touching), theta[None], 4)[0]
        cost, following = misfit.cost(predicted), landscape.predict(trial)[0]
        if not misfit.cost(following) < cost - 1e-9 * abs(cost):
            break
        theta, predicted = trial[0], following
    return theta


def _trust_region(landscape: Landscape, theta: Array) -> Array:
    """SciPy's trust-region method on the moving entries."""
    import scipy.optimize

    box, is_free = landscape.box, ~landscape.box.held[landscape.moving]
    moving = landscape.moving[is_free]
    latest: dict[bytes, Linearisation] = {}

    def local(point: Array) -> Linearisation:
        if point.tobytes() not in latest:
            full = theta.copy()
            full[moving] = point
            latest.clear()
            latest[point.tobytes()] = landscape.linearise(full[None])
        return latest[point.tobytes()]

    first = local(theta[moving])
    effects = lengths(first.slopes[0, is_free])
    if not (0 < first.cost[0] < np.inf and effects.any()):
        return np.asarray(first.theta[0]) if np.isfinite(first.cost[0]) else theta
    # SciPy's tolerances and margins are absolute in places, so it is shown numbers of about one.
    unit = np.sqrt(first.cost[0])
    sizes = np.where(theta[moving] != 0, np.abs(theta[moving]), unit / np.where(effects > 0, effects, unit))
    scale = 2.0 ** np.round(np.log2(sizes))

    def residuals(point: Array) -> Array:
        return np.asarray(local(point * scale).residuals[0] / unit)

    def jacobian(point: Array) -> Array:
        return np.asarray(local(point * scale).slopes[0, is_free].T * (scale / unit))

    try:
        found = scipy.optimize.least_squares(
            residuals,
            theta[moving] / scale,
            jacobian,
            bounds=(box.low[moving] / scale, box.high[moving] / scale),
            x_scale="jac",
            ftol=1e-12,
            xtol=1e-15,
            gtol=None,
            max_nfev=allowed_steps(landscape, MAX_EVALUATIONS),
        )
    except (ValueError, np.linalg.LinAlgError):  # a Jacobian that overflowed, or a bound outside the domain
        return np.asarray(first.theta[0])
    last = local(found.x * scale)
    return np.asarray((last if last.cost[0] <= first.cost[0] else first).theta[0])


def _onto_bounds(landscape: Landscape, theta: Array) -> Array:
    """Put entries exactly on the bounds that hold them back. The trust-region method only comes close."""
    box, local = landscape.box, replace(landscape, projecting=False).linearise(theta[None])
    if not np.isfinite(local.cost[0]):
        return theta
    factor = triangle(np.concatenate([local.slopes[0], -local.residuals]))
    step = bounded_solve(factor[:, :-1], factor[:, -1], box.low - theta, box.high - theta)
    edge = np.where(step <= box.low - theta, box.low, np.where(step >= box.high - theta, box.high, np.nan))
    allowed = landscape.cost(theta[None])[0] * (1 + 1e-9)  # a solve with sensitivities would differ by more
    for others in (box.clip(theta + step), theta):
        trial = np.where(np.isnan(edge), others, edge)
        if landscape.cost(trial[None])[0] <= allowed:
            return trial
    return theta


def finish(landscape: Landscape, local: Local) -> Local:
    """Plain Gauss-Newton steps for as long as they shrink.

    The cost is flat to rounding within the square root of the precision, so steps that must lower it stop there.
    """
    for _ in range(allowed_steps(landscape, MAX_FINAL_STEPS)):
        size = lengths(local.pull)
        if not size > 1e-12 * local.misses:
            break
        theta = local.theta.copy()
        theta[local.basis.kept] -= local.basis.solve(local.pull)
        following = examine(landscape, landscape.box.clip(theta))
        no_worse = following.misses <= local.misses * (1 + 1e-12) + local.rounding / 10
        if not (no_worse and lengths(following.pull) < 0.97 * size):
            break
        local = following
    return local


def _finish_at_corner(landscape: Landscape, local: Local) -> tuple[Local, bool]:
    """Under a loss with a corner the optimum passes through some rows. Linear programs find which.

    Also whether they came to rest at the point returned.
    """
    import scipy.optimize

    misfit = landscape.misfit
    sides = misfit.corner(local.predicted)
    if sides is None or not local.basis.kept or not np.isfinite(local.cost):
        return local, False
    # A step along a curved valley may climb its side, and the next comes down again, so the best point is kept.
    best = local
    for _ in range(MAX_CORNER_STEPS):
        gaps = misfit.target - local.predicted
        near = np.zeros(len(gaps), bool)
        near[np.argsort(np.abs(gaps))[:CORNER_ROWS]] = True
        columns = local.basis.solve(local.slopes[local.basis.kept], transposed=True)
        size, unit = np.abs(columns).max(1), np.abs(gaps[near]).max() or 1.0
        columns /= size[:, None]
        if not np.isfinite(columns).all():
            break
        force = np.abs(sides * misfit.weights).mean()
        found = scipy.optimize.linprog(
            gaps[near] / unit,
            A_eq=columns[:, near],
            b_eq=-columns[:, ~near] @ (misfit.slopes(local.predicted) * misfit.weights / force)[~near],
            bounds=(sides * misfit.weights / force).T[near],
        )
        if not found.success:
            break
        theta = local.theta.copy()
        theta[local.basis.kept] += local.basis.solve(found.eqlin.marginals * unit / size)
        previous, local = local.cost, examine(landscape, landscape.box.clip(theta))
        best = min(best, local, key=lambda each: each.cost)
        if not (local.basis.kept and np.isfinite(local.cost)):
            break
        if abs(local.cost - previous) <= 1e-12 * abs(previous):
            return best, local.cost <= best.cost + 1e-12 * abs(previous)
    return best, False
