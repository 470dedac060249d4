"""A function or a scale around the whole formula hides linear entries. With them in view, the search is easier."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.model import ZERO, compute, finite_slopes
from mxjit.ir import ops
from mxjit.ir.types import Type
from mxjit.passes.analysis.jacobian import jacobian
from mxjit.passes.analysis.linearity import linear_parameters
from mxjit.passes.analysis.peeling import layers


def within_brackets(landscape: Landscape) -> Landscape | None:
    """The same problem, solving for `a` and `b` of `c (1 - a u - b v)` in place of `c`, if they are more."""
    model = landscape.model
    inner = linear_parameters(model.results, [model.entries[entry] for entry in model.nonlinear])
    if len(inner) <= len(model.linear) or len(model.written) > 1:
        return None
    other = model.of_part(model.written[0])
    other.linear = [model.entries.index(entry) for entry in inner]
    return replace(landscape.squared, model=other)


def unwrapped(landscape: Landscape) -> Landscape | None:
    """The least-squares problem for the part with the most linear entries, unless that is the whole formula.

    Rows are weighted by how much the target stretches there, so that the two optima agree to first order.
    """
    model, misfit = landscape.model, landscape.squared.misfit
    if len(model.written) > 1:
        return None
    target = ops.declare("target", "data", Type("f64"))
    inner = [(model.of_part(part), wanted) for part, wanted in layers(model.written[0], model.entries, target)]
    best, wanted = max([(model, target), *inner], key=lambda layer: len(layer[0].linear))
    if best is model:
        return None
    slope = jacobian([wanted], [target])[0].get(target, ZERO)
    values, stretch = compute([wanted, slope], landscape.data | {target: misfit.target})
    sigma = misfit.sigma * np.abs(finite_slopes(np.asarray(stretch)))
    usable = np.isfinite(values) & (sigma > 0)
    if not usable.any():
        return None
    misfit = replace(
        misfit, target=np.where(usable, values, 0), weights=misfit.weights * usable, sigma=np.where(usable, sigma, 1)
    )
    return replace(landscape, model=best, misfit=misfit, projecting=True)
