"""What a product means, given the ranks of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.reading.algebra import cues
from mxjit.reading.algebra.cues import Use
from mxjit.reading.algebra.forms import Resolved, bare, input_stem, is_capital, parameter_stem
from mxjit.reading.rules import STRUCTURE, guess, rule

_INNER = "write aᵀb for the inner product"
_PAIR = {"inputs": ["x", "z"], "data": {"x": (3,), "z": (3,)}}
_ROWS = {"data": {"x": (5, 3), "X": (5, 3)}}


@dataclass
class Products:
    graph: Resolved

    def product(self, factors: Sequence[Node], sign: str, use: Use | None) -> Node:
        """Matrices act on the vector to their right first, which is also the cheapest order."""
        forms = self.graph.forms
        scalars = [factor for factor in factors if forms[factor].rank == 0]
        tensors = [factor for factor in factors if forms[factor].rank > 0]
        if sign == "⊙" or len(tensors) < 2:
            return reduce(self._times, factors)
        if len(tensors) == 2 and (paired := self._as_used(*tensors, sign=sign, use=use)):
            return reduce(self._times, [*scalars, paired])
        if use is Use.SCORE and len(tensors) > 2 and forms[tensors[0]].data and forms[tensors[-1]].row:
            return self.product([*scalars, self.product(tensors[:-1], sign, None), tensors[-1]], sign, use)
        is_quadratic = tensors[0].op is notation.transposed and forms[tensors[0]].data
        later: list[Node] = []
        for factor in reversed(tensors):
            if len(later) == 1 and not is_quadratic and self._acts_on_rows(factor, later[0], sign):
                factor = self._weights_on_each_row(factor, later.pop())
            elif later and self._acts_on(factor, later[-1], sign):
                factor = self._pair(factor, later.pop(), sign)
            (later if forms[factor].rank else scalars).append(factor)
        tensors = [reduce(lambda a, b: self._pair(a, b, sign), reversed(later))] if later else []
        return reduce(self._times, scalars + tensors)

    def matmul(self, a: Node, b: Node) -> Node:
        left, right = self.graph.forms[a], self.graph.forms[b]
        learnt = not left.data if right.rank == 1 else right.learnt
        node = notation.matmul(a, b)
        # In `V hᵀ`, h must be a row, so its transpose and the product are columns.
        return self.graph.add(node, self.graph.rank_of(node), row=left.row, learnt=learnt)

    def linear(self, x: Node, weights: Node) -> Node:
        """The weights applied to the last axis of x."""
        if self.graph.forms[x].rank == 1:
            return self.matmul(weights, x)
        return self.matmul(x, self.graph.add(notation.transposed(weights), 2, learnt=True))

    def _as_used(self, a: Node, b: Node, *, sign: str, use: Use | None) -> Node | None:
        """The product of two factors, where its use calls for another reading than the usual one."""
        left, right = self.graph.forms[a], self.graph.forms[b]
        if use is Use.LAYER and self._may_act_on_rows(a, b):
            return self._weights_on_each_row(a, b)
        if not (left.rank == right.rank == 1 and left.data and right.data):
            return None
        if right.row and not left.row and (use is Use.SCORE or (sign == "·" and use is not Use.MEMORY)):
            return self._row_times_column(a, b)
        if use is Use.MEMORY and left.row and not right.row:
            return self._outer_product_in_memory(a, b)
        return self._entrywise_product(a, b) if use is Use.FEATURES and sign in "·×" and not left.row else None

    def _may_act_on_rows(self, weights: Node, x: Node) -> bool:
        left, right = self.graph.forms[weights], self.graph.forms[x]
        has_rows = right.rank == 2 and right.data and x.op is not notation.transposed
        return self.graph.leaning.on_rows and has_rows and left.rank == 2 and parameter_stem(weights) == "W"

    def _acts_on_rows(self, a: Node, b: Node, sign: str) -> bool:
        left, right = self.graph.forms[a], self.graph.forms[b]
        is_slope = left.rank == 1 and (sign == "·" or cues.is_slope_before(a, right, sign))
        return right.stack and not left.data and (left.row or left.rank == 2 or is_slope)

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
        if self._may_act_on_rows(a, b):
            return self._weights_mix_rows(a, b)
        if max(left.rank, right.rank) > 1:
            return self._star_between_arrays(a, b) if self._broadcasts(a, b, sign) else self._of_matrices(a, b, sign)
        if left.row == right.row:
            return self._vectors(a, b, sign)
        if left.row:
            return self.matmul(a, b)
        is_row = (left.data and not right.data) or a.op is notation.lookup
        return self._row_times_column(a, b) if is_row else self._column_times_row(a, b)

    @rule(STRUCTURE, "y = A * x", "y = A ⊙ x", leaves="y = A x", inputs=["A", "x"], data={"A": (3, 3), "x": (3,)})
    def _star_between_arrays(self, a: Node, b: Node) -> Node:
        """A star between a matrix and a vector of data multiplies entry by entry, as in NumPy."""
        left, right = self.graph.forms[a], self.graph.forms[b]
        if left.rank == 2 and right.rank == 1 and right.data and not left.stack and is_capital(input_stem(a)):
            otherwise = "write @ for the matrix product, or ⊙ to confirm"
            guess(f"{self._names(a, b)} multiplies entry by entry", otherwise, a.span, warn=True)
        return self._times(a, b)

    def _of_matrices(self, a: Node, b: Node, sign: str) -> Node:
        """Vectors that are stacked multiply as each pair of them would."""
        left, right = self.graph.forms[a], self.graph.forms[b]
        if sign != "@" and left.stack and right.stack and (self._are_akin(a, b, sign) or _is_gate(a) or _is_gate(b)):
            return self._entrywise_product(a, b)
        if sign != "@" and a.op is notation.transposed and self.graph.forms[a.args[0]].stack:
            self._sum_over_steps(a, b)
        return self.matmul(a, b)

    @rule(STRUCTURE, "y = x (xᵀx)", "y = x @ (xᵀ @ x)", leaves="y = (x xᵀ) x", **_ROWS)
    def _sum_over_steps(self, a: Node, b: Node) -> None:
        """A vector for each step is a matrix once it is transposed, so `kᵀv` adds up the steps."""
        otherwise = "give the vectors the index t for a product within each step, or write @ to confirm it"
        guess(f"{self._names(a, b)} is a matrix product, which adds up the steps", otherwise, a.span, warn=True)

    def _are_akin(self, a: Node, b: Node, sign: str) -> bool:
        """A dot is overruled in `x·tanh(x)`, but not in `x·(x + W x)`."""
        return any(self.graph.is_function_of(*pair, alone=sign == "·") for pair in ((a, b), (b, a)))

    def _vectors(self, a: Node, b: Node, sign: str) -> Node:
        left, right = self.graph.forms[a], self.graph.forms[b]
        if sign == "@" or (sign != "*" and [each.attrs.get("separator") for each in (a, b)] == [",", ";"]):
            return self.matmul(a, b)
        weighted = self.graph.leaning.coefficient_rank > 0 and left.data != right.data
        inner = sign == "·" or weighted or cues.is_slope_before(a, right, sign) or cues.is_slope_after(b, a, left, sign)
        continues = not inner and sign != "×" and a.op is ops.mul
        if continues or self._are_akin(a, b, sign):
            return self._times(a, b)
        if sign in ("·", "×") and left.data and right.data and (_is_gate(a) or _is_gate(b)):
            return self._entrywise_product(a, b)
        if inner:
            return self._inner_product(a, b)
        if sign == "×":
            first, second = self.graph.name(a), self.graph.name(b)
            help = f"write {first} ⊙ {second} to multiply entry by entry, or {first} · {second} for the inner product"
            raise self.graph.refuse(f"and so is {second}, so × has no single meaning", a, help)
        return self._entrywise_product(a, b) if sign == " " else self._times(a, b)

    @rule(STRUCTURE, "y = W x", "y = x Wᵀ", leaves="y = x W", **_ROWS)
    def _weights_on_each_row(self, weights: Node, x: Node) -> Node:
        """Weights before a lower-case matrix of data, or with a bias after it, act on each row, as in nn.Linear."""
        name, rows = self.graph.name(weights), self.graph.name(x)
        guess(f"{name} acts on each row of {rows}", f"write ({rows}ᵀ {name}ᵀ)ᵀ for the matrix product", weights.span)
        node = self.matmul(x, weights) if self.graph.forms[weights].rank == 1 else self.linear(x, weights)
        self.graph.on_rows.append((weights, x))
        form = self.graph.forms[node]
        return self.graph.add(node, form.rank, learnt=form.learnt, stack=True)

    @rule(STRUCTURE, "y = W X", "y = (Xᵀ Wᵀ)ᵀ", leaves="y = X W", **_ROWS)
    def _weights_mix_rows(self, weights: Node, x: Node) -> Node:
        """Weights before a capital matrix of data, with no bias, are in a matrix product and mix its rows."""
        name, rows = self.graph.name(weights), self.graph.name(x)
        otherwise = f"write {rows} {name}ᵀ to act on each row"
        is_open = not self.graph.is_laid_out(weights) and (bare(x) is not None or x in self.graph.names)
        guess(f"{name} mixes the rows of {rows}", otherwise, weights.span, warn=is_open)
        return self.matmul(weights, x)

    @rule(STRUCTURE, "y = x wᵀ", "y = wᵀx", leaves="y = w xᵀ", data={"x": (3,)})
    def _row_times_column(self, a: Node, b: Node) -> Node:
        """Data or a look-up before a transposed vector is a row, so `x wᵀ`, `a·bᵀ` and `q_i k_jᵀ` are one number."""
        guess(f"{self._names(a, b)} is a row times a column, one number", "write outer(a, b) for a matrix", a.span)
        return self.matmul(a, b)

    @rule(STRUCTURE, "y = x zᵀ", "y = outer(x, z)", leaves="y = xᵀ z", **_PAIR)
    def _column_times_row(self, a: Node, b: Node) -> Node:
        """Otherwise a vector before a transposed one gives their outer product."""
        if self.graph.forms[a].data:
            guess(f"{self._names(a, b)} is the outer product", _INNER, b.span)
        return self.graph.add(notation.outer(a, b), 2, learnt=self.graph.forms[b].learnt)

    @rule(
        STRUCTURE,
        "S_t = S_{t-1} + x_tᵀ x_t",
        "S_t = S_{t-1} + outer(x_t, x_t)",
        leaves="h_t = h_{t-1} + x_tᵀ x_t",
        **_ROWS,
    )
    def _outer_product_in_memory(self, a: Node, b: Node) -> Node:
        """`kᵀv` is a matrix where it is added to a state called S, C or M, as in papers that write rows."""
        guess(f"{self._names(a, b)} is a column times a row, a matrix", "write a·b for one number", a.span)
        return self.graph.add(notation.outer(a, b), 2)

    @rule(STRUCTURE, "y = x·z", "y = xᵀz", leaves="y = x·σ(x) + z", **_PAIR)
    def _inner_product(self, a: Node, b: Node) -> Node:
        """Two vectors with a dot between them, or slopes beside data as in `Xβ`, give their inner product."""
        first, second = self.graph.name(a), self.graph.name(b)
        warn = self.graph.forms[a].data and self._are_akin(a, b, " ")
        guess(f"{first} times {second} is the inner product", "write ⊙ to multiply entry by entry", a.span, warn=warn)
        return self.matmul(a, b)

    @rule(STRUCTURE, "y = σ(z)·x", "y = σ(z) ⊙ x", leaves="y = z·x", **_PAIR)
    def _entrywise_product(self, a: Node, b: Node) -> Node:
        """Two vectors multiply entry by entry side by side, and even with a dot beside a gate or under weights."""
        guess(f"{self._names(a, b)} multiplies entry by entry", _INNER, a.span)
        return self._times(a, b)

    def _times(self, a: Node, b: Node) -> Node:
        return self.graph.elementwise(a * b)

    def _names(self, a: Node, b: Node) -> str:
        return f"{self.graph.name(a)} {self.graph.name(b)}"


def _is_gate(node: Node) -> bool:
    """Whether a value is `σ(…)`, `1 - σ(…)`, or the SiLU or GELU of a gated layer."""
    while node.op in (notation.element, notation.tabulate, notation.shaped, ops.sub):
        node = node.args[node.op is ops.sub and ops.value_of(node.args[0]) == 1]
    return node.op in (ops.sigmoid, ops.silu, ops.gelu)
