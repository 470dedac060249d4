"""Keep inside a scan only what must wait for the step before. The rest runs once, for all steps together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.node import Node
from mxjit.passes.batching import mapped
from mxjit.passes.cleanup import prune


def rewrite_loops(graph: Graph, change: Callable[[ops.Loop], Sequence[Node]]) -> Graph:
    """Replace the results of each outermost scan with what `change` makes of its loop."""
    results: dict[Node, Sequence[Node]] = {}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.scan:
            results[node] = change(ops.Loop.opened(node, args))
        return results[node.args[0]][node.attrs["index"]] if node.op is ops.get and node.args[0] in results else None

    return graph.rewrite(visit) if has_loops(graph) else graph


def hoist_from_loops(graph: Graph) -> Graph:
    """Compute the products and look-ups that need no carry, such as a cell's `W x_t`, before the scan."""
    return rewrite_loops(graph, _hoisted)


def sink_from_loops(graph: Graph) -> Graph:
    """Compute what no carry needs after the scan. A weight's gradient becomes one product over all steps."""
    sunk = rewrite_loops(graph, _sunk)

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        over_time = node.op is ops.sum_ and node.attrs["axes"] == (0,) and len(sunk.users[node.args[0]]) == 1
        return _summed_early(args[0]) if over_time else None

    return prune(sunk.rewrite(visit))


def has_loops(graph: Graph) -> bool:
    return any(node.op is ops.scan for node in graph.nodes)


def _hoisted(loop: ops.Loop) -> list[Node]:
    inner = loop.inner_nodes()
    waiting = dependents(inner, (carry.current for carry in loop.carries))
    products = [node for node in inner if node.op in (ops.contract, ops.take) and node not in waiting]
    stand_ins = {product: ops.local(product.type) for product in products}
    sequences = dict(zip(stand_ins.values(), mapped(products, loop.steps, loop.length), strict=True))
    return replace(loop, steps=loop.steps | sequences).with_roots(substitute(loop.roots, stand_ins)).results()


def _sunk(loop: ops.Loop) -> list[Node]:
    inner = set(loop.inner_nodes())
    recurrent = {*walk(carry.following for carry in loop.carries), *(carry.current for carry in loop.carries)}
    recurrent |= {*walk(node for node in inner if node.op is ops.solve_back)}  # it takes no further axis
    # An inner scan gives a tuple, which cannot be kept: its parts stay with it.
    recurrent |= {node for node in inner if node.op is ops.get and node.args[0] in recurrent}
    reached = [*loop.kept, *(arg for node in walk(loop.kept, stop=recurrent) for arg in node.args)]
    kept = [node for node in dict.fromkeys(reached) if node in recurrent and node in inner and node not in loop.steps]
    last, histories = replace(loop, kept=kept).closed()
    return [*last, *mapped(loop.kept, loop.steps | dict(zip(kept, histories, strict=True)), loop.length)]


def _summed_early(x: Node) -> Node:
    """The sum over the first axis, taken inside products so that no value is ever held for every step."""
    if x.op is ops.contract:
        left, right, result = ops.split_spec(x.attrs["spec"])
        if result[0] in left and result[0] in right:
            return ops.contract(*x.args, spec=f"{left},{right}->{result[1:]}")
    elif x.op is ops.scatter and x.attrs["shared"] == 1:
        return x.rebuilt(x.args, shared=0)
    elif x.op is ops.sum_ and 0 not in x.attrs["axes"]:
        return ops.total(x.args[0], [0, *x.attrs["axes"]])
    elif x.op is ops.reshape and x.args[0].shape[:1] == x.shape[:1]:
        return ops.reshaped(_summed_early(x.args[0]), x.shape[1:])
    elif x.op is ops.transpose and x.attrs["order"][0] == 0:
        return ops.transposed(_summed_early(x.args[0]), [axis - 1 for axis in x.attrs["order"][1:]])
    elif x.op is ops.concat and x.attrs["axis"] > 0:
        return ops.concat(*map(_summed_early, x.args), axis=x.attrs["axis"] - 1)
    elif (
        x.op is ops.add
        and {arg.op for arg in x.args} & {ops.contract, ops.scatter}
        and x.args[0].shape == x.args[1].shape
    ):
        return _summed_early(x.args[0]) + _summed_early(x.args[1])
    return ops.total(x, [0])
