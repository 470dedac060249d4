"""Take an invertible function off the outside of a scalar formula, such as the logarithm of `log(a/(x - t) + c)`."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from mxjit.ir import ops
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node


def layers(result: Node, parameters: Collection[Node], target: Node) -> Iterator[tuple[Node, Node]]:
    """From the outside in, each part that holds all the parameters, with its value when the result equals `target`."""
    learnt = dependents(walk([result]), parameters)
    while sum(arg in learnt for arg in result.args) == 1:
        position = [arg in learnt for arg in result.args].index(True)
        operand = undone(result, position, target)
        if operand is None:
            return
        result, target = result.args[position], operand
        yield result, target


def undone(node: Node, position: int, value: Node) -> Node | None:
    """The operand at which a node has this value, on the positive branch where there are two."""
    other, is_first = node.args[position - 1], position == 0
    match node.op:
        case ops.neg:
            return -value
        case ops.log:
            return ops.exp(value)
        case ops.exp:
            return ops.log(value)
        case ops.sqrt:
            return value * value
        case ops.add:
            return value - other
        case ops.sub:
            return value + other if is_first else other - value
        case ops.mul:
            return value / other
        case ops.div:
            return value * other if is_first else other / value
        case ops.pow_:
            return ops.pow_(value, 1.0 / other) if is_first else ops.log(value) / ops.log(other)
    return None
