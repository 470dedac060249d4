"""The optimum of a large table, and how far it can be trusted, without a matrix that has a row for each pair."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.exact.appraisal import allowed_pull
from mxjit.fitting.exact.blocks.arranged import Blocks
from mxjit.fitting.exact.blocks.descent import descended, finished
from mxjit.fitting.exact.blocks.factor import Factor
from mxjit.fitting.exact.ending import Ending, listed
from mxjit.fitting.exact.linalg import lengths
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir.types import Array

# The root of the covariance stays sparse beyond this many entries.
MOST_DENSE = 500
# A likelihood's rows are certain if their variance is this small a share of the mean.
CERTAIN = 1e-7


def polished(blocks: Blocks, theta: Array) -> Factor:
    landscape, box = blocks.pooled, blocks.box
    is_direct = landscape.misfit.is_squared and not (landscape.model.nonlinear or (box.bounded & ~box.held).any())
    return finished(blocks, theta if is_direct else descended(blocks, theta, 1e-12)[0])


def block_ending(problem: Problem, factor: Factor) -> Ending:
    blocks, theta, names, root = factor.blocks, factor.theta, entry_names(problem), factor.root()
    misfit, repeats, notes = blocks.pooled.misfit, factor.repeats(), []
    allowed = allowed_pull(blocks.pooled, factor.predicted, factor.misses) + factor.rounding
    is_certain = np.zeros(len(blocks), bool)
    if misfit.family.is_likelihood:
        root, variance = root / np.sqrt(2), misfit.variance(factor.predicted)
        is_certain = (blocks.totals(variance) < CERTAIN * variance.mean()) & blocks.totals(variance).astype(bool)
    diverging = blocks.own[is_certain].ravel().tolist()
    if diverging:
        cause = "have only zero counts" if misfit.family.predicts_counts else "are perfectly separated"
        notes.append(f"Some groups {cause}, so {listed([names[entry] for entry in diverging])} could grow without end.")
    falling = blocks.own[(factor.own_pulls > allowed) & ~is_certain].ravel().tolist()
    falling += blocks.shared.tolist() if lengths(factor.shared_pull) > allowed else []
    if falling:
        notes.append(
            f"The fit did not converge in {listed([names[entry] for entry in falling])}: the loss still falls, often"
            " because a parameter is heading for zero or infinity. Try init, bounds or a simpler formula."
        )
    thresholds = blocks.pooled.model.thresholds
    jumps = (blocks.places(group)[thresholds].tolist() for group in range(len(blocks)) if thresholds)
    remarks = {entry: "threshold" for own in jumps for entry in own if repeats.get(entry) == []}
    remarks |= dict.fromkeys(diverging, "diverges")
    repeats = {entry: partners for entry, partners in repeats.items() if entry not in remarks}
    root = root.toarray() if len(theta) <= MOST_DENSE else root
    return Ending(theta, factor.predicted, misfit, root, not (falling or diverging), repeats, remarks, notes)
