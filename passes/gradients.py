"""Reverse-mode differentiation. Each op states its own derivative, but for the scan and the solves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents, substitute, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import FLOATS
from mxjit.passes.cleanup import prune
from mxjit.passes.loops import rewrite_loops
from mxjit.passes.rewrite import LAYOUT

# Quicker to compute again on the way back than to store at every step.
_CHEAP = {ops.add, ops.sub, ops.mul, ops.neg, ops.select, ops.get, ops.windows, *LAYOUT - {ops.flip}}


def differentiate(graph: Graph, output: str, names: Iterable[str] | None = None) -> Graph:
    """Add `grad.x`, the gradient of the sum of `output`, for each named input x: by default, each parameter."""
    graph = _with_residuals(graph)
    inputs = graph.named_inputs()
    sources = {name: inputs[name] for name in (graph.named_inputs("param") if names is None else names)}
    result = graph.outputs[output]
    cotangents = pullback([(result, ops.full(1, result.shape, result.dtype))], list(sources.values()))
    gradients = {
        reserved.gradient(name): cotangent or _zeros_like(source)
        for (name, source), cotangent in zip(sources.items(), cotangents, strict=True)
    }
    return prune(graph.returning({**graph.outputs, **gradients}))


def pull_back(graph: Graph, cotangents: Mapping[str, Node], names: Iterable[str]) -> Graph:
    """Add `grad.x`, the product of these outputs' cotangents with their Jacobian, for each input x that they reach."""
    graph = _with_residuals(graph)
    sources = {name: graph.named_inputs()[name] for name in names}
    seeds = [(graph.outputs[name], cotangent) for name, cotangent in cotangents.items()]
    found = zip(sources, pullback(seeds, list(sources.values())), strict=True)
    return prune(graph.returning({**graph.outputs, **{reserved.gradient(name): each for name, each in found if each}}))


def _zeros_like(node: Node) -> Node:
    return ops.full(0, node.shape, node.dtype)


def pullback(seeds: Sequence[tuple[Node, Node]], sources: Sequence[Node]) -> list[Node | None]:
    """Each source's cotangent, given those of some results. None means zero."""
    nodes = walk(result for result, _ in seeds)
    active = dependents(nodes, sources)
    cotangents: dict[Node, Node] = {}
    scan_cotangents: dict[Node, dict[int, Node]] = {}

    def flow(node: Node, cotangent: Node | None) -> None:
        if cotangent is None or node not in active or node.dtype not in FLOATS:
            return
        share = ops.unbroadcast(cotangent, node.shape)
        cotangents[node] = cotangents[node] + share if node in cotangents else share

    for result, seed in seeds:
        flow(result, seed)
    for node in reversed(nodes):
        with at(node.span):
            shares: Node | Sequence[Node | None]
            if node in scan_cotangents:
                shares = _scan_derivative(node, scan_cotangents[node], [arg in active for arg in node.args])
            elif node in cotangents and node.op is ops.get and node.args[0].op is ops.scan:
                parts, index = scan_cotangents.setdefault(node.args[0], {}), node.attrs["index"]
                parts[index] = parts[index] + cotangents[node] if index in parts else cotangents[node]
                continue
            elif node in cotangents and node.op in ops.SOLVES:
                from mxjit.passes import sensitivities  # which differentiates the body

                shares = sensitivities.cotangents(node, cotangents[node], [arg in active for arg in node.args])
            elif node in cotangents:
                shares = node.op.derivative(cotangents[node], node, *node.args, **node.attrs)
            else:
                continue
            for arg, share in zip(node.args, [shares] if isinstance(shares, Node) else shares, strict=True):
                flow(arg, share)
    return [cotangents.get(source) for source in sources]


def _with_residuals(graph: Graph) -> Graph:
    """Have each scan keep what its derivative may need: its carries and its costly values. Pruning drops the rest."""

    def keep_more(loop: ops.Loop) -> list[Node]:
        inner = (node for node in loop.inner_nodes() if node not in loop.steps and node.dtype in FLOATS)
        residuals = [node for node in inner if node.op not in _CHEAP and node not in loop.kept]
        return replace(loop, kept=[*loop.kept, *residuals]).results()

    return rewrite_loops(graph.map_bodies(_with_residuals), keep_more)


def _scan_derivative(node: Node, cotangents: dict[int, Node], active: Sequence[bool]) -> list[Node | None]:
    """A scan in the other direction, which carries the cotangents of the carries."""
    body, count = node.attrs["body"], node.attrs["carries"]
    end_of_steps = count + node.attrs["sequences"]
    results = list(body.outputs.values())
    steps: dict[Node, Node] = {}

    def step_of(sequence: Node) -> Node:
        steps[step := ops.step_of(sequence)] = sequence
        return step

    # What the way back knows of the body's values at each step.
    known = dict(zip(body.inputs[end_of_steps:], node.args[end_of_steps:], strict=True))
    known |= {body.inputs[index]: step_of(node.args[index]) for index in range(count, end_of_steps)}
    for index in range(count, len(results)):
        known.setdefault(results[index], step_of(ops.get(node, index=index)))

    current = [ops.local(result.type) for result in results[:count]]
    seeds = [*zip(results, current, strict=False)]
    seeds += [(results[index], step_of(cotangent)) for index, cotangent in cotangents.items() if index >= count]
    wanted = [index for index in range(len(active)) if index < count or active[index]]
    found = dict(zip(wanted, pullback(seeds, [body.inputs[index] for index in wanted]), strict=True))

    flowing = {index: cotangent for index, cotangent in found.items() if index >= count and cotangent is not None}
    following = [found[index] or _zeros_like(current[index]) for index in range(count)]
    roots = substitute([*following, *flowing.values()], known)
    carries = [
        ops.Carry(now, cotangents.get(index) or _zeros_like(now), roots[index]) for index, now in enumerate(current)
    ]
    way_back = ops.Loop(carries, steps, roots[count:], node.attrs["length"], not node.attrs["reverse"])
    starts, histories = way_back.closed()

    shares: list[Node | None] = [*starts, *[None] * (len(active) - count)]
    for index, history in zip(flowing, histories, strict=True):
        # A value that every step sees collects from all of them. `sink_from_loops` makes one product of that sum.
        shares[index] = history if index < end_of_steps else ops.total(history, [0])
    return shares
