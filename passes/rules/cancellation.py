"""Differences of nearly equal values, rewritten so that the small result is computed directly."""

from __future__ import annotations

import itertools
import math

from mxjit.ir import ops
from mxjit.ir.node import Node, Op
from mxjit.passes.rewrite import SUMS, RuleSet, Witness, exposed
from mxjit.passes.rules.algebra import (
    Product,
    above_one,
    added,
    collected,
    complement,
    equal,
    gap,
    others,
    product_of,
    term_pairs,
    terms_of,
    whole_number,
)
from mxjit.passes.rules.exponents import EXPONENTIAL_OPS, exponent_of
from mxjit.passes.rules.signs import is_positive

CANCELLATION = RuleSet(through_layout=True)
rule = CANCELLATION.rule

# erfc leaves float32's range just past this point, where a fraction this deep is right to 14 digits.
NORMAL_TAIL, FRACTION_DEPTH = 8.0, 9


def _remainder(a: Node, b: Node) -> Node | None:
    """a - b without the terms that cancel, if any do and something is left."""
    terms = gap(a, b)
    left = [term for term in terms if term.scale]
    return added(left) if 0 < len(left) < len(terms) else None


def _opposite(weight: Product, other: Product, op: Op) -> Node | None:
    """g, if `other` is -weight · g and this op computes g."""
    for factor, power in other.factors(op):
        rest = other.without(factor, power)
        if power == 1 and rest.scale == -weight.scale and rest.like(weight):
            return exposed(factor)
    return None


@rule(on={ops.log}, operand=SUMS, witness=Witness(lambda x: ops.log(1.0 + x), {"x": 1e-9}))
def fuse_log1p(node: Node) -> Node | None:
    """log(1 + x) → log1p x."""
    x = above_one(node.args[0])
    return x and ops.log1p(x)


@rule(on=SUMS, operand=EXPONENTIAL_OPS, whole=True, witness=Witness(lambda x: ops.exp(x) - 1.0, {"x": 1e-8}))
def fuse_expm1(node: Node) -> Node | None:
    """A·eˣ - A → A·expm1 x."""
    found = complement(node, ops.exp) or complement(node, ops.pow_)
    exponent = found and exponent_of(found.function)
    return found.replaced(ops.expm1(exponent), -1) if found and exponent else None


@rule(on=SUMS, operand={ops.exp}, whole=True, witness=Witness(lambda x: ops.exp(x) - ops.exp(-x), {"x": 1e-8}))
def fuse_sinh(node: Node) -> Node | None:
    """eˣ - e⁻ˣ → 2 sinh x."""
    for rising, weight, other, rest in term_pairs(node, ops.exp):
        falling = _opposite(weight, other, ops.exp)
        if falling and equal(rising.args[0], -falling.args[0]):
            return added([*rest, weight.times(ops.sinh(rising.args[0])).scaled(2)])
    return None


@rule(
    on=SUMS,
    operand={ops.exp},
    whole=True,
    final=True,
    witness=Witness(lambda x, h: ops.exp(x + h) - ops.exp(x), {"x": 2.0, "h": [1e-8, -90.0]}),
)
def difference_of_exponentials(node: Node) -> Node | None:
    """eᵃ - eᵇ → eᵇ·expm1(a - b), where a is near b.

    Only where the exponents are close: elsewhere one factor could overflow as the other vanishes.
    """
    for first, weight, other, rest in term_pairs(node, ops.exp):
        if second := _opposite(weight, other, ops.exp):
            a, b = first.args[0], second.args[0]
            step = _remainder(a, b) or a - b
            close = ops.lt(ops.abs_(step), 1.0)
            return added([*rest, weight.times(ops.select(close, second * ops.expm1(step), first - second))])
    return None


@rule(
    on=SUMS,
    operand={ops.pow_},
    whole=True,
    final=True,
    witness=Witness(lambda r, n: (1.0 + r) ** n - 1.0, {"r": 1e-8, "n": 12.0}),
)
def growth_minus_one(node: Node) -> Node | None:
    """(1 + r)ⁿ - 1 → expm1(n log1p r)."""
    found = complement(node, ops.pow_)
    rate = found and above_one(found.operand)
    if not found or not rate:
        return None
    gain = ops.expm1(found.function.args[1] * ops.log1p(rate))
    return found.replaced(ops.select(ops.lt(-1.0, rate), gain, found.function - 1.0), -1)


@rule(
    on=SUMS,
    operand={ops.prod},
    whole=True,
    final=True,
    witness=Witness(lambda p: 1.0 - ops.prod(1.0 - p, axes=(0,)), {"p": [1e-9, 3e-10, 2e-8]}),
)
def product_minus_one(node: Node) -> Node | None:
    """Π(1 + r) - 1 → expm1(Σ log1p r), where every r is small, and so for 1 - Π(1 - p)."""
    found = complement(node, ops.prod)
    rates = found and above_one(found.operand)
    if not found or not rates:
        return None
    rates, along = ops.broadcast_to(rates, found.operand.shape), found.function.attrs
    gain = ops.expm1(ops.sum_(ops.log1p(ops.select(ops.lt(ops.abs_(rates), 0.5), rates, 0.0)), **along))
    return found.replaced(ops.select(ops.lt(ops.max_(ops.abs_(rates), **along), 0.5), gain, found.function - 1.0), -1)


@rule(on={ops.pow_}, operand=SUMS, final=True, witness=Witness(lambda r, n: (1.0 + r / n) ** n, {"r": 0.5, "n": 1e9}))
def compound_growth(node: Node) -> Node | None:
    """(1 + r/n)ⁿ → exp(n log1p(r/n)).

    The larger the power, the more of the rate is rounded away.
    """
    base, exponent = node.args
    rate = above_one(base)
    if rate is None or whole_number(exponent) is not None:
        return None
    powers = dict(product_of(exponent).powers)
    inverse = any(powers.get(factor, 0) * power < 0 for factor, power in product_of(rate).powers)
    if not inverse and abs(ops.value_of(exponent) or 0) < 64:
        return None
    return ops.select(ops.lt(-1.0, rate), ops.exp(exponent * ops.log1p(rate)), base**exponent)


@rule(on=SUMS, operand={ops.cos, ops.cosh}, whole=True, witness=Witness(lambda x: 1.0 - ops.cos(x), {"x": 1e-4}))
def half_angle(node: Node) -> Node | None:
    """1 - cos x → 2 sin²(x/2), and so for 1 + cos x and cosh x - 1."""
    for op, ratio, half, scale in ((ops.cos, -1, ops.sin, 2), (ops.cos, 1, ops.cos, 2), (ops.cosh, -1, ops.sinh, -2)):
        if found := complement(node, op, ratio):
            return found.replaced(half(found.operand * 0.5) ** 2.0, scale)
    return None


@rule(
    on=SUMS,
    operand={ops.cos, ops.sin, ops.tanh},
    whole=True,
    witness=Witness(lambda x: 1.0 - ops.cos(x) ** 2.0, {"x": 1e-4}),
)
def one_minus_square(node: Node) -> Node | None:
    """1 - cos²x → sin²x, 1 - sin²x → cos²x and 1 - tanh²x → 4σ(2x)σ(-2x)."""
    for op, partner in ((ops.cos, ops.sin), (ops.sin, ops.cos)):
        if found := complement(node, op, power=2):
            return found.replaced(partner(found.operand) ** 2.0)
    found = complement(node, ops.tanh, power=2)
    return found.replaced(ops.sigmoid(2.0 * found.operand) * ops.sigmoid(-2.0 * found.operand), 4) if found else None


@rule(on=SUMS, operand={ops.erf}, whole=True, witness=Witness(lambda x: 1.0 + ops.erf(x), {"x": -6.0}))
def fuse_erfc(node: Node) -> Node | None:
    """1 ± erf x → erfc(∓x)."""
    for sign in (1.0, -1.0):
        if found := complement(node, ops.erf, sign):
            return found.replaced(ops.erfc(found.operand * -sign))
    return None


@rule(on=SUMS, operand={ops.erfc}, whole=True, witness=Witness(lambda x: 1.0 - 0.5 * ops.erfc(x), {"x": -6.0}))
def other_normal_tail(node: Node) -> Node | None:
    """1 - Φ(x) → Φ(-x)."""
    found = complement(node, ops.erfc, -0.5)
    return found.replaced(ops.erfc(-found.operand), 0.5) if found else None


@rule(on={ops.log}, final=True, witness=Witness(lambda x: ops.log(0.5 * (1.0 + ops.erf(x))), {"x": [-20.0, -8.5, 0.5]}))
def log_of_normal_tail(node: Node) -> Node | None:
    """log Φ(x) → a continued fraction, far out.

    A probit's likelihood. Far out, erfc(x) is exp(-x²)/√π over Laplace's continued fraction.
    """
    product = product_of(node.args[0])
    if product.multiple_of is None or product.scale < 0 or not product.factors(ops.erfc):
        return None
    fraction = x = exposed(product.multiple_of).args[0]
    for depth in range(FRACTION_DEPTH, 0, -1):
        fraction = x + depth / 2 / fraction
    far = math.log(product.scale / math.sqrt(math.pi)) - x * x - ops.log(fraction)
    return ops.select(ops.lt(NORMAL_TAIL, x), far, ops.log(node.args[0]))


@rule(
    on=SUMS,
    operand={ops.sqrt},
    whole=True,
    final=True,
    witness=Witness(lambda x: ops.sqrt(x + 1.0) - ops.sqrt(x), {"x": 1e8}),
)
def difference_of_roots(node: Node) -> Node | None:
    """√(x + d) - √x → d/(√(x + d) + √x)."""
    for first, weight, other, rest in term_pairs(node, ops.sqrt):
        second = _opposite(weight, other, ops.sqrt)
        if second and (left := _remainder(first.args[0], second.args[0])):
            total = first + second
            return added([*rest, weight.times(left / (total + ops.indicator(ops.eq(total, 0.0), node.dtype)))])
    return None


@rule(
    on=SUMS,
    operand={ops.sqrt},
    whole=True,
    final=True,
    witness=Witness(lambda x: ops.sqrt(x * x + 1.0) - x, {"x": [1e4, -1e4]}),
)
def root_minus_its_bulk(node: Node) -> Node | None:
    """√(b² + d) - b → d/(√(b² + d) + b), where b > 0, as in the quadratic formula."""
    for root, weight, other, rest in term_pairs(node, ops.sqrt):
        if weight.powers and not weight.like(other):
            continue
        b = Product(node.dtype, -other.scale / weight.scale, () if weight.powers else other.powers).build()
        if left := _remainder(root.args[0], b * b):
            small = left / (root + b)
            return added(
                [*rest, weight.times(small if is_positive(b) else ops.select(ops.lt(0.0, b), small, root - b))]
            )
    return None


@rule(
    on=SUMS,
    operand={ops.log},
    whole=True,
    final=True,
    witness=Witness(lambda x: ops.log(x + 2.0) - ops.log(x), {"x": 1e8}),
)
def difference_of_logs(node: Node) -> Node | None:
    """log(x + d) - log x → log1p(d/x), where d is small."""
    for op, offset in ((ops.log, 0.0), (ops.log1p, 1.0)):
        for first, weight, other, rest in term_pairs(node, op):
            second = _opposite(weight, other, ops.log)
            whole = first.args[0] + offset if offset else first.args[0]
            if second and (left := _remainder(whole, second.args[0])):
                close = ops.lt(ops.abs_(left), 0.5 * second.args[0])
                return added([*rest, weight.times(ops.select(close, ops.log1p(left / second.args[0]), first - second))])
    return None


@rule(
    on=SUMS,
    operand={ops.div},
    whole=True,
    final=True,
    witness=Witness(lambda x: 1.0 / x - 1.0 / (x + 1.0), {"x": [1e8, -1e8, 0.5]}),
)
def difference_of_reciprocals(node: Node) -> Node | None:
    """1/x - 1/(x + d) → d/(x(x + d)), where d is small."""
    terms = terms_of(node)
    for (i, first), (j, second) in itertools.combinations(enumerate(terms), 2):
        for a, b in itertools.product(first.divisors, second.divisors) if first.scale == -second.scale else ():
            weight = first.without(a, -1)
            if weight.like(second.without(b, -1)) and (left := _remainder(b, a)):
                close = ops.lt(ops.abs_(left), 0.5 * ops.abs_(a))
                return added([*others(terms, i, j), weight.times(ops.select(close, left / a / b, 1.0 / a - 1.0 / b))])
    return None


@rule(
    on=SUMS, operand={ops.softplus}, whole=True, witness=Witness(lambda x: x - ops.log(1.0 + ops.exp(x)), {"x": 30.0})
)
def softplus_minus_operand(node: Node) -> Node | None:
    """softplus x - x → softplus(-x)."""
    terms = terms_of(node)
    for index, term in enumerate(terms):
        if term.multiple_of and term.factors(ops.softplus) and len(terms) > 1:
            (x,) = exposed(term.multiple_of).args
            rest = collected([*others(terms, index), *(part.scaled(term.scale) for part in terms_of(x))])
            if not any(part.scale for part in rest):
                return ops.softplus(-x) * term.scale
    return None


@rule(on={ops.log}, operand={ops.div}, witness=Witness(lambda x: ops.log((1.0 + x) / (1.0 - x)), {"x": 1e-8}))
def fuse_atanh(node: Node) -> Node | None:
    """log((1 + x)/(1 - x)) → 2 atanh x."""
    quotient = exposed(node.args[0])
    above, below = map(above_one, quotient.args) if quotient.op is ops.div else (None, None)
    return 2.0 * ops.atanh(above) if above and below and equal(above, -below) else None
