"""Keep gradients finite where the value is. No guard changes a value, except that 0·log 0 becomes 0.

The guards stand in the forward graph because torch differentiates modules.
"""

from __future__ import annotations

import math
from itertools import islice

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.passes.rewrite import PRODUCTS, RuleSet, Site, Witness, beneath_layout, exposed, same
from mxjit.passes.rules.algebra import Product, product_of
from mxjit.passes.rules.layout import sides
from mxjit.passes.rules.masks import HARMLESS, OVERFLOWING, is_risky, masked, region_behind
from mxjit.passes.rules.signs import is_noise, is_nonnegative, is_positive, is_whole

GUARDS = RuleSet()
rule = GUARDS.rule

# How many nodes a guard looks back over, in a branch and before a possible infinity.
BRANCH_REACH = 10_000
POLE_REACH = 32


@rule(
    on={ops.select},
    whole=True,
    final=True,
    witness=Witness(lambda x: ops.select(ops.lt(x, 1.0), x, ops.exp(-x) / x), {"x": [0.0, -100.0]}),
)
def guard_unused_branch(node: Node, site: Site) -> Node | None:
    """A case that is not taken, or a term that a sum leaves out, and would be NaN or infinite."""
    condition, then, otherwise = node.args
    region = region_behind([then, otherwise], BRANCH_REACH, site, through=lambda each: True)
    if not any(map(is_risky, region)):
        return None
    branches = masked([(then, True), (otherwise, False)], condition, region)
    return None if branches == [then, otherwise] else ops.select(condition, *branches)


def _flat_where(singular: Node, node: Node, value: Node | float, harmless: float = 1.0) -> Node:
    """The node, but `value` with no slope where its first operand is singular."""
    return ops.select(singular, value, node.rebuilt([ops.select(singular, harmless, node.args[0]), *node.args[1:]]))


@rule(lambda x: ops.sqrt(x), final=True, witness=Witness(lambda a, x: ops.sqrt(a * a * x * x), {"a": 4.0, "x": 0.0}))
def guard_root(x: Node, node: Node) -> Node | None:
    """A root or norm of zero."""
    return None if is_positive(x) or is_noise(x) else _flat_where(ops.eq(x, 0.0), node, 0.0)


@rule(lambda a, b: ops.hypot(a, b), final=True, witness={"a": 0.0, "b": 0.0})
def guard_hypot(a: Node, b: Node, node: Node) -> Node | None:
    """hypot(0, 0)."""
    return None if is_positive(node) else _flat_where(ops.and_(ops.eq(a, 0.0), ops.eq(b, 0.0)), node, 0.0)


@rule(lambda x, p: x**p, final=True, witness=Witness(lambda x, p: (x * x) ** p, {"x": 0.0, "p": 0.75}))
def guard_zero_base(x: Node, p: Node, node: Node) -> Node | None:
    """xᵖ at x = 0, with p < 1.

    From a power of 1 upwards the slope at zero is finite, and is kept.
    """
    power = ops.value_of(p)
    if is_positive(x) or is_whole(p) or (power is not None and not 0 < power < 1):
        return None
    return _flat_where(ops.and_(ops.eq(x, 0.0), ops.lt(p, 1.0)), node, ops.detach(0.0**p))


@rule(
    on={ops.asin, ops.acos, ops.acosh},
    final=True,
    witness=Witness(lambda x: ops.acos(1.0 / (1.0 + x * x)), {"x": 0.0}),
)
def guard_domain_edge(node: Node) -> Node:
    """asin, acos and acosh at ±1.

    The angle between parallel vectors is a root of zero in disguise.
    """
    (x,) = node.args
    return _flat_where(ops.eq(ops.abs_(x), 1.0), node, node.op(ops.detach(x)), HARMLESS[node.op])


def _unsigned(x: Node) -> Node:
    return x.args[0] if x.op is ops.abs_ else x


def _zero_logarithm(product: Product, weight: Product) -> Node | None:
    """The product, with a logarithm in it made 0 where a factor of both its operand and `weight` is."""
    weights = [_unsigned(factor) for factor, power in weight.powers if power > 0]
    for logarithm, power in product.factors(ops.log):
        (operand,) = exposed(logarithm).args
        for x, held in product_of(operand).powers if power > 0 else ():
            if held > 0 and not is_positive(x) and any(same(_unsigned(x), factor) for factor in weights):
                guarded = ops.log(ops.select(ops.eq(x, 0.0), 1.0, operand))
                return product.without(logarithm, power).times(guarded, power).build()
    return None


@rule(on={*PRODUCTS, ops.contract}, whole=True, final=True, witness=Witness(lambda p: p * p * ops.log(p), {"p": 0.0}))
def x_log_x(node: Node) -> Node | None:
    """x log x and x log(x/q) at x = 0, where the value too becomes its limit, 0."""
    if node.op is not ops.contract:
        return _zero_logarithm(product_of(node), product_of(node))
    for weight, labels, other, others in sides(node):
        if labels == others and (guarded := _zero_logarithm(product_of(other), product_of(weight))):
            return node.rebuilt([ops.broadcast_to(guarded, arg.shape) if arg is other else arg for arg in node.args])
    return None


def _vanishes_with_data(x: Node) -> bool:
    """Data hold exact zeros, which parameters and computed values hardly do."""
    sources = (beneath_layout(_unsigned(factor))[0] for factor, power in product_of(x).powers if power > 0)
    return any(source.op is ops.input_ and source.attrs["role"] == "data" for source in sources)


def _has_pole(node: Node) -> bool:
    if node.op is ops.pow_:
        return (ops.value_of(node.args[1]) or 0) < 0 and _vanishes_with_data(node.args[0])
    return node.op in (ops.div, ops.log) and _vanishes_with_data(node.args[-1])


def _may_overflow(node: Node) -> bool:
    if node.op not in OVERFLOWING:
        return False
    # Data can be of any size, and so can an exponential, such as a point of an integral up to infinity.
    has_data = any(each.op is ops.input_ and each.attrs["role"] == "data" for each in _near(node, POLE_REACH))
    if not (has_data or any(each.op is ops.exp for each in _near(node, 8 * POLE_REACH)[1:])):
        return False
    product = product_of(node.args[0])
    falling = product.scale < 0 and all(power % 2 == 0 or is_nonnegative(factor) for factor, power in product.powers)
    return not (falling and node.op in (ops.exp, ops.expm1))


def _near(node: Node, reach: int) -> list[Node]:
    found = [node]
    for each in islice(found, reach):  # which grows
        found += each.args
    return found[:reach]


@rule(
    on={ops.div, ops.exp, ops.expm1, ops.sigmoid, ops.tanh, ops.atan, ops.erf, ops.erfc},
    final=True,
    witness=Witness(lambda c, x: 1.0 / (1.0 + (c / x) ** 2.0), {"c": 2.0, "x": 0.0}),
)
def guard_saturation(node: Node, site: Site) -> Node | None:
    """Infinity, from a zero in the data or an overflow, in 1/u, exp, σ, tanh, atan or erf.

    These level off, so the result is still finite.
    """
    x = node.args[-1]
    region = region_behind([x], POLE_REACH, site, through=lambda each: each.op.elementwise)
    overflow_matters = node.op in (ops.div, ops.exp)
    if not any(_has_pole(each) or (overflow_matters and _may_overflow(each)) for each in region):
        return None
    infinite = ops.eq(ops.abs_(x), math.inf)
    (harmless,) = masked([(x, False)], infinite, region)
    return node.rebuilt([*node.args[:-1], ops.select(infinite, ops.detach(x), harmless)])
