"""Read what is written for one vector once for each step, by giving it an index for the row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mxjit.ir import notation
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, at
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra.forms import Form
from mxjit.reading.rules import STRUCTURE, guess, rule

_NOTHING = Form(0)


@rule(STRUCTURE, "y = σ(wᵀx) x", "y_t = σ(wᵀx_t) x_t", leaves="y = softmax(wᵀx) x", data={"x": (5, 3)})
def number_for_each_row(graph: Graph, forms: Mapping[Node, Form]) -> Graph:
    """An inner product or a norm that goes back into the vectors of the steps is one number for each step."""
    numbers: set[Node] = set()
    for node in graph.nodes:
        data = [arg for arg in node.args if forms.get(arg, _NOTHING).data]
        is_derived = is_pointwise(node, products=True) and data and numbers.issuperset(data)
        # Numbers that are added up over the steps, as in `a x/sum(a)`, are the weights of a pooling.
        is_pooled = any(user.op in (notation.collapse, notation.element) for user in graph.users[node])
        if (is_derived or _reduces_each_row(node, forms)) and not is_pooled:
            numbers.add(node)
    in_rows = pointwise_users(_needing_rows(graph, numbers, forms), graph.users)
    reached = closure(in_rows, lambda node: numbers.intersection(node.args))
    starts = {}
    for node in (each for each in graph.nodes if each in reached and _reduces_each_row(each, forms)):
        starts[node] = max(forms[arg].rank for arg in node.args if forms[arg].stack) - 1
        otherwise = "write the vectors as capitals for a matrix product"
        guess(f"{brief(node, graph.names)} is one number for each step", otherwise, node.span)
    return RowByRow(graph, forms, starts).rewritten() if starts else graph


def _reduces_each_row(node: Node, forms: Mapping[Node, Form]) -> bool:
    operands = [forms.get(arg, _NOTHING) for arg in node.args]
    data, form = [each for each in operands if each.data], forms.get(node)
    if not (data and all(each.stack for each in data)) or not forms.keys() >= {*node.args}:
        return False
    if node.op is notation.collapse:
        return form is not None and form.rank == data[0].rank and node.attrs["axis"] is None
    if node.op is not notation.product:
        return False
    if len(data) == 1:
        return form is not None and form.rank == data[0].rank - 1
    are_vectors = len(data) == 2 and not any(each.scores for each in data)
    return are_vectors and node.attrs["sign"] == "·" and not (form and form.entrywise)


def _needing_rows(graph: Graph, numbers: set[Node], forms: Mapping[Node, Form]) -> Iterator[Node]:
    """The nodes that the algebra of matrices would misread. A statistic keeps its axis, and so broadcasts rightly."""
    for node in graph.nodes:
        data = [arg for arg in node.args if forms.get(arg, _NOTHING).data]
        own = numbers.intersection(data)
        meets_vector = any(forms[arg].stack for arg in data if arg not in own)
        is_product = node.op is notation.product and node.attrs["sign"] not in "⊙*"
        if node in numbers and not own:
            if len(data) > 1:
                yield node
        elif own and len(data) > 1 and is_pointwise(node, products=True):
            ranks = {forms[arg].rank for arg in data}
            if (meets_vector or node in numbers) and (len(ranks) > 1 or (is_product and ranks != {1})):
                yield node


@dataclass
class RowByRow:
    """Gives each of `starts` an index for its row, and keeps it until a whole vector has been made."""

    graph: Graph
    forms: Mapping[Node, Form]
    # How many axes come before each entry's own.
    starts: Mapping[Node, int]
    # The indices of the row in which a value is computed, and which of those values are vectors.
    rows: dict[Node, tuple[Node, ...]] = field(default_factory=dict)
    vectors: set[Node] = field(default_factory=set)
    # The values that an inner product or a norm has put in a row. No sum over entries needs to keep them there.
    unindexed: set[Node] = field(default_factory=set)

    def rewritten(self) -> Graph:
        shared: dict[Node | int, tuple[Node, ...]] = {}
        within: dict[Node, Node] = {}
        whole: dict[Node, Node] = {}
        for node in self.graph.nodes:
            with at(node.span):
                row = next((self.rows[arg] for arg in node.args if arg in self.rows), None)
                is_number = node in self.starts and node.op is not notation.element
                if is_number:
                    row = row or shared.setdefault(self.starts[node], _row_indices(self.starts[node]))
                elif node in self.starts and node.args[0] not in self.rows:
                    row = shared.setdefault(node.args[0], _row_indices(self.starts[node]))
                elif row is None or not self._stays_in_row(node):
                    within[node] = whole[node] = node.rebuilt([whole[arg] for arg in node.args])
                    continue
                stacks = [arg for arg in node.args if self._is_other_stack(arg, row)]
                args = [notation.element(whole[arg], *row) if arg in stacks else within[arg] for arg in node.args]
                within[node] = node.rebuilt(args)
                whole[node] = notation.tabulate(within[node], *row, steps=True)
                has_vector = node.op is notation.tabulate or stacks or not self.vectors.isdisjoint(node.args)
                is_vector = has_vector and not is_number and node.op not in (notation.element, notation.collapse)
                if is_vector and node in self.graph.names:
                    within[node] = whole[node]
                else:
                    self.rows[node] = row
                    self.vectors.update([node] if is_vector else [])
                    self.unindexed.update([node] if is_number or self.unindexed.intersection(node.args) else [])
        names = {within[node]: name for node, name in self.graph.names.items() if node in within}
        return Graph(self.graph.inputs, {name: whole[node] for name, node in self.graph.outputs.items()}, names)

    def _is_other_stack(self, node: Node, row: tuple[Node, ...]) -> bool:
        """Whether a value has all the rows, so that this one must be picked from it."""
        form = self.forms.get(node, _NOTHING)
        return self.rows[node] != row if node in self.rows else form.data and form.rank > len(row)

    def _stays_in_row(self, node: Node) -> bool:
        """One number for each row means nothing outside it. A vector stays only to be scaled or mapped."""
        inside = [arg for arg in node.args if arg in self.rows]
        if not self.vectors.issuperset(inside):
            return is_pointwise(node, products=True) or not self.unindexed.issuperset(inside)
        if node.op is notation.product:
            others = (self.forms[arg] for arg in node.args if arg not in inside and arg in self.forms)
            return len(inside) == 1 and all(form.rank < 2 for form in others)
        return node in self.starts or is_pointwise(node)


def _row_indices(count: int) -> tuple[Node, ...]:
    return tuple(notation.index(name="t" + "'" * axis, kind="free", first=1) for axis in range(count))


def is_pointwise(node: Node, *, products: bool = False) -> bool:
    return node.op.elementwise or node.op is notation.power or (products and node.op is notation.product)


def pointwise_users(nodes: Iterable[Node], users: Mapping[Node, Sequence[Node]]) -> set[Node]:
    return closure(nodes, lambda node: [user for user in users[node] if is_pointwise(user, products=True)])


def closure(roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending.extend(neighbours(node))
    return found
