"""Make a right side smooth between its switches, so that the solver can find each one and never steps over it.

A comparison or a rounding that changes on the way is held at a *mode*, and gets *guards* that turn negative when the
mode no longer holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Type, size_of
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.tangents import jacobian

_KINKS: dict[Op, Callable[..., Node]] = {
    ops.abs_: lambda x: ops.select(ops.lt(x, 0.0), -x, x),
    ops.relu: lambda x: ops.select(ops.lt(x, 0.0), 0.0, x),
    ops.maximum: lambda a, b: ops.select(ops.lt(a, b), b, a),
    ops.minimum: lambda a, b: ops.select(ops.lt(b, a), b, a),
}
# How far below and above its result the operand of a rounding may lie.
_ROUNDINGS = {ops.floor: (0.0, 1.0), ops.ceil: (1.0, 0.0), ops.round_: (0.5, 0.5)}
_SWITCHES = {ops.lt, ops.le, ops.sign, *_ROUNDINGS}


def held(slope: Node, time: Node, state: Node) -> tuple[Node, dict[str, Node]]:
    """The input for the modes, and all outputs of a solve's body but its start."""
    graph = _with_kinks_as_choices(Graph((time, state), {}).returning({"slope": slope}), time, state)
    stateful = dependents(graph.nodes, [state])
    moving = stateful | dependents(graph.nodes, [time])
    switches = {node for node in moving if node.op in _SWITCHES}
    switches -= {node for node in stateful & switches if size_of(node.shape) > 1 and _is_kink(node, graph)}
    leads_to_switch, holder = set(walk(switches)), _Holder(time)

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        is_timed = node in moving and node not in stateful
        if node in switches:
            return holder.hold(node.rebuilt(args), turns=is_timed)
        if node.op in (ops.sin, ops.cos) and is_timed and node in leads_to_switch:
            holder.hold(ops.floor(args[0] * (2 / math.pi)))  # or one step might span whole periods
        return None

    smooth = graph.rewrite(visit).outputs["slope"]
    if not switches:
        return ops.declare("modes", "local", Type("f64", (1,))), {"slope": smooth}
    values = _flattened(list(holder.values.values()))
    modes, places, start = ops.declare("modes", "local", values.type), {}, 0
    for mode in holder.values:
        stop = start + size_of(mode.shape)
        places[mode], start = ops.reshaped(ops.slice_(modes, axis=0, start=start, stop=stop), mode.shape), stop
    smooth, guards = substitute([smooth, _flattened(holder.guards)], places)
    return modes, {"slope": smooth, "guards": guards, "modes": values, "restart": state}


class _Holder:
    def __init__(self, time: Node) -> None:
        self.time = time
        # For the stand-in of each mode, what it is at a time and a state.
        self.values: dict[Node, Node] = {}
        self.guards: list[Node] = []

    def hold(self, node: Node, turns: bool = False) -> Node:
        """What stands for the node. A guard is only seen at the ends of a step, so one that `turns` also ends it."""
        mode, x = ops.local(Type("f64", node.shape)), node.args[0]
        (self.values[mode],) = substitute([ops.indicator(node, "f64") if node.dtype == "bool" else node], self.values)
        if node.op in _ROUNDINGS:
            below, above = _ROUNDINGS[node.op]
            self.guards += [x - (mode - below), mode + above - x]
        elif node.op is ops.sign:
            self.guards.append(ops.select(ops.eq(mode, 0.0), -ops.abs_(x), mode * x))
        else:
            x = node.args[1] - x
            self.guards.append((2.0 * mode - 1.0) * x)
        if turns and not is_affine([x], [self.time]):
            self.hold(ops.lt(0.0, jacobian(x, [self.time])[0].dense()))
        return ops.lt(0.5, mode) if node.dtype == "bool" else mode


def _with_kinks_as_choices(graph: Graph, time: Node, state: Node) -> Graph:
    """Those of a layer's many units are left to the control of the error, for which they are no danger."""
    stateful = dependents(graph.nodes, [state])
    timed = dependents(graph.nodes, [time]) - stateful

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        is_watched = node in timed or (node in stateful and size_of(node.shape) == 1)
        return _KINKS[node.op](*args) if node.op in _KINKS and is_watched else None

    return graph.rewrite(visit)


def _is_kink(test: Node, graph: Graph) -> bool:
    """Whether a comparison with a number only chooses between branches that meet there, as a leaky ReLU's do."""
    numbers = [arg for arg in test.args if arg.op is ops.const]
    if test.dtype != "bool" or not numbers or any(user.op is not ops.select for user in graph.users[test]):
        return False
    gaps = [user.args[1] - user.args[2] for user in graph.users[test]]
    there = substitute(gaps, dict.fromkeys(test.args, numbers[0]))
    closed = Graph((), {}).returning({str(index): gap for index, gap in enumerate(there)})
    return not closed.inputs and not any(gap.any() for gap in evaluate(closed, {}).values())


def _flattened(parts: Sequence[Node]) -> Node:
    return ops.concat(*(ops.reshaped(part, (size_of(part.shape),)) for part in parts), axis=0)
