"""Products and powers of huge and tiny values: do the arithmetic on the exponents, where nothing overflows."""

from __future__ import annotations

from collections.abc import Sequence

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import broadcast_shapes, rough_size
from mxjit.passes.rewrite import PRODUCTS, SUMS, RuleSet, Witness, exposed
from mxjit.passes.rules.algebra import (
    Product,
    added,
    complement,
    equal,
    op_of,
    product_of,
    terms_of,
    whole_number,
)
from mxjit.passes.rules.exponents import (
    EXPONENTIAL_OPS,
    exponent_of,
    split_exponential,
)
from mxjit.passes.rules.logarithms import gamma_sign, has_own_logarithm
from mxjit.passes.rules.peaks import shifted
from mxjit.passes.rules.signs import is_whole

EXPONENTIALS = RuleSet(through_layout=True)
rule = EXPONENTIALS.rule


@rule(on={ops.pow_, ops.sqrt}, witness=Witness(lambda x, p: (1.0 + ops.exp(x)) ** p, {"x": 100.0, "p": -0.25}))
def power_of_exponential(node: Node) -> Node | None:
    """(1 + eˣ)ᵖ → exp(p·softplus x), and so for σ(z)ᵖ and √eˣ."""
    base = node.args[0]
    if node.op is ops.sqrt:
        exponent = exponent_of(base)
        return exponent and ops.exp(exponent * 0.5)
    if whole_number(node.args[1]) is not None or not has_own_logarithm(base):
        return None
    return ops.exp(node.args[1] * ops.log(base))


@rule(
    on=PRODUCTS,
    operand=EXPONENTIAL_OPS,
    whole=True,
    witness=Witness(lambda a, b: ops.exp(a) / ops.exp(b), {"a": 150.0, "b": 148.0}),
)
def merge_exponentials(node: Node) -> Node | None:
    """eᵃ·eᵇ → exp(a + b), and eᵃ/eᵇ → exp(a - b)."""
    product = product_of(node)
    found = [(factor, power) for factor, power in product.factors(ops.exp, ops.pow_) if exponent_of(factor)]
    shapes = [factor.shape for factor, _ in found]
    if len(found) < 2 and not any(power < 0 for _, power in product.factors(ops.exp)):
        return None
    if rough_size(broadcast_shapes(*shapes)) > max(map(rough_size, shapes)):
        return None  # an outer product would take far more exponentials
    weight, exponent = split_exponential(product)
    return exponent and weight.times(ops.exp(exponent)).build()


def _shares_a_term(terms: Sequence[Product], rivals: Sequence[Product]) -> bool:
    return any(term.powers and term.like(rival) for term in terms for rival in rivals)


def _is_normalizer(term: Product) -> bool:
    return bool(term.factors(ops.logsumexp, ops.logaddexp))


@rule(
    on=PRODUCTS,
    operand={ops.sigmoid},
    whole=True,
    witness=Witness(lambda x: ops.exp(x) * ops.sigmoid(-2.0 * x), {"x": [60.0, 95.0]}),
)
def exponential_times_sigmoid(node: Node) -> Node | None:
    """eˣ·σ(-2x) → exp(x - softplus 2x).

    One overflows just where the other vanishes, if they are functions of the same thing.
    """
    product = product_of(node)
    sigmoids = product.factors(ops.sigmoid)
    weight, exponent = split_exponential(product) if sigmoids else (product, None)
    for factor, power in sigmoids:
        logit = terms_of(exposed(factor).args[0])
        if exponent and (_shares_a_term(terms_of(exponent), logit) or any(map(_is_normalizer, logit))):
            return weight.without(factor, power).times(ops.exp(exponent + ops.log(factor) * float(power))).build()
    return None


@rule(
    on=PRODUCTS,
    operand={*EXPONENTIAL_OPS, ops.contract},
    whole=True,
    final=True,
    witness=Witness(
        lambda v, x: ops.total(v * ops.exp(x)) / ops.total(ops.exp(x)), {"v": [1.0, 3.0], "x": [-200.0, -201.0]}
    ),
)
def ratio_of_exponential_sums(node: Node) -> Node | None:
    """Σ v eˣ/Σ eˣ → the same with the largest terms taken out.

    Weighted softmaxes and kernel averages: the largest terms above and below the line nearly cancel.
    """
    product = product_of(node)
    if not any(power < 0 for _, power in product.factors(*SUMS, ops.sum_, ops.contract)):
        return None
    sums = [(factor, power, found) for factor, power in product.powers if (found := shifted(factor, level=False))]
    rest, exponent = split_exponential(product)
    if not any(power < 0 for _, power, _ in sums) or not (exponent or any(power > 0 for _, power, _ in sums)):
        return None
    parts = [exponent] if exponent else []
    for factor, power, found in sums:
        rest = rest.without(factor, power).times(found.scaled, power)
        parts.append(found.peak * float(power))
    return rest.times(ops.exp(added(parts))).build()


@rule(
    on=PRODUCTS,
    operand={ops.gamma},
    whole=True,
    witness=Witness(lambda a, b: ops.gamma(a) * ops.gamma(b) / ops.gamma(a + b), {"a": 40.0, "b": 3.0}),
)
def ratio_of_gammas(node: Node) -> Node | None:
    """Γ(a)Γ(b)/Γ(a + b) and λᵏ/k! → exp of a sum of lgamma and logarithms.

    Beta functions, binomial coefficients and Poisson masses. The factorials of a short series are left alone.
    """
    product = product_of(node)
    gammas = [(factor, power) for factor, power in product.factors(ops.gamma) if not is_whole(exposed(factor).args[0])]
    rest, exponent = split_exponential(product)
    powers = [
        (factor, power) for factor, power in rest.factors(ops.pow_) if ops.value_of(exposed(factor).args[1]) is None
    ]
    if all(power > 0 for _, power in gammas) or all(power < 0 for _, power in gammas + powers):
        return None
    parts = [exponent] if exponent else []
    for factor, power in gammas + powers:
        x, *raised = exposed(factor).args
        if raised:  # a zero base stays in the power, which gives it its value and slope
            zero = ops.eq(x, 0.0)
            size = raised[0] * ops.log(ops.select(zero, 1.0, ops.abs_(x)))
            sign: Node | None = ops.select(zero, x, ops.sign(x)) ** raised[0]
        else:
            size, sign = ops.lgamma(x), gamma_sign(x)
        rest = rest.without(factor, power).times(sign, power) if sign else rest.without(factor, power)
        parts.append(size * float(power))
    return rest.times(ops.exp(added(parts))).build()


def _with_sinh(product: Product) -> Product:
    """eˣ/(eˣ - 1)², as in a heat capacity, has a sinh in disguise: eˣ - 1 is 2 exp(x/2) sinh(x/2)."""
    exponent = split_exponential(product)[1]
    for factor, power in product.factors(*SUMS) if exponent else ():
        found = complement(factor, ops.exp) if power < -1 else None
        if exponent and found and not found.rest and equal(exponent, found.operand):
            product, half = product.without(factor, power), 0.5 * found.operand
            product = product.times(found.weight.scaled(-2).build(), power)
            product = product.times(ops.exp(half), power).times(ops.sinh(half), power)
    return product


@rule(
    on=PRODUCTS,
    operand={ops.sinh, ops.cosh, ops.exp},
    whole=True,
    final=True,
    witness=Witness(lambda a, b: ops.sinh(a) / ops.cosh(b), {"a": [-200.0, 1e-8], "b": [199.0, 0.0]}),
)
def ratio_of_hyperbolics(node: Node) -> Node | None:
    """sinh a/cosh b → exp(abs a - abs b) times a ratio that cannot overflow; so too eˣ/(eˣ - 1)²."""
    product = _with_sinh(product_of(node))
    found = product.factors(ops.sinh, ops.cosh)
    rest, exponent = split_exponential(product)
    if not found or not (exponent or len({power > 0 for _, power in found}) == 2):
        return None
    parts = [exponent] if exponent else []
    for factor, power in found:
        (x,) = exposed(factor).args
        peak = ops.as_shift(ops.abs_(x))
        if op_of(factor) is ops.sinh:
            scaled = ops.expm1(x - peak) - ops.expm1(-x - peak)
        else:
            scaled = ops.exp(x - peak) + ops.exp(-x - peak)
        rest = rest.without(factor, power).times(scaled, power).scaled(0.5**power)
        parts.append(peak * float(power))
    return rest.times(ops.exp(added(parts))).build()


@rule(
    on={ops.pow_, ops.sqrt},
    operand={ops.prod},
    final=True,
    witness=Witness(lambda x: ops.prod(x, axes=(0,)) ** 0.25, {"x": [1e20, -1e20, -1e15, 1e10]}),
)
def geometric_mean(node: Node) -> Node | None:
    """(Πx)^(1/n) → exp of the mean of log x.

    The product of the signs keeps a zero a zero, and a negative product NaN.
    """
    running, power = node.args[0], 0.5 if node.op is ops.sqrt else ops.value_of(node.args[1])
    if running.op is not ops.prod or power is None or not 0 < power < 1:
        return None
    (x,) = running.args
    size = ops.sum_(ops.log(ops.select(ops.eq(x, 0.0), 1.0, ops.abs_(x))), **running.attrs)
    return ops.exp(size * power) * ops.detach(ops.sqrt(running.rebuilt([ops.sign(x)])))
