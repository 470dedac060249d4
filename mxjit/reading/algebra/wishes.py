"""The ranks that an op and its known operands ask of those that are still open."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from mxjit.ir import notation, ops
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node
from mxjit.passes.shapes.layers import spatial_dims
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra import cues
from mxjit.reading.algebra.cues import ACTIVATIONS, ADDITIVE
from mxjit.reading.algebra.forms import (
    Form,
    Leaning,
    Resolved,
    bare,
    input_stem,
    is_capital,
    looks_like_matrix,
    parameter_stem,
    weight_matrices,
)
from mxjit.reading.algebra.images import may_be_kernel
from mxjit.reading.names import MATRICES, SLOPES
from mxjit.reading.rules import STRUCTURE, guess, rule

Wants: TypeAlias = Iterator[tuple[Node, int]]

VARYING = (*notation.STATES, notation.noise)


class Wishes:
    # What the walk has settled so far, and the symbols that nothing asked more of.
    graph: Resolved
    new: dict[Node, Node]
    defaulted: set[str]

    def __init__(self, graph: Graph, leaning: Leaning) -> None:
        self.old = graph
        self.coefficient_rank = leaning.coefficient_rank
        leaves = [
            node for node in graph.nodes if node.op in (*VARYING, notation.variable) or node.attrs.get("role") == "data"
        ]
        self.data = dependents(graph.nodes, leaves)
        self.weighted = dependents(graph.nodes, (node for node in graph.inputs if parameter_stem(node) == "W"))
        self.matrices: dict[Node, bool] = {}
        weights = weight_matrices(graph)
        for node in graph.nodes:
            self.matrices[node] = node not in self.data and (node in weights or looks_like_matrix(node, self.matrices))
        self.matrices |= dict.fromkeys(cues.hidden_weights(graph), True)
        self.class_weights = set(cues.class_weights(graph))
        self.noise = cues.noise(graph)
        self.points = set(cues.points(graph))

    def _form(self, node: Node) -> Form | None:
        return self.graph.forms[self.new[node]] if node in self.new else None

    def _pushed(self, node: Node, rank: int) -> Wants:
        """The ranks that a node's open operands need for it to have this one."""
        open_args = [arg for arg in node.args if arg not in self.new]
        if node.op is notation.element:
            yield node.args[0], rank + len(node.args) - 1
        elif node.op is notation.lookup:
            positions = self._form(node.args[1]) or Form(0)
            yield node.args[0], max(rank - positions.rank, cues.has_vector_rows(node)) + 1
        elif is_column_of_biases(node):
            yield node.args[0], 1 if rank == 1 else 2
        elif not rank or not open_args:
            return
        elif node.op is notation.tabulate:
            yield node.args[0], max(0, rank - len(node.args) + 1)
        elif node.op is notation.product and node.attrs["sign"] != "⊙":
            yield from self._pushed_into_product(open_args, rank)
        elif node.op in ADDITIVE:
            # A symbol added to an input that is itself still open is a plain offset.
            holders = [arg for arg in open_args if arg in self.data and not self._has_weights(arg)]
            yield from ((arg, rank) for arg in (holders if node not in self.points else []) or open_args)
        elif node.op in (notation.product, ops.select):
            yield from ((arg, rank) for arg in open_args if arg.op not in (ops.lt, ops.le, ops.eq) or arg in self.noise)
        else:
            yield next((arg for arg in open_args if arg in self.data), open_args[0]), rank

    def _pushed_into_product(self, factors: list[Node], rank: int) -> Wants:
        matrices = [factor for factor in factors if self.matrices[factor]]
        others = [factor for factor in factors if not self.matrices[factor]]
        carriers = [factor for factor in others if factor in self.data]
        if rank > 1 and matrices and not carriers:
            yield from ((factor, 2) for factor in matrices)
        elif matrices and (carriers or others):
            yield (carriers or others)[-1], rank
            yield from ((factor, 2) for factor in matrices)
        else:
            # In `x + u tanh(wᵀx + b)` the data have become one number, so the direction is u's.
            directions = [factor for factor in factors if factor not in self.data or not self._is_of_numbers(factor)]
            yield ([factor for factor in carriers if factor in directions] or directions or factors)[-1], rank

    def _wants(self, node: Node) -> Wants:
        """The ranks that a reader gives a node's open operands, from the node and its other operands."""
        first = node.args[0]
        match node.op:
            case notation.product if node.attrs.get("star") and (wanted := list(self._beside_star(node))):
                yield from wanted
            case notation.product:
                yield from self._factors(node)
            case notation.lookup:
                yield node.args[1], int("mask" in node.attrs)
                yield from [(node, 0)] if cues.has_vector_rows(node) and first not in self.data else []
            case ops.add | ops.sub:
                yield from self._terms(node)
            case notation.shaped if not is_column_of_biases(node):
                spare = cues.spare_axes(node) if first in self.data else 0
                self.defaulted.update(
                    [first.attrs["name"]] if spare and first.op is ops.input_ and first not in self.new else []
                )
                yield first, len(node.args) - 1 - spare
            case notation.transposed:
                table = is_capital(input_stem(first)) and first.op is not notation.element
                capital = self.matrices[first] or (table and not self._meets_weights(node))
                yield first, 2 if capital or (self.coefficient_rank > 1 and first not in self.data) else 1
            case notation.system:
                for current, _, start in notation.equations_of(node).values():
                    yield from [(start, form.rank)] if (form := self._form(current)) and bare(start) else []
            case notation.outer:
                yield from ((arg, 1) for arg in node.args)
            case _ if node.attrs.get("function") in ("norm", "flatten") and self._is_of_numbers(first):
                return
            case notation.matrix:
                function = node.attrs["function"]
                yield first, 1 if function in ("diag", "flatten") and not self.matrices[first] else 2
            case notation.joined if any((form := self._form(arg)) and form.rank > 1 for arg in node.args):
                for arg in node.args:
                    is_row = (parameter_stem(arg) or "").islower() and node.attrs["separator"] == ";"
                    yield arg, 1 if is_row else 2
            case notation.joined:
                rows = (arg for arg in node.args if arg.op is notation.lookup and arg.args[0] not in self.data)
                yield from ((arg, (self._form(arg.args[1]) or Form(0)).rank + 1) for arg in rows)
            case notation.collapse | notation.along if len(node.args) == 1:
                axis = node.attrs["axis"] or 0
                yield first, max(axis + 1, -axis, 1 + (self.matrices[first] and node.op is notation.collapse))
            case notation.linear:
                yield from zip(node.args, (1, 2), strict=True)
            case notation.steps:
                yield first, 1
            case notation.length | notation.sliced:
                yield first, max(node.attrs["axis"] + 1, -node.attrs["axis"])
            case notation.split_heads | notation.causal | notation.rotary:
                yield first, 2
            case notation.convolve:
                yield first, node.attrs["dims"] or 1
                yield node.args[1], 2 + spatial_dims(node, self.graph.forms[self.new[first]].rank)
                yield from ((bias, 1) for bias in node.args[2:])
            case notation.pool:
                yield first, node.attrs["dims"] or 1
            case notation.batch_norm | notation.group_norm:
                yield from ((arg, 1) for arg in node.args)
            case _ if node.op.elementwise and (rank := max((self._form(arg) or Form(0)).rank for arg in node.args)):
                yield from ((arg, rank) for arg in node.args if arg in self.noise)

    def _beside_star(self, product: Node) -> Wants:
        """A kernel has one axis more than what it convolves."""
        for factor, other in (product.args, product.args[::-1]) if len(product.args) == 2 else ():
            form = self._form(other)
            if form and factor not in self.new and form.data and form.rank == 3 and may_be_kernel(factor):
                yield factor, 4
            elif form and factor not in self.new and not form.data and form.rank > 2 and factor in self.data:
                yield factor, form.rank - 1

    def _is_of_numbers(self, node: Node) -> bool:
        """Whether an open value only waits for its parameters, and has scalars for its data, as `x - c` may."""
        region = walk([node], stop=self.new)
        reads = [each for each in region if each in self.data and not each.args]
        return node in self.data and not reads and not any(self.matrices[each] for each in region)

    def _meets_weights(self, node: Node) -> bool:
        """Whether the value only multiplies vectors of parameters, as the `Xᵀ` of `Xᵀβ` does."""
        others = [arg for user in self.old.users[node] for arg in user.args if arg is not node]
        return bool(others) and all(parameter_stem(arg) and not self.matrices[arg] for arg in others)

    def _terms(self, node: Node) -> Wants:
        for term, other in (node.args, node.args[::-1]):
            form = self._form(other)
            if term in self.new or form is None:
                continue
            if not form.rank:
                # The bias of `tanh(wᵀx + b)` is one number, whatever the sum meets later.
                is_whole = node in self.old.names or any(user.op not in ADDITIVE for user in self.old.users[node])
                if is_whole and bare(term) and self.new[other].op is notation.matmul:
                    yield term, 0
            elif term in self.data:
                yield term, form.rank if not self._has_weights(term) or form.learnt else 0
            elif form.data and (cues.is_table(term, form.rank) or (self.matrices[term] and self._is_score(other))):
                yield term, self._capital_is_matrix(term) if form.rank == 2 else form.rank
            elif is_column_of_biases(term):
                yield term, min(form.rank, 2)
            elif bare(term) and (form.learnt or node in self.points):
                yield term, form.rank if not form.data else 1
            elif self.matrices[term] and not form.data:
                yield term, form.rank

    def _is_score(self, node: Node) -> bool:
        """Whether a matrix is a product of data with data, as `Q Kᵀ` is, so that what is added is no bias."""
        node = self.new[node]
        while node.op is ops.div:
            node = node.args[0]
        forms = [self.graph.forms[arg] for arg in node.args]
        return node.op is notation.matmul and all(form.data and form.rank > 1 for form in forms)

    def _factors(self, node: Node) -> Wants:
        sign, factors = node.attrs["sign"], node.args
        if not self._anchors(node):
            yield from self._first_anchor(node)
        anchors = self._anchors(node)
        if not anchors:
            return
        if sign == "⊙":
            rank = max(form.rank for factor in factors if (form := self._form(factor)))
            for gain in (each for each in factors[1:] if node.attrs.get("gains") and each not in self.new):
                self._gain_for_each_feature(gain)
            whole = [factor for factor in factors if self.matrices[factor] or factor in self.data]
            yield from ((factor, rank if factor in whole else 1) for factor in factors)
            return
        right: Form | None = None
        # In `A_ij W x_j` the weights act on x, whichever of the two is known first.
        acts_later = parameter_stem(factors[anchors[-1]]) == "W" and any(
            map(self._suits_weights, factors[anchors[-1] :])
        )
        for place in range(anchors[-1], -1, -1):
            if right is not None and factors[place] not in self.new:
                is_enclosed = place > anchors[0] or (acts_later and factors[place] in self.data)
                yield factors[place], self._before(factors[place], right, sign, is_enclosed)
            right = _combined(self._form(factors[place]), right)
        for factor in factors[anchors[-1] + 1 :]:
            if right is not None and factor not in self.new:
                yield factor, self._after(factor, factors[anchors[-1]], right, sign)
            right = _combined(right, self._form(factor))

    def _anchors(self, node: Node) -> list[int]:
        return [place for place, arg in enumerate(node.args) if (form := self._form(arg)) and form.rank]

    def _first_anchor(self, node: Node) -> Wants:
        """Signs of linear algebra in a product of which no factor is known to be a vector."""
        factors = [factor for factor in node.args if factor not in self.new]
        if node.attrs["sign"] in "·@" and len(factors) == 2 and all(each.op is notation.lookup for each in factors):
            yield from ((factor, 1) for factor in factors)
        elif node.attrs["sign"] == "@":
            carriers = [factor for factor in factors if factor in self.data] or factors
            yield carriers[-1], 2 if self.matrices[carriers[-1]] else 1
        elif node.attrs["sign"] != "⊙" and any(parameter_stem(factor) == "W" for factor in factors):
            # In `A_ij W x_j` the weights act on x alone.
            after = factors[[parameter_stem(factor) for factor in factors].index("W") :]
            operands = list(filter(self._suits_weights, after)) or filter(self._suits_weights, factors)
            yield from ((factor, 1) for factor in operands)
        elif node.attrs["sign"] == " " and cues.is_row_times_slopes(node):
            yield node.args[0], 1
        elif any(parameter_stem(factor) == "U" for factor in factors):
            yield from ((factor, 1) for factor in factors if factor.op in notation.STATES)

    def _suits_weights(self, node: Node) -> bool:
        if node.op in ACTIVATIONS:
            return self._has_weights(node)
        return (
            node in self.data
            and (bare(node) is not None or node.op in (notation.lookup, notation.noise))
            and input_stem(node) != "t"
        )

    def _has_weights(self, node: Node) -> bool:
        """Whether a `W` of still open rank lies behind the node. Only paths that lead to some `W` are followed."""
        pending, seen = [node], set()
        while pending:
            each = pending.pop()
            if each in self.weighted and each not in self.new and each not in seen:
                if each.op is ops.input_:
                    return True
                seen.add(each)
                pending += each.args
        return False

    def _before(self, factor: Node, right: Form, sign: str, enclosed: bool) -> int:
        """The rank of an open factor that stands to the left of a vector or matrix."""
        if self.matrices[factor]:
            return (
                0
                if sign == "*" and right.rank > 1 and parameter_stem(factor) != "W"
                else self._capital_is_matrix(factor)
            )
        if factor in self.noise:
            return right.rank if right.data else 1
        if factor in self.data:
            return 1 if not right.data and not enclosed else 0
        if right.row and not right.data:
            return 1
        return 0 if enclosed else self._coefficient(factor, right, sign)

    def _after(self, factor: Node, before: Node, left: Form, sign: str) -> int:
        """The same on the right."""
        if self.matrices[factor]:
            return self._capital_is_matrix(factor)
        if factor in self.noise:
            return left.rank if left.data else 1
        if factor not in self.data and factor.op in (notation.power, ops.div, ops.sqrt):
            return 0
        if left.row or (left.rank > 1 and (sign != "*" or not left.data)):
            return 2 if left.rank > 1 and left.data and is_capital(input_stem(factor)) else 1
        if factor in self.data:
            return 0 if left.data else 1
        if cues.is_slope_after(factor, before, left, sign):
            return max(1, self.coefficient_rank)
        return self._coefficient(factor, left, sign)

    @rule(STRUCTURE, "y = A x", "y = A x", leaves="y = a x", data={"x": (3,)}, then={"shapes": {"A": (1, 3)}})
    def _capital_is_matrix(self, factor: Node) -> int:
        """A capital beside a vector or a matrix is a matrix, as are weights whose product must be a vector."""
        if factor.op is ops.input_ and parameter_stem(factor) not in MATRICES:
            name = factor.attrs["name"]
            guess(f"{name} is a matrix", f"pass shapes={{'{name}': ()}} for a scalar", factor.span)
        return 2

    @rule(STRUCTURE, "y = x/std(x) γ", "y = x/std(x) ⊙ γ", leaves="y = γ x", data={"x": (3,)})
    def _gain_for_each_feature(self, gain: Node) -> None:
        """The gain of a standardised vector, and the w of `sum(w * x)`, have an entry for each feature."""
        otherwise = "give it the shape () in shapes=… for one number"
        guess(f"{brief(gain, {})} has an entry for each feature", otherwise, gain.span)

    def _coefficient(self, factor: Node, vector: Form, sign: str) -> int:
        if factor in self.class_weights and vector.rank == 1 and vector.data:
            return self._capital_is_matrix(factor)
        if sign == "@":
            return max(1, self.coefficient_rank)
        if parameter_stem(factor) is None or not vector.data or not (vector.rank == 1 or vector.stack):
            return 0
        if cues.is_slope_before(factor, vector, sign):
            return max(1, self.coefficient_rank)
        return (vector.rank == 1 and self.coefficient_rank) or self._scalar_coefficient(factor, sign)

    @rule(STRUCTURE, "y = w x", "y = w * x", leaves="y = w·x", data={"x": (3,)})
    def _scalar_coefficient(self, factor: Node, sign: str) -> int:
        """Any other lower-case coefficient of a vector is one number, unless the target needs an inner product."""
        if parameter_stem(factor) in SLOPES and sign != "*" and (leaf := bare(factor)):
            name = leaf.attrs["name"]
            otherwise = f"write {name}ᵀx for an inner product, or {name} ⊙ x for a weight on each entry"
            guess(f"{name} is one number, and scales a vector", otherwise, factor.span)
        return 0


def _combined(left: Form | None, right: Form | None) -> Form | None:
    """The form of the product of neighbouring factors, or None where it is a scalar."""
    forms = [form for form in (left, right) if form is not None and form.rank]
    if len(forms) < 2:
        return forms[0] if forms else None
    a, b = forms
    data = a.data or b.data
    if a.rank == b.rank == 1:
        return None if a.row or a.data != b.data else Form(1 + b.row, data, learnt=a.learnt or b.learnt)
    return Form(min(a.rank, b.rank), data, row=a.row, learnt=not (a.data and b.data), stack=a.stack or b.stack)


def is_column_of_biases(node: Node) -> bool:
    """`b ∈ ℝ^{h×1}` is a vector if it is added to one."""
    return (
        node.op is notation.shaped and parameter_stem(node) == "b" and len(node.args) == 3 and cues.spare_axes(node) > 0
    )
