"""One op for each activation, however it was spelt. The loss is chosen from this form, and later rules match it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import PRODUCTS, SUMS, RuleSet, Site, Witness, beneath_layout, exposed, same
from mxjit.passes.rules.algebra import (
    Product,
    added,
    cases_of,
    complement,
    difference,
    equal,
    op_of,
    others,
    product_of,
    reduced_from,
    terms_of,
)
from mxjit.passes.rules.exponents import EXPONENTIAL_OPS, exponent_of, exponents, signed_exponents

SPELLINGS = RuleSet(through_layout=True)
rule = SPELLINGS.rule

QUOTIENTS = PRODUCTS | {ops.pow_}


def _numerators(product: Product) -> Iterator[tuple[Node, Product]]:
    """Each way to take exp(a) from above the line: a, and what is left."""
    found = [
        (factor, exponent)
        for factor, power in product.factors(ops.exp, ops.pow_)
        if power > 0 and (exponent := exponent_of(factor)) is not None
    ]
    for factor, exponent in found:
        yield exponent, product.without(factor, 1)
    if len(found) > 1:
        yield added(exponent for _, exponent in found), reduce(lambda rest, f: rest.without(f[0], 1), found, product)


@rule(lambda x: math.e**x)
def power_of_e(x: Node) -> Node:
    """e^x → exp x."""
    return ops.exp(x)


@rule(lambda x: ops.maximum(x, 0.0))
def relu_from_maximum(x: Node) -> Node | None:
    """max(0, Wx + b) → relu(Wx + b).

    Only after a layer. Elsewhere x is often exactly 0, where maximum's gradient of a half is the better one.
    """
    return ops.relu(x) if any(term.factors(ops.contract) for term in terms_of(x)) else None


@rule(
    on=PRODUCTS,
    operand=EXPONENTIAL_OPS,
    whole=True,
    witness=Witness(lambda x: (ops.exp(x) - ops.exp(-x)) / (ops.exp(x) + ops.exp(-x)), {"x": 100.0}),
)
def tanh_from_exponentials(node: Node) -> Node | None:
    """(eᵃ - eᵇ)/(eᵃ + eᵇ) → tanh((a - b)/2)."""
    product = product_of(node)
    for below in product.divisors:
        summed = exponents(below) or []
        for above, power in product.factors(*SUMS) if len(summed) == 2 else ():
            signed = sorted(signed_exponents(above) or [], key=lambda each: each[0])
            if power < 0 or [plus for plus, _ in signed] != [False, True]:
                continue
            (_, b), (_, a) = signed
            if any(equal(a, first) and equal(b, second) for first, second in (summed, summed[::-1])):
                return product.without(above, 1).without(below, -1).times(ops.tanh(difference(a, b) * 0.5)).build()
    return None


@rule(on=PRODUCTS, operand={ops.sinh}, whole=True, witness=Witness(lambda x: ops.sinh(x) / ops.cosh(x), {"x": 100.0}))
def tanh_from_sinh(node: Node) -> Node | None:
    """sinh x/cosh x → tanh x."""
    product = product_of(node)
    for above, up in product.factors(ops.sinh):
        for below, down in product.factors(ops.cosh):
            x = exposed(above).args[0]
            if up == -down and same(x, exposed(below).args[0]):
                return product.without(above, up).without(below, down).times(ops.tanh(x), up).build()
    return None


@rule(
    on=QUOTIENTS,
    operand=EXPONENTIAL_OPS,
    whole=True,
    witness=Witness(lambda z: ops.exp(z) / (1.0 + ops.exp(z)), {"z": 200.0}),
)
def sigmoid_from_share(node: Node) -> Node | None:
    """eᵃ/(eᵃ + eᵇ + …) → σ(a - log(eᵇ + …))."""
    product = product_of(node)
    for below in product.divisors:
        summed = exponents(below) or []
        for exponent, rest in _numerators(product) if summed else ():
            for index, own in enumerate(summed):
                if equal(exponent, own):
                    rivals = reduce(ops.logaddexp, summed[:index] + summed[index + 1 :])
                    return rest.without(below, -1).times(ops.sigmoid(difference(own, rivals))).build()
    return None


@rule(
    on=QUOTIENTS,
    operand=EXPONENTIAL_OPS,
    whole=True,
    witness=Witness(lambda z: 1.0 / (1.0 + ops.exp(-z)), {"z": -100.0}),
)
def sigmoid_from_reciprocal(node: Node) -> Node | None:
    """1/(c + eᵇ + …) → σ(log c - log(eᵇ + …))/c."""
    product = product_of(node)
    for below in product.divisors:
        summed = exponents(below) or []
        for index, own in enumerate(summed):
            if (level := ops.value_of(own)) is not None:
                rivals = reduce(ops.logaddexp, summed[:index] + summed[index + 1 :])
                share = ops.sigmoid(difference(own, rivals))
                return product.without(below, -1).times(share).scaled(math.exp(-level)).build()
    return None


@rule(
    on=PRODUCTS,
    operand={ops.sigmoid},
    whole=True,
    witness=Witness(lambda z: ops.exp(z) * ops.sigmoid(-z), {"z": 200.0}),
)
def sigmoid_from_odds(node: Node) -> Node | None:
    """eᶻ·σ(-z) → σ(z)."""
    product = product_of(node)
    for factor, power in product.factors(ops.sigmoid):
        for exponent, rest in _numerators(product) if power > 0 else ():
            if equal(-exponent, exposed(factor).args[0]):
                return rest.without(factor, 1).times(ops.sigmoid(exponent)).build()
    return None


@rule(on=SUMS, operand={ops.tanh}, whole=True, witness=Witness(lambda z: 0.5 * (1.0 + ops.tanh(z / 2.0)), {"z": -30.0}))
def sigmoid_from_tanh(node: Node) -> Node | None:
    """1 ± tanh z → 2σ(±2z)."""
    for sign in (1.0, -1.0):
        if found := complement(node, ops.tanh, sign):
            return found.replaced(ops.sigmoid(found.operand * (2 * sign)), 2)
    return None


@rule(on=SUMS, operand={ops.sigmoid}, whole=True, witness=Witness(lambda z: 1.0 - ops.sigmoid(z), {"z": 25.0}))
def one_minus_sigmoid(node: Node, site: Site) -> Node | None:
    """1 - σ(z) → σ(-z).

    A gate of a recurrence, used beside its complement, is left alone: there the subtraction is enough.
    """
    found = complement(node, ops.sigmoid)
    if found is None or (site.in_loop and found.function in site.shared):
        return None
    return found.replaced(ops.sigmoid(-found.operand))


@rule(
    on=SUMS,
    operand={ops.select},
    whole=True,
    witness=Witness(lambda z: 1.0 - ops.select(ops.lt(0.0, z), ops.sigmoid(z), ops.exp(z)), {"z": [25.0, -1e-9]}),
)
def one_minus_cases(node: Node) -> Node | None:
    """1 - cases(σ(z), …) → cases(1 - σ(z), …), for the other rules to see."""
    found = complement(node, ops.select)
    if found is None or not any(
        op_of(case) in (ops.sigmoid, ops.softmax, ops.exp) for case in cases_of(found.function)
    ):
        return None
    condition, then, otherwise = found.function.args
    return found.replaced(ops.select(condition, 1.0 - then, 1.0 - otherwise))


@rule(on=SUMS, operand={ops.sigmoid}, whole=True, witness=Witness(lambda z: 2.0 * ops.sigmoid(z) - 1.0, {"z": 1e-8}))
def tanh_from_sigmoid(node: Node) -> Node | None:
    """2σ(2x) - 1 → tanh x."""
    found = complement(node, ops.sigmoid, -2.0)
    return found.replaced(ops.tanh(found.operand * 0.5), -1) if found else None


@rule(
    on=PRODUCTS,
    operand={ops.sum_},
    whole=True,
    witness=Witness(lambda z: ops.exp(z) / ops.total(ops.exp(z)), {"z": [900.0, 898.0]}),
)
def softmax_from_sum(node: Node) -> Node | None:
    """eᶻ/Σeᶻ → softmax z."""
    product = product_of(node)
    for below, power in product.factors(ops.sum_):
        for exponent, rest in _numerators(product) if power < 0 else ():
            found = reduced_from(below, exponent.shape)
            summed = exponent_of(found[0]) if found else None
            if found and summed is not None and equal(exponent, summed):
                return rest.without(below, -1).times(ops.softmax(exponent, axis=found[1])).build()
    return None


@rule(
    on=SUMS,
    operand={ops.log, ops.logsumexp},
    whole=True,
    witness=Witness(lambda z: z - ops.log(ops.total(ops.exp(z))), {"z": [900.0, 898.0]}),
)
def log_softmax_from_difference(node: Node) -> Node | None:
    """z - log Σeᶻ → log_softmax z."""
    terms = terms_of(node)
    for index, term in enumerate(terms):
        normalizer = term.multiple_of
        if normalizer is None or term.scale != -1 or len(terms) < 2:
            continue
        if op_of(normalizer) is ops.log:
            found = reduced_from(exposed(normalizer).args[0], node.shape)
            z = found and exponent_of(found[0])
        else:
            found = reduced_from(normalizer, node.shape, ops.logsumexp)
            z = found and found[0]
        if found and z and equal(z, added(others(terms, index))):
            return ops.log_softmax(ops.broadcast_to(z, node.shape), axis=found[1])
    return None


@rule(
    on=PRODUCTS,
    operand={ops.sigmoid},
    whole=True,
    witness=Witness(lambda z: ops.exp(z) / (1.0 + ops.total(ops.exp(z))), {"z": [900.0, 898.0]}),
)
def softmax_with_reference(node: Node) -> Node | None:
    """eᶻ/(1 + Σeᶻ) → softmax z · σ(logsumexp z).

    A multinomial logit. Its divisor has already become sigmoid(-logsumexp z).
    """
    product = product_of(node)
    for factor, power in product.factors(ops.sigmoid):
        logit = product_of(exposed(factor).args[0])
        normalizer = logit.multiple_of if logit.scale == -1 and power > 0 else None
        for exponent, rest in _numerators(product) if normalizer else ():
            found = normalizer and reduced_from(normalizer, exponent.shape, ops.logsumexp)
            if normalizer and found and equal(exponent, found[0]):
                shares = ops.softmax(exponent, axis=found[1]) * ops.sigmoid(normalizer)
                return rest.without(factor, 1).times(shares).build()
    return None


@rule(on={ops.exp})
def softmax_from_logarithm(node: Node) -> Node | None:
    """exp(log_softmax z) → softmax z."""
    inner, rearranged = beneath_layout(node.args[0])
    return rearranged(ops.softmax(*inner.args, **inner.attrs)) if inner.op is ops.log_softmax else None


@rule(on=PRODUCTS, operand={ops.sigmoid, ops.tanh, ops.softmax}, whole=True)
def cancel_scales(node: Node) -> Node | None:
    """½·x·(2σ) → x·σ, which the rules above leave."""
    product = product_of(node)
    if product.scale != 1 or not product.factors(ops.sigmoid, ops.tanh, ops.softmax) or product.divisors:
        return None
    scaled = any(product_of(arg).scale != 1 for arg in node.args)
    return Product(node.dtype, 1.0, product.powers).build() if scaled else None
