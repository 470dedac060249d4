"""An implicit equation with each row's measurement put in for its unknown."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.misfit import LEAST_SQUARES
from mxjit.fitting.exact.model import Model
from mxjit.ir import ops
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Type
from mxjit.passes.analysis.peeling import undone

MEASURED = ops.declare("row.measured", "data", Type("f64"))


def root_at_measurement(result: Node) -> tuple[Node, Node] | None:
    """If the result is a root, perhaps mapped onto a range: that root, and its value where the result is `MEASURED`."""
    nodes = walk([result])
    roots = [node for node in nodes if node.op is ops.root]
    if len(roots) != 1 or result.rank or MEASURED in nodes:
        return None
    node, guess, behind = result, MEASURED, dependents(nodes, roots)
    while node is not roots[0]:
        places = [place for place, arg in enumerate(node.args) if arg in behind]
        earlier = ops.log(guess / (1.0 - guess)) if node.op is ops.sigmoid else undone(node, places[0], guess)
        if earlier is None or len(places) > 1:
            return None
        node, guess = node.args[places[0]], earlier
    return node, ops.detach(ops.finite_or_zero(guess))  # noise may leave the range


def matching(landscape: Landscape) -> Landscape | None:
    """The squares of what is then left of the equation. They need no root to exist, so their minimum is easy to find,
    and it lies near the optimum unless it is trivial."""
    if (model := _left_over(landscape.model)) is None:
        return None
    misfit = replace(landscape.misfit, loss=LEAST_SQUARES, target=np.zeros(landscape.rows))
    data = landscape.data | {MEASURED: landscape.misfit.target}
    return replace(landscape, model=model, data=data, misfit=misfit, projecting=False)


@lru_cache(maxsize=8)
def _left_over(model: Model) -> Model | None:
    if len(model.solves) > 1 or (found := root_at_measurement(model.written)) is None:
        return None
    root, value = found
    (residual,) = root.attrs["body"].inline([value, *root.args[1:]])
    return Model((*model.inputs, MEASURED), residual, residual, model.evaluator)
