"""Solve a left side such as `log y`, `1/T` or `σ²` for one symbol."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Reference, call_of, product_of, references, sum_of, ungrouped
from mxjit.reading.rules import ROLE, guess, rule

_PAIRS = {"log": "exp", "log1p": "expm1", "logit": "sigmoid", "sqrt": "square", "tanh": "arctanh", "sinh": "arcsinh"}
_INVERSES = _PAIRS | {b: a for a, b in _PAIRS.items()} | {"arcsin": "sin", "arctan": "tan", "arccos": "cos"}
_BASES = {"log2": 2.0, "log10": 10.0}
ONE = tree.Number(1.0)


def solved(left: Any, value: Any, symbol: Reference | None = None) -> Any | None:
    """What `symbol`, or else the only symbol in `left`, is when `left` equals `value`, if that can be written down."""
    while not isinstance(left := ungrouped(left), Reference):
        step = _undo(left, tree.Group("(", value, span=left.span), symbol)
        if step is None:
            return None
        left, value = step
    return value


def is_log_odds(definition: Definition) -> bool:
    """Whether the left side says so in words: `logit`, `log_odds`, `ln(odds)`."""
    left = definition.function_of
    logarithm = isinstance(left, tree.Call) and left.function == "log" and len(left.arguments) == 1
    words = ("log" if logarithm else "") + definition.name.casefold().replace("_", "").replace(" ", "")
    return words in ("logit", "logodds", "lnodds") and (logarithm or left is None)


@rule(ROLE, "logit(p) = a x", "p = σ(a x)", leaves="p = a x", linked=True)
def solved_through_link(definition: Definition) -> Definition:
    """`logit(p) = …` and `log μ = …` are solved for p or μ if the target has values that the link cannot take."""
    chosen = f"the equation is solved for {definition.name}, since its left side has no value for this target"
    guess(chosen, "write the target's own name there to transform it", definition.span)
    left, right = definition.function_of, definition.right
    value: Any = call_of("sigmoid", right, span=right.span) if is_log_odds(definition) else solved(left, right)
    return replace(definition, right=value, function_of=None)


def _undo(left: Any, value: Any, symbol: Reference | None) -> tuple[Any, Any] | None:
    """The operand that holds the symbol, and what it equals."""
    span = left.span

    def over(a: Any, b: Any) -> tree.Product:
        return tree.Product(("/",), (a, b), span=span)

    holders = [child for child in tree.children(left) if any(symbol in (None, each) for each in references(child))]
    match left:
        case tree.Product(_, (p, _)) if _is_odds(left):
            return p, over(value, tree.Sum(("+", "+"), (ONE, value), span=span))
        case _ if len(holders) != 1:
            return None
        case tree.Call("log", (inner,)) if isinstance(odds := ungrouped(inner), tree.Product) and _is_odds(odds):
            return odds.factors[0], call_of("sigmoid", value, span=span)
        case tree.Call(function, (inner,), defined=False) if function in _INVERSES:
            return inner, call_of(_INVERSES[function], value, span=span)
        case tree.Call(function, (inner,), defined=False) if function in _BASES:
            return inner, tree.Power(tree.Number(_BASES[function]), value, span=span)
        case tree.Call("log", (inner, base)) if inner is holders[0]:
            return inner, tree.Power(base, value, span=span)
        case tree.Power(base, tree.Number(2)):
            return base, call_of("sqrt", value, span=span)
        case tree.Power(base, exponent) if base is holders[0]:
            return base, call_of("pow", value, over(ONE, exponent), span=span)
        case tree.Power(base, exponent):
            return exponent, call_of("log", value, base, span=span)
        case tree.Sum(signs, terms):
            place = terms.index(holders[0])
            others = [("-" if sign == "+" else "+", term) for sign, term in zip(signs, terms, strict=True)]
            rest = sum_of([("+", value), *others[:place], *others[place + 1 :]], span)
            return holders[0], tree.Sum((signs[place],), (rest,), span=span)
        case tree.Product((*signs, sign), (*first, b)):
            a = product_of(signs, first, span)
            if b is not holders[0]:
                return a, tree.Product(("*",), (value, b), span=span) if sign == "/" else over(value, b)
            return b, over(a, value) if sign == "/" else over(value, a)
    return None


def _is_odds(ratio: tree.Product) -> bool:
    return ratio.operators == ("/",) and ungrouped(ratio.factors[1]) == tree.Sum(("+", "-"), (ONE, ratio.factors[0]))
