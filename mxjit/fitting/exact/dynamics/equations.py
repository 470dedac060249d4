"""A formula's differential and implicit equations in single numbers, with a symbol for each state and each root."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mxjit.fitting.exact.model import Model
from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node
from mxjit.passes.analysis.scalars import unroll
from mxjit.passes.lookups import without_lookups
from mxjit.passes.sensitivities import free_slope


class State(NamedTuple):
    symbol: Node
    start: Node
    slope: Node
    # When it starts, and when it is read. In the slope, the latter stands for the time.
    origin: Node
    time: Node


@dataclass(frozen=True)
class Equations:
    # The numbers of each of the model's inputs, and those of its parameters in the order of the entries.
    inputs: Mapping[Node, Sequence[Node]]
    parameters: Sequence[Node]
    # The states and the roots.
    unknowns: Sequence[Node]
    results: Sequence[Node]
    states: Sequence[State]
    # Each is zero at a root.
    residuals: Sequence[Node]


@lru_cache(maxsize=8)
def equations_of(model: Model) -> Equations:
    outputs, count = {"result": model.written}, 0
    while node := next((each for each in walk(outputs.values()) if each.op in ops.SOLVES), None):
        symbol, parts = _opened(node, f"unknown{count}")
        outputs |= {f"{part} {count}": each for part, each in parts.items()}
        opened = substitute(outputs.values(), {node: ops.broadcast_to(symbol, node.shape)})
        outputs, count = dict(zip(outputs, opened, strict=True)), count + 1
    scalars = unroll(without_lookups(Graph(model.inputs, {}).returning(outputs)))

    def numbers(part: str) -> list[Node]:
        return [entry for number in range(count) for entry in scalars.outputs.get(f"{part} {number}", ())]

    unknowns = [entry for node, entries in scalars.inputs.items() if node not in model.inputs for entry in entries]
    states = list(map(State, *map(numbers, State._fields)))
    results = scalars.outputs["result"]
    return Equations(scalars.inputs, scalars.parameters, unknowns, results, states, numbers("residual"))


def _opened(node: Node, name: str) -> tuple[Node, dict[str, Node]]:
    """A symbol for the result, and the equations that it meets. Of an array of problems, the first stands for all."""
    body, args = node.attrs["body"], list(node.args)
    for _ in range(node.args[0].rank):
        args = [ops.element(arg, 0, 0) for arg in args]
    if node.op is ops.root:
        root = ops.declare(name, "state", body.inputs[0].type)
        return root, {"residual": body.inline([root, *args[1:]])[0]}
    state = ops.declare(name, "state", body.inputs[1].type)
    ends = body.outputs["start"], free_slope(body, args[0], state)
    start, slope = substitute(ends, dict(zip(body.inputs[3:], args[1:], strict=True)))
    time, origin = (ops.broadcast_to(each, state.shape) for each in args[:2])
    return state, State(state, start, slope, origin, time)._asdict()
