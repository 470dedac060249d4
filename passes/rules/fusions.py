"""Statistics and activations written out by hand, as the ops that compute them faster and more safely."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import PRODUCTS, SUMS, RuleSet, Witness, beneath_layout, exposed, same
from mxjit.passes.rules.algebra import (
    Product,
    added,
    as_sum,
    equal,
    others,
    product_of,
    reduced_from,
    terms_of,
)

FUSIONS = RuleSet(through_layout=True)
rule = FUSIONS.rule

MOST_LEGS = 4


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-14)


def _two_factors(product: Product) -> list[Node]:
    """[x, y] if the product is a multiple of x·y, with x² as x·x."""
    if sorted(power for _, power in product.powers) not in ([2], [1, 1]):
        return []
    return [factor for factor, power in product.powers for _ in range(power)]


def _second_moments(terms: tuple[Product, ...]) -> Iterator[tuple[int, float, list[Node], tuple[int, ...]]]:
    """Each term scale · Σ x·y: its position, the scale, [x, y] and the axes."""
    for index, term in enumerate(terms):
        summed = term.multiple_of and as_sum(beneath_layout(term.multiple_of)[0])
        pair = _two_factors(product_of(summed[0])) if summed else []
        if summed and pair and all(x.shape == summed[0].shape for x in pair):
            yield index, term.scale * product_of(summed[0]).scale, pair, summed[1]


def _apart_from_counts(term: Product) -> tuple[Product, Product]:
    """A free length is a factor where a fixed one is part of the scale."""
    counts = [(x, power) for x, power in term.powers if ops.counted(x)]
    rest = tuple(each for each in term.powers if each not in counts)
    return Product(term.dtype, term.scale, rest), Product(term.dtype, 1.0, tuple(counts))


def _is_per(quotient: Product, dividend: Product, count: Product) -> bool:
    """Whether one product of free lengths is another divided by the count."""
    both = (*quotient.powers, *count.powers, *((x, -power) for x, power in dividend.powers))
    return not any(sum(power for other, power in both if same(x, other)) for x, _ in both)


def _centred(x: Node, axes: tuple[int, ...]) -> Node:
    return x - ops.with_unit_axes(ops.mean(x, axes), axes)


@rule(
    on=SUMS,
    operand={ops.sum_},
    whole=True,
    witness=Witness(lambda x: ops.mean(x * x) - ops.mean(x) ** 2.0, {"x": [10000.5, 10001.25, 9999.0, 10000.75]}),
)
def centre_moments(node: Node) -> Node | None:
    """E[xy] - E[x]·E[y] → E[(x - E[x])(y - E[y])].

    The first loses all its digits when the means are large beside the spread.
    """
    written = terms_of(node)
    terms, counts = zip(*map(_apart_from_counts, written), strict=True)
    for first, scale, pair, axes in _second_moments(terms):
        rearranged = beneath_layout(terms[first].powers[0][0])[1]
        totals = [rearranged(ops.sum_(x, axes=axes)) for x in pair]
        count = product_of(ops.count_of([pair[0].shape[axis] for axis in axes], node.dtype))
        for second, term in enumerate(terms):
            is_opposite = _close(term.scale * count.scale, -scale) and _is_per(counts[second], counts[first], count)
            means = _two_factors(term) if is_opposite else []
            if means and any(all(map(same, totals, order)) for order in (means, means[::-1])):
                moment = ops.sum_(_centred(pair[0], axes) * _centred(pair[1], axes), axes=axes)
                return added([counts[first].times(rearranged(moment)).scaled(scale), *others(written, first, second)])
    return None


def _mean_along(term: Product, like: Node) -> tuple[Node, int] | None:
    """(x, axis), if the term is the mean of x along an axis, laid out to broadcast against `like`."""
    found = term.multiple_of and reduced_from(term.multiple_of, like.shape)
    if not found:
        return None
    length = like.shape[found[1]]
    return found if isinstance(length, int) and _close(term.scale * length, 1) else None


def _variance_offset(variance: Node, centred: Node, axis: int) -> float | None:
    """ε, if `variance` is the mean square of `centred` along the axis, plus a positive number ε."""
    terms = sorted(terms_of(variance), key=lambda term: len(term.powers))
    if len(terms) != 2 or terms[0].powers or terms[0].scale <= 0:
        return None
    found = _mean_along(terms[1], centred)
    pair = _two_factors(product_of(found[0])) if found and found[1] == axis else []
    squared = found and pair and product_of(found[0]).scale == 1 and all(equal(x, centred) for x in pair)
    return terms[0].scale if squared else None


@rule(on=PRODUCTS, operand={ops.sqrt}, whole=True)
def fuse_layer_norm(node: Node) -> Node | None:
    """(x - E[x])/√(Var[x] + ε) → normalize x."""
    product = product_of(node)
    for root, down in product.factors(ops.sqrt):
        for centred, up in product.factors(ops.sub) if down == -1 else ():
            x, mean = exposed(centred).args
            found = _mean_along(product_of(mean), x) if up == 1 else None
            if not found or not same(found[0], x):
                continue
            if eps := _variance_offset(exposed(root).args[0], centred, found[1]):
                normalized = ops.normalize(x, axis=found[1], eps=eps)
                return product.without(root, -1).without(centred, 1).times(normalized).build()
    return None


@rule(on={ops.sqrt}, operand={ops.add}, witness=Witness(lambda a, b: ops.sqrt(a * a + b * b), {"a": 3e25, "b": -4e25}))
def fuse_hypot(node: Node) -> Node | None:
    """√(a² + b²) → hypot(a, b).

    √(x² + 1) is left alone: it is quicker, and nothing in it underflows.
    """
    terms = terms_of(node.args[0])
    if len(terms) > MOST_LEGS or any(
        term.scale < 0 or not term.powers or any(power % 2 for _, power in term.powers) for term in terms
    ):
        return None
    legs = [
        Product(node.dtype, math.sqrt(term.scale), tuple((factor, power // 2) for factor, power in term.powers)).build()
        for term in terms
    ]
    return reduce(ops.hypot, legs) if len(legs) > 1 else None


@rule(on=PRODUCTS, operand={ops.sigmoid}, whole=True)
def fuse_silu(node: Node) -> Node | None:
    """x·σ(x) → silu x."""
    product = product_of(node)
    for gate, power in product.factors(ops.sigmoid):
        for x, held in product.powers:
            if power == 1 and held > 0 and same(x, exposed(gate).args[0]):
                return product.without(gate, 1).without(x, 1).times(ops.silu(x)).build()
    return None
