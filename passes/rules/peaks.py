"""Take the largest term out of a weighted sum of exponentials, however the sum is written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import SUMS, beneath_layout, exposed
from mxjit.passes.rules.algebra import (
    LARGEST_LOG,
    Product,
    added,
    as_sum,
    product_of,
    terms_of,
)
from mxjit.passes.rules.exponents import split_exponential
from mxjit.passes.rules.layout import sides


@dataclass(frozen=True)
class Shifted:
    """A sum as exp(peak) · scaled. The peak is a constant to differentiation, as any value would do."""

    peak: Node
    scaled: Node


@dataclass(frozen=True)
class _Term:
    weight: Product
    exponent: Node

    def size(self) -> Node:
        return self.exponent + ops.log(ops.abs_(self.weight.build()))

    def below(self, peak: Node) -> Node:
        exponent = self.exponent - peak
        if self.weight.powers:  # a term of weight zero may lie far above the peak, and 0·inf is NaN
            unweighted = ops.eq(self.weight.build(), 0.0)
            limits = (ops.number(limit, peak.dtype) for limit in (LARGEST_LOG, math.inf))
            exponent = ops.minimum(exponent, ops.select(unweighted, *limits))
        return self.weight.times(ops.exp(exponent)).build()


def shifted(node: Node, *, squashed: bool = False, level: bool = True) -> Shifted | None:
    """None unless the node is a sum of exponentials.

    With `squashed`, sigmoids and softmaxes count as exponentials. With `level`, a written-out sum may also
    have terms that are none.
    """
    inner, rearranged = beneath_layout(node)
    if inner.op in SUMS:
        found = _shifted_terms(terms_of(inner), level, squashed)
    elif summed := as_sum(inner):
        found = _shifted_along(*summed, squashed)
        found = found and Shifted(found.peak, ops.sum_(found.scaled, axes=summed[1]))
    else:
        found = _shifted_contraction(inner) if inner.op is ops.contract else None
    if found is None or inner is node:
        return found
    return Shifted(*(rearranged(ops.broadcast_to(part, inner.shape)) for part in (found.peak, found.scaled)))


def _shifted_terms(products: Sequence[Product], level: bool, squashed: bool) -> Shifted | None:
    parts = [_split(product, squashed) for product in products]
    if squashed and not all(exponent for _, exponent in parts):  # beside a level, a sigmoid does no harm
        parts = [split_exponential(product) for product in products]
    if not (any if level else all)(exponent for _, exponent in parts):
        return None
    terms = [_Term(weight, exponent or ops.number(0, weight.dtype)) for weight, exponent in parts]
    peak = ops.as_shift(reduce(ops.maximum, (term.size() for term in terms)))
    return Shifted(peak, added(term.below(peak) for term in terms))


def _shifted_along(summand: Node, axes: tuple[int, ...], squashed: bool) -> Shifted | None:
    """The peak along the axes, and the summand scaled by it, not yet summed."""
    weight, exponent = _split(product_of(summand), squashed)
    if exponent is None:
        return None
    term = _Term(weight, exponent)
    peak = ops.as_shift(ops.max_(ops.broadcast_to(term.size(), summand.shape), axes=axes))
    return Shifted(peak, ops.broadcast_to(term.below(ops.with_unit_axes(peak, axes)), summand.shape))


def _split(product: Product, squashed: bool) -> tuple[Product, Node | None]:
    weight, exponent = split_exponential(product)
    parts = [exponent] if exponent else []
    for factor, power in weight.factors(ops.sigmoid, ops.softmax) if squashed else ():
        weight = weight.without(factor, power)
        parts.append(_log_of_squashed(factor) * float(power))
    return weight, added(parts) if parts else None


def _log_of_squashed(factor: Node) -> Node:
    inner, rearranged = beneath_layout(factor)
    if inner.op is ops.softmax:
        return rearranged(ops.log_softmax(*inner.args, **inner.attrs))
    return -ops.softplus(-exposed(factor).args[0])


def _shifted_contraction(node: Node) -> Shifted | None:
    """A matrix product stays one: only its exponential operand is scaled."""
    result = ops.split_spec(node.attrs["spec"])[2]
    for x, labels, other, others in sides(node):
        axes = tuple(axis for axis, label in enumerate(labels) if label not in result)
        if axes and (found := _shifted_along(x, axes, squashed=False)):
            peak = ops.aligned(found.peak, "".join(label for label in labels if label in result), result)
            return Shifted(peak, ops.contract(found.scaled, other, spec=f"{labels},{others}->{result}"))
    return None
