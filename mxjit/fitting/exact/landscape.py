"""The loss over a batch of candidate parameters, with the linear ones solved for (variable projection)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.misfit import LIKELIHOODS, Misfit
from mxjit.fitting.exact.model import Model, Values, compute, finite_slopes, rows_of
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.model.family import Loss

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
    def moving(self) -> Array:
        """The entries that a descent has to move itself."""
        projected = self.model.linear if self.projecting and self.misfit.is_squared else []
        return np.setdiff1d(np.arange(len(self.model.entries)), projected)

    @cached_property
    def squared(self) -> Landscape:
        """The least-squares problem that is most like this one."""
        misfit = self.misfit.with_loss(Loss("squared"))
        if self.misfit.loss.kind in LIKELIHOODS:
            misfit = replace(misfit, sigma=np.sqrt(misfit.target + 1))
        return replace(self, misfit=misfit, projecting=True)

    def sample(self, count: int, rng: np.random.Generator) -> Landscape:
        """About `count` rows that stand for all. Unusual rows are favoured, so that a narrow peak is not missed."""
        if self.rows <= 1.5 * count:
            return self
        target = self.misfit.target.reshape(-1, self.rows)
        unusual = ((target - np.median(target, axis=1, keepdims=True)) ** 2).sum(0)
        chances = np.minimum(1, count * (0.7 / self.rows + 0.3 * unusual / (unusual.sum() or 1)))
        chosen = np.flatnonzero(rng.random(self.rows) < chances)
        return self.on_rows(chosen, 1 / chances[chosen])

    def on_rows(self, chosen: Array, weights: Array) -> Landscape:
        results = len(self.model.results)
        observations = (chosen + self.rows * np.arange(results)[:, None]).ravel()
        misfit = self.misfit.subset(observations, np.tile(weights, results))
        return replace(self, data=rows_of(self.data, chosen), rows=len(chosen), misfit=misfit)

    def aiming_at(self, target: Array) -> Landscape:
        return replace(self, misfit=replace(self.misfit, target=target))

    def pinned(self, values: Array) -> Landscape:
        """With each entry held at its value, unless that is NaN."""
        low, high = (np.where(np.isnan(values), end, values) for end in (self.box.low, self.box.high))
        return replace(self, box=Box(low, high))

    def predict(self, theta: Array) -> Array:
        return self.table([self.model.results], self.model.at(self.data, theta), len(theta))[:, 0]

    def cost(self, theta: Array) -> Array:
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
        parts = [squared._project(batch)[:2] for batch in self.batches(theta)]
        theta, predicted = (np.concatenate(part) for part in zip(*parts, strict=True))
        return theta, self.misfit.cost(predicted)

    def linearise(self, theta: Array) -> Linearisation:
        model = self.model
        if len(self.moving) < len(model.entries):
            theta, predicted, span, values = self._project(theta)
            values |= {model.entries[entry]: theta[:, entry, None] for entry in model.linear}
        else:
            values, span = model.at(self.data, theta), None
            predicted = self.table([model.results], values, len(theta))[:, 0]
        roots, residuals = self.misfit.parabolas(predicted)
        slopes = self.table([model.slopes[entry] for entry in self.moving], values, len(theta))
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

    def table(self, groups: Sequence[Sequence[Node]], values: Values, count: int) -> Array:
        """An array of (candidate, group, observation)."""
        nodes = [node for group in groups for node in group]
        table = np.empty((count, len(nodes), self.rows))
        for index, value in enumerate(compute(nodes, values)):
            table[:, index] = value
        return table.reshape(count, len(groups), len(self.misfit.target))

    def _project(self, theta: Array) -> tuple[Array, Array, Array, Values]:
        """Candidates completed, their predictions, an orthonormal span of their linear terms, and the values met."""
        model, linear, roots = self.model, self.model.linear, self.misfit.root_weights
        values = model.at(self.data, theta)
        table = self.table([model.offsets, *(model.slopes[entry] for entry in linear)], values, len(theta))
        broken = ~np.isfinite(table).all((1, 2))
        table[broken] = 0
        offsets, terms = table[:, 0], table[:, 1:]
        columns, wanted = terms * roots, (self.misfit.target - offsets) * roots
        weights, span = _least_squares(columns, wanted)

        low, high, held = self.box.low[linear], self.box.high[linear], np.zeros(weights.shape, bool)
        while (outside := ((weights < low) | (weights > high)) & ~held).any():
            held |= outside
            fixed = np.where(held, np.clip(weights, low, high), 0)
            weights, span = _least_squares(columns * ~held[..., None], wanted - (fixed[:, None] @ columns)[:, 0])
            weights = np.where(held, fixed, weights)

        theta = theta.copy()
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
