"""Under a likelihood, a network's last biases and its spreads may belong anywhere, and Adam's steps are short.

So they start where they fit best while all else stays at its start. Newton's method finds that, on a few rows.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.newton import minimum
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.rough import levelled
from mxjit.fitting.exact.surface import Surface
from mxjit.fitting.prepared import Prepared
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Type, size_of
from mxjit.model.evaluation import evaluation_graph, gathered
from mxjit.model.solution import flattened, unflattened
from mxjit.passes.modes import has_modes, in_mode
from mxjit.passes.rewrite import LAYOUT
from mxjit.portable.indices import spread

ROWS = 512
MOST_ENTRIES = 16
# In units of log-likelihood. A start need be no closer.
CLOSE_ENOUGH = 0.5
_AFTER_THE_LAST_LAYER = (*LAYOUT, ops.input_, ops.concat, ops.sum_, ops.logsumexp, ops.take)


def at_their_levels(
    prepared: Prepared, rows: Array, data: Mapping[str, Array], params: Mapping[str, Array], fixed: Mapping[str, Array]
) -> dict[str, Array]:
    """Parameters are in the file's units. `fixed` holds the statistics and the constants."""
    program, options, rows = prepared.program, prepared.task.options, rows[spread(len(rows), ROWS)]
    assert program.objective is not None
    whole = in_mode(program.objective, training=False) if has_modes(program.objective) else program.objective
    given = options.init if isinstance(options.init, Mapping) else {}
    last = {
        name: node for name, node in whole.named_inputs("param").items() if name not in given and _is_last(whole, node)
    }
    if not last:
        return dict(params)
    objective, before = _cut(whole, list(last.values()))
    batched = evaluation_graph(before)
    inputs = gathered(batched, data, rows)
    inputs |= evaluate(batched, {**params, **fixed, **inputs})
    problem = Problem(
        replace(program, graph=objective, objective=objective), inputs, inputs[reserved.TARGET], prepared.task.loss
    )
    box = box_of(problem.program, {name: ends for name, ends in (options.bounds or {}).items() if name in last})
    with np.errstate(all="ignore"):
        surface = Surface.of(problem)
        theta = levelled(surface, box, flattened({name: params[name] for name in last}), last)
        theta = minimum(surface, box, theta, lambda cost: 1.0, CLOSE_ENOUGH).theta
    return {**params, **unflattened(theta, surface.model.shapes)}


def _is_last(graph: Graph, parameter: Node) -> bool:
    following = dependents(graph.nodes, [parameter])
    is_small = size_of(parameter.shape) <= MOST_ENTRIES
    return is_small and all(node.op.elementwise or node.op in _AFTER_THE_LAST_LAYER for node in following)


def _cut(whole: Graph, parameters: list[Node]) -> tuple[Graph, Graph]:
    """The loss in these parameters alone, with what they meet as data; and the graph that gives those data."""
    moving, loss = dependents(whole.nodes, parameters), whole.outputs[reserved.LOSS]
    met = dict.fromkeys(arg for node in walk([loss]) if node in moving for arg in node.args if arg not in moving)
    outputs: dict[str, Node] = {}
    stand_ins: dict[Node, Node] = {}
    for node in (node for node in met if node.op is not ops.const and node.attrs.get("role") != "data"):
        name, is_truth = f"{reserved.RESULT}.{len(outputs)}", node.dtype == "bool"
        outputs[name] = ops.indicator(node, "f64") if is_truth else node
        value = ops.declare(name, "data", Type(outputs[name].dtype, node.shape))
        stand_ins[node] = ops.lt(0.0, value) if is_truth else value
    own = Graph((*parameters, whole.named_inputs()[reserved.TARGET]), {})
    return own.returning({reserved.LOSS: substitute([loss], stand_ins)[0]}), whole.returning(outputs)
