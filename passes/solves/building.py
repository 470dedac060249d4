"""Build the ops `solve` and `root` from typed equations, which are written in stand-ins that `ops.local` makes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import FormulaError, Label, ShapeError
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.solving.bodies import bind_numpy
from mxjit.ir.types import FLOATS, Type, is_fixed, size_of
from mxjit.passes.solves.switches import held
from mxjit.passes.unrolling import unroll_loops

RTOL = 1e-8
STEPS = 50_000


@dataclass(frozen=True)
class State:
    name: str
    current: Node
    # Both broadcast to the shape of `current`.
    start: Node
    slope: Node


def solution(states: Sequence[State], clock: Node, origin: Node, time: Node, **accuracy: float) -> list[Node]:
    """Each state at a `time` of any shape, whose axes come first. In the slopes, `clock` stands for the time."""
    currents = [state.current for state in states]
    ends = [ops.broadcast_to(node, state.current.shape) for state in states for node in (state.start, state.slope)]
    ends, inputs, operands = _closed(ends, [clock, *currents])
    sizes = [size_of(current.shape) for current in currents]
    now, state = ops.declare("time", "local", clock.type), ops.declare("state", "local", Type("f64", (1, sum(sizes))))
    slopes = substitute(ends[1::2], {clock: now, **dict(zip(currents, _parts(state, currents, ()), strict=True))})
    modes, outputs = held(_joined(slopes), now, state)
    body = Graph(
        (now, state, modes, ops.declare("origin", "local", Type("f64")), *inputs),
        {"start": _joined(ends[::2]), **outputs},
    )
    node = ops.solve(
        time,
        *(ops.reshaped(each, (1,) * time.rank + each.shape) for each in (origin, *operands)),
        body=body,
        states=tuple(zip((each.name for each in states), sizes, strict=True)),
        **{"rtol": RTOL, "atol": 0.0, "steps": STEPS, **accuracy},
    )
    return _parts(node, currents, time.shape)


def root_of(unknown: Node, residual: Node, guess: Node) -> Node:
    """The value of `unknown` near the guess at which the residual is zero. An array is solved entry by entry."""
    nodes = walk([residual], stop={unknown})
    inner = dependents(nodes, [unknown])
    mixing = next((node for node in nodes if node in inner and not node.op.elementwise), None) if unknown.rank else None
    if mixing or residual.shape != unknown.shape:
        raise ShapeError(
            "an implicit equation must give one number, or each entry of an array by itself",
            at=Label((mixing or residual).span),
        )
    given: dict[Node, Node] = {}
    if unknown.rank:
        edge = (arg for node in nodes if node in inner for arg in node.args)
        given = {arg: ops.local(Type(arg.dtype)) for arg in edge if arg not in inner and arg.rank}
    single = ops.declare("unknown", "local", Type("f64"))
    (closed,), inputs, operands = _closed(substitute([residual], {unknown: single, **given}), [single])
    # An array's axes become those of the problems.
    arrays = substitute(operands, {local: array for array, local in given.items()})
    lined_up = (
        ops.reshaped(array, (1,) * (unknown.rank + own.rank - array.rank) + array.shape)
        for array, own in zip(arrays, operands, strict=True)
    )
    body = Graph((single, *inputs), {"residual": _even_at_poles(closed, single)})
    return ops.root(ops.broadcast_to(guess, unknown.shape), *lined_up, body=body)


def _even_at_poles(residual: Node, unknown: Node) -> Node:
    """The residual times the signs of its divisors. Else a pole's change of sign would hide a root's beside it."""
    moving, terms, divisors = dependents(walk([residual]), [unknown]), {residual}, {}
    for node in reversed(walk([residual])):
        if node in terms and node.op in (ops.add, ops.sub, ops.mul, ops.neg):
            terms.update(node.args)
        elif node in terms and node.op is ops.div:
            terms.add(node.args[0])
            divisors[node.args[1]] = node.args[1] in moving
    for divisor in (divisor for divisor, moves in divisors.items() if moves):
        residual = ops.select(ops.lt(divisor, 0.0), -residual, residual)
    return residual


def has_solves(graph: Graph) -> bool:
    return any(
        node.op in ops.SOLVES or ("body" in node.attrs and has_solves(node.attrs["body"])) for node in graph.nodes
    )


def is_solved_by_zero(root: Node) -> bool:
    """Whether zero is a root whatever the operands, as far as draws of either sign and of any size can tell."""
    body, rng, is_seen = root.attrs["body"], np.random.default_rng(0), False
    if not body.inputs[1:] or has_solves(body):
        return False
    for decades in np.linspace(0, 20, 100):
        operands = [
            rng.choice([-1, 1, 1], node.shape) * 10 ** rng.uniform(-decades - 1, decades + 1, node.shape)
            for node in body.inputs[1:]
        ]
        with np.errstate(all="ignore"):
            (residual,) = bind_numpy(body, ("residual",), list(map(np.asarray, operands)), 1)(np.zeros(()))
        if np.isfinite(residual) and residual != 0:
            return False
        is_seen |= bool(residual == 0)
    return is_seen


def _joined(parts: Sequence[Node]) -> Node:
    flat = [ops.reshaped(part, (1, size_of(part.shape))) for part in parts]
    return ops.concat(*flat, axis=1) if len(flat) > 1 else flat[0]


def _parts(state: Node, likes: Sequence[Node], lead: Sequence[int | str]) -> list[Node]:
    edges = itertools.pairwise(itertools.accumulate((size_of(like.shape) for like in likes), initial=0))
    return [
        ops.reshaped(ops.slice_(state, axis=state.rank - 1, start=start, stop=stop), (*lead, *like.shape))
        for like, (start, stop) in zip(likes, edges, strict=True)
    ]


def _closed(roots: Sequence[Node], moving: Sequence[Node]) -> tuple[list[Node], list[Node], list[Node]]:
    """The roots without loops, in terms of the stand-ins and of new inputs; those inputs; and their operands.

    Each operand may need a sensitivity, so what follows cheaply from the others, as `a + b` does, is none.
    """
    nodes = walk(roots, stop=set(moving))
    inner = dependents(nodes, moving)
    given = dependents(nodes, (node for node in nodes if node.op is ops.input_))
    used = {*roots, *(arg for node in nodes if node in inner for arg in node.args)}
    known: set[Node] = set()
    inputs: list[Node] = []
    operands, inside = [], {}
    for node in (node for node in nodes if node not in inner):
        if node not in given or (node.op.elementwise and known.issuperset(node.args)):
            known.add(node)
        elif node in used:
            known.add(node)
            inputs.append(local := ops.declare(f"whole{len(inputs)}", "local", Type("f64", node.shape)))
            operand, inside[node] = _through_floats(node, local)
            operands.append(operand)
    body = Graph((*moving, *inputs), {str(index): root for index, root in enumerate(substitute(roots, inside))})
    _check(body)
    return list(unroll_loops(body).outputs.values()), inputs, operands


def _through_floats(node: Node, local: Node) -> tuple[Node, Node]:
    """A value as an operand, and that value again from the body's input."""
    if node.dtype in FLOATS:
        return node, local
    if node.dtype == "bool":
        return ops.indicator(node, "f64"), ops.lt(0.5, local)
    return ops.cast(node, dtype="f64"), ops.cast(local, dtype="i64")


def _check(body: Graph) -> None:
    for node in body.nodes:
        if not is_fixed((*node.shape, node.attrs.get("length", 1))):
            found = "an equation that is solved for cannot use a sequence of free length"
            raise ShapeError(found, at=Label(node.span), help="give the length in `shapes`")
        if node.op is ops.scan:
            _check(node.attrs["body"])
        elif node.op.name in ops.NOT_IN_BODIES:
            found = "an equation that is solved for cannot pass its unknowns to your own function or to a batch norm"
            raise FormulaError(found, at=Label(node.span), help="write the function out in the formula")
