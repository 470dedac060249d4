"""What each parameter of a scalar graph does: what it is added to, what it scales, and which parts look alike."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mxjit.ir import ops
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node

# coefficient: scales a term. location: is added to data. phase: is added to the argument of a wave.
# frequency: scales the argument of a wave. rate: scales the argument of any other function; a width is its inverse.
Purpose: TypeAlias = Literal["coefficient", "location", "phase", "frequency", "rate", "exponent"]

# The ops that repeat, with their periods.
PERIODS = {ops.sin: math.tau, ops.cos: math.tau, ops.tan: math.pi, ops.floor: 1.0, ops.ceil: 1.0, ops.round_: 1.0}
# Ops that set one operand against the other, so that only their difference matters to what happens.
COMPARING = (ops.lt, ops.le, ops.eq, ops.maximum, ops.minimum, ops.logaddexp)
# Sums and products are opened up to this many parts, since shared operands can double them at each level.
_MAX_PARTS = 256


def data_inputs(roots: Sequence[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.attrs.get("role") == "data"]


def terms(node: Node) -> list[tuple[Node, float]]:
    """The node as a sum: each term with its sign."""
    return _parts(node, {ops.add: (1, 1), ops.sub: (1, -1), ops.neg: (-1,)})


def factors(node: Node) -> list[tuple[Node, float]]:
    """The node as a product: each factor with its power, 1 or -1."""
    return _parts(node, {ops.mul: (1, 1), ops.div: (1, -1)})


def _parts(root: Node, signs: Mapping[object, tuple[int, ...]]) -> list[tuple[Node, float]]:
    parts: list[tuple[Node, float]] = []
    pending = [(root, 1.0)]
    while pending:
        node, sign = pending.pop()
        if node.op in signs and len(parts) + len(pending) < _MAX_PARTS:
            pending += reversed([(arg, sign * own) for arg, own in zip(node.args, signs[node.op], strict=True)])
        else:
            parts.append((node, sign))
    return parts


@dataclass(frozen=True)
class Structure:
    """What the analysis finds in a scalar graph."""

    nodes: Sequence[Node]
    # The nodes whose value differs from row to row.
    varying: frozenset[Node]
    # The parameters from which each node is computed, in the order in which they appear in it.
    parameters: Mapping[Node, tuple[Node, ...]]
    # A parameter with several purposes has the first of them that is not `coefficient`.
    purposes: Mapping[Node, Purpose]

    @property
    def waves(self) -> list[Node]:
        """The repeating nodes whose argument holds both data and parameters."""
        return [node for node in self.nodes if node.op in PERIODS and node in self.varying and self.parameters[node]]

    @property
    def jumps(self) -> list[Node]:
        """The nodes whose value changes in steps from row to row. One of a detached value only guards a method."""
        steps = (ops.lt, ops.le, ops.sign, ops.floor, ops.ceil, ops.round_)
        found = (node for node in self.nodes if node.op in steps and node in self.varying)
        return [node for node in found if all(arg.op is not ops.detach for arg in node.args)]

    @property
    def thresholds(self) -> list[Node]:
        """The parameters that decide where the result jumps. No derivative sees that effect."""
        return list(dict.fromkeys(parameter for node in self.jumps for parameter in self.parameters[node]))

    def exchanges(self) -> list[dict[Node, Node]]:
        """Ways to swap the parameters of two parts of the same form, which may leave the result as it is."""
        forms: dict[object, int] = {}
        form_of: dict[Node, int] = {}
        alike: dict[int, dict[tuple[Node, ...], None]] = {}
        for node in self.nodes:
            is_leaf = not node.args and not self.parameters[node]
            key = (node.op, *(node.attrs.values() if is_leaf else ()), *(form_of[arg] for arg in node.args))
            form_of[node] = forms.setdefault(key, len(forms))
            if node in self.varying:
                alike.setdefault(form_of[node], {})[self.parameters[node]] = None
        swaps = [_swap(*pair) for group in alike.values() for pair in itertools.combinations(group, 2)]
        return list({frozenset(swap.items()): swap for swap in swaps if swap}.values())


def _swap(first: Sequence[Node], second: Sequence[Node]) -> dict[Node, Node]:
    pairs = [(a, b) for a, b in zip(first, second, strict=False) if a is not b]
    swap = dict(pairs) | {b: a for a, b in pairs}
    return swap if len(first) == len(second) and len(swap) == 2 * len(pairs) else {}


def analyse(results: Sequence[Node]) -> Structure:
    nodes = walk(results)
    varying = frozenset(dependents(nodes, data_inputs(results)))
    parameters: dict[Node, tuple[Node, ...]] = {}
    for node in nodes:
        below = dict.fromkeys(parameter for arg in node.args for parameter in parameters[arg])
        parameters[node] = (node,) if node.attrs.get("role") == "param" else tuple(below)
    return Structure(nodes, varying, parameters, _purposes(nodes, results, varying))


def _purposes(nodes: Sequence[Node], results: Sequence[Node], varying: frozenset[Node]) -> dict[Node, Purpose]:
    purposes: dict[Node, Purpose] = dict.fromkeys(results, "coefficient")
    for node in reversed(nodes):
        for arg, purpose in zip(node.args, _of_operands(node, purposes[node], varying), strict=True):
            if purpose != "coefficient" or arg not in purposes:
                purposes[arg] = purpose
    return {node: purposes[node] for node in nodes if node.attrs.get("role") == "param"}


def _of_operands(node: Node, own: Purpose, varying: frozenset[Node]) -> Iterator[Purpose]:
    """Each operand's purpose, given that of the node."""
    for position, arg in enumerate(node.args):
        if node not in varying or node.op in (ops.mul, ops.div, ops.neg, ops.select):
            yield own
        elif node.op in (ops.add, ops.sub, *COMPARING):
            beside_data = any(other.op is ops.input_ and other in varying for other in node.args)
            if arg in varying or (own == "coefficient" and not beside_data):
                yield own
            else:
                yield "phase" if own == "frequency" and not beside_data else "location"
        elif node.op is ops.pow_ and position == 1:
            yield "rate" if arg in varying else "exponent"
        else:
            yield "frequency" if node.op in PERIODS else "rate"
