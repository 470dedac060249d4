"""Likelihoods and smooth objectives: Newton's method on the exact Hessian, damped where that is not positive."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.linalg import Basis, independent, triangle
from mxjit.fitting.exact.lstsq import TOLERANCE
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.surface import Curvature, Surface
from mxjit.ir import ops
from mxjit.ir.types import Array

MAX_STEPS = 300
DAMPING_RANGE = (1e-12, 1e14)
# Gains, in units of log-likelihood: that at which nothing is left, and that below which a descent must close in as
# fast as Newton's method does at an optimum. Otherwise the loss only levels off, or rounding has taken over.
NOTHING_LEFT = 1e-18
LEVELLING_OFF = 1e-6
# A corner is rounded off over less and less of the scale.
WIDTHS = 10.0 ** -np.arange(1, 8)
# A curvature below this share of the largest is taken for none.
FLAT = 1e-11


@dataclass(frozen=True)
class Point:
    """The quadratic model at one point, over the entries that are free to move."""

    theta: Array
    cost: float
    # The free entries whose predictors repeat no others'.
    basis: Basis
    # The axes of the curvature, as a column of entries for each; along them, the gradient and the curvature.
    axes: Array
    slopes: Array
    curvatures: Array
    # The same axes as linear functions of the entries.
    measures: Array

    def step(self, damping: float) -> Array:
        return np.asarray(-self.axes @ (self.slopes / (np.abs(self.curvatures) + damping)))

    @cached_property
    def is_curved(self) -> Array:
        return np.asarray(self.curvatures > FLAT * self.curvatures.max(initial=0))

    @cached_property
    def gain(self) -> float:
        """Twice what a full step should gain: under a likelihood, its squared length in standard errors."""
        return float(self.slopes @ (self.slopes / (np.abs(self.curvatures) + DAMPING_RANGE[0])))


def examined(surface: Surface, theta: Array, held: Array, kind: Curvature = "hessian") -> Point:
    """The Hessian is formed where the predictors are orthonormal, so that it keeps its digits."""
    free = np.flatnonzero(~held).tolist()
    basis = independent(triangle(surface.factor.T[free]), TOLERANCE, free)
    directions, measures = np.zeros((2, len(theta), len(basis.kept)))
    directions[basis.kept], measures[basis.kept] = basis.inverse(), basis.factor.T
    cost, gradient, curvature = surface.expansion(theta, directions, kind)
    slopes, curvature = np.nan_to_num(directions.T @ gradient), np.nan_to_num(curvature)
    scale = np.sqrt(np.abs(np.diag(curvature)))
    scale = np.where(scale > 0, scale, 1e-6 * np.abs(slopes) + 1e-150)
    curvatures, axes = np.linalg.eigh(np.clip(curvature / scale / scale[:, None], -1e12, 1e12))
    slopes = axes.T @ (slopes / scale)
    # Where nothing curves, mere rounding would be scaled up to a step.
    slopes[(np.abs(curvatures) < FLAT) & (slopes**2 < NOTHING_LEFT * abs(cost))] = 0
    return Point(theta, cost, basis, directions / scale @ axes, slopes, curvatures, measures * scale @ axes)


def observed(surface: Surface, point: Point, unit: float) -> Point:
    """With the whole curvature at an optimum. A descent leaves out the second derivatives of solves."""
    if surface.has_corner or not (surface.derivatives.sensitivities and point.is_curved.any()):
        return point
    errors = np.sqrt(unit / np.where(point.is_curved, point.curvatures, np.inf))
    bend = surface.bend(point.theta, point.axes * errors) / errors / errors[:, None]
    curvatures, turn = np.linalg.eigh(np.diag(point.curvatures) + np.nan_to_num(bend))
    axes, slopes, measures = (each @ turn for each in (point.axes, point.slopes, point.measures))
    whole = replace(point, axes=axes, slopes=slopes, curvatures=curvatures, measures=measures)
    # A direction can be so vague that no difference along it is small.
    return whole if whole.is_curved.sum() == point.is_curved.sum() else point


def unit_of(problem: Problem, cost: float) -> float:
    """The change in cost that is like one of log-likelihood."""
    weight = 1.0 if problem.weights is None else float(problem.weights.mean())
    return weight if problem.program.likelihood else abs(cost) / len(problem) or 1e-300


def minimum(
    surface: Surface,
    box: Box,
    theta: Array,
    unit: Callable[[float], float],
    enough: float = NOTHING_LEFT,
    reached: Callable[[Array], None] = lambda theta: None,
) -> Point:
    """The nearest optimum. The descent ends once a step would gain less than `enough`."""
    for width in WIDTHS if surface.has_corner else ():
        theta = _descended(surface.rounded(width), box, theta, unit, max(enough, width / 100), reached).theta
    return _descended(surface.rounded(WIDTHS[-1]), box, theta, unit, enough, reached)


def refined(problem: Problem, box: Box, theta: Array) -> Array:
    """The optimum nearest to that of other rows."""
    return minimum(Surface.of(problem), box, box.clip(theta), lambda cost: unit_of(problem, cost), 1e-12).theta


def _descended(
    surface: Surface,
    box: Box,
    theta: Array,
    unit: Callable[[float], float],
    enough: float,
    reached: Callable[[Array], None],
) -> Point:
    point, damping, previous = _within(surface, box, theta), DAMPING_RANGE[0], np.inf
    # Through a solve the curvature is only near the true one, so there every step must lower the cost.
    is_exact = not any(node.op is ops.solve for node in surface.model.solves)
    enough = enough if is_exact else max(enough, surface.model.precision)
    for _ in range(MAX_STEPS):
        gain = point.gain / unit(point.cost)
        is_levelling = previous / 10 < gain < LEVELLING_OFF and damping < 1e-6
        if not np.isfinite(point.cost) or not gain > enough or is_levelling:
            break
        # So close to the optimum, the cost is flat to rounding, and only the gradient can lead.
        allowed = point.cost + (is_exact and gain < LEVELLING_OFF) * LEVELLING_OFF * unit(point.cost)
        while not surface.cost(trial := _up_to_bounds(box, point.theta, point.step(damping))) < allowed:
            damping = max(4 * damping, 1e-3 * np.abs(point.curvatures).min())
            if damping > DAMPING_RANGE[1] or (trial == point.theta).all():
                return point
        if not np.isfinite((following := _within(surface, box, trial)).cost):
            break
        reached(trial)
        point, damping, previous = following, max(damping / 10, DAMPING_RANGE[0]), gain
    return point


def _within(surface: Surface, box: Box, theta: Array) -> Point:
    """An entry on a bound is held there while the gradient or the step pushes against it."""
    held = box.touches(theta)
    if (held & ~box.held).any():
        held = box.stops(theta, -surface.expansion(theta, np.zeros((len(theta), 0)), "information").gradient)
    point = examined(surface, theta, held)
    while (blocked := box.stops(theta, point.step(DAMPING_RANGE[0])) & ~held).any():
        held = held | blocked
        point = examined(surface, theta, held)
    return point


def _up_to_bounds(box: Box, theta: Array, step: Array) -> Array:
    """As much of the step as reaches the first bound in its way, and then exactly that bound."""
    ends = np.where(step < 0, box.low, box.high)
    shares = np.where((step == 0) | (theta == ends), np.inf, (ends - theta) / step)
    share = min(1.0, shares.min(initial=1))
    return box.clip(np.where(shares <= share, ends, theta + share * step))
