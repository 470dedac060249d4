"""Sums and products seen as lists, so that a rule finds its terms however they are ordered, bracketed or scaled.

These are views: the graph keeps the user's order of operations until a rule fires.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

from mxjit.ir import ops
from mxjit.ir.node import Node, Op
from mxjit.ir.types import DType, Shape
from mxjit.passes.rewrite import PRODUCTS, SUMS, beneath_layout, exposed, same
from mxjit.passes.rules.layout import long_axes, padded_shape, sides, squeezed
from mxjit.passes.rules.signs import is_nonnegative

# A view opens this many nodes at most, which keeps a pass linear in the size of the graph.
REACH = 64
MOST_CASES = 8
# Numbers are gathered into one scale while its logarithm stays within float32's range.
LARGEST_LOG = 80.0


def op_of(node: Node) -> Op:
    """The op that computes the node's elements."""
    return beneath_layout(node)[0].op


@dataclass(frozen=True)
class Product:
    """scale · Π factor^power, for whole powers. A factor above and below the line stays twice: x/x is not 1."""

    dtype: DType
    scale: float = 1.0
    powers: tuple[tuple[Node, int], ...] = ()
    # The node that this is a view of, so that an untouched term is not rebuilt.
    source: Node | None = None

    @property
    def multiple_of(self) -> Node | None:
        """x, if the product is scale · x."""
        return self.powers[0][0] if [power for _, power in self.powers] == [1] else None

    @property
    def divisors(self) -> list[Node]:
        return [factor for factor, power in self.powers if power < 0]

    def build(self) -> Node:
        if self.source is not None:
            return self.source
        result = None
        for factor, power in sorted(self.powers, key=lambda each: each[1] < 0):
            raised = factor if abs(power) == 1 else factor ** float(abs(power))
            if result is None and power < 0:
                return self._divided()
            result = raised if result is None else result * raised if power > 0 else result / raised
        if result is None:
            return ops.number(self.scale, self.dtype)
        return result if self.scale == 1 else -result if self.scale == -1 else result * self.scale

    def _divided(self) -> Node:
        divisors = (factor if power == -1 else factor ** float(-power) for factor, power in self.powers)
        return reduce(operator.truediv, divisors, ops.number(self.scale, self.dtype))

    def scaled(self, by: float) -> Product:
        return Product(self.dtype, self.scale * by, self.powers, -self.source if by == -1 and self.source else None)

    def times(self, factor: Node, power: int = 1) -> Product:
        return Product(self.dtype, self.scale, (*self.powers, (factor, power)))

    def without(self, factor: Node, power: int) -> Product:
        """This product less `power` of the powers of one of its factors."""
        index = next(i for i, (each, held) in enumerate(self.powers) if each is factor and held * power > 0)
        left = self.powers[index][1] - power
        kept = ((factor, left),) if left else ()
        return Product(self.dtype, self.scale, self.powers[:index] + kept + self.powers[index + 1 :])

    def factors(self, *kinds: Op) -> list[tuple[Node, int]]:
        """The factors that one of these ops computes, with their powers."""
        return [(factor, power) for factor, power in self.powers if op_of(factor) in kinds]

    def like(self, other: Product) -> bool:
        """Whether the two differ only in scale."""
        if len(self.powers) != len(other.powers):
            return False
        unpaired = list(other.powers)  # a factor may be listed twice, and then needs two partners
        for factor, power in self.powers:
            partner = next((pair for pair in unpaired if pair[1] == power and same(factor, pair[0])), None)
            if partner is None:
                return False
            unpaired.remove(partner)
        return True


@lru_cache(maxsize=256)
def product_of(node: Node) -> Product:
    scale, reach = 1.0, REACH
    powers: dict[tuple[Node, bool], int] = {}
    pending = [(node, 1)]
    while pending:
        factor, power = pending.pop()
        op, reach = op_of(factor), reach - 1
        top = exposed(factor) if reach > 0 and (op in PRODUCTS or op in (ops.neg, ops.pow_, ops.const)) else factor
        value = ops.value_of(top)
        if value and abs(math.log(abs(value)) * power + math.log(abs(scale))) < LARGEST_LOG:
            scale *= value**power
        elif reach > 0 and top.op is ops.neg:
            scale *= (-1) ** (power % 2)
            pending.append((top.args[0], power))
        elif reach > 0 and top.op in PRODUCTS:
            pending += [(top.args[1], power if top.op is ops.mul else -power), (top.args[0], power)]
        elif reach > 0 and top.op is ops.pow_ and (whole := whole_number(top.args[1])):
            pending.append((top.args[0], power * whole))
        else:
            powers[factor, power > 0] = powers.get((factor, power > 0), 0) + power
    return Product(node.dtype, scale, tuple((factor, power) for (factor, _), power in powers.items()), node)


@lru_cache(maxsize=64)
def terms_of(node: Node) -> tuple[Product, ...]:
    terms, reach = [], REACH
    pending = [(node, 1)]
    while pending:
        term, sign = pending.pop()
        op, reach = op_of(term), reach - 1
        top = exposed(term) if reach > 0 and (op in SUMS or op is ops.neg) else None
        if top is not None and top.op is ops.neg:
            pending.append((top.args[0], -sign))
        elif top is not None and top.op in SUMS:
            pending += [(top.args[1], sign if top.op is ops.add else -sign), (top.args[0], sign)]
        else:
            terms.append(product_of(term) if sign > 0 else product_of(term).scaled(-1))
    return tuple(terms)


def cases_of(node: Node) -> list[Node]:
    """The values that a selection chooses among, those of nested ones too; or just the node."""
    found: list[Node] = []
    pending = [node]
    while pending:
        value = pending.pop()
        if op_of(value) is ops.select and len(found) + len(pending) < MOST_CASES:
            pending += exposed(value).args[1:]
        else:
            found.append(value)
    return found


def whole_number(node: Node) -> int | None:
    """The node's value, if it is a small whole number."""
    value = ops.value_of(node)
    return int(value) if value is not None and value.is_integer() and abs(value) <= REACH else None


def added(terms: Iterable[Product | Node]) -> Node:
    return reduce(operator.add, (term if isinstance(term, Node) else term.build() for term in terms))


def others(terms: Sequence[Product], *used: int) -> list[Product]:
    return [term for index, term in enumerate(terms) if index not in used]


def collected(terms: Iterable[Product]) -> list[Product]:
    """The terms with like ones merged. Those that cancel stay, with a scale of zero."""
    merged: list[Product] = []
    for term in terms:
        index = next((index for index, known in enumerate(merged) if known.like(term)), None)
        if index is None:
            merged.append(term)
        else:
            merged[index] = Product(term.dtype, merged[index].scale + term.scale, term.powers)
    return merged


def gap(a: Node, b: Node) -> list[Product]:
    """The terms of a - b, collected."""
    return collected([*terms_of(a), *(term.scaled(-1) for term in terms_of(b))])


def difference(a: Node, b: Node) -> Node:
    """a - b, with like terms merged if there are any."""
    if ops.value_of(a) == 0:
        return -b
    terms = gap(a, b)
    return added(terms) if len(terms) < len(terms_of(a)) + len(terms_of(b)) else a - b


def equal(a: Node, b: Node) -> bool:
    """Whether two values have the same terms, in any order."""
    return a is b or not any(term.scale for term in gap(a, b))


def above_one(node: Node) -> Node | None:
    """x, if the node is 1 + x. In 1 - p + ε the 1 must meet p first, so longer sums qualify only if they just add."""
    if op_of(node) not in SUMS:
        return None
    top = exposed(node)
    if ops.value_of(top.args[0]) == 1:
        return top.args[1] if top.op is ops.add else -top.args[1]
    if top.op is ops.add and ops.value_of(top.args[1]) == 1:
        return top.args[0]
    terms = terms_of(node)
    varying = [term for term in terms if term.powers]
    if [term.scale for term in terms if not term.powers] != [1] or not varying:
        return None
    return added(varying) if len(varying) == 1 or all(is_nonnegative(term.build()) for term in varying) else None


def below_one(node: Node) -> Node | None:
    """x, if the node is 1 - x."""
    x = above_one(node)
    return x and (x.args[0] if x.op is ops.neg else product_of(x).scaled(-1).build())


@dataclass(frozen=True)
class Complement:
    """A sum seen as weight · (1 + ratio · function^power) + rest."""

    function: Node
    weight: Product
    rest: list[Product]

    @property
    def operand(self) -> Node:
        return self.function.args[0]

    def replaced(self, by: Node, scale: float = 1.0) -> Node:
        """The sum with scale · by in place of the bracket."""
        return added([*self.rest, self.weight.times(by).scaled(scale)])


def complement(node: Node, op: Op, ratio: float = -1.0, power: int = 1) -> Complement | None:
    """Find two terms of a sum such as 1 - cos x, cos x - 1 or A - A cos x."""
    terms = terms_of(node)
    for first, term in enumerate(terms):
        for function, held in term.factors(op):
            if held < power:
                continue
            rest = term.without(function, power)
            for second, weight in enumerate(terms):
                if math.isclose(rest.scale, ratio * weight.scale, rel_tol=1e-15) and rest.like(weight):
                    return Complement(exposed(function), weight, others(terms, first, second))
    return None


def term_pairs(node: Node, op: Op) -> Iterator[tuple[Node, Product, Product, list[Product]]]:
    """For each term `weight · op(…)` and each other term of a sum: the function, its weight, the other, the rest."""
    terms = terms_of(node)
    for first, term in enumerate(terms):
        for function, power in term.factors(op):
            if power == 1:
                top, weight = exposed(function), term.without(function, 1)
                for second, other in enumerate(terms):
                    if second != first:
                        yield top, weight, other, others(terms, first, second)


def as_sum(node: Node) -> tuple[Node, tuple[int, ...]] | None:
    """The summand and axes of a sum, or of a contraction one of whose operands has all the axes."""
    if node.op is ops.sum_:
        return node.args[0], node.attrs["axes"]
    if node.op is ops.contract:
        result = ops.split_spec(node.attrs["spec"])[2]
        for x, labels, other, others in sides(node):
            if set(others) <= set(labels) and len(result) < len(labels):
                order = result + "".join(label for label in labels if label not in result)
                summand = ops.aligned(x, labels, order) * ops.aligned(other, others, order)
                return summand, tuple(range(len(result), len(order)))
    return None


def reduced_from(factor: Node, shape: Shape, op: Op = ops.sum_) -> tuple[Node, int] | None:
    """(x, axis), if the factor reduces an x of this shape along one axis, and broadcasts back along that axis."""
    while factor.op is ops.broadcast:
        factor = factor.args[0]
    total = factor.args[0] if factor.op is ops.reshape else factor
    if total.op is not op or len(total.attrs["axes"]) != 1 or squeezed(total.args[0].shape) != squeezed(shape):
        return None
    x, (reduced,) = total.args[0], total.attrs["axes"]
    axis = long_axes(shape)[len(squeezed(x.shape[:reduced]))]
    kept = (*shape[:axis], 1, *shape[axis + 1 :])
    return (ops.reshaped(x, shape), axis) if padded_shape(factor.shape, len(shape)) == kept else None
