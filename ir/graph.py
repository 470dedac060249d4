"""Graphs, and the few ways to walk and rebuild them. No walk recurses, so depth is no concern."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from mxjit.ir.node import Node, Op, at

# data: one value per sample. param: learnt. constant: fixed by the user. hyper: set by the trainer between
# calls. state: kept from step to step by the optimiser. local: an argument of a scan's body. statistic: kept by
# the model, and moved in training by the output of its own name.
Role: TypeAlias = Literal["data", "param", "constant", "hyper", "state", "local", "statistic"]


@dataclass(frozen=True, eq=False)
class Graph:
    """A pure function. It holds just the nodes that its outputs need, and its inputs whether needed or not."""

    inputs: tuple[Node, ...]
    outputs: Mapping[str, Node]
    # What the text form calls inner values. Names follow values through rewrites, so a diff stays small.
    names: Mapping[Node, str] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The inputs, then every other node after its operands."""
        return (*self.inputs, *walk(self.outputs.values(), stop=set(self.inputs)))

    @cached_property
    def users(self) -> Mapping[Node, Sequence[Node]]:
        """The nodes that take each node as an operand, once per use. Being an output is no use."""
        users: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for arg in node.args:
                users[arg].append(node)
        return users

    def named_inputs(self, *roles: Role) -> dict[str, Node]:
        """The inputs by name: all of them, or those with one of the given roles."""
        return {node.attrs["name"]: node for node in self.inputs if not roles or node.attrs["role"] in roles}

    @property
    def updates(self) -> dict[str, Node]:
        """The outputs that are the next values of statistics."""
        return {name: self.outputs[name] for name in self.named_inputs("statistic") if name in self.outputs}

    @property
    def results(self) -> dict[str, Node]:
        """The other outputs."""
        updates = self.updates
        return {name: node for name, node in self.outputs.items() if name not in updates}

    def giving(self, outputs: Mapping[str, Node]) -> Graph:
        """As `returning`, but the statistics go on being updated."""
        return self.returning({**outputs, **self.updates})

    def returning(self, outputs: Mapping[str, Node]) -> Graph:
        """This graph with other outputs. Inputs that only they use are added."""
        known = set(self.inputs)
        added = [node for node in walk(outputs.values(), stop=known) if node.op.name == "input"]
        return Graph((*self.inputs, *added), outputs, self.names)

    def rewrite(self, visit: Callable[[Node, Sequence[Node]], Node | None]) -> Graph:
        """Rebuild from the inputs on. `visit(old node, new operands)` gives the new node, or None to keep the op.

        What `visit` builds inherits the old node's span and name. Bodies of scans are left alone: see `map_bodies`.
        """
        new: dict[Node, Node] = {}
        for node in self.nodes:
            args = [new[arg] for arg in node.args]
            with at(node.span):
                new[node] = visit(node, args) or node.rebuilt(args)
        inputs = tuple(new[node] for node in self.inputs if new[node].op.name == "input")
        names = {new[node]: name for node, name in self.names.items() if node in new}
        return Graph(inputs, {name: new[node] for name, node in self.outputs.items()}, names)

    def map_bodies(self, transform: Callable[[Graph], Graph], of: Op | None = None) -> Graph:
        """Apply a pass to the body of each scan and solve, or of one such op. It must keep the body's signature."""
        chosen = {node for node in self.nodes if "body" in node.attrs and of in (None, node.op)}
        if not chosen:
            return self
        return self.rewrite(
            lambda node, args: node.rebuilt(args, body=transform(node.attrs["body"])) if node in chosen else None
        )

    def inline(self, args: Sequence[Node]) -> list[Node]:
        """The outputs, computed from `args` in place of the inputs."""
        return substitute(self.outputs.values(), dict(zip(self.inputs, args, strict=True)))

    def __str__(self) -> str:
        from mxjit.ir.text import print_graph

        return print_graph(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would recurse along the longest path; the text form is flat.
        from mxjit.ir.text import parse_graph, print_graph

        return parse_graph, (print_graph(self, spans=True),)


def walk(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The roots and all that they need, operands first, leaving out `stop` and what lies behind it."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, operands_done = pending.pop()
        if operands_done:
            order.append(node)
        elif node not in seen and node not in stop:
            seen.add(node)
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return order


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The roots, rebuilt with some nodes replaced."""
    roots = list(roots)
    new = dict(replacements)
    for node in walk(roots, stop=replacements):
        new[node] = node.rebuilt([new[arg] for arg in node.args])
    return [new[root] for root in roots]


def dependents(nodes: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and those of `nodes` (given operands first) that are computed from one."""
    found = set(sources)
    for node in nodes:
        if any(arg in found for arg in node.args):
            found.add(node)
    return found
