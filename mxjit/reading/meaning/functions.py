"""The built-in functions, in plain maths. Making them stable is the work of the passes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node, Op, Operand
from mxjit.passes.shapes.indices import linear_form

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@dataclass(frozen=True)
class Axis:
    number: int
    # NumPy's keepdims.
    keep: bool = False


def truth(condition: Node) -> Node:
    return ops.indicator(condition, "f64")


def collapse(function: str, x: Node, axis: Axis | None = None) -> Node:
    return notation.collapse(x, function=function, axis=axis and axis.number, keep=bool(axis and axis.keep))


def along(function: str, x: Node, axis: Axis | None = None) -> Node:
    if axis is None:
        return notation.along(x, function=function, axis=-1, unsaid=True)
    return notation.along(x, function=function, axis=axis.number)


def variance(x: Node, correction: Node | None = None, axis: Axis | None = None) -> Node:
    keep, ddof = bool(axis and axis.keep), 0 if correction is None else _fixed(correction)
    return notation.collapse(x, function="var", axis=axis and axis.number, keep=keep, correction=ddof)


def squared_norm(x: Node, axis: Axis | None = None) -> Node:
    return collapse("norm", x**2.0, axis)


def norm(x: Node, order: Node | None = None, axis: Axis | None = None) -> Node:
    power = 2 if order is None else ops.value_of(order)
    if order is None or power == 2:
        return ops.sqrt(squared_norm(x, axis))
    if power == math.inf:
        return collapse("max", ops.abs_(x), axis)
    if power == 0:
        return collapse("norm", truth(ops.not_(ops.eq(x, 0.0))), axis)
    total = collapse("norm", ops.abs_(x) if power == 1 else ops.abs_(x) ** order, axis)
    return total if power == 1 else total ** (1.0 / order)


def _extreme(function: str, *operands: Node, axis: Axis | None = None) -> Node:
    if len(operands) == 1:
        return collapse(function, operands[0], axis)
    if axis is not None:
        raise FormulaError(f"the {function} of several values takes no axis", at=operands[-1].span)
    return reduce(ops.maximum if function == "max" else ops.minimum, operands)


def _concat(*items: Node, axis: Axis | None = None) -> Node:
    if not items[1:]:
        return items[0]
    if axis is None:
        return notation.joined(*items, separator=",")
    return notation.joined(*items, separator="," if axis.number else ";", axis=axis.number)


def _clip(x: Node, low: Operand, high: Operand) -> Node:
    return ops.minimum(ops.maximum(x, low), high)


def _elu(x: Node, alpha: Operand = 1.0) -> Node:
    return ops.select(ops.lt(0.0, x), x, ops.expm1(x) * alpha)


def _root(x: Node, degree: Node) -> Node:
    odd = (ops.value_of(degree) or 0) % 2 == 1
    return ops.sign(x) * ops.abs_(x) ** (1.0 / degree) if odd else x ** (1.0 / degree)


def _sinc(x: Node) -> Node:
    at_zero = ops.eq(x, 0.0)
    return ops.select(at_zero, 1.0, ops.sin(x) / ops.select(at_zero, 1.0, x))


def _ratio_of_gammas(above: list[Node], below: list[Node]) -> Node:
    """lgamma loses the sign of Γ, which alternates between the negative whole numbers."""
    logarithm = reduce(ops.sub, map(ops.lgamma, below), reduce(ops.add, map(ops.lgamma, above)))
    changes = reduce(ops.add, (ops.minimum(ops.floor(each), 0.0) for each in (*above, *below)))
    return ops.exp(logarithm) * (1.0 - 2.0 * BUILT_IN["mod"](changes, 2.0))


def _normal_pdf(x: Node, mean: Node | None = None, deviation: Node | None = None) -> Node:
    x = x if mean is None else x - mean
    if deviation is not None:
        return _normal_pdf(x / deviation) / deviation
    return ops.exp(-0.5 * x**2.0) / math.sqrt(math.tau)


def _normal_cdf(x: Node, mean: Node | None = None, deviation: Node | None = None) -> Node:
    x = x if mean is None else x - mean
    return 0.5 * ops.erfc((x if deviation is None else x / deviation) * -math.sqrt(0.5))


def _bessel(op: Op, order: Node, x: Node) -> Node:
    """R and spreadsheets give the order last."""
    order, x = (x, order) if ops.value_of(order) is None and ops.value_of(x) is not None else (order, x)
    ops.bessel_order(order, beyond=0)
    return op(order, x)


def _fixed(position: Node) -> int:
    form = linear_form(position)
    if form.terms:
        help = "write a number, or give the symbol one with constants=…"
        raise FormulaError("this must be a fixed whole number", at=position.span, help=help)
    return form.constant


def _count(number: Node) -> int:
    if (count := _fixed(number)) < 1:
        raise FormulaError("this must be a whole number from 1 up", at=number.span)
    return count


def _slice(x: Node, start: Node, stop: Node, axis: Axis | None = None) -> Node:
    number = axis.number if axis else 0
    stop = notation.length(x, axis=number) if ops.value_of(stop) == math.inf else stop
    return notation.sliced(x, start, stop, axis=number)


def _entry(x: Node, position: Node, axis: Axis | None = None) -> Node:
    start = _fixed(position)
    run = _slice(x, ops.number(start), ops.number(start + 1 or math.inf), axis)
    return collapse("sum", run, axis) if axis else notation.element(run, ops.number(1))


def _chunk(x: Node, part: Node, parts: Node) -> Node:
    """One of so many equal parts of the last axis, counted from 0."""
    number, count = _fixed(part), _fixed(parts)
    if not 0 <= number < count:
        raise FormulaError(f"of {count} parts, counted from 0, none has the number {number}", at=part.span)
    return notation.sliced(x, part, ops.number(number + 1), axis=-1, parts=count)


_SAME_NAME = (
    "exp expm1 log1p sqrt hypot sign floor ceil sin cos tan sinh cosh tanh erf erfc gamma lgamma sigmoid relu gelu "
    "softplus logaddexp voigt lambertw"
)

# These take `axis=`.
NOISE = ("normal_noise", "uniform_noise")
OVER_AXES: dict[str, Callable[..., Node]] = {
    **{name: partial(collapse, name) for name in ("sum", "prod", "mean", "logsumexp")},
    **{name: partial(along, name) for name in ("softmax", "log_softmax", "cumsum")},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    "var": variance,
    "std": lambda x, correction=None, axis=None: ops.sqrt(variance(x, correction, axis)),
    "norm": norm,
    "concat": _concat,
    "slice": _slice,
    "entry": _entry,
    "top_k": lambda x, k, axis=None: along("top", x, axis).rebuilt([x], k=_count(k)),
    "interleave": lambda *parts, axis: notation.interleaved(*parts, axis=axis.number),
}

BUILT_IN: dict[str, Callable[..., Node]] = {
    **{name: getattr(ops, name) for name in _SAME_NAME.split()},
    **{f"arc{name}": getattr(ops, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: partial(notation.matrix, function=name) for name in ("inverse", "det", "trace", "diag", "flatten")},
    **OVER_AXES,
    **{op.name: partial(_bessel, op) for op in ops.BESSEL},
    "exp2": lambda x: 2.0**x,
    "log": lambda x, base=None: ops.log(x) if base is None else ops.log(x) / ops.log(base),
    "log2": lambda x: ops.log(x) / math.log(2),
    "log10": lambda x: ops.log(x) / math.log(10),
    "rsqrt": lambda x: 1.0 / ops.sqrt(x),
    "root": _root,
    "cbrt": lambda x: _root(x, ops.number(3)),
    "square": lambda x: x**2.0,
    "pow": ops.pow_,
    "abs": ops.abs_,
    "round": ops.round_,
    "mod": lambda x, m: x - m * ops.floor(x / m),
    "cot": lambda x: 1.0 / ops.tan(x),
    "sec": lambda x: 1.0 / ops.cos(x),
    "csc": lambda x: 1.0 / ops.sin(x),
    "coth": lambda x: 1.0 / ops.tanh(x),
    "sech": lambda x: 1.0 / ops.cosh(x),
    "csch": lambda x: 1.0 / ops.sinh(x),
    "sinc": _sinc,
    "normal_cdf": _normal_cdf,
    "normal_pdf": _normal_pdf,
    "beta_function": lambda a, b: _ratio_of_gammas([a, b], [a + b]),
    "silu": lambda x, slope=None: ops.silu(x) if slope is None else x * ops.sigmoid(slope * x),
    "factorial": lambda n: ops.gamma(n + 1.0),
    "binomial": lambda n, k: _ratio_of_gammas([n + 1.0], [k + 1.0, n - k + 1.0]),
    "logit": lambda p: ops.log(p) - ops.log1p(-p),
    "log_sigmoid": lambda x: -ops.softplus(-x),
    "relu6": lambda x: _clip(x, 0.0, 6.0),
    "leaky_relu": lambda x, slope=0.01: ops.select(ops.lt(0.0, x), x, x * slope),
    "elu": _elu,
    "selu": lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
    "gelu_tanh": lambda x: 0.5 * x * (1.0 + ops.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3.0))),
    "mish": lambda x: x * ops.tanh(ops.softplus(x)),
    "softsign": lambda x: x / (1.0 + ops.abs_(x)),
    "hard_sigmoid": lambda x: _clip(x / 6.0 + 0.5, 0.0, 1.0),
    "hard_tanh": lambda x: _clip(x, -1.0, 1.0),
    "hard_swish": lambda x: x * _clip(x / 6.0 + 0.5, 0.0, 1.0),
    "heaviside": lambda x: truth(ops.le(0.0, x)),
    "clip": _clip,
    **dict.fromkeys(("dot", "matmul"), partial(notation.product, sign="@")),
    "affine": lambda x, weights, *bias: reduce(ops.add, bias, notation.linear(x, weights)),
    "chunk": _chunk,
    "len": lambda x, axis=None: notation.length(x, axis=0 if axis is None else _fixed(axis)),
    "outer": notation.outer,
    "transpose": notation.transposed,
    "one_hot": lambda label, n: notation.lookup(notation.shaped(notation.filled(function="identity"), n, n), label),
    "membership": lambda entry: entry,
    # What `E[x]`, `|Σ|`, `I`, `1ᵀ` and `d_k` become; no formula can call these.
    "lookup": notation.lookup,
    "training": notation.training,
    "magnitude": partial(notation.magnitude, squared=False),
    "squared_magnitude": partial(notation.magnitude, squared=True),
    "identity": partial(notation.filled, function="identity"),
    "ones": partial(notation.filled, function="ones"),
    "width": partial(notation.length, axis=-1),
    "height": partial(notation.length, axis=0),
}

# The names under which a function's later arguments may be given.
KEYWORDS = {
    "leaky_relu": ("negative_slope", "slope", "alpha"),
    "elu": ("alpha",),
    "log": ("base",),
    "norm": ("p", "ord"),
    "top_k": ("k",),
    "one_hot": ("num_classes", "classes"),
    **dict.fromkeys(("var", "std"), ("ddof", "correction", "unbiased")),
}
