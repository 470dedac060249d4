"""Give values a leading axis: one sample becomes a batch, one time step becomes all of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Dim, N, Type


def batch(sample: Graph) -> Graph:
    """The graph for N samples: each data input and each result gains the batch as its first axis."""
    return vectorize(sample, sample.named_inputs("data"), N)


def vectorize(graph: Graph, names: Iterable[str], size: Dim) -> Graph:
    """The graph with a new first axis of this size on the named inputs and on every output but a statistic."""
    inputs = graph.named_inputs()
    stacked = {inputs[name]: inputs[name].rebuilt((), type=_with_axis(inputs[name].type, size)) for name in names}
    new = _Vectorizer(size, stacked)
    outputs = dict(zip(graph.outputs, new.stacks(graph.outputs.values()), strict=True))
    outputs |= {name: new.values[node] for name, node in graph.updates.items()}
    renamed = {new.values[node]: name for node, name in graph.names.items() if node in new.values}
    return Graph(tuple(stacked.get(node, node) for node in graph.inputs), outputs, renamed)


def mapped(roots: Iterable[Node], stacks: Mapping[Node, Node], size: Dim) -> list[Node]:
    """The roots for each entry along the first axis of `stacks`, which stand in for their keys."""
    return _Vectorizer(size, stacks).stacks(roots)


def _with_axis(single: Type, size: Dim) -> Type:
    return Type(single.dtype, (size, *single.shape))


class _Vectorizer:
    """Rebuilds nodes. Only those that depend on a stacked value get the axis; the rest are computed once."""

    def __init__(self, size: Dim, stacks: Mapping[Node, Node], shared: Mapping[Node, Node] | None = None) -> None:
        self.size = size
        self.values = {**stacks, **(shared or {})}
        self.varying = set(stacks)
        self.scans: dict[Node, list[tuple[Node, bool]]] = {}

    def stacks(self, roots: Iterable[Node]) -> list[Node]:
        roots = list(roots)
        self.rebuild(roots)
        return [self.stack(root) for root in roots]

    def rebuild(self, roots: Iterable[Node]) -> None:
        for node in walk(roots, stop=self.values):
            with at(node.span):
                self.visit(node)

    def stack(self, node: Node) -> Node:
        """The new value with the axis, even if it is the same all along it."""
        value = self.values[node]
        return value if node in self.varying else ops.broadcast_to(value, (self.size, *node.shape))

    def visit(self, node: Node) -> None:
        varies = any(arg in self.varying for arg in node.args)
        if not varies:
            self.values[node] = node.rebuilt([self.values[arg] for arg in node.args])
        elif node.op is ops.scan:
            self.scans[node] = self.scan(node)
        elif node.op is ops.get:
            self.values[node], varies = self.scans[node.args[0]][node.attrs["index"]]
        else:
            self.values[node] = node.op.batching(node, [self.values[arg] for arg in node.args], self.size)
            varies = ops.is_stacked(self.values[node], node)
        if varies:
            self.varying.add(node)

    def scan(self, node: Node) -> list[tuple[Node, bool]]:
        """Each result, and whether it varies. Time stays the first axis inside, so that a step is contiguous."""
        body, count = node.attrs["body"], node.attrs["carries"]
        end_of_steps = count + node.attrs["sequences"]
        results = list(body.outputs.values())
        varying = _varying_in_loop(body, count, [arg in self.varying for arg in node.args])

        args = [
            self.stack(arg) if each in varying else self.values[arg]
            for each, arg in zip(body.inputs, node.args, strict=True)
        ]
        for index in range(count, end_of_steps):
            if body.inputs[index] in varying:
                args[index] = ops.move_axis(args[index], 0, 1)
        current = [ops.local(start.type) for start in args[:count]]
        steps = {ops.step_of(sequence): sequence for sequence in args[count:end_of_steps]}
        given = dict(zip(body.inputs, [*current, *steps, *args[end_of_steps:]], strict=True))

        inner = _Vectorizer(self.size, {old: new for old, new in given.items() if old in varying}, given)
        inner.rebuild(results)
        carries = [
            ops.Carry(now, start, inner.stack(result) if old in varying else inner.values[result])
            for old, now, start, result in zip(body.inputs, current, args, results, strict=False)
        ]
        kept = [inner.values[result] for result in results[count:]]
        last, histories = ops.Loop(carries, steps, kept, node.attrs["length"], node.attrs["reverse"]).closed()
        return [
            *((value, old in varying) for value, old in zip(last, body.inputs, strict=False)),
            *(
                (ops.move_axis(history, 1, 0), True) if result in inner.varying else (history, False)
                for history, result in zip(histories, results[count:], strict=True)
            ),
        ]


def _varying_in_loop(body: Graph, carries: int, operand_varies: Sequence[bool]) -> set[Node]:
    """The body's inputs that vary: a carry does once anything that feeds it does."""
    varying = {node for node, varies in zip(body.inputs, operand_varies, strict=True) if varies}
    while True:
        reached = dependents(body.nodes, varying)
        fed = {
            node
            for node, result in zip(body.inputs[:carries], body.outputs.values(), strict=False)
            if result in reached
        }
        if fed <= varying:
            return varying
        varying |= fed
