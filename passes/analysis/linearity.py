"""Which parameters enter linearly, so that they can be solved for and need no search."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.passes.rewrite import LAYOUT

# A value's degree in the chosen inputs is 0 (independent of them), 1 (affine) or this.
_NONLINEAR = 2

_LINEAR_OPS = {ops.add, ops.sub, ops.neg, ops.sum_, ops.concat, ops.windows, ops.overlap, *LAYOUT}


def is_affine(results: Sequence[Node], inputs: Collection[Node]) -> bool:
    """Whether each result is a constant plus a weighted sum of the inputs, whatever the other inputs are."""
    return _is_affine(walk(results), results, set(inputs))


def linear_parameters(results: Sequence[Node], parameters: Sequence[Node]) -> list[Node]:
    """Parameters in which the results are jointly affine, such that no other could be added.

    Of two that multiply each other, as in `a (1 + b x)`, the outer is taken: it sets the scale of the whole term.
    """
    nodes = walk(results)
    if _is_affine(nodes, results, set(parameters)):
        return list(parameters)
    nesting = _nesting(nodes)
    chosen: set[Node] = set()
    for parameter in sorted(parameters, key=lambda node: nesting.get(node, 0)):
        if _is_affine(nodes, results, chosen | {parameter}):
            chosen.add(parameter)
    return [parameter for parameter in parameters if parameter in chosen]


def predictors(results: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """Values that are affine in the inputs, through which alone the results depend on them: the `a + b x` of a link.

    Each is as large a part as it can be, less any last steps that only scale or shift one operand.
    """
    nodes = walk(results)
    degrees = _degrees(nodes, set(inputs))
    found: dict[Node, None] = {}
    operands = (arg for node in nodes if degrees[node] == _NONLINEAR for arg in node.args)
    for node in (node for node in (*results, *operands) if degrees[node] == 1):
        while (node.op.elementwise or node.op in (ops.reshape, ops.broadcast)) and len(
            inner := [arg for arg in node.args if degrees[arg]]
        ) == 1:
            node = inner[0]
        found[node] = None
    return list(found)


def _is_affine(nodes: Sequence[Node], results: Sequence[Node], inputs: Collection[Node]) -> bool:
    degrees = _degrees(nodes, inputs)
    return all(degrees[result] < _NONLINEAR for result in results)


def _degrees(nodes: Sequence[Node], inputs: Collection[Node]) -> dict[Node, int]:
    degrees: dict[Node, int] = {}
    for node in nodes:
        degrees[node] = 1 if node in inputs else _degree(node, [degrees[arg] for arg in node.args])
    return degrees


def _degree(node: Node, operands: Sequence[int]) -> int:
    if not any(operands):
        return 0
    if node.op in _LINEAR_OPS or (node.op is ops.select and not operands[0]):
        return max(operands)
    if node.op in (ops.mul, ops.contract):
        return min(sum(operands), _NONLINEAR)
    if node.op in (ops.div, ops.take, ops.scatter) and not operands[1]:
        return operands[0]
    if node.op is ops.pow_ and ops.value_of(node.args[1]) == 1:
        return operands[0]
    return _NONLINEAR


def _nesting(nodes: Sequence[Node]) -> dict[Node, int]:
    """How many bracketed sums lie between each node and the results."""
    depth: dict[Node, int] = {}
    for node in reversed(nodes):
        for arg in node.args:
            opens_bracket = arg.op in (ops.add, ops.sub) and node.op not in _LINEAR_OPS
            depth[arg] = max(depth.get(arg, 0), depth.get(node, 0) + opens_bracket)
    return depth
