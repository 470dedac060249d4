"""The derivatives of `solve` and `root`, which are made of the same ops and so can be taken again.

A solve's sensitivities are further copies of its state, which puts them under its control of the error. Where there
would be too many, reverse mode takes the adjoint instead. A root's come from the implicit function theorem.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from mxjit.ir import ops
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.solving.bodies import over_problems
from mxjit.ir.types import N, Shape, Type, concrete, size_of
from mxjit.passes.batching import vectorize
from mxjit.passes.gradients import pullback
from mxjit.passes.precision import with_precision
from mxjit.passes.tangents import jacobian

# The positions of a solve's first operands.
TIME, ORIGIN = 0, 1
MOST_SENSITIVITIES = 1024


def jacobians(node: Node, positions: Sequence[int]) -> dict[int, Node]:
    """The derivative by some operands. Each has the problems' axes, then the operand's own, and then the result's."""
    if node.op is ops.root:
        return _of_root(node, [position for position in positions if position])
    found = {TIME: slope_at(node)} if TIME in positions else {}
    if inner := tuple(position for position in positions if position != TIME):
        lead, (copies, size) = node.shape[:-2], node.attrs["body"].inputs[1].shape
        wide, start = node.rebuilt(node.args, body=_with_sensitivities(node.attrs["body"], inner)), copies
        for position in inner:
            own = node.args[position].shape[len(lead) :]
            part = ops.slice_(wide, axis=len(lead), start=start, stop=(start := start + copies * size_of(own)))
            found[position] = ops.reshaped(part, (*lead, *own, copies, size))
    return found


@lru_cache(maxsize=32)
def solved_once(roots: tuple[Node, ...]) -> tuple[Node, ...]:
    """A solve that stands beside the one with its sensitivities is read from the first copies of that."""
    solves = sorted((node for node in walk(roots) if node.op is ops.solve), key=lambda node: size_of(node.shape))
    widest = {(node.args, node.attrs["states"]): node for node in solves}
    firsts = {
        node: ops.slice_(wide, axis=node.rank - 2, start=0, stop=node.shape[-2])
        for node in solves
        if (wide := widest[node.args, node.attrs["states"]]).shape != node.shape
    }
    return tuple(substitute(roots, firsts))


def cotangents(node: Node, cotangent: Node, active: Sequence[bool]) -> list[Node | None]:
    """For each operand, as an op's reverse rule gives them."""
    positions, lead = [position for position, own in enumerate(active) if own], node.args[0].rank
    count = sum(size_of(node.args[position].shape[lead:]) for position in positions) * size_of(node.shape[lead:])
    # The adjoint knows nothing of the jumps at switches, nor of a state that has copies.
    if node.op is ops.solve and count > MOST_SENSITIVITIES and node.shape[lead] == 1 and not has_switches(node):
        found = _by_adjoint(node, cotangent, positions)
    else:
        found = {}
        for position, slopes in jacobians(node, positions).items():
            own = range(lead, node.args[position].rank)
            found[position] = ops.total(slopes * ops.with_unit_axes(cotangent, own), range(own.stop, slopes.rank))
    return [found.get(position) for position in range(len(active))]


def has_switches(node: Node) -> bool:
    return "guards" in node.attrs["body"].outputs


def slope_at(node: Node) -> Node:
    """A solve's derivative by its time."""
    body = node.attrs["body"]
    time, state, _, *others = body.inputs
    # A slope that is infinite at one moment, as that of √y is when y starts at zero, adds nothing to an integral.
    graph = Graph((time, state, *others), {"slope": ops.finite_or_zero(free_slope(body, time, state))})
    return across(graph, [node.args[TIME], node, *node.args[ORIGIN:]], node.shape[:-2])[0]


def across(graph: Graph, args: Sequence[Node], lead: Shape) -> list[Node]:
    """The outputs of one problem's graph, for arguments that start with the problems' axes as a solve's do."""
    graph, names = with_precision(graph, args[0].dtype), list(graph.named_inputs())
    for axis in reversed(range(len(lead))):
        varying = [name for name, arg in zip(names, args, strict=True) if arg.shape[axis] != 1]
        graph = vectorize(graph, varying, lead[axis])
    return graph.inline([ops.reshaped(arg, local.shape) for arg, local in zip(args, graph.inputs, strict=True)])


def for_autograd(body: Graph) -> Graph:
    """A solve's body for whoever differentiates through the steps, which see neither the origin nor a switch move."""
    origin, outputs = body.inputs[3], dict(body.outputs)
    outputs["start"] -= ops.finite_or_zero(free_slope(body, origin, outputs["start"])) * (origin - ops.detach(origin))
    if "guards" in outputs:
        crossed = _crossed(body)
        outputs["restart"] += ops.detach(_jump(body, crossed)) * (crossed - ops.detach(crossed))
    return Graph(body.inputs, outputs)


@lru_cache(maxsize=32)
def _with_sensitivities(body: Graph, positions: tuple[int, ...]) -> Graph:
    """The body whose state is followed by its derivative by each number of these operands."""
    time, state, modes, origin, *_ = body.inputs
    sources, (copies, size) = [body.inputs[position + 2] for position in positions], concrete(state.shape)
    count = sum(size_of(source.shape) for source in sources)
    tangents = ops.local(Type("f64", (count, copies * size)))

    def partial(x: Node) -> Node:
        return ops.concat(*_matrices(x, sources), axis=0)

    def total(x: Node) -> Node:
        return partial(x) + ops.matmul(tangents, _matrices(x, [state])[0])

    slopes = {"start": partial(body.outputs["start"]), "slope": total(body.outputs["slope"])}
    if origin in sources:  # the first of them
        earlier = ops.finite_or_zero(free_slope(body, origin, body.outputs["start"]))
        slopes["start"] -= ops.padded(ops.reshaped(earlier, (1, copies * size)), 0, 0, count - 1)
    if "guards" in body.outputs:
        crossed = _crossed(body)
        jump = ops.reshaped(_jump(body, crossed), (1, copies * size))
        slopes["restart"] = total(body.outputs["restart"]) + total(crossed) * jump
    outputs = dict(body.outputs)
    for name, each in slopes.items():
        outputs[name] = ops.concat(outputs[name], ops.reshaped(each, (count * copies, size)), axis=0)
    wide = state.rebuilt((), type=Type("f64", ((1 + count) * copies, size)))
    parts = {
        state: ops.slice_(wide, axis=0, start=0, stop=copies),
        tangents: ops.reshaped(ops.slice_(wide, axis=0, start=copies, stop=(1 + count) * copies), tangents.shape),
    }
    return Graph((time, wide, modes, *body.inputs[3:]), _substituted(outputs, parts))


def _crossed(body: Graph) -> Node:
    """The sum of the guards that have failed. Any that fail together are taken to move together."""
    guards = body.outputs["guards"]
    return ops.total(ops.select(ops.lt(guards, 0.0), guards, 0.0))


def _jump(body: Graph, crossed: Node) -> Node:
    """What the restarted state gains for each unit that is added to the guards, which puts the switch off."""
    time, state = body.inputs[:2]
    slope, restart = ops.reshaped(body.outputs["slope"], (1, size_of(state.shape))), body.outputs["restart"]

    def rate(x: Node) -> Node:
        by_time, by_state = _matrices(x, [time, state])
        return ops.reshaped(by_time + ops.matmul(slope, by_state), x.shape)

    return ops.finite_or_zero((free_slope(body, time, restart) - rate(restart)) / rate(crossed))


def free_slope(body: Graph, time: Node, state: Node) -> Node:
    """The slope at a time and a state, under the modes that hold there."""
    (slope,) = substitute([body.outputs["slope"]], {body.inputs[2]: body.outputs.get("modes", body.inputs[2])})
    return substitute([slope], {body.inputs[0]: time, body.inputs[1]: state})[0]


def _matrices(x: Node, sources: Sequence[Node]) -> list[Node]:
    """The Jacobians, each with a row for a number of its source."""
    return [
        ops.finite_or_zero(ops.reshaped(each.dense(), (size_of(each.source.shape), size_of(x.shape))))
        for each in jacobian(x, sources, has_gaps=True)
    ]


def _substituted(outputs: Mapping[str, Node], replacements: Mapping[Node, Node]) -> dict[str, Node]:
    return dict(zip(outputs, substitute(outputs.values(), replacements), strict=True))


def _of_root(node: Node, positions: Sequence[int]) -> dict[int, Node]:
    body = node.attrs["body"]
    sources = [body.inputs[position] for position in (0, *positions)]
    by_unknown, *others = (each.dense() for each in jacobian(body.outputs["residual"], sources, has_gaps=True))
    graph = Graph(body.inputs, {str(index): -each / by_unknown for index, each in enumerate(others)})
    return dict(zip(positions, across(graph, [node, *node.args[1:]], node.shape), strict=True))


def _by_adjoint(node: Node, cotangent: Node, positions: Sequence[int]) -> dict[int, Node]:
    body, lead = node.attrs["body"], node.shape[:-2]
    many = over_problems(body, (True, True, True, *ops.varying(node.args[TIME], node.args[ORIGIN:])))
    time, state, _, *others = many.inputs
    adjoint, slope = ops.declare("cotangent", "local", state.type), many.outputs["slope"]
    inner = [position for position in positions if position != TIME]
    by_state, *shares = pullback([(slope, adjoint)], [state, *(others[position - 1] for position in inner)])
    through_slope = {position: share for position, share in zip(inner, shares, strict=True) if share}
    outputs = {
        **many.outputs,
        "back": ops.concat(slope, -(by_state or ops.full(0, (N, *state.shape[1:]), "f64")), axis=1),
        **{f"share{position}": share for position, share in through_slope.items()},
    }
    back = ops.solve_back(
        node.args[TIME],
        cotangent,
        *node.args[ORIGIN:],
        body=Graph((time, state, adjoint, *others), outputs),
        **{key: node.attrs[key] for key in ("rtol", "atol", "steps")},
    )
    terms = [(position, ops.get(back, index=index)) for index, position in enumerate(through_slope, 1)]

    one = for_autograd(body)
    first = ops.declare("cotangent", "local", body.inputs[1].type)
    shares = pullback([(one.outputs["start"], first)], [body.inputs[position + 2] for position in inner])
    through_start = {str(position): share for position, share in zip(inner, shares, strict=True) if share}
    args = [ops.get(back, index=0), *node.args[ORIGIN:]]
    terms += zip(
        map(int, through_start), across(Graph((first, *body.inputs[3:]), through_start), args, lead), strict=True
    )
    if TIME in positions:
        terms.append((TIME, ops.total(cotangent * slope_at(node), [len(lead), len(lead) + 1])))
    found: dict[int, Node] = {}
    for position, term in terms:
        share = ops.unbroadcast(term, node.args[position].shape)
        found[position] = found[position] + share if position in found else share
    return found
