"""Rebuild one node whose operands all have ranks: give it a rank, and one meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.passes.shapes.axes import counted_axes
from mxjit.reading.algebra import statistics
from mxjit.reading.algebra.cues import Use
from mxjit.reading.algebra.forms import Resolved
from mxjit.reading.algebra.images import along_channels, convolved, joined_channels
from mxjit.reading.algebra.powers import power
from mxjit.reading.algebra.products import Products
from mxjit.reading.rules import STRUCTURE, guess, rule

_SOURCES = (
    ops.const,
    notation.size,
    notation.index,
    notation.count,
    notation.recurrence,
    notation.variable,
    notation.system,
    notation.filled,
    notation.training,
)
_VECTOR, _ROWS = {"data": {"x": (3,)}}, {"data": {"x": (5, 3), "X": (5, 3)}}


@dataclass
class Resolver:
    graph: Resolved
    # The users of each node of the old graph.
    users: Mapping[Node, Sequence[Node]]
    uses: Mapping[Node, Use]

    def resolve(self, old: Node, args: Sequence[Node]) -> Node:
        graph = self.graph
        match old.op:
            case notation.product:
                return convolved(graph, old, args) or Products(graph).product(
                    args, old.attrs["sign"], self.uses.get(old)
                )
            case notation.lookup:
                node = old.rebuilt(args)
                return graph.add(
                    node, graph.rank_of(node), learnt=not graph.forms[args[0]].data, stack=graph.forms[args[1]].rank > 0
                )
            case notation.call:
                rank = graph.given.get(old.attrs["function"], graph.forms[args[0]].rank)
                return graph.add(old.rebuilt(args, rank=rank), rank, learnt=True)
            case notation.power:
                in_product = any(user.attrs.get("sign") in (" ", "·", "@", "×") for user in self.users[old])
                return power(graph, *args, in_product=in_product and self._meets_array(old))
            case notation.linear:
                return self._linear(*args)
            case notation.shaped if graph.forms[args[0]].rank not in (0, len(args) - 1):
                return self._declared_with_other_axes(*args)
            case notation.magnitude:
                return self._bars_around_an_array(args[0], squared=old.attrs["squared"])
            case notation.along if old.attrs.get("if_scalar") and graph.forms[args[0]].rank:
                args = args[:1]
            case notation.along if old.attrs.get("unsaid") and graph.forms[args[0]].channels_first:
                return along_channels(graph, old, args[0])
            case notation.joined if "axis" not in old.attrs and any(graph.forms[arg].channels_first for arg in args):
                return joined_channels(graph, old, args)
            case notation.collapse:
                return statistics.collapse(graph, old, args[0], self.users)
            case notation.joined:
                return self._joined(old, args)
            case notation.transposed if not graph.forms[args[0]].rank:
                return self._transposed_scalar(args[0])
            case notation.transposed if old.attrs.get("listed") and graph.forms[args[0]].rank == 1:
                if not any(user.op is notation.product and old in user.args[:-1] for user in self.users[old]):
                    return args[0]
            case notation.tabulate if old.attrs.get("steps"):
                form = graph.forms[args[0]]
                node = notation.tabulate(*args)
                return graph.add(node, graph.rank_of(node), learnt=form.learnt, stack=form.rank > 0)
            case notation.history:
                state = graph.forms[args[0].args[1 + args[0].attrs["states"].index(old.attrs["state"])]]
                is_stack = state.rank == 1 or state.stack
                return graph.add(old.rebuilt(args), state.rank + 1, learnt=state.learnt, stack=is_stack)
            case notation.solution:
                state = graph.forms[notation.equations_of(args[0])[old.attrs["state"]][0]]
                node = old.rebuilt(args, rank=state.rank)
                return graph.add(node, graph.rank_of(node), learnt=state.learnt, stack=state.stack)
        node = old.rebuilt(args)
        if node.op.elementwise:
            return graph.elementwise(node)
        if node.op in _SOURCES:
            return graph.add(node, graph.rank_of(node))
        form = graph.forms[args[0]]
        row = not form.row if node.op is notation.transposed else form.row and node.op is not notation.element
        learnt = form.learnt or node.op in (notation.convolve, notation.merge_heads)
        return graph.add(node, graph.rank_of(node), row=row, learnt=learnt)

    def _meets_array(self, old: Node) -> bool:
        others = (arg for user in self.users[old] for arg in user.args if arg is not old)
        return any(self.graph.may_be_array(arg) for arg in others)

    def _linear(self, x: Node, weights: Node) -> Node:
        if self.graph.forms[weights].rank != 2:
            raise self.graph.refuse("but a layer's weights are a matrix", weights)
        if not self.graph.forms[x].rank:
            x = self.graph.add(notation.joined(x, separator=",", stack=False), 1)
        return Products(self.graph).linear(x, weights)

    @rule(STRUCTURE, "y = a xᵀ", "y = a x", leaves="y = pow(x, T)", inputs=["x"], data={"x": ()}, shapes={"x": ()})
    def _transposed_scalar(self, x: Node) -> Node:
        """A scalar is its own transpose."""
        chosen = f"{self.graph.name(x)} is a scalar, so its transpose is itself"
        guess(chosen, "write pow(a, T) for a power", x.span, warn=True)
        return x

    @rule(STRUCTURE, "y = 2x; x ∈ ℝ^d", "y = 2x; x ∈ ℝ^{n × d}", leaves="y = 2x", **_ROWS)
    def _declared_with_other_axes(self, x: Node, *declared: Node) -> Node:
        """A declaration may count the batch, speak of one step, or give a column as `d × 1`. Its last sizes hold."""
        form, name = self.graph.forms[x], self.graph.name(x)
        sizes = [size for size in declared if ops.value_of(size) != 1] if form.rank < len(declared) else list(declared)
        if len(sizes) != form.rank:
            if not (form.data and sizes and (len(sizes) < form.rank or sizes[-form.rank - 1].op is notation.size)):
                help = "shapes are those of one sample, without the batch axis"
                raise self.graph.refuse(f"but is declared with {counted_axes(len(declared))}", x, help)
            axes = f"{counted_axes(form.rank)} but is declared with {len(declared)}"
            guess(
                f"{name} has {axes}, so only the last sizes hold",
                "declare the shape of one sample",
                x.span,
                warn=x.op is notation.joined,
            )
        lengths = [self.graph.add(notation.length(x, axis=axis), 0) for axis in range(form.rank - len(sizes))]
        is_row = len(sizes) > form.rank  # of a design matrix
        node = notation.shaped(x, *lengths, *sizes[-form.rank :])
        return self.graph.add(node, form.rank, row=is_row, learnt=form.learnt, stack=bool(lengths))

    @rule(STRUCTURE, "y = |x - c|^2", "y = ‖x - c‖^2", leaves="y = |x - c|", **_VECTOR)
    def _bars_around_an_array(self, x: Node, *, squared: bool) -> Node:
        """Bars that are squared, or that divide an inner product, are the norm, and beside `Σ⁻¹` the determinant."""
        graph, form = self.graph, self.graph.forms[x]
        squares = graph.elementwise(x ** graph.add(ops.number(2), 0))
        if not form.rank or (form.rank > 1 and form.data):
            if form.stack and not squared:
                otherwise = "write ‖…‖ for the norm of each row, or abs(…) to confirm"
                guess(f"|{graph.name(x)}| is the size of each entry", otherwise, x.span, warn=True)
            return squares if squared else graph.elementwise(ops.abs_(x))
        what = "norm" if form.rank == 1 or squared else "determinant"
        guess(f"|{graph.name(x)}| is the {what}", "write abs(…) for each entry's size", x.span)
        if what == "determinant":
            return graph.add(notation.matrix(x, function="det"), 0)
        total = statistics.collapsed(graph, squares, "norm", None, keep=False)
        return total if squared else graph.elementwise(ops.sqrt(total))

    def _joined(self, old: Node, items: Sequence[Node]) -> Node:
        forms = [self.graph.forms[item] for item in items]
        rank, axis = max(1, *(form.rank for form in forms)), old.attrs.get("axis", -1)
        if axis not in (0, -1, -rank) and axis < rank - 1:
            raise self.graph.refuse("and can only be joined along its first or its last axis", items[0])
        downwards = old.attrs["separator"] == ";" or (rank > 1 and axis == -rank)
        if downwards and rank > 1 and "axis" not in old.attrs:
            downwards = self._semicolon_between_matrices(old, items)
        rows = downwards and rank == 1 and all(item.op in (notation.joined, notation.transposed) for item in items)
        node = notation.joined(*items, separator=";" if downwards else ",", stack=rows)
        return self.graph.add(node, self.graph.rank_of(node), learnt=any(form.learnt for form in forms))

    @rule(STRUCTURE, "y = W [x; x]", "y = W [x, x]", leaves="y = [X, X]", **_ROWS)
    def _semicolon_between_matrices(self, old: Node, items: Sequence[Node]) -> bool:
        """`[A; B]` puts A above B, but joins the features of vectors for each step that weights then act on."""
        are_stacks = all(self.graph.forms[item].stack for item in items)
        if are_stacks and self.uses.get(old) is Use.FEATURES:
            guess("[a; b] joins the features of each row", "write concat(a, b, axis=0) to join rows", old.span)
            return False
        guess("[A; B] puts A above B", "write [A, B] to join their features", old.span, warn=are_stacks)
        return True
