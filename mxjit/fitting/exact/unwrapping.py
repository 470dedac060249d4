"""A function or a scale around the whole formula hides linear entries. With them in view, the search is easier."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.model import Model, finite_slopes
from mxjit.ir import ops
from mxjit.ir.types import Type
from mxjit.passes.analysis.linearity import linear_parameters
from mxjit.passes.analysis.peeling import layers
from mxjit.passes.tangents import jacobian


def within_brackets(landscape: Landscape) -> Landscape | None:
    """The same problem, solving for `a` and `b` of `c (1 - a u - b v)` in place of `c`, if they are more."""
    model = landscape.model
    inner = model.linear_among(model.nonlinear)
    if len(inner) <= len(model.linear) or model.width > 1 or model.solves:
        return None
    return replace(landscape.squared, model=replace(model, solved_for=inner))


def unwrapped(landscape: Landscape) -> Landscape | None:
    """The least-squares problem for the part with the most linear entries, unless that is the whole formula.

    Rows are weighted by how much the target stretches there, so that the two optima agree to first order.
    """
    model, misfit = landscape.model, landscape.squared.misfit
    if model.width > 1 or model.solves:
        return None
    target, entries = ops.declare("target", "data", Type("f64")), model.scalars.parameters
    inner = layers(model.scalars.outputs["written"][0], entries, target)
    counted = [(len(linear_parameters([part], entries)), part, wanted) for part, wanted in inner]
    linear, part, wanted = max([(len(model.linear), model.written, target), *counted], key=lambda layer: layer[0])
    if linear == len(model.linear):
        return None
    slope = jacobian(wanted, [target])[0].values
    values, stretch = compute([wanted, slope], landscape.columns | {target: misfit.target})
    sigma = misfit.sigma * np.abs(finite_slopes(np.asarray(stretch)))
    usable = np.isfinite(values) & (sigma > 0)
    if not usable.any():
        return None
    misfit = replace(
        misfit, target=np.where(usable, values, 0), weights=misfit.weights * usable, sigma=np.where(usable, sigma, 1)
    )
    best = Model((*landscape.columns, *entries), part, part, model.evaluator)
    return replace(landscape, model=best, data=landscape.columns, misfit=misfit, projecting=True)
