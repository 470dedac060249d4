"""A random draw as a function of standard noise, so that gradients reach its arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mxjit.ir.errors import FormulaError, Span
from mxjit.language import tree
from mxjit.reading.meaning.references import call_of, product_of, sum_of, ungrouped, word_of
from mxjit.reading.names import COUNTERS
from mxjit.reading.rules import STRUCTURE, guess, rule

_ZERO, _ONE, _TWO = map(tree.Number, (0.0, 1.0, 2.0))
_EULER = 0.5772156649015329


def reparameterised(equation: tree.Equation) -> tree.Equation:
    """A draw with an index on its left, as `ε_t ∼ N(0, 1)` has, is a new one for each value of it."""
    call, left = equation.right, equation.left
    if isinstance(call, tree.Cases):
        return replace(equation, right=_by_chance(call))
    if not (isinstance(call, tree.Call) and call.function.startswith("draw_") and not call.defined):
        return equation
    span, family = call.span, call.function.removeprefix("draw_")
    noise: Any = call_of("normal_noise" if family == "normal" else "uniform_noise", span=span)
    if isinstance(left, tree.Subscript) and left.indices and all(word_of(each) in COUNTERS for each in left.indices):
        noise = replace(left, base=noise, span=span)
    first, second = (*call.arguments, _ONE)[:2]
    if family == "bernoulli":
        return replace(equation, right=_bernoulli(noise, first, span))
    if family == "gumbel":
        for _ in range(2):
            noise = sum_of([("-", call_of("log", noise, span=span))], span)
        noise = _in_training(noise, tree.Number(_EULER, span=span))
    scale = _deviation(second) if family == "normal" else second
    if family == "uniform" and first != _ZERO:
        scale = sum_of([("+", second), ("-", first)], span)
    scaled = noise if scale == _ONE else product_of("*", [scale, noise], span)
    return replace(equation, right=scaled if first == _ZERO else sum_of([("+", first), ("+", scaled)], span))


def _by_chance(cases: tree.Cases) -> tree.Expr:
    """`a with probability p, b otherwise` is drawn for each entry, and is its mean in evaluation."""
    span, draws = cases.span, list(map(_drawn, cases.conditions))
    if draws[0] is None:
        return cases
    chance, values = (
        tree.Group("(", draws[0].arguments[0], span=span),
        [*cases.values, *filter(None, [cases.otherwise])],
    )
    if len(values) != 2 or not all(each and _is_rest(each.arguments[0], chance.inner) for each in draws[1:]):
        help = "write two cases, the second with probability 1 - p or otherwise"
        raise FormulaError("these cases are no choice between two values", at=span, help=help)
    noise = call_of("uniform_noise", span=span)
    drawn = tree.Cases((tree.Comparison(("<",), (noise, chance), span=span),), (values[0],), values[1], span=span)
    shares = chance, tree.Group("(", sum_of([("+", _ONE), ("-", chance)], span), span=span)
    terms = (
        product_of("⊙", [share, tree.Group("(", value, span=span)], span)
        for share, value in zip(shares, values, strict=True)
    )
    return _in_training(drawn, sum_of((("+", each) for each in terms), span))


def _bernoulli(noise: tree.Expr, chance: tree.Expr, span: Span) -> tree.Expr:
    return _in_training(call_of("indicator", tree.Comparison(("<",), (noise, chance), span=span), span=span), chance)


def _is_rest(one: tree.Expr, other: tree.Expr) -> bool:
    pairs = ((ungrouped(one), ungrouped(other)), (ungrouped(other), ungrouped(one)))
    return any(a == tree.Sum(("+", "-"), (_ONE, b)) for a, b in pairs)


def _drawn(condition: tree.Node) -> tree.Call | None:
    return next(
        (each for each in tree.walk(condition) if isinstance(each, tree.Call) and each.function == "draw_bernoulli"),
        None,
    )


def _in_training(draw: tree.Expr, mean: tree.Expr) -> tree.Expr:
    return tree.Cases((call_of("training", span=draw.span),), (draw,), mean, span=draw.span)


def written_deviation(spread: Any) -> Any:
    """The root of `σ²`, `diag(σ²)` or a multiple of `I`, which are variances. None for any other spread."""
    match ungrouped(spread):
        case tree.Power(base, exponent) if exponent == _TWO:
            return base
        case each if _is_identity(each):
            return _ONE
        case tree.Product((*signs, " " | "*" | "·"), (*factors, last)) if _is_identity(last):
            return _root(product_of(signs, factors, spread.span))
        case tree.Call("diag", (variances,)):
            return _root(variances)
    return None


def _deviation(spread: Any) -> Any:
    if deviation := written_deviation(spread):
        return deviation
    if (tree.name_of(spread) or "").partition("_")[0] in ("Sigma", "C", "K", "Q", "R"):
        help = "draw ε ∼ N(0, I), and write μ + L ε with a factor L of the covariance"
        raise FormulaError("a draw cannot have a whole covariance matrix", at=spread.span, help=help)
    return spread if spread == _ONE else _second_is_deviation(spread)


def _is_identity(node: tree.Node) -> bool:
    return (tree.name_of(node) or "").partition("_")[0] == "I"


def _root(variance: Any) -> Any:
    inner = ungrouped(variance)
    is_square = isinstance(inner, tree.Power) and inner.exponent == _TWO
    return inner.base if is_square else call_of("sqrt", variance, span=variance.span)


@rule(STRUCTURE, "z ~ N(x, 3); y = a z", "z ~ N(x, 3^2); y = a z", leaves="z ~ N(x, 3 I); y = a z")
def _second_is_deviation(spread: tree.Expr) -> tree.Expr:
    """The second argument of a normal draw is its standard deviation, unless it is a square or a multiple of I."""
    guess(
        "the second argument of N is a standard deviation", "write it as a square, or before I", spread.span, warn=True
    )
    return spread
