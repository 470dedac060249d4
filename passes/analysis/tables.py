"""Parameters that are tables of groups: each row of the data reads one row of them, and nothing else does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import size_of


@dataclass(frozen=True)
class OneGroup:
    """A formula as one group sees it, with a row of each table for a parameter."""

    graph: Graph
    # The input that numbers the groups, and how many there are.
    index: str
    groups: int
    tables: tuple[str, ...]

    @property
    def table_entries(self) -> int:
        return self.groups * sum(size_of(self.graph.named_inputs()[name].shape) for name in self.tables)


@lru_cache(maxsize=16)
def one_group(sample: Graph) -> OneGroup | None:
    """For the input whose tables have the most entries."""
    indices = (node for node in sample.named_inputs("data").values() if node.dtype == "i64" and not node.shape)
    found = (form for index in indices if (form := _one_group(sample, index)))
    return max(found, key=lambda form: form.table_entries, default=None)


def _one_group(sample: Graph, index: Node) -> OneGroup | None:
    rows: dict[Node, Node] = {}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        """A look-up sinks through elementwise ops on tables, down to the parameters."""
        if node.op is not ops.take or args[1] is not index or node.attrs["shared"]:
            return None
        inner = walk([args[0]])
        if not all(each.shape in ((), args[0].shape) and _is_entrywise(each) for each in inner):
            return None
        new: dict[Node, Node] = {}
        for each in inner:
            if each.shape and each.op is ops.input_:
                rows.setdefault(each, each.rebuilt((), type=replace(each.type, shape=each.shape[1:])))
            new[each] = rows.get(each) or each.rebuilt([new[arg] for arg in each.args])
        return new[args[0]]

    rewritten = sample.rewrite(visit)
    sizes = {node.shape[0] for node in rows}
    if len(sizes) != 1 or not rows.keys().isdisjoint(walk(rewritten.outputs.values())):
        return None
    graph = Graph(tuple(rows.get(node, node) for node in rewritten.inputs), rewritten.outputs)
    return OneGroup(graph, index.attrs["name"], int(sizes.pop()), tuple(node.attrs["name"] for node in rows))


def _is_entrywise(node: Node) -> bool:
    return node.op.elementwise or (not node.args and (not node.shape or node.attrs.get("role") == "param"))


def labelled_axes(sample: Graph) -> dict[str, list[set[str]]]:
    """For each parameter that is only looked up, the inputs that pick along each of its leading axes."""
    found: dict[str, list[set[str]]] = {}
    for name, table in sample.named_inputs("param").items():
        nodes = [table]
        while (users := [user for node in nodes for user in sample.users[node]]) and all(map(_is_by_input, users)):
            found.setdefault(name, []).append({user.args[1].attrs["name"] for user in users})
            nodes = users
    return found


def _is_by_input(node: Node) -> bool:
    return node.op is ops.take and not node.attrs["shared"] and node.args[1].op is ops.input_
