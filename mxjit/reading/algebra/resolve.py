"""Rebuild one node whose operands all have ranks: give it a rank, and one meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.passes.shapes.axes import counted_axes
from mxjit.reading.algebra.cues import Use
from mxjit.reading.algebra.forms import Resolved
from mxjit.reading.algebra.products import Products
from mxjit.reading.rules import guess

_NUMBERS = (ops.const, notation.size, notation.index, notation.count, notation.recurrence)
_POOLING = ("mean", "var")


@dataclass
class Resolver:
    graph: Resolved
    products: Products
    # The users of each node of the old graph.
    users: Mapping[Node, Sequence[Node]]
    uses: Mapping[Node, Use]

    def resolve(self, old: Node, args: Sequence[Node]) -> Node:
        graph = self.graph
        match old.op:
            case notation.product:
                return self.products.product(args, old.attrs["sign"], self.uses.get(old))
            case notation.power:
                return self.products.power(*args)
            case notation.linear:
                return self._linear(*args)
            case notation.shaped if graph.forms[args[0]].rank not in (0, len(args) - 1):
                return self._declared_otherwise(*args)
            case notation.magnitude:
                return self._magnitude(args[0], squared=old.attrs["squared"])
            case notation.along if old.attrs.get("if_scalar") and graph.forms[args[0]].rank:
                args = args[:1]
            case notation.collapse:
                return self._collapse(old, args[0])
            case notation.joined:
                return self._joined(old, args)
            case notation.transposed if old.attrs.get("listed") and graph.forms[args[0]].rank == 1:
                if not self._leads_a_product(old):
                    return args[0]
            case notation.history:
                state = graph.forms[args[0].args[1 + args[0].attrs["states"].index(old.attrs["state"])]]
                return graph.add(old.rebuilt(args), state.rank + 1, learnt=state.learnt, stack=state.rank == 1)
        node = old.rebuilt(args)
        if node.op.elementwise:
            return graph.elementwise(node)
        if node.op is notation.filled or node.op in _NUMBERS:
            return graph.add(node, graph.rank_of(node))
        form = graph.forms[args[0]]
        if node.op is notation.transposed and not form.rank:
            chosen = f"{graph.name(args[0])} is a scalar, so its transpose is itself"
            guess(chosen, "write pow(a, T) for a power", node.span, warn=True)
        row = not form.row if node.op is notation.transposed else form.row and node.op is not notation.element
        learnt = form.learnt or node.op in (notation.convolve, notation.merge_heads)
        return graph.add(node, graph.rank_of(node), row=row, learnt=learnt)

    def _linear(self, x: Node, weights: Node) -> Node:
        if self.graph.forms[weights].rank != 2:
            raise self.graph.refuse("but a layer's weights are a matrix", weights)
        if not self.graph.forms[x].rank:
            x = self.graph.add(notation.joined(x, separator=",", stack=False), 1)
        return self.products.linear(x, weights)

    def _declared_otherwise(self, x: Node, *declared: Node) -> Node:
        """A paper may declare a column as `d × 1`, count the batch, or speak of one step. The last sizes then hold."""
        form, name = self.graph.forms[x], self.graph.name(x)
        sizes = [size for size in declared if ops.value_of(size) != 1] if form.rank < len(declared) else list(declared)
        if len(sizes) != form.rank:
            has_room = form.data and sizes and (len(sizes) < form.rank or sizes[-form.rank - 1].op is notation.size)
            if not has_room:
                help = "shapes are those of one sample, without the batch axis"
                raise self.graph.refuse(f"but is declared with {counted_axes(len(declared))}", x, help)
            axes = f"{counted_axes(form.rank)} but is declared with {len(declared)}"
            chosen = f"{name} has {axes}, so only the last sizes hold"
            guess(chosen, "declare the shape of one sample", x.span)
        lengths = [self.graph.add(notation.length(x, axis=axis), 0) for axis in range(form.rank - len(sizes))]
        is_row = len(sizes) > form.rank  # of a design matrix
        node = notation.shaped(x, *lengths, *sizes[-form.rank :])
        return self.graph.add(node, form.rank, row=is_row, learnt=form.learnt, stack=bool(lengths))

    def _magnitude(self, x: Node, *, squared: bool) -> Node:
        graph, form = self.graph, self.graph.forms[x]
        squares = graph.elementwise(x ** graph.add(ops.number(2), 0))
        if not form.rank or (form.rank > 1 and form.data):
            return squares if squared else graph.elementwise(ops.abs_(x))
        what = "norm" if form.rank == 1 or squared else "determinant"
        guess(f"|{graph.name(x)}| is the {what}", "write abs(…) for each entry's size", x.span)
        if what == "determinant":
            return graph.add(notation.matrix(x, function="det"), 0)
        total = self._collapsed(squares, "norm", None, keep=False)
        return total if squared else graph.elementwise(ops.sqrt(total))

    def _collapse(self, old: Node, x: Node) -> Node:
        form, function, axis = self.graph.forms[x], old.attrs["function"], old.attrs["axis"]
        if axis is not None and not -form.rank <= axis < form.rank:
            raise self.graph.refuse(f"so it has no axis {axis}", x, "axes count from 0 within one sample")
        rejoins = form.rank > 1 and self._rejoins(old)
        if axis is None and form.rank > 1 and (function in _POOLING or rejoins):
            axis = None if function not in _POOLING else -1 if rejoins else 0
            extent = {None: "all its entries", -1: "its last axis", 0: "its first axis"}[axis]
            chosen = f"the {function} of {self.graph.name(x)} runs over {extent}"
            guess(chosen, f"write {function}(…, axis=…) for another", old.span)
        keep = axis is not None and form.rank > 1 and (rejoins or old.attrs["keep"])
        if function == "var":
            return self._variance(x, axis, keep, old.attrs["correction"])
        return self._collapsed(x, function, axis, keep)

    def _variance(self, x: Node, axis: int | None, keep: bool, correction: int) -> Node:
        """Both of its means run over the same axis."""
        graph = self.graph
        centre = self._collapsed(x, "mean", axis, axis is not None and graph.forms[x].rank > 1)
        squares = graph.elementwise(graph.elementwise(x - centre) ** graph.add(ops.number(2), 0))
        variance = self._collapsed(squares, "mean", axis, keep)
        if not correction:
            return variance
        count = graph.add(notation.length(x, axis=axis or 0), 0)
        freedom = graph.elementwise(count - graph.add(ops.number(correction), 0))
        return graph.elementwise(variance * graph.elementwise(count / freedom))

    def _collapsed(self, x: Node, function: str, axis: int | None, keep: bool) -> Node:
        form = self.graph.forms[x]
        node = notation.collapse(x, function=function, axis=axis, keep=keep)
        rank = 0 if axis is None else form.rank - (not keep)
        return self.graph.add(node, rank, learnt=form.learnt and axis == 0)

    def _leads_a_product(self, node: Node) -> bool:
        return any(user.op is notation.product and node in user.args[:-1] for user in self.users[node])

    def _rejoins(self, collapse: Node) -> bool:
        """Whether a statistic is combined with the value that it describes, as in `x - mean(x)`."""
        sources = _closure([collapse.args[0]], lambda node: node.args if _is_pointwise(node) else ())
        tensors = [node for node in sources if node.op is not ops.const and node.attrs.get("role") != "param"]
        alike = self._pointwise_users(node for node in tensors if node.op is not notation.collapse)
        return bool(alike & self._pointwise_users([collapse]))

    def _pointwise_users(self, nodes: Iterable[Node]) -> set[Node]:
        return _closure(nodes, lambda node: [user for user in self.users[node] if _is_pointwise(user, products=True)])

    def _joined(self, old: Node, items: Sequence[Node]) -> Node:
        forms = [self.graph.forms[item] for item in items]
        rank, axis = max(1, *(form.rank for form in forms)), old.attrs.get("axis", -1)
        if axis not in (0, -1, -rank) and axis < rank - 1:
            raise self.graph.refuse("and can only be joined along its first or its last axis", items[0])
        downwards = old.attrs["separator"] == ";" or (rank > 1 and axis == -rank)
        rows = (
            downwards
            and rank == 1
            and all(item.op is notation.joined or item.op is notation.transposed for item in items)
        )
        if downwards and rank > 1 and "axis" not in old.attrs:
            guess("[A; B] puts A above B", "write [A, B] to join their features", old.span)
        node = notation.joined(*items, separator=";" if downwards else ",", stack=rows)
        return self.graph.add(node, self.graph.rank_of(node), learnt=any(form.learnt for form in forms))


def _is_pointwise(node: Node, *, products: bool = False) -> bool:
    return node.op.elementwise or node.op is notation.power or (products and node.op is notation.product)


def _closure(roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending.extend(neighbours(node))
    return found
