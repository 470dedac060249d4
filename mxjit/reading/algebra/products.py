"""What a product or a power means, given the ranks of its operands."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import reduce

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.passes.shapes.indices import is_negative
from mxjit.reading.algebra.cues import Use
from mxjit.reading.algebra.forms import Resolved, is_capital, parameter_stem
from mxjit.reading.rules import guess

MAX_MATRIX_POWER = 16


@dataclass
class Products:
    graph: Resolved
    # Vectors whose juxtaposition with another is the inner product.
    coefficients: Container[Node]
    # The result must be one number, so any vector of parameters is such a coefficient.
    regression: bool

    def product(self, factors: Sequence[Node], sign: str, use: Use | None) -> Node:
        """Matrices act on the vector to their right first, which is also the cheapest order."""
        if sign == "⊙" or sum(self.graph.forms[factor].rank > 0 for factor in factors) < 2:
            return reduce(self._times, factors)
        scalars = [factor for factor in factors if self.graph.forms[factor].rank == 0]
        tensors = [factor for factor in factors if self.graph.forms[factor].rank > 0]
        if len(tensors) == 2 and (paired := self._as_used(*tensors, sign=sign, use=use)):
            return reduce(self._times, [*scalars, paired])
        is_quadratic = tensors[0].op is notation.transposed and self.graph.forms[tensors[0]].data
        later: list[Node] = []
        for factor in reversed(factors):
            if self.graph.forms[factor].rank == 0:
                continue
            if len(later) == 1 and not is_quadratic and self._acts_on_steps(factor, later[0]):
                factor = self._on_each_step(factor, later.pop())
            elif later and self._acts_on(factor, later[-1], sign):
                factor = self._pair(factor, later.pop(), sign)
            (later if self.graph.forms[factor].rank else scalars).append(factor)
        tensors = [reduce(lambda a, b: self._pair(a, b, sign), reversed(later))] if later else []
        return reduce(self._times, scalars + tensors)

    def power(self, base: Node, exponent: Node) -> Node:
        form, value = self.graph.forms[base], ops.value_of(exponent)
        if form.rank == 2 and value == -1:
            return self.graph.add(notation.matrix(base, function="inverse"), 2, learnt=form.learnt)
        if form.rank != 2:
            return self.graph.elementwise(base**exponent)
        if base.attrs.get("function") == "diag" and not self.graph.forms[exponent].rank:
            return self.graph.add(base.rebuilt([self.graph.elementwise(base.args[0] ** exponent)]), 2)
        name = self.graph.name(base)
        if form.data and name.partition("_")[0] == "D" and is_negative(exponent):
            self._guess(f"{name} is a diagonal matrix", f"write pow({name}, p) to raise each entry", base)
            entries = self.graph.elementwise(self.graph.add(notation.matrix(base, function="diag"), 1) ** exponent)
            return self.graph.add(notation.matrix(entries, function="diag"), 2)
        if form.data:
            if is_capital(name.partition("_")[0]):
                otherwise = "write out a matrix power, or raise diag(d) for a diagonal matrix"
                doubtful = not name.startswith("X")
                guess(f"a power of {name} raises each entry", otherwise, base.span, warn=doubtful)
            return self.graph.elementwise(base**exponent)
        if value is None or not value.is_integer() or not 1 <= value <= MAX_MATRIX_POWER:
            help = f"write pow({name}, p) to raise each entry, or a recurrence for repeated products"
            raise self.graph.refuse(f"so its power must be -1 or a whole number up to {MAX_MATRIX_POWER}", base, help)
        self._guess(f"a power of {name} is a repeated matrix product", f"write pow({name}, p) for each entry's", base)
        return reduce(self.matmul, [base] * int(value))

    def matmul(self, a: Node, b: Node) -> Node:
        left, right = self.graph.forms[a], self.graph.forms[b]
        rank = max(left.rank, right.rank) - (left.rank == 1) - (right.rank == 1) if left.rank + right.rank > 2 else 0
        learnt = not left.data if right.rank == 1 else right.learnt
        # In `V hᵀ`, h must be a row, so its transpose and the product are columns.
        return self.graph.add(notation.matmul(a, b), rank, row=left.row, learnt=learnt)

    def linear(self, x: Node, weights: Node) -> Node:
        """The weights applied to the last axis of x."""
        if self.graph.forms[x].rank == 1:
            return self.matmul(weights, x)
        return self.matmul(x, self.graph.add(notation.transposed(weights), 2, learnt=True))

    def _as_used(self, a: Node, b: Node, *, sign: str, use: Use | None) -> Node | None:
        """The product of two factors, where its use calls for another reading than the usual one."""
        left, right = self.graph.forms[a], self.graph.forms[b]
        if use is Use.LAYER and parameter_stem(a) == "W" and left.rank == 2 and self._has_rows(b):
            return self._on_each_step(a, b) if self.graph.has_stacks else None
        if not (left.rank == right.rank == 1 and left.data and right.data):
            return None
        product = f"{self.graph.name(a)} {self.graph.name(b)}"
        if right.row and not left.row and (use is Use.SCORE or (sign == "·" and use is not Use.MEMORY)):
            self._guess(f"{product} is a row times a column, one number", "write outer(a, b) for a matrix", a)
            return self.matmul(a, b)
        if use is Use.MEMORY and left.row and not right.row:
            self._guess(f"{product} is a column times a row, a matrix", "write a·b for one number", a)
            return self.graph.add(notation.outer(a, b), 2)
        if use is Use.FEATURES and sign in "·×" and not left.row:
            self._guess(f"{product} multiplies entry by entry", "write aᵀb for the inner product", a)
            return self._times(a, b)
        return None

    def _has_rows(self, node: Node) -> bool:
        return self.graph.forms[node].rank == 2 and self.graph.forms[node].data and node.op is not notation.transposed

    def _acts_on_steps(self, a: Node, b: Node) -> bool:
        left = self.graph.forms[a]
        return self.graph.forms[b].stack and not left.data and (left.row or left.rank == 2)

    def _on_each_step(self, weights: Node, x: Node) -> Node:
        name, rows = self.graph.name(weights), self.graph.name(x)
        self._guess(f"{name} acts on each row of {rows}", f"give {name} in shapes=… for the matrix product", weights)
        node = self.matmul(x, weights) if self.graph.forms[weights].row else self.linear(x, weights)
        form = self.graph.forms[node]
        return self.graph.add(node, form.rank, learnt=form.learnt, stack=True)

    def _acts_on(self, a: Node, b: Node, sign: str) -> bool:
        left, right = self.graph.forms[a], self.graph.forms[b]
        return right.rank == 1 and not right.row and (left.row or (left.rank > 1 and not self._broadcasts(a, b, sign)))

    def _broadcasts(self, a: Node, b: Node, sign: str) -> bool:
        forms = self.graph.forms[a], self.graph.forms[b]
        transposes = notation.transposed in (a.op, b.op)
        return sign == "*" and not transposes and not any(form.rank > 1 and not form.data for form in forms)

    def _pair(self, a: Node, b: Node, sign: str) -> Node:
        left, right = self.graph.forms[a], self.graph.forms[b]
        if min(left.rank, right.rank) == 0:
            return self._times(a, b)
        if parameter_stem(a) == "W" and self._has_rows(b) and self.graph.has_stacks and left.rank == 2:
            name, rows = self.graph.name(a), self.graph.name(b)
            self._guess(f"{name} mixes the rows of {rows}", f"write {rows} {name}ᵀ to act on each row", a)
        if max(left.rank, right.rank) > 1:
            return self._times(a, b) if self._broadcasts(a, b, sign) else self.matmul(a, b)
        if left.row != right.row:
            return self.matmul(a, b) if left.row else self._column_by_row(a, b)
        return self._vectors(a, b, sign)

    def _column_by_row(self, a: Node, b: Node) -> Node:
        first, second = self.graph.name(a), self.graph.name(b)
        if self.graph.forms[a].data and not self.graph.forms[b].data:
            self._guess(f"{first} is a row, so {first} {second} is one number", "write outer(a, b) for a matrix", b)
            return self.matmul(a, b)
        if self.graph.forms[a].data:
            self._guess(f"{first} {second} is the outer product", "write aᵀb for the inner product", b)
        return self.graph.add(notation.outer(a, b), 2, learnt=self.graph.forms[b].learnt)

    def _vectors(self, a: Node, b: Node, sign: str) -> Node:
        if sign == "@" or (sign != "*" and [each.attrs.get("separator") for each in (a, b)] == [",", ";"]):
            return self.matmul(a, b)
        weighted = self.regression and self.graph.forms[a].data != self.graph.forms[b].data
        inner = sign == "·" or weighted or a in self.coefficients or b in self.coefficients
        continues = not inner and sign != "×" and a.op is ops.mul
        if continues or self.graph.is_function_of(a, b) or self.graph.is_function_of(b, a):
            return self._times(a, b)
        first, second = self.graph.name(a), self.graph.name(b)
        if sign in ("·", "×") and all(self.graph.forms[each].data for each in (a, b)) and (_is_gate(a) or _is_gate(b)):
            self._guess(
                f"{first} {sign} {second} has a gate, so it works entry by entry", "write aᵀb for the inner product", a
            )
            return self._times(a, b)
        if inner:
            self._guess(f"{first} times {second} is the inner product", "write ⊙ to multiply entry by entry", a)
            return self.matmul(a, b)
        if sign == "×":
            help = f"write {first} ⊙ {second} to multiply entry by entry, or {first} · {second} for the inner product"
            raise self.graph.refuse(f"and so is {second}, so × has no single meaning", a, help)
        if sign == " ":
            self._guess(f"{first} {second} multiplies entry by entry", "write aᵀb for the inner product", a)
        return self._times(a, b)

    def _times(self, a: Node, b: Node) -> Node:
        return self.graph.elementwise(a * b)

    def _guess(self, chosen: str, otherwise: str, place: Node) -> None:
        guess(chosen, otherwise, place.span)


def _is_gate(node: Node) -> bool:
    """Whether a value is `σ(…)`, `1 - σ(…)`, or the SiLU or GELU of a gated layer."""
    while node.op in (notation.element, notation.tabulate, notation.shaped, ops.sub):
        node = node.args[node.op is ops.sub and ops.value_of(node.args[0]) == 1]
    return node.op in (ops.sigmoid, ops.silu, ops.gelu)
