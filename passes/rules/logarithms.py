"""Take logarithms without forming what is inside them, which may overflow or vanish."""

from __future__ import annotations

import math
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import SUMS, RuleSet, Witness, beneath_layout, exposed
from mxjit.passes.rules.algebra import (
    Product,
    added,
    below_one,
    cases_of,
    difference,
    equal,
    op_of,
    product_of,
    term_pairs,
    whole_number,
)
from mxjit.passes.rules.exponents import (
    exponent_of,
    exponents,
    signed_exponents,
    summed_exponent,
)
from mxjit.passes.rules.peaks import shifted
from mxjit.passes.rules.signs import is_nonnegative

LOGARITHMS = RuleSet(through_layout=True)
rule = LOGARITHMS.rule

LOG_2 = math.log(2)
# Below this, softplus(x) is exp(x) to double precision.
SOFTPLUS_TAIL = -37.0
# A product of this many factors leaves float32's range at sizes that data really have.
RISKY_DEGREE = 3
# Far enough above a half that rounding cannot give it to two classes.
LEADING_SHARE = 0.75


def has_own_logarithm(factor: Node) -> bool:
    """Whether the factor is positive, and a rule below takes its logarithm without forming it."""
    cases = [case for case in cases_of(factor) if not (ops.value_of(case) or 0) > 0]
    return bool(cases) and all(map(_is_exponential_like, cases))


def _is_exponential_like(factor: Node) -> bool:
    if op_of(factor) is ops.take:
        return has_own_logarithm(beneath_layout(factor)[0].args[0])
    if op_of(factor) in (ops.sigmoid, ops.softmax, ops.cosh, ops.softplus):
        return True
    return exponent_of(factor) is not None or bool(exponents(factor)) or summed_exponent(factor) is not None


def _own_logarithms(product: Product) -> tuple[list[Node], Product]:
    """The logarithms of the factors that have their own, and the product of the others."""
    parts = []
    for factor, power in product.powers:
        if has_own_logarithm(factor):
            product = product.without(factor, power)
            parts.append(ops.log(factor) * float(power))
    return parts, product


def _magnitude(x: Node) -> tuple[Node, Node | None]:
    """log|x| and the sign of x, which is None if it cannot be negative. The sign keeps a real NaN from being lost."""
    return (ops.log(x), None) if is_nonnegative(x) else (ops.log(ops.abs_(x)), ops.sign(x))


def gamma_sign(x: Node) -> Node | None:
    return None if is_nonnegative(x) else ops.select(ops.lt(x, 0.0), ops.sign(ops.sin(math.pi * x)), 1.0)


def _signed_logarithm(factor: Node) -> tuple[Node, Node | None] | None:
    """`_magnitude` of a gamma function, power or running product, without forming it."""
    inner, rearranged = beneath_layout(factor)
    if inner.op is ops.gamma:
        size, sign = ops.lgamma(*inner.args), gamma_sign(*inner.args)
    elif inner.op is ops.pow_ and whole_number(inner.args[1]) is None:
        x, power = inner.args
        both_zero = ops.and_(ops.eq(x, 0.0), ops.eq(power, 0.0))
        size = power * _magnitude(x if ops.value_of(power) else x + ops.indicator(both_zero, x.dtype))[0]
        sign = None if is_nonnegative(x) else ops.sign(x) ** power
    elif inner.op is ops.prod:
        (x,) = inner.args
        parts, rest = ([ops.log(x)], Product(x.dtype)) if is_nonnegative(x) else _own_logarithms(product_of(x))
        each, sign = _magnitude(rest.build())
        size = ops.sum_(ops.broadcast_to(added([*parts, each]), x.shape), **inner.attrs)
        sign = sign and inner.rebuilt([ops.broadcast_to(sign, x.shape)])
    else:
        return None
    return rearranged(size), sign and rearranged(ops.broadcast_to(sign, inner.shape))


def _joined_logarithm(parts: list[Node], rest: Product) -> Node:
    return added([*parts, ops.log(rest.build())] if rest.powers or rest.scale != 1 else parts)


@rule(on={ops.log}, witness=Witness(lambda x: ops.log(ops.exp(x)), {"x": 100.0}))
def log_of_exp(node: Node) -> Node | None:
    """log eˣ → x."""
    return exponent_of(node.args[0])


@rule(lambda z: ops.log(ops.sigmoid(z)), witness={"z": -120.0})
def log_of_sigmoid(z: Node) -> Node:
    """log σ(z) → -softplus(-z)."""
    return -ops.softplus(-z)


@rule(
    on={ops.log, ops.log1p},
    witness=Witness(
        lambda z, t: ops.log(ops.select(ops.lt(0.5, t), 0.75 * ops.sigmoid(z), t)), {"z": -120.0, "t": 1.0}
    ),
)
def log_of_cases(node: Node) -> Node | None:
    """log cases(σ(z), …) → cases(log σ(z), …), for the other rules to see."""
    product = product_of(node.args[0])
    for factor, power in product.factors(ops.select):
        if any(_is_exponential_like(x) for case in cases_of(factor) for x, _ in product_of(case).powers):
            condition, *branches = exposed(factor).args
            rest = product.without(factor, power)
            return ops.select(condition, *(node.op(rest.times(branch, power).build()) for branch in branches))
    return None


@rule(on={ops.log}, witness=Witness(lambda z: ops.log(ops.softmax(z, axis=0)), {"z": [0.0, -150.0]}))
def log_of_softmax(node: Node) -> Node | None:
    """log softmax z → log_softmax z."""
    inner, rearranged = beneath_layout(node.args[0])
    return rearranged(ops.log_softmax(*inner.args, **inner.attrs)) if inner.op is ops.softmax else None


@rule(
    on={ops.log},
    witness=Witness(
        lambda z: ops.log(ops.take(ops.softmax(z, axis=0), ops.number(1, "i64"), shared=0)), {"z": [0.0, -150.0]}
    ),
)
def log_of_entry(node: Node) -> Node | None:
    """log (softmax z)ᵢ → (log softmax z)ᵢ, and so for σ(z) and eᶻ, for the other rules to see."""
    entry, rearranged = beneath_layout(node.args[0])
    if entry.op is not ops.take or not _is_exponential_like(entry):
        return None
    table, index = entry.args
    return rearranged(entry.rebuilt([ops.log(table), index]))


@rule(
    on={ops.log, ops.log1p},
    final=True,
    witness=Witness(lambda z: ops.log(1.0 - ops.softmax(z, axis=0)), {"z": [30.0, 0.0, 1.0]}),
)
def log_of_other_classes(node: Node) -> Node | None:
    """log(1 - softmax z) → the logsumexp of the other classes, for a class near 1."""
    share = below_one(node.args[0] if node.op is ops.log else 1.0 + node.args[0])
    product = share and product_of(share)
    if not product or product.scale != 1 or not product.multiple_of or not product.factors(ops.softmax):
        return None
    inner, rearranged = beneath_layout(product.multiple_of)
    axes, leads = (inner.attrs["axis"],), ops.lt(LEADING_SHARE, inner)
    others = ops.logsumexp(ops.select(leads, -math.inf, ops.log_softmax(*inner.args, **inner.attrs)), axes=axes)
    return rearranged(ops.select(leads, ops.with_unit_axes(others, axes), ops.log1p(-ops.select(leads, 0.0, inner))))


@rule(lambda x: ops.log(ops.softplus(x)), final=True, witness={"x": -120.0})
def log_of_softplus(x: Node, node: Node) -> Node:
    """log softplus x → x, far below zero."""
    return ops.select(ops.lt(x, SOFTPLUS_TAIL), x, ops.log(node.args[0]))


@rule(lambda x: ops.log(ops.cosh(x)), final=True, witness={"x": [120.0, 1e-4]})
def log_of_cosh(x: Node) -> Node:
    """log cosh x → abs x + softplus(-2 abs x) - log 2, or log1p(2 sinh²(x/2)) near zero."""
    size = ops.abs_(x)
    near = ops.log1p(2.0 * ops.sinh(0.5 * x) ** 2.0)
    return ops.select(ops.lt(size, 1.0), near, size + ops.softplus(-2.0 * size) - LOG_2)


@rule(lambda x: ops.log(ops.sinh(x)), witness={"x": [120.0, 1e-4]})
def log_of_sinh(x: Node) -> Node:
    """log sinh x → log(eˣ - e⁻ˣ) - log 2."""
    return ops.log(ops.exp(x) - ops.exp(-x)) - LOG_2


@rule(lambda x: ops.log(ops.tanh(x)), final=True, witness={"x": [12.0, 1e-4]})
def log_of_tanh(x: Node, node: Node) -> Node:
    """log tanh x → log1p(-2σ(-2x)), where tanh would round to 1."""
    return ops.select(ops.lt(x, 1.0), ops.log(node.args[0]), ops.log1p(-2.0 * ops.sigmoid(-2.0 * x)))


@rule(on={ops.log1p}, witness=Witness(lambda x: ops.log1p(ops.exp(x)), {"x": 100.0}))
def open_log1p(node: Node) -> Node | None:
    """log1p(eˣ) → log(1 + eˣ), for the other rules to see."""
    (x,) = node.args
    product = product_of(x)
    if product.scale == -1 and product.multiple_of and product.factors(ops.sigmoid):
        return -ops.softplus(exposed(product.multiple_of).args[0])
    return ops.log(1.0 + x) if signed_exponents(1.0 + x) and op_of(x) is not ops.neg else None


@rule(on={ops.log}, operand=SUMS, witness=Witness(lambda x: ops.log(1.0 + ops.exp(x)), {"x": [100.0, -25.0]}))
def fuse_log_add_exp(node: Node) -> Node | None:
    """log(1 + eˣ) → softplus x, and log(eᵃ + eᵇ + …) → logaddexp."""
    found = exponents(node.args[0])
    if not found:
        return None
    varying = [exponent for exponent in found if ops.value_of(exponent) != 0]
    if len(varying) == len(found) - 1:
        return ops.softplus(reduce(ops.logaddexp, varying))
    return reduce(ops.logaddexp, found)


@rule(
    on={ops.log},
    operand={*SUMS, ops.expm1},
    final=True,
    witness=Witness(lambda x: ops.log(1.0 - ops.exp(x)), {"x": [-1e-9, -30.0]}),
)
def log_of_exp_difference(node: Node) -> Node | None:
    """log(eᵃ - eᵇ) → a + log1p(-eᵈ) or a + log(-expm1 d), with d = b - a.

    The two halves of log(1 - eˣ) meet at x = -log 2, where each is still exact.
    """
    top = exposed(node.args[0])
    found = signed_exponents(ops.exp(top.args[0]) - 1.0 if top.op is ops.expm1 else top) or []
    if sorted(plus for plus, _ in found) != [False, True]:
        return None
    (_, small), (_, large) = sorted(found, key=lambda each: each[0])
    x = difference(small, large)
    return large + ops.select(ops.lt(x, -LOG_2), ops.log1p(-ops.exp(x)), ops.log(-ops.expm1(x)))


@rule(on={ops.log}, witness=Witness(lambda x: ops.log(ops.total(ops.exp(x))), {"x": [900.0, 899.0]}))
def fuse_log_sum_exp(node: Node) -> Node | None:
    """log Σeˣ → logsumexp x."""
    found = summed_exponent(node.args[0])
    return found and beneath_layout(node.args[0])[1](ops.logsumexp(found[0], axes=found[1]))


@rule(on={ops.log}, witness=Witness(lambda a, x: ops.log(a * ops.exp(-x)), {"a": 2.0, "x": 200.0}))
def log_of_product(node: Node) -> Node | None:
    """log(a·eˣ·σ(z)/cosh u) → log a + x + log σ(z) - log cosh u.

    Positive factors that may overflow leave the logarithm. The others stay together, as their signs may cancel.
    """
    product = product_of(node.args[0])
    if product.scale == 1 and product.multiple_of:
        return None
    parts, rest = _own_logarithms(product)
    return _joined_logarithm(parts, rest) if parts else None


@rule(on={ops.log}, witness=Witness(lambda p: ops.log(ops.prod(p, axes=(0,))), {"p": [1e-30, -1e-20, -1e-10]}))
def log_of_large_factor(node: Node) -> Node | None:
    """log Πp → Σ log p, log xᵖ → p log x and log Γ(x) → lgamma x, with the signs kept apart."""
    rest, parts = product_of(node.args[0]), []
    for factor, power in rest.factors(ops.gamma, ops.pow_, ops.prod):
        if found := _signed_logarithm(factor):
            rest = rest.without(factor, power)
            rest = rest.times(ops.detach(found[1]), power) if found[1] else rest
            parts.append(found[0] * float(power))
    return _joined_logarithm(parts, rest) if parts else None


@rule(
    on={ops.log},
    final=True,
    witness=Witness(
        lambda w, x: ops.log(ops.total(w * ops.exp(x))), {"w": [0.5, 2.0, 0.25], "x": [-200.0, -201.0, -400.0]}
    ),
)
def log_of_mixture(node: Node) -> Node | None:
    """log Σ w eˣ → m + log Σ w eˣ⁻ᵐ, for weights of any sign, and so for w σ(x)."""
    rest, parts = product_of(node.args[0]), []
    for factor, power in rest.powers:
        if found := shifted(factor, squashed=True):
            rest = rest.without(factor, power).times(found.scaled, power)
            parts.append(found.peak * float(power))
    return _joined_logarithm(parts, rest) if parts else None


@rule(on={ops.log}, witness=Witness(lambda a, b: ops.log(a * a * b), {"a": -1e-20, "b": 1e-10}))
def log_of_monomial(node: Node) -> Node | None:
    """log x² and log(abc) → a sum of logarithms, with the signs kept apart.

    log(a·b) and log(a/b) stay as they are, which is quicker, and more accurate near 1.
    """
    rest = product_of(node.args[0])
    factors = [(factor, power) for factor, power in rest.powers if op_of(factor) not in (ops.detach, ops.const)]
    if sum(abs(power) for _, power in factors) < (RISKY_DEGREE if len(factors) > 1 else 2):
        return None
    odd = [factor for factor, power in factors if power % 2 and not is_nonnegative(factor)]
    only_sign = len(odd) == 1 and rest.scale > 0 and len(factors) == len(rest.powers)
    parts = []
    for factor, power in factors:
        size, sign = (ops.log(factor), None) if only_sign and factor is odd[0] else _magnitude(factor)
        rest = rest.without(factor, power)
        rest = rest.times(ops.detach(sign)) if sign and power % 2 else rest
        parts.append(size * float(power))
    return _joined_logarithm(parts, rest)


@rule(
    on=SUMS,
    operand={ops.softplus},
    whole=True,
    witness=Witness(
        lambda z, t: -(t * ops.log(ops.sigmoid(z)) + (1.0 - t) * ops.log(1.0 - ops.sigmoid(z))), {"z": 40.0, "t": 0.0}
    ),
)
def fuse_sigmoid_bce(node: Node) -> Node | None:
    """-t log σ(z) - (1 - t) log(1 - σ(z)) → bce_logits(z, t).

    By now the two logarithms are softplus: (1 - t)·softplus(z) + t·softplus(-z).
    """
    for miss, weight, other, rest in term_pairs(node, ops.softplus):
        z = miss.args[0]
        for hit, power in other.factors(ops.softplus) if weight.powers else ():
            if power != 1 or not equal(-z, exposed(hit).args[0]):
                continue
            for factor, held in weight.factors(*SUMS):
                t = below_one(factor) if held == 1 else None
                common = weight.without(factor, held)
                expected, found = t and product_of(common.build() * t), other.without(hit, 1)
                if t and expected and expected.scale == found.scale and expected.like(found):
                    return added([*rest, common.times(ops.bce_logits(z, t))])
    return None
