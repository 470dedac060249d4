"""The loss over a batch of candidate parameters, with the linear ones solved for (variable projection)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxjit.backends.native.descents import Descents
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.compiled import descents_of
from mxjit.fitting.exact.evaluator import Values, compute, rows_of
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.misfit import LEAST_SQUARES, Misfit
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, finite_slopes
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.portable.indices import spread

# A search runs on a sample of the rows, and its finalists are compared on a larger one.
PROBE_ROWS = 300
FINAL_ROWS = 10_000
# Candidates are taken in batches of about this many observations in all, which stay in the processor's cache.
BATCH_CELLS = 1 << 13
# Damping of the linear solve, relative to each column's size, so that two equal terms do not make it singular.
RIDGE = 1e-13
# What is left of a slope that the linear terms make up wholly, relative to its length.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Linearisation:
    """For each candidate, a least-squares problem for the next step of the moving entries."""

    theta: Array
    cost: Array
    residuals: Array
    slopes: Array


@dataclass(frozen=True)
class Landscape:
    """A model on some rows. Methods take `theta` with a row of entries for each candidate."""

    model: Model
    data: Values
    rows: int
    misfit: Misfit
    box: Box
    # Whether the squared loss is minimised over the linear entries at every point.
    projecting: bool = True

    @cached_property
    def projected(self) -> list[int]:
        return self.model.linear if self.projecting and self.misfit.is_squared else []

    @cached_property
    def moving(self) -> Array:
        """The entries that a descent has to move itself."""
        return np.array([entry for entry in range(self.model.size) if entry not in self.projected], int)

    @cached_property
    def known(self) -> Values:
        """The data, with the parts of the formula that no candidate changes if the rows are few enough to keep them."""
        parts = self.model.fixed_parts if self.rows <= BLOCK_ROWS else ()
        return self.data | dict(zip(parts, self.model.evaluator(parts, dict(self.data)) if parts else (), strict=True))

    @cached_property
    def columns(self) -> Values:
        return self.model.as_scalars(self.data)

    @cached_property
    def native(self) -> Descents | None:
        """What does the work of `cost`, `completed` and a descent in C, if anything can."""
        return descents_of(self.model, self.data, self.misfit, self.box)

    def scalar_values(self, nodes: Sequence[Node], theta: Array) -> list[Array]:
        """Nodes of the model's scalar form, for one set of entries or a row of them for each candidate."""
        entries = zip(self.model.scalars.parameters, theta if theta.ndim == 1 else theta.T[..., None], strict=True)
        return compute(nodes, self.columns | dict(entries))

    @property
    def squared(self) -> Landscape:
        """The least-squares problem that is most like this one."""
        if self.misfit.loss == LEAST_SQUARES and self.projecting:
            return self
        return self._squared

    @cached_property
    def _squared(self) -> Landscape:
        misfit = self.misfit.with_loss(LEAST_SQUARES)
        if self.misfit.family.is_likelihood:
            misfit = replace(misfit, sigma=np.sqrt(misfit.target + 1))
        return replace(self, misfit=misfit, projecting=True)

    def sample(self, count: int, rng: np.random.Generator) -> Landscape:
        """About `count` rows that stand for all. Unusual rows are favoured, so that a narrow peak is not missed."""
        if self.rows <= 1.5 * count:
            return self
        # One row from each stretch of equal share, which takes no pass over the rows.
        places = (np.arange(count) + rng.random(count)) * (self._shares[-1] / count)
        chosen, times = np.unique(np.searchsorted(self._shares[1:-1], places), return_counts=True)
        return self.on_rows(chosen, times / (count * (self._shares[chosen + 1] - self._shares[chosen])))

    @cached_property
    def _shares(self) -> Array:
        """The running total, from zero to about one, of each row's share of a sample."""
        target = self.misfit.target.reshape(-1, self.rows)
        gaps = target - np.median(target[:, spread(self.rows, BLOCK_ROWS)], axis=1, keepdims=True)
        shares = np.zeros(self.rows + 1)
        own = np.einsum("ij,ij->j", gaps, gaps, out=shares[1:])
        own /= own.max() or 1
        own *= own  # a fourth power, since in squares the noise of many rows would outweigh a narrow peak
        own *= 0.3 / (own.sum() or 1)
        own += 0.7 / self.rows
        return np.cumsum(shares, out=shares)

    def on_rows(self, chosen: Array, weights: Array) -> Landscape:
        width = self.model.width
        observations = (chosen + self.rows * np.arange(width)[:, None]).ravel()
        misfit = self.misfit.subset(observations, np.tile(weights, width))
        return replace(self, data=rows_of(self.data, chosen), rows=len(chosen), misfit=misfit)

    def aiming_at(self, target: Array) -> Landscape:
        return replace(self, misfit=replace(self.misfit, target=target))

    def pinned(self, values: Array) -> Landscape:
        """With each entry held at its value, unless that is NaN."""
        low, high = (np.where(np.isnan(values), end, values) for end in (self.box.low, self.box.high))
        return replace(self, box=Box(low, high))

    def predict(self, theta: Array) -> Array:
        return self.model.predict(self.known, theta, self.rows)

    def cost(self, theta: Array) -> Array:
        if self.native:
            return self.native.descend(theta).cost
        return np.concatenate([self.misfit.cost(self.predict(batch)) for batch in self.batches(theta)])

    def confirmed(self, theta: Array, cost: Array) -> Array:
        """The costs without what they owe to rounding. On a few rows, huge terms that cancel can fit by chance."""
        precise = self.misfit.cost(self.predict(theta.astype(np.longdouble)))
        return np.where(precise > cost + 1e-3 * np.abs(cost), precise, cost)

    def completed(self, theta: Array) -> tuple[Array, Array]:
        """The candidates with their linear entries set by least squares, and their costs."""
        theta, cost = self._completed_by(self.squared, theta)
        outside = ~np.isfinite(cost)
        if outside.any() and not self.misfit.is_squared:
            # Least squares may leave the loss's domain, as with a negative rate. A flat curve stays inside.
            flat = self.squared.aiming_at(np.full_like(self.misfit.target, self.misfit.target.mean()))
            theta[outside], cost[outside] = self._completed_by(flat, theta[outside])
        return theta, cost

    def _completed_by(self, squared: Landscape, theta: Array) -> tuple[Array, Array]:
        if squared.native:
            theta, cost = squared.native.descend(theta, self.model.linear)
            if self.misfit.is_squared:
                return theta, cost
            return theta, np.where(np.isfinite(cost), self.cost(theta), np.inf)
        parts = [squared._project(batch)[:2] for batch in self.batches(theta)]
        theta, predicted = (np.concatenate(part) for part in zip(*parts, strict=True))
        return theta, self.misfit.cost(predicted)

    def linearise(self, theta: Array) -> Linearisation:
        model = self.model
        if len(self.moving) < model.size:
            theta, predicted, span, values = self._project(theta)
            slopes = model.jacobian(model.with_linear_entries(values, theta), model.nonlinear, len(theta), self.rows)
        else:
            predicted, slopes = model.linearise(model.at(self.known, theta), range(model.size), len(theta), self.rows)
            span = None
        roots, residuals = self.misfit.parabolas(predicted)
        slopes = finite_slopes(slopes * roots[:, None])
        if span is not None:  # Kaufman's form, which gives the exact gradient
            absorbed = slopes @ span
            slopes -= absorbed @ span.mT
            # Scaled up to a step, mere rounding would walk a redundant entry to the end of the floats' range.
            slopes[lengths(slopes) < ROUNDING * lengths(absorbed)] = 0
        return Linearisation(theta, self.misfit.cost(predicted), residuals, slopes)

    def batches(self, theta: Array) -> list[Array]:
        size = max(1, BATCH_CELLS // len(self.misfit.target))
        return [theta[start : start + size] for start in range(0, max(len(theta), 1), size)]

    def _project(self, theta: Array) -> tuple[Array, Array, Array, Values]:
        """Candidates completed, their predictions, an orthonormal span of their linear terms, and the values met."""
        model, linear, roots = self.model, self.model.linear, self.misfit.root_weights
        theta = theta.copy()
        theta[:, linear] = 0
        values = model.at(self.known, theta)
        offsets, terms = model.linearise(values, linear, len(theta), self.rows)
        broken = ~(np.isfinite(offsets).all(1) & np.isfinite(terms).all((1, 2)))
        offsets[broken] = terms[broken] = 0
        columns, wanted = terms * roots, (self.misfit.target - offsets) * roots
        weights, span = _least_squares(columns, wanted)

        low, high, held = self.box.low[linear], self.box.high[linear], np.zeros(weights.shape, bool)
        while (outside := ((weights < low) | (weights > high)) & ~held).any():
            held |= outside
            fixed = np.where(held, np.clip(weights, low, high), 0)
            weights, span = _least_squares(columns * ~held[..., None], wanted - (fixed[:, None] @ columns)[:, 0])
            weights = np.where(held, fixed, weights)

        theta[:, linear] = weights
        predicted = offsets + (weights[:, None] @ terms)[:, 0]
        predicted[broken] = np.nan
        return theta, predicted, span, values


def _least_squares(columns: Array, wanted: Array) -> tuple[Array, Array]:
    count, width, length = columns.shape
    if not width:
        return np.zeros((count, 0)), columns.mT
    scale = np.abs(columns).max(-1)
    scale[scale < 1e-290] = np.inf
    damping = np.broadcast_to(RIDGE * np.eye(width), (count, width, width))
    span, factor = np.linalg.qr(np.concatenate([columns / scale[..., None], damping], axis=-1).mT)
    span = span[:, :length]
    return np.linalg.solve(factor, (wanted[:, None] @ span).mT)[..., 0] / scale, span
